"""A delivery between two steps."""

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
from odvs.columnar.workspace import Computed, Piece
from odvs.errors import NotFoundError, storage_errors
from odvs.ingest.window import Window
from odvs.provenance import Report
from odvs.sources.manifest import RowPositions
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.schemas import Column, constant

# Rows on Spark's executors cannot be saved. Their batch waits here, under a token in this file.
_TOKEN_FILE = "on-spark"
_held: dict[str, "Batch"] = {}


class _Notes(BaseModel, defer_build=True):
    labels: list[str]
    report: Report
    rules: DatasetConfig
    basis: str
    headings: dict[str, list[str | None]]
    validated_on: str | None
    window: Window | None


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows and the account of them so far. `save` and `load` carry one between processes."""

    rows: Rows
    labels: list[str]
    report: Report
    rules: DatasetConfig
    places: RowPositions
    # Each row's number among the rows read.
    source_rows: Indices
    basis: str
    # For each column that some file lacks or heads otherwise: its header in each file, or None.
    headings: dict[str, list[str | None]] = field(default_factory=dict)
    validated_on: str | None = None
    # The request's, over the stored name of its column.
    window: Window | None = None
    # Between typing and dedup: the cells of the columns in which a value can have two spellings.
    texts: Rows | None = None

    def place_of(self, row: int) -> str:
        return self.places.describe(self.source_rows[row], self.report.sources)

    @property
    def uneven(self) -> bool:
        """Whether some of its files have a column that others lack."""
        return any(None in own and len(set(own)) > 1 for own in self.headings.values())

    def lacking(self) -> list[tuple[list[str], Mask]]:
        """The groups of columns that the same files lack, each with the rows of those files."""
        groups: dict[tuple[bool, ...], list[str]] = {}
        for name, headers in self.headings.items():
            if None in headers and name in self.rows.names:
                groups.setdefault(tuple(header is None for header in headers), []).append(name)
        starts = starts_of([file.rows for file in self.report.sources])
        return [
            (names, np.array(files)[stretch_of(starts, self.source_rows)])
            for files, names in groups.items()
        ]

    def with_absent(self, columns: Sequence[Column]) -> "Batch":
        """Add columns of the dataset that the source lacks, as their defaults or else as nulls."""
        rows = self.rows.with_columns(
            [*self.rows.schema, *(pa.field(column.name, column.type) for column in columns)],
            [*self.rows.columns, *(constant_pieces(self.rows, c.default, c.type) for c in columns)],
        )
        labels = [*self.labels, *(column.label for column in columns)]
        nowhere: list[str | None] = [None] * len(self.report.sources)
        headings = self.headings | {column.name: nowhere for column in columns}
        return replace(self, rows=rows, labels=labels, headings=headings)

    def keeping(self, rows: Indices) -> "Batch":
        if len(rows) == len(self.rows):
            return self
        kept = replace(self, rows=self.rows.pick(rows), source_rows=self.source_rows[rows])
        texts = None if self.texts is None else self.texts.pick(rows)
        return replace(kept, texts=texts).reporting(rows_kept=len(rows))

    def reporting(self, **fields: Any) -> "Batch":
        return replace(self, report=self.report.model_copy(update=fields))

    def warning(self, *warnings: str) -> "Batch":
        return self.reporting(warnings=[*self.report.warnings, *warnings])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write it into a new folder, as an Arrow file and notes. Not a lasting format."""
        path = Path(folder)
        notes = _Notes(**{name: getattr(self, name) for name in _Notes.model_fields})
        with storage_errors():
            path.mkdir(parents=True)
            self.rows.save(path / "rows.arrow")
            if self.texts is not None:
                self.texts.save(path / "texts.arrow")
            np.savez(path / "places.npz", self.source_rows, self.places.starts, self.places.numbers)
            (path / "notes.json").write_text(notes.model_dump_json(), encoding="utf-8")

    def _hold(self, folder: str | os.PathLike[str]) -> None:
        """Keep it in memory in place of saving it, so only this process can load it, and once."""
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
            notes = _Notes.model_validate_json((path / "notes.json").read_bytes())
            rows, places = Rows.open(path / "rows.arrow"), RowPositions(starts, numbers)
            texts = Rows.open(path / "texts.arrow") if (path / "texts.arrow").exists() else None
        return cls(rows=rows, places=places, source_rows=source_rows, texts=texts, **dict(notes))


def constant_pieces(rows: Rows, value: Any, kind: pa.DataType) -> list[Piece]:
    """A column as long as `rows` that repeats one value."""
    return [Computed(partial(constant, value, kind, size)) for size in rows.sizes]
