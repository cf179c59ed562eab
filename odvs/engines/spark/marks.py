"""The types that Spark lacks: json, UUIDs, durations and nanoseconds.

Spark has them as text and longs. A column's metadata names its true type. Spark keeps that through
selections, filters and joins, and drops it from whatever it computes.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from odvs.columnar.casting import conform, from_physical
from odvs.columnar.logical import Logical
from odvs.columnar.nested import child_fields, children, rebuild
from odvs.columnar.text import parse_uuids, to_text
from odvs.columnar.types import UUID, leaves, physical, stored, with_leaves

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructField

_TYPE, _SPARK_TYPE = "odvs.type", "odvs.spark_type"


def spark_type(kind: pa.DataType) -> pa.DataType:
    """The type in which Spark has the values of a canonical type."""
    return with_leaves(physical(kind), lambda leaf: pa.string() if leaf == UUID else leaf)


def needs_mark(kind: pa.DataType) -> bool:
    return any(spark_type(leaf) != stored(leaf) for leaf in leaves(kind))


def with_marks(frame: "DataFrame", kinds: Sequence[pa.DataType]) -> "DataFrame":
    """`kinds` has the canonical type of each of the frame's columns."""
    if not any(map(needs_mark, kinds)):
        return frame
    # By position, since Spark cannot tell names apart that differ in case alone.
    numbered, columns = frame.toDF(*(f"c{at}" for at in range(len(kinds)))), []
    for at, (field, kind) in enumerate(zip(frame.schema, kinds, strict=True)):
        mark = {_TYPE: Logical.plain(kind).text, _SPARK_TYPE: field.dataType.simpleString()}
        metadata = field.metadata | (mark if needs_mark(kind) else {})
        columns.append(numbered[at].alias(field.name, metadata=metadata))
    return numbered.select(*columns)


def marked_type(field: "StructField") -> pa.DataType | None:
    """None if it has no mark, or a union has changed its type since."""
    if field.metadata.get(_SPARK_TYPE) != field.dataType.simpleString():
        return None
    return Logical.parse(field.metadata[_TYPE]).type


def for_spark(array: pa.Array) -> pa.Array:
    """Canonical values in their `spark_type`."""
    kind = spark_type(array.type)
    if child_fields(kind):
        return rebuild(array, list(map(for_spark, children(array))), kind)
    return to_text(array) if array.type == UUID else conform(array, kind)


def from_spark(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """The reverse of `for_spark`."""
    if fields := child_fields(kind):
        pairs = zip(children(array), fields, strict=True)
        return rebuild(array, [from_spark(values, field.type) for values, field in pairs], kind)
    return parse_uuids(array) if kind == UUID else from_physical(array, kind, trusted=False)
