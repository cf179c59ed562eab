"""The servers that `odvs up` starts, with their folders and environment."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml
from dotenv import dotenv_values

import odvs

_PACKAGED = Path(__file__).parent
# Dagster puts `.env` over a code server's environment. odvs_assets/serving/environment.py undoes
# that from the copies that have this prefix.
_PINNED_PREFIX = "ODVS_PINNED_"
# Dagster's UI has no login, so no option moves it to another address.
HOST = "127.0.0.1"
# Each front end's title, its module and arguments, and the path that answers once it is ready.
_FRONT_ENDS = {
    "explorer": ("Explorer", ["odvs.explorer"], "/_stcore/health"),
    # /healthz would keep `odvs up` waiting for as long as the registry is down.
    "api": ("REST API", ["odvs.cli", "serve"], "/docs"),
}


@dataclass(frozen=True)
class ServerHome:
    """The folders, configuration files and environment that the servers of one home use."""

    home: Path

    @property
    def logs(self) -> Path:
        """The folder of the servers' log files."""
        return self.home / "logs"

    @property
    def instance(self) -> Path:
        """The folder that is Dagster's home, DAGSTER_HOME."""
        return self.home / "dagster"

    @property
    def workspace(self) -> Path:
        """Dagster's workspace.yaml: the working folder's, or else the one that comes with ODVS."""
        return _own_or_packaged("workspace")

    def configure_instance(self) -> None:
        """Write the instance's dagster.yaml from the working folder's, with telemetry off."""
        source = _own_or_packaged("dagster")
        try:
            config = yaml.safe_load(source.read_bytes()) or {}
        except yaml.YAMLError as error:
            # The parser's own message quotes the line, which may hold a password.
            mark = getattr(error, "problem_mark", None)
            place = f" on line {mark.line + 1}" if mark else ""
            raise odvs.InputError(f"{source} is not valid YAML{place}.", "Correct it.") from None
        if not isinstance(config, dict):
            raise odvs.InputError(f"{source} must be a mapping of Dagster's settings.")
        config["telemetry"] = {"enabled": False}
        # The folder is private, since its files may name a database with its password.
        self.instance.mkdir(mode=0o700, parents=True, exist_ok=True)
        note = "# `odvs up` writes this file at each start, from the working folder's.\n"
        (self.instance / "dagster.yaml").write_text(note + yaml.safe_dump(config), "utf-8")

    def environment(self) -> dict[str, str]:
        """Return the servers' environment variables, with `.env` filling in any that are unset."""
        in_file = dotenv_values(".env", encoding="utf-8-sig")
        merged = {name: value for name, value in in_file.items() if value is not None}
        merged |= {name: value for name, value in os.environ.items() if value or name not in merged}
        fixed = {
            "ODVS_HOME": str(self.home),
            "DAGSTER_HOME": str(self.instance),
            "DAGSTER_DISABLE_TELEMETRY": "1",
        }
        merged |= fixed
        pinned = {
            _PINNED_PREFIX + name: merged[name] for name in [*in_file, *fixed] if name in merged
        }
        return merged | pinned | {"PYTHONUNBUFFERED": "1"}


def _own_or_packaged(name: str) -> Path:
    """Return the working folder's NAME.yaml or NAME.yml, or else the one that comes with ODVS."""
    own = (Path.cwd() / f"{name}{suffix}" for suffix in (".yaml", ".yml"))
    return next(filter(Path.is_file, own), _PACKAGED / f"{name}.yaml")


@dataclass(frozen=True)
class Server:
    """A program to start, and how to tell that it is ready."""

    title: str
    # The name of its log file.
    name: str
    # This is called only once the servers before it are ready, so it may read what they wrote.
    command: Callable[[], list[str]]
    ready: Callable[[], bool] = lambda: True
    port: int | None = None


def address(port: int) -> str:
    """Return the URL of the local server on a port."""
    return f"http://{HOST}:{port}"


def dagster_servers(home: ServerHome, port: int) -> list[Server]:
    """Return Dagster's servers, in the order in which they start."""
    # The code servers' process writes these two. The UI and the daemon share its servers, so that
    # one reload reaches both.
    locations, reference = home.instance / "locations.yaml", home.instance / "instance.json"
    locations.unlink(missing_ok=True)

    def shared_arguments() -> list[str]:
        return ["--workspace", str(locations), "--instance-ref", reference.read_text("utf-8")]

    return [
        Server(
            "Dagster code servers",
            "code",
            lambda: _python_command("odvs_assets.serving", home.workspace, locations, reference),
            ready=locations.exists,
        ),
        Server(
            "Dagster daemon",
            "daemon",
            lambda: _python_command("dagster._daemon", "run", *shared_arguments()),
        ),
        Server(
            "Dagster UI",
            "ui",
            lambda: _python_command(
                "dagster_webserver", "--host", HOST, "--port", port, *shared_arguments()
            ),
            ready=lambda: _answers(f"{address(port)}/server_info"),
            port=port,
        ),
    ]


def front_ends(ports: Mapping[str, int]) -> list[Server]:
    """Return the explorer and the REST API, or those of them that `ports` names."""

    def server(name: str, port: int) -> Server:
        title, program, ready_at = _FRONT_ENDS[name]
        return Server(
            title,
            name,
            lambda: _python_command(*program, "--host", HOST, "--port", port),
            ready=lambda: _answers(address(port) + ready_at),
            port=port,
        )

    return [server(name, port) for name, port in ports.items() if name in _FRONT_ENDS]


def _python_command(name: str, *arguments: object) -> list[str]:
    """Return the command that runs a module with this interpreter."""
    return [sys.executable, "-m", name, *map(str, arguments)]


def _answers(url: str) -> bool:
    """Tell whether a GET of the URL succeeds."""
    try:
        # A proxy that the environment names could not reach this machine's loopback.
        return httpx.get(url, timeout=2, trust_env=False).is_success
    except httpx.HTTPError:
        return False
