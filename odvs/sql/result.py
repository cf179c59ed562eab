"""The rows that a query gives."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from odvs.backend import Backend
from odvs.engines.local.query import distinct_names
from odvs.errors import InputError, storage_errors
from odvs.ingest.job import Frame
from odvs.provenance import Derivation
from odvs.read_log import ReadKind, ReadLog, read_events
from odvs.sources.arrow.read import read_result
from odvs.sources.manifest import SourceRows
from odvs.sql.output import Preview, Written, as_json, preview, write
from odvs.sql.query import FixedInput, describe_query, records_of
from odvs.storage.metadata.table import Snapshot
from odvs.versions.frame_origins import with_origin
from odvs.versions.read import to_pandas

if TYPE_CHECKING:
    import pandas

Start = Callable[[], AbstractContextManager[pa.RecordBatchReader]]


class QueryResult:
    """Made by `Store.sql`. Its rows stream, and `inputs` are the snapshots that they come from.

    A source that is a function runs the query anew for each use. A reader can be used once.
    """

    def __init__(
        self,
        source: pa.RecordBatchReader | Start,
        sql: str | None = None,
        snapshots: Mapping[str, Snapshot] | None = None,
        parameters: Mapping[str, object] | None = None,
    ) -> None:
        once = isinstance(source, pa.RecordBatchReader)
        self._again: Start | None = None if once else source
        self._sql, snapshots = sql, snapshots or {}
        self._fixed = {text: FixedInput(found, revision=text) for text, found in snapshots.items()}
        self._store, self._sightings = ReadLog(), read_events(snapshots)
        self._parameters = dict(parameters or {})
        # Begun here, so that a wrong query fails where it is written.
        self._begun: Generator[Any, None, None] | None = _run(
            nullcontext(source) if once else source()
        )
        self.schema: pa.Schema = next(self._begun)
        self.inputs = records_of(self._fixed.values())

    def seen_by(self, store: ReadLog) -> "QueryResult":
        """Tell a store whenever the rows are taken, so that it knows which heads it has read."""
        self._store = store
        return with_origin(self, self._sightings)

    def __repr__(self) -> str:
        return f"<QueryResult {', '.join(self.schema.names)}>"

    def to_batches(self, limit: int | None = None) -> Iterator[pa.RecordBatch]:
        """The rows, a block at a time. The query stops after `limit` of them."""
        if limit is not None and limit < 0:
            raise InputError("The limit cannot be negative.")
        self._store.add(self._sightings, ReadKind.GLIMPSED)
        with closing(self._take()) as batches:
            while limit != 0 and (batch := next(batches, None)) is not None:
                batch = batch[:limit]
                limit = None if limit is None else limit - batch.num_rows
                yield batch

    def to_arrow(self, limit: int | None = None) -> pa.Table:
        table = pa.Table.from_batches(self.to_batches(limit), self.schema)
        return with_origin(table, self._sightings)

    def to_pandas(self, limit: int | None = None) -> "pandas.DataFrame":
        return with_origin(to_pandas(self.to_arrow(limit)), self._sightings)

    def to_dict(self, limit: int | None = None) -> dict[str, Any]:
        """Values are spelled as in an export to .jsonl."""
        rows = self.to_arrow(None if limit is None else limit + 1)
        return {
            "columns": list(self.schema.names),
            "rows": [row for batch in rows[:limit].to_batches() for row in as_json(batch)],
            "truncated": limit is not None and len(rows) > limit,
            "inputs": [read.to_dict() for read in self.inputs],
        }

    def preview(self, limit: int = 40) -> Preview:
        """The first rows as text."""
        return preview(self.to_arrow(limit + 1), limit)

    @storage_errors()
    def export(self, output: str | os.PathLike[str], limit: int | None = None) -> Written:
        """Write the rows as .csv, .jsonl, .parquet or .xlsx; `-` is CSV on standard output."""
        return write(self.schema, self.to_batches(limit), os.fspath(output))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = pa.RecordBatchReader.from_batches(self.schema, self.to_batches())
        return stream.__arrow_c_stream__(requested_schema)

    def as_frame(self, backend: Backend) -> Frame:
        """For a commit, which then records the query and what it read."""

        def make() -> tuple[SourceRows, Derivation | None]:
            stream = pa.RecordBatchReader.from_batches(self.schema, self.to_batches())
            failures: list[Exception] = []
            try:
                read = read_result(_watched(stream, failures), backend.workspace())
            except Exception as error:
                if failures:
                    raise failures[0] from error
                raise
            if self._sql is None:
                return read, None
            return read, describe_query(self._sql, self._fixed, self._parameters, self.schema.names)

        return Frame(make)

    def _take(self) -> Generator[pa.RecordBatch, None, None]:
        batches, self._begun = self._begun, None
        if batches is None:
            if self._again is None:
                raise InputError(
                    "The rows of this result have been read already.",
                    "Keep them with to_arrow(), or run the query again.",
                )
            batches = _run(self._again())
            next(batches)
        return batches


def _run(started: AbstractContextManager[pa.RecordBatchReader]) -> Generator[Any, None, None]:
    """The schema, and then each batch."""
    with storage_errors(), started as stream:
        names = distinct_names(stream.schema.names)
        yield pa.schema(zip(names, stream.schema.types, strict=True))
        for batch in stream:
            yield pa.record_batch(batch.columns, names=names)


def _watched(stream: pa.RecordBatchReader, failures: list[Exception]) -> pa.RecordBatchReader:
    """Arrow's C stream passes on only the text of an error."""

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from stream
        except Exception as error:
            failures.append(error)
            raise

    return pa.RecordBatchReader.from_batches(stream.schema, batches())
