"""Turning a query's rows into text, JSON and files, also for types that no dataset can have."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from odvs.columnar.casting import LossyCastError, conform
from odvs.columnar.json_text import python_values
from odvs.columnar.preview import shown_column
from odvs.columnar.sql import evaluate
from odvs.columnar.text import json_objects, to_text
from odvs.columnar.types import (
    UnsupportedTypeError,
    canonical,
    is_number,
    nulls_as_strings,
    type_name,
)
from odvs.errors import InputError
from odvs.notebook import SHOWN_COLUMNS, SHOWN_ROWS, ShownColumn
from odvs.results import Result
from odvs.versions.export import format_suffix
from odvs.versions.export_formats import FORMATS, MAX_SHEET_ROWS
from odvs.versions.user_files import open_output

# DuckDB gives a sum of integers this type.
_HUGE_INTEGER = pa.decimal128(38, 0)


class QueryPreview(Result):
    """The first rows of a query's result, as text.

    `numbers` names the numeric columns, and `truncated` is true if further rows exist.
    """

    columns: list[str]
    numbers: list[str]
    rows: list[list[str | None]]
    truncated: bool


class QueryExport(Result):
    """The file that a query's result was written to, and its number of rows."""

    rows: int
    output: str


def preview_rows(table: pa.Table, limit: int) -> QueryPreview:
    """Render a table's first `limit` rows as text."""
    blocks = (_with_plain_types(batch) for batch in table[:limit].to_batches())
    texts = ([to_text(column).to_pylist() for column in block.columns] for block in blocks)
    return QueryPreview(
        columns=table.column_names,
        numbers=[field.name for field in table.schema if is_number(field.type)],
        rows=[list(row) for columns in texts for row in zip(*columns, strict=True)],
        truncated=len(table) > limit,
    )


def shown_result(table: pa.Table) -> list[ShownColumn]:
    """Spell the first rows of a result's first columns, for a notebook."""
    columns = []
    for name in table.column_names[:SHOWN_COLUMNS]:
        array = table[name][:SHOWN_ROWS].combine_chunks()
        plain = _with_plain_types(pa.record_batch([array], names=[name]))[0]
        kind = str(array.type)
        with suppress(UnsupportedTypeError):
            kind = type_name(canonical(array.type))
        columns.append(shown_column(name, plain)._replace(type=kind))
    return columns


def json_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """Convert a batch to one dict for each row, with values as an export to .jsonl has them."""
    return python_values(json_objects(batch.schema.names, _with_plain_types(batch).columns))


def write_rows(schema: pa.Schema, batches: Iterator[pa.RecordBatch], target: str) -> QueryExport:
    """Write batches to a file, in the format that its suffix names."""
    suffix, written = format_suffix(target), 0
    prepare = _for_parquet if suffix == ".parquet" else _with_plain_types
    empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], names=schema.names)

    def blocks(render: Callable[[pa.RecordBatch], Any]) -> Iterator[Any]:
        nonlocal written
        for batch in batches:
            written += batch.num_rows
            if suffix == ".xlsx" and written > MAX_SHEET_ROWS:
                raise InputError(
                    f"A worksheet holds {MAX_SHEET_ROWS:,} rows, and the query gives more.",
                    "Write .csv or .parquet.",
                )
            if batch.num_rows:
                yield render(prepare(batch))

    with open_output(target) as file:
        FORMATS[suffix](file, prepare(empty).schema, 0, blocks)
    return QueryExport(rows=written, output=target)


def _with_plain_types(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Convert each column to a type that ODVS can export, or else to text."""

    def plain(array: pa.Array) -> pa.Array:
        with suppress(UnsupportedTypeError, LossyCastError):
            if array.type in (_HUGE_INTEGER, pa.uint64()):
                return conform(array, pa.int64())
            return conform(array, nulls_as_strings(canonical(array.type)))
        return evaluate("c0::VARCHAR", array)

    return pa.record_batch(list(map(plain, batch.columns)), names=batch.schema.names)


def _for_parquet(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Convert the columns whose type ODVS does not support to text.

    The values play no part in the choice, since every block of a file must have the same types.
    """

    def storable(array: pa.Array) -> pa.Array:
        try:
            canonical(array.type)
        except UnsupportedTypeError:
            return evaluate("c0::VARCHAR", array)
        return array

    return pa.record_batch(list(map(storable, batch.columns)), names=batch.schema.names)
