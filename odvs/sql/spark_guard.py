"""Running one statement on Spark, so that it cannot bypass a dataset's rules or lose a version.

A statement runs only if its kind is listed here. Spark's own parser tells the kind and the table.
"""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from odvs.backend import Backend
from odvs.commit.ref_names import require_ref
from odvs.commit.transaction import Transaction
from odvs.contracts.change_bounds import bounds_of
from odvs.contracts.constraints import refuse_external
from odvs.contracts.failing_rows import LocalFailingRows
from odvs.contracts.keys import refuse_shared_keys
from odvs.contracts.results import ContractError
from odvs.engines.spark.failures import spark_errors
from odvs.engines.spark.plans import EVOLVING_MERGE, QUERY, StatementPlan, parse
from odvs.engines.spark.session import spark_session
from odvs.engines.spark.statements import Use, table_names, tokens
from odvs.errors import RejectedError, StorageError
from odvs.names import listed, quoted, table_part
from odvs.pins.lock_file import lock_path
from odvs.sql.spark_names import dataset_called, with_spark_names
from odvs.storage.catalog.config import REST
from odvs.storage.catalog.table_catalog import DROPPED
from odvs.storage.maintenance.lifecycle import set_properties
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, NAME_PROPERTY, Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.refs import change_refs, retry_on_conflict
from odvs.storage.write.staging import staging
from odvs.tables import lifecycle
from odvs.tables.create import refuse_revision
from odvs.versions.results import describe_move

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# These kinds of statement change no table.
_READS = re.compile(
    rf"{QUERY}|(Show|Describe|Cache|Uncache|Refresh)\w+|ClearCacheCommand"
    r"|(Set|Reset|SetCatalog|SetNamespace|CreateView)Command|SetCatalogAndNamespace|DropView"
    r"|(Create|Set|Drop)Variable|CreateNamespace|ancestors_of|create_changelog_view"
)
# These procedures rewrite files or statistics, and change no row.
_MAINTENANCE = (
    *("rewrite_data_files", "rewrite_manifests", "rewrite_position_delete_files"),
    *("compute_table_stats", "compute_partition_stats"),
)
_CHANGE_ROWS = (
    *("InsertIntoStatement", "OverwriteByExpression", "UpdateTable", "DeleteFromTable"),
    *("MergeIntoTable", "TruncateTable"),
)
_ROLLBACKS = ("rollback_to_snapshot", "rollback_to_timestamp", "set_current_snapshot")
# These lose no column and no version, but cannot be tried on a branch first.
_UNCHECKABLE = (
    *("AddColumns", "AddPartitionField", "DropPartitionField", "ReplacePartitionField"),
    *(EVOLVING_MERGE, *_ROLLBACKS),
)
_CREATE = ("CreateTable", "CreateTableAsSelect")
_REPLACE = ("ReplaceTable", "ReplaceTableAsSelect")
_DROP, _RENAME = "DropTable", "RenameTable"
_CHANGES = (*_CHANGE_ROWS, *_UNCHECKABLE, *_CREATE, *_REPLACE, _DROP, _RENAME)
_EXPLAIN_MODES = ("LOGICAL", "FORMATTED", "EXTENDED", "CODEGEN", "COST")
_CALL = re.compile(r"CALL (?:`?([\w-]+)`? \. )?system \. (\w+) \( (.*)", re.I | re.S)
# A procedure's table is its first argument, or the one of that name.
_TABLE_ARGUMENT = re.compile(r"(?:|(?:.* , )?table = > )'([^'\\]*)' [,)]", re.I | re.S)
_INSTEAD = (
    "Nothing was changed. Use odvs table for columns and tables, odvs tag and odvs branch for "
    "names, odvs restore to go back, and odvs gc to free space."
)


@dataclass(frozen=True)
class GuardedStatement:
    """One Spark SQL statement, which runs only if it cannot bypass a dataset's rules.

    `text` is as the user wrote it, with revisions and display names.
    """

    backend: Backend
    text: str
    parameters: Mapping[str, object]
    lock: Path | None

    def run(self) -> tuple["DataFrame", dict[str, Snapshot]]:
        """Run the statement, or raise RejectedError if it is not allowed.

        Returns its result and, for a query, the snapshot of each revision that it reads.
        """
        sql, read = with_spark_names(self.backend, self.text, self.lock)
        plan = self._plan(sql)
        if _READS.fullmatch(plan.kind):
            return self._execute(sql), read
        if plan.kind in _MAINTENANCE or (plan.kind in _CHANGES and self._is_in_other_catalog(plan)):
            frame = self._execute(sql)
        elif plan.kind in _CHANGES:
            frame = retry_on_conflict(lambda: self._run_change(plan, sql))
        else:
            raise self._refusal()
        if found := self._target(plan):
            # A failure to index is ignored: the statement stands, and odvs registry rebuild mends
            # the index.
            with suppress(StorageError):
                if table := self.backend.catalog.find_stored(found[0]):
                    self.backend.registry.record(table, None, None)
        return frame, read

    def _target(self, plan: StatementPlan) -> tuple[str, str] | None:
        """Find the stored name and the branch of the table that the statement acts on.

        Returns None if that is not in the store's Iceberg catalog.
        """
        catalog, parts, branch = self.backend.catalog, list(plan.target[1:]), MAIN
        if len(parts) < 2 or plan.target[0] != catalog.config.name:
            return None
        if len(parts) > 2 and plan.kind in _CHANGE_ROWS and parts[-1].startswith("branch_"):
            branch = parts.pop().removeprefix("branch_")
        name = catalog.name_of(namespace := ".".join(parts[:-1]), parts[-1])
        is_known = namespace == self.backend.settings.iceberg_db
        is_known = is_known or catalog.namespace(namespace).table_names() is not None
        return (name, branch) if is_known and not DROPPED.fullmatch(name) else None

    def _plan(self, sql: str) -> StatementPlan:
        """Find a statement's kind and target table with Spark's parser.

        An EXPLAIN that is safe counts as a query, and a CALL as its procedure.
        """
        plan = parse(self.backend.settings, sql, self.parameters)
        if plan.kind == "ExplainCommand":
            # Spark runs some statements, such as EXECUTE IMMEDIATE, as it plans them.
            inner = next(
                token for token in tokens(sql)[1:] if token.text.upper() not in _EXPLAIN_MODES
            )
            kind = self._plan(sql[inner.start :]).kind
            return StatementPlan(QUERY) if kind in (QUERY, *_CHANGE_ROWS) else plan
        return self._procedure_plan(sql) if plan.kind == "Call" else plan

    def _run_change(self, plan: StatementPlan, sql: str) -> "DataFrame":
        """Make one attempt at a statement that changes a table, in a way that is safe for it."""
        kind, catalog = plan.kind, self.backend.catalog
        if (found := self._target(plan)) is None:
            raise self._refusal()
        name, branch = found
        table = catalog.find_stored(name)
        if kind in _CREATE or (kind in _REPLACE and table is None):
            return self._create(name, sql) if table is None else self._execute(sql)
        if kind == _DROP and table is None:
            # Spark knows whether IF EXISTS excuses it.
            return self._execute(sql)
        table = table or catalog.load(name)
        if branch != MAIN:
            require_ref(table, branch, "branch")
        if kind in _CHANGE_ROWS or kind in _UNCHECKABLE:
            transaction = self._begin(table, branch)
            rules = transaction.head.binding_rules
            if not (rules.key or rules.contract or transaction.constraints()):
                if kind in _ROLLBACKS:
                    return self._roll_back(table, sql)
                return self._note_own_statement(table, self._execute(sql))
            if kind in _CHANGE_ROWS and branch in table.branches:
                return self._note_own_statement(table, self._run_checked(table, branch))
            raise RejectedError(
                f"Dataset {quoted(table.display_name)} has a key, a contract or constraints, "
                "which this statement cannot be checked against.",
                _INSTEAD,
            )
        if kind == _DROP and tokens(sql)[-1].text.upper() != "PURGE":
            warnings = lifecycle.drop(self.backend, name, purge=False, dry_run=False).warnings
        elif kind == _RENAME:
            new_name, lock = self._typed_name("rename"), lock_path(self.lock)
            warnings = lifecycle.rename(self.backend, name, new_name, lock).warnings
        else:
            raise self._refusal()
        _warn(warnings)
        return self._execute("SELECT 1 WHERE false").drop("1")

    def _roll_back(self, table: Table, sql: str) -> "DataFrame":
        """Move `main` to another commit, if a version keeps every commit that it leaves."""
        head, catalog = table.branches.get(MAIN), self.backend.catalog
        if head and not any(head in table.snapshots[n].reachable() for n in table.tags.values()):
            raise RejectedError(
                f"No version of dataset {quoted(table.display_name)} keeps its latest commit, "
                "which a rollback would take out of the log.",
                "Nothing was changed. Name that commit with odvs tag first, or go back by a new "
                "commit with odvs restore.",
            )
        frame = self._execute(sql)

        # Spark cannot be told which head to expect, so a commit may have landed just before.
        def keep_latecomers() -> None:
            now = catalog.load(table.name)
            moves = set(now.expiry.main_log.values()) & now.snapshots.keys()
            late = moves - table.snapshots.keys() - now.snapshots[now.branches[MAIN]].reachable()
            if kept := {f"rolled-back-{number}": now.snapshots[number] for number in late}:
                change_refs(catalog, now, kept)
                _warn([f"Commits that landed meanwhile are on the branches {listed(kept)}."])

        retry_on_conflict(keep_latecomers)
        return frame

    def _note_own_statement(self, before: Table, result: "DataFrame") -> "DataFrame":
        """Log the commits that the statement made as this store's own, and pass on its result.

        The store can then undo them without reading them, but not by an older frame.
        """
        application = result.sparkSession.sparkContext.applicationId
        with suppress(StorageError):
            self.backend.read_log.own_statements.update(
                number
                for number, made in self.backend.catalog.load(before.name).snapshots.items()
                if number not in before.snapshots
                and made.raw_summary.get("spark.app.id") == application
            )
        return result

    def _create(self, name: str, sql: str) -> "DataFrame":
        """Run a CREATE TABLE if the name and folder are allowed, and store the name as typed."""
        given = self._typed_name("create")
        if (shown := table_part(given.strip(), name)) is None:
            raise self._refusal()
        refuse_revision(self.backend, given)
        refuse_external(self.backend, name)
        self._require_folder(name)
        frame = self._execute(sql)
        set_properties(self.backend.catalog, name, {NAME_PROPERTY: shown})
        return frame

    def _require_folder(self, name: str) -> None:
        """Refuse to create a table that Spark would put outside its namespace's folder.

        Spark knows only one warehouse, and a namespace may have its own.
        """
        catalog = self.backend.catalog
        folder = (namespace := catalog.namespace_of(name)).claim_folder()
        of_spark = f"{catalog.config.warehouse or catalog.warehouse}/{namespace.name}"
        if catalog.config.kind != REST and folder != of_spark:
            raise RejectedError(
                f"The tables of {namespace.name} lie in {folder}, and Spark would use {of_spark}.",
                "Nothing was changed. Make the table with odvs table create.",
            )

    def _run_checked(self, table: Table, branch: str) -> "DataFrame":
        """Run the statement on a hidden branch, and move `branch` there if the rows pass."""
        backend, base = self.backend, table.snapshots[table.branches[branch]]
        with staging(backend.catalog, branch, base) as stage:
            sql, _ = with_spark_names(backend, self.text, self.lock, stage.name)
            if self._target(self._plan(sql)) != (table.name, stage.name):
                raise self._refusal()
            frame = self._execute(sql)
            if (written := stage.written()).id != base.id:
                warnings = self._check_rows(written, branch)
                stage.publish(written)
                _warn(warnings)
        return frame

    def _check_rows(self, snapshot: Snapshot, branch: str) -> list[str]:
        """Check a snapshot's rows against the key, contract and constraints; return warnings."""
        backend, table, head = self.backend, snapshot.table, Head.at(snapshot)
        workspace = backend.workspace()
        rows = SnapshotReader(snapshot, workspace).rows()

        def place_of(row: int) -> str:
            return f"row {row + 1:,} of the result"

        refuse_shared_keys(rows, head.rules.key, place_of)
        failing_rows = LocalFailingRows(rows, place_of, workspace)
        # The check uses the table as it is now, which may have gained a constraint while Spark was
        # writing.
        transaction = self._begin(table, branch)
        verdict = transaction.check_rows(failing_rows, head.columns, head.rules)
        validation = verdict.validation
        if bounds_of(head.rules.contract):
            result = describe_move(transaction, snapshot).model_copy(
                update={"validation": validation}
            )
            try:
                result = transaction.check_change(result, head.columns, head.rules, verdict)
            except ContractError as error:
                error.remedy += " Only the local engine takes that, so leave out --engine."
                raise
            validation = result.validation
        verdict.confirm()
        failures = validation.failures if validation else []
        return [f"Contract: {failure}" for failure in failures]

    def _begin(self, table: Table, branch: str) -> Transaction:
        """Begin a transaction on the branch, to get the rules that a commit there must satisfy."""
        transaction = Transaction(self.backend, table.name, "sql", {})
        transaction.begin(Head.of_branch(table, branch), branch)
        return transaction

    def _is_in_other_catalog(self, plan: StatementPlan) -> bool:
        """Tell whether the target table is in one of Spark's catalogs other than the store's."""
        if len(plan.target) < 2 or (catalog := plan.target[0]) == self.backend.settings.catalog:
            return False
        conf = spark_session(self.backend.settings).conf
        return catalog == "spark_catalog" or bool(conf.get(f"spark.sql.catalog.{catalog}", None))

    def _procedure_plan(self, sql: str) -> StatementPlan:
        """Parse a CALL into a plan whose kind is the procedure's name."""
        settings = self.backend.settings
        call = _CALL.fullmatch(" ".join(token.text for token in tokens(sql)))
        if not call or (call[1] or settings.catalog).lower() != settings.catalog.lower():
            raise self._refusal()
        argument = _TABLE_ARGUMENT.match(call[3])
        parts = tuple(argument[1].replace("`", "").split(".")) if argument else ()
        if len(parts) < 2:
            parts = (*settings.iceberg_db.split("."), *parts)
        has_catalog = len(parts) > 2 and ".".join(parts[:-1]) != settings.iceberg_db
        return StatementPlan(call[2].lower(), parts if has_catalog else (settings.catalog, *parts))

    def _typed_name(self, use: Use) -> str:
        """Return the name of a new or renamed table as the user typed it.

        It includes the namespace, unless that is the default.
        """
        for parts, found in table_names(self.text):
            if found == use and (
                name := dataset_called(self.backend, [p.name or "" for p in parts])
            ):
                return name
        raise self._refusal()

    def _execute(self, sql: str) -> "DataFrame":
        """Hand SQL to Spark as it is, with the statement's parameters."""
        with spark_errors(of_statement=True):
            return spark_session(self.backend.settings).sql(sql, dict(self.parameters) or None)

    def _refusal(self) -> RejectedError:
        """Make the error for a statement that ODVS does not run."""
        return RejectedError(
            f"The statement {quoted(' '.join(self.text.split()))} could lose a version or bypass "
            "a dataset's rules, so ODVS does not run it.",
            f"{_INSTEAD} A statement that changes rows must name one table plainly, with its "
            "catalog if that is not the store's.",
        )


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        logging.getLogger("odvs").warning("Warning: %s", warning)
