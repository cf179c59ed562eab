"""Running ODVS's own code on Spark's executors, over blocks of Arrow.

Spark schedules the tasks, keeps their output and moves rows between them. Rows that must meet
are sent to one task by a hash, and the local engine's code then works on them there. So both
engines have one notion of equality, and the driver sees only counts and a few examples.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import ComputedPiece, Workspace
from odvs.engines.local.matching import fast_hash
from odvs.engines.spark.blocks import ORDER, Block
from odvs.engines.spark.failures import WorkerLostError, carried_to_driver, spark_errors
from odvs.engines.spark.session import spark_context
from odvs.settings import Settings

if TYPE_CHECKING:
    from pyspark import RDD

# A task takes its number, its items and a place to spill to. It yields blocks of rows, and notes:
# any other small values, which are for the driver.
Task = Callable[[int, Iterable[Any], Workspace], Iterable[Any]]
# The task that each row of a block goes to.
Route = Callable[[Block, Workspace], Indices]
_MAX_TASK_MEMORY = 1 << 30
# Less than this is not worth a second core.
_MIN_TASK_BYTES = 8 << 20
# py4j cannot be called from a finalizer, which may run in the middle of another call.
_released: list["RDD[Any]"] = []


class Cluster:
    """The driver's handle on Spark, which runs Python tasks over blocks of rows."""

    def __init__(self, settings: Settings) -> None:
        self.context = spark_context(settings)
        self._memory = min(int(settings.memory_limit), _MAX_TASK_MEMORY)
        self.task_bytes = self._memory // 8
        self.block_bytes = self._memory // 32
        while _released:
            with suppress(Exception):  # Its context may have been stopped.
                _released.pop().unpersist()

    def tasks_for(self, size: float) -> int:
        """Choose a number of tasks for this many bytes, so that each fits and cores are busy."""
        busy = min(self.context.defaultParallelism, int(size // _MIN_TASK_BYTES))
        return max(1, busy, int(-(-size // self.task_bytes)))

    def spread(self, items: Sequence[Any]) -> "RDD[Any]":
        """Distribute the items, one to each task."""
        return self.context.parallelize(items, max(len(items), 1))

    def apply(self, items: "RDD[Any]", task: Task) -> "RDD[Any]":
        """Add a task to run on each partition of the items. Nothing runs until it is collected."""
        return items.mapPartitionsWithIndex(partial(_run, task, self._memory))

    def exchange(self, tasks: int, *sides: tuple["RDD[Any]", Route]) -> "RDD[Any]":
        """Shuffle the blocks of all sides, sending each row to the task that its route names."""
        routed = [self.apply(blocks, partial(_routed, route)) for blocks, route in sides]
        # A union costs a Python process of its own.
        together = self.context.union(routed) if len(routed) > 1 else routed[0]
        return together.partitionBy(tasks, int).values()

    def collect(self, items: "RDD[Any]", task: Task, of_statement: bool = False) -> list[Any]:
        """Run a task that yields no blocks, and bring what it yields to the driver."""
        return self.run_job(lambda: self.apply(items, task).collect(), of_statement)

    def run_job(self, job: Callable[[], list[Any]], of_statement: bool = False) -> list[Any]:
        """Run a Spark job and translate its errors. In local mode, retry once for a lost worker.

        A cluster retries a failed task by itself. Local Spark's `local[*,4]` would too, but it
        would also repeat every task that fails on wrong input. `of_statement` says that the job
        runs a user's SQL, whose errors are wrong input.
        """
        if str(self.context.master).startswith("local"):
            with suppress(WorkerLostError), spark_errors(of_statement):
                return job()
        with spark_errors(of_statement):
            return job()

    def keep(self, items: "RDD[Any]", task: Task, of_statement: bool = False) -> "PersistedBlocks":
        """Run a task, keep its blocks on the executors' disks, and bring the rest to the driver."""
        from pyspark import StorageLevel

        output = self.apply(items, task).persist(StorageLevel.DISK_ONLY)
        kept = PersistedBlocks(self, output)
        weakref.finalize(kept, _released.append, output)
        for item in self.collect(output, _listed, of_statement):
            (kept.held if isinstance(item, BlockInfo) else kept.notes).append(item)
        return kept


@dataclass(frozen=True)
class BlockInfo:
    """What the driver knows of a block."""

    task: int
    index: int
    kind: object
    rows: int
    size: int


class PersistedBlocks:
    """A task's output, whose blocks stay on the executors' disks.

    On the driver, `held` describes each block, and `notes` has all else that the task yielded.
    """

    def __init__(self, cluster: Cluster, output: "RDD[Any]") -> None:
        self.cluster, self._output = cluster, output
        self.notes: list[Any] = []
        self.held: list[BlockInfo] = []
        self._dealt: RDD[Any] | None = None

    @property
    def size(self) -> int:
        """The bytes of all the blocks."""
        return sum(block.size for block in self.held)

    def blocks(self, kind: object = None) -> "RDD[Any]":
        """Return the blocks of one kind, for another task to read."""
        return self._output.filter(lambda item: _is_block(item) and item.kind == kind)

    def mapped(self, change: Callable[[Block], Block]) -> "PersistedBlocks":
        """Make a view in which each block is changed as it is read.

        It is valid only while this object lives.
        """
        view = PersistedBlocks(
            self.cluster, self._output.map(lambda i: change(i) if _is_block(i) else i)
        )
        view.held = self.held
        return view

    def evenly(self) -> "RDD[Any]":
        """Return the blocks of every kind, spread over more tasks if too few made them."""
        if self._dealt is None:
            self._dealt, tasks = self._output.filter(_is_block), self.cluster.tasks_for(self.size)
            if tasks >= 2 * self._output.getNumPartitions():
                numbered = self._dealt.mapPartitionsWithIndex(_numbered)
                self._dealt = numbered.partitionBy(tasks, int).values()
        return self._dealt

    def rows(self, schema: pa.Schema, kind: object = None) -> Rows:
        """Present the blocks of one kind as a table on the driver.

        A block is fetched only when one of its rows is looked at.
        """
        held = [block for block in self.held if block.kind == kind and block.rows]
        lock, cached = threading.Lock(), lru_cache(2)(self.fetch)

        def column(block: BlockInfo, at: int) -> pa.Array:
            with lock:
                return cached(block).cells.column(at)

        pieces = (
            tuple(ComputedPiece(partial(column, b, at)) for b in held) for at in range(len(schema))
        )
        sizes = tuple(block.rows for block in held)
        return Rows(schema, tuple(pieces), sizes, sum(b.size for b in held) / max(sum(sizes), 1))

    def fetch(self, held: BlockInfo, most_rows: int | None = None) -> Block:
        """Bring one block to the driver, or only its first `most_rows` rows."""
        pick, cluster = partial(_picked, held.index, most_rows), self.cluster
        (block,) = cluster.run_job(lambda: cluster.context.runJob(self._output, pick, [held.task]))
        found: Block = block
        return found


def by_values(tasks: int, values: Callable[[pa.RecordBatch], Sequence[pa.Array]]) -> Route:
    """Make a route that sends rows with equal `values` to the same task.

    With no column to go by, the rows are dealt out in turn.
    """

    def route(block: Block, _: Workspace) -> Indices:
        if tasks == 1 or not (columns := list(values(block.cells))):
            return block.tags[ORDER] % tasks
        hashes = fast_hash(pa.record_batch(columns, names=list(map(str, range(len(columns))))))
        # The low bits choose the task, since the high ones tell rows apart within a task.
        targets: Indices = (hashes.to_numpy() % np.uint64(tasks)).astype(np.int64)
        return targets

    return route


def _run(task: Task, memory: int, number: int, items: Iterable[Any]) -> Iterator[Any]:
    """Run a task on an executor, with a workspace on the executor's disk."""
    scratch = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or tempfile.gettempdir()
    with carried_to_driver():
        yield from task(number, items, Workspace(Path(scratch), memory))


def _routed(route: Route, _: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
    """Split each block by its route, and yield each part with the number of its task."""
    for block in filter(len, blocks):
        yield from block.split(route(block, workspace))


def _listed(task: int, items: Iterable[Any], _: Workspace) -> Iterator[Any]:
    """Yield a task's output with a `BlockInfo` in place of each block."""
    for index, item in enumerate(items):
        yield (
            BlockInfo(task, index, item.kind, len(item), len(item.payload))
            if _is_block(item)
            else item
        )


def _numbered(task: int, blocks: Iterable[Block]) -> Iterator[tuple[int, Block]]:
    """Number a task's blocks from the task's own number, so that they are dealt out in turn."""
    return enumerate(blocks, task)


def _is_block(item: object) -> bool:
    return isinstance(item, Block)


def _picked(index: int, most_rows: int | None, items: Iterable[Block]) -> list[Block]:
    """Pick one block from a task's output, cut to `most_rows` if that is given."""
    # All items are read, because Spark throws away a Python worker that leaves items unread.
    (block,) = [item for at, item in enumerate(items) if at == index]
    return [block if most_rows is None else block.take(np.arange(min(most_rows, len(block))))]
