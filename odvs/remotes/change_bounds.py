"""Holding the commits that a push or a pull copies to the contract's bounds on a change.

Such a branch has moved one commit at a time where it was made, and each move is judged alone. So
the answer does not depend on how often someone pushes or pulls.
"""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from odvs.backend import Backend
from odvs.commit.gate import as_allowed, stored_columns
from odvs.commit.results import CommitResult
from odvs.commit.transaction import SnapshotContent, Transaction
from odvs.contracts.change_bounds import Bound, Change, bounds_of, exceeded_bounds
from odvs.contracts.results import ContractError
from odvs.errors import RejectedError
from odvs.names import quoted
from odvs.provenance import RuleFailure, Validation
from odvs.storage.metadata.commit_metadata import ACCEPT
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.difference import reuse_files
from odvs.versions.diff.compare import diff_snapshots
from odvs.versions.revisions import short_name


class LargeChangeError(ContractError):
    """Commits that are to be copied to `branch`, up to `tip`, exceed the contract's bounds."""

    def __init__(self, validation: Validation, branch: str, tip: Snapshot, remedy: str) -> None:
        super().__init__(validation)
        self.branch, self.tip, self.remedy = branch, tip, remedy


def check_copied(
    backend: Backend, replaced: Snapshot, tip: Snapshot, branch: str, remedy: str
) -> None:
    """Raise LargeChangeError if a commit after `replaced`, up to `tip`, changes too much."""
    failures = [
        failure.model_copy(update={"message": f"in {short_name(commit)}, {failure.message}"})
        for parent, commit, bounds in _unchecked_moves(replaced, tip)
        for failure in _exceeded(backend, parent, commit, bounds)
        if failure.severity == "error"
    ]
    if failures:
        validation = Validation(rules=len(failures), failures=failures)
        raise LargeChangeError(validation, branch, tip, remedy)


def accept_change(backend: Backend, refused: LargeChangeError) -> CommitResult:
    """Commit, with no change of rows, the record that a branch's large commits are meant."""
    name, branch = refused.tip.table.name, refused.branch
    transaction = Transaction(backend, name, ACCEPT, {"allow_large_change": True})

    def attempt() -> CommitResult:
        transaction.begin_on(backend.catalog.load(name), branch, "Accept a large change")
        if transaction.tip.id != refused.tip.id:
            raise RejectedError(f"{quoted(branch)} has moved meanwhile.", "Push again.")
        head, reader = transaction.head, transaction.reader
        allowed = as_allowed(refused.validation.failures)
        validation = Validation(rules=len(allowed), failures=allowed)
        result = transaction.describe(len(reader.addresses), validation=validation)
        layout, write = TableLayout.of_earlier(head, head), partial(reuse_files, reader, reader)
        content = SnapshotContent(head.columns, head.rules, layout, reader, write, None)
        return transaction.commit(result, content)

    return transaction.run(attempt)


def _unchecked_moves(
    replaced: Snapshot, tip: Snapshot
) -> Iterator[tuple[Snapshot, Snapshot, list[Bound]]]:
    """Yield the parent, commit and bounds of each move that the gate has not seen under them.

    Those are another engine's commits, and the ones that were made beside `replaced`, under
    another contract. What a merge brings in was measured as a whole when it was merged.
    """
    known, line, follows = replaced.reachable(), [], False
    for commit in takewhile(lambda made: made.id not in known, tip.ancestry()):
        if commit.summary and commit.summary.action == ACCEPT:
            break
        line.append(commit)
    for at, commit in enumerate(reversed(line)):
        if not follows and (at == 0 or len(commit.parents) > 1):
            follows = replaced.id in commit.reachable()
        if commit.summary and (follows or commit.summary.large_change):
            continue
        parent = commit.parent or replaced
        bounds = _bounds_at(parent if follows else replaced)
        if bounds and not (commit.summary and set(bounds) <= set(_bounds_at(parent))):
            yield parent, commit, bounds


def _bounds_at(snapshot: Snapshot) -> list[Bound]:
    return bounds_of(Head.at(snapshot).rules.contract)


def _exceeded(
    backend: Backend, parent: Snapshot, commit: Snapshot, bounds: list[Bound]
) -> list[RuleFailure]:
    """Measure the change from one stored snapshot to another against these bounds."""
    workspace = backend.workspace()
    found = diff_snapshots(parent, commit, workspace)
    change = Change(
        Head.at(parent),
        commit.columns,
        found.key,
        stored_columns(commit, workspace),
        found.added,
        found.removed,
        found.changed,
        len(SnapshotReader(parent, workspace).order),
    )
    return exceeded_bounds(change, bounds, [], workspace)
