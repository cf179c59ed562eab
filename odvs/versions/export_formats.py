"""The file formats that `export` writes: CSV, JSON Lines, Parquet and Excel."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from odvs.columnar.exact import text_bytes
from odvs.columnar.text import joined_text, json_rows, to_text
from odvs.columnar.types import TIMESTAMP
from odvs.columnar.workspace import MemoryPiece
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.inference.numbers import LIKE_THOUSANDS, all_like_thousands

# Yields what a function makes of each block, in order. The function runs on every core.
Blocks = Callable[[Callable[[pa.RecordBatch], Any]], Iterator[Any]]
# Takes the file, the schema, the number of rows and the blocks.
FormatWriter = Callable[[IO[bytes], pa.Schema, int, Blocks], None]
# The empty string is quoted to keep it apart from null.
_NEEDS_QUOTES = r'^$|[",\r\n]'
# Readers guess the separator from the header.
_HEADER_NEEDS_QUOTES = r'^\s*$|[",;|\t\r\n\x{feff}]'
# In a file of one column, any of these could pass for the separator.
_ALONE_NEEDS_QUOTES = r'^$|[",;|\t\r\n]'
# A formula can start a cell, or follow what a spreadsheet in another locale takes for a cell's end.
CELL_START = r"(^|[;\t\r\n])"
FORMULA_START = r"[ \"]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"
# These start like a formula, but a spreadsheet reads a signed number or keeps the text. Only a
# whole cell counts: in another locale, the end of one runs on into the next.
_NO_FORMULA = r"^ *([+-][$£€¥]?[.,]?\d[\d.,]*([eE][+-]?\d+)?( ?[%$£€¥])?|-+|[=+@]) *$"
MAX_SHEET_ROWS = 1_048_575
_MAX_COLUMNS = 16_384
_MAX_TEXT_LENGTH = 32_767
# Excel keeps 15 digits, and its calendar is wrong before March 1900.
_EXACT_NUMBER = r"^-?(\d\.?){1,15}(e[-+]\d\d?)?$"
_CALENDAR = datetime(1900, 3, 1), datetime(9999, 12, 31)
_OTHER_FORMAT_REMEDY = "Export to .csv or .parquet."


def write_csv(file: IO[bytes], schema: pa.Schema, count: int, blocks: Blocks) -> None:
    """Write rows as UTF-8 CSV with a header. Null is a blank, and the empty string is `""`."""
    header = _quoted(pa.array(schema.names), _HEADER_NEEDS_QUOTES)
    file.write(",".join(header.to_pylist()).encode() + b"\n")
    _write_lines(file, blocks(_csv_lines))


def write_json_lines(file: IO[bytes], schema: pa.Schema, count: int, blocks: Blocks) -> None:
    """Write each row as a JSON object on a line of its own."""
    _write_lines(file, blocks(lambda b: joined_text(json_rows(b), "\n")))


def write_parquet(file: IO[bytes], schema: pa.Schema, count: int, blocks: Blocks) -> None:
    """Write rows as a Parquet file, compressed with Zstandard."""
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for block in blocks(lambda block: block):
            writer.write_batch(block)


def write_xlsx(file: IO[bytes], schema: pa.Schema, count: int, blocks: Blocks) -> None:
    """Write rows as an Excel workbook of one sheet, or refuse more than a sheet holds."""
    import xlsxwriter

    if count > MAX_SHEET_ROWS or len(schema) > _MAX_COLUMNS:
        raise InputError(
            f"A worksheet holds {MAX_SHEET_ROWS:,} rows and {_MAX_COLUMNS:,} columns; this table "
            f"has {count:,} and {len(schema):,}.",
            _OTHER_FORMAT_REMEDY,
        )
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        day, moment = (
            book.add_format({"num_format": f}) for f in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
        )
        styles = [
            day if types.is_date(k) else moment if k == TIMESTAMP else None for k in schema.types
        ]
        sheet.freeze_panes(1, 0)
        # A string must not become a formula, a link or rich text, whatever it starts with.
        sheet.add_write_handler(str, _write_text)
        for at, (name, style) in enumerate(zip(schema.names, styles, strict=True)):
            sheet.set_column(at, at, max(min(len(name) + 2, 40), 19 if style else 10))
            sheet.write(0, at, name, bold)
        row = 0
        for columns in blocks(
            lambda block: list(map(_worksheet_values, block.schema.names, block.columns))
        ):
            for values in zip(*columns, strict=True):
                row += 1
                for at, value in enumerate(values):
                    if value is not None:
                        sheet.write(row, at, value, styles[at])


FORMATS: dict[str, FormatWriter] = {
    ".csv": write_csv,
    ".jsonl": write_json_lines,
    ".parquet": write_parquet,
    ".xlsx": write_xlsx,
}


def escape_formulas(values: pa.Array) -> pa.Array:
    """Put an apostrophe before any text that a spreadsheet would run as a formula.

    Numbers stay as they are.
    """
    if pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type):
        return values
    text = to_text(values)
    escaped = pc.replace_substring_regex(text, f"{CELL_START}({FORMULA_START})", r"\1'\2")
    return pc.if_else(pc.match_substring_regex(text, _NO_FORMULA), text, escaped)


def disambiguate_decimals(values: pa.Array, suffix: str) -> pa.Array:
    """Add a zero to numbers whose decimal point could pass for a thousands separator.

    A dataset with decimal commas would read `1.250` back as 1250, so it is written as `1.2500`.
    """
    kind = values.type
    # In JSON, only decimals are written as text.
    if not (pa.types.is_decimal(kind) or (pa.types.is_floating(kind) and suffix == ".csv")):
        return values
    text = to_text(values)
    if not all_like_thousands([MemoryPiece(text)], ()):
        return values
    return pc.replace_substring_regex(text, f"^{LIKE_THOUSANDS}$", r"\00")


def _write_lines(file: IO[bytes], blocks: Iterator[pa.Array]) -> None:
    for lines in blocks:
        file.write(text_bytes(lines).data)


def _csv_lines(block: pa.RecordBatch) -> pa.Array:
    """Render each row of a block as a line of CSV."""
    pattern = _NEEDS_QUOTES if block.num_columns > 1 else _ALONE_NEEDS_QUOTES
    cells = [
        to_text(column) if pa.types.is_primitive(column.type) else _quoted(to_text(column), pattern)
        for column in block.columns
    ]
    return joined_text(pc.binary_join_element_wise(*cells, ",", null_handling="replace"), "\n")


def _quoted(text: pa.Array, pattern: str) -> pa.Array:
    """Put CSV quotes around the values that match `pattern`."""
    needs = pc.match_substring_regex(text, pattern)
    if not needs.true_count:
        return text
    return pc.if_else(needs, joined_text('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> Any:
    """Write a string into a worksheet's cell as plain text, whatever it looks like."""
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy this into the sheet as XML, taking it for its own rich text.
        return sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    return sheet.write_string(row, column, text, style)


def _worksheet_values(name: str, column: pa.Array) -> list[Any]:
    """Convert a column to worksheet values. What Excel cannot hold exactly becomes text."""
    kind, text = column.type, to_text(column)
    if (pc.max(pc.utf8_length(text)).as_py() or 0) > _MAX_TEXT_LENGTH:
        raise InputError(
            f"Column {quoted(name)} has a value longer than a cell's {_MAX_TEXT_LENGTH:,} "
            "characters.",
            _OTHER_FORMAT_REMEDY,
        )
    if types.is_boolean(kind):
        return list(column.to_pylist())
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        exact = pc.match_substring_regex(text, _EXACT_NUMBER)
        native = pc.if_else(exact, text, None).cast(pa.float64())
    elif types.is_date(kind) or kind == TIMESTAMP:
        moments = column.cast(TIMESTAMP)
        known = pc.and_(pc.greater_equal(moments, _CALENDAR[0]), pc.less(moments, _CALENDAR[1]))
        native = pc.if_else(pc.and_(known, pc.equal(pc.subsecond(moments), 0)), column, None)
    else:
        return list(text.to_pylist())
    return [
        t if n is None else n for n, t in zip(native.to_pylist(), text.to_pylist(), strict=True)
    ]
