"""A table's history across the gaps that another engine's snapshot expiry has left in it.

gc notes what it removes, and keeps merge bases. Other engines do neither: Java leaves the id of an
expired parent behind, and pyiceberg clears it, so that its child looks like a first commit.
"""

import math
from collections.abc import Collection, Container, Iterable
from dataclasses import replace
from itertools import pairwise

from pyiceberg.avro.file import AvroFile
from pyiceberg.manifest import ManifestFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import snapshots
from pyiceberg.table.metadata import TableMetadata

from odvs.storage.files.table_files import damaged_file_error
from odvs.storage.metadata.ancestry import CommitLinks, closure
from odvs.storage.metadata.expiry import PARENT, SHALLOW, ExpiryState
from odvs.storage.metadata.table import REMOTE_BRANCH, TIME_KEY, Table


class HistoryWithGaps:
    """A table's commit graph, with the expired commits that its earlier metadata files list.

    Gaps are not traced behind the commits in `listed`, whose parents the caller knows.
    """

    def __init__(self, table: Table, listed: Container[int] = ()) -> None:
        self._table = table
        self._raw: dict[int, snapshots.Snapshot] = {}
        self._expiry_of: dict[int, ExpiryState] = {}
        # When each earlier metadata file was written.
        self._logged: dict[str, int] = {}
        self._read: set[str] = set()
        self._add_snapshots_of(table.raw.metadata)
        stored = table.expiry.graph
        # A parent that is not a key of this graph is a commit of which only the id is known.
        self.graph = {n: stored[n] if n in listed else self._links(n) for n in stored}
        # The stored commits with a parent that their Snapshot does not give.
        self.cut = [n for n, links in stored.items() if self.graph[n].parents != links.parents]
        closure(self.cut, self._trace)
        # For a commit whose gap cannot be traced, the ancestors that its own files reveal.
        self._shown: dict[int, list[int]] = {}
        for number in self.cut:
            traced = self.graph.keys() & [number, *self.gap(number, stored)]
            if ends := [n for n in traced if self.graph[n].parents - self.graph.keys()]:
                shown = self._ancestors_shown(number, max(map(self._sequence_number, ends)))
                self._shown[number] = [n for n in shown if n in self.graph or n in listed]

    def parents(self, number: int) -> list[int]:
        """List a commit's parents and, if its gap is unknown, the ancestors known beyond it."""
        own = self.graph[number].parents if number in self.graph else ()
        return [*own, *self._shown.get(number, ())]

    def reach(self, tips: Iterable[int]) -> set[int]:
        """Return the ids of these commits and of all their known ancestors."""
        return set(closure(tips, self.parents))

    def gap(self, number: int, kept: Container[int]) -> list[int]:
        """List the commits between this one and its nearest ancestors in `kept`."""
        return closure([number], lambda n: (p for p in self.parents(n) if p not in kept))[1:]

    def is_plain(self, number: int, gap: Collection[int]) -> bool:
        """Tell whether all commits in a commit's gap are known, and no other line forks there."""
        others = self.graph.keys() - {number, *gap}
        forks = {parent for other in others for parent in self.parents(other)}
        return self.graph.keys() >= set(gap) and forks.isdisjoint(gap)

    def may_hide_base(self, ours: set[int], theirs: set[int]) -> bool:
        """Tell whether an unknown gap in `ours` may lead to a commit that only `theirs` has.

        Such a commit could be a nearer merge base than any that is known.
        """
        common = ours & theirs
        unknown = ours - theirs - self.graph.keys()
        cuts = [n for n in ours - theirs if unknown.intersection(self.parents(n))]
        if not cuts or not common:
            return bool(cuts)
        holds = self._table.holds.items()
        pushed = self.reach(at for name, at in holds if name.startswith(REMOTE_BRANCH))
        oldest = min(map(self._sequence_number, common & self.graph.keys()), default=math.inf)

        def may_precede(other: int, cut: int) -> bool:
            if other not in self.graph:
                return True
            if self._was_fetched(cut):
                return self._was_fetched(other) or other in pushed
            # Where even the common commits were fetched later, sequence numbers prove nothing.
            return not oldest <= self._sequence_number(cut) < self._sequence_number(other)

        return any(may_precede(other, cut) for cut in cuts for other in theirs - ours)

    def _sequence_number(self, number: int) -> int:
        return self._raw[number].sequence_number or 0

    def _was_fetched(self, number: int) -> bool:
        """Tell whether a commit came from a remote, and was not made in this store."""
        summary = self._raw[number].summary
        return summary is not None and summary[TIME_KEY] is not None

    def _add_snapshots_of(self, metadata: TableMetadata) -> None:
        """Remember the snapshots and the earlier metadata files that a metadata file lists."""
        expiry = ExpiryState(self._table.name, metadata)
        for raw in metadata.snapshots:
            self._raw.setdefault(raw.snapshot_id, raw)
            self._expiry_of.setdefault(raw.snapshot_id, expiry)
        self._logged |= {entry.metadata_file: entry.timestamp_ms for entry in metadata.metadata_log}

    def _links(self, number: int) -> CommitLinks:
        """Return a commit's links, including those to expired commits."""
        expiry = self._expiry_of[number]
        links, relinked = expiry.stored_links[number], expiry.has_property(PARENT, number)
        if expiry.has_property(SHALLOW, number):
            # What the sender's gc has removed hides no merge base.
            found = expiry.graph[number]
            return found if relinked else replace(found, parent=links.parent)
        if links.parent is None and not relinked:
            return replace(links, parent=self._first_parent(number))
        return links

    def _first_parent(self, number: int) -> int | None:
        """Read a commit's parent from its manifest list's header, which no expiry changes."""
        raw = self._raw[number]
        if raw.sequence_number == 1:
            return None
        try:
            with AvroFile[ManifestFile](self._table.files.io.new_input(raw.manifest_list)) as file:
                text = file.header.meta.get("parent-snapshot-id", "null")
            return None if text in ("null", "None") else int(text)
        except FileNotFoundError:
            # The commit may have had a parent, so return an id that no commit has.
            return -number
        except OSError:
            raise
        except Exception as error:  # The Avro reader has no error class of its own.
            raise damaged_file_error(raw.manifest_list, error) from error

    def _trace(self, number: int) -> list[int]:
        """Add a commit's expired parents to the graph, and return those that are new to it."""
        parents, stored = self.graph[number].parents, self._table.snapshots
        made = self._raw[number].timestamp_ms
        # A search behind the oldest stored commit could find no stored ancestor.
        times = (s.recorded_at.timestamp() * 1000 for s in stored.values())
        if number in stored or any(time <= made for time in times):
            self._read_old_metadata(parents, made)
        found = {n: self._links(n) for n in parents if n in self._raw and n not in self.graph}
        self.graph |= found
        return list(found)

    def _read_old_metadata(self, wanted: Collection[int], made: int) -> None:
        """Read earlier metadata files until the wanted snapshots are known, or none is left.

        It starts with the file written at the time `made`, or the nearest one after it.
        """
        before = math.inf
        while not self._raw.keys() >= set(wanted):
            unread = [(at, f) for f, at in self._logged.items() if f not in self._read]
            if not (unread := [entry for entry in unread if made <= entry[0] < before]):
                return
            at, location = min(unread)
            self._read.add(location)
            try:
                self._add_snapshots_of(
                    FromInputFile.table_metadata(self._table.files.io.new_input(location))
                )
            except FileNotFoundError:
                return
            # Later files know no more of the past, but this one's log may name earlier ones.
            before = at if at > made else before

    def _ancestors_shown(self, number: int, traced_to: int) -> list[int]:
        """List the commits that wrote a commit's manifests and files, and main's before it.

        The commit's ancestors are already known down to the sequence number `traced_to`.
        """
        table, io = self._table, self._table.files.io
        manifests = self._raw[number].manifests(io)
        found = {manifest.added_snapshot_id for manifest in manifests}
        older = {n for n in table.snapshots if self._sequence_number(n) < traced_to}
        # Reading every manifest is slow, and needless if no stored commit is old enough.
        for manifest in manifests if older else ():
            found |= {entry.snapshot_id for entry in manifest.fetch_manifest_entry(io, False)}
        moves = [entry.snapshot_id for entry in table.raw.metadata.snapshot_log]
        if not self._was_fetched(number):
            found.update(old for old, new in pairwise(moves) if new == number and old in older)
        return sorted(n for n in found if n not in (None, number))
