"""Step 4 of ingest: check the new version's required fields, contract and constraints."""

from dataclasses import replace
from functools import partial

from odvs.commit.gate import Verdict, check_change, check_rows, required_fields
from odvs.contracts.change_bounds import Change, ReadColumns, bounds_of
from odvs.contracts.constraints import ConstraintCheck
from odvs.contracts.failing_rows import LocalFailingRows
from odvs.contracts.results import ContractError
from odvs.ingest.batch import Batch
from odvs.ingest.engine import candidate_for, engine_of
from odvs.ingest.job import Job
from odvs.ingest.outline import Candidate
from odvs.provenance import RuleFailure, Validation
from odvs.registry.constraints import Constraints
from odvs.storage.write.refs import CommitConflictError


def validate(job: Job, batch: Batch) -> Batch:
    """Check the version that the batch would make against the dataset's contract and constraints.

    The rows that stay from the head are checked too, also by the job's pandera schema. Raises
    ContractError if a rule fails, and RejectedError for a null in a required field.
    """
    check = _constraint_check(job)
    stamp = _stamp(job, check)
    has_required = bool(required_fields(job.head, job.head.columns)) and not job.version_taken
    has_rules = batch.rules.contract is not None or check or has_required or job.pandera_schema
    if not (has_rules or bounds_of(job.head.rules.contract)) or batch.validated_on == stamp:
        return batch
    with job.step():
        candidate = candidate_for(job, batch)
        failing_rows = engine_of(job).failing_rows(job, batch, candidate)
        columns = candidate.evolution.columns
        required = required_fields(job.head, columns) if has_required else ()
        exceeded = _exceeded_bounds(job, batch, candidate, failing_rows.values)
        own = None
        if job.pandera_schema:
            assert isinstance(failing_rows, LocalFailingRows), "Spark takes no pandera schema"
            own = job.pandera_schema(failing_rows, candidate)
        try:
            verdict = check_rows(
                failing_rows, columns, required, batch.rules.contract, check, exceeded
            )
        except ContractError as error:
            if own and own.failures:
                raise ContractError(_joined(own, error.validation)) from None
            raise
        validation = _joined(own, verdict.validation) if own else verdict.validation
        if validation and own and own.errors:
            raise ContractError(validation)
    return replace(batch, validated_on=stamp).with_report(validation=validation)


def _joined(own: Validation, other: Validation | None) -> Validation:
    """Add the outcome of the pandera schema to that of the contract and constraints, if any."""
    if other is None:
        return own
    return Validation(rules=other.rules + own.rules, failures=[*other.failures, *own.failures])


def verdict_on(job: Job, batch: Batch) -> Verdict:
    """Make the gate's verdict for a batch that was validated, perhaps in another process."""
    return Verdict(batch.report.validation, partial(_confirm, job, batch), None)


def _exceeded_bounds(
    job: Job, batch: Batch, candidate: Candidate, read: ReadColumns
) -> list[RuleFailure]:
    """Find the contract's bounds that the candidate's change exceeds, if it moves the branch.

    The shares of a window that is replaced are of the rows that the window had.
    """
    if not job.moves_branch:
        return []
    counts, before, place = candidate.counts, candidate.parent_rows, ""
    if batch.window and not job.request.incremental:
        delivered = batch.report.rows_kept - counts.duplicates - counts.stale
        before, place = delivered - counts.added + counts.removed, f" of the {batch.window.noun}"
    sizes = counts.added, counts.removed, counts.changed, before
    change = Change(job.head, candidate.evolution.columns, batch.rules.key, read, *sizes, place)
    return check_change(change, batch.rules.contract, job.workspace, job.request.allow_large_change)


def _confirm(job: Job, batch: Batch) -> None:
    """Raise CommitConflictError if a dataset that a foreign key links here has changed since."""
    if batch.validated_on is not None and (check := _constraint_check(job)).linked:
        if batch.validated_on != _stamp(job, check):
            raise CommitConflictError
        check.confirm()


def _constraint_check(job: Job) -> ConstraintCheck:
    """Collect the constraints and foreign keys that the job's commit must satisfy."""
    # A version that exists is only compared, and may be older than the constraints.
    if job.version_taken:
        return ConstraintCheck.of(job.backend, job.name, Constraints())
    branch = None if job.target.behind else job.request.branch
    return ConstraintCheck.of_branch(job.backend, job.name, job.head.table, branch)


def _stamp(job: Job, check: ConstraintCheck) -> str:
    """Make a text that changes whenever a validated batch must be validated again."""
    # Another engine can require a field without making a snapshot.
    required = required_fields(job.head, job.head.columns) or ""
    head = job.head.snapshot.id if job.head.snapshot else None
    return f"{head}{job.moves_branch}{check.stamp}{required}"
