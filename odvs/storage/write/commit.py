"""Committing a snapshot: it lands with its schema, branch and tag in one catalog commit."""

import secrets
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue
from pyiceberg import table as iceberg
from pyiceberg.manifest import DataFileContent
from pyiceberg.table import update
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

from odvs.errors import CommitOutcomeUnknownError, NotFoundError, StorageError
from odvs.names import listed, table_part
from odvs.storage.catalog.service import CatalogCommit
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.table_files import NewFiles, TableFiles
from odvs.storage.metadata.commit_metadata import (
    COMPACT,
    FORMAT,
    CommitMetadata,
    DatasetConfig,
    SnapshotSummary,
    TombstoneFile,
)
from odvs.storage.metadata.expiry import WAIT_SECONDS, assert_snapshots_exist
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.schemas import Column, describe_columns
from odvs.storage.metadata.sidecars import sidecar_updates
from odvs.storage.metadata.table import (
    FORMAT_KEY,
    MAIN,
    NAME_PROPERTY,
    RECORD_HASH_KEY,
    RECORD_KEY,
    Table,
)
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.difference import FileChanges
from odvs.storage.write.manifests import ManifestWriter, file_summary
from odvs.storage.write.refs import (
    CommitConflictError,
    inheritance_properties,
    lasting_ref_updates,
    property_updates,
    refs_unmoved,
    send_commit,
    set_ref,
)

_NEW_TABLE_PROPERTIES = {
    FORMAT_KEY: str(FORMAT),
    # Without this, Spark's snapshot expiry would take the commits between versions out of the log.
    "gc.enabled": "false",
    # Each file that is kept holds every snapshot again, which is most of what a small commit adds.
    "write.metadata.previous-versions-max": "10",
    "write.delete.granularity": "file",
}
# A commit may take an hour less than gc waits, which allows for clocks that differ.
_MAX_COMMIT_SECONDS = WAIT_SECONDS - 60 * 60


@dataclass(frozen=True)
class PendingSnapshot:
    """A commit whose data files are written, by either engine, but whose metadata is not."""

    head: Head
    parent: SnapshotReader | None
    # None tags the snapshot and moves no branch.
    branch: str | None
    layout: TableLayout
    difference: FileChanges
    columns: Sequence[Column]
    rules: DatasetConfig
    summary: SnapshotSummary
    provenance: dict[str, JsonValue]
    # Other version names that must still be unused when the commit lands.
    awaited: Sequence[str] = ()
    tombstones: tuple[TombstoneFile, ...] = ()

    @property
    def sidecars(self) -> list[str]:
        """The paths of the commit's order layers and files of tombstones."""
        return [o.path for o in self.difference.order] + [t.path for t in self.tombstones]

    @property
    def operation(self) -> Operation:
        """The Iceberg operation that describes the commit: replace, append or overwrite."""
        if self.summary.action == COMPACT:
            return Operation.REPLACE
        only_data = all(file.content == DataFileContent.DATA for file in self.difference.added)
        return (
            Operation.APPEND if only_data and not self.difference.removed else Operation.OVERWRITE
        )

    def relied_on(self) -> set[int]:
        """Return the ids of the snapshots whose files the commit may reuse.

        The branch's head is left out, since it is asserted anyway. Raises NotFoundError if gc has
        removed one.
        """
        if (table := self.head.table) is None:
            return set()
        used = (self.head.snapshot.id if self.head.snapshot else None, self.summary.other)
        others = {n for n in used if n is not None and n != table.branches.get(self.branch or "")}
        if gone := others - table.snapshots.keys():
            raise NotFoundError(
                f"odvs gc has just removed snapshot {gone.pop()}, which this commit needs.",
                "Nothing was committed.",
            )
        return others


class Committer:
    """The last step of a commit, which writes its metadata and sends it to the Iceberg catalog.

    It lasts for all attempts at one commit, which share a snapshot id.
    """

    def __init__(self, catalog: TableCatalog, name: str, display_name: str, head: Head) -> None:
        self._catalog, self._name = catalog, name
        shown = head.table.display_name if head.table else display_name
        self._display_name = table_part(shown, name) or shown
        self.new_files = NewFiles(
            head.table.files if head.table else catalog.files_for_new_table(name)
        )
        self.snapshot_id = secrets.randbelow((1 << 63) - 1) + 1
        self._creates_table = head.table is None
        self._may_be_visible = False
        self._began = time.time()

    def commit(self, pending: PendingSnapshot) -> Table:
        """Write the snapshot's metadata, land it with its branch and tag, and return the table.

        Raises CommitConflictError if another writer came first, and CommitOutcomeUnknownError if a
        failure leaves it open whether the commit landed.
        """
        snapshot, commit_metadata = self._write_snapshot(pending)
        if time.time() - self._began > _MAX_COMMIT_SECONDS:
            raise StorageError(
                "This commit began about a day ago or more, so gc may take its files for orphans.",
                "Nothing was committed. Run it again.",
            )
        table, version = pending.head.table, pending.summary.version
        # Compacting must not undo what another engine has altered since the last snapshot.
        updates = pending.layout.updates(
            pending.branch == MAIN and pending.summary.action != COMPACT
        )
        relied_on = pending.relied_on()
        updates += assert_snapshots_exist(relied_on)
        if table is None:
            updates = create_table_updates(self.new_files.files, self._display_name) + updates
        properties: dict[str, str | None] = dict(lacking_properties(table)) if table else {}
        if pending.branch:
            properties |= inheritance_properties(
                table, pending.branch, snapshot, snapshot.sequence_number or 0
            )
        updates += property_updates(table, properties)
        updates.append(update.AddSnapshotUpdate(snapshot=snapshot))
        sidecars = [_commit_metadata_path(self.snapshot_id), *pending.sidecars]
        updates += sidecar_updates(table, self.new_files.files, sidecars, self.new_files.sizes)
        requirements = pending.layout.requirements()
        refs = {pending.branch: SnapshotRefType.BRANCH} if pending.branch else {}
        refs |= {version: SnapshotRefType.TAG} if version else {}
        lasting = lasting_ref_updates(table)
        requirements += refs_unmoved(table, [*refs, *pending.awaited, *lasting])
        updates += [set_ref(table, name, kind, self.snapshot_id) for name, kind in refs.items()]
        updates += lasting.values()
        raw = table.raw if table else self._staged_table(pending.layout)
        self._may_be_visible = True
        try:
            landed = self._send(raw, requirements, updates)
        except CommitConflictError:
            self._may_be_visible = False
            raise
        except Exception as error:
            found = self._reload_after_failure(error, f"snapshot {self.snapshot_id}")
            if found is not None and self.snapshot_id in found.snapshots:
                return found
            self._may_be_visible = False
            if found is not None and not relied_on <= found.snapshots.keys():
                raise CommitConflictError from error
            raise
        landed.cache_commit_metadata(self.snapshot_id, commit_metadata)
        return landed

    def tag(self, table: Table, snapshot_id: int, version: str, branch: str) -> Table:
        """Give a stored snapshot a version's name, unless `branch` has moved meanwhile."""
        same = update.AssertTableUUID(uuid=table.raw.metadata.table_uuid)
        updates = [set_ref(table, version, SnapshotRefType.TAG, snapshot_id)]
        try:
            return self._send(table.raw, [same, *refs_unmoved(table, [branch, version])], updates)
        except (StorageError, OSError, ValueError) as error:
            found = self._reload_after_failure(error, listed([version]))
            if found and snapshot_id not in found.snapshots:
                raise CommitConflictError from error
            if found and found.tags.get(version) == snapshot_id:
                return found
            raise

    def abandon(self) -> None:
        """Delete the commit's files, unless the Iceberg catalog may be pointing to them."""
        if not self._may_be_visible:
            self.new_files.discard()
            if self._creates_table:
                self.new_files.remove_table_folder()

    def _write_snapshot(self, pending: PendingSnapshot) -> tuple[Snapshot, bytes]:
        """Write the manifests and commit metadata, and return the snapshot and that metadata."""
        metadata, change = pending.layout.metadata, pending.difference
        relative = self.new_files.files.relative
        used = [relative(file.file_path) for file in change.added] + pending.sidecars
        # Any other file is left over from an attempt that lost a race.
        self.new_files.discard(keep=frozenset(used))
        parent_id = pending.head.snapshot.id if pending.head.snapshot else None
        sequence_number = metadata.next_sequence_number() if metadata else 1
        # The name differs for each attempt, because pyiceberg caches manifests by path.
        prefix = f"metadata/snap-{self.snapshot_id}-{secrets.token_hex(4)}"
        manifests = pending.parent.manifests if pending.parent else []
        writer = ManifestWriter(
            self.snapshot_id, prefix, pending.layout.spec_and_schema, self.new_files
        )
        manifest_list = writer.write(
            manifests, change.added, change.removed, parent_id, sequence_number
        )
        commit_metadata = CommitMetadata(
            dataset=self._display_name,
            columns=describe_columns(pending.columns, pending.layout.schema),
            rules=pending.rules,
            spec_id=pending.layout.spec.spec_id,
            sort_order_id=pending.layout.sort_order.order_id,
            order=change.order,
            tombstones=pending.tombstones,
            files=dict(sorted(self.new_files.hashes.items())),
            provenance=pending.provenance,
        )
        path = _commit_metadata_path(self.snapshot_id)
        digest = self.new_files.write(path, content := commit_metadata.model_dump_json().encode())
        summary = (
            file_summary(manifests, change.added, change.removed) | pending.summary.to_summary()
        )
        summary |= {FORMAT_KEY: str(FORMAT), RECORD_KEY: path, RECORD_HASH_KEY: digest}
        snapshot = Snapshot(
            snapshot_id=self.snapshot_id,
            parent_snapshot_id=parent_id,
            sequence_number=sequence_number,
            # Java refuses a table whose log runs backwards, as it would after a clock change.
            timestamp_ms=max(
                int(time.time() * 1000), metadata.last_updated_ms + 1 if metadata else 0
            ),
            manifest_list=manifest_list,
            summary=Summary(pending.operation, **summary),
            schema_id=pending.layout.schema.schema_id,
        )
        return snapshot, content

    def _staged_table(self, layout: TableLayout) -> iceberg.Table:
        """Build the placeholder that tells the Iceberg catalog which table to create."""
        files = self.new_files.files
        metadata = new_table_metadata(layout.schema, layout.spec, layout.sort_order, files.location)
        identifier = self._catalog.identifier(self._name)
        return iceberg.StagedTable(identifier, metadata, "", files.io, self._catalog.iceberg)

    def _send(
        self,
        raw: iceberg.Table,
        requirements: Sequence[update.TableRequirement],
        updates: Sequence[update.TableUpdate],
    ) -> Table:
        """Send updates to the Iceberg catalog, and keep the request in case it fails."""
        self._sent = CatalogCommit(raw, tuple(requirements), tuple(updates))
        return send_commit(self._catalog, self._name, self._sent)

    def _reload_after_failure(self, error: Exception, sent: str) -> Table | None:
        """Reload the table after the Iceberg catalog failed, to see whether the commit landed.

        Raises CommitOutcomeUnknownError if that cannot be told. If it did not land, the table
        metadata files written for it are deleted.
        """
        unknown = CommitOutcomeUnknownError(
            "The catalog failed, and the commit may or may not have landed: "
            f"{getattr(error, 'cause', error)}",
            f"When it is back, look for {sent} in odvs log {self._name}.",
        )
        try:
            found = self._catalog.find(self._name)
        except (StorageError, OSError):
            if not self._sent.never_left:
                raise unknown from error
            found = None
        if found is None or not self._sent.shows_in(found):
            if self._sent.unanswered:
                # The catalog may yet carry it out, and must then find its files.
                raise unknown from error
            self.new_files.files.remove(self._sent.metadata_files)
        return found


def lacking_properties(table: Table) -> dict[str, str]:
    """Return the table properties that the next commit must set: ODVS's format and defaults."""
    given = table.raw.properties
    lacking = {} if table.is_foreign or FORMAT_KEY in given else _NEW_TABLE_PROPERTIES
    number = {} if given.get(FORMAT_KEY) == str(FORMAT) else {FORMAT_KEY: str(FORMAT)}
    return {name: value for name, value in lacking.items() if name not in given} | number


def create_table_updates(files: TableFiles, display_name: str) -> list[update.TableUpdate]:
    """Build the updates that create a table: its UUID, format version, location and properties."""
    properties = _NEW_TABLE_PROPERTIES | {NAME_PROPERTY: display_name}
    if staged := files.staged:
        # A REST catalog writes the metadata files, so it is the one to remove them.
        properties["write.metadata.delete-after-commit.enabled"] = "true"
    return [
        update.AssignUUIDUpdate(uuid=staged.metadata.table_uuid if staged else uuid.uuid4()),
        update.UpgradeFormatVersionUpdate(format_version=2),
        update.SetLocationUpdate(location=files.location),
        update.SetPropertiesUpdate(updates=properties),
    ]


def _commit_metadata_path(snapshot_id: int) -> str:
    return f"metadata/snap-{snapshot_id}-odvs.json"
