"""Reporting the commits that were made outside this Dagster instance."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

import odvs
from odvs.orchestration import Timeline, timeline
from odvs_assets import outside_commits
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.resource_keys import ResourceKeys, open_store
from odvs_assets.sensors import launching

# The rest waits for the next tick, so that this one ends well within Dagster's limit.
_SECONDS = 20
_MAX_EVENTS_SEARCHED = 100

Event = dg.AssetMaterialization | dg.AssetObservation


def commits_sensor(
    nodes: Mapping[str, DatasetNode], all_datasets: bool, keys: ResourceKeys
) -> dg.SensorDefinition:
    """Build the sensor that reports commits made outside Dagster as materializations.

    With `all_datasets`, it watches undeclared datasets too.
    """

    @dg.sensor(
        name="odvs_commits",
        description="Reports commits by the command line, Python or Spark as materializations.",
        minimum_interval_seconds=launching.INTERVAL_SECONDS,
        required_resource_keys=keys.of_store,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        store, cursor = open_store(context), json.loads(context.cursor or "{}")
        deadline, events = time.monotonic() + _SECONDS, []
        for table in [
            name for name in outside_commits.datasets(store) if all_datasets or name in nodes
        ]:
            node, seen = (
                nodes.get(table) or DatasetNode.external(table),
                dict(cursor.get(table, {})),
            )
            try:
                # The partitions of a faulty declaration may not be known. Its commits can wait.
                # The team's own assets report their own commits.
                is_ours = not (node.declaration.mistakes or node.own_asset)
                if is_ours and (history := timeline(store, table)):
                    events += _CommitReporter(context.instance, store, node, history, deadline).run(
                        seen
                    )
                    cursor[table] = seen
            except odvs.OdvsError as error:
                context.log.warning(f"Dataset {table} is passed over. {error}")
        if not events:
            return dg.SensorResult(skip_reason="No new commit.", cursor=json.dumps(cursor))
        return dg.SensorResult(asset_events=events, cursor=json.dumps(cursor))

    return sensor


class _CommitReporter:
    """The search for one dataset's unreported commits, during one tick of the sensor."""

    def __init__(
        self,
        instance: dg.DagsterInstance,
        store: odvs.Store,
        node: DatasetNode,
        history: Timeline,
        deadline: float,
    ) -> None:
        self._instance, self._store, self._node = instance, store, node
        self._history, self._deadline = history, deadline
        self._events: list[Event] = []
        self._on_main = history.reachable()

    def run(self, seen: dict[str, Any]) -> list[Event]:
        """Make the events for the commits since the last tick, until the deadline.

        `seen` is the dataset's part of the cursor, and is brought up to date.
        """
        history = self._history
        stamp = hashlib.sha256(history.stamp.encode()).hexdigest()[:12]
        if seen.get("stamp") == stamp:
            return []
        if seen.get("table") != history.table_id:
            seen.clear()
            seen["table"] = history.table_id
        main = history.ancestry(history.head)
        known, in_line = set(history.ancestry(seen.get("main"))), set(main)
        if not known:
            # gc has removed the commit last seen.
            known = {n for n in main if history.number_of(n) <= seen.get("main_sequence", -1)}
        for snapshot in reversed([snapshot for snapshot in main if snapshot not in known]):
            bridges = history.follows_gap(snapshot) and seen.get("main") in history
            if not self._report_commit(snapshot, seen["main"] if bridges else None, snapshot):
                return self._events
            seen.update(main=snapshot, main_sequence=history.number_of(snapshot))
        seen["main"] = history.head
        for snapshot in history.since(seen.get("sequence", 0)):
            if snapshot not in in_line and not self._report_off_main(snapshot):
                return self._events
        seen["sequence"] = history.sequence_number
        if all(self._report(snapshot, name) for name, snapshot in self._unreported_versions()):
            seen["stamp"] = stamp
        self._remove_stale_partitions()
        return self._events

    def _report_commit(self, snapshot: int, since: int | None, head: int | None) -> bool:
        """Report each partition of a commit that was made elsewhere. False when time is up."""
        if self._made_here(snapshot):
            return True
        partitions = outside_commits.partitions_of(self._node, self._history, snapshot, since)
        return all(self._report(snapshot, partition, head) for partition in partitions)

    def _report_off_main(self, snapshot: int) -> bool:
        """Report a commit that is not on main. False when time is up."""
        entry = self._history.entry(snapshot)
        if entry.version and self._node.deliveries_def:
            return self._report_commit(snapshot, None, None)
        self._observe(snapshot, None)
        return True

    def _observe(self, snapshot: int, partition: str | None) -> None:
        """Add an observation of a commit on a branch, unless Dagster has one."""
        branches = ", ".join(self._history.entry(snapshot).branches)
        facts = {"snapshot_id": str(snapshot), "branches": branches}
        if not self._reported(self._instance.fetch_observations, snapshot, partition):
            self._events.append(dg.AssetObservation(self._node.key, None, facts, partition))

    def _unreported_versions(self) -> Iterator[tuple[str, int]]:
        """Find the versions that no commit reported: later names, and those from a merge."""
        if self._node.deliveries_def:
            busy = launching.busy_partitions(self._instance, self._node)
            done = self._instance.get_materialized_partitions(self._node.key)
            skipped = {*busy, *done, *(event.partition for event in self._events)}
            for name, snapshot in self._history.versions.items():
                is_own = self._history.committed_as(snapshot) == name
                if self._history.delivery_of(name) not in skipped and not (
                    is_own and self._made_here(snapshot)
                ):
                    yield self._history.delivery_of(name), snapshot

    def _remove_stale_partitions(self) -> None:
        """Remove the partitions of deleted versions, and of commits that are now named or gone."""
        node, history = self._node, self._history
        if node.deliveries_def is None:
            return
        name = str(node.deliveries_def.name)
        live = {history.delivery_of(version) for version in history.versions}
        live |= {
            str(snapshot)
            for snapshot in history.since(0)
            if all("..." in version for version in history.entry(snapshot).versions)
        }
        # A partition that was never made waits for its first run.
        made = self._instance.get_materialized_partitions(node.key) | history.deleted_versions
        stale = made - live - launching.busy_partitions(self._instance, node)
        # The partitions of a dataset that follows another's versions are that one's.
        if node.follows:
            stale = {key for key in stale if key.isdecimal() and int(key) in history}
        for key in stale & set(self._instance.get_dynamic_partitions(name)):
            self._instance.delete_dynamic_partition(name, key)

    def _made_here(self, snapshot: int) -> bool:
        """Tell whether a run of this Dagster instance made the commit."""
        run_id = self._history.entry(snapshot).run_id
        return run_id is not None and self._instance.has_run(run_id)

    def _report(self, snapshot: int, partition: str | None, head: int | None = None) -> bool:
        """Add the event for one partition of a commit, or return False if time is up.

        What a tick reported before it broke off is not repeated.
        """
        node, history = self._node, self._history
        if partition is not None and "..." in partition:
            partition = str(snapshot)
        if self._reported(self._instance.fetch_materializations, snapshot, partition):
            return True
        if self._events and time.monotonic() > self._deadline:
            return False
        outside_commits.add_partition(self._instance, node, partition)
        summary = history.note(snapshot)
        if snapshot in self._on_main or (summary and summary.delivery):
            self._events.append(
                outside_commits.materialization(
                    self._store, node, history, snapshot, partition, head=head
                )
            )
        else:
            # A materialization would show the branch's rows as the asset's state.
            self._observe(snapshot, partition)
        return True

    def _reported(self, fetch: Any, snapshot: int, partition: str | None) -> bool:
        """Tell whether one of the recent events that `fetch` finds is about this snapshot."""
        wanted = dg.AssetRecordsFilter(self._node.key, [partition] if partition else None)
        events = (record.asset_event for record in fetch(wanted, _MAX_EVENTS_SEARCHED).records)
        ids = (event.metadata.get("snapshot_id") for event in events)
        return any(found is not None and found.value == str(snapshot) for found in ids)
