"""Reading a version's rows in Python, as Arrow, pandas or Spark data."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs import extras, notebook
from odvs.backend import Backend
from odvs.columnar.casting import conform
from odvs.columnar.indices import Indices
from odvs.columnar.json_text import python_values
from odvs.columnar.logical import LogicalType
from odvs.columnar.logical_changes import through_parquet
from odvs.columnar.metadata import joined_schema
from odvs.columnar.preview import shown_columns
from odvs.columnar.rows import Rows
from odvs.columnar.text import json_rows
from odvs.columnar.types import canonical, nulls_as_strings
from odvs.errors import InputError, storage_errors
from odvs.ingest.slices import Scope
from odvs.names import counted, require_column
from odvs.read_log import ReadEvent, ReadKind
from odvs.storage.catalog.snapshot_address import SnapshotAddress
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.row_order import Runs
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.frame_origins import with_origin
from odvs.versions.window_reads import bound_in, rows_in_window, spark_rows_in_window

if TYPE_CHECKING:
    import pandas
    from pyspark.sql import DataFrame


class _Pickled(NamedTuple):
    """What a pickled version knows of its rows."""

    snapshot: SnapshotAddress
    # None stands for all.
    columns: list[str] | None
    # The branches that it counts as a read of.
    branches: list[str]


class Version:
    """The rows of one commit, which are read when you ask for them.

    They read the same, in the same order, whatever is committed later. A pickle of it holds no rows
    and no secrets.
    """

    _pickled: _Pickled | None = None

    def __init__(
        self,
        backend: Backend,
        snapshot: Snapshot,
        columns: Sequence[str] | None,
        reads: Sequence[ReadEvent] = (),
        window: Scope | None = None,
    ) -> None:
        self.window = window and bound_in(snapshot, window)
        self._backend, self._snapshot, self._reads = backend, snapshot, reads
        with_origin(self, reads)
        self._columns = snapshot.columns
        if columns is not None:
            by_name = {column.name: column for column in snapshot.columns}
            names, labels = list(by_name), [column.label for column in snapshot.columns]
            wanted = [columns] if isinstance(columns, str) else columns
            found = dict.fromkeys(require_column(name, names, labels, "reading") for name in wanted)
            if not found:
                raise InputError("No columns were asked for.", "Leave out `columns` to read all.")
            self._columns = [by_name[name] for name in found]
        self.dataset: str = snapshot.table.display_name
        self.snapshot_id: int = snapshot.id
        self.version: str | None = next(iter(snapshot.versions), None)

    def __repr__(self) -> str:
        return f"<Version {self.dataset}@{self.version or self.snapshot_id}>"

    @storage_errors()
    def _repr_html_(self) -> str:
        """Show the size, types and first rows. This does not count as a read of the dataset."""
        reader = SnapshotReader(self._snapshot, self._backend.workspace())
        runs = Runs.of(self._addresses(reader)) if self.window else reader.order
        count, width = int(runs.length.sum()), len(self._columns)
        addresses = chain.from_iterable(map(range, runs.start, runs.stop))
        first = np.fromiter(islice(addresses, notebook.SHOWN_ROWS), np.int64)
        rows = reader.rows_at(first, self._columns[: notebook.SHOWN_COLUMNS])
        return notebook.page(
            f"{self.dataset}@{self.version or self.snapshot_id}",
            f"{counted(count, 'row')}, {counted(width, 'column')}",
            notebook.table(shown_columns(rows), count, width),
        )

    def __getstate__(self) -> dict[str, Any]:
        pickled = self._pickled or _Pickled(
            SnapshotAddress.of(self._snapshot),
            None if self._columns is self._snapshot.columns else [c.name for c in self._columns],
            [read.branch for read in self._reads],
        )
        kept = ("_backend", "dataset", "snapshot_id", "version", "window")
        return {name: getattr(self, name) for name in kept} | {"_pickled": pickled}

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def schema(self) -> pa.Schema:
        """The Arrow types and metadata that the columns were committed with."""
        return self._types.schema

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows in order, a block at a time, for data that does not fit in memory."""
        self._backend.read_log.add(self._reads, ReadKind.READ_IN_PART)
        with storage_errors():
            reader, types = SnapshotReader(self._snapshot, self._backend.workspace()), self._types
            rows = (
                reader.rows_at(self._addresses(reader), self._columns)
                if self.window
                else reader.rows(self._columns)
            )
            yield from rows.drain(lambda block, _: types.restore(block))
        self._record_read()

    def page(self, offset: int, limit: int) -> pa.Table:
        """Read at most `limit` rows from row `offset` on. Only their row groups are decoded."""
        with storage_errors():
            return with_origin(self._types.table(self._page(offset, limit)), self._reads)

    def records(self, offset: int, limit: int) -> list[dict[str, Any]]:
        """Read at most `limit` rows from row `offset` on, as dictionaries of JSON values.

        Dates, decimals, NaN and the infinities are text.
        """
        with storage_errors():
            blocks = self._page(offset, limit).batches()
            return [row for block in blocks for row in python_values(json_rows(block))]

    def to_arrow(self) -> pa.Table:
        """Read all the rows into an Arrow table."""
        table = pa.Table.from_batches(self.to_batches(), self.schema)
        return with_origin(table, self._reads)

    def to_pandas(self) -> "pandas.DataFrame":
        """Read all the rows into a pandas frame."""
        return with_origin(to_pandas(self.to_arrow()), self._reads)

    def to_spark(self) -> "DataFrame":
        """Return a Spark frame of the rows. The executors read them, in no promised order."""
        extras.SPARK.require()
        self._record_read()
        names = [column.name for column in self._columns]
        return spark_rows_in_window(self._backend.settings, self._snapshot, self.window, names)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = pa.RecordBatchReader.from_batches(self.schema, self.to_batches())
        return stream.__arrow_c_stream__(requested_schema)

    # The constructor sets these three. An unpickled version loads them at its first use.
    @cached_property
    def _snapshot(self) -> Snapshot:
        assert self._pickled is not None
        return self._pickled.snapshot.load(self._backend.catalog)

    @cached_property
    def _columns(self) -> list[Column]:
        assert self._pickled is not None
        by_name = {column.name: column for column in self._snapshot.columns}
        return [by_name[name] for name in self._pickled.columns or by_name]

    @cached_property
    def _reads(self) -> Sequence[ReadEvent]:
        assert self._pickled is not None
        return [ReadEvent(branch, self._snapshot) for branch in self._pickled.branches]

    @cached_property
    def _types(self) -> "LogicalTypes":
        return LogicalTypes.of_version(self._backend, self._snapshot, self._columns)

    def _record_read(self) -> None:
        """Record in the store's read log that every row was read, in all columns or in some."""
        whole = len(self._columns) == len(self._snapshot.columns) and not self.window
        self._backend.read_log.add(self._reads, ReadKind.READ if whole else ReadKind.READ_IN_PART)

    def _addresses(self, reader: SnapshotReader) -> Indices:
        """Find where the version's rows are stored, in their order."""
        return rows_in_window(reader, reader.addresses, self.window)

    def _page(self, offset: int, limit: int) -> Rows:
        """Select a range of rows, and record in the store's read log that a page was shown."""
        if offset < 0 or limit < 0:
            raise InputError("The offset and the limit cannot be negative.")
        self._backend.read_log.add(self._reads, ReadKind.SHOWN)
        reader = SnapshotReader(self._snapshot, self._backend.workspace())
        return reader.rows_at(self._addresses(reader)[offset : offset + limit], self._columns)


class LogicalTypes:
    """A converter from stored rows to the Arrow types and metadata they were committed with."""

    def __init__(self, logicals: Mapping[str, LogicalType], metadata: Mapping[str, str]) -> None:
        self._logicals, self._metadata = logicals, metadata
        self.schema = joined_schema(logicals, metadata)

    @classmethod
    def of_version(
        cls, backend: Backend, snapshot: Snapshot, columns: Sequence[Column]
    ) -> "LogicalTypes":
        """Make the converter for some columns of a snapshot.

        It reads the columns in which another engine may have stored values that do not fit.
        """
        logicals = {column.name: column.read_as for column in columns}
        if doubtful := [c for c in columns if c.read_as.unchecked and c.read_as.constrains(c.type)]:
            with storage_errors():
                logicals |= _fitted(
                    SnapshotReader(snapshot, backend.workspace()).rows(doubtful), doubtful
                )
        return cls(logicals, snapshot.arrow_metadata)

    def for_parquet(self) -> "LogicalTypes":
        """Return a converter without the encodings that Parquet cannot store."""
        logicals = {
            name: own
            if through_parquet(own.type) is not None
            else own.loosened(canonical(own.type))
            for name, own in self._logicals.items()
        }
        return LogicalTypes(logicals, self._metadata)

    def restore(self, block: pa.RecordBatch) -> pa.RecordBatch:
        """Convert a block of stored rows to the committed types."""
        pairs = zip(self._logicals.values(), block.columns, strict=True)
        return pa.record_batch([logical.restore(array) for logical, array in pairs], self.schema)

    def table(self, rows: Rows) -> pa.Table:
        """Convert stored rows to an Arrow table in the committed types."""
        return pa.Table.from_batches(map(self.restore, rows.batches()), self.schema)


def as_stored(block: pa.RecordBatch) -> pa.RecordBatch:
    """Cast a block to the types that other Iceberg readers see, with text for the null type."""
    schema = pa.schema([field.with_type(nulls_as_strings(field.type)) for field in block.schema])
    return pa.record_batch(list(map(conform, block.columns, schema.types)), schema)


def as_table(rows: Rows, columns: Sequence[Column] = ()) -> pa.Table:
    """Convert stored rows to an Arrow table, in the logical types of the matching `columns`."""
    logicals = {field.name: LogicalType.plain(field.type) for field in rows.schema}
    known = _fitted(rows, [column for column in columns if column.name in logicals])
    return LogicalTypes(logicals | known, {}).table(rows)


def _fitted(rows: Rows, columns: Sequence[Column]) -> dict[str, LogicalType]:
    """Find for each column as much of its logical type as these rows fit."""
    return {c.name: c.read_as.fitted(c.type, rows.arrays(c.name)) for c in columns}


def to_pandas(table: pa.Table) -> "pandas.DataFrame":
    """Convert an Arrow table to a writable pandas frame, without rounding any integer."""
    import pandas

    # The columns are copied, because Arrow lends its own memory, which cannot be written to.
    series = {name: _series(table[name]).copy() for name in table.column_names}
    return pandas.DataFrame(series, copy=False)


def _series(column: pa.ChunkedArray) -> "pandas.Series[Any]":
    """Convert an Arrow column to a pandas series.

    Integers and booleans beside nulls get nullable types: floats would round long ids.
    """
    import pandas

    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        return _series(pc.run_end_decode(column))
    if pa.types.is_dictionary(kind) and pa.types.is_nested(kind.value_type):
        return _series(
            pa.chunked_array([c.dictionary_decode() for c in column.chunks], kind.value_type)
        )
    if pa.types.is_dictionary(kind) and (zone := getattr(kind.value_type, "tz", None)):
        # Arrow drops the zone of categories.
        naive = column.to_pandas().cat
        return naive.rename_categories(naive.categories.tz_localize("UTC").tz_convert(zone))
    if isinstance(kind, pa.JsonType):
        values = [None if text is None else json.loads(text) for text in column.to_pylist()]
        return pandas.Series(values, dtype=object)
    if column.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        name = str(kind).capitalize().replace("Ui", "UI").replace("Bool", "boolean")
        return column.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
    try:
        return column.to_pandas(integer_object_nulls=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Python has no object for the value, as for a time of day with nanoseconds.
        return column.to_pandas(types_mapper=pandas.ArrowDtype)
