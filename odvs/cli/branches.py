"""`odvs branch` and `odvs tag`, which make, list and delete branches and versions."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import print_json, print_table
from odvs.terminal import say

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave it out to list them.")]
Delete = Annotated[bool, typer.Option("--delete", "-d", help="Remove the name.")]
Force = Annotated[
    bool, typer.Option("--force", help="Delete it even if no other name has its commits.")
]


def branch(
    dataset: Annotated[str, typer.Argument(metavar="DATASET")],
    name: Name = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="REV", help="Where it starts. By default main.")
    ] = None,
    delete: Delete = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Make, list or delete branches.

    \b
    odvs branch sales relabel --from v1
    odvs branch sales
    odvs branch sales relabel --delete
    """
    result = odvs.open().branch(dataset, name, start=start, delete=delete, force=force)
    _print_refs(result, delete, as_json)


def tag(
    revision: Annotated[str, typer.Argument(metavar="REV", help="DATASET or DATASET@X.")],
    name: Name = None,
    delete: Delete = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Name a revision as a version, or list or delete versions. A name is never used again.

    \b
    odvs tag sales@HEAD~2 paper-2024
    odvs tag sales
    odvs tag sales paper-2024 --delete
    """
    _print_refs(odvs.open().tag(revision, name, delete=delete, force=force), delete, as_json)


def _print_refs(ref: "odvs.Ref | list[odvs.Ref]", deleted: bool, as_json: bool) -> None:
    """Print a list of branches or versions, or the one that was made or deleted."""
    if as_json:
        print_json([r.to_dict() for r in ref] if isinstance(ref, list) else ref.to_dict())
    elif isinstance(ref, list):
        rows = (
            (
                r.name,
                str(r.snapshot_id),
                f"{r.time:%Y-%m-%d %H:%M}",
                f"{r.ahead:,}",
                f"{r.behind:,}",
                r.message or "",
            )
            for r in ref
        )
        headers = ["Name", "Snapshot", "Time (UTC)", "Ahead", "Behind", "Message"]
        print_table(headers, rows, right=["Ahead", "Behind"])
    elif deleted:
        say(f"Deleted {ref.kind} {ref.name}, which was at {ref.dataset}@{ref.snapshot_id}")
    else:
        say(f"{ref.kind.title()} {ref.dataset}@{ref.name} is at snapshot {ref.snapshot_id}")
