"""`store.sql`: running a query over datasets at any revision, in DuckDB or on Spark."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from odvs.backend import Backend
from odvs.engines.local.query import SnapshotTable, one_select, run_query, table_names
from odvs.errors import InputError
from odvs.ingest.request import is_spark
from odvs.names import quoted
from odvs.pins.pin import pinned_revision
from odvs.sql.result import QueryResult
from odvs.storage.metadata.table import Snapshot
from odvs.versions.external_datasets import snapshot_to_query

if TYPE_CHECKING:
    from odvs.sql.analysis import NamedRevision

_OTHER_STATEMENTS = "odvs table makes and alters tables."
_SHOW_TABLES = re.compile(r"\s*show\s+(all\s+)?tables\b", re.I)
_UNQUOTED = re.compile(r"\b(?:from|join|update|into|using)\s+([\w.]+@[^\s,;)]+)", re.I)


@dataclass(frozen=True)
class Sources:
    """The tables that some SQL reads, resolved and named as DuckDB is to be given them."""

    # By the revision that names each.
    snapshots: dict[str, Snapshot]
    # By the name to register. None stands for the rows that a statement is changing.
    tables: dict[str, Snapshot | None]
    # The registered name that a namespace and a name stand for.
    views: dict[tuple[str, str], str]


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
    if _SHOW_TABLES.match(query):
        raise InputError("A query sees only the datasets that it names.", "Use odvs table list.")
    with quoting_hint(query):
        wanted = one_select(query, _OTHER_STATEMENTS).named_parameters
    values = parameter_values(wanted, parameters)
    sources = resolve_sources(backend, tables_named(query, backend.settings.iceberg_db), lock)

    @contextmanager
    def start() -> Iterator[pa.RecordBatchReader]:
        workspace, limit = backend.workspace(), backend.settings.memory_limit // 2
        tables = {name: SnapshotTable(s, workspace) for name, s in sources.tables.items() if s}
        with run_query(query, tables, values, limit, workspace, sources.views) as stream:
            yield stream

    return QueryResult(start, query, sources.snapshots, values)


def tables_named(query: str, namespace: str) -> "list[NamedRevision]":
    """List the tables that a DuckDB query names. `namespace` is the store's own."""
    from odvs.sql.analysis import NamedRevision, revisions_named

    if (named := revisions_named(query, "duckdb")) is not None:
        return named
    names = sorted(table_names(query))
    return [NamedRevision(name, within) for name in names for within in ("", namespace)]


def resolve_sources(
    backend: Backend,
    named: "Sequence[NamedRevision]",
    lock: Path | None,
    is_target: Callable[[str], bool] = lambda revision: False,
) -> Sources:
    """Resolve the named tables to snapshots, except those that are a statement's target."""
    revisions = {table: table.revision(backend.settings.iceberg_db) for table in named}
    found = {
        text: None
        if is_target(text)
        else snapshot_to_query(backend, pinned_revision(backend.catalog, lock, text))
        for text in dict.fromkeys(revisions.values())
    }
    spellings = _one_spelling_each(found)
    registered, views = {}, {}
    for table, revision in revisions.items():
        name = spellings[revision]
        if table.namespace:
            _refuse_shadowed(table, named)
            # The table is registered under another name, since the view would otherwise refer to
            # itself.
            view = ascii_lower(table.namespace), ascii_lower(table.name)
            name = views[view] = f"{view[0]}..{view[1]}"
        registered[name] = found[revision]
    return Sources({text: one for text, one in found.items() if one}, registered, views)


def _refuse_shadowed(table: "NamedRevision", named: "Sequence[NamedRevision]") -> None:
    """Refuse a query that names both `main.X` and plain `X`.

    DuckDB keeps the tables that have no namespace in `main`, and would find those first.
    """
    bare = {ascii_lower(other.name) for other in named if not other.namespace}
    if ascii_lower(table.namespace) == "main" and ascii_lower(table.name) in bare:
        raise InputError(
            f"SQL cannot tell {table.name} from main.{table.name}.",
            f"Put the whole name in quotes: {quoted(f'main.{table.name}')}.",
        )


@contextmanager
def quoting_hint(sql: str) -> Iterator[None]:
    """Advise quotes in an error that has no remedy, if the SQL has a revision without them."""
    try:
        yield
    except InputError as error:
        if not error.remedy and (found := _UNQUOTED.search(sql)):
            raise InputError(
                error.cause, f"Put a revision in quotes: {quoted(found[1])}."
            ) from None
        raise


def parameter_values(
    wanted: Collection[str], parameters: Mapping[str, object]
) -> dict[str, object]:
    """Find the value of each wanted parameter, whatever the case of its name."""
    given = {name.lower(): value for name, value in parameters.items()}
    if missing := sorted(name for name in wanted if name.lower() not in given):
        raise InputError(
            f"The query has the parameter ${missing[0]}, which has no value.",
            f"Pass --param {missing[0]}=VALUE.",
        )
    return {name: given[name.lower()] for name in wanted}


def _one_spelling_each(snapshots: Mapping[str, Snapshot | None]) -> dict[str, str]:
    """Map revisions that differ only in case to one spelling, or refuse them if they differ.

    SQL ignores the case of names, and versions do not.
    """
    first: dict[str, str] = {}
    for text, snapshot in snapshots.items():
        other = first.setdefault(ascii_lower(text), text)
        if (earlier := snapshots[other]) is not snapshot and not (
            earlier and snapshot and earlier.id == snapshot.id
        ):
            fixed = snapshot or earlier
            assert fixed is not None, "they differ"
            raise InputError(
                f"SQL cannot tell {quoted(other)} from {quoted(text)}.",
                f"Name one by its snapshot: {quoted(f'{fixed.table.name}@{fixed.id}')}.",
            )
    return {text: first[ascii_lower(text)] for text in snapshots}


def ascii_lower(name: str) -> str:
    """Put a name in lower case as DuckDB does, which changes ASCII letters alone."""
    return name.encode().lower().decode()
