"""`odvs spark`, which fetches the jars that Spark needs."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import print_json
from odvs.terminal import say

app = typer.Typer(
    name="spark", help="Fetch what Spark needs to run.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def jars(
    folder: Annotated[
        str, typer.Argument(metavar="FOLDER", help="Where to put them. Set ODVS_SPARK_JARS to it.")
    ],
    as_json: Json = False,
) -> None:
    """Fetch the jars that Spark needs, for a machine that cannot reach Maven.

    \b
    odvs spark jars /opt/odvs/jars
    """
    paths = [str(path) for path in odvs.open().spark_jars(folder)]
    if as_json:
        print_json(paths)
    else:
        say("\n".join(paths))
