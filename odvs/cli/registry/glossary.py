"""`odvs registry glossary`, which defines terms and attaches them to datasets and columns."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import count, print_json
from odvs.cli.registry.entries import EntryRevision
from odvs.cli.registry.search import Dataset
from odvs.terminal import print_fields, say

app = typer.Typer(
    name="glossary",
    help="Define terms, and attach them to datasets and columns.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Term = Annotated[str, typer.Argument(metavar="TERM", help="The term, in upper or lower case.")]
Column = Annotated[
    str | None, typer.Option(metavar="NAME", help="A column, in place of the whole dataset.")
]


@app.command("list")
def list_terms(as_json: Json = False) -> None:
    """List the glossary's terms.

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
    revision: EntryRevision = None,
    as_json: Json = False,
) -> None:
    """Add a term, or change its definition.

    \b
    odvs registry glossary define Revenue "Money taken, before refunds"
    """
    defined = odvs.open().registry.define(term, definition, revision=revision)
    _print_result(defined.to_dict(), f"Defined {defined.term}", as_json)


@app.command()
def undefine(
    term: Term,
    force: Annotated[bool, typer.Option("--force", help="Also detach it everywhere.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a term from the glossary.

    \b
    odvs registry glossary undefine Revenue
    """
    removed = odvs.open().registry.undefine(term, force=force)
    _print_result(removed.to_dict(), f"Removed {removed.term}", as_json)


@app.command()
def attach(term: Term, dataset: Dataset, column: Column = None, as_json: Json = False) -> None:
    """Attach a term to a dataset or a column.

    \b
    odvs registry glossary attach Revenue --dataset sales --column amount
    """
    entry = odvs.open().registry.attach(dataset, term, column)
    _print_result(
        entry.to_dict(), f"Attached {term} to {_describe_target(entry.name, column)}", as_json
    )


@app.command()
def detach(term: Term, dataset: Dataset, column: Column = None, as_json: Json = False) -> None:
    """Detach a term from a dataset or a column.

    \b
    odvs registry glossary detach Revenue --dataset sales --column amount
    """
    entry = odvs.open().registry.detach(dataset, term, column)
    _print_result(
        entry.to_dict(), f"Detached {term} from {_describe_target(entry.name, column)}", as_json
    )


def _describe_target(dataset: str, column: str | None) -> str:
    return f"column {column} of {dataset}" if column else dataset


def _print_result(value: object, text: str, as_json: bool) -> None:
    """Print `value` as JSON, or else `text`."""
    if as_json:
        print_json(value)
    else:
        say(text)
