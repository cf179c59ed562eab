"""What an interactive front end needs besides the store's methods.

No text that is given to these functions is taken for a path.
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
from odvs.columnar.types import canonical, stored
from odvs.commit.results import CommitResult
from odvs.contracts.contract import load_contract
from odvs.diagnostics import Service, SettingValue
from odvs.errors import InputError, storage_errors
from odvs.ingest import benchmark_command, command_line
from odvs.ingest.options import IngestOptions
from odvs.ingest_options import ReadKeywords
from odvs.lineage.naming import sent_namespace
from odvs.provenance import Benchmark
from odvs.sources.locations import uploads
from odvs.sources.locations.uploads import Upload, upload_name
from odvs.sources.locations.uris import public_uri
from odvs.store import Store
from odvs.versions import dry_run
from odvs.versions.diff.compare import diff_snapshots
from odvs.versions.diff.paged import PagedDiff, paged_diff
from odvs.versions.diff.result import Diff, detached
from odvs.versions.dry_run import DryRun, StalePreviewError
from odvs.versions.log import NO_BRANCH, Commit, commit_graph
from odvs.versions.revisions import resolve

__all__ = [
    "NO_BRANCH",
    "Commit",
    "DryRun",
    "PagedDiff",
    "Service",
    "SettingValue",
    "StalePreviewError",
    "Upload",
    "as_text",
    "benchmark_upload",
    "benchmark_version",
    "commit_dry_run",
    "commits",
    "diff_in_pages",
    "diff_versions",
    "dry_run_upload",
    "ingest_command",
    "is_profiled",
    "pages_elsewhere",
    "plain",
    "private_folder",
    "read_contract",
    "received",
    "services",
    "settings_of",
    "upload_name",
]


def received(store: Store, name: str, content: IO[bytes]) -> AbstractContextManager[Upload]:
    """A source that lasts until the block ends."""
    return uploads.received(store.settings, name, content)


def read_contract(upload: Upload) -> dict[str, Any]:
    """For `contract=`, which then needs the file no longer."""
    try:
        return load_contract(upload.path).to_record() or {}
    except InputError as error:
        raise InputError(error.cause.replace(str(upload.path), upload.name), error.remedy) from None


def private_folder(store: Store) -> AbstractContextManager[Path]:
    """For a file on its way out. It is removed when the block ends."""
    return uploads.private_folder(store.settings)


@storage_errors()
def dry_run_upload(
    store: Store, source: Upload | Path, dataset: str, **options: Unpack[IngestOptions]
) -> DryRun:
    """A dry run, with the first rows and the diff against the head."""
    return dry_run.ingest_dry_run(store._backend, source, dataset, options)


@storage_errors()
def commit_dry_run(store: Store, upload: Upload, seen: DryRun, **notes: Any) -> CommitResult:
    """Commit what `seen` showed. Raises StalePreviewError if its branch has changed since.

    `notes` are the options that change no row: the message, author, description and tags.
    """
    return dry_run.commit_as_previewed(store._backend, upload, seen, notes)


def ingest_command(source: str, dataset: str, **options: Unpack[IngestOptions]) -> str:
    """The shell command that does what `store.ingest` does with these arguments."""
    return command_line.ingest_command(source, dataset, options)


@storage_errors()
def benchmark_upload(
    store: Store, upload: Upload, sample_n: int = 100_000, **options: Unpack[ReadKeywords]
) -> Benchmark:
    return benchmark_command.benchmark_source(
        store._backend, upload, None, None, sample_n, False, options
    )


@storage_errors()
def benchmark_version(store: Store, revision: str, sample_n: int = 100_000) -> Benchmark:
    """Compare the codecs on a stored version. Only the sample is read."""
    backend = store._backend
    return benchmark_command.benchmark_snapshot(
        backend, resolve(backend.catalog, revision), sample_n
    )


@storage_errors()
def commits(store: Store, dataset: str) -> list[Commit]:
    """Those of every branch, newest first."""
    return commit_graph(store._backend, dataset)


@storage_errors()
def diff_versions(store: Store, old: str, new: str, key: Sequence[str] | None = None) -> Diff:
    """Of two revisions of one dataset. It holds only the rows that differ, so it can be kept."""
    backend = store._backend
    before, after = resolve(backend.catalog, old), resolve(backend.catalog, new)
    if before.table.name != after.table.name:
        raise InputError("The two revisions are of different datasets.", "Use odvs diff.")
    return detached(diff_snapshots(before, after, backend.workspace(), key), backend.workspace())


@storage_errors()
def diff_in_pages(store: Store, old: str, new: str) -> PagedDiff | None:
    """Of a large commit and its parent, from their keys alone. Otherwise use `diff_versions`."""
    backend = store._backend
    return paged_diff(
        resolve(backend.catalog, old), resolve(backend.catalog, new), backend.workspace()
    )


@storage_errors()
def is_profiled(store: Store, revision: str) -> bool:
    """Whether the version's profile is kept, so that it and the card cost no pass over the rows."""
    backend = store._backend
    return profile.is_profiled(backend, resolve(backend.catalog, revision))


def plain(rows: pa.Table) -> pa.Table:
    """The same values in the types that ODVS stores, on which all of Arrow's functions work."""
    schema = pa.schema([(field.name, stored(canonical(field.type))) for field in rows.schema])
    blocks = (list(map(conform, block.columns, schema.types)) for block in rows.to_batches())
    return pa.Table.from_batches([pa.record_batch(block, schema) for block in blocks], schema)


def as_text(rows: pa.Table) -> list[list[str | None]]:
    """Each row's cells, as an export spells them."""
    columns = [to_text(column.combine_chunks()).to_pylist() for column in plain(rows).columns]
    return [list(row) for row in zip(*columns, strict=True)]


def pages_elsewhere(store: Store, entry: Entry) -> dict[str, str]:
    """The address of the dataset's lineage in each UI that the settings name, less any password."""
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
    """Every setting with its origin, and without secrets."""
    return diagnostics.setting_values(store.settings)


def services(store: Store) -> list[Service]:
    """Ask each service that the settings name whether it is there."""
    return diagnostics.services(store._backend)
