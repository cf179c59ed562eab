"""`odvs merge`, `revert`, `restore`, `undo`, `redo` and `apply`, which commit stored changes."""

from collections.abc import Callable
from typing import Annotated

import typer

import odvs
from odvs.cli.options import (
    AllowBreaking,
    AllowLargeChange,
    Author,
    Branch,
    ConflictsFile,
    DryRun,
    Json,
    Key,
    Message,
    Ours,
    Resolutions,
    Revision,
    Theirs,
    Version,
    conflict_keywords,
    print_merge_result,
)


def merge(
    revision: Annotated[
        str, typer.Argument(metavar="DATASET@BRANCH", help="The branch, or any revision, to merge.")
    ],
    into: Annotated[str, typer.Option(metavar="BRANCH", help="The branch to merge into.")] = "main",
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
    conflicts_file: ConflictsFile = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    allow_large_change: AllowLargeChange = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Merge one branch's changes into another, cell by cell.

    If there are conflicts, nothing is committed: they are written to a CSV file, and the exit
    status is 4. Fill in the file and pass it as --resolutions.

    \b
    odvs merge sales@relabel
    odvs merge sales@relabel --resolutions sales-conflicts.csv
    odvs merge sales@relabel --key order_id
    odvs merge sales@main --into relabel
    """
    conflicts = conflict_keywords(revision, resolutions, conflicts_file, ours, theirs, key)
    result = odvs.open().merge(
        revision,
        into=into,
        fast_forward=fast_forward,
        base=base,
        version=version,
        message=message,
        author=author,
        allow_large_change=allow_large_change,
        dry_run=dry_run,
        **conflicts,
    )
    print_merge_result(result, as_json)


def revert(
    revision: Revision,
    branch: Branch = None,
    key: Key = None,
    resolutions: Resolutions = None,
    ours: Ours = False,
    theirs: Theirs = False,
    conflicts_file: ConflictsFile = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    allow_large_change: AllowLargeChange = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Undo one commit and keep the later ones, as a new commit.

    \b
    odvs revert sales@v3
    """
    conflicts = conflict_keywords(revision, resolutions, conflicts_file, ours, theirs, key)
    result = odvs.open().revert(
        revision,
        branch=branch,
        version=version,
        message=message,
        author=author,
        allow_large_change=allow_large_change,
        dry_run=dry_run,
        **conflicts,
    )
    print_merge_result(result, as_json)


def _restoring_command(method: str, help: str) -> Callable[..., None]:
    """Build the command that calls the store's `restore`, `undo` or `redo` method."""

    def command(
        revision: Annotated[
            str, typer.Argument(metavar="REV" if method == "restore" else "DATASET")
        ],
        branch: Branch = None,
        version: Version = None,
        message: Message = None,
        author: Author = None,
        allow_large_change: AllowLargeChange = False,
        dry_run: DryRun = False,
        as_json: Json = False,
    ) -> None:
        call = getattr(odvs.open(), method)
        print_merge_result(
            call(
                revision,
                branch=branch,
                version=version,
                message=message,
                author=author,
                allow_large_change=allow_large_change,
                dry_run=dry_run,
            ),
            as_json,
        )

    command.__name__, command.__doc__ = method, help
    return command


restore = _restoring_command(
    "restore", "Make an earlier version the head again, as a new commit.\n\nodvs restore sales@v1"
)
undo = _restoring_command("undo", "Step back one commit, as a new commit.\n\nodvs undo sales")
redo = _restoring_command("redo", "Step forward again after an undo.\n\nodvs redo sales")


def apply(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="DATASET or DATASET@BRANCH.")],
    patch: Annotated[str, typer.Argument(metavar="PATCH", help="A file from odvs diff --output.")],
    allow_breaking: AllowBreaking = False,
    branch: Branch = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    key: Key = None,
    resolutions: Resolutions = None,
    ours: Ours = False,
    theirs: Theirs = False,
    conflicts_file: ConflictsFile = None,
    allow_large_change: AllowLargeChange = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Commit a patch's changes to a dataset.

    A cell that no longer has the patch's old value is a conflict. Then nothing is committed: the
    conflicts are written to a CSV file, and the exit status is 4, as for merge. Ours is the dataset
    and theirs is the patch.

    \b
    odvs apply sales fixes.patch
    odvs apply sales@review fixes.patch --theirs
    """
    options = conflict_keywords(None, resolutions, conflicts_file, ours, theirs, key)
    options |= {"version": version, "message": message, "author": author, "dry_run": dry_run}
    options["allow_large_change"] = allow_large_change
    result = odvs.open().apply(
        dataset, patch, branch=branch, allow_breaking=allow_breaking, **options
    )
    print_merge_result(result, as_json)
