"""A delivery whose rows are on the executors."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Held, Workspace
from odvs.contracts.keys import combine_violations
from odvs.engines.spark.blocks import ORDER, Block, Tagged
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
    """`rows` fetches what is looked at, so the driver asks it only for its schema and length.

    Its blocks lack the columns that are added to `rows` after they were made.
    """

    kept: PersistedBlocks
    stored: pa.Schema
    # Until `transform`: each file without its rows, by the kind of its blocks.
    parts: dict[object, FileRows] | None = None
    # Until `dedup`: the blocks with the columns of `texts` after their own. `texts` has no rows.
    with_texts: PersistedBlocks | None = None
    # By name, the value in each column that was added to `rows`.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def with_absent(self, columns: Sequence[Column]) -> Batch:
        defaults = {**self.defaults, **{column.name: column.default for column in columns}}
        return Batch.with_absent(replace(self, defaults=defaults), columns)

    def holding(
        self, kept: PersistedBlocks, stored: pa.Schema, schema: pa.Schema | None = None
    ) -> "SparkBatch":
        rows = _with_absent(kept.rows(stored), stored if schema is None else schema, self.defaults)
        report = self.report.model_copy(update={"rows_kept": len(rows)})
        held = replace(self, kept=kept, stored=stored, rows=rows, report=report)
        return replace(held, parts=None, texts=None, with_texts=None)

    def holding_typed(
        self, kept: PersistedBlocks, stored: pa.Schema, texts: Rows | None
    ) -> "SparkBatch":
        """Hold blocks that have the columns of `texts` after those of `stored`."""
        if texts is None:
            return self.holding(kept, stored)
        own = kept.mapped(lambda b: Block.of(b.cells.select(range(len(stored))), b.tags, b.kind))
        return replace(self.holding(own, stored), texts=texts, with_texts=kept)

    def detached(self) -> Callable[[Tagged], Batch]:
        """Can be sent to an executor, and there makes a batch of some of the rows."""
        schema, defaults = self.rows.schema, self.defaults
        empty = Batch(**{name: getattr(self, name) for name in Batch.__dataclass_fields__})
        empty = replace(empty, rows=Rows.empty(schema), texts=None)

        def attach(some: Tagged) -> Batch:
            rows, numbers = _with_absent(some.rows, schema, defaults), some.tags[ORDER]
            places = RowPositions(numbers, some.tags[LINE])
            return replace(empty, rows=rows, places=places, source_rows=numbers)

        return attach

    def first_rows(self, count: int) -> Rows:
        return rows_of(self.kept.fetch(self.kept.held[0], count).cells)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """The rows stay where they are, so only this process can load it, and only once."""
        self._hold(folder)


def _with_absent(rows: Rows, schema: pa.Schema, defaults: Mapping[str, Any]) -> Rows:
    absent = list(schema)[len(rows.schema) :]
    filled = [constant_pieces(rows, defaults.get(own.name), own.type) for own in absent]
    return rows.with_columns(list(schema), [*rows.columns, *filled])


def rows_of(cells: pa.RecordBatch) -> Rows:
    if not len(cells):
        return Rows.empty(cells.schema)
    pieces = tuple((Held(column),) for column in cells.columns)
    return Rows(cells.schema, pieces, (len(cells),), cells.nbytes / len(cells))


def tagged(block: Block) -> Tagged:
    return Tagged(rows_of(block.cells), block.tags)


def refusing(task: Task) -> Task:
    """A refusal becomes a note, so that the driver can add up those of all tasks."""

    def run(number: int, items: Iterable[Any], workspace: Workspace) -> Iterator[Any]:
        try:
            yield from task(number, items, workspace)
        except RejectedError as error:
            yield error

    return run


def unless_refused(notes: list[Any]) -> list[Any]:
    if refusals := [note for note in notes if isinstance(note, RejectedError)]:
        raise combine_violations(refusals)
    return notes
