"""Downloading a remote's files into a table's folder, without ever overwriting a file there.

The files stay when a fetch is interrupted, so the next one finds them by their hashes. The original
of each file that is rewritten stays too, in the cache.
"""

import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat

from odvs.ingest_options import Codec
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.commit_metadata import OrderLayer, TombstoneFile
from odvs.storage.read.row_order import with_files_renamed
from odvs.storage.replication.bundle import (
    BOUNDS,
    COUNTS,
    BundleFile,
    RemoteObjects,
    common_name,
    marked,
    sha256,
)
from odvs.storage.replication.field_ids import IdMapping
from odvs.storage.replication.locations import FolderLocation, open_location
from odvs.storage.replication.rewrite import with_field_ids, with_paths


@dataclass(frozen=True)
class IncomingFile:
    """A file to download, with what it takes to rewrite it for the receiving table."""

    file: BundleFile
    id_mapping: IdMapping
    sender_location: str
    codec: Codec
    # These two ids are the receiver's.
    spec_id: int
    sort_order_id: int | None


class Downloader:
    """A downloader of data files, delete files and sidecars, which adapts them to one table."""

    def __init__(self, files: TableFiles, objects: RemoteObjects, cache: Path) -> None:
        self.files, self.objects = files, objects
        self._folder, self._cache = (
            open_location(files.location, files.io.properties),
            FolderLocation(cache),
        )
        # The SHA-256 of each file that has arrived, by path.
        self.hashes: dict[str, str] = {}
        # Many snapshots share a layer, so each is kept, with the renaming of paths that made it.
        self._layers: dict[OrderLayer, tuple[dict[str, str], OrderLayer]] = {}
        # The path here of each file of tombstones, by the sender's path and its SHA-256.
        self._tombstones: dict[tuple[str, str], str] = {}

    def file(self, incoming: IncomingFile, paths: Mapping[str, str]) -> DataFile:
        """Download a data or delete file, and return its description for this table's manifest.

        `paths` has the path here of each data file, by its common name.
        """
        if incoming.file.deletes:
            return self._delete_file(incoming, paths)
        return self._data_file(incoming)

    def _data_file(self, incoming: IncomingFile) -> DataFile:
        """Download a data file, and put it and its statistics under this table's field ids."""
        file, ids = incoming.file, incoming.id_mapping.fields
        names = incoming.id_mapping.document.name_mapping

        def rewrite(sent: bytes) -> bytes:
            if pq.read_metadata(pa.BufferReader(sent)).num_rows != file.rows:
                raise ValueError(f"{file.name} does not have the recorded number of rows")
            return with_field_ids(sent, ids, names, incoming.codec)

        path, size = self._receive(file.name, file.sha256, rewrite)
        sent: dict[str, Mapping[int, Any]] = {**file.counts, **file.bounds}
        statistics: dict[str, Any] = {
            kind: {ids[n]: value for n, value in sent.get(kind, {}).items() if n in ids}
            for kind in (*COUNTS, *BOUNDS)
        }
        if self.hashes[path] == file.sha256:
            statistics["split_offsets"] = file.split_offsets
        return self._entry(incoming, DataFileContent.DATA, path, size, statistics)

    def _delete_file(self, incoming: IncomingFile, paths: Mapping[str, str]) -> DataFile:
        """Download a delete file, and point it at the data files' locations in this table."""
        statistics: dict[str, Any] = {kind: {} for kind in COUNTS}

        def move(location: str) -> str:
            name = common_name(location.removeprefix(incoming.sender_location + "/"))
            return self.files.absolute(paths.get(name, name))

        def rewrite(sent: bytes) -> bytes:
            content, bounds = with_paths(sent, move, incoming.codec)
            statistics.update(bounds)
            return content

        path, size = self._receive(incoming.file.name, incoming.file.sha256, rewrite)
        return self._entry(incoming, DataFileContent.POSITION_DELETES, path, size, statistics)

    def layer(self, sent: OrderLayer, paths: Mapping[str, str]) -> OrderLayer:
        """Download a row order layer, and make it name the data files by their paths here.

        `paths` has the path here of each data file, by its common name.
        """
        renamed, known = self._layers.get(sent, ({}, None))
        if known and all(paths.get(common_name(old), new) == new for old, new in renamed.items()):
            return known
        renamed = {}

        def rename(old: str) -> str:
            return renamed.setdefault(old, paths.get(common_name(old), old))

        path, _ = self._receive(sent.path, sent.sha256, lambda c: with_files_renamed(c, rename))
        layer = sent.model_copy(update={"path": path, "sha256": self.hashes[path]})
        self._layers[sent] = renamed, layer
        return layer

    def tombstones(self, sent: TombstoneFile) -> TombstoneFile:
        """Download a file of tombstones. It has no ids or paths, so it is stored as it is."""
        if (known := (sent.path, sent.sha256)) not in self._tombstones:
            self._tombstones[known], _ = self._receive(*known, lambda content: content)
        return sent.model_copy(update={"path": self._tombstones[known]})

    def _receive(self, name: str, digest: str, adapt: Callable[[bytes], bytes]) -> tuple[str, int]:
        """Store a remote's file in the table, as `adapt` rewrites it, and return its path and size.

        A copy in the table's folder or in the cache saves the download.
        """
        candidates = [name, marked(name, digest)]
        here, sent = self._find(candidates, digest)
        if sent is None:
            cached = None
            with suppress(OSError):
                cached = self._cache.get(digest)
            sent = cached if cached and sha256(cached) == digest else self.objects.get(digest)
        if (content := adapt(sent)) is not sent:
            # Another fetch may be clearing the cache, or it cannot be written.
            with suppress(OSError):
                self._cache.put(digest, sent)
            digest = sha256(content)
            here, _ = self._find(candidates := [marked(name, digest)], digest)
        if here is not None:
            self._folder.touch(here)
        while here is None:
            # A name that is taken belongs to other bytes, or to a fetch that runs beside this one.
            path = candidates.pop(0) if candidates else marked(name, secrets.token_hex(8))
            if self._folder.create(path, content) or self._folder.get(path) == content:
                here = path
        self.hashes[here] = digest
        return here, len(content)

    def _find(self, candidates: list[str], digest: str) -> tuple[str | None, bytes | None]:
        """Return the path and content of the first candidate with this SHA-256, or two Nones.

        The search ends at the first path that has no file.
        """
        for path in candidates:
            if (content := self._folder.get(path)) is None:
                break
            if sha256(content) == digest:
                return path, content
        return None, None

    def _entry(
        self, incoming: IncomingFile, kind: DataFileContent, path: str, size: int, statistics: Any
    ) -> DataFile:
        """Build the manifest's description of a downloaded file."""
        file = DataFile.from_args(
            content=kind,
            file_path=self.files.absolute(path),
            file_format=FileFormat.PARQUET,
            partition=incoming.file.partition_values,
            record_count=incoming.file.rows,
            file_size_in_bytes=size,
            sort_order_id=incoming.sort_order_id,
            **statistics,
        )
        file.spec_id = incoming.spec_id
        return file
