"""Following rows and cells back through the commits, to the one that gave them their values.

A claim is a row or one cell of it. A commit hands each claim to a parent that has the same values,
and answers for the rest. Claims wait by data file, so those of untouched files move on as they are.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from odvs.columnar.indices import NONE, Indices, Mask
from odvs.columnar.rows import Rows
from odvs.engines.local.comparison import in_common_types
from odvs.engines.local.matching import pair_equal, rows_differ
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.blame.files import SnapshotView
from odvs.versions.blame.results import Ancestors, Credit, history_order

# By its place in the revision that is blamed, each column as an earlier commit has it.
Followed = Mapping[int, Column]
# Claims are an array with three rows: the row's address, the question that it answers, and the
# column or WHOLE_ROW. While they wait, an address counts from the start of its file.
ADDRESS, ANSWER, COLUMN = range(3)
WHOLE_ROW = -1


def columns_in_parent(columns: Followed, commit: Snapshot, parent: Snapshot) -> dict[int, Column]:
    """Map a commit's columns to the same columns in its parent, without those that it lacks."""
    earlier = {new.name: old for old, new in pair_columns(parent.columns, commit.columns)}
    return {at: earlier[column.name] for at, column in columns.items() if column.name in earlier}


class ParentComparison:
    """A comparison of a commit's rows with those of one parent.

    Only the rows that the two do not share are read, since the rest cannot differ.
    """

    def __init__(
        self, commit: SnapshotView, parent: SnapshotView, columns: Followed, key: Sequence[int]
    ) -> None:
        self.commit, self.parent = commit, parent
        self.columns = columns_in_parent(columns, commit.snapshot, parent.snapshot)
        self._own, self._workspace = columns, commit.files.workspace
        self._key = key if set(key) <= self.columns.keys() else ()
        mine, theirs = self._read_differently()
        self.fresh = np.sort(np.concatenate([commit.missing_from(parent), mine]))
        self._their_others = theirs

    def is_shared(self, addresses: Indices) -> Mask:
        """Mark the commit's rows that the parent reads alike from the same file and position."""
        return np.append(self.fresh, NONE)[np.searchsorted(self.fresh, addresses)] != addresses

    def equal_rows(self, addresses: Indices) -> Indices:
        """Find for each unshared row the address of the parent's equal row, or NONE."""
        return np.append(self._gone, NONE)[self._equal[np.searchsorted(self.fresh, addresses)]]

    def equal_cells(self, addresses: Indices, width: int) -> tuple[Indices, Mask]:
        """Find for each unshared row the parent's row with its key, and mark the equal cells.

        The address is NONE where the parent lacks the key.
        """
        places, same = (
            np.searchsorted(self.fresh, addresses),
            np.zeros((len(addresses), width), bool),
        )
        partner = self._by_key[places]
        if len(paired := np.flatnonzero(partner != NONE)):
            old, new = self._rows[0].pick(partner[paired]), self._rows[1].pick(places[paired])
            # A column that the commit lacks is null on both sides.
            same[paired] = True
            for at, name in zip(self._own, new.names, strict=True):
                same[paired, at] = ~rows_differ(old.select([name]), new.select([name]))
        return np.append(self._gone, NONE)[partner], same

    @cached_property
    def _gone(self) -> Indices:
        """The addresses of the parent's rows that the commit does not share."""
        return np.sort(np.concatenate([self.parent.missing_from(self.commit), self._their_others]))

    @cached_property
    def _rows(self) -> tuple[Rows, Rows]:
        """The unshared rows of the parent and of the commit, in common types."""
        return self._in_both(self._gone, self.fresh, list(self._own))

    @cached_property
    def _equal(self) -> Indices:
        """The place in `_gone` of an equal row, or NONE, for each of the commit's unshared rows."""
        if not (self.columns and len(self._gone)):
            return np.full(len(self.fresh), NONE)
        return pair_equal(*self._rows)[0]

    @cached_property
    def _by_key(self) -> Indices:
        """The place in `_gone` of the row with the same key, or NONE, for each unshared row."""
        if not (self._key and len(self._gone)):
            return np.full(len(self.fresh), NONE)
        places = [list(self._own).index(at) for at in self._key]
        return pair_equal(*(rows.select(places) for rows in self._rows))[0]

    def _in_both(self, theirs: Indices, mine: Indices, wanted: list[int]) -> tuple[Rows, Rows]:
        """Read the `wanted` columns of some rows of the parent and the commit, in common types."""
        old = self.parent.rows(theirs, [self.columns.get(at) for at in wanted])
        new = self.commit.rows(mine, [self._own[at] for at in wanted])
        return in_common_types(old, new, self._workspace)

    def _read_differently(self) -> tuple[Indices, Indices]:
        """Find the rows that both store in one place, but read with other values.

        That happens where a dropped column is back. The commit's addresses come first, then the
        parent's.
        """
        doubtful = [
            at
            for at, new in self._own.items()
            if not (old := self.columns.get(at))
            or (old.field_id, old.type) != (new.field_id, new.type)
        ]
        found: tuple[list[Indices], list[Indices]] = (
            [np.zeros(0, np.int64)],
            [np.zeros(0, np.int64)],
        )
        for name in self.commit.by_name.keys() & self.parent.by_name.keys() if doubtful else ():
            shared = np.flatnonzero(self.commit.live(name) & self.parent.live(name))
            mine, theirs = self.commit.start[name] + shared, self.parent.start[name] + shared
            unlike = rows_differ(*self._in_both(theirs, mine, doubtful))
            found[0].append(mine[unlike])
            found[1].append(theirs[unlike])
        return np.concatenate(found[0]), np.concatenate(found[1])


@dataclass
class _WaitingClaims:
    """The claims that have reached a commit and wait for its visit, by data file."""

    view: SnapshotView
    columns: dict[int, Column] = field(default_factory=dict)
    claims: dict[str, list[Indices]] = field(default_factory=lambda: defaultdict(list))

    def add(self, claims: Indices) -> None:
        """Queue claims under the data files that their rows lie in."""
        claims = claims[:, np.argsort(claims[ADDRESS], kind="stable")]
        for name, at in self.view.by_file(claims[ADDRESS]):
            claims[ADDRESS, at] -= self.view.start[name]
            self.claims[name].append(claims[:, at])

    def take(self, names: Sequence[str]) -> Indices:
        """Remove and return the claims of the named data files."""
        shift = {name: np.array([[self.view.start[name]], [0], [0]]) for name in names}
        parts = [part + shift[name] for name in names for part in self.claims.pop(name)]
        return np.concatenate([np.zeros((3, 0), np.int64), *parts], axis=1)


class BlameWalk:
    """A walk back through the commits, to find the last change of some rows or cells.

    It runs when it is made. `credits[answers[n]]` is then the last change of the nth one asked
    about.
    """

    def __init__(
        self,
        ancestors: Ancestors,
        start: SnapshotView,
        key: Sequence[int],
        addresses: Indices,
        columns: Indices,
    ) -> None:
        self._ancestors, self._key, self._width = ancestors, key, len(start.snapshot.columns)
        self.credits: list[Credit] = []
        self.answers = np.full(len(addresses), NONE)
        first = _WaitingClaims(start, dict(enumerate(start.snapshot.columns)))
        first.add(np.stack([addresses, np.arange(len(addresses)), columns]))
        self._waiting = {start.snapshot.id: first}
        while self._waiting:
            newest = max(self._waiting, key=lambda n: history_order(self._waiting[n].view.snapshot))
            if (waiting := self._waiting.pop(newest)).claims:
                self._visit(waiting)

    def _visit(self, here: _WaitingClaims) -> None:
        """Hand a commit's claims to its parents, and credit it with those that none takes."""
        view, steps, left = (
            here.view,
            list[tuple[ParentComparison, _WaitingClaims]](),
            here.take([]),
        )
        for parent in view.snapshot.parents:
            if not (here.claims or left.size):
                break
            if parent.id not in self._waiting and (earlier := self._ancestors.view(parent)):
                self._waiting[parent.id] = _WaitingClaims(earlier)
            if (there := self._waiting.get(parent.id)) is not None:
                steps.append(
                    (step := ParentComparison(view, there.view, here.columns, self._key), there)
                )
                there.columns = step.columns | there.columns
                touched = {name for name, _ in view.by_file(step.fresh)}
                for name in here.claims.keys() - touched:
                    there.claims[name] += here.claims.pop(name)
                left = np.concatenate([left, here.take(list(here.claims))], axis=1)
                left = _hand_over_rows(step, there, left)
        left = np.concatenate([left, here.take(list(here.claims))], axis=1)
        if steps and self._key:
            left = self._hand_over_cells(steps, left)
        if left.size:
            self._answer(self._ancestors.credit(view.snapshot), left[ANSWER])
        views = [waiting.view for waiting in self._waiting.values()]
        view.files.forget([n for n in view.by_name if all(n not in v.by_name for v in views)])

    def _hand_over_cells(
        self, steps: Sequence[tuple[ParentComparison, _WaitingClaims]], left: Indices
    ) -> Indices:
        """Hand claims on cells to a parent with the same value there, and return the rest.

        A row that a merge put together is split into its cells, and so is as new as the newest edit
        in it.
        """
        asked = (left[COLUMN] != WHOLE_ROW) | (len(steps) > 1)
        if not asked.any():
            return left
        claims, left = left[:, asked], left[:, ~asked]
        found = [step.equal_cells(claims[ADDRESS], self._width) for step, _ in steps]
        some, every = (how([same for _, same in found], axis=0) for how in (np.any, np.all))
        cells = np.flatnonzero(claims[COLUMN] != WHOLE_ROW)
        wanted = some & ~every & (some.all(axis=1) & (claims[COLUMN] == WHOLE_ROW))[:, None]
        wanted[cells, claims[COLUMN, cells]] = some[cells, claims[COLUMN, cells]]
        own = ~wanted.any(axis=1)
        for (_, there), (partner, same) in zip(steps, found, strict=True):
            rows, columns = np.nonzero(wanted & same)
            there.add(np.stack([partner[rows], claims[ANSWER, rows], columns]))
            wanted &= ~same
        return np.concatenate([left, claims[:, own]], axis=1)

    def _answer(self, credit: Credit, answers: Indices) -> None:
        """Credit a commit with these answers, except those that have one at least as new."""
        # The last entry is for those that have no answer yet.
        earlier = np.array([*(other.time < credit.time for other in self.credits), True])
        self.answers[answers[earlier[self.answers[answers]]]] = len(self.credits)
        self.credits.append(credit)


def _hand_over_rows(step: ParentComparison, there: _WaitingClaims, claims: Indices) -> Indices:
    """Hand a parent the claims whose rows it has unchanged, and return the rest."""
    shared = step.is_shared(claims[ADDRESS])
    passing = _WaitingClaims(step.commit)
    passing.add(claims[:, shared])
    for name, parts in passing.claims.items():
        there.claims[name] += parts
    if not (claims := claims[:, ~shared]).size:
        return claims
    partner = step.equal_rows(claims[ADDRESS])
    there.add(np.vstack([partner, claims[ANSWER:]])[:, partner != NONE])
    return claims[:, partner == NONE]
