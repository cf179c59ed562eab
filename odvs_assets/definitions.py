"""The code location: `odvs up`, `dagster dev`, or `-m odvs_assets.definitions`."""

import atexit
import gc
import logging
from collections.abc import Iterable

import dagster as dg

import odvs
from odvs.catalog import DeclaredQuery
from odvs.orchestration import Entry
from odvs.pipelines import Pipeline
from odvs_assets import Declaration, build_definitions, outside_commits
from odvs_assets.declarations.graph import DatasetNode, resolve_graph
from odvs_assets.declarations.load import read_declarations
from odvs_assets.declarations.model import mistakes_of
from odvs_assets.serving.environment import restore_environment

# Each run is a process of its own, which would spend its last second scanning what it imported.
atexit.register(gc.freeze)


@dg.definitions
def defs() -> dg.Definitions:
    """Load the store's declared datasets, its other datasets and its saved pipelines as assets."""
    restore_environment()
    store = odvs.open()
    read = read_declarations(store.settings.datasets)
    found, pipelines = _stored(store)
    made = {declaration.table for declaration in read if not declaration.external}
    published = {table for pipeline in pipelines for table in pipeline.upstream} - made
    nodes = resolve_graph(read, published).values()
    declared = [node.declaration for node in nodes if not node.declaration.is_implied]
    definitions = build_definitions(
        [*declared, *_undeclared(found, declared)],
        all_datasets=True,
        pipelines=pipelines,
        mistakes=mistakes_of([*read, *declared]),
    )
    _register_queries(store, nodes)
    # Runs from the asset graph stay in one process, like those of the datasets' own jobs.
    return dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))


def _register_queries(store: odvs.Store, nodes: Iterable[DatasetNode]) -> None:
    """Record the declared queries in the registry, so that a change can warn of breaking one."""
    queries = [
        DeclaredQuery(
            node.table, sql, {e.node.table: [e.column] if e.column else [] for e in node.inputs}
        )
        for node in nodes
        if (sql := node.declaration.sql)
    ]
    try:
        store.registry.declare_queries(queries)
    except odvs.StorageError as error:
        logging.getLogger(__name__).warning("The declared queries are not indexed. %s", error)


def _stored(store: odvs.Store) -> tuple[dict[str, Entry], list[Pipeline]]:
    """Read the store's datasets and pipelines, or return none if the store cannot be reached."""
    try:
        return outside_commits.datasets(store), store.pipelines.list()
    except odvs.StorageError as error:
        # The declared datasets and their sensors must outlast an Iceberg catalog that is down.
        logging.getLogger(__name__).warning("Only the declared datasets are loaded. %s", error)
        return {}, []


def _undeclared(found: dict[str, Entry], declared: list[Declaration]) -> list[Declaration]:
    """Declare as external the datasets that the command line, Python or another engine made."""
    tables = {declaration.table for declaration in declared}
    return [
        Declaration(
            name=table,
            description=entry.description,
            tags=list(entry.tags),
            external=True,
        )
        for table, entry in found.items()
        if table not in tables
    ]
