"""Getting a text file as UTF-8. Its encoding is never guessed."""

import codecs
import filecmp
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.formats import READABLE_FORMATS, text_format
from odvs.sources.options import ReadOptions

Result = TypeVar("Result")
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_ENCODING_REMEDY = (
    'Save it as UTF-8 ("CSV UTF-8" in Excel), or ingest it with --encoding. For a file from a '
    "Western Excel that is usually --encoding cp1252."
)
_MAX_NAME_BYTES = 200


class NotUtf8Error(InputError):
    """A reader met bytes that are not UTF-8. `read_text` finds their line."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path.name} is not UTF-8 text.", _ENCODING_REMEDY)


def read_text(
    path: Path, options: ReadOptions, workspace: Workspace, read: Callable[[Path], Result]
) -> tuple[Result, str]:
    """Call `read` on a text file, or on its copy in UTF-8. Return the result and the encoding.

    The encoding is that of the byte order mark, or else the option's, or else UTF-8.

    The readers check UTF-8 as they parse, so a file that is UTF-8 is not read an extra time.
    """
    with path.open("rb") as file:
        head = file.read(4096)
    given = _codec_name(options.encoding) if options.encoding else None
    marked = next((name for mark, name in _BYTE_ORDER_MARKS.items() if head.startswith(mark)), None)
    encoding = marked or given or "utf-8"
    stated = bool(marked or (given and "encoding" not in options.remembered))
    if not stated and _has_zeros(head) and not _is_wide(encoding):
        raise InputError(
            f"{path.name} is binary data, or UTF-16 text without a byte order mark.",
            f"{READABLE_FORMATS} If it is text, name its encoding, as in --encoding utf-16-le.",
        )
    if encoding == "utf-8":
        try:
            return read(path), encoding
        except InputError as error:
            if _first_bad_line(path, encoding) is None:
                raise
            raise _undecodable(path, encoding) from error
    copy = _as_utf8(path, encoding, workspace)
    if not stated and _may_be_utf8(path, head, encoding, copy):
        # The JSON standard settles it: JSON is UTF-8.
        if text_format(path, options.source_type) == "csv" or _first_bad_line(path, "utf-8"):
            raise InputError(
                f"The dataset remembers --encoding {encoding}, which may garble {path.name}.",
                f"Pass --encoding utf-8 if the file is UTF-8, and else its encoding, even if that "
                f"is {encoding}.",
            )
        return read(path), "utf-8"
    if copy is None:
        raise _undecodable(path, encoding)
    result = read(copy)
    copy.unlink()
    return result, encoding


def copy_path(name: str, workspace: Workspace) -> Path:
    """Return an unused path in the workspace whose file name is that of `name`.

    A copy keeps its name because messages and the choice of format go by that.
    """
    folder = workspace.new_path("")
    folder.mkdir()
    last = name.replace("\\", "/").rpartition("/")[2]
    try:
        last = os.fsdecode(os.fsencode(last)[-_MAX_NAME_BYTES:])
    except UnicodeEncodeError:
        last = last.encode("ascii", "replace").decode()[-_MAX_NAME_BYTES:]
    return folder / (last if last.strip(".") else "file")


def _as_utf8(path: Path, encoding: str, workspace: Workspace) -> Path | None:
    """Copy a file as UTF-8, or return None if it is not valid in `encoding`."""
    copy = copy_path(path.name, workspace)
    try:
        with (
            path.open(encoding=encoding, newline="") as source,
            copy.open("w", encoding="utf-8", newline="") as target,
        ):
            shutil.copyfileobj(source, target, 1 << 20)
    except UnicodeError:
        return None
    return copy


def _may_be_utf8(path: Path, head: bytes, encoding: str, copy: Path | None) -> bool:
    """Tell whether a file that is said to be in `encoding` could instead be different UTF-8 text.

    A code page would take UTF-8's Café for CafÃ©.
    """
    if _is_wide(encoding):
        return b"\0" not in head
    same = copy is not None and filecmp.cmp(path, copy, shallow=False)
    return not same and _first_bad_line(path, "utf-8") is None


def _is_wide(encoding: str) -> bool:
    """Tell whether an encoding has zero bytes in ASCII text, as UTF-16 and UTF-32 do."""
    return b"\0" in "\n".encode(encoding)


def _has_zeros(head: bytes) -> bool:
    """Tell whether a file's start has zero bytes in its first line or after every line.

    They are valid UTF-8, but are a sign of binary data or of UTF-16.
    """
    return bool(re.match(rb"[^\r\n]*\0", head) or 0 < head.count(b"\n") == head.count(b"\n\0"))


def _first_bad_line(path: Path, encoding: str) -> int | None:
    """Return the number of the first line that is not valid in `encoding`, or None if all are."""
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    with path.open("rb") as file:
        try:
            while block := file.read(1 << 20):
                line += _count_line_ends(decoder.decode(block))
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + _count_line_ends(error.object[: error.start].decode(encoding, "replace"))
        except UnicodeError:
            return line
    return None


def _count_line_ends(text: str) -> int:
    """Count the line feeds in a text, or else its carriage returns."""
    return text.count("\n") or text.count("\r")


def _undecodable(path: Path, encoding: str) -> InputError:
    """Build the error that names the first line of a file that is not valid in `encoding`."""
    place = f"Line {_first_bad_line(path, encoding) or 1:,} of {path.name}"
    if encoding == "utf-8":
        return InputError(f"{place} is not UTF-8 text.", _ENCODING_REMEDY)
    other = "utf-16-le" if _is_wide(encoding) else "latin-1, which keeps every byte"
    return InputError(
        f"{place} is not {encoding} text.",
        f"Check that the file is complete, or name another encoding, as in --encoding {other}.",
    )


def _codec_name(encoding: str) -> str:
    """Return Python's standard name for a text encoding, or refuse an unknown one."""
    try:
        "\n".encode(encoding)
        return codecs.lookup(encoding).name.replace("utf-8-sig", "utf-8")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"There is no encoding called {quoted(encoding)}.",
            "Use a name such as utf-8, utf-16 or cp1252.",
        ) from error
