"""A dataset's columns, and their conversion to and from Iceberg's and Arrow's schemas."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from itertools import count
from typing import Any

import pyarrow as pa
from pyiceberg import types as iceberg
from pyiceberg.schema import Schema

from odvs.columnar.casting import FIELD_ID
from odvs.columnar.logical import LogicalType, logical_of, own_logical
from odvs.columnar.nested import child_fields, with_child_fields
from odvs.columnar.text import SPELLING, json_spelling
from odvs.columnar.types import NAMED_TYPES, UUID, physical, type_name, uuids_as_bytes
from odvs.errors import InputError
from odvs.names import quoted
from odvs.storage.metadata.commit_metadata import ColumnMetadata


@dataclass(frozen=True)
class Column:
    """A dataset's column: its stored name, its label, its Arrow type and its Iceberg field id.

    The ids are None until a commit assigns them. `origin` is the first field id, and outlasts a
    change of `field_id`.
    """

    name: str
    label: str
    type: pa.DataType
    field_id: int | None = None
    origin: int | None = None
    # None if it is read as `type`, with no metadata.
    logical: LogicalType | None = None
    # For a column that came from JSON: `json`, or how its timestamps were spelled there.
    spelling: str | None = None
    # On a head: whether its table is another engine's, and what a row that lacks it is given.
    foreign: bool = attribute(default=False, compare=False)
    default: Any = attribute(default=None, compare=False)

    @classmethod
    def of_field(cls, field: pa.Field, label: str) -> "Column":
        """Make a new column, with no field id yet, from an Arrow field of incoming rows."""
        logical = own_logical(logical_of(field), field.type)
        return cls(field.name, label, field.type, logical=logical, spelling=json_spelling(field))

    @property
    def has_type(self) -> bool:
        """Whether the column has a type, which it gets with its first value."""
        return not pa.types.is_null(self.type)

    @property
    def read_as(self) -> LogicalType:
        """The logical type in which readers get the column, by default its stored type."""
        return self.logical or LogicalType.plain(self.type)

    def with_logical(self, logical: LogicalType | None) -> "Column":
        """Return a copy of the column that is read as another logical type."""
        return replace(self, logical=own_logical(logical, self.type))


def arrow_schema(columns: Sequence[Column]) -> pa.Schema:
    """Build the Arrow schema of these columns, in their canonical types.

    A field's metadata has the spelling that its column takes if it becomes json.
    """
    return pa.schema(
        pa.field(c.name, c.type, metadata=c.spelling and {SPELLING: c.spelling}) for c in columns
    )


def columns_of(
    schema: Schema, column_metadata: Sequence[ColumnMetadata], own: bool
) -> list[Column]:
    """Build the columns of an Iceberg schema, with the labels and types that a commit stored.

    `own` is False if the column metadata is an ancestor's, as when another engine made the
    snapshot.
    """
    known = {stored.field_id: stored for stored in column_metadata}
    return [_column(field, known.get(field.field_id), own) for field in schema.fields]


def _column(field: iceberg.NestedField, stored: ColumnMetadata | None, own: bool) -> Column:
    """Build the column for one Iceberg field, with what a commit stored about it, if anything."""
    if stored is None:
        number = field.field_id
        return Column(field.name, field.name, arrow_field(field).type, number, number)
    kinds = {number: NAMED_TYPES[name] for number, name in stored.types.items()}
    # Another engine may have filled a column that ODVS left without values.
    kinds |= dict.fromkeys(stored.untyped if own else (), pa.null())
    kind = arrow_field(field, kinds).type
    label = stored.label if stored.name == field.name else field.name
    column = Column(field.name, label, kind, field.field_id, stored.origin, None, stored.spelling)
    if stored.logical is None:
        return column
    logical = LogicalType.parse(stored.logical)
    if not logical.describes(kind):
        return column.with_logical(logical.loosened(kind))
    return column.with_logical(logical if own else replace(logical, extent=None, unchecked=True))


def arrow_field(
    field: iceberg.NestedField,
    kinds: Mapping[int, pa.DataType] | None = None,
    with_ids: bool = False,
) -> pa.Field:
    """Convert an Iceberg field to an Arrow field.

    `kinds` has, by field id, the types that Iceberg's cannot express. `with_ids` keeps the field
    ids and required flags, as a Parquet file needs them.
    """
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
        # Commit metadata names its UUID fields. Format 1 names none, so they are read as bytes.
        arrow = kinds.get(field.field_id, uuids_as_bytes(_arrow_primitive(field)))
    metadata = {FIELD_ID: str(field.field_id)} if with_ids else None
    return pa.field(field.name, arrow, not (with_ids and field.required), metadata)


def build_schema(
    columns: Sequence[Column],
    base: Schema | None,
    last_field_id: int,
    free: Sequence[iceberg.NestedField] = (),
) -> Schema:
    """Build an Iceberg schema with the columns' names and types, and assign new field ids.

    Every field is optional, with no doc or default. A column without a field id takes that of the
    `free` field of its name and type, or a new one.
    """
    ids, used = count(last_field_id + 1), {column.field_id for column in columns}
    unused = {field.name: field for field in free if field.field_id not in used}
    olds = [
        base.find_field(column.field_id)
        if base is not None and column.field_id
        else _field_if_same_type(unused.get(column.name), column)
        for column in columns
    ]
    assigned = [
        column.field_id or (old.field_id if old else next(ids))
        for column, old in zip(columns, olds, strict=True)
    ]
    fields = []
    for column, field_id, old in zip(columns, assigned, olds, strict=True):
        if old := _field_if_same_type(old, column):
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


def _field_if_same_type(
    field: iceberg.NestedField | None, column: Column
) -> iceberg.NestedField | None:
    """Return the field if it has the type in which the column is stored, or else None."""
    stored = uuids_as_bytes(physical(column.type))
    return field if field is not None and arrow_field(field, {}).type == stored else None


def describe_columns(columns: Sequence[Column], schema: Schema) -> tuple[ColumnMetadata, ...]:
    """Build the metadata that a commit stores for each column of its schema."""
    return tuple(map(_describe_column, columns, schema.fields))


def _describe_column(column: Column, field: iceberg.NestedField) -> ColumnMetadata:
    """Build the metadata that a commit stores for one column."""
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
    """Convert an Arrow type to an Iceberg type, taking nested fields' ids from `ids`."""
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
    """Build an array that repeats a default or partition value, as pyiceberg gives it."""
    if value is None:
        return pa.nulls(count, kind)
    if kind == UUID:
        return UUID.wrap_array(constant(getattr(value, "bytes", value), UUID.storage_type, count))
    return pa.repeat(pa.scalar(value, kind), count)


def fields_within(kind: iceberg.IcebergType) -> Sequence[iceberg.NestedField]:
    """List the fields directly inside a list, map or struct type. Other types have none."""
    if isinstance(kind, iceberg.ListType):
        return [kind.element_field]
    if isinstance(kind, iceberg.MapType):
        return [kind.key_field, kind.value_field]
    return kind.fields if isinstance(kind, iceberg.StructType) else []


def _arrow_primitive(field: iceberg.NestedField) -> pa.DataType:
    """Return the Arrow type of a field that is not nested, or refuse one that ODVS cannot read."""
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
    """Yield the field id and Arrow type of each part of a field that is not nested."""
    if not child_fields(kind):
        yield field.field_id, kind
    for inner, child in zip(child_fields(kind), fields_within(field.field_type), strict=True):
        yield from _leaves(inner.type, child)
