"""Running one SELECT over inputs that are fixed to snapshots, and recording what it read.

A declared query is one such step. A pipeline's SQL steps run through the same functions.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.casting import cast_columns
from odvs.columnar.rows import Rows
from odvs.columnar.types import stored
from odvs.columnar.workspace import Workspace
from odvs.engines.local.query import one_select, run_query
from odvs.errors import InputError
from odvs.ingest.job import Frame
from odvs.ingest.window import Window
from odvs.names import own_part, quoted
from odvs.provenance import Derivation, InputRead
from odvs.settings import Settings
from odvs.sources.arrow.read import read_result
from odvs.sources.manifest import SourceRows
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import resolve
from odvs.versions.windows import rows_in_window, time_column

# For each column of a result, the tables and columns that it comes from.
Origins = dict[str, list[tuple[str, str]]]


@dataclass(frozen=True)
class Input:
    """A revision, or only its rows within a window."""

    revision: str
    window: Window | None = None


@dataclass(frozen=True)
class Query:
    """One SELECT in DuckDB's SQL. `inputs` has its tables by name, `parameters` its `$names`."""

    sql: str
    inputs: Mapping[str, Input]
    parameters: Mapping[str, object] = field(default_factory=dict)

    def check(self) -> None:
        """Raise InputError for what is wrong with it whatever the inputs hold."""
        from odvs.sql.analysis import check_query

        check_query(self.sql, self.inputs, self.parameters)

    def as_frame(self, backend: Backend) -> Frame:
        """Make the source of a commit, which runs the query when it needs the rows."""
        return Frame(lambda: self._run(backend))

    def _run(self, backend: Backend) -> tuple[SourceRows, Derivation]:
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
    """An input at one snapshot. `revision` is the text that asked for it, where a query did."""

    snapshot: Snapshot
    window: Window | None = None
    revision: str = ""

    @property
    def record(self) -> InputRead:
        """The input as a commit or a run records it."""
        return InputRead(
            dataset=self.snapshot.table.name,
            snapshot_id=self.snapshot.id,
            version=next(iter(self.snapshot.versions), None),
            window=self.window.to_text() if self.window else None,
        )

    @property
    def origins(self) -> Origins:
        """Its columns, each of which comes from its own dataset."""
        return {c.name: [(self.snapshot.table.name, c.name)] for c in self.snapshot.columns}

    def rows(self, workspace: Workspace) -> Rows:
        """Read the snapshot's rows, or those within the window."""
        snapshot, window = self.snapshot, self.window
        contents = SnapshotReader(snapshot, workspace)
        if window and len(contents.addresses) and not time_column(snapshot, window.column):
            raise InputError(
                f"Dataset {quoted(snapshot.table.display_name)} has no column of dates or times "
                f"called {quoted(window.column)}.",
                "Name the column by which its window is chosen.",
            )
        rows = contents.rows_at(rows_in_window(contents, contents.addresses, window))
        untyped = {f.name: stored(f.type) for f in rows.schema if stored(f.type) != f.type}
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
    from odvs.sql.analysis import in_lasting_order

    memory = settings.memory_limit // 2
    with run_query(in_lasting_order(sql), tables, parameters, memory, workspace) as stream:
        return read_result(stream if limit is None else _first_rows(stream, limit), workspace)


def trace_origins(nearest: Origins, tables: Mapping[str, Origins]) -> Origins:
    """Follow a step's column lineage back to datasets, by that of its own `tables`."""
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
    """Make a commit's record of a query, with the lineage of the columns of its `result`.

    `result` is None for SQL that is not DuckDB's, whose columns are not followed.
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
        inputs=records_of(inputs.values()),
        columns=trace_origins(column_origins(sql, tables, result), tables) if result else {},
        reads=reads,
        parameters=dict(parameters),
    )


def records_of(inputs: Iterable[FixedInput]) -> list[InputRead]:
    """List what was read, once each, under however many names."""
    records = (fixed.record for fixed in inputs)
    return list({(r.dataset, r.snapshot_id, r.window): r for r in records}.values())


def _indexed_as(fixed: FixedInput) -> str:
    """Spell an input's revision with its dataset's stored name."""
    name, (dataset, _, at) = fixed.snapshot.table.name, fixed.revision.rpartition("@")
    # An orchestrator fixes the head to its id for the length of one run.
    is_named = dataset.strip() and own_part(dataset, name) and at != str(fixed.snapshot.id)
    return f"{name}@{at}" if is_named else name


def _first_rows(stream: pa.RecordBatchReader, count: int) -> pa.Table:
    batches = []
    for batch in stream:
        batches.append(batch.slice(0, count))
        if (count := count - len(batch)) <= 0:
            break
    return pa.Table.from_batches(batches, stream.schema)
