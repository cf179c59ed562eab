"""The six steps of an ingest, for orchestrators that run them one at a time.

    job = store.dataset("orders").job("orders.csv", version="v1")
    batch = steps.ingest(job)
    for step in (steps.transform, steps.dedup, steps.validate, steps.benchmark):
        batch = step(job, batch)
    result = steps.commit(job, batch)

Each step may run in its own process: make the job again there from the same arguments, and
carry the batch over with `Batch.save` and `Batch.load`.

The step that commits, or that fails, sends both OpenLineage events of the commit. An orchestrator
that tries steps again gives each its own `lineage` run, and starts and ends that itself.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Protocol

from odvs.commit.results import CommitResult
from odvs.ingest import run as _commit
from odvs.ingest.batch import Batch
from odvs.ingest.engine import ingest as _ingest
from odvs.ingest.job import Job
from odvs.ingest.run import CommitCheck
from odvs.lineage.runs import Run

__all__ = [
    "Batch",
    "Job",
    "Step",
    "benchmark",
    "commit",
    "dedup",
    "ingest",
    "transform",
    "validate",
]


class Step(Protocol):
    """An ingest step between reading and committing, which takes a batch and returns the next."""

    __name__: str

    def __call__(self, job: Job, batch: Batch, lineage: Run | None = None) -> Batch: ...


def ingest(job: Job, lineage: Run | None = None) -> Batch:
    """Read the job's source into a batch. This is the first of the six steps."""
    with _failure_reported(job, None, lineage):
        return _ingest(job)


def commit(
    job: Job, batch: Batch, lineage: Run | None = None, check: CommitCheck | None = None
) -> CommitResult:
    """Commit the batch. If another writer comes first, compare and validate again on its head.

    `check` is given the result before anything is written, for each head that is tried.
    """
    transaction = _commit.transaction_for(job, lineage=lineage)
    transaction.started = datetime.fromisoformat(batch.report.ingested_at)
    transaction.start_run(job.head.table, job.source, batch.report.ingested_at)
    return _commit.commit(job, batch, transaction, check)


def _as_step(plain: Callable[[Job, Batch], Batch]) -> Step:
    """Wrap an ingest step so that its failure is counted and sent to OpenLineage."""

    def step(job: Job, batch: Batch, lineage: Run | None = None) -> Batch:
        with _failure_reported(job, batch, lineage):
            return plain(job, batch)

    step.__name__, step.__doc__ = plain.__name__, plain.__doc__
    return step


transform, dedup, validate, benchmark = map(_as_step, _commit.STEPS)


@contextmanager
def _failure_reported(job: Job, batch: Batch | None, lineage: Run | None) -> Iterator[None]:
    """Count and report an error of a step as the failure of its commit."""
    transaction = _commit.transaction_for(job, lineage=lineage)
    try:
        yield
    except BaseException as error:
        transaction.start_run(
            job.head.table, job.source, batch.report.ingested_at if batch else None
        )
        if batch is not None:
            _commit.record_progress(transaction.lineage, job, batch)
        transaction.fail(error)
        raise
