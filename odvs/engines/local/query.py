"""Queries over tables of rows, in a DuckDB that can reach nothing else."""

import os
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from odvs.columnar.casting import conform
from odvs.columnar.indices import Indices
from odvs.columnar.rows import BLOCK_ROWS, Rows
from odvs.columnar.sql import CONFIG, shared_cursor
from odvs.columnar.sql_types import identifier, input_type, typed_result
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, OdvsError, ReadOnlyError, StorageError, storage_errors
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.skipping import may_match
from odvs.storage.read.snapshot_reader import SnapshotReader

if TYPE_CHECKING:
    import duckdb

# DuckDB cannot start a query in less.
MIN_MEMORY = 64 << 20
_MIN_ROWS = 1 << 10
_GROWTH = 16
# DuckDB's names for the kinds of statement that change rows.
CHANGING_ROWS = ("UPDATE", "DELETE", "INSERT", "MERGE_INTO")


class _Scannable:
    """A table in a form that DuckDB can scan more than once, which one stream would not allow."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._schema = pa.schema(
            (field.name, input_type(field.type, rows.arrays(at)))
            for at, field in enumerate(rows.schema)
        )
        # DuckDB keeps only the text of an error that a stream raises.
        self.failure: BaseException | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = pa.RecordBatchReader.from_batches(self._schema, self._batches())
        return stream.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows in DuckDB's types, and keep in `failure` any error of reading them."""
        try:
            for span in self._rows.spans():
                columns = map(conform, self._rows.block(*span).columns, self._schema.types)
                yield pa.record_batch(list(columns), schema=self._schema)
        except (OdvsError, OSError) as error:
            self.failure = error
            raise


def parse_statements(sql: str) -> "list[duckdb.Statement]":
    """Split SQL into its statements, or raise InputError if its syntax is wrong."""
    import duckdb

    try:
        with shared_cursor() as cursor:
            return cursor.extract_statements(sql)
    except duckdb.Error as error:
        raise InputError(f"The query cannot be read: {error}") from error


def one_select(sql: str, remedy: str = "") -> "duckdb.Statement":
    """Parse SQL, and raise InputError unless it is a single SELECT.

    `remedy` is the advice that the error gives for a statement that neither reads nor changes rows.
    """
    statements, cause = parse_statements(sql), "The query must be one SELECT statement."
    if any(statement.type.name in CHANGING_ROWS for statement in statements):
        raise ReadOnlyError(cause)
    if len(statements) != 1 or statements[0].type.name != "SELECT":
        raise InputError(cause, remedy)
    return statements[0]


def table_names(sql: str) -> set[str]:
    """Find the names of the tables that a DuckDB query reads, without their schemas."""
    import duckdb

    try:
        with duckdb.connect(config=CONFIG | {"enable_external_access": False}) as connection:
            return set(connection.get_table_names(sql))
    except duckdb.Error as error:
        raise InputError(f"The query cannot be read: {error}") from error


def distinct_names(names: Sequence[str]) -> list[str]:
    """Make column names unique: a repeat becomes `name_1`, `name_2` and so on.

    Names that differ only in case are repeats, because SQL does not tell `id` from `ID`.
    """
    taken, seen, chosen = {name.lower() for name in names}, set(), []
    for name in names:
        if name.lower() in seen:
            name = next(f"{name}_{n}" for n in count(1) if f"{name}_{n}".lower() not in taken)
        taken.add(name.lower())
        seen.add(name.lower())
        chosen.append(name)
    return chosen


@contextmanager
def run_query(
    sql: str,
    tables: "Mapping[str, Rows | SnapshotTable]",
    parameters: Mapping[str, object],
    memory_limit: int,
    workspace: Workspace,
    views: Mapping[tuple[str, str], str] | None = None,
) -> Iterator[pa.RecordBatchReader]:
    """Run a query over the given tables, in a DuckDB that can reach no file, and stream its rows.

    It runs on one thread, because sums of floats would otherwise differ from run to run. `views`
    gives the table that a schema and a name stand for.
    """
    with (
        _open_sandbox(memory_limit, workspace.new_path("")) as connection,
        with_tables(connection, tables, views or {}, "query"),
    ):
        yield typed_result(connection.sql(sql, params=dict(parameters)), BLOCK_ROWS)


def _open_sandbox(memory_limit: int, spill: Path) -> "duckdb.DuckDBPyConnection":
    """Start a DuckDB that can reach no file but those that it spills, and whose zone is UTC."""
    import duckdb

    limits = {"memory_limit": f"{memory_limit}B", "temp_directory": str(spill)}
    connection = duckdb.connect(config=CONFIG | limits)
    return connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; "
        "SET lock_configuration = true"
    )


@contextmanager
def lasting_sandbox(
    memory_limit: int, workspace: Workspace
) -> "Iterator[duckdb.DuckDBPyConnection]":
    """Open a cursor on this thread's DuckDB that can reach no file.

    That DuckDB is kept, because starting one takes longer than finding a row.
    """
    kept = _sandbox_of(os.getpid(), threading.get_ident(), memory_limit, workspace.shared_folder())
    try:
        with kept.cursor() as cursor:
            yield cursor
    except BaseException:
        # Some failures leave a DuckDB unusable.
        _sandbox_of.cache_clear()
        raise


@lru_cache(8)
def _sandbox_of(
    process: int, thread: int, memory_limit: int, folder: Path
) -> "duckdb.DuckDBPyConnection":
    return _open_sandbox(memory_limit, folder / f"duckdb-{uuid.uuid4().hex}")


@contextmanager
def with_tables(
    connection: "duckdb.DuckDBPyConnection",
    tables: "Mapping[str, Rows | SnapshotTable]",
    views: Mapping[tuple[str, str], str],
    called: str,
    copies: Mapping[str, str] | None = None,
) -> Iterator[None]:
    """Give DuckDB tables and views, and turn its errors in the block into ODVS's.

    `called` is what messages call the SQL. `copies` names tables that DuckDB is to hold itself,
    each with the one of `tables` that fills it.
    """
    import duckdb

    scanned = {name: _Scannable(t) if isinstance(t, Rows) else t for name, t in tables.items()}
    try:
        for name, table in scanned.items():
            connection.register(name, table)
        for copy, name in (copies or {}).items():
            connection.execute(f"CREATE TEMP TABLE {identifier(copy)} AS FROM {identifier(name)}")
        for (schema, view), name in views.items():
            within = identifier(schema)
            connection.execute(
                f"CREATE SCHEMA IF NOT EXISTS {within}; "
                f"CREATE OR REPLACE VIEW {within}.{identifier(view)} AS FROM {identifier(name)}"
            )
        yield
    except (duckdb.Error, OSError, InputError) as error:
        if failure := next((table.failure for table in scanned.values() if table.failure), None):
            raise failure from error
        if isinstance(error, InputError):
            raise
        # The line that DuckDB quotes is the user's only for a query.
        text = str(error) if called == "query" else str(error).partition("\n\nLINE ")[0]
        cause = f"The {called} failed: {text}"
        # Once the rows stream, DuckDB's errors arrive as Arrow's, with their text alone.
        no_room = text.startswith("Out of Memory Error")
        if no_room or isinstance(error, duckdb.OutOfMemoryException | duckdb.IOException):
            raise StorageError(cause, "Raise ODVS_MEMORY_LIMIT.") from error
        raise InputError(cause, f"Correct the {called}.") from error


@dataclass(frozen=True)
class _Scan:
    """The one method of an Arrow scanner that DuckDB calls."""

    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        """Return the stream of the scanned rows."""
        return self.reader


class SnapshotTable(ds.Dataset):
    """A snapshot as a table for DuckDB, which reads only the columns and files that a query needs.

    DuckDB calls `scanner` of an Arrow dataset for each scan, and trusts it to apply the filter.

    It keeps to itself the filters that Arrow would judge differently, such as `>` beside NaN.
    """

    def __init__(
        self, snapshot: Snapshot, workspace: Workspace, kinds: Sequence[pa.DataType] | None = None
    ) -> None:
        """Open the snapshot. `kinds` has the columns' types, if those are wider than its own."""
        self._snapshot, self._workspace = snapshot, workspace
        names = distinct_names([column.name for column in snapshot.columns])
        self._columns = dict(zip(names, snapshot.columns, strict=True))
        self._types = {
            name: input_type(kinds[at] if kinds else column.type, self._arrays(column))
            for at, (name, column) in enumerate(self._columns.items())
        }
        # DuckDB keeps only the text of an error that a stream raises.
        self.failure: BaseException | None = None

    @property
    def schema(self) -> pa.Schema:
        """The columns, under the names and types in which DuckDB sees them."""
        return self._schema_of(list(self._types))

    def scanner(
        self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None
    ) -> _Scan:
        """Start a scan of these columns, in the rows that pass the filter."""
        names = list(self._types if columns is None else columns)
        batches = self._reported(self._batches(names, filter))
        return _Scan(pa.RecordBatchReader.from_batches(self._schema_of(names), batches))

    @cached_property
    def _reader(self) -> SnapshotReader:
        return SnapshotReader(self._snapshot, self._workspace)

    def _schema_of(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema([(name, self._types[name]) for name in names])

    def _arrays(self, column: Column) -> Iterator[pa.Array]:
        """Yield one column's values a block at a time, and read nothing until they are wanted."""
        yield from self._reader.rows([column]).arrays()

    def _reported(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Pass the batches on, and keep in `failure` any error of reading them."""
        try:
            with storage_errors():
                yield from batches
        except OdvsError as error:
            self.failure = error
            raise

    def _batches(self, names: list[str], where: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        """Yield the named columns of the rows that pass the filter, skipping files that cannot."""
        reader, tested = self._reader, self._used_by(where)
        # To order another engine's rows, every file's sort columns would have to be read.
        addresses = reader.addresses if self._snapshot.summary else reader.undeleted()
        if tested:
            columns = {n: replace(self._columns[n], type=self._types[n]) for n in tested}
            files = may_match(reader, where, columns)
            addresses = addresses[files[reader.file_of(addresses)]]
        read = list(dict.fromkeys([*names, *tested]))

        def passing(block: pa.RecordBatch, _: int) -> list[pa.RecordBatch]:
            return list(self._passing(block.columns, read, where).select(names).to_batches())

        for stretch in _stretches(reader, addresses):
            rows = reader.rows_at(stretch, [self._columns[name] for name in read])
            for batches in rows.drain(passing):
                yield from (batch for batch in batches if batch.num_rows)

    def _passing(
        self, arrays: Sequence[pa.Array], names: Sequence[str], where: pc.Expression | None
    ) -> pa.Table:
        """Give the named columns' values DuckDB's types, and keep the rows that pass the filter."""
        schema = self._schema_of(names)
        table = pa.table(list(map(conform, arrays, schema.types)), schema=schema)
        return table if where is None else table.filter(where)

    def _used_by(self, where: pc.Expression | None) -> list[str]:
        """Find the columns that a filter uses.

        Arrow does not list them, so each is left out in turn to see whether the filter still binds.
        """
        if where is None:
            return []
        text = str(where)
        names = [name for name in self._columns if name in text]
        names = names if self._binds(where, names) else list(self._columns)
        return [n for n in names if not self._binds(where, [o for o in names if o != n])]

    def _binds(self, where: pc.Expression, names: list[str]) -> bool:
        """Tell whether a filter can be applied to these columns alone."""
        try:
            ds.InMemoryDataset([], self._schema_of(names)).scanner(filter=where)
        except pa.ArrowInvalid:
            return False
        return True


def _stretches(reader: SnapshotReader, addresses: Indices) -> Iterator[Indices]:
    """Cut row addresses into ever longer stretches.

    A query that stops early has then opened few files.
    """
    files = reader.file_of(addresses[:BLOCK_ROWS])
    in_first = np.flatnonzero(files != files[:1])
    start, length = 0, max(int(in_first[0]), _MIN_ROWS) if len(in_first) else BLOCK_ROWS
    while start < len(addresses):
        yield addresses[start : start + length]
        start, length = start + length, max(length * _GROWTH, BLOCK_ROWS)
