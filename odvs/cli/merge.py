"""`odvs merge`, `revert`, `restore`, `undo`, `redo` and `apply`."""

from collections.abc import Callable
from typing import Annotated

import typer

import odvs
from odvs.cli.options import (
    AllowBreaking,
    Author,
    Branch,
    DryRun,
    Json,
    Key,
    Message,
    Ours,
    Resolutions,
    Revision,
    Sheet,
    Theirs,
    Version,
    print_landed,
    settling,
)


def merge(
    revision: Annotated[str, typer.Argument(metavar="DATASET@BRANCH", help="Or any revision.")],
    into: Annotated[str, typer.Option(metavar="BRANCH", help="The target.")] = "main",
    fast_forward: Annotated[
        bool,
        typer.Option(
            " /--no-ff", show_default=False, help="Make a commit even if the target has not moved."
        ),
    ] = True,
    base: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Stands in for a common ancestor that has expired."),
    ] = None,
    key: Key = None,
    resolutions: Resolutions = None,
    ours: Ours = False,
    theirs: Theirs = False,
    sheet: Sheet = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Bring a branch's changes into another, cell by cell.

    A conflict changes nothing, exits 4 and writes a sheet to fill in.

    \b
    odvs merge sales@relabel
    odvs merge sales@relabel --resolutions sales-conflicts.csv
    odvs merge sales@relabel --key order_id
    odvs merge sales@main --into relabel
    """
    conflicts = settling(revision, resolutions, sheet, ours, theirs, key)
    result = odvs.open().merge(
        revision,
        into=into,
        fast_forward=fast_forward,
        base=base,
        version=version,
        message=message,
        author=author,
        dry_run=dry_run,
        **conflicts,
    )
    print_landed(result, as_json)


def revert(
    revision: Revision,
    branch: Branch = None,
    key: Key = None,
    resolutions: Resolutions = None,
    ours: Ours = False,
    theirs: Theirs = False,
    sheet: Sheet = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Undo one commit and keep the later ones, as a new commit.

    \b
    odvs revert sales@v3
    """
    conflicts = settling(revision, resolutions, sheet, ours, theirs, key)
    result = odvs.open().revert(
        revision,
        branch=branch,
        version=version,
        message=message,
        author=author,
        dry_run=dry_run,
        **conflicts,
    )
    print_landed(result, as_json)


def _going_back(method: str, help: str) -> Callable[..., None]:
    def command(
        revision: Annotated[
            str, typer.Argument(metavar="REV" if method == "restore" else "DATASET")
        ],
        branch: Branch = None,
        version: Version = None,
        message: Message = None,
        author: Author = None,
        dry_run: DryRun = False,
        as_json: Json = False,
    ) -> None:
        call = getattr(odvs.open(), method)
        print_landed(
            call(
                revision,
                branch=branch,
                version=version,
                message=message,
                author=author,
                dry_run=dry_run,
            ),
            as_json,
        )

    command.__name__, command.__doc__ = method, help
    return command


restore = _going_back(
    "restore", "Make an earlier version the head again, as a new commit.\n\nodvs restore sales@v1"
)
undo = _going_back("undo", "Step back one commit, as a new commit.\n\nodvs undo sales")
redo = _going_back("redo", "Step forward again after an undo.\n\nodvs redo sales")


def apply(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="Or DATASET@BRANCH.")],
    patch: Annotated[str, typer.Argument(metavar="PATCH", help="From odvs diff --output.")],
    allow_breaking: AllowBreaking = False,
    branch: Branch = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    key: Key = None,
    resolutions: Resolutions = None,
    ours: Ours = False,
    theirs: Theirs = False,
    sheet: Sheet = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Commit a patch's changes, if the dataset has the old values.

    Where it has others, nothing changes, it exits 4 and it writes a sheet to fill in, as merge
    does. Ours is the dataset and theirs is the patch.

    \b
    odvs apply sales fixes.patch
    odvs apply sales@review fixes.patch --theirs
    """
    options = settling(None, resolutions, sheet, ours, theirs, key)
    options |= {"version": version, "message": message, "author": author, "dry_run": dry_run}
    result = odvs.open().apply(
        dataset, patch, branch=branch, allow_breaking=allow_breaking, **options
    )
    print_landed(result, as_json)
