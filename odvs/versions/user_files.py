"""Files outside the store: their paths, and reading or writing them a block at a time."""

import codecs
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.casting import LossyCastError
from odvs.columnar.rows import Rows
from odvs.errors import InputError
from odvs.io.files import write_user_file
from odvs.names import quoted
from odvs.sources.locations.local import local_path
from odvs.versions.export_formats import FORMATS
from odvs.versions.read import LogicalTypes, as_stored

Location = str | os.PathLike[str]

_BLOCK_BYTES = 8 << 20


def file_path(given: Location) -> Path:
    """Resolve a user's file name to an absolute path, and refuse a folder.

    Links are followed, so that one file has one path.
    """
    if not (text := os.fspath(given)) or "\0" in text:
        raise InputError(f"{quoted(text)} is not a file name.")
    path = Path(os.path.realpath(local_path(text)))
    if path.is_dir():
        raise InputError(f"{text} is a folder.", "Name a file.")
    return path


def table_path(given: Location) -> Path:
    """Resolve a user's file name, and refuse a suffix that names no export format."""
    path = file_path(given)
    if path.suffix.lower() not in FORMATS:
        raise InputError(
            f"ODVS cannot tell what format {quoted(os.fspath(given))} should have.",
            f"End the name with {', '.join(FORMATS)}.",
        )
    return path


@contextmanager
def open_output(target: Location) -> Iterator[IO[bytes]]:
    """Open a file that appears whole or not at all, or standard output for `-`."""
    if os.fspath(target) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with write_user_file(file_path(target)) as file:
            yield file


def write_table(
    rows: Rows, file: IO[bytes], suffix: str, types: LogicalTypes | None = None
) -> None:
    """Write rows in the format that `suffix` names, with their logical types if given."""
    prepare = as_stored if types is None else types.restore
    FORMATS[suffix.lower()](
        file,
        prepare(rows.block(0, 0)).schema,
        len(rows),
        lambda render: rows.drain(lambda block, _: render(prepare(block))),
    )


def sha256_of(path: Path) -> str | None:
    """Compute a file's SHA-256 in hex, or return None if there is no such file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def line_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """Read a file in blocks of whole lines, each ending in LF alone.

    A byte order mark or CRLF, which an editor or Git may have added, is removed.
    """
    mark = codecs.BOM_UTF8
    while block := (file.read(_BLOCK_BYTES) + file.readline()).removeprefix(mark):
        mark = b""
        yield (block if block.endswith(b"\n") else block + b"\n").replace(b"\r\n", b"\n")


def lines_of(block: bytes) -> pa.Array:
    """Split a block into an array of lines. Raises LossyCastError if it is not UTF-8."""
    try:
        text = pa.array([block.removesuffix(b"\n")], pa.binary()).cast(pa.string())
    except pa.ArrowInvalid as error:
        raise LossyCastError("it is not UTF-8") from error
    return pc.split_pattern(text, "\n").flatten()
