"""Reading and comparing versions one window at a time."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import Indices, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import compare
from odvs.ingest.window import Window, as_times, holds_times
from odvs.names import find_column
from odvs.schema.evolution import pair_columns, schema_changes
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader


def time_column(snapshot: Snapshot, name: str) -> Column | None:
    """Find a snapshot's column by its name or label, if it holds dates or timestamps."""
    columns = snapshot.columns
    found = find_column(name, [c.name for c in columns], [c.label for c in columns])
    return next((c for c in columns if c.name == found and holds_times(c.type)), None)


def rows_in_window(reader: SnapshotReader, addresses: Indices, window: Window | None) -> Indices:
    """Keep the row addresses whose rows lie in the window, or all if there is no window.

    Files outside it are not opened.
    """
    if window is None:
        return addresses
    if (column := time_column(reader.snapshot, window.column)) is None:
        return addresses[:0]
    ends = [
        end.date() if pa.types.is_date(column.type) else end for end in window.bounds(column.type)
    ]
    low, high = (pa.scalar(end, column.type).value for end in ends)
    near = addresses[reader.may_hold(column.field_id or 0, low, high)[reader.file_of(addresses)]]
    return near[replace(window, column=column.name).locate(reader.rows_at(near, [column]))[0]]


def differing_rows(
    old: Snapshot | None, new: Snapshot, window: Window | None, workspace: Workspace
) -> Iterator[tuple[Snapshot, Rows]]:
    """Yield each of two snapshots with its rows in the window that the other lacks.

    Where the rows are stored makes no difference.
    """
    sides = [SnapshotReader(snapshot, workspace) for snapshot in (old, new) if snapshot]
    if old is None or _columns_differ(old, new):
        for side in sides:
            yield side.snapshot, side.rows_at(rows_in_window(side, side.addresses, window))
        return
    before, after = (
        side.rows_at(rows_in_window(side, side.missing_from(other), window))
        for side, other in (sides, sides[::-1])
    )
    found = compare(before, after.select(before.names), (), workspace)
    fresh = np.zeros(len(after), bool)
    fresh[found.added] = True
    for name in set(after.names) - set(before.names):
        fresh |= concat_masks(to_mask(values.is_valid()) for values in after.arrays(name))
    yield old, before.pick(found.removed)
    yield new, after.pick(np.flatnonzero(fresh))


def distinct_times(rows: Rows, name: str) -> set[datetime]:
    """Collect a column's distinct times, rounded down to a quarter of an hour.

    No time zone's offset is finer than that.
    """
    times: set[datetime] = set()
    for block in rows.select([name]).batches():
        floored = pc.floor_temporal(as_times(block.column(0).drop_null()), 15, "minute")
        times.update(pc.unique(floored).to_pylist())
    return times


def _columns_differ(old: Snapshot, new: Snapshot) -> bool:
    """Tell whether the schema changed between two snapshots in a way that changes every row."""
    kinds = {change.change for change in schema_changes(old.columns, new.columns)}
    replaced = any(a.origin != b.origin for a, b in pair_columns(old.columns, new.columns))
    return replaced or bool(kinds & {"dropped", "renamed", "retyped"})
