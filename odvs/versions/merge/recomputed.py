"""The partitions that both sides of a merge have computed, each on its own.

Two results for one partition are alternatives. Merged row by row, they would be counted twice.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from odvs.columnar.indices import NONE, Indices, Mask
from odvs.ingest.slices import Scope, Slice, are_apart, parse_scope
from odvs.provenance import provenance_of
from odvs.storage.metadata.table import Snapshot
from odvs.versions.merge.alignment import RowAlignment
from odvs.versions.merge.conflicts import Take
from odvs.versions.merge.sides import MergeSide

# Its one part has no condition, and so holds every row.
_ALL_ROWS = Slice(((),))


@dataclass(frozen=True)
class Recomputed:
    """The scopes that each side has replaced since they parted, and that overlap, oldest first."""

    ours: Sequence[Scope] = ()
    theirs: Sequence[Scope] = ()

    @classmethod
    def between(cls, ours: Snapshot, theirs: Snapshot) -> "Recomputed":
        """Find the scopes in the commits that only one side has."""
        mine, other = _replaced(ours, theirs), _replaced(theirs, ours)
        return cls(_overlapping(mine, other), _overlapping(other, mine))

    def contested(
        self, sides: Sequence[MergeSide], rows: RowAlignment
    ) -> Iterator[tuple[str, Indices]]:
        """Yield the name and rows of each overlap in which each side has new rows of its own."""
        if not (self.ours and self.theirs):
            return
        on_one_side = rows.has.sum(axis=0) == 1
        own = [rows.has[side] & on_one_side for side in (Take.OURS, Take.THEIRS)]
        if not all(added.any() for added in own):
            return
        mine, other = (_last_holding(scopes, sides, rows) for scopes in (self.ours, self.theirs))
        pairs = np.where((mine == NONE) | (other == NONE), NONE, mine * len(self.theirs) + other)
        for pair in np.setdiff1d(np.intersect1d(pairs[own[0]], pairs[own[1]]), [NONE]):
            at = np.flatnonzero(pairs == pair)
            scopes = self.ours[mine[at[0]]], self.theirs[other[at[0]]]
            names = dict.fromkeys(str(scope) for scope in scopes if scope != _ALL_ROWS)
            yield " and ".join(names) or "of all rows", at


def _replaced(own: Snapshot, other: Snapshot) -> dict[Scope, Snapshot]:
    """Map each scope that a side has delivered to its last such commit that the other side lacks.

    Without a window, a commit counts only if a run made it. A person's commit is an edit.
    """
    commits = (own.table.snapshots[number] for number in own.reachable() - other.reachable())
    found: dict[Scope, Snapshot] = {}
    for commit in sorted(commits, key=lambda commit: commit.raw.sequence_number or 0):
        summary = commit.summary
        if summary and not summary.action and (summary.window or summary.run_id):
            scope = parse_scope(summary.window) if summary.window else _ALL_ROWS
            found.pop(scope, None)
            found[scope] = commit
    return found


def _overlapping(scopes: dict[Scope, Snapshot], others: Iterable[Scope]) -> list[Scope]:
    """Keep the scopes that may share a row with another, and that were no increment."""
    return [
        scope
        for scope, commit in scopes.items()
        if not all(are_apart(scope, other) for other in others)
        and not provenance_of(commit).incremental
    ]


def _last_holding(
    scopes: Sequence[Scope], sides: Sequence[MergeSide], rows: RowAlignment
) -> Indices:
    """Find for each row the number of the last scope that holds it, or NONE."""
    found = np.full(rows.count, NONE)
    for number, scope in enumerate(scopes):
        found[_inside(scope, sides, rows)] = number
    return found


def _inside(scope: Scope, sides: Sequence[MergeSide], rows: RowAlignment) -> Mask:
    """Mark the rows that ours or theirs has within a scope."""
    inside = np.zeros(rows.count, bool)
    for side in (Take.OURS, Take.THEIRS):
        if set(scope.columns) <= set((own := sides[side].rows).names):
            has = rows.has[side]
            inside[has] |= scope.locate(own)[0][rows.at[side, has]]
    return inside
