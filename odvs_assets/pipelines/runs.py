"""The job that carries out any pipeline's run, also of one saved after the code was loaded."""

from collections.abc import Iterator

import dagster as dg
from pydantic import Field

import odvs
from odvs.orchestration import timeline
from odvs.pipelines import PipelineRun
from odvs_assets.lineage.in_ops import commits_report_themselves
from odvs_assets.reporting import as_failure
from odvs_resources import IcebergCatalog, ObjectStore
from odvs_resources.metadata import CommitDescription, describe, inputs_read

JOB = "run_pipeline"
_OP = "odvs_pipeline"
RUN_TAG = "odvs/pipeline_run"


class RunConfig(dg.Config):
    """The queued run of a pipeline to carry out."""

    run: str = Field(description="The id of a queued run, which the sensor odvs_pipelines gives.")


def run_request(run: PipelineRun) -> dg.RunRequest:
    """Ask Dagster to carry out a queued run of a pipeline."""
    return dg.RunRequest(
        run_key=run.id,
        run_config={"ops": {_OP: {"config": {"run": run.id}}}},
        tags={RUN_TAG: run.id, "odvs/pipeline": run.pipeline},
    )


@dg.op(
    name=_OP, description="Run a saved pipeline, and commit its results.", out=dg.Out(dg.Nothing)
)
def _execute(
    context: dg.OpExecutionContext,
    config: RunConfig,
    catalog: IcebergCatalog,
    object_store: ObjectStore,
) -> None:
    """Run a saved pipeline, and commit its results."""
    with as_failure(context):
        commits_report_themselves(context)
        store = catalog.open(object_store)
        run = store.pipelines.dispatcher.execute(config.run, context.run.run_id)
        if run is None:
            context.log.info("The run was cancelled or put off, or its pipeline was deleted.")
        for table, described in outputs(context, store, run) if run else ():
            context.log_event(described.materialization(table, None))


@dg.job(
    name=JOB,
    description="Runs the pipelines that are due. To ask for a run, materialize their assets.",
    executor_def=dg.in_process_executor,
)
def run_pipeline() -> None:
    """Carry out one queued run of a saved pipeline."""
    _execute()


def outputs(
    context: dg.OpExecutionContext, store: odvs.Store, run: PipelineRun
) -> Iterator[tuple[str, CommitDescription]]:
    """Log what a pipeline's run committed, and yield each dataset with its asset metadata."""
    for output in run.outputs:
        for warning in output.warnings:
            context.log.warning(warning)
        context.log.info(f"{output.dataset}: {output.status}, snapshot {output.snapshot_id}")
        if history := timeline(store, output.dataset):
            described = describe(store, history, output.snapshot_id, None)
            own = {"pipeline": run.pipeline, "pipeline_revision": run.revision}
            described.metadata.update(own, status=output.status)
            if output.status == "unchanged":
                # The snapshot's own facts are those of the run that made it.
                read = inputs_read(store, [one.to_dict() for one in run.inputs])
                described.metadata.update(read, added=0, removed=0, changed=0)
            yield output.dataset, described
