"""A dataset's commits, for an orchestrator that follows them."""

from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, Literal

import numpy as np

from odvs.backend import Backend
from odvs.columnar.preview import preview
from odvs.columnar.rows import Rows
from odvs.commit.gate import check_version
from odvs.contracts.constraints import ConstraintCheck
from odvs.contracts.contract import load_contract
from odvs.contracts.failing_rows import failing_rows_of
from odvs.contracts.results import ContractError
from odvs.engines.local.matching import rows_differ
from odvs.errors import InputError, storage_errors
from odvs.ingest.series import Series, delivery_of, stem
from odvs.ingest.slices import Scope, are_apart, parse_scope
from odvs.provenance import provenance_of
from odvs.read_log import only_rewrites
from odvs.storage.metadata.commit_metadata import SnapshotSummary
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.log import Info, LogEntry, describe, log_entry
from odvs.versions.window_reads import (
    bound_in,
    differing_rows,
    distinct_times,
    rows_in_window,
    time_column,
)

# Of two snapshots that are compared: the rows that the newer has lost, or those that it gained.
Side = Literal["lost", "gained"]


class Timeline:
    """A view of a dataset's commits at one moment, for an orchestrator.

    Its methods take and return snapshots by their ids.
    """

    def __init__(self, backend: Backend, table: Table) -> None:
        self._backend, self._table = backend, table
        # Differs after any commit or tag.
        self.stamp: str = table.metadata_location
        # Differs for a dataset that was dropped and made again.
        self.table_id = str(table.raw.metadata.table_uuid)
        self.sequence_number: int = table.sequence_number
        self.head: int | None = table.branches.get(MAIN)
        self.branches: dict[str, int] = dict(table.branches)
        self.versions: dict[str, int] = dict(table.tags)
        self.deleted_versions: set[str] = table.deleted_versions
        self.table: str = table.name
        self.name: str = table.display_name

    def __contains__(self, snapshot: int | None) -> bool:
        return snapshot in self._table.snapshots

    def since(self, sequence_number: int) -> list[int]:
        """List the unexpired snapshots after a sequence number, on any branch, oldest first."""
        made = sorted(
            (self.number_of(n), n) for n, s in self._table.snapshots.items() if not s.expired
        )
        return [snapshot for number, snapshot in made if number > sequence_number]

    def number_of(self, snapshot: int) -> int:
        """Return a snapshot's Iceberg sequence number."""
        return self._table.snapshots[snapshot].raw.sequence_number or 0

    def recorded_at(self, snapshot: int) -> datetime:
        """Return when a snapshot was really made, whatever time an import gave it."""
        return self._table.snapshots[snapshot].recorded_at

    def parent_of(self, snapshot: int) -> int | None:
        """Return a snapshot's nearest unexpired ancestor along first parents, if it has one."""
        parent = self._table.snapshots[snapshot].parent
        return parent.id if parent else None

    def follows_gap(self, snapshot: int) -> bool:
        """Tell whether commits between a snapshot and its `parent_of` have expired."""
        return self._table.snapshots[snapshot].parent_expired

    def committed_as(self, snapshot: int) -> str | None:
        """Return the version that a snapshot was committed as. A later name does not count."""
        summary = self._table.snapshots[snapshot].summary
        return summary.version if summary else None

    def ancestry(self, snapshot: int | None) -> list[int]:
        """List a snapshot and those before it, newest first. An unknown one gives none."""
        found = self._table.snapshots.get(snapshot or 0)
        return [ancestor.id for ancestor in found.ancestry()] if found else []

    def reachable(self) -> Container[int]:
        """Find the commits that main has, also through merges."""
        head = self._table.ref(MAIN)
        return head.reachable() if head else set()

    @storage_errors()
    def constraints_stamp(self) -> str:
        """Sum up the constraints of main, and the heads of the datasets that they link it to."""
        return ConstraintCheck.of_branch(self._backend, self._table.name, self._table, MAIN).stamp

    def note(self, snapshot: int) -> SnapshotSummary | None:
        """Read the commit's summary, which opens no file. Another engine's commit has none."""
        return self._table.snapshots[snapshot].summary

    @storage_errors()
    def provenance(self, snapshot: int) -> dict[str, Any]:
        """Read the commit's report, which is empty for another engine's."""
        metadata = self._table.snapshots[snapshot].commit_metadata
        return metadata.provenance if metadata else {}

    def entry(self, snapshot: int) -> LogEntry:
        """Return a snapshot's log entry."""
        return log_entry(self._table.snapshots[snapshot])

    @storage_errors()
    def info(self, snapshot: int) -> Info:
        """Describe a snapshot in full, as `odvs info` does."""
        return describe(self._backend, self._table.snapshots[snapshot])

    def delivery_of(self, version: str) -> str:
        """Return the delivery that made a version, such as `v1` for its correction `v1.2`."""
        return delivery_of(self._table, version)

    def deliveries(self, known: Container[str]) -> list[str]:
        """List the deliveries that made the dataset's versions.

        Unless it is in `known`, a version on another branch or an alias is no delivery.
        """
        on_main, found = self.reachable(), []
        for version, snapshot in self.versions.items():
            name, summary = self.delivery_of(version), self._table.snapshots[snapshot].summary
            # A delivery with the rows of the one before is a second name too, but a similar one.
            first = (summary.delivery or summary.version or name) if summary else name
            in_series = snapshot in on_main or bool(summary and summary.delivery)
            if name in known or (in_series and stem(name) == stem(first)):
                found.append(name)
        return list(dict.fromkeys(found))

    def version_of(self, delivery: str, series: Series) -> str | None:
        """Return the newest version that a delivery has made, if it has made one."""
        return series.revisions(self._table, delivery)[0]

    def has_columns_of(self, snapshot: int, window: Scope) -> bool:
        """Tell whether a snapshot has the columns by which a window or slice chooses its rows."""
        try:
            bound_in(self._table.snapshots[snapshot], window)
        except InputError:
            return False
        return True

    def sample(
        self, snapshot: int, window: Scope | None, count: int
    ) -> tuple[int, list[dict[str, str | None]]]:
        """Count the rows of a snapshot or its window, and give the first `count` as text."""
        return self.samples(snapshot, [window], count)[0]

    @storage_errors()
    def samples(
        self, snapshot: int, windows: Sequence[Scope | None], count: int
    ) -> list[tuple[int, list[dict[str, str | None]]]]:
        """Count a snapshot's rows in each window, and give the first `count` of them as text."""
        reader = SnapshotReader(self._table.snapshots[snapshot], self._backend.workspace())
        found = (rows_in_window(reader, reader.addresses, window) for window in windows)
        counts, firsts = zip(*((len(at), at[:count].copy()) for at in found), strict=True)
        # One read serves all windows, which often share their row groups.
        rows = iter(preview(reader.rows_at(np.concatenate(firsts)), sum(map(len, firsts))))
        return [(n, list(islice(rows, len(at)))) for n, at in zip(counts, firsts, strict=True)]

    @storage_errors()
    def verdict(self, snapshot: int, contract: Any) -> dict[str, Any] | None:
        """Check a snapshot against a contract, given as to a commit, and return the `validation`.

        If the snapshot was committed under that very contract, its rows are not read again.
        """
        found, wanted = self._table.snapshots[snapshot], load_contract(contract).to_record()
        validation, metadata = provenance_of(found).validation, found.commit_metadata
        if not (validation and metadata and metadata.rules.contract == wanted):
            try:
                rows = failing_rows_of(found, self._backend.workspace())
                validation = check_version(rows, found.columns, wanted)
            except ContractError as error:
                validation = error.validation
        return validation.to_dict() if validation else None

    @storage_errors()
    def differs(
        self, old: int | None, new: int, window: Scope | None = None, only: Side | None = None
    ) -> bool:
        """Tell whether two snapshots' rows differ, order aside.

        An unknown `old` has no rows. `window` and `only` narrow the rows that count.
        """
        return any(len(rows) for _, rows in self._differing(old, new, window, only))

    @storage_errors()
    def is_rearranged(self, old: int, new: int, window: Scope | None = None) -> bool:
        """Tell whether two snapshots with the same rows have them, or their columns, otherwise.

        Order and types count. For a window, columns that were added since do not.
        """
        before, after = self._table.snapshots[old], self._table.snapshots[new]
        between = [self._table.snapshots[n] for n in after.reachable() ^ before.reachable()]
        # A compaction may sort the rows, and is no change all the same.
        if all(only_rewrites(c) or _misses_window(c, window) for c in between):
            return False
        names = [column.name for column in before.columns]
        kept = [c for c in after.columns if window is None or c.name in names]
        if [(c.name, c.type) for c in kept] != [(c.name, c.type) for c in before.columns]:
            return True
        readers = (SnapshotReader(s, self._backend.workspace()) for s in (before, after))
        left, right = (r.rows_at(rows_in_window(r, r.addresses, window)) for r in readers)
        return len(left) != len(right) or bool(rows_differ(left, right.select(names)).any())

    @storage_errors()
    def changed_times(
        self, old: int | None, new: int, column: str, only: Side | None = None
    ) -> set[datetime]:
        """Collect a time column's values in the rows that differ between two snapshots.

        They are rounded down to a quarter of an hour, and a date is its midnight.
        """
        times: set[datetime] = set()
        for side, rows in self._differing(old, new, None, only):
            if found := time_column(side, column):
                times |= distinct_times(rows, found.name)
        return times

    def _differing(
        self, old: int | None, new: int, window: Scope | None, only: Side | None
    ) -> Iterator[tuple[Snapshot, Rows]]:
        """Yield each of two snapshots with the rows that only it has, or just the `only` side."""
        snapshots, workspace = self._table.snapshots, self._backend.workspace()
        if old == new or (only == "lost" and old not in snapshots):
            return
        for side, rows in differing_rows(
            snapshots.get(old or 0), snapshots[new], window, workspace
        ):
            if only in (None, "gained" if side.id == new else "lost"):
                yield side, rows

    def changes(self, snapshot: int, window: Scope | None) -> Iterator[int]:
        """Find the commits that changed the window's rows, or any, from `snapshot` back."""
        for commit in self._table.snapshots[snapshot].ancestry():
            parent = commit.parent.id if commit.parent else None
            if not _misses_window(commit, window) and self.differs(parent, commit.id, window):
                yield commit.id

    def last_change(self, snapshot: int, window: Scope | None) -> int | None:
        """Find the newest commit, up to `snapshot`, that changed the window's rows, or any."""
        return next(self.changes(snapshot, window), None)


def _misses_window(commit: Snapshot, window: Scope | None) -> bool:
    """Tell whether a commit's summary alone shows that it changed no row of the window."""
    if (
        window is None
        or commit.summary is None
        or commit.summary.window is None
        or commit.parent_expired
    ):
        return False
    majors = {s.schema_version.split(".")[0] for s in (commit, commit.parent) if s}
    try:
        own, window = parse_scope(commit.summary.window), bound_in(commit, window)
    except InputError:
        return False
    return len(majors) == 1 and are_apart(own, window)
