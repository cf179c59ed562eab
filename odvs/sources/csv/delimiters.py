"""Finding what separates the cells of a CSV file."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.csv.layout import CsvHead
from odvs.sources.options import ReadOptions
from odvs.sources.table_bounds.lines import Record, is_number
from odvs.sources.table_bounds.titles import find_header

_DELIMITERS = ",;\t|"


def find_delimiter(head: CsvHead, name: str, options: ReadOptions) -> str:
    """Return the separator of a CSV file: the one given, the one on a `sep=` line, or the best fit.

    A `sep=` line wins over a remembered separator. A file that two separators fit equally well is
    refused.
    """
    stated = head.stated_delimiter
    given = options.delimiter
    if named := (stated or given) if "delimiter" in options.remembered else (given or stated):
        return _valid_delimiter(named, options)
    start = options.header_row or (None if options.header else options.first_row) or 1
    looks_like_header = {
        delimiter: head.as_standard(head.dialect(delimiter, options))
        for delimiter in _DELIMITERS
        if delimiter not in (options.quote, options.escape)
    }
    found = {
        d: [record for record in each.records(d, options.skipped) if record.line >= start]
        for d, each in looks_like_header.items()
    }
    placed = options.header_row is not None or not options.header
    headers = {d: _header(records, placed) for d, records in found.items() if _non_blank(records)}
    splitting = [d for d, header in headers.items() if len(header.cells) > 1]
    ranks = {d: _rank(looks_like_header[d], headers[d], _non_blank(found[d]), d) for d in splitting}
    ranked = sorted(ranks, key=ranks.__getitem__, reverse=True)
    if len(ranked) > 1 and _is_tie(ranked[0], ranks[ranked[0]], ranks[ranked[1]]):
        raise InputError(
            f"Both {quoted(ranked[0])} and {quoted(ranked[1])} could separate the cells of {name}.",
            "Name the right one with --delimiter.",
        )
    # A stray quote before the first tab hides every separator.
    top = b"".join(head.lines[max(start - head.line, 0) :][:1])
    if not ranked and re.fullmatch(rb'"[^"]*\t[^"]*', top):
        return "\t"
    if not ranked and not placed:
        _refuse_title(found, name)
    return ranked[0] if ranked else next(iter(looks_like_header))


def check_one_column(records: Sequence[Record], name: str) -> None:
    """Refuse a CSV file that was read as one column, if all its lines seem to have several cells.

    Splitting them would be a guess, since `"1,2"` may be the number 1.2.
    """
    header, *rows = (record.first for record in records if record.filled or record is records[0])
    confirm = 'If it is one column, pass --delimiter ",".'
    for mark in _DELIMITERS:
        if rows and mark in header and {row.count(mark) for row in rows} == {header.count(mark)}:
            raise InputError(
                f"Each line of {name} is in quotes as a whole, and so is one cell.",
                f"If {quoted(mark)} separates its cells, remove those quotes. {confirm}",
            )
    parts = [row.split() for row in rows]
    alike = {len(words) for words in parts} == {len(header.split())} != {1}
    if alike and all(sum(map(is_number, words)) > 1 for words in parts):
        raise InputError(
            f"{name} may be one column, or have spaces between its cells.",
            f'If spaces part them, pass --delimiter " ". {confirm}',
        )


def _valid_delimiter(delimiter: str, options: ReadOptions) -> str:
    """Return the character that a given separator stands for, or refuse one that cannot be used."""
    character = "\t" if delimiter in ("tab", "\\t") else delimiter
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise InputError(
            f"{quoted(delimiter)} cannot separate cells.", "Give one ASCII character, or tab."
        )
    if character in (options.quote, options.escape):
        raise InputError(
            f"{quoted(delimiter)} cannot both separate cells and quote or escape them.",
            "Correct --delimiter, --quote or --escape.",
        )
    return character


def _non_blank(records: list[Record]) -> list[Record]:
    """Return the records that have some text or more than one cell."""
    return [record for record in records if record.filled or len(record.cells) > 1]


def _header(records: list[Record], placed: bool) -> Record:
    """Return the header record: the first if the options say where it is, or else the likeliest."""
    return _non_blank(records)[0] if placed else find_header(records)


def _rank(head: CsvHead, header: Record, records: list[Record], delimiter: str) -> tuple[int, ...]:
    """Score a candidate separator, higher being better.

    The right one splits the most lines in a row, leaves quotes whole, and splits the lines alike.
    """
    line = head.lines[header.line - head.line].decode("latin-1").rstrip("\r\n")
    mark = re.escape(delimiter)
    cell = rf'(?: ?"(?:[^"]|"")*+"? *|[^"{mark}]*+)'
    whole_quotes = re.fullmatch(rf"{cell}(?:{mark}{cell})*+", line) is not None
    widths = [len(record.cells) for record in records if record.line >= header.line]
    split = max(len(list(run)) for wide, run in groupby(widths, lambda width: width > 1) if wide)
    return split, whole_quotes, widths.count(len(header.cells)), len(header.cells)


def _is_tie(best: str, rank: tuple[int, ...], next_rank: tuple[int, ...]) -> bool:
    """Tell whether the two best separators score too alike to choose between them.

    More cells do not speak for the comma, which also splits `Length, m` and `1,5`.
    """
    has_rows = rank[0] > 1
    return rank[:-1] == next_rank[:-1] if best == "," and has_rows else rank == next_rank


def _refuse_title(found: dict[str, list[Record]], name: str) -> None:
    """Refuse a file whose first line has one cell while most lines have several.

    A table below a title that `find_header` is unsure of would otherwise pass for one column.
    """
    for delimiter, records in found.items():
        rows = _non_blank(records)
        table = [row for row in rows if len(row.cells) > 1]
        widths = Counter(len(row.cells) for row in table)
        if len(table) > max(1, len(rows) // 2) and len(widths) == 1:
            raise InputError(
                f"The first line of {name} has one cell, but those from line {table[0].line:,} on "
                f"have {len(table[0].cells)}, separated by {quoted(delimiter)}.",
                f"If that is the header, pass --header-row {table[0].line}; if it is a row, "
                f"--no-header --first-row {table[0].line}. If the file is one column, pass "
                "--delimiter with a character that it does not use.",
            )
