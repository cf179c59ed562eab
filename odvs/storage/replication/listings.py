"""The files of many snapshots of one table, each manifest and record read once."""

from functools import lru_cache

from pyiceberg.manifest import ManifestEntry, ManifestFile
from pyiceberg.table.snapshots import Snapshot

from odvs.errors import StorageError
from odvs.storage.files.table_files import TableFiles, damaged
from odvs.storage.metadata.table import Table
from odvs.storage.replication.bundle import common_name
from odvs.storage.write.manifests import Manifests

# Neighbouring snapshots share most of theirs.
_KEPT_MANIFESTS = 64


class Listings:
    def __init__(self, files: TableFiles, table: Table | None) -> None:
        self._files, self._table = files, table
        self._unread = dict.fromkeys(table.record_files if table else (), True)
        # By path: the hashes of the records read so far, and of whatever the caller has written.
        self.hashes: dict[str, str] = {}
        self._entries = lru_cache(_KEPT_MANIFESTS)(self._read_entries)

    def recorded_hash(self, location: str, writer: int | None) -> str | None:
        """A restore adds files that an older commit wrote, so `writer` is only tried first."""
        path = self._files.relative(location)
        for number in () if path in self.hashes else (writer or 0, *reversed(self._unread)):
            if self._table and self._unread.pop(number, False):
                record = self._table.record_of(number)
                self.hashes |= record.files if record else {}
            if path in self.hashes:
                break
        return self.hashes.get(path)

    def manifests(self, snapshot: Snapshot) -> Manifests:
        try:
            self._check(snapshot.manifest_list, snapshot.snapshot_id)
            return [(m, self._entries(m)) for m in snapshot.manifests(self._files.io)]
        except StorageError:
            raise
        except Exception as error:  # The Avro reader has no error class of its own.
            raise damaged(snapshot.manifest_list, error) from error

    def files(self, snapshot: Snapshot) -> dict[str, ManifestEntry]:
        """By common name, in the one order that says all that sequence numbers do.

        Another engine's rows are read in the order of the data files, and a delete file applies
        to the data files before it.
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
            raise damaged(snapshot.manifest_list, "it lists a file twice")
        return named

    def _read_entries(self, manifest: ManifestFile) -> list[ManifestEntry]:
        self._check(manifest.manifest_path, manifest.added_snapshot_id)
        return manifest.fetch_manifest_entry(self._files.io)

    def _check(self, location: str, writer: int | None) -> None:
        if (digest := self.recorded_hash(location, writer)) is not None:
            self._files.read(self._files.relative(location), digest)
