"""Reading a working copy's cells in each file format, and converting them to a column's type.

The dataset's read options and transforms are meant for its sources, so none of them applies here.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.backend import Backend
from odvs.columnar.casting import LossyCastError, cast_field, conform, from_physical, retype
from odvs.columnar.exact import differs
from odvs.columnar.indices import Indices
from odvs.columnar.logical import logical_of, with_logical_type
from odvs.columnar.logical_changes import contradicts, merge_logical
from odvs.columnar.rows import Rows
from odvs.columnar.types import JSON, UUID, physical, widen
from odvs.errors import InputError
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.ingest.read import ingest
from odvs.ingest.transform import transform
from odvs.sources.csv.records import split_records
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.versions.parse_values import (
    checked_json,
    first_unparsable,
    from_json,
    from_text,
    json_members,
)
from odvs.versions.user_files import line_blocks, lines_of
from odvs.versions.working_copy.blanks import holds_text

# The first line is the header and all below it are rows, however much they look like notes.
_AS_WRITTEN = {"transform": False, "quote": '"', "header_row": 1, "footer_rows": 0}


def is_nested_json(column: Column) -> bool:
    """Tell whether a column is a struct or list that came from JSON.

    Its values must gain and lose no key.
    """
    return column.spelling is not None and pa.types.is_nested(column.type)


class FileCells:
    """The untyped cells of a CSV file or a workbook.

    Subclasses read the other formats. `rows` has a column for each of the `headers`.
    """

    # Whether a blank cell may be all that is left of another value.
    has_blanks = True
    has_column_order = True

    def __init__(self, backend: Backend, path: Path, expected: Sequence[str]) -> None:
        self.path, self._expected = path, expected
        self._job = Job(backend, "file", path, self._options(), frame=False, head=Head())
        self.workspace = self._job.workspace
        self.warnings: list[str] = []
        self.headers, self.rows = self._read()

    def typed(self, at: int, column: Column) -> Rows:
        """Convert the file's column at place `at` to the type of `column`.

        Raises LossyCastError if a cell does not fit.
        """
        schema = pa.schema([self._field(at, column)])
        blocks = (
            pa.record_batch([self.values(cells, column)], schema) for cells in self.rows.arrays(at)
        )
        return Rows.stage(schema, blocks, self.workspace)

    def values(self, cells: pa.Array, column: Column) -> pa.Array:
        """Convert cells to a column's type, and check that JSON would come back unchanged.

        Raises LossyCastError if a cell does not fit.
        """
        values = self.convert(cells, column.type)
        if self.holds_json(column) and column.type != JSON:
            given_back = cast_field(values, arrow_schema([column])[0], JSON)
            if differs(given_back, self.convert(cells, JSON)).any():
                raise LossyCastError("it would come back as other JSON")
        return values

    def holds_json(self, column: Column) -> bool:
        """Tell whether the column came from JSON, and the file has it as JSON."""
        return is_nested_json(column)

    def convert(self, cells: pa.Array, kind: pa.DataType) -> pa.Array:
        """Convert cells, as this format holds them, to a type. Raises LossyCastError."""
        if not holds_text(kind):
            cells = pc.if_else(pc.equal(pc.ascii_trim_whitespace(cells), ""), None, cells)
        elif self._quotes_nulls:
            cells = pc.if_else(pc.equal(cells, ""), None, cells)
        return from_text(cells, kind)

    def inferred(self, at: int) -> Rows:
        """Convert the file's column at place `at` to the type that `ingest` would infer."""
        alone = replace(self._batch, rows=self._batch.rows.select([at]), labels=["values"])
        return transform(self._job, alone).rows

    def place_of(self, row: int) -> str:
        """Say where in the file a row stands, for a message."""
        return self._batch.place_of(row)

    def _field(self, at: int, column: Column) -> pa.Field:
        """Return the Arrow field that the file's column at place `at` is read as."""
        return arrow_schema([column])[0]

    @cached_property
    def _quotes_nulls(self) -> bool:
        """Whether `""` in this CSV file stands for null.

        Some writers quote every cell, and many one that is alone on its line.
        """
        if self.path.suffix.lower() != ".csv":
            return False
        width, header = len(self.headers), self._start
        quoting = width == 1 or (header.startswith('"') and header.count('"') >= 2 * width)
        return quoting and not any(c.null_count for b in self.rows.batches() for c in b.columns)

    @cached_property
    def _batch(self) -> Batch:
        """The file as the first step of an ingest reads it."""
        return ingest(self._job)

    @cached_property
    def _start(self) -> str:
        """The file's first line."""
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return file.readline(1 << 20)

    def _read(self) -> tuple[list[str], Rows]:
        """Read the file's headers and its untyped rows."""
        # Advice about the options of `ingest` is of no use here.
        self.warnings = [text for text in self._batch.report.warnings if "pass --" not in text]
        return self._batch.labels, self._batch.rows

    def _options(self) -> dict[str, Any]:
        """Choose the options with which the file is read.

        A spreadsheet may have saved CSV with another separator, and the known headers say which.
        """
        if self.path.suffix.lower() != ".csv":
            return _AS_WRITTEN | {"sheet": 1}

        def known(delimiter: str) -> int:
            first, _ = next(split_records([self._start], delimiter))
            return len(set(first) & set(self._expected))

        best = max(",;\t|", key=known)
        return _AS_WRITTEN | ({"delimiter": best} if known(best) else {})


class ParquetCells(FileCells):
    """The cells of a Parquet file, in the types that it was saved with."""

    has_blanks = False

    def holds_json(self, column: Column) -> bool:
        return False

    def convert(self, cells: pa.Array, kind: pa.DataType) -> pa.Array:
        """Cast saved values to a type without loss.

        Raises LossyCastError. A program may have changed the type: pandas writes whole numbers
        beside nulls as doubles.
        """
        alike = (pa.types.is_temporal, lambda k: holds_text(k) and not pa.types.is_string(k))
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), kind)
        if cells.type == kind:
            return cells
        # A program that lacks a type saves what Parquet has under it, or else text.
        if kind == UUID and pa.types.is_string(cells.type):
            return from_text(cells, kind)
        if kind == UUID and pa.types.is_binary(cells.type):
            return conform(conform(cells, UUID.storage_type), kind)
        if cells.type == physical(kind):
            return from_physical(cells, kind, trusted=False)
        if widen(cells.type, kind) is None and not any(f(cells.type) and f(kind) for f in alike):
            raise LossyCastError(f"{cells.type} is no {kind}")
        return retype(cells, kind)

    def _field(self, at: int, column: Column) -> pa.Field:
        """Return the column's field, with the file's logical type merged into the stored one.

        What a program leaves out of a logical type is no edit. What it adds or alters is.
        """
        field, given = super()._field(at, column), logical_of(self.rows.schema.field(at))
        if given is None or not column.has_type:
            return field
        stored = column.read_as
        return with_logical_type(
            field, given if contradicts(stored, given) else merge_logical(stored, given)
        )

    def _options(self) -> dict[str, Any]:
        return {"transform": False}


class JsonCells(FileCells):
    """The cells of a JSON Lines file.

    Each cell is JSON text, so that no nested value is typed before its column is known.
    """

    has_blanks = has_column_order = False

    def holds_json(self, column: Column) -> bool:
        return column.spelling is not None

    def convert(self, cells: pa.Array, kind: pa.DataType) -> pa.Array:
        return from_json(cells, kind)

    def inferred(self, at: int) -> Rows:
        return super().inferred(self._batch.labels.index(self.headers[at]))

    def place_of(self, row: int) -> str:
        return f"line {self._lines[row]:,} of {self.path.name}"

    def _options(self) -> dict[str, Any]:
        return {"transform": False, "records_key": "."}

    def _read(self) -> tuple[list[str], Rows]:
        """Split the lines into one column of JSON texts for each key that any of them has."""
        found: dict[str, None] = {}
        numbers = [np.zeros(0, np.int64)]

        def records() -> Iterator[pa.RecordBatch]:
            for lines, places in self._filled_lines():
                numbers.append(places)
                texts, keys = self._checked(lines, places, _records_and_keys)
                found.update(dict.fromkeys(keys))
                yield pa.record_batch([texts], names=["record"])

        whole = Rows.stage(pa.schema({"record": pa.string()}), records(), self.workspace)
        self._lines, headers = np.concatenate(numbers), list(found) or list(self._expected)
        schema = pa.schema([(str(at), pa.string()) for at in range(len(headers))])

        def split(block: pa.RecordBatch, start: int) -> pa.RecordBatch:
            cells, _ = self._checked(
                block[0], self._lines[start:], lambda t: json_members(t, headers)
            )
            return pa.record_batch(cells, schema)

        return headers, Rows.stage(schema, whole.map_blocks(split), self.workspace)

    def _filled_lines(self) -> Iterator[tuple[pa.Array, Indices]]:
        """Yield blocks of the file's lines that are not blank, with their line numbers."""
        done = 0
        with self.path.open("rb") as file:
            for block in line_blocks(file):
                try:
                    lines = pc.ascii_trim_whitespace(lines_of(block))
                except LossyCastError as error:
                    raise InputError(f"{self.path.name} is not UTF-8.", "Save it so.") from error
                filled = np.flatnonzero(pc.binary_length(lines).to_numpy())
                yield lines.take(filled), done + filled + 1
                done += len(lines)

    def _checked(self, lines: pa.Array, places: Indices, read: Callable[[pa.Array], Any]) -> Any:
        """Call `read` on the lines, and if it fails, name the first line at fault."""
        try:
            return read(lines)
        except LossyCastError as error:
            line = places[first_unparsable(len(lines), lambda part: read(lines[part]))]
            raise InputError(
                f"Line {line:,} of {self.path.name} is no row: {error}.",
                "Each line must be one JSON object.",
            ) from error


def _records_and_keys(lines: pa.Array) -> tuple[pa.Array, list[str]]:
    """Check that lines are JSON objects, and return them with all the keys that they use."""
    texts = checked_json(lines)
    return texts, json_members(texts, [])[1]
