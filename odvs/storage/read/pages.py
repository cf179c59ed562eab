"""Decoding only those pages of a row group that hold chosen rows. pyarrow has no call for it."""

import mmap
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odvs.columnar.indices import Indices, starts_of, stretch_of
from odvs.storage.files.s3_files import S3File

# The header of a version 1 data page, in Thrift's compact protocol. A parser would take longer
# than decoding the wanted pages does.
_NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"
_HEADER = re.compile(
    # Its type, its size, its stored size, maybe a checksum, its rows, and three encodings.
    rb"\x15\x00\x15%s\x15(%s)(?:\x15%s\x1c|\x2c)\x15(%s)\x15.\x15.\x15." % ((_NUMBER,) * 4),
    re.DOTALL,
)
# The low half of the byte that begins a field, for those that statistics have.
_FLAGS, _LONG, _BYTES, _STRUCT = (1, 2), 6, 8, 12
# Arrow hashes a dictionary that it is asked to keep, which pays only for a small one.
_SMALL_DICTIONARY = 1 << 14
_LIKELY_FOOTER = 1 << 16
# Fetching this many unwanted bytes costs less than another request.
_WIDEST_GAP = 1 << 19


def values_at(
    stream: pa.NativeFile,
    metadata: pq.FileMetaData,
    group: int,
    chunks: Mapping[str, pq.ColumnChunkMetaData],
    positions: Indices,
) -> dict[str, pa.Array]:
    """Of columns that are not nested, at ascending positions.

    Raises ValueError or IndexError for pages that are damaged or of another kind.
    """
    # In a copy of the file each chunk starts with its wanted pages, and reading stops after them.
    image, alike, coded = blank(stream.size()), defaultdict(list), list[str]()
    for name, chunk in chunks.items():
        start, stop = span(chunk)
        stream.seek(start)
        content = memoryview(stream.read_buffer(stop - start)).cast("B")
        dictionary = content[: chunk.data_page_offset - start]
        parts, places = _wanted(content, len(dictionary), positions, chunk.num_values)
        image.seek(start)
        for part in (dictionary, *parts):
            image.write(part)
        coded += [name] if 0 < len(dictionary) <= _SMALL_DICTIONARY else []
        alike[places.tobytes()].append(name)
    parquet = pq.ParquetFile(
        pa.BufferReader(pa.py_buffer(image)),
        metadata=metadata,
        page_checksum_verification=True,
        # Spelling out the texts of unwanted rows would take most of the time.
        read_dictionary=coded,
        pre_buffer=False,
    )
    found: dict[str, pa.Array] = {}
    for packed, names in alike.items():
        places = np.frombuffer(packed, np.int64)
        block = next(parquet.iter_batches(int(places[-1]) + 1, [group], names, use_threads=False))
        found |= {name: block.column(name).take(places) for name in names}
    return found


def _wanted(
    content: memoryview, first: int, positions: Indices, rows: int
) -> tuple[list[bytes | memoryview], Indices]:
    """The pages that hold the rows, each told to end with its last; and the rows' places then."""
    headers, start = [], first
    while start < len(content):
        if (header := _HEADER.match(content, start)) is None:
            raise ValueError("a page is of another kind")
        start = _header_end(content, header.end()) + _number(header[1])
        headers.append((header, start))
    starts = starts_of([_number(header[2]) for header, _ in headers])
    # A header has no checksum, and a wrong count would shift every later row.
    if starts[-1] != rows:
        raise ValueError("the pages do not have the chunk's number of rows")
    page_of = stretch_of(starts, positions)
    within, counts = positions - starts[page_of], np.zeros(len(headers), np.int64)
    np.maximum.at(counts, page_of, within + 1)
    parts: list[bytes | memoryview] = []
    for (header, stop), count in zip(headers, counts.tolist(), strict=True):
        if count:
            before, after = content[header.start() : header.start(2)], content[header.end(2) : stop]
            parts += [before, _encoded(count << 1), after]
    return parts, (np.cumsum(counts) - counts)[page_of] + within


def _header_end(content: memoryview, at: int) -> int:
    """Past the statistics, if there are some, and the ends of the two structs around them."""
    depth = 2
    while depth:
        lead, at = content[at], at + 1
        if not lead:
            depth -= 1
        elif (kind := lead & 15) == _STRUCT:
            depth += 1
        elif kind in (_LONG, _BYTES):
            number = shift = 0
            while (byte := content[at]) > 127:
                number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
            at += 1 + (number | byte << shift if kind == _BYTES else 0)
        elif kind not in _FLAGS:
            raise ValueError("a page's header has a field of another kind")
    return at


@lru_cache(1 << 12)
def _number(encoded: bytes) -> int:
    """Seven bits a byte, lowest first, of which the very lowest is the sign."""
    number = 0
    for byte in reversed(encoded):
        number = number << 7 | byte & 127
    return number >> 1


def _encoded(bits: int) -> bytes:
    return bytes([bits]) if bits < 128 else bytes([bits & 127 | 128]) + _encoded(bits >> 7)


def with_footer(file: S3File, size: int) -> pa.NativeFile:
    """The file, good for reading its metadata."""
    image, start = blank(size), max(size - _LIKELY_FOOTER, 0)
    image[start:] = file.read_range(start, size)
    footer = size - 8 - int.from_bytes(image[-8:-4], "little")
    if 0 <= footer < start:
        image[footer:start] = file.read_range(footer, start)
    return pa.BufferReader(pa.py_buffer(image))


def with_columns(
    file: S3File, size: int, chunks: Iterable[pq.ColumnChunkMetaData]
) -> pa.NativeFile:
    """The file, good for reading those column chunks."""
    spans: list[tuple[int, int]] = []
    for start, stop in sorted(map(span, chunks)):
        if spans and start - spans[-1][1] <= _WIDEST_GAP:
            start = spans.pop()[0]
        spans.append((start, stop))
    image = blank(size)
    for start, stop in spans:
        image[start:stop] = file.read_range(start, stop)
    return pa.BufferReader(pa.py_buffer(image))


def span(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size


def blank(size: int) -> mmap.mmap:
    """Only the pages that are written take memory. Private ones are cheaper than shared ones."""
    return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
