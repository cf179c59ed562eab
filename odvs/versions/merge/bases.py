"""The common ancestor that a merge measures both sides from."""

from collections.abc import Iterable, Sequence

from odvs.columnar.workspace import Workspace
from odvs.errors import RejectedError
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.history_gaps import HistoryWithGaps
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.merge.conflicts import ConflictResolver, Take
from odvs.versions.merge.renames import StatedRenames
from odvs.versions.merge.sides import MergeSide, MergeSides
from odvs.versions.merge.three_way import ThreeWayMerge


class ExpiredBaseError(RejectedError):
    """The common ancestor of a merge has expired, or expired snapshots hide which it is.

    `bases` has the ids of the expired merge bases, if they are known.
    """

    def __init__(self, bases: Sequence[int], shared: Sequence[Snapshot] = ()) -> None:
        cause = (
            f"Another engine has expired snapshot {bases[0]}, where the two sides parted."
            if bases
            else "Snapshots of this history were expired by another engine, or never fetched, and "
            "what is left does not show where the two sides parted."
        )
        hint = f" The last commit that both are known to have is {shared[-1].id}." if shared else ""
        super().__init__(f"{cause} A merge could bring back rows that one side has deleted.{hint}")
        self.bases = bases


def proven_bases(ours: Sequence[Snapshot], theirs: Snapshot) -> list[Snapshot]:
    """Find the merge bases across expired snapshots, or raise ExpiredBaseError."""
    stored = theirs.table.snapshots
    history = HistoryWithGaps(theirs.table)
    if not history.cut:
        return merge_bases(ours, theirs)
    mine, other = history.reach(snapshot.id for snapshot in ours), history.reach([theirs.id])
    common = mine & other
    bases = common - {parent for number in common for parent in history.parents(number)}
    found = _oldest_first(stored[number] for number in bases & stored.keys())
    if history.may_hide_base(mine, other) or history.may_hide_base(other, mine):
        raise ExpiredBaseError([], found)
    if expired := sorted(bases - stored.keys()):
        raise ExpiredBaseError(expired)
    return found


def merge_bases(ours: Sequence[Snapshot], theirs: Snapshot) -> list[Snapshot]:
    """Find the common ancestors that are not ancestors of another one, oldest first."""
    snapshots = theirs.table.snapshots
    common = theirs.reachable() & set().union(*(snapshot.reachable() for snapshot in ours))
    older = {parent.id for number in common for parent in snapshots[number].parents}
    return _oldest_first(snapshots[number] for number in common - older)


def base_side(bases: Sequence[Snapshot], workspace: Workspace) -> MergeSide:
    """Read the base side of a merge from its common ancestors.

    With none it is empty. After criss-cross merges there are several, which are merged into one.
    Where they conflict, their own base stands. So two sides that settled such a conflict
    differently have it again.
    """
    if not bases:
        return MergeSide.without_rows([], DatasetConfig())
    side = whole_side(bases[0], workspace)
    for at, other in enumerate(bases[1:], 1):
        below = base_side(proven_bases(bases[:at], other), workspace)
        sides = MergeSides.whole(below, side, whole_side(other, workspace), workspace)
        three_way = ThreeWayMerge(
            sides, ConflictResolver(prefer=Take.BASE), StatedRenames(), workspace
        )
        side = three_way.onto(sides.ours.rows).side
    return side


def whole_side(snapshot: Snapshot, workspace: Workspace) -> MergeSide:
    """Make a side of a merge from all of a snapshot's rows."""
    return MergeSide.of(Head.at(snapshot), SnapshotReader(snapshot, workspace))


def _oldest_first(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    return sorted(snapshots, key=lambda snapshot: (snapshot.time, snapshot.id))
