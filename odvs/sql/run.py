"""`sql`: one query over datasets at any revision."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from odvs.backend import Backend
from odvs.engines.local.query import one_select, run_query, table_names
from odvs.errors import InputError
from odvs.ingest.options import is_spark
from odvs.names import quoted
from odvs.pins.pin import pinned_revision
from odvs.sql.result import QueryResult
from odvs.storage.metadata.table import Snapshot
from odvs.versions.external_datasets import snapshot_to_query

if TYPE_CHECKING:
    from odvs.sql.analysis import NamedRevision

_OTHER_STATEMENTS = (
    "To change rows or tables in SQL, pass --engine spark. odvs table makes and alters tables "
    "without it."
)
_SHOW_TABLES = re.compile(r"\s*show\s+(all\s+)?tables\b", re.I)
_UNQUOTED = re.compile(r"\b(?:from|join)\s+([\w.]+@[^\s,;)]+)", re.I)


def run_sql(
    backend: Backend,
    query: str,
    parameters: Mapping[str, object],
    engine: str | None,
    lock: Path | None,
) -> QueryResult:
    if not isinstance(query, str) or not query.strip():
        raise InputError("There is no query.", 'Give text, such as SELECT * FROM "orders@v1".')
    if is_spark(engine):
        from odvs.sql.spark import run_on_spark

        return run_on_spark(backend, query, parameters, lock)
    return _on_local(backend, query, parameters, lock)


def _on_local(
    backend: Backend, query: str, parameters: Mapping[str, object], lock: Path | None
) -> QueryResult:
    from odvs.engines.local.query import SnapshotTable
    from odvs.sql.analysis import NamedRevision, revisions_named

    if _SHOW_TABLES.match(query):
        raise InputError("A query sees only the datasets that it names.", "Use odvs table list.")
    values, namespace = _checked(query, parameters), backend.settings.iceberg_db
    if (named := revisions_named(query, "duckdb")) is None:
        names = sorted(table_names(query))
        named = [NamedRevision(name, within) for name in names for within in ("", namespace)]
    revisions = {table: table.revision(namespace) for table in named}
    snapshots = {
        text: snapshot_to_query(backend, pinned_revision(backend.catalog, lock, text))
        for text in dict.fromkeys(revisions.values())
    }
    spellings = _one_spelling_each(snapshots)
    registered, views = {}, {}
    for table, revision in revisions.items():
        name = spellings[revision]
        if table.namespace:
            _refuse_hidden(table, named)
            # Under another name, or the view would refer to itself.
            view = _folded(table.namespace), _folded(table.name)
            name = views[view] = f"{view[0]}..{view[1]}"
        registered[name] = snapshots[revision]

    @contextmanager
    def start() -> Iterator[pa.RecordBatchReader]:
        workspace, limit = backend.workspace(), backend.settings.memory_limit // 2
        tables = {name: SnapshotTable(found, workspace) for name, found in registered.items()}
        with run_query(query, tables, values, limit, workspace, views) as stream:
            yield stream

    return QueryResult(start, query, snapshots, values)


def _refuse_hidden(table: "NamedRevision", named: "Sequence[NamedRevision]") -> None:
    """DuckDB keeps the tables that have no namespace in `main`, and would find those first."""
    bare = {_folded(other.name) for other in named if not other.namespace}
    if _folded(table.namespace) == "main" and _folded(table.name) in bare:
        raise InputError(
            f"SQL cannot tell {table.name} from main.{table.name}.",
            f"Put the whole name in quotes: {quoted(f'main.{table.name}')}.",
        )


def _checked(query: str, parameters: Mapping[str, object]) -> dict[str, object]:
    """The values of the parameters that the query has."""
    try:
        wanted = one_select(query, _OTHER_STATEMENTS).named_parameters
    except InputError as error:
        if not error.remedy and (found := _UNQUOTED.search(query)):
            raise InputError(
                error.cause, f"Put a revision in quotes: {quoted(found[1])}."
            ) from None
        raise
    given = {name.lower(): value for name, value in parameters.items()}
    if missing := sorted(name for name in wanted if name.lower() not in given):
        raise InputError(
            f"The query has the parameter ${missing[0]}, which has no value.",
            f"Pass --param {missing[0]}=VALUE.",
        )
    return {name: given[name.lower()] for name in wanted}


def _one_spelling_each(snapshots: Mapping[str, Snapshot]) -> dict[str, str]:
    """SQL ignores the case of names, and versions do not."""
    first: dict[str, str] = {}
    for text, snapshot in snapshots.items():
        other = first.setdefault(_folded(text), text)
        if snapshots[other].id != snapshot.id:
            raise InputError(
                f"SQL cannot tell {quoted(other)} from {quoted(text)}.",
                f"Name one by its snapshot: {quoted(f'{snapshot.table.name}@{snapshot.id}')}.",
            )
    return {text: first[_folded(text)] for text in snapshots}


def _folded(name: str) -> str:
    """As DuckDB does it, for ASCII letters alone."""
    return name.encode().lower().decode()
