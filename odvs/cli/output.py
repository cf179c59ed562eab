"""Printing. Users' text is never taken for markup, and cannot send the terminal commands."""

import json
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from odvs.terminal import printable

if TYPE_CHECKING:
    from rich.console import Console

_WIDEST_CELL = 60
_MAX_FITTED_ROWS = 200
# Python indents JSON many times slower than it writes it.
_MAX_INDENTED_BYTES = 1 << 18
# Text, or text and its style.
_Styled = tuple[str, str]
Cell = str | _Styled


def print_json(value: Any) -> None:
    text = json.dumps(value)
    print(text if len(text) > _MAX_INDENTED_BYTES else json.dumps(value, indent=2))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], right: Sequence[str] = ()
) -> None:
    """`right` names the columns of numbers."""
    from rich.console import Console

    # A pipe has no width to fit into.
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    head, *body = ([_one_line(cell) for cell in row] for row in (headers, *rows))
    to_right = [header in right for header in headers]
    (_print_fitted if len(body) <= _MAX_FITTED_ROWS else _print_long)(console, head, body, to_right)


def _one_line(cell: Cell) -> _Styled:
    text, style = (cell, "") if isinstance(cell, str) else cell
    line = printable(text).replace("\n", "\\n")
    return line if len(line) <= _WIDEST_CELL else line[: _WIDEST_CELL - 1] + "…", style


def _print_fitted(
    console: "Console", head: list[_Styled], body: list[list[_Styled]], to_right: list[bool]
) -> None:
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
    """Without folding cells to the screen's width, for which Rich takes milliseconds a row."""
    from rich.cells import cell_len

    widths = [max(cell_len(text) for text, _ in cells) for cells in zip(head, *body, strict=True)]

    @cache
    def around(style: str) -> list[str]:
        with console.capture() as shown:
            console.print("|", style=style, end="")
        return shown.get().split("|")

    def padded(cell: _Styled, width: int, right: bool) -> str:
        gap, text = " " * (width - cell_len(cell[0])), cell[0].join(around(cell[1]))
        return gap + text if right else text + gap

    def print_row(row: Iterable[_Styled]) -> None:
        print("  ".join(map(padded, row, widths, to_right)))

    print_row((text, "bold") for text, _ in head)
    print(("-" if console.options.ascii_only else "─") * (sum(widths) + 2 * len(widths) - 2))
    for row in body:
        print_row(row)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if number < 1000:
            return f"{number:.0f} B" if unit == "B" else f"{number:.1f} {unit}"
        number /= 1000
    return f"{number:.1f} TB"
