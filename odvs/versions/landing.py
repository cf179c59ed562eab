"""Committing a version that comes from the dataset's own history and not from a delivery."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypedDict

from odvs.backend import Backend
from odvs.commit.gate import check_snapshot
from odvs.commit.results import CommitResult, Counts, Report
from odvs.commit.schema_rules import schema_version_on
from odvs.commit.transaction import (
    NOTED,
    PROVENANCE,
    counting,
    current_user,
    register,
    report_failure,
)
from odvs.contracts.constraints import ConstraintCheck
from odvs.contracts.failing_rows import FailingRows
from odvs.contracts.results import Validation
from odvs.errors import RejectedError
from odvs.ingest.options import Request
from odvs.lineage.runs import Run
from odvs.names import quoted
from odvs.results import SnapshotId
from odvs.schema.evolution import SchemaChange
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.adoption import first_commit_notice
from odvs.storage.metadata.commit_metadata import DatasetConfig, SnapshotSummary
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.commit import Draft, Publisher
from odvs.storage.write.difference import Difference
from odvs.storage.write.refs import CommitConflictError, change_refs, forwarded
from odvs.versions.diff.compare import diff_snapshots
from odvs.versions.diff.result import RuleChange
from odvs.versions.refs import require_free, require_ref


class LandingOptions(TypedDict, total=False):
    version: str | None
    message: str | None
    author: str | None
    dry_run: bool


class MergeResult(CommitResult):
    """Of a merge, a revert, a restore and their like. `other` is the commit that was brought in."""

    action: str
    other: SnapshotId | None
    fast_forward: bool = False
    resolved_conflicts: int = 0
    rule_changes: Sequence[RuleChange] = ()


@dataclass(frozen=True)
class Change:
    """What a landing does to the head."""

    rows: int
    counts: Counts = field(default_factory=lambda: Counts(0))
    schema_changes: Sequence[SchemaChange] = ()
    validation: Validation | None = None
    warnings: Sequence[str] = ()
    resolved_conflicts: int = 0
    rule_changes: Sequence[RuleChange] = ()


class Landing:
    """One attempt on the head of `branch`. It raises CommitConflictError if that has moved.

    With a `start`, a branch that does not exist is made there, by the same catalog commit.
    """

    def __init__(
        self,
        backend: Backend,
        table: Table,
        branch: str,
        action: str,
        other: int | None,
        message: str,
        options: LandingOptions,
        start: Snapshot | None = None,
    ) -> None:
        self.backend, self.table, self.branch = backend, table, branch
        if start is None or branch in table.branches:
            self.tip, self.head = (
                require_ref(table, branch, "branch"),
                Head.of_branch(table, branch),
            )
        else:
            require_free(table, branch, "branch")
            if options.get("version") == branch:
                raise RejectedError(
                    f"{quoted(branch)} cannot name both the branch and the version.",
                    "Choose another name for one of them.",
                )
            self.tip, self.head = start, Head.at(start)
        self.workspace = backend.workspace()
        self.contents = SnapshotReader(self.tip, self.workspace)
        self._run: Run | None = None
        self.action, self.other, self._options = action, other, options
        self._message, self._version = options.get("message") or message, options.get("version")
        self._request = Request(dataset=table.name)
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self._report = Report(sources=[], ingested_at=now, rows_read=0, rows_kept=0)

    def deliver(self, request: Request, report: Report) -> None:
        """Record where the rows came from, if that is a delivery, and what was asked with it."""
        self._request, self._report = request, report

    def reported(self, work: Callable[[], MergeResult]) -> MergeResult:
        """Do the work as one OpenLineage run, unless it is a dry run or within one already."""
        if self._run is not None or self._options.get("dry_run"):
            return work()
        backend, table = self.backend, self.table
        self._run = run = Run.begin(
            backend.settings, backend.catalog, table.name, self.action, table
        )
        run.start()
        try:
            with counting(backend, table.name) as count:
                result = count(work())
        except CommitConflictError:
            run.end("ABORT", "Another writer came first, so this is tried again.")
            run.close()
            raise
        except BaseException as error:
            report_failure(run, error)
            raise
        finally:
            self._run = None
        run.complete(result.snapshot_id or self.tip.id, result.version)
        return result.model_copy(update={"warnings": [*result.warnings, *run.close()]})

    def unchanged(self, warnings: Sequence[str] = ()) -> MergeResult:
        """The head has it all already. A version that was asked for names the head."""
        change = Change(len(self.contents.addresses), warnings=warnings)
        skip = self._run is not None or bool(self._options.get("dry_run"))
        with counting(self.backend, self.table.name, skip) as count:
            return count(self._name(self.tip, self._result(change, "unchanged")))

    def check(self, evidence: FailingRows, contract: Validation | None) -> Validation | None:
        """Hold the rows against the dataset's constraints. `contract` is the verdict so far."""
        return self._constraints.run(evidence, contract)

    @cached_property
    def _constraints(self) -> ConstraintCheck:
        return ConstraintCheck.of_branch(self.backend, self.table.name, self.table, self.branch)

    def checked(self, snapshot: Snapshot, work: Callable[[], MergeResult]) -> MergeResult:
        """`reported`, for work that brings back content which may be older than a constraint."""

        def if_allowed() -> MergeResult:
            check_snapshot(snapshot, self._constraints)
            return work()

        return self.reported(if_allowed)

    def fast_forward(self, snapshot: Snapshot, change: Change) -> MergeResult:
        result = self._result(change, "committed").model_copy(update={"fast_forward": True})
        return self.checked(snapshot, lambda: self._name(snapshot, result))

    def commit(
        self,
        change: Change,
        columns: Sequence[Column],
        rules: DatasetConfig,
        shape: TableLayout,
        write: Callable[[NewFiles], Difference],
    ) -> MergeResult:
        if self._version is not None:
            require_free(self.table, self._version, "version")
        change = replace(change, warnings=[*change.warnings, *first_commit_notice(self.table)])
        result = self._result(change, "committed")
        if result.status == "dry_run":
            return result
        note = SnapshotSummary(
            message=self._message,
            author=self._options.get("author") or current_user(),
            run_id=self._request.run_id,
            action=self.action,
            other=self.other,
            **{name: getattr(result, name) for name in NOTED},
        )
        provenance = result.model_dump(mode="json", include=PROVENANCE)
        provenance |= {"incremental": False, "source": None}
        provenance |= self._request.model_dump(
            mode="json", include={"description", "tags"}, exclude_none=True
        )
        provenance |= self._run.provenance() if self._run else {}
        publisher = Publisher(self.backend.catalog, self.table.name, self.table.name, self.head)
        try:
            difference = write(publisher.new_files)
            self._constraints.confirm()
            where = self.head, self.contents, self.branch, shape
            table = publisher.publish(Draft(*where, difference, columns, rules, note, provenance))
        finally:
            publisher.abandon()
        self.backend.sightings.own_commits.add(publisher.snapshot_id)
        relative, own = table.files.relative, publisher.new_files.hashes
        sizes = (f.file_size_in_bytes for f in difference.added if relative(f.file_path) in own)
        landed = {"snapshot_id": publisher.snapshot_id, "bytes_written": sum(sizes)}
        return self._register(table, result.model_copy(update=landed))

    def _name(self, snapshot: Snapshot, result: MergeResult) -> MergeResult:
        """Move the branch to a snapshot that exists, and give that the version asked for."""
        version, tags = self._version, {}
        if version is not None and self.table.tags.get(version) != snapshot.id:
            require_free(self.table, version, "version")
            tags = {version: snapshot}
        facts = {
            "snapshot_id": snapshot.id,
            "parent_id": snapshot.parent.id if snapshot.parent else None,
            "version": version or next(iter(snapshot.versions), None),
            "schema_version": snapshot.schema_version,
        }
        result = result.model_copy(update=facts)
        moved = (
            {self.branch: snapshot} if snapshot.id != self.table.branches.get(self.branch) else {}
        )
        if result.status == "dry_run" or not (moved or tags):
            return result
        if moved:
            self._constraints.confirm()
        # Iceberg logs the moves of main alone, and undo must know where any branch was.
        left = (
            {forwarded(self.branch, snapshot.id): str(self.tip.id)} if result.fast_forward else {}
        )
        table = change_refs(self.backend.catalog, self.table, moved, tags, properties=left)
        if result.fast_forward:
            self.backend.sightings.fast_forwards.add((self.branch, snapshot.id))
        return self._register(table, result)

    def _register(self, table: Table, result: MergeResult) -> MergeResult:
        return register(self.backend, table, result, self._request.description, self._request.tags)

    def _result(self, change: Change, status: Any) -> MergeResult:
        failures = change.validation.failures if change.validation else []
        warnings = [*self._report.warnings, *change.warnings, *(f"Contract: {f}" for f in failures)]
        checked = {"validation": change.validation, "warnings": warnings}
        return MergeResult(
            **dict(self._report.model_copy(update=checked)),
            dataset=self.table.display_name,
            table=self.table.name,
            status="dry_run" if self._options.get("dry_run") else status,
            branch=self.branch,
            version=self._version,
            snapshot_id=None,
            parent_id=self.tip.id,
            rows=change.rows,
            added=change.counts.added,
            removed=change.counts.removed,
            changed=change.counts.changed,
            schema_version=schema_version_on(self.head, self.branch, change.schema_changes),
            schema_changes=list(change.schema_changes),
            bytes_written=0,
            action=self.action,
            other=self.other,
            resolved_conflicts=change.resolved_conflicts,
            rule_changes=list(change.rule_changes),
        )


def change_between(landing: Landing, snapshot: Snapshot) -> Change:
    """What it would change to make the snapshot's content the head's."""
    tip = landing.tip.in_schema(landing.head.schema or landing.tip.schema)
    found = diff_snapshots(tip, snapshot, landing.workspace)
    rows = len(landing.contents.addresses) + found.added - found.removed
    counts = Counts(found.added, found.removed, found.changed)
    return Change(rows, counts, found.schema_changes, rule_changes=found.rule_changes)
