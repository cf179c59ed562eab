"""The state that gc keeps in a table's properties.

docs/reference/storage.md has the format.

A commit goes in two steps. First it is marked as expired, and no revision names it any more. A day
later, when whoever loaded the table before that has finished, it is removed with its files.
"""

import time
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from odvs.errors import StorageError
from odvs.storage.metadata.ancestry import CommitLinks, closure
from odvs.storage.metadata.commit_metadata import imported_time

WAIT_SECONDS = 24 * 60 * 60
RETENTION = "odvs.keep-unnamed"
# Each of these begins the names of properties that end in a snapshot id.
EXPIRED = "odvs.expired."
PARENT = "odvs.parent."
MERGED = "odvs.merged."
REMOVED = "odvs.removed."
KEPT_RECORD = "odvs.kept-record."
# Marks a snapshot that a fetch brought without a parent.
SHALLOW = "odvs.shallow."
# Begins the properties that keep main's log. Each ends in a time, in milliseconds.
MAIN_AT = "odvs.main-at."
# Begins the ref by which a run of gc shuts out others.
GC_LOCK_REF = "gc@"


def now() -> float:
    """Return the time in seconds, from the one clock by which gc judges every age."""
    return time.time()


class ExpiryMark(NamedTuple):
    """The time at which gc marked a snapshot as expired."""

    milliseconds: int
    # The table's last sequence number then. A later snapshot's writer may not have seen the mark.
    sequence_number: int


class ExpiryState:
    """A view of a table's commit graph, and of the commits that gc has expired or removed."""

    def __init__(self, name: str, metadata: TableMetadata) -> None:
        self._name, self._metadata = name, metadata

    @cached_property
    def graph(self) -> dict[int, CommitLinks]:
        """The links of every stored snapshot, expired or not, without those to removed ones."""
        stored = self.stored_links
        return {
            number: CommitLinks(
                links.parent if links.parent in stored else None,
                tuple(other for other in links.merged if other in stored),
                links.other if links.other in stored else None,
                links.is_undo_or_redo,
            )
            for number, links in stored.items()
        }

    @cached_property
    def stored_links(self) -> dict[int, CommitLinks]:
        """Each snapshot's links as the metadata has them, even to snapshots that are gone."""
        parents, merges = self._numbers(PARENT), self._numbers(MERGED)

        def links(snapshot: Snapshot) -> CommitLinks:
            summary = snapshot.summary.additional_properties if snapshot.summary else {}
            other = [int(summary["odvs.other"])] if "odvs.other" in summary else []
            is_merge = summary.get("odvs.action") == "merge"
            first = parents.get(snapshot.snapshot_id, [snapshot.parent_snapshot_id])
            return CommitLinks(
                next(iter(first), None),
                tuple(merges.get(snapshot.snapshot_id, other if is_merge else [])),
                None if is_merge else next(iter(other), None),
                summary.get("odvs.action") in ("undo", "redo"),
            )

        return {snapshot.snapshot_id: links(snapshot) for snapshot in self._metadata.snapshots}

    @cached_property
    def marks(self) -> dict[int, ExpiryMark]:
        """The expiry mark of each expired snapshot, by id.

        A mark is void if a ref points to the snapshot, or a commit made after the mark needs it.
        """
        marks = {
            number: ExpiryMark(*values)
            for number, values in self._numbers(EXPIRED).items()
            if number in self.graph and len(values) == len(ExpiryMark._fields)
        }
        needed = [number for number in self.named if number in marks]
        needed += [
            number
            for snapshot in (self._metadata.snapshots if marks else ())
            if snapshot.snapshot_id not in marks
            for number in self.graph[snapshot.snapshot_id].needs
            if number in marks and (snapshot.sequence_number or 0) > marks[number].sequence_number
        ]
        for number in closure(needed, lambda n: self.graph[n].needs if n in marks else ()):
            marks.pop(number, None)
        return marks

    @property
    def named(self) -> set[int]:
        """The ids of the snapshots that a version, branch or internal ref points to."""
        refs = self._metadata.refs.items()
        return {ref.snapshot_id for name, ref in refs if not name.startswith(GC_LOCK_REF)}

    @property
    def kept_records(self) -> dict[int, tuple[str, str]]:
        """The path and SHA-256 of each commit metadata file that has outlasted its commit."""
        parts = {n: text.partition(",") for n, text in self.properties(KEPT_RECORD).items()}
        return {number: (path, sha256) for number, (sha256, _, path) in parts.items()}

    @cached_property
    def removed_before(self) -> Mapping[int, list[int]]:
        """The ids of the removed commits between each commit and its present parents."""
        return self._numbers(REMOVED)

    def gap_before(self, commit: int, going: Container[int]) -> list[int]:
        """List the commits, removed or `going`, between a commit and its ancestors that stay."""

        def gone_parents(number: int) -> list[int]:
            return [parent for parent in self.graph[number].parents if parent in going]

        passed = closure(gone_parents(commit), gone_parents)
        earlier = (old for n in (commit, *passed) for old in self.removed_before.get(n, ()))
        return sorted({*passed, *earlier})

    @property
    def main_log(self) -> dict[int, int]:
        """The snapshot that main moved to at each time in milliseconds, oldest first.

        It includes the moves to removed snapshots, which Iceberg's own log forgets. An imported
        commit counts from the time that it was given.
        """
        log = {at: ids[0] for at, ids in self._numbers(MAIN_AT).items() if ids}
        saved_at = {number: at for at, number in sorted(log.items(), reverse=True)}
        latest, last_saved = 0, max(log, default=0)
        for at, number, is_imported in self._moves_of_main():
            if is_imported:
                # gc has saved the log from its start, so a move that it lacks is a later one.
                at = saved_at.get(number, max(at, last_saved + 1))
            # The moves keep their order even where a clock was set back.
            latest = max(at, latest + 1)
            log[latest] = number
        return dict(sorted(log.items()))

    def _moves_of_main(self) -> Iterator[tuple[int, int, bool]]:
        """Yield the time and snapshot of each move in Iceberg's log, and whether it was imported.

        A fast-forward over imported commits is a move to each of them.
        """
        stored = {raw.snapshot_id: raw for raw in self._metadata.snapshots}
        passed: set[int] = set()
        before = None
        for entry in self._metadata.snapshot_log:
            line: list[Snapshot] = []
            number: int | None = entry.snapshot_id
            while number is not None and number in stored and number not in passed:
                passed.add(number)
                line.append(stored[number])
                number = stored[number].parent_snapshot_id
            if number in passed and number != before:
                # It came by a merge, whose first parents this main never had.
                line = line[:1]
            given = {
                raw.snapshot_id: imported_time(raw.summary.additional_properties)
                for raw in reversed(line)
                if raw.summary
            }
            yield from ((at, commit, True) for commit, at in given.items() if at is not None)
            if given.get(before := entry.snapshot_id) is None:
                yield entry.timestamp_ms, before, False

    def has_property(self, prefix: str, snapshot_id: int) -> bool:
        """Tell whether the table has the property with this prefix for the snapshot."""
        return f"{prefix}{snapshot_id}" in self._metadata.properties

    def properties(self, prefix: str) -> dict[int, str]:
        """Return the table properties with this prefix, by the number that ends their names."""
        found = ((n.removeprefix(prefix), n, v) for n, v in self._metadata.properties.items())
        return {self._number(end): value for end, name, value in found if end != name}

    def _numbers(self, prefix: str) -> Mapping[int, list[int]]:
        """Parse the properties with this prefix as lists of numbers."""
        return {
            number: [self._number(part) for part in text.split(",") if part != "none"]
            for number, text in self.properties(prefix).items()
        }

    def _number(self, text: str) -> int:
        """Parse a number in one of gc's properties, and report anything else as damage."""
        try:
            return int(text)
        except ValueError:
            raise StorageError(
                f"A table property that gc gave dataset {self._name} is damaged.",
                "Restore the table's metadata from a backup of the warehouse.",
            ) from None


def assert_snapshots_exist(snapshots: Iterable[int]) -> list[update.TableUpdate]:
    """Build updates that change nothing, but fail if one of the snapshots has been removed.

    Iceberg has no such assertion.
    """
    name = {"ref-name": "stored@"}
    updates: list[update.TableUpdate] = []
    for number in snapshots:
        tag = {**name, "type": "tag", "snapshot-id": number}
        updates.append(update.SetSnapshotRefUpdate.model_validate(tag))
        updates.append(update.RemoveSnapshotRefUpdate.model_validate(name))
    return updates


def format_ids(numbers: Iterable[int | None]) -> str:
    """Join snapshot ids with commas, as a property's value.

    No ids give "none", since an Iceberg catalog may drop an empty property.
    """
    return ",".join(str(number) for number in numbers if number is not None) or "none"
