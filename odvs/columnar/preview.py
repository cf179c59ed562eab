"""A few rows as text, for people."""

import math
from collections.abc import Sequence

import pyarrow as pa

from odvs.columnar.rows import Rows
from odvs.columnar.text import to_text
from odvs.columnar.types import is_bytes, is_number, type_name
from odvs.names import quoted
from odvs.notebook import SHOWN_COLUMNS, SHOWN_ROWS, ShownColumn

_MAX_COLUMNS = 40
_MAX_CELL_LENGTH = 120


def preview(rows: Rows, count: int) -> list[dict[str, str | None]]:
    """Render the first rows as text.

    Columns far to the right are left out, and long cells are cut short.
    """
    block = rows.select(rows.names[:_MAX_COLUMNS]).block(0, count)
    columns = [[_short(text) for text in to_text(c).to_pylist()] for c in block.columns]
    return [dict(zip(block.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def shown_columns(rows: Rows) -> list[ShownColumn]:
    """Read the first rows of the first columns, for a notebook."""
    block = rows.select(rows.names[:SHOWN_COLUMNS]).block(0, min(len(rows), SHOWN_ROWS))
    return list(map(shown_column, block.schema.names, block.columns))


def shown_column(name: str, array: pa.Array) -> ShownColumn:
    """Spell an array of a canonical type for a notebook. Null, NaN and bytes stay what they are."""
    values = (array if is_bytes(array.type) else to_text(array)).to_pylist()
    if pa.types.is_floating(array.type):
        values = [math.nan if text == "nan" else text for text in values]
    return ShownColumn(name, values, type_name(array.type), is_number(array.type))


def cells_of(rows: Rows, names: Sequence[str], row: int) -> str:
    """Spell the named cells of one row for a message, such as `id="7", day=null`."""
    values = [to_text(cell)[0].as_py() for cell in rows.select(names).block(row, row + 1).columns]
    return ", ".join(
        f"{name}={'null' if value is None else quoted(value)}"
        for name, value in zip(names, values, strict=True)
    )


def _short(text: str | None) -> str | None:
    return text if text is None or len(text) <= _MAX_CELL_LENGTH else text[:_MAX_CELL_LENGTH] + "…"
