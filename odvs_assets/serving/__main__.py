"""Runs a code server for each location of a workspace, until it is told to stop.

python -m odvs_assets.serving WORKSPACE LOCATIONS REFERENCE

It writes REFERENCE, the instance for `--instance-ref`, and last LOCATIONS, a workspace of the
running servers. That is what `dagster dev` gives its UI and daemon.
"""

import signal
import sys
from contextlib import suppress
from pathlib import Path

import dagster as dg
import yaml

import odvs
from odvs.io.files import atomic_write
from odvs_assets.serving.abandoned import fail_abandoned_runs
from odvs_resources.dagster_private import code_servers, workspace_target


def main(workspace: Path, locations: Path, reference: Path) -> None:
    """End the abandoned runs, then start the code servers and keep them running."""
    target = workspace_target(workspace)
    try:
        target.create_origins()
    except Exception as error:
        _refuse(str(workspace), error)
    try:
        instance = dg.DagsterInstance.get()
    except Exception as error:
        _refuse("dagster.yaml", error)
    with instance:
        fail_abandoned_runs(instance)
        with code_servers(instance, target) as manager:
            reference.write_text(dg.serialize_value(instance.get_ref()), "utf-8")
            with atomic_write(locations) as file:
                yaml.dump({"load_from": manager.get_code_server_specs()}, file, encoding="utf-8")
            while True:
                signal.pause()


def _refuse(file: str, error: Exception) -> None:
    """Say that Dagster cannot use a configuration file, and exit."""
    print(f"Dagster cannot use {file}: {error}", file=sys.stderr)
    sys.exit(odvs.InputError.exit_status)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        main(*map(Path, sys.argv[1:]))
