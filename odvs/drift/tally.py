"""Counting exactly how often each value of a column occurs on two sides, in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import cast_columns
from odvs.columnar.exact import comparable
from odvs.columnar.histogram import MAX_LABEL_LENGTH
from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows
from odvs.columnar.sql import evaluate
from odvs.columnar.text import to_text
from odvs.columnar.types import JSON, TIMESTAMP, is_number
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import in_common_types
from odvs.engines.local.query import MIN_MEMORY, run_query

NOT_FINITE = ("-inf", "inf", "nan")
_COUNTS_SQL = "SELECT v, sum(old)::BIGINT AS old, sum(new)::BIGINT AS new FROM input GROUP BY v"
# A digest stands for the rest of a long value, so that a picture takes no more room than a word.
_SHORTENED = f"if(length(c0) > {MAX_LABEL_LENGTH}, left(c0, {MAX_LABEL_LENGTH}) || sha256(c0), c0)"


@dataclass(frozen=True)
class Tally:
    """The distinct values of a column, each with its number of rows on the old and the new side.

    Numbers and times are in ascending order, and any other value is text. Every array of counts
    has a row for the old side, and then one for the new.
    """

    type: pa.DataType
    _distinct: Rows
    nulls: Indices
    # A column for each of `NOT_FINITE`. These are not among the distinct values.
    not_finite: Indices

    def __len__(self) -> int:
        return len(self._distinct)

    def blocks(self) -> Iterator[tuple[pa.Array, Indices]]:
        """Yield the distinct values and their counts, a block at a time."""
        for block in self._distinct.batches():
            yield block["v"].view(self.type), np.stack([block["old"], block["new"]])


def is_ordered(kind: pa.DataType) -> bool:
    """Tell whether a type holds numbers, dates, times or durations."""
    return is_number(kind) or bool(pa.types.is_temporal(kind))


def tally(old: Rows, new: Rows, workspace: Workspace) -> Tally:
    """Count the values of two tables of one column, whose types may differ."""
    sides = _in_one_type(_in_file_order(old), _in_file_order(new), workspace)
    kind = sides[0].schema.field(0).type
    stored = _countable(pa.nulls(0, kind)).type if is_ordered(kind) else pa.string()
    schema = pa.schema({"v": stored, "old": pa.int64(), "new": pa.int64()})
    nulls, not_finite = np.zeros(2, np.int64), np.zeros((2, len(NOT_FINITE)), np.int64)

    def counts_by_block() -> Iterator[pa.RecordBatch]:
        for side, rows in enumerate(sides):
            for values in rows.arrays():
                nulls[side] += values.null_count
                if not len(values := values.drop_null()):
                    continue
                if pa.types.is_floating(kind):
                    floats = values.to_numpy()
                    tests = np.isneginf, np.isposinf, np.isnan
                    not_finite[side] += [np.count_nonzero(test(floats)) for test in tests]
                    # Adding zero turns -0.0 into 0.0.
                    values = pa.array(floats[np.isfinite(floats)] + 0)
                found = pc.value_counts(_countable(values))
                counts = np.zeros((2, len(found)), np.int64)
                counts[side] = found.field("counts")
                yield pa.record_batch([found.field("values"), *counts], schema=schema)

    distinct = Rows.stage(schema, counts_by_block(), workspace)
    if len(distinct):
        sql = _COUNTS_SQL + (" ORDER BY v" if is_ordered(kind) else "")
        memory = max(workspace.memory_limit // 2, MIN_MEMORY)
        with run_query(sql, {"input": distinct}, {}, memory, workspace) as stream:
            distinct = Rows.stage(schema, (block.cast(schema) for block in stream), workspace)
    return Tally(kind if is_ordered(kind) else stored, distinct, nulls, not_finite)


def _in_file_order(rows: Rows) -> Rows:
    """Put a column's rows in the order in which they are stored, which is the fastest to read."""
    rows, chosen = rows.rename(["v"]), rows.selection
    if chosen is None or (chosen[1:] > chosen[:-1]).all():
        return rows
    return replace(rows, selection=np.sort(chosen))


def _in_one_type(old: Rows, new: Rows, workspace: Workspace) -> tuple[Rows, Rows]:
    """Cast two columns to one type, as a diff does, except that numbers and times keep an order."""
    fields = old.schema.field(0), new.schema.field(0)
    before, after = in_common_types(old, new, workspace)
    if not is_ordered(after.schema.field(0).type):
        if all(is_number(field.type) for field in fields):
            # Arrow's own cast of a decimal may miss the float that is spelled the same.
            return _cast((old, new), (pa.string(), pa.float64()), workspace)
        is_moment = (pa.types.is_date(f.type) or pa.types.is_timestamp(f.type) for f in fields)
        if all(is_moment):
            return _cast((old, new), (TIMESTAMP,), workspace)
    return before, after


def _cast(
    sides: tuple[Rows, Rows], kinds: tuple[pa.DataType, ...], workspace: Workspace
) -> tuple[Rows, Rows]:
    """Cast both columns through each of these types in turn, rounding if need be."""

    def cast(values: pa.Array, _: pa.DataType) -> pa.Array:
        for kind in kinds:
            values = values.cast(kind, safe=False)
        return values

    old, new = (cast_columns(rows, {"v": kinds[-1]}, workspace, cast) for rows in sides)
    return old, new


def _countable(values: pa.Array) -> pa.Array:
    """Map values to a form that Arrow and DuckDB count exactly: numbers, or else short text."""
    if is_number(values.type):
        return values
    # DuckDB would round nanoseconds, and tell two spellings of one JSON value apart.
    if pa.types.is_temporal(values.type):
        return comparable(values)
    text = comparable(values) if values.type == JSON else to_text(values)
    is_long = pc.max(pc.binary_length(text)).as_py() > MAX_LABEL_LENGTH
    return evaluate(_SHORTENED, text) if is_long else text
