"""A record of the heads that were read and written, which shows the commits a user has not seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from odvs.storage.metadata.commit_metadata import COMPACT
from odvs.storage.metadata.table import MAIN, Snapshot, Table


class ReadKind(Enum):
    """The way in which the rows of a head came to be known."""

    # Every row and column was read into the program, or written to a file.
    READ = auto()
    EXPORTED = auto()
    # A frame was committed as the whole of it.
    WRITTEN = auto()
    # A query or some of its columns were read, or a page was shown.
    READ_IN_PART = auto()
    SHOWN = auto()


# The branch of a snapshot that was read while it was the head of none.
NOT_A_HEAD = ""
_IN_PART = (ReadKind.READ_IN_PART, ReadKind.SHOWN)
# The kinds of read that a file, a frame of some rows, or a whole frame may have been made from.
FOR_FILES = frozenset({ReadKind.READ, ReadKind.EXPORTED, ReadKind.READ_IN_PART})
FOR_SOME_ROWS = frozenset({ReadKind.READ, *_IN_PART})
FOR_FRAMES = FOR_SOME_ROWS | {ReadKind.WRITTEN}


@dataclass(frozen=True)
class ReadEvent:
    """One read or write of a snapshot, and the branch whose head it then was."""

    branch: str
    snapshot: Snapshot
    how: ReadKind = ReadKind.READ


def read_events(revisions: Mapping[str, Snapshot]) -> list[ReadEvent]:
    """Make the read events for revisions that have been resolved to snapshots.

    A revision counts for the branch that it names, or else for each branch whose head it is.
    """
    found = []
    for revision, snapshot in revisions.items():
        branches = snapshot.table.branches
        named = revision.rpartition("@")[2] if "@" in revision else MAIN
        named = MAIN if named == "HEAD" else named
        heads = [name for name, number in branches.items() if number == snapshot.id]
        names = [named] if named in branches else heads or [NOT_A_HEAD]
        found += [ReadEvent(name, snapshot) for name in names]
    return found


class ReadLog:
    """The heads that one store, or the frames that come from one read, have read and written.

    Its pickle has only names and ids, since a snapshot holds the keys to its table's files.
    """

    def __init__(self) -> None:
        # By dataset, branch and kind of read, oldest first.
        self._heads: dict[tuple[str, str, ReadKind], ReadEvent] = {}
        # By dataset and branch, the last head that it replaced without a check.
        self._overwritten: dict[tuple[str, str], Snapshot] = {}
        # The snapshots that it committed itself, which never count as unseen.
        self.own_commits: set[int] = set()
        # Those that its statements made. It knows of them, but no earlier frame has their rows.
        self.own_statements: set[int] = set()
        # Each branch that it fast-forwarded, with the commit that the branch came to.
        self.fast_forwards: set[tuple[str, int]] = set()
        # The ids in an unpickled log that still await their table. An overwrite has no kind.
        self._unresolved: list[tuple[str, str, ReadKind | None, int]] = []

    def __getstate__(self) -> dict[str, Any]:
        reads = [(*place, each.snapshot.id) for place, each in list(self._heads.items())]
        overwrites = [(*place, None, head.id) for place, head in list(self._overwritten.items())]
        ids = [*self._unresolved, *reads, *overwrites]
        return vars(self) | {"_heads": {}, "_overwritten": {}, "_unresolved": ids}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _resolve(self, table: Table) -> None:
        """Find the snapshots of a table that an unpickled log knows only by their ids."""
        if not (earlier := [entry for entry in self._unresolved if entry[0] == table.name]):
            return
        merged = ReadLog()
        for _, branch, how, number in earlier:
            if (snapshot := table.snapshots.get(number)) and how:
                merged.add([ReadEvent(branch, snapshot)], how)
            elif snapshot:
                merged.record_overwrite(snapshot, branch)
        for each in list(self._heads.values()):
            merged.add([each], each.how)
        self._heads, self._overwritten = merged._heads, merged._overwritten | self._overwritten
        self._unresolved = [entry for entry in self._unresolved if entry[0] != table.name]

    def record_overwrite(self, head: Snapshot, branch: str) -> None:
        """Record that a head was replaced unchecked, so that its commits count as seen."""
        self._overwritten[head.table.name, branch] = head

    def add(self, reads: Sequence[ReadEvent], how: ReadKind) -> None:
        """Record that these heads were read or written.

        A partial read never replaces an earlier one of its kind, whose rows may still be in use.
        """
        for each in reads:
            place = each.snapshot.table.name, each.branch, how
            if how not in _IN_PART:
                self._heads.pop(place, None)
            self._heads.setdefault(place, ReadEvent(each.branch, each.snapshot, how))

    def sources(
        self, head: Snapshot, branch: str, read_kinds: Collection[ReadKind]
    ) -> list[ReadEvent]:
        """List the heads that a delivery to the branch may be made from, the likeliest first.

        Whole heads come before parts, and the branch's own before those of other branches.
        """
        self._resolve(head.table)
        known = [
            each
            for (name, _, how), each in list(self._heads.items())
            if name == head.table.name and how in read_kinds
            # An old version is read in order to go back to it, unless a branch has started there.
            if each.branch != NOT_A_HEAD or head.id in each.snapshot.reachable()
        ]
        whole = [each for each in reversed(known) if each.how not in _IN_PART]
        parts = [each for each in known if each.how in _IN_PART]
        return sorted(whole + parts, key=lambda s: (s.how in _IN_PART, s.branch != branch))

    def unseen(self, head: Snapshot, branch: str, read: Snapshot) -> list[Snapshot]:
        """List the commits of others that `head` has and `read` lacks, oldest first."""
        self._resolve(head.table)
        seen, snapshots = read.reachable(), head.table.snapshots
        if overwritten := self._overwritten.get((head.table.name, branch)):
            seen |= overwritten.reachable()

        def is_news(commit: Snapshot) -> bool:
            parent = commit.raw.parent_snapshot_id
            if commit.parent_expired and parent not in seen and parent not in self.own_commits:
                return True
            return commit.id not in self.own_commits and not only_rewrites(commit)

        later = (snapshots[number] for number in head.reachable() - seen)
        return sorted(filter(is_news, later), key=lambda commit: commit.time)


def only_rewrites(commit: Snapshot) -> bool:
    """Tell whether a commit is a compaction, by any engine, and so changes no row."""
    return commit.summary.action == COMPACT if commit.summary else commit.operation == "replace"
