"""Materializations for a commit that no asset's own run made."""

from contextlib import suppress

import dagster as dg

import odvs
from odvs.orchestration import Entry, Timeline, entries, table_name
from odvs_assets.declarations.graph import DatasetNode, open_pool
from odvs_resources.metadata import describe


def datasets(store: odvs.Store) -> dict[str, Entry]:
    """List the store's datasets, without another engine's tables whose names no asset can have."""
    found = {}
    for name, entry in entries(store).items():
        with suppress(odvs.InputError):
            if table_name(name) == name:
                found[name] = entry
    return found


def partitions_of(
    node: DatasetNode, history: Timeline, snapshot: int, since: int | None = None
) -> list[str | None]:
    """List the partitions that a commit made or changed.

    None stands for the dataset as a whole. The commit is compared with its parent, or with the
    snapshot `since`.
    """
    entry = history.entry(snapshot)
    if node.calendar:
        old = since or history.parent_of(snapshot)
        times = history.changed_times(old, snapshot, node.calendar.windows.column)
        return [*sorted(node.calendar.keys_of(times))] or [None]
    if node.deliveries_def:
        return [history.delivery_of(entry.version) if entry.version else str(snapshot)]
    return [None]


def materialization(
    store: odvs.Store,
    node: DatasetNode,
    history: Timeline,
    snapshot: int,
    partition: str | None,
    result: odvs.CommitResult | None = None,
    head: int | None = None,
) -> dg.AssetMaterialization:
    """Make the event that reports a commit as a materialization of one partition."""
    described = describe(store, history, snapshot, node.window(partition), result, head)
    if node.deliveries_def and history.versions.get(partition or "") == snapshot:
        described.metadata["version"] = partition
    return described.materialization(node.table, partition)


def add_partition(instance: dg.DagsterInstance, node: DatasetNode, partition: str | None) -> None:
    """Register a delivery as a partition in Dagster. For any other dataset, do nothing."""
    if node.deliveries_def and partition:
        open_pool(instance, node)
        instance.add_dynamic_partitions(str(node.deliveries_def.name), [partition])
