"""Converting between Spark's DataFrames and Arrow.

Spark has UUIDs and json as text, and durations and nanoseconds as longs. A mark in such a column's
metadata names its true type. Spark keeps the mark through selections, filters and joins, and drops
it from whatever it computes.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from odvs.columnar.casting import conform, from_physical
from odvs.columnar.logical import LogicalType
from odvs.columnar.nested import child_fields, children, rebuild
from odvs.columnar.text import parse_uuids, to_text
from odvs.columnar.types import UUID, leaves, nulls_as_strings, physical, with_leaves
from odvs.engines.spark.blocks import Block
from odvs.engines.spark.failures import spark_errors

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructField

_TYPE, _SPARK_TYPE = "odvs.type", "odvs.spark_type"


def arrow_schema_of(frame: "DataFrame") -> pa.Schema:
    """Return a frame's Arrow schema, with the true type of each column that is marked with one."""
    from pyspark.sql.pandas.types import to_arrow_schema

    with spark_errors(of_statement=True):
        pairs = zip(to_arrow_schema(frame.schema), map(marked_type, frame.schema), strict=True)
        return pa.schema(field if kind is None else field.with_type(kind) for field, kind in pairs)


def as_payloads(frame: "DataFrame") -> "RDD[Any]":
    """Serialize a frame as Arrow batches, on the executors.

    Spark would hand its rows to Python one by one.
    """

    # This function is nested, so that it is pickled whole and an executor needs no ODVS for it.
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
    """Read the bytes that `as_payloads` made as record batches of this schema."""
    batches = (Block(bytes(payload), {}).cells.rename_columns(schema.names) for payload in payloads)
    return pa.RecordBatchReader.from_batches(schema, (_conformed(b, schema) for b in batches))


def stream_to_driver(frame: "DataFrame") -> pa.RecordBatchReader:
    """Stream a frame's rows to the driver as Arrow, a partition at a time."""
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
    """Convert a batch from Spark to the types of the schema."""

    def conformed(array: pa.Array, kind: pa.DataType) -> pa.Array:
        if array.type == kind:
            return array
        return from_spark(array, kind) if needs_mark(kind) else array.cast(kind)

    return pa.record_batch(list(map(conformed, batch.columns, schema.types)), schema=schema)


def spark_type(kind: pa.DataType) -> pa.DataType:
    """Map a canonical type to the Arrow type in which Spark has its values."""
    return with_leaves(physical(kind), lambda leaf: pa.string() if leaf == UUID else leaf)


def needs_mark(kind: pa.DataType) -> bool:
    """Tell whether Spark lacks a type, so that a column's metadata has to name it."""
    return any(spark_type(leaf) != nulls_as_strings(leaf) for leaf in leaves(kind))


def with_marks(frame: "DataFrame", kinds: Sequence[pa.DataType]) -> "DataFrame":
    """Write its true type into the metadata of each column whose type Spark lacks.

    `kinds` has the canonical type of each of the frame's columns.
    """
    if not any(map(needs_mark, kinds)):
        return frame
    # Columns go by position, since Spark cannot tell names apart that differ in case alone.
    numbered, columns = frame.toDF(*(f"c{at}" for at in range(len(kinds)))), []
    for at, (field, kind) in enumerate(zip(frame.schema, kinds, strict=True)):
        mark = {_TYPE: LogicalType.plain(kind).text, _SPARK_TYPE: field.dataType.simpleString()}
        metadata = field.metadata | (mark if needs_mark(kind) else {})
        columns.append(numbered[at].alias(field.name, metadata=metadata))
    return numbered.select(*columns)


def marked_type(field: "StructField") -> pa.DataType | None:
    """Read the true type from a Spark column's metadata.

    None if it has no mark, or if a union has changed its type since.
    """
    if field.metadata.get(_SPARK_TYPE) != field.dataType.simpleString():
        return None
    return LogicalType.parse(field.metadata[_TYPE]).type


def for_spark(array: pa.Array) -> pa.Array:
    """Convert canonical values to the type in which Spark has them."""
    kind = spark_type(array.type)
    if child_fields(kind):
        return rebuild(array, list(map(for_spark, children(array))), kind)
    return to_text(array) if array.type == UUID else conform(array, kind)


def from_spark(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert values from Spark back to their canonical type."""
    if fields := child_fields(kind):
        pairs = zip(children(array), fields, strict=True)
        return rebuild(array, [from_spark(values, field.type) for values, field in pairs], kind)
    return parse_uuids(array) if kind == UUID else from_physical(array, kind, trusted=False)
