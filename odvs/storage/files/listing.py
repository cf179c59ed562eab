"""Listing and deleting what lies in a folder of the warehouse, on a disk or in a bucket."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.io.pyarrow import PyArrowFileIO

from odvs.columnar.threads import in_parallel
from odvs.errors import StorageError
from odvs.io.s3 import S3Account
from odvs.storage.files.s3_files import in_s3
from odvs.storage.files.table_files import TableFiles


@dataclass(frozen=True)
class ListedFile:
    """A file found in a folder, with its size and its modification time in seconds."""

    # The path is relative to the folder that was listed.
    path: str
    size: int
    modified: float


def list_files(folder: TableFiles) -> list[ListedFile]:
    """List the files in a local or S3 folder, at any depth.

    Symbolic links are left out, since they lead out of the folder.
    """
    if in_s3(folder.location):
        return list(_list_objects(folder))
    return list(local_files(local_path(folder.location)))


def delete_files(folder: TableFiles, files: Iterable[ListedFile]) -> None:
    """Delete listed files from a local or S3 folder, in parallel. A missing one is no error."""

    def delete(file: ListedFile) -> None:
        if in_s3(folder.location):
            folder.io.delete(f"{folder.location.rstrip('/')}/{file.path}")
        else:
            (local_path(folder.location) / file.path).unlink(missing_ok=True)

    list(in_parallel(delete, files))


def local_path(location: str) -> Path:
    """Convert a local location to a path, and refuse one on any other file system."""
    scheme, _, path = PyArrowFileIO.parse_location(location)
    if scheme != "file":
        raise StorageError(f"gc lists folders and S3, and {location} is neither.")
    return Path(path)


def local_files(root: Path) -> Iterator[ListedFile]:
    """Yield the files under a local folder, at any depth and without symbolic links."""
    for folder, _, names in os.walk(root):
        for path in (Path(folder, name) for name in names):
            # A file's writer may delete it at any moment.
            with suppress(FileNotFoundError):
                if not path.is_symlink():
                    found = path.stat()
                    yield ListedFile(
                        path.relative_to(root).as_posix(), found.st_size, found.st_mtime
                    )


def _list_objects(folder: TableFiles) -> Iterator[ListedFile]:
    """Yield the objects under an S3 prefix. A bucket that does not exist has none."""
    _, _, bucket, prefix = f"{folder.location.rstrip('/')}/".split("/", 3)
    with S3Account.from_properties(folder.io.properties).client(folder.location) as client:
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        with suppress(client.exceptions.NoSuchBucket):
            for item in (item for page in pages for item in page.get("Contents", [])):
                path = item["Key"].removeprefix(prefix)
                if path and not path.endswith("/"):
                    yield ListedFile(path, item["Size"], item["LastModified"].timestamp())
