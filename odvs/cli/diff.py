"""`odvs diff`."""

import json
import os
from typing import Annotated, Any

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import Cell, count, print_json, print_table
from odvs.option_text import split_list
from odvs.terminal import say

_CONTEXT = 20
_SHOWN = 20
_SHOWN_AS_JSON = 100


def diff(
    old: Annotated[
        str | None, typer.Argument(metavar="[REV]", help="The older side, or a file.")
    ] = None,
    new: Annotated[
        str | None, typer.Argument(metavar="[REV]", help="The newer side, or a file.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="A,B", help="Pair rows by these, not the dataset's key.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=0, help="Rows of each kind to list: 20, or 100 as JSON."),
    ] = None,
    every_row: Annotated[bool, typer.Option("--all", help="List every row.")] = False,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PATCH", help="Write a patch for odvs apply."),
    ] = None,
    engine: Annotated[
        str | None, typer.Option("--engine", metavar="local|spark", help="By default local.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the rows, cells and columns that differ.

    Without two sides, it shows the edits in the tracked files, or in the one that is named.

    \b
    odvs diff sales@v1 sales@v2
    odvs diff sales@v1 sales@v2 --output fixes.patch
    odvs diff sales sales_edited.csv --key order_id
    odvs diff
    """
    if as_json and output == "-":
        raise odvs.InputError("--json and --output - both want standard output.", "Name a file.")
    store, firsts = odvs.open(), [old]
    if old is None and not (as_json or output):
        firsts = [file.file for file in store.status() if file.state == "changed"] or firsts
    default = _SHOWN_AS_JSON if as_json else 0 if output else _SHOWN
    for at, first in enumerate(firsts):
        changes = store.diff(first, new, key=split_list(key), output=output, engine=engine)
        if output == "-":
            return
        found = changes.to_dict(None if every_row else default if limit is None else limit)
        if as_json:
            print_json(found)
        else:
            if at:
                say()
            _print_changes(changes, found, hints=not output)
    if output and not as_json:
        say(f"Wrote the patch {output}")


def _print_changes(changes: "odvs.Diff", found: dict[str, Any], hints: bool) -> None:
    cells = f" ({count(changes.changed_cells, 'cell')})" if changes.changed else ""
    say(
        f"{changes.old} to {changes.new}: {changes.added:,} added, "
        f"{changes.removed:,} removed, {changes.changed:,} changed{cells}"
    )
    for change in changes.schema_changes:
        say(f"  Schema: {change}")
    for rule in changes.rule_changes:
        say(f"  Rule: {rule}")
    if found["cells"]:
        say()
        print_table([*changes.key, "Column", "Old", "New"], map(_cell_row, found["cells"]))
    for rows, sign, colour in [
        (found["removed_rows"], "-", "red"),
        (found["added_rows"], "+", "green"),
    ]:
        if rows:
            say()
            lines = (
                [(sign, colour), *(shown_value(v, colour) for v in row.values())] for row in rows
            )
            print_table(["", *rows[0]], lines)
    if found["truncated"] and hints:
        say("\nSome rows are not listed. Pass --all or --limit N.", error=True)
    if not changes.key and changes.added and changes.removed:
        say(
            "\nWithout a key an edited row is removed and added. Pass --key to see cells.",
            error=True,
        )


def _cell_row(cell: dict[str, Any]) -> list[Cell]:
    key = [shown_value(value, "") for value in cell["key"].values()]
    (old, old_style), (new, new_style) = shown_change(cell["old"], cell["new"])
    # Long cells are cut short, so each must start near the place where they part.
    skipped = len(os.path.commonprefix([old, new])) - _CONTEXT  # noqa: RUF071 (text, not paths)
    if skipped > _CONTEXT:
        old, new = f"…{old[skipped:]}", f"…{new[skipped:]}"
    return [*key, cell["column"], (old, old_style), (new, new_style)]


def shown_change(old: Any, new: Any) -> list[tuple[str, str]]:
    """A json cell may change from the number 12 to the text 12, which only quotes can show."""
    shown = [shown_value(old, "red"), shown_value(new, "green")]
    if shown[0][0] != shown[1][0]:
        return shown
    pairs = (old, "red"), (new, "green")
    return [(json.dumps(value, ensure_ascii=False), colour) for value, colour in pairs]


def shown_value(value: Any, colour: str) -> tuple[str, str]:
    """Text is quoted where it could pass for null or for other text."""
    if value is None:
        return "null", f"{colour} dim italic"
    plain = isinstance(value, str) and value == value.strip() and value not in ("", "null")
    return (value if plain else json.dumps(value, ensure_ascii=False)), colour
