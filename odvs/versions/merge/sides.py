"""The three tables of a merge, and reading only those of their rows that a side has touched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import arrange
from odvs.columnar.indices import NONE, Indices
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import Comparison, compare
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.read.projection import have_same_defaults
from odvs.storage.read.snapshot_reader import SnapshotReader


@dataclass(frozen=True)
class MergeSide:
    """One table of a merge: its columns, rules and rows."""

    columns: Sequence[Column]
    rules: DatasetConfig
    rows: Rows

    @classmethod
    def of(cls, head: Head, reader: SnapshotReader) -> "MergeSide":
        """Make a side from all of a head's rows, which are decoded when they are used."""
        return cls(head.columns, head.rules, reader.rows(head.columns, head.schema))

    @classmethod
    def without_rows(cls, columns: Sequence[Column], rules: DatasetConfig) -> "MergeSide":
        """Make a side that has columns and rules, but no rows."""
        return cls(columns, rules, Rows.empty(arrow_schema(columns)))

    def loaded(self, workspace: Workspace) -> "MergeSide":
        """Return the side with its rows decoded once, since a merge reads them several times."""
        rows = self.rows
        blocks = rows.drain(lambda block, _: block)
        return MergeSide(self.columns, self.rules, Rows.stage(rows.schema, blocks, workspace))


@dataclass(frozen=True)
class MergeSides:
    """The three tables of a merge: base, ours and theirs.

    Ours is rows of the head that is merged into, and `places` has the place of each there. The
    head's other rows are left as they are. If `partial`, base and theirs lack them too. An
    `excerpt`, as of a patch, is all that there is to be had, and does not say where rows stood.
    """

    base: MergeSide
    ours: MergeSide
    theirs: MergeSide
    places: Indices
    partial: bool = False
    excerpt: bool = False

    @classmethod
    def whole(
        cls, base: MergeSide, ours: MergeSide, theirs: MergeSide, workspace: Workspace
    ) -> "MergeSides":
        """Load three sides that have all their rows."""
        loaded = (side.loaded(workspace) for side in (base, ours, theirs))
        return cls(next(loaded), next(loaded), next(loaded), np.arange(len(ours.rows)))


def compare_sides(old: MergeSide, new: MergeSide, workspace: Workspace) -> Comparison:
    """Compare two sides in their shared columns, by the new side's key if it is among those."""
    pairs = pair_columns(old.columns, new.columns)
    shared, key = [column.name for _, column in pairs], new.rules.key
    before = old.rows.select([column.name for column, _ in pairs]).rename(shared)
    return compare(
        before, new.rows.select(shared), key if set(key) <= set(shared) else (), workspace
    )


def side_by_side(columns: Sequence[Rows], names: Sequence[str], workspace: Workspace) -> Rows:
    """Join equally long single columns into one table, however each is cut into pieces."""
    schema = pa.schema(c.schema[0].with_name(name) for c, name in zip(columns, names, strict=True))
    widest = max(columns, key=lambda column: column.row_bytes)
    blocks = (
        pa.record_batch([column.block(*span).column(0) for column in columns], schema)
        for span in widest.spans()
    )
    return Rows.stage(schema, blocks, workspace)


def touched_rows(
    base: SnapshotReader,
    head: Head,
    ours: SnapshotReader,
    theirs: SnapshotReader,
    workspace: Workspace,
) -> MergeSides | None:
    """Read a merge's sides with only the rows that ours or theirs has written or deleted.

    The result is None if that would hide a change.
    """
    heads = Head.at(base.snapshot), head, Head.at(theirs.snapshot)
    if not all(_reads_alike(heads[0], other) for other in heads[1:]):
        return None
    in_base = [_places_in(base, side) for side in (ours, theirs)]
    holders = sum(np.bincount(at[at != NONE], minlength=len(base.addresses)) for at in in_base)
    touched = np.asarray(holders) < 2
    old = _loaded(heads[0], base, np.flatnonzero(touched), workspace)
    number = np.append(np.cumsum(touched) - 1, NONE)
    sides, places = [], []
    for side_head, reader, at in zip(heads[1:], (ours, theirs), in_base, strict=True):
        places.append(chosen := np.flatnonzero(np.append(touched, True)[at]))
        sides.append(_side(side_head, reader, chosen, old, number[at[chosen]], workspace))
    return MergeSides(old, sides[0], sides[1], places[0], partial=True)


def _reads_alike(base: Head, other: Head) -> bool:
    """Tell whether a row that two heads store in one file reads the same in both, or null."""
    if base.schema and other.schema and not have_same_defaults(base.schema, other.schema):
        return False
    pairs = pair_columns(base.columns, other.columns)
    added = {c.field_id for c in other.columns} - {column.field_id for _, column in pairs}
    earlier = {s.raw.schema_id: s for s in base.snapshot.ancestry()} if base.snapshot else {}
    # A column that was dropped, and is back, still has its values in the old files.
    back = any(field.field_id in added for s in earlier.values() for field in s.schema.fields)
    return not back and all(before.origin == after.origin for before, after in pairs)


def _places_in(base: SnapshotReader, side: SnapshotReader) -> Indices:
    """Find for each of a side's rows the place in base of the same stored row, or NONE."""
    place = np.full(base.starts[-1], NONE)
    place[base.addresses] = np.arange(len(base.addresses))
    start_of = dict(zip(base.sizes, base.starts.tolist(), strict=False))
    found = np.full(side.starts[-1], NONE)
    for (name, rows), start in zip(side.sizes.items(), side.starts.tolist(), strict=False):
        if (there := start_of.get(name)) is not None:
            found[start : start + rows] = place[there : there + rows]
    return found[side.addresses]


def _loaded(head: Head, reader: SnapshotReader, places: Indices, workspace: Workspace) -> MergeSide:
    """Decode the rows at these places of a snapshot into a side."""
    rows = reader.rows_at(reader.addresses[places], head.columns, head.schema)
    return MergeSide(head.columns, head.rules, rows).loaded(workspace)


def _side(
    head: Head,
    reader: SnapshotReader,
    places: Indices,
    old: MergeSide,
    at: Indices,
    workspace: Workspace,
) -> MergeSide:
    """Read the rows at `places` into a side, reusing those that the base `old` has decoded.

    `at` is each row's number in `old`, or NONE.
    """
    is_own = at == NONE
    own = _loaded(head, reader, places[is_own], workspace).rows
    names = {after.name: before.name for before, after in pair_columns(old.columns, head.columns)}
    columns = [old.rows.names.index(names[n]) if n in names else None for n in own.names]
    shared = arrange(old.rows.pick(at[~is_own]), columns, own.schema, workspace)
    order = np.where(is_own, np.cumsum(is_own), len(own) + np.cumsum(~is_own)) - 1
    return MergeSide(head.columns, head.rules, Rows.concat(own, shared).pick(order))
