"""Finding the notes below a table. A row that might be data is never taken for one."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from odvs.sources.table_bounds.lines import Record, figure_columns

_LABELLED = re.compile(
    r"(data )?(sources?|(foot)?notes?|nb|quellen?|fuente|fonte|bron|hinweis|anmerkung(en)?"
    r"|(last )?updated|generated|exported|downloaded|retrieved|copyright)\b[^:]{0,12}:.*"
    r"|©.*|```|\(\d+ rows?( affected)?\)",
    re.I | re.S,
)
_MARKED = re.compile(r"(#|\*+|†|//) .*", re.S)
_TOTAL = re.compile(
    r"((grand|sub) ?)?totals?:?|sum(me)?:?|(ins)?gesamt|totaal|totale|итого|合計|合计", re.I
)


def trailing_notes(tail: Sequence[Record], body: Sequence[Record], width: int) -> int:
    """Count the last records of a table that are notes, or blank lines among the notes.

    `body` is the first rows. Only a blank line or fewer cells set a note apart from the table.
    """
    run, rows = _trailing_texts(tail, body, width)
    above = tail[: len(tail) - len(run)]
    # Some writers put a blank line after every row.
    spaced_out = len(rows) > 1 and not any(a.filled and b.filled for a, b in pairwise(above))
    for at, record in enumerate(run):
        notes = [note for note in run[at:] if note.filled]
        if not record.filled:
            parted = bool(notes) and not (spaced_out and len(notes[0].cells) == width)
            labelled = any(_LABELLED.fullmatch(note.first) for note in notes)
            if parted and (labelled or all(_is_unlike(note, rows, width) for note in notes)):
                return len(run) - at
        elif all(len(note.cells) < width for note in notes) and _out_of_place(record, rows, width):
            return len(run) - at
    return 0


def note_like_rows(tail: Sequence[Record], body: Sequence[Record], width: int) -> int:
    """Count the last rows that read like notes, though nothing sets them apart from the table."""
    run, rows = _trailing_texts(tail, body, width)
    filled = [record for record in run if record.filled]
    first = (at for at, record in enumerate(filled) if _out_of_place(record, rows, width))
    return len(filled) - next(first, len(filled))


def is_total(record: Record) -> bool:
    """Tell whether a record is a row of totals: a word such as Total, followed by values."""
    return len(record.filled) > 1 and bool(_TOTAL.fullmatch(record.first))


def is_single_text(record: Record, width: int) -> bool:
    """Tell whether a record is one filled cell, or one sentence whose commas were not quoted."""
    if len(record.filled) == 1:
        return True
    commas = all(cell.startswith(" ") for cell in record.cells[1:])
    return commas and (len(record.cells) != width or bool(_LABELLED.fullmatch(record.first)))


def reads_like_note(text: str) -> bool:
    """Tell whether a text reads like a note: a sentence, or behind a label or a comment sign."""
    prose = len(re.findall(r"[^\W\d_]{2,}", text)) > 2 or ": " in text
    return prose or bool(_MARKED.fullmatch(text) or _LABELLED.fullmatch(text))


def _trailing_texts(
    tail: Sequence[Record], body: Sequence[Record], width: int
) -> tuple[list[Record], list[Record]]:
    """Return the blank and single-text records at the end of a table, and its first rows above."""
    run = list(takewhile(lambda r: not r.filled or is_single_text(r, width), reversed(tail)))[::-1]
    if width < 2 or not run or not any(record.filled for record in tail[: -len(run)]):
        return [], []
    return run, [row for row in body if row.filled and row.start < run[0].start]


def _column_of(record: Record, rows: Sequence[Record]) -> list[str]:
    """Return the values that `rows` have in the column of a record's first filled cell."""
    column = min(record.filled)
    return [row.filled[column] for row in rows if column in row.filled]


def _is_unlike(record: Record, rows: Sequence[Record], width: int) -> bool:
    """Tell whether a record reads like a note while no cell of its column does.

    It is never so in a table that has rows of a single text.
    """
    if any(is_single_text(row, width) for row in rows) or any(
        map(reads_like_note, _column_of(record, rows))
    ):
        return False
    return reads_like_note(record.first)


def _out_of_place(record: Record, rows: Sequence[Record], width: int) -> bool:
    """Tell whether a record right below the rows is unlike anything in its column."""
    if _LABELLED.fullmatch(record.first):
        return not any(map(_LABELLED.fullmatch, _column_of(record, rows)))
    marked = len(record.cells) != width and bool(_MARKED.fullmatch(record.first))
    return _is_unlike(record, rows, width) and (
        marked or min(record.filled) in figure_columns(rows)
    )
