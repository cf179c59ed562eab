"""The `Dataset` class, through which frames are committed and files are ingested."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack

from odvs.backend import Backend
from odvs.commit.results import CommitResult
from odvs.commit.transaction import TransactionOptions
from odvs.errors import InputError, RejectedError, storage_errors
from odvs.ingest.job import Job
from odvs.ingest.request import CommitOptions, IngestOptions
from odvs.ingest.run import refusal_reported, run
from odvs.names import table_name
from odvs.read_log import ReadEvent, ReadLog, read_events
from odvs.sql.query import Query
from odvs.sql.result import QueryResult
from odvs.storage.metadata.table import MAIN, Snapshot
from odvs.versions.frame_origins import FrameOrigin, origin_of, with_origin
from odvs.versions.inputs import with_inputs
from odvs.versions.read import Version
from odvs.versions.refs import resolve_within
from odvs.versions.revisions import resolve, unexpired
from odvs.versions.stale_reads import (
    StaleReadError,
    base_as_read,
    refuse_stale_commit,
    remember_commit,
)

if TYPE_CHECKING:
    from odvs.sql.statements.commit import StatementResult


class Dataset:
    """One table with its history, to which you commit frames and ingest files.

    Get one from `Store.dataset`; its first commit creates it. To read, compare or merge its
    versions, use the methods of `Store`.
    """

    def __init__(self, backend: Backend, name: str) -> None:
        self._backend = backend
        self.name = name
        # This call refuses a name that no dataset can have.
        table_name(name)

    @property
    @storage_errors()
    def table(self) -> str:
        """The name under which the dataset is or will be stored: `cafe_sales` for `Cafe Sales`."""
        return self._backend.catalog.stored_name(self.name)

    def __repr__(self) -> str:
        return f"<Dataset {self.name}>"

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._backend, self.name), self._backend.read_log

    def __setstate__(self, read_log: ReadLog) -> None:
        self._backend.read_log = read_log

    def commit(
        self,
        frame: Any,
        *,
        base: Version | str | int | None = None,
        force: bool = False,
        prefer: Literal["ours", "theirs"] | None = None,
        resolutions: Any = None,
        inputs: Sequence[Version | str] = (),
        **options: Unpack[CommitOptions],
    ) -> CommitResult:
        """Commit a frame or a query's result, exactly as given.

        A frame is one of pandas, Polars, Arrow or Spark, a DuckDB relation, a `datasets.Dataset` or
        a list of dicts. A lazy one is evaluated once.

        The rows replace those of `branch`, by default `main`. With `incremental` they are added
        instead, and update the rows that have the same key. `version` gives the commit a permanent
        name, and `dry_run` shows what would change. The dataset remembers `key`, `contract` and the
        rest of its configuration, so give them once. docs/reference/ingest.md has every option.

        `inputs` are the `Version`s or revisions that the frame was made from, for its lineage.

        Raises RejectedError if the rows break the key, the contract or a constraint, or if the
        version name is taken. The same goes if columns are dropped, renamed or retyped without
        `allow_breaking`, or if others have committed since the frame was read.

        To keep the others' work, pass as `base` the `Version` or revision that the frame was made
        from, and only the edits since then are merged. `prefer` and `resolutions` settle a
        ConflictError as in `Store.merge`, where `"theirs"` is the frame. To overwrite their work,
        pass `force`.
        """
        if base is not None:
            return self._commit_edits(frame, base, force, prefer, resolutions, inputs, options)
        with refusal_reported(self._backend, self.name, None, options):
            if prefer is not None or resolutions is not None:
                raise InputError("Without base= nothing is merged, so there is nothing to settle.")
            job = self._frame_job(frame, options, inputs)
            if isinstance(frame, Query):
                self._record_inputs(frame)
        return self._run_job(job, frame, origin_of(frame), force)

    def ingest(
        self,
        source: str | os.PathLike[str],
        *,
        force: bool = False,
        **options: Unpack[IngestOptions],
    ) -> CommitResult:
        """Read a file, folder, glob or URL, clean and validate its rows, and commit them.

        The options and errors are those of `commit`, but nothing is merged. Further options say how
        to read the source, such as `delimiter`, `sheet` and `types`, and the dataset remembers
        those too. `transform=False` turns the cleaning off, and `keep_duplicates` keeps equal rows.
        docs/reference/ingest.md has every option.

        Raises InputError if the source cannot be read. If others have committed since this store
        read the dataset, or since the file was exported or checked out, it raises RejectedError
        unless `force` is set.
        """
        from odvs.versions.exported_files import STALE_EXPORT_REMEDY, advance_export, export_origin
        from odvs.versions.working_copy.ingest import advance_checkout, ingested_copy

        with refusal_reported(self._backend, self.name, source, options), storage_errors():
            job = self.job(source, **options)
            file = ingested_copy(job)
            read = (
                [] if force or not file else [ReadEvent(job.request.branch, file.base(job.backend))]
            )
            exported = None if force or file else export_origin(job)
        if file is None:
            origin = FrameOrigin.of() if exported is None else exported
            remedy = None if exported is None else STALE_EXPORT_REMEDY
            result = self._run_job(job, None, origin, force, remedy)
            advance_export(job, result, force)
            return result
        remedy = (
            f"odvs commit {file.name} merges the file's edits into that work. To overwrite it, run "
            f"odvs checkout {file.name} --forget first."
        )
        return advance_checkout(
            job, file, self._run_job(job, None, FrameOrigin.of(read), force, remedy)
        )

    @storage_errors()
    def update(
        self,
        values: Mapping[str, object],
        where: str,
        *,
        parameters: Mapping[str, object] | None = None,
        branch: str | None = None,
        **options: Unpack[TransactionOptions],
    ) -> "StatementResult":
        """Set columns to these values in the rows for which the SQL condition `where` holds.

        The values are never read as SQL. `parameters` has those of the condition's `$names`, and
        the rest is as in `Store.execute`.
        """
        from odvs.sql.statements.api import update

        return update(self._backend, self.name, values, where, parameters or {}, branch, options)

    @storage_errors()
    def delete(
        self,
        where: str,
        *,
        parameters: Mapping[str, object] | None = None,
        branch: str | None = None,
        **options: Unpack[TransactionOptions],
    ) -> "StatementResult":
        """Delete the rows for which the SQL condition `where` holds, as `Store.execute` would."""
        from odvs.sql.statements.api import delete

        return delete(self._backend, self.name, where, parameters or {}, branch, options)

    def job(self, source: str | os.PathLike[str] | Query, **options: Unpack[IngestOptions]) -> Job:
        """Prepare an ingest of a source or query, to run one step at a time with `odvs.steps`.

        The options are those of `ingest`. As with its `force`, nothing checks whether others have
        committed since the data was read.
        """
        if isinstance(source, Query):
            return self._frame_job(source, options)
        return Job(self._backend, self.name, source, options, frame=False)

    def _frame_job(
        self, frame: Any, options: CommitOptions, inputs: Sequence[Version | str] = ()
    ) -> Job:
        """Prepare the ingest job that commits a frame or a query's result without cleaning it."""
        derived = isinstance(frame, Query | QueryResult)
        source = frame.as_frame(self._backend) if derived else frame
        job = Job(self._backend, self.name, source, options, frame=True)
        if job.frame and inputs:
            job.frame = with_inputs(self._backend, job.frame, inputs)
        return job

    def _run_job(
        self, job: Job, frame: object, origin: FrameOrigin, force: bool, remedy: str | None = None
    ) -> CommitResult:
        """Run a job, and remember its commit as the new starting point of the frame.

        Without `force`, it refuses to undo what others have committed since `origin`. `remedy`
        replaces the usual advice in that error.
        """
        check = partial(refuse_stale_commit, job, origin, remedy=remedy)
        try:
            result = run(job, None if force else check)
        except RejectedError as error:
            if not (force or isinstance(error, StaleReadError) or job.request.partial):
                # Others' commits may be why the schema or a rule refused the rows. If there are
                # any, the error about them is the more useful one.
                check()
            raise
        remember_commit(job, frame, origin, result, force)
        return result

    def _record_inputs(self, query: Query) -> None:
        """Record on a query the commits that its inputs name now.

        If it reads this very dataset, the head may move before its commit lands.
        """
        revisions = [given.revision for given in query.inputs.values()]
        read = {revision: resolve(self._backend.catalog, revision) for revision in revisions}
        with_origin(query, read_events(read))

    def _commit_edits(
        self,
        frame: Any,
        base: Version | str | int,
        force: bool,
        prefer: Literal["ours", "theirs"] | None,
        resolutions: Any,
        inputs: Sequence[Version | str],
        options: CommitOptions,
    ) -> CommitResult:
        """Merge a frame's changes since `base` into the branch, and commit the result."""
        from odvs.versions.merge.frames import commit_edits

        with refusal_reported(self._backend, self.name, None, options), storage_errors():
            if force:
                raise InputError("base= merges and force=True overwrites.", "Pass one of them.")
            if options.get("engine") == "spark":
                raise InputError("The local engine merges a frame.", "Leave out engine.")
            snapshot = self._resolve_base(base, origin_of(frame), options.get("branch") or MAIN)
            # A merge needs the rows in this process, so Spark's override of as_frame is bypassed.
            is_result = isinstance(frame, QueryResult)
            source = QueryResult.as_frame(frame, self._backend) if is_result else frame
            options = {**options, "engine": "local"}
            job = self._frame_job(source, options, inputs)
        with storage_errors():
            return commit_edits(
                job, frame, options, snapshot, {"prefer": prefer, "resolutions": resolutions}
            )

    def _resolve_base(self, base: Version | str | int, origin: FrameOrigin, onto: str) -> Snapshot:
        """Find the snapshot that `base` names, for a merge into the branch `onto`.

        A branch stands for the head that the frame was made from, which may since have moved.
        """
        backend, table = self._backend, self._backend.catalog.load(self.name)
        if isinstance(base, Version):
            return resolve_within(backend, table, f"{base.dataset}@{base.snapshot_id}")
        snapshot = resolve_within(backend, table, str(base))
        named = str(base).rpartition("@")[2]
        if named == "HEAD" or (table.ref(named) is None and backend.catalog.find(str(base))):
            named = MAIN
        if named not in table.branches:
            return snapshot
        read = base_as_read(backend, origin, table.ref(onto) or snapshot, named)
        return unexpired(table, read.id) if read else snapshot
