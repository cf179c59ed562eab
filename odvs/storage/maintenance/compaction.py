"""Compaction: rewriting a snapshot's small files and those with deleted rows, in the same order."""

import hashlib
import uuid
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from pyiceberg.manifest import DataFile, DataFileContent

from odvs.columnar.indices import Indices, starts_of
from odvs.columnar.rows import Rows
from odvs.columnar.sorting import combined_ranks
from odvs.columnar.threads import in_parallel
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.ingest_options import Codec
from odvs.progress import Advance
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.alterations import refuse_split_columns, whole_schema
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.table import MAIN
from odvs.storage.read.row_order import Runs, write_order
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.difference import FileChanges, rows_per_file
from odvs.storage.write.foreign_layout import sort_ranks
from odvs.storage.write.parquet import write_data_file


@dataclass(frozen=True)
class _NewFile:
    """A data file that the compaction is to write."""

    # The file's rows, by their positions in the version.
    places: Indices
    # A file of the same partition.
    beside: DataFile


def compaction_layout(old: SnapshotReader) -> TableLayout:
    """Return the layout for compacting a snapshot: its own, whatever the table's is by now.

    Raises InputError if another engine's changes leave no such layout to write with.
    """
    snapshot, head = old.snapshot, Head.at(old.snapshot)
    main = snapshot.table.branches.get(MAIN)
    if snapshot.id != main and whole_schema(snapshot).fields != snapshot.schema.fields:
        raise InputError(
            "Another engine made the branch's last snapshot, without the branch's own columns.",
            "Commit to the branch with odvs ingest first, or merge it.",
        )
    refuse_split_columns(snapshot)
    metadata, commit_metadata, rules = (
        snapshot.table.raw.metadata,
        snapshot.nearest_commit_metadata,
        head.rules,
    )
    spec = metadata.specs()[commit_metadata.spec_id] if commit_metadata else metadata.spec()
    layout = replace(TableLayout.of_earlier(head, head), schema=snapshot.schema, spec=spec)
    layout.refuse_unwritable()
    specs = {spec.spec_id, *(file.entry.data_file.spec_id for file in old.files)}
    ruled = {*rules.key, *rules.sort_columns} - {column.name for column in snapshot.columns}
    if ruled or not all(map(layout.can_bind, specs)):
        raise InputError(
            "Another engine has dropped a column of the dataset's key, sorting or partitioning.",
            "Commit with odvs ingest first, and give it new ones.",
        )
    return layout


class Compactor:
    """The writer of one compaction's files.

    It lasts for all attempts, so that a retry writes only what the winning commit has touched.
    """

    def __init__(self, new_files: NewFiles, workspace: Workspace) -> None:
        self._new_files, self._workspace = new_files, workspace
        self._reusable: dict[str, DataFile] = {}

    def write(self, old: SnapshotReader, layout: TableLayout, codec: Codec) -> FileChanges | None:
        """Write the compacted files and their row order, and return the change to commit.

        Returns None if there is nothing to gain.
        """
        rows, stem = old.rows(), uuid.uuid4().hex[:20]
        replaced, planned = _plan_files(old, rows_per_file(rows), self._file_order(rows, layout))
        # Every file with a deleted row is replaced, so no delete file is left with a use.
        removed = {
            entry.data_file.file_path
            for _, entries in old.manifests
            for entry in entries
            if entry.data_file.content != DataFileContent.DATA
        }
        removed |= {old.files[at].entry.data_file.file_path for at in replaced}
        if not removed:
            return None
        added = self._write_files(old, rows, planned, layout, codec, stem)
        gone = np.array([at in replaced for at in range(len(old.files))], bool)
        sizes = {file.name: file.rows for at, file in enumerate(old.files) if not gone[at]}
        addresses = (
            old.addresses - np.cumsum(np.diff(old.starts) * gone)[old.file_of(old.addresses)]
        )
        start = sum(sizes.values())
        for new, file in zip(planned, added, strict=True):
            addresses[new.places] = np.arange(start, start + file.record_count)
            sizes[self._new_files.files.relative(file.file_path)] = file.record_count
            start += file.record_count
        path = f"metadata/{stem}-order.parquet"
        order = write_order(Runs.of(addresses), sizes, path, self._new_files)
        return FileChanges(added, removed, order)

    def _file_order(self, rows: Rows, layout: TableLayout) -> Indices | None:
        """Rank the rows by a sort order that another engine has set, or return None without one.

        With None, the files keep the rows in the version's own order.
        """
        if not (layout.has_other_order and len(rows)):
            return None
        ranks = sort_ranks(rows, layout.sort_order.fields, layout.schema, self._workspace)
        return combined_ranks(ranks, len(rows))

    def _write_files(
        self,
        old: SnapshotReader,
        rows: Rows,
        new: list[_NewFile],
        layout: TableLayout,
        codec: Codec,
        stem: str,
    ) -> list[DataFile]:
        """Write the planned data files in parallel, reusing those of the previous attempt."""
        earlier, self._reusable = self._reusable, {}
        layout_text = f"{layout.schema!r} {layout.spec!r} {layout.sort_order!r} {codec}"

        def write(number: int, advance: Advance) -> DataFile:
            places, beside = new[number].places, new[number].beside
            identity = _reuse_key(old, old.addresses[places], layout_text)
            in_order = old.snapshot.summary is not None and beside.spec_id == layout.spec.spec_id
            is_sorted = in_order or layout.has_other_order
            self._reusable[identity] = earlier.get(identity) or write_data_file(
                rows.pick(places),
                layout,
                codec,
                f"{stem}-{number:05}.parquet",
                self._new_files,
                advance,
                partition=beside.partition,
                spec_id=beside.spec_id,
                sort_order_id=(is_sorted and layout.sort_order.order_id) or None,
            )
            return self._reusable[identity]

        with self._workspace.track("Compacting", sum(len(file.places) for file in new)) as advance:
            return list(in_parallel(lambda number: write(number, advance), range(len(new))))


def _plan_files(
    old: SnapshotReader, max_rows: int, ranks: Indices | None
) -> tuple[set[int], list[_NewFile]]:
    """Choose the files to replace, by their indexes in `old.files`, and plan those to write.

    A file is replaced if it has deleted or shuffled rows, or is small and can be joined with
    others. Each row keeps its partition.
    """
    file_of = old.file_of(old.addresses)
    starts = starts_of(np.bincount(file_of, minlength=len(old.files)))
    places = np.split(np.argsort(file_of, kind="stable"), starts[1:-1])
    untidy, partitions = set(), defaultdict(list)
    for at, file in enumerate(old.files):
        data = file.entry.data_file
        shuffled = ranks is None and (np.diff(old.addresses[places[at]]) < 0).any()
        if len(places[at]) < max(file.rows, 1) or shuffled:
            untidy.add(at)
        if at in untidy or file.rows < max_rows // 2:
            partitions[data.spec_id, repr(data.partition)].append(at)
    replaced, planned = set(), []
    for files in partitions.values():
        together = np.sort(np.concatenate([places[at] for at in files]))
        if ranks is not None:
            together = together[np.argsort(ranks[together], kind="stable")]
        count = -(-len(together) // max_rows)
        if count < len(files) or not untidy.isdisjoint(files):
            replaced.update(files)
            parts = np.array_split(together, count) if count else []
            planned += [_NewFile(part, old.files[files[0]].entry.data_file) for part in parts]
    return replaced, planned


def _reuse_key(old: SnapshotReader, addresses: Indices, layout_text: str) -> str:
    """Hash the stored rows and the layout that make up a new file, so that a retry can reuse it.

    The hash does not depend on which other files the snapshot has.
    """
    file_of = old.file_of(addresses)
    used, numbers = np.unique(file_of, return_inverse=True)
    names = [old.files[at].name for at in used]
    positions = addresses - old.starts[file_of]
    described = f"{layout_text} {names}".encode()
    return hashlib.sha256(described + numbers.tobytes() + positions.tobytes()).hexdigest()
