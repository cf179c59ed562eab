"""`odvs pin`, `sync` and `unpin`, which work on a project's odvs.lock."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import count, print_json
from odvs.terminal import say, warn

Lock = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The lock file. By default odvs.lock in the working folder."),
]


def pin(
    revisions: Annotated[list[str], typer.Argument(metavar="REV...", help="One for each dataset.")],
    lock: Lock = None,
    remote: Annotated[
        str | None, typer.Option(metavar="NAME", help="Note this remote in the file, for sync.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Pin revisions in odvs.lock, so that gc keeps them.

    \b
    odvs pin sales@v1 customers
    """
    _print_pins(odvs.open().pin(*revisions, lock=lock, remote=remote), "Pinned", as_json)


def sync(
    lock: Lock = None,
    remote: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The remote to fetch from. By default the lock file's, or else origin.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Fetch the versions in odvs.lock, and check their fingerprints.

    \b
    odvs sync
    """
    result = odvs.open().sync(lock=lock, remote=remote)
    if as_json:
        print_json(result.to_dict())
        return
    for entry in result.pins:
        done = "Fetched and proved" if entry.dataset in result.fetched else "Proved"
        say(f"{done} {entry.dataset}@{entry.version or entry.snapshot_id}: {entry.fingerprint}")


def unpin(
    datasets: Annotated[
        list[str] | None, typer.Argument(metavar="[DATASET]...", help="By default all.")
    ] = None,
    lock: Lock = None,
    hold: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Release this hold of a project that moved or is gone."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Remove datasets from odvs.lock, so that gc may expire them.

    \b
    odvs unpin sales
    """
    _print_pins(odvs.open().unpin(*datasets or (), lock=lock, hold=hold), "Unpinned", as_json)


def _print_pins(result: "odvs.Pinned", verb: str, as_json: bool) -> None:
    """Print the pins that were added or removed, or else how many holds were released."""
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
        return
    for entry in result.pins:
        say(f"{verb} {entry.dataset}@{entry.version or entry.snapshot_id} in {result.lock}")
    if not result.pins:
        say(f"Released {count(len(result.released), 'hold')}")
