"""Every file that snapshots need, as their metadata lists them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pyiceberg.manifest import DataFileContent, ManifestContent, ManifestFile, read_manifest_list

from odvs.errors import StorageError
from odvs.storage.files.s3_files import S3File
from odvs.storage.files.table_files import TableFiles, damaged
from odvs.storage.metadata.commit_metadata import CommitMetadata
from odvs.storage.metadata.table import RECORD_KEY, Snapshot, Table

Parsed = TypeVar("Parsed")
Kind = Literal["record", "order layer", "manifest list", "manifest", "data file", "delete file"]
MISSING = "it is missing"
CHANGED = "its SHA-256 is not the recorded one"
_CHUNK = 16 << 20


@dataclass(frozen=True)
class StoredFile:
    location: str
    kind: Kind
    # Where its own entry has none, it is in the record of the commit that wrote it.
    sha256: str | None = None
    added_by: int | None = None
    size: int | None = None


class RecordedHashes:
    """Reads as few records as it can, and each once."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._known: dict[str, str] = {}
        self._unread = dict.fromkeys(table.record_files)
        # The commits whose records could not be read.
        self.failures: dict[int, StorageError] = {}

    def of(self, location: str, added_by: int | None) -> str | None:
        """A restore adds files that an older commit wrote, so `added_by` is only tried first."""
        path = self._table.files.relative(location)
        for commit in [added_by or 0, *([] if path in self._known else reversed(self._unread))]:
            if path not in self._known and commit in self._unread:
                self._read(commit)
        return self._known.get(path)

    def _read(self, commit: int) -> None:
        del self._unread[commit]
        try:
            record = self._table.read_record(commit)
        except StorageError as error:
            self.failures[commit] = error
        else:
            self._known |= record.files if record else {}


@dataclass
class SnapshotFiles:
    """With a fault, `files` lacks those that the faulty file lists. Both go by location."""

    table: Table
    hashes: RecordedHashes
    files: dict[str, StoredFile] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def recorded_hash(self, file: StoredFile) -> str | None:
        """If a damaged record may be why there is none, that record becomes a fault."""
        found = file.sha256 or self.hashes.of(file.location, file.added_by)
        adder = self.table.snapshots.get(file.added_by or 0)
        if found is None and (adder is None or adder.summary is not None):
            for commit, error in self.hashes.failures.items():
                record = self.record_file(commit)
                if record.location not in self.faults and self.read(record, bool) is not None:
                    raise error
        return found

    def record_file(self, commit: int) -> StoredFile:
        path, sha256 = self.table.record_files[commit]
        return StoredFile(self.table.files.absolute(path), "record", sha256)

    def read(self, file: StoredFile, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        """None for a fault. A server that fails is no fault of the file, and is raised."""
        self.files[file.location], recorded = file, self.recorded_hash(file)
        try:
            with self.table.files.open(file.location) as stream:
                content: bytes = stream.read()
            if recorded in (None, hashlib.sha256(content).hexdigest()):
                return parse(content)
            self.faults[file.location] = CHANGED
        except StorageError:
            raise
        except FileNotFoundError:
            self.faults[file.location] = MISSING
        except Exception as error:  # The Avro reader has no error class of its own.
            self.faults[file.location] = unreadable(error)
        return None


class Inventory:
    """Reads each file once, however many snapshots and loads of the table share it."""

    def __init__(self) -> None:
        self._parsed: dict[str, Any] = {}

    def take(self, table: Table, snapshots: Iterable[Snapshot]) -> SnapshotFiles:
        stock = SnapshotFiles(table, RecordedHashes(table))
        for snapshot in snapshots:
            self._add_record(stock, snapshot)
            self._add_manifests(stock, snapshot)
        return stock

    def record(self, stock: SnapshotFiles, commit: int) -> CommitMetadata | None:
        if stock.table.record_files[commit][0] in stock.table.lost:
            return None
        return self._read(stock, stock.record_file(commit), CommitMetadata.model_validate_json)

    def _add_record(self, stock: SnapshotFiles, snapshot: Snapshot) -> None:
        lost = stock.table.lost
        owners = (
            s for s in snapshot.ancestry() if s.summary and s.raw_summary[RECORD_KEY] not in lost
        )
        owner = next(owners, None)
        record = self.record(stock, owner.id) if owner else None
        for layer in record.order if record and owner is snapshot else ():
            if layer.path not in lost:
                location = stock.table.files.absolute(layer.path)
                stock.files[location] = StoredFile(location, "order layer", layer.sha256)

    def _add_manifests(self, stock: SnapshotFiles, snapshot: Snapshot) -> None:
        listing = StoredFile(snapshot.raw.manifest_list, "manifest list", added_by=snapshot.id)
        for manifest in self._read(stock, listing, lambda _: _manifests(snapshot)) or ():
            if manifest.manifest_path not in stock.files:
                self._add_entries(stock, manifest)

    def _add_entries(self, stock: SnapshotFiles, manifest: ManifestFile) -> None:
        own = StoredFile(manifest.manifest_path, "manifest", added_by=manifest.added_snapshot_id)
        for file in self._read(stock, own, lambda _: _entries(stock.table, manifest)) or ():
            stock.files[file.location] = file

    def _read(
        self, stock: SnapshotFiles, file: StoredFile, parse: Callable[[bytes], Parsed]
    ) -> Parsed | None:
        stock.files[file.location] = file
        found: Parsed | None = self._parsed.get(file.location)
        if found is None and file.location not in stock.faults:
            found = self._parsed[file.location] = stock.read(file, parse)
        return found


def unreadable(error: Exception) -> str:
    return f"it cannot be read: {' '.join(str(error).split()) or type(error).__name__}"


# Another engine's files have no hash, and Avro that is cut short can read as a shorter file. So
# each is held against the count in the file above it.


def _manifests(snapshot: Snapshot) -> list[ManifestFile]:
    stored = snapshot.table.files.io.new_input(snapshot.raw.manifest_list)
    manifests = list(read_manifest_list(stored))
    for content, total in [
        (ManifestContent.DATA, "total-data-files"),
        (ManifestContent.DELETES, "total-delete-files"),
    ]:
        listed = sum(_live(manifest) for manifest in manifests if manifest.content == content)
        if snapshot.summary is None and listed < int(snapshot.raw_summary.get(total, 0)):
            raise ValueError("it lists fewer files than its snapshot counts")
    return manifests


def _entries(table: Table, manifest: ManifestFile) -> list[StoredFile]:
    entries = manifest.fetch_manifest_entry(table.files.io)
    if len(entries) < _live(manifest):
        raise ValueError("it has fewer entries than its manifest list counts")
    return [
        StoredFile(
            entry.data_file.file_path,
            "data file" if entry.data_file.content == DataFileContent.DATA else "delete file",
            added_by=entry.snapshot_id,
            size=entry.data_file.file_size_in_bytes,
        )
        for entry in entries
    ]


def _live(manifest: ManifestFile) -> int:
    return (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)


def sha256_of(files: TableFiles, location: str) -> tuple[str, int]:
    """The hash and size of a file of any size. A missing one is a FileNotFoundError."""
    digest, size = hashlib.sha256(), 0
    for chunk in _chunks(files, location):
        digest.update(chunk)
        size += len(chunk)
    return digest.hexdigest(), size


def checked_sha256(files: TableFiles, location: str, recorded: str | None) -> str:
    try:
        found, _ = sha256_of(files, location)
    except FileNotFoundError as error:
        raise damaged(location) from error
    if recorded not in (None, found):
        raise damaged(location, "its SHA-256 is not the recorded one")
    return found


def _chunks(files: TableFiles, location: str) -> Iterator[bytes]:
    stored = files.io.new_input(location)
    if isinstance(stored, S3File):
        size = len(stored)
        for start in range(0, size, _CHUNK):
            yield stored.read_range(start, min(start + _CHUNK, size))
        return
    with files.open(location) as stream:
        while chunk := stream.read(_CHUNK):
            yield chunk
