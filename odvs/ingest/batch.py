"""The batch that ingest steps pass on: the delivered rows, and the report on them so far."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from odvs.columnar.indices import Indices, Mask, starts_of, stretch_of
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import ComputedPiece, Piece
from odvs.errors import NotFoundError, storage_errors
from odvs.ingest.slices import Scope
from odvs.provenance import Report
from odvs.sources.manifest import RowPositions
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.schemas import Column, constant

# Rows on Spark's executors cannot be saved. Their batch waits in `_held`, and its folder has only
# the token to find it by, in a file of this name.
_TOKEN_FILE = "on-spark"
_held: dict[str, "Batch"] = {}
_FIRST_MADE = -(1 << 62)


class _SavedFields(BaseModel, defer_build=True):
    """The fields of a batch that `Batch.save` writes as JSON."""

    labels: list[str]
    report: Report
    rules: DatasetConfig
    basis: str
    headings: dict[str, list[str | None]]
    validated_on: str | None
    window: Scope | None


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows of an ingest between two steps, with the report on them so far.

    `save` and `load` carry a batch from one process to another.
    """

    rows: Rows
    # Each column's header in the source.
    labels: list[str]
    report: Report
    rules: DatasetConfig
    # Where in its file each row that was read stands, for messages.
    places: RowPositions
    # Each row's number among the rows read, or one from `made_rows`.
    source_rows: Indices
    # The job's `basis` at the time of reading. If that has changed, the batch is outdated.
    basis: str
    # For each column that some file lacks or heads otherwise: its header in each file, or None.
    headings: dict[str, list[str | None]] = field(default_factory=dict)
    # Identifies the head and constraints that the batch was last validated against.
    validated_on: str | None = None
    # The request's window, with its column resolved to the stored name.
    window: Scope | None = None
    # Between typing and dedup: the cells of the columns in which a value can have two spellings.
    texts: Rows | None = None
    # In a change feed, the rows that delete their key. None for any other delivery.
    deletes: Mask | None = None
    # While it is compared with a head: the rows that one of that head's tombstones outdates.
    outdated: Mask | None = None

    def place_of(self, row: int) -> str:
        """Say where in the source a row came from, for a message."""
        if (number := self.source_rows[row]) < 0:
            return f"row {number - _FIRST_MADE + 1:,} of the transform's result"
        return self.places.describe(number, self.report.sources)

    @property
    def has_uneven_columns(self) -> bool:
        """Whether some of the source's files have a column that others lack."""
        return any(None in own and len(set(own)) > 1 for own in self.headings.values())

    @property
    def only_deletes(self) -> bool:
        """Whether this is a change feed with no insert or update."""
        return self.deletes is not None and bool(self.deletes.all())

    def absent_column_groups(self) -> list[tuple[list[str], Mask]]:
        """Group the columns that the same files lack, each group with a mask of those rows."""
        groups: dict[tuple[bool, ...], list[str]] = {}
        for name, headers in self.headings.items():
            if None in headers and name in self.rows.names:
                groups.setdefault(tuple(header is None for header in headers), []).append(name)
        starts = starts_of([file.rows for file in self.report.sources])
        return [
            (names, np.array(files)[stretch_of(starts, self.source_rows)])
            for files, names in groups.items()
        ]

    def with_absent_columns(self, columns: Sequence[Column]) -> "Batch":
        """Add columns of the dataset that the source lacks, as their defaults or else as nulls."""
        rows = self.rows.with_columns(
            [*self.rows.schema, *(pa.field(column.name, column.type) for column in columns)],
            [*self.rows.columns, *(constant_pieces(self.rows, c.default, c.type) for c in columns)],
        )
        labels = [*self.labels, *(column.label for column in columns)]
        nowhere: list[str | None] = [None] * len(self.report.sources)
        headings = self.headings | {column.name: nowhere for column in columns}
        return replace(self, rows=rows, labels=labels, headings=headings)

    def keep_rows(self, rows: Indices) -> "Batch":
        """Return a batch of only these rows, with `rows_kept` updated in its report."""
        if len(rows) == len(self.rows):
            return self
        kept = replace(self, rows=self.rows.pick(rows), source_rows=self.source_rows[rows])
        texts = None if self.texts is None else self.texts.pick(rows)
        deletes = None if self.deletes is None else self.deletes[rows]
        return replace(kept, texts=texts, deletes=deletes).with_report(rows_kept=len(rows))

    def with_report(self, **fields: Any) -> "Batch":
        """Return a copy of the batch with these fields of its report replaced."""
        return replace(self, report=self.report.model_copy(update=fields))

    def with_warnings(self, *warnings: str) -> "Batch":
        """Return a copy of the batch with these warnings added to its report."""
        return self.with_report(warnings=[*self.report.warnings, *warnings])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the batch into a new folder, for `load` to open.

        The format may change between releases, so it is not for keeping.
        """
        path = Path(folder)
        saved = _SavedFields(**{name: getattr(self, name) for name in _SavedFields.model_fields})
        with storage_errors():
            path.mkdir(parents=True)
            self.rows.save(path / "rows.arrow")
            if self.texts is not None:
                self.texts.save(path / "texts.arrow")
            if self.deletes is not None:
                np.save(path / "deletes.npy", self.deletes)
            np.savez(path / "places.npz", self.source_rows, self.places.starts, self.places.numbers)
            (path / "notes.json").write_text(saved.model_dump_json(), encoding="utf-8")

    def _hold(self, folder: str | os.PathLike[str]) -> None:
        """Keep the batch in memory, and write only a token for it into the folder.

        So only this process can load it, and only once.
        """
        token = uuid.uuid4().hex
        with storage_errors():
            Path(folder).mkdir(parents=True)
            Path(folder, _TOKEN_FILE).write_text(token)
        _held[token] = self

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Batch":
        """Open a saved batch. The folder must stay until the batch is no longer used."""
        path = Path(folder)
        if (path / _TOKEN_FILE).exists():
            if (held := _held.pop((path / _TOKEN_FILE).read_text(), None)) is None:
                raise NotFoundError(
                    "This batch's rows are in another process's Spark session, or were loaded "
                    "already.",
                    "On Spark, run all steps in one process.",
                )
            return held
        with storage_errors(), np.load(path / "places.npz") as arrays:
            source_rows, starts, numbers = arrays.values()
            saved = _SavedFields.model_validate_json((path / "notes.json").read_bytes())
            rows, places = Rows.open(path / "rows.arrow"), RowPositions(starts, numbers)
            texts = Rows.open(path / "texts.arrow") if (path / "texts.arrow").exists() else None
            deletes = np.load(path / "deletes.npy") if (path / "deletes.npy").exists() else None
        return cls(
            rows=rows,
            places=places,
            source_rows=source_rows,
            texts=texts,
            deletes=deletes,
            **dict(saved),
        )


def made_rows(count: int) -> Indices:
    """Number the rows of a Python transform's result, for those without a place in the source."""
    return np.arange(_FIRST_MADE, _FIRST_MADE + count)


def constant_pieces(rows: Rows, value: Any, kind: pa.DataType) -> list[Piece]:
    """Make a column as long as `rows` that repeats one value."""
    return [ComputedPiece(partial(constant, value, kind, size)) for size in rows.sizes]
