"""Where a CSV file's header and rows are, and what separates their cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from odvs.errors import InputError
from odvs.sources.bounds import Bounds, find_bounds
from odvs.sources.csv_records import read_head, tail_records
from odvs.sources.decoding import NotUtf8Error
from odvs.sources.limits import check_columns
from odvs.sources.options import ReadOptions
from odvs.sources.records import Record, Sample

_TAIL_BYTES = 1 << 16


@dataclass(frozen=True)
class Layout:
    """Records of `width` cells, from byte `start` on `line` to byte `stop` of a file in UTF-8."""

    path: Path
    start: int
    stop: int
    line: int
    delimiter: str
    width: int

    @property
    def name(self) -> str:
        return self.path.name

    def of(self, record: Record) -> "Layout":
        """The layout of one record alone."""
        width = len(record.cells)
        return replace(self, start=record.start, stop=record.stop, line=record.line, width=width)


def find_layout(path: Path, delimiter: str, options: ReadOptions) -> tuple[Layout, Bounds]:
    """The layout of the rows in a file of standard CSV, and what stands around them."""
    head = read_head(path, skipped := options.skipped)
    records = list(dropwhile(_is_blank_line, head.records(delimiter, skipped)))
    if not records:
        raise InputError(f"{path.name} is empty.", "A file with no rows still needs its header.")
    check_columns(max(len(record.cells) for record in records), path.name)
    end = _end_of_rows(path, delimiter)
    tail = tail_records(path, records[0].start, end, delimiter, options.footer_rows or 0)
    # The block parser has the message for a quote that never closes.
    tail = [] if tail and tail[-1].unclosed and not options.footer_rows else tail
    bounds = find_bounds(Sample(path.name, records, tail, "line", delimiter), options)
    if re.search("[\udc80-\udcff]", "".join(bounds.notes)):
        raise NotUtf8Error(path)
    header, body = bounds.header, bounds.body
    width = _width(header, body)
    # With one column a blank line is a null value. With more it is no row at the end of a file.
    stop = bounds.end.start if bounds.end else end if width > 1 else path.stat().st_size
    if body:
        start, line = body[0].start, body[0].line
    else:
        # A sample of very long records may end above the rows.
        start, line = stop if bounds.end else records[-1].stop, records[-1].line + 1
    return Layout(path, start, max(start, stop), line, delimiter, width), bounds


def _is_blank_line(record: Record) -> bool:
    return len(record.cells) < 2 and not record.filled and not record.unclosed


def _width(header: Record | None, body: Sequence[Record]) -> int:
    """The header's, unless every row ends in a separator that the header lacks."""
    widths = {len(row.cells) for row in body if row.filled}
    if header is None:
        return max(widths, default=1)
    named = max(len(header.cells), 1)
    if len(widths) == 1 and all(row.extent <= named for row in body):
        return max(named, *widths)
    return named


def _end_of_rows(path: Path, delimiter: str) -> int:
    """Before the blank lines at the end, and before the Ctrl-Z that DOS programs add."""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read()
    filled = len(tail.rstrip(b" \t\r\n\x1a".replace(delimiter.encode(), b"")))
    line_end = re.search(rb"\r\n|\r|\n", tail[filled:])
    return start + (filled + line_end.end() if line_end else len(tail))
