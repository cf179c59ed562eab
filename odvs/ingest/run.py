"""Running the ingest steps in order, and step 6: committing the batch through a transaction."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

from odvs.backend import Backend
from odvs.commit.results import CommitResult
from odvs.commit.transaction import (
    IngestDetails,
    SnapshotContent,
    Transaction,
    TransactionOptions,
    new_branch_notice,
    with_warnings,
)
from odvs.errors import OdvsError, StorageError, storage_errors
from odvs.ingest.batch import Batch
from odvs.ingest.benchmark import benchmark
from odvs.ingest.engine import Writer, candidate_for, dedup, engine_of, ingest, transform
from odvs.ingest.job import Job
from odvs.ingest.outline import Candidate
from odvs.ingest.shrink_guard import refuse_shrinking
from odvs.ingest.validate import validate, verdict_on
from odvs.lineage.destination import is_configured
from odvs.lineage.facts import RunProgress
from odvs.lineage.runs import Run
from odvs.names import quoted, table_name
from odvs.provenance import provenance_of
from odvs.sources.locations.find import lasting_uri
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.layout import TableLayout

# Is shown what a commit would do to the current head, and may raise an error to stop it.
CommitCheck = Callable[[CommitResult], None]

# The steps between `ingest` and `commit`, in order.
STEPS = (transform, dedup, validate, benchmark)
_LAYOUT_RULES = ("partition_columns", "sort_columns")
_CONTENT_RULES = ("key", "contract", "metadata", *_LAYOUT_RULES)
# If these were not remembered, the next delivery's deletes would be stored as rows.
_FEED_RULES = ("delete_when", "ignore_columns")


def prepare(job: Job, lineage: Run | None = None) -> Batch:
    """Run the five ingest steps before the commit, and return the batch to commit."""
    batch = ingest(job)
    for step in STEPS:
        record_progress(lineage, job, batch)
        batch = step(job, batch)
    return batch


def run(job: Job, check: CommitCheck | None = None) -> CommitResult:
    """Run a whole ingest, from reading the source to the commit, as one OpenLineage run."""
    transaction = transaction_for(job)
    transaction.start_run(job.head.table, job.source)
    return commit(job, None, transaction, check)


def transaction_for(job: Job, action: str | None = None, lineage: Run | None = None) -> Transaction:
    """Make the transaction that commits what the job asks for."""
    request = job.request
    options = TransactionOptions(
        version=request.version,
        message=request.message,
        author=request.author,
        dry_run=request.dry_run,
        allow_large_change=request.allow_large_change,
    )
    return Transaction(
        job.backend,
        job.name,
        action,
        options,
        display_name=request.dataset.strip(),
        description=request.description,
        tags=request.tags,
        run_id=request.run_id,
        committed_at=request.committed_at,
        run_job=request.run_job,
        lineage=lineage,
    )


def commit(
    job: Job,
    batch: Batch | None,
    transaction: Transaction | None = None,
    check: CommitCheck | None = None,
) -> CommitResult:
    """Commit the batch. If another writer comes first, compare and validate again on its head.

    Without a batch, the source is read first.
    """
    transaction = transaction or transaction_for(job)
    # A retry gets the same writer, which reuses the files that it has written.
    writer_for = lru_cache(maxsize=1)(partial(engine_of(job).writer, job))
    is_retry = False

    def attempt() -> CommitResult:
        nonlocal batch, is_retry
        if is_retry:
            with job.step():
                job.refresh()
        is_retry = True
        while True:
            if batch is None or batch.basis != job.basis:
                # Once the dataset's types or rules have changed, the source may read differently.
                transaction.discard_files()
                batch = prepare(job, transaction.lineage)
            record_progress(transaction.lineage, job, batch)
            batch = validate(job, batch)
            record_progress(transaction.lineage, job, batch)
            with job.step():
                if result := _commit_on_head(job, batch, transaction, writer_for, check):
                    return result
                job.advance_version()

    result = transaction.run(attempt)
    job.landed = transaction.landed
    return result


@contextmanager
def refusal_reported(
    backend: Backend, dataset: str, source: object, options: Mapping[str, object]
) -> Iterator[None]:
    """Count and report an error raised while a job is being made, as a failed commit."""
    is_dry = bool(options.get("dry_run"))
    transaction = Transaction(backend, table_name(dataset), None, {"dry_run": is_dry})
    try:
        with storage_errors():
            transaction.name = backend.catalog.stored_name(dataset)
        yield
    except Exception as error:
        if isinstance(error, OdvsError) and is_configured() and not is_dry:
            table = None
            if not isinstance(error, StorageError):
                with suppress(OdvsError, OSError):
                    table = backend.catalog.find(transaction.name)
            path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
            transaction.start_run(table, path)
        transaction.fail(error)
        raise


def record_progress(lineage: Run | None, job: Job, batch: Batch) -> None:
    """Record the batch's progress on the OpenLineage run, in case the next step fails."""
    if lineage is not None and lineage.emitter.active:
        names, report = batch.rows.names, batch.report
        # Until `transform` has named them, the columns go by position.
        named = (
            dict(zip(names, batch.labels, strict=True)) if report.transforms or job.frame else {}
        )
        lineage.delivery = RunProgress(job.source, report.to_dict(), batch.rules.contract, named)


def _commit_on_head(
    job: Job,
    batch: Batch,
    transaction: Transaction,
    writer_for: Callable[[NewFiles], Writer[Candidate]],
    check: CommitCheck | None,
) -> CommitResult | None:
    """Commit a validated batch. Returns None for a delivery of a series that needs a new name."""
    request, head, rules = job.request, job.head, batch.rules
    transaction.version = request.version
    transaction.begin(head, request.branch, moves_branch=job.moves_branch)
    candidate = candidate_for(job, batch)
    result = _describe(job, batch, candidate, transaction)
    if _same_content(job, batch, candidate):
        if lost := [name for name, value in rules if value != getattr(head.rules, name)]:
            warning = f"Nothing was committed, so the new {', '.join(lost)} is not remembered."
            result = with_warnings(result, [warning])
        same = {"rows": candidate.parent_rows, "added": 0}
        return transaction.unchanged(result.model_copy(update=same))
    if job.version_taken:
        if request.series:
            return None
        raise job.taken_error()
    if check is not None:
        check(result)
    _check_size(job, candidate, result)
    columns = candidate.evolution.columns
    layout = TableLayout.plan(head, columns, candidate.partition_by, rules.sort_columns)
    content = SnapshotContent(
        columns,
        rules,
        layout,
        candidate.parent,
        lambda new_files: writer_for(new_files)(candidate, layout, rules.compression),
        verdict_on(job, batch),
        IngestDetails(
            engine=job.engine,
            source=None if job.upload else lasting_uri(job.source),
            incremental=request.incremental,
            window=batch.window.to_text() if batch.window else None,
            delivery=job.asked.version if job.asked.series else None,
            awaited=job.target.awaited,
        ),
        candidate.tombstones,
    )
    return transaction.commit(result, content)


def _describe(
    job: Job, batch: Batch, candidate: Candidate, transaction: Transaction
) -> CommitResult:
    """Make the commit's result from the batch's report and the comparison with the head."""
    request, counts, report = job.request, candidate.counts, batch.report
    warnings = new_branch_notice(job.head.table, request.branch)
    if behind := job.target.behind:
        warnings.append(
            f"Version {quoted(request.version)} comes before {quoted(behind)}, so it is tagged "
            f"and {request.branch} stays where it is."
        )
    transaction.report = report.model_copy(
        update={
            "rows_kept": report.rows_kept - counts.duplicates - counts.stale,
            "duplicates": report.duplicates + counts.duplicates,
            "stale_rows": report.stale_rows + counts.stale,
        }
    )
    changes = candidate.evolution.changes
    return transaction.describe(candidate.rows, counts, changes, warnings, report.validation)


def _check_size(job: Job, candidate: Candidate, result: CommitResult) -> None:
    """Refuse a whole state or window that has far fewer rows than the one it replaces.

    A query's result is exempt, since it cannot have been cut off as a file can.
    """
    request = job.request
    # A later delivery of a series says nothing about the size of an earlier one.
    if request.may_shrink or request.incremental or result.is_query_result or job.target.on_later:
        return
    advice = "Check that the source is whole. To add its rows instead, pass --incremental."
    after = result.rows_kept if request.window else candidate.rows
    before = after + candidate.parent_rows - candidate.rows
    refuse_shrinking(result.dataset, before, after, advice, request.window)


def _same_content(job: Job, batch: Batch, candidate: Candidate) -> bool:
    """Tell whether the head has the batch's rows, schema and rules already."""
    head, parent = job.head, candidate.parent
    if parent is None or head.schema != parent.snapshot.schema:
        return False
    # A key or contract that is declared later must not make every old delivery a changed one.
    rules: Sequence[str] = (
        _LAYOUT_RULES if job.version_taken and job.request.series else _CONTENT_RULES
    )
    if not job.version_taken:
        rules = (*rules, *_FEED_RULES)
    changes, metadata = candidate.evolution.changes, parent.snapshot.commit_metadata
    if job.version_taken and metadata and metadata.format == 1:
        # That format kept no logical types, so the same delivery again seems to add them.
        rules = tuple(name for name in rules if name != "metadata")
        changes = [change for change in changes if change.change != "annotated"]
    if any(getattr(batch.rules, name) != getattr(head.rules, name) for name in rules):
        return False
    return (candidate.same_rows and not changes and not candidate.tombstones) or _repeats_append(
        job, batch
    )


def _repeats_append(job: Job, batch: Batch) -> bool:
    """Tell whether an incremental ingest of these very files made the existing version.

    Comparing rows cannot show that: with duplicates kept, the same files would add rows again.
    """
    metadata = (
        job.head.snapshot.commit_metadata if job.version_taken and job.head.snapshot else None
    )
    if metadata is None or not job.request.incremental:
        return False
    provenance = provenance_of(job.head.snapshot)
    hashes = [source.sha256 for source in batch.report.sources]
    made_from = [source.sha256 for source in provenance.sources]
    return (
        provenance.incremental
        and all(hashes)
        and hashes == made_from
        and batch.rules == metadata.rules
    )
