"""Listing every file that snapshots need, and checking files against their recorded SHA-256."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pyiceberg.manifest import DataFileContent, ManifestContent, ManifestFile, read_manifest_list

from odvs.errors import StorageError
from odvs.storage.files.s3_files import S3File
from odvs.storage.files.table_files import TableFiles, damaged_file_error
from odvs.storage.metadata.commit_metadata import CommitMetadata
from odvs.storage.metadata.table import RECORD_KEY, Snapshot, Table

Parsed = TypeVar("Parsed")
Kind = Literal[
    "record",
    "order layer",
    "tombstone file",
    "manifest list",
    "manifest",
    "data file",
    "delete file",
]
MISSING = "it is missing"
CHANGED = "its SHA-256 is not the recorded one"
_CHUNK = 16 << 20


@dataclass(frozen=True)
class StoredFile:
    """A file that a snapshot needs, with what is known of its hash, size and origin."""

    location: str
    kind: Kind
    # If this is None, the hash is in the metadata of the commit that wrote the file.
    sha256: str | None = None
    added_by: int | None = None
    size: int | None = None


class RecordedHashes:
    """A lookup of files' SHA-256 in a table's commit metadata, read lazily and only once."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._known: dict[str, str] = {}
        self._unread = dict.fromkeys(table.commit_metadata_files)
        # The commits whose metadata could not be read.
        self.failures: dict[int, StorageError] = {}

    def of(self, location: str, added_by: int | None) -> str | None:
        """Return a file's recorded SHA-256, or None if no readable commit metadata has it.

        Commit `added_by` is tried first, and then the others, since a restore adds files that an
        older commit wrote.
        """
        path = self._table.files.relative(location)
        for commit in [added_by or 0, *([] if path in self._known else reversed(self._unread))]:
            if path not in self._known and commit in self._unread:
                self._read(commit)
        return self._known.get(path)

    def _read(self, commit: int) -> None:
        """Take in the hashes from one commit's metadata, or note why it cannot be read."""
        del self._unread[commit]
        try:
            metadata = self._table.read_commit_metadata(commit)
        except StorageError as error:
            self.failures[commit] = error
        else:
            self._known |= metadata.files if metadata else {}


@dataclass
class SnapshotFiles:
    """The files that some snapshots need, and what is wrong with any of them, by location.

    If a file has a fault, `files` lacks those that it lists.
    """

    table: Table
    hashes: RecordedHashes
    files: dict[str, StoredFile] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def recorded_hash(self, file: StoredFile) -> str | None:
        """Return a file's recorded SHA-256, or None.

        If damaged commit metadata may be why there is none, that metadata's file is added to the
        faults.
        """
        found = file.sha256 or self.hashes.of(file.location, file.added_by)
        adder = self.table.snapshots.get(file.added_by or 0)
        if found is None and (adder is None or adder.summary is not None):
            for commit, error in self.hashes.failures.items():
                metadata = self.metadata_file(commit)
                if metadata.location not in self.faults and self.read(metadata, bool) is not None:
                    raise error
        return found

    def metadata_file(self, commit: int) -> StoredFile:
        """Describe the file that holds a commit's metadata."""
        path, sha256 = self.table.commit_metadata_files[commit]
        return StoredFile(self.table.files.absolute(path), "record", sha256)

    def read(self, file: StoredFile, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        """Read a file, check its SHA-256 and parse it, or else note its fault and return None.

        A server's failure is no fault of the file, and is raised.
        """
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
    """A reader of the lists of files that snapshots need.

    It parses each metadata file once, however many snapshots and loads of the table share it.
    """

    def __init__(self) -> None:
        self._parsed: dict[str, Any] = {}

    def take(self, table: Table, snapshots: Iterable[Snapshot]) -> SnapshotFiles:
        """List every file that these snapshots need, and note the faults of the metadata files.

        Data files, delete files, order layers and tombstones are listed, but not opened.
        """
        needed = SnapshotFiles(table, RecordedHashes(table))
        for snapshot in snapshots:
            self._add_commit_metadata(needed, snapshot)
            self._add_manifests(needed, snapshot)
        return needed

    def commit_metadata(self, needed: SnapshotFiles, commit: int) -> CommitMetadata | None:
        """Read a commit's metadata, and add its file to `needed`. None means lost or faulty."""
        if needed.table.commit_metadata_files[commit][0] in needed.table.lost:
            return None
        return self._read(needed, needed.metadata_file(commit), CommitMetadata.model_validate_json)

    def _add_commit_metadata(self, needed: SnapshotFiles, snapshot: Snapshot) -> None:
        """Add a snapshot's order layers, and the metadata and tombstones it has or inherits."""
        lost = needed.table.lost
        owners = (
            s for s in snapshot.ancestry() if s.summary and s.raw_summary[RECORD_KEY] not in lost
        )
        owner = next(owners, None)
        metadata = self.commit_metadata(needed, owner.id) if owner else None
        for layer in metadata.order if metadata and owner is snapshot else ():
            if layer.path not in lost:
                location = needed.table.files.absolute(layer.path)
                needed.files[location] = StoredFile(location, "order layer", layer.sha256)
        # Without an owner in its history, a snapshot inherits through the table's properties.
        for file in metadata.tombstones if metadata else () if owner else snapshot.tombstones:
            if file.path not in lost:
                location = needed.table.files.absolute(file.path)
                needed.files[location] = StoredFile(location, "tombstone file", file.sha256)

    def _add_manifests(self, needed: SnapshotFiles, snapshot: Snapshot) -> None:
        """Add a snapshot's manifest list, its manifests, and the files that they list."""
        listing = StoredFile(snapshot.raw.manifest_list, "manifest list", added_by=snapshot.id)
        for manifest in self._read(needed, listing, lambda _: _manifests(snapshot)) or ():
            if manifest.manifest_path not in needed.files:
                self._add_entries(needed, manifest)

    def _add_entries(self, needed: SnapshotFiles, manifest: ManifestFile) -> None:
        """Add a manifest, and the data or delete files that it lists."""
        own = StoredFile(manifest.manifest_path, "manifest", added_by=manifest.added_snapshot_id)
        for file in self._read(needed, own, lambda _: _entries(needed.table, manifest)) or ():
            needed.files[file.location] = file

    def _read(
        self, needed: SnapshotFiles, file: StoredFile, parse: Callable[[bytes], Parsed]
    ) -> Parsed | None:
        """Add a metadata file to `needed`, and return it parsed, or None if it is faulty."""
        needed.files[file.location] = file
        found: Parsed | None = self._parsed.get(file.location)
        if found is None and file.location not in needed.faults:
            found = self._parsed[file.location] = needed.read(file, parse)
        return found


def unreadable(error: Exception) -> str:
    """Word an error from reading a file as a fault, on one line."""
    return f"it cannot be read: {' '.join(str(error).split()) or type(error).__name__}"


# Another engine's files have no hash, and Avro that is cut short can read as a shorter file. So
# each is held against the count in the file above it.


def _manifests(snapshot: Snapshot) -> list[ManifestFile]:
    """Read a snapshot's manifest list. Raises ValueError if it seems cut short."""
    stored = snapshot.table.files.io.new_input(snapshot.raw.manifest_list)
    manifests = list(read_manifest_list(stored))
    for content, total in [
        (ManifestContent.DATA, "total-data-files"),
        (ManifestContent.DELETES, "total-delete-files"),
    ]:
        listed = sum(
            _live_file_count(manifest) for manifest in manifests if manifest.content == content
        )
        if snapshot.summary is None and listed < int(snapshot.raw_summary.get(total, 0)):
            raise ValueError("it lists fewer files than its snapshot counts")
    return manifests


def _entries(table: Table, manifest: ManifestFile) -> list[StoredFile]:
    """List the live files of a manifest. Raises ValueError if it seems cut short."""
    entries = manifest.fetch_manifest_entry(table.files.io)
    if len(entries) < _live_file_count(manifest):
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


def _live_file_count(manifest: ManifestFile) -> int:
    """Return the number of live files in a manifest, as its manifest list counts them."""
    return (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)


def sha256_of(files: TableFiles, location: str) -> tuple[str, int]:
    """Read a file in chunks, and return its SHA-256 and size.

    A missing file raises FileNotFoundError.
    """
    digest, size = hashlib.sha256(), 0
    for chunk in _chunks(files, location):
        digest.update(chunk)
        size += len(chunk)
    return digest.hexdigest(), size


def checked_sha256(files: TableFiles, location: str, recorded: str | None) -> str:
    """Hash a file, and raise StorageError if it is missing or does not match `recorded`."""
    try:
        found, _ = sha256_of(files, location)
    except FileNotFoundError as error:
        raise damaged_file_error(location) from error
    if recorded not in (None, found):
        raise damaged_file_error(location, "its SHA-256 is not the recorded one")
    return found


def _chunks(files: TableFiles, location: str) -> Iterator[bytes]:
    """Yield a file's content in pieces, so that it need not fit in memory."""
    stored = files.io.new_input(location)
    if isinstance(stored, S3File):
        size = len(stored)
        for start in range(0, size, _CHUNK):
            yield stored.read_range(start, min(start + _CHUNK, size))
        return
    with files.open(location) as stream:
        while chunk := stream.read(_CHUNK):
            yield chunk
