"""Which rows two tables share, and which cells differ between rows of one key."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import LossyCastError, cast_columns, common_type
from odvs.columnar.exact import differs
from odvs.columnar.indices import NONE, Indices, Mask, concat_masks, run_starts
from odvs.columnar.rows import Rows
from odvs.columnar.text import json_spelling, to_text
from odvs.columnar.types import JSON
from odvs.columnar.workspace import Workspace
from odvs.engines.local.matching import distinguishing_column, pair_by_number, pair_equal

_SHORT_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d{1,15})?$"


@dataclass(frozen=True)
class Comparison:
    """How the rows of a new table pair with those of an old one.

    For each new row, `partner` has the position of its old row or NONE, and `changed` says whether
    the two differ. `changed_cells` counts the differing cells by column.
    """

    old_rows: int
    partner: Indices
    changed: Mask
    changed_cells: dict[str, int]

    @property
    def added(self) -> Indices:
        """The positions of the new rows that have no old row."""
        return np.flatnonzero(self.partner == NONE)

    @property
    def removed(self) -> Indices:
        """The positions of the old rows that have no new row."""
        gone = np.ones(self.old_rows, bool)
        gone[self.partner[self.partner != NONE]] = False
        return np.flatnonzero(gone)


def compare(old: Rows, new: Rows, key: Sequence[str], workspace: Workspace) -> Comparison:
    """Compare tables with the same column names: by key, or else as counted sets of rows."""
    unchanged = np.zeros(len(new), bool)
    if not new.names or not len(old) or not len(new):
        return Comparison(len(old), np.full(len(new), NONE), unchanged, {})
    old, new = in_common_types(old, new, workspace)
    if not key:
        return Comparison(len(old), _equal_partners(old, new, workspace), unchanged, {})
    partner, repeats = pair_equal(old.select(key), new.select(key))
    if repeats:
        # A key that repeats does not say which row is which, so equal rows pair up first.
        partner = pair_equal(old, new)[0]
        rest = Comparison(len(old), partner, unchanged, {})
        olds, news = rest.removed, rest.added
        by_key = pair_equal(old.select(key).pick(olds), new.select(key).pick(news))[0]
        partner[news[by_key != NONE]] = olds[by_key[by_key != NONE]]
    others = [name for name in new.names if name not in key]
    if not others or (partner == NONE).all():
        return Comparison(len(old), partner, unchanged, {})
    return _compare_cells(old.select(others), new.select(others), partner, workspace)


def _equal_partners(old: Rows, new: Rows, workspace: Workspace) -> Indices:
    """Pair each new row with an equal old row or NONE, in tables without a key.

    As a shortcut, a serial number that neither side repeats leaves each row one possible partner.
    """
    name = distinguishing_column(new)
    partner = None if name is None else pair_by_number(old.select([name]), new.select([name]))
    if partner is None:
        return pair_equal(old, new)[0]
    if (partner != NONE).any():
        others = [other for other in new.names if other != name]
        found = _compare_cells(old.select(others), new.select(others), partner, workspace)
        partner[found.changed] = NONE
    return partner


def _compare_cells(old: Rows, new: Rows, partner: Indices, workspace: Workspace) -> Comparison:
    """Compare each new row with its partner, and count the cells that differ."""
    paired = partner != NONE
    # An added row stands beside its neighbour's partner, so that the new side needs no copying.
    aligned = old.pick(_filled(partner, paired))

    def compare_block(block: pa.RecordBatch, start: int) -> tuple[Mask, list[int]]:
        """Mark a block's changed rows, and count the changed cells of each column."""
        stop = start + block.num_rows
        changed, counts = np.zeros(block.num_rows, bool), []
        for before, after in zip(block.columns, new.block(start, stop).columns, strict=True):
            cells = differs(before, after) & paired[start:stop]
            changed |= cells
            counts.append(int(np.count_nonzero(cells)))
        return changed, counts

    masks, totals = [], np.zeros(len(new.names), np.int64)
    with workspace.track("Comparing", len(new)) as advance:
        for changed, counts in aligned.drain(compare_block):
            masks.append(changed)
            totals += counts
            advance(len(changed))
    cells = {name: int(n) for name, n in zip(new.names, totals, strict=True) if n}
    return Comparison(len(old), partner, concat_masks(masks), cells)


def _filled(partner: Indices, paired: Mask) -> Indices:
    """Give each unpaired row the partner of the last paired row before it, or else of the first."""
    alone, filled = np.flatnonzero(~paired), partner.copy()
    gap_starts = run_starts(alone - np.arange(len(alone)))
    before = alone[gap_starts][np.cumsum(gap_starts) - 1] - 1
    filled[alone] = partner[np.maximum(before, paired.argmax())]
    return filled


def in_common_types(old: Rows, new: Rows, workspace: Workspace) -> tuple[Rows, Rows]:
    """Cast each column whose type differs in two tables to one that holds both, or else to text."""
    for before, after in zip(old.schema, new.schema, strict=True):
        if before.type == after.type:
            continue
        name, wide = after.name, common_type(before, after)
        try:
            if wide is not None:
                old, new = (cast_columns(rows, {name: wide}, workspace) for rows in (old, new))
                continue
        except LossyCastError:
            if json_spelling(before) and json_spelling(after):
                old, new = (cast_columns(rows, {name: JSON}, workspace) for rows in (old, new))
                continue
        floats = any(pa.types.is_floating(field.type) for field in (before, after))
        spell = partial(as_comparable_text, floats=floats)
        # Large strings, so that a side that is text already goes through `spell` too.
        as_text = {name: pa.large_string()}
        old, new = (cast_columns(rows, as_text, workspace, spell) for rows in (old, new))
        old, new = (cast_columns(rows, {name: pa.string()}, workspace) for rows in (old, new))
    return old, new


def as_comparable_text(array: pa.Array, kind: pa.DataType, floats: bool) -> pa.Array:
    """Spell values as text, to compare columns that have no common type.

    With `floats`, text that is a short number is respelled as a float is.
    """
    text = to_text(array)
    if floats:
        # The text 4.50 is no change from the number 4.5.
        numeric = pc.match_substring_regex(text, _SHORT_NUMBER)
        numbers = pc.if_else(numeric, text, None).cast(pa.float64())
        text = pc.coalesce(to_text(numbers), text)
    return text.cast(kind)
