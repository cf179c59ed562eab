"""Telling a rename that a user stated from one that a commit inferred from equal values."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from odvs.provenance import provenance_of
from odvs.storage.metadata.ancestry import closure
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot

# A column's origin, and two names that it has had.
Rename = tuple[int | None, str, str]


class StatedRenames:
    """The renames made with `table alter` or another engine's DDL in the history of some heads.

    One whose commit has expired is not known, and so counts as inferred.
    """

    def __init__(self, heads: Iterable[Head] = (), more: Iterable[Rename] = ()) -> None:
        self._heads, self._more = list(heads), list(more)

    def connect(self, one: Column, other: Column) -> bool:
        """Tell whether two forms of a column share a name or label, or stated renames join them."""
        if one.name == other.name or (one.label.strip() and one.label == other.label):
            return True
        pairs = [names for origin, *names in self._renames if origin == one.origin]
        # In both directions, because a revert takes a rename back.
        return other.name in closure(
            [one.name], lambda name: (n for names in pairs if name in names for n in names)
        )

    @cached_property
    def _renames(self) -> list[Rename]:
        """The renames given, and all those stated in the history of the heads."""
        found, history = list(self._more), dict[int, Snapshot]()
        for head in self._heads:
            if (tip := head.snapshot) is not None:
                history |= {number: tip.table.snapshots[number] for number in tip.reachable()}
                # Another engine renames without making a snapshot.
                found += _renamed(tip.columns, head.columns)
        return found + [rename for commit in history.values() for rename in _stated_in(commit)]


def _stated_in(commit: Snapshot) -> list[Rename]:
    """List the renames that a commit made with `table alter`, or took over from another engine."""
    parent = commit.parent
    if parent is None or parent.raw.schema_id == commit.raw.schema_id:
        return []
    changes = provenance_of(commit).schema_changes
    own = {c.new: c.old for c in changes if c.change == "renamed" and c.old is not None}
    if commit.summary and commit.summary.action == "alter":
        return [(c.origin, own[c.name], c.name) for c in commit.columns if c.name in own]
    if commit.parent_expired:
        return []
    # What the commit does not list as its own, another engine had renamed before it.
    return [rename for rename in _renamed(parent.columns, commit.columns) if rename[2] not in own]


def _renamed(old: Iterable[Column], new: Iterable[Column]) -> Iterator[Rename]:
    """Yield the origin, old name and new name of each column whose name has changed."""
    names = {column.origin: column.name for column in old}
    return (
        (c.origin, names[c.origin], c.name) for c in new if names.get(c.origin, c.name) != c.name
    )
