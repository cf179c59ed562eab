"""`odvs blame`."""

from typing import Annotated, Any

import typer

import odvs
from odvs.cli.diff import shown_change, shown_value
from odvs.cli.options import Json, Revision
from odvs.cli.output import Cell, count, print_json, print_table
from odvs.terminal import say, warn

_SHOWN, _SHOWN_AS_JSON = 20, 100
_CREDIT = ["Version", "Author", "Time", "Message"]


def blame(
    revision: Revision,
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[COLUMN=]VALUE",
            help="One row's cells and history. Give it once for each column of the key.",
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
    result = store.blame(revision, key=_key(store, revision, key) if key else None, output=output)
    warn(result.warnings)
    if isinstance(result, odvs.KeyBlame):
        found = result.to_dict()
        found["history"] = found["history"][: None if every_row else limit]
        found["truncated"] = len(found["history"]) < len(result.history)
    else:
        default = _SHOWN_AS_JSON if as_json else 0 if output else _SHOWN
        found = result.to_dict(None if every_row else default if limit is None else limit)
    if as_json:
        print_json(found)
        return
    (_print_key if key else _print_rows)(found)
    if output:
        say(f"\nWrote {count(found['rows'], 'row')} to {output}")
    elif found["truncated"]:
        way = "--all" if key else "--all, --limit N or --output FILE"
        say(f"\nSome {'changes' if key else 'rows'} are not listed. Pass {way}.", error=True)


def _key(store: "odvs.Store", revision: str, given: list[str]) -> Any:
    """`a=b` is a value itself, unless there is a column `a`."""
    if not all("=" in text for text in given):
        return given
    known = {
        text for column in store.info(revision).columns for text in (column.name, column.label)
    }
    named = dict(text.split("=", 1) for text in given)
    return named if named.keys() & known else given


def _print_rows(found: dict[str, Any]) -> None:
    commits = count(len(found["commits"]), "commit")
    say(f"{found['dataset']}: {count(found['rows'], 'row')}, last changed in {commits}")
    if changes := found["last_changes"]:
        names = found["key"] or list(changes[0]["row"])
        rows = ([*(shown_value(c["row"][n], "") for n in names), *_credit(c)] for c in changes)
        say()
        print_table([*names, *_CREDIT], rows)


def _print_key(found: dict[str, Any]) -> None:
    key = ", ".join(f"{name}={shown_value(v, '')[0]}" for name, v in found["key"].items())
    say(f"{found['dataset']}, {key}" + ("" if found["cells"] else ": not in this revision"))
    if cells := found["cells"]:
        say()
        rows = ([cell["column"], shown_value(cell["value"], ""), *_credit(cell)] for cell in cells)
        print_table(["Column", "Value", *_CREDIT], rows)
    if found["history"]:
        say()
        lines = (line for event in found["history"] for line in _event_lines(event))
        print_table([*_CREDIT, "Change", "Column", "Old", "New"], lines)


def _event_lines(event: dict[str, Any]) -> list[list[Cell]]:
    start = [*_credit(event), event["change"]]
    if event["change"] in ("added", "removed"):
        return [start]
    return [
        [
            *([""] * len(start) if at else start),
            *(cell["column"], *shown_change(cell["old"], cell["new"])),
        ]
        for at, cell in enumerate(event["cells"])
    ]


def _credit(credit: dict[str, Any]) -> list[Cell]:
    name = (credit["version"] or credit["snapshot_id"]) + " or earlier" * credit["or_earlier"]
    message = (credit["message"] or "").partition("\n")[0]
    return [name, credit["author"] or "", f"{credit['time'][:19]}Z", message]
