"""Matching a sender's fields, schemas, specs and sort orders with the receiver's ids for them.

Two clones that each add a column give both the same field id. So a field also has a key, made from
its id and its first definition, which it keeps under whichever id a receiver gives it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from pyiceberg.exceptions import ValidationError
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import Schema, index_by_id, make_compatible_name
from pyiceberg.table import update
from pyiceberg.table.name_mapping import MappedField
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.typedef import IcebergBaseModel

from odvs.storage.metadata.commit_metadata import ColumnMetadata
from odvs.storage.metadata.partitioning import binds
from odvs.storage.metadata.table import Table
from odvs.storage.replication.bundle import digest_of

# The prefix of the table property that holds a field's key. The field's id follows it.
FIELD_KEY = "odvs.field."
_KEY_LENGTH = 24
_ID_NAMES = ("id", "element-id", "key-id", "value-id")


class LayoutDocument(IcebergBaseModel):
    """A table's schemas, partition specs, sort orders and field keys, as a remote keeps them."""

    schemas: list[Schema]
    specs: list[PartitionSpec]
    sort_orders: list[SortOrder]
    keys: dict[int, str]
    # This identifies the columns of data files that have no field ids.
    name_mapping: list[MappedField]

    @classmethod
    def read(cls, text: bytes) -> "LayoutDocument":
        """Parse a layout document from JSON. Raises ValueError if it is malformed."""
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise ValueError(str(error)) from error

    @classmethod
    def of(cls, table: Table) -> "LayoutDocument":
        """Collect the layout document of a table."""
        metadata = table.raw.metadata
        return cls(
            schemas=metadata.schemas,
            specs=metadata.partition_specs,
            sort_orders=metadata.sort_orders,
            keys=field_keys(table),
            name_mapping=list(metadata.name_mapping() or metadata.schema().name_mapping),
        )


def field_keys(table: Table) -> dict[int, str]:
    """Map each of a table's field ids to the key that identifies the field in every warehouse.

    A field that was pushed or fetched has its key stored. The others' keys are computed.
    """
    keys = {
        int(name.removeprefix(FIELD_KEY)): key
        for name, key in table.raw.properties.items()
        if name.startswith(FIELD_KEY)
    }
    for schema in table.raw.metadata.schemas:
        for column in schema.fields if index_by_id(schema).keys() - keys.keys() else ():
            for number in index_by_id(Schema(column)):
                definition = map(str, [number, column.field_id, column.field_type, column.name])
                keys.setdefault(number, digest_of(definition)[:_KEY_LENGTH])
    return dict(sorted(keys.items()))


def was_replicated(table: Table) -> bool:
    """Tell whether a table was ever pushed or fetched, by the properties that this leaves."""
    return any(name.startswith(FIELD_KEY) for name in table.raw.properties)


def key_properties(keys: Mapping[int, str]) -> dict[str, str]:
    """Return the table properties that store these field keys.

    The keys are stored because another engine may remove the schema that one was made from.
    """
    return {f"{FIELD_KEY}{number}": key for number, key in keys.items()}


def column_digests(table: Table) -> dict[int, str]:
    """Map each snapshot id to a digest of its fields' keys, on which all warehouses must agree."""
    keys, metadata = field_keys(table), table.raw.metadata
    by_schema: dict[int | None, str] = {
        schema.schema_id: digest_of(sorted(keys[n] for n in index_by_id(schema)))[:16]
        for schema in metadata.schemas
    }
    current = by_schema[metadata.current_schema_id]
    return {s.snapshot_id: by_schema.get(s.schema_id, current) for s in metadata.snapshots}


class LayoutIds:
    """A table's schemas, partition specs and sort orders, which gives ids to those that arrive.

    New ones get the ids that Iceberg's Java library would give, and `updates` collects the Iceberg
    updates that add them.
    """

    def __init__(self, table: Table | None) -> None:
        metadata = table.raw.metadata if table else None
        self.schemas = {s.schema_id: s for s in metadata.schemas} if metadata else {}
        self.specs = dict(metadata.specs()) if metadata else {}
        self.orders = {o.order_id: o for o in metadata.sort_orders} if metadata else {}
        self.keys = field_keys(table) if table else {}
        self._last_field = metadata.last_column_id if metadata else 0
        self._last_partition_field = max(
            (metadata.last_partition_id or 0) if metadata else 0, PARTITION_FIELD_ID_START - 1
        )
        # These updates may leave any schema current, so the caller must set the right one.
        self.updates: list[update.TableUpdate] = []

    def adopt(self, document: LayoutDocument) -> "IdMapping":
        """Add a sender's schemas to the table's, and return the mapping from its ids to ours.

        All of them are added, since files hold dropped columns, whose ids must stay taken.
        """
        sent = sorted({number for schema in document.schemas for number in index_by_id(schema)})
        known = {key: number for number, key in self.keys.items()}
        fresh = count(max([self._last_field, *sent]) + 1)
        ids = {
            n: known.get(document.keys[n]) or (n if n > self._last_field else next(fresh))
            for n in sent
        }
        if len(set(ids.values())) != len(ids):
            raise ValueError("two of its fields have one key")
        self.keys |= {ids[number]: document.keys[number] for number in sent}
        self._last_field = max([self._last_field, *ids.values()])
        schemas = {s.schema_id: self._schema(_renumbered(s, ids)) for s in document.schemas}
        return IdMapping(self, document, ids, schemas)

    def spec(self, wanted: Sequence[PartitionField]) -> PartitionSpec:
        """Find or add the partition spec with these fields, which have this table's source ids."""
        for spec in self.specs.values():
            if list(map(_partition_identity, spec.fields)) == list(
                map(_partition_identity, wanted)
            ):
                return spec
        known = {
            _partition_identity(field): field
            for spec in self.specs.values()
            for field in spec.fields
        }
        for field in wanted:
            if _partition_identity(field) not in known:
                number = self._last_partition_field = self._last_partition_field + 1
                name, taken = field.name, {make_compatible_name(f.name) for f in known.values()}
                while make_compatible_name(name) in taken:
                    name = f"{name}_{number}"
                new = PartitionField(field.source_id, number, field.transform, name)
                known[_partition_identity(field)] = new
        spec = PartitionSpec(
            *(known[_partition_identity(f)] for f in wanted), spec_id=_next_id(self.specs)
        )
        self._add(spec, update.AddPartitionSpecUpdate(spec=spec))
        self.specs[spec.spec_id] = spec
        return spec

    def order(self, fields: Sequence[SortField]) -> SortOrder:
        """Find or add the sort order with these fields, which have this table's source ids."""
        for order in self.orders.values():
            if list(order.fields) == list(fields):
                return order
        order = SortOrder(*fields, order_id=max(_next_id(self.orders), 1) if fields else 0)
        self._add(order, update.AddSortOrderUpdate(sort_order=order))
        self.orders[order.order_id] = order
        return order

    def schema_for(self, layout: PartitionSpec | SortOrder, *preferred: Schema) -> Schema:
        """Find a schema that has the columns of a partition spec or sort order.

        The preferred schemas are tried first, and then the newest. Raises ValueError if none fits.
        """
        for schema in (*preferred, *reversed(self.schemas.values())):
            if binds(layout, schema):
                return schema
        raise ValueError("no schema has the columns of its partitioning or sort order")

    def _schema(self, schema: Schema) -> Schema:
        """Find or add a schema whose fields have this table's ids."""
        for known in self.schemas.values():
            if known == schema:
                return known
        number = _next_id(self.schemas)
        self.schemas[number] = schema = schema.model_copy(update={"schema_id": number})
        self.updates.append(update.AddSchemaUpdate(schema_=schema))
        return schema

    def _add(self, layout: PartitionSpec | SortOrder, addition: update.TableUpdate) -> None:
        """Queue the update that adds a partition spec or sort order, under a schema that fits."""
        # Iceberg's Java library binds a new spec or sort order to the current schema.
        number = self.schema_for(layout).schema_id
        self.updates += [update.SetCurrentSchemaUpdate(schema_id=number), addition]


@dataclass(frozen=True)
class IdMapping:
    """The mapping from one sender's field, schema, spec and sort order ids to the receiver's."""

    layout_ids: LayoutIds
    document: LayoutDocument
    fields: dict[int, int]
    schemas: dict[int, Schema]

    def spec_id(self, sent: int) -> int:
        """Return the receiver's id for a sender's partition spec, adding the spec if it is new."""
        spec = {spec.spec_id: spec for spec in self.document.specs}[sent]
        return self.layout_ids.spec([self._with_own_source(field) for field in spec.fields]).spec_id

    def order_id(self, sent: int) -> int:
        """Return the receiver's id for a sender's sort order, adding the order if it is new."""
        fields = next((o.fields for o in self.document.sort_orders if o.order_id == sent), [])
        return self.layout_ids.order([self._with_own_source(field) for field in fields]).order_id

    def column(self, sent: ColumnMetadata) -> ColumnMetadata:
        """Return a sender's column metadata under the receiver's field ids."""
        number = self.fields[sent.field_id]
        untyped = tuple(self.fields[inner] for inner in sent.untyped)
        types = {self.fields[inner]: name for inner, name in sent.types.items()}
        ids = {"field_id": number, "origin": self.fields.get(sent.origin, number)}
        return sent.model_copy(update={**ids, "untyped": untyped, "types": types})

    def _with_own_source(self, field: Any) -> Any:
        """Return a partition or sort field with the receiver's id for its source column."""
        return field.model_copy(update={"source_id": self.fields[field.source_id]})


def _partition_identity(field: PartitionField) -> tuple[int, str]:
    """Return what identifies a partition field whatever its name: its source and transform."""
    return field.source_id, str(field.transform)


def _next_id(numbered: Mapping[int, object]) -> int:
    return max(numbered, default=-1) + 1


def _renumbered(schema: Schema, ids: Mapping[int, int]) -> Schema:
    """Return a schema with each field id, nested ones too, replaced as `ids` says."""

    def walk(node: Any) -> Any:
        if isinstance(node, list):
            return [walk(item) for item in node]
        if isinstance(node, dict):
            return {k: ids[v] if k in _ID_NAMES else walk(v) for k, v in node.items()}
        return node

    identifiers = [ids[number] for number in schema.identifier_field_ids]
    fields = walk(schema.model_dump(mode="json"))
    return Schema.model_validate(fields | {"identifier-field-ids": identifiers})
