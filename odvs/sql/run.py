"""`store.sql`: running a query over datasets at any revision, in DuckDB or on Spark."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from odvs.backend import Backend
from odvs.engines.local.query import one_select, run_query, table_names
from odvs.errors import InputError
from odvs.ingest.request import is_spark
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
    """Start a query on the chosen engine.

    Datasets that are pinned in `lock` are read at the pin.
    """
    if not isinstance(query, str) or not query.strip():
        raise InputError("There is no query.", 'Give text, such as SELECT * FROM "orders@v1".')
    if is_spark(engine):
        from odvs.sql.spark import run_on_spark

        return run_on_spark(backend, query, parameters, lock)
    return _run_on_duckdb(backend, query, parameters, lock)


def _run_on_duckdb(
    backend: Backend, query: str, parameters: Mapping[str, object], lock: Path | None
) -> QueryResult:
    """Resolve the revisions that a SELECT names, and start it in DuckDB over their snapshots."""
    from odvs.engines.local.query import SnapshotTable
    from odvs.sql.analysis import NamedRevision, revisions_named

    if _SHOW_TABLES.match(query):
        raise InputError("A query sees only the datasets that it names.", "Use odvs table list.")
    values, namespace = _parameter_values(query, parameters), backend.settings.iceberg_db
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
            _refuse_shadowed(table, named)
            # The table is registered under another name, since the view would otherwise refer to
            # itself.
            view = _ascii_lower(table.namespace), _ascii_lower(table.name)
            name = views[view] = f"{view[0]}..{view[1]}"
        registered[name] = snapshots[revision]

    @contextmanager
    def start() -> Iterator[pa.RecordBatchReader]:
        workspace, limit = backend.workspace(), backend.settings.memory_limit // 2
        tables = {name: SnapshotTable(found, workspace) for name, found in registered.items()}
        with run_query(query, tables, values, limit, workspace, views) as stream:
            yield stream

    return QueryResult(start, query, snapshots, values)


def _refuse_shadowed(table: "NamedRevision", named: "Sequence[NamedRevision]") -> None:
    """Refuse a query that names both `main.X` and plain `X`.

    DuckDB keeps the tables that have no namespace in `main`, and would find those first.
    """
    bare = {_ascii_lower(other.name) for other in named if not other.namespace}
    if _ascii_lower(table.namespace) == "main" and _ascii_lower(table.name) in bare:
        raise InputError(
            f"SQL cannot tell {table.name} from main.{table.name}.",
            f"Put the whole name in quotes: {quoted(f'main.{table.name}')}.",
        )


def _parameter_values(query: str, parameters: Mapping[str, object]) -> dict[str, object]:
    """Check that the query is one SELECT, and return the value of each of its parameters."""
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
    """Map revisions that differ only in case to one spelling, or refuse them if they differ.

    SQL ignores the case of names, and versions do not.
    """
    first: dict[str, str] = {}
    for text, snapshot in snapshots.items():
        other = first.setdefault(_ascii_lower(text), text)
        if snapshots[other].id != snapshot.id:
            raise InputError(
                f"SQL cannot tell {quoted(other)} from {quoted(text)}.",
                f"Name one by its snapshot: {quoted(f'{snapshot.table.name}@{snapshot.id}')}.",
            )
    return {text: first[_ascii_lower(text)] for text in snapshots}


def _ascii_lower(name: str) -> str:
    """Put a name in lower case as DuckDB does, which changes ASCII letters alone."""
    return name.encode().lower().decode()
