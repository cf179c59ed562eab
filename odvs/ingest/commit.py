"""Step 6: write the difference, publish it, and record the dataset in the registry."""

import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from odvs.backend import Backend
from odvs.commit.results import CommitResult
from odvs.commit.transaction import counting, report_failure
from odvs.errors import OdvsError, StorageError, storage_errors
from odvs.ingest.attempt import Attempt, ChangedDeliveryError, Check
from odvs.ingest.batch import Batch
from odvs.ingest.benchmark import benchmark
from odvs.ingest.engine import dedup, ingest, transform
from odvs.ingest.job import Job
from odvs.ingest.validate import validate
from odvs.lineage.destination import is_configured
from odvs.lineage.facts import Delivery
from odvs.lineage.runs import Run
from odvs.names import table_name
from odvs.storage.write.refs import CommitConflictError

# The steps between `ingest` and `commit`, in order.
STEPS = (transform, dedup, validate, benchmark)
_ATTEMPTS = 200


def prepare(job: Job, lineage: Run | None = None) -> Batch:
    batch = ingest(job)
    for step in STEPS:
        tell(lineage, job, batch)
        batch = step(job, batch)
    return batch


def run(job: Job, check: Check | None = None) -> CommitResult:
    """Every step, in order."""
    return reported(job, lambda lineage: commit(job, prepare(job, lineage), lineage, check))


def commit(
    job: Job, batch: Batch, lineage: Run | None = None, check: Check | None = None
) -> CommitResult:
    """Commit the batch. If another writer comes first, compare and validate again on its head."""
    attempt = Attempt(job)
    try:
        for number in range(_ATTEMPTS):
            if batch.basis != job.basis:
                # The dataset's types or rules changed, and the source may read differently now.
                attempt.abandon()
                batch, attempt = prepare(job, lineage), Attempt(job)
            tell(lineage, job, batch)
            batch = validate(job, batch)
            tell(lineage, job, batch)
            attempt.more_provenance = lineage.provenance() if lineage else {}
            try:
                with job.step():
                    return attempt.make(batch, check)
            except ChangedDeliveryError:
                with job.step():
                    job.revise()
            except CommitConflictError:
                time.sleep(random.uniform(0, min(0.02 * 2**number, 1)))
                with job.step():
                    job.refresh()
        raise StorageError(
            f"Other writers came first {_ATTEMPTS} times in a row.",
            "Nothing was committed. Try again when the dataset is less busy.",
        )
    finally:
        attempt.abandon()


def reported(
    job: Job, work: Callable[[Run | None], CommitResult], started: str | None = None
) -> CommitResult:
    """Do the work between the START and the end of an OpenLineage run, unless it is a dry run."""
    if (lineage := started_run(job, started)) is None:
        return work(None)
    try:
        with counting(job.backend, job.name, since=started) as count:
            result = count(work(lineage))
    except BaseException as error:
        report_failure(lineage, error)
        raise
    assert result.snapshot_id is not None, "only a dry run has no snapshot"
    lineage.complete(result.snapshot_id, result.version)
    return result.model_copy(update={"warnings": [*result.warnings, *lineage.close()]})


def started_run(job: Job, started: str | None) -> Run | None:
    if job.request.dry_run:
        return None
    lineage = Run.begin(
        job.backend.settings, job.backend.catalog, job.name, "commit", job.head.table
    )
    if started is not None:
        lineage.stamp = lineage.stamp.model_copy(update={"started": started})
    lineage.delivery = Delivery(job.source)
    lineage.start()
    return lineage


@contextmanager
def refusal_reported(
    backend: Backend, dataset: str, source: object, options: Mapping[str, object]
) -> Iterator[None]:
    """Around the making of a job: a request that is refused at once is a failed run too."""
    name, is_dry = table_name(dataset), bool(options.get("dry_run"))
    try:
        with counting(backend, name, is_dry), storage_errors():
            name = backend.catalog.stored_name(dataset)
        with counting(backend, name, is_dry):
            yield
    except OdvsError as error:
        if is_configured() and not is_dry:
            table = None
            with suppress(OdvsError, OSError):
                table = None if isinstance(error, StorageError) else backend.catalog.find(name)
            lineage = Run.begin(backend.settings, backend.catalog, name, "commit", table)
            if isinstance(source, str | os.PathLike):
                lineage.delivery = Delivery(os.fspath(source))
            lineage.start()
            report_failure(lineage, error)
        raise


def tell(lineage: Run | None, job: Job, batch: Batch) -> None:
    """Let the run know how far the rows have come, in case the next step fails."""
    if lineage is not None and lineage.emitter.active:
        names, report = batch.rows.names, batch.report
        # Until `transform` has named them, the columns go by position.
        named = (
            dict(zip(names, batch.labels, strict=True)) if report.transforms or job.frame else {}
        )
        lineage.delivery = Delivery(job.source, report.to_dict(), batch.rules.contract, named)
