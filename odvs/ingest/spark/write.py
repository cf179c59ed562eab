"""Writing a commit's files on Spark: executors store them, and tell the driver their names."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import NONE, Indices, Mask, stretch_of
from odvs.columnar.sorting import column_ranks, combined_ranks
from odvs.columnar.workspace import Workspace
from odvs.engines.spark.blocks import ORDER, Block, gather_blocks
from odvs.engines.spark.scan import group_by_size
from odvs.errors import OdvsError, storage_errors
from odvs.ingest.job import Job
from odvs.ingest.row_order import sort_rows
from odvs.ingest.spark.batch import rows_of
from odvs.ingest.spark.compare import ADDRESS, DEAD, VERSION, SparkCandidate
from odvs.ingest_options import Codec
from odvs.storage.files.table_files import NewFiles, TableFiles
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import PartitionColumn, partition_values
from odvs.storage.read.splits import FileSplit, splits_of
from odvs.storage.write.difference import (
    MAX_DELETE_FILES,
    DifferenceWriter,
    FileChanges,
    NewRows,
    files_to_drop,
    refuse_too_many_partitions,
    rows_per_file,
)
from odvs.storage.write.parquet import write_delete_file

# The driver plans by counts for each partition and each of at most this many stretches of rows.
_MAX_STRETCHES = 1024
_STRETCHES_PER_FILE = 8

# A bin of rows: a partition's values, and then the number of a stretch of the row order.
_RowBin = tuple[Any, ...]
_Write = Callable[[int, Iterable[Block], Workspace, NewFiles], list[Any]]


@dataclass(frozen=True)
class _Written:
    """What one write task reports: its files, their hashes, and its error if it failed."""

    files: list[Any]
    hashes: dict[str, str]
    failure: OdvsError | None = None


def writer(
    job: Job, new_files: NewFiles
) -> Callable[[SparkCandidate, TableLayout, Codec], FileChanges]:
    """Make the function that writes a Spark candidate's data and delete files."""
    return partial(_write, new_files)


def _write(
    new_files: NewFiles, candidate: SparkCandidate, layout: TableLayout, codec: Codec
) -> FileChanges:
    """Write the data and delete files that turn the head into the candidate.

    No row order is stored. Files are named so that their rows read in the order delivered.
    """
    parent, stem = candidate.parent, uuid.uuid4().hex[:20]
    dropped, starts, removed = np.zeros(0, bool), np.zeros(1, np.int64), set()
    deletes: dict[int, tuple[FileSplit, bool]] = {}
    if parent is not None:
        dropped, starts = files_to_drop(parent, candidate.staying, layout), parent.starts
        removed = set(parent.dangling)
        for at, (file, share) in enumerate(zip(parent.files, splits_of(parent), strict=True)):
            merge = len(file.deletes) >= MAX_DELETE_FILES
            if not dropped[at] and candidate.going[at]:
                deletes[at] = share, merge
            if dropped[at] or (merge and at in deletes):
                removed |= {entry.data_file.file_path for entry in file.deletes}
            removed |= {file.entry.data_file.file_path} if dropped[at] else set()
    added, layout = [], replace(layout, metadata=None)
    if candidate.rows > candidate.staying[~dropped].sum():
        fresh = candidate.kept.blocks(VERSION).map(partial(_rows_to_write, starts, dropped))
        fresh = fresh.filter(bool)
        added += _run(
            new_files, candidate, *_plan_data_files(candidate, fresh, layout, codec, stem)
        )
    if deletes:
        added += _run(
            new_files,
            candidate,
            *_plan_delete_files(candidate, deletes, starts, layout, codec, stem),
        )
    return FileChanges(added, removed, ())


def _rows_to_write(starts: Indices, dropped: Mask, block: Block) -> Block:
    """Keep a block's rows that must be written: new ones, and those whose file is dropped."""
    addresses = block.tags[ADDRESS]
    stored = np.flatnonzero(addresses != NONE)
    if not len(stored):
        return block
    wanted = np.ones(len(block), bool)
    wanted[stored] = dropped[stretch_of(starts, addresses[stored])]
    return block.take(np.flatnonzero(wanted))


def _plan_data_files(
    candidate: SparkCandidate, fresh: Any, layout: TableLayout, codec: Codec, stem: str
) -> tuple[Any, _Write]:
    """Plan the new data files: returns the rows shuffled into tasks, and each task's writer."""
    cluster, schema, by = candidate.kept.cluster, candidate.schema, candidate.partition_by
    version = candidate.kept.rows(schema, VERSION)
    max_rows = min(
        rows_per_file(version), max(1, int(cluster.task_bytes / max(version.row_bytes, 1)))
    )
    span = candidate.first_delivered + candidate.rows
    bins_of = partial(_bins, by, max(max_rows // _STRETCHES_PER_FILE, span // _MAX_STRETCHES, 1))

    def count(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Counter[_RowBin]]:
        counts: Counter[_RowBin] = Counter()
        for bins, numbers in (bins_of(block, workspace) for block in blocks):
            counts.update(dict(zip(bins, np.bincount(numbers).tolist(), strict=True)))
        yield counts

    counts: Counter[_RowBin] = Counter()
    for share in cluster.collect(fresh, count):
        counts.update(share)
    refuse_too_many_partitions(len({row_bin[:-1] for row_bin in counts}))
    ordered = sorted(counts, key=lambda row_bin: [(value is not None, value) for value in row_bin])
    groups = group_by_size(ordered, [counts[row_bin] for row_bin in ordered], max_rows)
    task_of = {row_bin: task for task, group in enumerate(groups) for row_bin in group}

    def route(block: Block, workspace: Workspace) -> Indices:
        bins, numbers = bins_of(block, workspace)
        return np.array([task_of[row_bin] for row_bin in bins], np.int64)[numbers]

    def write(task: int, blocks: Iterable[Block], workspace: Workspace, files: NewFiles) -> Any:
        (own,) = gather_blocks(blocks, {VERSION: schema}, workspace)
        every, unknown = np.arange(len(own.rows)), np.full(len(own.rows), NONE)
        new = sort_rows(NewRows(own.rows, unknown, unknown), by, layout.sort_by, workspace)
        name = f"{stem}-{task:06}-{_random_suffix()}"
        return DifferenceWriter(files, workspace).write_rows(new, every, layout, codec, name)[0]

    return cluster.exchange(len(groups), (fresh, route)), write


def _bins(
    by: Sequence[PartitionColumn], stride: int, block: Block, workspace: Workspace
) -> tuple[list[_RowBin], Indices]:
    """List the bins that a block's rows fall in, and which of them each row is in."""
    values = (
        partition_values(rows_of(block.cells), by, workspace).block(0, len(block)) if by else None
    )
    arrays = [
        *(values.columns if values is not None else ()),
        pa.array(block.tags[ORDER] // stride),
    ]
    keys = pa.record_batch(arrays, names=list(map(str, range(len(arrays)))))
    ranks = combined_ranks(column_ranks(rows_of(keys), keys.schema.names), len(block))
    _, firsts, numbers = np.unique(ranks, return_index=True, return_inverse=True)
    return list(zip(*(a.to_pylist() for a in keys.take(firsts).columns), strict=True)), numbers


def _plan_delete_files(
    candidate: SparkCandidate,
    wanted: dict[int, tuple[FileSplit, bool]],
    starts: Indices,
    layout: TableLayout,
    codec: Codec,
    stem: str,
) -> tuple[Any, _Write]:
    """Plan the delete files: returns the removed rows shuffled into tasks, and each task's writer.

    `wanted` has each data file that loses rows, and whether its delete files are merged.
    """
    cluster = candidate.kept.cluster
    tasks = min(
        len(wanted),
        max(cluster.context.defaultParallelism, cluster.tasks_for(8 * candidate.going.sum())),
    )

    def write(_: int, blocks: Iterable[Block], __: Workspace, files: NewFiles) -> Any:
        dead = np.sort(np.concatenate([starts[:0], *(block.tags[ORDER] for block in blocks)]))
        written, bounds = [], pairwise(np.searchsorted(dead, starts).tolist())
        for at, (low, high) in enumerate(bounds):
            if at in wanted and low < high:
                share, merge = wanted[at]
                path = layout.data_path(
                    f"{stem}-{at:05}-{_random_suffix()}-deletes.parquet", files.files
                )
                positions = dead[low:high] - share.start
                if merge:
                    positions = np.union1d(positions, np.flatnonzero(~share.live(files.files)))
                written.append(write_delete_file(share.file, positions, codec, path, files))
        return written

    def route(block: Block, _: Workspace) -> Indices:
        return stretch_of(starts, block.tags[ORDER]) % tasks

    return cluster.exchange(tasks, (candidate.kept.blocks(DEAD), route)), write


def _run(new_files: NewFiles, candidate: SparkCandidate, blocks: Any, write: _Write) -> list[Any]:
    """Run `write` in a task for each partition of `blocks`, and return the files written.

    A task that fails still names its files, so that the driver can remove them all.
    """
    files: TableFiles = new_files.files

    def run(task: int, items: Iterable[Block], workspace: Workspace) -> Iterator[_Written]:
        own = NewFiles(files)
        try:
            with storage_errors():
                done = _Written(write(task, items, workspace, own), own.hashes)
        except OdvsError as error:
            done = _Written([], own.hashes, error)
        yield done

    results: list[_Written] = candidate.kept.cluster.collect(blocks, run)
    for result in results:
        new_files.hashes |= result.hashes
    if failure := next((result.failure for result in results if result.failure), None):
        raise failure
    return [file for result in results for file in result.files]


def _random_suffix() -> str:
    """Make a random suffix for a file's name, because Spark may run a task twice.

    The files of the run that it discards are orphan files.
    """
    return uuid.uuid4().hex[:6]
