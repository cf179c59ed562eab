"""A snapshot's parents on their way, in a history from which snapshots may be missing."""

from collections.abc import Container

from odvs.storage.metadata.commit_metadata import SnapshotSummary
from odvs.storage.metadata.expiry import MERGED, PARENT, SHALLOW
from odvs.storage.metadata.history_gaps import History
from odvs.storage.metadata.table import Snapshot, Table
from odvs.storage.replication.bundle import BundleParents, SnapshotBundle


def links_of(snapshot: Snapshot, available: Container[int]) -> BundleParents:
    """Its own parents where they are `available`, or where none stands for them."""
    own, standing = snapshot.raw.parent_snapshot_id, snapshot.parent
    parent = own if standing is None or (own or 0) in available else standing.id
    others = [other.id for other in snapshot.parents if other is not standing]
    merged = [n for n in _merged_by(snapshot.summary) if n in available or not others] + others
    return BundleParents(
        parent=parent,
        merged=tuple(dict.fromkeys(merged)),
        relinked=parent != own or f"{PARENT}{snapshot.id}" in snapshot.table.raw.properties,
    )


def links_across(history: History, number: int, available: Container[int]) -> BundleParents:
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


def link_properties(parcel: SnapshotBundle) -> dict[str, str]:
    """For the links that its summary and Iceberg's parent do not give."""
    links, note = (
        parcel.links,
        SnapshotSummary.from_summary(parcel.summary) if parcel.record else None,
    )
    properties = {f"{PARENT}{parcel.id}": str(links.parent or "none")} if links.relinked else {}
    if links.merged != _merged_by(note):
        properties[f"{MERGED}{parcel.id}"] = ",".join(map(str, links.merged)) or "none"
    return properties


def shallow(table: Table) -> set[int]:
    """The snapshots whose parents a fetch is still to look for."""
    return set(table.expiry.properties(SHALLOW))


def shallow_property(snapshot_id: int) -> str:
    return f"{SHALLOW}{snapshot_id}"


def _merged_by(note: SnapshotSummary | None) -> tuple[int, ...]:
    return (note.other,) if note and note.action == "merge" and note.other is not None else ()
