"""Finding and naming what is wrong with the records of a CSV file."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.errors import InputError
from odvs.names import counted, quoted
from odvs.sources import limits
from odvs.sources.csv.layout import CsvLayout

_QUOTING_REMEDY = (
    'Put the whole cell in quotes and write each quote in it as "", or pass --quote none if the '
    "file's quotes are all plain text."
)


class QuotingError(InputError):
    """A CSV file is invalid when its quotes enclose cells, but may be valid if they are text."""


def unclosed_quote(layout: CsvLayout, offset: int) -> InputError:
    """Build the error for a quote that never closes, in the row that starts at byte `offset`."""
    return _backslash_error(layout, offset) or QuotingError(
        f"A quote opens in the row on {_describe_line(layout, offset)} and never closes.",
        f"Check that the file is complete. {_QUOTING_REMEDY}",
    )


def too_many_cells(layout: CsvLayout, offset: int, cells: int) -> InputError:
    """Build the error for a row, at byte `offset`, that has more cells than the header."""
    return _backslash_error(layout, offset) or QuotingError(
        f"{_describe_line(layout, offset, 'Line')} has {counted(cells, 'cell')}, but the header "
        f"has {layout.width}.",
        "Correct the line and its quotes. Pass --header-row if the header is another line, "
        f"--delimiter if the cells are not separated by {quoted(layout.delimiter)}, --quote if "
        'they are not enclosed in ", --footer-rows if the line is a note below the table, or '
        f"--no-header --first-row {layout.line} to keep every cell in columns without names.",
    )


def refuse_long_row(layout: CsvLayout, offset: int, size: int) -> None:
    """Refuse the row at byte `offset` if its `size` in bytes is over the limit."""
    if size > limits.MAX_ROW_BYTES:
        raise limits.row_too_long(_describe_line(layout, offset))


def check_quotes(content: bytearray, offset: int, layout: CsvLayout) -> None:
    """Refuse a block in which a cell goes on after its closing quote.

    Parsers drop the quotes of such a cell. It is also how a stray quote shows: it runs on to the
    quote that opens another cell, and takes the rows between for its text.
    """
    if b'"' not in content or quotes_pair_up(content, layout.delimiter):
        return
    ends = rf"\x{ord(layout.delimiter):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*" *|(?:[^"{ends}][^{ends}]*)?)[{ends}]'
    whole = pa.array([content], pa.large_binary())
    if pc.match_substring_regex(whole, rf"^(?:{cell})*$")[0].as_py():
        return
    sound = re.match(f"(?:{cell})*+".encode(), content)
    offset += sound.end() if sound else 0
    raise _backslash_error(layout, offset) or QuotingError(
        f"A quote opens on {_describe_line(layout, offset)} and closes in the middle of a cell.",
        _QUOTING_REMEDY,
    )


def lines_are_rows(layout: CsvLayout, max_short: int) -> bool:
    """Tell whether each line of a CSV file would be a valid row if quotes were plain text.

    Up to `max_short` lines may lack cells, and any may be blank.
    """
    position = layout.start
    with layout.path.open(encoding="latin-1", newline="") as text:
        text.seek(position)
        while position < layout.stop and (line := text.readline()):
            position += len(line)
            cells = line.count(layout.delimiter) + 1
            max_short -= cells < layout.width and not line.isspace()
            if cells > layout.width or max_short < 0:
                return False
    return True


def ambiguous_quote(layout: CsvLayout, line: int, is_valid: bool) -> InputError:
    """Build the error for a quote that makes one cell of lines that could each be a row.

    `is_valid` is whether every row has all its cells under quoting too.
    """
    return (InputError if is_valid else QuotingError)(
        f"A quote on line {line:,} of {layout.name} makes one cell of several lines, but each "
        "line could also be a row.",
        "If quotes are plain text, pass --quote none. If they enclose cells, pass --quote '\"'.",
    )


def quotes_pair_up(content: bytearray, delimiter: str) -> bool:
    """Tell quickly whether every quote of a block is at the edge of a cell, or is doubled.

    The block must start and end with a line end. False does not prove that it is invalid.
    """
    data = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    outside = data[quotes[::2] - 1].tobytes() + data[1:][quotes[1::2]].tobytes()
    return not outside.translate(None, f'"\r\n{delimiter}'.encode())


def _backslash_error(layout: CsvLayout, offset: int) -> InputError | None:
    """Build the error that suggests `--escape`, if backslashes explain the row at `offset`."""
    with layout.path.open("rb") as file:
        file.seek(offset)
        text = file.read(1 << 20).decode("latin-1")
    mark = re.escape(layout.delimiter)
    cell = rf'(?:"(?:[^"\\]|\\.|"")*+"|(?!")(?:[^{mark}\r\n\\]|\\.)*+)'
    row = re.match(rf"{cell}(?:{mark}{cell})*+(?![^\r\n])", text, re.S)
    if row is None or not re.search(rf'\\["{mark}]', row[0]):
        return None
    return InputError(
        f"{_describe_line(layout, offset, 'Line')} seems to escape quotes or separators with a "
        "backslash.",
        "If it does, pass --escape '\\'. If quotes and backslashes are plain text, pass --quote "
        "none, or correct the line.",
    )


def _describe_line(layout: CsvLayout, offset: int, word: str = "line") -> str:
    """Name the line that holds the byte at `offset`, as in `line 7 of sales.csv`."""
    line, position = 1, 0
    with layout.path.open(encoding="latin-1", newline="") as text:
        while position <= offset and (content := text.readline(offset - position + 2)):
            if (position := position + len(content)) > offset:
                break
            line += 1
    return f"{word} {line:,} of {layout.name}"
