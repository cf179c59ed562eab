"""Printing tables, JSON, counts, sizes and times.

Users' text is never taken for markup, and cannot send commands to the terminal.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from odvs.terminal import printable

if TYPE_CHECKING:
    from rich.console import Console

_MAX_CELL_WIDTH = 60
_MAX_FITTED_ROWS = 200
# Larger JSON is printed on one line, because Python is many times slower when it indents.
_MAX_INDENTED_BYTES = 1 << 18
# A table's cell is plain text, or a pair of text and its Rich style.
_Styled = tuple[str, str]
Cell = str | _Styled


def print_json(value: Any) -> None:
    """Print a value as JSON, indented unless it is large."""
    text = json.dumps(value)
    print(text if len(text) > _MAX_INDENTED_BYTES else json.dumps(value, indent=2))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], right: Sequence[str] = ()
) -> None:
    """Print rows as a table, with long cells cut short.

    The columns whose headers are in `right` are aligned to the right.
    """
    from rich.console import Console

    # A pipe has no width to fit into.
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    head, *body = ([_one_line(cell) for cell in row] for row in (headers, *rows))
    to_right = [header in right for header in headers]
    (_print_fitted if len(body) <= _MAX_FITTED_ROWS else _print_long)(console, head, body, to_right)


def _one_line(cell: Cell) -> _Styled:
    """Return a cell's text as one short, printable line, with its style."""
    text, style = (cell, "") if isinstance(cell, str) else cell
    line = printable(text).replace("\n", "\\n")
    return line if len(line) <= _MAX_CELL_WIDTH else line[: _MAX_CELL_WIDTH - 1] + "…", style


def _print_fitted(
    console: "Console", head: list[_Styled], body: list[list[_Styled]], to_right: list[bool]
) -> None:
    """Print a short table with Rich, which folds cells to fit the screen."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, right in zip(head, to_right, strict=True):
        table.add_column(Text(*header), justify="right" if right else "left", overflow="fold")
    for row in body:
        table.add_row(*(Text(*cell) for cell in row))
    console.print(table)


def _print_long(
    console: "Console", head: list[_Styled], body: list[list[_Styled]], to_right: list[bool]
) -> None:
    """Print a long table without folding its cells, for which Rich takes milliseconds a row."""
    from rich.cells import cell_len

    widths = [max(cell_len(text) for text, _ in cells) for cells in zip(head, *body, strict=True)]

    @cache
    def escape_codes(style: str) -> list[str]:
        """Return the terminal codes that start and end a style."""
        with console.capture() as shown:
            console.print("|", style=style, end="")
        return shown.get().split("|")

    def padded(cell: _Styled, width: int, right: bool) -> str:
        gap, text = " " * (width - cell_len(cell[0])), cell[0].join(escape_codes(cell[1]))
        return gap + text if right else text + gap

    def print_row(row: Iterable[_Styled]) -> None:
        print("  ".join(map(padded, row, widths, to_right)))

    print_row((text, "bold") for text, _ in head)
    print(("-" if console.options.ascii_only else "─") * (sum(widths) + 2 * len(widths) - 2))
    for row in body:
        print_row(row)


def count(number: int, noun: str) -> str:
    """Format a number with its noun, as in "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def utc_minute(time: datetime | None) -> str:
    """Format a UTC time to the minute. None gives the empty text."""
    return f"{time:%Y-%m-%d %H:%M} UTC" if time else ""


def size(number: float) -> str:
    """Format a number of bytes in decimal units, as in "1.5 MB"."""
    for unit in ("B", "kB", "MB", "GB"):
        if number < 1000:
            return f"{number:.0f} B" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1000
    return f"{number:.1f} TB"
