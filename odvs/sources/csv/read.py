"""Reading CSV as text. An unquoted empty cell is null; a quoted one is the empty string."""

import mmap
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import text_bytes
from odvs.columnar.indices import Indices, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.names import counted, quoted
from odvs.sources.csv.blocks import read_blocks
from odvs.sources.csv.delimiters import check_one_column, find_delimiter
from odvs.sources.csv.dialect import NO_QUOTE
from odvs.sources.csv.errors import QuotingError, ambiguous_quote, lines_are_rows
from odvs.sources.csv.layout import CsvLayout, find_layout, read_head
from odvs.sources.decoding import copy_path
from odvs.sources.manifest import RowPositions, SourceRows, positional_names, unnamed_headers
from odvs.sources.options import ReadOptions
from odvs.sources.remembered_options import read_possible_export
from odvs.sources.table_bounds.find import TableBounds
from odvs.sources.untyped_text import TextOrigin, untyped_field

_LINE_END = r"\r\n|\r|\n"


def read_csv(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    """Read a CSV file in UTF-8 as columns of untyped text, finding its separator and header."""
    read = partial(_read_dialect, path, workspace)
    if _starts_as_export(path, options.stored.names):
        return read_possible_export(read, options, path.name)
    return read(options)


def _starts_as_export(path: Path, names: list[str]) -> bool:
    """Tell whether a file's first line is the header that an export of these columns would have."""
    if not names:
        return False
    head = read_head(path, 0)
    if not any(top.line == 1 and top.cells == names for top in head.records(",", 0)[:1]):
        return False
    # An export quotes only what it must.
    return b'"' not in head.lines[0] or not all(map(str.isidentifier, names))


def _read_dialect(path: Path, workspace: Workspace, options: ReadOptions) -> SourceRows:
    """Find a CSV file's separator and read the file, by way of a standard copy if it needs one."""
    head = read_head(path, options.skipped)
    delimiter = find_delimiter(head, path.name, options)

    def read(options: ReadOptions) -> tuple[SourceRows, bool]:
        if (dialect := head.dialect(delimiter, options)).is_standard:
            return _read_standard(path, delimiter, options, workspace)
        dialect.copy_as_standard(path, head.offset, copy := copy_path(path.name, workspace))
        try:
            return _read_standard(copy, delimiter, options, workspace)
        finally:
            copy.unlink()

    if delimiter != "\t" or options.quote or options.escape:
        return read(options)[0]
    return _read_tabs(read, options, path)


def _read_tabs(
    read: Callable[[ReadOptions], tuple[SourceRows, bool]], options: ReadOptions, path: Path
) -> SourceRows:
    """Read a tab-separated file with quoting, or with its quotes as text if only that fits.

    Many writers of such files know no quoting, since a cell seldom holds a tab.
    """

    def unquoted() -> SourceRows | None:
        with suppress(InputError):
            found, ragged = read(replace(options, quote=NO_QUOTE))
            note = (
                f"{path.name} is not valid with quoting, so its quotes are read as text. To read "
                "every file of the dataset so, pass --quote none."
            )
            return None if ragged else replace(found, warnings=[note, *found.warnings])
        return None

    try:
        found, ragged = read(options)
    except QuotingError:
        if plain := unquoted():
            return plain
        raise
    return ((ragged or _mixes_quotes(path)) and unquoted()) or found


def _mixes_quotes(path: Path) -> bool:
    """Tell whether some cells of a tab-separated file start with a quote and others contain one.

    A writer that quotes would not leave a quote in the middle of an unquoted cell.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        opens = content.find(b'\t"') >= 0 or content.find(b'\n"') >= 0
        return opens and re.search(rb'[\t\n] *+[^"\t\n]++"', content) is not None


def _read_standard(
    path: Path, delimiter: str, options: ReadOptions, workspace: Workspace
) -> tuple[SourceRows, bool]:
    """Read a file of standard CSV. Return the table, and whether any of its rows lacks cells."""
    layout, bounds = find_layout(path, delimiter, options)
    if layout.width == 1 < len(options.stored.names) and "delimiter" in options.remembered:
        raise InputError(
            f"The remembered --delimiter {quoted(delimiter)} separates no cells in {path.name}.",
            'Name the separator with --delimiter, or pass --delimiter "" to have it found.',
        )
    headers, warnings = unnamed_headers(layout.width), list(bounds.warnings)
    if bounds.header:
        top, _, _ = _read_records(layout.of(bounds.header), options, workspace)
        headers = [cells[0].as_py() or "" for cells in top.block(0, 1).columns]
        if layout.width == 1 and options.delimiter is None:
            check_one_column([bounds.header, *bounds.body], path.name)
    rows, places, short = _read_records(layout, options, workspace)
    if len(short):
        vouched = options.footer_rows is not None and "footer_rows" not in options.remembered
        if not vouched and list(short) == [len(rows) - 1]:
            _refuse_truncated(layout, places.number(short[0]))
        warnings.append(
            f"{counted(len(short), 'row')} of {path.name}, from line {places.number(short[0]):,} "
            f"on, {'has' if len(short) == 1 else 'have'} fewer than {layout.width} cells. "
            "The cells missing at the end are null."
        )
    marks = {"delimiter": delimiter, "quote": options.quote, "escape": options.escape}
    used = {name: mark for name, mark in marks.items() if mark}
    read = SourceRows(
        rows=_without_spare_columns(rows, len(headers), places, path.name),
        headers=headers,
        places=places,
        options=used | bounds.options | _quoting_option(layout, bounds, rows),
        warnings=warnings,
        notes=bounds.notes,
    )
    return read, bool(len(short))


def _read_records(
    layout: CsvLayout, options: ReadOptions, workspace: Workspace
) -> tuple[Rows, RowPositions, Indices]:
    """Parse the records of a layout.

    Return them, their line numbers, and the indices of those that lack cells.
    """
    schema = pa.schema([untyped_field(n, TextOrigin.CELL) for n in positional_names(layout.width)])
    lacking: list[Indices] = []
    with workspace.track("Reading", layout.stop - layout.start) as advance:
        rows = Rows.stage(schema, read_blocks(layout, advance, lacking), workspace)
    spanning, extra = _extra_lines(rows)
    short = np.concatenate([spanning[:0], *lacking])
    # A record that spans lines shifts the line numbers of the records after it.
    at = np.append(0, spanning + 1)
    lines, inside = layout.line + at + np.cumsum(np.append(0, extra)), at < max(len(rows), 1)
    places = RowPositions.of_numbers(at[inside], lines[inside])
    in_doubt = len(spanning) and not (options.quote or options.escape)
    in_doubt = in_doubt and lines_are_rows(layout, len(short))
    if in_doubt and (len(short) or not _line_breaks_are_meant(layout, rows)):
        raise ambiguous_quote(layout, places.number(spanning[0]), is_valid=not len(short))
    return rows, places, short


def _line_breaks_are_meant(layout: CsvLayout, rows: Rows) -> bool:
    """Tell whether the cells that span lines were meant to, rather than made by stray quotes.

    In CSV they are meant unless a quote stands alone. Many files with tabs, and many lists of one
    column, know no quoting.
    """
    if layout.delimiter == "\t" or (layout.width == 1 and not layout.name.lower().endswith(".csv")):
        return False
    lone = rf"^([\r\n]|\x{{{ord(layout.delimiter):x}}}[^\r\n]*[\r\n])"
    cells = (column for block in rows.batches() for column in block.columns)
    return not any(pc.match_substring_regex(each, lone).true_count for each in cells)


def _extra_lines(records: Rows) -> tuple[Indices, Indices]:
    """Return the indices of the records that span lines, and the number of line breaks in each."""
    broken = [
        column
        for column, pieces in enumerate(records.columns)
        if any(piece.byte_range()[0] <= ord("\r") for piece in pieces)
    ]

    def spanning(block: pa.RecordBatch, start: int) -> tuple[Indices, Indices]:
        extra = np.zeros(block.num_rows, np.int64)
        for cells in block.columns:
            if text_bytes(cells).min(initial=255) <= ord("\r"):
                extra += pc.count_substring_regex(cells, _LINE_END).fill_null(0).to_numpy()
        return start + np.flatnonzero(extra), extra[extra > 0]

    found = records.select(broken).map_blocks(spanning) if broken else ()
    none = np.zeros(0, np.int64)
    at, extra = map(np.concatenate, zip((none, none), *found, strict=True))
    return at, extra


def _quoting_option(layout: CsvLayout, bounds: TableBounds, rows: Rows) -> dict[str, str]:
    """Return the read option `quoting: all` if the file's writer quotes every cell, or else none.

    Such a writer, which quotes even a plain word, has only `""` for a missing value.
    """
    sample = [record for record in (bounds.header, *bounds.body) if record and record.cells]
    if not sample or not any(cell.isalnum() for record in sample for cell in record.cells):
        return {}
    with layout.path.open("rb") as file:
        for record in sample:
            file.seek(record.start)
            cells = ('"' + cell.replace('"', '""') + '"' for cell in record.cells)
            spelled = layout.delimiter.join(cells).encode(errors="surrogateescape")
            if file.read(len(spelled)) != spelled:
                return {}
    # Blank lines are null in every column. Any other null shows that the writer has one.
    nulls = {sum(piece.load().null_count for piece in pieces) for pieces in rows.columns}
    return {"quoting": "all"} if len(nulls) == 1 else {}


def _refuse_truncated(layout: CsvLayout, line: int) -> None:
    """Refuse a file as cut short if its last row, which lacks cells, also lacks a line end."""
    with layout.path.open("rb") as file:
        file.seek(layout.stop - 1)
        if file.read(1) not in b"\r\n":
            raise InputError(
                f"{layout.name} seems to be cut short: its last row, on line {line:,}, lacks cells "
                "and a line end.",
                "Get the whole file. To read the row as it is, pass --footer-rows 0.",
            )


def _without_spare_columns(rows: Rows, named: int, places: RowPositions, name: str) -> Rows:
    """Drop the columns beyond the `named` ones of the header, or refuse a value in any of them.

    Such columns come from rows that end in a separator.
    """
    for at in range(named, len(rows.schema)):
        cells = rows.arrays(at)
        filled = concat_masks(to_mask(pc.not_equal(pc.utf8_trim_whitespace(c), "")) for c in cells)
        if filled.any():
            raise InputError(
                f"Line {places.number(int(filled.argmax())):,} of {name} has a value in cell "
                f"{at + 1}, but the header has {named}.",
                "Correct the line, or add a name to the header.",
            )
    return rows.select(range(named))
