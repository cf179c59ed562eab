"""`odvs diff`, and the display of a cell's value that `odvs blame` shares."""

import json
import os
from typing import Annotated, Any

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import Cell, print_json, print_table
from odvs.option_text import split_list
from odvs.terminal import say

_CONTEXT_CHARACTERS = 20
_DEFAULT_LIMIT = 20
_DEFAULT_JSON_LIMIT = 100
_DIFFERS_STATUS = 5


def diff(
    old: Annotated[
        str | None,
        typer.Argument(metavar="[REV]", help="The older side, a file, or DATASET@A...B."),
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
    stats: Annotated[
        bool, typer.Option("--stats", help="Show how each column has drifted.")
    ] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print Markdown, for a pull request's comment.")
    ] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit 5 if a row, column or rule differs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show the rows, cells and columns that differ between two revisions or files.

    DATASET@A...B shows what B has changed since it parted from A. Otherwise, without two sides, it
    shows the edits in the tracked files, or in the one that is named.

    \b
    odvs diff sales@v1 sales@v2
    odvs diff sales@v1 sales@v2 --output fixes.patch
    odvs diff sales@main...fixes --stats --markdown --exit-code
    odvs diff sales sales_edited.csv --key order_id
    odvs diff
    """
    wanted = {"--json": as_json, "--markdown": markdown, "--output -": output == "-"}
    if len(flags := [flag for flag, is_given in wanted.items() if is_given]) > 1:
        remedy = "Name a file." if flags[1] == "--output -" else "Pass one of them."
        raise odvs.InputError(f"{flags[0]} and {flags[1]} both want standard output.", remedy)
    store, old_sides = odvs.open(), [old]
    # A comment is about one file, so that its size is bounded.
    if old is None and not (as_json or markdown or output):
        old_sides = [file.file for file in store.status() if file.state == "changed"] or old_sides
    default = _DEFAULT_JSON_LIMIT if as_json else 0 if output and not markdown else _DEFAULT_LIMIT
    listed, differs = None if every_row else default if limit is None else limit, False
    for at, old_side in enumerate(old_sides):
        changes = store.diff(
            old_side, new, key=split_list(key), output=output, engine=engine, stats=stats
        )
        differs |= changes.differs
        if as_json:
            print_json(changes.to_dict(listed))
        elif markdown:
            print(changes.to_markdown(listed), end="")
        elif output != "-":
            if at:
                say()
            print_changes(changes, changes.to_dict(listed), hints=not output, every_rule=every_row)
            if output:
                say(f"Wrote the patch {output}")
    if exit_code and differs:
        raise typer.Exit(_DIFFERS_STATUS)


def print_changes(
    changes: "odvs.Diff", report: dict[str, Any], hints: bool, every_rule: bool = False
) -> None:
    """Print a diff's counts, its schema and rule changes, and the rows that `report` lists."""
    say(f"{changes.old} to {changes.new}: {changes.summary}")
    if changes.changed:
        say(f"  Cells: {changes.cells_summary}")
    for change in changes.schema_changes:
        say(f"  Schema: {change}")
    for rule in changes.rule_changes if every_rule else changes.rule_lines():
        say(f"  Rule: {rule}")
    if changes.stats:
        say()
        # Categories have lines of their own, since a table would cut them short.
        stats = [column.cells() for column in changes.stats]
        print_table(odvs.ColumnDrift.headers[:-1], (row[:-1] for row in stats), right=["Drift"])
        if notes := [f"{name}: {categories}" for name, *_, categories in stats if categories]:
            say("\n".join(["", *notes]))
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
