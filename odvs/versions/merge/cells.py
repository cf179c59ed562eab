"""Choosing each cell of one column, and collecting the chosen values."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import LossyCastError, cast_columns, retype
from odvs.columnar.indices import Indices, Mask
from odvs.columnar.rows import Rows
from odvs.columnar.types import type_name
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, RejectedError
from odvs.names import quoted
from odvs.storage.metadata.schemas import Column
from odvs.versions.merge.alignment import RowAlignment
from odvs.versions.merge.columns import ColumnMatch
from odvs.versions.merge.conflicts import Choices, ConflictResolver, Take
from odvs.versions.parse_values import from_text

BASE, OURS, THEIRS = Take.BASE, Take.OURS, Take.THEIRS


@dataclass
class MergedColumn:
    """One column of a merge's result, with the side that each row's value is taken from."""

    match: ColumnMatch
    column: Column
    take: Choices
    # For the rows that take a VALUE, in order.
    typed: list[str]
    # Where each side's value is not that of base.
    our_edits: Mask
    their_edits: Mask


def choose_cells(
    rows: RowAlignment, match: ColumnMatch, column: Column, resolver: ConflictResolver
) -> MergedColumn:
    """Decide for each row which side's value a column takes, and put conflicts to the resolver."""
    take = np.where(rows.has[OURS], np.int8(OURS), np.int8(THEIRS))
    if match in rows.identity:
        return MergedColumn(match, column, take, [], *np.zeros((2, rows.count), bool))
    ours, theirs = rows.differ(match, BASE, OURS), rows.differ(match, BASE, THEIRS)
    new = rows.has[OURS] & rows.has[THEIRS] & ~rows.has[BASE]
    take[theirs & ~ours] = THEIRS
    unlike = rows.differ(match, OURS, THEIRS, ours & theirs | new)
    if match.ours is None or match.theirs is None:
        take[unlike & (match.ours is None)] = THEIRS
        return MergedColumn(match, column, take, [], ours, theirs)
    typed = np.full(rows.count, None, object)
    for kind, among in (("cell", ~new), ("new row", new)):
        if len(contested := np.flatnonzero(unlike & among)):
            texts = {
                side.name.lower(): rows.texts(match, side, contested)
                for side in (BASE, OURS, THEIRS)
            }
            key = rows.keys(OURS, contested)
            take[contested], values = resolver.settle(
                kind, len(contested), key=key, column=column.name, **texts
            )
            typed[contested] = values.to_numpy(zero_copy_only=False)
    return MergedColumn(match, column, take, list(typed[take == Take.VALUE]), ours, theirs)


def collect_values(
    rows: RowAlignment, cells: MergedColumn, wanted: Indices, workspace: Workspace
) -> Rows:
    """Gather the values chosen for one column in the `wanted` rows, in the column's type."""
    match, column, take = cells.match, cells.column, cells.take[wanted]
    if match.ours and match.theirs and match.theirs.type == column.type != match.ours.type:
        # They retyped it, and their spelling of a value that nobody edited is the true one.
        same = rows.has[THEIRS] & ~rows.differ(match, OURS, THEIRS)
        take = np.where((take == OURS) & same[wanted], THEIRS, take)
    parts = [rows.values(match, side, wanted[take == side]) for side in (BASE, OURS, THEIRS)]
    typed = np.isin(np.flatnonzero(cells.take == Take.VALUE), wanted)
    given = [_parsed(text, column) for text, used in zip(cells.typed, typed, strict=True) if used]
    schema, nulls = (
        pa.schema([("v", column.type)]),
        pa.nulls(int((take == Take.NULL).sum()), column.type),
    )
    parts.append(
        Rows.stage(schema, (pa.record_batch([a], schema) for a in (nulls, *given)), workspace)
    )
    parts = [cast_to_merged(part, {"v": column.type}, column.name, workspace) for part in parts]
    return Rows.concat(*parts).pick(np.argsort(np.argsort(take, kind="stable")))


def cast_to_merged(
    rows: Rows, kinds: dict[str, pa.DataType], name: str, workspace: Workspace
) -> Rows:
    """Cast columns to their merged types, and reject the merge if a value does not fit.

    `name` is what the message calls the column.
    """
    try:
        return cast_columns(rows, kinds, workspace, retype)
    except LossyCastError as error:
        raise RejectedError(
            f"One side changed the type of {quoted(name)}, and a value of the other does not fit "
            f"it: {error}.",
            "Correct that value on its branch first.",
        ) from error


def _parsed(text: str, column: Column) -> pa.Array:
    """Parse a value that a user typed to settle a conflict, in its column's type."""
    kind = column.type
    try:
        return from_text(pa.array([text]), kind)
    except LossyCastError as error:
        raise InputError(
            f"The value {quoted(text)} for column {quoted(column.name)} is no {type_name(kind)}.",
            "Spell it as the sheet spells base, ours and theirs.",
        ) from error
