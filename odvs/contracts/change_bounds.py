"""Checking a change of a branch against the contract's bounds on rows and on drift."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.contracts.contract import Contract, Severity
from odvs.drift.measure import column_drift
from odvs.drift.results import ColumnDrift, share_text
from odvs.names import counted, find_column
from odvs.provenance import MAX_CHANGED, MAX_DRIFT, MAX_REMOVED, RuleFailure
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.read.snapshot_reader import SnapshotReader

# Gives some columns of every row of a version, in any order.
ReadColumns = Callable[[Sequence[str]], Rows]


@dataclass(frozen=True)
class Bound:
    """One rule of a contract about the size of a change. `column` is as the contract names it."""

    rule: str
    limit: float
    severity: Severity
    column: str | None = None


@dataclass(frozen=True)
class Change:
    """A version that is to replace a head, with its counts of rows as the commit reports them."""

    head: Head
    columns: Sequence[Column]
    key: Sequence[str]
    read: ReadColumns
    added: int
    removed: int
    changed: int
    # The number of rows that it replaces, and what messages call their place.
    rows_before: int
    place: str = ""


def bounds_of(contract: Mapping[str, Any] | None) -> list[Bound]:
    """List the bounds on a change that a stored contract has."""
    if contract is None:
        return []
    rules = Contract.model_validate(contract)
    return [
        Bound(rule, limit, part.severity)
        for part in rules.changes
        for rule in (MAX_REMOVED, MAX_CHANGED)
        if (limit := getattr(part, rule)) is not None
    ] + [
        Bound(MAX_DRIFT, column.max_drift, column.severity, column.name)
        for column in rules.columns
        if column.max_drift is not None
    ]


def exceeded_bounds(
    change: Change, old: Sequence[Bound], new: Sequence[Bound], workspace: Workspace
) -> list[RuleFailure]:
    """Check a change against the bounds of the head's contract, `old`, and of its own, `new`.

    Both bind, so that a commit cannot escape by bringing a looser contract.
    """
    if not (change.added or change.removed or change.changed):
        return []
    pairs = pair_columns(change.head.columns, change.columns)
    has_key = bool(change.key) and {after.name for _, after in pairs} >= set(change.key)
    found = [*_row_failures(change, [*old, *new], has_key)]
    found += _drift_failures(change, (old, new), pairs, workspace)
    # Of two limits on one thing that are both exceeded, the head's is reported.
    unique: dict[object, RuleFailure] = {}
    for failure in found:
        unique.setdefault((failure.rule, failure.column, failure.severity), failure)
    return list(unique.values())


def _row_failures(change: Change, bounds: Sequence[Bound], has_key: bool) -> Iterator[RuleFailure]:
    """Check the shares of rows removed and changed.

    Without a key an edit looks like a removal and an addition, so it counts under both rules.
    """
    removed, changed, note = change.removed, change.changed, ""
    if not has_key:
        removed, changed = removed + changed, changed + min(change.added, removed)
        note = ". Without a key, an edit cannot be told from a removal and an addition" * bool(
            changed
        )
    counts = {MAX_REMOVED: (removed, "removed"), MAX_CHANGED: (changed, "changed")}
    for bound in (bound for bound in bounds if bound.column is None):
        count, verb = counts[bound.rule]
        if count and (share := count / change.rows_before) > bound.limit:
            rows = f"{count:,} of {counted(change.rows_before, 'row')}{change.place}"
            yield _failure(bound, None, count, f"{rows} {verb}: {_over(share, bound)}{note}")


def _drift_failures(
    change: Change,
    bounds: Sequence[Sequence[Bound]],
    pairs: Sequence[tuple[Column, Column]],
    workspace: Workspace,
) -> Iterator[RuleFailure]:
    """Check the drift of the bounded columns that both versions have, reading only those."""
    head = change.head

    @cache
    def stored() -> Rows:
        assert head.snapshot is not None, "a first commit is no change"
        return SnapshotReader(head.snapshot, workspace).rows(head.columns, head.schema)

    @cache
    def drift(before: str, after: str) -> ColumnDrift:
        return column_drift(stored().select([before]), change.read([after]), workspace)

    for side, columns in enumerate((head.columns, change.columns)):
        names, labels = [c.name for c in columns], [c.label for c in columns]
        paired = {pair[side].name: (pair[0].name, pair[1].name) for pair in pairs}
        for bound in bounds[side]:
            name = None if bound.column is None else find_column(bound.column, names, labels)
            found = drift(*paired[name]) if name is not None and name in paired else None
            if found and found.distance is not None and found.distance > bound.limit:
                message = f"the values have drifted by {_over(found.distance, bound)}"
                yield _failure(bound, found.column, 1, message)


def _over(share: float, bound: Bound) -> str:
    """Word a share and the limit that it exceeds, in enough digits to tell them apart."""
    shown = share_text(share) if share - bound.limit > 0.001 else f"{share * 100:.8g}%"
    return f"{shown}, more than {bound.limit * 100:.8g}%"


def _failure(bound: Bound, column: str | None, count: int, message: str) -> RuleFailure:
    return RuleFailure(
        rule=bound.rule, column=column, severity=bound.severity, count=count, message=message
    )
