"""The steps that run on Spark. Nothing else of pipelines touches it."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from odvs.applications.pipelines.inputs import Fixed
from odvs.columnar.types import physical
from odvs.errors import InputError
from odvs.settings import Settings
from odvs.versions.windows import time_column


def session(settings: Settings) -> Any:
    from odvs.engines.spark.session import spark_session

    return spark_session(settings)


def check(sql: str, tables: Collection[str]) -> None:
    """It starts no JVM."""
    from odvs.engines.spark import confined

    confined.check_query(sql, tables)


def query(settings: Settings, sql: str, tables: Mapping[str, Any], due: datetime) -> Any:
    from odvs.engines.spark import confined

    # The session is in UTC, so this reads as the same wall clock as on the local engine.
    return confined.run_query(settings, sql, tables, {"due": due.replace(tzinfo=UTC)})


def read(settings: Settings, fixed: Fixed) -> Any:
    from pyspark.sql import functions

    from odvs.engines.spark import reading

    frame = reading.read_snapshot(settings, fixed.snapshot)
    if fixed.window is None or not (column := time_column(fixed.snapshot, fixed.window.column)):
        return frame
    times, bounds = frame[reading.backquoted(column.name)], fixed.window.bounds(column.type)
    if physical(column.type) == pa.int64():
        start, end = (functions.lit(pa.scalar(edge, column.type).value) for edge in bounds)
    else:
        # As text, because Spark reads a datetime without a zone in that of this machine.
        kind = "timestamp" if getattr(column.type, "tz", None) else "timestamp_ntz"
        start, end = (functions.lit(edge.isoformat()).cast(kind) for edge in bounds)
        times = times.cast(kind)
    return frame.where((times >= start) & (times < end))


def from_arrow(settings: Settings, table: pa.Table) -> Any:
    """Of a table in canonical types."""
    from odvs.engines.spark import marks

    schema = pa.schema([(field.name, marks.spark_type(field.type)) for field in table.schema])
    blocks = (list(map(marks.for_spark, block.columns)) for block in table.to_batches())
    plain = pa.Table.from_batches([pa.record_batch(block, schema) for block in blocks], schema)
    return marks.with_marks(_frame_of(settings, plain), table.schema.types)


def _frame_of(settings: Settings, table: pa.Table) -> Any:
    naive = [f.name for f in table.schema if pa.types.is_timestamp(f.type) and not f.type.tz]
    if not naive:
        return session(settings).createDataFrame(table)
    from pyspark.sql.pandas.types import from_arrow_schema

    # Left to itself, Spark takes times without a zone for instants.
    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    return session(settings).createDataFrame(table, schema)


def to_arrow(frame: Any, limit: int | None = None) -> pa.RecordBatchReader:
    from odvs.engines.spark import frames

    return frames.streamed(frame if limit is None else frame.limit(limit))


def require_frame(result: Any) -> Any:
    from pyspark.sql import DataFrame

    if not isinstance(result, DataFrame):
        raise InputError(f"It returned a {type(result).__name__}, not a Spark DataFrame.")
    return result
