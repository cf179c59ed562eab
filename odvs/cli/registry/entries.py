"""`odvs registry register`, `edit`, `constrain` and `delete`, which change an entry."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import odvs
from odvs.cli.options import Json, flag
from odvs.cli.output import print_json
from odvs.cli.registry.search import Dataset, print_entry
from odvs.option_text import split_list
from odvs.terminal import say, warn

if TYPE_CHECKING:
    from odvs.catalog import Entry


Description = Annotated[str | None, flag("--description", "TEXT", "What the dataset holds.")]
Tags = Annotated[str | None, flag("--tags", "a,b", "All of its tags.")]
Publisher = Annotated[str | None, flag("--publisher", "TEXT", "Who publishes it.")]
Contact = Annotated[str | None, flag("--contact", "TEXT", "Where to ask about it.")]
License = Annotated[str | None, flag("--license", "TEXT", "Such as cc-by-4.0.")]
SourceUri = Annotated[str | None, flag("--source-uri", "URI", "Where an external dataset is.")]
SchemaFields = Annotated[
    str | None,
    flag("--schema-fields", "FILE", "An external dataset's columns: JSON, a list of objects."),
]
EntryRevision = Annotated[
    int | None, flag("--revision", "N", "Fail unless the entry is still at this revision.")
]


def register(
    dataset: Annotated[str, flag("--dataset", "DATASET", "The dataset's name.")],
    source_uri: SourceUri = None,
    description: Description = None,
    tags: Tags = None,
    publisher: Publisher = None,
    contact: Contact = None,
    license: License = None,
    schema_fields: SchemaFields = None,
    no_detect: Annotated[
        bool, typer.Option("--no-detect", help="Do not open the source to find its columns.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add an external dataset, or describe a versioned one.

    \b
    odvs registry register --dataset telco --source-uri s3://raw-data/telco.csv --tags churn
    """
    entry = odvs.open().registry.register(
        dataset,
        source_uri,
        detect=not no_detect,
        description=description,
        tags=split_list(tags),
        publisher=publisher,
        contact=contact,
        license=license,
        schema_fields=_read_json(schema_fields),
    )
    _print_result(entry, as_json)


def edit(
    dataset: Dataset,
    description: Description = None,
    tags: Tags = None,
    publisher: Publisher = None,
    contact: Contact = None,
    license: License = None,
    describe: Annotated[
        list[str] | None, flag("--describe", "COLUMN=TEXT", "Describe a column. Repeatable.")
    ] = None,
    sample_rows: Annotated[
        str | None, flag("--sample-rows", "FILE", "Rows to show: JSON, a list of objects.")
    ] = None,
    source_uri: SourceUri = None,
    schema_fields: SchemaFields = None,
    revision: EntryRevision = None,
    as_json: Json = False,
) -> None:
    """Change a dataset's registry entry. Pass "" to clear a field.

    \b
    odvs registry edit --dataset sales --license cc0-1.0 --describe "amount=In euros, with tax"
    """
    fields = {
        "description": description,
        "tags": split_list(tags),
        "publisher": publisher,
        "contact": contact,
        "license": license,
        "describe": dict(_split_pair(text, "=", "COLUMN=TEXT") for text in describe or ()) or None,
        "sample_rows": _read_json(sample_rows),
        "source": source_uri,
        "schema_fields": _read_json(schema_fields),
    }
    given: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
    if not given:
        raise odvs.InputError("Nothing to change is given.", "See odvs registry edit --help.")
    _print_result(odvs.open().registry.edit(dataset, revision=revision, **given), as_json)


def constrain(
    dataset: Dataset,
    primary_key: Annotated[
        str | None, flag("--primary-key", "a,b", "Unique together, and never null.")
    ] = None,
    not_null: Annotated[str | None, flag("--not-null", "a,b", "Never null.")] = None,
    unique: Annotated[
        list[str] | None, flag("--unique", "a,b", "Unique together. Repeatable.")
    ] = None,
    foreign_key: Annotated[
        list[str] | None,
        flag(
            "--foreign-key",
            "a=DATASET:b",
            "Values must exist in another dataset's head. Repeatable.",
        ),
    ] = None,
    check: Annotated[
        list[str] | None, flag("--check", "SQL", "A condition that no row may fail. Repeatable.")
    ] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Remove the given constraints.")] = False,
    revision: EntryRevision = None,
    as_json: Json = False,
) -> None:
    """Declare keys and constraints that every commit must satisfy.

    \b
    odvs registry constrain --dataset orders --primary-key id --check "amount >= 0"
    odvs registry constrain --dataset orders --foreign-key customer_id=customers:id
    """
    rules: dict[str, Any] = {
        "primary_key": split_list(primary_key) or [],
        "not_null": split_list(not_null) or [],
        "unique": [split_list(columns) for columns in unique or ()],
        "foreign_keys": [_parse_foreign_key(text) for text in foreign_key or ()],
        "checks": check or [],
    }
    if not any(rules.values()):
        raise odvs.InputError("No constraint is given.", "See odvs registry constrain --help.")
    _print_result(
        odvs.open().registry.constrain(dataset, drop=drop, revision=revision, **rules), as_json
    )


def delete(dataset: Dataset, revision: EntryRevision = None, as_json: Json = False) -> None:
    """Remove a dataset's registry entry. No data is removed.

    \b
    odvs registry delete --dataset telco
    """
    entry = odvs.open().registry.delete(dataset, revision=revision)
    warn(entry.warnings)
    if as_json:
        print_json(entry.to_dict())
    else:
        kept = (
            "" if entry.external else ". Its versions stay, and its next commit makes a new entry"
        )
        say(f"Deleted the entry of {entry.name}{kept}")


def _print_result(entry: "Entry", as_json: bool) -> None:
    """Print a changed entry and its warnings."""
    warn(entry.warnings)
    if as_json:
        print_json(entry.to_dict())
    else:
        print_entry(entry)


def _split_pair(text: str, mark: str, form: str) -> tuple[str, str]:
    """Split text at the first `mark`. Without a name and the mark, the error advises `form`."""
    left, found, right = text.partition(mark)
    if not (found and left.strip()):
        raise odvs.InputError(f"{text!r} has no {mark} after a name.", f"Write {form}.")
    return left.strip(), right


def _parse_foreign_key(text: str) -> dict[str, Any]:
    """Parse a --foreign-key flag of the form COLUMNS=DATASET:COLUMNS."""
    form = "COLUMNS=DATASET:COLUMNS, such as customer_id=customers:id"
    columns, target = _split_pair(text, "=", form)
    dataset, references = _split_pair(target, ":", form)
    return {
        "columns": split_list(columns),
        "dataset": dataset,
        "references": split_list(references),
    }


def _read_json(file: str | None) -> Any:
    """Read the JSON file that a flag names. No flag gives None, and "" an empty list."""
    if not file:
        return None if file is None else []
    try:
        return json.loads(Path(file).read_bytes())
    except OSError as error:
        raise odvs.InputError(f"{file} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise odvs.InputError(f"{file} is not JSON: {error}") from error
