"""What gc leaves in a table's properties. docs/reference/storage.md has the format.

A commit goes in two steps. First it is marked as expired, and no revision names it any more. A day
later, when whoever loaded the table before that has finished, it is removed with its files.
"""

import time
from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Snapshot

from odvs.errors import StorageError
from odvs.storage.metadata.ancestry import Links, closure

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
# These end in a time, in milliseconds.
MAIN_AT = "odvs.main-at."
# Begins the ref by which a run of gc shuts out others.
TURN = "gc@"


def now() -> float:
    """The clock by which gc judges every age."""
    return time.time()


class Mark(NamedTuple):
    milliseconds: int
    # The table's last one then. A later snapshot was made by a writer who may not have known.
    sequence_number: int


class Expiry:
    def __init__(self, name: str, metadata: TableMetadata) -> None:
        self._name, self._metadata = name, metadata

    @cached_property
    def graph(self) -> dict[int, Links]:
        """Of every stored snapshot, expired or not. No link leads to one that is removed."""
        stored = self.stated
        return {
            number: Links(
                links.parent if links.parent in stored else None,
                tuple(other for other in links.merged if other in stored),
                links.other if links.other in stored else None,
                links.is_step,
            )
            for number, links in stored.items()
        }

    @cached_property
    def stated(self) -> dict[int, Links]:
        """The links as the metadata has them, also to snapshots that are not stored."""
        parents, merges = self._numbers(PARENT), self._numbers(MERGED)

        def links(snapshot: Snapshot) -> Links:
            summary = snapshot.summary.additional_properties if snapshot.summary else {}
            other = [int(summary["odvs.other"])] if "odvs.other" in summary else []
            is_merge = summary.get("odvs.action") == "merge"
            first = parents.get(snapshot.snapshot_id, [snapshot.parent_snapshot_id])
            return Links(
                next(iter(first), None),
                tuple(merges.get(snapshot.snapshot_id, other if is_merge else [])),
                None if is_merge else next(iter(other), None),
                summary.get("odvs.action") in ("undo", "redo"),
            )

        return {snapshot.snapshot_id: links(snapshot) for snapshot in self._metadata.snapshots}

    @cached_property
    def marks(self) -> dict[int, Mark]:
        """The expired snapshots. A ref or commit that came just too late brings its own back."""
        marks = {
            number: Mark(*values)
            for number, values in self._numbers(EXPIRED).items()
            if number in self.graph and len(values) == len(Mark._fields)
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
        """The snapshots that a version, branch or hold points to."""
        refs = self._metadata.refs.items()
        return {ref.snapshot_id for name, ref in refs if not name.startswith(TURN)}

    @property
    def kept_records(self) -> dict[int, tuple[str, str]]:
        """The path and SHA-256 of each record that has outlasted its commit."""
        parts = {n: text.partition(",") for n, text in self.properties(KEPT_RECORD).items()}
        return {number: (path, sha256) for number, (sha256, _, path) in parts.items()}

    @cached_property
    def removed_before(self) -> Mapping[int, list[int]]:
        """For a commit, the removed ones between it and its parents."""
        return self._numbers(REMOVED)

    def gap_before(self, commit: int, going: Container[int]) -> list[int]:
        """The commits between this one and the parents that stay: removed ones, and `going`."""

        def gone_parents(number: int) -> list[int]:
            return [parent for parent in self.graph[number].parents if parent in going]

        passed = closure(gone_parents(commit), gone_parents)
        earlier = (old for n in (commit, *passed) for old in self.removed_before.get(n, ()))
        return sorted({*passed, *earlier})

    @property
    def main_log(self) -> dict[int, int]:
        """Where main moved at each time, oldest first. Iceberg forgets that with a snapshot."""
        log = {at: ids[0] for at, ids in self._numbers(MAIN_AT).items() if ids}
        latest = 0
        for entry in self._metadata.snapshot_log:
            # The moves keep their order even where a clock was set back.
            latest = max(entry.timestamp_ms, latest + 1)
            log[latest] = entry.snapshot_id
        return dict(sorted(log.items()))

    def notes(self, prefix: str, snapshot_id: int) -> bool:
        """Whether the table has this property for the snapshot."""
        return f"{prefix}{snapshot_id}" in self._metadata.properties

    def properties(self, prefix: str) -> dict[int, str]:
        found = ((n.removeprefix(prefix), n, v) for n, v in self._metadata.properties.items())
        return {self._number(end): value for end, name, value in found if end != name}

    def _numbers(self, prefix: str) -> Mapping[int, list[int]]:
        return {
            number: [self._number(part) for part in text.split(",") if part != "none"]
            for number, text in self.properties(prefix).items()
        }

    def _number(self, text: str) -> int:
        try:
            return int(text)
        except ValueError:
            raise StorageError(
                f"A table property that gc gave dataset {self._name} is damaged.",
                "Restore the table's metadata from a backup of the warehouse.",
            ) from None


def still_stored(snapshots: Iterable[int]) -> list[update.TableUpdate]:
    """Updates that change nothing, and fail if one is removed. Iceberg has no such assertion."""
    name = {"ref-name": "stored@"}
    updates: list[update.TableUpdate] = []
    for number in snapshots:
        tag = {**name, "type": "tag", "snapshot-id": number}
        updates.append(update.SetSnapshotRefUpdate.model_validate(tag))
        updates.append(update.RemoveSnapshotRefUpdate.model_validate(name))
    return updates


def format_ids(numbers: Iterable[int | None]) -> str:
    """Never empty, since a catalog may drop such a property."""
    return ",".join(str(number) for number in numbers if number is not None) or "none"
