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

_ELSEWHERE = re.compile(r"/|[a-z][a-z0-9]*:/")


class DamagedFileError(StorageError):
    """A stored file is missing, or is not as it was written."""

    location = ""


class MissingFileError(DamagedFileError):
    """A stored file does not exist."""


def damaged(location: str, reason: object = None) -> DamagedFileError:
    """Without a `reason`, the file does not exist."""
    remedy = "Restore it from a backup of the warehouse."
    if location.endswith(("-odvs.json", "-order.parquet")):
        remedy += " If there is none, odvs repair lets the dataset go on without it."
    kind = MissingFileError if reason is None else DamagedFileError
    cause = "it does not exist" if reason is None else str(reason).strip()
    error = kind(f"The stored file {location} is missing or damaged: {cause}", remedy)
    error.location = location
    return error


class TableFiles:
    """Paths are relative to the table's location; those of other engines may lie outside it."""

    def __init__(self, file_io: FileIO, location: str, staged: Table | None = None) -> None:
        self.io = file_io
        self.location = location
        # What a REST catalog has set aside for a table that does not exist yet.
        self.staged = staged

    def __reduce__(self) -> tuple[object, ...]:
        """For Spark's executors, which make their own connections."""
        return _reopened, (dict(self.io.properties), self.location)

    def absolute(self, path: str) -> str:
        return path if _ELSEWHERE.match(path) else f"{self.location}/{path}"

    def relative(self, location: str) -> str:
        return location.removeprefix(self.location + "/")

    def open(self, location: str) -> pa.NativeFile:
        return self.io.new_input(location).open()

    def read(self, path: str, sha256: str | None = None) -> bytes:
        try:
            with self.open(self.absolute(path)) as file:
                content: bytes = file.read()
        except FileNotFoundError as error:
            raise damaged(self.absolute(path)) from error
        if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
            raise damaged(self.absolute(path), "its SHA-256 is not the recorded one")
        return content

    def size(self, path: str) -> int:
        try:
            return len(self.io.new_input(self.absolute(path)))
        except FileNotFoundError as error:
            raise damaged(self.absolute(path)) from error

    def remove(self, locations: Iterable[str]) -> None:
        """What cannot be removed is an orphan, which harms nothing."""
        # A server that fails one request would make each of the others wait as long.
        with contextlib.suppress(StorageError):
            for location in locations:
                with contextlib.suppress(OSError):
                    self.io.delete(location)


def _reopened(properties: dict[str, str], location: str) -> TableFiles:
    from odvs.storage.files.file_io import WarehouseIO

    return TableFiles(WarehouseIO(properties), location)


class NewFiles:
    """The files of a commit that has not landed: their hashes, and how to take them back."""

    def __init__(self, files: TableFiles) -> None:
        self.files = files
        self.hashes: dict[str, str] = {}
        self.sizes: dict[str, int] = {}
        self._lock = threading.Lock()

    def write(self, path: str, content: bytes | pa.Buffer) -> str:
        digest = hashlib.sha256(content).hexdigest()
        with self._lock:
            self.hashes[path], self.sizes[path] = digest, len(content)
        with self.files.io.new_output(self.files.absolute(path)).create() as file:
            file.write(content)
        return digest

    def expect(self, path: str) -> str:
        """The location for a file that pyiceberg is about to write. Call `adopt` afterwards."""
        self.hashes[path] = ""
        return self.files.absolute(path)

    def adopt(self, path: str) -> None:
        self.hashes[path] = hashlib.sha256(self.files.read(path)).hexdigest()

    def discard(self, keep: frozenset[str] = frozenset()) -> None:
        unwanted = self.hashes.keys() - keep
        for path in unwanted:
            del self.hashes[path]
        self.files.remove(map(self.files.absolute, unwanted))

    def remove_table_folder(self) -> None:
        """For a table that was never created. A REST catalog may have given a rival the same."""
        if self.files.location.startswith("file://") and self.files.staged is None:
            shutil.rmtree(self.files.location.removeprefix("file://"), ignore_errors=True)
