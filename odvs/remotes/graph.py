"""The commits of a local table and of a remote as one graph. Either may lack some."""

from collections.abc import Container, Iterable, Mapping
from graphlib import TopologicalSorter

from odvs.errors import StorageError
from odvs.remotes.index import RemoteIndex
from odvs.remotes.results import BranchState
from odvs.storage.metadata.history_gaps import HistoryWithGaps
from odvs.storage.metadata.table import Table
from odvs.storage.replication.bundle import BundleParents
from odvs.storage.replication.field_ids import column_digests
from odvs.storage.replication.parents import links_across, parents_to_send


class CommitGraph:
    """The parent links of all the commits in a local table and a remote's index, by snapshot id."""

    def __init__(self, table: Table | None, index: RemoteIndex | None = None) -> None:
        self._listed = index.snapshots if index else {}
        self._parents = {number: set(listed.parents) for number, listed in self._listed.items()}
        for number, snapshot in table.snapshots.items() if table else ():
            found = {
                *parents_to_send(snapshot, self._listed).parents,
                *(p.id for p in snapshot.parents),
            }
            self._parents[number] = self._parents.get(number, set()) | found
        # The links of the commits whose parents another engine has expired, and the gaps' commits.
        self.across: dict[int, BundleParents] = {}
        self.gaps: dict[int, list[int]] = {}
        # The commits among those whose gaps are not known in full.
        self.untraced: set[int] = set()
        if table is not None:
            self._link_across_gaps(table)

    def _link_across_gaps(self, table: Table) -> None:
        """Link the unpushed commits whose parents another engine has expired to older ones."""
        history, marks = HistoryWithGaps(table, self._listed), table.expiry.marks
        available, cut = self._listed.keys() | (table.snapshots.keys() - marks), set(history.cut)
        for number in table.snapshots.keys() - self._listed.keys() if cut else ():
            if cut.intersection([number, *table.expiry.gap_before(number, marks)]):
                self.across[number] = links_across(history, number, available)
                self.gaps[number] = history.gap(number, available)
                self._parents[number].update(self.across[number].parents)
        self.untraced = {n for n, gap in self.gaps.items() if gap - history.graph.keys()}

    def add_removed(self, table: Table) -> None:
        """Link each commit to the ancestors that gc removed, where either side has them.

        A push must not call this: it cannot tell the remote of such a link until a fetch has made
        it.
        """
        thinned = ((number, listed.removed) for number, listed in self._listed.items())
        for number, removed in (*table.expiry.removed_before.items(), *thinned):
            if number in self._parents:
                self._parents[number] |= self._parents.keys() & removed

    def reach(self, tips: Iterable[int | None], stop: Container[int] = ()) -> set[int]:
        """Return the tips and all their ancestors, without entering any commit in `stop`."""
        found: set[int] = set()
        waiting = [tip for tip in tips if tip is not None]
        while waiting:
            if (
                (number := waiting.pop()) in self._parents
                and number not in found
                and number not in stop
            ):
                found.add(number)
                waiting += self._parents[number]
        return found

    def nearest(self, number: int, among: Container[int]) -> set[int]:
        """Return a commit's nearest ancestors in `among`: the first on each path back from it."""
        passed = {number, *self.reach(self._parents[number], stop=among)}
        return {parent for n in passed for parent in self._parents[n] if parent in among}

    def oldest_first(self, numbers: Container[int]) -> list[int]:
        """List the given commits with each parent before its children."""
        return [n for n in TopologicalSorter(self._parents).static_order() if n in numbers]

    def state(self, name: str, local: int | None, remote: int | None, moved: bool) -> BranchState:
        """Count by how many commits a local branch is ahead of the remote's, and behind it."""
        ours, theirs = self.reach([local]), self.reach([remote])
        ahead, behind = len(ours - theirs), len(theirs - ours)
        return BranchState(
            name=name, local=local, remote=remote, ahead=ahead, behind=behind, moved=moved
        )


def require_same_columns(table: Table | None, index: RemoteIndex) -> Mapping[int, str]:
    """Refuse a shared snapshot whose columns differ between the table and the remote.

    Its files would be read under another column's id. Returns the table's `column_digests`.
    """
    digests = column_digests(table) if table else {}
    for number in digests.keys() & index.snapshots.keys():
        if digests[number] != index.snapshots[number].columns:
            raise StorageError(
                f"Snapshot {number} has other columns here than at the remote. One side's older "
                "schemas were removed or changed.",
                "Pull the dataset into a new home, and commit this side's changes there.",
            )
    return digests
