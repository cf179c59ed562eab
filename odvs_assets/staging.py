"""Carrying a delivery from one op to the next, as Arrow files in the store's cache."""

import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import odvs
from odvs import steps
from odvs.orchestration import Query, Receipt, UserCode, lasting_uri, lineage
from odvs_assets.loads.guards import LossGuard
from odvs_assets.loads.ledger import SuspectFiles

_KEPT_SECONDS = 24 * 60 * 60


@dataclass(frozen=True)
class LoadRequest:
    """What a run was asked for. Nothing else outlasts the run: another one plans afresh."""

    dataset: str
    # For a dataset without partitions, the version to make.
    partition: str | None = None
    # A source to read in place of the declared one.
    source: str | None = None
    # The URIs of the only files to take in, besides those whose rows the run replaces.
    files: Sequence[str] | None = None
    force: bool = False
    # Options that override the declared ones.
    options: Mapping[str, Any] = field(default_factory=dict)
    # Whether a `source` with other rows than its version is refused, and not made the next one.
    exact_version: bool = False


@dataclass(frozen=True)
class Staged:
    """What the ops pass on: a run's plan, and the name of the folder that holds its rows."""

    dataset: str
    source: str | Query
    options: dict[str, Any]
    request: LoadRequest = LoadRequest("")
    run_id: str = ""
    partition: str | None = None
    # The head of main when the plan was made, and the snapshot that had the partition's rows.
    head: int | None = None
    base: int | None = None
    # In place of a source: the snapshot to report, since there is nothing to load.
    existing: int | None = None
    # The loaded files whose rows stay without being read.
    kept: Receipt = field(default_factory=Receipt)
    suspect_files: SuspectFiles | None = None
    guards: tuple[LossGuard, ...] = ()
    # The steps after `ingest` that the rows have been through.
    done: tuple[str, ...] = ()
    folder: str = ""

    @property
    def lasting_source(self) -> str:
        """The source as a commit remembers it. A query has none."""
        return (lasting_uri(self.source) or "") if isinstance(self.source, str) else ""

    @property
    def stamps(self) -> Mapping[str, str]:
        """The stamp of each listed file that is read, by its URI."""
        return self.suspect_files.read if self.suspect_files else {}

    def job(self, store: odvs.Store, run_id: str, code: UserCode | None = None) -> steps.Job:
        """Make the ingest job that carries out this plan, with the declaration's `code`."""
        options: dict[str, Any] = {**self.options, "run_id": run_id}
        job = store.dataset(self.dataset).job(self.source, **options)
        return code.attach(job) if code else job


def stage(store: odvs.Store, staged: Staged, batch: steps.Batch) -> Staged:
    """Save an op's rows in a new staging folder, and return the plan that names it."""
    folder = _root(store) / uuid.uuid4().hex
    try:
        batch.save(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return replace(staged, folder=folder.name)


@contextmanager
def staged_rows(
    store: odvs.Store,
    staged: Staged,
    run_id: str,
    run: lineage.Run | None = None,
    code: UserCode | None = None,
) -> Iterator[tuple[steps.Job, steps.Batch]]:
    """Yield a plan's ingest job and its staged rows, and remove their files afterwards.

    Rows that are missing or out of date are made again from the source.
    """
    folder = _root(store) / staged.folder
    try:
        job = staged.job(store, run_id, code)
        batch = None
        # Rows on Spark are out of reach of an op that has a process of its own.
        with suppress(odvs.NotFoundError):
            batch = steps.Batch.load(folder) if staged.folder and folder.is_dir() else None
        # A new plan has no files, and an op that is retried has lost them. They are out of date
        # when another writer has changed the dataset's types or rules.
        if batch is None or batch.basis != job.basis:
            batch = steps.ingest(job, run)
            for name in staged.done:
                batch = getattr(steps, name)(job, batch, run)
        yield job, batch
    finally:
        discard(store, staged)


def discard(store: odvs.Store, staged: Staged) -> None:
    """Remove a plan's staging folder, if it has one."""
    if staged.folder:
        shutil.rmtree(_root(store) / staged.folder, ignore_errors=True)


def remove_old_staging(store: odvs.Store) -> None:
    """Remove the staging folders that are over a day old, which killed runs have left."""
    for folder in _root(store).glob("*"):
        # Its own run may remove it at any moment.
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


def _root(store: odvs.Store) -> Path:
    """Return the folder that holds the staging folders."""
    return store.settings.home / "cache" / "staging"
