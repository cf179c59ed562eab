"""Dagster's code server for a container, whose runs end when the container does.

python -m odvs_assets.serving.container --host 0.0.0.0 --port 4000

The options are those of `dagster code-server start`. Run one for an instance: it takes every
unfinished run of its location for one that its predecessor left.
"""

import sys

import dagster as dg

from odvs_assets.serving.abandoned import fail_runs_of_location
from odvs_resources.dagster_private import start_code_server

_LOCATION = "odvs"

if __name__ == "__main__":
    with dg.DagsterInstance.get() as instance:
        fail_runs_of_location(instance, _LOCATION)
    start_code_server(
        ["-m", "odvs_assets.definitions", "--location-name", _LOCATION, *sys.argv[1:]]
    )
