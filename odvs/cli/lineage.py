"""`odvs lineage`, which sends a dataset's OpenLineage events again."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import count, print_json
from odvs.terminal import say

app = typer.Typer(
    name="lineage", help="Send OpenLineage events.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def send(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The dataset's name.")],
    as_json: Json = False,
) -> None:
    """Send the OpenLineage events of all of a dataset's commits again.

    \b
    OPENLINEAGE_URL=http://localhost:5000 odvs lineage send sales
    """
    sent = odvs.open().send_lineage(dataset)
    if as_json:
        print_json(sent.to_dict())
    else:
        events, snapshots = count(sent.events, "event"), count(sent.snapshots, "snapshot")
        say(f"Sent {events} for {snapshots} of {sent.dataset}")
