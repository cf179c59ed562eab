"""How large a source may be.

Each limit is far above real use, and docs/reference/files.md states it.
"""

from odvs.errors import InputError

MAX_COLUMNS = 10_000
# The size of a CSV row or a JSON record, and so of any cell in it.
MAX_ROW_BYTES = 128 << 20
# The size of a JSON file that is one object, since that is parsed as a whole.
MAX_DOCUMENT_BYTES = 1 << 30
MAX_JSON_DEPTH = 256
MAX_SHEET_CELLS = 100_000_000
# A packed file may unpack to the larger of this size and this multiple of its own.
MAX_UNPACKED_BYTES = 1 << 30
MAX_UNPACKED_RATIO = 200


def check_columns(count: int, source: str, remedy: str | None = None) -> None:
    """Refuse a source that has more columns than the limit."""
    if count > MAX_COLUMNS:
        raise InputError(
            f"There are {count:,} columns in {source}, and the limit is {MAX_COLUMNS:,}.",
            remedy or "Split the table, or keep a long run of values in one list column.",
        )


def check_row(size: int, place: str) -> None:
    """Refuse a row whose size in bytes is over the limit. `place` says where it is."""
    if size > MAX_ROW_BYTES:
        raise row_too_long(place)


def row_too_long(place: str) -> InputError:
    """Build the error for a row that is over the size limit. `place` says where it is."""
    return InputError(
        f"The row at {place} is longer than the limit of {MAX_ROW_BYTES >> 20:,} MiB.",
        "Look for a quote that never closes. Keep large values in files of their own.",
    )


def unpacked_limit(packed_bytes: int) -> int:
    """Return how many bytes a compressed file or archive of this size may unpack to."""
    return max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_bytes)


def check_unpacked(size: int, limit: int, name: str) -> None:
    """Refuse a packed file once its unpacked `size` is over `limit`."""
    if size > limit:
        raise InputError(
            f"{name} unpacks to more than {limit >> 20:,} MiB, the limit for a file of its size.",
            "If you trust it, unpack it yourself, or save a workbook as CSV.",
        )
