"""Every use of Dagster's private names. Those of its command line are slow to import."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dagster as dg
from dagster._core.events import DagsterEvent, EngineEventData

if TYPE_CHECKING:
    from dagster._cli.proxy_server_manager import ProxyServerManager
    from dagster._core.workspace.load_target import WorkspaceFileTarget

__all__ = [
    "EngineEventData",
    "asset_metadata",
    "assets_stored_alike",
    "code_servers",
    "is_planned",
    "report_check",
    "resource_configs",
    "start_code_server",
    "workspace_target",
]


def asset_metadata(context: dg.OpExecutionContext, asset: dg.AssetKey) -> Mapping[str, Any]:
    """Return the metadata with which an asset of the running job, or an input of it, is defined."""
    layer = context.job_def.asset_layer
    return layer.get(asset).metadata if layer.has(asset) else {}


def assets_stored_alike(
    context: dg.OpExecutionContext, asset: dg.AssetKey
) -> list[tuple[dg.AssetKey, Mapping[str, Any]]]:
    """List the other assets that the same IO manager stores, each with its metadata.

    They are those of the code location, or of the job if the run has no code location.
    """
    layer, job = context.job_def.asset_layer, context.get_step_execution_context().job
    repository = job.get_repository_definition()
    graph = repository.asset_graph if repository else layer.asset_graph
    return [
        (node.key, node.metadata)
        for node in graph.asset_nodes
        if node.key != asset and node.is_materializable
        if node.io_manager_key == layer.get(asset).io_manager_key
    ]


def resource_configs(context: dg.OpExecutionContext, kind: type) -> list[Mapping[str, Any]]:
    """List the config of each resource of a class that any op of the run needs."""
    job, resolved = context.job_def, context.get_step_execution_context().resolved_run_config
    return [
        resolved.resources[key].config
        for key in job.required_resource_keys
        if issubclass(getattr(job.resource_defs[key], "configurable_resource_cls", object), kind)
    ]


def is_planned(context: dg.OpExecutionContext, check: dg.AssetCheckKey) -> bool:
    """Tell whether an op of the running job evaluates an asset check."""
    return context.job_def.asset_layer.asset_graph.has(check)


def report_check(
    context: dg.OpExecutionContext, asset: dg.AssetKey, result: dg.AssetCheckResult
) -> DagsterEvent:
    """Log the result of an asset check from an op that does not define it, and return the event."""
    evaluation = dg.AssetCheckEvaluation(
        asset,
        str(result.check_name),
        result.passed,
        result.metadata,
        severity=result.severity,
        description=result.description,
    )
    return DagsterEvent.asset_check_evaluation(context.get_step_execution_context(), evaluation)


def workspace_target(workspace: Path) -> "WorkspaceFileTarget":
    """Return what loads the code locations of a workspace.yaml."""
    from dagster._core.workspace.load_target import WorkspaceFileTarget

    return WorkspaceFileTarget(paths=[str(workspace)])


def code_servers(
    instance: dg.DagsterInstance, target: "WorkspaceFileTarget"
) -> "ProxyServerManager":
    """Return a context in which a code server runs for each location, as under `dagster dev`."""
    from dagster._cli.proxy_server_manager import ProxyServerManager

    return ProxyServerManager(instance, target)


def start_code_server(arguments: list[str]) -> None:
    """Run `dagster code-server start` in this process."""
    from dagster._cli.code_server import start_command

    start_command(arguments)
