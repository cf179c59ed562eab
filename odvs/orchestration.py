"""What an orchestrator needs besides `odvs.steps`: what to load, and what has changed."""

import hashlib
from contextlib import suppress

from odvs.contracts.constraints import ConstraintError
from odvs.errors import OdvsError, storage_errors
from odvs.ingest.series import Series, stem
from odvs.ingest.window import Window
from odvs.ingest.window_rules import KeyElsewhereError
from odvs.lineage import orchestrated as lineage
from odvs.names import namesake_error, quoted, refers_to, suggestion, table_name
from odvs.pipelines.graph import (
    DependencyGraph,
    Publisher,
    declaration_files,
    declared_name,
    readable_declaration_fields,
)
from odvs.pipelines.inputs import input_has_changed, shift_window
from odvs.registry.datasets import Entry
from odvs.registry.loads import Load, LoadedFile, Loads, Receipt
from odvs.sources.locations import find
from odvs.sources.locations.find import lasting_uri
from odvs.sources.locations.found import Listed
from odvs.sources.locations.uris import public_uri
from odvs.sql.query import Input, Query
from odvs.storage.metadata.commit_metadata import KEEPING_ROWS
from odvs.store import Store
from odvs.versions.timeline import Side, Timeline

__all__ = [
    "KEEPING_ROWS",
    "ConstraintError",
    "DependencyGraph",
    "Entry",
    "Input",
    "KeyElsewhereError",
    "Listed",
    "Load",
    "LoadedFile",
    "Loads",
    "Publisher",
    "Query",
    "Receipt",
    "Series",
    "Side",
    "Timeline",
    "Window",
    "declaration_files",
    "declared_name",
    "entries",
    "file_sha256",
    "input_has_changed",
    "lasting_uri",
    "lineage",
    "lineage_run",
    "list_files",
    "loads",
    "namesake_error",
    "public_uri",
    "quoted",
    "readable_declaration_fields",
    "refers_to",
    "shift_window",
    "stem",
    "suggestion",
    "table_name",
    "timeline",
]


@storage_errors()
def entries(store: Store) -> dict[str, Entry]:
    """Every dataset by its stored name. A store that does not exist yet is not created."""
    backend = store._backend
    if not backend.catalog.exists():
        return {}
    described = backend.registry.entries()
    return {name: described.get(name, Entry()) for name in backend.catalog.names()}


@storage_errors()
def timeline(store: Store, dataset: str) -> Timeline | None:
    """None for a dataset that has no commit yet."""
    table = store._backend.catalog.find(dataset)
    return Timeline(store._backend, table) if table and table.snapshots else None


@storage_errors()
def list_files(store: Store, pattern: str) -> list[Listed]:
    """The complete files that match a local or `s3://` glob. Nothing is read."""
    return find.list_files(pattern, store.settings)


@storage_errors()
def file_sha256(store: Store, pattern: str, uri: str) -> str:
    """Hash one of the files that `list_files` gave, as a commit's manifest does."""
    workspace = store._backend.workspace()
    [found] = find.fetch_files(pattern, store.settings, workspace, [uri])
    with found.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def loads(store: Store, dataset: str) -> Loads:
    """The record of which files the dataset has taken in."""
    return Loads(store.settings, store._backend.catalog, store.dataset(dataset).table)


def lineage_run(store: Store, dataset: str, emitter: lineage.Emitter) -> lineage.Run:
    """The OpenLineage run of a commit, to give to `odvs.steps`. It is not started yet."""
    catalog, name, table = store._backend.catalog, table_name(dataset), None
    # The steps will say so if the catalog is down.
    with suppress(OdvsError, OSError):
        table = catalog.find(dataset) if emitter.active else None
        name = table.name if table else name
    return lineage.Run.begin(store.settings, catalog, name, "commit", table, emitter)
