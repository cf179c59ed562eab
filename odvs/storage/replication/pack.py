"""Sending snapshots: their files as they are, and a parcel for each that says how they fit."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyiceberg.manifest import DataFile

from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.storage.files.table_files import damaged
from odvs.storage.metadata.table import RECORD_HASH_KEY, RECORD_KEY, TIME_KEY, Snapshot, Table
from odvs.storage.metadata.unreadable import (
    refuse_beyond_version_2,
    refuse_encrypted,
    refuse_unreadable,
)
from odvs.storage.replication.bundle import (
    BundleFile,
    BundleParents,
    Objects,
    SnapshotBundle,
    digest_of,
    marked,
    sha256,
)
from odvs.storage.replication.field_ids import Shapes
from odvs.storage.replication.listings import Listings


@dataclass(frozen=True)
class _Change:
    base: int | None
    dropped: tuple[str, ...]
    added: dict[str, DataFile]
    listing: str


class Packer:
    """Lasts for all attempts at one push."""

    def __init__(self, table: Table, objects: Objects, workspace: Workspace) -> None:
        self._table, self._objects, self._workspace = table, objects, workspace
        self._listings = Listings(table.files, table)
        # The hash and size of each file that the remote is known to have, by location.
        self._there: dict[str, tuple[str, int]] = {}

    def send(self, links: Mapping[int, BundleParents]) -> dict[int, tuple[str, int | None]]:
        """Send these snapshots. Returns the hash of each one's parcel, and its base."""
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
            location: known for location, known in wanted.items() if location not in self._there
        }
        with self._workspace.track("Sending", sum(size for _, size in wanted.values())) as advance:
            sent = in_parallel(lambda at: self._send_file(at, *wanted[at]), wanted)
            for location, found in zip(wanted, sent, strict=True):
                self._there[location] = found
                advance(wanted[location][1])
        shapes = self._objects.write_document(Shapes.of(self._table).model_dump_json())

        def send_parcel(number: int) -> tuple[str, int | None]:
            snapshot = self._table.snapshots[number]
            parcel = self._parcel(snapshot, links[number], changes[number], shapes)
            return self._objects.write_document(parcel.model_dump_json()), parcel.base

        return dict(zip(bases, in_parallel(send_parcel, bases), strict=True))

    def _change(
        self, number: int, base: int | None, wanted: dict[str, tuple[str | None, int]]
    ) -> _Change:
        """Notes in `wanted` the recorded hash and the size of each file that it needs."""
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
        kept = set(names[:staying])
        return _Change(
            base,
            tuple(name for name in before if name not in kept),
            {name: files[name].data_file for name in names[staying:]},
            digest_of(names),
        )

    def _send_file(self, location: str, recorded: str | None, size: int) -> tuple[str, int]:
        if recorded and size and self._objects.has(recorded, size):
            return recorded, size
        try:
            with self._table.files.open(location) as stream:
                content = stream.read()
        except FileNotFoundError as error:
            raise damaged(location) from error
        digest = sha256(content)
        if recorded not in (None, digest):
            raise damaged(location, "its SHA-256 is not the recorded one")
        if size not in (0, len(content)):
            raise damaged(location, "it does not have the recorded size")
        if (recorded and size) or not self._objects.has(digest, len(content)):
            self._objects.put(digest, content)
        return digest, len(content)

    def _parcel(
        self, snapshot: Snapshot, links: BundleParents, change: _Change, shapes: str
    ) -> SnapshotBundle:
        if (record := snapshot.commit_metadata) is not None:
            order = [o.model_copy(update={"path": marked(o.path, None)}) for o in snapshot.layers]
            record = record.model_copy(update={"order": tuple(order), "files": {}})
        own = (RECORD_KEY, RECORD_HASH_KEY, TIME_KEY)
        return SnapshotBundle(
            id=snapshot.id,
            links=links,
            time=snapshot.raw_summary.get(TIME_KEY, snapshot.raw.timestamp_ms),
            operation=snapshot.operation or "overwrite",
            summary={name: text for name, text in snapshot.raw_summary.items() if name not in own},
            record=record,
            shapes=shapes,
            schema_id=snapshot.schema.schema_id,
            location=self._table.files.location,
            base=change.base,
            dropped=change.dropped,
            added=tuple(
                BundleFile.of(file, name, *self._there[file.file_path])
                for name, file in change.added.items()
            ),
            listing=change.listing,
        )
