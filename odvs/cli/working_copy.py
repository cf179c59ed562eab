"""`odvs checkout`, `status` and `commit`, for editing a dataset as a file."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import (
    AllowBreaking,
    AllowLargeChange,
    AllowShrink,
    Author,
    ConflictsFile,
    DryRun,
    Json,
    Key,
    Message,
    Ours,
    Resolutions,
    Theirs,
    Version,
    conflict_keywords,
    print_merge_result,
)
from odvs.cli.output import count, print_json, print_table
from odvs.terminal import say, warn


def checkout(
    revision: Annotated[
        str,
        typer.Argument(metavar="REV", help="A revision, or a tracked file to bring up to date."),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=".csv, .jsonl, .parquet or .xlsx. By default DATASET.csv.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite edits, or a file that is not tracked.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Stop tracking the file named, and leave it as it is.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a revision to a file that you can edit and then commit.

    The file has the original headers, and is tracked for odvs commit.

    \b
    odvs checkout sales
    odvs checkout sales@relabel --output labels.xlsx
    odvs checkout sales.csv
    """
    if forget:
        if output is not None:
            raise odvs.InputError(
                "--forget writes nothing.", "Give the file alone, without --output."
            )
        odvs.open().forget(revision)
        if as_json:
            print_json({"file": revision, "tracked": False})
        else:
            say(f"{revision} is no longer tracked")
        return
    result = odvs.open().checkout(revision, output, force=force)
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
        return
    name = (result.branch if result.behind == 0 else result.version) or result.snapshot_id
    say(f"Checked out {count(result.rows, 'row')} of {result.dataset}@{name} to {result.file}")
    if result.branch is None:
        say("It is no part of main, so odvs commit will need --branch.")
    elif result.behind:
        say(
            f"It is {count(result.behind, 'commit')} behind {result.branch}. odvs commit will "
            "merge your edits into that, or with --branch NEW start a branch from here."
        )


def status(as_json: Json = False) -> None:
    """Show which checked-out files are changed, behind or missing."""
    files = odvs.open().status()
    if as_json:
        print_json([file.to_dict() for file in files])
        return
    if not files:
        say("No file is tracked here. odvs checkout REV makes one.")
        return
    print_table(["File", "Dataset", "Branch", "State", "Behind"], map(_status_row, files))
    for file in files:
        for line in [*file.schema_changes, *filter(None, [file.problem])]:
            say(f"{file.file}: {line}")


def commit(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="Needed if several files have edits.")
    ] = None,
    message: Message = None,
    version: Version = None,
    branch: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Commit to another branch. A new one starts at the checkout."
        ),
    ] = None,
    author: Author = None,
    allow_breaking: AllowBreaking = False,
    allow_shrink: AllowShrink = False,
    allow_large_change: AllowLargeChange = False,
    dry_run: DryRun = False,
    key: Key = None,
    resolutions: Resolutions = None,
    conflicts_file: ConflictsFile = None,
    ours: Ours = False,
    theirs: Theirs = False,
    as_json: Json = False,
) -> None:
    """Commit the edits made to a checked-out file.

    If the branch has new commits, the edits are merged with them, and the file is written again
    with the result. In a conflict, ours is the branch and theirs is the file.

    \b
    odvs commit -m "Fix labels"
    odvs commit sales.csv --branch relabel --dry-run
    """
    options = conflict_keywords(None, resolutions, conflicts_file, ours, theirs, key)
    options |= {"message": message, "version": version, "author": author, "dry_run": dry_run}
    options["allow_large_change"] = allow_large_change
    result = odvs.open().commit(
        file, branch=branch, allow_breaking=allow_breaking, allow_shrink=allow_shrink, **options
    )
    if result.status == "unchanged" and not (result.merged or as_json):
        warn(result.warnings)
        say(f"Nothing to commit: {result.file} has no edits")
        if version is not None:
            say(f"Version {version} names the head of {result.branch}")
        return
    print_merge_result(result, as_json)
    if result.merged and not as_json:
        verb = "would be" if dry_run else "were"
        say(f"{result.branch} has moved since the checkout, so the edits {verb} merged into it.")


def _status_row(file: "odvs.FileStatus") -> list[str]:
    """Return a tracked file's row for `odvs status`."""
    counts = {"added": file.added, "removed": file.removed, "changed": file.changed}
    edits = [f"{number:,} {word}" for word, number in counts.items() if number]
    edits += ["reordered"] * file.reordered
    state = f"{file.state} ({', '.join(edits)})" if edits else file.state
    behind = count(file.behind, "commit") if file.behind else ""
    return [file.file, file.dataset, file.branch or "", state, behind]
