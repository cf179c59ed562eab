"""What each partition was loaded from, and whether other commits have changed its rows since.

A load is a run's commit of one partition. Any other commit that can change rows is an edit. The
table is the truth about both, and the registry adds what left no commit.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import odvs
from odvs.orchestration import (
    KEEPING_ROWS,
    LoadedFile,
    Receipt,
    Side,
    Timeline,
    Window,
    loads,
    timeline,
    window_in,
)
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.loads import source_files

# In a cursor and in the registry: the one partition of an asset that has none.
WHOLE = ""

_GOING_BACK = ("undo", "redo", "revert", "restore")


def receipt_key(node: DatasetNode, partition: str | None) -> str:
    """Name a partition in the registry. A window's own name would outlast a change of zone."""
    window = node.window(partition)
    return f"{window.start.isoformat()} {window.end.isoformat()}" if window else partition or WHOLE


def receipt_after_load(
    before: Receipt,
    number: int,
    report: Mapping[str, Any],
    stamps: Mapping[str, str],
    changed: bool,
) -> Receipt:
    """Make a partition's receipt after the load with this sequence number and commit report.

    `changed` tells whether the load gave stored keys new values, or removed them.
    """
    kept = before.files if report["incremental"] else {}
    read: dict[str, LoadedFile] = {}
    for source in report["sources"]:
        if uri := source["uri"]:
            read[uri] = LoadedFile(
                stamp=stamps.get(uri, ""),
                size=source["size"],
                sha256=source["sha256"],
                # The members of an archive share its URI.
                rows=source["rows"] + ((read[uri].rows or 0) if uri in read else 0),
                sequence_number=number,
                updated=kept[uri].updated if uri in kept else changed,
            )
    at_hand = {uri for uri, file in kept.items() if not file.gone}
    is_whole = not kept or (at_hand and at_hand <= read.keys())
    return Receipt(
        sequence_number=number,
        verified=number if is_whole else before.verified,
        rows=None if report["incremental"] else report["rows_kept"],
        source=report["source"] or "",
        files=kept | read,
    )


@dataclass(frozen=True)
class _Edit:
    """A commit on main that can change rows, and that is no run's load of a partition."""

    history: Timeline
    snapshot: int

    @property
    def number(self) -> int:
        """The commit's sequence number."""
        return self.history.number_of(self.snapshot)

    @property
    def _parent(self) -> int | None:
        return self.history.parent_of(self.snapshot)

    @property
    def _disturbing(self) -> Side | None:
        """The change that puts a partition out of step with its files: lost rows, or None for any.

        Rows that someone adds leave those of the sources whole. Old rows that return do not.
        """
        summary = self.history.note(self.snapshot)
        return None if summary and summary.action in _GOING_BACK else "lost"

    def disturbs(self, window: Window | None) -> bool:
        """Tell whether the commit put the window, or the dataset, out of step with its files."""
        return self.history.differs(self._parent, self.snapshot, window, self._disturbing)

    def adds_to(self, window: Window | None) -> bool:
        """Tell whether the commit wrote new or changed rows to the window, or to the dataset."""
        return self.history.differs(self._parent, self.snapshot, window, "gained")

    def disturbed(self, node: DatasetNode) -> Iterable[str]:
        """Find the partitions that the commit put out of step with their files."""
        if node.calendar is None:
            return [WHOLE] if self.disturbs(None) else []
        column = node.calendar.windows.column
        times = self.history.changed_times(self._parent, self.snapshot, column, self._disturbing)
        return node.calendar.keys_of(times)


class Receipts:
    """One dataset's loads and edits, as they stood when this object was made."""

    def __init__(self, store: odvs.Store, node: DatasetNode) -> None:
        self._node, self._registry = node, loads(store, node.table)
        # The registry is read before the table, so that neither tells of a commit that the history
        # lacks.
        self.files, self._stored = self._registry.read(), self._registry.receipts()
        self.history = timeline(store, node.table)
        # Each list has the newest commit first.
        self._loads: dict[str, list[int]] = defaultdict(list)
        self._edits: list[_Edit] = []
        self._on_main: dict[int, int] = {}
        self._off_main: set[int] = set()
        self._last_removals: dict[str | None, int] = {}
        self._recovered: dict[str, Receipt] = {}
        self._after_gaps: list[int] = []
        if self.history is not None:
            self._classify_commits(self.history)

    def of(self, partition: str) -> Receipt:
        """Find what the partition was last loaded from, in the table if the registry is behind."""
        key, history = receipt_key(self._node, partition), self.history
        if history is None or key in self._recovered:
            return self._recovered.get(key, Receipt())
        stored = self._stored.get(key)
        valid = stored if stored and stored.sequence_number not in self._off_main else None
        since = valid.sequence_number if valid else -1
        newer = [load for load in self._loads[partition] if history.number_of(load) > since]
        if valid and not newer:
            return valid
        # Where a receipt was overtaken, the stamps beside it may be those of an earlier load.
        listed = {} if stored else self._taken_in.get(partition, {})
        receipt = valid or Receipt(files=listed)
        reports: list[tuple[int, dict[str, Any]]] = []
        for load in newer:
            reports.insert(0, (load, history.provenance(load)))
            if not reports[0][1]["incremental"]:
                break
        stamps = {uri: file.stamp for uri, file in listed.items()}
        for load, report in reports:
            changed = bool((entry := history.entry(load)).changed or entry.removed)
            receipt = receipt_after_load(receipt, history.number_of(load), report, stamps, changed)
        self._recovered[key] = receipt
        return receipt

    def all_files(self) -> Iterator[tuple[str, LoadedFile]]:
        """List the files of every receipt in the registry, by their URIs."""
        return chain.from_iterable(receipt.files.items() for receipt in self._stored.values())

    def mark_missing_files(self, present: Mapping[str, str]) -> None:
        """Mark which of the windows' loaded files are gone, given the stamps of those present."""
        for key, receipt in (self._stored | self._recovered).items() if self._node.calendar else ():
            marked = {
                uri: file.model_copy(update={"gone": not file.gone})
                for uri, file in receipt.files.items()
                if (present.get(uri) == file.stamp if file.gone else uri not in present)
            }
            if marked:
                self._recovered[key] = receipt.model_copy(update={"files": receipt.files | marked})

    def save_recovered(self, busy: Iterable[str | None]) -> None:
        """Store the receipts that were read from the table or marked, for the next reader.

        The `busy` partitions are left to their runs, which know more.
        """
        left = {receipt_key(self._node, name) for name in busy if name and self._node.has(name)}
        if found := {k: r for k, r in self._recovered.items() if r.files and k not in left}:
            self._registry.record_receipts(found)

    @cached_property
    def schema_version(self) -> str:
        """The schema version of the head of main, or 1.0 before the first commit."""
        history = self.history
        return history.entry(history.head).schema_version if history and history.head else "1.0"

    @cached_property
    def surroundings(self) -> list[object]:
        """Facts that change whenever a clash with other rows or a constraint may have ended."""
        is_partial = self._node.calendar or self._node.declaration.incremental
        stamp = self.history.constraints_stamp() if self.history else ""
        return [is_partial and self.last_removal(), [e.number for e in self._edits[:1]], stamp]

    def last_removal(self, partition: str | None = None) -> int:
        """Find the sequence number of the last commit that removed or changed a row, or 0.

        With a partition, only its own loads count.
        """
        return self._last_removals.get(partition, 0)

    def is_disturbed(self, partition: str) -> bool:
        """Tell whether an edit has taken from a partition rows that its files gave it."""
        window = self._node.window(partition)
        return any(edit.disturbs(window) for edit in self._edits_since(partition))

    def disturbed(self, cursor: dict[str, Any]) -> Mapping[str, int]:
        """Find the partitions that edits put out of step with their sources.

        Each has the sequence number of its last such edit.

        `cursor` is a sensor's, and is brought up to date. It spares a second look at each edit.
        """
        if self.history is None or self._node.deliveries_def:
            return {}
        if cursor.get("table") != self.history.table_id:
            cursor.update(table=self.history.table_id, edit=0, disturbed={})
        for edit in reversed([edit for edit in self._edits if edit.number > cursor["edit"]]):
            cursor["disturbed"] |= dict.fromkeys(edit.disturbed(self._node), edit.number)
            cursor["edit"] = edit.number
        cursor["disturbed"] = disturbed = {
            partition: number
            for partition, number in cursor["disturbed"].items()
            if self._node.has(partition) and number > self.of(partition).verified
        }
        return disturbed

    def edit_in(self, partition: str) -> int | None:
        """Find the last edit that wrote to the partition, if it has rows that no load gave it."""
        window, receipt, history = self._node.window(partition), self.of(partition), self.history
        if history is None or history.head is None:
            return None
        edits, last = self._edits_since(partition), self._on_main.get(receipt.verified)
        gaps = [n for n in self._after_gaps if history.number_of(n) > receipt.verified]
        if gaps and last is None:
            # The load has expired, and maybe edits too. Only the number of its rows is left.
            rows = history.sample(gaps[-1], window, 0)[0]
            if receipt.rows is not None and rows > receipt.rows:
                return gaps[-1]
            last, edits = gaps[-1], [edit for edit in edits if edit.snapshot != gaps[-1]]
        writers = (edit.snapshot for edit in edits if edit.adds_to(window))
        if (writer := next(writers, None) or next(iter(gaps), None)) is None:
            return None
        # A later increment kept whatever it found.
        whole = [n for n in self._loads[partition] if history.number_of(n) <= receipt.verified]
        loaded = filter(None, [last, *whole])
        is_own = any(not history.differs(n, history.head, window, "gained") for n in loaded)
        return None if is_own else writer

    def _edits_since(self, partition: str) -> list[_Edit]:
        """List the edits made since the partition was last loaded from all its files."""
        since = self.of(partition).verified
        return [edit for edit in self._edits if edit.number > since]

    def _classify_commits(self, history: Timeline) -> None:
        """Classify the dataset's commits as loads of a partition, edits, or neither."""
        self._on_main = {history.number_of(n): n for n in history.ancestry(history.head)}
        if self._node.deliveries_def:
            # A delivery's version never changes, on whichever branch it lies.
            for snapshot in reversed(history.since(0)):
                if (summary := history.note(snapshot)) and summary.delivery:
                    self._loads[summary.delivery].append(snapshot)
        else:
            self._off_main = set(map(history.number_of, history.since(0))) - self._on_main.keys()
        calendar = self._node.calendar
        # A version is a delivery too, whoever made it.
        versions = set(history.versions.values() if self._node.deliveries_def else ())
        for number, snapshot in self._on_main.items():
            summary, partition = history.note(snapshot), None
            is_delivered = summary is not None and summary.action is None
            if (
                summary
                and is_delivered
                and summary.run_id
                and bool(summary.window) == bool(calendar)
            ):
                # A run's commit of an earlier declaration's window is no partition's load, and no
                # edit.
                window = window_in(summary.window)
                partition = calendar.key_for(window) if calendar and window else WHOLE
            elif is_delivered and snapshot in versions:
                partition = WHOLE
            elif summary is None or summary.action not in KEEPING_ROWS:
                self._edits.append(_Edit(history, snapshot))
            if partition is not None:
                self._loads[partition].append(snapshot)
            if history.follows_gap(snapshot):
                self._after_gaps.append(snapshot)
            if summary is None or summary.removed or summary.changed:
                self._last_removals.setdefault(None, number)
                self._last_removals.setdefault(partition, number)

    @cached_property
    def _taken_in(self) -> dict[str | None, dict[str, LoadedFile]]:
        """The files that the registry knows to have gone into the table, by partition."""
        groups: dict[str | None, dict[str, LoadedFile]] = defaultdict(dict)
        for uri, load in self.files.items():
            if load.taken_in:
                file = LoadedFile(stamp=load.stamp if load.state == "loaded" else "")
                groups[source_files.partition_of(self._node, uri)][uri] = file
        return groups
