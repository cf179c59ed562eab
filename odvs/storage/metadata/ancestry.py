"""The graph of a table's commits, and what snapshots inherit from ancestors that have expired.

A branch's key, contract and logical types are in the record of its last ODVS commit. So whatever
moves a branch to such a commit also names that record in a table property, which outlasts expiry.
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

Node = TypeVar("Node")
_PREFIX = "odvs.inherited."


@dataclass(frozen=True)
class Links:
    """The snapshots that one snapshot refers to."""

    parent: int | None = None
    merged: tuple[int, ...] = ()
    # The commit that it reverted or restored, also by undo or redo.
    other: int | None = None
    # Whether it is an undo or redo, whose parent a later redo goes by.
    is_step: bool = False

    @property
    def parents(self) -> tuple[int, ...]:
        return self.merged if self.parent is None else (self.parent, *self.merged)

    @property
    def needs(self) -> tuple[int, ...]:
        return self.parents if self.other is None else (*self.parents, self.other)


Graph = Mapping[int, Links]


def closure(starts: Iterable[Node], step: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """The starts and all that `step` leads to, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for commit in found:
        fresh = [other for other in dict.fromkeys(step(commit)) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found


def bridged(graph: Graph, commit: int, gone: Collection[int]) -> Links:
    """Its links to the nearest commits that stay, so that it reaches all of those as before."""
    links = graph[commit]
    if not any(parent in gone for parent in links.parents):
        return links
    parent = links.parent
    while parent is not None and parent in gone:
        parent = graph[parent].parent
    passed = closure(links.parents, lambda other: graph[other].parents if other in gone else ())
    merged = tuple(other for other in passed if other not in gone and other != parent)
    return replace(links, parent=parent, merged=merged)


def with_what_they_need(graph: Graph, wanted: Iterable[int], foreign: Collection[int]) -> set[int]:
    """The wanted commits, and each one that a kept commit needs.

    That is a merge base of two of them, the `other` of one, the parent of a step, and the commit
    whose record a `foreign` snapshot inherits.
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
            needed = (links.other, links.parent if links.is_step else None)
            kept.update(other for other in needed if other is not None)
        for parent in links.parents:
            through[parent].append(reaching)
    return kept


class Inherited(NamedTuple):
    """The branch moved to the commit at this sequence number of the table."""

    branch: str
    sequence_number: int
    snapshot_id: int
    sha256: str
    path: str

    @property
    def name(self) -> str:
        return f"{_PREFIX}{self.branch}@{self.sequence_number}"

    @property
    def value(self) -> str:
        return f"{self.snapshot_id},{self.sha256},{self.path}"


def read_inherited(properties: Mapping[str, str]) -> list[Inherited]:
    """Read a table's entries, oldest first."""
    entries = []
    for name, text in properties.items():
        if name.startswith(_PREFIX):
            branch, _, number = name.removeprefix(_PREFIX).rpartition("@")
            commit, sha256, path = text.split(",", 2)
            entries.append(Inherited(branch, int(number), int(commit), sha256, path))
    return sorted(entries, key=lambda entry: entry.sequence_number)


def built_on(snapshot: Snapshot, io: FileIO) -> set[int]:
    """Find the ancestors that a snapshot itself names: its parent, and those that added a file."""
    manifests = snapshot.manifests(io)
    numbers = {entry.snapshot_id for m in manifests for entry in m.fetch_manifest_entry(io)}
    numbers |= {snapshot.parent_snapshot_id, *(m.added_snapshot_id for m in manifests)}
    return set(filter(None, numbers))


def with_entry(
    entries: Collection[Inherited], new: Inherited, foreign: Collection[int]
) -> dict[str, str | None]:
    """Give the property changes that add `new`, and remove those that no snapshot inherits.

    `foreign` has the sequence numbers of the other engines' snapshots.
    """
    line = [*(entry for entry in entries if entry.branch == new.branch), new]
    spent = (
        old.name
        for old, later in pairwise(line)
        if not any(old.sequence_number < number <= later.sequence_number for number in foreign)
    )
    return dict.fromkeys(spent) | {new.name: new.value}
