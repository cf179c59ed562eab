"""The last change of every row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows
from odvs.columnar.types import TIMESTAMP_UTC
from odvs.columnar.workspace import Computed
from odvs.errors import InputError
from odvs.storage.schemas import Column
from odvs.versions.blaming.credits import Credit
from odvs.versions.changes import json_records
from odvs.versions.reading import as_table

_PREFIX = "_odvs_"
_SCHEMA = pa.schema(
    {
        "version": pa.string(),
        "snapshot_id": pa.string(),
        "author": pa.string(),
        "time": TIMESTAMP_UTC,
        "message": pa.string(),
        "or_earlier": pa.bool_(),
    }
)


@dataclass(frozen=True)
class Blame:
    """`commits` has each commit that last changed some rows, and how many, newest first."""

    dataset: str
    snapshot_id: int
    key: tuple[str, ...]
    rows: int
    commits: list[tuple[Credit, int]]
    warnings: list[str]
    _rows: Rows = field(repr=False, compare=False)
    # For each row, its place in `commits`.
    _answers: Indices = field(repr=False, compare=False)
    _columns: Sequence[Column] = field(repr=False, compare=False)

    def to_arrow(self, limit: int | None = None) -> pa.Table:
        """The rows in order, after columns whose names start with `_odvs_`."""
        return as_table(annotated(self).pick(self._first(limit)), self._columns)

    def to_dict(self, limit: int | None = 100) -> dict[str, Any]:
        """The commits, and up to `limit` rows."""
        credits, first = [credit.to_dict() for credit, _ in self.commits], self._first(limit)
        rows = [row for block in self._rows.pick(first).batches() for row in json_records(block)]
        return {
            "dataset": self.dataset,
            "snapshot_id": str(self.snapshot_id),
            "key": list(self.key),
            "rows": self.rows,
            "commits": [credit.to_dict() | {"rows": count} for credit, count in self.commits],
            "last_changes": [
                credits[at] | {"row": row} for at, row in zip(self._answers, rows, strict=False)
            ],
            "truncated": len(first) < self.rows,
            "warnings": self.warnings,
        }

    def _first(self, limit: int | None) -> Indices:
        return np.arange(self.rows if limit is None else min(limit, self.rows))


def by_time(
    credits: Sequence[Credit], answers: Indices
) -> tuple[list[tuple[Credit, int]], Indices]:
    """The credits that some row has, newest first, and the answers as places among those."""
    counts = np.bincount(answers, minlength=len(credits))
    order = sorted(np.flatnonzero(counts).tolist(), key=lambda at: credits[at].time, reverse=True)
    place = np.zeros(len(credits), np.int64)
    place[order] = np.arange(len(order))
    return [(credits[at], int(counts[at])) for at in order], place[answers]


def annotated(blame: Blame) -> Rows:
    rows, fields = blame._rows, [field.with_name(_PREFIX + field.name) for field in _SCHEMA]
    if taken := set(rows.names) & {field.name for field in fields}:
        raise InputError(f"The dataset has a column {min(taken)} already.", "Use --json --all.")
    facts = [
        credit.model_dump() | {"version": credit.name, "snapshot_id": str(credit.snapshot_id)}
        for credit, _ in blame.commits
    ]
    # The rows are a selection from their files, and the new columns must be cut as those are.
    stored = np.zeros(sum(rows.sizes), np.int64)
    stored[rows.selection] = blame._answers
    parts = np.split(stored, np.cumsum(rows.sizes)[:-1])[: len(rows.sizes)]
    columns = pa.RecordBatch.from_pylist(facts, _SCHEMA).columns
    pieces = [[Computed(partial(column.take, part)) for part in parts] for column in columns]
    return rows.with_columns([*fields, *rows.schema], [*pieces, *rows.columns])
