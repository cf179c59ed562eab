"""Partition columns as users spell them, their values, and Iceberg's specs and sort orders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import Schema, make_compatible_name
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import NullOrder, SortDirection, SortField, SortOrder
from pyiceberg.transforms import (
    IdentityTransform,
    Transform,
    UnknownTransform,
    VoidTransform,
    parse_transform,
)
from pyiceberg.types import DoubleType, FloatType

from odvs.columnar.casting import conform
from odvs.columnar.rows import Rows
from odvs.columnar.types import nulls_as_strings, physical, type_name
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.names import quoted, require_column
from odvs.storage.metadata.schemas import iceberg_type

BY_TIME = re.compile(r"(year|month|day|hour)s?\s*\((.+)\)", re.I | re.S)
_BY_NUMBER = re.compile(r"(bucket|truncate)\s*\(\s*([1-9]\d{0,8})\s*,(.+)\)", re.I | re.S)
_TRANSFORMS_HINT = (
    "Partition by a column, or by year(c), month(c), day(c), hour(c), bucket(16, c) or "
    "truncate(4, c)."
)


@dataclass(frozen=True)
class PartitionColumn:
    """A column to partition by, with the transform that is applied to it."""

    column: str
    # Iceberg's spelling, such as `bucket[16]`.
    transform: str = "identity"

    @classmethod
    def parse(cls, text: str, names: Sequence[str], labels: Sequence[str]) -> "PartitionColumn":
        """Parse a partition column as a user types it, such as `city` or `bucket(16, id)`.

        The column may be given by its name or by its label.
        """
        column, transform = text, "identity"
        if text not in names and text not in labels:
            if found := BY_TIME.fullmatch(text):
                column, transform = found[2], found[1].lower()
            elif found := _BY_NUMBER.fullmatch(text):
                column, transform = found[3], f"{found[1].lower()}[{found[2]}]"
            elif text.endswith(")"):
                raise InputError(
                    f"{quoted(text)} is no column and no partition transform.", _TRANSFORMS_HINT
                )
        column = column if column in names else column.strip()
        return cls(require_column(column, names, labels, "partitioning"), transform)

    def __str__(self) -> str:
        name, _, number = self.transform.removesuffix("]").partition("[")
        if name == "identity":
            return self.column
        return f"{name}({number}, {self.column})" if number else f"{name}({self.column})"

    def values(self, array: pa.Array) -> pa.Array:
        """Compute the partition value of each element, in the form that a manifest stores."""
        array = conform(array, physical(array.type))
        if self.transform != "identity":
            source = array
            array = self._iceberg_transform.pyarrow_transform(iceberg_type(array.type, count()))(
                array
            )
            if self.transform.startswith("truncate") and _overflowed(source, array):
                raise InputError(
                    f"Cannot partition by {self}: a value rounds down to less than a "
                    f"{type_name(source.type)} holds.",
                    "Give the column a wider type, or partition with bucket(16, column).",
                )
        if pa.types.is_temporal(array.type):
            return array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
        return array

    def check(self, kind: pa.DataType) -> None:
        """Refuse a column type that cannot be partitioned by with this transform."""
        # Floats are refused because manifests cannot tell -0.0 from 0.0 or bound a NaN.
        fits = not (pa.types.is_nested(kind) or pa.types.is_floating(kind))
        # Iceberg's transforms would work on the text of json, and on nanoseconds as mere numbers.
        fits &= physical(kind) == nulls_as_strings(kind)
        if fits and self._iceberg_transform.can_transform(iceberg_type(kind, count())):
            try:
                self.values(pa.nulls(1, kind))
                return
            except (ValueError, TypeError):
                pass
        held = "no values yet" if pa.types.is_null(kind) else f"{type_name(kind)} values"
        hint = " If a stray word keeps the column as text, pass --null-values."
        raise InputError(
            f"Cannot partition by {self}: {quoted(self.column)} holds {held}.",
            _TRANSFORMS_HINT + (hint if pa.types.is_string(kind) else ""),
        )

    @property
    def _iceberg_transform(self) -> Transform[Any, Any]:
        transform: Transform[Any, Any] = parse_transform(self.transform)
        return transform


def _overflowed(source: pa.Array, truncated: pa.Array) -> bool:
    """Tell whether truncating took a number below the range of its type.

    An integer wraps around, and readers would then look for its row in another partition.
    """
    if pa.types.is_decimal(source.type):
        try:
            truncated.validate(full=True)
        except pa.ArrowInvalid:
            return True
    return pa.types.is_integer(source.type) and pc.greater(truncated, source).true_count > 0


def partition_values(rows: Rows, by: Sequence[PartitionColumn], workspace: Workspace) -> Rows:
    """Compute each row's partition values, as one column for each partition column."""
    sources = rows.select([part.column for part in by])

    def transformed(block: pa.RecordBatch, _: int = 0) -> pa.RecordBatch:
        arrays = [part.values(array) for part, array in zip(by, block.columns, strict=True)]
        return pa.record_batch(arrays, names=[str(at) for at in range(len(by))])

    schema = transformed(
        pa.record_batch([pa.nulls(1, f.type) for f in sources.schema], sources.names)
    ).schema
    return Rows.stage(schema, sources.map_blocks(transformed), workspace)


def describe_spec(spec: PartitionSpec, schema: Schema) -> tuple[str, ...]:
    """Spell a partition spec as users type it, such as `("city", "day(sold_at)")`.

    Fields that ODVS's options cannot express are left out.
    """
    return tuple(
        str(PartitionColumn(schema.find_field(field.source_id).name, str(field.transform)))
        for field in spec.fields
        if _can_be_spelled(field, schema)
    )


def _can_be_spelled(field: PartitionField, schema: Schema) -> bool:
    """Tell whether ODVS's partition columns can express a partition field.

    Other engines also partition by nested fields and floats, and keep fields that are void.
    """
    source = next((f for f in schema.fields if f.field_id == field.source_id), None)
    return not (
        source is None
        or isinstance(source.field_type, FloatType | DoubleType)
        or isinstance(field.transform, VoidTransform | UnknownTransform)
    )


def binds(layout: PartitionSpec | SortOrder, schema: Schema) -> bool:
    """Tell whether a schema has every column that a partition spec or sort order uses."""
    return all(schema.find_column_name(field.source_id) is not None for field in layout.fields)


def spec_for(
    by: Sequence[PartitionColumn], schema: Schema, metadata: TableMetadata | None
) -> PartitionSpec:
    """Return the table's partition spec for these columns if it has one, or else a new spec.

    The fields of the table's current spec that no partition column can stand for stay in it.
    """
    ids = {field.name: field.field_id for field in schema.fields}
    existing = [metadata.spec(), *metadata.partition_specs] if metadata else []
    wanted = [(ids[part.column], part.transform) for part in by]
    others = [
        (field.source_id, str(field.transform))
        for field in (existing[0].fields if existing else ())
        if schema.find_column_name(field.source_id) and not _can_be_spelled(field, schema)
    ]
    for spec in existing:
        own = [(field.source_id, str(field.transform)) for field in spec.fields]
        spelled = [identity for identity in own if identity not in others]
        if spelled == wanted and set(others) <= set(own):
            return spec
    known = {(f.source_id, str(f.transform)): f for spec in existing for f in spec.fields}
    for part, identity in zip(by, wanted, strict=True):
        if identity not in known:
            field_id = max(
                (f.field_id + 1 for f in known.values()), default=PARTITION_FIELD_ID_START
            )
            suffix = re.sub(r"\W+", "_", part.transform).strip("_")
            name = part.column if suffix == "identity" else f"{part.column}_{suffix}"
            taken = {f.name for f in known.values()} | (ids.keys() - {part.column})
            # Manifests hold the names escaped, and two names can have one escaped form.
            while make_compatible_name(name) in map(make_compatible_name, taken):
                name = f"{name}_{field_id}"
            known[identity] = PartitionField(identity[0], field_id, part._iceberg_transform, name)
    spec_id = max((spec.spec_id + 1 for spec in existing), default=0)
    return PartitionSpec(*(known[identity] for identity in wanted + others), spec_id=spec_id)


def sort_order_for(by: Sequence[str], schema: Schema, existing: Sequence[SortOrder]) -> SortOrder:
    """Return the sort order by these columns, ascending with nulls first.

    An existing order is reused if it is the same.
    """
    ids = {field.name: field.field_id for field in schema.fields}
    fields = [
        SortField(ids[name], IdentityTransform(), SortDirection.ASC, NullOrder.NULLS_FIRST)
        for name in by
    ]
    if not fields:
        return SortOrder(order_id=0)
    for order in existing:
        if list(order.fields) == fields:
            return order
    return SortOrder(*fields, order_id=max([0, *(order.order_id for order in existing)]) + 1)
