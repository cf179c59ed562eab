"""Loading the files that arrive in a folder or under an S3 prefix."""

import json

import dagster as dg

import odvs
from odvs.orchestration import Series
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.loads import source_files
from odvs_assets.loads.ledger import PartitionFiles
from odvs_assets.loads.receipts import Receipts
from odvs_assets.resource_keys import ResourceKeys, open_store
from odvs_assets.sensors import launching


def arrivals_sensor(node: DatasetNode, keys: ResourceKeys) -> dg.SensorDefinition:
    """Build the sensor that loads a dataset's new and changed files."""

    @dg.sensor(
        name=f"{node.identifier}_arrivals",
        description="Loads each partition whose rows are not those of its files.",
        job_name=node.job_name,
        minimum_interval_seconds=launching.INTERVAL_SECONDS,
        required_resource_keys=keys.of_store,
        default_status=launching.status_of(node),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        return _evaluate(context.instance, open_store(context), node, context.cursor)

    return sensor


def _evaluate(
    instance: dg.DagsterInstance, store: odvs.Store, node: DatasetNode, cursor: str | None
) -> dg.SensorResult:
    """Do one tick: ask for a run of each partition that has files to load, or say why none has."""
    # Runs are read before the ledger, because otherwise a run that ends between the two would look
    # neither busy nor done.
    busy = launching.busy_partitions(instance, node)
    groups, receipts = source_files.by_partition(store, node), Receipts(store, node)
    strays, seen = groups.pop(None, []), json.loads(cursor or "{}")
    by_partition = {
        name: PartitionFiles(node, receipts, name, group) for name, group in groups.items() if name
    }
    disturbed = receipts.disturbed(seen)
    receipts.mark_missing_files(
        {file.uri: file.stamp for group in groups.values() for file in group}
    )
    receipts.save_recovered(busy)
    new = [file for files in by_partition.values() for file in files.having("new")]
    unfinished = source_files.unfinished(new, node.declaration.settle_seconds)
    requests, stuck = [], []
    for partition in _in_order(node, [name for name in by_partition if name not in busy]):
        files = by_partition[partition]
        if not files.due(unfinished, partition in disturbed):
            continue
        inputs = [files.conditions, files.states, sorted(unfinished & files.states.keys())]
        work = launching.PartitionWork(
            instance, node, partition, [*inputs, disturbed.get(partition)]
        )
        if work.refusal():
            stuck.append(partition)
        elif request := work.request():
            requests.append(request)
        if len(requests) == launching.MAX_RUNS:
            break
    refused = [
        file for files in by_partition.values() for file in files.having("refused", "suspect")
    ]
    notes = {
        "Still being written": sorted(unfinished),
        launching.REFUSED_NOTE: [file.uri for file in refused],
        "Out of step with their files, and refused": stuck,
        "In no partition": [file.uri for file in strays],
    }
    listed = (source_files.pattern_of(node, d.version) for d in node.declaration.deliveries or ())
    missing = dict.fromkeys(filter(None, map(source_files.missing_folder, [node.pattern, *listed])))
    idle = launching.reason(" ".join(missing) or "No file to load.", notes)
    return launching.sensor_result(instance, node, requests, idle, json.dumps(seen))


def _in_order(node: DatasetNode, partitions: list[str]) -> list[str]:
    """Put partitions in the order to load them: as the deliveries are listed, or else by name."""
    return partitions if node.declaration.deliveries else Series().in_order(partitions)
