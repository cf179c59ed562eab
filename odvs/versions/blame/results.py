"""What blame reports, and the ancestors that it credits with each change."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from odvs import notebook
from odvs.columnar.indices import Indices
from odvs.columnar.preview import shown_columns
from odvs.columnar.rows import Rows
from odvs.columnar.types import TIMESTAMP_UTC
from odvs.columnar.workspace import ComputedPiece
from odvs.errors import InputError
from odvs.names import counted
from odvs.results import Result, SnapshotId, Unpicklable
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.blame.files import DataFileCache, SnapshotView
from odvs.versions.diff.result import json_records
from odvs.versions.log import log_entry
from odvs.versions.read import as_table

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


class Credit(Result):
    """The commit to which blame attributes a change.

    With `or_earlier`, commits just before this one are gone, and the change may be theirs.
    """

    version: str | None
    snapshot_id: SnapshotId
    author: str | None
    time: datetime
    message: str | None
    or_earlier: bool

    @property
    def name(self) -> str:
        """The commit's version, or else its snapshot id."""
        return self.version or str(self.snapshot_id)


@dataclass(frozen=True)
class Blame(Unpicklable):
    """The rows of a revision, each with the commit that last changed it.

    `commits` has each commit that last changed some rows, and how many, newest first.
    """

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
        """Return the rows in order, each after its commit in columns that start with `_odvs_`."""
        return as_table(with_blame_columns(self).pick(self._first(limit)), self._columns)

    def to_dict(self, limit: int | None = 100) -> dict[str, Any]:
        """Return the commits, and up to `limit` rows with their last changes, as JSON values."""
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

    def _repr_html_(self) -> str:
        rows = with_blame_columns(self)
        return notebook.page(
            f"{self.dataset}@{self.snapshot_id}",
            f"{counted(self.rows, 'row')}, last changed by {counted(len(self.commits), 'commit')}",
            notebook.table(shown_columns(rows), self.rows, len(rows.names)),
            *(notebook.line(f"Warning: {warning}") for warning in self.warnings),
        )

    def _first(self, limit: int | None) -> Indices:
        """Return the places of the first `limit` rows."""
        return np.arange(self.rows if limit is None else min(limit, self.rows))


class Ancestors:
    """The earlier commits that a blame visits, with a warning for each that cannot be read."""

    def __init__(self, files: DataFileCache) -> None:
        self.files = files
        self._unreadable: dict[int, str] = {}

    @property
    def warnings(self) -> list[str]:
        """One message for each snapshot that could not be read."""
        return [f"Blame stops at snapshot {n}. {why}" for n, why in self._unreadable.items()]

    def view(self, snapshot: Snapshot) -> SnapshotView | None:
        """Open a snapshot, or return None if it is stored in a way that ODVS does not read."""
        try:
            return SnapshotView(self.files, snapshot)
        except InputError as error:
            self._unreadable[snapshot.id] = error.cause
            return None

    def credit(self, snapshot: Snapshot) -> Credit:
        """Describe a snapshot as the commit that made a change."""
        facts = log_entry(snapshot).model_dump(include=set(Credit.model_fields))
        return Credit(**facts, or_earlier=self._follows_a_gap(snapshot))

    def _follows_a_gap(self, snapshot: Snapshot) -> bool:
        """Tell whether one of a snapshot's parents has expired or cannot be read."""
        summary, found = snapshot.summary, {parent.id for parent in snapshot.parents}
        recorded = {
            snapshot.raw.parent_snapshot_id,
            summary and summary.action == "merge" and summary.other,
        }
        # A catalog may forget a parent with its snapshot, but a table's first one is number 1.
        orphaned = not found and (snapshot.raw.sequence_number or 0) > 1
        return orphaned or found - self._unreadable.keys() != set(filter(None, recorded))


def history_order(snapshot: Snapshot) -> tuple[int, datetime]:
    """Return a sort key that puts every commit after its parents."""
    return snapshot.raw.sequence_number or 0, snapshot.time


def count_by_commit(
    credits: Sequence[Credit], answers: Indices
) -> tuple[list[tuple[Credit, int]], Indices]:
    """Count each credited commit's rows, and sort the commits newest first.

    Commits without rows are left out. `answers`, each row's place in `credits`, is returned
    renumbered to match.
    """
    counts = np.bincount(answers, minlength=len(credits))
    order = sorted(np.flatnonzero(counts).tolist(), key=lambda at: credits[at].time, reverse=True)
    place = np.zeros(len(credits), np.int64)
    place[order] = np.arange(len(order))
    return [(credits[at], int(counts[at])) for at in order], place[answers]


def with_blame_columns(blame: Blame) -> Rows:
    """Return the blamed rows, with `_odvs_` columns in front that describe each row's commit."""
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
    pieces = [[ComputedPiece(partial(column.take, part)) for part in parts] for column in columns]
    return rows.with_columns([*fields, *rows.schema], [*pieces, *rows.columns])
