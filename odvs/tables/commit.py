"""Committing a table's definition over the rows that it has. No data file is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from odvs.backend import Backend
from odvs.columnar.types import type_name
from odvs.commit.schema_rules import check_schema_changes, schema_version_on
from odvs.commit.transaction import (
    NOTED,
    PROVENANCE,
    counting,
    current_user,
    register,
    report_failure,
)
from odvs.contracts.constraints import constraints_of, refuse_losing
from odvs.errors import InputError, RejectedError
from odvs.lineage.runs import Run
from odvs.names import check_ref_name, quoted
from odvs.schema.evolution import SchemaChange
from odvs.storage.maintenance.lifecycle import (
    COMMENT,
    set_properties,
    with_column_comments,
    with_comment,
)
from odvs.storage.metadata.adoption import first_commit_notice
from odvs.storage.metadata.commit_metadata import DatasetConfig, SnapshotSummary
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import MAIN, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.commit import Draft, Publisher
from odvs.storage.write.difference import Difference, reuse_files
from odvs.storage.write.refs import retry_on_conflict
from odvs.tables.results import TableCommit
from odvs.versions.landing import LandingOptions
from odvs.versions.refs import require_free


@dataclass(frozen=True)
class Plan:
    """What the table is to be."""

    columns: list[Column]
    rules: DatasetConfig
    message: str
    changes: Sequence[SchemaChange] = ()
    warnings: Sequence[str] = ()
    column_comments: Mapping[str, str] = field(default_factory=dict)
    allow_breaking: bool = False


@dataclass(frozen=True)
class Publication:
    backend: Backend
    dataset: str
    action: Literal["create", "alter"]
    branch: str
    comment: str | None
    options: LandingOptions

    @cached_property
    def _name(self) -> str:
        return self.backend.catalog.stored_name(self.dataset)

    def run(self, plan_for: Callable[[Head, SnapshotReader | None], Plan]) -> TableCommit:
        """`plan_for` is asked again whenever another writer comes first."""
        if self.options.get("dry_run"):
            return self._attempt(plan_for, None)
        backend, name = self.backend, self._name
        run = Run.begin(
            backend.settings, backend.catalog, name, self.action, backend.catalog.find_stored(name)
        )
        run.start()
        try:
            with counting(backend, name) as count:
                result = count(retry_on_conflict(lambda: self._attempt(plan_for, run)))
        except BaseException as error:
            report_failure(run, error)
            raise
        assert result.snapshot_id is not None, "only a dry run has no snapshot"
        if result.status == "committed":
            backend.sightings.own_commits.add(result.snapshot_id)
        run.complete(result.snapshot_id, result.version)
        return result.model_copy(update={"warnings": [*result.warnings, *run.close()]})

    def _attempt(
        self, plan_for: Callable[[Head, SnapshotReader | None], Plan], run: Run | None
    ) -> TableCommit:
        catalog = self.backend.catalog
        creates = self.action == "create"
        table = catalog.find_stored(self._name) if creates else catalog.load(self.dataset)
        head = Head.of_branch(table, self.branch)
        contents = (
            SnapshotReader(head.snapshot, self.backend.workspace()) if head.snapshot else None
        )
        plan = plan_for(head, contents)
        check_schema_changes(self.backend, head, self.branch, plan.changes, plan.allow_breaking)
        self._check_names(table)
        kept = {(column.name, column.origin) for column in plan.columns}
        lost = [column.name for column in head.columns if (column.name, column.origin) not in kept]
        name = self._name
        refuse_losing(name, constraints_of(self.backend, name, table), lost)
        names = [column.name for column in plan.columns]
        parts = [PartitionColumn.parse(text, names, names) for text in plan.rules.partition_columns]
        shape = TableLayout.plan(head, plan.columns, parts, plan.rules.sort_columns)
        result = self._result(head, plan, len(contents.addresses) if contents else 0)
        if run is None:
            return result.model_copy(update={"status": "dry_run"})
        publisher = Publisher(catalog, result.table, result.dataset, head)
        tip = head.snapshot
        if table and tip and not plan.changes and plan.rules == head.rules == Head.at(tip).rules:
            table = publisher.add_refs(table, tip.id, self.branch, result.version)
            if self.comment is not None:
                table = set_properties(catalog, table.name, {COMMENT: self.comment})
            parent_id = tip.parent.id if tip.parent else None
            facts = {"status": "unchanged", "snapshot_id": tip.id, "parent_id": parent_id}
            return register(self.backend, table, result.model_copy(update=facts), self.comment)
        if plan.column_comments:
            shape = with_column_comments(shape, plan.column_comments)
        note = SnapshotSummary(
            message=self.options.get("message") or plan.message,
            author=self.options.get("author") or current_user(),
            action=self.action,
            **{name: getattr(result, name) for name in NOTED},
        )
        provenance = result.model_dump(mode="json", include=PROVENANCE)
        provenance |= {"incremental": False, "source": None} | run.provenance()
        try:
            files = Difference([], set(), ())
            files = reuse_files(contents, contents, publisher.new_files) if contents else files
            where = head, contents, self.branch, with_comment(shape, self.comment)
            table = publisher.publish(
                Draft(*where, files, plan.columns, plan.rules, note, provenance)
            )
        finally:
            publisher.abandon()
        result = result.model_copy(update={"snapshot_id": publisher.snapshot_id})
        return register(self.backend, table, result, self.comment)

    def _check_names(self, table: Table | None) -> None:
        if (version := self.options.get("version")) is not None:
            check_ref_name(version, "version")
            if version in (MAIN, self.branch):
                raise RejectedError(
                    f"{quoted(version)} is the name of a branch.",
                    "Choose another name for the version.",
                )
            if table is not None:
                require_free(table, version, "version")
        if table is not None and self.branch not in (MAIN, *table.branches):
            require_free(table, self.branch, "branch")
            if MAIN not in table.branches:
                raise InputError(
                    f"Dataset {quoted(self.dataset)} has nothing to branch from.",
                    "Make its first commit without --branch.",
                )

    def _result(self, head: Head, plan: Plan, rows: int) -> TableCommit:
        table, on_main, warnings = head.table, self.branch == MAIN, list(plan.warnings)
        if plan.changes or plan.rules != head.rules:
            warnings += first_commit_notice(table)
        if table and not on_main and self.branch not in table.branches:
            warnings.append(f"Branch {quoted(self.branch)} is new. It starts from main.")
        return TableCommit(
            sources=[],
            ingested_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
            rows_read=0,
            rows_kept=0,
            warnings=warnings,
            dataset=table.display_name if table else self.dataset.strip(),
            table=self._name,
            status="committed",
            branch=self.branch,
            version=self.options.get("version"),
            snapshot_id=None,
            parent_id=head.snapshot.id if head.snapshot else None,
            rows=rows,
            added=0,
            removed=0,
            changed=0,
            schema_version=schema_version_on(head, self.branch, plan.changes),
            schema_changes=list(plan.changes),
            bytes_written=0,
            action=self.action,
            columns=[f"{column.name}:{type_name(column.type)}" for column in plan.columns],
            partition_by=list(plan.rules.partition_columns),
            sort_by=list(plan.rules.sort_columns),
        )
