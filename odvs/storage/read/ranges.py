"""Fetching only the footer or some column chunks of a Parquet file in S3.

Arrow is handed a sparse copy of the file, in which the fetched bytes are at their own offsets.
"""

import mmap
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from odvs.storage.files.s3_files import S3File

_LIKELY_FOOTER_BYTES = 1 << 16
# Fetching this many unwanted bytes costs less than another request.
_MAX_GAP_BYTES = 1 << 19


def fetch_footer(file: S3File, size: int) -> pa.NativeFile:
    """Fetch an S3 Parquet file's footer, as a file from which only the metadata can be read."""
    image, start = _sparse_buffer(size), max(size - _LIKELY_FOOTER_BYTES, 0)
    image[start:] = file.read_range(start, size)
    footer = size - 8 - int.from_bytes(image[-8:-4], "little")
    if 0 <= footer < start:
        image[footer:start] = file.read_range(footer, start)
    return pa.BufferReader(pa.py_buffer(image))


def with_columns(
    file: S3File, size: int, chunks: Iterable[pq.ColumnChunkMetaData]
) -> pa.NativeFile:
    """Fetch column chunks of an S3 Parquet file, as a file from which only they can be read."""
    spans: list[tuple[int, int]] = []
    for start, stop in sorted(map(_byte_range, chunks)):
        if spans and start - spans[-1][1] <= _MAX_GAP_BYTES:
            start = spans.pop()[0]
        spans.append((start, stop))
    image = _sparse_buffer(size)
    for start, stop in spans:
        image[start:stop] = file.read_range(start, stop)
    return pa.BufferReader(pa.py_buffer(image))


def _byte_range(chunk: pq.ColumnChunkMetaData) -> tuple[int, int]:
    """Return the offsets at which a column chunk starts and stops in its file."""
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return start, start + chunk.total_compressed_size


def _sparse_buffer(size: int) -> mmap.mmap:
    """Map a buffer of zeros, which takes memory only where it is overwritten."""
    return mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
