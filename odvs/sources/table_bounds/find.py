"""Where the table is among the lines of a CSV file or the rows of a sheet."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from odvs.errors import InputError
from odvs.names import counted, listed, quoted
from odvs.sources.options import ReadOptions
from odvs.sources.remembered_options import check_remembered_header, check_remembered_notes
from odvs.sources.table_bounds.footers import is_total, note_like_rows, trailing_notes
from odvs.sources.table_bounds.lines import Record, RecordSample
from odvs.sources.table_bounds.titles import (
    check_header,
    check_leading_notes,
    find_header,
    leading_notes,
)


@dataclass(frozen=True)
class TableBounds:
    """Where a table starts and ends in a CSV file or sheet, and the titles and notes around it."""

    header: Record | None
    # The first rows. The table has none if this is empty.
    body: Sequence[Record]
    # The first record below the table, if there is one.
    end: Record | None
    notes: list[str]
    warnings: list[str]
    options: dict[str, str] = field(default_factory=dict)


def find_bounds(sample: RecordSample, options: ReadOptions) -> TableBounds:
    """Find a table's header, first rows and end, from the options and a sample of its records.

    A line that may or may not be data gives a warning or is refused.
    """
    name, unit = sample.name, sample.unit
    header = _header(sample, options)
    first = options.first_row or (header.line + 1 if header else 1)
    if header and first <= header.line:
        raise InputError(
            f"The header of {name} is {unit} {header.line:,}, so no row is at {first:,}.",
            "Correct --first-row, or pass --header-row or --no-header.",
        )
    body = [record for record in sample.head if record.line >= first]
    if options.first_row and not body and "first_row" not in options.remembered:
        raise InputError(f"{name} has no {unit} {first:,}.", "Correct --first-row.")
    width = max(len(record.cells) for record in ([header] if header else body or sample.head))
    footer, hints = _footer(sample, body, width, options)
    body = [record for record in body if not footer or record.start < footer[0].start]
    above = [r for r in sample.head if r.line < first and r is not header and r.filled]
    titles, notes = sample.texts(above), sample.texts(footer)
    warnings = []
    if header and titles and options.header_row is None and above[0].line < header.line:
        warnings.append(
            f"The header of {name} is {unit} {header.line:,}. What stands above it is kept in the "
            f"manifest: {listed(titles, 3)}. To choose or confirm the header, pass --header-row."
        )
    if notes and options.footer_rows is None:
        warnings.append(
            f"{name} ends in {counted(len(notes), 'note')}, kept in the manifest: "
            f"{listed(notes, 3)}. To read such {unit}s as rows, pass --footer-rows 0."
        )
    if header and options.header_row is None:
        check_header(header, body, sample)
    elif header and "header_row" in options.remembered:
        check_remembered_header(header, sample, options)
    if options.first_row is None:
        try:
            warnings += check_leading_notes(header, body, sample, options.cleaning)
        except InputError as error:
            # One refusal names the options for both ends of the table.
            raise InputError(error.cause, " ".join([error.remedy, *hints])) from None
    below_header = [r for r in above if header is None or r.line > header.line]
    for option, records in [("first_row", below_header), ("footer_rows", footer)]:
        if option in options.remembered:
            check_remembered_notes(option, records, body, sample, options.stored.notes)
    used = {"header_row": str(header.line)} if header and titles else {}
    return TableBounds(
        header, body, next(iter(footer), None), titles + notes, warnings + hints, used
    )


def _header(sample: RecordSample, options: ReadOptions) -> Record | None:
    """Return the header that the options name or that is found, or None for `--no-header`."""
    if not options.header:
        return None
    if options.header_row is None:
        return find_header(sample.head)
    header = next((r for r in sample.head if r.line == options.header_row), None)
    if header is None or not header.filled:
        raise InputError(
            f"{sample.name} has no header at {sample.unit} {options.header_row:,}.",
            'Correct --header-row, or pass --header-row "" to have the header found.',
        )
    return header


def _footer(
    sample: RecordSample, body: Sequence[Record], width: int, options: ReadOptions
) -> tuple[Sequence[Record], list[str]]:
    """Return the records below the table, and warnings about last rows that may be no data."""
    tail = [record for record in sample.tail if body and record.start >= body[0].start]
    if options.footer_rows is not None:
        return _last_filled(tail, options.footer_rows, sample), []
    above = {note.line for note in leading_notes(body)}
    first_rows = [record for record in body if record.line not in above]
    cut = len(tail) - trailing_notes(tail, first_rows, width)
    if not options.cleaning and all(len(record.cells) == width for record in tail[cut:]):
        cut = len(tail)
    footer, count = tail[cut:], sum(bool(record.filled) for record in tail[cut:])
    if more := note_like_rows(tail[:cut], first_rows, width):
        return footer, [
            f"{sample.name} ends in what looks like {counted(more, 'note')}, read as rows. To "
            f"leave that out, pass --footer-rows {count + more}; to confirm it, --footer-rows "
            f"{count}."
        ]
    rows = [record for record in tail[:cut] if record.filled]
    if len(rows) > 1 and is_total(rows[-1]) and not any(map(is_total, rows[:-1])):
        return footer, [
            f"The last row of {sample.name} is {quoted(rows[-1].first)}, and is read like the "
            f"others. To leave it out, pass --footer-rows {count + 1}; to keep it, "
            f"--footer-rows {count}."
        ]
    return footer, []


def _last_filled(tail: Sequence[Record], count: int, sample: RecordSample) -> Sequence[Record]:
    """Return the last `count` records that are not blank, with the blank ones around them."""
    filled = [at for at, record in enumerate(tail) if record.filled]
    if count > len(filled):
        raise InputError(
            f"{sample.name} has fewer than {counted(count, 'row')}.", "Correct --footer-rows."
        )
    if not count:
        return []
    return tail[filled[-count - 1] + 1 :] if count < len(filled) else tail
