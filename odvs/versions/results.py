"""The result of a merge, revert, restore or their like, and the functions that build it."""

from collections.abc import Sequence

from odvs.commit.results import CommitResult, RowCounts
from odvs.commit.transaction import Transaction
from odvs.results import SnapshotId
from odvs.storage.metadata.table import Snapshot
from odvs.versions.diff.compare import diff_snapshots
from odvs.versions.diff.result import RuleChange


class MergeResult(CommitResult):
    """The result of a merge, revert, restore or their like. `other` is the commit brought in."""

    action: str
    other: SnapshotId | None
    fast_forward: bool = False
    resolved_conflicts: int = 0
    rule_changes: Sequence[RuleChange] = ()


def merge_result(
    transaction: Transaction,
    result: CommitResult,
    rule_changes: Sequence[RuleChange] = (),
    resolved_conflicts: int = 0,
) -> MergeResult:
    """Extend a commit's result with what a merge, revert or restore also reports."""
    return MergeResult(
        **dict(result),
        action=transaction.action,
        other=transaction.other,
        resolved_conflicts=resolved_conflicts,
        rule_changes=list(rule_changes),
    )


def describe_move(transaction: Transaction, snapshot: Snapshot) -> MergeResult:
    """Say what it would change to give the branch the content of a stored snapshot."""
    tip = transaction.tip.in_schema(transaction.head.schema or transaction.tip.schema)
    found = diff_snapshots(tip, snapshot, transaction.workspace)
    rows = len(transaction.reader.addresses) + found.added - found.removed
    counts = RowCounts(found.added, found.removed, found.changed)
    result = transaction.describe(rows, counts, found.schema_changes)
    return merge_result(transaction, result, found.rule_changes)


def nothing_to_commit(transaction: Transaction, warnings: Sequence[str] = ()) -> MergeResult:
    """End an attempt whose branch has all of the changes already."""
    result = transaction.describe(len(transaction.reader.addresses), warnings=warnings)
    return transaction.unchanged(merge_result(transaction, result))
