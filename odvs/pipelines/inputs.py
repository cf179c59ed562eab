"""The inputs of derived datasets: fixing them to snapshots, and telling when they have changed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError
from odvs.ingest.series import Series
from odvs.ingest.slices import window_in
from odvs.ingest.window import Window
from odvs.names import namesake_error, quoted, refers_to
from odvs.pipelines.definition import Reading
from odvs.sql.query import FixedInput
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import resolve_in
from odvs.versions.timeline import Timeline
from odvs.versions.window_reads import rows_in_window, time_column

# These are the formats of Dagster's partition keys for time windows.
_KEY_FORMATS = {"month": "%Y-%m", "day": "%Y-%m-%d", "hour": "%Y-%m-%d-%H:00"}
_RELATIVE = re.compile(r"(previous|current)_(month|day|hour)")
_BY_TIME = re.compile(r"(?:year|month|day|hour)\((.*)\)")
# Pairs of snapshots with equal rows are remembered, since a sensor asks every few seconds.
_known_equal: set[tuple[str, int, int, str | None]] = set()
_MAX_KNOWN_EQUAL = 10_000


def input_has_changed(history: Timeline, read: int | None, now: int, window: Window | None) -> bool:
    """Tell whether an input differs between the snapshot that was `read` and the one it has `now`.

    It does if the rows differ in value or order, within the window if there is one, or if a whole
    input has other columns. So a compaction changes nothing. A snapshot that is gone counts as
    different.
    """
    if read is None or read not in history:
        return True
    pair = (history.table_id, read, now, window.to_text() if window else None)
    if read == now or pair in _known_equal:
        return False
    schemas = {history.entry(snapshot).schema_version for snapshot in (read, now)}
    if (window is None and len(schemas) > 1) or history.differs(read, now, window):
        return True
    if history.is_rearranged(read, now, window):
        return True
    if len(_known_equal) >= _MAX_KNOWN_EQUAL:
        _known_equal.clear()
    _known_equal.add(pair)
    return False


def resolve_inputs(
    backend: Backend, readings: Iterable[Reading], due: datetime
) -> tuple[dict[Reading, FixedInput], list[str]]:
    """Resolve each of a pipeline's inputs to a snapshot and, for a time partition, a window.

    Also returns a description of each input that does not exist yet. `due` is the run's time, in
    the pipeline's zone.
    """
    fixed, missing = {}, []
    # Each is loaded once, so that two readings of a dataset see it at one moment.
    tables: dict[str, Table | None] = {}
    for reading in readings:
        if (name := backend.catalog.stored_name(reading.dataset)) not in tables:
            tables[name] = backend.catalog.find_stored(name)
        found = None
        if table := tables[name]:
            if not refers_to(reading.dataset, table.name, table.display_name):
                raise namesake_error(reading.dataset, table.name, table.display_name)
            with suppress(NotFoundError):
                found = _resolve_input(backend, table, reading, due)
        if found:
            fixed[reading] = found
        elif reading.partition:
            span = _parse_time_partition(reading.partition, due)
            key = span[1].strftime(_KEY_FORMATS[span[0]]) if span else reading.partition
            missing.append(f"partition {key} of {reading}")
        else:
            missing.append(str(reading))
    return fixed, list(dict.fromkeys(missing))


def _resolve_input(
    backend: Backend, table: Table, reading: Reading, due: datetime
) -> FixedInput | None:
    """Resolve one input to a snapshot and a window. Returns None if its partition is missing."""
    snapshot = resolve_in(table, reading.revision or "HEAD")
    if reading.partition is None:
        return FixedInput(snapshot)
    span = _parse_time_partition(reading.partition, due)
    # A delivery may be named as a day is, and a name wins.
    if reading.column is None and (span is None or reading.partition in table.tags):
        version = Series().revisions(table, reading.partition)[0]
        return FixedInput(table.snapshots[table.tags[version]]) if version else None
    if span is None:
        raise InputError(
            f"{quoted(reading.partition)} is no month, day or hour, so it takes no column.",
            "Write it as 2024-03, 2024-03-01, 2024-03-01-06:00 or previous_day.",
        )
    unit, start = span
    window = Window(_window_column(snapshot, reading), start, shift_window(start, unit, 1))
    reader = SnapshotReader(snapshot, backend.workspace())
    # A window that was loaded, and had no rows, exists too.
    exists = len(rows_in_window(reader, reader.addresses, window)) or window in _loaded_windows(
        snapshot
    )
    return FixedInput(snapshot, window) if exists else None


def _window_column(snapshot: Snapshot, reading: Reading) -> str:
    """Find the time column by which an input's window is chosen.

    It is the one that the input names, or else the one that partitions the table by time, or else
    that of the last window loaded.
    """
    layout = (_BY_TIME.fullmatch(part) for part in Head.at(snapshot).rules.partition_columns)
    name = reading.column or next((found[1] for found in layout if found), None)
    name = name or next((window.column for window in _loaded_windows(snapshot)), None)
    if name is None or (column := time_column(snapshot, name)) is None:
        lack = f"column of dates or times called {quoted(name)}" if name else "partitions by time"
        raise InputError(
            f"Dataset {quoted(snapshot.table.display_name)} has no {lack}.",
            "Give the column by which the partition is chosen.",
        )
    return column.name


def _loaded_windows(snapshot: Snapshot) -> Iterable[Window]:
    """List the windows that a snapshot and its ancestors loaded, newest first."""
    return filter(None, (window_in(s.summary.window) for s in snapshot.ancestry() if s.summary))


def _parse_time_partition(partition: str, due: datetime) -> tuple[str, datetime] | None:
    """Parse a partition such as `2024-03` or `previous_day` into its unit and its start.

    Returns None for any other text.
    """
    if found := _RELATIVE.fullmatch(partition):
        form = _KEY_FORMATS[found[2]]
        start = datetime.strptime(due.strftime(form), form).replace(tzinfo=due.tzinfo)
        return found[2], shift_window(start, found[2], -1 if found[1] == "previous" else 0)
    for unit, form in _KEY_FORMATS.items():
        with suppress(ValueError):
            if 1 < (start := datetime.strptime(partition, form)).year < 9999:
                return unit, start.replace(tzinfo=due.tzinfo)
    return None


def shift_window(start: datetime, unit: str, steps: int) -> datetime:
    """Move the start of a window by `steps` months, days or hours. It must have a time zone."""
    if unit == "month":
        year, month = divmod(start.year * 12 + start.month - 1 + steps, 12)
        return start.replace(year=year, month=month + 1)
    if unit == "hour":
        return (start.astimezone(UTC) + timedelta(hours=steps)).astimezone(start.tzinfo)
    return start + timedelta(days=steps)
