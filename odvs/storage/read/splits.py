"""Cutting a snapshot into splits of one data file each, which Spark's tasks read on their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc
from pyiceberg.manifest import DataFile

from odvs.columnar.indices import Indices, Mask
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.head import Head
from odvs.storage.read.scan import scan
from odvs.storage.read.snapshot_reader import SnapshotReader, read_deletes


@dataclass(frozen=True)
class FileSplit:
    """One data file of a snapshot with its delete files, which can be read without the others."""

    file: DataFile
    # The address of the file's first row.
    start: int
    deletes: tuple[str, ...]
    # The file's deletes in another snapshot, if the rows that both hold are to be left out.
    deletes_elsewhere: tuple[str, ...] | None = None

    @property
    def size(self) -> int:
        """The size of the data file in bytes."""
        return self.file.file_size_in_bytes

    def live(self, files: TableFiles) -> Mask:
        """Flag the file's rows that belong to this split.

        Those are not deleted and, if `deletes_elsewhere` is set, not held by the other snapshot.
        """
        live = self._undeleted(self.deletes, files)
        if self.deletes_elsewhere is not None:
            live &= ~self._undeleted(self.deletes_elsewhere, files)
        return live

    def _undeleted(self, locations: Sequence[str], files: TableFiles) -> Mask:
        """Flag the file's rows that none of these delete files removes."""
        live = np.ones(self.file.record_count, bool)
        for deletes in (read_deletes(location, files) for location in locations):
            own = deletes["pos"].filter(pc.equal(deletes["file_path"], self.file.file_path))
            live[own.to_numpy()] = False
        return live


def splits_of(reader: SnapshotReader) -> list[FileSplit]:
    """Split a snapshot into one split for each data file, in the order of `reader.files`."""
    return [
        FileSplit(file.entry.data_file, start, reader.deletes_covering(file))
        for file, start in zip(reader.files, reader.starts.tolist(), strict=False)
    ]


def unshared(own: Sequence[FileSplit], other: Sequence[FileSplit]) -> list[FileSplit]:
    """Narrow one snapshot's splits to the rows that `other` lacks in that file and position."""
    theirs = {split.file.file_path: split.deletes for split in other}
    return [
        replace(split, deletes_elsewhere=deletes)
        for split in own
        if (deletes := theirs.get(split.file.file_path)) is None
        or not set(deletes) <= set(split.deletes)
    ]


def read_split(split: FileSplit, head: Head, workspace: Workspace) -> tuple[Rows, Indices]:
    """Read a split's live rows in the head's columns, and return them with their addresses."""
    assert head.table is not None and head.schema is not None, "a split is part of a table"
    live = np.flatnonzero(split.live(head.table.files))
    rows = scan([split.file], np.ones(1, bool), head.columns, head.schema, head.table, workspace)
    return (rows if len(live) == len(rows) else rows.pick(live)), split.start + live
