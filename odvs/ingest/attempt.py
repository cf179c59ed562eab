"""One try at committing a batch on the job's head."""

from collections.abc import Callable, Sequence

from odvs.commit.results import CommitResult
from odvs.commit.schema_rules import schema_version_on
from odvs.commit.transaction import NOTED, PROVENANCE, current_user, register
from odvs.ingest.batch import Batch
from odvs.ingest.candidate import Candidate
from odvs.ingest.engine import candidate_for, engine_of
from odvs.ingest.job import Job
from odvs.ingest.shrink_guard import refuse_shrinking
from odvs.ingest.validate import confirm_validation
from odvs.names import quoted
from odvs.sources.locations.find import lasting_uri
from odvs.storage.metadata.adoption import first_commit_notice
from odvs.storage.metadata.commit_metadata import SnapshotSummary
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.table import MAIN, Table
from odvs.storage.write.commit import Draft, Publisher

# Sees what a commit would do to the head that it is about to land on, and may raise to stop it.
Check = Callable[[CommitResult], None]
_LAYOUT_RULES = ("partition_columns", "sort_columns")
_CONTENT_RULES = ("key", "contract", "metadata", *_LAYOUT_RULES)


class ChangedDeliveryError(Exception):
    """A delivery of a series has other content than its version."""


class Attempt:
    """Commits one batch, and can be made again on a newer head with the files that it wrote."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._publisher = Publisher(
            job.backend.catalog, job.name, job.request.dataset.strip(), job.head
        )
        self._write = engine_of(job).writer(job, self._publisher.new_files)
        # Stored beside the commit's report.
        self.more_provenance: dict[str, object] = {}

    def abandon(self) -> None:
        self._publisher.abandon()

    def make(self, batch: Batch, check: Check | None = None) -> CommitResult:
        job, request, head = self._job, self._job.request, self._job.head
        candidate = candidate_for(job, batch)
        result = _result(job, batch, candidate)
        if head.table and head.snapshot and _same_content(job, batch, candidate):
            result = _unchanged(job, batch, candidate, result)
            table = head.table
            if not (request.dry_run or job.version_taken):
                table = self._publisher.add_refs(
                    table, head.snapshot.id, request.branch, request.version
                )
        elif job.version_taken:
            raise ChangedDeliveryError if request.series else job.taken_error()
        else:
            if check is not None:
                check(result)
            _check_size(job, candidate, result)
            columns, sort_by = candidate.evolution.columns, batch.rules.sort_columns
            shape = TableLayout.plan(head, columns, candidate.partition_by, sort_by)
            warnings = [*result.warnings, *first_commit_notice(head.table)]
            result = result.model_copy(update={"warnings": warnings})
            if not request.dry_run:
                result, table = self._publish(batch, candidate, shape, result)
        if request.dry_run:
            return result.model_copy(update={"status": "dry_run"})
        job.landed = table
        return register(job.backend, table, result, request.description, request.tags)

    def _publish(
        self, batch: Batch, candidate: Candidate, shape: TableLayout, result: CommitResult
    ) -> tuple[CommitResult, Table]:
        job, rules, columns = self._job, batch.rules, candidate.evolution.columns
        change = self._write(candidate, shape, rules.compression)
        note = SnapshotSummary(
            message=job.request.message,
            author=job.request.author or current_user(),
            run_id=job.request.run_id,
            window=batch.window.to_text() if batch.window else None,
            delivery=job.asked.version if job.asked.series else None,
            **{name: getattr(result, name) for name in NOTED},
        )
        provenance = result.model_dump(mode="json", include=PROVENANCE)
        provenance["incremental"] = job.request.incremental
        provenance["engine"] = job.engine
        provenance["source"] = None if job.upload else lasting_uri(job.source)
        # For a registry that is rebuilt.
        provenance |= job.request.model_dump(
            mode="json", include={"description", "tags"}, exclude_none=True
        )
        provenance |= self.more_provenance
        draft = Draft(
            job.head,
            candidate.parent,
            None if job.target.behind else job.request.branch,
            shape,
            change,
            columns,
            rules,
            note,
            provenance,
            job.target.awaited,
        )
        confirm_validation(job, batch)
        table = self._publisher.publish(draft)
        job.backend.sightings.own_commits.add(self._publisher.snapshot_id)
        written = sum(file.file_size_in_bytes for file in change.added)
        landed = {"snapshot_id": self._publisher.snapshot_id, "bytes_written": written}
        return result.model_copy(update=landed), table


def _result(job: Job, batch: Batch, candidate: Candidate) -> CommitResult:
    request, head, counts, report = job.request, job.head, candidate.counts, batch.report
    changes, warnings = candidate.evolution.changes, list(report.warnings)
    if head.table and request.branch not in head.table.branches and request.branch != MAIN:
        warnings.append(f"Branch {quoted(request.branch)} is new. It starts from main.")
    if behind := job.target.behind:
        warnings.append(
            f"Version {quoted(request.version)} comes before {quoted(behind)}, so it is tagged "
            f"and {request.branch} stays where it is."
        )
    if report.validation:
        warnings += [f"Contract: {failure}" for failure in report.validation.failures]
    account = {
        "rows_kept": report.rows_kept - counts.duplicates - counts.stale,
        "duplicates": report.duplicates + counts.duplicates,
        "stale_rows": report.stale_rows + counts.stale,
        "warnings": warnings,
    }
    return CommitResult(
        **dict(report.model_copy(update=account)),
        dataset=head.table.display_name if head.table else request.dataset.strip(),
        table=job.name,
        status="committed",
        branch=request.branch,
        version=request.version,
        snapshot_id=None,
        parent_id=head.snapshot.id if head.snapshot else None,
        rows=candidate.rows,
        added=counts.added,
        removed=counts.removed,
        changed=counts.changed,
        schema_version=schema_version_on(head, None if behind else request.branch, changes),
        schema_changes=changes,
        bytes_written=0,
    )


def _check_size(job: Job, candidate: Candidate, result: CommitResult) -> None:
    """Hold a delivered whole state against the head. A query's result cannot be cut off."""
    request = job.request
    # A later delivery of a series says nothing about the size of an earlier one.
    if request.allow_shrink or request.incremental or result.derivation or job.target.on_later:
        return
    advice = "Check that the source is whole. To add its rows instead, pass --incremental."
    after = result.rows_kept if request.window else candidate.rows
    before = after + candidate.parent_rows - candidate.rows
    refuse_shrinking(result.dataset, before, after, advice, request.window)


def _same_content(job: Job, batch: Batch, candidate: Candidate) -> bool:
    head, parent = job.head, candidate.parent
    if parent is None or head.schema != parent.snapshot.schema:
        return False
    # A key or contract that is declared later must not make every old delivery a changed one.
    rules: Sequence[str] = (
        _LAYOUT_RULES if job.version_taken and job.request.series else _CONTENT_RULES
    )
    changes, record = candidate.evolution.changes, parent.snapshot.record
    if job.version_taken and record and record.format == 1:
        # That format kept no logical types, so the same delivery again seems to add them.
        rules = tuple(name for name in rules if name != "metadata")
        changes = [change for change in changes if change.change != "annotated"]
    if any(getattr(batch.rules, name) != getattr(head.rules, name) for name in rules):
        return False
    return (candidate.same_rows and not changes) or _repeats_append(job, batch)


def _repeats_append(job: Job, batch: Batch) -> bool:
    """Whether these very files made the named version. With duplicates kept they would add rows."""
    record = job.head.snapshot.record if job.version_taken and job.head.snapshot else None
    if record is None or not (job.request.incremental and record.provenance["incremental"]):
        return False
    hashes = [source.sha256 for source in batch.report.sources]
    made_from = [source["sha256"] for source in record.provenance["sources"]]
    return all(hashes) and hashes == made_from and batch.rules == record.rules


def _unchanged(job: Job, batch: Batch, candidate: Candidate, result: CommitResult) -> CommitResult:
    assert candidate.parent is not None, "only a head can have the content already"
    snapshot, warnings = candidate.parent.snapshot, list(result.warnings)
    if lost := [name for name, value in batch.rules if value != getattr(job.head.rules, name)]:
        warnings.append(f"Nothing was committed, so the new {', '.join(lost)} is not remembered.")
    return result.model_copy(
        update={
            "status": "unchanged",
            "version": result.version or next(iter(snapshot.versions), None),
            "snapshot_id": snapshot.id,
            "parent_id": snapshot.parent.id if snapshot.parent else None,
            "rows": candidate.parent_rows,
            "added": 0,
            "warnings": warnings,
        }
    )
