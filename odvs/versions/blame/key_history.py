"""Finding one key in every commit, and what each did to its row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from odvs.columnar.exact import differs
from odvs.columnar.indices import Indices, concat_masks
from odvs.columnar.json_text import python_values
from odvs.columnar.rows import Rows
from odvs.columnar.text import as_given
from odvs.engines.local.comparison import compare, in_common_types
from odvs.results import Result
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.blame.files import SnapshotView, select_by_place
from odvs.versions.blame.results import Ancestors, Credit, history_order
from odvs.versions.blame.walk import Followed, columns_in_parent
from odvs.versions.merge.bases import merge_bases

ChangeKind = Literal["added", "changed", "removed", "resolved"]
# By the place of its column, each cell's old and new value.
_Cells = dict[int, tuple[Any, Any]]


class KeyCellChange(Result):
    """One cell's value before and after a commit."""

    column: str
    old: Any
    new: Any


class KeyEvent(Credit):
    """What one commit did to the row of a key.

    A merge is `resolved` if it settled a conflict. The old values are then those that lost.
    """

    change: ChangeKind
    cells: list[KeyCellChange]


@dataclass(frozen=True)
class _KeyState:
    """The rows that have the key in one snapshot."""

    snapshot: Snapshot
    # The file and position of each row that has the key.
    places: list[tuple[str, int]]
    rows: Rows


class KeyHistory:
    """A search for one key in a snapshot and all its ancestors.

    `wanted` is one row, with a column for each of the `key` columns of `start`.
    """

    def __init__(
        self, ancestors: Ancestors, start: SnapshotView, key: Sequence[int], wanted: Rows
    ) -> None:
        self._ancestors, self._key, self._wanted = ancestors, key, wanted
        self._start, self._workspace = start.snapshot, start.files.workspace
        self._found: dict[tuple[str, str], Indices] = {}
        self._followed = {start.snapshot.id: dict(enumerate(start.snapshot.columns))}
        self._states: dict[int, _KeyState] = {}
        self.addresses = self._find_in_snapshot(start)

    def search(self) -> list[KeyEvent]:
        """List what each commit did to the key's row, newest first."""
        commits = (self._start.table.snapshots[number] for number in self._start.reachable())
        for commit in sorted(commits, key=history_order, reverse=True):
            if commit.id in self._followed and (view := self._ancestors.view(commit)):
                self._find_in_snapshot(view)
                for parent in commit.parents:
                    columns = columns_in_parent(self._followed[commit.id], commit, parent)
                    self._followed[parent.id] = columns | self._followed.get(parent.id, {})
        states = sorted(
            self._states.values(), key=lambda s: (s.snapshot.time, history_order(s.snapshot))
        )
        return [event for state in states for event in self._events(state)][::-1]

    def _find_in_snapshot(self, view: SnapshotView) -> Indices:
        """Find and remember a snapshot's rows with the key, and return their addresses."""
        followed, places = self._followed[view.snapshot.id], []
        if set(self._key) <= followed.keys():
            for name in view.by_name:
                if len(found := self._find_in_file(view, name, [followed[at] for at in self._key])):
                    places += [(name, at) for at in found[view.live(name)[found]].tolist()]
        addresses = np.array([view.start[name] + at for name, at in places], np.int64)
        rows = view.rows(addresses, view.snapshot.columns)
        self._states[view.snapshot.id] = _KeyState(view.snapshot, places, rows)
        return addresses

    def _find_in_file(self, view: SnapshotView, name: str, key: Sequence[Column]) -> Indices:
        """Find the key's positions in a data file, which is searched once for all commits."""
        if (memo := (name, repr([(c.field_id, c.type) for c in key]))) not in self._found:
            keys = select_by_place(
                view.files.whole(view, view.by_name[name]), [c.name for c in key]
            )
            keys, wanted = in_common_types(keys, self._wanted, self._workspace)

            def search(block: pa.RecordBatch, _: int) -> Any:
                copies = wanted.block(0, 1).take(np.zeros(len(block), np.int64))
                return ~np.any(list(map(differs, block.columns, copies.columns)), axis=0)

            self._found[memo] = np.flatnonzero(concat_masks(keys.drain(search)))
        return self._found[memo]

    def _events(self, state: _KeyState) -> list[KeyEvent]:
        """List what a commit did to the key's row, compared with its parents."""
        commit = state.snapshot
        parents = [self._states[p.id] for p in commit.parents if p.id in self._states]
        found = [self._changes(parent, state, state) for parent in parents]
        found = found or [self._changes(None, state, state)]
        if contested := self._contested(state, parents):
            cells = {
                at: pair for changes in found[::-1] for _, c in changes for at, pair in c.items()
            }
            contested |= set.intersection(*map(_columns, found))
            found = [[("resolved", {at: cells[at] for at in sorted(contested & cells.keys())})]]
        # What some parent has already is no work of a merge.
        own, names = set.intersection(*map(_columns, found)), self._names(commit)
        return [
            KeyEvent(
                **dict(self._ancestors.credit(commit)),
                change=kind,
                cells=[
                    KeyCellChange(column=names[at], old=old, new=new)
                    for at, (old, new) in cells.items()
                    if at in own
                ],
            )
            for kind, cells in found[0]
            if own & cells.keys()
        ]

    def _contested(self, merge: _KeyState, parents: Sequence[_KeyState]) -> set[int]:
        """Find the columns that a merge's two parents have changed differently."""
        if len(parents) != 2:
            return set()
        if not (unlike := _columns(self._changes(parents[0], parents[1], merge))):
            return set()
        bases = merge_bases([parents[0].snapshot], parents[1].snapshot)
        for base in [self._states.get(base.id) for base in bases] or [None]:
            for parent in parents:
                unlike &= _columns(self._changes(base, parent, merge))
        return unlike

    def _changes(
        self, old: _KeyState | None, new: _KeyState, like: _KeyState
    ) -> list[tuple[ChangeKind, _Cells]]:
        """Compare the key's rows in two snapshots, in the columns of `like`."""
        columns = like.snapshot.columns
        if old and old.places == new.places and old.snapshot.columns == new.snapshot.columns:
            return []
        after = _in_columns(new, columns)
        before = _in_columns(old, columns) if old else Rows.empty(after.schema)
        followed = self._followed[like.snapshot.id]
        key = [str(columns.index(followed[at])) for at in self._key if at in followed]
        found = compare(before, after, key, self._workspace)
        olds, news = _values(before), _values(after)
        changes: list[tuple[ChangeKind, _Cells]] = []
        changes += [
            ("removed", {at: (v, None) for at, v in olds[n].items()}) for n in found.removed
        ]
        changes += [("added", {at: (None, v) for at, v in news[n].items()}) for n in found.added]
        common = [r.block(0, len(r)) for r in in_common_types(before, after, self._workspace)]
        for row in np.flatnonzero(found.changed):
            was = found.partner[row]
            pairs = zip(common[0].take([was]).columns, common[1].take([row]).columns, strict=True)
            unlike = [at for at, pair in enumerate(pairs) if differs(*pair)[0]]
            changes.append(("changed", {at: (olds[was][at], news[row][at]) for at in unlike}))
        return changes

    def _names(self, commit: Snapshot) -> list[str]:
        """Name a commit's columns as the blamed revision does, where it still has them."""
        followed: Followed = self._followed[commit.id]
        today = {column.name: self._start.columns[at].name for at, column in followed.items()}
        return [today.get(column.name, column.name) for column in commit.columns]


def _in_columns(state: _KeyState, columns: Sequence[Column]) -> Rows:
    """Arrange a state's rows in another snapshot's columns, with null for any it lacks."""
    own = state.snapshot.columns
    places = {new.name: str(own.index(old)) for old, new in pair_columns(own, columns)}
    return select_by_place(state.rows, [places.get(column.name) for column in columns])


def _values(rows: Rows) -> list[Mapping[int, Any]]:
    """Convert rows to JSON values, each row as a mapping from its columns' places."""
    texts = map(as_given, rows.block(0, len(rows)).columns, rows.schema)
    columns = list(map(python_values, texts))
    return [dict(enumerate(row)) for row in zip(*columns, strict=True)]


def _columns(changes: Sequence[tuple[ChangeKind, _Cells]]) -> set[int]:
    """Collect the places of the columns that these changes touch."""
    return {at for _, cells in changes for at in cells}
