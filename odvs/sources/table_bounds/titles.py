"""Finding the header below any titles, and noticing when the first rows are no data."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.inference.parsing import MISSING_MARKS
from odvs.sources.table_bounds.lines import (
    Record,
    RecordSample,
    figure_columns,
    has_only_names,
    is_figure,
    is_series_above,
    looks_like_header,
)

_MAX_TITLES = 40
_MAX_ODD_WORDS = 2
_COMMENT = ("#", "```", "//")


def find_header(head: Sequence[Record]) -> Record:
    """Return the header among a file's first records.

    It is the first that is not blank, unless a later one is plainly the header below some titles.
    """
    rows = [record for record in head if record.filled]
    after_blank = {b.line for a, b in pairwise(head) if not a.filled}
    header, fullest = rows[0] if rows else head[0], 0
    for at, row in enumerate(rows[: _MAX_TITLES + 1]):
        above, below = rows[:at], rows[at + 1 :]
        commented = bool(above) and all(title.first.startswith(_COMMENT) for title in above)
        if commented and _is_header_below_comments(row, above, below):
            header = row
        elif above and len(row.filled) > fullest and _covers_columns(row, below):
            header = (
                row
                if _is_header_below_titles(row, above, below, row.line in after_blank)
                else header
            )
        fullest = len(row.filled) if header is row else max(fullest, len(row.filled))
    return header


def check_header(header: Record, rows: Sequence[Record], sample: RecordSample) -> None:
    """Refuse a header that may as well be the first row."""
    rows = [row for row in rows if row.filled and row.filled != header.filled]
    figures = figure_columns(rows or [header])
    if header.words_in(figures) or is_series_above(header, rows):
        return
    for at, cell in header.filled.items():
        below = [row.filled[at] for row in rows if at in row.filled]
        truth = bool(below) and {text.lower() for text in (cell, *below)} <= {"true", "false"}
        figure = at in figures and (is_figure(cell) or cell in MISSING_MARKS)
        if below.count(cell) > 1 or truth or figure:
            raise InputError(
                f"The header of {sample.name} has values such as {quoted(cell)}, as a row would.",
                f"If {sample.unit} {header.line:,} is a row, pass --no-header"
                f"{f' --first-row {header.line}' if header.line > 1 else ''}. If it names the "
                f"columns, pass --header-row {header.line}.",
            )


def leading_notes(rows: Sequence[Record]) -> list[Record]:
    """Return the first rows that have words and no numbers where the later rows have figures.

    Such rows are usually units or notes under the header.
    """
    rows = [row for row in rows if row.filled]
    figures = figure_columns(rows[min(len(rows) // 2, _MAX_TITLES) :])
    notes = list(takewhile(lambda r: r.words_in(figures) and not r.numbers_in(figures), rows))
    rest = rows[len(notes) :]
    words = {word for note in notes for word in note.words_in(figures)}
    if len(rest) < 2 or any(words.intersection(row.words_in(figures)) for row in rest):
        return []
    return notes


def check_leading_notes(
    header: Record | None, rows: Sequence[Record], sample: RecordSample, may_refuse: bool
) -> list[str]:
    """Return a warning if the first rows have words above a table's figures, as units would.

    With `may_refuse`, a file with more such words than a few odd values would explain is refused.
    """
    name, unit = sample.name, sample.unit
    if not (notes := leading_notes(rows)):
        return []
    first, last = notes[0].line, notes[-1].line
    data = next(row.line for row in rows if row.filled and row.line > last)
    which = f"{unit} {first:,}" if first == last else f"{unit}s {first:,} to {last:,}"
    other_header = ""
    if header and len(notes[-1].filled) >= len(header.filled) and has_only_names(notes[-1]):
        other_header += f" If the header is {unit} {last}, pass --header-row {last}."
    if header and len(notes) > 1:
        other_header += f" If {unit} {header.line} is a note too, add --no-header."
    figures = figure_columns([row for row in rows if row.line > last])
    words = list(dict.fromkeys(word for note in notes for word in note.words_in(figures)))
    cause = f"{name} has words such as {quoted(notes[0].first)} on {which}, above numbers or dates."
    remedy = (
        f"If they are notes or units, pass --first-row {data}; if not, --first-row {first}."
        f"{other_header}"
    )
    if may_refuse and len(words) > _MAX_ODD_WORDS:
        raise InputError(cause, remedy)
    return [f"{cause} They are read as rows. {remedy}"]


def _covers_columns(row: Record, below: Sequence[Record]) -> bool:
    """Tell whether a row fills most columns of the rows below, and most of these are no wider."""
    if 2 * len(row.filled) <= max((len(other.filled) for other in below), default=0):
        return False
    return 2 * sum(other.extent > len(row.cells) for other in below) <= len(below)


def _is_header_below_comments(
    row: Record, above: Sequence[Record], below: Sequence[Record]
) -> bool:
    """Tell whether a row is the header, given that all the lines above it start as comments do.

    A header may begin with # too, but then its cells are names and as many as the table's.
    """
    if row.first.startswith(_COMMENT) and not looks_like_header(row, below):
        return False
    last = above[-1]
    prose = len(last.filled) == 1 or any(cell.startswith(" ") for cell in last.cells[1:])
    return (prose or len(last.cells) != len(row.cells)) and (
        len(row.filled) > 1 and has_only_names(row) and _covers_columns(row, below)
    )


def _is_header_below_titles(
    row: Record, above: Sequence[Record], below: Sequence[Record], after_blank: bool
) -> bool:
    """Tell whether a row is the header, and the sparser lines above it are only titles."""
    width = len(row.filled)
    # Of two tables, the first is not the title of a shorter second.
    if sum(len(title.filled) > 1 for title in above) > max(len(below), 2):
        return False
    sparse = all(2 * len(title.filled) <= width for title in above)
    # One wide row among narrow ones is a faulty row.
    narrow = {len(title.cells) for title in above} - {len(row.cells)}
    if 2 * sum(len(other.cells) in narrow for other in below) > len(below):
        return False
    slight = sparse or all(len(title.cells) < len(row.cells) for title in above)
    if after_blank and ((sparse and below) or (slight and has_only_names(row))):
        return True
    if (slight or after_blank) and looks_like_header(row, below):
        return True
    lone = all(list(title.filled) == [0] for title in above)
    full_rows = 2 * sum(len(other.cells) == len(row.cells) for other in below) > len(below)
    return lone and width > 2 and full_rows and has_only_names(row)
