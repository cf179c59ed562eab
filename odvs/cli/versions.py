"""`odvs export`, `log` and `info`, which read a dataset's rows and history."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json, ReadLock, Revision
from odvs.cli.output import count, print_json, print_table, size
from odvs.ingest_options import READ_OPTIONS
from odvs.terminal import print_fields, say

_TIME = "%Y-%m-%dT%H:%M:%SZ"
# `odvs info` shows these under "Read with". Lists and mappings have lines of their own.
_READ_RULES = [o for o in READ_OPTIONS.values() if o.remembered and o.kind not in (list, dict)]

Output = Annotated[
    str,
    typer.Option(
        "--output", "-o", metavar="FILE", help=".csv, .jsonl, .parquet, .xlsx, or - for CSV."
    ),
]
SpreadsheetSafe = Annotated[
    bool,
    typer.Option("--spreadsheet-safe", help="In CSV, escape text that would run as a formula."),
]


def export(
    revision: Revision,
    output: Output,
    row_hash: Annotated[
        bool, typer.Option("--row-hash", help="Add each row's SHA-256 as _odvs_row_hash.")
    ] = False,
    spreadsheet_safe: SpreadsheetSafe = False,
    lock: ReadLock = None,
    as_json: Json = False,
) -> None:
    """Write a version to a file.

    \b
    odvs export sales@v1 --output sales.parquet
    odvs export sales@HEAD~1 --output - | head
    odvs export sales --lock odvs.lock --output sales.csv
    """
    if as_json and output == "-":
        raise odvs.InputError("--json and --output - both want standard output.", "Name a file.")
    result = odvs.open(lock=lock).export(
        revision, output, row_hash=row_hash, spreadsheet_safe=spreadsheet_safe
    )
    if as_json:
        print_json(result.to_dict())
    elif output != "-":
        say(f"Wrote {count(result.rows, 'row')} to {output}")


def log(
    revision: Revision,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=0, help="List only the newest N commits.")
    ] = None,
    lock: ReadLock = None,
    as_json: Json = False,
) -> None:
    """List a revision and the commits before it, newest first.

    \b
    odvs log sales
    odvs log sales@experiment -n 5
    """
    entries = odvs.open(lock=lock).log(revision, limit=limit)
    if as_json:
        print_json([entry.to_dict() for entry in entries])
        return
    for entry in entries:
        names = ", ".join([*entry.versions, *(f"branch {name}" for name in entry.branches)])
        say(f"{entry.snapshot_id}  {names}".rstrip())
        who = entry.author if entry.made_by_odvs else "another engine"
        say(f"    {entry.time:{_TIME}}  {who or ''}  schema {entry.schema_version}")
        counts = {"added": entry.added, "removed": entry.removed, "changed": entry.changed}
        changes = ", ".join(f"{n:,} {word}" for word, n in counts.items() if n is not None)
        if entry.added_bytes is not None:
            changes += f"; {size(entry.added_bytes)} of new files"
        say(
            f"    {changes}" if entry.rows is None else f"    {count(entry.rows, 'row')}: {changes}"
        )
        if entry.action == "merge":
            say(f"    Merged {entry.other}")
        if entry.large_change:
            say("    Allowed to exceed the contract's bounds on a change")
        for line in (entry.message or "").splitlines():
            say(f"    {line}")


def info(revision: Revision, lock: ReadLock = None, as_json: Json = False) -> None:
    """Show a version's columns, rules, sources and files, and who pins it.

    \b
    odvs info sales@v1
    """
    version = odvs.open(lock=lock).info(revision)
    if as_json:
        print_json(version.to_dict())
        return
    rules, sources = version.rules, (version.provenance or {}).get("sources", [])
    query = (version.provenance or {}).get("derivation") or {}
    read_with = {o.name: rules[o.name] for o in _READ_RULES if rules[o.name] != o.default}
    say(version.dataset + (f"@{version.version}" if version.version else ""))
    files = (
        f"{count(version.data_files, 'data file')}, {count(version.delete_files, 'delete file')}"
    )
    print_fields(
        [
            ("Description", version.description),
            ("Tags", ", ".join(version.tags)),
            ("Snapshot", str(version.snapshot_id)),
            (
                "Committed",
                f"{version.time:{_TIME}}" + (f" by {version.author}" if version.author else ""),
            ),
            ("Message", version.message),
            ("Pinned by", _holder_lines(version)),
            ("Rows", f"{version.rows:,}"),
            ("Schema", version.schema_version),
            ("Key", ", ".join(rules["key"])),
            ("Newest by", rules["newest_by"]),
            ("Delete when", rules["delete_when"]),
            ("Ignored", ", ".join(rules["ignore_columns"])),
            ("Partitioned by", ", ".join(rules["partition_columns"])),
            ("Sorted by", ", ".join(rules["sort_columns"])),
            (
                "Contract",
                rules["contract"] and count(len(rules["contract"].get("columns", [])), "column"),
            ),
            ("Transforms", "on" if rules["transform"] else "off"),
            ("Text", {True: "trimmed", False: "kept as it is", None: ""}[rules["trim_text"]]),
            ("Duplicates", "kept" if rules["keep_duplicates"] else "dropped"),
            ("Null values", ", ".join(rules["null_values"])),
            ("Read with", _name_value_lines(read_with)),
            ("Types", _name_value_lines(rules["types"])),
            ("Formats", _name_value_lines(rules["formats"])),
            ("Sources", "\n".join(source["uri"] or "a frame" for source in sources)),
            ("SQL", (query.get("sql") or "").strip()),
            ("Parameters", _name_value_lines(query.get("parameters", {}))),
            ("Notes", "\n".join(note for source in sources for note in source.get("notes", []))),
            ("Files", f"{files}, {size(version.size_bytes)}, {rules['compression']}"),
            ("Metadata", version.metadata_location),
        ]
    )
    say()
    print_table(["Column", "Type", "Label"], [(c.name, c.type, c.label) for c in version.columns])


def _holder_lines(version: "odvs.Info") -> str:
    """Name each lock file and each pipeline's output that holds a version, on a line of its own."""
    holders = (
        f"the lock file in {hold.holder} (hold {hold.name})"
        if hold.kind == "pin"
        else f"the pipeline that makes {hold.holder}"
        for hold in version.holds
    )
    return "\n".join(dict.fromkeys(holders))


def _name_value_lines(rules: dict[str, object]) -> str:
    """Format options as one "name: value" line each."""
    return "\n".join(f"{name}: {'no' if v is False else v}" for name, v in rules.items())
