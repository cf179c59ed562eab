"""What a table's schema says of its fields beyond their types, which every commit keeps.

That is which fields are required, their docs and defaults, and which of them identify a row.
"""

from collections.abc import Iterator, Sequence

from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.types import IcebergType, ListType, MapType, NestedField, StructType

from odvs.errors import RejectedError
from odvs.names import listed
from odvs.storage.metadata.alterations import restored_schema
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column, fields_within
from odvs.storage.metadata.table import Snapshot


def defined_schema(head: Head, columns: Sequence[Column], fields: Sequence[NestedField]) -> Schema:
    """Build a schema of `fields`, one for each column, with the table's present definitions.

    Those are the required flags, docs, defaults and identifier fields. Dropping or retyping an
    identifier field is refused.
    """
    defined = list(map(_with_definition_of, fields, definitions(head, columns)))
    identifiers = head.identifier_ids
    if lost := set(identifiers) - index_by_id(StructType(*defined)).keys():
        assert head.schema is not None, "the identifier fields are the head's"
        names = listed(head.schema.find_column_name(number) or "" for number in sorted(lost))
        raise RejectedError(
            f"This commit would drop or retype {names}, by which the table identifies its rows.",
            "Nothing was committed. Keep the table's identifier fields, or first change them with "
            "the engine that set them.",
        )
    return Schema(*defined, identifier_field_ids=identifiers)


def definitions(head: Head, columns: Sequence[Column]) -> list[NestedField | None]:
    """Find the existing Iceberg field that each column continues, or None for a new column.

    A column is also found if retyping gives it a new field id.
    """
    schemas = (head.schema, head.table.raw.schema()) if head.table and head.schema else ()
    fields = {field.field_id: field for schema in schemas for field in schema.fields}
    by_origin = {column.origin: fields[column.field_id or 0] for column in head.columns}
    return [fields.get(column.field_id or 0) or by_origin.get(column.origin) for column in columns]


def as_restored(snapshot: Snapshot, head: Head, revive: bool) -> Head:
    """Return the columns and rules that a branch gets by restoring a snapshot, as a head.

    What other engines have altered since stays, but `revive` brings back what they dropped. As in
    Iceberg's own rollback, another engine's table keeps its whole schema, if that can read the
    snapshot.
    """
    assert head.snapshot is not None and head.schema is not None, "it is a branch's tip"
    schema = restored_schema(snapshot, head.snapshot, head.schema, revive)
    if index_by_id(schema).keys().isdisjoint(index_by_id(snapshot.schema)):
        raise RejectedError(
            f"Another engine has dropped every column of snapshot {snapshot.id}.",
            f"To bring them back, run odvs restore {snapshot.table.name}@{snapshot.id}.",
        )
    readable = index_by_id(schema).keys() <= index_by_id(head.schema).keys()
    current = snapshot.table.is_foreign and head.current and readable
    then = snapshot.in_schema(head.schema if current else schema).or_rules_of(head.snapshot)
    return Head(snapshot.table, then, current)


def required_paths(field: NestedField) -> Iterator[tuple[str, ...]]:
    """Yield the path of names to each required part of a field.

    An empty path means the field itself.
    """
    if field.required:
        yield ()
    # A map's key is skipped, because Arrow never lets it be null.
    inner = fields_within(field.field_type)[isinstance(field.field_type, MapType) :]
    yield from ((child.name, *path) for child in inner for path in required_paths(child))


def extended_mapping(
    mapping: Sequence[MappedField], fields: Sequence[NestedField]
) -> list[MappedField]:
    """Add the new names of `fields` to a name mapping, for files that are added later.

    A name that is in use keeps its id, or the files of earlier versions would read differently.
    """
    taken = {name for entry in mapping for name in entry.names}
    entries = {entry.field_id or -at: entry for at, entry in enumerate(mapping)}
    for field in fields:
        entry = entries.get(field.field_id, MappedField(field_id=field.field_id, names=[]))
        if names := entry.names + [field.name] * (field.name not in taken):
            inner = extended_mapping(entry.fields, fields_within(field.field_type))
            entries[field.field_id] = entry.model_copy(update={"names": names, "fields": inner})
    return list(entries.values())


def _with_definition_of(field: NestedField, model: NestedField | None) -> NestedField:
    """Copy the required flags, docs and defaults of `model` to a field and its nested fields.

    Defaults are copied only if the field id or the type is the same.
    """
    if model is None or model == field:
        return field
    kind, same = field.field_type, field.field_id == model.field_id
    if not kind.is_primitive and type(kind) is type(model.field_type):
        models = fields_within(model.field_type)
        known = {key: inner for inner in models for key in (inner.field_id, inner.name)}
        inside = [
            _with_definition_of(inner, known.get(inner.field_id if same else inner.name))
            for inner in fields_within(kind)
        ]
        kind = _with_fields(kind, inside)
    changed = {"field_type": kind, "required": model.required, "doc": model.doc}
    if same or kind == model.field_type:
        changed |= {"initial_default": model.initial_default, "write_default": model.write_default}
    return field.model_copy(update=changed)


def _with_fields(kind: IcebergType, fields: Sequence[NestedField]) -> IcebergType:
    """Rebuild a struct, map or list type with other nested fields."""
    if kind.is_struct:
        return StructType(*fields)
    *keys, last = fields
    if keys:
        key = keys[0]
        return MapType(key.field_id, key.field_type, last.field_id, last.field_type, last.required)
    return ListType(last.field_id, last.field_type, last.required)
