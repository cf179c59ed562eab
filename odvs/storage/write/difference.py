"""Writing a version as its difference from its parent: data files, delete files and row order."""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from pyiceberg.manifest import DataFile
from pyiceberg.typedef import Record

from odvs.columnar.indices import NONE, Indices, Mask, run_starts, starts_of, stretch_of
from odvs.columnar.rows import Rows
from odvs.columnar.sorting import column_ranks, combined_ranks, sort_order
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.ingest_options import Codec
from odvs.progress import Advance
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.adoption import copies_on_write
from odvs.storage.metadata.commit_metadata import OrderLayer
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.read.row_order import Runs, write_order
from odvs.storage.read.snapshot_reader import LiveFile, SnapshotReader
from odvs.storage.write.foreign_layout import apply_transforms, sort_ranks
from odvs.storage.write.parquet import write_data_file, write_delete_file

_FILE_ROWS = 1 << 20
_FILE_BYTES = 160 << 20
MAX_PARTITIONS = 50_000
MAX_DELETE_FILES = 4
MAX_SMALL_FILES = 24
_SMALL_BYTES = 4 << 20


@dataclass(frozen=True)
class NewRows:
    """A new version's rows in their final order, with where each comes from.

    Each array has one entry for each row.
    """

    rows: Rows
    # The place in the parent of a stored row that can stand for this one, or NONE.
    parent_place: Indices
    # The row's number in the delivery, or NONE if it comes from the parent.
    delivered: Indices
    # Rows of one partition have one number and stand together.
    partition: Indices | None = None
    partition_values: Rows | None = None


@dataclass(frozen=True)
class RowEdit:
    """A new version described as runs of its parent's rows, and the rows that are new.

    Unlike NewRows it needs no array with an entry for each row, so a small change to a large table
    is cheap.
    """

    # Each row's place in the parent. One that is not stored has a number past the parent's end.
    places: Runs
    # Given places in the new version, this returns NewRows that has those rows, and their indices
    # there.
    find: Callable[[Indices], tuple[NewRows, Indices]]

    @classmethod
    def of(cls, new: NewRows, parent_rows: int) -> "RowEdit":
        """Describe a version's complete rows as an edit of a parent with `parent_rows` rows."""
        places = np.arange(parent_rows, parent_rows + len(new.rows))
        np.copyto(places, new.parent_place, where=new.parent_place != NONE)
        return cls(Runs.of(places), lambda rows: (new, rows))


@dataclass(frozen=True)
class FileChanges:
    """The files that a commit adds and removes, and the layers of its row order."""

    added: list[DataFile]
    removed: set[str]
    order: tuple[OrderLayer, ...]


class DifferenceWriter:
    """A writer of the files by which a new version differs from its parent.

    It lasts for all attempts at one commit, so that a retry can reuse its data files.
    """

    def __init__(self, new_files: NewFiles, workspace: Workspace) -> None:
        self._new_files, self._workspace = new_files, workspace
        self._reusable: dict[str, DataFile] = {}

    def write(
        self,
        new: NewRows | RowEdit,
        parent: SnapshotReader | None,
        layout: TableLayout,
        codec: Codec,
    ) -> FileChanges:
        """Write the data files, delete files and row order that turn `parent` into `new`.

        The remaining rows of files that `files_to_drop` picks are written again too.
        """
        stem, files = uuid.uuid4().hex[:20], parent.files if parent else []
        old = parent.order if parent else Runs.between([], [])
        starts = starts_of([file.rows for file in files])
        edit = new if isinstance(new, RowEdit) else RowEdit.of(new, len(old))
        # The rows that are not stored stand in a file after the last.
        unstored = Runs.between([starts[-1]], [starts[-1] + edit.places.stop.max(initial=0)])
        runs = (old + unstored).take(edit.places).cut_at(starts)
        file_of = stretch_of(starts, runs.start)
        dropped, deletes, removed = np.zeros(0, bool), list[DataFile](), set[str]()
        if parent is not None:
            live = np.bincount(file_of, runs.length, len(files) + 1)[:-1].astype(np.int64)
            dropped = files_to_drop(parent, live, layout)
            going = old.take(edit.places.missing(len(old)))
            deletes, removed = self._write_deletes(
                parent, going, runs, dropped, layout, codec, stem
            )
        sizes = {
            file.name: file.rows for file, gone in zip(files, dropped, strict=True) if not gone
        }
        fresh = np.append(dropped, True)[file_of]
        address = runs.start - starts_of(np.diff(starts) * dropped)[file_of]
        address[fresh] = sum(sizes.values()) + runs.only(fresh).places
        unwritten = Runs(runs.places, runs.length).only(fresh).numbers()
        data, file_order = self.write_rows(*edit.find(unwritten), layout, codec, stem)
        runs, kept = Runs(address, runs.length), sum(sizes.values())
        if file_order is not None:
            runs = (Runs.between([0], [kept]) + Runs.of(kept + np.argsort(file_order))).take(runs)
            fresh = runs.start >= kept
        sizes |= {self._relative_path(file): file.record_count for file in data}
        order = write_order(
            runs,
            sizes,
            f"metadata/{stem}-order.parquet",
            self._new_files,
            parent.snapshot.layers if parent else (),
            np.where(fresh, NONE, edit.places.at(runs.places)),
        )
        return FileChanges(data + deletes, removed, order)

    def _write_deletes(
        self,
        parent: SnapshotReader,
        going: Runs,
        staying: Runs,
        dropped: Mask,
        layout: TableLayout,
        codec: Codec,
        stem: str,
    ) -> tuple[list[DataFile], set[str]]:
        """Write delete files for the rows `going`, and return them with the locations to remove.

        Those are the dropped data files, and the delete files that are merged or no longer needed.
        """
        newly_dead = _positions_by_file(going, parent.starts)
        dead = cache(lambda: _positions_by_file(staying.missing(parent.starts[-1]), parent.starts))
        written, removed = [], set(parent.dangling)
        for at, file in enumerate(parent.files):
            data = file.entry.data_file
            superseded = {entry.data_file.file_path for entry in file.deletes}
            if dropped[at]:
                removed |= superseded | {data.file_path}
            elif at in newly_dead:
                merge = len(file.deletes) >= MAX_DELETE_FILES
                removed |= superseded if merge else set()
                positions = (dead() if merge else newly_dead)[at].numbers()
                path = layout.data_path(f"{stem}-{at:05}-deletes.parquet", self._new_files.files)
                written.append(write_delete_file(data, positions, codec, path, self._new_files))
        return written, removed

    def write_rows(
        self, new: NewRows, fresh: Indices, layout: TableLayout, codec: Codec, stem: str
    ) -> tuple[list[DataFile], Indices | None]:
        """Write the rows of `new` at the indices `fresh` into data files, split by partition.

        Returns the files and, if the table's own layout rearranged the rows, the order in which the
        files hold them. A file from the previous attempt is reused if it has the same rows.
        """
        earlier, self._reusable, file_order = self._reusable, {}, None
        partitioned_by = len(new.partition_values.names) if new.partition_values is not None else 0
        if len(fresh) and (layout.has_other_order or len(layout.spec.fields) > partitioned_by):
            new, file_order = self._arrange_for_table(new, fresh, layout)
            fresh = file_order
        layout_key = (
            f"{layout.schema.as_struct()} {layout.spec!r} {layout.sort_order!r} {codec}".encode()
        )

        def write(task: tuple[int, tuple[Indices, Record]], advance: Advance) -> DataFile:
            """Write one data file, or reuse the previous attempt's file with the same rows."""
            number, (rows, partition) = task
            delivered = new.delivered[rows]
            identity = hashlib.sha256(layout_key + delivered.tobytes()).hexdigest()
            file = earlier.get(identity) or write_data_file(
                new.rows.pick(rows),
                layout,
                codec,
                f"{stem}-{number:05}.parquet",
                self._new_files,
                advance,
                partition=partition,
                spec_id=layout.spec.spec_id,
                sort_order_id=layout.sort_order.order_id or None,
            )
            if (delivered != NONE).all():
                self._reusable[identity] = file
            return file

        with self._workspace.track("Writing", len(fresh)) as advance:
            tasks = enumerate(_split_into_files(new, fresh))
            return list(in_parallel(lambda task: write(task, advance), tasks)), file_order

    def _arrange_for_table(
        self, new: NewRows, fresh: Indices, layout: TableLayout
    ) -> tuple[NewRows, Indices]:
        """Partition and sort the `fresh` rows as the table's own spec and sort order ask.

        Returns those rows with their partitions, and the order in which to write them.
        """
        rows, spec, count = new.rows.pick(fresh), layout.spec.fields, len(fresh)
        values = apply_transforms(rows, spec, layout.schema, self._workspace) if spec else None
        partition = combined_ranks(
            () if values is None else column_ranks(values, values.names), count
        )
        ranks = sort_ranks(rows, layout.sort_order.fields, layout.schema, self._workspace)
        placed = NewRows(rows, new.parent_place[fresh], new.delivered[fresh], partition, values)
        return placed, sort_order([partition, *ranks], count)

    def _relative_path(self, file: DataFile) -> str:
        return self._new_files.files.relative(file.file_path)


def reuse_files(head: SnapshotReader, old: SnapshotReader, new_files: NewFiles) -> FileChanges:
    """Build the difference that gives `head` the rows and order of `old`, from existing files.

    No row is written.
    """
    present, wanted = (
        {e.data_file.file_path: e.data_file for _, entries in side.manifests for e in entries}
        for side in (head, old)
    )
    returning = [file for file in old.files if file.entry.data_file.file_path not in present]
    # A delete file applies only to data as old as itself, and a file that returns counts as new.
    settled = {
        entry.data_file.file_path
        for file in old.files
        if file.entry.data_file.file_path in present
        for entry in (file.entry, *file.deletes)
    }
    staying = {path for path in wanted.keys() & present.keys() if not returning or path in settled}
    added = [file for path, file in wanted.items() if path not in staying]
    # Reading the order shows whether its layers are there.
    runs, order = old.order, old.snapshot.layers
    if not order:
        path = f"metadata/{uuid.uuid4().hex[:20]}-order.parquet"
        order = write_order(runs, old.sizes, path, new_files)
    return FileChanges(added, present.keys() - staying, order)


def files_to_drop(parent: SnapshotReader, live_rows: Indices, layout: TableLayout) -> Mask:
    """Flag the parent's data files that a commit removes, writing their live rows again.

    Those are the ones due for compaction, those whose partition column is gone and, under
    copy-on-write, all that have deleted rows.
    """
    # A partition whose column is gone could no longer be written to a manifest.
    orphaned = [not layout.can_bind(file.entry.data_file.spec_id) for file in parent.files]
    dropped = files_to_rewrite(parent.files, live_rows) | np.array(orphaned, bool)
    if copies_on_write(layout.properties):
        dropped |= live_rows < np.diff(parent.starts)
    return dropped


def files_to_rewrite(files: Sequence[LiveFile], live_rows: Indices) -> Mask:
    """Flag the data files that are due for compaction.

    Those are files that are mostly deleted, and the smallest of a partition that has many small
    ones.
    """
    rewrite = 2 * live_rows < np.array([file.rows for file in files], np.int64)
    small: dict[tuple[int, str], list[int]] = defaultdict(list)
    for at, file in enumerate(files):
        data = file.entry.data_file
        if not rewrite[at] and data.file_size_in_bytes < _SMALL_BYTES:
            small[data.spec_id, repr(data.partition)].append(at)
    for pile in small.values():
        if len(pile) >= MAX_SMALL_FILES:
            pile.sort(key=lambda at: live_rows[at])
            # A file joins only if that at least doubles its size, so few rows move twice.
            taken = MAX_SMALL_FILES // 2
            while taken < len(pile) and live_rows[pile[taken]] <= live_rows[pile[:taken]].sum():
                taken += 1
            rewrite[pile[:taken]] = True
    return rewrite


def refuse_too_many_partitions(count: int) -> None:
    """Refuse a commit that would write more than MAX_PARTITIONS partitions."""
    if count > MAX_PARTITIONS:
        raise InputError(
            f"The rows fall into {count:,} partitions; one commit writes at most "
            f"{MAX_PARTITIONS:,}.",
            "Partition more coarsely, as with month(column) or bucket(16, column).",
        )


def rows_per_file(rows: Rows) -> int:
    """Return how many rows like these go into one data file, by their number and size."""
    return max(1, min(_FILE_ROWS, int(_FILE_BYTES / max(rows.row_bytes, 1))))


def _positions_by_file(addresses: Runs, starts: Indices) -> dict[int, Runs]:
    """Split addresses into ascending positions within each file, by the file's index."""
    parts = addresses.cut_at(starts)
    ascending = np.argsort(parts.start, kind="stable")
    start, length = parts.start[ascending], parts.length[ascending]
    return {
        at: Runs(start[first:end] - starts[at], length[first:end])
        for at, (first, end) in enumerate(pairwise(np.searchsorted(start, starts)))
        if first < end
    }


def _split_into_files(new: NewRows, fresh: Indices) -> Sequence[tuple[Indices, Record]]:
    """Divide the rows to be written into data files, each with its rows and its partition."""
    if not len(fresh):
        return []
    firsts, partitions = np.zeros(1, np.int64), [Record()]
    if new.partition is not None and new.partition_values is not None:
        firsts = np.flatnonzero(run_starts(new.partition[fresh]))
        refuse_too_many_partitions(len(firsts))
        values = new.partition_values.pick(fresh[firsts]).block(0, len(firsts))
        partitions = [Record(*row.values()) for row in values.to_pylist()]
    max_rows = rows_per_file(new.rows)
    return [
        (rows, partition)
        for (start, stop), partition in zip(
            pairwise([*firsts, len(fresh)]), partitions, strict=True
        )
        for rows in np.array_split(fresh[start:stop], -((start - stop) // max_rows))
    ]
