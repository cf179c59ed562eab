"""One dataset of a store."""

import os
from functools import partial
from typing import Any, Literal, Unpack

from odvs.backend import Backend
from odvs.commit.results import CommitResult
from odvs.errors import InputError, RejectedError, storage_errors
from odvs.ingest.job import Job
from odvs.ingest.request import CommitOptions, IngestOptions
from odvs.ingest.run import refusal_reported, run
from odvs.names import table_name
from odvs.read_log import ReadEvent, read_events
from odvs.sql.query import Query
from odvs.sql.result import QueryResult
from odvs.storage.metadata.table import MAIN, Snapshot
from odvs.versions.frame_origins import FrameOrigin, origin_of, with_origin
from odvs.versions.read import Version
from odvs.versions.refs import resolve_within
from odvs.versions.revisions import resolve, unexpired
from odvs.versions.stale_reads import (
    StaleReadError,
    base_as_read,
    refuse_stale_delivery,
    remember_commit,
)


class Dataset:
    """Made by `Store.dataset`."""

    def __init__(self, backend: Backend, name: str) -> None:
        self._backend = backend
        self.name = name
        # Refuses a name that no dataset can have.
        table_name(name)

    @property
    @storage_errors()
    def table(self) -> str:
        """The name under which it is stored, or will be."""
        return self._backend.catalog.stored_name(self.name)

    def __repr__(self) -> str:
        return f"<Dataset {self.name}>"

    def commit(
        self,
        frame: Any,
        *,
        base: Version | str | int | None = None,
        force: bool = False,
        prefer: Literal["ours", "theirs"] | None = None,
        resolutions: Any = None,
        **options: Unpack[CommitOptions],
    ) -> CommitResult:
        """Store a pandas, Polars or Arrow frame, or a query's result, as given.

        If others have moved the branch since the frame was read, the commit is refused. With
        `base`, the version that the frame was made from, its edits are merged instead, and `prefer`
        and `resolutions` settle conflicts. With `force`, it overwrites the others' work.
        """
        if base is not None:
            return self._commit_edits(frame, base, force, prefer, resolutions, options)
        with refusal_reported(self._backend, self.name, None, options):
            if prefer is not None or resolutions is not None:
                raise InputError("Without base= nothing is merged, so there is nothing to settle.")
            job = self._frame_job(frame, options)
            if isinstance(frame, Query):
                self._note_inputs(frame)
        return self._run(job, frame, origin_of(frame), force)

    def ingest(
        self,
        source: str | os.PathLike[str],
        *,
        force: bool = False,
        **options: Unpack[IngestOptions],
    ) -> CommitResult:
        """Run a file or glob through the pipeline and commit it. `force` is as for `commit`."""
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
            result = self._run(job, None, origin, force, remedy)
            advance_export(job, result, force)
            return result
        remedy = (
            f"odvs commit {file.name} merges the file's edits into that work. To overwrite it, run "
            f"odvs checkout {file.name} --forget first."
        )
        return advance_checkout(
            job, file, self._run(job, None, FrameOrigin.of(read), force, remedy)
        )

    def job(self, source: str | os.PathLike[str] | Query, **options: Unpack[IngestOptions]) -> Job:
        """The request of `ingest` with `force`, to run one step at a time with `odvs.steps`."""
        if isinstance(source, Query):
            return self._frame_job(source, options)
        return Job(self._backend, self.name, source, options, frame=False)

    def _frame_job(self, frame: Any, options: CommitOptions) -> Job:
        derived = isinstance(frame, Query | QueryResult)
        source = frame.as_frame(self._backend) if derived else frame
        return Job(self._backend, self.name, source, options, frame=True)

    def _run(
        self, job: Job, frame: object, origin: FrameOrigin, force: bool, remedy: str | None = None
    ) -> CommitResult:
        check = partial(refuse_stale_delivery, job, origin, remedy=remedy)
        try:
            result = run(job, None if force else check)
        except RejectedError as error:
            if not (force or isinstance(error, StaleReadError) or job.request.partial):
                # The others' commits may be why the schema or a rule refuses it.
                check()
            raise
        remember_commit(job, frame, origin, result, force)
        return result

    def _note_inputs(self, query: Query) -> None:
        """A query over this very dataset reads a head, which may move before the commit lands."""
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
        options: CommitOptions,
    ) -> CommitResult:
        from odvs.versions.merge.frames import commit_edits

        with refusal_reported(self._backend, self.name, None, options), storage_errors():
            if force:
                raise InputError("base= merges and force=True overwrites.", "Pass one of them.")
            if options.get("engine") == "spark":
                raise InputError("The local engine merges a frame.", "Leave out engine.")
            snapshot = self._base(base, origin_of(frame), options.get("branch") or MAIN)
            # Also Spark's result, whose rows a merge needs here.
            is_result = isinstance(frame, QueryResult)
            source = QueryResult.as_frame(frame, self._backend) if is_result else frame
            options = {**options, "engine": "local"}
            job = self._frame_job(source, options)
        with storage_errors():
            return commit_edits(
                job, frame, options, snapshot, {"prefer": prefer, "resolutions": resolutions}
            )

    def _base(self, base: Version | str | int, origin: FrameOrigin, onto: str) -> Snapshot:
        """Resolve `base`. A branch stands for the head that the frame was made from."""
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
