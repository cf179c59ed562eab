"""`odvs sql`, which runs a query and prints or exports its result."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import Cell, count, print_json, print_table
from odvs.terminal import say

_SHOWN_ROWS = 40
_NULL: Cell = ("NULL", "dim")


def sql(
    query: Annotated[
        str | None, typer.Argument(metavar="QUERY", help="The query, or - for standard input.")
    ] = None,
    file: Annotated[
        str | None, typer.Option("--file", "-f", metavar="FILE", help="A file with the query.")
    ] = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option("--param", metavar="NAME=VALUE", help="The value of $NAME. May be repeated."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit", "-n", min=0, help=f"The first N rows. A table shows {_SHOWN_ROWS}."
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help=".csv, .jsonl, .parquet, .xlsx, or - for CSV."
        ),
    ] = None,
    lock: Annotated[
        str | None,
        typer.Option(
            "--lock",
            metavar="FILE",
            help="Read a dataset without an @ at the commit that this file pins.",
        ),
    ] = None,
    engine: Annotated[
        str | None, typer.Option("--engine", metavar="local|spark", help="By default local.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a SQL query over datasets, at any revision.

    \b
    odvs sql 'SELECT country, sum(amount) FROM "sales@v1" GROUP BY ALL'
    odvs sql 'FROM sales WHERE day >= $since' --param since=2025-01-01 --output recent.parquet
    """
    if as_json and output == "-":
        raise odvs.InputError("--json and --output - both want standard output.", "Name a file.")
    text, values = _query_text(query, file), _parse_parameters(parameters or [])
    result = odvs.open(lock=lock).sql(text, parameters=values, engine=engine)
    if output is not None:
        written = result.export(output, limit)
        if as_json:
            print_json(written.to_dict())
        elif output != "-":
            say(f"Wrote {count(written.rows, 'row')} to {output}")
    elif as_json:
        print_json(result.to_dict(limit))
    elif not len(result.schema):
        say("Done")
    else:
        shown = result.preview(_SHOWN_ROWS if limit is None else limit)
        rows = ([_NULL if cell is None else cell for cell in row] for row in shown.rows)
        print_table(shown.columns, rows, shown.numbers)
        more = ", and there are more. Raise --limit, or use --output." if shown.truncated else ""
        say(f"{count(len(shown.rows), 'row')}{more}", error=True)


def _query_text(query: str | None, file: str | None) -> str:
    """Return the query from the argument, standard input or --file. Exactly one must be given."""
    if (query is None) == (file is None):
        raise odvs.InputError(
            "There must be one query.", "Give it as the argument, or as -, or with --file."
        )
    if query is not None and query != "-":
        return query
    source = file or "standard input"
    try:
        content = sys.stdin.buffer.read() if file is None else Path(file).expanduser().read_bytes()
        return content.decode("utf-8-sig")
    except OSError as error:
        raise odvs.InputError(f"{source} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise odvs.InputError(f"{source} is not UTF-8 text.", "Save it as UTF-8.") from error


def _parse_parameters(parameters: list[str]) -> dict[str, object]:
    """Turn the --param NAME=VALUE flags into a mapping."""
    values: dict[str, object] = {}
    for text in parameters:
        name, equals, value = text.partition("=")
        name = name.strip().lstrip("$:")
        if not (name and equals) or name in values:
            problem = "repeats a name" if name in values else "is not NAME=VALUE"
            raise odvs.InputError(f"--param {text} {problem}.", "Write --param since=2025-01-01.")
        values[name] = value
    return values
