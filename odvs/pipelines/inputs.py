"""The inputs of derived datasets: fixing them to snapshots, and telling when they have changed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError
from odvs.ingest.series import Series
from odvs.ingest.window import Window
from odvs.names import namesake_error, quoted, refers_to
from odvs.pipelines.definition import Reading
from odvs.sql.query import FixedInput
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import resolve_in
from odvs.versions.timeline import Timeline
from odvs.versions.windows import rows_in_window, time_column

# Dagster's keys for windows.
_KEYS = {"month": "%Y-%m", "day": "%Y-%m-%d", "hour": "%Y-%m-%d-%H:00"}
_RELATIVE = re.compile(r"(previous|current)_(month|day|hour)")
_BY_TIME = re.compile(r"(?:year|month|day|hour)\((.*)\)")
# A sensor asks every few seconds, and two snapshots that were found equal stay so.
_equal: set[tuple[str, int, int, str | None]] = set()
_MAX_EQUAL = 10_000


def has_changed(history: Timeline, read: int | None, now: int, window: Window | None) -> bool:
    """Say whether what was made from an input at snapshot `read` is stale at snapshot `now`.

    It is if the rows differ in value, within the window if there is one, or if a whole input has
    other columns. So a compaction changes nothing. A snapshot that is gone counts as different.
    """
    if read is None or read not in history:
        return True
    pair = (history.table_id, read, now, window.to_text() if window else None)
    if read == now or pair in _equal:
        return False
    schemas = {history.entry(snapshot).schema_version for snapshot in (read, now)}
    if (window is None and len(schemas) > 1) or history.differs(read, now, window):
        return True
    if len(_equal) >= _MAX_EQUAL:
        _equal.clear()
    _equal.add(pair)
    return False


def fix_inputs(
    backend: Backend, readings: Iterable[Reading], due: datetime
) -> tuple[dict[Reading, FixedInput], list[str]]:
    """Fix each reading to a snapshot and a window, and name those that do not exist yet.

    `due` is in the pipeline's zone.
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
                found = _fix(backend, table, reading, due)
        if found:
            fixed[reading] = found
        elif reading.partition:
            span = _span(reading.partition, due)
            key = span[1].strftime(_KEYS[span[0]]) if span else reading.partition
            missing.append(f"partition {key} of {reading}")
        else:
            missing.append(str(reading))
    return fixed, list(dict.fromkeys(missing))


def _fix(backend: Backend, table: Table, reading: Reading, due: datetime) -> FixedInput | None:
    snapshot = resolve_in(table, reading.revision or "HEAD")
    if reading.partition is None:
        return FixedInput(snapshot)
    span = _span(reading.partition, due)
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
    window = Window(_column(snapshot, reading), start, shift(start, unit, 1))
    contents = SnapshotReader(snapshot, backend.workspace())
    # A window that was loaded, and had no rows, exists too.
    exists = len(rows_in_window(contents, contents.addresses, window)) or window in _windows(
        snapshot
    )
    return FixedInput(snapshot, window) if exists else None


def _column(snapshot: Snapshot, reading: Reading) -> str:
    layout = (_BY_TIME.fullmatch(part) for part in Head.at(snapshot).rules.partition_columns)
    name = reading.column or next((found[1] for found in layout if found), None)
    name = name or next((window.column for window in _windows(snapshot)), None)
    if name is None or (column := time_column(snapshot, name)) is None:
        lack = f"column of dates or times called {quoted(name)}" if name else "partitions by time"
        raise InputError(
            f"Dataset {quoted(snapshot.table.display_name)} has no {lack}.",
            "Give the column by which the partition is chosen.",
        )
    return column.name


def _windows(snapshot: Snapshot) -> Iterable[Window]:
    return (
        Window.from_text(s.summary.window)
        for s in snapshot.ancestry()
        if s.summary and s.summary.window
    )


def _span(partition: str, due: datetime) -> tuple[str, datetime] | None:
    """Find the unit and the start of a partition by time."""
    if found := _RELATIVE.fullmatch(partition):
        form = _KEYS[found[2]]
        start = datetime.strptime(due.strftime(form), form).replace(tzinfo=due.tzinfo)
        return found[2], shift(start, found[2], -1 if found[1] == "previous" else 0)
    for unit, form in _KEYS.items():
        with suppress(ValueError):
            if 1 < (start := datetime.strptime(partition, form)).year < 9999:
                return unit, start.replace(tzinfo=due.tzinfo)
    return None


def shift(start: datetime, unit: str, steps: int) -> datetime:
    """Move the start of a window by months, days or hours. It must have a zone."""
    if unit == "month":
        year, month = divmod(start.year * 12 + start.month - 1 + steps, 12)
        return start.replace(year=year, month=month + 1)
    if unit == "hour":
        return (start.astimezone(UTC) + timedelta(hours=steps)).astimezone(start.tzinfo)
    return start + timedelta(days=steps)
