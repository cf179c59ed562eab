"""`odvs changes`, which writes the change feed between two revisions."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import count, print_json
from odvs.cli.versions import Output, SpreadsheetSafe
from odvs.terminal import say


def changes(
    output: Output,
    old: Annotated[
        str | None, typer.Argument(metavar="OLD", help="The revision to start from.")
    ] = None,
    new: Annotated[
        str | None, typer.Argument(metavar="NEW", help="The revision to end at.")
    ] = None,
    net: Annotated[
        bool, typer.Option("--net", help="Give only the outcome, not each commit's changes.")
    ] = False,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Start from no rows, in place of OLD.")
    ] = False,
    spreadsheet_safe: SpreadsheetSafe = False,
    as_json: Json = False,
) -> None:
    """Write the rows that were inserted, deleted and updated between two revisions.

    \b
    odvs changes sales@v1 sales --output changes.parquet
    odvs changes --from-start sales --net --output -
    """
    if as_json and output == "-":
        raise odvs.InputError("--json and --output - both want standard output.", "Name a file.")
    revisions = [revision for revision in (old, new) if revision is not None]
    if len(revisions) != (1 if from_start else 2):
        raise odvs.InputError(
            "A change feed needs one start and one end.", "Give OLD NEW, or --from-start NEW."
        )
    feed = odvs.open().changes(None if from_start else revisions[0], revisions[-1], net=net)
    for warning in feed.warnings:
        say(f"Warning: {warning}", error=True)
    written = feed.export(output, spreadsheet_safe=spreadsheet_safe)
    if as_json:
        print_json(written.to_dict())
        return
    counts = (
        f"{written.inserted:,} inserted, {written.deleted:,} deleted, {written.updated:,} updated"
    )
    lines = [] if output == "-" else [f"Wrote {count(written.rows, 'row')} to {output}: {counts}"]
    lines += [f"Schema: {change}" for change in written.schema_changes]
    lines.append(f"Resume from snapshot {written.snapshot_id}")
    say("\n".join(lines), error=output == "-")
