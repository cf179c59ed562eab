"""`odvs registry glossary`."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import count, print_json
from odvs.cli.registry.entries import Revision
from odvs.cli.registry.search import Dataset
from odvs.terminal import print_fields, say

app = typer.Typer(
    name="glossary",
    help="Define terms, and attach them to datasets and columns.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Term = Annotated[str, typer.Argument(metavar="TERM", help="In any case.")]
Column = Annotated[str | None, typer.Option(metavar="NAME", help="In place of the whole dataset.")]


@app.command("list")
def list_terms(as_json: Json = False) -> None:
    """List the terms.

    \b
    odvs registry glossary list
    """
    terms = odvs.open().registry.glossary()
    if as_json:
        print_json([term.to_dict() for term in terms])
        return
    say(count(len(terms), "term"))
    if terms:
        print_fields([(t.term, f"{t.definition} ({count(t.datasets, 'dataset')})") for t in terms])


@app.command()
def define(
    term: Term,
    definition: Annotated[str, typer.Argument(metavar="DEFINITION", help="What it means.")],
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Add a term, or change its definition.

    \b
    odvs registry glossary define Revenue "Money taken, before refunds"
    """
    defined = odvs.open().registry.define(term, definition, revision=revision)
    _print(defined.to_dict(), f"Defined {defined.term}", as_json)


@app.command()
def undefine(
    term: Term,
    force: Annotated[bool, typer.Option("--force", help="Also detach it everywhere.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a term.

    \b
    odvs registry glossary undefine Revenue
    """
    removed = odvs.open().registry.undefine(term, force=force)
    _print(removed.to_dict(), f"Removed {removed.term}", as_json)


@app.command()
def attach(term: Term, dataset: Dataset, column: Column = None, as_json: Json = False) -> None:
    """Put a term on a dataset or a column.

    \b
    odvs registry glossary attach Revenue --dataset sales --column amount
    """
    entry = odvs.open().registry.attach(dataset, term, column)
    _print(entry.to_dict(), f"Attached {term} to {_place(entry.name, column)}", as_json)


@app.command()
def detach(term: Term, dataset: Dataset, column: Column = None, as_json: Json = False) -> None:
    """Take a term off a dataset or a column.

    \b
    odvs registry glossary detach Revenue --dataset sales --column amount
    """
    entry = odvs.open().registry.detach(dataset, term, column)
    _print(entry.to_dict(), f"Detached {term} from {_place(entry.name, column)}", as_json)


def _place(dataset: str, column: str | None) -> str:
    return f"column {column} of {dataset}" if column else dataset


def _print(value: object, text: str, as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        say(text)
