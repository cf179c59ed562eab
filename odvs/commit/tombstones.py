"""Tombstones: the key and time of each delete in a change feed, which keep late rows out.

They belong to a version, and lie in Parquet files that its commit metadata lists. Only this module
opens or writes those files. docs/reference/storage.md has the format.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from odvs.columnar.casting import LossyCastError, arrange, retype
from odvs.columnar.exact import comparable
from odvs.columnar.rows import Rows
from odvs.columnar.types import type_name, widen
from odvs.columnar.workspace import Workspace
from odvs.engines.local.matching import first_equal, newest
from odvs.errors import RejectedError
from odvs.schema.evolution import pair_columns
from odvs.storage.files.table_files import NewFiles, TableFiles
from odvs.storage.metadata.commit_metadata import TOMBSTONES_SUFFIX, DatasetConfig, TombstoneFile
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column, arrow_schema

# From this many files on, a commit merges the newest ones while they are of like size.
_MERGE_FROM = 8


@dataclass(frozen=True, eq=False)
class Tombstones:
    """The tombstones of one version: those in its files, and any that are not written yet.

    `columns` are the key's and then the newest-by column. A version that lacks either has none.
    """

    columns: Sequence[Column] = ()
    files: tuple[TombstoneFile, ...] = ()
    table_files: TableFiles | None = None
    # Under the names of `columns`.
    unwritten: Rows | None = None

    @classmethod
    def of(cls, head: Head) -> "Tombstones":
        """Find a head's tombstones, without reading them.

        Another engine's snapshot has those of the last commit by ODVS.
        """
        snapshot = head.snapshot
        if snapshot is None or (metadata := snapshot.nearest_commit_metadata) is None:
            return cls()
        columns = _identifying(head.columns, head.rules)
        today = {column.field_id: column.name for column in columns}
        names = {c.name: today[c.field_id] for c in metadata.columns if c.field_id in today}
        return cls(columns, _renamed(snapshot.tombstones, names, columns), snapshot.table.files)

    def __bool__(self) -> bool:
        return bool(self.files or self.unwritten)

    def carried_to(self, columns: Sequence[Column], rules: DatasetConfig) -> "Tombstones":
        """Return the tombstones for a version with these columns and rules.

        They follow their columns through a rename or a wider type. Under another key or newest-by
        column they would mean nothing, so there are none.
        """
        wanted = _identifying(columns, rules)
        names = {
            old.name: new.name
            for old, new in pair_columns(self.columns, columns)
            if widen(old.type, new.type) == new.type
            or (new.type == pa.string() and new.name != rules.newest_by)
        }
        unwritten = self.unwritten
        if unwritten is not None:
            fits = _are_columns([names.get(column.name, "") for column in self.columns], wanted)
            unwritten = (
                unwritten.rename([names[name] for name in unwritten.names]) if fits else None
            )
        return Tombstones(wanted, _renamed(self.files, names, wanted), self.table_files, unwritten)

    def read(self, workspace: Workspace, since: pa.ChunkedArray | None = None) -> Rows:
        """Read the keys and times. A key may occur with several times.

        Files whose tombstones are all older than every time in `since` are left out, so a feed
        that arrives in order reads none.
        """
        oldest = None if since is None else _bound(since, "min")
        kind = None if since is None else type_name(since.type)
        parts = [
            self._read_file(file, workspace)
            for file in self.files
            if oldest is None
            or not file.latest
            or file.latest[0] != kind
            or file.latest[1] >= oldest
        ]
        parts += [self.unwritten] if self.unwritten else []
        schema = arrow_schema(self.columns)
        try:
            fitted = [
                arrange(rows, list(map(rows.names.index, schema.names)), schema, workspace, retype)
                for rows in parts
            ]
        except LossyCastError as error:
            raise RejectedError(
                f"The keys and times of deleted rows do not fit their columns' types: {error}.",
                'Keep the types, or forget those deletes by a commit with --newest-by "".',
            ) from error
        return Rows.concat(Rows.empty(schema), *fitted)

    def plus(self, rows: Rows) -> "Tombstones":
        """Add tombstones, for the next commit to write. There must be no unwritten ones yet."""
        assert not self.unwritten, "a commit adds tombstones once"
        return replace(self, unwritten=rows) if len(rows) else self

    def merged(
        self, bases: Sequence["Tombstones"], theirs: "Tombstones", workspace: Workspace
    ) -> "Tombstones":
        """Add the tombstones that `theirs` has gained since `bases`, and drop those it has lost.

        All must have been carried to the same columns.
        """
        before = tuple(file for base in bases for file in base.files)
        if theirs.files == before and not theirs.unwritten:
            return self
        if self.files == before:
            return theirs
        parts = [side.read(workspace) for side in (self, theirs, *bases)]
        every = Rows.concat(*parts)
        firsts, ends = first_equal(every), np.cumsum([len(parts[0]), len(parts[1])])
        ours, other, base = np.split(firsts, ends)
        kept = np.setdiff1d(ours, np.setdiff1d(base, other))
        gained = np.setdiff1d(other, np.union1d(base, ours))
        if np.isin(ours, kept).all():
            return self.plus(every.pick(gained))
        return replace(self, files=()).plus(every.pick(np.append(kept, gained)))

    def write(self, new_files: NewFiles, workspace: Workspace) -> tuple[TombstoneFile, ...]:
        """Write the unwritten tombstones as one file, and return all of the version's files."""
        if not self.unwritten:
            return self.files
        stay, count = len(self.files), len(self.unwritten)
        while len(self.files) >= _MERGE_FROM and stay and self.files[stay - 1].rows <= 2 * count:
            stay -= 1
            count += self.files[stay].rows
        rows = replace(self, files=self.files[stay:]).read(workspace)
        *key, time = rows.names
        keys = first_equal(rows.select(key))
        latest = np.flatnonzero(newest(rows, keys, time))
        rows = rows.pick(latest[np.unique(keys[latest], return_index=True)[1]])
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, rows.schema, compression="zstd") as writer:
            for block in rows.batches():
                writer.write_batch(block)
        path, times = f"metadata/{uuid.uuid4().hex[:20]}{TOMBSTONES_SUFFIX}", rows.column(time)
        bound = _bound(times, "max")
        file = TombstoneFile(
            path=path,
            sha256=new_files.write(path, sink.getvalue()),
            rows=len(rows),
            columns=tuple(rows.names),
            latest=None if bound is None else (type_name(times.type), bound),
        )
        return (*self.files[:stay], file)

    def _read_file(self, file: TombstoneFile, workspace: Workspace) -> Rows:
        """Read one file, checked against its SHA-256, under its columns' present names."""
        assert self.table_files is not None, "stored tombstones have a table"
        stored = pq.ParquetFile(pa.BufferReader(self.table_files.read(file.path, file.sha256)))
        rows = Rows.stage(stored.schema_arrow, stored.iter_batches(use_threads=False), workspace)
        return rows.rename(file.columns)


def _identifying(columns: Sequence[Column], rules: DatasetConfig) -> list[Column]:
    """List the key's columns and then the newest-by column, or none unless there are both."""
    by_name = {column.name: column for column in columns}
    names = [*rules.key, rules.newest_by or ""]
    usable = rules.key and rules.newest_by not in rules.key and by_name.keys() >= set(names)
    return [by_name[name] for name in names] if usable else []


def _are_columns(names: Sequence[str], columns: Sequence[Column]) -> bool:
    """Tell whether these name the same key, in any order, and the same newest-by column."""
    wanted = [column.name for column in columns]
    return set(names) == set(wanted) and list(names[-1:]) == wanted[-1:]


def _renamed(
    files: Sequence[TombstoneFile], names: dict[str, str], columns: Sequence[Column]
) -> tuple[TombstoneFile, ...]:
    """Give the files' columns their new names, and keep the files that then have `columns`."""
    renamed = ((file, tuple(names.get(name, "") for name in file.columns)) for file in files)
    return tuple(
        file.model_copy(update={"columns": own})
        for file, own in renamed
        if _are_columns(own, columns)
    )


def _bound(times: pa.ChunkedArray, end: str) -> int | None:
    """Return the "min" or "max" of integers, dates or times as a number.

    The result is None for other types, and if there is a null or no value.
    """
    countable = pa.types.is_integer(times.type) or pa.types.is_temporal(times.type)
    if not countable or times.null_count or not len(times):
        return None
    bound: int = pc.min_max(pa.chunked_array(map(comparable, times.chunks)))[end].as_py()
    return bound
