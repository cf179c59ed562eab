"""Putting back what a program loses by merely saving a CSV file or a workbook.

Most write null, the empty string and NaN alike, as a blank. Where a file no longer tells them
apart, a blank cell keeps the value that it was checked out with.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.exact import differs
from odvs.columnar.indices import NONE, Indices, Mask, concat_masks, to_mask
from odvs.columnar.nested import storage_of
from odvs.columnar.rows import Rows
from odvs.columnar.types import JSON
from odvs.columnar.workspace import ComputedPiece, Piece, Workspace
from odvs.engines.local.comparison import compare


def holds_text(kind: pa.DataType) -> bool:
    """Tell whether a type is text or bytes, and so has an empty value that is not null."""
    return bool(types.is_string(kind) or types.is_binary(kind) or types.is_fixed_size_binary(kind))


def is_blank(values: pa.Array) -> pa.Array:
    """Mark the values that may be saved as a blank: NaN, JSON's null, and empty text or bytes."""
    if types.is_floating(values.type):
        return pc.is_nan(values)
    if values.type == JSON:
        return pc.equal(pc.ascii_trim_whitespace(values.storage), "null")
    if holds_text(values.type):
        return pc.equal(pc.binary_length(values), 0)
    return pa.repeat(False, len(values))


def as_saved(values: pa.Array, in_workbook: bool) -> pa.Array:
    """Return values as they read back once a program has saved them, with null for blanks."""
    if in_workbook and types.is_floating(values.type):
        # A workbook has no -0.0, and this turns it into 0.0.
        values = pc.add(values, pa.scalar(0.0, values.type))
    blank = is_blank(values)
    if in_workbook and types.is_string(values.type):
        # openpyxl saves a cell of white space so that it reads as empty.
        blank = is_blank(pc.ascii_trim_whitespace(values))
    return _chosen(blank, pa.nulls(len(values), values.type), values)


def has_blanks(rows: Rows, name: str) -> bool:
    """Tell whether a column has a value, other than null, that may be saved as a blank."""
    return any(is_blank(values).true_count for values in rows.arrays(name))


def blank_rows_at_end(rows: Rows, most: int) -> int:
    """Count the rows at the end, up to `most`, that a workbook would save as all blank.

    A worksheet ends with its last value, and so loses them.
    """
    last = rows.pick(np.arange(len(rows) - min(max(most, 0), len(rows)), len(rows)))
    filled = concat_masks(
        np.any([to_mask(as_saved(c, True).is_valid()) for c in block.columns], axis=0)
        for block in last.batches()
    )
    return len(last) - 1 - int(np.flatnonzero(filled).max(initial=-1))


def restore_blanks(
    old: Rows,
    new: Rows,
    lossy: Sequence[str],
    key: Sequence[str],
    in_workbook: bool,
    workspace: Workspace,
) -> tuple[Rows, int]:
    """Put back the `old` values that saving has blanked in the `lossy` columns of `new`.

    Returns the rows, and how many cells were put back.
    """
    saved = partial(as_saved, in_workbook=in_workbook)

    def changes(name: str) -> bool:
        return any(differs(values, saved(values)).any() for values in old.arrays(name))

    if not (lossy := [name for name in lossy if changes(name)]) or not len(new):
        return new, 0
    shared = [name for name in new.names if name in old.names]
    key = key if set(key) <= set(shared) else ()
    sides = (_mapped(rows.select(shared), lossy, saved) for rows in (old, new))
    partner = compare(next(sides), next(sides), key, workspace).partner
    partner = partner if key else _beside_neighbours(partner, len(old))
    before, counts = old.select(lossy).pick(np.maximum(partner, 0)), []

    def restore(block: pa.RecordBatch, start: int) -> pa.RecordBatch:
        paired, columns = partner[start : start + len(block)] != NONE, block.columns
        for name, was in zip(lossy, before.block(start, start + len(block)).columns, strict=True):
            now = block[name]
            lost = paired & differs(was, now) & ~differs(saved(was), now)
            counts.append(int(lost.sum()))
            columns[new.names.index(name)] = _chosen(lost, was, now)
        return pa.record_batch(columns, block.schema)

    return Rows.stage(new.schema, new.map_blocks(restore), workspace), sum(counts)


def _chosen(first: Mask | pa.Array, one: pa.Array, other: pa.Array) -> pa.Array:
    """Take `one` where `first` is true and `other` elsewhere, also for an extension type.

    Arrow's own `if_else` takes none.
    """
    values = pc.if_else(first, storage_of(one), storage_of(other))
    return one.type.wrap_array(values) if isinstance(one, pa.ExtensionArray) else values


def _mapped(rows: Rows, names: Sequence[str], change: partial[pa.Array]) -> Rows:
    """Apply `change` to the named columns, lazily as each piece is loaded."""

    def load(piece: Piece) -> pa.Array:
        return change(piece.load())

    columns = [
        [ComputedPiece(partial(load, piece)) for piece in pieces] if name in names else list(pieces)
        for name, pieces in zip(rows.names, rows.columns, strict=True)
    ]
    return rows.with_columns(list(rows.schema), columns)


def _beside_neighbours(partner: Indices, old_rows: int) -> Indices:
    """Pair each unpaired new row with the removed old row that stood in its place.

    Without a key, that is how an edited row is recognised.
    """
    places = np.arange(len(partner))
    anchor = np.maximum.accumulate(np.where(partner != NONE, places, NONE))
    guess = np.append(partner, NONE)[anchor] + places - anchor
    free = np.append(np.isin(np.arange(old_rows), partner, invert=True), False)
    return np.where((partner == NONE) & free[np.minimum(guess, old_rows)], guess, partner)
