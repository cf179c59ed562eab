"""The one transaction through which ingest, merge, restore, create, alter and compact commit.

An operation makes a `Transaction` and hands `run` a function that makes one attempt:

    def attempt() -> CommitResult:
        transaction.begin(head, branch)              # the head as it is now
        verdict = transaction.check_rows(...)        # the gate
        result = transaction.describe(rows, counts)  # what the commit would do
        return transaction.commit(result, Content(..., verdict))

    transaction.start_run(table)
    result = transaction.run(attempt)

An attempt ends with `commit`, `fast_forward` or `unchanged`. A rule about who may change a branch
belongs in `begin`, which every attempt calls. A rule about rows belongs in `gate.check_rows`.
`commit` and `fast_forward` themselves hold the change to the contract's bounds.

Spark SQL writes its own snapshots, so it uses `begin` and the checks alone. A push, and a pull
that only fast-forwards, copy commits that exist: they pass the gate through remotes/gate.py.
"""

import getpass
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypedDict, TypeVar

from pydantic import JsonValue

from odvs.backend import Backend
from odvs.columnar.workspace import Workspace
from odvs.commit import gate
from odvs.commit.commit_time import milliseconds_after
from odvs.commit.gate import Verdict
from odvs.commit.ref_names import require_free, require_ref
from odvs.commit.results import CommitResult, RowCounts
from odvs.commit.schema_rules import schema_version_on
from odvs.commit.tombstones import Tombstones
from odvs.contracts.change_bounds import Change
from odvs.contracts.constraints import ConstraintCheck
from odvs.contracts.failing_rows import FailingRows
from odvs.errors import ConflictError, NewerFormatError, RejectedError, StorageError
from odvs.lineage.facts import RunProgress, timestamp_text
from odvs.lineage.runs import Run
from odvs.names import quoted
from odvs.provenance import Provenance, Report, SchemaChange, Validation
from odvs.registry.counters import Outcome, count_commit
from odvs.registry.lineage_index import derivation_of, index_commit, index_sources
from odvs.storage.files.table_files import NewFiles
from odvs.storage.maintenance.lifecycle import COMMENT, set_properties, with_comment
from odvs.storage.metadata.adoption import first_commit_notice
from odvs.storage.metadata.commit_metadata import COMPACT, STATEMENT, DatasetConfig, SnapshotSummary
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.commit import Committer, PendingSnapshot
from odvs.storage.write.difference import FileChanges
from odvs.storage.write.refs import (
    CommitConflictError,
    change_refs,
    fast_forward_property,
    retry_on_conflict,
)

AnyResult = TypeVar("AnyResult", bound=CommitResult)

_IN_SUMMARY = ("version", "schema_version", "rows", "added", "removed", "changed", "duplicates")
_NO_ROWS = RowCounts(0)
_TOMBSTONES_FORGOTTEN = (
    "The key or the newest-by column has changed, so earlier deletes are forgotten: a late update "
    "can bring its row back."
)


class TransactionOptions(TypedDict, total=False):
    """The keyword arguments that every kind of commit takes."""

    version: str | None
    message: str | None
    author: str | None
    dry_run: bool
    allow_large_change: bool


@dataclass(frozen=True)
class IngestDetails:
    """The facts that only the commit of an ingest stores.

    `Provenance` and `SnapshotSummary` explain the fields.
    """

    engine: str | None = None
    source: str | None = None
    incremental: bool = False
    window: str | None = None
    delivery: str | None = None
    # Later versions of its series, which must still be missing at the moment of the commit.
    awaited: Sequence[str] = ()


@dataclass(frozen=True)
class SnapshotContent:
    """What a new snapshot is to hold: its columns, rules and layout, and how to write its rows."""

    columns: Sequence[Column]
    rules: DatasetConfig
    layout: TableLayout
    # The head's files, and the function that writes the difference from them.
    parent: SnapshotReader | None
    write: Callable[[NewFiles], FileChanges]
    # None only for a commit that changes no row, and so has none to check.
    verdict: Verdict | None
    ingested: IngestDetails = IngestDetails()
    # None keeps the head's.
    tombstones: Tombstones | None = None


class Transaction:
    """One commit to one dataset, over as many attempts as it takes.

    `name` is the stored name, and `display_name` the one for a table that the commit creates.
    `action` is the word that the log shows, or None for an ingest. `description` and `tags` are for
    the registry; a `comment` is a description that is also kept as a property of the table.
    `lineage` is an orchestrator's own run, which the orchestrator starts and ends.
    `committed_at` is the time that an imported commit shows.
    """

    def __init__(
        self,
        backend: Backend,
        name: str,
        action: str | None,
        options: TransactionOptions,
        *,
        display_name: str | None = None,
        description: str | None = None,
        tags: Sequence[str] | None = None,
        comment: str | None = None,
        run_id: str | None = None,
        committed_at: datetime | None = None,
        run_job: str | None = None,
        lineage: Run | None = None,
    ) -> None:
        self.backend, self.name, self.action, self._options = backend, name, action, options
        self._display_name, self._run_id = display_name or name, run_id
        self._parent = {"parent_run_id": run_id, "parent_job": run_job} if run_job else {}
        self._description, self._tags, self._comment = description, tags, comment
        self._committed_at = committed_at
        self.lineage, self._owns_run = lineage, lineage is None
        self.version, self.dry_run = options.get("version"), bool(options.get("dry_run"))
        self.allow_large_change = bool(options.get("allow_large_change"))
        self.started = datetime.now(UTC)
        # What was read for the commit. An operation that is given rows replaces it.
        self.report = Report(sources=[], ingested_at=timestamp_text(), rows_read=0, rows_kept=0)
        # The table as the commit left it.
        self.landed: Table | None = None
        self._committer: Committer | None = None
        self.head = Head()

    # Around the attempts.

    def start_run(
        self, table: Table | None, source: str | None = None, started: str | None = None
    ) -> None:
        """Send the START of the OpenLineage run. From here on, a failure is reported and counted.

        A run that starts before `run` spans all attempts. One that starts within an attempt is
        aborted if that attempt loses. `started` is the time at which an earlier process began.
        """
        if self.lineage is None and not self.dry_run:
            settings, catalog = self.backend.settings, self.backend.catalog
            run = Run.begin(settings, catalog, self.name, self.action or "commit", table)
            known = self._parent | ({"started": started} if started else {})
            run.stamp = run.stamp.model_copy(update=known)
            run.delivery = RunProgress(source)
            self.lineage = run
            run.start()

    def run(self, attempt: Callable[[], AnyResult]) -> AnyResult:
        """Make attempts until no other writer comes first, then count and report the outcome."""
        try:
            try:
                result = retry_on_conflict(lambda: self._attempt(attempt))
            finally:
                self.discard_files()
        except BaseException as error:
            if self.lineage is not None:
                self.fail(error)
            raise
        self._count(
            "committed" if result.status == "committed" else "unchanged",
            rows_read=result.rows_read,
            rows_added=result.added,
            rows_removed=result.removed,
            rows_changed=result.changed,
            bytes_written=result.bytes_written,
        )
        if self.lineage is None or not self._owns_run:
            return result
        assert result.snapshot_id is not None, "only a dry run has no snapshot"
        self.lineage.complete(result.snapshot_id, result.version)
        return with_warnings(result, self.lineage.close())

    def _attempt(self, attempt: Callable[[], AnyResult]) -> AnyResult:
        """Make one attempt. If another writer wins, abort an OpenLineage run that it began."""
        earlier = self.lineage
        try:
            return attempt()
        except CommitConflictError:
            if self.lineage is not None and earlier is None:
                self.lineage.end("ABORT", "Another writer came first, so this is tried again.")
                self.lineage.close()
                self.lineage = None
            raise

    def fail(self, error: BaseException) -> None:
        """Count the error as the outcome, and end the OpenLineage run with it."""
        if isinstance(error, RejectedError | ConflictError):
            self._count("rejected")
        elif isinstance(error, Exception) and not isinstance(error, NewerFormatError):
            self._count("failed")
        if self.lineage is not None and self._owns_run:
            self.lineage.fail(error)
            # There is no result to carry the warning.
            for warning in self.lineage.close():
                logging.getLogger("odvs").warning("Warning: %s", warning)

    def _count(self, outcome: Outcome, **amounts: int) -> None:
        """Add the outcome to the registry's commit counters.

        Dry runs and compactions are left out.
        """
        if self.dry_run or self.action == COMPACT:
            return
        seconds = max((datetime.now(UTC) - self.started).total_seconds(), 0)
        try:
            with self.backend.registry.writing() as records:
                count_commit(records, self.name, outcome, seconds, amounts)
        except StorageError as error:
            # The commit's own outcome stands, and it warns of the registry itself.
            logging.getLogger("odvs").debug("The commit was not counted. %s", error.cause)

    # An attempt, step 1: the head that it works against.

    def begin(
        self,
        head: Head,
        branch: str,
        message: str | None = None,
        other: int | None = None,
        moves_branch: bool = True,
    ) -> None:
        """Begin an attempt on `head`. It can commit only if the branch has not moved by then.

        `message` stands in if the user gave none, and `other` is the commit that is brought in.
        Without `moves_branch`, the commit is only tagged.
        """
        if _location(head) != _location(self.head):
            # Another writer has made or replaced the table, so the files lie in the wrong folder.
            self.discard_files()
        self.head, self.branch, self.other, self._moves_branch = head, branch, other, moves_branch
        self._message = self._options.get("message") or message
        self._workspace: Workspace | None = None
        self._reader: SnapshotReader | None = None

    def begin_on(
        self,
        table: Table,
        branch: str,
        message: str,
        other: int | None = None,
        start: Snapshot | None = None,
    ) -> None:
        """Begin an attempt on a branch that exists, or that the commit makes at `start`."""
        if start is None or branch in table.branches:
            require_ref(table, branch, "branch")
            head = Head.of_branch(table, branch)
        else:
            require_free(table, branch, "branch")
            if self.version == branch:
                raise RejectedError(
                    f"{quoted(branch)} cannot name both the branch and the version.",
                    "Choose another name for one of them.",
                )
            head = Head.at(start)
        self.begin(head, branch, message, other)

    @property
    def tip(self) -> Snapshot:
        """The head's commit, for an operation that needs the dataset to have one."""
        assert self.head.snapshot is not None, "the attempt began on a commit"
        return self.head.snapshot

    @property
    def table(self) -> Table:
        """The Iceberg table as the attempt found it."""
        return self.tip.table

    @property
    def workspace(self) -> Workspace:
        """The attempt's scratch space for rows, made on first use."""
        if self._workspace is None:
            self._workspace = self.backend.workspace()
        return self._workspace

    @property
    def reader(self) -> SnapshotReader:
        """A reader for the rows and files of the head's commit."""
        if self._reader is None:
            self._reader = SnapshotReader(self.tip, self.workspace)
        return self._reader

    # Step 2: the gate. An ingest has passed it already, in its step `validate`.

    def check_rows(
        self, rows: FailingRows, columns: Sequence[Column], rules: DatasetConfig
    ) -> Verdict:
        """Check all rows of the new version against required fields, contract and constraints.

        Raises RejectedError if they fail. The caller checks the key.
        """
        required = gate.required_fields(self.head, columns)
        return gate.check_rows(rows, columns, required, rules.contract, self.constraints())

    def check_snapshot(self, snapshot: Snapshot) -> Verdict:
        """Check a stored snapshot's rows at the gate, since they may be older than a constraint."""
        constraints = self.constraints()
        gate.check_snapshot(snapshot, constraints)
        return Verdict(None, constraints.confirm, gate.stored_columns(snapshot, self.workspace))

    def check_change(
        self, result: AnyResult, columns: Sequence[Column], rules: DatasetConfig, verdict: Verdict
    ) -> AnyResult:
        """Hold the change that `result` describes to the contract's bounds, and add any warnings.

        Raises ContractError if it is too large.
        """
        if verdict.read is None:
            return result
        counts = result.added, result.removed, result.changed
        before = result.rows - result.added + result.removed
        change = Change(self.head, columns, rules.key, verdict.read, *counts, before)
        exceeded = gate.check_change(
            change, rules.contract, self.workspace, self.allow_large_change
        )
        validation = gate.passed(result.validation, exceeded)
        warnings = [f"Contract: {failure}" for failure in exceeded]
        return with_warnings(result.model_copy(update={"validation": validation}), warnings)

    def constraints(self) -> ConstraintCheck:
        """Find the constraints and foreign keys that bind the branch."""
        return ConstraintCheck.of_branch(self.backend, self.name, self.head.table, self.branch)

    # Step 3: the result, before anything is written.

    def describe(
        self,
        rows: int,
        counts: RowCounts = _NO_ROWS,
        schema_changes: Sequence[SchemaChange] = (),
        warnings: Sequence[str] = (),
        validation: Validation | None = None,
    ) -> CommitResult:
        """Make the result that says what the commit would do, with its new schema version."""
        head, failures = self.head, validation.failures if validation else []
        warnings = [*self.report.warnings, *warnings, *(f"Contract: {f}" for f in failures)]
        # A branch that keeps a retired major takes no new rows, but can still be compacted.
        numbering = self.branch if self._moves_branch and self.action != COMPACT else None
        return CommitResult(
            **dict(self.report.model_copy(update={"validation": validation, "warnings": warnings})),
            dataset=head.table.display_name if head.table else self._display_name,
            table=self.name,
            status="committed",
            branch=self.branch,
            version=self.version,
            snapshot_id=None,
            parent_id=head.snapshot.id if head.snapshot else None,
            rows=rows,
            added=counts.added,
            removed=counts.removed,
            changed=counts.changed,
            schema_version=schema_version_on(head, numbering, schema_changes),
            schema_changes=list(schema_changes),
            bytes_written=0,
        )

    # Step 4: one commit to the Iceberg catalog, in one of three ways.

    def commit(self, result: AnyResult, content: SnapshotContent) -> AnyResult:
        """Write a new snapshot, and move the branch and the version to it."""
        if self.version is not None and self.head.table is not None:
            require_free(self.head.table, self.version, "version")
        if content.verdict is not None:
            result = self.check_change(result, content.columns, content.rules, content.verdict)
        result = with_warnings(result, first_commit_notice(self.head.table))
        before = Tombstones.of(self.head)
        tombstones = before if content.tombstones is None else content.tombstones
        tombstones = tombstones.carried_to(content.columns, content.rules)
        if before and not tombstones and not before.carried_to(content.columns, content.rules):
            result = with_warnings(result, [_TOMBSTONES_FORGOTTEN])
        summary = self._summary(result, content.ingested)
        if self.dry_run:
            if self.head.table is None:
                # Refuses a namespace that has no place for a new table, as the commit would.
                self.backend.catalog.namespace_of(self.name).folder()
            return result.model_copy(update={"status": "dry_run"})
        committer = self._open_committer()
        difference = content.write(committer.new_files)
        pending = PendingSnapshot(
            self.head,
            content.parent,
            self.branch if self._moves_branch else None,
            with_comment(content.layout, self._comment),
            difference,
            content.columns,
            content.rules,
            summary,
            self._provenance(result, content.ingested),
            content.ingested.awaited,
            tombstones.write(committer.new_files, self.workspace),
        )
        if content.verdict is not None:
            content.verdict.confirm()
        table = committer.commit(pending)
        if self.action == STATEMENT:
            self.backend.read_log.own_statements.add(committer.snapshot_id)
        elif self.action != COMPACT:
            self.backend.read_log.own_commits.add(committer.snapshot_id)
        # A restore adds files that are stored already.
        relative, own = committer.new_files.files.relative, committer.new_files.hashes
        sizes = (f.file_size_in_bytes for f in difference.added if relative(f.file_path) in own)
        landed = {"snapshot_id": committer.snapshot_id, "bytes_written": sum(sizes)}
        return self._register(table, result.model_copy(update=landed))

    def fast_forward(self, result: AnyResult, snapshot: Snapshot) -> AnyResult:
        """Move the branch to a stored snapshot if it passes the gate, and tag it as the version."""
        verdict = self.check_snapshot(snapshot)
        result = self.check_change(result, snapshot.columns, Head.at(snapshot).rules, verdict)
        tags, result = (
            self._new_tags(snapshot),
            self._at_stored_snapshot(result, snapshot, "committed"),
        )
        if self.dry_run:
            return result
        verdict.confirm()
        # Iceberg logs the moves of main alone, and undo must know where any branch was.
        left = {fast_forward_property(self.branch, snapshot.id): str(self.tip.id)}
        moved = {self.branch: snapshot}
        table = change_refs(self.backend.catalog, self.table, moved, tags, properties=left)
        self.backend.read_log.fast_forwards.add((self.branch, snapshot.id))
        return self._register(table, result)

    def unchanged(self, result: AnyResult) -> AnyResult:
        """Finish without a new snapshot, because the head has the content already.

        A new version or branch is pointed at the head's commit.
        """
        catalog, table, tip = self.backend.catalog, self.table, self.tip
        tags, result = self._new_tags(tip), self._at_stored_snapshot(result, tip, "unchanged")
        if self.dry_run:
            return result
        if self._moves_branch and self.branch not in table.branches:
            table = change_refs(catalog, table, {self.branch: tip}, tags)
        elif self.version is not None and tags:
            table = self._open_committer().tag(table, tip.id, self.version, self.branch)
        if self._comment is not None:
            table = set_properties(catalog, self.name, {COMMENT: self._comment})
        return self._register(table, result)

    def _new_tags(self, snapshot: Snapshot) -> dict[str, Snapshot]:
        """Return the version tag to put on a stored snapshot, unless it has that name already."""
        if self.version is None or self.table.tags.get(self.version) == snapshot.id:
            return {}
        require_free(self.table, self.version, "version")
        return {self.version: snapshot}

    def _at_stored_snapshot(self, result: AnyResult, snapshot: Snapshot, status: str) -> AnyResult:
        """Point the result at a stored snapshot, for a commit that writes no new one."""
        facts = {
            "status": "dry_run" if self.dry_run else status,
            "snapshot_id": snapshot.id,
            "parent_id": snapshot.parent.id if snapshot.parent else None,
            "version": self.version or next(iter(snapshot.versions), None),
            "schema_version": snapshot.schema_version,
        }
        return result.model_copy(update=facts)

    def _summary(self, result: CommitResult, ingested: IngestDetails) -> SnapshotSummary:
        """Make the new snapshot's summary: its message, author, action and row counts."""
        given, failures = (
            self._committed_at,
            result.validation.failures if result.validation else (),
        )
        is_large = self.allow_large_change and any(f.is_about_change for f in failures)
        return SnapshotSummary(
            message=self._message,
            author=self._options.get("author") or current_user(),
            committed_at=milliseconds_after(self.head.snapshot, given) if given else None,
            run_id=self._run_id,
            window=ingested.window,
            delivery=ingested.delivery,
            action=self.action,
            other=self.other,
            large_change=is_large or None,
            **{name: getattr(result, name) for name in _IN_SUMMARY},
        )

    def _provenance(self, result: CommitResult, ingested: IngestDetails) -> dict[str, JsonValue]:
        """Make the provenance to store with the commit. A compaction keeps the head's."""
        if self.action == COMPACT:
            # The rows still come from where they came from, which diff and Dagster ask the head.
            if metadata := self.tip.commit_metadata:
                return metadata.provenance
            return {"sources": [], "incremental": False, "source": None}
        return Provenance(
            **{name: getattr(result, name) for name in Report.model_fields},
            schema_changes=result.schema_changes,
            incremental=ingested.incremental,
            engine=ingested.engine,
            source=ingested.source,
            description=self._description,
            tags=self._tags,
            lineage=self.lineage.stamp_to_store() if self.lineage else None,
        ).to_record()

    @property
    def new_files(self) -> NewFiles:
        """The files written so far. They outlast an attempt, so that the next can reuse them."""
        return self._open_committer().new_files

    def _open_committer(self) -> Committer:
        """Return the committer that owns this transaction's files, and make it on first use."""
        if self._committer is None:
            catalog = self.backend.catalog
            self._committer = Committer(catalog, self.name, self._display_name, self.head)
        return self._committer

    def discard_files(self) -> None:
        """Remove the files written so far, unless the Iceberg catalog may be pointing to them."""
        if self._committer is not None:
            self._committer.abandon()
            self._committer = None

    # Step 5: the registry.

    def _register(self, table: Table, result: AnyResult) -> AnyResult:
        """Record the dataset in the registry, and index what the commit read.

        A failure is only a warning.
        """
        self.landed, backend = table, self.backend
        changes = result.schema_changes if result.branch == MAIN else []
        renamed = {c.old: c.new for c in changes if c.change == "renamed" and c.old and c.new}
        description = self._description if self._comment is None else self._comment
        is_new = result.status == "committed"
        try:
            backend.registry.record(table, description, self._tags, renamed)
            made = table.snapshots.get(result.snapshot_id or 0)
            if made is None or not (is_new or result.sources):
                return result
            if made.summary and (
                made.summary.run_id or (result.derivation and derivation_of(made))
            ):
                index_commit(backend.settings, made, result.branch)
            elif is_new:
                index_sources(backend.settings, made, [source.uri for source in result.sources])
        except StorageError as error:
            # The commit stands, so this must not read as its failure.
            missed = (
                "The commit is stored, but the registry does not show it."
                if self.action == COMPACT
                else "The version is stored, but its description and tags are not."
            )
            return with_warnings(result, [f"{missed} {error.cause}"])
        return result


def with_warnings(result: AnyResult, warnings: Sequence[str]) -> AnyResult:
    """Return a copy of a commit's result with these warnings added."""
    return result.model_copy(update={"warnings": [*result.warnings, *warnings]})


def new_branch_notice(table: Table | None, branch: str) -> list[str]:
    """Make the warning for a commit that starts a new branch, in case its name is misspelled."""
    is_new = table is not None and branch not in (MAIN, *table.branches)
    return [f"Branch {quoted(branch)} is new. It starts from main."] if is_new else []


def current_user() -> str | None:
    """Return the user's login name, which is the default author, or None if it is unknown."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None


def _location(head: Head) -> str | None:
    """Return the folder of the head's table, or None if there is no table yet."""
    return head.table.files.location if head.table else None
