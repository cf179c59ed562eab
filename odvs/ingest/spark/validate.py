"""Step 4 of ingest on Spark: tasks find the rows that break a rule, and the driver adds them up."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import NONE
from odvs.columnar.rows import Rows
from odvs.columnar.types import is_number
from odvs.columnar.workspace import Workspace
from odvs.contracts.failing_rows import (
    BoundColumns,
    Failures,
    LocalFailingRows,
    MarkFailing,
    place_of_stored,
)
from odvs.engines.spark.blocks import ORDER, Block, gather_blocks
from odvs.engines.spark.cluster import by_values
from odvs.engines.spark.scan import Scan, scan_shares
from odvs.ingest.job import Job
from odvs.ingest.spark.batch import LINE, SparkBatch
from odvs.ingest.spark.compare import VERSION, SparkCandidate
from odvs.sources.manifest import RowPositions
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import arrow_schema
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.read.splits import splits_of

Result = TypeVar("Result")

_PARENT = "parent"


class SparkFailingRows:
    """Finds the rows of a candidate on Spark that break a rule, as `FailingRows` describes."""

    def __init__(self, job: Job, batch: SparkBatch, candidate: SparkCandidate) -> None:
        self._sources, self._key, self._candidate = batch.report.sources, batch.rules.key, candidate
        self._workspace, self._cluster = job.workspace, candidate.kept.cluster
        self._blocks = candidate.kept.blocks(VERSION)
        self.schema: pa.Schema = candidate.schema

    def __len__(self) -> int:
        return self._candidate.rows

    def failing(self, columns: BoundColumns) -> list[Failures]:
        shares = self._ask(self._blocks, lambda rows, _: rows.failing(columns))
        return [Failures.total(found) for found in zip(*shares, strict=True)]

    def missing(self, name: str) -> Failures:
        return Failures.total(self._ask(self._blocks, lambda rows, _: rows.missing(name)))

    def repeats(self, name: str) -> Failures:
        return Failures.total(self._ask(self._by([name]), lambda rows, _: rows.repeats(name)))

    def breaking(self, columns: Sequence[str], find: MarkFailing, together: bool) -> Failures:
        blocks = self._by(columns) if together else self._blocks
        return Failures.total(
            self._ask(blocks, lambda rows, _: rows.breaking(columns, find, together))
        )

    def orphans(
        self, columns: Sequence[str], parent: Snapshot | None, references: Sequence[str]
    ) -> Failures:
        cluster, own_size, names = self._cluster, self._candidate.kept.size, list(references)
        scan, schema = Scan(self._blocks, own_size), self.schema
        if parent is not None:
            shares = splits_of(SnapshotReader(parent, self._workspace))
            scan = scan_shares(cluster, Head.at(parent), shares, None)
            schema = arrow_schema(parent.columns)
        keys = scan.blocks.map(lambda b: Block.of(b.cells.select(names), b.tags, _PARENT))
        kinds = pa.schema(map(schema.field, names))
        both = zip((self.schema.field(name).type for name in columns), kinds.types, strict=True)
        forms = [partial(_joinable, all(map(pa.types.is_integer, pair))) for pair in both]

        def values(own: Sequence[str], cells: pa.RecordBatch) -> list[pa.Array]:
            return [form(cells[name]) for form, name in zip(forms, own, strict=True)]

        tasks = cluster.tasks_for(own_size + scan.size)
        routes = (by_values(tasks, partial(values, own)) for own in (columns, names))
        met = cluster.exchange(tasks, *zip((self._blocks, keys), routes, strict=True))
        return Failures.total(self._ask(met, lambda rows, to: rows.orphans_of(columns, to), kinds))

    def values(self, columns: Sequence[str]) -> Rows:
        """Fetch these columns to the driver, a partition at a time, spilling to its disk."""
        names = list(columns)
        blocks = self._blocks.map(lambda block: Block.of(block.cells.select(names), block.tags))
        schemas = {None: pa.schema(map(self.schema.field, names))}
        (found,) = self._cluster.run_job(
            lambda: gather_blocks(blocks.toLocalIterator(), schemas, self._workspace)
        )
        rows: Rows = found.rows
        return rows

    def _by(self, columns: Sequence[str]) -> Any:
        """Shuffle the blocks so that rows with equal values in these columns are in one task."""
        if (tasks := self._blocks.getNumPartitions()) == 1:
            return self._blocks
        route = by_values(tasks, lambda cells: cells.select(list(columns)).columns)
        return self._cluster.exchange(tasks, (self._blocks, route))

    def _ask(
        self,
        blocks: Any,
        question: Callable[[LocalFailingRows, Rows], Result],
        parent: pa.Schema | None = None,
    ) -> list[Result]:
        """Call `question` on each task's rows, and collect the answers.

        Its second argument is the task's share of a foreign key's parent, whose schema is `parent`.
        """
        first, sources, key = self._candidate.first_delivered, self._sources, self._key
        schemas: dict[object, pa.Schema] = {VERSION: self.schema, _PARENT: parent or pa.schema([])}

        def run(_: int, items: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
            own, other = gather_blocks(items, schemas, workspace)
            order, lines = own.tags[ORDER], own.tags[LINE]

            def place_of(row: int) -> str:
                if lines[row] == NONE:
                    return place_of_stored(own.rows, row, key)
                number = order[row : row + 1] - first
                return RowPositions(number, lines[row : row + 1]).describe(int(number[0]), sources)

            yield question(LocalFailingRows(own.rows, place_of, workspace, order), other.rows)

        return self._cluster.collect(blocks, run)


def _joinable(both_integers: bool, values: pa.Array) -> pa.Array:
    """Cast numbers so that those that SQL holds equal go to one task, such as 1 and 1.0.

    That includes 0.0 and -0.0.
    """
    if both_integers:
        return values.cast(pa.int64())
    if not is_number(values.type):
        return values
    return pc.add(values.cast(pa.float64(), safe=False), 0.0).cast(pa.float32(), safe=False)
