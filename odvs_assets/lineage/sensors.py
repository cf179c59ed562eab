"""Ending the runs that none of our ops saw end: killed, cancelled, or with others' ops last."""

from collections.abc import Mapping

import dagster as dg

from odvs.orchestration import lineage
from odvs_assets.declarations.graph import DatasetNode
from odvs_assets.lineage.reporter import LineageReporter, planned_steps
from odvs_assets.pipelines.runs import JOB
from odvs_assets.resource_keys import ResourceKeys, store_opener
from odvs_assets.sensors.launching import INTERVAL_SECONDS

_STATES = {
    dg.DagsterRunStatus.FAILURE: "FAIL",
    dg.DagsterRunStatus.CANCELED: "ABORT",
    dg.DagsterRunStatus.SUCCESS: "COMPLETE",
}


def lineage_sensors(
    nodes: Mapping[str, DatasetNode], keys: ResourceKeys
) -> list[dg.SensorDefinition]:
    """Build the sensors that send the last lineage event of runs whose ops did not.

    Without a back end there are none, because such a sensor writes to the log of every run.
    """
    graphs = {f"dataset_{node.identifier}" for node in nodes.values()}
    published = {node.key for node in nodes.values() if node.published}
    return (
        [_sensor(status, graphs, published, keys) for status in _STATES]
        if lineage.is_configured()
        else []
    )


def _sensor(
    status: dg.DagsterRunStatus, graphs: set[str], published: set[dg.AssetKey], keys: ResourceKeys
) -> dg.SensorDefinition:
    """Build the sensor that reports ODVS's runs which end in this status."""

    # When the sensor is called directly, Dagster also passes its resources as keywords.
    def sensor(context: dg.RunStatusSensorContext, **_: object) -> None:
        run = context.dagster_run
        nodes = {step.partition(".")[0] for step in planned_steps(context.instance, run)}
        of_pipelines = published & set(run.asset_selection or ())
        if run.job_name in ("version_dataset", JOB) or nodes & graphs or of_pipelines:
            with LineageReporter(context.instance, run).sending() as sending:
                sending.end_run(_STATES[status], store_opener(context))

    # The decorator takes no resource keys.
    return dg.RunStatusSensorDefinition(
        run_status_sensor_fn=sensor,
        run_status=status,
        name=f"odvs_lineage_{status.value.lower()}",
        description=f"Sends the OpenLineage {_STATES[status]} that a run's own ops have not sent.",
        # A run of `dagster job execute` belongs to no code location.
        monitor_all_code_locations=True,
        minimum_interval_seconds=INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys=keys.of_store,
    )
