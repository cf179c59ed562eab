"""A query over datasets, as the source of a commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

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
from odvs.sources.arrow.read import read_result
from odvs.sources.manifest import Read
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.revisions import resolve
from odvs.versions.windows import time_column, within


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
        return Frame(lambda: self._run(backend))

    def _run(self, backend: Backend) -> tuple[Read, Derivation]:
        from odvs.sql.analysis import column_origins, columns_read, in_lasting_order

        self.check()
        workspace, limit = backend.workspace(), backend.settings.memory_limit
        snapshots = {n: resolve(backend.catalog, i.revision) for n, i in self.inputs.items()}
        tables = {n: input_rows(snapshots[n], i.window, workspace) for n, i in self.inputs.items()}
        used = {name: self.parameters[name] for name in one_select(self.sql).named_parameters}
        with run_query(in_lasting_order(self.sql), tables, used, limit // 2, workspace) as stream:
            read = read_result(stream, workspace)
        names = {name: rows.names for name, rows in tables.items()}
        origins = column_origins(self.sql, names, read.headers)
        return read, Derivation(
            sql=self.sql,
            parameters=used,
            inputs=[
                InputRead(
                    dataset=snapshot.table.name,
                    snapshot_id=snapshot.id,
                    version=next(iter(snapshot.versions), None),
                    window=given.window.to_text() if given.window else None,
                )
                for snapshot, given in zip(snapshots.values(), self.inputs.values(), strict=True)
            ],
            columns={
                name: [(snapshots[table].table.name, column) for table, column in found]
                for name, found in origins.items()
            },
            reads=reads_of(self.inputs, snapshots, columns_read(self.sql, names)),
        )


def reads_of(
    inputs: Mapping[str, Input],
    snapshots: Mapping[str, Snapshot],
    columns: Mapping[str, list[str] | None],
) -> dict[str, list[str] | None]:
    reads: dict[str, list[str] | None] = {}
    for name, given in inputs.items():
        snapshot, (dataset, _, at) = snapshots[name], given.revision.rpartition("@")
        revision = snapshot.table.name
        # An orchestrator fixes the head to its id for the length of one run.
        if dataset.strip() and own_part(dataset, revision) and at != str(snapshot.id):
            revision += f"@{at}"
        known, used = reads.get(revision, []), columns[name]
        window = [given.window.column] if given.window else []
        reads[revision] = (
            None if known is None or used is None else sorted({*known, *used, *window})
        )
    return reads


def input_rows(snapshot: Snapshot, window: Window | None, workspace: Workspace) -> Rows:
    contents = SnapshotReader(snapshot, workspace)
    if window and len(contents.addresses) and not time_column(snapshot, window.column):
        raise InputError(
            f"Dataset {quoted(snapshot.table.display_name)} has no column of dates or times "
            f"called {quoted(window.column)}.",
            "Name the column by which its window is chosen.",
        )
    rows = contents.rows_at(within(contents, contents.addresses, window))
    untyped = {f.name: stored(f.type) for f in rows.schema if stored(f.type) != f.type}
    return cast_columns(rows, untyped, workspace)
