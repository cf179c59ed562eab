"""The asset factory: a declaration becomes a source and a partitioned, graph-backed asset."""

import hashlib
import warnings
from typing import Any

import dagster as dg
from pydantic import Field

import odvs
from odvs.orchestration import public_uri
from odvs_assets.declarations.graph import DatasetNode, InputEdge, pool_of
from odvs_assets.declarations.model import DAGSTER_TAG
from odvs_assets.ops import FORCE, RETRIES, IngestOps, history_of
from odvs_assets.reporting import as_failure
from odvs_assets.resource_keys import open_store
from odvs_assets.staging import LoadRequest, Staged
from odvs_resources.asset_metadata import DELIVERIES
from odvs_resources.checks import CONTRACT, ContractCheck
from odvs_resources.io_manager.slices import PARTITION_EXPR
from odvs_resources.markdown import as_markdown
from odvs_resources.metadata import describe


class PartitionConfig(dg.Config):
    """Options for one run of a dataset. Without them, the run reads the declared source."""

    source: str | None = Field(default=None, description="Read this, not the declared source.")
    files: list[str] | None = Field(
        default=None, description="The URIs of the only new files to read. By default, all."
    )
    force: bool = Field(default=False, description=FORCE)


def dataset_assets(node: DatasetNode, ops: IngestOps) -> list[dg.AssetSpec | dg.AssetsDefinition]:
    """Build a dataset's asset from the six steps of ingest, and that of its source if any."""
    declaration = node.declaration
    upstream = {f"input_{edge.node.identifier}": edge for edge in node.inputs}
    keys = {name: edge.node.key for name, edge in upstream.items()}
    has_source = not (node.inputs or declaration.mistakes)
    keys |= {"source": node.source_key} if has_source else {}
    ingest, commit = _ingest_op(node, ops, list(keys)), _commit_op(node, ops)

    def ingest_steps(**given: Any) -> dict[str, Any]:
        """Read, transform, deduplicate, validate, benchmark and commit the dataset's rows."""
        staged = ops.transform.alias("transform")(ingest.alias("ingest")(**given))
        staged, verdict = ops.check_contract.alias("validate")(ops.dedup.alias("dedup")(staged))
        result = commit.alias("commit")(ops.benchmark.alias("benchmark")(staged))
        return {"result": result, CONTRACT: verdict}

    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        check = ContractCheck(
            CONTRACT,
            asset=node.key,
            blocking=True,
            description="The rows keep the dataset's contract. If not, nothing is committed.",
            partitions_def=node.partitions_def,
        )
    graph = dg.graph(
        name=f"dataset_{node.identifier}",
        ins={name: dg.GraphIn() for name in keys},
        out={"result": dg.GraphOut(), CONTRACT: dg.GraphOut()},
    )(ingest_steps)
    mappings = {name: _mapping(node, edge) for name, edge in upstream.items()}
    dataset = dg.AssetsDefinition.from_graph(
        graph,
        keys_by_input_name=keys,
        keys_by_output_name={"result": node.key},
        partitions_def=node.partitions_def,
        partition_mappings={name: found for name, found in mappings.items() if found is not None},
        check_specs=[check],
    )
    tags = (t.partition("=") for t in declaration.tags or () if DAGSTER_TAG.fullmatch(t))
    attributes: dict[str, Any] = {
        "description": as_markdown(declaration.description or declaration.name),
        "group_name": "odvs",
        "owners": declaration.owners,
        "tags": {name: value for name, _, value in tags},
        "kinds": {"iceberg", "duckdb"} if declaration.sql else {"iceberg"},
    }
    function, windows = node.user_code.transform, node.calendar and node.calendar.windows
    if code := (declaration.sql or "") + (function.sha256 if function else ""):
        attributes["code_version"] = hashlib.sha256(code.encode()).hexdigest()[:16]
    metadata = {
        "sql": declaration.sql and dg.MetadataValue.text(declaration.sql),
        "python_transform": function and function.name,
        # `OdvsIOManager` finds the rows of a partition by these.
        PARTITION_EXPR: windows and windows.column,
        DELIVERIES: node.deliveries_def is not None,
    }
    attributes["metadata"] = {name: value for name, value in metadata.items() if value}
    dataset = dataset.map_asset_specs(lambda spec: spec.replace_attributes(**attributes))
    return [_source(node), dataset] if has_source else [dataset]


def _source(node: DatasetNode) -> dg.AssetSpec:
    """Build the asset that stands for a dataset's source in the graph. It cannot be run."""
    declaration = node.declaration
    sources = [d.source for d in declaration.deliveries or ()] or [declaration.source or ""]
    scheme = sources[0].partition("://")[0] if "://" in sources[0] else "file"
    kind = {"s3a": "s3", "postgresql": "postgres", "hf_hub": "huggingface"}.get(scheme, scheme)
    what = "What is committed from outside Dagster to" if declaration.external else "The source of"
    return dg.AssetSpec(
        node.source_key,
        description=as_markdown(f"{what} {declaration.name}."),
        group_name="odvs",
        kinds={kind if kind.isalnum() else "file"},
        metadata={"dagster/uri": public_uri(str(node.pattern))} if node.pattern else None,
    )


def _ingest_op(node: DatasetNode, ops: IngestOps, upstream: list[str]) -> dg.OpDefinition:
    """Build the first op of a dataset's asset, which reads its files or runs its query."""

    @dg.op(
        name=f"ingest_{node.identifier}",
        description="Run the query." if node.inputs else "Read the partition's files.",
        ins={name: dg.In(dg.Nothing) for name in upstream},
        out=ops.plan_out(),
        required_resource_keys=ops.keys.of_store,
        retry_policy=RETRIES,
        pool=pool_of(node),
    )
    def ingest(context: dg.OpExecutionContext, config: PartitionConfig) -> Staged:
        with as_failure(context):
            store = open_store(context)
            partition = _partition(context) if node.partitions_def else None
            request = LoadRequest(node.table, partition, config.source, config.files, config.force)
            return ops.ingest(context, store, request)

    return ingest


def _partition(context: dg.OpExecutionContext) -> str | None:
    """Return the key of the run's partition, if it has one. A run of a range is refused."""
    if context.has_partition_key_range and not context.has_partition_key:
        raise odvs.InputError("A run makes one partition.", "Backfill with a run for each.")
    return context.partition_key if context.has_partition_key else None


def _commit_op(node: DatasetNode, ops: IngestOps) -> dg.OpDefinition:
    """Build the last op of a dataset's asset, which commits and reports the materialization."""

    @dg.op(
        name=f"commit_{node.identifier}",
        description="Commit the rows.",
        out=dg.Out(dg.Nothing, io_manager_key=ops.keys.datasets),
        required_resource_keys=ops.keys.of_store,
        retry_policy=RETRIES,
    )
    def commit(context: dg.OpExecutionContext, staged: Staged) -> dg.Output[None]:
        with as_failure(context):
            store = open_store(context)
            staged, result = ops.commit(context, store, staged)
            snapshot = result.snapshot_id if result else staged.existing
            history, window = history_of(store, staged), node.window(staged.partition)
            own = {e.node.table: (e.node.key, ()) for e in node.inputs if e.node.own_asset}
            described = describe(store, history, snapshot or 0, window, result, assets=own)
        version = dg.DataVersion(described.data_version)
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            return dg.Output(None, metadata=described.metadata, data_version=version)

    return commit


def _mapping(node: DatasetNode, edge: InputEdge) -> dg.PartitionMapping | None:
    """Tell Dagster which partitions of an input a partition reads. None leaves its default."""
    own, theirs = node.declaration.partitions, edge.node.declaration.partitions
    if edge.rows == "version" or not (edge.node.partitions_def or edge.node.own_asset):
        return None
    if own and theirs and (edge.column, own.timezone) == (theirs.column, theirs.timezone):
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            return dg.TimeWindowPartitionMapping(
                start_offset=-edge.lookback, allow_nonexistent_upstream_partitions=True
            )
    return dg.AllPartitionMapping()
