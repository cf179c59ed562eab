"""Restoring as columns the index of the pandas frame that a Parquet, Arrow or ORC file holds."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from odvs.columnar.indices import starts_of
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import ComputedPiece
from odvs.names import quoted
from odvs.sources.manifest import SourceRows, positional_names


class _RangeIndex(BaseModel, defer_build=True):
    """A pandas RangeIndex, which a file describes in its metadata instead of storing it."""

    name: Any
    start: int
    stop: int
    step: int


class _PandasColumn(BaseModel, defer_build=True):
    """A column's name in the pandas frame, and the name of its field in the file."""

    name: Any
    field_name: Any = None


class _PandasMetadata(BaseModel, defer_build=True):
    """The description of a frame that pandas puts in a file's schema metadata.

    A level of the index is either the name of a stored column or a range.
    """

    index_columns: list[str | _RangeIndex]
    columns: list[_PandasColumn]


def with_pandas_index(read: SourceRows, given: pa.Schema, source: str) -> SourceRows:
    """Put the index of the pandas frame that a file was written from in front of its columns.

    As for a frame, a level is dropped if it is unnamed integers or repeats a column. The rows of a
    file without pandas metadata are returned as they are.
    """
    try:
        metadata = _PandasMetadata.model_validate_json((given.metadata or {})[b"pandas"])
    except (KeyError, ValidationError):
        return read
    rows, warnings = read.rows, list(read.warnings)
    names = {str(column.field_name): column.name for column in metadata.columns}
    data = [(h, at) for at, h in enumerate(read.headers) if h not in metadata.index_columns]
    levels: list[tuple[Any, int]] = []
    for level in metadata.index_columns:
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
        if not any(_columns_equal(rows, at, other) for other in namesakes):
            index.append(("index" if name is None or namesakes else str(name), at))
    if not (kept := index + data):
        return read
    rows = rows.select([at for _, at in kept]).rename(positional_names(len(kept)))
    return replace(read, rows=rows, headers=[header for header, _ in kept], warnings=warnings)


def _with_range(rows: Rows, level: _RangeIndex) -> Rows | None:
    """Append a range index to the rows as a column, or return None if its length is not theirs.

    The lengths differ in a partitioned frame, where each file describes the whole range.
    """
    if not level.step or max(0, -((level.start - level.stop) // level.step)) != len(rows):
        return None
    starts = starts_of(rows.sizes)

    def numbers(at: int) -> pa.Array:
        return pa.array(level.start + level.step * np.arange(*starts[at : at + 2], dtype=np.int64))

    pieces = [ComputedPiece(partial(numbers, at)) for at in range(len(rows.sizes))]
    return rows.with_columns([*rows.schema, pa.field("range", pa.int64())], [*rows.columns, pieces])


def _columns_equal(rows: Rows, one: int, other: int) -> bool:
    """Tell whether the columns at two positions hold the same values, ignoring integer width."""

    def same(block: pa.RecordBatch, _: int) -> bool:
        left, right = block.columns
        if pa.types.is_integer(left.type) and pa.types.is_integer(right.type):
            left, right = left.cast(pa.int64()), right.cast(pa.int64())
        return bool(left.equals(right))

    return all(rows.select([one, other]).map_blocks(same))
