"""A snapshot as a table that DuckDB hands its columns and filters to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from odvs.columnar.casting import conform
from odvs.columnar.indices import Indices
from odvs.columnar.rows import BLOCK_ROWS
from odvs.columnar.workspace import Workspace
from odvs.engines.local.query import distinct_names
from odvs.engines.local.sql_types import input_type
from odvs.errors import OdvsError, storage_errors
from odvs.storage.contents import Contents
from odvs.storage.schemas import Column
from odvs.storage.skipping import may_match
from odvs.storage.table import Snapshot

_FEWEST_ROWS = 1 << 10
_GROWTH = 16


@dataclass(frozen=True)
class _Scan:
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


class SnapshotTable(ds.Dataset):
    """DuckDB calls `scanner` of an Arrow dataset for each scan, and trusts it to apply the filter.

    It keeps to itself the filters that Arrow would judge differently, such as `>` beside NaN.
    """

    def __init__(self, snapshot: Snapshot, workspace: Workspace) -> None:
        self._snapshot, self._workspace = snapshot, workspace
        names = distinct_names([column.name for column in snapshot.columns])
        self._columns = dict(zip(names, snapshot.columns, strict=True))
        self._types = {n: input_type(c.type, self._arrays(c)) for n, c in self._columns.items()}
        # DuckDB keeps only the text of an error that a stream raises.
        self.failure: BaseException | None = None

    @property
    def schema(self) -> pa.Schema:
        return self._schema_of(list(self._columns))

    def scanner(
        self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None
    ) -> _Scan:
        names = list(self._columns if columns is None else columns)
        batches = self._reported(self._batches(names, filter))
        return _Scan(pa.RecordBatchReader.from_batches(self._schema_of(names), batches))

    @cached_property
    def _contents(self) -> Contents:
        return Contents(self._snapshot, self._workspace)

    def _schema_of(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema([(name, self._types[name]) for name in names])

    def _arrays(self, column: Column) -> Iterator[pa.Array]:
        yield from self._contents.rows([column]).arrays()

    def _reported(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        try:
            with storage_errors():
                yield from batches
        except OdvsError as error:
            self.failure = error
            raise

    def _batches(self, names: list[str], where: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        contents, tested = self._contents, [] if where is None else self._used_by(where)
        # To order another engine's rows, every file's sort columns would have to be read.
        addresses = contents.addresses if self._snapshot.note else contents.undeleted()
        if tested:
            columns = {n: replace(self._columns[n], type=self._types[n]) for n in tested}
            files = may_match(contents, where, columns)
            addresses = addresses[files[contents.file_of(addresses)]]
        schema = self._schema_of(list(dict.fromkeys([*names, *tested])))

        def passing(block: pa.RecordBatch, _: int) -> list[pa.RecordBatch]:
            table = pa.table(list(map(conform, block.columns, schema.types)), schema=schema)
            table = table if where is None else table.filter(where)
            return list(table.select(names).to_batches())

        for stretch in _stretches(contents, addresses):
            rows = contents.rows_at(stretch, [self._columns[name] for name in schema.names])
            for batches in rows.drain(passing):
                yield from (batch for batch in batches if batch.num_rows)

    def _used_by(self, where: pc.Expression) -> list[str]:
        """Arrow does not list an expression's columns, so these are found by leaving them out."""
        text = str(where)
        names = [name for name in self._columns if name in text]
        names = names if self._binds(where, names) else list(self._columns)
        return [n for n in names if not self._binds(where, [o for o in names if o != n])]

    def _binds(self, where: pc.Expression, names: list[str]) -> bool:
        try:
            ds.InMemoryDataset([], self._schema_of(names)).scanner(filter=where)
        except pa.ArrowInvalid:
            return False
        return True


def _stretches(contents: Contents, addresses: Indices) -> Iterator[Indices]:
    """Ever longer ones, so that a query that stops early has opened few files."""
    files = contents.file_of(addresses[:BLOCK_ROWS])
    in_first = np.flatnonzero(files != files[:1])
    start, length = 0, max(int(in_first[0]), _FEWEST_ROWS) if len(in_first) else BLOCK_ROWS
    while start < len(addresses):
        yield addresses[start : start + length]
        start, length = start + length, max(length * _GROWTH, BLOCK_ROWS)
