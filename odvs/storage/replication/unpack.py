"""Making a remote's parcels into snapshots of one table. Nothing is visible until they land."""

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
from odvs.storage.replication.bundle import BundleFile, SnapshotBundle, Step, digest_of, sha256
from odvs.storage.replication.download import Downloader, Incoming
from odvs.storage.replication.field_ids import Numbering, Shapes, Translation
from odvs.storage.replication.listings import Listings
from odvs.storage.replication.parents import link_properties
from odvs.storage.write.manifests import ManifestWriter, file_summary


class Unpacker:
    """For one attempt: its sequence numbers and ids follow those of `table`."""

    def __init__(self, name: str, table: Table | None, inbox: Downloader) -> None:
        self._name, self._table, self._inbox, self.files = name, table, inbox, inbox.files
        self.numbering, self.listings = Numbering(table), Listings(inbox.files, table)
        self._written: list[NewFiles] = []
        self.snapshots = {n: s.raw for n, s in table.snapshots.items()} if table else {}
        self.arrived: list[Snapshot] = []
        self.records: dict[int, CommitMetadata] = {}
        # The paths of those records, and of their order layers.
        self.sidecars: list[str] = []
        self.properties: dict[str, str] = {}
        # The table's own snapshots whose files are used again.
        self.relied_on: set[int] = set()
        self.sequence_number = table.sequence_number if table else 0
        self._translations: dict[str, Translation] = {}

    def add(self, step: Step, advance: Advance) -> None:
        parcel = step.parcel
        check_format(parcel.summary.get(FORMAT_KEY), self._name)
        translation, before = self._translation(parcel), self._listing(step.start)
        kept = {name: e.data_file for name, e in before.items() if name not in step.dropped}
        if digest_of([*kept, *step.added]) != parcel.listing:
            raise ValueError(f"the files of snapshot {parcel.id} do not follow from its parent's")
        paths = {name: self.files.relative(file.file_path) for name, file in kept.items()}
        added = self._receive(step, paths, advance)
        removed = {entry.data_file.file_path for name, entry in before.items() if name not in kept}
        start = self.listings.manifests(self.snapshots[step.start]) if step.start else []
        schema, specs = translation.schemas[parcel.schema_id], self.numbering.specs
        prefix = f"metadata/snap-{parcel.id}-{secrets.token_hex(4)}"
        written = NewFiles(self.files)
        self._written.append(written)
        manifest_list = ManifestWriter(
            parcel.id,
            prefix,
            lambda number: (specs[number], self.numbering.schema_for(specs[number], schema)),
            written,
            self._sequence_numbers(added),
        ).write(start, added, removed, parcel.links.parent, self.sequence_number)
        self.listings.hashes |= written.hashes
        summary = _summary(parcel, file_summary(start, added, removed))
        if parcel.record is not None:
            own = [*written.hashes, *(paths[name] for name in step.added)]
            record = self._record(parcel.record, translation, paths, own)
            # It was here before gc, and later commits still use files that it wrote then.
            if self._table and (kept_record := self._table.record_of(parcel.id)):
                record = record.model_copy(update={"files": kept_record.files | record.files})
            self.records[parcel.id] = record
            summary[RECORD_KEY] = path = f"{prefix}-odvs.json"
            summary[RECORD_HASH_KEY] = written.write(path, record.model_dump_json().encode())
            self.sidecars += [path, *(layer.path for layer in record.order)]
        as_made = step.start == parcel.links.parent and not parcel.links.relinked
        self.snapshots[parcel.id] = Snapshot(
            snapshot_id=parcel.id,
            parent_snapshot_id=parcel.links.parent,
            sequence_number=self.sequence_number,
            timestamp_ms=int(time.time() * 1000),
            manifest_list=manifest_list,
            summary=Summary(Operation(parcel.operation if as_made else "overwrite"), **summary),
            schema_id=schema.schema_id,
        )
        self.arrived.append(self.snapshots[parcel.id])
        self.properties |= link_properties(parcel)

    def discard(self) -> None:
        """Remove the manifests and records, which no other attempt can use."""
        for written in self._written:
            written.discard()

    def _receive(self, step: Step, paths: dict[str, str], advance: Advance) -> list[DataFile]:
        """The added files in their order. `paths` gains each one's path here."""
        other = int(step.parcel.summary.get("odvs.other", 0))
        # A restore, an undo or a merge brings back files that are here already.
        nearby = self._listing(other if step.added and other in self.snapshots else None)
        found: dict[str, DataFile] = {}
        for deletes in (False, True):
            wanted = [pair for pair in step.added.values() if pair[0].deletes == deletes]
            live = {self.files.absolute(path).encode() for path in paths.values()}
            for file, _ in wanted:
                if (entry := nearby.get(file.name)) and (not deletes or _covered(entry) in live):
                    found[file.name] = self._again(entry)
                    advance(file.size)
            incoming = [self._incoming(*pair) for pair in wanted if pair[0].name not in found]
            arrivals = in_parallel(partial(self._inbox.file, paths=dict(paths)), incoming)
            for one, arrival in zip(incoming, arrivals, strict=True):
                found[one.file.name], path = arrival, self.files.relative(arrival.file_path)
                self.listings.hashes[path] = self._inbox.hashes[path]
                advance(one.file.size)
            paths |= {name: self.files.relative(file.file_path) for name, file in found.items()}
        return [found[name] for name in step.added]

    def _again(self, entry: ManifestEntry) -> DataFile:
        location = entry.data_file.file_path
        if self.listings.recorded_hash(location, entry.snapshot_id) is None:
            with self.files.open(location) as stream:
                self.listings.hashes[self.files.relative(location)] = sha256(stream.read())
        return entry.data_file

    def _incoming(self, file: BundleFile, parcel: SnapshotBundle) -> Incoming:
        translation = self._translation(parcel)
        return Incoming(
            file,
            translation,
            parcel.location,
            parcel.record.rules.compression if parcel.record else "zstd",
            translation.spec_id(file.spec_id),
            translation.order_id(file.sort_order_id) if file.sort_order_id else None,
        )

    def _sequence_numbers(self, added: Sequence[DataFile]) -> dict[str, int]:
        """As few new ones as keep the files in this order. The last is the snapshot's."""
        numbers, last = {}, (0, "")
        self.sequence_number += 1
        for file in added:
            self.sequence_number += (file.content, file.file_path) < last
            numbers[file.file_path], last = self.sequence_number, (file.content, file.file_path)
        return numbers

    def _record(
        self, sent: CommitMetadata, ids: Translation, paths: Mapping[str, str], own: Sequence[str]
    ) -> CommitMetadata:
        order = tuple(self._inbox.layer(layer, paths) for layer in sent.order)
        hashes = {path: self.listings.hashes[path] for path in own}
        hashes |= {layer.path: layer.sha256 for layer in order}
        return sent.model_copy(
            update={
                "columns": tuple(map(ids.column, sent.columns)),
                "spec_id": ids.spec_id(sent.spec_id),
                "sort_order_id": ids.order_id(sent.sort_order_id),
                "order": order,
                "files": dict(sorted(hashes.items())),
            }
        )

    def _listing(self, number: int | None) -> dict[str, ManifestEntry]:
        if number is None:
            return {}
        self.relied_on.add(number)
        return self.listings.files(self.snapshots[number])

    def _translation(self, parcel: SnapshotBundle) -> Translation:
        if parcel.shapes not in self._translations:
            shapes = Shapes.read(self._inbox.objects.read_document(parcel.shapes))
            self._translations[parcel.shapes] = self.numbering.adopt(shapes)
        return self._translations[parcel.shapes]


def _summary(parcel: SnapshotBundle, counts: Mapping[str, str]) -> dict[str, str]:
    """What it added and removed stays as the sender counted it, from its own parent."""
    unwanted = (RECORD_KEY, RECORD_HASH_KEY, "operation")
    sent = {name: text for name, text in parcel.summary.items() if name not in unwanted}
    totals = {name: text for name, text in counts.items() if name.startswith("total-")}
    return sent | totals | {TIME_KEY: str(parcel.time)}


def _covered(entry: ManifestEntry) -> bytes | None:
    """The one data file that a delete file is for."""
    file = entry.data_file
    low, high = ((ends or {}).get(PATH_FIELD_ID) for ends in (file.lower_bounds, file.upper_bounds))
    return low if low == high else None
