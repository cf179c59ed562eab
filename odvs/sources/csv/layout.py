"""Where a CSV file's header and rows are, found from its first and last records."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from pathlib import Path

from odvs.errors import InputError
from odvs.sources import limits
from odvs.sources.csv.dialect import NO_QUOTE, Dialect
from odvs.sources.csv.records import split_records
from odvs.sources.decoding import NotUtf8Error
from odvs.sources.limits import check_columns
from odvs.sources.options import ReadOptions
from odvs.sources.table_bounds.find import TableBounds, find_bounds
from odvs.sources.table_bounds.lines import SAMPLE_RECORDS, Record, RecordSample

_SAMPLE_BYTES = 1 << 16
# Excel's way of naming the separator, on a line of its own.
_SEP_LINE = rb'"?sep=([ -~\t])"?[,;\t]*(\r\n|\r|\n)'
_TAIL_BYTES = 1 << 16


@dataclass(frozen=True)
class CsvHead:
    """The first whole lines of a CSV file, after any byte order mark and `sep=` line.

    They start at byte `offset`, on line number `line`.
    """

    lines: list[bytes]
    offset: int
    line: int
    stated_delimiter: str | None
    is_whole_file: bool

    def dialect(self, delimiter: str, options: ReadOptions) -> Dialect:
        """Return the file's dialect under this separator and the options' quote and escape.

        It is spaced if a space follows each separator of the first line that has any.
        """
        quote = "" if options.quote == NO_QUOTE else options.quote or '"'
        # A quote that escapes itself is the standard.
        escape = "" if options.escape in (NO_QUOTE, quote) else options.escape or ""
        mark, cell = delimiter.encode(), "{0}[^{0}]*{0}".format(re.escape(quote or '"')).encode()
        bare = (re.sub(cell, b"x", line) for line in self.lines[:SAMPLE_RECORDS])
        first = next((line for line in bare if mark in line), b"")
        return Dialect(delimiter, quote, escape, 0 < first.count(mark + b" ") == first.count(mark))

    def as_standard(self, dialect: Dialect) -> "CsvHead":
        """Return these lines rewritten from `dialect` as standard CSV."""
        if dialect.is_standard:
            return self
        text = "".join(dialect.as_standard([b"".join(self.lines).decode("latin-1")]))
        return replace(self, lines=text.encode("latin-1").splitlines(keepends=True))

    def records(self, delimiter: str, skipped: int) -> list[Record]:
        """Split these lines into a sample of records that goes well past the first `skipped`."""
        found = _records(self.lines, self.offset, self.line, delimiter)
        records = list(islice(found, skipped + SAMPLE_RECORDS))
        # The last line may be the middle of a quoted cell.
        cut = not self.is_whole_file and next(found, None) is None
        return records[:-1] if cut and len(records) > 1 else records


@dataclass(frozen=True)
class CsvLayout:
    """Where the rows of a standard CSV file in UTF-8 are, and how they split into cells.

    They run from byte `start`, on line number `line`, to byte `stop`, and have `width` cells.
    """

    path: Path
    start: int
    stop: int
    line: int
    delimiter: str
    width: int

    @property
    def name(self) -> str:
        """The file's name, for messages."""
        return self.path.name

    def of(self, record: Record) -> "CsvLayout":
        """Return the layout that covers just one record of the file."""
        width = len(record.cells)
        return replace(self, start=record.start, stop=record.stop, line=record.line, width=width)


def find_layout(path: Path, delimiter: str, options: ReadOptions) -> tuple[CsvLayout, TableBounds]:
    """Locate the rows in a file of standard CSV, and the header, titles and notes around them."""
    head = read_head(path, skipped := options.skipped)
    records = list(dropwhile(_is_blank_line, head.records(delimiter, skipped)))
    if not records:
        raise InputError(f"{path.name} is empty.", "A file with no rows still needs its header.")
    check_columns(max(len(record.cells) for record in records), path.name)
    end = _end_of_rows(path, delimiter)
    tail = tail_records(path, records[0].start, end, delimiter, options.footer_rows or 0)
    # The block parser has the message for a quote that never closes.
    tail = [] if tail and tail[-1].unclosed and not options.footer_rows else tail
    bounds = find_bounds(RecordSample(path.name, records, tail, "line", delimiter), options)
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
    return CsvLayout(path, start, max(start, stop), line, delimiter, width), bounds


def read_head(path: Path, skipped: int) -> CsvHead:
    """Read the first lines of a CSV file: `skipped` of them, and enough more for a sample."""
    size, whole = _SAMPLE_BYTES, path.stat().st_size
    with path.open("rb") as file:
        while True:
            file.seek(0)
            content = file.read(size)
            lines = content.splitlines(keepends=True)
            longest = max(lines, key=len, default=b"")
            if len(longest) > limits.MAX_ROW_BYTES:
                raise limits.row_too_long(f"line {lines.index(longest) + 1:,} of {path.name}")
            # If the rows are very long, a few of them are sample enough.
            wanted = skipped + (SAMPLE_RECORDS if size < 16 * _SAMPLE_BYTES else 4)
            if size >= whole or (len(lines) > wanted and content.strip()):
                break
            size *= 4
    offset = len(codecs.BOM_UTF8) if content.startswith(codecs.BOM_UTF8) else 0
    lines = lines if size >= whole else lines[:-1]
    lines[:1] = [first[offset:] for first in lines[:1]]
    if lines and (stated := re.fullmatch(_SEP_LINE, lines[0])):
        return CsvHead(lines[1:], offset + len(lines[0]), 2, stated[1].decode(), size >= whole)
    return CsvHead(lines, offset, 1, None, size >= whole)


def tail_records(path: Path, start: int, stop: int, delimiter: str, skipped: int) -> list[Record]:
    """Return the last records between two byte offsets of a CSV file, without true line numbers.

    They start at a line with an even number of quotes after it. Stray quotes can make that the
    wrong line, and then reading the blocks finds that a quote does not close.
    """
    size = _SAMPLE_BYTES
    with path.open("rb") as file:
        while True:
            offset = file.seek(max(start, stop - size))
            lines = file.read(stop - offset).splitlines(keepends=True)
            if offset == start or len(lines) > 2 * skipped + 4:
                break
            size *= 4
    first, quotes = 0, sum(line.count(b'"') for line in lines)
    if offset > start:
        while first < len(lines) and (not first or quotes % 2):
            offset, quotes = offset + len(lines[first]), quotes - lines[first].count(b'"')
            first += 1
    return list(_records(lines[first:], offset, 1, delimiter))[-2 * skipped - SAMPLE_RECORDS :]


def _records(lines: list[bytes], offset: int, line: int, delimiter: str) -> Iterator[Record]:
    """Yield the records of lines that start at byte `offset`, on line number `line`."""
    position, next_line = offset, line

    def decoded() -> Iterator[str]:
        nonlocal position, next_line
        for content in lines:
            position, next_line = position + len(content), next_line + 1
            yield content.decode(errors="surrogateescape")

    for cells, unclosed in split_records(decoded(), delimiter):
        yield Record(line, offset, position, cells, unclosed)
        offset, line = position, next_line


def _is_blank_line(record: Record) -> bool:
    return len(record.cells) < 2 and not record.filled and not record.unclosed


def _width(header: Record | None, body: Sequence[Record]) -> int:
    """Return the number of cells to parse in each row.

    It is the header's, unless every row ends in a separator that the header lacks. Without a header
    it is that of the widest sampled row.
    """
    widths = {len(row.cells) for row in body if row.filled}
    if header is None:
        return max(widths, default=1)
    named = max(len(header.cells), 1)
    if len(widths) == 1 and all(row.extent <= named for row in body):
        return max(named, *widths)
    return named


def _end_of_rows(path: Path, delimiter: str) -> int:
    """Return the offset at which a file's rows end, before blank lines and DOS's Ctrl-Z."""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        tail = file.read()
    filled = len(tail.rstrip(b" \t\r\n\x1a".replace(delimiter.encode(), b"")))
    line_end = re.search(rb"\r\n|\r|\n", tail[filled:])
    return start + (filled + line_end.end() if line_end else len(tail))
