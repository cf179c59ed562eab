"""The schema, partition spec and sort order of a commit, and the updates that introduce them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyiceberg.manifest import ManifestContent
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import TableProperties, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import NameMapping
from pyiceberg.table.sorting import SortField, SortOrder
from pyiceberg.transforms import UnknownTransform

from odvs.errors import InputError
from odvs.names import quoted
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.adoption import copies_on_write
from odvs.storage.metadata.alterations import free_fields, refuse_split_columns
from odvs.storage.metadata.field_definitions import defined_schema, extended_mapping
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.partitioning import PartitionColumn, binds, sort_order_for, spec_for
from odvs.storage.metadata.schemas import Column, build_schema
from odvs.storage.metadata.table import MAIN, Snapshot


@dataclass(frozen=True)
class TableLayout:
    schema: Schema
    spec: PartitionSpec
    sort_order: SortOrder
    # None for a table that this commit creates.
    metadata: TableMetadata | None
    # The table's, some of which say how files are written.
    properties: Mapping[str, str]
    # The columns by which the version's rows are sorted.
    sort_by: tuple[str, ...]

    @classmethod
    def plan(
        cls,
        head: Head,
        columns: Sequence[Column],
        partition_by: Sequence[PartitionColumn],
        sort_by: Sequence[str],
    ) -> "TableLayout":
        metadata = head.table.raw.metadata if head.table else None
        free = []
        if head.snapshot is not None and not head.current:
            refuse_split_columns(head.snapshot)
            free = free_fields(head.snapshot)
        built = build_schema(columns, head.schema, metadata.last_column_id if metadata else 0, free)
        schema = _numbered(defined_schema(head, columns, built.fields), metadata)
        _refuse_partition_names(head, schema, metadata.partition_specs if metadata else [])
        shape = cls._with_order(head, schema, spec_for(partition_by, schema, metadata), sort_by)
        shape.refuse_unwritable()
        return shape

    @classmethod
    def of_earlier(cls, then: Head, head: Head) -> "TableLayout":
        """The one that an earlier commit had, under what other engines have set since."""
        assert then.snapshot is not None and then.schema is not None, "it is a commit"
        table, record = then.snapshot.table, then.snapshot.nearest_record
        metadata, main = table.raw.metadata, table.ref(MAIN)
        defined = defined_schema(head, then.columns, then.schema.fields)
        schema, spec = _numbered(defined, metadata), metadata.spec()
        last = main.nearest_record if main else None
        set_by_odvs = not table.is_foreign and (last is None or last.spec_id == spec.spec_id)
        if record and (set_by_odvs or not binds(spec, schema)):
            spec = table.specs[record.spec_id]
        names = {column.name for column in then.columns}
        sort_by = [name for name in then.rules.sort_columns if name in names]
        return cls._with_order(head, schema, spec, sort_by)

    @classmethod
    def _with_order(
        cls, head: Head, schema: Schema, spec: PartitionSpec, sort_by: Sequence[str]
    ) -> "TableLayout":
        """The table's order stays, whoever set it, until the sort columns change or it cannot."""
        if head.table is None:
            return cls(schema, spec, sort_order_for(sort_by, schema, []), None, {}, tuple(sort_by))
        metadata = head.table.raw.metadata
        main = head if head.current else Head.of_branch(head.table, MAIN)
        order = metadata.sort_order()
        if tuple(sort_by) != main.rules.sort_columns or not binds(order, schema):
            order = sort_order_for(sort_by, schema, metadata.sort_orders)
        return cls(schema, spec, order, metadata, metadata.properties, tuple(sort_by))

    def refuse_unwritable(self) -> None:
        if self.metadata is not None and self.metadata.format_version != 2:
            raise wrong_format_version(self.metadata.format_version)
        fields: list[PartitionField | SortField] = [*self.spec.fields, *self.sort_order.fields]
        for field in fields:
            if isinstance(field.transform, UnknownTransform):
                name = quoted(self.schema.find_column_name(field.source_id))
                raise InputError(
                    f"The table partitions or sorts {name} by a transform that ODVS does not know.",
                    "Commit with the engine that made the table.",
                )

    @property
    def has_other_order(self) -> bool:
        """Whether the files are sorted in another way than the version's rows."""
        own = sort_order_for(self.sort_by, self.schema, [])
        return bool(self.sort_order.fields) and self.sort_order.fields != own.fields

    def data_path(self, name: str, files: TableFiles) -> str:
        """Where a data file or delete file of that name belongs."""
        folder = self.properties.get(TableProperties.WRITE_DATA_PATH)
        return files.relative(f"{folder.rstrip('/')}/{name}") if folder else f"data/{name}"

    def can_bind(self, spec_id: int) -> bool:
        return binds(self._spec(spec_id), self.schema)

    def spec_and_schema(self, spec_id: int) -> tuple[PartitionSpec, Schema]:
        """A spec, and the newest schema that has its columns."""
        spec, older = self._spec(spec_id), self.metadata.schemas if self.metadata else []
        return spec, next(s for s in [self.schema, *reversed(older)] if binds(spec, s))

    def updates(self, make_current: bool) -> list[update.TableUpdate]:
        old = self.metadata
        updates: list[update.TableUpdate] = []
        if old is None or old.schema_by_id(self.schema.schema_id) is None:
            updates.append(update.AddSchemaUpdate(schema_=self.schema))
            if old is not None and (mapping := old.name_mapping()):
                text = NameMapping(
                    extended_mapping(mapping.root, self.schema.fields)
                ).model_dump_json()
                mapped = {TableProperties.DEFAULT_NAME_MAPPING: text}
                updates.append(update.SetPropertiesUpdate(updates=mapped))
        if make_current:
            updates.append(update.SetCurrentSchemaUpdate(schema_id=self.schema.schema_id))
        if old is None or self.spec.spec_id not in old.specs():
            updates.append(update.AddPartitionSpecUpdate(spec=self.spec))
        if old is None or old.sort_order_by_id(self.sort_order.order_id) is None:
            updates.append(update.AddSortOrderUpdate(sort_order=self.sort_order))
        if make_current:
            updates.append(update.SetDefaultSpecUpdate(spec_id=self.spec.spec_id))
            updates.append(update.SetDefaultSortOrderUpdate(sort_order_id=self.sort_order.order_id))
        return updates

    def requirements(self) -> list[update.TableRequirement]:
        """Another engine can alter a table without moving any branch."""
        if (old := self.metadata) is None:
            return [update.AssertCreate()]
        return [
            update.AssertTableUUID(uuid=old.table_uuid),
            update.AssertLastAssignedFieldId(last_assigned_field_id=old.last_column_id),
            update.AssertCurrentSchemaId(current_schema_id=old.current_schema_id),
            update.AssertDefaultSpecId(default_spec_id=old.default_spec_id),
            update.AssertDefaultSortOrderId(default_sort_order_id=old.default_sort_order_id),
        ]

    def _spec(self, spec_id: int) -> PartitionSpec:
        if self.metadata is None or spec_id == self.spec.spec_id:
            return self.spec
        return self.metadata.specs()[spec_id]


def undoes_settings(head: Head, theirs: Snapshot) -> bool:
    """Whether a fast-forward to `theirs` would undo what another engine has set on the table.

    That is a change of schema since the head's snapshot, or copy-on-write. A merge keeps both.
    """
    if head.snapshot is None:
        return theirs.table.is_foreign and head.schema != theirs.schema
    if head.schema != head.snapshot.schema:
        return True
    if not copies_on_write(theirs.table.raw.properties):
        return False
    return not _delete_files(theirs) <= _delete_files(head.snapshot)


def _delete_files(snapshot: Snapshot) -> set[str]:
    io = snapshot.table.files.io
    manifests = (m for m in snapshot.raw.manifests(io) if m.content == ManifestContent.DELETES)
    return {entry.data_file.file_path for m in manifests for entry in m.fetch_manifest_entry(io)}


def wrong_format_version(number: int) -> InputError:
    """Version 1 has no delete files, and version 3 no longer takes them in this form."""
    return InputError(
        f"This table has Iceberg format version {number}; ODVS commits to version 2.",
        "Upgrade a version 1 table with the engine that made it, or use a new dataset.",
    )


def _numbered(schema: Schema, metadata: TableMetadata | None) -> Schema:
    """The table's equal schema, or else this one under the next id."""
    known = [metadata.schema(), *metadata.schemas] if metadata else []
    next_id = max((other.schema_id + 1 for other in known), default=0)
    same = (other for other in known if other == schema)
    return next(same, None) or schema.model_copy(update={"schema_id": next_id})


def _refuse_partition_names(head: Head, schema: Schema, specs: Sequence[PartitionSpec]) -> None:
    """Iceberg's Java library, and so Spark, could no longer load the table."""
    fresh = {f.name for f in schema.fields} - {column.name for column in head.columns}
    for field in (field for spec in specs for field in spec.fields if field.name in fresh):
        if (source := schema.find_column_name(field.source_id)) not in (None, field.name):
            raise InputError(
                f"{quoted(field.name)} is the name of a partition field of column "
                f"{quoted(source)}, and Iceberg keeps it for that.",
                "Give the new column another name.",
            )
