"""`odvs blame`, which shows the commit that last changed each row or cell."""

from typing import Annotated, Any

import typer

import odvs
from odvs.cli.diff import styled_change, styled_value
from odvs.cli.options import Json, Revision
from odvs.cli.output import Cell, count, print_json, print_table
from odvs.terminal import say, warn

_DEFAULT_LIMIT, _DEFAULT_JSON_LIMIT = 20, 100
_COMMIT_HEADERS = ["Version", "Author", "Time", "Message"]


def blame(
    revision: Revision,
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[COLUMN=]VALUE",
            help="Show one row's cells and history. Give it once for each column of the key.",
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help="Rows to list: 20, or 100 as JSON."),
    ] = None,
    every_row: Annotated[bool, typer.Option("--all", help="List every row.")] = False,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write every row: .csv, .jsonl, .parquet, .xlsx."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show which commit last changed each row, or one key's history.

    \b
    odvs blame sales
    odvs blame sales@v3 --output blame.csv
    odvs blame sales --key 1042
    odvs blame stock --key shop=north --key item=7
    """
    store = odvs.open()
    result = store.blame(
        revision, key=_parse_key(store, revision, key) if key else None, output=output
    )
    warn(result.warnings)
    if isinstance(result, odvs.KeyBlame):
        report = result.to_dict()
        report["history"] = report["history"][: None if every_row else limit]
        report["truncated"] = len(report["history"]) < len(result.history)
    else:
        default = _DEFAULT_JSON_LIMIT if as_json else 0 if output else _DEFAULT_LIMIT
        report = result.to_dict(None if every_row else default if limit is None else limit)
    if as_json:
        print_json(report)
        return
    (_print_key_history if key else _print_rows)(report)
    if output:
        say(f"\nWrote {count(report['rows'], 'row')} to {output}")
    elif report["truncated"]:
        way = "--all" if key else "--all, --limit N or --output FILE"
        say(f"\nSome {'changes' if key else 'rows'} are not listed. Pass {way}.", error=True)


def _parse_key(store: "odvs.Store", revision: str, given: list[str]) -> Any:
    """Turn the --key flags into a list of values, or a mapping from column to value.

    `a=b` is taken as a plain value, unless the dataset has a column `a`.
    """
    if not all("=" in text for text in given):
        return given
    known = {
        text for column in store.info(revision).columns for text in (column.name, column.label)
    }
    named = dict(text.split("=", 1) for text in given)
    return named if named.keys() & known else given


def _print_rows(report: dict[str, Any]) -> None:
    """Print each row's key beside the commit that last changed the row."""
    commits = count(len(report["commits"]), "commit")
    say(f"{report['dataset']}: {count(report['rows'], 'row')}, last changed in {commits}")
    if changes := report["last_changes"]:
        names = report["key"] or list(changes[0]["row"])
        rows = (
            [*(styled_value(c["row"][n], "") for n in names), *_commit_cells(c)] for c in changes
        )
        say()
        print_table([*names, *_COMMIT_HEADERS], rows)


def _print_key_history(report: dict[str, Any]) -> None:
    """Print the commit that last changed each cell of one row, and then the row's history."""
    key = ", ".join(f"{name}={styled_value(v, '')[0]}" for name, v in report["key"].items())
    say(f"{report['dataset']}, {key}" + ("" if report["cells"] else ": not in this revision"))
    if cells := report["cells"]:
        say()
        rows = (
            [cell["column"], styled_value(cell["value"], ""), *_commit_cells(cell)]
            for cell in cells
        )
        print_table(["Column", "Value", *_COMMIT_HEADERS], rows)
    if report["history"]:
        say()
        lines = (line for event in report["history"] for line in _event_lines(event))
        print_table([*_COMMIT_HEADERS, "Change", "Column", "Old", "New"], lines)


def _event_lines(event: dict[str, Any]) -> list[list[Cell]]:
    """Return the table rows for one change to a row: one per edited cell, or else just one."""
    start = [*_commit_cells(event), event["change"]]
    if event["change"] in ("added", "removed"):
        return [start]
    return [
        [
            *([""] * len(start) if at else start),
            *(cell["column"], *styled_change(cell["old"], cell["new"])),
        ]
        for at, cell in enumerate(event["cells"])
    ]


def _commit_cells(commit: dict[str, Any]) -> list[Cell]:
    """Return the cells that identify a commit: its version, author, time and message."""
    name = (commit["version"] or commit["snapshot_id"]) + " or earlier" * commit["or_earlier"]
    message = (commit["message"] or "").partition("\n")[0]
    return [name, commit["author"] or "", f"{commit['time'][:19]}Z", message]
