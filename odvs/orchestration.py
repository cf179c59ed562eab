"""What an orchestrator such as Dagster needs besides `odvs.steps`.

The functions here list datasets and source files, and tell what has been loaded and what has
changed. The other names are gathered from the packages that define them.
"""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from odvs.commit.results import CommitResult
from odvs.contracts.constraints import ConstraintError
from odvs.errors import OdvsError, storage_errors
from odvs.ingest.job import Frame
from odvs.ingest.series import Series, stem
from odvs.ingest.slices import Scope, Slice, Values, parse_scope, window_in
from odvs.ingest.window import Window
from odvs.ingest.window_rules import KeyElsewhereError
from odvs.lineage import orchestrated as lineage
from odvs.names import listed, namesake_error, quoted, refers_to, suggestion, table_name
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
from odvs.sources.arrow.frames import NotATableError
from odvs.sources.locations import find
from odvs.sources.locations.find import lasting_uri
from odvs.sources.locations.found import Listed
from odvs.sources.locations.uris import public_uri
from odvs.sql.query import Input, Query
from odvs.storage.metadata.commit_metadata import KEEPING_ROWS
from odvs.storage.metadata.table import MAIN
from odvs.store import Store
from odvs.user_code.api import UserCode
from odvs.user_code.schema import PanderaSchema
from odvs.user_code.transform import PythonTransform
from odvs.versions.frame_types import as_frame
from odvs.versions.timeline import Side, Timeline

__all__ = [
    "KEEPING_ROWS",
    "MAIN",
    "ConstraintError",
    "DependencyGraph",
    "Entry",
    "Input",
    "KeyElsewhereError",
    "Listed",
    "Load",
    "LoadedFile",
    "Loads",
    "NotATableError",
    "PanderaSchema",
    "Publisher",
    "PythonTransform",
    "Query",
    "Receipt",
    "Scope",
    "Series",
    "Side",
    "Slice",
    "Timeline",
    "UserCode",
    "Values",
    "Window",
    "as_frame",
    "commit_to_branch",
    "declaration_files",
    "declared_name",
    "entries",
    "file_sha256",
    "input_has_changed",
    "lasting_uri",
    "lineage",
    "lineage_run",
    "list_files",
    "listed",
    "loads",
    "namesake_error",
    "parse_scope",
    "public_uri",
    "quoted",
    "readable_declaration_fields",
    "refers_to",
    "shift_window",
    "stem",
    "suggestion",
    "table_name",
    "timeline",
    "window_in",
]

# The options of a branch's first commit that main must share, for the two to be merged.
_SET_ON_MAIN = ("key", "partition_columns", "sort_columns", "engine", "author", "run_id", "run_job")


@storage_errors()
def entries(store: Store) -> dict[str, Entry]:
    """Return the registry entry of every dataset, by stored name.

    A dataset without an entry gets an empty one. A store that does not exist yet is not created.
    """
    backend = store._backend
    if not backend.catalog.exists():
        return {}
    described = backend.registry.entries()
    return {name: described.get(name, Entry()) for name in backend.catalog.names()}


@storage_errors()
def timeline(store: Store, dataset: str) -> Timeline | None:
    """Return a view of a dataset's commits as they are now, or None if it has no commit yet."""
    table = store._backend.catalog.find(dataset)
    return Timeline(store._backend, table) if table and table.snapshots else None


@storage_errors()
def list_files(store: Store, pattern: str) -> list[Listed]:
    """List the files of a local or `s3://` path, folder or glob, without reading them.

    A folder or glob leaves out hidden and unfinished files, such as `x.part`. No match is no error.
    """
    return find.list_files(pattern, store.settings)


@storage_errors()
def file_sha256(store: Store, pattern: str, uri: str) -> str:
    """Compute the SHA-256 of the file `uri`, one of those that `list_files` found for `pattern`.

    A commit records the same hash for each source file. A remote file is downloaded first.
    """
    workspace = store._backend.workspace()
    [found] = find.fetch_files(pattern, store.settings, workspace, [uri])
    with found.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def loads(store: Store, dataset: str) -> Loads:
    """Return the registry's record of which files a dataset has loaded, and the outcomes."""
    return Loads(store.settings, store._backend.catalog, store.dataset(dataset).table)


def commit_to_branch(store: Store, dataset: str, frame: Any, **options: Any) -> CommitResult:
    """Commit a frame as `Dataset.commit` does with `force`, also to a branch of a new dataset.

    A branch must start from `main`, so a new dataset first gets a commit there with no rows.
    """
    target = store.dataset(dataset)
    if options.get("branch") in (None, MAIN) or timeline(store, dataset):
        return target.commit(frame, force=True, **options)
    with storage_errors():
        once = target._frame_job(frame, {}).frame
        assert once is not None, "the job is that of a frame"
        # Rows that are refused must leave no dataset behind.
        trial: dict[str, Any] = options | {"branch": MAIN, "dry_run": True}
        target.commit(once, force=True, **trial)
        rows: Any = once.made[0]
        none = rows.limit(0) if once.on_spark else replace(rows, rows=rows.rows.pick(np.arange(0)))
    layout: dict[str, Any] = {name: options.get(name) for name in _SET_ON_MAIN}
    # As an increment, it takes nothing from a commit that another writer has made meanwhile.
    target.commit(
        Frame(lambda: (none, None), once.on_spark),
        incremental=True,
        message=f"Start the dataset, for branch {options['branch']}",
        **layout,
    )
    return target.commit(once, force=True, **options)


def lineage_run(store: Store, dataset: str, emitter: lineage.Emitter) -> lineage.Run:
    """Prepare the OpenLineage run of a commit, to give to `odvs.steps`. No event is sent yet."""
    catalog, name, table = store._backend.catalog, table_name(dataset), None
    # If the Iceberg catalog is down, the steps report that themselves.
    with suppress(OdvsError, OSError):
        table = catalog.find(dataset) if emitter.active else None
        name = table.name if table else name
    return lineage.Run.begin(store.settings, catalog, name, "commit", table, emitter)
