"""`odvs up`, `serve` and `explore`, which run the servers."""

import os
from typing import Annotated

import typer

import odvs

_Port = Annotated[
    int | None,
    typer.Option(min=1, max=65535, metavar="NUMBER", help="By default chosen from --port."),
]

_Host = Annotated[
    str,
    typer.Option(
        metavar="ADDRESS",
        help="Where to listen. Any address but loopback needs ODVS_API_TOKEN.",
    ),
]


def up(
    port: Annotated[
        int, typer.Option(min=1, max=65535, metavar="NUMBER", help="The Dagster UI's port.")
    ] = 3000,
    api: Annotated[bool, typer.Option(help="Serve the REST API.")] = True,
    api_port: _Port = None,
    explorer: Annotated[bool, typer.Option(help="Serve the web explorer.")] = True,
    explorer_port: _Port = None,
) -> None:
    """Run Dagster, the explorer and the REST API until Ctrl-C.

    Dagster's sensors load the datasets that are declared in the folder `datasets`. The servers
    listen on 127.0.0.1 alone. Their logs and Dagster's runs are kept in the ODVS home. A server
    that is not installed is named and left out.
    """
    if os.name != "posix":
        raise odvs.OdvsError("odvs up needs Linux or macOS.", "On Windows, run it under WSL.")
    from odvs.up.supervisor import serve

    wanted = [("explorer", explorer, explorer_port), ("api", api, api_port)]
    serve(odvs.open(), port, {name: given for name, on, given in wanted if on})


def serve(
    host: _Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="NUMBER")] = 8000,
) -> None:
    """Serve the REST API until Ctrl-C. Its /docs page describes every route.

    \b
    odvs serve --port 8000
    """
    from odvs.server import run

    run(odvs.open(progress=False), host, port)


def explore(
    host: _Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="NUMBER")] = 8501,
) -> None:
    """Serve the web explorer until Ctrl-C.

    \b
    odvs explore
    odvs explore --host 0.0.0.0 --port 8080
    """
    from odvs.explorer.serving import serve

    serve(odvs.open(), host, port)
