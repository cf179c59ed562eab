"""Uploading snapshots to a remote: their files as they are, and a bundle that describes each."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyiceberg.manifest import DataFile

from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.storage.files.table_files import damaged_file_error
from odvs.storage.metadata.commit_metadata import OrderLayer, TombstoneFile
from odvs.storage.metadata.table import RECORD_HASH_KEY, RECORD_KEY, TIME_KEY, Snapshot, Table
from odvs.storage.metadata.unreadable import (
    refuse_beyond_version_2,
    refuse_encrypted,
    refuse_unreadable,
)
from odvs.storage.replication.bundle import (
    BundleFile,
    BundleParents,
    RemoteObjects,
    SnapshotBundle,
    digest_of,
    marked,
    sha256,
)
from odvs.storage.replication.field_ids import LayoutDocument
from odvs.storage.replication.listings import SnapshotListings


@dataclass(frozen=True)
class _FileChanges:
    """The files by which a snapshot differs from `base`, and a digest of all its files' names."""

    base: int | None
    dropped: tuple[str, ...]
    added: dict[str, DataFile]
    listing: str


class Packer:
    """The uploader of one table's snapshots to a remote.

    It lasts for all attempts at one push, so that a retry sends no file again.
    """

    def __init__(self, table: Table, objects: RemoteObjects, workspace: Workspace) -> None:
        self._table, self._objects, self._workspace = table, objects, workspace
        self._listings = SnapshotListings(table.files, table)
        # The hash and size of each file that the remote is known to have, by location.
        self._uploaded: dict[str, tuple[str, int]] = {}

    def send(self, links: Mapping[int, BundleParents]) -> dict[int, tuple[str, int | None]]:
        """Upload the snapshots in `links`, with the files that the remote lacks.

        Returns, by snapshot id, the SHA-256 of its bundle and the snapshot that the bundle is based
        on.
        """
        if not links:
            return {}
        refuse_encrypted(self._table)
        refuse_beyond_version_2(self._table)
        stored = self._table.snapshots
        parents = {n: stored[n].parent or stored.get(links[n].parent or 0) for n in links}
        bases = {number: parent.id if parent else None for number, parent in parents.items()}
        wanted: dict[str, tuple[str | None, int]] = {}
        changes = {number: self._change(number, base, wanted) for number, base in bases.items()}
        self._table.refuse_unrepaired()
        wanted = {
            location: known for location, known in wanted.items() if location not in self._uploaded
        }
        with self._workspace.track("Sending", sum(size for _, size in wanted.values())) as advance:
            sent = in_parallel(lambda at: self._send_file(at, *wanted[at]), wanted)
            for location, found in zip(wanted, sent, strict=True):
                self._uploaded[location] = found
                advance(wanted[location][1])
        layout_digest = self._objects.write_document(
            LayoutDocument.of(self._table).model_dump_json()
        )

        def send_bundle(number: int) -> tuple[str, int | None]:
            snapshot = self._table.snapshots[number]
            bundle = self._bundle(snapshot, links[number], changes[number], layout_digest)
            return self._objects.write_document(bundle.model_dump_json()), bundle.base

        return dict(zip(bases, in_parallel(send_bundle, bases), strict=True))

    def _change(
        self, number: int, base: int | None, wanted: dict[str, tuple[str | None, int]]
    ) -> _FileChanges:
        """Compare a snapshot's files with those of `base`.

        Each file that must be uploaded is added to `wanted`, with its recorded hash and size.
        """
        snapshot = self._table.snapshots[number]
        files = self._listings.files(snapshot.raw)
        before = self._listings.files(self._table.snapshots[base].raw) if base else {}
        # The files stay for as long as they come in the order that they had.
        names, remaining = list(files), iter(before)
        staying = next((at for at, name in enumerate(names) if name not in remaining), len(names))
        for entry in (files[name] for name in names[staying:]):
            refuse_unreadable(entry.data_file)
            location, size = entry.data_file.file_path, entry.data_file.file_size_in_bytes
            wanted[location] = self._listings.recorded_hash(location, entry.snapshot_id), size
        for layer in snapshot.layers:
            wanted[self._table.files.absolute(layer.path)] = layer.sha256, 0
        for file in snapshot.tombstones if snapshot.commit_metadata else ():
            wanted[self._table.files.absolute(file.path)] = file.sha256, 0
        kept = set(names[:staying])
        return _FileChanges(
            base,
            tuple(name for name in before if name not in kept),
            {name: files[name].data_file for name in names[staying:]},
            digest_of(names),
        )

    def _send_file(self, location: str, recorded: str | None, size: int) -> tuple[str, int]:
        """Check a file and upload it, unless the remote has it.

        Returns its SHA-256 and size. A `size` of 0 means that it is not known.
        """
        if recorded and size and self._objects.has(recorded, size):
            return recorded, size
        try:
            with self._table.files.open(location) as stream:
                content = stream.read()
        except FileNotFoundError as error:
            raise damaged_file_error(location) from error
        digest = sha256(content)
        if recorded not in (None, digest):
            raise damaged_file_error(location, "its SHA-256 is not the recorded one")
        if size not in (0, len(content)):
            raise damaged_file_error(location, "it does not have the recorded size")
        if (recorded and size) or not self._objects.has(digest, len(content)):
            self._objects.put(digest, content)
        return digest, len(content)

    def _bundle(
        self, snapshot: Snapshot, links: BundleParents, change: _FileChanges, layout_digest: str
    ) -> SnapshotBundle:
        """Build the bundle of a snapshot whose files are uploaded."""
        if (metadata := snapshot.commit_metadata) is not None:
            sidecars = {
                "order": tuple(map(_unmarked, snapshot.layers)),
                "tombstones": tuple(map(_unmarked, snapshot.tombstones)),
            }
            metadata = metadata.model_copy(update={**sidecars, "files": {}})
        own = (RECORD_KEY, RECORD_HASH_KEY, TIME_KEY)
        return SnapshotBundle(
            id=snapshot.id,
            links=links,
            time=snapshot.raw_summary.get(TIME_KEY, snapshot.raw.timestamp_ms),
            operation=snapshot.operation or "overwrite",
            summary={name: text for name, text in snapshot.raw_summary.items() if name not in own},
            record=metadata,
            shapes=layout_digest,
            schema_id=snapshot.schema.schema_id,
            location=self._table.files.location,
            base=change.base,
            dropped=change.dropped,
            added=tuple(
                BundleFile.of(file, name, *self._uploaded[file.file_path])
                for name, file in change.added.items()
            ),
            listing=change.listing,
        )


def _unmarked(file: OrderLayer | TombstoneFile) -> OrderLayer | TombstoneFile:
    """Refer to a sidecar by the name that every warehouse knows it by."""
    return file.model_copy(update={"path": marked(file.path, None)})
