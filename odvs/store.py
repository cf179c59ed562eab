"""`odvs.open` and the `Store` that it returns, which has a method for each command."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from odvs.backend import Backend
from odvs.errors import storage_errors
from odvs.pins.lock_file import lock_path
from odvs.read_log import ReadKind, ReadLog, read_events
from odvs.results import ResultList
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
    from odvs.ingest.slices import Scope
    from odvs.ingest_options import ReadKeywords
    from odvs.lineage.history import LineageSent
    from odvs.maintenance.results import Collected, Compacted, Repaired, Verified
    from odvs.pins.pin import Pinned
    from odvs.pins.sync import Synced
    from odvs.pipelines import Pipelines
    from odvs.provenance import Benchmark
    from odvs.remotes.results import PullOptions, Remote, Transfer
    from odvs.sql.result import QueryResult
    from odvs.sql.statements.commit import StatementResult
    from odvs.tables import Tables
    from odvs.versions.blame.api import KeyBlame
    from odvs.versions.blame.results import Blame
    from odvs.versions.changes.api import Changes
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
    """Open the store that the environment or `.env` describes, by default the one in `~/.odvs`.

    Any setting can be overridden here: `home` is `ODVS_HOME`, and `memory_limit="2GB"` is
    `ODVS_MEMORY_LIMIT`. An unknown or invalid one raises InputError. `progress` shows progress
    bars, but only at a terminal.

    With a `lock` file, a dataset's bare name means the snapshot that the file pins, in calls such
    as `read`, `export` and `sql`. Commits and diffs ignore the file.
    """
    return Store(Backend(load_settings(home=home, **settings), progress), lock)


class Store:
    """A set of datasets, with methods to commit, read, compare, merge and share them.

    Get one from `odvs.open`. Many methods take a revision, which names one commit. `"orders"` is
    the head of `main`. After an @ may come a version, branch, snapshot id or time, as in
    `"orders@v1"`, `"orders@fixes~1"` or `"orders@2024-03-01"`.

    Every error is an OdvsError: NotFoundError for an unknown dataset or revision, InputError for
    other bad input, RejectedError if a rule refuses a commit, and StorageError if storage fails.
    """

    def __init__(self, backend: Backend, lock: Location | None = None) -> None:
        self._backend = backend
        self._lock = None if lock is None else lock_path(lock)

    def __repr__(self) -> str:
        return f"<Store {self._backend.home}>"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle where the store is and what it has read. The receiver brings its own secrets."""
        return type(self), (self._backend, self._lock), self._backend.read_log

    def __setstate__(self, read_log: ReadLog) -> None:
        self._backend.read_log = read_log

    @property
    def settings(self) -> Settings:
        """The settings that this store was opened with."""
        return self._backend.settings

    @cached_property
    def table(self) -> Tables:
        """The calls of `odvs table`, which create, list, alter, rename and drop datasets."""
        from odvs.tables import Tables

        return Tables(self._backend, self._lock)

    @cached_property
    def registry(self) -> Catalog:
        """The data catalog, where people describe, tag and search for datasets."""
        from odvs.catalog import Catalog

        return Catalog(self._backend)

    @cached_property
    def pipelines(self) -> Pipelines:
        """The saved pipelines, which build datasets from other datasets."""
        from odvs.pipelines import Pipelines

        return Pipelines(self._backend)

    def dataset(self, name: str) -> Dataset:
        """Return the dataset of this name, to commit frames or ingest files to it.

        The dataset need not exist yet: its first commit creates it.
        """
        from odvs.dataset import Dataset

        return Dataset(self._backend, name)

    @storage_errors()
    def datasets(self) -> list[str]:
        """List the stored names, such as `cafe_sales`, of the datasets in the store's namespace."""
        return self._backend.catalog.names()

    def ingest(
        self,
        source: Location,
        dataset: str,
        *,
        force: bool = False,
        **options: Unpack[IngestOptions],
    ) -> CommitResult:
        """Read a file, folder, glob or URL, clean and validate its rows, and commit them.

        This is short for `store.dataset(dataset).ingest(source, ...)`. See `Dataset.ingest` for the
        options.
        """
        return self.dataset(dataset).ingest(source, force=force, **options)

    @storage_errors()
    def read(
        self, revision: str, *, columns: Sequence[str] | None = None, window: Scope | None = None
    ) -> Version:
        """Open a revision for reading, or only its `columns`, or only its rows in a `window`.

        The result stays on that commit, whatever is committed later. No row is read until you call
        one of its methods, such as `to_pandas`.
        """
        snapshot = resolve_for_reading(self._backend.catalog, self._pinned_revision(revision))
        from odvs.versions.read import Version

        return Version(self._backend, snapshot, columns, read_events({revision: snapshot}), window)

    @storage_errors()
    def export(
        self,
        revision: str,
        output: Location,
        *,
        row_hash: bool = False,
        spreadsheet_safe: bool = False,
    ) -> Exported:
        """Write a revision's rows to a .csv, .jsonl, .parquet or .xlsx file, as its suffix says.

        The output `"-"` is CSV on standard output. `row_hash` adds each row's SHA-256 as the column
        `_odvs_row_hash`. `spreadsheet_safe` puts an apostrophe before CSV text that a spreadsheet
        would run as a formula.
        """
        from odvs.versions.export import export
        from odvs.versions.exported_files import remember_export
        from odvs.versions.user_files import file_path

        pinned = self._pinned_revision(revision)
        # The head is looked up before the export, so that a commit in between counts as unread.
        reads = read_events({revision: resolve(self._backend.catalog, pinned)})
        exported = export(self._backend, pinned, output, row_hash, spreadsheet_safe)
        # For a file that is ingested later, the export counts as a full read. For a frame it counts
        # only as a partial one, since it may be just a backup, and the frame may be older.
        for kind in (ReadKind.EXPORTED, ReadKind.READ_IN_PART):
            self._backend.read_log.add(reads, kind)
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
        """Query datasets at any revision with SQL, as in `SELECT * FROM "orders@v1"`.

        DuckDB runs the query, unless `engine` is `"spark"`. `parameters` has the values of its
        placeholders, which are written `$name`, or `:name` on Spark. The result stays on the
        commits that the revisions name now, but keeps no rows: each use runs the query again.

        On DuckDB it only reads, and raises ReadOnlyError for a statement that `execute` takes. On
        Spark it may be a script, in which each statement that changes a dataset is a commit.
        """
        from odvs.sql.run import run_sql

        result = run_sql(self._backend, query, parameters or {}, engine, self._lock)
        return result.seen_by(self._backend.read_log)

    @storage_errors()
    def execute(
        self,
        statement: str,
        *,
        parameters: Mapping[str, object] | None = None,
        branch: str | None = None,
        **options: Unpack[TransactionOptions],
    ) -> StatementResult:
        """Change a dataset's rows with UPDATE, DELETE, INSERT or MERGE, in DuckDB's SQL.

        Several statements on one dataset are one commit. They may read any revision, and change
        `branch` or the one named, as in `"orders@fixes"`. If the branch moves meanwhile, they are
        evaluated again. The result of a `dry_run` has the `diff`.

        Raises InputError if a value does not fit its column exactly, and RejectedError if the rows
        break the key, the contract or a constraint.
        """
        from odvs.sql.statements.api import execute

        return execute(self._backend, statement, parameters or {}, branch, self._lock, options)

    def spark(self) -> SparkSession:
        """Return a Spark session whose tables are this store's datasets, starting Spark if need be.

        The session does not understand revisions, and its writes bypass the datasets' keys and
        contracts. To change a dataset, pass a DataFrame to `Dataset.commit`.
        """
        from odvs.engines.spark.session import spark_session

        session = spark_session(self.settings)
        # Spark needs the namespace to create tables in. A named catalog has its namespaces already.
        if self.settings.catalog_name is None:
            self._backend.catalog.namespace().create()
        return session

    def spark_jars(self, folder: Location) -> list[Path]:
        """Download the jars that Spark needs into a folder, and return their paths.

        Jars that are there already and undamaged are kept. Name the folder in `ODVS_SPARK_JARS` to
        have Spark use them.
        """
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
        """Write a revision as a Hugging Face dataset repository, to a folder, the Hub or both.

        The repository has a dataset card, and Parquet files of about `shard_size` each. `output` is
        the folder, and `to` is where to upload it, as `hf_hub://owner/name`. A new repository is
        private unless `public` is set. `license` overrides the licence in the registry.
        """
        pinned = self._pinned_revision(revision)
        from odvs.catalog.hub.repository import publish

        return publish(self._backend, pinned, output, to, license, public, shard_size)

    @storage_errors()
    def log(self, revision: str, *, limit: int | None = None) -> list[LogEntry]:
        """List a revision's commit and those before it, newest first, and at most `limit` in all.

        At a merge, the log follows the branch that was merged into.
        """
        from odvs.versions import log

        return ResultList(log.log(self._backend, self._pinned_revision(revision), limit))

    @storage_errors()
    def info(self, revision: str) -> Info:
        """Describe a revision: its commit, row count, columns, files, configuration and sources."""
        from odvs.versions import log

        return log.info(self._backend, self._pinned_revision(revision))

    @storage_errors()
    def diff(
        self,
        old: Location | None = None,
        new: Location | None = None,
        *,
        key: Sequence[str] | None = None,
        output: Location | None = None,
        engine: str | None = None,
        stats: bool = False,
    ) -> Diff:
        """Compare two revisions or files, and return the rows, cells and columns that differ.

        Rows are paired by `key`, or else by the dataset's key, and their order is ignored. With no
        key at all, an edited row counts as one removed and one added. `output` is a file in which
        to save the difference as a patch, for `apply`. `engine` is `"local"` or `"spark"`.
        With `stats`, the result's `stats` says how each column has drifted.

        Given only `"DATASET@A...B"`, it compares B with the merge base of A and B.

        Given only a working copy, it shows that file's edits since the checkout. Given nothing, it
        takes the only working copy, or the only one with edits.
        """
        from odvs.versions.diff.compare import diff, diff_range
        from odvs.versions.diff.operands import is_range

        if new is None and is_range(old):
            return diff_range(self._backend, old, key, output, engine, stats)
        if old is None or new is None:
            from odvs.versions.working_copy.status import diff_edits

            return diff_edits(self._backend, old or new, key, output, stats)
        return diff(self._backend, old, new, key, output, engine, stats)

    @storage_errors()
    def changes(self, old: str | None, new: str, *, net: bool = False) -> Changes:
        """Open the feed of the rows that were inserted, deleted and updated from `old` to `new`.

        It goes commit by commit, or with `net` gives only the outcome. `old=None` starts from no
        rows. To follow a dataset, start each feed at the `snapshot_id` of the one before.
        """
        from odvs.versions.changes.api import changes

        return changes(self._backend, old, new, net)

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
        """Merge the changes in a patch file, as written by `diff`, into a dataset and commit them.

        They go to `branch`, or the one in `DATASET@BRANCH`, or else `main`. Dropping, renaming or
        retyping a column needs `allow_breaking`, unless the patch was made between two commits of
        one dataset.

        Raises ConflictError where the dataset has neither the patch's old value nor its new one.
        The other options are those of `merge`.
        """
        from odvs.versions.patch.apply import apply

        return apply(self._backend, dataset, patch, branch, allow_breaking, options)

    @storage_errors()
    def blame(
        self, revision: str, *, key: Any = None, output: Location | None = None
    ) -> Blame | KeyBlame:
        """Find the commit that last changed each row of a revision.

        The result is a `Blame`, whose rows can also be written to the file `output`. To trace one
        row instead, give its `key`, such as `7`, `(7, "north")` or `{"id": 7}`. The result is then
        a `KeyBlame`, with the last change of each cell and the row's history.
        """
        from odvs.versions.blame.api import blame

        return blame(self._backend, revision, key, output)

    @storage_errors()
    def checkout(
        self, revision: Location, output: Location | None = None, *, force: bool = False
    ) -> CheckedOut:
        """Write a revision to a file and track it as a working copy, for you to edit and `commit`.

        The file is `output`, a .csv, .jsonl, .parquet or .xlsx file, by default `DATASET.csv`. Pass
        a tracked file as `revision` to bring it up to date with its branch. Only `force` overwrites
        uncommitted edits or a file that is not tracked.
        """
        from odvs.versions.working_copy.checkout import checkout

        return checkout(self._backend, revision, output, force)

    @storage_errors()
    def forget(self, file: Location) -> None:
        """Stop tracking a working copy. The file itself stays as it is."""
        from odvs.versions.working_copy.checkout import forget

        forget(file)

    @storage_errors()
    def status(self) -> list[FileStatus]:
        """List the working copies, with whether each is edited and how many commits it is behind.

        They are those in the nearest `.odvs-checkouts.json`, in or above the working folder.
        """
        from odvs.versions.working_copy.status import status

        return ResultList(status(self._backend))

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
        """Commit the edits in a working copy. To commit a frame, use `Dataset.commit` instead.

        The file may be left out if only one is tracked, or only one has edits. The commit goes to
        the branch that was checked out, or to `branch`, which may be new. `allow_breaking` lets it
        drop, rename or retype columns, and `allow_shrink` lets it empty or halve the dataset.

        If others have committed since the checkout, the edits are merged with theirs and the file
        is rewritten with the result. That may raise ConflictError, in which "ours" is the branch
        and "theirs" is the file. The other options are those of `merge`.
        """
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
        """Create or delete the branch `name` and return it, or without a name list the branches.

        A new branch starts at the revision `start`, by default the head of `main`. `delete` needs
        `force` if no other branch or version leads to the branch's commits.
        """
        from odvs.versions import refs

        return refs.branch(self._backend, dataset, name, start, delete, force)

    @storage_errors()
    def tag(
        self, revision: str, name: str | None = None, *, delete: bool = False, force: bool = False
    ) -> Ref | list[Ref]:
        """Give a revision the version name `name` and return it, or without a name list versions.

        With `delete`, it removes the version `DATASET@VERSION`, or `name` of that dataset. This
        needs `force` if no other name leads to its commits. A version's name can never be moved or
        used again, even after it is deleted.
        """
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
        """Merge a revision, such as `"orders@fixes"`, into the branch `into`.

        What each side has changed since their common ancestor is combined, cell by cell if there is
        a key. `key` pairs the rows for this merge alone. `base` is a revision that stands in for an
        ancestor that has expired. `fast_forward=False` makes a merge commit even if the branch has
        no commits of its own. `version`, `message` and `author` describe the commit, and `dry_run`
        shows the result without committing it.

        If both sides changed one thing differently, it commits nothing and raises ConflictError,
        whose `conflicts` table is also written to the file `conflicts` if you name one. Merge again
        with the filled-in table or file, or a mapping from conflict id to answer, as `resolutions`.
        `prefer` settles all the rest: `"ours"` is `into`, and `"theirs"` is the revision.
        """
        from odvs.versions.merge.api import merge

        return merge(self._backend, revision, into, fast_forward, options, base)

    @storage_errors()
    def revert(
        self, revision: str, *, branch: str | None = None, **options: Unpack[MergeOptions]
    ) -> MergeResult:
        """Take back the changes of one commit and keep those of later ones, as a new commit.

        The commit goes to `branch`, or the branch that the revision names, or else `main`. Raises
        ConflictError if a later commit changed the same thing. The other options are those of
        `merge`.
        """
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
        """Return a branch to an earlier revision's rows, columns and rules, as a new commit.

        The branch is `branch`, or the one that the revision names, or else `main`. If others have
        committed since this store read the branch, it raises RejectedError unless `force` is set.
        """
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
        """Take back a branch's last commit, merge or pull, as a new commit.

        Call it again to go further back, or `redo` to go forward. `branch` is by default the one in
        `DATASET@BRANCH`, or else `main`. `force` is as for `restore`. Raises InputError if there is
        nothing to undo.
        """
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
        """Bring back what the last `undo` took back, as a new commit.

        The arguments are those of `undo`. Raises InputError if nothing was undone, or if another
        commit has followed the undo.
        """
        from odvs.versions.restore import undo_or_redo

        return undo_or_redo(self._backend, dataset, "redo", branch, force, options)

    @storage_errors()
    def send_lineage(self, dataset: str) -> LineageSent:
        """Send the OpenLineage events of all of a dataset's commits, on any branch, oldest first.

        Use it to fill a new lineage server, or one that missed events. Raises InputError if no
        server is configured, and StorageError if it does not take the events.
        """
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
        """Measure the size and speed of the compression codecs on `sample_n` rows of a source.

        The source is read with the configuration of `dataset`, if one is named, and with the read
        options of `Dataset.ingest`. `codecs` are by default zstd, snappy, gzip and none.
        `full_pipeline` also times each step of an ingest, in a temporary store. No dataset changes.
        """
        from odvs.ingest.benchmark_command import benchmark_source

        return benchmark_source(
            self._backend, source, dataset, codecs, sample_n, full_pipeline, options
        )

    @storage_errors()
    def verify(self, revision: str) -> Verified:
        """Check a revision's files against their recorded hashes, and compute its fingerprint.

        If any file is missing or damaged, it raises UpkeepError, whose `report` names them.
        """
        from odvs.maintenance.verify import verify

        return verify(
            self._backend, resolve(self._backend.catalog, self._pinned_revision(revision))
        )

    @storage_errors()
    def compact(self, dataset: str) -> Compacted:
        """Rewrite the head of `main`, or of `DATASET@BRANCH`, into fewer files that read faster.

        This is a new commit with the same rows in the same order, and none is made if there is
        nothing to gain. No space is freed, since earlier commits still need the old files.
        """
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
        """Delete the commits and files that nothing needs, in one dataset or in the whole store.

        The whole history of every branch, version and pin stays, unless `keep_unnamed` says how
        long to keep commits without a name, such as `"30d"`. The dataset remembers that. `dry_run`
        lists what would go, and changes nothing.

        A commit first expires, and a call at least 24 hours later deletes it. `now` skips that
        wait, which may fail a reader of the commit, and is refused on a REST catalog. If part of
        the whole store's work fails, the rest is done and UpkeepError is raised.
        """
        from odvs.maintenance.gc import gc

        return gc(self._backend, dataset, dry_run, keep_unnamed, now)

    @storage_errors()
    def pin(
        self, *revisions: str, lock: Location | None = None, remote: str | None = None
    ) -> Pinned:
        """Record revisions in a lock file, and keep `gc` from deleting their snapshots.

        The file is `lock`, or the one that the store was opened with, or else `odvs.lock`. It pins
        one revision of each dataset, which `odvs.open(lock=...)` then reads by the dataset's name.
        `remote` names the remote from which `sync` can fetch them.
        """
        from odvs.pins.pin import pin

        return pin(self._backend, revisions, self._lock_path(lock), remote)

    @storage_errors()
    def sync(self, *, lock: Location | None = None, remote: str | None = None) -> Synced:
        """Fetch the pinned snapshots that this store lacks, and verify all that the lock file pins.

        The file is chosen as for `pin`, and `remote` overrides the remotes that it names. Raises
        StorageError if a snapshot is damaged or has another fingerprint than the file records.
        """
        from odvs.pins.sync import sync

        return sync(self._backend, self._lock_path(lock), remote)

    @storage_errors()
    def unpin(
        self, *datasets: str, lock: Location | None = None, hold: str | None = None
    ) -> Pinned:
        """Remove datasets from the lock file, and release the holds that keep their pins from `gc`.

        Without `datasets`, it removes all of them. The file is chosen as for `pin`. With `hold`, it
        releases only the dataset's hold of that name, whichever lock file placed it, and changes no
        file.
        """
        from odvs.pins.pin import unpin

        return unpin(self._backend, datasets, self._lock_path(lock), hold)

    @storage_errors()
    def remote_add(self, name: str, uri: Location) -> Remote:
        """Add a remote, which is a folder or `s3://BUCKET/PREFIX` to push to and pull from.

        The folder or bucket need not exist yet: the first push creates it.
        """
        from odvs.remotes.config import add_remote

        return add_remote(self._backend, name, uri)

    @storage_errors()
    def remote_list(self) -> list[Remote]:
        """List the store's remotes with their URIs, in the order of their names."""
        from odvs.remotes.config import list_remotes

        return ResultList(list_remotes(self._backend))

    @storage_errors()
    def remote_remove(self, name: str) -> Remote:
        """Forget a remote and its `REMOTE/BRANCH` names, and return it.

        The versions that were fetched from it stay, and so do the remote's own files.
        """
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
        """Download a dataset's new commits and versions from a remote, and move no local branch.

        The remote's branches can then be read as `DATASET@REMOTE/BRANCH`. `remote` is by default
        `origin`, or the only one. `dry_run` reports what is new without downloading it.

        A branch or version name that clashes between the two sides raises RejectedError. List it in
        `skip` to let each side keep its own, which the dataset remembers.
        """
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
        """Fetch a dataset from a remote, and bring the local branches up to date with it.

        The first pull clones the dataset. Later ones fast-forward the branches that are behind, and
        merge `main` if it has diverged. With `branch`, only that branch is created, moved or
        merged. `remote` and `skip` are as for `fetch`.

        The other options are for the merge, as in `merge`. If it raises ConflictError, what was
        fetched stays.
        """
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
        allow_large_change: bool = False,
    ) -> Transfer:
        """Upload a dataset's branches, versions and pinned snapshots to a remote that lacks them.

        With `branch`, it sends only that branch and the versions on it. `delete` lists branches or
        versions that you have deleted here, to delete there too. `remote` and `skip` are as for
        `fetch`. `allow_large_change` accepts commits that exceed the bounds of the contract there.

        If a branch has diverged from the remote's, it pushes nothing and raises RejectedError. Pull
        first, and then push again.
        """
        from odvs.remotes.push import push

        return push(self._backend, dataset, remote, branch, skip, delete, allow_large_change)

    @storage_errors()
    def repair(self) -> Repaired:
        """Make the store usable after its home was moved or copied, or after files were lost.

        A missing file of commit metadata or row order is marked as lost, so that its dataset takes
        commits again. No row or version changes. If one dataset cannot be repaired, the others
        still are, and UpkeepError is raised.
        """
        from odvs.maintenance.repair import repair

        return repair(self._backend)

    def _lock_path(self, lock: Location | None) -> Path:
        """Choose the lock file: the given one, or the store's own, or else `odvs.lock`."""
        return lock_path(self._lock if lock is None else lock)

    def _pinned_revision(self, revision: str) -> str:
        """Turn a dataset's bare name into its pinned revision, if the store has a lock file."""
        if self._lock is None:
            return revision
        from odvs.pins.pin import pinned_revision

        return pinned_revision(self._backend.catalog, self._lock, revision)
