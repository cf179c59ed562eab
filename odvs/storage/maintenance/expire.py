"""The Iceberg catalog commits of gc: marking snapshots as expired, and removing them."""

import secrets
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any, Literal

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import SnapshotRefType

from odvs.storage.catalog.config import REST
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.maintenance.retention import FOREVER, RetentionPlan
from odvs.storage.metadata import expiry
from odvs.storage.metadata.ancestry import links_skipping
from odvs.storage.metadata.expiry import (
    EXPIRED,
    GC_LOCK_REF,
    KEPT_RECORD,
    MAIN_AT,
    MERGED,
    PARENT,
    REMOVED,
    format_ids,
)
from odvs.storage.metadata.history_gaps import HistoryWithGaps
from odvs.storage.metadata.sidecars import listed_sidecars, unlisting_updates
from odvs.storage.metadata.table import MAIN, Table
from odvs.storage.replication.field_ids import was_replicated
from odvs.storage.write.refs import (
    CommitConflictError,
    fast_forward_property,
    fence,
    property_updates,
    refs_unmoved,
    send_updates,
    set_ref,
)


class _AssertUnchanged(update.ValidatableTableRequirement):
    """A commit requirement that the table's refs, properties and snapshots are all unchanged.

    Iceberg's own can assert only refs that it can name, and it removes a new ref with its snapshot.
    """

    type: Literal["assert-unchanged"] = "assert-unchanged"
    state: Any

    def validate(self, base_metadata: TableMetadata | None) -> None:  # type: ignore[override]
        if base_metadata is None or _state(base_metadata) != self.state:
            raise CommitFailedException("The table has changed")


def mark(catalog: TableCatalog, plan: RetentionPlan) -> Table:
    """Mark the snapshots that the plan does not keep as expired, and unmark those that it keeps.

    The same commit stores the retention. If a removal is due it also takes a turn, which is a tag
    that lets only one of several runs of gc remove snapshots.
    """
    table = plan.table
    fresh = format_ids([int(expiry.now() * 1000), table.sequence_number])
    wanted = {f"{EXPIRED}{number}": fresh for number in plan.expiring}
    if plan.retention != table.raw.properties.get(expiry.RETENTION, FOREVER):
        wanted[expiry.RETENTION] = plan.retention
    spared = table.expiry.properties(EXPIRED).keys() - plan.due - plan.waiting
    updates = property_updates(table, {f"{EXPIRED}{number}": None for number in spared} | wanted)
    if not plan.due:
        updates += _end_turns(table)
    elif not _end_turns(table):
        name = GC_LOCK_REF + secrets.token_hex(8)
        updates.append(set_ref(table, name, SnapshotRefType.TAG, table.branches[MAIN]))
    return _send(catalog, table, updates) if updates else table


def remove(catalog: TableCatalog, plan: RetentionPlan, keep_metadata_of: Collection[int]) -> Table:
    """Remove the due snapshots from the table, and link the remaining ones across the gaps.

    `keep_metadata_of` has the commits whose metadata files must outlast them. No file is deleted.
    Raises CommitConflictError if the table has changed since the plan.
    """
    # History's links lead into the gaps that other engines' expiry has left, which must stay in
    # sight.
    table, due, graph = plan.table, plan.due, HistoryWithGaps(plan.table).graph
    # Each removal asserts and ends the turns that it saw, so of two that overlap only one lands.
    turns = _end_turns(table)
    if not turns or catalog.load(table.name).metadata_location != table.metadata_location:
        raise CommitConflictError
    wanted = _removed_ancestors(plan) if was_replicated(table) else {}
    for number in table.snapshots.keys() - due:
        old, new = graph[number], links_skipping(graph, number, due)
        if new.parent != old.parent:
            wanted[f"{PARENT}{number}"] = format_ids([new.parent])
        if new.merged != old.merged:
            wanted[f"{MERGED}{number}"] = format_ids(new.merged)
    for number in keep_metadata_of:
        path, sha256 = table.commit_metadata_files[number]
        wanted[f"{KEPT_RECORD}{number}"] = f"{sha256},{path}"
    wanted |= {f"{MAIN_AT}{at}": str(number) for at, number in _main_log(plan).items()}
    unwanted = [
        f"{prefix}{number}" for prefix in (EXPIRED, PARENT, MERGED, REMOVED) for number in due
    ]
    unwanted += [name for name in table.raw.properties if name.startswith((KEPT_RECORD, MAIN_AT))]
    unwanted += [
        fast_forward_property(branch, number) for branch in table.branches for number in due
    ]
    removal = update.RemoveSnapshotsUpdate.model_validate({"snapshot-ids": sorted(due)})
    properties = property_updates(table, dict.fromkeys(unwanted) | wanted)
    return _send(catalog, table, [*fence(table), *turns, removal, *properties])


def unlist(catalog: TableCatalog, name: str, sidecars: Collection[str]) -> None:
    """Take unneeded commit metadata files and order layers out of the table's statistics files.

    They are listed there so that no engine's clean-up deletes them.
    """
    table = catalog.load(name)
    if listed := listed_sidecars(table.raw.metadata).intersection(sidecars):
        send_updates(catalog, table, unlisting_updates(listed))


def can_assert_unchanged(catalog: TableCatalog) -> bool:
    """Tell whether the Iceberg catalog can refuse a commit after any change to refs or properties.

    A REST catalog cannot: it checks requirements outside this process, and knows none of ours.
    """
    return catalog.config.kind != REST


def _removed_ancestors(plan: RetentionPlan) -> dict[str, str]:
    """Return the table properties that list the removed ancestors of each remaining snapshot.

    Another store may still have them, and a fetch must not take them for new work.
    """
    gaps = {n: plan.table.expiry.gap_before(n, plan.due) for n in plan.kept | plan.waiting}
    return {f"{REMOVED}{number}": format_ids(gap) for number, gap in gaps.items() if gap}


def _main_log(plan: RetentionPlan) -> dict[int, int]:
    """Return the moves of main to save in properties, as snapshot ids by time.

    They go up to the last one that leads to a removed snapshot, since Iceberg's Java library
    forgets all of those.
    """
    log, stays = list(plan.table.expiry.main_log.items()), plan.kept | plan.waiting
    while log and log[-1][1] in stays:
        log.pop()
    # Of several removed ones in a row, the first says enough.
    later = (new for old, new in pairwise(log) if old[1] in stays or new[1] in stays)
    return dict([*log[:1], *later])


def _end_turns(table: Table) -> list[update.TableUpdate]:
    """Build the updates that delete the tags by which runs of gc take turns."""
    names = (name for name in table.holds if name.startswith(GC_LOCK_REF))
    return [update.RemoveSnapshotRefUpdate.model_validate({"ref-name": name}) for name in names]


def _state(metadata: TableMetadata) -> object:
    """Return the parts of a table's metadata that `_AssertUnchanged` compares."""
    return metadata.refs, metadata.properties, [s.snapshot_id for s in metadata.snapshots]


def _send(catalog: TableCatalog, table: Table, updates: Sequence[update.TableUpdate]) -> Table:
    """Commit updates, provided that no ref has moved and, where possible, that nothing else has."""
    metadata = table.raw.metadata
    requirements: list[Any] = refs_unmoved(table, list(metadata.refs))
    if can_assert_unchanged(catalog):
        requirements.append(_AssertUnchanged(state=_state(metadata)))
    return send_updates(catalog, table, updates, requirements)
