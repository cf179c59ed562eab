"""Running a dataset's newest partition at set times."""

from datetime import datetime

import dagster as dg

import odvs
from odvs.io.cron import Cron
from odvs_assets import outside_commits
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.loads.plans import series_of
from odvs_assets.resource_keys import ResourceKeys, open_store


def dataset_schedule(node: DatasetNode, cron: str, keys: ResourceKeys) -> dg.ScheduleDefinition:
    """Make the schedule that runs the dataset's partition that is due, at the times of `cron`."""
    windows, expressions = node.declaration.partitions, Cron(cron).expressions

    @dg.schedule(
        expressions if expressions[1:] else expressions[0],
        name=f"{node.identifier}_schedule",
        job_name=node.job_name,
        execution_timezone=windows.timezone if windows else "UTC",
        required_resource_keys=keys.of_store,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Run the dataset: its last complete window, its newest delivery, or the whole of it."""
        if node.partitions_def is None:
            return dg.RunRequest()
        partition = _due(open_store(context), node, context.scheduled_execution_time)
        if partition is None:
            return dg.SkipReason("No partition is due.")
        outside_commits.add_partition(context.instance, node, partition)
        return dg.RunRequest(partition_key=partition)

    return schedule


def _due(store: odvs.Store, node: DatasetNode, now: datetime) -> str | None:
    """Choose the partition for a scheduled run: the last complete window, or the newest delivery.

    A source that cannot be listed gets a new delivery, named after the time.
    """
    if node.calendar:
        return node.calendar.key_of(now, later=-1)
    if node.pattern and not node.pattern.listable:
        return now.strftime("%Y-%m-%dT%H%M")
    series = series_of(store, node)
    return next(reversed(series.in_order(series.names)), None)
