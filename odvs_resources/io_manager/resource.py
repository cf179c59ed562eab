"""`OdvsIOManager` itself: its configuration, the branch of a run, and its errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg
from pydantic import Field

import odvs
from odvs.orchestration import (
    MAIN,
    quoted,
)
from odvs_resources.asset_metadata import (
    KEY_OF_FLAG,
)
from odvs_resources.catalog import IcebergCatalog
from odvs_resources.dagster_private import resource_configs
from odvs_resources.io_manager.inputs import load_asset
from odvs_resources.io_manager.outputs import AssetOutput
from odvs_resources.object_store import ObjectStore
from odvs_resources.reporting import failure_of

# The run tag that sets the branch, for a backfill or a run request.
BRANCH_TAG = "odvs/branch"


class OdvsIOManager(dg.ConfigurableIOManager, IcebergCatalog):
    """Stores each asset's frame as a commit of a dataset, and loads it as the annotated type.

    It has the fields of `IcebergCatalog`. What ops pass to each other is no dataset, and is pickled
    as by Dagster's default IO manager.
    """

    branch: str | None = Field(
        default=None,
        description="Write to this branch, and read from it where it exists and else from main.",
    )
    object_store: dg.ResourceDependency[Any] = None  # type: ignore[assignment]

    def open(self, object_store: ObjectStore | None = None) -> odvs.Store:
        """Open the store that holds the assets."""
        return super().open(object_store or self.object_store)

    def branch_in(self, op: dg.OpExecutionContext | None) -> str:
        """Return the branch that a run writes to: that of its tag, of this resource, or main."""
        return (op.run.tags.get(BRANCH_TAG) if op else None) or self.branch or MAIN

    def handle_output(self, context: dg.OutputContext, obj: Any) -> Any:
        """Commit an asset's frame, in place of the rows of the run's partitions or of all rows."""
        if not context.has_asset_key:
            return self._between_ops().handle_output(context, obj)
        if obj is None:
            return context.log.info("The asset returned None, so nothing is committed.")
        op = _running_op()
        with as_failure():
            return AssetOutput(self.open(), self.branch_in(op), context, op).commit(obj)

    def load_input(self, context: dg.InputContext) -> Any:
        """Read the rows of an upstream asset that the input's partitions and metadata ask for."""
        upstream, op = context.upstream_output, _running_op()
        if not (context.has_asset_key or (upstream and upstream.has_asset_key)):
            return self._between_ops().load_input(context)
        with as_failure():
            return load_asset(self.open(), self.branch_in(op), context, op)

    def _between_ops(self) -> dg.IOManager:
        """Make Dagster's default IO manager, in the storage folder of the run's instance."""
        return dg.FilesystemIOManager().create_io_manager(self.get_resource_context())


def refuse_run_on_branch(op: dg.OpExecutionContext) -> None:
    """Stop an op that commits only to main, if its run is meant to write to a branch."""
    configured = (config.get("branch") for config in resource_configs(op, OdvsIOManager))
    branches = {tag} if (tag := op.run.tags.get(BRANCH_TAG)) else set(configured)
    if others := branches - {None, "", MAIN}:
        raise odvs.InputError(
            f"This run writes to branch {quoted(others.pop())}, and declared datasets and "
            "pipelines commit only to main.",
            "Nothing was committed. Leave them out of the run, or run them without a branch.",
        )


def _running_op() -> dg.OpExecutionContext | None:
    """Return the context of the op that is running, or None in a notebook or a unit test."""
    try:
        return dg.OpExecutionContext.get()
    except dg.DagsterInvariantViolationError:
        return None


@contextmanager
def as_failure() -> Iterator[None]:
    """Turn ODVS's errors into Dagster's failures, which name the metadata for each flag."""
    try:
        yield
    except odvs.OdvsError as error:
        raise failure_of(error, KEY_OF_FLAG, "the asset's metadata") from None
