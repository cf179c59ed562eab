"""Between ODVS's columns and Iceberg's schemas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from itertools import count
from typing import Any

import pyarrow as pa
from pyiceberg import types as iceberg
from pyiceberg.schema import Schema

from odvs.columnar.casting import FIELD_ID
from odvs.columnar.logical import Logical, logical_of, own_logical
from odvs.columnar.nested import child_fields, with_child_fields
from odvs.columnar.text import SPELLING, json_spelling
from odvs.columnar.types import NAMED_TYPES, UUID, physical, type_name, uuids_as_bytes
from odvs.errors import InputError
from odvs.names import quoted
from odvs.storage.metadata.commit_metadata import ColumnMetadata


@dataclass(frozen=True)
class Column:
    """The ids are None until a commit assigns them. `origin` outlasts a change of `field_id`."""

    name: str
    label: str
    type: pa.DataType
    field_id: int | None = None
    origin: int | None = None
    # None if it is read as `type`, with no metadata.
    logical: Logical | None = None
    # For a column that came from JSON: `json`, or how its timestamps were spelled there.
    spelling: str | None = None
    # On a head: whether its table is another engine's, and what a row that lacks it is given.
    foreign: bool = attribute(default=False, compare=False)
    default: Any = attribute(default=None, compare=False)

    @classmethod
    def of_field(cls, field: pa.Field, label: str) -> "Column":
        """The column that a delivery's field would start."""
        logical = own_logical(logical_of(field), field.type)
        return cls(field.name, label, field.type, logical=logical, spelling=json_spelling(field))

    @property
    def has_type(self) -> bool:
        """False until the column has held a value."""
        return not pa.types.is_null(self.type)

    @property
    def read_as(self) -> Logical:
        return self.logical or Logical.plain(self.type)

    def with_logical(self, logical: Logical | None) -> "Column":
        return replace(self, logical=own_logical(logical, self.type))


def arrow_schema(columns: Sequence[Column]) -> pa.Schema:
    """The canonical types, with the spelling that a column takes if it becomes json."""
    return pa.schema(
        pa.field(c.name, c.type, metadata=c.spelling and {SPELLING: c.spelling}) for c in columns
    )


def columns_of(schema: Schema, records: Sequence[ColumnMetadata], own: bool) -> list[Column]:
    """`records` may be an ancestor's, when another engine made the snapshot."""
    known = {record.field_id: record for record in records}
    return [_column(field, known.get(field.field_id), own) for field in schema.fields]


def _column(field: iceberg.NestedField, record: ColumnMetadata | None, own: bool) -> Column:
    if record is None:
        number = field.field_id
        return Column(field.name, field.name, arrow_field(field).type, number, number)
    kinds = {number: NAMED_TYPES[name] for number, name in record.types.items()}
    # Another engine may have filled a column that ODVS left without values.
    kinds |= dict.fromkeys(record.untyped if own else (), pa.null())
    kind = arrow_field(field, kinds).type
    label = record.label if record.name == field.name else field.name
    column = Column(field.name, label, kind, field.field_id, record.origin, None, record.spelling)
    if record.logical is None:
        return column
    logical = Logical.parse(record.logical)
    if not logical.describes(kind):
        return column.with_logical(logical.loosened(kind))
    return column.with_logical(logical if own else replace(logical, extent=None, unchecked=True))


def arrow_field(
    field: iceberg.NestedField,
    kinds: Mapping[int, pa.DataType] | None = None,
    with_ids: bool = False,
) -> pa.Field:
    """`kinds` is what a record says of the fields whose Iceberg type does not tell it all."""
    kind = field.field_type
    inner = [arrow_field(child, kinds, with_ids) for child in fields_within(kind)]
    if isinstance(kind, iceberg.StructType):
        arrow = pa.struct(inner)
    elif isinstance(kind, iceberg.ListType):
        arrow = with_child_fields(pa.list_(pa.null()), inner)
    elif isinstance(kind, iceberg.MapType):
        arrow = with_child_fields(pa.map_(pa.string(), pa.null()), inner)
    elif kinds is None:
        arrow = _arrow_primitive(field)
    else:
        # A record names its UUIDs. One of format 1 names none, and its version has them as bytes.
        arrow = kinds.get(field.field_id, uuids_as_bytes(_arrow_primitive(field)))
    metadata = {FIELD_ID: str(field.field_id)} if with_ids else None
    return pa.field(field.name, arrow, not (with_ids and field.required), metadata)


def build_schema(
    columns: Sequence[Column],
    base: Schema | None,
    last_field_id: int,
    free: Sequence[iceberg.NestedField] = (),
) -> Schema:
    """Names and types alone.

    A column without a field id takes that of the `free` field of its name and type, or a new one.
    """
    ids, used = count(last_field_id + 1), {column.field_id for column in columns}
    unused = {field.name: field for field in free if field.field_id not in used}
    olds = [
        base.find_field(column.field_id)
        if base is not None and column.field_id
        else _if_stores(unused.get(column.name), column)
        for column in columns
    ]
    assigned = [
        column.field_id or (old.field_id if old else next(ids))
        for column, old in zip(columns, olds, strict=True)
    ]
    fields = []
    for column, field_id, old in zip(columns, assigned, olds, strict=True):
        if old := _if_stores(old, column):
            kind = old.field_type
        else:
            kind = iceberg_type(column.type, ids)
        fields.append(iceberg.NestedField(field_id, column.name, kind, required=False))
    try:
        return Schema(*fields)
    except ValueError as error:
        raise InputError(
            f"Iceberg cannot tell a column from a nested field of the same name: {error}",
            "Rename the column that has a dot in its name.",
        ) from error


def _if_stores(field: iceberg.NestedField | None, column: Column) -> iceberg.NestedField | None:
    """The field, if it has the column's type."""
    stored = uuids_as_bytes(physical(column.type))
    return field if field is not None and arrow_field(field, {}).type == stored else None


def column_records(columns: Sequence[Column], schema: Schema) -> tuple[ColumnMetadata, ...]:
    return tuple(map(_record, columns, schema.fields))


def _record(column: Column, field: iceberg.NestedField) -> ColumnMetadata:
    leaves = dict(_leaves(column.type, field))
    return ColumnMetadata(
        field_id=field.field_id,
        name=column.name,
        label=column.label,
        origin=column.origin or field.field_id,
        untyped=tuple(number for number, kind in leaves.items() if pa.types.is_null(kind)),
        types={
            number: type_name(kind)
            for number, kind in leaves.items()
            if kind == UUID or kind not in (physical(kind), pa.null())
        },
        logical=column.logical and column.logical.text,
        spelling=column.spelling,
    )


def iceberg_type(kind: pa.DataType, ids: Iterator[int]) -> iceberg.IcebergType:
    fields = child_fields(kind)
    if not fields:
        return iceberg.IcebergType.model_validate(type_name(physical(kind)))
    numbers = [next(ids) for _ in fields]
    inner = [iceberg_type(field.type, ids) for field in fields]
    if pa.types.is_struct(kind):
        members = zip(numbers, fields, inner, strict=True)
        return iceberg.StructType(*(iceberg.NestedField(n, f.name, t) for n, f, t in members))
    if pa.types.is_map(kind):
        return iceberg.MapType(numbers[0], inner[0], numbers[1], inner[1], value_required=False)
    return iceberg.ListType(numbers[0], inner[0], element_required=False)


def constant(value: Any, kind: pa.DataType, count: int) -> pa.Array:
    """An array that repeats a default or a partition value, as pyiceberg gives them."""
    if value is None:
        return pa.nulls(count, kind)
    if kind == UUID:
        return UUID.wrap_array(constant(getattr(value, "bytes", value), UUID.storage_type, count))
    return pa.repeat(pa.scalar(value, kind), count)


def fields_within(kind: iceberg.IcebergType) -> Sequence[iceberg.NestedField]:
    if isinstance(kind, iceberg.ListType):
        return [kind.element_field]
    if isinstance(kind, iceberg.MapType):
        return [kind.key_field, kind.value_field]
    return kind.fields if isinstance(kind, iceberg.StructType) else []


def _arrow_primitive(field: iceberg.NestedField) -> pa.DataType:
    kind = field.field_type
    if isinstance(kind, iceberg.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    if isinstance(kind, iceberg.FixedType):
        return pa.binary(len(kind))
    if isinstance(kind, iceberg.UnknownType):
        return pa.null()
    # Iceberg's own nanoseconds are those of version 3.
    if str(kind) not in NAMED_TYPES or str(kind).endswith("_ns"):
        raise InputError(
            f"Column {quoted(field.name)} is of type {kind}, which ODVS cannot read.",
            "Read the table with the engine that wrote it.",
        )
    return NAMED_TYPES[str(kind)]


def _leaves(kind: pa.DataType, field: iceberg.NestedField) -> Iterator[tuple[int, pa.DataType]]:
    """The field id and type of each part that is not nested."""
    if not child_fields(kind):
        yield field.field_id, kind
    for inner, child in zip(child_fields(kind), fields_within(field.field_type), strict=True):
        yield from _leaves(inner.type, child)
