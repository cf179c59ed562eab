"""A checksum in a data file's footer. Parquet has one for each page, but none for the statistics
that rule rows out, nor for the offsets that lead to the pages.
"""

import zlib
from collections.abc import Mapping

import pyarrow as pa

_KEY = b"odvs.footer-crc32"
_BLANK = b"0" * 8
# For the writer, whose file `sealed` then completes.
UNSEALED = {_KEY: _BLANK}
# The footer's length and Parquet's mark.
_TAIL = 8


def sealed(content: pa.Buffer) -> pa.Buffer:
    """Changes a writer's buffer in place."""
    start, footer = _footer(pa.BufferReader(content))
    at, checksum = _checksum(footer)
    memoryview(content).cast("B")[start + at : start + at + len(checksum)] = checksum
    return content


def check_seal(file: pa.NativeFile, properties: Mapping[bytes, bytes]) -> bool:
    """Whether it has a checksum. Raises OSError if that is wrong."""
    # Arrow carries the key over into a copy, and adds its schema there.
    if _KEY not in properties or b"ARROW:schema" in properties:
        return False
    if _checksum(_footer(file)[1])[1] != properties[_KEY]:
        raise OSError("its footer does not have the recorded checksum")
    return True


def _footer(file: pa.NativeFile) -> tuple[int, bytes]:
    end = file.size() - _TAIL
    length = int.from_bytes(file.read_at(4, end), "little")
    return end - length, file.read_at(length, end - length)


def _checksum(footer: bytes) -> tuple[int, bytes]:
    """Where the value stands, and what it must be."""
    # Two bytes begin the value. Users' texts, in names and statistics, all come before the key.
    at = footer.rfind(_KEY) + len(_KEY) + 2
    return at, b"%08x" % zlib.crc32(footer[:at] + _BLANK + footer[at + len(_BLANK) :])
