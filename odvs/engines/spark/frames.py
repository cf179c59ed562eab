"""Between Spark's DataFrames and Arrow."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from odvs.engines.spark.blocks import Block
from odvs.engines.spark.failures import spark_errors
from odvs.engines.spark.marks import from_spark, marked_type, needs_mark

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame


def arrow_schema_of(frame: "DataFrame") -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema

    with spark_errors(of_statement=True):
        pairs = zip(to_arrow_schema(frame.schema), map(marked_type, frame.schema), strict=True)
        return pa.schema(field if kind is None else field.with_type(kind) for field, kind in pairs)


def as_payloads(frame: "DataFrame") -> "RDD[Any]":
    """The frame's Arrow batches as bytes. Spark would hand its rows to Python one by one."""

    # Nested, so that it travels whole and an executor needs no ODVS for it.
    def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield pa.record_batch([pa.array([sink.getvalue().to_pybytes()])], names=["payload"])

    with spark_errors(of_statement=True):
        by_position = frame.toDF(*(f"c{at}" for at in range(len(frame.schema))))
        return by_position.mapInArrow(encode, "payload binary").rdd.map(lambda row: row[0])


def as_stream(payloads: Iterable[bytes], schema: pa.Schema) -> pa.RecordBatchReader:
    batches = (Block(bytes(payload), {}).cells.rename_columns(schema.names) for payload in payloads)
    return pa.RecordBatchReader.from_batches(schema, (_conformed(b, schema) for b in batches))


def streamed(frame: "DataFrame") -> pa.RecordBatchReader:
    """To the driver, a partition at a time."""
    schema = arrow_schema_of(frame)
    with spark_errors(of_statement=True):
        if not len(schema) or frame.isLocal():
            # What a command answers is on the driver already.
            batches = frame.toArrow().to_batches() if len(schema) else []
            return pa.RecordBatchReader.from_batches(
                schema, [_conformed(b, schema) for b in batches]
            )

    def payloads() -> Iterator[bytes]:
        with spark_errors(of_statement=True):
            yield from as_payloads(frame).toLocalIterator()

    return as_stream(payloads(), schema)


def _conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    def conformed(array: pa.Array, kind: pa.DataType) -> pa.Array:
        if array.type == kind:
            return array
        return from_spark(array, kind) if needs_mark(kind) else array.cast(kind)

    return pa.record_batch(list(map(conformed, batch.columns, schema.types)), schema=schema)
