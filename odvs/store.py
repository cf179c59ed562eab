"""The way in: a store of datasets."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from odvs.backend import Backend
from odvs.errors import storage_errors
from odvs.pins.lock_file import lock_path
from odvs.read_log import ReadKind, read_events
from odvs.settings import Settings, load_settings
from odvs.versions.revisions import resolve, resolve_for_reading

# Each method imports its operation, so that a command loads only the ones that it uses.
if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from odvs.catalog import Catalog
    from odvs.catalog.hub.repository import Published
    from odvs.commit.results import CommitResult
    from odvs.commit.transaction import TransactionOptions
    from odvs.dataset import Dataset
    from odvs.ingest.request import IngestOptions
    from odvs.ingest_options import ReadKeywords
    from odvs.lineage.history import LineageSent
    from odvs.maintenance.results import Collected, Compacted, Repaired, Verified
    from odvs.pins.pin import Pinned
    from odvs.pins.sync import Synced
    from odvs.pipelines import Pipelines
    from odvs.provenance import Benchmark
    from odvs.remotes.results import PullOptions, Remote, Transfer
    from odvs.sql.result import QueryResult
    from odvs.tables import Tables
    from odvs.versions.blame.api import KeyBlame
    from odvs.versions.blame.results import Blame
    from odvs.versions.diff.result import Diff
    from odvs.versions.export import Exported
    from odvs.versions.log import Info, LogEntry
    from odvs.versions.merge.driver import MergeOptions
    from odvs.versions.read import Version
    from odvs.versions.refs import Ref
    from odvs.versions.results import MergeResult
    from odvs.versions.working_copy.checkout import CheckedOut
    from odvs.versions.working_copy.commit import Committed
    from odvs.versions.working_copy.status import FileStatus

Location = str | os.PathLike[str]


def open(
    home: Location | None = None,
    *,
    progress: bool = True,
    lock: Location | None = None,
    **settings: Any,
) -> Store:
    """Open the store that the environment or `.env` describes.

    `home` and the keywords override settings: `memory_limit="2GB"` is `ODVS_MEMORY_LIMIT`.
    Progress bars appear only at a terminal.
    With `lock`, a dataset's name alone reads the snapshot that this file pins.
    """
    return Store(Backend(load_settings(home=home, **settings), progress), lock)


class Store:
    """Made by `odvs.open`. A revision is `DATASET` or `DATASET@X`."""

    def __init__(self, backend: Backend, lock: Location | None = None) -> None:
        self._backend = backend
        self._lock = None if lock is None else lock_path(lock)

    def __repr__(self) -> str:
        return f"<Store {self.settings.home}>"

    @property
    def settings(self) -> Settings:
        return self._backend.settings

    @cached_property
    def table(self) -> Tables:
        from odvs.tables import Tables

        return Tables(self._backend, self._lock)

    @cached_property
    def registry(self) -> Catalog:
        from odvs.catalog import Catalog

        return Catalog(self._backend)

    @cached_property
    def pipelines(self) -> Pipelines:
        from odvs.pipelines import Pipelines

        return Pipelines(self._backend)

    def dataset(self, name: str) -> Dataset:
        """The dataset of that name. Its first commit creates it."""
        from odvs.dataset import Dataset

        return Dataset(self._backend, name)

    @storage_errors()
    def datasets(self) -> list[str]:
        """The stored name of every dataset."""
        return self._backend.catalog.names()

    def ingest(
        self,
        source: Location,
        dataset: str,
        *,
        force: bool = False,
        **options: Unpack[IngestOptions],
    ) -> CommitResult:
        """Run a file or glob through the pipeline and commit it."""
        return self.dataset(dataset).ingest(source, force=force, **options)

    @storage_errors()
    def read(self, revision: str, *, columns: Sequence[str] | None = None) -> Version:
        """Fix the revision now. Its rows are read when asked for."""
        snapshot = resolve_for_reading(self._backend.catalog, self._pinned(revision))
        from odvs.versions.read import Version

        return Version(self._backend, snapshot, columns, read_events({revision: snapshot}))

    @storage_errors()
    def export(
        self,
        revision: str,
        output: Location,
        *,
        row_hash: bool = False,
        spreadsheet_safe: bool = False,
    ) -> Exported:
        """Write a revision as .csv, .jsonl, .parquet or .xlsx; `-` is CSV on standard output."""
        from odvs.versions.export import export
        from odvs.versions.exported_files import remember_export
        from odvs.versions.user_files import file_path

        pinned = self._pinned(revision)
        # Looked up first, so that a commit in between counts as unseen.
        reads = read_events({revision: resolve(self._backend.catalog, pinned)})
        exported = export(self._backend, pinned, output, row_hash, spreadsheet_safe)
        # It vouches for a file, but may be a mere backup beside an older frame.
        for how in (ReadKind.EXPORTED, ReadKind.READ_IN_PART):
            self._backend.read_log.add(reads, how)
        if exported.output != "-":
            remember_export(self._backend, file_path(output), reads[0])
        return exported

    @storage_errors()
    def sql(
        self,
        query: str,
        *,
        parameters: Mapping[str, object] | None = None,
        engine: str | None = None,
    ) -> QueryResult:
        """Query datasets at any revision, as in `FROM "orders@v1"`. The revisions are fixed now."""
        from odvs.sql.run import run_sql

        result = run_sql(self._backend, query, parameters or {}, engine, self._lock)
        return result.seen_by(self._backend.read_log)

    def spark(self) -> SparkSession:
        """A session whose tables are this store's datasets. The first one starts Spark."""
        from odvs.engines.spark.session import spark_session

        session = spark_session(self.settings)
        # For the tables that it may create. A team's catalog has its namespaces already.
        if self.settings.catalog_name is None:
            self._backend.catalog.namespace().create()
        return session

    def spark_jars(self, folder: Location) -> list[Path]:
        """Fetch the jars that Spark needs into a folder, for ODVS_SPARK_JARS."""
        from odvs.engines.spark.jars import fetch_jars

        return fetch_jars(self.settings, Path(folder).expanduser().absolute())

    @storage_errors()
    def publish(
        self,
        revision: str,
        output: Location | None = None,
        *,
        to: str | None = None,
        license: str | None = None,
        public: bool = False,
        shard_size: int | str = "500MB",
    ) -> Published:
        """Build a revision's Hub repository in `output`, and upload it `to` hf_hub://owner/name."""
        pinned = self._pinned(revision)
        from odvs.catalog.hub.repository import publish

        return publish(self._backend, pinned, output, to, license, public, shard_size)

    @storage_errors()
    def log(self, revision: str, *, limit: int | None = None) -> list[LogEntry]:
        """The revision and the commits before it, newest first."""
        from odvs.versions import log

        return log.log(self._backend, self._pinned(revision), limit)

    @storage_errors()
    def info(self, revision: str) -> Info:
        from odvs.versions import log

        return log.info(self._backend, self._pinned(revision))

    @storage_errors()
    def diff(
        self,
        old: Location | None = None,
        new: Location | None = None,
        *,
        key: Sequence[str] | None = None,
        output: Location | None = None,
        engine: str | None = None,
    ) -> Diff:
        """Compare two revisions or files, or show a tracked file's edits. `output` is a patch."""
        if old is None or new is None:
            from odvs.versions.working_copy.status import diff_edits

            return diff_edits(self._backend, old or new, key, output)
        from odvs.versions.diff.compare import diff

        return diff(self._backend, old, new, key, output, engine)

    @storage_errors()
    def apply(
        self,
        dataset: str,
        patch: Location,
        *,
        branch: str | None = None,
        allow_breaking: bool = False,
        **options: Unpack[MergeOptions],
    ) -> MergeResult:
        """Commit a patch's changes, if the old values are there. Raises ConflictError."""
        from odvs.versions.patch.apply import apply

        return apply(self._backend, dataset, patch, branch, allow_breaking, options)

    @storage_errors()
    def blame(
        self, revision: str, *, key: Any = None, output: Location | None = None
    ) -> Blame | KeyBlame:
        """The last change of each row, or of each cell of one key, with that key's history."""
        from odvs.versions.blame.api import blame

        return blame(self._backend, revision, key, output)

    @storage_errors()
    def checkout(
        self, revision: Location, output: Location | None = None, *, force: bool = False
    ) -> CheckedOut:
        """Write a revision to a file and track it, or bring a tracked file up to date."""
        from odvs.versions.working_copy.checkout import checkout

        return checkout(self._backend, revision, output, force)

    @storage_errors()
    def forget(self, file: Location) -> None:
        """Stop tracking a file. It stays as it is."""
        from odvs.versions.working_copy.checkout import forget

        forget(file)

    @storage_errors()
    def status(self) -> list[FileStatus]:
        """The tracked files of the working folder."""
        from odvs.versions.working_copy.status import status

        return status(self._backend)

    @storage_errors()
    def commit(
        self,
        file: Location | None = None,
        *,
        branch: str | None = None,
        allow_breaking: bool = False,
        allow_shrink: bool = False,
        **options: Unpack[MergeOptions],
    ) -> Committed:
        """Store a tracked file's edits, merged with any later commits. Raises ConflictError."""
        from odvs.versions.working_copy.commit import commit

        return commit(self._backend, file, branch, allow_breaking, allow_shrink, options)

    @storage_errors()
    def branch(
        self,
        dataset: str,
        name: str | None = None,
        *,
        start: str | None = None,
        delete: bool = False,
        force: bool = False,
    ) -> Ref | list[Ref]:
        """Make a branch at `start`, or delete it. Without a name, list the branches."""
        from odvs.versions import refs

        return refs.branch(self._backend, dataset, name, start, delete, force)

    @storage_errors()
    def tag(
        self, revision: str, name: str | None = None, *, delete: bool = False, force: bool = False
    ) -> Ref | list[Ref]:
        """Name a revision as a version, or delete one. Without a name, list the versions."""
        from odvs.versions import refs

        return refs.tag(self._backend, revision, name, delete, force)

    @storage_errors()
    def merge(
        self,
        revision: str,
        *,
        into: str = "main",
        fast_forward: bool = True,
        base: str | None = None,
        **options: Unpack[MergeOptions],
    ) -> MergeResult:
        """Bring a branch's changes into another. Raises ConflictError."""
        from odvs.versions.merge.api import merge

        return merge(self._backend, revision, into, fast_forward, options, base)

    @storage_errors()
    def revert(
        self, revision: str, *, branch: str | None = None, **options: Unpack[MergeOptions]
    ) -> MergeResult:
        """Undo one commit and keep the later ones. Raises ConflictError."""
        from odvs.versions.merge.api import revert

        return revert(self._backend, revision, branch, options)

    @storage_errors()
    def restore(
        self,
        revision: str,
        *,
        branch: str | None = None,
        force: bool = False,
        **options: Unpack[TransactionOptions],
    ) -> MergeResult:
        """Make an earlier version the head again, as a new commit."""
        from odvs.versions.restore import restore

        return restore(self._backend, revision, branch, force, options)

    @storage_errors()
    def undo(
        self,
        dataset: str,
        *,
        branch: str | None = None,
        force: bool = False,
        **options: Unpack[TransactionOptions],
    ) -> MergeResult:
        """Step back one commit, as a new commit."""
        from odvs.versions.restore import undo_or_redo

        return undo_or_redo(self._backend, dataset, "undo", branch, force, options)

    @storage_errors()
    def redo(
        self,
        dataset: str,
        *,
        branch: str | None = None,
        force: bool = False,
        **options: Unpack[TransactionOptions],
    ) -> MergeResult:
        """Step forward again after an undo."""
        from odvs.versions.restore import undo_or_redo

        return undo_or_redo(self._backend, dataset, "redo", branch, force, options)

    @storage_errors()
    def send_lineage(self, dataset: str) -> LineageSent:
        """Send the OpenLineage events of every snapshot of the dataset again."""
        from odvs.lineage.history import send_history

        return send_history(self.settings, self._backend.catalog, dataset, self._backend.progress)

    @storage_errors()
    def benchmark(
        self,
        source: Location,
        *,
        dataset: str | None = None,
        codecs: Sequence[str] | None = None,
        sample_n: int = 100_000,
        full_pipeline: bool = False,
        **options: Unpack[ReadKeywords],
    ) -> Benchmark:
        """Compare the codecs on a source. `full_pipeline` times each step in a scratch store."""
        from odvs.ingest.benchmark_command import benchmark_source

        return benchmark_source(
            self._backend, source, dataset, codecs, sample_n, full_pipeline, options
        )

    @storage_errors()
    def verify(self, revision: str) -> Verified:
        """Check every file of a revision, and compute its fingerprint. Raises UpkeepError."""
        from odvs.maintenance.verify import verify

        return verify(self._backend, resolve(self._backend.catalog, self._pinned(revision)))

    @storage_errors()
    def compact(self, dataset: str) -> Compacted:
        """Rewrite the head of main, or of `DATASET@BRANCH`, into fewer files."""
        from odvs.maintenance.compact import compact

        return compact(self._backend, dataset)

    @storage_errors()
    def gc(
        self,
        dataset: str | None = None,
        *,
        dry_run: bool = False,
        keep_unnamed: str | None = None,
        now: bool = False,
    ) -> Collected:
        """Expire the commits that nothing needs, and delete them a day later, or `now`."""
        from odvs.maintenance.gc import gc

        return gc(self._backend, dataset, dry_run, keep_unnamed, now)

    @storage_errors()
    def pin(
        self, *revisions: str, lock: Location | None = None, remote: str | None = None
    ) -> Pinned:
        """Write revisions to the lock file, and keep them from gc."""
        from odvs.pins.pin import pin

        return pin(self._backend, revisions, self._lock_path(lock), remote)

    @storage_errors()
    def sync(self, *, lock: Location | None = None, remote: str | None = None) -> Synced:
        """Fetch the lock file's snapshots, and prove their fingerprints."""
        from odvs.pins.sync import sync

        return sync(self._backend, self._lock_path(lock), remote)

    @storage_errors()
    def unpin(
        self, *datasets: str, lock: Location | None = None, hold: str | None = None
    ) -> Pinned:
        """Take datasets, or all, out of the lock file. Or release one `hold` of another file."""
        from odvs.pins.pin import unpin

        return unpin(self._backend, datasets, self._lock_path(lock), hold)

    def _lock_path(self, lock: Location | None) -> Path:
        return lock_path(self._lock if lock is None else lock)

    def _pinned(self, revision: str) -> str:
        if self._lock is None:
            return revision
        from odvs.pins.pin import pinned_revision

        return pinned_revision(self._backend.catalog, self._lock, revision)

    @storage_errors()
    def remote_add(self, name: str, uri: Location) -> Remote:
        """Name a folder or `s3://BUCKET/PREFIX`. The first push creates it."""
        from odvs.remotes.config import add_remote

        return add_remote(self._backend, name, uri)

    @storage_errors()
    def remote_list(self) -> list[Remote]:
        from odvs.remotes.config import list_remotes

        return list_remotes(self._backend)

    @storage_errors()
    def remote_remove(self, name: str) -> Remote:
        from odvs.remotes.config import remove_remote

        return remove_remote(self._backend, name)

    @storage_errors()
    def fetch(
        self,
        dataset: str,
        *,
        remote: str | None = None,
        skip: Sequence[str] = (),
        dry_run: bool = False,
    ) -> Transfer:
        """Download new commits and versions. The remote's branches become `REMOTE/BRANCH`."""
        from odvs.remotes.fetch import fetch

        return fetch(self._backend, dataset, remote, skip, dry_run)

    @storage_errors()
    def pull(
        self,
        dataset: str,
        *,
        remote: str | None = None,
        branch: str | None = None,
        skip: Sequence[str] = (),
        **options: Unpack[PullOptions],
    ) -> Transfer:
        """Fetch, and bring the branches up to the remote's. The first pull is a clone."""
        from odvs.remotes.pull import pull

        return pull(self._backend, dataset, remote, branch, skip, options)

    @storage_errors()
    def push(
        self,
        dataset: str,
        *,
        remote: str | None = None,
        branch: str | None = None,
        skip: Sequence[str] = (),
        delete: Sequence[str] = (),
    ) -> Transfer:
        """Send the branches and versions that the remote lacks."""
        from odvs.remotes.push import push

        return push(self._backend, dataset, remote, branch, skip, delete)

    @storage_errors()
    def repair(self) -> Repaired:
        """Make a moved or copied home work, and datasets that have lost ODVS's own files."""
        from odvs.maintenance.repair import repair

        return repair(self._backend)
