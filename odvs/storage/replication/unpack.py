"""Rebuilding a remote's bundles as snapshots of a local table, ready to be committed."""

import secrets
import time
from collections.abc import Mapping, Sequence
from functools import partial

from pyiceberg.manifest import DataFile, ManifestEntry
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

from odvs.columnar.threads import in_parallel
from odvs.progress import Advance
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.commit_metadata import CommitMetadata, check_format
from odvs.storage.metadata.table import FORMAT_KEY, RECORD_HASH_KEY, RECORD_KEY, TIME_KEY, Table
from odvs.storage.read.snapshot_reader import PATH_FIELD_ID
from odvs.storage.replication.bundle import (
    BundleFile,
    SnapshotBundle,
    UnpackStep,
    digest_of,
    sha256,
)
from odvs.storage.replication.download import Downloader, IncomingFile
from odvs.storage.replication.field_ids import IdMapping, LayoutDocument, LayoutIds
from odvs.storage.replication.listings import SnapshotListings
from odvs.storage.replication.parents import link_properties
from odvs.storage.write.manifests import ManifestWriter, file_summary


class Unpacker:
    """The builder of one fetch's snapshots, with their manifests and commit metadata.

    Nothing is visible until `commit_fetched`. It serves one attempt, since its sequence numbers and
    ids follow those of `table`.
    """

    def __init__(self, name: str, table: Table | None, downloader: Downloader) -> None:
        self._name, self._table, self._downloader, self.files = (
            name,
            table,
            downloader,
            downloader.files,
        )
        self.layout_ids, self.listings = LayoutIds(table), SnapshotListings(downloader.files, table)
        self._written: list[NewFiles] = []
        self.snapshots = {n: s.raw for n, s in table.snapshots.items()} if table else {}
        self.arrived: list[Snapshot] = []
        self.commit_metadata: dict[int, CommitMetadata] = {}
        # The paths of that metadata's files, and of its order layers and tombstones.
        self.sidecars: list[str] = []
        self.properties: dict[str, str] = {}
        # The table's own snapshots whose files are used again.
        self.relied_on: set[int] = set()
        self.sequence_number = table.sequence_number if table else 0
        self._id_mappings: dict[str, IdMapping] = {}

    def add(self, step: UnpackStep, advance: Advance) -> None:
        """Build one snapshot: download its new files, and write its manifests and metadata."""
        bundle = step.bundle
        check_format(bundle.summary.get(FORMAT_KEY), self._name)
        id_mapping, before = self._id_mapping(bundle), self._listing(step.start)
        kept = {name: e.data_file for name, e in before.items() if name not in step.dropped}
        if digest_of([*kept, *step.added]) != bundle.listing:
            raise ValueError(f"the files of snapshot {bundle.id} do not follow from its parent's")
        paths = {name: self.files.relative(file.file_path) for name, file in kept.items()}
        added = self._receive(step, paths, advance)
        removed = {entry.data_file.file_path for name, entry in before.items() if name not in kept}
        start = self.listings.manifests(self.snapshots[step.start]) if step.start else []
        schema, specs = id_mapping.schemas[bundle.schema_id], self.layout_ids.specs
        prefix = f"metadata/snap-{bundle.id}-{secrets.token_hex(4)}"
        written = NewFiles(self.files)
        self._written.append(written)
        manifest_list = ManifestWriter(
            bundle.id,
            prefix,
            lambda number: (specs[number], self.layout_ids.schema_for(specs[number], schema)),
            written,
            self._sequence_numbers(added),
        ).write(start, added, removed, bundle.links.parent, self.sequence_number)
        self.listings.hashes |= written.hashes
        summary = _summary(bundle, file_summary(start, added, removed))
        if bundle.record is not None:
            own = [*written.hashes, *(paths[name] for name in step.added)]
            metadata = self._adapt_metadata(bundle.record, id_mapping, paths, own)
            # The commit was here before gc removed it, and later ones still use files that it wrote
            # then.
            if self._table and (kept_metadata := self._table.find_commit_metadata(bundle.id)):
                metadata = metadata.model_copy(
                    update={"files": kept_metadata.files | metadata.files}
                )
            self.commit_metadata[bundle.id] = metadata
            summary[RECORD_KEY] = path = f"{prefix}-odvs.json"
            summary[RECORD_HASH_KEY] = written.write(path, metadata.model_dump_json().encode())
            self.sidecars += [path, *(file.path for file in metadata.sidecars)]
        as_made = step.start == bundle.links.parent and not bundle.links.relinked
        self.snapshots[bundle.id] = Snapshot(
            snapshot_id=bundle.id,
            parent_snapshot_id=bundle.links.parent,
            sequence_number=self.sequence_number,
            timestamp_ms=int(time.time() * 1000),
            manifest_list=manifest_list,
            summary=Summary(Operation(bundle.operation if as_made else "overwrite"), **summary),
            schema_id=schema.schema_id,
        )
        self.arrived.append(self.snapshots[bundle.id])
        self.properties |= link_properties(bundle)

    def discard(self) -> None:
        """Delete the manifests and commit metadata written so far, which no retry can use."""
        for written in self._written:
            written.discard()

    def _receive(self, step: UnpackStep, paths: dict[str, str], advance: Advance) -> list[DataFile]:
        """Download or reuse the files that a step adds, and return them in their order.

        `paths` gains each one's path in this table.
        """
        other = int(step.bundle.summary.get("odvs.other", 0))
        # A restore, an undo or a merge brings back files that are here already.
        nearby = self._listing(other if step.added and other in self.snapshots else None)
        found: dict[str, DataFile] = {}
        for deletes in (False, True):
            wanted = [pair for pair in step.added.values() if pair[0].deletes == deletes]
            live = {self.files.absolute(path).encode() for path in paths.values()}
            for file, _ in wanted:
                if (entry := nearby.get(file.name)) and (
                    not deletes or _target_of_deletes(entry) in live
                ):
                    found[file.name] = self._reuse(entry)
                    advance(file.size)
            incoming = [self._incoming(*pair) for pair in wanted if pair[0].name not in found]
            arrivals = in_parallel(partial(self._downloader.file, paths=dict(paths)), incoming)
            for one, arrival in zip(incoming, arrivals, strict=True):
                found[one.file.name], path = arrival, self.files.relative(arrival.file_path)
                self.listings.hashes[path] = self._downloader.hashes[path]
                advance(one.file.size)
            paths |= {name: self.files.relative(file.file_path) for name, file in found.items()}
        return [found[name] for name in step.added]

    def _reuse(self, entry: ManifestEntry) -> DataFile:
        """Reuse a file that the table has, hashing it if no SHA-256 is recorded."""
        location = entry.data_file.file_path
        if self.listings.recorded_hash(location, entry.snapshot_id) is None:
            with self.files.open(location) as stream:
                self.listings.hashes[self.files.relative(location)] = sha256(stream.read())
        return entry.data_file

    def _incoming(self, file: BundleFile, bundle: SnapshotBundle) -> IncomingFile:
        """Gather the ids and the codec with which a bundle's file is rewritten for this table."""
        id_mapping = self._id_mapping(bundle)
        return IncomingFile(
            file,
            id_mapping,
            bundle.location,
            bundle.record.rules.compression if bundle.record else "zstd",
            id_mapping.spec_id(file.spec_id),
            id_mapping.order_id(file.sort_order_id) if file.sort_order_id else None,
        )

    def _sequence_numbers(self, added: Sequence[DataFile]) -> dict[str, int]:
        """Give the added files as few new sequence numbers as keep them in this order.

        The last number is the snapshot's.
        """
        numbers, last = {}, (0, "")
        self.sequence_number += 1
        for file in added:
            self.sequence_number += (file.content, file.file_path) < last
            numbers[file.file_path], last = self.sequence_number, (file.content, file.file_path)
        return numbers

    def _adapt_metadata(
        self, sent: CommitMetadata, ids: IdMapping, paths: Mapping[str, str], own: Sequence[str]
    ) -> CommitMetadata:
        """Adapt a sender's commit metadata to this table's ids, paths and file hashes.

        This downloads its sidecars. `own` has the paths of the files that the commit adds.
        """
        order = tuple(self._downloader.layer(layer, paths) for layer in sent.order)
        hashes = {path: self.listings.hashes[path] for path in own}
        hashes |= {layer.path: layer.sha256 for layer in order}
        return sent.model_copy(
            update={
                "columns": tuple(map(ids.column, sent.columns)),
                "spec_id": ids.spec_id(sent.spec_id),
                "sort_order_id": ids.order_id(sent.sort_order_id),
                "order": order,
                "tombstones": tuple(map(self._downloader.tombstones, sent.tombstones)),
                "files": dict(sorted(hashes.items())),
            }
        )

    def _listing(self, number: int | None) -> dict[str, ManifestEntry]:
        """List a local snapshot's files by common name, and note that the fetch relies on it."""
        if number is None:
            return {}
        self.relied_on.add(number)
        return self.listings.files(self.snapshots[number])

    def _id_mapping(self, bundle: SnapshotBundle) -> IdMapping:
        """Return the mapping from a bundle's ids to this table's, reading its layout once."""
        if bundle.shapes not in self._id_mappings:
            document = LayoutDocument.read(self._downloader.objects.read_document(bundle.shapes))
            self._id_mappings[bundle.shapes] = self.layout_ids.adopt(document)
        return self._id_mappings[bundle.shapes]


def _summary(bundle: SnapshotBundle, counts: Mapping[str, str]) -> dict[str, str]:
    """Build a fetched snapshot's Iceberg summary: the sender's, with this table's totals.

    What it added and removed stays as the sender counted it, from its own parent.
    """
    unwanted = (RECORD_KEY, RECORD_HASH_KEY, "operation")
    sent = {name: text for name, text in bundle.summary.items() if name not in unwanted}
    totals = {name: text for name, text in counts.items() if name.startswith("total-")}
    return sent | totals | {TIME_KEY: str(bundle.time)}


def _target_of_deletes(entry: ManifestEntry) -> bytes | None:
    """Return the path of the one data file that a delete file is for, or None if not just one."""
    file = entry.data_file
    low, high = ((ends or {}).get(PATH_FIELD_ID) for ends in (file.lower_bounds, file.upper_bounds))
    return low if low == high else None
