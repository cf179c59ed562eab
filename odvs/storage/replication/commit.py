"""Iceberg catalog commits that set refs and properties, and that make fetched snapshots visible.

A fetch's snapshots, versions and branches all appear in one such commit.
"""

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
from odvs.storage.metadata.expiry import assert_snapshots_exist
from odvs.storage.metadata.sidecars import sidecar_updates
from odvs.storage.metadata.table import FORMAT_KEY, MAIN, Table
from odvs.storage.replication.field_ids import key_properties
from odvs.storage.replication.table_layout import layout_updates
from odvs.storage.replication.unpack import Unpacker
from odvs.storage.write.commit import create_table_updates, lacking_properties
from odvs.storage.write.refs import (
    CommitConflictError,
    fence,
    inheritance_properties,
    property_updates,
    refs_unmoved,
    send_commit,
    set_ref,
)


@dataclass
class RefChanges:
    """The branches, tags and table properties to set in one commit to the Iceberg catalog.

    A value of None removes the tag or property. Holds are among the tags.
    """

    branches: dict[str, int] = field(default_factory=dict)
    tags: dict[str, int | None] = field(default_factory=dict)
    properties: dict[str, str | None] = field(default_factory=dict)

    def updates(self, table: Table | None) -> list[update.TableUpdate]:
        """Build the Iceberg updates for these changes, leaving out what the table has already."""
        current = (table.tags | table.branches | table.holds) if table else {}
        updates = [
            remove_ref(name) if snapshot_id is None else set_ref(table, name, kind, snapshot_id)
            for kind, refs in (
                (SnapshotRefType.BRANCH, self.branches),
                (SnapshotRefType.TAG, self.tags),
            )
            for name, snapshot_id in refs.items()
            if current.get(name) != snapshot_id
        ]
        return updates + property_updates(table, self.properties)

    def requirements(self, table: Table) -> tuple[update.TableRequirement, ...]:
        """Build Iceberg's assertions that the layout and the refs to move are as in `table`."""
        metadata, current = table.raw.metadata, table.tags | table.branches | table.holds
        moved = [
            n
            for n, snapshot_id in (self.branches | self.tags).items()
            if current.get(n) != snapshot_id
        ]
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
    display_name: str,
    table: Table | None,
    unpacker: Unpacker,
    changes: RefChanges,
) -> Table:
    """Commit the unpacked snapshots and the ref changes atomically, and return the new table.

    If `table` is None it is created, with `display_name`. Raises CommitConflictError if another
    writer came first.
    """
    if unpacker.arrived:
        changes.properties |= unpacker.properties | key_properties(unpacker.layout_ids.keys)
    if table is not None and not unpacker.arrived and not changes.updates(table):
        return table
    if table is not None and (unpacker.arrived or not table.is_foreign):
        changes.properties |= lacking_properties(table)
    for branch, snapshot_id in changes.branches.items():
        if table is None or table.branches.get(branch) != snapshot_id:
            head = unpacker.snapshots[snapshot_id]
            changes.properties |= inheritance_properties(
                table, branch, head, unpacker.sequence_number
            )
    layout = layout_updates(table, unpacker, changes.branches.get(MAIN))
    guards = _guard_updates(table, unpacker) if table else []
    updates = [*unpacker.layout_ids.updates, *layout, *guards, *_snapshot_updates(table, unpacker)]
    updates += sidecar_updates(table, unpacker.files, unpacker.sidecars, {})
    updates += changes.updates(table)
    if table is None:
        files, layout_ids = unpacker.files, unpacker.layout_ids
        spec = iceberg.UNPARTITIONED_PARTITION_SPEC
        empty = new_table_metadata(layout_ids.schemas[0], spec, UNSORTED_SORT_ORDER, files.location)
        raw = iceberg.StagedTable(catalog.identifier(name), empty, "", files.io, catalog.iceberg)
        sent = CatalogCommit(
            raw, (update.AssertCreate(),), (*create_table_updates(files, display_name), *updates)
        )
    else:
        sent = CatalogCommit(table.raw, changes.requirements(table), tuple(updates))
    try:
        return send_commit(catalog, name, sent)
    except CommitConflictError:
        unpacker.discard()
        raise
    except (StorageError, OSError) as error:
        return _resolve_failed_commit(catalog, name, sent, unpacker, changes, error)


def apply_ref_changes(catalog: TableCatalog, table: Table, changes: RefChanges) -> Table:
    """Commit changes to refs and properties, if there are any, and return the table.

    This is meant for holds and properties: `main` must not be among the changes.
    """
    if not (updates := changes.updates(table)):
        return table
    return send_commit(
        catalog, table.name, CatalogCommit(table.raw, changes.requirements(table), tuple(updates))
    )


def change_rules(catalog: TableCatalog, table: Table, properties: dict[str, str | None]) -> Table:
    """Commit table properties that decide which commits are allowed, such as constraints.

    This loses to any commit since `table` was loaded, and commits that are under way lose to it.
    """
    # A release that does not know these properties must not commit past them.
    new_format = {FORMAT_KEY: str(FORMAT)} if FORMAT_KEY in table.raw.properties else {}
    changes = RefChanges(properties={**properties, **new_format})
    requirements = (*changes.requirements(table), *refs_unmoved(table, [MAIN]))
    updates = (*fence(table), *changes.updates(table))
    return send_commit(catalog, table.name, CatalogCommit(table.raw, requirements, updates))


def remove_ref(name: str) -> update.TableUpdate:
    """Build the Iceberg update that deletes a branch or tag."""
    return update.RemoveSnapshotRefUpdate.model_validate({"ref-name": name})


def _snapshot_updates(table: Table | None, unpacker: Unpacker) -> list[update.TableUpdate]:
    """Build the updates that add the unpacked snapshots, all stamped with the present time."""
    # Java refuses a table whose log runs backwards.
    now = max(int(time.time() * 1000), table.raw.metadata.last_updated_ms + 1 if table else 0)
    arrived = [snapshot.model_copy(update={"timestamp_ms": now}) for snapshot in unpacker.arrived]
    return [update.AddSnapshotUpdate(snapshot=snapshot) for snapshot in arrived]


def _guard_updates(table: Table, unpacker: Unpacker) -> list[update.TableUpdate]:
    """Build updates that fail if gc has removed a reused snapshot, or the table has changed."""
    guards = assert_snapshots_exist(sorted(unpacker.relied_on & table.snapshots.keys()))
    # A first snapshot with a parent and the next sequence number is a fence itself.
    first, next_number = next(iter(unpacker.arrived), None), table.sequence_number + 1
    is_fence = first and first.parent_snapshot_id and first.sequence_number == next_number
    return guards if is_fence else guards + fence(table)


def _resolve_failed_commit(
    catalog: TableCatalog,
    name: str,
    sent: CatalogCommit,
    unpacker: Unpacker,
    changes: RefChanges,
    error: Exception,
) -> Table:
    """Return the table if a commit that raised `error` has landed anyway, and otherwise raise.

    The new files stay unless the Iceberg catalog was never asked, since it may yet point to them.
    """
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
    if found is not None and _has_all(found, unpacker.arrived) and not changes.updates(found):
        return found
    raise unknown if sent.unanswered else error


def _has_all(table: Table, snapshots: Sequence[Snapshot]) -> bool:
    return all(snapshot.snapshot_id in table.snapshots for snapshot in snapshots)
