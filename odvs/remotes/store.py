"""Reading and writing one dataset at a remote. docs/reference/remotes.md has the layout."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pydantic import ValidationError

from odvs.columnar.threads import in_parallel
from odvs.errors import StorageError
from odvs.names import table_name
from odvs.remotes.index import FORMAT, RemoteIndex
from odvs.settings import Settings
from odvs.storage.replication.bundle import SnapshotBundle, sha256
from odvs.storage.replication.locations import remote_location
from odvs.storage.write.refs import CommitConflictError

_INDEX = re.compile(r"([0-9]{10})\.json\.gz")
# Indexes older than this many are emptied. They are never removed, since a slow writer could then
# take a number again.
_WHOLE_INDEXES = 3
_MAX_FOLDER_BYTES = 200
_RESTORE = "Restore the remote from a backup, or push the dataset to a new one."
_BAD_GZIP = (gzip.BadGzipFile, zlib.error, EOFError)


class RemoteStore:
    """One dataset's folder at a remote: its numbered indexes, and objects named by SHA-256."""

    def __init__(self, settings: Settings, uri: str, name: str) -> None:
        self.uri, self.name = uri, name
        # Another engine's name may be no folder's, or differ from a dataset's in case alone.
        plain = ".".join(table_name(part) for part in name.split(".") if part.strip())
        fits = name == plain and len(name.encode()) <= _MAX_FOLDER_BYTES
        self.folder = name if fits else f"{plain[:40]}-{sha256(name.encode())[:16]}"
        self._location = f"{uri.rstrip('/')}/{self.folder}"
        self._files = remote_location(self._location, settings)
        self._documents: dict[str, bytes] = {}
        # The size of each file that was sent or received.
        self.moved: list[int] = []

    def read_index(self) -> tuple[RemoteIndex | None, int]:
        """Download the newest index, and return it with its number.

        Without any, these are None and 0.
        """
        with self._reporting_os_errors():
            number, content = 0, b""
            # An index that was listed may have been emptied since.
            while not content and (newest := self._newest_index_number()) != number:
                number, content = newest, self._files.get(_index_path(newest)) or b""
        if not number:
            return None, 0
        path = _index_path(number)
        with self.reading(f"Remove {path} there to go back by one push, and push that again."):
            fields = json.loads(gzip.decompress(content))
            if fields["format"] > FORMAT:
                raise StorageError(
                    f"The remote {self._location} is in format {fields['format']}; this release "
                    f"reads up to {FORMAT}.",
                    "Upgrade ODVS. Nothing was changed.",
                )
            return RemoteIndex.model_validate(fields), number

    def swap_index(self, index: RemoteIndex, after: int) -> None:
        """Write the index that follows number `after`, which is the instant that a push lands.

        Raises CommitConflictError if another push has written that one first.
        """
        index = index.model_copy(update={"format": FORMAT})
        content = gzip.compress(index.model_dump_json().encode(), mtime=0)
        with self._reporting_os_errors():
            if self._files.create("index/taken", b"") and self._files.create("index/taken", b""):
                raise StorageError(
                    f"The server of {self.uri} ignores conditional writes, so two pushes at once "
                    "could lose a commit.",
                    "Use one that honours If-None-Match, as AWS and current MinIO do.",
                )
            if not self._files.create(_index_path(after + 1), content):
                raise CommitConflictError
        self.moved.append(len(content))
        if (old := after + 1 - _WHOLE_INDEXES) > 0:
            with suppress(OSError, StorageError):
                self._files.put(_index_path(old), b"")

    def sweep(self) -> None:
        """Delete the unfinished files that killed pushes left a day ago or more, if that works."""
        with suppress(OSError):
            self._files.sweep()

    def has(self, digest: str, size: int) -> bool:
        """Tell whether the remote has an object with this SHA-256 and size."""
        with self._reporting_os_errors():
            return self._files.size(_object_path(digest)) == size

    def get(self, digest: str) -> bytes:
        """Download an object and check it against its SHA-256."""
        with self._reporting_os_errors():
            content = self._files.get(_object_path(digest))
        if content is None or sha256(content) != digest:
            fault = "does not exist" if content is None else "does not have that SHA-256"
            raise self._damaged(f"{_object_path(digest)} {fault}", _RESTORE)
        self.moved.append(len(content))
        return content

    def put(self, digest: str, content: bytes) -> None:
        """Upload an object under its SHA-256."""
        with self._reporting_os_errors():
            self._files.put(_object_path(digest), content)
        self.moved.append(len(content))

    def read_document(self, digest: str) -> bytes:
        """Download a gzipped JSON document once, and return its decompressed bytes."""
        if digest not in self._documents:
            self._documents[digest] = gzip.decompress(self.get(digest))
        return self._documents[digest]

    def write_document(self, text: str) -> str:
        """Upload a JSON document gzipped, unless it is there, and return the object's SHA-256."""
        content = gzip.compress(text.encode(), mtime=0)
        if not self.has(digest := sha256(content), len(content)):
            self.put(digest, content)
        return digest

    def bundles(self, index: RemoteIndex, numbers: Iterable[int]) -> Iterator[SnapshotBundle]:
        """Download these snapshots' bundles in parallel, and check each against the index."""

        def read(number: int) -> SnapshotBundle:
            entry = index.snapshots[number]
            bundle = SnapshotBundle.model_validate_json(self.read_document(entry.parcel))
            if (bundle.id, bundle.base, bundle.links.parents) != (
                number,
                entry.base,
                entry.parents,
            ):
                raise ValueError(f"the bundle of snapshot {number} contradicts the index")
            return bundle

        return in_parallel(read, numbers)

    @contextmanager
    def reading(self, remedy: str = _RESTORE) -> Iterator[None]:
        """Report errors from parsing the remote's content as damage to the remote."""
        try:
            yield
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise self._damaged(f"{where} {problem['msg']}".strip(), remedy) from error
        except (ValueError, LookupError, TypeError, ArithmeticError, *_BAD_GZIP) as error:
            raise self._damaged(f"{type(error).__name__}: {error}", remedy) from error

    def _newest_index_number(self) -> int:
        """Return the highest number of an index at the remote, or 0 if there is none."""
        found = map(_INDEX.fullmatch, self._files.names("index"))
        return max((int(name[1]) for name in found if name), default=0)

    def _damaged(self, fault: str, remedy: str) -> StorageError:
        return StorageError(f"The remote {self._location} is damaged: {fault[:300]}.", remedy)

    @contextmanager
    def _reporting_os_errors(self) -> Iterator[None]:
        """Turn an OSError into a StorageError that names the remote."""
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"The remote {self.uri} failed: {error}",
                "Check that it is a folder that you may use, and has room. Then run the command "
                "again: it goes on where it stopped.",
            ) from error


def _index_path(number: int) -> str:
    return f"index/{number:010}.json.gz"


def _object_path(digest: str) -> str:
    return f"objects/{digest[:2]}/{digest}"
