"""The files of a snapshot, and which of their rows it holds in what order."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFileContent, ManifestEntry, ManifestFile
from pyiceberg.schema import Schema

from odvs.columnar.indices import Indices, Mask, starts_of, stretch_of
from odvs.columnar.rows import Rows
from odvs.columnar.sorting import column_ranks, sort_order
from odvs.columnar.workspace import Workspace
from odvs.errors import StorageError
from odvs.storage.files.avro import parse_manifest_list
from odvs.storage.files.table_files import MissingFileError, TableFiles, damaged_file_error
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.metadata.unreadable import refuse_encrypted, refuse_unreadable
from odvs.storage.pyiceberg_private import live_entries
from odvs.storage.read.row_order import Runs, read_order
from odvs.storage.read.scan import scan

# Iceberg reserves these field ids for the two columns of a position-delete file.
PATH_FIELD_ID = 2147483546
POSITION_FIELD_ID = 2147483545


@dataclass(frozen=True)
class LiveFile:
    """A data file of a snapshot, with the delete files that apply to it alone."""

    name: str
    entry: ManifestEntry
    deletes: list[ManifestEntry] = field(default_factory=list)

    @property
    def rows(self) -> int:
        """The number of rows in the file, including deleted ones."""
        return self.entry.data_file.record_count


class SnapshotReader:
    """A reader of one snapshot's rows, in the version's order.

    Creating it reads the manifests, but no rows. A row's address is its number among all rows of
    `files`, deleted or not. `starts` has the first address of each file, and then the total.
    """

    def __init__(self, snapshot: Snapshot, workspace: Workspace) -> None:
        self.snapshot = snapshot
        self._workspace = workspace
        self._files = snapshot.table.files
        refuse_encrypted(snapshot.table)
        self.manifests = self._read_manifests()
        entries = [entry for _, entries in self.manifests for entry in entries]
        for entry in entries:
            refuse_unreadable(entry.data_file)
        data = [e for e in entries if e.data_file.content == DataFileContent.DATA]
        data.sort(key=lambda e: (_sequence_number(e), self._files.relative(e.data_file.file_path)))
        self.files = [LiveFile(self._files.relative(e.data_file.file_path), e) for e in data]
        self.sizes = {file.name: file.rows for file in self.files}
        self.starts = starts_of([file.rows for file in self.files])
        self._deletes = [e for e in entries if e.data_file.content != DataFileContent.DATA]
        by_path = {file.entry.data_file.file_path.encode(): file for file in self.files}
        # Delete files whose data file another engine has removed.
        self.dangling: set[str] = set()
        # Other engines' delete files, which may cover several data files.
        self._spanning: list[ManifestEntry] = []
        for entry in self._deletes:
            low = (entry.data_file.lower_bounds or {}).get(PATH_FIELD_ID)
            if low is None or low != (entry.data_file.upper_bounds or {}).get(PATH_FIELD_ID):
                self._spanning.append(entry)
            elif low in by_path:
                by_path[low].deletes.append(entry)
            else:
                self.dangling.add(entry.data_file.file_path)

    @cached_property
    def order(self) -> Runs:
        """The addresses of the live rows in the version's order, as runs.

        Their number grows with the changes made, and not with the rows.
        """
        order = self._stored_order
        return Runs.of(self.addresses) if order is None else order

    @cached_property
    def _stored_order(self) -> Runs | None:
        """The row order that the commit stored, or None if it has none or a layer is missing."""
        if not (layers := self.snapshot.layers):
            return None
        try:
            order = read_order(layers, self.sizes, self._files)
        except MissingFileError as error:
            self.snapshot.table.note_missing(self._files.relative(error.location))
            return None
        if (order.stop > self.starts[-1]).any():
            raise damaged_file_error(self.snapshot.raw.manifest_list, "it lacks a data file")
        return order

    @cached_property
    def addresses(self) -> Indices:
        """The addresses of the live rows, in the version's order.

        Without a stored order, the rows go by the dataset's sort columns, and then by their files.
        """
        if self._stored_order is not None:
            return self._stored_order.numbers()
        if self.snapshot.order_lost and not self.snapshot.table.missing:
            name = f"{self.snapshot.table.name}@{[*self.snapshot.versions, self.snapshot.id][0]}"
            logging.getLogger("odvs").warning("Warning: The row order of %s was lost.", name)
        live = self.undeleted()
        inherited = self.snapshot.nearest_commit_metadata
        ids = {column.name: column.field_id for column in inherited.columns} if inherited else {}
        by_id = {column.field_id: column for column in self.snapshot.columns}
        sorted_by = [ids[name] for name in inherited.rules.sort_columns] if inherited else []
        if columns := [by_id[number] for number in sorted_by if number in by_id]:
            rows = self.rows_at(live, columns)
            return live[sort_order(column_ranks(rows, rows.names), len(live))]
        return live

    def live(self) -> Mask:
        """Flag each address whose row the version holds."""
        return self.order.flags(self.starts[-1])

    def rows(self, columns: Sequence[Column] | None = None, schema: Schema | None = None) -> Rows:
        """Return the version's rows in their order, by default with all of its columns."""
        live = self.live()
        wanted = np.array([live[start:stop].any() for start, stop in pairwise(self.starts)], bool)
        return self._scan(wanted, columns, schema).pick(self.addresses)

    def rows_at(
        self,
        addresses: Indices,
        columns: Sequence[Column] | None = None,
        schema: Schema | None = None,
    ) -> Rows:
        """Return the rows at these addresses.

        Only the files that hold one are opened, and data is read as it is used.
        """
        wanted = np.bincount(self.file_of(addresses), minlength=len(self.files)) > 0
        return self._scan(wanted, columns, schema).pick(addresses)

    def _scan(self, wanted: Mask, columns: Sequence[Column] | None, schema: Schema | None) -> Rows:
        """Return all stored rows by address, of which only the `wanted` files' can be used."""
        files = [file.entry.data_file for file in self.files]
        columns = self.snapshot.columns if columns is None else columns
        schema = self.snapshot.schema if schema is None else schema
        return scan(files, wanted, columns, schema, self.snapshot.table, self._workspace)

    def file_of(self, addresses: Indices) -> Indices:
        """Return the index in `files` of the data file that holds each address."""
        return stretch_of(self.starts, addresses)

    def deletes_covering(self, file: LiveFile) -> tuple[str, ...]:
        """Return the locations of the delete files that may remove rows of a data file."""
        data = file.entry.data_file
        spanning = [
            entry
            for entry in self._spanning
            if (entry.data_file.spec_id, entry.data_file.partition)
            == (data.spec_id, data.partition)
        ]
        newer = (
            e
            for e in (*file.deletes, *spanning)
            if _sequence_number(file.entry) <= _sequence_number(e)
        )
        return tuple(entry.data_file.file_path for entry in newer)

    def may_hold(self, field_id: int, low: int, high: int) -> Mask:
        """Flag the data files whose bounds allow a time from `low` to `high` in a column."""

        def overlaps(file: LiveFile) -> bool:
            data = file.entry.data_file
            ends = [
                (bounds or {}).get(field_id) for bounds in (data.lower_bounds, data.upper_bounds)
            ]
            numbers = [int.from_bytes(end, "little", signed=True) for end in ends if end]
            return len(numbers) < 2 or (numbers[0] <= high and low <= numbers[1])

        return np.array([overlaps(file) for file in self.files], bool)

    def missing_from(self, other: "SnapshotReader") -> Indices:
        """Return the addresses of the rows that `other` lacks in the same file and position."""
        theirs = other.live()
        start_of = dict(zip(other.sizes, other.starts.tolist(), strict=False))
        shared = np.zeros(self.starts[-1], bool)
        for file, start in zip(self.files, self.starts.tolist(), strict=False):
            if (there := start_of.get(file.name)) is not None:
                shared[start : start + file.rows] = theirs[there : there + file.rows]
        parts = self.order.cut_at(np.flatnonzero(shared[1:] != shared[:-1]) + 1)
        return parts.only(~shared[parts.start]).numbers()

    def _read_manifests(self) -> list[tuple[ManifestFile, list[ManifestEntry]]]:
        """Read the snapshot's manifests with their live entries, and check their hashes."""
        location, found = self.snapshot.raw.manifest_list, []
        try:
            for manifest in parse_manifest_list(self._read_checked(location, self.snapshot.id)):
                location = manifest.manifest_path
                content = self._read_checked(location, manifest.added_snapshot_id)
                found.append((manifest, live_entries(manifest, content)))
        except StorageError:
            raise
        except Exception as error:  # The Avro reader has no error class of its own.
            raise damaged_file_error(location, error) from error
        return found

    def _read_checked(self, location: str, writer: int | None) -> bytes:
        """Read a manifest or manifest list, and check it against any SHA-256 that its commit has.

        Avro has no checksum, and a manifest that is cut short can read as a shorter one.
        """
        path, metadata = (
            self._files.relative(location),
            self.snapshot.table.find_commit_metadata(writer),
        )
        return self._files.read(path, metadata.files.get(path) if metadata else None)

    def undeleted(self) -> Indices:
        """Read the delete files, and return the addresses of the rows that remain, ascending."""
        live = np.ones(self.starts[-1], bool)
        places = {file.entry.data_file.file_path: at for at, file in enumerate(self.files)}
        for entry in self._deletes:
            deletes = read_deletes(entry.data_file.file_path, self._files)
            for path in pc.unique(deletes["file_path"]).to_pylist():
                at = places.get(path)
                if at is not None and _sequence_number(self.files[at].entry) <= _sequence_number(
                    entry
                ):
                    positions = deletes["pos"].filter(pc.equal(deletes["file_path"], path))
                    live[self.starts[at] + positions.to_numpy()] = False
        return np.flatnonzero(live)


def read_deletes(location: str, files: TableFiles) -> pa.Table:
    """Read a position-delete file's columns `file_path` and `pos`."""
    try:
        with files.open(location) as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read(["file_path", "pos"])
    except (pa.ArrowException, OSError) as error:
        raise damaged_file_error(location, error) from error


def _sequence_number(entry: ManifestEntry) -> int:
    return entry.sequence_number or 0
