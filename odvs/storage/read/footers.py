"""A checksum of a data file's Parquet footer.

Parquet has one for each page, but none for the statistics that rule rows out, nor for the offsets
that lead to the pages.
"""

import zlib
from collections.abc import Mapping

import pyarrow as pa

_KEY = b"odvs.footer-crc32"
_BLANK = b"0" * 8
# A writer adds this to the file's metadata, and `fill_checksum` then puts in the value.
BLANK_CHECKSUM = {_KEY: _BLANK}
# A file ends with this many bytes: the footer's length, and Parquet's magic number.
_TAIL = 8


def fill_checksum(content: pa.Buffer) -> pa.Buffer:
    """Write the footer's checksum into a finished Parquet file, in place, and return the buffer."""
    start, footer = _read_footer(pa.BufferReader(content))
    at, checksum = _checksum(footer)
    memoryview(content).cast("B")[start + at : start + at + len(checksum)] = checksum
    return content


def verify_checksum(file: pa.NativeFile, properties: Mapping[bytes, bytes]) -> bool:
    """Verify a Parquet footer's checksum, and tell whether it has one.

    Raises OSError if the checksum is wrong.
    """
    # Arrow carries the key over into a copy, and adds its schema there.
    if _KEY not in properties or b"ARROW:schema" in properties:
        return False
    if _checksum(_read_footer(file)[1])[1] != properties[_KEY]:
        raise OSError("its footer does not have the recorded checksum")
    return True


def _read_footer(file: pa.NativeFile) -> tuple[int, bytes]:
    """Return the offset and the bytes of a Parquet file's footer."""
    end = file.size() - _TAIL
    length = int.from_bytes(file.read_at(4, end), "little")
    return end - length, file.read_at(length, end - length)


def _checksum(footer: bytes) -> tuple[int, bytes]:
    """Return the offset of the checksum within a footer, and the value that it must have."""
    # Two bytes begin the value. Users' texts, in names and statistics, all come before the key.
    at = footer.rfind(_KEY) + len(_KEY) + 2
    return at, b"%08x" % zlib.crc32(footer[:at] + _BLANK + footer[at + len(_BLANK) :])
