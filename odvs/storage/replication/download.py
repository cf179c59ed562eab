"""Bringing a remote's files into a table's folder. None that is there is ever overwritten.

They stay when a fetch is interrupted, so the next one finds them by their hashes. So does the
original of each file that is rewritten, in the cache.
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
from odvs.storage.metadata.commit_metadata import OrderLayer
from odvs.storage.read.row_order import with_files_renamed
from odvs.storage.replication.bundle import (
    BOUNDS,
    COUNTS,
    BundleFile,
    Objects,
    common_name,
    marked,
    sha256,
)
from odvs.storage.replication.field_ids import Translation
from odvs.storage.replication.locations import Folder, place_at
from odvs.storage.replication.rewrite import with_field_ids, with_paths


@dataclass(frozen=True)
class Incoming:
    """A file, and what it takes to read it as its sender meant it."""

    file: BundleFile
    translation: Translation
    sender_location: str
    codec: Codec
    # The receiver's.
    spec_id: int
    sort_order_id: int | None


class Downloader:
    def __init__(self, files: TableFiles, objects: Objects, cache: Path) -> None:
        self.files, self.objects = files, objects
        self._table, self._cache = place_at(files.location, files.io.properties), Folder(cache)
        # Of each file that has arrived, by path.
        self.hashes: dict[str, str] = {}
        # Many snapshots share a layer. Each with the paths that it was given for the sender's.
        self._layers: dict[OrderLayer, tuple[dict[str, str], OrderLayer]] = {}

    def file(self, incoming: Incoming, paths: Mapping[str, str]) -> DataFile:
        """`paths` has the path here of each data file, by its common name."""
        if incoming.file.deletes:
            return self._delete_file(incoming, paths)
        return self._data_file(incoming)

    def _data_file(self, incoming: Incoming) -> DataFile:
        file, ids = incoming.file, incoming.translation.fields
        names = incoming.translation.shapes.name_mapping

        def rewrite(sent: bytes) -> bytes:
            if pq.read_metadata(pa.BufferReader(sent)).num_rows != file.rows:
                raise ValueError(f"{file.name} does not have the recorded number of rows")
            return with_field_ids(sent, ids, names, incoming.codec)

        path, size = self._receive(file.name, file.sha256, rewrite)
        sent: dict[str, Mapping[int, Any]] = {**file.counts, **file.bounds}
        figures: dict[str, Any] = {
            kind: {ids[n]: value for n, value in sent.get(kind, {}).items() if n in ids}
            for kind in (*COUNTS, *BOUNDS)
        }
        if self.hashes[path] == file.sha256:
            figures["split_offsets"] = file.split_offsets
        return self._entry(incoming, DataFileContent.DATA, path, size, figures)

    def _delete_file(self, incoming: Incoming, paths: Mapping[str, str]) -> DataFile:
        figures: dict[str, Any] = {kind: {} for kind in COUNTS}

        def move(location: str) -> str:
            name = common_name(location.removeprefix(incoming.sender_location + "/"))
            return self.files.absolute(paths.get(name, name))

        def rewrite(sent: bytes) -> bytes:
            content, bounds = with_paths(sent, move, incoming.codec)
            figures.update(bounds)
            return content

        path, size = self._receive(incoming.file.name, incoming.file.sha256, rewrite)
        return self._entry(incoming, DataFileContent.POSITION_DELETES, path, size, figures)

    def layer(self, sent: OrderLayer, paths: Mapping[str, str]) -> OrderLayer:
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

    def _receive(self, name: str, digest: str, fit: Callable[[bytes], bytes]) -> tuple[str, int]:
        """The path and size of the file, made fit for this table."""
        places = [name, marked(name, digest)]
        here, sent = self._find(places, digest)
        if sent is None:
            cached = None
            with suppress(OSError):
                cached = self._cache.get(digest)
            sent = cached if cached and sha256(cached) == digest else self.objects.get(digest)
        if (content := fit(sent)) is not sent:
            # Another fetch may be clearing the cache, or it cannot be written.
            with suppress(OSError):
                self._cache.put(digest, sent)
            digest = sha256(content)
            here, _ = self._find(places := [marked(name, digest)], digest)
        if here is not None:
            self._table.touch(here)
        while here is None:
            # A name that is taken belongs to other bytes, or to a fetch that runs beside this one.
            path = places.pop(0) if places else marked(name, secrets.token_hex(8))
            if self._table.create(path, content) or self._table.get(path) == content:
                here = path
        self.hashes[here] = digest
        return here, len(content)

    def _find(self, places: list[str], digest: str) -> tuple[str | None, bytes | None]:
        for path in places:
            if (content := self._table.get(path)) is None:
                break
            if sha256(content) == digest:
                return path, content
        return None, None

    def _entry(
        self, incoming: Incoming, kind: DataFileContent, path: str, size: int, figures: Any
    ) -> DataFile:
        file = DataFile.from_args(
            content=kind,
            file_path=self.files.absolute(path),
            file_format=FileFormat.PARQUET,
            partition=incoming.file.partition_values,
            record_count=incoming.file.rows,
            file_size_in_bytes=size,
            sort_order_id=incoming.sort_order_id,
            **figures,
        )
        file.spec_id = incoming.spec_id
        return file
