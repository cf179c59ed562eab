"""`version_dataset`: any source into any dataset, as the run config says."""

import dagster as dg
from pydantic import Field, create_model

from odvs_assets import outside_commits
from odvs_assets.declarations.options import CommitFields, fields_for
from odvs_assets.ops import FORCE, RETRIES, IngestOps, history_of
from odvs_assets.reporting import as_failure
from odvs_assets.resource_keys import open_store
from odvs_assets.staging import LoadRequest, Staged

_RunFields = create_model(
    "_RunFields", __base__=CommitFields, **fields_for(["description", "tags", "dry_run"])
)


class VersionConfig(dg.Config, _RunFields):
    """The dataset and version to make, the source to read, and the options of the ingest."""

    dataset: str = Field(description="The dataset's name. Its first version creates it.")
    version: str = Field(description="The version to make, or the declared partition to run.")
    source: str | None = Field(default=None, description="By default, the declared one.")
    force: bool = Field(default=False, description=FORCE)


def version_dataset(ops: IngestOps) -> dg.JobDefinition:
    """Build the job that commits any source as a version of any dataset."""

    @dg.op(
        name="odvs_read",
        description="Read the source.",
        out=ops.plan_out(),
        required_resource_keys=ops.keys.of_store,
        retry_policy=RETRIES,
    )
    def ingest(context: dg.OpExecutionContext, config: VersionConfig) -> Staged:
        with as_failure(context):
            return ops.ingest(context, open_store(context), _request(config))

    @dg.op(
        name="odvs_commit_version",
        description="Commit the version.",
        out=dg.Out(dg.Nothing),
        required_resource_keys=ops.keys.of_store,
        retry_policy=RETRIES,
    )
    def commit(context: dg.OpExecutionContext, staged: Staged) -> None:
        with as_failure(context):
            store = open_store(context)
            staged, result = ops.commit(context, store, staged)
            snapshot = result.snapshot_id if result else staged.existing
            if snapshot is None or staged.options.get("dry_run"):
                return
            node, history, partition = ops.node(staged), history_of(store, staged), staged.partition
            outside_commits.add_partition(context.instance, node, partition)
            context.log_event(
                outside_commits.materialization(store, node, history, snapshot, partition, result)
            )

    @dg.job(name="version_dataset", description="Commit a source as a version of a dataset.")
    def job() -> None:
        staged = ingest.alias("ingest")()
        for name in ("transform", "dedup", "validate", "benchmark"):
            staged = getattr(ops, name).alias(name)(staged)
        commit.alias("commit")(staged)

    return job


def _request(config: VersionConfig) -> LoadRequest:
    """Turn the job's run config into a request. Options left at their defaults are left out."""
    own = {"dataset", "version", "source", "force"}
    return LoadRequest(
        config.dataset,
        config.version,
        config.source,
        force=config.force,
        options=config.model_dump(exclude=own, exclude_defaults=True),
        exact_version=True,
    )
