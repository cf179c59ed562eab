"""Parsing CSV on every core.

Arrow's own streaming reader uses one core, and takes the rest of a file for one cell when a
quote never closes. Here the file is cut where a record probably ends, and a marker row added
to each block proves that it did: inside a quote, the marker would not come out as a row.

A block starts with one line end of padding, and ends with a line end.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv

from odvs.columnar.indices import Indices
from odvs.columnar.threads import in_parallel
from odvs.errors import InputError
from odvs.progress import Advance
from odvs.sources import limits
from odvs.sources.csv.errors import (
    check_quotes,
    quotes_pair_up,
    refuse_long_row,
    too_many_cells,
    unclosed_quote,
)
from odvs.sources.csv.layout import CsvLayout
from odvs.sources.csv.records import split_records
from odvs.sources.decoding import NotUtf8Error
from odvs.sources.manifest import positional_names

BLOCK_BYTES = 8 << 20
# The last cell of the marker row. No separator can be a part of it, since separators are ASCII,
# and a quoted cell that ran on over the row cannot equal it.
_MARKER = "∎"
# Where a block starts and stops in the file, and its bytes after one line end of padding.
_Block = tuple[int, int, bytearray]
_QUOTE, _SPACE, _CR, _LF = b'" \r\n'


@dataclass(frozen=True)
class RecordSpans:
    """Where each record of a block starts, where its line end starts, and how many cells it has."""

    starts: Indices
    ends: Indices
    cells: Indices


@dataclass(frozen=True)
class _ParsedBlock:
    """The records of one block, and the indices of those that lacked cells."""

    records: pa.RecordBatch
    short: Indices


def read_blocks(
    layout: CsvLayout, advance: Advance, short: list[Indices]
) -> Iterator[pa.RecordBatch]:
    """Parse a CSV file's records in parallel, and yield them in order as batches of text.

    The indices of the records that lack cells are appended to `short`.
    """
    position, done = layout.start, 0
    while position < layout.stop:
        cuts = _cut_blocks(layout, position)
        for stop, parsed in in_parallel(lambda b: (b[1], _parse_block(b[2], b[0], layout)), cuts):
            guessed_wrong = parsed is None
            if parsed is None:
                stop, parsed = _parse_slowly(layout, position, stop)
            short.append(done + parsed.short)
            yield parsed.records
            advance(stop - position)
            position, done = stop, done + len(parsed.records)
            if guessed_wrong:
                break


def _read_block(layout: CsvLayout, start: int, size: int) -> bytearray:
    """Read up to `size` bytes of the rows from offset `start`, behind one line end of padding."""
    # The padding keeps Arrow from taking a first character for a byte order mark.
    content = bytearray(1 + min(size, layout.stop - start))
    content[0] = ord("\n")
    with layout.path.open("rb") as file:
        file.seek(start)
        file.readinto(memoryview(content)[1:])
    return content


def _cut_blocks(layout: CsvLayout, start: int) -> Iterator[_Block]:
    """Cut the file, from offset `start` on, into blocks that probably end where a record does."""
    size = BLOCK_BYTES
    while start < layout.stop:
        content = _read_block(layout, start, size)
        end = len(content) if start + size >= layout.stop else _likely_end(content)
        if end > 1:
            del content[end:]
            yield start, start + end - 1, content
            start, size = start + end - 1, BLOCK_BYTES
        else:
            refuse_long_row(layout, start, size)
            size *= 2


def _likely_end(content: bytearray) -> int:
    """Guess the offset at which the last whole record of a block ends.

    It is the end of the last line with an even number of quotes before it, or else of the last
    line.
    """
    # The last byte is left out, in case it is the first half of CR LF.
    line_end = b"\n" if content.find(b"\n", 1) > 0 else b"\r"
    last = end = content.rfind(line_end, 1, -1) + 1
    if content.find(b'"') < 0:
        return last
    quotes = np.count_nonzero(np.frombuffer(content, np.uint8, last) == ord('"'))
    for _ in range(10_000):
        if quotes % 2 == 0 or end <= 1:
            break
        earlier = content.rfind(line_end, 1, content.rfind(b'"', 0, end)) + 1
        quotes, end = quotes - content.count(b'"', earlier, end), earlier
    return end if quotes % 2 == 0 and end > 1 else last


def _parse_block(
    content: bytearray, start: int, layout: CsvLayout, spans: RecordSpans | None = None
) -> _ParsedBlock | None:
    """Parse one block, filling short records with nulls.

    Return None if the block is not whole records, or if it takes `_parse_slowly` to find their
    ends.
    """
    if spans is None and len(content) > limits.MAX_ROW_BYTES:
        return None
    content += b"" if content.endswith((b"\n", b"\r")) else b"\n"
    size, short = len(content), np.zeros(0, np.int64)
    if (records := _as_batch(content, layout)) is None:
        content = content[:size]
        regular = content.count(b'"') % 2 == 0 and quotes_pair_up(content, layout.delimiter)
        spans = spans or (record_spans(content, layout.delimiter) if regular else None)
        if spans is None or spans.cells.max(initial=0) > layout.width:
            return None
        short = short_records(content, spans, layout.width)
        records = _as_batch(
            pad_short_records(content, spans, layout.width, layout.delimiter), layout
        )
    if records is None:
        return None
    check_quotes(content, start - 1, layout)
    return _ParsedBlock(records, short)


def _as_batch(content: bytearray, layout: CsvLayout) -> pa.RecordBatch | None:
    """Parse a block with Arrow, or return None unless it is whole records of the table's width.

    The marker row is appended to `content` itself, which saves copying it.
    """
    names, ascii_only = positional_names(layout.width), content.isascii()
    content += layout.delimiter.encode() * (layout.width - 1) + _MARKER.encode() + b"\n"
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(content), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=not ascii_only,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise NotUtf8Error(layout.path) from error
        return None
    if table.columns[-1][-1].as_py() != _MARKER:
        return None
    (batch,) = table.combine_chunks().to_batches()
    return batch.slice(1, len(batch) - 2)


def _parse_slowly(layout: CsvLayout, start: int, min_stop: int) -> tuple[int, _ParsedBlock]:
    """Parse record by record from `start` to the first record end at or after `min_stop`.

    Return that offset and the records, or raise the error for the first faulty one.
    """
    position, stop, line_end = start, start, 0
    found: list[tuple[int, int, int]] = []

    def lines(text: io.TextIOWrapper) -> Iterator[str]:
        nonlocal position, line_end
        while position < layout.stop and (line := text.readline(limits.MAX_ROW_BYTES + 1)):
            line_end, position = position + len(line.rstrip("\r\n")), position + len(line)
            refuse_long_row(layout, stop, position - stop)
            yield line

    # Latin-1 has one character for each byte, so lengths are offsets.
    with layout.path.open(encoding="latin-1", newline="") as file:
        file.seek(start)
        for record, unclosed in split_records(lines(file), layout.delimiter):
            if unclosed:
                raise unclosed_quote(layout, stop)
            if len(record) > layout.width:
                raise too_many_cells(layout, stop, len(record))
            found.append((stop - start + 1, line_end - start + 1, max(len(record), 1)))
            if (stop := position) >= min_stop:
                break
    spans = RecordSpans(*np.array(found, np.int64).reshape(-1, 3).T)
    if (
        parsed := _parse_block(_read_block(layout, start, stop - start), start, layout, spans)
    ) is None:
        raise InputError(f"{layout.name} cannot be read as CSV.", "Check its quotes.")
    return stop, parsed


def record_spans(content: bytearray, delimiter: str) -> RecordSpans:
    """Locate the records of a block in which each quote opens or closes a quoted cell."""
    data = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(data == _QUOTE)

    def unquoted(found: np.ndarray) -> Indices:
        places = np.flatnonzero(found)
        return places[np.searchsorted(quotes, places) % 2 == 0] if len(quotes) else places

    breaks = unquoted((data == _CR) | (data == _LF))
    second_half = (data[breaks] == _LF) & (data[np.maximum(breaks - 1, 0)] == _CR)
    ends = breaks[~second_half][1:]
    starts = breaks[np.append(~second_half[1:], True)][:-1] + 1
    separators = np.searchsorted(unquoted(data == ord(delimiter)), ends)
    return RecordSpans(starts, ends, np.diff(separators, prepend=0) + 1)


def pad_short_records(
    content: bytearray, spans: RecordSpans, width: int, delimiter: str
) -> bytearray:
    """Return a copy of a block with empty cells added to the end of each short record."""
    places = np.repeat(spans.ends, width - spans.cells)
    return bytearray(np.insert(np.frombuffer(content, np.uint8), places, ord(delimiter)))


def short_records(content: bytearray, spans: RecordSpans, width: int) -> Indices:
    """Return the indices of the records with fewer than `width` cells, not counting blank lines."""
    printed = np.cumsum(np.frombuffer(content, np.uint8) > _SPACE, dtype=np.int32)
    blank = printed[spans.ends] == printed[spans.starts - 1]
    return np.flatnonzero((spans.cells < width) & ~blank)
