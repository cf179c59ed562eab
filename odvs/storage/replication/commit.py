"""The one catalog commit in which a fetch's snapshots, versions and branches appear."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyiceberg import table as iceberg
from pyiceberg.table import update
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from odvs.errors import CommitOutcomeUnknownError, StorageError
from odvs.storage.catalog.service import CatalogCommit
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.commit_metadata import FORMAT
from odvs.storage.metadata.expiry import still_stored
from odvs.storage.metadata.sidecars import protection
from odvs.storage.metadata.table import FORMAT_KEY, MAIN, Table
from odvs.storage.replication.field_ids import key_properties
from odvs.storage.replication.table_layout import layout_updates
from odvs.storage.replication.unpack import Unpacker
from odvs.storage.write.commit import creation, lacking_properties
from odvs.storage.write.refs import (
    CommitConflictError,
    fence,
    inheritance,
    property_updates,
    refs_unmoved,
    send,
    set_ref,
)


@dataclass
class RefChanges:
    """None removes a ref or property. Holds are among the tags."""

    branches: dict[str, int] = field(default_factory=dict)
    tags: dict[str, int | None] = field(default_factory=dict)
    properties: dict[str, str | None] = field(default_factory=dict)

    def updates(self, table: Table | None) -> list[update.TableUpdate]:
        """Only for what is not so already."""
        places = (table.tags | table.branches | table.holds) if table else {}
        updates = [
            remove_ref(name) if number is None else set_ref(table, name, kind, number)
            for kind, refs in (
                (SnapshotRefType.BRANCH, self.branches),
                (SnapshotRefType.TAG, self.tags),
            )
            for name, number in refs.items()
            if places.get(name) != number
        ]
        return updates + property_updates(table, self.properties)

    def requirements(self, table: Table) -> tuple[update.TableRequirement, ...]:
        metadata, places = table.raw.metadata, table.tags | table.branches | table.holds
        moved = [n for n, number in (self.branches | self.tags).items() if places.get(n) != number]
        return (
            update.AssertTableUUID(uuid=metadata.table_uuid),
            update.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
            update.AssertLastAssignedPartitionId(
                last_assigned_partition_id=metadata.last_partition_id
            ),
            update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
            update.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
            update.AssertDefaultSortOrderId(default_sort_order_id=metadata.default_sort_order_id),
            *refs_unmoved(table, moved),
        )


def commit_fetched(
    catalog: TableCatalog,
    name: str,
    shown: str,
    table: Table | None,
    unpacker: Unpacker,
    names: RefChanges,
) -> Table:
    """`shown` is the display name, for a table that this creates."""
    if unpacker.arrived:
        names.properties |= unpacker.properties | key_properties(unpacker.numbering.keys)
    if table is not None and not unpacker.arrived and not names.updates(table):
        return table
    if table is not None and (unpacker.arrived or not table.is_foreign):
        names.properties |= lacking_properties(table)
    for branch, number in names.branches.items():
        if table is None or table.branches.get(branch) != number:
            head = unpacker.snapshots[number]
            names.properties |= inheritance(table, branch, head, unpacker.sequence_number)
    layout = layout_updates(table, unpacker, names.branches.get(MAIN))
    guards = _guards(table, unpacker) if table else []
    updates = [*unpacker.numbering.updates, *layout, *guards, *_snapshots(table, unpacker)]
    updates += protection(table, unpacker.files, unpacker.sidecars, {})
    updates += names.updates(table)
    if table is None:
        files, numbering = unpacker.files, unpacker.numbering
        spec = iceberg.UNPARTITIONED_PARTITION_SPEC
        empty = new_table_metadata(numbering.schemas[0], spec, UNSORTED_SORT_ORDER, files.location)
        raw = iceberg.StagedTable(catalog.identifier(name), empty, "", files.io, catalog.iceberg)
        sent = CatalogCommit(raw, (update.AssertCreate(),), (*creation(files, shown), *updates))
    else:
        sent = CatalogCommit(table.raw, names.requirements(table), tuple(updates))
    try:
        return send(catalog, name, sent)
    except CommitConflictError:
        unpacker.discard()
        raise
    except (StorageError, OSError) as error:
        return _landed_after_all(catalog, name, sent, unpacker, names, error)


def _snapshots(table: Table | None, unpacker: Unpacker) -> list[update.TableUpdate]:
    # Java refuses a table whose log runs backwards.
    now = max(int(time.time() * 1000), table.raw.metadata.last_updated_ms + 1 if table else 0)
    arrived = [snapshot.model_copy(update={"timestamp_ms": now}) for snapshot in unpacker.arrived]
    return [update.AddSnapshotUpdate(snapshot=snapshot) for snapshot in arrived]


def _guards(table: Table, unpacker: Unpacker) -> list[update.TableUpdate]:
    """Updates that fail if gc has removed what this uses, or if the table has changed."""
    guards = still_stored(sorted(unpacker.relied_on & table.snapshots.keys()))
    # A first snapshot with a parent and the next sequence number is a fence itself.
    first, number = next(iter(unpacker.arrived), None), table.sequence_number + 1
    is_fence = first and first.parent_snapshot_id and first.sequence_number == number
    return guards if is_fence else guards + fence(table)


def _landed_after_all(
    catalog: TableCatalog,
    name: str,
    sent: CatalogCommit,
    unpacker: Unpacker,
    names: RefChanges,
    error: Exception,
) -> Table:
    """The files stay unless the catalog was never asked, since it may yet point to them."""
    if sent.never_left:
        unpacker.discard()
        raise error
    unknown = CommitOutcomeUnknownError(
        f"The catalog failed, and the fetch may or may not have landed: "
        f"{getattr(error, 'cause', error)}",
        "Run the command again when it is back.",
    )
    try:
        found = catalog.find(name)
    except (StorageError, OSError):
        raise unknown from error
    if found is not None and _all_in(found, unpacker.arrived) and not names.updates(found):
        return found
    raise unknown if sent.unanswered else error


def _all_in(table: Table, snapshots: Sequence[Snapshot]) -> bool:
    return all(snapshot.snapshot_id in table.snapshots for snapshot in snapshots)


def apply_ref_changes(catalog: TableCatalog, table: Table, names: RefChanges) -> Table:
    """For holds and properties: `main` must not be among them."""
    if not (updates := names.updates(table)):
        return table
    return send(
        catalog, table.name, CatalogCommit(table.raw, names.requirements(table), tuple(updates))
    )


def change_rules(catalog: TableCatalog, table: Table, properties: dict[str, str | None]) -> Table:
    """Change properties that decide which commits are allowed.

    This loses to any commit since `table` was loaded, and commits that are under way lose to it.
    """
    # A release that does not know these properties must not commit past them.
    number = {FORMAT_KEY: str(FORMAT)} if FORMAT_KEY in table.raw.properties else {}
    names = RefChanges(properties={**properties, **number})
    requirements = (*names.requirements(table), *refs_unmoved(table, [MAIN]))
    updates = (*fence(table), *names.updates(table))
    return send(catalog, table.name, CatalogCommit(table.raw, requirements, updates))


def remove_ref(name: str) -> update.TableUpdate:
    return update.RemoveSnapshotRefUpdate.model_validate({"ref-name": name})
