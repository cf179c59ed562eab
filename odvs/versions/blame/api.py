"""`blame`, for all rows or for one key."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.casting import retype
from odvs.columnar.rows import Rows
from odvs.columnar.types import type_name
from odvs.engines.local.matching import first_equal
from odvs.errors import InputError, NotFoundError
from odvs.io.files import write_user_file
from odvs.names import counted, listed, quoted, require_column
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.blame.files import DataFileCache, SnapshotView
from odvs.versions.blame.key_history import KeyEvent, KeyHistory
from odvs.versions.blame.results import (
    Ancestors,
    Blame,
    Credit,
    count_by_commit,
    with_blame_columns,
)
from odvs.versions.blame.walk import WHOLE_ROW, BlameWalk
from odvs.versions.diff.result import json_records
from odvs.versions.parse_values import from_text
from odvs.versions.revisions import resolve
from odvs.versions.user_files import Location, table_path, write_table
from odvs.versions.working_copy.state import find_tracked


class CellCredit(Credit):
    """One cell of a row, with its value and the commit that last changed it."""

    column: str
    value: Any


class KeyBlame(Result):
    """The blame of one key: the last change of its row and of each cell, and its history.

    `cells` is empty if the revision lacks the key. `history` is newest first.
    """

    dataset: str
    snapshot_id: SnapshotId
    key: dict[str, Any]
    last_change: Credit
    cells: list[CellCredit]
    history: list[KeyEvent]
    warnings: list[str]


def blame(backend: Backend, revision: str, key: Any, output: Location | None) -> Blame | KeyBlame:
    """Find the commit that last changed each row of a revision, or trace the row with one key.

    `output` is a file to write all the rows to, each with its commit.
    """
    if key is not None and output is not None:
        raise InputError("--output is for all rows, and --key for one.", "Pass one of them.")
    path = None if output is None else table_path(output)
    if path is not None and find_tracked(path):
        raise InputError(f"{output} is a working copy.", "Name another file.")
    snapshot = resolve(backend.catalog, revision)
    ancestors = Ancestors(DataFileCache(snapshot.table, backend.workspace()))
    view = SnapshotView(ancestors.files, snapshot)
    if key is not None:
        return _blame_key(ancestors, view, _key_values(snapshot, key))
    found = _blame_rows(ancestors, view)
    if path is not None:
        with write_user_file(path) as file:
            write_table(with_blame_columns(found), file, path.suffix)
    return found


def _blame_rows(ancestors: Ancestors, view: SnapshotView) -> Blame:
    """Find the commit that last changed each row of a snapshot."""
    snapshot, addresses = view.snapshot, view.reader.addresses
    names, key = [column.name for column in snapshot.columns], _own_key(snapshot)
    whole = np.full(len(addresses), WHOLE_ROW)
    walk = BlameWalk(ancestors, view, [names.index(name) for name in key], addresses, whole)
    commits, answers = count_by_commit(walk.credits, walk.answers)
    facts = snapshot.table.display_name, snapshot.id, key, len(addresses)
    return Blame(*facts, commits, ancestors.warnings, view.reader.rows(), answers, snapshot.columns)


def _blame_key(
    ancestors: Ancestors, view: SnapshotView, values: Mapping[Column, pa.Array]
) -> KeyBlame:
    """Trace the row with these key values: its history, and the last change of each cell."""
    snapshot, columns, workspace = view.snapshot, view.snapshot.columns, view.files.workspace
    key = [columns.index(column) for column in values]
    block = pa.record_batch(list(values.values()), names=[str(at) for at in range(len(key))])
    (shown,) = json_records(block.rename_columns([column.name for column in values]))
    spelled = ", ".join(f"{name}={quoted(value)}" for name, value in shown.items())
    history = KeyHistory(ancestors, view, key, Rows.stage(block.schema, [block], workspace))
    rows = view.rows(history.addresses, columns).rename([column.name for column in columns])
    if first_equal(rows).any():
        raise InputError(
            f"{spelled} is no key: {counted(len(rows), 'row')} have it.",
            "Name more columns, each as --key COLUMN=VALUE.",
        )
    if not (events := history.search()):
        raise NotFoundError(
            f"No commit of {quoted(snapshot.table.display_name)} up to this one has {spelled}."
        )
    last, cells = Credit(**events[0].model_dump(include=set(Credit.model_fields))), []
    if len(rows):
        asked = np.array([WHOLE_ROW, *range(len(columns))])
        walk = BlameWalk(ancestors, view, key, np.full(len(asked), history.addresses[0]), asked)
        last, *credits = (walk.credits[at] for at in walk.answers)
        cells = [
            CellCredit(**dict(credit), column=name, value=value)
            for credit, (name, value) in zip(
                credits, json_records(rows.block(0, 1))[0].items(), strict=True
            )
        ]
    return KeyBlame(
        dataset=snapshot.table.display_name,
        snapshot_id=snapshot.id,
        key=shown,
        last_change=last,
        cells=cells,
        history=events,
        warnings=ancestors.warnings,
    )


def _own_key(snapshot: Snapshot) -> tuple[str, ...]:
    """Return a snapshot's key, or none if another engine has dropped one of its columns."""
    key = Head.at(snapshot).rules.key
    return key if set(key) <= {column.name for column in snapshot.columns} else ()


def _key_values(snapshot: Snapshot, given: Any) -> dict[Column, pa.Array]:
    """Parse the key that a user gave into one typed value for each column.

    `given` is a value, one for each column of the key, or a mapping from columns to values.
    """
    columns = {column.name: column for column in snapshot.columns}
    if not (isinstance(given, Mapping) and given):
        key, values = _own_key(snapshot), given if isinstance(given, list | tuple) else [given]
        if len(values) != len(key) or not key:
            raise InputError(
                f"The key has {counted(len(key), 'column')}: {listed(key)}."
                if key
                else f"Dataset {quoted(snapshot.table.display_name)} has no key.",
                f"Give --key {'a value for each, or ' if key else ''}COLUMN=VALUE.",
            )
        given = dict(zip(key, values, strict=True))
    labels = [column.label for column in snapshot.columns]
    found = (columns[require_column(name, list(columns), labels, "--key")] for name in given)
    return {column: _typed(v, column) for column, v in zip(found, given.values(), strict=True)}


def _typed(value: Any, column: Column) -> pa.Array:
    """Convert a key value that a user gave to an array of one, in its column's type."""
    kind = pa.string() if pa.types.is_null(column.type) else column.type
    try:
        if isinstance(value, str | UUID):
            blank = not value and kind != pa.string()
            return from_text(pa.array([None if blank else str(value)], pa.string()), kind)
        return retype(pa.array([value]), kind)
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        raise InputError(
            f"Column {quoted(column.name)} holds {type_name(kind)} values, and {quoted(value)} is "
            "none.",
            "Spell it as odvs export does.",
        ) from error
