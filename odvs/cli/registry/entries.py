"""`odvs registry register`, `edit`, `constrain` and `delete`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import print_json
from odvs.cli.registry.search import Dataset, print_entry
from odvs.option_text import split_list
from odvs.terminal import say, warn

if TYPE_CHECKING:
    from odvs.catalog import Entry


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


Description = Annotated[str | None, _option("--description", "TEXT", "What the dataset holds.")]
Tags = Annotated[str | None, _option("--tags", "a,b", "All of its tags.")]
Publisher = Annotated[str | None, _option("--publisher", "TEXT", "Who publishes it.")]
Contact = Annotated[str | None, _option("--contact", "TEXT", "Where to ask about it.")]
License = Annotated[str | None, _option("--license", "TEXT", "Such as cc-by-4.0.")]
SourceUri = Annotated[str | None, _option("--source-uri", "URI", "Where an external dataset is.")]
SchemaFields = Annotated[
    str | None,
    _option("--schema-fields", "FILE", "An external dataset's columns: JSON, a list of objects."),
]
Revision = Annotated[
    int | None, _option("--revision", "N", "Fail unless the entry is still at this revision.")
]


def register(
    dataset: Annotated[str, _option("--dataset", "DATASET", "The dataset's name.")],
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
        schema_fields=_json_in(schema_fields),
    )
    report(entry, as_json)


def edit(
    dataset: Dataset,
    description: Description = None,
    tags: Tags = None,
    publisher: Publisher = None,
    contact: Contact = None,
    license: License = None,
    describe: Annotated[
        list[str] | None, _option("--describe", "COLUMN=TEXT", "Describe a column. Repeatable.")
    ] = None,
    sample_rows: Annotated[
        str | None, _option("--sample-rows", "FILE", "Rows to show: JSON, a list of objects.")
    ] = None,
    source_uri: SourceUri = None,
    schema_fields: SchemaFields = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Change an entry. The empty text empties a field.

    \b
    odvs registry edit --dataset sales --license cc0-1.0 --describe "amount=In euros, with tax"
    """
    fields = {
        "description": description,
        "tags": split_list(tags),
        "publisher": publisher,
        "contact": contact,
        "license": license,
        "describe": dict(_pair(text, "=", "COLUMN=TEXT") for text in describe or ()) or None,
        "sample_rows": _json_in(sample_rows),
        "source": source_uri,
        "schema_fields": _json_in(schema_fields),
    }
    given: dict[str, Any] = {name: value for name, value in fields.items() if value is not None}
    if not given:
        raise odvs.InputError("Nothing to change is given.", "See odvs registry edit --help.")
    report(odvs.open().registry.edit(dataset, revision=revision, **given), as_json)


def constrain(
    dataset: Dataset,
    primary_key: Annotated[
        str | None, _option("--primary-key", "a,b", "Unique together, and never null.")
    ] = None,
    not_null: Annotated[str | None, _option("--not-null", "a,b", "Never null.")] = None,
    unique: Annotated[
        list[str] | None, _option("--unique", "a,b", "Unique together. Repeatable.")
    ] = None,
    foreign_key: Annotated[
        list[str] | None,
        _option("--foreign-key", "a=DATASET:b", "Found in another dataset's head. Repeatable."),
    ] = None,
    check: Annotated[
        list[str] | None, _option("--check", "SQL", "False for no row. Repeatable.")
    ] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Remove the given constraints.")] = False,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Declare keys and constraints. Every commit must keep them.

    \b
    odvs registry constrain --dataset orders --primary-key id --check "amount >= 0"
    odvs registry constrain --dataset orders --foreign-key customer_id=customers:id
    """
    rules: dict[str, Any] = {
        "primary_key": split_list(primary_key) or [],
        "not_null": split_list(not_null) or [],
        "unique": [split_list(columns) for columns in unique or ()],
        "foreign_keys": [_foreign_key(text) for text in foreign_key or ()],
        "checks": check or [],
    }
    if not any(rules.values()):
        raise odvs.InputError("No constraint is given.", "See odvs registry constrain --help.")
    report(odvs.open().registry.constrain(dataset, drop=drop, revision=revision, **rules), as_json)


def delete(dataset: Dataset, revision: Revision = None, as_json: Json = False) -> None:
    """Remove an entry. No data is removed.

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


def report(entry: "Entry", as_json: bool) -> None:
    warn(entry.warnings)
    if as_json:
        print_json(entry.to_dict())
    else:
        print_entry(entry)


def _pair(text: str, mark: str, form: str) -> tuple[str, str]:
    left, found, right = text.partition(mark)
    if not (found and left.strip()):
        raise odvs.InputError(f"{text!r} has no {mark} after a name.", f"Write {form}.")
    return left.strip(), right


def _foreign_key(text: str) -> dict[str, Any]:
    form = "COLUMNS=DATASET:COLUMNS, such as customer_id=customers:id"
    columns, target = _pair(text, "=", form)
    dataset, references = _pair(target, ":", form)
    return {
        "columns": split_list(columns),
        "dataset": dataset,
        "references": split_list(references),
    }


def _json_in(file: str | None) -> Any:
    if not file:
        return None if file is None else []
    try:
        return json.loads(Path(file).read_bytes())
    except OSError as error:
        raise odvs.InputError(f"{file} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise odvs.InputError(f"{file} is not JSON: {error}") from error
