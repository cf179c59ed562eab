"""The exact statistics of a version's columns. A version never changes, so they are cached."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, ValidationError

from odvs.backend import Backend
from odvs.columnar.casting import cast_columns
from odvs.columnar.exact import comparable
from odvs.columnar.histogram import EqualBins, short_texts
from odvs.columnar.rows import Rows
from odvs.columnar.types import JSON, UUID, is_bytes, is_number, physical, type_name
from odvs.columnar.workspace import Workspace
from odvs.engines.local.query import MIN_MEMORY, run_query
from odvs.io.files import atomic_write
from odvs.results import Result, SnapshotId
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader

# The count is exact, since approx_count_distinct rests on a hash that collides on ordinary text.
_TOP_VALUES_SQL = """
    SELECT v, n, count(*) OVER () AS different
    FROM (SELECT v, count(*) AS n FROM input WHERE v IS NOT NULL GROUP BY v)
    ORDER BY n DESC, v LIMIT 10
"""
_CACHE_FORMAT = 2


class ValueCount(Result):
    """One of a column's commonest values, as text, and the number of rows that have it."""

    value: str
    count: int


class Bin(Result):
    """One bar of a histogram: the number of values from `low` up to `high`.

    Only the last bin includes `high`. Dates and times are given as text.
    """

    low: float | str
    high: float | str
    count: int


class ColumnProfile(Result):
    """The exact statistics of one column.

    Values are text, as an export spells them. `size_bytes` is the size in memory, as Arrow, and
    `std` is the population's standard deviation. NaN and the infinities are counted in
    `not_finite`, and left out of `min`, `max`, `mean`, `std` and `histogram`. A nested column has
    only `nulls` and `size_bytes`.
    """

    name: str
    label: str
    type: str
    nulls: int
    size_bytes: int
    distinct: int | None = None
    top_values: list[ValueCount] = Field(default_factory=list)
    not_finite: int = 0
    min: str | None = None
    max: str | None = None
    mean: float | None = None
    std: float | None = None
    histogram: list[Bin] = Field(default_factory=list)


class Profile(Result):
    """The exact statistics of every column of one commit."""

    dataset: str
    snapshot_id: SnapshotId
    rows: int
    columns: list[ColumnProfile]


def profile_snapshot(backend: Backend, snapshot: Snapshot) -> Profile:
    """Return the statistics of a snapshot's columns from the cache, or compute and cache them."""
    table, path = snapshot.table, _cache_path(backend, snapshot)
    if (found := _read_cached(path)) is None:
        found = _compute_profile(backend, snapshot)
        # A cache that cannot be written is no error.
        with suppress(OSError), atomic_write(path, durable=False) as file:
            file.write(_with_checksum(path, found.model_dump_json().encode()))
    return found.model_copy(update={"dataset": table.display_name})


def is_profiled(backend: Backend, snapshot: Snapshot) -> bool:
    """Tell whether a snapshot's statistics are cached, so that no row need be read for them."""
    return _read_cached(_cache_path(backend, snapshot)) is not None


def profile_column(column: Column, rows: Rows, workspace: Workspace, memory: int) -> ColumnProfile:
    """Compute the statistics of one column from `rows`, which must hold that column alone."""
    blocks = [(block.column(0).null_count, block.nbytes) for block in rows.batches()]
    kind, nulls = column.type, sum(count for count, _ in blocks)
    facts: dict[str, Any] = {"nulls": nulls, "size_bytes": sum(size for _, size in blocks)}
    if not pa.types.is_nested(kind):
        facts |= _frequencies(rows, workspace, memory) if nulls < len(rows) else {"distinct": 0}
    if nulls < len(rows) and not (
        pa.types.is_nested(kind) or is_bytes(kind) or kind in (JSON, UUID)
    ):
        ends, finite = _min_max_count(rows, kind)
        facts["not_finite"] = len(rows) - nulls - finite
        if finite:
            facts["min"], facts["max"] = short_texts(ends)
        if finite and (is_number(kind) or pa.types.is_temporal(kind)):
            facts |= _distribution(rows, ends, finite)
    return ColumnProfile(name=column.name, label=column.label, type=type_name(kind), **facts)


def _frequencies(rows: Rows, workspace: Workspace, memory: int) -> dict[str, Any]:
    """Count a column's distinct values, and find the ten commonest."""
    rows, kind = rows.rename(["v"]), rows.schema.field(0).type
    # DuckDB would round nanoseconds, and tell two spellings of one JSON value apart.
    rows = cast_columns(rows, {"v": physical(kind)}, workspace, lambda array, _: comparable(array))
    with run_query(_TOP_VALUES_SQL, {"input": rows}, {}, memory, workspace) as stream:
        found = stream.read_all()
    values = found["v"].combine_chunks()
    values = values.view(kind) if pa.types.is_temporal(kind) else values
    pairs = zip(short_texts(values), found["n"].to_pylist(), strict=True)
    top = [ValueCount(value=value, count=count) for value, count in pairs]
    return {"distinct": found["different"][0].as_py(), "top_values": top}


def _finite_values(rows: Rows) -> Iterator[pa.Array]:
    """Yield a column's values block by block, without nulls, NaN and infinities."""
    for block in rows.batches():
        values = block.column(0).drop_null()
        if pa.types.is_floating(values.type):
            values = values.filter(pc.is_finite(values))
        if len(values):
            yield values


def _min_max_count(rows: Rows, kind: pa.DataType) -> tuple[pa.Array, int]:
    """Return a column's least and greatest finite value as an array, and count such values."""
    # Arrow has no minimum of durations.
    ordered = pa.int64() if pa.types.is_duration(kind) else kind
    ends, count = pa.array([], ordered), 0
    for values in _finite_values(rows):
        found = pc.min_max(pa.chunked_array([ends, values.view(ordered)]))
        ends, count = pa.array([found["min"], found["max"]], ordered), count + len(values)
    return ends.view(kind), count


def _distribution(rows: Rows, ends: pa.Array, count: int) -> dict[str, Any]:
    """Compute a column's histogram and, for numbers, its mean and standard deviation.

    `ends` holds the least and the greatest of its `count` finite values.
    """
    bins = EqualBins(ends)
    counts, seen, mean, squares = np.zeros(len(bins), np.int64), 0, 0.0, 0.0
    for values in _finite_values(rows):
        numbers = bins.scaled(values)
        counts += np.bincount(bins.locate(numbers), minlength=len(counts))
        shift, share = numbers.mean() - mean, len(numbers) / (seen + len(numbers))
        squares += numbers.var() * len(numbers) + shift**2 * seen * share
        seen, mean = seen + len(numbers), mean + shift * share
    bounds, scale, facts = bins.bounds(), bins.scale, {}
    if is_number(ends.type):
        facts = {"mean": mean * scale, "std": min(np.sqrt(squares / count), 2 - 2**-52) * scale}
    bars = zip(bounds, bounds[1:], counts.tolist(), strict=False)
    return {"histogram": [Bin(low=a, high=b, count=n) for a, b, n in bars], **facts}


def _cache_path(backend: Backend, snapshot: Snapshot) -> Path:
    name = f"{snapshot.table.raw.metadata.table_uuid}-{snapshot.id}-{_CACHE_FORMAT}.json"
    return backend.settings.home / "cache" / "profiles" / name


def _with_checksum(path: Path, body: bytes) -> bytes:
    """Put a checksum before a cache file's body, since a changed digit leaves the JSON valid."""
    return hashlib.sha256(path.name.encode() + body).hexdigest().encode() + b"\n" + body


def _read_cached(path: Path) -> Profile | None:
    """Read a cached profile, or return None if it is missing or damaged."""
    try:
        content = path.read_bytes()
        if content != _with_checksum(path, body := content.partition(b"\n")[2]):
            return None
        found = Profile.model_validate_json(body)
    except (OSError, ValidationError):
        return None
    # The file is touched so that gc sees that it is in use.
    with suppress(OSError):
        os.utime(path)
    return found


def _compute_profile(backend: Backend, snapshot: Snapshot) -> Profile:
    """Read a snapshot one column at a time, and compute the statistics of each."""
    workspace, memory = backend.workspace(), max(backend.settings.memory_limit // 2, MIN_MEMORY)
    reader, columns = SnapshotReader(snapshot, workspace), []
    # The rows are read as they lie in the files, since their order changes no statistic.
    addresses = np.sort(reader.addresses)
    with workspace.track("Profiling", len(snapshot.columns)) as advance:
        for column in snapshot.columns:
            rows = reader.rows_at(addresses, [column])
            columns.append(profile_column(column, rows, workspace, memory))
            advance(1)
    return Profile(
        dataset=snapshot.table.display_name,
        snapshot_id=snapshot.id,
        rows=len(addresses),
        columns=columns,
    )
