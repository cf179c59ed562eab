"""The record, in a run's event log, of which snapshots its assets were given and have written.

An asset's inputs and its output may be handled by different processes, or even by different runs
if a graph of ops is executed again from its failure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import dagster as dg

import odvs
from odvs.orchestration import Timeline
from odvs_resources.dagster_private import EngineEventData

_KEY = "odvs_snapshot"
# Only so many are linked from a materialization.
_MAX_PARTITIONS = 10


@dataclass(frozen=True)
class AssetRead:
    """The rows of one snapshot that an op was given as an asset, or stored as one."""

    # The asset's or the graph's node in the job, and the input or output within it.
    node: str
    place: str
    asset: list[str]
    partitions: list[str]
    dataset: str
    # Tells the dataset from one of the same name in another store.
    table_id: str
    # As text, because a browser rounds a 64-bit number.
    snapshot_id: str
    columns: list[str]
    window: str | None


def record_read(
    context: dg.OpExecutionContext,
    place: str,
    asset: dg.AssetKey,
    partitions: Sequence[str],
    history: Timeline,
    version: odvs.Version,
) -> None:
    """Write to the run's log that an op has this version, for those partitions of an asset."""
    read = AssetRead(
        _node_of(context),
        place,
        list(asset.path),
        [str(key) for key in partitions[:_MAX_PARTITIONS]],
        history.table,
        history.table_id,
        str(version.snapshot_id),
        version.schema.names,
        version.window.to_text() if version.window else None,
    )
    message = f"{asset.to_user_string()} is {history.table}@{version.snapshot_id}."
    data = EngineEventData({_KEY: dg.MetadataValue.json(asdict(read))})
    step = context.get_step_execution_context().step.key
    context.instance.report_engine_event(message, context.run, data, step_key=step)


def reads_of(context: dg.OpExecutionContext) -> list[AssetRead]:
    """List what the ops of this op's node have read. Of a repeated read, the last counts."""
    found: dict[str, AssetRead] = {}
    for read in _newest_first(context.instance, context.run):
        if read.node == _node_of(context):
            found.setdefault(read.place, read)
    return list(reversed(found.values()))


def _node_of(context: dg.OpExecutionContext) -> str:
    """Name the node of the job that an op is, or that it lies within."""
    return context.op_handle.path[0]


def _newest_first(instance: dg.DagsterInstance, run: dg.DagsterRun | None) -> Iterator[AssetRead]:
    """Yield the reads of a run, and then those of the runs that it executes again."""
    while run is not None:
        for entry in reversed(instance.all_logs(run.run_id, dg.DagsterEventType.ENGINE_EVENT)):
            data = entry.get_dagster_event().event_specific_data
            if note := getattr(data, "metadata", {}).get(_KEY):
                yield AssetRead(**note.value)
        run = instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
