"""A query's rows as text and as files. They may have types that no dataset has."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from odvs.columnar.casting import LossyCastError, conform
from odvs.columnar.json_text import python_values
from odvs.columnar.sql import evaluate
from odvs.columnar.text import json_objects, to_text
from odvs.columnar.types import UnsupportedTypeError, canonical, is_number, stored
from odvs.errors import InputError
from odvs.results import Result
from odvs.versions.export import format_suffix
from odvs.versions.export_formats import FORMATS
from odvs.versions.user_files import open_output

# What DuckDB makes of the sum of integers.
_HUGE_INTEGER = pa.decimal128(38, 0)
_SHEET_ROWS = 1_048_575


class Preview(Result):
    """`numbers` names the columns that hold them. `truncated` if there are more rows."""

    columns: list[str]
    numbers: list[str]
    rows: list[list[str | None]]
    truncated: bool


class Written(Result):
    rows: int
    output: str


def preview(table: pa.Table, limit: int) -> Preview:
    blocks = (_plain(batch) for batch in table[:limit].to_batches())
    texts = ([to_text(column).to_pylist() for column in block.columns] for block in blocks)
    return Preview(
        columns=table.column_names,
        numbers=[field.name for field in table.schema if is_number(field.type)],
        rows=[list(row) for columns in texts for row in zip(*columns, strict=True)],
        truncated=len(table) > limit,
    )


def as_json(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    return python_values(json_objects(batch.schema.names, _plain(batch).columns))


def write(schema: pa.Schema, batches: Iterator[pa.RecordBatch], target: str) -> Written:
    suffix, written = format_suffix(target), 0
    prepare = _for_parquet if suffix == ".parquet" else _plain
    empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], names=schema.names)

    def blocks(render: Callable[[pa.RecordBatch], Any]) -> Iterator[Any]:
        nonlocal written
        for batch in batches:
            written += batch.num_rows
            if suffix == ".xlsx" and written > _SHEET_ROWS:
                raise InputError(
                    f"A worksheet holds {_SHEET_ROWS:,} rows, and the query gives more.",
                    "Write .csv or .parquet.",
                )
            if batch.num_rows:
                yield render(prepare(batch))

    with open_output(target) as file:
        FORMATS[suffix](file, prepare(empty).schema, 0, blocks)
    return Written(rows=written, output=target)


def _plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    """In the types that ODVS can spell, and otherwise as text."""

    def plain(array: pa.Array) -> pa.Array:
        with suppress(UnsupportedTypeError, LossyCastError):
            if array.type in (_HUGE_INTEGER, pa.uint64()):
                return conform(array, pa.int64())
            return conform(array, stored(canonical(array.type)))
        return evaluate("c0::VARCHAR", array)

    return pa.record_batch(list(map(plain, batch.columns)), names=batch.schema.names)


def _for_parquet(batch: pa.RecordBatch) -> pa.RecordBatch:
    """By type alone, since every block must have the same."""

    def storable(array: pa.Array) -> pa.Array:
        try:
            canonical(array.type)
        except UnsupportedTypeError:
            return evaluate("c0::VARCHAR", array)
        return array

    return pa.record_batch(list(map(storable, batch.columns)), names=batch.schema.names)
