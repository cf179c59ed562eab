"""`odvs diff`, and the display of a cell's value that `odvs blame` shares."""

import json
import os
from typing import Annotated, Any

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import Cell, count, print_json, print_table
from odvs.option_text import split_list
from odvs.terminal import say

_CONTEXT_CHARACTERS = 20
_DEFAULT_LIMIT = 20
_DEFAULT_JSON_LIMIT = 100


def diff(
    old: Annotated[
        str | None, typer.Argument(metavar="[REV]", help="The older side, or a file.")
    ] = None,
    new: Annotated[
        str | None, typer.Argument(metavar="[REV]", help="The newer side, or a file.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Pair rows by these columns, not the dataset's key."),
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
    """Show the rows, cells and columns that differ between two revisions or files.

    Without two sides, it shows the edits in the tracked files, or in the one that is named.

    \b
    odvs diff sales@v1 sales@v2
    odvs diff sales@v1 sales@v2 --output fixes.patch
    odvs diff sales sales_edited.csv --key order_id
    odvs diff
    """
    if as_json and output == "-":
        raise odvs.InputError("--json and --output - both want standard output.", "Name a file.")
    store, old_sides = odvs.open(), [old]
    if old is None and not (as_json or output):
        old_sides = [file.file for file in store.status() if file.state == "changed"] or old_sides
    default = _DEFAULT_JSON_LIMIT if as_json else 0 if output else _DEFAULT_LIMIT
    for at, old_side in enumerate(old_sides):
        changes = store.diff(old_side, new, key=split_list(key), output=output, engine=engine)
        if output == "-":
            return
        report = changes.to_dict(None if every_row else default if limit is None else limit)
        if as_json:
            print_json(report)
        else:
            if at:
                say()
            print_changes(changes, report, hints=not output)
    if output and not as_json:
        say(f"Wrote the patch {output}")


def print_changes(changes: "odvs.Diff", report: dict[str, Any], hints: bool) -> None:
    """Print a diff's counts, its schema and rule changes, and the rows that `report` lists."""
    cells = f" ({count(changes.changed_cells, 'cell')})" if changes.changed else ""
    say(
        f"{changes.old} to {changes.new}: {changes.added:,} added, "
        f"{changes.removed:,} removed, {changes.changed:,} changed{cells}"
    )
    for change in changes.schema_changes:
        say(f"  Schema: {change}")
    for rule in changes.rule_changes:
        say(f"  Rule: {rule}")
    if report["cells"]:
        say()
        print_table([*changes.key, "Column", "Old", "New"], map(_cell_row, report["cells"]))
    for rows, sign, colour in [
        (report["removed_rows"], "-", "red"),
        (report["added_rows"], "+", "green"),
    ]:
        if rows:
            say()
            lines = (
                [(sign, colour), *(styled_value(v, colour) for v in row.values())] for row in rows
            )
            print_table(["", *rows[0]], lines)
    if report["truncated"] and hints:
        say("\nSome rows are not listed. Pass --all or --limit N.", error=True)
    if not changes.key and changes.added and changes.removed:
        say(
            "\nWithout a key an edited row is removed and added. Pass --key to see cells.",
            error=True,
        )


def _cell_row(cell: dict[str, Any]) -> list[Cell]:
    """Return the table row for one changed cell: its key, column, old value and new value."""
    key = [styled_value(value, "") for value in cell["key"].values()]
    (old, old_style), (new, new_style) = styled_change(cell["old"], cell["new"])
    # Long cells are cut short, so each must start near the place where they part.
    skipped = len(os.path.commonprefix([old, new])) - _CONTEXT_CHARACTERS  # noqa: RUF071 (text, not paths)
    if skipped > _CONTEXT_CHARACTERS:
        old, new = f"…{old[skipped:]}", f"…{new[skipped:]}"
    return [*key, cell["column"], (old, old_style), (new, new_style)]


def styled_change(old: Any, new: Any) -> list[tuple[str, str]]:
    """Return a changed cell's old value in red and its new value in green.

    If the two would look alike, as the number 12 and the text 12 do, both are shown as JSON.
    """
    shown = [styled_value(old, "red"), styled_value(new, "green")]
    if shown[0][0] != shown[1][0]:
        return shown
    pairs = (old, "red"), (new, "green")
    return [(json.dumps(value, ensure_ascii=False), colour) for value, colour in pairs]


def styled_value(value: Any, colour: str) -> tuple[str, str]:
    """Return a cell's text and style. Text is quoted if it could pass for null or other text."""
    if value is None:
        return "null", f"{colour} dim italic"
    plain = isinstance(value, str) and value == value.strip() and value not in ("", "null")
    return (value if plain else json.dumps(value, ensure_ascii=False)), colour
