"""The library operations that the explorer needs besides the store's public methods.

They cover uploads, dry runs, history, diffs and diagnostics. No text that is given to these
functions is taken for a path.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, Unpack
from urllib.parse import quote

import pyarrow as pa

from odvs import diagnostics
from odvs.catalog import Entry, profile
from odvs.columnar.casting import conform
from odvs.columnar.text import to_text
from odvs.columnar.types import canonical, nulls_as_strings
from odvs.commit.results import CommitResult
from odvs.contracts.contract import load_contract
from odvs.diagnostics import Service, SettingValue
from odvs.drift import measure
from odvs.drift.results import ColumnDrift
from odvs.errors import InputError, storage_errors
from odvs.ingest import benchmark_command, command_line
from odvs.ingest.request import IngestOptions
from odvs.ingest_options import ReadKeywords
from odvs.lineage.naming import sent_namespace
from odvs.names import require_column
from odvs.provenance import Benchmark
from odvs.schema.evolution import pair_columns
from odvs.sources.locations import uploads
from odvs.sources.locations.uploads import Upload, upload_name
from odvs.sources.locations.uris import public_uri
from odvs.store import Store
from odvs.versions import dry_run
from odvs.versions.diff.compare import diff_snapshots
from odvs.versions.diff.operands import whole_version
from odvs.versions.diff.paged import PagedDiff, paged_diff
from odvs.versions.diff.result import Diff, detach_rows
from odvs.versions.dry_run import DryRun, StalePreviewError
from odvs.versions.log import NO_BRANCH, GraphCommit, commit_graph
from odvs.versions.revisions import resolve

__all__ = [
    "NO_BRANCH",
    "DryRun",
    "GraphCommit",
    "PagedDiff",
    "Service",
    "SettingValue",
    "StalePreviewError",
    "Upload",
    "as_text",
    "benchmark_upload",
    "benchmark_version",
    "check_services",
    "column_drift",
    "commit_dry_run",
    "commits",
    "diff_in_pages",
    "diff_versions",
    "dry_run_upload",
    "ingest_command",
    "is_profiled",
    "lineage_urls",
    "private_folder",
    "read_contract",
    "settings_of",
    "temporary_upload",
    "upload_name",
    "with_stored_types",
]


def temporary_upload(store: Store, name: str, content: IO[bytes]) -> AbstractContextManager[Upload]:
    """Save uploaded content as a source file that is deleted when the block ends."""
    return uploads.received(store.settings, name, content)


def read_contract(upload: Upload) -> dict[str, Any]:
    """Read an uploaded contract into a mapping for `contract=`, so that the file can be deleted."""
    try:
        return load_contract(upload.path).to_record() or {}
    except InputError as error:
        raise InputError(error.cause.replace(str(upload.path), upload.name), error.remedy) from None


def private_folder(store: Store) -> AbstractContextManager[Path]:
    """Make a private folder for a download, which is removed when the block ends."""
    return uploads.private_folder(store.settings)


@storage_errors()
def dry_run_upload(
    store: Store, source: Upload | Path, dataset: str, **options: Unpack[IngestOptions]
) -> DryRun:
    """Ingest an upload as a dry run. The result has the first rows and the diff from the head."""
    return dry_run.ingest_dry_run(store._backend, source, dataset, options)


@storage_errors()
def commit_dry_run(store: Store, upload: Upload, previewed: DryRun, **details: Any) -> CommitResult:
    """Commit an upload exactly as its dry run showed it.

    Raises StalePreviewError if the branch has changed since. `details` are the options that change
    no row: the message, author, description and tags.
    """
    return dry_run.commit_as_previewed(store._backend, upload, previewed, details)


def ingest_command(source: str, dataset: str, **options: Unpack[IngestOptions]) -> str:
    """Return the shell command that does what `store.ingest` does with these arguments."""
    return command_line.ingest_command(source, dataset, options)


@storage_errors()
def benchmark_upload(
    store: Store, upload: Upload, sample_n: int = 100_000, **options: Unpack[ReadKeywords]
) -> Benchmark:
    """Compare the compression codecs on a sample of an uploaded file."""
    return benchmark_command.benchmark_source(
        store._backend, upload, None, None, sample_n, False, options
    )


@storage_errors()
def benchmark_version(store: Store, revision: str, sample_n: int = 100_000) -> Benchmark:
    """Compare the compression codecs on a stored version. Only the sample is read."""
    backend = store._backend
    return benchmark_command.benchmark_snapshot(
        backend, resolve(backend.catalog, revision), sample_n
    )


@storage_errors()
def commits(store: Store, dataset: str) -> list[GraphCommit]:
    """List the commits of all of a dataset's branches and versions, newest first."""
    return commit_graph(store._backend, dataset)


@storage_errors()
def diff_versions(store: Store, old: str, new: str, key: Sequence[str] | None = None) -> Diff:
    """Compare two revisions of one dataset.

    The result holds only the rows that differ, so it can be cached.
    """
    backend = store._backend
    before, after = resolve(backend.catalog, old), resolve(backend.catalog, new)
    if before.table.name != after.table.name:
        raise InputError("The two revisions are of different datasets.", "Use odvs diff.")
    return detach_rows(diff_snapshots(before, after, backend.workspace(), key), backend.workspace())


@storage_errors()
def diff_in_pages(store: Store, old: str, new: str) -> PagedDiff | None:
    """Compare a large commit with its parent by keys alone, leaving rows to be read by the page.

    Returns None if the whole diff is cheap, or if the keys cannot tell which rows differ. Use
    `diff_versions` then.
    """
    backend = store._backend
    return paged_diff(
        resolve(backend.catalog, old), resolve(backend.catalog, new), backend.workspace()
    )


@storage_errors()
def column_drift(store: Store, old: str, new: str, column: str) -> ColumnDrift:
    """Measure how one of the newer revision's columns has drifted, reading only that column."""
    backend = store._backend
    workspace = backend.workspace()
    before, after = (
        whole_version(resolve(backend.catalog, side), workspace) for side in (old, new)
    )
    name = require_column(column, after.rows.names, [c.label for c in after.columns], "a chart")
    was = [a.name for a, b in pair_columns(before.columns, after.columns) if b.name == name]
    rows = before.rows.select(was) if was else None
    return measure.column_drift(rows, after.rows.select([name]), workspace)


@storage_errors()
def is_profiled(store: Store, revision: str) -> bool:
    """Tell whether a version's profile is stored, so that it and the card need read no rows."""
    backend = store._backend
    return profile.is_profiled(backend, resolve(backend.catalog, revision))


def with_stored_types(rows: pa.Table) -> pa.Table:
    """Cast a table to the types that ODVS stores, on which all of Arrow's functions work."""
    schema = pa.schema(
        [(field.name, nulls_as_strings(canonical(field.type))) for field in rows.schema]
    )
    blocks = (list(map(conform, block.columns, schema.types)) for block in rows.to_batches())
    return pa.Table.from_batches([pa.record_batch(block, schema) for block in blocks], schema)


def as_text(rows: pa.Table) -> list[list[str | None]]:
    """Return each row's cells as text, spelled as in an export."""
    columns = [
        to_text(column.combine_chunks()).to_pylist() for column in with_stored_types(rows).columns
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def lineage_urls(store: Store, entry: Entry) -> dict[str, str]:
    """Return the URL of a dataset's lineage page in Dagster and in Marquez, where those are set.

    The URLs hold no password.
    """
    settings, pages = store.settings, {}
    if settings.dagster_url and not entry.external:
        asset = f"{settings.dagster_url.rstrip('/')}/assets/{quote(entry.stored_name)}"
        pages["Dagster"] = f"{asset}?view=lineage"
    if settings.marquez_url and entry.ol_namespace and entry.ol_name:
        parts = sent_namespace(entry.ol_namespace), entry.ol_name
        node = "/".join(quote(part, safe="") for part in parts)
        pages["Marquez"] = f"{public_uri(settings.marquez_url).rstrip('/')}/lineage/dataset/{node}"
    return pages


def settings_of(store: Store) -> list[SettingValue]:
    """List every setting with its value and origin. Secrets are masked."""
    return diagnostics.setting_values(store.settings)


def check_services(store: Store) -> list[Service]:
    """Check whether each service that the settings name answers."""
    return diagnostics.check_services(store._backend)
