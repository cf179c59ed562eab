"""Which values a data file gives a field, by the rules of Iceberg's "Column Projection".

A field is found by its id. If the file has no such id, the value is the file's identity partition,
or else the column that the name mapping gives that id, or else the initial default, or else null.
"""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg.manifest import DataFile
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField

from odvs.columnar.casting import FIELD_ID, conform, field_id
from odvs.columnar.nested import child_fields, children, rebuild, with_child_fields
from odvs.storage.metadata.schemas import arrow_field, constant, fields_within
from odvs.storage.metadata.table import Table


class Projection:
    """The mapping from a schema's fields to the columns of one data file.

    `fields` are the file's top-level columns.
    """

    def __init__(
        self, fields: Sequence[pa.Field], file: DataFile, schema: Schema, table: Table
    ) -> None:
        self._partition = identity_values(file, table)
        if all(field_id(field) is None for field in fields):
            mapping = table.name_mapping or list(schema.name_mapping)
            fields = [self._mapped(field, field.name, mapping) for field in fields]
        self._by_id = {field_id(field): field for field in fields}

    def source(self, wanted: NestedField) -> pa.Field | None:
        """Return the file's column for a top-level field, or None if it has none."""
        return self._by_id.get(wanted.field_id)

    def values(self, array: pa.Array, own: pa.Field, wanted: NestedField) -> pa.Array:
        """Convert the values of the file's field `own` to the type of `wanted`."""
        kind, inner = arrow_field(wanted).type, fields_within(wanted.field_type)
        if not inner or pa.types.is_null(array.type):
            return conform(_in_unit_of(array, kind), kind)
        stored = list(zip(children(array), child_fields(own.type), strict=True))
        if not pa.types.is_struct(kind):
            inside = [self.values(*pair, field) for pair, field in zip(stored, inner, strict=True)]
            return rebuild(array, inside, kind)
        by_id = {field_id(field): (values, field) for values, field in stored}
        inside = [
            self.values(*by_id[field.field_id], field)
            if field.field_id in by_id
            else self.absent(field, len(array))
            for field in inner
        ]
        return rebuild(array, inside, kind)

    def absent(self, wanted: NestedField, count: int) -> pa.Array:
        """Build the values of a field that the file lacks: its partition, its default or null."""
        value = self._partition.get(wanted.field_id, wanted.initial_default)
        return constant(value, arrow_field(wanted).type, count)

    def _mapped(self, field: pa.Field, name: str, mapping: Sequence[MappedField]) -> pa.Field:
        """Give a field, and those within it, the field ids that the name mapping has for them."""
        entry = next((entry for entry in mapping if name in entry.names), None)
        if entry is None or entry.field_id is None or entry.field_id in self._partition:
            return field
        if inner := child_fields(field.type):
            roles = ["key", "value"] if pa.types.is_map(field.type) else ["element"]
            names = [f.name for f in inner] if pa.types.is_struct(field.type) else roles
            mapped = [self._mapped(*pair, entry.fields) for pair in zip(inner, names, strict=True)]
            field = field.with_type(with_child_fields(field.type, mapped))
        return field.with_metadata({FIELD_ID: str(entry.field_id)})


def identity_values(file: DataFile, table: Table) -> dict[int, Any]:
    """Return a file's identity partition values, which all its rows share, by field id."""
    return {
        field.source_id: file.partition[at]
        for at, field in enumerate(table.specs[file.spec_id].fields)
        if isinstance(field.transform, IdentityTransform)
    }


def have_same_defaults(one: Schema, other: Schema) -> bool:
    """Tell whether no field that only one of two schemas has comes with an initial default.

    Such a field is then null in the files that lack it.
    """
    first, second = index_by_id(one), index_by_id(other)
    lone = ((first | second)[number] for number in first.keys() ^ second.keys())
    return all(field.initial_default is None for field in lone)


def _in_unit_of(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Round nanoseconds down to microseconds, if the table's type holds no more.

    A file that another engine added may have them.
    """
    if getattr(array.type, "unit", None) == "ns" and getattr(kind, "unit", None) == "us":
        return pc.floor_temporal(array, unit="microsecond")
    return array
