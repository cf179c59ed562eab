"""The batch whose rows are on Spark's executors, and helpers for the tasks that work on it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.rows import Rows
from odvs.columnar.workspace import MemoryPiece, Workspace
from odvs.contracts.keys import combine_violations
from odvs.engines.spark.blocks import ORDER, Block, TaggedRows
from odvs.engines.spark.cluster import PersistedBlocks, Task
from odvs.errors import RejectedError
from odvs.ingest.batch import Batch, constant_pieces
from odvs.sources.manifest import RowPositions
from odvs.sources.read import FileRows
from odvs.storage.metadata.schemas import Column

# A delivered row's order is its number among the rows read. This tag is its line in its file.
LINE = "line"
NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False, kw_only=True)
class SparkBatch(Batch):
    """A batch whose rows are kept in blocks on Spark's executors.

    `rows` fetches whatever is looked at, so the driver asks it only for its schema and length. The
    blocks lack the columns that are added to `rows` after they were made.
    """

    kept: PersistedBlocks
    stored: pa.Schema
    # Until `transform`: each file without its rows, by the kind of its blocks.
    parts: dict[object, FileRows] | None = None
    # Until `dedup`: the blocks with the columns of `texts` after their own. `texts` has no rows.
    with_texts: PersistedBlocks | None = None
    # By name, the value in each column that was added to `rows`.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def with_absent_columns(self, columns: Sequence[Column]) -> Batch:
        defaults = {**self.defaults, **{column.name: column.default for column in columns}}
        return Batch.with_absent_columns(replace(self, defaults=defaults), columns)

    def holding(
        self, kept: PersistedBlocks, stored: pa.Schema, schema: pa.Schema | None = None
    ) -> "SparkBatch":
        """Return a copy of the batch whose rows are the blocks `kept`, of the schema `stored`.

        `schema` may add absent columns after those.
        """
        rows = _with_absent(kept.rows(stored), stored if schema is None else schema, self.defaults)
        report = self.report.model_copy(update={"rows_kept": len(rows)})
        held = replace(self, kept=kept, stored=stored, rows=rows, report=report)
        return replace(held, parts=None, texts=None, with_texts=None)

    def holding_typed(
        self, kept: PersistedBlocks, stored: pa.Schema, texts: Rows | None
    ) -> "SparkBatch":
        """Return a copy that holds typed blocks, with the columns of `texts` after `stored`."""
        if texts is None:
            return self.holding(kept, stored)
        own = kept.mapped(lambda b: Block.of(b.cells.select(range(len(stored))), b.tags, b.kind))
        return replace(self.holding(own, stored), texts=texts, with_texts=kept)

    def detached(self) -> Callable[[TaggedRows], Batch]:
        """Return a function that, on an executor, makes a local batch of some of the rows."""
        schema, defaults = self.rows.schema, self.defaults
        empty = Batch(**{name: getattr(self, name) for name in Batch.__dataclass_fields__})
        empty = replace(empty, rows=Rows.empty(schema), texts=None)

        def attach(some: TaggedRows) -> Batch:
            rows, numbers = _with_absent(some.rows, schema, defaults), some.tags[ORDER]
            places = RowPositions(numbers, some.tags[LINE])
            return replace(empty, rows=rows, places=places, source_rows=numbers)

        return attach

    def first_rows(self, count: int) -> Rows:
        """Fetch up to `count` rows of the first block to the driver."""
        return rows_of(self.kept.fetch(self.kept.held[0], count).cells)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Leave the rows on Spark, and write a token with which this process can load them once."""
        self._hold(folder)


def _with_absent(rows: Rows, schema: pa.Schema, defaults: Mapping[str, Any]) -> Rows:
    """Add the schema's further columns to the rows, filled with their defaults or nulls."""
    absent = list(schema)[len(rows.schema) :]
    filled = [constant_pieces(rows, defaults.get(own.name), own.type) for own in absent]
    return rows.with_columns(list(schema), [*rows.columns, *filled])


def rows_of(cells: pa.RecordBatch) -> Rows:
    """Wrap an Arrow record batch as `Rows`, without copying it."""
    if not len(cells):
        return Rows.empty(cells.schema)
    pieces = tuple((MemoryPiece(column),) for column in cells.columns)
    return Rows(cells.schema, pieces, (len(cells),), cells.nbytes / len(cells))


def tagged(block: Block) -> TaggedRows:
    """Decode a block into its rows and their tags."""
    return TaggedRows(rows_of(block.cells), block.tags)


def yielding_refusals(task: Task) -> Task:
    """Wrap a Spark task so that it yields its RejectedError in place of raising it.

    The driver can then add up the refusals of all tasks, with `raise_refusals`.
    """

    def run(number: int, items: Iterable[Any], workspace: Workspace) -> Iterator[Any]:
        try:
            yield from task(number, items, workspace)
        except RejectedError as error:
            yield error

    return run


def raise_refusals(notes: list[Any]) -> list[Any]:
    """Raise the refusals among the tasks' notes as one error, or else return the notes."""
    if refusals := [note for note in notes if isinstance(note, RejectedError)]:
        raise combine_violations(refusals)
    return notes
