"""Reading and writing the files of one table."""

import contextlib
import hashlib
import re
import shutil
import threading
from collections.abc import Iterable

import pyarrow as pa
from pyiceberg.io import FileIO
from pyiceberg.table import Table

from odvs.errors import StorageError

_ABSOLUTE = re.compile(r"/|[a-z][a-z0-9]*:/")


class DamagedFileError(StorageError):
    """An error for a stored file that is missing, or is not as it was written."""

    location = ""


class MissingFileError(DamagedFileError):
    """An error for a stored file that does not exist."""


def damaged_file_error(location: str, reason: object = None) -> DamagedFileError:
    """Build the error for a damaged stored file or, without a `reason`, for a missing one."""
    remedy = "Restore it from a backup of the warehouse."
    if location.endswith(("-odvs.json", "-order.parquet", "-tombstones.parquet")):
        remedy += " If there is none, odvs repair lets the dataset go on without it."
    kind = MissingFileError if reason is None else DamagedFileError
    cause = "it does not exist" if reason is None else str(reason).strip()
    error = kind(f"The stored file {location} is missing or damaged: {cause}", remedy)
    error.location = location
    return error


class TableFiles:
    """Access to one table's files.

    A "path" is relative to the table's folder, and a "location" is absolute. Another engine's file
    may lie outside the folder, and its path is then its location.
    """

    def __init__(self, file_io: FileIO, location: str, staged: Table | None = None) -> None:
        self.io = file_io
        self.location = location
        # What a REST catalog has set aside for a table that does not exist yet.
        self.staged = staged

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the settings, since Spark's executors make their own connections."""
        return _reopened, (dict(self.io.properties), self.location)

    def absolute(self, path: str) -> str:
        """Turn a path within the table's folder into a location. A location is unchanged."""
        return path if _ABSOLUTE.match(path) else f"{self.location}/{path}"

    def relative(self, location: str) -> str:
        """Turn a location into a path within the table's folder. One outside it is unchanged."""
        return location.removeprefix(self.location + "/")

    def open(self, location: str) -> pa.NativeFile:
        """Open the file at an absolute location for reading."""
        return self.io.new_input(location).open()

    def read(self, path: str, sha256: str | None = None) -> bytes:
        """Read a whole file, and check it against `sha256` if that is given.

        Raises DamagedFileError if it is missing or differs.
        """
        try:
            with self.open(self.absolute(path)) as file:
                content: bytes = file.read()
        except FileNotFoundError as error:
            raise damaged_file_error(self.absolute(path)) from error
        if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
            raise damaged_file_error(self.absolute(path), "its SHA-256 is not the recorded one")
        return content

    def size(self, path: str) -> int:
        """Return a file's size in bytes. Raises MissingFileError if it does not exist."""
        try:
            return len(self.io.new_input(self.absolute(path)))
        except FileNotFoundError as error:
            raise damaged_file_error(self.absolute(path)) from error

    def remove(self, locations: Iterable[str]) -> None:
        """Delete files, and ignore failures.

        A file that stays is an orphan, which harms nothing.
        """
        # A server's first failure ends the loop, since each further request would wait as long.
        with contextlib.suppress(StorageError):
            for location in locations:
                with contextlib.suppress(OSError):
                    self.io.delete(location)


class NewFiles:
    """The files written for a commit that has not landed, with their hashes.

    They are tracked so that they can be deleted if the commit fails.
    """

    def __init__(self, files: TableFiles) -> None:
        self.files = files
        self.hashes: dict[str, str] = {}
        self.sizes: dict[str, int] = {}
        self._lock = threading.Lock()

    def write(self, path: str, content: bytes | pa.Buffer) -> str:
        """Write a new file of the commit, and return its SHA-256."""
        digest = hashlib.sha256(content).hexdigest()
        with self._lock:
            self.hashes[path], self.sizes[path] = digest, len(content)
        with self.files.io.new_output(self.files.absolute(path)).create() as file:
            file.write(content)
        return digest

    def expect(self, path: str) -> str:
        """Track a file that pyiceberg is about to write, and return its location.

        Call `adopt` once it is written.
        """
        self.hashes[path] = ""
        return self.files.absolute(path)

    def adopt(self, path: str) -> None:
        """Record the SHA-256 of a file that pyiceberg has written after `expect`."""
        self.hashes[path] = hashlib.sha256(self.files.read(path)).hexdigest()

    def discard(self, keep: frozenset[str] = frozenset()) -> None:
        """Delete the files written so far, except the paths in `keep`."""
        unwanted = self.hashes.keys() - keep
        for path in unwanted:
            del self.hashes[path]
        self.files.remove(map(self.files.absolute, unwanted))

    def remove_table_folder(self) -> None:
        """Delete the local folder of a table whose first commit did not land.

        A folder from a REST catalog stays, since a rival may have been given the same one.
        """
        if self.files.location.startswith("file://") and self.files.staged is None:
            shutil.rmtree(self.files.location.removeprefix("file://"), ignore_errors=True)


def _reopened(properties: dict[str, str], location: str) -> TableFiles:
    """Rebuild a pickled TableFiles, with connections of its own."""
    from odvs.storage.files.file_io import WarehouseIO

    return TableFiles(WarehouseIO(properties), location)
