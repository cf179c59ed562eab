"""The data files of many snapshots, each decoded once.

`SnapshotReader` works out a snapshot's whole order and decodes its files afresh, which over a long
history would cost versions times rows. Addresses are the reader's, and always ascending.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odvs.columnar.indices import Indices, Mask, run_starts
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.storage.files.table_files import damaged_file_error
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.read.scan import scan
from odvs.storage.read.snapshot_reader import LiveFile, SnapshotReader

# Neighbouring commits share most of their delete files.
_KEPT_DELETE_FILES = 64


class DataFileCache:
    """A cache of one table's decoded data files and delete files, shared by all its snapshots."""

    def __init__(self, table: Table, workspace: Workspace) -> None:
        self.table, self.workspace = table, workspace
        self._decoded: dict[str, dict[str, Rows]] = {}
        self.deleted_by = lru_cache(_KEPT_DELETE_FILES)(self._read_deletes)

    def whole(self, view: "SnapshotView", file: LiveFile) -> Rows:
        """Read every row of a data file, deleted or not, in the view's columns."""
        readings, snapshot = self._decoded.setdefault(file.name, {}), view.snapshot
        if view.reading not in readings:
            data, wanted = [file.entry.data_file], np.ones(1, bool)
            where = snapshot.columns, snapshot.schema, self.table, self.workspace
            readings[view.reading] = scan(data, wanted, *where)
        return readings[view.reading]

    def forget(self, names: Sequence[str]) -> None:
        """Drop the decoded rows of the named data files from the cache."""
        for name in names:
            self._decoded.pop(name, None)

    def _read_deletes(self, location: str) -> Indices:
        """Read the row positions that a delete file lists."""
        try:
            with self.table.files.open(location) as file:
                deletes = pq.ParquetFile(file, page_checksum_verification=True).read(["pos"])
        except (pa.ArrowException, OSError) as error:
            raise damaged_file_error(location, error) from error
        positions: Indices = deletes["pos"].to_numpy()
        return positions


class SnapshotView:
    """One snapshot's rows, read file by file through the shared cache."""

    def __init__(self, files: DataFileCache, snapshot: Snapshot) -> None:
        self.files, self.snapshot = files, snapshot
        self.reader = reader = SnapshotReader(snapshot, files.workspace)
        self.by_name = {file.name: file for file in reader.files}
        self.start = dict(zip(self.by_name, reader.starts.tolist(), strict=False))
        self.reading = repr([(c.name, c.field_id, c.type) for c in snapshot.columns])
        entries = sum(len(entries) for _, entries in reader.manifests)
        own = [
            delete
            for file in reader.files
            for delete in file.deletes
            if (delete.sequence_number or 0) >= (file.entry.sequence_number or 0)
        ]
        # Another engine's delete file may cover several data files.
        self._plain = entries == len(reader.files) + len(own) + len(reader.dangling)

    def live(self, name: str) -> Mask:
        """Mark the rows of a data file that this snapshot has not deleted."""
        file = self.by_name[name]
        if not self._plain:
            return self._all_live[self.start[name] :][: file.rows]
        live = np.ones(file.rows, bool)
        for delete in file.deletes:
            live[self.files.deleted_by(delete.data_file.file_path)] = False
        return live

    def missing_from(self, other: "SnapshotView") -> Indices:
        """Find the addresses of the rows that `other` lacks in the same file and position."""
        found = [np.zeros(0, np.int64)]
        for name in self.by_name:
            if name not in other.by_name:
                found.append(self.start[name] + np.flatnonzero(self.live(name)))
            elif not (self._plain and other._plain and other._deletes(name) <= self._deletes(name)):
                found.append(self.start[name] + np.flatnonzero(self.live(name) & ~other.live(name)))
        return np.concatenate(found)

    def rows(self, addresses: Indices, columns: Sequence[Column | None]) -> Rows:
        """Read the rows at these addresses, with the columns named "0", "1" and so on.

        A column given as None is all null.
        """
        parts = [
            self.files.whole(self, self.by_name[name]).pick(addresses[at] - self.start[name])
            for name, at in self.by_file(addresses)
        ]
        rows = Rows.concat(Rows.empty(arrow_schema(self.snapshot.columns)), *parts)
        rows = select_by_place(rows, [column.name if column else None for column in columns])
        # The rows are copied, because a comparison releases the pieces that it has used.
        return Rows.stage(rows.schema, rows.batches(), self.files.workspace)

    def by_file(self, addresses: Indices) -> Iterator[tuple[str, slice]]:
        """Group ascending addresses by data file, and yield each file's name and its slice."""
        owners = self.reader.file_of(addresses)
        edges = np.append(np.flatnonzero(run_starts(owners)), len(owners)).tolist()
        for start, stop in pairwise(edges):
            yield self.reader.files[owners[start]].name, slice(start, stop)

    def _deletes(self, name: str) -> set[str]:
        """Return the locations of the delete files that apply to a data file."""
        return {delete.data_file.file_path for delete in self.by_name[name].deletes}

    @cached_property
    def _all_live(self) -> Mask:
        return self.reader.live()


def select_by_place(rows: Rows, names: Sequence[str | None]) -> Rows:
    """Select columns, and rename them "0", "1" and so on. None selects a column of nulls."""
    own = dict(zip(rows.names, zip(rows.schema.types, rows.columns, strict=True), strict=True))
    nulls = pa.null(), rows.null_pieces(pa.null())
    chosen = [nulls if name is None else own[name] for name in names]
    fields = [pa.field(str(at), kind) for at, (kind, _) in enumerate(chosen)]
    return rows.with_columns(fields, [pieces for _, pieces in chosen])
