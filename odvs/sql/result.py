"""`QueryResult`, which streams a query's rows into frames, files and commits."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from odvs import notebook
from odvs.backend import Backend
from odvs.engines.local.query import distinct_names
from odvs.errors import InputError, storage_errors
from odvs.ingest.job import Frame
from odvs.names import counted
from odvs.provenance import Derivation
from odvs.read_log import ReadKind, ReadLog, read_events
from odvs.results import Unpicklable
from odvs.sources.arrow.read import read_result
from odvs.sources.manifest import SourceRows
from odvs.sql.output import (
    QueryExport,
    QueryPreview,
    json_rows,
    preview_rows,
    shown_result,
    write_rows,
)
from odvs.sql.query import FixedInput, describe_query, input_records
from odvs.storage.metadata.table import Snapshot
from odvs.versions.frame_origins import with_origin
from odvs.versions.read import to_pandas

if TYPE_CHECKING:
    import pandas

StartQuery = Callable[[], AbstractContextManager[pa.RecordBatchReader]]


class _FirstRows:
    """The first rows of a query, kept from whichever run passes them first."""

    def __init__(self) -> None:
        # One row more than a notebook shows, or else all.
        self.batches: list[pa.RecordBatch] | None = None

    def watch(self, run: Generator[Any, None, None]) -> Generator[pa.RecordBatch, None, None]:
        """Pass on the batches of a run, and keep its first rows."""
        first: list[pa.RecordBatch] = []
        with closing(run):
            for batch in run:
                if self.batches is None:
                    first.append(batch[: notebook.SHOWN_ROWS + 1])
                    if sum(map(len, first)) > notebook.SHOWN_ROWS:
                        self.batches = first
                yield batch
        if self.batches is None:
            self.batches = first


class QueryResult(Unpicklable):
    """The result of `Store.sql`: rows to read as a frame, stream, export or commit.

    `schema` has its columns, and `inputs` the commits that it reads. A result that was made from a
    function runs its query again for each use. One that was made from a reader can be used once.
    """

    def __init__(
        self,
        source: pa.RecordBatchReader | StartQuery,
        sql: str | None = None,
        snapshots: Mapping[str, Snapshot] | None = None,
        parameters: Mapping[str, object] | None = None,
    ) -> None:
        once = isinstance(source, pa.RecordBatchReader)
        self._restart: StartQuery | None = None if once else source
        self._sql, snapshots = sql, snapshots or {}
        self._fixed_inputs = {
            text: FixedInput(found, revision=text) for text, found in snapshots.items()
        }
        self._read_log, self._reads = ReadLog(), read_events(snapshots)
        self._parameters = dict(parameters or {})
        self._first_rows = _FirstRows()
        # The query starts here, so that a wrong one fails at the line where it is written.
        self._first_run: Generator[Any, None, None] | None = _schema_then_batches(
            nullcontext(source) if once else source()
        )
        self.schema: pa.Schema = next(self._first_run)
        self.inputs = input_records(self._fixed_inputs.values())

    def seen_by(self, store: ReadLog) -> "QueryResult":
        """Tie the result to a store's log of reads, which then notes whenever the rows are taken.

        `Store.sql` calls this, so that the store knows which heads it has read.
        """
        self._read_log = store
        return with_origin(self, self._reads)

    def __repr__(self) -> str:
        return f"<QueryResult {', '.join(self.schema.names)}>"

    def _repr_html_(self) -> str:
        """Show the first rows. The run that gives them stops there, and the next use resumes it."""
        if self._first_rows.batches is None:
            run, taken = self._take_batches(), []
            while self._first_rows.batches is None and (batch := next(run, None)) is not None:
                taken.append(batch)
            self._first_run = _resumed(taken, run)
        rows, width = pa.Table.from_batches(self._first_rows.batches, self.schema), len(self.schema)
        count = len(rows) if len(rows) <= notebook.SHOWN_ROWS else None
        size = f"more than {notebook.SHOWN_ROWS} rows" if count is None else counted(count, "row")
        shown = notebook.table(shown_result(rows), count, width)
        return notebook.page("QueryResult", f"{size}, {counted(width, 'column')}", shown)

    def to_batches(self, limit: int | None = None) -> Iterator[pa.RecordBatch]:
        """Stream the rows as Arrow record batches. The query stops after `limit` rows."""
        if limit is not None and limit < 0:
            raise InputError("The limit cannot be negative.")
        self._read_log.add(self._reads, ReadKind.READ_IN_PART)
        with closing(self._take_batches()) as batches:
            while limit != 0 and (batch := next(batches, None)) is not None:
                batch = batch[:limit]
                limit = None if limit is None else limit - batch.num_rows
                yield batch

    def to_arrow(self, limit: int | None = None) -> pa.Table:
        """Return the rows, or the first `limit` of them, as an Arrow table."""
        table = pa.Table.from_batches(self.to_batches(limit), self.schema)
        return with_origin(table, self._reads)

    def to_pandas(self, limit: int | None = None) -> "pandas.DataFrame":
        """Return the rows, or the first `limit` of them, as a pandas DataFrame."""
        return with_origin(to_pandas(self.to_arrow(limit)), self._reads)

    def to_dict(self, limit: int | None = None) -> dict[str, Any]:
        """Return the `columns`, `rows` and `inputs` as values that JSON can hold.

        `truncated` is true if `limit` left rows out. Values are spelled as in an export to .jsonl.
        """
        rows = self.to_arrow(None if limit is None else limit + 1)
        return {
            "columns": list(self.schema.names),
            "rows": [row for batch in rows[:limit].to_batches() for row in json_rows(batch)],
            "truncated": limit is not None and len(rows) > limit,
            "inputs": [read.to_dict() for read in self.inputs],
        }

    def preview(self, limit: int = 40) -> QueryPreview:
        """Return the first `limit` rows as text, for display."""
        return preview_rows(self.to_arrow(limit + 1), limit)

    @storage_errors()
    def export(self, output: str | os.PathLike[str], limit: int | None = None) -> QueryExport:
        """Write the rows as .csv, .jsonl, .parquet or .xlsx; `-` is CSV on standard output."""
        return write_rows(self.schema, self.to_batches(limit), os.fspath(output))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = pa.RecordBatchReader.from_batches(self.schema, self.to_batches())
        return stream.__arrow_c_stream__(requested_schema)

    def as_frame(self, backend: Backend) -> Frame:
        """Make the result the source of a commit, which records the query and what it read.

        `Store.commit` calls this when you give it a result.
        """

        def make() -> tuple[SourceRows, Derivation | None]:
            stream = pa.RecordBatchReader.from_batches(self.schema, self.to_batches())
            failures: list[Exception] = []
            try:
                read = read_result(_keeping_errors(stream, failures), backend.workspace())
            except Exception as error:
                if failures:
                    raise failures[0] from error
                raise
            if self._sql is None:
                return read, None
            return read, describe_query(
                self._sql, self._fixed_inputs, self._parameters, self.schema.names
            )

        return Frame(make)

    def _take_batches(self) -> Generator[pa.RecordBatch, None, None]:
        """Hand out the batches of the run that has begun or, after that, of a new run."""
        batches, self._first_run = self._first_run, None
        if batches is None:
            if self._restart is None:
                raise InputError(
                    "The rows of this result have been read already.",
                    "Keep them with to_arrow(), or run the query again.",
                )
            batches = _schema_then_batches(self._restart())
            next(batches)
        return self._first_rows.watch(batches)


def _resumed(
    taken: list[pa.RecordBatch], run: Generator[pa.RecordBatch, None, None]
) -> Generator[pa.RecordBatch, None, None]:
    """Yield the batches that were taken from a run, and then the rest of it."""
    with closing(run):
        yield from taken
        yield from run


def _schema_then_batches(
    started: AbstractContextManager[pa.RecordBatchReader],
) -> Generator[Any, None, None]:
    """Run a query and yield its schema, then each batch.

    Repeated column names are made distinct.
    """
    with storage_errors(), started as stream:
        names = distinct_names(stream.schema.names)
        yield pa.schema(zip(names, stream.schema.types, strict=True))
        for batch in stream:
            yield pa.record_batch(batch.columns, names=names)


def _keeping_errors(
    stream: pa.RecordBatchReader, failures: list[Exception]
) -> pa.RecordBatchReader:
    """Wrap a stream so that an error in it is also added to `failures`.

    Arrow's C stream passes on only the text of an error.
    """

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from stream
        except Exception as error:
            failures.append(error)
            raise

    return pa.RecordBatchReader.from_batches(stream.schema, batches())
