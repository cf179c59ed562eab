"""Starting the runs that are due and ready. It reads the registry, not the loaded definitions."""

import hashlib
import threading
from collections.abc import Iterable

import dagster as dg

from odvs.pipelines import Dispatcher, Pipeline, PipelineRun
from odvs_assets.pipelines import runs
from odvs_assets.serving.environment import is_served
from odvs_resources import IcebergCatalog, ObjectStore

# The daemon looks at its sensors every five seconds. Five here would miss every other round.
_INTERVAL_SECONDS = 3
_RELOAD_SECONDS = 180


def pipelines_sensor(loaded: Iterable[Pipeline]) -> dg.SensorDefinition:
    """Build the sensor that starts the pipelines' due runs.

    It also reloads the code location when the saved pipelines differ from those `loaded`.
    """
    stamp = _stamp(loaded)

    @dg.sensor(
        name="odvs_pipelines",
        description="Runs a saved pipeline when it is due and what it requires exists.",
        job_name=runs.JOB,
        minimum_interval_seconds=_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(
        context: dg.SensorEvaluationContext, catalog: IcebergCatalog, object_store: ObjectStore
    ) -> dg.SensorResult:
        pipelines = catalog.open(object_store).pipelines
        open_runs, requests = pipelines.dispatcher.tick(), []
        for run in open_runs:
            if not _is_launched(context.instance, pipelines.dispatcher, run):
                requests += [runs.run_request(run)] if run.state == "queued" else []
        # The cursor is the state last reloaded for, so that a failed reload is not repeated.
        cursor, current = context.cursor, _stamp(pipelines.list())
        launching = any(run.state == "queued" for run in open_runs)
        if current == stamp:
            cursor = current
        elif current != cursor and not (launching or is_served()):
            cursor = current
            _reload(context)
        waits = [
            f"{r.pipeline} waits for {', '.join(r.waiting_for)}."
            for r in open_runs
            if r.waiting_for
        ]
        idle = None if requests else " ".join(waits) or "No pipeline is due."
        return dg.SensorResult(run_requests=requests, skip_reason=idle, cursor=cursor)

    return sensor


def _is_launched(instance: dg.DagsterInstance, dispatcher: Dispatcher, run: PipelineRun) -> bool:
    """Tell whether Dagster has a run for this pipeline run.

    If that has ended, it was killed or cancelled, so the pipeline run is marked as failed.
    """
    wanted = dg.RunsFilter(tags={runs.RUN_TAG: run.id})
    if run.dagster_run_id:
        wanted = dg.RunsFilter(run_ids=[run.dagster_run_id])
    found = instance.get_runs(wanted, limit=1)
    if found and found[0].is_finished:
        dispatcher.fail(run.id, f"Its Dagster run, {found[0].run_id}, was cancelled or broke off.")
    return bool(found)


def _reload(context: dg.SensorEvaluationContext) -> None:
    """Ask `dagster dev` or `dagster code-server`, in the background, to reload the code location.

    A daemon's own servers renew by themselves.
    """
    connect = getattr(context.code_location_origin, "create_client", None)

    def reload() -> None:
        try:
            if connect:
                connect().reload_code(timeout=_RELOAD_SECONDS)
        except Exception as error:
            print(f"The pipelines have changed, and their assets need a reload. {error}")

    # A reload replaces the process that asks for it, so the tick must not wait.
    threading.Thread(target=reload, daemon=True).start()


def _stamp(pipelines: Iterable[Pipeline]) -> str:
    """Hash the pipelines' names and the times at which they were last changed."""
    states = [(pipeline.key, pipeline.updated_at.isoformat()) for pipeline in pipelines]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16]
