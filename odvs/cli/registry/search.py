"""`odvs registry list`, `search`, `info` and `stats`, which read the registry."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import count, print_json, print_table, size, utc_minute
from odvs.terminal import print_fields, say

if TYPE_CHECKING:
    from odvs.catalog import Constraints, Entry, Page

Dataset = Annotated[str, typer.Option("--dataset", metavar="DATASET", help="A name or an id.")]
Tag = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", help="Only with this tag. Repeatable.")
]
External = Annotated[
    bool | None, typer.Option("--external/--versioned", help="Only datasets of that kind.")
]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Show at most this many.")]
Offset = Annotated[int, typer.Option(metavar="N", help="Skip this many.")]

_MAX_TAGS = 20


def list_entries(
    tag: Tag = None,
    external: External = None,
    limit: Limit = None,
    offset: Offset = 0,
    as_json: Json = False,
) -> None:
    """List the datasets, by name.

    \b
    odvs registry list --tag finance
    """
    page = odvs.open().registry.list(tag=tag, external=external, limit=limit, offset=offset)
    _print_page(page, as_json)


def search(
    query: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Words, each anywhere in the entry.")
    ] = None,
    tag: Tag = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only with this column. Repeatable.")
    ] = None,
    term: Annotated[
        list[str] | None,
        typer.Option("--term", metavar="TERM", help="Only with this glossary term. Repeatable."),
    ] = None,
    external: External = None,
    limit: Limit = 20,
    offset: Offset = 0,
    as_json: Json = False,
) -> None:
    """Search for datasets, the best match first.

    \b
    odvs registry search --query "cafe sales" --column order_id
    """
    page = odvs.open().registry.search(
        query, tag=tag, column=column, term=term, external=external, limit=limit, offset=offset
    )
    _print_page(page, as_json)


def info(dataset: Dataset, as_json: Json = False) -> None:
    """Show a dataset's registry entry, with its columns and sample rows.

    \b
    odvs registry info --dataset sales
    """
    registry = odvs.open().registry
    entry = registry.info(dataset)
    if as_json:
        print_json(entry.to_dict())
        return
    print_entry(entry)
    if entry.schema_fields:
        say()
        rows = [
            (field.name, field.type or "", _terms(entry, field.name), field.description or "")
            for field in entry.schema_fields
        ]
        print_table(["Column", "Type", "Terms", "Description"], rows)
    if sample := entry.sample_rows:
        say()
        names = list(dict.fromkeys(name for row in sample for name in row))
        print_table(names, ([_cell_text(row.get(name)) for name in names] for row in sample))


def stats(as_json: Json = False) -> None:
    """Count the datasets, their rows and their commits.

    \b
    odvs registry stats
    """
    totals = odvs.open().registry.stats()
    if as_json:
        print_json(totals.to_dict())
        return
    kinds = f"{totals.versioned:,} versioned, {totals.external:,} external"
    say(f"{count(totals.datasets, 'dataset')}: {kinds}")
    tags = list(totals.tags.items())[:_MAX_TAGS]
    print_fields(
        [
            ("Described", f"{totals.described:,}"),
            ("Rows", f"{totals.rows:,}"),
            ("Size", size(totals.size_bytes)),
            ("Commits", ", ".join(f"{n:,} {outcome}" for outcome, n in totals.commits.items())),
            ("Last commit", utc_minute(totals.last_commit_at)),
            ("Glossary", count(totals.glossary_terms, "term")),
            ("Tags", ", ".join(f"{tag} ({n:,})" for tag, n in tags)),
        ]
    )


def print_entry(entry: "Entry") -> None:
    """Print a registry entry's fields and constraints, without its columns."""
    say(f"{entry.name} ({'external' if entry.external else 'versioned'})")
    print_fields(
        [
            ("Id", str(entry.id)),
            ("Revision", str(entry.revision)),
            ("Description", entry.description),
            ("Publisher", entry.publisher),
            ("Contact", entry.contact),
            ("License", entry.license),
            ("Tags", ", ".join(entry.tags)),
            ("Terms", _terms(entry, None)),
            ("Source", entry.source),
            ("OpenLineage", entry.openlineage_node_id),
            ("Version", entry.version),
            ("Schema", entry.schema_version),
            ("Columns", f"{len(entry.schema_fields):,}" if entry.schema_fields else None),
            ("Rows", None if entry.rows is None else f"{entry.rows:,}"),
            ("Size", None if entry.size_bytes is None else size(entry.size_bytes)),
            ("Last commit", utc_minute(entry.committed_at)),
            ("Key", ",".join(entry.key)),
            *_constraint_fields(entry.constraints),
        ]
    )


def _constraint_fields(rules: "Constraints") -> list[tuple[str, str]]:
    """Return a label and a text for each constraint."""
    return [
        ("Primary key", ",".join(rules.primary_key)),
        ("Not null", ",".join(rules.not_null)),
        *(("Unique", ",".join(columns)) for columns in rules.unique),
        *(("Foreign key", str(key)) for key in rules.foreign_keys),
        *(("Check", sql) for sql in rules.checks),
    ]


def _terms(entry: "Entry", column: str | None) -> str:
    """List the glossary terms on a column, or with None those on the whole dataset."""
    return ", ".join(use.term for use in entry.terms if use.column == column)


def _cell_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _print_page(page: "Page", as_json: bool) -> None:
    """Print one page of registry entries, and how many there are in all."""
    if as_json:
        print_json(page.to_dict())
        return
    rows = [
        (
            entry.name,
            "external" if entry.external else "versioned",
            entry.version or "",
            "" if entry.rows is None else f"{entry.rows:,}",
            ", ".join(entry.tags),
            entry.description or "",
        )
        for entry in page.entries
    ]
    if rows:
        print_table(["Dataset", "Kind", "Version", "Rows", "Tags", "Description"], rows, ["Rows"])
    total = count(page.total, "dataset")
    if rows and len(rows) < page.total:
        total = f"{page.offset + 1:,} to {page.offset + len(rows):,} of {total}"
    say(total)
