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
    """The schema, partition spec and sort order with which a commit writes its files."""

    schema: Schema
    spec: PartitionSpec
    sort_order: SortOrder
    # None for a table that this commit creates.
    metadata: TableMetadata | None
    # The table's properties, some of which say how files are written.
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
        """Work out the layout of a new commit from its columns, partitioning and sorting.

        The table's schemas, specs and sort orders are reused where they fit. A layout that ODVS
        cannot write is refused.
        """
        metadata = head.table.raw.metadata if head.table else None
        free = []
        if head.snapshot is not None and not head.current:
            refuse_split_columns(head.snapshot)
            free = free_fields(head.snapshot)
        built = build_schema(columns, head.schema, metadata.last_column_id if metadata else 0, free)
        schema = _with_schema_id(defined_schema(head, columns, built.fields), metadata)
        _refuse_partition_names(head, schema, metadata.partition_specs if metadata else [])
        layout = cls._with_order(head, schema, spec_for(partition_by, schema, metadata), sort_by)
        layout.refuse_unwritable()
        return layout

    @classmethod
    def of_earlier(cls, then: Head, head: Head) -> "TableLayout":
        """Return the layout of the earlier commit `then`, with what other engines set since."""
        assert then.snapshot is not None and then.schema is not None, "it is a commit"
        table, commit_metadata = then.snapshot.table, then.snapshot.nearest_commit_metadata
        metadata, main = table.raw.metadata, table.ref(MAIN)
        defined = defined_schema(head, then.columns, then.schema.fields)
        schema, spec = _with_schema_id(defined, metadata), metadata.spec()
        last = main.nearest_commit_metadata if main else None
        set_by_odvs = not table.is_foreign and (last is None or last.spec_id == spec.spec_id)
        if commit_metadata and (set_by_odvs or not binds(spec, schema)):
            spec = table.specs[commit_metadata.spec_id]
        names = {column.name for column in then.columns}
        sort_by = [name for name in then.rules.sort_columns if name in names]
        return cls._with_order(head, schema, spec, sort_by)

    @classmethod
    def _with_order(
        cls, head: Head, schema: Schema, spec: PartitionSpec, sort_by: Sequence[str]
    ) -> "TableLayout":
        """Build a layout from a schema and a spec, and choose its sort order.

        The table's order stays, whoever set it, unless the sort columns change or the schema lacks
        one of its columns.
        """
        if head.table is None:
            return cls(schema, spec, sort_order_for(sort_by, schema, []), None, {}, tuple(sort_by))
        metadata = head.table.raw.metadata
        main = head if head.current else Head.of_branch(head.table, MAIN)
        order = metadata.sort_order()
        if tuple(sort_by) != main.rules.sort_columns or not binds(order, schema):
            order = sort_order_for(sort_by, schema, metadata.sort_orders)
        return cls(schema, spec, order, metadata, metadata.properties, tuple(sort_by))

    def refuse_unwritable(self) -> None:
        """Refuse a table that is not in Iceberg format version 2, or has an unknown transform."""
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
        """Whether the table's sort order, which files follow, differs from the sort columns."""
        own = sort_order_for(self.sort_by, self.schema, [])
        return bool(self.sort_order.fields) and self.sort_order.fields != own.fields

    def data_path(self, name: str, files: TableFiles) -> str:
        """Return the path for a new data or delete file, following `write.data.path` if set."""
        folder = self.properties.get(TableProperties.WRITE_DATA_PATH)
        return files.relative(f"{folder.rstrip('/')}/{name}") if folder else f"data/{name}"

    def can_bind(self, spec_id: int) -> bool:
        """Tell whether this layout's schema has every column that a partition spec uses."""
        return binds(self._spec(spec_id), self.schema)

    def spec_and_schema(self, spec_id: int) -> tuple[PartitionSpec, Schema]:
        """Return the partition spec with this id, and the newest schema that has its columns."""
        spec, older = self._spec(spec_id), self.metadata.schemas if self.metadata else []
        return spec, next(s for s in [self.schema, *reversed(older)] if binds(spec, s))

    def updates(self, make_current: bool) -> list[update.TableUpdate]:
        """Build the Iceberg updates that add the schema, spec and sort order if they are new.

        With `make_current`, they also become the table's current ones.
        """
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
        """Build the assertions that the table's schema, spec and sort order are as loaded.

        They are needed because another engine can alter a table without moving any branch. For a
        new table, the assertion is that it does not exist.
        """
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
    """Tell whether a fast-forward to `theirs` would undo what another engine set on the table.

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
    """Collect the locations of a snapshot's delete files."""
    io = snapshot.table.files.io
    manifests = (m for m in snapshot.raw.manifests(io) if m.content == ManifestContent.DELETES)
    return {entry.data_file.file_path for m in manifests for entry in m.fetch_manifest_entry(io)}


def wrong_format_version(number: int) -> InputError:
    """Build the error for a commit to a table that is not in Iceberg format version 2.

    Version 1 has no delete files, and version 3 no longer takes them in this form.
    """
    return InputError(
        f"This table has Iceberg format version {number}; ODVS commits to version 2.",
        "Upgrade a version 1 table with the engine that made it, or use a new dataset.",
    )


def _with_schema_id(schema: Schema, metadata: TableMetadata | None) -> Schema:
    """Return the table's schema that equals this one, or else this one under the next id."""
    known = [metadata.schema(), *metadata.schemas] if metadata else []
    next_id = max((other.schema_id + 1 for other in known), default=0)
    same = (other for other in known if other == schema)
    return next(same, None) or schema.model_copy(update={"schema_id": next_id})


def _refuse_partition_names(head: Head, schema: Schema, specs: Sequence[PartitionSpec]) -> None:
    """Refuse a new column that has the name of another column's partition field.

    Iceberg's Java library, and so Spark, could no longer load the table.
    """
    fresh = {f.name for f in schema.fields} - {column.name for column in head.columns}
    for field in (field for spec in specs for field in spec.fields if field.name in fresh):
        if (source := schema.find_column_name(field.source_id)) not in (None, field.name):
            raise InputError(
                f"{quoted(field.name)} is the name of a partition field of column "
                f"{quoted(source)}, and Iceberg keeps it for that.",
                "Give the new column another name.",
            )
