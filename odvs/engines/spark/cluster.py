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
from odvs.columnar.workspace import Computed, Workspace
from odvs.engines.local.matching import fast_hash
from odvs.engines.spark.blocks import ORDER, Block
from odvs.engines.spark.failures import WorkerLostError, carried_to_driver, spark_errors
from odvs.engines.spark.session import spark_context
from odvs.settings import Settings

if TYPE_CHECKING:
    from pyspark import RDD

# Takes the number of the task, its items and a place to spill to. Yields blocks and notes.
Task = Callable[[int, Iterable[Any], Workspace], Iterable[Any]]
# The task that each row of a block goes to.
Route = Callable[[Block, Workspace], Indices]
_MAX_TASK_MEMORY = 1 << 30
# Less than this is not worth a second core.
_MIN_TASK_BYTES = 8 << 20
# py4j cannot be called from a finalizer, which may run in the middle of another call.
_released: list["RDD[Any]"] = []


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.context = spark_context(settings)
        self._memory = min(int(settings.memory_limit), _MAX_TASK_MEMORY)
        self.task_bytes = self._memory // 8
        self.block_bytes = self._memory // 32
        while _released:
            with suppress(Exception):  # Its context may have been stopped.
                _released.pop().unpersist()

    def tasks_for(self, size: float) -> int:
        busy = min(self.context.defaultParallelism, int(size // _MIN_TASK_BYTES))
        return max(1, busy, int(-(-size // self.task_bytes)))

    def spread(self, items: Sequence[Any]) -> "RDD[Any]":
        """A task for each item."""
        return self.context.parallelize(items, max(len(items), 1))

    def apply(self, items: "RDD[Any]", task: Task) -> "RDD[Any]":
        return items.mapPartitionsWithIndex(partial(_run, task, self._memory))

    def exchange(self, tasks: int, *sides: tuple["RDD[Any]", Route]) -> "RDD[Any]":
        """The blocks of all sides, with each row in the task that its side's route names."""
        routed = [self.apply(blocks, partial(_routed, route)) for blocks, route in sides]
        # A union costs a Python process of its own.
        together = self.context.union(routed) if len(routed) > 1 else routed[0]
        return together.partitionBy(tasks, int).values()

    def collect(self, items: "RDD[Any]", task: Task, of_statement: bool = False) -> list[Any]:
        """Run a task that yields only notes."""
        return self.run_job(lambda: self.apply(items, task).collect(), of_statement)

    def run_job(self, job: Callable[[], list[Any]], of_statement: bool = False) -> list[Any]:
        """A cluster tries a failed task again. Local Spark does not, so a lost worker is met here.

        Its `local[*,4]` would also repeat every task that fails on wrong input.
        """
        if str(self.context.master).startswith("local"):
            with suppress(WorkerLostError), spark_errors(of_statement):
                return job()
        with spark_errors(of_statement):
            return job()

    def keep(self, items: "RDD[Any]", task: Task, of_statement: bool = False) -> "PersistedBlocks":
        """Run a task. Its blocks stay on the executors' disks, and its notes come back."""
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
    def __init__(self, cluster: Cluster, output: "RDD[Any]") -> None:
        self.cluster, self._output = cluster, output
        self.notes: list[Any] = []
        self.held: list[BlockInfo] = []
        self._dealt: RDD[Any] | None = None

    @property
    def size(self) -> int:
        return sum(block.size for block in self.held)

    def blocks(self, kind: object = None) -> "RDD[Any]":
        return self._output.filter(lambda item: _is_block(item) and item.kind == kind)

    def mapped(self, change: Callable[[Block], Block]) -> "PersistedBlocks":
        """A view in which each block is changed as it is read. It lasts as long as this does."""
        view = PersistedBlocks(
            self.cluster, self._output.map(lambda i: change(i) if _is_block(i) else i)
        )
        view.held = self.held
        return view

    def evenly(self) -> "RDD[Any]":
        """Its blocks of every kind, dealt out afresh if few tasks made them."""
        if self._dealt is None:
            self._dealt, tasks = self._output.filter(_is_block), self.cluster.tasks_for(self.size)
            if tasks >= 2 * self._output.getNumPartitions():
                numbered = self._dealt.mapPartitionsWithIndex(_numbered)
                self._dealt = numbered.partitionBy(tasks, int).values()
        return self._dealt

    def rows(self, schema: pa.Schema, kind: object = None) -> Rows:
        """For the driver, which fetches a block only when it looks at one of its rows."""
        held = [block for block in self.held if block.kind == kind and block.rows]
        lock, cached = threading.Lock(), lru_cache(2)(self.fetch)

        def column(block: BlockInfo, at: int) -> pa.Array:
            with lock:
                return cached(block).cells.column(at)

        pieces = (
            tuple(Computed(partial(column, b, at)) for b in held) for at in range(len(schema))
        )
        sizes = tuple(block.rows for block in held)
        return Rows(schema, tuple(pieces), sizes, sum(b.size for b in held) / max(sum(sizes), 1))

    def fetch(self, held: BlockInfo, most_rows: int | None = None) -> Block:
        pick, cluster = partial(_picked, held.index, most_rows), self.cluster
        (block,) = cluster.run_job(lambda: cluster.context.runJob(self._output, pick, [held.task]))
        found: Block = block
        return found


def by_values(tasks: int, values: Callable[[pa.RecordBatch], Sequence[pa.Array]]) -> Route:
    """Rows with equal values meet. With no column to go by, no row needs to meet another."""

    def route(block: Block, _: Workspace) -> Indices:
        if tasks == 1 or not (columns := list(values(block.cells))):
            return block.tags[ORDER] % tasks
        hashes = fast_hash(pa.record_batch(columns, names=list(map(str, range(len(columns))))))
        # The low bits, since the high ones tell rows apart within a task.
        targets: Indices = (hashes.to_numpy() % np.uint64(tasks)).astype(np.int64)
        return targets

    return route


def _run(task: Task, memory: int, number: int, items: Iterable[Any]) -> Iterator[Any]:
    scratch = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or tempfile.gettempdir()
    with carried_to_driver():
        yield from task(number, items, Workspace(Path(scratch), memory))


def _routed(route: Route, _: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
    for block in filter(len, blocks):
        yield from block.split(route(block, workspace))


def _listed(task: int, items: Iterable[Any], _: Workspace) -> Iterator[Any]:
    for index, item in enumerate(items):
        yield (
            BlockInfo(task, index, item.kind, len(item), len(item.payload))
            if _is_block(item)
            else item
        )


def _numbered(task: int, blocks: Iterable[Block]) -> Iterator[tuple[int, Block]]:
    return enumerate(blocks, task)


def _is_block(item: object) -> bool:
    return isinstance(item, Block)


def _picked(index: int, most_rows: int | None, items: Iterable[Block]) -> list[Block]:
    # To the end: Spark throws away a Python worker that leaves items unread.
    (block,) = [item for at, item in enumerate(items) if at == index]
    return [block if most_rows is None else block.take(np.arange(min(most_rows, len(block))))]
