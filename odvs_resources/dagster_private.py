"""Every use of Dagster's private names. Those of its command line are slow to import."""

from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg
from dagster._core.events import EngineEventData

if TYPE_CHECKING:
    from dagster._cli.proxy_server_manager import ProxyServerManager
    from dagster._core.workspace.load_target import WorkspaceFileTarget

__all__ = [
    "EngineEventData",
    "code_servers",
    "start_code_server",
    "workspace_target",
]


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
