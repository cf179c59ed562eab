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
from odvs.storage.files.table_files import MissingFileError, TableFiles, damaged
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.metadata.unreadable import refuse_encrypted, refuse_unreadable
from odvs.storage.read.row_order import Runs, read_order
from odvs.storage.read.scan import scan

PATH_FIELD_ID = 2147483546
POSITION_FIELD_ID = 2147483545


@dataclass(frozen=True)
class LiveFile:
    """A data file, with the delete files that cover it alone."""

    name: str
    entry: ManifestEntry
    deletes: list[ManifestEntry] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return self.entry.data_file.record_count


class SnapshotReader:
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
        data.sort(key=lambda e: (_sequence(e), self._files.relative(e.data_file.file_path)))
        self.files = [LiveFile(self._files.relative(e.data_file.file_path), e) for e in data]
        self.sizes = {file.name: file.rows for file in self.files}
        self.starts = starts_of([file.rows for file in self.files])
        self._deletes = [e for e in entries if e.data_file.content != DataFileContent.DATA]
        by_path = {file.entry.data_file.file_path.encode(): file for file in self.files}
        # Delete files whose data file another engine has removed.
        self.dangling: set[str] = set()
        # Those of other engines that may cover several data files.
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
        """`addresses` as runs, whose number follows the changes made and not the rows."""
        order = self._stored_order
        return Runs.of(self.addresses) if order is None else order

    @cached_property
    def _stored_order(self) -> Runs | None:
        if not (layers := self.snapshot.layers):
            return None
        try:
            order = read_order(layers, self.sizes, self._files)
        except MissingFileError as error:
            self.snapshot.table.note_missing(self._files.relative(error.location))
            return None
        if (order.stop > self.starts[-1]).any():
            raise damaged(self.snapshot.raw.manifest_list, "it lacks a data file")
        return order

    @cached_property
    def addresses(self) -> Indices:
        """The live rows in the version's order."""
        if self._stored_order is not None:
            return self._stored_order.numbers()
        if self.snapshot.order_lost and not self.snapshot.table.missing:
            name = f"{self.snapshot.table.name}@{[*self.snapshot.versions, self.snapshot.id][0]}"
            logging.getLogger("odvs").warning("Warning: The row order of %s was lost.", name)
        live = self.undeleted()
        inherited = self.snapshot.nearest_record
        ids = {column.name: column.field_id for column in inherited.columns} if inherited else {}
        by_id = {column.field_id: column for column in self.snapshot.columns}
        sorted_by = [ids[name] for name in inherited.rules.sort_columns] if inherited else []
        if columns := [by_id[number] for number in sorted_by if number in by_id]:
            rows = self.rows_at(live, columns)
            return live[sort_order(column_ranks(rows, rows.names), len(live))]
        return live

    def live(self) -> Mask:
        """For each address, whether the version holds that row."""
        return self.order.flags(self.starts[-1])

    def rows(self, columns: Sequence[Column] | None = None, schema: Schema | None = None) -> Rows:
        live = self.live()
        wanted = np.array([live[start:stop].any() for start, stop in pairwise(self.starts)], bool)
        return self._stored(wanted, columns, schema).pick(self.addresses)

    def rows_at(
        self,
        addresses: Indices,
        columns: Sequence[Column] | None = None,
        schema: Schema | None = None,
    ) -> Rows:
        """Only files that hold one of `addresses` are opened, and data is read as it is used."""
        wanted = np.bincount(self.file_of(addresses), minlength=len(self.files)) > 0
        return self._stored(wanted, columns, schema).pick(addresses)

    def _stored(
        self, wanted: Mask, columns: Sequence[Column] | None, schema: Schema | None
    ) -> Rows:
        """Rows by address, good for the `wanted` files."""
        files = [file.entry.data_file for file in self.files]
        columns = self.snapshot.columns if columns is None else columns
        schema = self.snapshot.schema if schema is None else schema
        return scan(files, wanted, columns, schema, self.snapshot.table, self._workspace)

    def file_of(self, addresses: Indices) -> Indices:
        return stretch_of(self.starts, addresses)

    def deletes_covering(self, file: LiveFile) -> tuple[str, ...]:
        """The locations of the delete files that may name rows of this file."""
        data = file.entry.data_file
        spanning = [
            entry
            for entry in self._spanning
            if (entry.data_file.spec_id, entry.data_file.partition)
            == (data.spec_id, data.partition)
        ]
        newer = (e for e in (*file.deletes, *spanning) if _sequence(file.entry) <= _sequence(e))
        return tuple(entry.data_file.file_path for entry in newer)

    def may_hold(self, field_id: int, low: int, high: int) -> Mask:
        """The files whose bounds allow a value from `low` to `high` in a column of times."""

        def overlaps(file: LiveFile) -> bool:
            data = file.entry.data_file
            ends = [
                (bounds or {}).get(field_id) for bounds in (data.lower_bounds, data.upper_bounds)
            ]
            numbers = [int.from_bytes(end, "little", signed=True) for end in ends if end]
            return len(numbers) < 2 or (numbers[0] <= high and low <= numbers[1])

        return np.array([overlaps(file) for file in self.files], bool)

    def missing_from(self, other: "SnapshotReader") -> Indices:
        """The addresses of the rows that `other` does not hold in the same file and position."""
        theirs = other.live()
        start_of = dict(zip(other.sizes, other.starts.tolist(), strict=False))
        shared = np.zeros(self.starts[-1], bool)
        for file, start in zip(self.files, self.starts.tolist(), strict=False):
            if (there := start_of.get(file.name)) is not None:
                shared[start : start + file.rows] = theirs[there : there + file.rows]
        parts = self.order.cut_at(np.flatnonzero(shared[1:] != shared[:-1]) + 1)
        return parts.only(~shared[parts.start]).numbers()

    def _read_manifests(self) -> list[tuple[ManifestFile, list[ManifestEntry]]]:
        io, location, found = self._files.io, self.snapshot.raw.manifest_list, []
        self._check_hash(location, self.snapshot.id)
        try:
            for manifest in self.snapshot.raw.manifests(io):
                location = manifest.manifest_path
                self._check_hash(location, manifest.added_snapshot_id)
                found.append((manifest, manifest.fetch_manifest_entry(io)))
        except StorageError:
            raise
        except Exception as error:  # The Avro reader has no error class of its own.
            raise damaged(location, error) from error
        return found

    def _check_hash(self, location: str, writer: int | None) -> None:
        """Avro has no checksum, and a manifest that is cut short can read as a shorter one."""
        path, record = self._files.relative(location), self.snapshot.table.record_of(writer)
        if record is not None and path in record.files:
            self._files.read(path, record.files[path])

    def undeleted(self) -> Indices:
        """The live rows in the order of their files."""
        live = np.ones(self.starts[-1], bool)
        places = {file.entry.data_file.file_path: at for at, file in enumerate(self.files)}
        for entry in self._deletes:
            deletes = read_deletes(entry.data_file.file_path, self._files)
            for path in pc.unique(deletes["file_path"]).to_pylist():
                at = places.get(path)
                if at is not None and _sequence(self.files[at].entry) <= _sequence(entry):
                    positions = deletes["pos"].filter(pc.equal(deletes["file_path"], path))
                    live[self.starts[at] + positions.to_numpy()] = False
        return np.flatnonzero(live)


def read_deletes(location: str, files: TableFiles) -> pa.Table:
    try:
        with files.open(location) as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read(["file_path", "pos"])
    except (pa.ArrowException, OSError) as error:
        raise damaged(location, error) from error


def _sequence(entry: ManifestEntry) -> int:
    return entry.sequence_number or 0
