"""A cache of downloads, so that an unchanged source is not fetched again.

An entry is a file and the metadata with its hash, each replaced in one step. A reader links the
file into its workspace and then checks the hash. So nothing needs a lock: a race, like damage, can
only cost a download. For the same reason a cache that cannot be written is no error.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from odvs.columnar.workspace import Workspace
from odvs.io.files import atomic_write, partial_path
from odvs.settings import Settings

_DAY = 24 * 60 * 60
_KEPT_DAYS = 30
_MAX_NAME_BYTES = 255


class _EntryMetadata(BaseModel, defer_build=True):
    """What the cache stores beside a file: its name, its hash and its version on the server."""

    name: str
    sha256: str
    version: dict[str, str]


@dataclass(frozen=True)
class CachedFile:
    """A download in the workspace, and what its server said to tell this version from others."""

    path: Path
    version: dict[str, str]


class DownloadCache:
    """The cache of downloaded files in the ODVS home.

    The key of an entry names a place, not a version, so a new version replaces the old one.
    """

    def __init__(self, settings: Settings, workspace: Workspace) -> None:
        self._folder = settings.home / "cache" / "downloads"
        self._workspace = workspace
        self._sweep()

    def get(self, key: str, version: dict[str, str] | None = None) -> CachedFile | None:
        """Link a cached file into the workspace and return it.

        Return None if it is missing or damaged, or is not of `version` where one is given.
        """
        entry = self._entry(key)
        try:
            metadata = _EntryMetadata.model_validate_json(entry.with_suffix(".json").read_bytes())
            if version is not None and version != metadata.version:
                return None
            _link(entry.with_suffix(".data"), path := named_path(metadata.name, self._workspace))
            if _sha256(path) != metadata.sha256:
                return None
        except (OSError, ValueError):
            return None
        with suppress(OSError):
            os.utime(entry.with_suffix(".json"))
        return CachedFile(path, metadata.version)

    def put(self, key: str, copy: CachedFile) -> None:
        """Store a download under `key`, replacing any earlier one."""
        entry = self._entry(key)
        metadata = _EntryMetadata(
            name=copy.path.name, sha256=_sha256(copy.path), version=copy.version
        )
        self._write(entry.with_suffix(".json"), metadata.model_dump_json())
        # A link, where the file system has them, spares writing the download a second time.
        linked = partial_path(self._folder)
        with suppress(OSError):
            try:
                _link(copy.path, linked)
                linked.replace(entry.with_suffix(".data"))
            finally:
                linked.unlink(missing_ok=True)

    def drop(self, key: str) -> None:
        """Remove the entry under `key`, if there is one."""
        self._remove(self._entry(key).name)

    def keep_only(self, source: str, keys: Iterable[str]) -> None:
        """Record `keys` as a source's entries, and remove the others that it had before."""
        members, names = self._entry(source).with_suffix(".list"), set(map(_hashed, keys))
        with suppress(OSError, ValueError):
            for name in set(members.read_text("ascii").split()) - names:
                if name.isalnum():
                    self._remove(name)
        self._write(members, "\n".join(names))

    def _entry(self, key: str) -> Path:
        """Return the path of an entry's files, without their suffix."""
        return self._folder / _hashed(key)

    def _remove(self, name: str) -> None:
        """Delete the file and the metadata of the entry whose hashed key is `name`."""
        for suffix in (".json", ".data"):
            with suppress(OSError):
                (self._folder / f"{name}{suffix}").unlink()

    def _write(self, path: Path, text: str) -> None:
        """Replace a file of the cache in one step, ignoring any failure."""
        with suppress(OSError), atomic_write(path, durable=False) as file:
            file.write(text.encode())

    def _sweep(self) -> None:
        """Once a day, remove what has long been unused, and what killed processes left."""
        last = self._folder / "swept"
        if _age(last) < _DAY:
            return
        with suppress(OSError):
            last.touch()
            for path in self._folder.iterdir():
                if min(_age(path), _age(path.with_suffix(".json"))) > _KEPT_DAYS * _DAY:
                    path.unlink(missing_ok=True)


def named_path(name: str, workspace: Workspace) -> Path:
    """Return an unused path in the workspace, with `name` made safe as its file name.

    A server chose the name, so it may be too long or hold any character.
    """
    (folder := workspace.new_path("")).mkdir()
    plain = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name)
    # The end is kept, for its suffix.
    short = plain.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return folder / (short if short.strip(".") else "download")


def _link(path: Path, new: Path) -> None:
    """Make `new` a hard link to a file, or else a copy of it."""
    try:
        new.hardlink_to(path)
    except OSError:
        shutil.copyfile(path, new)


def _hashed(key: str) -> str:
    """Return the SHA-256 of a cache key, which names its files."""
    return hashlib.sha256(key.encode()).hexdigest()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _age(path: Path) -> float:
    """Return the seconds since a file was modified, or infinity if it is missing."""
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return float("inf")
