"""Listing the files of many snapshots of one table, without reading shared metadata again."""

from functools import lru_cache

from pyiceberg.manifest import ManifestEntry, ManifestFile
from pyiceberg.table.snapshots import Snapshot

from odvs.errors import StorageError
from odvs.storage.files.avro import parse_manifest_list
from odvs.storage.files.table_files import TableFiles, damaged_file_error
from odvs.storage.metadata.table import Table
from odvs.storage.pyiceberg_private import live_entries
from odvs.storage.replication.bundle import common_name
from odvs.storage.write.manifests import Manifests

# Neighbouring snapshots share most of their manifests, so a small cache is enough.
_MAX_CACHED_MANIFESTS = 64


class SnapshotListings:
    """A caching reader of a table's manifests, which checks each against its recorded SHA-256."""

    def __init__(self, files: TableFiles, table: Table | None) -> None:
        self._files, self._table = files, table
        self._unread = dict.fromkeys(table.commit_metadata_files if table else (), True)
        # The hashes by path: from the commit metadata read so far, and those that callers add.
        self.hashes: dict[str, str] = {}
        self._entries = lru_cache(_MAX_CACHED_MANIFESTS)(self._read_entries)

    def recorded_hash(self, location: str, writer: int | None) -> str | None:
        """Look up a file's SHA-256 in the commits' metadata, or return None if none has it.

        Snapshot `writer` is tried first, and then the others, since a restore adds files that an
        older commit wrote.
        """
        path = self._files.relative(location)
        for number in () if path in self.hashes else (writer or 0, *reversed(self._unread)):
            if self._table and self._unread.pop(number, False):
                metadata = self._table.find_commit_metadata(number)
                self.hashes |= metadata.files if metadata else {}
            if path in self.hashes:
                break
        return self.hashes.get(path)

    def manifests(self, snapshot: Snapshot) -> Manifests:
        """Read a snapshot's manifests, each with its live entries. Damage raises StorageError."""
        try:
            content = self._read_checked(snapshot.manifest_list, snapshot.snapshot_id)
            return [(m, self._entries(m)) for m in parse_manifest_list(content)]
        except StorageError:
            raise
        except Exception as error:  # The Avro reader has no error class of its own.
            raise damaged_file_error(snapshot.manifest_list, error) from error

    def files(self, snapshot: Snapshot) -> dict[str, ManifestEntry]:
        """Map the common name of each of a snapshot's files to its manifest entry.

        The order is by sequence number, then data before deletes, then path, and so says all that
        sequence numbers do.

        Another engine's rows are read in the order of the data files, and a delete file applies to
        the data files before it.
        """
        entries = [entry for _, entries in self.manifests(snapshot) for entry in entries]
        paths = [self._files.relative(entry.data_file.file_path) for entry in entries]
        keys = [
            (e.sequence_number or 0, e.data_file.content, p)
            for e, p in zip(entries, paths, strict=True)
        ]
        order = sorted(range(len(entries)), key=keys.__getitem__)
        named = {common_name(paths[at]): entries[at] for at in order}
        if len(named) != len(entries):
            raise damaged_file_error(snapshot.manifest_list, "it lists a file twice")
        return named

    def _read_entries(self, manifest: ManifestFile) -> list[ManifestEntry]:
        content = self._read_checked(manifest.manifest_path, manifest.added_snapshot_id)
        return live_entries(manifest, content)

    def _read_checked(self, location: str, writer: int | None) -> bytes:
        """Read a file, and raise StorageError if it has a recorded SHA-256 that does not match."""
        digest = self.recorded_hash(location, writer)
        return self._files.read(self._files.relative(location), digest)
