"""The gate that every change of a branch passes: required fields, key, contract and constraints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import Mask, concat_masks, starts_of, to_mask
from odvs.columnar.nested import child_fields, children, offsets
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.contracts.change_bounds import Change, ReadColumns, bounds_of, exceeded_bounds
from odvs.contracts.constraints import ConstraintCheck
from odvs.contracts.contract import Contract
from odvs.contracts.failing_rows import FailingRows, failing_rows_of
from odvs.contracts.keys import refuse_shared_keys
from odvs.contracts.results import ContractError
from odvs.errors import RejectedError
from odvs.names import counted, quoted
from odvs.provenance import RuleFailure, Validation
from odvs.storage.metadata.commit_metadata import KEEPING_ROWS, DatasetConfig
from odvs.storage.metadata.field_definitions import definitions, required_paths
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader

FieldPath = tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    """The gate's answer for rows that passed: the validation report, and a last check to make."""

    validation: Validation | None
    # Call this just before the branch moves. It raises CommitConflictError if the answer is old.
    confirm: Callable[[], None]
    # Reads the new version, for the bounds on its change. None if those were checked already.
    read: ReadColumns | None


def check_rows(
    rows: FailingRows,
    columns: Sequence[Column],
    required: Sequence[FieldPath],
    contract: dict[str, Any] | None,
    constraints: ConstraintCheck,
    exceeded: Sequence[RuleFailure] = (),
) -> Verdict:
    """Raise RejectedError unless a version keeps its required fields, contract and constraints.

    The caller checks the key, because an ingest does that while it drops duplicates. `exceeded` has
    the failed bounds on the change, if they are known by now, to be reported with the rest.
    """
    refuse_nulls(rows, required)
    validation = constraints.run(rows, check_version(rows, columns, contract, exceeded))
    return Verdict(validation, constraints.confirm, rows.values)


def check_change(
    change: Change, contract: dict[str, Any] | None, workspace: Workspace, is_allowed: bool
) -> list[RuleFailure]:
    """Find the bounds that a change exceeds, in the head's contract or in the new `contract`.

    If a large change `is_allowed`, they are only warnings. A first commit is no change.
    """
    if change.head.snapshot is None:
        return []
    old, new = bounds_of(change.head.rules.contract), bounds_of(contract)
    exceeded = exceeded_bounds(change, old, new, workspace) if old or new else []
    return as_allowed(exceeded) if is_allowed else exceeded


def as_allowed(exceeded: Sequence[RuleFailure]) -> list[RuleFailure]:
    """Turn the errors among exceeded bounds into warnings which say that they were allowed."""
    return [
        f.model_copy(update={"severity": "warning", "message": f"{f.message} (allowed)"})
        if f.severity == "error"
        else f
        for f in exceeded
    ]


def passed(validation: Validation | None, exceeded: Sequence[RuleFailure]) -> Validation | None:
    """Add exceeded bounds to a report, and raise ContractError if it then has an error."""
    if exceeded:
        before = validation or Validation(rules=0, failures=[])
        failures = [*exceeded, *before.failures]
        # A bound that only the head's contract has is not among the rules that were counted.
        validation = Validation(rules=max(before.rules, len(failures)), failures=failures)
    if validation and validation.errors:
        raise ContractError(validation)
    return validation


def stored_columns(snapshot: Snapshot, workspace: Workspace) -> ReadColumns:
    """Make the function that reads some columns of a stored snapshot."""
    return lambda names: SnapshotReader(snapshot, workspace).rows().select(names)


def required_fields(head: Head, columns: Sequence[Column]) -> list[FieldPath]:
    """List the fields that the table's Iceberg schema requires to be non-null.

    Each is a path: the name of a column, and then the names within it.
    """
    return [
        (column.name, *path)
        for column, field in zip(columns, definitions(head, columns), strict=True)
        for path in (required_paths(field) if field else ())
    ]


def refuse_nulls(failing_rows: FailingRows, required: Sequence[FieldPath]) -> None:
    """Raise RejectedError if a row has a null in one of the required fields."""
    lines = []
    for path in required:
        if (bad := failing_rows.breaking(path[:1], partial(_null_rows, path[1:]), False)).count:
            rows, first = counted(bad.count, "row"), bad.samples[0][1].place
            lines.append(f"  {quoted('.'.join(path))} is null in {rows}, first in {first}")
    if lines:
        raise RejectedError(
            "\n".join(["The table's schema requires values that are missing:", *lines]),
            "Nothing was changed. Correct the data, or make the field optional with the engine "
            "that made the table.",
        )


def check_version(
    failing_rows: FailingRows,
    columns: Sequence[Column],
    contract: dict[str, Any] | None,
    exceeded: Sequence[RuleFailure] = (),
) -> Validation | None:
    """Check a version's rows against its contract, and raise ContractError if they break it.

    Returns the report, which may hold warnings, or None if there is no contract.
    """
    if contract is None:
        return passed(None, exceeded)
    # pandera takes long to import, and most commits have no contract.
    from odvs.contracts.checker import ContractChecker

    checker = ContractChecker(failing_rows, [column.label for column in columns])
    return passed(checker.check(Contract.model_validate(contract)), exceeded)


def check_snapshot(snapshot: Snapshot, constraints: ConstraintCheck) -> None:
    """Raise RejectedError unless the snapshot keeps the constraints, and its key and contract.

    Rows that ODVS committed have passed their key and contract. Another engine's have not.
    """
    head = Head.at(snapshot)
    rules = head.binding_rules if snapshot.ruled_by or is_unchecked(snapshot) else DatasetConfig()
    # Another engine may have set these after ODVS committed the rows.
    key, required = head.identifier_key or rules.key, required_fields(head, head.columns)
    if key or rules.contract or constraints or required:
        failing_rows = failing_rows_of(snapshot, constraints.backend.workspace())
        # Nulls are checked first, since two null keys would be reported as one shared key.
        refuse_nulls(failing_rows, required)
        refuse_shared_keys(failing_rows.rows, key, lambda row: f"row {row + 1:,}")
        check_rows(failing_rows, snapshot.columns, (), rules.contract, constraints)


def _null_rows(path: FieldPath, rows: Rows, _: Workspace) -> Mask:
    """Mark the rows whose first column has a null at the nested `path`."""
    return concat_masks(_has_null(block.column(0), path) for block in rows.batches())


def _has_null(array: pa.Array, path: FieldPath) -> Mask:
    """Mark the values that have a null at the nested `path`.

    A field within a null struct, list or map is not missing.
    """
    if not path:
        return to_mask(array.is_null())
    names = [field.name for field in child_fields(array.type)]
    if path[0] not in names:
        return np.zeros(len(array), bool)
    inside = _has_null(children(array)[names.index(path[0])], path[1:])
    if pa.types.is_struct(array.type):
        return inside & to_mask(array.is_valid())
    return np.diff(starts_of(inside.astype(np.int64))[offsets(array).to_numpy()]) > 0


def is_unchecked(snapshot: Snapshot) -> bool:
    """Tell whether a snapshot's rows may be as another engine left them, and so never checked."""
    for commit in snapshot.ancestry():
        if commit.summary is None or commit.summary.action not in KEEPING_ROWS:
            return commit.summary is None
        if commit.parent_expired:
            break
    return True
