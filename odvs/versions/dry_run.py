"""Previewing an ingest with its rows and its diff, and committing just what was previewed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.types import type_name
from odvs.commit.results import CommitResult
from odvs.errors import ConflictError, InputError
from odvs.ingest.candidate import LocalCandidate
from odvs.ingest.engine import candidate_for
from odvs.ingest.job import Job
from odvs.ingest.request import IngestOptions
from odvs.ingest.run import commit, prepare, refusal_reported, run
from odvs.names import quoted
from odvs.versions.diff.compare import diff_delivery
from odvs.versions.diff.operands import DiffSide
from odvs.versions.diff.result import Diff, detach_rows
from odvs.versions.log import ColumnInfo
from odvs.versions.read import as_stored

_FIRST_ROWS = 10


class StalePreviewError(ConflictError):
    """The branch has changed since the dry run that was to be committed."""


@dataclass(frozen=True)
class DryRun:
    """A preview of the version that an ingest would commit. A first version has no `diff`."""

    result: CommitResult
    columns: list[ColumnInfo]
    key: tuple[str, ...]
    first_rows: pa.Table
    diff: Diff | None
    # What was asked, and the state of the branch that it was tried on.
    dataset: str
    options: IngestOptions
    head: tuple[object, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the preview as JSON values, without `first_rows`."""
        return self.result.to_dict() | {
            "columns": [column.to_dict() for column in self.columns],
            "key": list(self.key),
            "diff": self.diff.to_dict() if self.diff else None,
        }


def ingest_dry_run(
    backend: Backend, source: object, dataset: str, options: IngestOptions
) -> DryRun:
    """Run an ingest without committing, and return its first rows and its diff from the head.

    It raises what the commit would. The result no longer needs the source.
    """
    job = Job(backend, dataset, source, {**options, "dry_run": True}, frame=False)
    if job.engine != "local":
        raise InputError("A preview is made by the local engine.", "Leave out the engine.")
    batch = prepare(job)
    result = commit(job, batch)
    candidate = candidate_for(job, batch)
    assert isinstance(candidate, LocalCandidate), "the engine is the local one"
    columns, rows, key = candidate.evolution.columns, candidate.new.rows, batch.rules.key
    diff = None
    if (head := job.head.snapshot) is not None:
        found = diff_delivery(head, DiffSide(columns, rows), key, job.source, job.workspace)
        diff = detach_rows(found, backend.workspace())
    # `take` copies, where a slice would keep its whole block alive.
    first = as_stored(rows.block(0, _FIRST_ROWS))
    return DryRun(
        result,
        [ColumnInfo(name=c.name, label=c.label, type=type_name(c.type)) for c in columns],
        tuple(key),
        pa.Table.from_batches([first.take(pa.array(range(len(first)), pa.int64()))]),
        diff,
        dataset,
        options,
        _head_state(job),
    )


def commit_as_previewed(
    backend: Backend, source: object, seen: DryRun, notes: Mapping[str, Any]
) -> CommitResult:
    """Commit a dry run's source onto the head that it was compared with, or not at all.

    `notes` are further options of the ingest, such as the message.
    """
    options = {**seen.options, **notes}
    with refusal_reported(backend, seen.result.table, source, options):
        job = _PreviewedJob(backend, source, seen, options)
    return run(job)


class _PreviewedJob(Job):
    """An ingest job that fails if the head has moved since its dry run, instead of retrying."""

    def __init__(
        self, backend: Backend, source: object, seen: DryRun, options: Mapping[str, Any]
    ) -> None:
        self._seen = seen
        super().__init__(backend, seen.dataset, source, options, frame=False)

    def refresh(self) -> None:
        super().refresh()
        if _head_state(self) != self._seen.head:
            raise StalePreviewError(
                f"Dataset {quoted(self._seen.dataset)} has changed since the preview.",
                "Nothing was committed.",
            )


def _head_state(job: Job) -> tuple[object, ...]:
    """Return a value that changes whenever the head, columns or rules of the job's branch do."""
    # Columns and rules can change without a snapshot.
    return job.head.snapshot and job.head.snapshot.id, job.basis
