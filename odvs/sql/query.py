"""Running one SELECT over inputs that are fixed to snapshots, and recording what it read.

A declared query is one such step. A pipeline's SQL steps run through the same functions.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.casting import cast_columns
from odvs.columnar.rows import Rows
from odvs.columnar.types import nulls_as_strings
from odvs.columnar.workspace import Workspace
from odvs.engines.local.query import one_select, run_query
from odvs.errors import InputError
from odvs.ingest.job import Frame
from odvs.ingest.window import Window
from odvs.names import quoted, table_part
from odvs.provenance import Derivation, InputRead
from odvs.settings import Settings
from odvs.sources.arrow.read import read_result
from odvs.sources.manifest import SourceRows
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import resolve, with_full_id
from odvs.versions.window_reads import rows_in_window, time_column

# For each column of a result, the tables and columns that it comes from.
Origins = dict[str, list[tuple[str, str]]]


@dataclass(frozen=True)
class Input:
    """An input of a declared query: a revision, or only its rows within a window."""

    revision: str
    window: Window | None = None


@dataclass(frozen=True)
class Query:
    """One SELECT in DuckDB's SQL. `inputs` has its tables by name, `parameters` its `$names`."""

    sql: str
    inputs: Mapping[str, Input]
    parameters: Mapping[str, object] = field(default_factory=dict)

    def check(self) -> None:
        """Refuse anything but one SELECT over the inputs and parameters. No data is read."""
        from odvs.sql.analysis import check_query

        check_query(self.sql, self.inputs, self.parameters)

    def as_frame(self, backend: Backend) -> Frame:
        """Make the source of a commit, which runs the query when it needs the rows."""
        return Frame(lambda: self._run(backend))

    def _run(self, backend: Backend) -> tuple[SourceRows, Derivation]:
        """Resolve the inputs, run the query, and return its rows and the record of what it read."""
        self.check()
        inputs = {
            name: FixedInput(resolve(backend.catalog, given.revision), given.window, given.revision)
            for name, given in self.inputs.items()
        }
        workspace = backend.workspace()
        tables = {name: fixed.rows(workspace) for name, fixed in inputs.items()}
        used = {name: self.parameters[name] for name in one_select(self.sql).named_parameters}
        read = run_select(self.sql, tables, used, backend.settings, workspace)
        return read, describe_query(self.sql, inputs, used, read.headers)


@dataclass(frozen=True)
class FixedInput:
    """An input of a query or a pipeline, resolved to one snapshot and perhaps a window of it.

    `revision` is the text that named it, if a query did.
    """

    snapshot: Snapshot
    window: Window | None = None
    revision: str = ""

    @property
    def record(self) -> InputRead:
        """The dataset, snapshot, version and window, as a commit or a run records them."""
        return InputRead(
            dataset=self.snapshot.table.name,
            snapshot_id=self.snapshot.id,
            version=next(iter(self.snapshot.versions), None),
            window=self.window.to_text() if self.window else None,
        )

    @property
    def origins(self) -> Origins:
        """The column lineage of the input, in which each column comes from itself."""
        return {c.name: [(self.snapshot.table.name, c.name)] for c in self.snapshot.columns}

    def rows(self, workspace: Workspace) -> Rows:
        """Read the snapshot's rows, or those within the window."""
        snapshot, window = self.snapshot, self.window
        reader = SnapshotReader(snapshot, workspace)
        if window and len(reader.addresses) and not time_column(snapshot, window.column):
            raise InputError(
                f"Dataset {quoted(snapshot.table.display_name)} has no column of dates or times "
                f"called {quoted(window.column)}.",
                "Name the column by which its window is chosen.",
            )
        rows = reader.rows_at(rows_in_window(reader, reader.addresses, window))
        untyped = {
            f.name: nulls_as_strings(f.type)
            for f in rows.schema
            if nulls_as_strings(f.type) != f.type
        }
        return cast_columns(rows, untyped, workspace)


def run_select(
    sql: str,
    tables: Mapping[str, Rows],
    parameters: Mapping[str, object],
    settings: Settings,
    workspace: Workspace,
    limit: int | None = None,
) -> SourceRows:
    """Run a query so that the same tables always give the same rows, in the same order."""
    from odvs.sql.analysis import with_repeatable_order

    memory = settings.memory_limit // 2
    with run_query(with_repeatable_order(sql), tables, parameters, memory, workspace) as stream:
        return read_result(stream if limit is None else _first_rows(stream, limit), workspace)


def trace_origins(nearest: Origins, tables: Mapping[str, Origins]) -> Origins:
    """Follow a step's column lineage back to datasets.

    `nearest` leads from the step's columns to those of its input tables, and `tables` from each of
    those to datasets.
    """
    return {
        name: sorted({end for table, column in found for end in tables[table].get(column, ())})
        for name, found in nearest.items()
    }


def describe_query(
    sql: str,
    inputs: Mapping[str, FixedInput],
    parameters: Mapping[str, object],
    result: Sequence[str] | None,
) -> Derivation:
    """Describe a query for a commit's provenance: its SQL, inputs, parameters and column lineage.

    `result` names the result's columns. It is None for SQL that is not DuckDB's, whose columns are
    not followed.
    """
    from odvs.sql.analysis import column_origins, columns_read

    tables = {name: fixed.origins for name, fixed in inputs.items()}
    used = dict.fromkeys(tables) if result is None else columns_read(sql, tables)
    reads: dict[str, list[str] | None] = {}
    for name, fixed in inputs.items():
        known, own = reads.get(revision := _indexed_as(fixed), []), used[name]
        window = [fixed.window.column] if fixed.window else []
        reads[revision] = None if known is None or own is None else sorted({*known, *own, *window})
    return Derivation(
        sql=sql,
        inputs=input_records(inputs.values()),
        columns=trace_origins(column_origins(sql, tables, result), tables) if result else {},
        reads=reads,
        parameters=dict(parameters),
    )


def input_records(inputs: Iterable[FixedInput]) -> list[InputRead]:
    """List the records of these inputs, each once, however many names it was read under."""
    records = (fixed.record for fixed in inputs)
    return list({(r.dataset, r.snapshot_id, r.window): r for r in records}.values())


def _indexed_as(fixed: FixedInput) -> str:
    """Spell an input as the usage index does: a stored name, with `@X` if the query named one."""
    name, (dataset, _, at) = fixed.snapshot.table.name, fixed.revision.rpartition("@")
    at = with_full_id(fixed.snapshot.table, at) if dataset.strip() else at
    # An orchestrator fixes the head to its id for the length of one run.
    is_named = dataset.strip() and table_part(dataset, name) and at != str(fixed.snapshot.id)
    return f"{name}@{at}" if is_named else name


def _first_rows(stream: pa.RecordBatchReader, count: int) -> pa.Table:
    """Read a stream only as far as its first `count` rows."""
    batches = []
    for batch in stream:
        batches.append(batch.slice(0, count))
        if (count := count - len(batch)) <= 0:
            break
    return pa.Table.from_batches(batches, stream.schema)
