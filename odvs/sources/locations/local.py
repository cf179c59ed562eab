"""Files, folders and globs on this machine."""

import glob
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.locations.found import FetchedFile, Listed, narrow_files
from odvs.sources.locations.patterns import (
    UNDERSCORE,
    WILDCARDS,
    FileSelection,
    PathPattern,
    ignore_reasons,
)
from odvs.sources.locations.uris import public_uri


def find_local(uri: str, only: Collection[str] | None) -> list[FetchedFile]:
    """Return the files that a local path, folder or glob names, and refuse one that names none.

    `only` narrows them to those with these URIs.
    """
    shown = public_uri(uri)
    with _read_errors(shown):
        selection, is_folder = _select(uri)
    if is_folder:
        cause, remedy = f"The folder {shown} has no data file.", "Check the path."
    elif WILDCARDS & set(shown):
        cause, remedy = f"No file matches {shown}.", "Check the pattern and the working folder."
    else:
        cause, remedy = f"There is no file {shown}.", "Check the path and the working folder."
    selection.require(shown, cause, remedy)
    warnings = selection.warnings if only is None else ()
    paths = {Path(name).absolute(): partition for name, partition in selection.files.items()}
    found = [
        FetchedFile(path, file_uri(path), partition, warnings) for path, partition in paths.items()
    ]
    wanted = narrow_files({file.uri: file for file in found}, only)
    return [file for file in found if file.uri in wanted]


def list_local(uri: str) -> list[Listed]:
    """List the files that a local path, folder or glob names, with their sizes and stamps."""
    listed = []
    with _read_errors(public_uri(uri)):
        for path in (Path(name).absolute() for name in _select(uri)[0].files):
            try:
                status = path.stat()
            except FileNotFoundError:
                continue
            # The change time moves even when a copy keeps the size and the modification time.
            stamp = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
            listed.append(Listed(file_uri(path), status.st_size, stamp))
    return listed


def file_uri(path: Path) -> str:
    """Return a path as a `file://` URI, without percent-encoding."""
    # A file's name need not be valid UTF-8, so other bytes are escaped.
    return f"file://{os.fsencode(path.as_posix()).decode(errors='backslashreplace')}"


def local_path(text: str | os.PathLike[str]) -> Path:
    """Return a path that a user gave, with a leading `~` expanded if it names a home folder."""
    # Path.expanduser raises for a name such as Excel's `~$sales.csv`.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def named_file(uri: str) -> Path | None:
    """Return the one local file that a path or a file:// URI names, if it names one."""
    # Unlike Path.is_file, this does not raise for a long URL.
    return next((path for path in _spelled_paths(uri) if os.path.isfile(path)), None)  # noqa: PTH113


def _spelled_paths(uri: str) -> list[Path]:
    """List the paths that a source may mean: a file:// URI may be percent-encoded or not."""
    text = _without_scheme(uri)
    return [local_path(each) for each in ([text] if text == uri else [text, unquote(text)])]


def _without_scheme(uri: str) -> str:
    return re.sub(r"(?i)^file://", "", uri)


def _select(uri: str) -> tuple[FileSelection, bool]:
    """Select the files of a local path, folder or glob. Return them, and whether it is a folder."""
    text = _without_scheme(uri)
    if not text or "\0" in text:
        raise InputError(
            f"{quoted(public_uri(uri))} is not a file name.", "Name a file, a folder or a glob."
        )
    for path in _spelled_paths(uri):
        if path.is_file():
            return FileSelection({path.as_posix(): {}}), False
        if path.is_dir():
            folder = path.absolute()
            return PathPattern.of_folder(folder.as_posix()).select(_walk(folder, set())), True
        if path.exists():
            raise InputError(f"{uri} is not a regular file.", "Save the data to a file first.")
    spelled = local_path(text).as_posix() + ("/" if text.endswith("/") else "")
    pattern = PathPattern.of_glob(spelled)
    # pathlib cannot glob an absolute pattern.
    matches = glob.glob(pattern.base + "/".join(pattern.segments), recursive=True)  # noqa: PTH207
    return pattern.select(path.as_posix() for path in map(Path, matches) if path.is_file()), False


def _walk(folder: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the paths of the files below a folder, without entering ignored folders.

    Unlike a glob, it reports a folder that cannot be read and enters a linked one once.
    """
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        # Links come last, so that a folder goes by its own name.
        paths = sorted(folder.iterdir(), key=lambda path: (path.is_symlink(), path))
    except FileNotFoundError:
        return
    for path in paths:
        if path.is_file():
            yield path.as_posix()
        elif path.is_dir() and ignore_reasons(path.name, folder=True) <= {UNDERSCORE}:
            yield from _walk(path, seen)
        elif path.is_dir():
            # An ignored folder's name is still given, since it may be the sign of a table format.
            yield f"{path.as_posix()}/"


@contextmanager
def _read_errors(shown: str) -> Iterator[None]:
    """Turn an OSError inside the block into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        name = public_uri(str(error.filename or shown))
        raise InputError(f"{quoted(name)} cannot be read: {error.strerror}.") from None
