"""`odvs remote`, `fetch`, `pull` and `push`, which share datasets between stores."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import AllowLargeChange, Json, Key
from odvs.cli.output import count, print_json, size
from odvs.option_text import split_list
from odvs.terminal import print_fields, say, warn

Name = Annotated[str, typer.Argument(metavar="NAME", help="Such as origin.")]
app = typer.Typer(
    name="remote",
    help="Name the folders and S3 prefixes to share datasets through.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Text = str | None
Dataset = Annotated[str, typer.Argument(metavar="DATASET")]
Remote = Annotated[Text, typer.Option(metavar="NAME", help="By default origin, or the only one.")]
Skip = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Leave out a name that clashes, so that each side keeps its own. Remembered.",
    ),
]
_MAX_VERSIONS = 12


@app.command()
def add(
    name: Name,
    uri: Annotated[str, typer.Argument(metavar="URI", help="A folder, or s3://BUCKET/PREFIX.")],
    as_json: Json = False,
) -> None:
    """Add a remote. The first push creates it.

    \b
    odvs remote add origin /mnt/team/datasets
    odvs remote add cloud s3://team-data/odvs
    """
    remote = odvs.open().remote_add(name, uri)
    if as_json:
        print_json(remote.to_dict())
    else:
        say(f"Remote {remote.name} is {remote.uri}")


@app.command("list")
def list_remotes(as_json: Json = False) -> None:
    """List the remotes."""
    remotes = odvs.open().remote_list()
    if as_json:
        print_json([remote.to_dict() for remote in remotes])
        return
    width = max((len(remote.name) for remote in remotes), default=0)
    for remote in remotes:
        say(f"{remote.name:<{width}}  {remote.uri}")
    if not remotes:
        say("There is no remote. Add one with odvs remote add NAME URI.", error=True)


@app.command()
def remove(name: Name, as_json: Json = False) -> None:
    """Forget a remote. Its files, and the versions that came from it, stay."""
    remote = odvs.open().remote_remove(name)
    if as_json:
        print_json(remote.to_dict())
    else:
        say(f"Removed remote {remote.name}. Its files at {remote.uri} stay.")


def fetch(
    dataset: Dataset,
    remote: Remote = None,
    skip: Skip = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what is new, and download nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Download a remote's new commits and versions. No branch of yours moves.

    \b
    odvs fetch sales
    odvs diff sales sales@origin/main
    """
    result = odvs.open().fetch(dataset, remote=remote, skip=skip or (), dry_run=dry_run)
    done = "Would fetch" if dry_run else "Fetched"
    _print_transfer(result, f"{done} {result.dataset} from {result.remote}", as_json)


def pull(
    dataset: Dataset,
    remote: Remote = None,
    branch: Annotated[Text, typer.Option(metavar="NAME", help="Move this branch alone.")] = None,
    skip: Skip = None,
    key: Key = None,
    resolutions: Annotated[
        Text, typer.Option(metavar="FILE", help="The conflicts file, with your choices filled in.")
    ] = None,
    conflicts: Annotated[
        Text,
        typer.Option(
            metavar="FILE", help="Where to write conflicts. By default DATASET-conflicts.csv."
        ),
    ] = None,
    ours: Annotated[bool, typer.Option("--ours", help="Settle conflicts for this side.")] = False,
    theirs: Annotated[
        bool, typer.Option("--theirs", help="Settle conflicts for the remote.")
    ] = False,
    message: Annotated[
        Text, typer.Option("-m", "--message", metavar="TEXT", help="The message of a merge commit.")
    ] = None,
    author: Annotated[
        Text, typer.Option(metavar="NAME", help="The author of a merge commit.")
    ] = None,
    allow_large_change: AllowLargeChange = False,
    as_json: Json = False,
) -> None:
    """Fetch, and bring your branches up to the remote's. The first pull is a clone.

    \b
    odvs pull sales
    odvs pull sales --remote cloud --branch experiment
    """
    if ours and theirs:
        raise odvs.InputError("--ours and --theirs cannot both win.", "Pass one of them.")
    store = odvs.open()
    result = store.pull(
        dataset,
        remote=remote,
        branch=branch,
        skip=skip or (),
        key=split_list(key),
        resolutions=resolutions,
        conflicts=conflicts or f"{store.dataset(dataset).table}-conflicts.csv",
        prefer="ours" if ours else "theirs" if theirs else None,
        message=message,
        author=author,
        allow_large_change=allow_large_change,
    )
    _print_transfer(result, f"Pulled {result.dataset} from {result.remote}", as_json)


def push(
    dataset: Dataset,
    remote: Remote = None,
    branch: Annotated[
        Text, typer.Option(metavar="NAME", help="Send this branch alone, with its versions.")
    ] = None,
    skip: Skip = None,
    delete: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Delete at the remote a branch or version that you have deleted."
        ),
    ] = None,
    allow_large_change: AllowLargeChange = False,
    as_json: Json = False,
) -> None:
    """Send the branches and versions that a remote lacks.

    \b
    odvs push sales
    odvs push sales --remote cloud --branch main
    """
    options = {"skip": skip or (), "delete": delete or ()}
    result = odvs.open().push(
        dataset, remote=remote, branch=branch, allow_large_change=allow_large_change, **options
    )
    _print_transfer(result, f"Pushed {result.dataset} to {result.remote}", as_json)


def _print_transfer(result: "odvs.Transfer", title: str, as_json: bool) -> None:
    """Print what a fetch, pull or push copied, and how each branch compares with the remote."""
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
        return
    is_news = result.commits or result.versions or any(state.moved for state in result.branches)
    say(title if is_news else f"{title}: no new commit, version or branch")
    versions, rest = result.versions[:_MAX_VERSIONS], len(result.versions) - _MAX_VERSIONS
    moved = f"{count(result.files, 'file')}, {size(result.bytes)}"
    print_fields(
        [
            ("Remote", result.uri),
            ("Commits", f"{result.commits:,} new" if result.commits else None),
            ("Versions", ", ".join(versions) + (f" and {rest:,} more" if rest > 0 else "")),
            ("Branches", "\n".join(f"{s.name}: {_describe_branch(s)}" for s in result.branches)),
            ("Merge", f"snapshot {result.merge['snapshot_id']}" if result.merge else None),
            ("Copied", moved if result.files else None),
        ]
    )


def _describe_branch(state: "odvs.BranchState") -> str:
    """Describe how a branch compares with the remote's, as in "2 commits to push"."""
    if state.remote is None:
        return "deleted at the remote"
    if state.local is None:
        return "only at the remote"
    ahead, behind = count(state.ahead, "commit"), count(state.behind, "commit")
    if state.ahead and state.behind:
        return f"diverged, with {ahead} only here and {behind} only at the remote"
    if state.ahead or state.behind:
        return f"{ahead} to push" if state.ahead else f"{behind} to pull"
    return "the same on both sides"
