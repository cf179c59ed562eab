"""What the readers return: a source's rows, where each row stood, and the manifest of its files.

A commit's manifest lists the files that were ingested, and is not Iceberg's manifest.
"""

import posixpath
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows

Format = Literal["csv", "parquet", "arrow", "orc", "json", "jsonl", "excel", "frame"]
# The formats that declare their columns' types, so that none is inferred.
TYPED_FORMATS = ("parquet", "arrow", "orc", "frame")


class SourceFile(BaseModel):
    """One file or frame that a commit was ingested from, as the commit's manifest lists it.

    A frame has no size or hash.

    Each member of an archive has an entry, with the URI, size and hash of the archive.
    """

    model_config = ConfigDict(frozen=True)

    uri: str
    format: Format
    rows: int
    size: int | None = None
    sha256: str | None = None
    read_options: dict[str, str] = {}
    # The titles and notes around the table, which are no rows.
    notes: list[str] = []
    # How each column of local numbers or dates was read.
    formats: dict[str, str] = {}


@dataclass(frozen=True)
class RowPositions:
    """A map from each row's index to the number of its line or record in the source.

    From row `starts[i]` on, rows follow one another from place `numbers[i]`. A new stretch starts
    with each file, after a cell that spans lines, and after skipped lines.
    """

    starts: Indices = field(default_factory=lambda: np.zeros(1, np.int64))
    numbers: Indices = field(default_factory=lambda: np.ones(1, np.int64))

    @classmethod
    def of_numbers(cls, rows: Indices, numbers: Indices) -> "RowPositions":
        """Build the map from some rows' indices and their line or record numbers.

        The rows must include the first of every stretch.
        """
        if not len(rows):
            return cls()
        jumps = np.concatenate([[True], np.diff(numbers - rows) != 0])
        return cls(rows[jumps], numbers[jumps])

    @classmethod
    def concat(cls, parts: list["RowPositions"], first_rows: Indices) -> "RowPositions":
        """Join the maps of several files, whose rows start at the indices `first_rows`."""
        starts = [part.starts + first_rows[at] for at, part in enumerate(parts)]
        return cls(np.concatenate(starts), np.concatenate([part.numbers for part in parts]))

    def number(self, row: int) -> int:
        """Return the line or record number of one row."""
        return int(self.of_rows(np.array([row]))[0])

    def of_rows(self, rows: Indices) -> Indices:
        """Return the line or record numbers of several rows."""
        stretches = np.searchsorted(self.starts, rows, "right") - 1
        return self.numbers[stretches] + rows - self.starts[stretches]

    def describe(self, row: int, files: list[SourceFile]) -> str:
        """Say where a row stood in its source, as in `line 4,112 of sales.csv`."""
        file = files[np.searchsorted(np.cumsum([file.rows for file in files]), row, "right")]
        unit = {"csv": "line", "jsonl": "line", "json": "record"}.get(file.format, "row")
        name = "the frame" if file.format == "frame" else PurePosixPath(file.uri).name
        # The files of a partitioned export often differ in their folders alone.
        if len(alike := {other.uri for other in files if other.uri.endswith(f"/{name}")}) > 1:
            name = posixpath.relpath(file.uri, posixpath.commonpath(list(alike)))
        if member := file.read_options.get("member"):
            name = f"{member} in {name}"
        return f"{unit} {self.number(row):,} of {name}"


@dataclass(frozen=True)
class SourceRows:
    """The rows that were read from a file or a whole source, with their headers and warnings.

    The columns of `rows` are named by position, since headers may repeat.
    """

    rows: Rows
    headers: list[str]
    places: RowPositions = field(default_factory=RowPositions)
    options: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # For each column on which several files differ: its header in each, or None where it lacks.
    headings: dict[str, list[str | None]] = field(default_factory=dict)
    # The metadata of the table as a whole, or None if the format has no place for any.
    metadata: dict[str, str] | None = None


def positional_names(count: int) -> list[str]:
    """Return the names `c0`, `c1` and so on, which columns have until ingest names them."""
    return [f"c{at}" for at in range(count)]


def unnamed_headers(count: int) -> list[str]:
    """Return the headers `column_1`, `column_2` and so on, for a table that has none."""
    return [f"column_{at + 1}" for at in range(count)]
