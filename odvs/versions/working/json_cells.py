"""The cells of a working copy in JSON Lines."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import LossyCastError
from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows
from odvs.errors import InputError
from odvs.storage.schemas import Column
from odvs.versions.user_files import line_blocks, lines_of
from odvs.versions.values import checked_json, first_misfit, from_json, members
from odvs.versions.working.cells import Cells


class JsonCells(Cells):
    """Each cell is JSON text, so that no nested value is typed before its column is known."""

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
            cells, _ = self._checked(block[0], self._lines[start:], lambda t: members(t, headers))
            return pa.record_batch(cells, schema)

        return headers, Rows.stage(schema, whole.map_blocks(split), self.workspace)

    def _filled_lines(self) -> Iterator[tuple[pa.Array, Indices]]:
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
        try:
            return read(lines)
        except LossyCastError as error:
            line = places[first_misfit(len(lines), lambda part: read(lines[part]))]
            raise InputError(
                f"Line {line:,} of {self.path.name} is no row: {error}.",
                "Each line must be one JSON object.",
            ) from error


def _records_and_keys(lines: pa.Array) -> tuple[pa.Array, list[str]]:
    texts = checked_json(lines)
    return texts, members(texts, [])[1]
