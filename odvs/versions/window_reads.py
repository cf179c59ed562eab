"""Reading and comparing versions one window or slice at a time."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import reduce
from operator import and_, or_
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import Indices, Mask, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.types import physical
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import compare
from odvs.errors import InputError
from odvs.ingest.slices import Condition, Scope, parts_of
from odvs.ingest.window import Window, as_times, holds_times
from odvs.names import find_column, require_column
from odvs.schema.evolution import pair_columns, schema_changes
from odvs.settings import Settings
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def time_column(snapshot: Snapshot, name: str) -> Column | None:
    """Find a snapshot's column by its name or label, if it holds dates or timestamps."""
    columns = snapshot.columns
    found = find_column(name, [c.name for c in columns], [c.label for c in columns])
    return next((c for c in columns if c.name == found and holds_times(c.type)), None)


def bound_in(snapshot: Snapshot, window: Scope) -> Scope:
    """Resolve the columns of a window or slice in a snapshot. Raises InputError if it lacks one."""
    types = {column.name: column.type for column in snapshot.columns}
    labels = [column.label for column in snapshot.columns]

    def find(name: str) -> pa.Field:
        found = require_column(name, list(types), labels, f"the {window.noun}")
        return pa.field(found, types[found])

    return window.bound_to(find)


def rows_in_window(reader: SnapshotReader, addresses: Indices, window: Scope | None) -> Indices:
    """Keep the row addresses whose rows lie in the window or slice, or all if there is none.

    Files outside its times are not opened. A snapshot that lacks its columns has no rows in it.
    """
    if window is None:
        return addresses
    try:
        window = bound_in(reader.snapshot, window)
    except InputError:
        return addresses[:0]
    columns = {column.name: column for column in reader.snapshot.columns}
    files = np.zeros(len(reader.files), bool)
    for part in parts_of(window):
        times = (_may_hold(reader, columns[c.column], c) for c in part if isinstance(c, Window))
        files |= reduce(np.logical_and, times, np.ones_like(files))
    near = addresses[files[reader.file_of(addresses)]]
    chosen_by = [columns[name] for name in dict.fromkeys(window.columns)]
    return near[window.locate(reader.rows_at(near, chosen_by))[0]] if len(near) else near


def _may_hold(reader: SnapshotReader, column: Column, window: Window) -> Mask:
    """Mark the data files whose bounds allow a time within the window."""
    if not holds_times(kind := column.type):
        return np.zeros(len(reader.files), bool)
    ends = [end.date() if pa.types.is_date(kind) else end for end in window.bounds(kind)]
    low, high = (pa.scalar(end, kind).value for end in ends)
    return reader.may_hold(column.field_id or 0, low, high)


def spark_rows_in_window(
    settings: Settings, snapshot: Snapshot, window: Scope | None, names: Sequence[str] | None = None
) -> "DataFrame":
    """Read a snapshot's rows in a window or slice, or all of them, as a Spark DataFrame."""
    from odvs.engines.spark.read import backquoted, read_snapshot

    if window is None:
        return read_snapshot(settings, snapshot, names)
    from pyspark.sql.functions import lit

    frame = read_snapshot(settings, snapshot)
    types = {column.name: column.type for column in snapshot.columns}

    def holds(condition: Condition) -> Any:
        values, kind = frame[backquoted(condition.column)], types[condition.column]
        if not isinstance(condition, Window):
            return values.isin(condition.typed(kind).to_pylist())
        if physical(kind) == pa.int64():
            start, end = (lit(pa.scalar(edge, kind).value) for edge in condition.bounds(kind))
        else:
            # The bounds go as text, because Spark would read a datetime without a zone in this
            # machine's zone.
            to = "timestamp" if getattr(kind, "tz", None) else "timestamp_ntz"
            start, end = (lit(edge.isoformat()).cast(to) for edge in condition.bounds(kind))
            values = values.cast(to)
        return (values >= start) & (values < end)

    parts = (reduce(and_, map(holds, part)) for part in parts_of(bound_in(snapshot, window)))
    frame = frame.where(reduce(or_, parts, lit(False)))
    return frame.select(*map(backquoted, names)) if names else frame


def differing_rows(
    old: Snapshot | None, new: Snapshot, window: Scope | None, workspace: Workspace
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
