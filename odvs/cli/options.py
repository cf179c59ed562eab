"""The options and reports that several commands share."""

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
ByLock = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Read DATASET at the snapshot that this lock file pins."),
]
# A list, so that a second one is refused and does not silently replace the first.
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
    Text, typer.Option("--version-tag", metavar="TAG", help="A name for the result.")
]
Message = Annotated[Text, typer.Option("-m", "--message", metavar="TEXT", help="For the log.")]
Author = Annotated[Text, typer.Option("--author", metavar="NAME", help="By default, your login.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would change, and commit nothing.")
]
Branch = Annotated[
    Text, typer.Option("--branch", metavar="NAME", help="By default the one named, or else main.")
]
Resolutions = Annotated[
    Text, typer.Option("--resolutions", metavar="FILE", help="The sheet of conflicts, filled in.")
]
Sheet = Annotated[
    Text, typer.Option("--conflicts", metavar="FILE", help="By default DATASET-conflicts.csv.")
]
AllowBreaking = Annotated[
    bool, typer.Option("--allow-breaking", help="Let it drop, rename or retype columns.")
]
Key = Annotated[
    Text, typer.Option("--key", metavar="A,B", help="Pair rows by these, for this merge alone.")
]
AllowShrink = Annotated[
    bool, typer.Option("--allow-shrink", help="Let it empty the dataset, or halve it.")
]
Ours = Annotated[bool, typer.Option("--ours", help="Settle open conflicts for the target.")]
Theirs = Annotated[bool, typer.Option("--theirs", help="Settle open conflicts for the other side.")]


def with_flags(
    options: Mapping[str, Option], mark_remembered: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each of these ingest options. It receives them as `**flags`."""

    def decorate(command: Any) -> Any:
        *own, as_json, _ = inspect.signature(command).parameters.values()
        flags = [_parameter(option, mark_remembered) for option in options.values()]
        # Typer finds a command's flags in its signature. --json stays the last of them.
        command.__signature__ = inspect.Signature([*own, *flags, as_json])
        return command

    return decorate


def _parameter(option: Option, mark_remembered: bool) -> inspect.Parameter:
    """Declare an option to Typer. Numbers are text here, because "" clears a remembered one."""
    kind: Any = bool if option.kind is bool else str
    if option.choices:
        kind = Literal[option.choices]
    flag = typer.Option(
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
        annotation=Annotated[kind | None, flag],
    )


def as_keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the flags that `with_flags` added, and that were given, into the library's keywords."""
    return {name: OPTIONS[name].parse(typed) for name, typed in flags.items() if typed is not None}


def one_source(sources: list[str]) -> str:
    if len(sources) > 1:
        raise odvs.InputError("--source is given more than once.", "Name the files with one glob.")
    return sources[0]


def settling(
    revision: Text, resolutions: Text, sheet: Text, ours: bool, theirs: bool, key: Text
) -> Any:
    """The keywords about conflicts. Without a revision, the library names the sheet."""
    if ours and theirs:
        raise odvs.InputError("--ours and --theirs cannot both win.", "Pass one of them.")
    table = revision and odvs.open().dataset(revision.rpartition("@")[0] or revision).table
    return {
        "key": split_list(key),
        "resolutions": resolutions,
        "conflicts": sheet or (f"{table}-conflicts.csv" if table else "."),
        "prefer": "ours" if ours else "theirs" if theirs else None,
    }


def print_landed(result: "odvs.MergeResult", as_json: bool) -> None:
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
            ("Contract", verdict(result)),
            ("Schema", "\n".join([result.schema_version, *map(str, result.schema_changes)])),
            ("Rules", "\n".join(map(str, result.rule_changes)) or None),
            ("Version", count(result.rows, "row")),
            ("Snapshot", str(result.snapshot_id or "")),
        ]
    )


def verdict(result: "odvs.CommitResult") -> str | None:
    if (checked := result.validation) is None:
        return None
    return f"passed: {count(checked.rules, 'rule')}, {count(len(checked.failures), 'warning')}"
