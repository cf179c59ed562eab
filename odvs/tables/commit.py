"""Committing a table's definition over the rows that it has. No data file is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from odvs.backend import Backend
from odvs.columnar.types import type_name
from odvs.commit.ref_names import require_free
from odvs.commit.schema_rules import check_schema_changes
from odvs.commit.transaction import (
    SnapshotContent,
    Transaction,
    TransactionOptions,
    new_branch_notice,
)
from odvs.contracts.constraints import constraints_of, refuse_dropping_constrained
from odvs.errors import InputError, RejectedError
from odvs.names import check_ref_name, quoted
from odvs.provenance import SchemaChange
from odvs.storage.files.table_files import NewFiles
from odvs.storage.maintenance.lifecycle import with_column_comments
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import MAIN, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.difference import FileChanges, reuse_files
from odvs.tables.results import TableCommit


@dataclass(frozen=True)
class TablePlan:
    """The columns and rules that a `create` or `alter` is to commit, and what to report of it."""

    columns: list[Column]
    rules: DatasetConfig
    message: str
    changes: Sequence[SchemaChange] = ()
    warnings: Sequence[str] = ()
    column_comments: Mapping[str, str] = field(default_factory=dict)
    allow_breaking: bool = False


def commit_definition(
    backend: Backend,
    dataset: str,
    action: Literal["create", "alter"],
    branch: str,
    comment: str | None,
    options: TransactionOptions,
    plan_for: Callable[[Head, SnapshotReader | None], TablePlan],
) -> TableCommit:
    """Commit new columns and rules for a table, over the rows that it has.

    `plan_for` makes them from the branch's head, and is asked again if another writer comes first.
    """
    catalog, name = backend.catalog, backend.catalog.stored_name(dataset)
    transaction = Transaction(
        backend, name, action, options, display_name=dataset.strip(), comment=comment
    )

    def attempt() -> TableCommit:
        table = catalog.find_stored(name) if action == "create" else catalog.load(dataset)
        head = Head.of_branch(table, branch)
        reader = SnapshotReader(head.snapshot, backend.workspace()) if head.snapshot else None
        plan = plan_for(head, reader)
        transaction.begin(head, branch, plan.message)
        check_schema_changes(backend, head, branch, plan.changes, plan.allow_breaking)
        _check_names(dataset, table, branch, transaction.version)
        kept = {(column.name, column.origin) for column in plan.columns}
        lost = [column.name for column in head.columns if (column.name, column.origin) not in kept]
        refuse_dropping_constrained(name, constraints_of(backend, name, table), lost)
        return _commit_plan(transaction, plan, reader)

    transaction.start_run(catalog.find_stored(name))
    return transaction.run(attempt)


def _commit_plan(
    transaction: Transaction, plan: TablePlan, reader: SnapshotReader | None
) -> TableCommit:
    """Commit a plan with the head's data files as they are, unless it changes nothing."""
    head, rules, names = transaction.head, plan.rules, [column.name for column in plan.columns]
    parts = [PartitionColumn.parse(text, names, names) for text in rules.partition_columns]
    layout = TableLayout.plan(head, plan.columns, parts, rules.sort_columns)
    rows = len(reader.addresses) if reader else 0
    warnings = [*plan.warnings, *new_branch_notice(head.table, transaction.branch)]
    result = TableCommit(
        **dict(transaction.describe(rows, schema_changes=plan.changes, warnings=warnings)),
        action=transaction.action,
        columns=[f"{column.name}:{type_name(column.type)}" for column in plan.columns],
        partition_by=list(rules.partition_columns),
        sort_by=list(rules.sort_columns),
    )
    if head.snapshot and not plan.changes and rules == head.rules == Head.at(head.snapshot).rules:
        # The result tells of the table, which another engine may have altered since the tip.
        own = {"version": result.version, "schema_version": result.schema_version}
        return transaction.unchanged(result).model_copy(update=own)
    if plan.column_comments:
        layout = with_column_comments(layout, plan.column_comments)

    def write(new_files: NewFiles) -> FileChanges:
        return reuse_files(reader, reader, new_files) if reader else FileChanges([], set(), ())

    return transaction.commit(
        result, SnapshotContent(plan.columns, rules, layout, reader, write, None)
    )


def _check_names(dataset: str, table: Table | None, branch: str, version: str | None) -> None:
    """Refuse a version or a new branch whose name is not free."""
    if version is not None:
        check_ref_name(version, "version")
        if version in (MAIN, branch):
            raise RejectedError(
                f"{quoted(version)} is the name of a branch.",
                "Choose another name for the version.",
            )
        if table is not None:
            require_free(table, version, "version")
    if table is not None and branch not in (MAIN, *table.branches):
        require_free(table, branch, "branch")
        if MAIN not in table.branches:
            raise InputError(
                f"Dataset {quoted(dataset)} has nothing to branch from.",
                "Make its first commit without --branch.",
            )
