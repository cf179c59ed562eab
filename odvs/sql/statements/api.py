"""`store.execute`, `dataset.update` and `dataset.delete`: statements, run as one commit."""

import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from odvs.backend import Backend
from odvs.columnar.sql_types import identifier
from odvs.columnar.types import JSON, MAX_DIGITS
from odvs.commit.transaction import Transaction, TransactionOptions
from odvs.engines.local.query import (
    distinct_names,
    parse_statements,
)
from odvs.errors import InputError
from odvs.ingest.request import refuse_unknown
from odvs.names import check_ref_name, quoted, require_column
from odvs.provenance import Derivation
from odvs.sql.analysis import NamedRevision
from odvs.sql.query import FixedInput, input_records
from odvs.sql.run import Sources, parameter_values, quoting_hint, resolve_sources, tables_named
from odvs.sql.statements.commit import StatementResult, commit_edits
from odvs.sql.statements.edited_table import EditedTable
from odvs.sql.statements.evaluate import evaluate_statement
from odvs.sql.statements.parse import SOURCE, TARGET, Statement, parse_script
from odvs.storage.metadata.commit_metadata import STATEMENT
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.external_datasets import split_versioned
from odvs.versions.revisions import resolve_in

_SURROGATE = re.compile("[\ud800-\udfff]")


def execute(
    backend: Backend,
    script: str,
    parameters: Mapping[str, object],
    branch: str | None,
    lock: Path | None,
    options: TransactionOptions,
) -> StatementResult:
    """Run statements that change one dataset, each on what those before it left, as one commit.

    If another writer moves the branch first, they are evaluated again on its new head.
    """
    refuse_unknown(options, TransactionOptions)
    if not isinstance(script, str):
        raise InputError(f"{script!r} is not a statement.", "Give its text.")
    with quoting_hint(script):
        statements = parse_script(_exact(script))
    wanted = {name for one in parse_statements(script) for name in one.named_parameters}
    values = {name: _exact(v) for name, v in parameter_values(wanted, parameters).items()}
    table, on = _one_target(backend, statements, branch)
    for name, kind in [(on, "branch"), (options.get("version"), "version")]:
        if name is not None:
            check_ref_name(name, kind)

    def is_target(revision: str) -> bool:
        """Tell whether a revision names the rows that the statements are changing."""
        found, named = split_versioned(backend, revision)
        return found.name == table.name and _branch_named(revision, named, branch) == on

    # Sources are fixed once, since HEAD~1 would be another commit on a retry.
    sources = [
        resolve_sources(backend, _tables_named(backend, statement), lock, is_target)
        for statement in statements
    ]
    transaction = Transaction(backend, table.name, STATEMENT, options)
    derivation = _derivation(script, values, sources)
    transaction.report = transaction.report.model_copy(update={"derivation": derivation})
    message = derivation.sql_as_message
    loaded = [table]

    def attempt() -> StatementResult:
        now = loaded.pop() if loaded else backend.catalog.load(table.name)
        if on not in now.branches:
            start = resolve_in(now, MAIN)
            # Only --branch makes a branch, as it does for an ingest.
            transaction.begin_on(now, on, message, start=start if on == branch else None)
        head = Head.of_branch(now, on)
        transaction.begin(head, on, message)
        assert head.schema is not None, "the branch has a commit"
        workspace = transaction.workspace
        reader = SnapshotReader(transaction.tip.in_schema(head.schema), workspace)
        edited = EditedTable(reader, workspace)
        for statement, read in zip(statements, sources, strict=True):
            evaluate_statement(statement, values, read, head, edited)
        return commit_edits(transaction, edited)

    transaction.start_run(table)
    return transaction.run(attempt)


def update(
    backend: Backend,
    dataset: str,
    values: Mapping[str, object],
    where: str,
    parameters: Mapping[str, object],
    branch: str | None,
    options: TransactionOptions,
) -> StatementResult:
    """Give columns these values in the rows for which `where` holds. No value is read as SQL."""
    if not isinstance(values, Mapping) or not values:
        raise InputError("There are no values to set.", 'Give them as {"column": value}.')
    columns = Head.of_branch(backend.catalog.load(dataset), branch or MAIN).columns
    names, labels = [c.name for c in columns], [c.label for c in columns]
    given, assignments = dict(parameters), []
    for wanted, value in values.items():
        at = names.index(require_column(str(wanted), names, labels, "the update"))
        name = names[at] if names[at].isascii() and names[at].isidentifier() else f"column_{at}"
        while name.lower() in map(str.lower, given) or f"${name.lower()}" in str(where).lower():
            name += "_"
        if columns[at].type == JSON and isinstance(value, dict | list):
            # DuckDB would first give all items of a list one type.
            value = _as_json(names[at], value)
        given[name] = value
        assignments.append(f"{identifier(distinct_names(names)[at])} = ${name}")
    statement = f"UPDATE {identifier(dataset)} SET {', '.join(assignments)}"
    return execute(backend, _with_condition(statement, where), given, branch, None, options)


def delete(
    backend: Backend,
    dataset: str,
    where: str,
    parameters: Mapping[str, object],
    branch: str | None,
    options: TransactionOptions,
) -> StatementResult:
    """Delete the rows for which `where` holds."""
    statement = _with_condition(f"DELETE FROM {identifier(dataset)}", where)
    return execute(backend, statement, parameters, branch, None, options)


def _with_condition(statement: str, where: str) -> str:
    """Add a WHERE clause to a statement, and refuse a text that is more than a condition."""
    if not isinstance(where, str) or not where.strip():
        raise InputError("where must be a condition in SQL.", 'For every row, pass where="true".')
    if len(parse_statements(statement := f"{statement} WHERE {where}")) != 1:
        raise InputError(f"{quoted(where)} is more than a condition.", "Use store.execute.")
    return statement


def _as_json(name: str, value: object) -> str:
    """Spell a dict or list as JSON, for the column `name`."""
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise InputError(f"The value for {quoted(name)} is not JSON: {error}.") from error


def _exact(value: Any) -> Any:
    """Put a parameter's value into a form that DuckDB takes without changing it.

    It takes no NumPy number, drops nanoseconds, and makes a float of a long decimal.
    """
    if isinstance(value, dict):
        return {name: _exact(part) for name, part in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_exact(part) for part in value]
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Series([value]).iloc[0]
    if value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, pd.Timedelta) and value.nanoseconds:
        return f"{Decimal(value.value).scaleb(-9):f} seconds"
    if isinstance(value, pd.Timestamp) and value.nanosecond:
        return str(value)
    if isinstance(value, Decimal) and sum(map(str.isdigit, f"{value:f}")) > MAX_DIGITS:
        return str(value)
    if isinstance(value, str) and _SURROGATE.search(value):
        raise InputError(f"{value!a} is not valid Unicode.", "Give the text as UTF-8.")
    return value.item() if isinstance(value, np.generic) else value


def _branch_named(revision: str, after_at: str, branch: str | None) -> str:
    """Find the branch that a revision would name. A bare name stands for `branch`, or main."""
    if after_at != "HEAD":
        return after_at
    return MAIN if revision.endswith("@HEAD") else branch or MAIN


def _one_target(
    backend: Backend, statements: Sequence[Statement], branch: str | None
) -> tuple[Table, str]:
    """Find the dataset and branch that the statements change, and refuse them if they differ."""
    targets: dict[str, tuple[Table, str]] = {}
    for revision in {one.target.revision(backend.settings.iceberg_db): 0 for one in statements}:
        table, named = split_versioned(backend, revision)
        on = _branch_named(revision, named, branch)
        if branch not in (None, on):
            raise InputError(f"Both {quoted(on)} and {quoted(branch)} are given as the branch.")
        if on not in table.branches and branch is None:
            resolve_in(table, on)
            raise InputError(
                f"{quoted(revision)} names a commit, which never changes.",
                f"Change a branch. odvs branch {table.name} NAME --from {on} starts one there.",
            )
        targets[f"{table.name}@{on}"] = table, on
    if len(targets) > 1:
        raise InputError(
            f"The statements change {' and '.join(map(quoted, targets))}, and one commit changes "
            "one branch of one dataset.",
            "Nothing was changed. Run each dataset's statements on their own.",
        )
    return next(iter(targets.values()))


def _tables_named(backend: Backend, statement: Statement) -> list[NamedRevision]:
    """List the tables that a statement reads, apart from the rows that it changes."""
    namespace = backend.settings.iceberg_db
    named = (table for query in statement.queries() for table in tables_named(query, namespace))
    return [table for table in dict.fromkeys(named) if table.name not in (TARGET, SOURCE)]


def _derivation(script: str, values: Mapping[str, object], sources: list[Sources]) -> Derivation:
    """Describe the statements for the commit's provenance. Its parent is no input of its own."""
    read = (FixedInput(snapshot) for one in sources for snapshot in one.snapshots.values())
    return Derivation(sql=script, inputs=input_records(read), columns={}, parameters=dict(values))
