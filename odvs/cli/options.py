"""The flags that several commands share, and the reports of the commands that commit."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import typer

import odvs
from odvs.cli.output import count, print_json
from odvs.ingest_options import OPTIONS, Option
from odvs.option_text import split_list
from odvs.terminal import print_fields, say, warn

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON value.")]
Revision = Annotated[str, typer.Argument(metavar="REV", help="DATASET or DATASET@X.")]
ReadLock = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Read DATASET at the snapshot that this lock file pins."),
]
# This is a list so that a second --source is refused, and does not silently replace the first.
Source = Annotated[
    list[str],
    typer.Option(
        metavar="URI",
        help="A file, a folder or a quoted glob; s3://bucket/key, https://host/path, "
        "hf_hub://owner/name or postgres://host/database.schema.table.",
    ),
]
Text = str | None
Version = Annotated[
    Text, typer.Option("--version-tag", metavar="TAG", help="Name the commit as a version.")
]
Message = Annotated[Text, typer.Option("-m", "--message", metavar="TEXT", help="Commit message.")]
Author = Annotated[
    Text,
    typer.Option("--author", metavar="NAME", help="The commit's author. By default your login."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would change, and commit nothing.")
]
Branch = Annotated[
    Text,
    typer.Option(
        "--branch",
        metavar="NAME",
        help="The branch to commit to. By default the one named, or else main.",
    ),
]
Resolutions = Annotated[
    Text,
    typer.Option(
        "--resolutions", metavar="FILE", help="The conflicts file, with your choices filled in."
    ),
]
ConflictsFile = Annotated[
    Text,
    typer.Option(
        "--conflicts",
        metavar="FILE",
        help="Where to write conflicts. By default DATASET-conflicts.csv.",
    ),
]
AllowBreaking = Annotated[
    bool, typer.Option("--allow-breaking", help="Allow dropping, renaming or retyping columns.")
]
Key = Annotated[
    Text,
    typer.Option("--key", metavar="A,B", help="Pair rows by these columns, for this merge alone."),
]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Allow a commit that empties or halves the dataset.")
]
AllowLargeChange = Annotated[
    bool,
    typer.Option("--allow-large-change", help="Allow exceeding the contract's bounds on a change."),
]
Ours = Annotated[bool, typer.Option("--ours", help="Settle open conflicts for the target.")]
Theirs = Annotated[bool, typer.Option("--theirs", help="Settle open conflicts for the other side.")]


def flag(name: str, metavar: str, text: str) -> Any:
    """Declare a flag that takes a value, with its placeholder and help text."""
    return typer.Option(name, metavar=metavar, help=text)


def with_ingest_flags(
    options: Mapping[str, Option], mark_remembered: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a decorator that gives a command one flag for each of these ingest options.

    The command receives them as `**flags`, and its last named parameter must be `as_json`. With
    `mark_remembered`, the help of each option that a dataset remembers ends in `*`.
    """

    def decorate(command: Any) -> Any:
        *own, as_json, _ = inspect.signature(command).parameters.values()
        flags = [_flag_parameter(option, mark_remembered) for option in options.values()]
        # Typer finds a command's flags in its signature. --json stays the last of them.
        command.__signature__ = inspect.Signature([*own, *flags, as_json])
        return command

    return decorate


def _flag_parameter(option: Option, mark_remembered: bool) -> inspect.Parameter:
    """Build the parameter that declares an ingest option to Typer.

    Numbers are taken as text, because "" clears a remembered one.
    """
    kind: Any = bool if option.kind is bool else str
    if option.choices:
        kind = Literal[option.choices]
    declared = typer.Option(
        *filter(None, [option.short_flag]),
        f"{option.flag}/{option.opposite}" if option.opposite else option.flag,
        metavar=option.metavar,
        help=option.help + (" *" if mark_remembered and option.remembered else ""),
        show_default=False,
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
        default=None,
        annotation=Annotated[kind | None, declared],
    )


def as_keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Parse the ingest flags that were given into the library's keyword arguments."""
    return {name: OPTIONS[name].parse(typed) for name, typed in flags.items() if typed is not None}


def one_source(sources: list[str]) -> str:
    """Return the value of --source, or raise InputError if it was given more than once."""
    if len(sources) > 1:
        raise odvs.InputError("--source is given more than once.", "Name the files with one glob.")
    return sources[0]


def conflict_keywords(
    revision: Text, resolutions: Text, conflicts_file: Text, ours: bool, theirs: bool, key: Text
) -> Any:
    """Turn the flags about merge conflicts into the library's keyword arguments.

    The conflicts file is by default named after the revision's dataset. Without a revision, the
    library is given the working folder and chooses the name.
    """
    if ours and theirs:
        raise odvs.InputError("--ours and --theirs cannot both win.", "Pass one of them.")
    table = revision and odvs.open().dataset(revision.rpartition("@")[0] or revision).table
    return {
        "key": split_list(key),
        "resolutions": resolutions,
        "conflicts": conflicts_file or (f"{table}-conflicts.csv" if table else "."),
        "prefer": "ours" if ours else "theirs" if theirs else None,
    }


def print_merge_result(result: "odvs.MergeResult", as_json: bool) -> None:
    """Print the result of a merge, revert, restore, undo, redo, patch or working-copy commit."""
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
        return
    name = result.dataset + (f"@{result.version}" if result.version else "")
    what = {"apply": "patch", "commit": "edits"}.get(result.action, result.action)
    done = f"Committed the {what} {'of' if what == result.action else 'to'}"
    done = "Fast-forwarded" if result.fast_forward else done
    had = "these commits" if result.action == "merge" else "this"
    say(
        {
            "committed": f"{done} {name} on {result.branch}",
            "unchanged": f"Nothing changed: {result.branch} of {result.dataset} has {had} already",
            "dry_run": f"Dry run of the {what}: nothing was committed",
        }[result.status]
    )
    changes = f"{result.added:,} added, {result.removed:,} removed, {result.changed:,} changed"
    resolved = result.resolved_conflicts
    print_fields(
        [
            ("Changes", changes),
            ("Conflicts", f"{resolved:,} settled" if resolved else None),
            ("Contract", contract_summary(result)),
            ("Schema", "\n".join([result.schema_version, *map(str, result.schema_changes)])),
            ("Rules", "\n".join(map(str, result.rule_changes)) or None),
            ("Version", count(result.rows, "row")),
            ("Snapshot", str(result.snapshot_id or "")),
        ]
    )


def contract_summary(result: "odvs.CommitResult") -> str | None:
    """Describe a commit's passed contract check in one line, or return None if there was none."""
    if (checked := result.validation) is None:
        return None
    return f"passed: {count(checked.rules, 'rule')}, {count(len(checked.failures), 'warning')}"
