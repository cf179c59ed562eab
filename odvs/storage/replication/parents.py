"""The parents of replicated snapshots, in a history from which snapshots may be missing."""

from collections.abc import Container

from odvs.storage.metadata.commit_metadata import SnapshotSummary
from odvs.storage.metadata.expiry import MERGED, PARENT, SHALLOW
from odvs.storage.metadata.history_gaps import HistoryWithGaps
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.replication.bundle import BundleParents, SnapshotBundle


def parents_to_send(snapshot: Snapshot, available: Container[int]) -> BundleParents:
    """Choose the parents that a snapshot is sent with.

    They are its own where those are `available`, or where no other stands for them. Otherwise they
    are the ancestors that gc has linked it to.
    """
    own, standing = snapshot.raw.parent_snapshot_id, snapshot.parent
    parent = own if standing is None or (own or 0) in available else standing.id
    others = [other.id for other in snapshot.parents if other is not standing]
    merged = [n for n in _merged_by(snapshot.summary) if n in available or not others] + others
    return BundleParents(
        parent=parent,
        merged=tuple(dict.fromkeys(merged)),
        relinked=parent != own or f"{PARENT}{snapshot.id}" in snapshot.table.raw.properties,
    )


def links_across(history: HistoryWithGaps, number: int, available: Container[int]) -> BundleParents:
    """Link a snapshot whose parent another engine has expired to its nearest available ancestors.

    If the gap may hold a merge base, the expired parent stays, so that the receiver sees the gap.
    """
    gap, own = history.gap(number, available), history.graph[number].parent
    parent = own
    if history.is_plain(number, gap):
        while parent in gap:
            parent = history.graph[parent].parent
    nearest = (p for n in (number, *gap) for p in history.parents(n) if p in available)
    merged = tuple(dict.fromkeys(other for other in nearest if other != parent))
    return BundleParents(parent=parent, merged=merged, relinked=parent != own)


def link_properties(bundle: SnapshotBundle) -> dict[str, str]:
    """Return the table properties that store a fetched snapshot's parents.

    They are needed only for links that its summary and Iceberg's own parent do not give.
    """
    links, summary = (
        bundle.links,
        SnapshotSummary.from_summary(bundle.summary) if bundle.record else None,
    )
    properties = {f"{PARENT}{bundle.id}": str(links.parent or "none")} if links.relinked else {}
    if links.merged != _merged_by(summary):
        properties[f"{MERGED}{bundle.id}"] = ",".join(map(str, links.merged)) or "none"
    return properties


def shallow_snapshots(table: Table) -> set[int]:
    """Return the ids of the snapshots that were fetched without all their parents.

    A later fetch still looks for those parents.
    """
    return set(table.expiry.properties(SHALLOW))


def shallow_property(snapshot_id: int) -> str:
    """Name the table property that marks a snapshot as fetched without all its parents."""
    return f"{SHALLOW}{snapshot_id}"


def _merged_by(summary: SnapshotSummary | None) -> tuple[int, ...]:
    """Return the id of the snapshot that a merge took in, or nothing for any other commit."""
    return (
        (summary.other,)
        if summary and summary.action == "merge" and summary.other is not None
        else ()
    )
