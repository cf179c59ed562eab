"""The write on Spark: the executors store data and delete files, and tell the driver of them."""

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
from odvs.ingest.row_order import in_order
from odvs.ingest.spark.batch import rows_of
from odvs.ingest.spark.compare import ADDRESS, DEAD, VERSION, SparkCandidate
from odvs.ingest_options import Codec
from odvs.storage.files.table_files import NewFiles, TableFiles
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import PartitionColumn, partition_values
from odvs.storage.read.shares import Share, shares_of
from odvs.storage.write.difference import (
    MAX_DELETE_FILES,
    Difference,
    DifferenceWriter,
    NewRows,
    files_to_drop,
    refuse_too_many_partitions,
    rows_per_file,
)
from odvs.storage.write.parquet import write_delete_file

# The driver plans by counts for each partition and each of at most this many stretches of rows.
_MAX_STRETCHES = 1024
_STRETCHES_PER_FILE = 8

# A partition's values, and then a stretch.
_Cell = tuple[Any, ...]
_Write = Callable[[int, Iterable[Block], Workspace, NewFiles], list[Any]]


@dataclass(frozen=True)
class _Written:
    files: list[Any]
    hashes: dict[str, str]
    failure: OdvsError | None = None


def writer(
    job: Job, new_files: NewFiles
) -> Callable[[SparkCandidate, TableLayout, Codec], Difference]:
    return partial(_write, new_files)


def _write(
    new_files: NewFiles, candidate: SparkCandidate, shape: TableLayout, codec: Codec
) -> Difference:
    """No order is stored. Files are named so that their rows read in the order delivered."""
    parent, stem = candidate.parent, uuid.uuid4().hex[:20]
    dropped, starts, removed = np.zeros(0, bool), np.zeros(1, np.int64), set()
    deletes: dict[int, tuple[Share, bool]] = {}
    if parent is not None:
        dropped, starts = files_to_drop(parent, candidate.staying, shape), parent.starts
        removed = set(parent.dangling)
        for at, (file, share) in enumerate(zip(parent.files, shares_of(parent), strict=True)):
            merge = len(file.deletes) >= MAX_DELETE_FILES
            if not dropped[at] and candidate.going[at]:
                deletes[at] = share, merge
            if dropped[at] or (merge and at in deletes):
                removed |= {entry.data_file.file_path for entry in file.deletes}
            removed |= {file.entry.data_file.file_path} if dropped[at] else set()
    added, shape = [], replace(shape, metadata=None)
    if candidate.rows > candidate.staying[~dropped].sum():
        fresh = candidate.kept.blocks(VERSION).map(partial(_fresh, starts, dropped))
        fresh = fresh.filter(bool)
        added += _run(new_files, candidate, *_data(candidate, fresh, shape, codec, stem))
    if deletes:
        added += _run(
            new_files, candidate, *_deletes(candidate, deletes, starts, shape, codec, stem)
        )
    return Difference(added, removed, ())


def _fresh(starts: Indices, dropped: Mask, block: Block) -> Block:
    addresses = block.tags[ADDRESS]
    stored = np.flatnonzero(addresses != NONE)
    if not len(stored):
        return block
    wanted = np.ones(len(block), bool)
    wanted[stored] = dropped[stretch_of(starts, addresses[stored])]
    return block.take(np.flatnonzero(wanted))


def _data(
    candidate: SparkCandidate, fresh: Any, shape: TableLayout, codec: Codec, stem: str
) -> tuple[Any, _Write]:
    cluster, schema, by = candidate.kept.cluster, candidate.schema, candidate.partition_by
    version = candidate.kept.rows(schema, VERSION)
    most = min(rows_per_file(version), max(1, int(cluster.task_bytes / max(version.row_bytes, 1))))
    span = candidate.first_delivered + candidate.rows
    cells_of = partial(_cells, by, max(most // _STRETCHES_PER_FILE, span // _MAX_STRETCHES, 1))

    def count(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Counter[_Cell]]:
        counts: Counter[_Cell] = Counter()
        for cells, numbers in (cells_of(block, workspace) for block in blocks):
            counts.update(dict(zip(cells, np.bincount(numbers).tolist(), strict=True)))
        yield counts

    counts: Counter[_Cell] = Counter()
    for share in cluster.collect(fresh, count):
        counts.update(share)
    refuse_too_many_partitions(len({cell[:-1] for cell in counts}))
    ordered = sorted(counts, key=lambda cell: [(value is not None, value) for value in cell])
    groups = group_by_size(ordered, [counts[cell] for cell in ordered], most)
    task_of = {cell: task for task, group in enumerate(groups) for cell in group}

    def route(block: Block, workspace: Workspace) -> Indices:
        cells, numbers = cells_of(block, workspace)
        return np.array([task_of[cell] for cell in cells], np.int64)[numbers]

    def write(task: int, blocks: Iterable[Block], workspace: Workspace, files: NewFiles) -> Any:
        (own,) = gather_blocks(blocks, {VERSION: schema}, workspace)
        every, unknown = np.arange(len(own.rows)), np.full(len(own.rows), NONE)
        new = in_order(NewRows(own.rows, unknown, unknown), by, shape.sort_by, workspace)
        name = f"{stem}-{task:06}-{_attempt()}"
        return DifferenceWriter(files, workspace).write_rows(new, every, shape, codec, name)[0]

    return cluster.exchange(len(groups), (fresh, route)), write


def _cells(
    by: Sequence[PartitionColumn], stride: int, block: Block, workspace: Workspace
) -> tuple[list[_Cell], Indices]:
    """The block's cells, and which of them each row is in."""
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


def _deletes(
    candidate: SparkCandidate,
    wanted: dict[int, tuple[Share, bool]],
    starts: Indices,
    shape: TableLayout,
    codec: Codec,
    stem: str,
) -> tuple[Any, _Write]:
    """`wanted` has each data file that loses rows, and whether its delete files are merged."""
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
                path = shape.data_path(f"{stem}-{at:05}-{_attempt()}-deletes.parquet", files.files)
                positions = dead[low:high] - share.start
                if merge:
                    positions = np.union1d(positions, np.flatnonzero(~share.live(files.files)))
                written.append(write_delete_file(share.file, positions, codec, path, files))
        return written

    def route(block: Block, _: Workspace) -> Indices:
        return stretch_of(starts, block.tags[ORDER]) % tasks

    return cluster.exchange(tasks, (candidate.kept.blocks(DEAD), route)), write


def _run(new_files: NewFiles, candidate: SparkCandidate, blocks: Any, write: _Write) -> list[Any]:
    """A task that fails still names its files, so that the driver can take them all back."""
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


def _attempt() -> str:
    """Spark may run a task twice. The files of the run that it discards are orphans."""
    return uuid.uuid4().hex[:6]
