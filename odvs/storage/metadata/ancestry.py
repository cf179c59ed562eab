"""The graph of a table's commits, and what snapshots inherit from ancestors that have expired.

A branch's key, contract and logical types are in the metadata file of its last ODVS commit. So
whatever moves a branch to such a commit also names that file in a table property, which outlasts
expiry.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from graphlib import TopologicalSorter
from itertools import pairwise
from operator import or_
from typing import NamedTuple, TypeVar

from pyiceberg.io import FileIO
from pyiceberg.table.snapshots import Snapshot

from odvs.errors import damaged_property

Node = TypeVar("Node")
_PREFIX = "odvs.inherited."


@dataclass(frozen=True)
class CommitLinks:
    """The ids of the snapshots that one snapshot refers to."""

    parent: int | None = None
    merged: tuple[int, ...] = ()
    # The commit that it reverted or restored, also by undo or redo.
    other: int | None = None
    # An undo or redo needs its parent kept, because a later redo goes by it.
    is_undo_or_redo: bool = False

    @property
    def parents(self) -> tuple[int, ...]:
        """The first parent, if there is one, and then the merged ones."""
        return self.merged if self.parent is None else (self.parent, *self.merged)

    @property
    def needs(self) -> tuple[int, ...]:
        """The parents, and the commit that was reverted or restored."""
        return self.parents if self.other is None else (*self.parents, self.other)


Graph = Mapping[int, CommitLinks]


def closure(starts: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """List the start nodes and all that repeated calls of `step` reach, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for commit in found:
        fresh = [other for other in dict.fromkeys(step(commit)) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found


def links_skipping(graph: Graph, commit: int, gone: Collection[int]) -> CommitLinks:
    """Return a commit's links, with each parent in `gone` replaced by its nearest ancestors.

    The commit then still reaches every commit that stays and that it reached before.
    """
    links = graph[commit]
    if not any(parent in gone for parent in links.parents):
        return links
    parent = links.parent
    while parent is not None and parent in gone:
        parent = graph[parent].parent
    passed = closure(links.parents, lambda other: graph[other].parents if other in gone else ())
    merged = tuple(other for other in passed if other not in gone and other != parent)
    return replace(links, parent=parent, merged=merged)


def commits_to_keep(graph: Graph, wanted: Iterable[int], foreign: Collection[int]) -> set[int]:
    """Return the commits to keep: the wanted ones, and every one that a kept commit needs.

    That is a merge base of two kept commits, the commit that one reverted or restored, the parent
    of an undo or redo, and the commit whose metadata a `foreign` snapshot inherits.
    """
    kept, heirs = set(wanted), set()
    oldest_first = TopologicalSorter({n: links.needs for n, links in graph.items()}).static_order()
    # For each child of a commit, the kept commits that reach that child, one bit each.
    through: dict[int, list[int]] = defaultdict(list)
    for bit, commit in enumerate(reversed(list(oldest_first))):
        links, ways = graph[commit], through.pop(commit, [])
        reaching = reduce(or_, ways, 0)
        lines_meet = reaching and reaching not in ways
        if lines_meet or (commit in heirs and commit not in foreign):
            kept.add(commit)
        if commit in foreign and (commit in kept or commit in heirs):
            heirs.add(links.parent)
        if commit in kept:
            reaching |= 1 << bit
            needed = (links.other, links.parent if links.is_undo_or_redo else None)
            kept.update(other for other in needed if other is not None)
        for parent in links.parents:
            through[parent].append(reaching)
    return kept


class InheritedMetadata(NamedTuple):
    """A table property that names the metadata file of the commit that a branch moved to.

    `sequence_number` is the table's at the time of the move.
    """

    branch: str
    sequence_number: int
    snapshot_id: int
    sha256: str
    path: str

    @property
    def name(self) -> str:
        """The name of the table property."""
        return f"{_PREFIX}{self.branch}@{self.sequence_number}"

    @property
    def value(self) -> str:
        """The value of the table property."""
        return f"{self.snapshot_id},{self.sha256},{self.path}"


def read_inherited(properties: Mapping[str, str]) -> list[InheritedMetadata]:
    """Parse a table's `odvs.inherited.*` properties, oldest first."""
    entries = []
    for name, text in properties.items():
        if name.startswith(_PREFIX):
            branch, _, number = name.removeprefix(_PREFIX).rpartition("@")
            try:
                commit, sha256, path = text.split(",", 2)
                entries.append(InheritedMetadata(branch, int(number), int(commit), sha256, path))
            except ValueError:
                raise damaged_property(name) from None
    return sorted(entries, key=lambda entry: entry.sequence_number)


def named_ancestors(snapshot: Snapshot, io: FileIO) -> set[int]:
    """Find the ancestors that a snapshot itself names: its parent, and those that added a file."""
    manifests = snapshot.manifests(io)
    numbers = {entry.snapshot_id for m in manifests for entry in m.fetch_manifest_entry(io)}
    numbers |= {snapshot.parent_snapshot_id, *(m.added_snapshot_id for m in manifests)}
    return set(filter(None, numbers))


def inheritance_changes(
    entries: Collection[InheritedMetadata], new: InheritedMetadata, foreign: Collection[int]
) -> dict[str, str | None]:
    """Return the property changes that add `new`, and drop its branch's unneeded entries.

    An entry is needed while another engine's snapshot inherits from it. `foreign` has the sequence
    numbers of those snapshots.
    """
    line = [*(entry for entry in entries if entry.branch == new.branch), new]
    spent = (
        old.name
        for old, later in pairwise(line)
        if not any(old.sequence_number < number <= later.sequence_number for number in foreign)
    )
    return dict.fromkeys(spent) | {new.name: new.value}
