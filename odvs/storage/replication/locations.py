"""Reading and writing files in a folder or under an S3 prefix, each whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from pyiceberg.typedef import Properties

from odvs.errors import StorageError
from odvs.io.files import atomic_write
from odvs.io.s3 import BUCKET_PROPERTY, NAMED_BY_PROPERTY, error_code, s3_properties
from odvs.settings import Settings
from odvs.storage.files.s3_files import S3Files, address_of, in_s3
from odvs.storage.metadata import expiry

# S3's codes for a name that is taken. AWS gives the second while a rival's write is under way.
_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")


class RemoteLocation(Protocol):
    """A folder or S3 prefix whose files are read and written whole, by relative path."""

    def get(self, path: str) -> bytes | None:
        """Read a file, or return None if it does not exist."""

    def size(self, path: str) -> int | None:
        """Return a file's size in bytes, or None if it does not exist."""

    def names(self, folder: str) -> list[str]:
        """List the names in a subfolder. A missing folder has none."""

    def put(self, path: str, content: bytes) -> None:
        """Write a file atomically, replacing any of that name."""

    def create(self, path: str, content: bytes) -> bool:
        """Write a file unless its name is taken, and tell whether it was written.

        Of writers that race, only one gets True.
        """

    def touch(self, path: str) -> None:
        """Set a file's modification time to now, so that gc does not take it for an orphan."""

    def sweep(self) -> None:
        """Delete the unfinished files of writers that were killed a day ago or more."""


def open_location(location: str, properties: Properties) -> RemoteLocation:
    """Open a local folder or an S3 prefix by its path or URI. Any other scheme is refused."""
    if in_s3(location):
        return S3Location(location, properties)
    if "://" in (path := location.removeprefix("file://")):
        raise StorageError(f"ODVS moves versions between folders and S3, not to {location}.")
    return FolderLocation(Path(path.removeprefix("file:")))


def remote_location(location: str, settings: Settings) -> RemoteLocation:
    """Open the folder or S3 prefix of a remote.

    On S3 it has the store's endpoint and keys, and its first write makes a missing bucket.
    """
    bucket = location.removeprefix("s3://").partition("/")[0]
    own = {BUCKET_PROPERTY: bucket, NAMED_BY_PROPERTY: "the remote's URI"}
    opened = open_location(location, s3_properties(settings) | own)
    return (
        FolderLocation(opened.root, opened.root / "unfinished")
        if isinstance(opened, FolderLocation)
        else opened
    )


class FolderLocation:
    """A `RemoteLocation` on a file system.

    A file is written beside its destination, or in `staging`, and then moved there.
    """

    def __init__(self, root: Path, staging: Path | None = None) -> None:
        self.root, self._staging = root, staging

    def get(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.root / path).read_bytes()
        return None

    def size(self, path: str) -> int | None:
        with suppress(FileNotFoundError):
            return (self.root / path).stat().st_size
        return None

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [path.name for path in (self.root / folder).iterdir()]
        return []

    def put(self, path: str, content: bytes) -> None:
        with atomic_write(self.root / path, staging=self._staging) as file:
            file.write(content)

    def create(self, path: str, content: bytes) -> bool:
        with suppress(FileExistsError):
            with atomic_write(self.root / path, overwrite=False, staging=self._staging) as file:
                file.write(content)
            return True
        if not os.path.lexists(self.root / path):
            raise NotADirectoryError(f"A file stands in the way of {self.root / path}")
        return False

    def touch(self, path: str) -> None:
        with suppress(PermissionError):
            os.utime(self.root / path)

    def sweep(self) -> None:
        old = expiry.now() - expiry.WAIT_SECONDS
        # The pattern also matches the `.part` files that writers of remote format 1 leave.
        for path in self._staging.glob(".*.part*") if self._staging else ():
            # It may be another user's, or gone already.
            with suppress(OSError):
                if path.lstat().st_mtime < old:
                    path.unlink()


class S3Location:
    """A `RemoteLocation` under a prefix of an S3 bucket."""

    def __init__(self, location: str, properties: Properties) -> None:
        self._location, self._files = location, S3Files(properties)

    def get(self, path: str) -> bytes | None:
        with _may_be_missing():
            return self._files.get(self._uri(path))
        return None

    def size(self, path: str) -> int | None:
        with _may_be_missing():
            return self._files.size(self._uri(path))
        return None

    def names(self, folder: str) -> list[str]:
        bucket, prefix = address_of(self._uri(f"{folder}/")).values()
        with _may_be_missing(), self._files.account.client(self._location) as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
            keys = (item["Key"] for page in pages for item in page.get("Contents", []))
            return [key.removeprefix(prefix) for key in keys]
        return []

    def put(self, path: str, content: bytes) -> None:
        with self._files.account.client(self._location) as client:
            wanted = client.meta.config.request_checksum_calculation == "when_supported"
        # Without a checksum, the request's signature holds the content's SHA-256.
        checksum = {"ChecksumAlgorithm": "SHA256"} if wanted else {}
        self._files.put(self._uri(path), content, **checksum)

    def create(self, path: str, content: bytes) -> bool:
        try:
            self._files.put(self._uri(path), content, IfNoneMatch="*")
        except StorageError as error:
            if _s3_code(error) not in _TAKEN:
                raise
            return False
        return True

    def touch(self, path: str) -> None:
        address = address_of(self._uri(path))
        with self._files.account.client(self._location) as client:
            client.copy_object(**address, CopySource=address, MetadataDirective="REPLACE")

    def sweep(self) -> None:
        """Do nothing: an object is sent in one request, so none is ever unfinished."""

    def _uri(self, path: str) -> str:
        return f"{self._location}/{path}"


@contextmanager
def _may_be_missing() -> Iterator[None]:
    """Suppress the errors for an object or a bucket that does not exist."""
    try:
        yield
    except FileNotFoundError:
        pass
    except StorageError as error:
        if _s3_code(error) != "NoSuchBucket":
            raise


def _s3_code(error: StorageError) -> str | None:
    """Return the S3 error code behind a StorageError, if there is one."""
    return error_code(error.__cause__) if isinstance(error.__cause__, Exception) else None
