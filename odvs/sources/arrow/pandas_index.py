"""The index of the pandas frame that a Parquet file was written from."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from odvs.columnar.indices import starts_of
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Computed
from odvs.names import quoted
from odvs.sources.manifest import SourceRows, positional_names


class _Range(BaseModel, defer_build=True):
    name: Any
    start: int
    stop: int
    step: int


class _Column(BaseModel, defer_build=True):
    name: Any
    field_name: Any = None


class _Notes(BaseModel, defer_build=True):
    """A level of the index is the name of a stored column, or a range that is only noted."""

    index_columns: list[str | _Range]
    columns: list[_Column]


def with_pandas_index(read: SourceRows, given: pa.Schema, source: str) -> SourceRows:
    """As for a frame, the index is data, unless it is unnamed integers or repeats a column."""
    try:
        notes = _Notes.model_validate_json((given.metadata or {})[b"pandas"])
    except (KeyError, ValidationError):
        return read
    rows, warnings = read.rows, list(read.warnings)
    names = {str(column.field_name): column.name for column in notes.columns}
    data = [(h, at) for at, h in enumerate(read.headers) if h not in notes.index_columns]
    levels: list[tuple[Any, int]] = []
    for level in notes.index_columns:
        if isinstance(level, str):
            if level in read.headers:
                name, at = names.get(level, level), read.headers.index(level)
                if name is not None or (len(rows) and not pa.types.is_integer(given.types[at])):
                    levels.append((name, at))
        elif level.name is not None:
            if (longer := _with_range(rows, level)) is not None:
                levels.append((level.name, len(rows.schema)))
                rows = longer
            elif str(level.name) not in read.headers:
                warnings.append(
                    f"{source} has only a part of its frame, and pandas did not store the index "
                    f"{quoted(level.name)} in it. To keep it, write the frame with index=True."
                )
    index = []
    for name, at in levels:
        namesakes = [other for header, other in data if name is not None and header == str(name)]
        if not any(_equal(rows, at, other) for other in namesakes):
            index.append(("index" if name is None or namesakes else str(name), at))
    if not (kept := index + data):
        return read
    rows = rows.select([at for _, at in kept]).rename(positional_names(len(kept)))
    return replace(read, rows=rows, headers=[header for header, _ in kept], warnings=warnings)


def _with_range(rows: Rows, level: _Range) -> Rows | None:
    """None if the range is not of these rows: each file of a partitioned frame notes the whole."""
    if not level.step or max(0, -((level.start - level.stop) // level.step)) != len(rows):
        return None
    starts = starts_of(rows.sizes)

    def numbers(at: int) -> pa.Array:
        return pa.array(level.start + level.step * np.arange(*starts[at : at + 2], dtype=np.int64))

    pieces = [Computed(partial(numbers, at)) for at in range(len(rows.sizes))]
    return rows.with_columns([*rows.schema, pa.field("range", pa.int64())], [*rows.columns, pieces])


def _equal(rows: Rows, one: int, other: int) -> bool:
    def same(block: pa.RecordBatch, _: int) -> bool:
        left, right = block.columns
        if pa.types.is_integer(left.type) and pa.types.is_integer(right.type):
            left, right = left.cast(pa.int64()), right.cast(pa.int64())
        return bool(left.equals(right))

    return all(rows.select([one, other]).map_blocks(same))
