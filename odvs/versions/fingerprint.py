"""A commit's fingerprint: a SHA-256 of its columns and its rows, in any order.

docs/reference/storage.md defines it. It rests on the sum of the rows' hashes, so each data file's
share can be cached. A cache entry is named for the file's SHA-256, its identity partition and the
schema that it is read with, so it cannot go stale. It ends in a checksum over that name and itself,
so damage or a mix-up only costs the work again.
"""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.exact import text_bytes
from odvs.columnar.indices import Indices, Mask
from odvs.columnar.logical_changes import meaning
from odvs.columnar.nested import child_fields
from odvs.columnar.rows import Rows
from odvs.columnar.threads import in_parallel
from odvs.columnar.types import type_name, uuids_as_bytes
from odvs.columnar.workspace import Workspace
from odvs.engines.local.row_hash import row_hashes
from odvs.io.files import atomic_write
from odvs.storage.maintenance.inventory import RecordedHashes, checked_sha256
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.read.projection import identity_values
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.replication.commit import RefChanges, apply_ref_changes
from odvs.storage.write.refs import retry_on_conflict

SUM_BYTES = 32
_MODULUS = 1 << 8 * SUM_BYTES
_CHECKSUM_BYTES = 32
_PREFIX = "odvs.fingerprint."


@dataclass(frozen=True)
class FileSum:
    """The sum of the hashes of those rows of one data file that `counted` marks."""

    counted: Mask
    total: int


class FileSumCache:
    """The cache, in the home, of each data file's sum of row hashes."""

    def __init__(self, folder: Path, reading: str) -> None:
        """Use the cache in `folder` for data files that are read in one way.

        `reading` spells out all that decides which values are read from a file's bytes.
        """
        self._folder, self._read_settings = folder, reading

    def get(self, file: str, rows: int) -> FileSum | None:
        """Look up the sum of a data file. A missing or damaged entry gives None."""
        path = self._path(file, rows)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        body = content[:-_CHECKSUM_BYTES]
        if content != _with_checksum(path, body):
            return None
        # The entry is touched, so that gc sees that it is in use.
        with suppress(OSError):
            os.utime(path)
        bits = np.frombuffer(zlib.decompress(body[SUM_BYTES:]), np.uint8)
        return FileSum(np.unpackbits(bits, count=rows).view(bool), int.from_bytes(body[:SUM_BYTES]))

    def put(self, file: str, entry: FileSum) -> None:
        """Remember the sum of a data file. A cache that cannot be written is no error."""
        path = self._path(file, len(entry.counted))
        body = entry.total.to_bytes(SUM_BYTES) + zlib.compress(np.packbits(entry.counted).tobytes())
        with suppress(OSError), atomic_write(path, durable=False) as cached:
            cached.write(_with_checksum(path, body))

    def _path(self, file: str, rows: int) -> Path:
        key = f"{file} {rows} {self._read_settings}"
        return self._folder / hashlib.sha256(key.encode()).hexdigest()


@dataclass(frozen=True)
class _FileTask:
    """The work left for one data file: correcting `start` into the sum of its `live` rows.

    `positions` are the rows in which the two differ.
    """

    cache_key: str
    live: Mask
    start: FileSum
    positions: Indices


def fingerprint(
    backend: Backend, snapshot: Snapshot, checked: Mapping[str, str] | None = None
) -> str:
    """Compute the fingerprint of a snapshot as it was committed.

    A file whose sum is in the cache is not opened, so this alone is no proof that the files are
    whole; `verify` is. `checked` has the SHA-256 of files that the caller has just read, by
    location.
    """
    workspace = backend.workspace()
    reader = SnapshotReader(snapshot, workspace)
    cache = FileSumCache(backend.settings.home / "cache" / "fingerprints", _read_settings(snapshot))
    total = sum(_file_sums(reader, cache, checked or {}, workspace))
    snapshot.table.refuse_unrepaired()
    return _digest(snapshot.columns, len(reader.addresses), total)


def fingerprint_of_rows(rows: Rows, columns: Sequence[Column]) -> str:
    """Compute the fingerprint that a commit with these rows and columns would have."""

    def add_up(block: pa.RecordBatch, first: int) -> int:
        return _join_words(_hash_words(block).sum(axis=0).tolist())

    return _digest(columns, len(rows), sum(rows.map_blocks(add_up)) if len(rows) else 0)


def known_fingerprints(table: Table | None) -> dict[int, str]:
    """Return the fingerprints that a table's properties record, by snapshot id."""
    snapshots, properties = (table.snapshots, table.raw.properties) if table else ({}, {})
    found = {number: properties.get(fingerprint_property(number), "") for number in snapshots}
    return {number: text for number, text in found.items() if re.fullmatch("[0-9a-f]{64}", text)}


def remember_fingerprint(
    backend: Backend, dataset: str, snapshot_id: int, fingerprint: str
) -> None:
    """Record a snapshot's fingerprint in its table's properties. The next push takes it along."""
    names = RefChanges(properties={fingerprint_property(snapshot_id): fingerprint})
    retry_on_conflict(
        lambda: apply_ref_changes(backend.catalog, backend.catalog.load(dataset), names)
    )


def fingerprint_property(snapshot_id: int) -> str:
    """Return the name of the table property that holds a snapshot's fingerprint."""
    return f"{_PREFIX}{snapshot_id}"


def _digest(columns: Sequence[Column], count: int, total: int) -> str:
    """Hash the columns, the row count and the sum of the rows' hashes into a fingerprint."""
    schema = _encoded_type(uuids_as_bytes(pa.struct(arrow_schema(columns))))
    numbers = count.to_bytes(8, "little") + (total % _MODULUS).to_bytes(SUM_BYTES, "big")
    meanings = {column.name: found for column in columns if (found := meaning(column.read_as))}
    told = json.dumps(meanings, sort_keys=True, separators=(",", ":")) if meanings else ""
    return hashlib.sha256(schema + numbers + told.encode()).hexdigest()


def _hash_words(block: pa.RecordBatch) -> Indices:
    """Split each row's hash into 32-bit words, whose sums over a block cannot overflow."""
    digests = bytes.fromhex(text_bytes(row_hashes(block)).tobytes().decode())
    return np.frombuffer(digests, ">u4").reshape(len(block), -1).astype(np.int64)


def _file_sums(
    reader: SnapshotReader, cache: FileSumCache, checked: Mapping[str, str], workspace: Workspace
) -> list[int]:
    """Sum the hashes of each data file's live rows, reading only what the cache lacks."""
    table = reader.snapshot.table
    live = reader.live()
    hashes = RecordedHashes(table)
    entries = [file.entry for file in reader.files]
    known = [
        checked.get(e.data_file.file_path) or hashes.of(e.data_file.file_path, e.snapshot_id)
        for e in entries
    ]

    def plan(at: int) -> _FileTask:
        location, own = entries[at].data_file.file_path, live[slice(*reader.starts[at : at + 2])]
        sha256 = known[at] or checked_sha256(table.files, location, None)
        # Files with the same bytes may take a column from different partitions.
        key = f"{sha256} {identity_values(entries[at].data_file, table)}"
        start = cache.get(key, len(own))
        if start is None or np.count_nonzero(start.counted != own) > np.count_nonzero(own):
            start = FileSum(np.zeros_like(own), 0)
        positions = np.flatnonzero(start.counted != own)
        if len(positions) and known[at] and location not in checked:
            # The file is checked first, so that a damaged one's rows are not cached under the
            # hash of the whole one.
            checked_sha256(table.files, location, sha256)
        return _FileTask(key, own, start, positions)

    tasks = list(in_parallel(plan, range(len(entries))))
    corrections = _corrections(reader, tasks, live, workspace)
    totals = []
    for task, correction in zip(tasks, corrections, strict=True):
        totals.append((task.start.total + correction) % _MODULUS)
        if len(task.positions):
            cache.put(task.cache_key, FileSum(task.live, totals[-1]))
    return totals


def _corrections(
    reader: SnapshotReader, tasks: list[_FileTask], live: Mask, workspace: Workspace
) -> list[int]:
    """Compute for each data file what to add to its cached sum.

    That is the hashes of the rows that have come, less those of the rows that went.
    """
    parts = [task.positions + start for task, start in zip(tasks, reader.starts, strict=False)]
    addresses = np.concatenate([np.zeros(0, np.int64), *parts])

    def add_up(block: pa.RecordBatch, first: int) -> tuple[int, list[tuple[int, int]]]:
        own = addresses[first : first + len(block)]
        words = _hash_words(block)
        words[~live[own]] *= -1
        files, firsts = np.unique(reader.file_of(own), return_index=True)
        sums = map(_join_words, np.add.reduceat(words, firsts).tolist())
        return len(block), list(zip(files.tolist(), sums, strict=True))

    corrections = [0] * len(tasks)
    with workspace.track("Hashing rows", len(addresses)) as advance:
        for count, sums in reader.rows_at(addresses).drain(add_up):
            for at, number in sums:
                corrections[at] += number
            advance(count)
    return corrections


def _join_words(words: list[int]) -> int:
    """Join sums of 32-bit words, the most significant first, into one integer."""
    return sum(word << 32 * place for place, word in enumerate(reversed(words)))


def _read_settings(snapshot: Snapshot) -> str:
    """Spell out all that decides which values a snapshot reads from a data file's bytes."""
    types = [str(column.type) for column in snapshot.columns]
    return f"2 {snapshot.schema.as_struct()!r} {types} {snapshot.table.name_mapping}"


def _encoded_type(kind: pa.DataType) -> bytes:
    """Encode a type as the bytes that go into the fingerprint."""
    fields = child_fields(kind)
    if pa.types.is_struct(kind):
        members = (_tagged(b"S", f.name.encode()) + _encoded_type(f.type) for f in fields)
        return _tagged(b"R", b"".join(members))
    if fields:
        tag = b"M" if pa.types.is_map(kind) else b"L"
        return _tagged(tag, b"".join(_encoded_type(field.type) for field in fields))
    return _tagged(b"S", type_name(kind).encode())


def _tagged(tag: bytes, payload: bytes) -> bytes:
    """Prefix bytes with a tag and their length."""
    return tag + len(payload).to_bytes(8, "little") + payload


def _with_checksum(path: Path, body: bytes) -> bytes:
    """Append to a cache entry the checksum of its file name and its content."""
    return body + hashlib.sha256(path.name.encode() + body).digest()
