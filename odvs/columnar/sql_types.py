"""The types in which DuckDB is given columns, and those in which its results are given out."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from odvs.columnar.casting import LossyCastError, conform
from odvs.columnar.indices import to_mask
from odvs.columnar.nested import child_fields, children, rebuild, with_child_fields
from odvs.columnar.text import parse_uuids
from odvs.columnar.types import JSON, UUID, leaves, nulls_as_strings, with_leaves
from odvs.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation
    from duckdb.sqltypes import DuckDBPyType

_NANOSECONDS, _DURATION = pa.duration("ns"), pa.duration("us")
_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
# DuckDB hands over the hours of an interval as nanoseconds, which wrap around after 292 years.
_IN_DAYS = "{0} - to_hours(hour({0}) // 24 * 24) + to_days((hour({0}) // 24)::INT)"
_NESTED = ("struct", "list", "array", "map")
_DAY = 86_400_000_000
# A little less than the days that a duration in microseconds holds.
_MAX_DAYS = 100_000_000
# These are cast first. Arrow would get a time without its offset, a large unsigned number as a
# negative one, and DuckDB's own bytes for bits and for numbers of any length.
_EXACT_STAND_INS = {
    **dict.fromkeys(["TIME WITH TIME ZONE", "BIT", "BIGNUM"], "VARCHAR"),
    "UHUGEINT": "DECIMAL(38, 0)",
}


def identifier(name: str) -> str:
    """Quote a name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def input_type(kind: pa.DataType, arrays: Iterable[pa.Array]) -> pa.DataType:
    """Choose the type in which DuckDB sees a column's values exactly.

    An INTERVAL counts microseconds, so finer durations are given as their number of nanoseconds.
    `arrays` is read only for a column that has durations in nanoseconds.
    """
    kind = nulls_as_strings(kind)
    if _NANOSECONDS not in leaves(kind):
        return kind
    coarse = with_leaves(kind, lambda leaf: _DURATION if leaf == _NANOSECONDS else leaf)
    try:
        for array in arrays:
            conform(array, coarse)
    except LossyCastError:
        return with_leaves(kind, lambda leaf: pa.int64() if leaf == _NANOSECONDS else leaf)
    return kind


def typed_result(result: "DuckDBPyRelation", block_rows: int) -> pa.RecordBatchReader:
    """Stream a query's result, with ODVS's types for its JSON, UUID and interval columns.

    Months have no fixed length, so a column whose first block has any stays one of intervals.
    """
    names, sql_types = result.columns, result.types
    columns = [f"#{number}" for number in range(1, len(names) + 1)]
    if (exact := list(map(_exact_form, columns, sql_types))) != columns:
        result = result.project(", ".join(exact))
    stream = result.to_arrow_reader(block_rows)
    kinds = list(map(_result_type, stream.schema.types, sql_types))
    if (names, kinds) == (stream.schema.names, stream.schema.types):
        return stream
    first = next(stream, None) if any(_DURATION in leaves(kind) for kind in kinds) else None
    for at, array in enumerate([] if first is None else first.columns):
        if _has_months(array):
            kinds[at] = array.type
    schema = pa.schema(zip(names, kinds, strict=True))

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in chain([] if first is None else [first], stream):
            yield pa.record_batch(list(map(_converted, batch.columns, kinds)), schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _exact_form(column: str, sql_type: "DuckDBPyType") -> str:
    """Write the expression by which a result column reaches Arrow with its values whole."""
    if str(sql_type) == "INTERVAL":
        return _IN_DAYS.format(column)
    stand_in = _stand_in(sql_type)
    return f"{column}::{stand_in}" if stand_in else column


def _stand_in(sql_type: "DuckDBPyType") -> str | None:
    """Spell the type to cast to, if a type or any part of it would not reach Arrow exactly."""
    if sql_type.id not in _NESTED:
        return _EXACT_STAND_INS.get(str(sql_type))
    members: list[tuple[str, Any]] = sql_type.children
    size = members.pop()[1] if sql_type.id == "array" else ""
    if not any(_stand_in(child) for _, child in members):
        return None
    inner = {name: _stand_in(child) or str(child) for name, child in members}
    if sql_type.id == "struct":
        return f"STRUCT({', '.join(f'{identifier(name)} {kind}' for name, kind in inner.items())})"
    listing = ", ".join(inner.values())
    return f"MAP({listing})" if sql_type.id == "map" else f"{listing}[{size}]"


def _result_type(kind: pa.DataType, sql_type: "DuckDBPyType") -> pa.DataType:
    """Choose a result column's type. DuckDB hands JSON and UUIDs over as text."""
    if not (fields := child_fields(kind)):
        return {"JSON": JSON, "UUID": UUID, "INTERVAL": _DURATION}.get(str(sql_type), kind)
    if sql_type.id not in _NESTED:
        return kind
    # An array's last child is its size.
    members: list[tuple[str, Any]] = sql_type.children
    pairs = zip(fields, members, strict=False)
    inner = [field.with_type(_result_type(field.type, child)) for field, (_, child) in pairs]
    return kind if inner == fields else with_child_fields(kind, inner)


def _converted(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert a result column from DuckDB's Arrow type to the one that `_result_type` chose."""
    if array.type == kind:
        return array
    if fields := child_fields(kind):
        pairs = zip(children(array), fields, strict=True)
        return rebuild(array, [_converted(values, field.type) for values, field in pairs], kind)
    if kind == _DURATION:
        return _durations(array)
    text = array.cast(pa.string())
    return JSON.wrap_array(text) if kind == JSON else parse_uuids(text)


def _durations(intervals: pa.Array) -> pa.Array:
    """Convert intervals to durations, and refuse any with months.

    A day has 24 hours, since the query's time zone is UTC.
    """
    if _has_months(intervals):
        raise InputError(
            "The query gives an interval with months, which is no fixed length of time.",
            "Cast that column to VARCHAR.",
        )
    parts = _parts(intervals)
    counts = parts["days"].astype(np.int64) * _DAY + parts["nanoseconds"] // 1000
    return pa.array(counts, _DURATION, mask=to_mask(intervals.is_null()))


def _has_months(array: pa.Array) -> bool:
    """Tell whether any interval in an array has months, or more days than a duration holds."""
    if child_fields(array.type):
        return any(map(_has_months, children(array)))
    if not types.is_interval(array.type):
        return False
    parts = _parts(array.drop_null())
    return bool(parts["months"].any() or (np.abs(parts["days"]) > _MAX_DAYS).any())


def _parts(intervals: pa.Array) -> np.ndarray:
    """View intervals as NumPy records of months, days and nanoseconds."""
    if not len(intervals):
        return np.zeros(0, _INTERVAL)
    start = intervals.offset * _INTERVAL.itemsize
    return np.frombuffer(intervals.buffers()[1], _INTERVAL, len(intervals), start)
