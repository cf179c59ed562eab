"""Fetching only the footer or some column chunks of a Parquet file in S3.

Arrow is handed a sparse copy of the file, in which the fetched bytes are at their own offsets.
"""

import mmap
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from odvs.storage.files.s3_files import S3File

_LIKELY_FOOTER = 1 << 16
# Fetching this many unwanted bytes costs less than another request.
_WIDEST_GAP = 1 << 19


def with_footer(file: S3File, size: int) -> pa.NativeFile:
    """Fetch the footer, and return a file from which only the metadata can be read."""
    image, start = _blank(size), max(size - _LIKELY_FOOTER, 0)
    image[start:] = file.read_range(start, size)
    footer = size - 8 - int.from_bytes(image[-8:-4], "little")
    if 0 <= footer < start:
        image[footer:start] = file.read_range(footer, start)
    return pa.BufferReader(pa.py_buffer(image))


def with_columns(
    file: S3File, size: int, chunks: Iterable[pq.ColumnChunkMetaData]
) -> pa.NativeFile:
    """Fetch the column chunks, and return a file from which only they can be read."""
    spans: list[tuple[int, int]] = []
    for start, stop in sorted(map(_span, chunks)):
        if spans and start - spans[-1][1] <= _WIDEST_GAP:
            start = spans.pop()[0]
        spans.append((start, stop))
    image = _blank(size)
    for start, stop in spans:
        image[start:stop] = file.read_range(start, stop)
    return pa.BufferReader(pa.py_buffer(image))


def _span(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size


def _blank(size: int) -> mmap.mmap:
    """Map zeros, which take memory only where they are overwritten."""
    return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
