"""Reading a file under the options that its dataset remembers.

They apply to every file but an export, which ODVS lays out in one way whatever the sources did.
A file that they do not suit is refused.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from odvs.errors import InputError
from odvs.ingest_options import OPTIONS
from odvs.names import listed, snake_case
from odvs.sources.manifest import SourceRows
from odvs.sources.options import ReadOptions
from odvs.sources.table_bounds.footers import is_single_text, is_total, reads_like_note
from odvs.sources.table_bounds.lines import Record, RecordSample, figure_columns

_EXPORT_OPTIONS: dict[str, Any] = {
    "delimiter": ",",
    "quote": '"',
    "escape": None,
    "header": True,
    "header_row": 1,
    "first_row": None,
    "footer_rows": 0,
}

Reader = Callable[[ReadOptions], SourceRows]


def read_possible_export(read: Reader, options: ReadOptions, name: str) -> SourceRows:
    """Read a file whose first line names the dataset's columns, and which so may be an export.

    The remembered options are set aside where the file proves to be one. A file is refused if a
    remembered quote or escape gives it other values than an export would have.
    """
    unlike = {
        n
        for n in options.remembered & _EXPORT_OPTIONS.keys()
        if getattr(options, n) != _EXPORT_OPTIONS[n]
    }
    if len(options.stored.names) == 1:
        unlike.discard("delimiter")
    # Where the sources start in another way, this is none of them.
    if unlike & {"delimiter", "header", "header_row"}:
        options = _forgetting(options, _EXPORT_OPTIONS)
    elif options.stored.labels != options.stored.names:
        options = _forgetting(options, ["first_row", "footer_rows"])
    if options.header:
        options = replace(options, header_row=options.header_row or 1)
    try:
        found = read(options)
    except InputError:
        if export := _as_export(read, options):
            return export
        raise
    unlike &= options.remembered
    if (unlike or found.notes or found.warnings) and (export := _as_export(read, options)):
        return export
    for option in sorted(unlike & {"quote", "escape"}):
        other = _try_read(read, _forgetting(options, [option]))
        if other and not _same_cells(found, other):
            raise InputError(
                f"{name} has the header of an export, but the remembered --{option} gives it "
                "other values than an export would have.",
                f'If it is an edited export, pass --{option} "". If not, pass --{option} again.',
            )
    return found


def check_remembered_header(header: Record, sample: RecordSample, options: ReadOptions) -> None:
    """Refuse a file whose header is not on the remembered line."""
    known = set(map(snake_case, [*options.stored.names, *options.stored.labels]))
    if known and known.isdisjoint(map(snake_case, header.filled.values())):
        raise InputError(
            f"The remembered --header-row is {sample.unit} {header.line:,} of {sample.name}, which "
            f"names none of the dataset's columns: {listed(header.filled.values(), 3)}.",
            'Name the header with --header-row, even if it is this, or pass --header-row "" to '
            "have it found.",
        )


def check_remembered_notes(
    option: str,
    notes: Sequence[Record],
    body: Sequence[Record],
    sample: RecordSample,
    known: list[str],
) -> None:
    """Refuse a file in which a remembered `option` would leave out lines that look like data.

    Lines that are worded as the `known` notes of the last source pass.
    """
    figures = figure_columns(body or notes)
    wordings = {_wording(note) for note in known if any(map(str.isalpha, note))}
    width = max((len(record.cells) for record in body or notes), default=0)

    def is_note(record: Record) -> bool:
        words = record.words_in(figures)
        if is_total(record) or record.first in words:
            return True
        lone = is_single_text(record, width) and reads_like_note(record.first)
        return not record.numbers_in(figures) and (bool(words) or lone)

    texts = sample.texts([record for record in notes if record.filled and not is_note(record)])
    if rows := [text for text in texts if _wording(text) not in wordings]:
        flag = OPTIONS[option].flag
        raise InputError(
            f"The remembered {flag} would leave out what looks like data in {sample.name}: "
            f"{listed(rows, 3)}.",
            f'To keep it, pass {flag} "". To leave it out, pass {flag} again.',
        )


def _wording(note: str) -> str:
    """Replace each number in a note with 0, so that notes that differ only in numbers are equal."""
    return re.sub(r"\d+(\.\d+)?", "0", note)


def _forgetting(options: ReadOptions, names: Collection[str]) -> ReadOptions:
    """Return the options with those of `names` that are only remembered reset to their defaults."""
    defaults = {n: getattr(ReadOptions(), n) for n in names if n in options.remembered}
    return replace(options, remembered=options.remembered - defaults.keys(), **defaults)


def _as_export(read: Reader, options: ReadOptions) -> SourceRows | None:
    """Read a file as an export, and return None unless it then has exactly the dataset's rows."""
    given = _forgetting(options, _EXPORT_OPTIONS)
    unset = {name: value for name, value in _EXPORT_OPTIONS.items() if getattr(given, name) is None}
    found = _try_read(read, replace(given, cleaning=False, **unset))
    return replace(found, warnings=[]) if found and options.stored.has_rows(found.rows) else None


def _try_read(read: Reader, options: ReadOptions) -> SourceRows | None:
    """Read a file under these options, or return None if it is refused."""
    with suppress(InputError):
        return read(options)
    return None


def _same_cells(one: SourceRows, other: SourceRows) -> bool:
    """Tell whether two readings of a file gave the same rows."""
    return len(one.rows) == len(other.rows) and all(
        block.equals(other.rows.block(start, start + len(block)))
        for start, block in one.rows.map_blocks(lambda block, start: (start, block))
    )
