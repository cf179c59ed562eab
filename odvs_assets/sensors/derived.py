"""Rebuilding the partitions of a derived dataset whose inputs changed."""

import json
from collections.abc import Iterable
from typing import Any, cast

import dagster as dg

import odvs
from odvs.orchestration import KeyElsewhereError, Timeline, input_has_changed, timeline
from odvs_assets.declarations.graph import DatasetNode, InputEdge
from odvs_assets.loads.ledger import rules_digest
from odvs_assets.loads.plans import input_of, series_of, snapshot_of
from odvs_assets.loads.receipts import WHOLE, Receipts
from odvs_assets.partitions import WindowCalendar
from odvs_assets.resource_keys import ResourceKeys, open_store
from odvs_assets.sensors import launching
from odvs_resources.metadata import READ, snapshots_read


def inputs_sensor(node: DatasetNode, keys: ResourceKeys) -> dg.SensorDefinition:
    """Build the sensor that rebuilds a derived dataset's partitions when their inputs change."""

    @dg.sensor(
        name=f"{node.identifier}_inputs",
        description="Rebuilds a partition when the rows that it reads have changed.",
        job_name=node.job_name,
        minimum_interval_seconds=launching.INTERVAL_SECONDS,
        required_resource_keys=keys.of_store,
        default_status=launching.status_of(node),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        store, instance = open_store(context), context.instance
        busy = launching.busy_partitions(instance, node)
        found = {edge: timeline(store, edge.node.table) for edge in node.inputs}
        inputs = {edge: history for edge, history in found.items() if history and history.head}
        if missing := [edge.node for edge in node.inputs if edge not in inputs]:
            names, hints = (n.table for n in missing), "".join(n.naming_hint for n in missing)
            return dg.SensorResult(
                skip_reason=f"Waiting for a commit to {', '.join(names)}.{hints}"
            )
        watch = _InputWatch(instance, store, node, inputs, context.cursor)
        watch.mark_changed_partitions()
        requests = watch.requests(busy)
        idle = launching.reason("No input changed.", {launching.REFUSED_NOTE: watch.refused})
        return launching.sensor_result(instance, node, requests, idle, watch.cursor)

    return sensor


class _InputWatch:
    """A derived dataset's partitions that may be out of date, during one tick of its sensor.

    The cursor holds the inputs' snapshots last seen, and those partitions.

    A partition leaves it when its last run has read what its inputs hold now.
    """

    def __init__(
        self,
        instance: dg.DagsterInstance,
        store: odvs.Store,
        node: DatasetNode,
        inputs: dict[InputEdge, Timeline],
        cursor: str | None,
    ) -> None:
        self._instance, self._node, self._inputs = instance, node, inputs
        state = json.loads(cursor or "{}")
        self._seen: dict[str, int] = state.get("seen", {})
        # Each partition that may be out of date, with the inputs' heads when it was last marked.
        self._marked: dict[str, list[int | None]] = state.get("marked", {})
        self._extent: str | None = state.get("extent")
        self.refused: list[str] = []
        self._edits: dict[str, Any] = state.get("edits", {})
        receipts = Receipts(store, node)
        self._own = receipts.history
        self._on_main = self._own.reachable() if self._own else ()
        if "head" not in state or not (state["head"] is None or state["head"] in self._on_main):
            # The table was dropped or rolled back, so every partition is compared with its inputs.
            self._seen = {}
        self._disturbed = receipts.disturbed(self._edits)
        self._series = series_of(store, node) if node.follows else None
        self._deliveries: dict[str, int] = {}
        for edge, history in inputs.items():
            if edge.rows == "version" and self._series:
                for name in self._series.in_order(history.deliveries(set(self._series.names))):
                    self._deliveries[name] = snapshot_of(history, name, self._series) or 0

    @property
    def cursor(self) -> str:
        """The state to keep for the next tick, as JSON."""
        state = {"seen": self._seen, "marked": self._marked, "extent": self._extent}
        return json.dumps(state | {"edits": self._edits, "head": self._own and self._own.head})

    def mark_changed_partitions(self) -> None:
        """Mark the partitions that the inputs' commits since the last tick may have outdated."""
        heads = [history.head for history in self._inputs.values()]
        if (calendar := self._node.calendar) and (extent := calendar.extent) != self._extent:
            kept = {key: marked for key, marked in self._marked.items() if calendar.has(key)}
            self._marked = dict.fromkeys(self._unbuilt(calendar), heads) | kept
            self._extent = extent
        for edge, history in self._inputs.items():
            changed = self._changed_versions(edge) if edge.rows == "version" else None
            partitions = self._affected(edge, history) if changed is None else changed
            self._marked |= {key: [*heads, history.sequence_number] for key in partitions}

    def requests(self, busy: set[str | None]) -> list[dg.RunRequest]:
        """Ask for a run of each outdated partition that is neither busy nor refused.

        Marked partitions that prove to be up to date are unmarked.
        """
        requests, due = [], self._marked.keys() | self._disturbed.keys()
        rules = [rules_digest(self._node, None), self._node.declaration.sql]
        if due:
            # An input's new type or a dropped constraint may end a refusal too.
            rules += [h.entry(h.head or 0).schema_version for h in self._inputs.values()]
            rules.append(self._own.constraints_stamp() if self._own else "")
        for key in self._series.in_order(due) if self._series else sorted(due):
            if (partition := key or None) in busy:
                continue
            inputs = [rules, self._marked.get(key), self._disturbed.get(key)]
            work = launching.PartitionWork(self._instance, self._node, partition, inputs)
            if self._is_refused(work):
                self.refused.append(key or self._node.table)
            elif key not in self._disturbed and self._up_to_date(partition):
                del self._marked[key]
            elif request := work.request():
                requests.append(request)
            if len(requests) == launching.MAX_RUNS:
                break
        return requests

    def _is_refused(self, work: launching.PartitionWork) -> bool:
        """Tell whether the last run of this work was refused for a cause that still holds.

        A key that was in another window may have left it by a later commit.
        """
        if (refusal := work.refusal()) is None:
            return False
        (error, when), own = refusal, self._own
        has_moved = own and own.head and own.recorded_at(own.head).timestamp() > when
        return not (error == KeyElsewhereError.__name__ and has_moved)

    def _unbuilt(self, calendar: WindowCalendar) -> set[str]:
        """Find the windows that have input rows and have never been built.

        Rows that were seen before their window was a partition have marked nothing.
        """
        keys: set[str] = set()
        for edge, history in self._inputs.items():
            if edge.rows == "window" and edge.node.table in self._seen:
                times = history.changed_times(None, history.head or 0, edge.column)
                keys |= calendar.keys_of(times, edge.lookback)
        return keys - self._built(calendar)

    def _built(self, calendar: WindowCalendar) -> set[str]:
        """Find the windows that Dagster has materialized, and that are still declared."""
        built = self._instance.get_materialized_partitions(self._node.key)
        return {key for key in built if calendar.has(key)}

    def _changed_versions(self, edge: InputEdge) -> list[str]:
        """List an input's deliveries that are new or changed, and record them as seen."""
        now = {f"{edge.node.table}@{name}": found for name, found in self._deliveries.items()}
        changed = [name for name, found in now.items() if self._seen.get(name) != found]
        self._seen |= now
        return [name.partition("@")[2] for name in changed]

    def _affected(self, edge: InputEdge, history: Timeline) -> Iterable[str]:
        """Find the partitions that an input's new commits affect, and record its head as seen."""
        calendar, old, new = self._node.calendar, self._seen.get(edge.node.table), history.head or 0
        self._seen[edge.node.table] = new
        if old != new and calendar and edge.rows == "window":
            keys = calendar.keys_of(history.changed_times(old, new, edge.column), edge.lookback)
            # Without the old snapshot, nothing tells which windows have lost all their rows.
            return keys if old in history else keys | self._built(calendar)
        if not input_has_changed(history, old, new, None):
            return []
        if calendar:
            return {*self._built(calendar), *self._marked}
        # An old version stays what its inputs were in its time.
        return list(self._deliveries)[-1:] if self._series else [WHOLE]

    def _up_to_date(self, partition: str | None) -> bool:
        """Tell whether the partition's last run read what its inputs hold now."""
        read = self._last_read(partition)
        is_old = partition in list(self._deliveries)[:-1]
        for edge, history in self._inputs.items():
            if (old := int(read.get(edge.node.table, 0))) not in history:
                return False
            new = self._deliveries.get(partition or "") if edge.rows == "version" else history.head
            window = input_of(self._node, edge, partition, old).window
            is_settled = is_old and edge.rows == "latest"
            if not is_settled and input_has_changed(history, old, new or old, window):
                return False
        return True

    def _last_read(self, partition: str | None) -> dict[str, str]:
        """Find the snapshot of each input that the partition's last run read.

        Dagster is asked first, because it also knows of runs that made no commit.
        """
        if (history := self._own) is None or history.head is None:
            return {}
        node = self._node
        wanted = dg.AssetRecordsFilter(node.key, [partition] if partition else None)
        for record in self._instance.fetch_materializations(wanted, 1).records:
            facts = record.asset_materialization.metadata if record.asset_materialization else {}
            made = int(str(facts["snapshot_id"].value)) if "snapshot_id" in facts else None
            # Main may have been rolled back since, or be that of another table of this name.
            if made in (history if self._series else self._on_main):
                return cast(dict[str, str], facts[READ].value) if READ in facts else {}
        if self._series and partition:
            made = snapshot_of(history, partition, self._series)
        else:
            window = node.window(partition)
            made = history.last_change(history.head, window)
            if window and made and history.follows_gap(made):
                # The window's own commit may be among those that have expired.
                return {}
        return snapshots_read(history.info(made).provenance or {}) if made else {}
