"""`odvs sql`, which prints, exports or commits a query's result, or runs statements."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import odvs
from odvs.cli.diff import print_changes
from odvs.cli.options import (
    AllowBreaking,
    AllowLargeChange,
    Author,
    Branch,
    DryRun,
    Json,
    Message,
    Text,
    Version,
    contract_summary,
    flag,
)
from odvs.cli.output import Cell, count, print_json, print_table, size
from odvs.option_text import split_list
from odvs.terminal import print_fields, say, warn

_SHOWN_ROWS = 40
_COMMIT_FLAGS = "--branch, --version-tag, -m, --author, --allow-large-change and --dry-run"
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
    into: Annotated[Text, flag("--into", "DATASET", "Commit the query's result to it.")] = None,
    key: Annotated[
        Text, flag("--key", "A,B", "With --into, the columns that identify a row.")
    ] = None,
    allow_breaking: AllowBreaking = False,
    allow_large_change: AllowLargeChange = False,
    branch: Branch = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Query datasets at any revision, or change rows with UPDATE, DELETE, INSERT and MERGE.

    \b
    odvs sql 'SELECT country, sum(amount) FROM "sales@v1" GROUP BY ALL'
    odvs sql 'FROM sales WHERE day >= $since' --param since=2025-01-01 --output recent.parquet
    odvs sql "UPDATE sales SET country = 'GB' WHERE country = 'UK'" --dry-run
    odvs sql 'FROM sales WHERE amount > 100' --into large_sales
    """
    if as_json and output == "-":
        raise odvs.InputError("--json and --output - both want standard output.", "Name a file.")
    text, values = _query_text(query, file), _parse_parameters(parameters or [])
    store = odvs.open(lock=lock)
    notes = {"branch": branch, "version": version, "message": message, "author": author}
    options: dict[str, Any] = {
        **notes,
        "dry_run": dry_run,
        "allow_large_change": allow_large_change,
    }
    of_into = {"--key": key, "--allow-breaking": allow_breaking or None}
    if into is None:
        _refuse(of_into, "is for --into.")
    else:
        _refuse({"--output": output, "--limit": limit}, "does not go with --into.")
    is_committing = (
        dry_run or allow_large_change or any(value is not None for value in notes.values())
    )
    # A script on Spark commits as it runs, so not even one for --into has a dry run.
    if engine == "spark" and (dry_run or (is_committing and into is None)):
        raise odvs.InputError(
            f"Spark's statements take none of {_COMMIT_FLAGS}.", "Leave out --engine."
        )
    try:
        result = store.sql(text, parameters=values, engine=engine)
    except odvs.ReadOnlyError:
        _refuse({"--output": output, "--into": into}, "takes a query, and this changes rows.")
        _refuse({"--limit": None if dry_run else limit}, "does not limit the rows that change.")
        _print_commit(store.execute(text, parameters=values, **options), limit, as_json)
        return
    if into is not None:
        options |= {"key": split_list(key), "allow_breaking": allow_breaking}
        _print_commit(store.dataset(into).commit(result, **options), None, as_json)
    elif is_committing:
        raise odvs.InputError(
            f"A query commits nothing, so it takes none of {_COMMIT_FLAGS}.",
            'Read a branch as "NAME@BRANCH", or commit the result with --into DATASET.',
        )
    elif output is not None:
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


def _refuse(flags: Mapping[str, object], reason: str) -> None:
    """Raise InputError if one of these flags was given."""
    for name, value in flags.items():
        if value is not None:
            raise odvs.InputError(f"{name} {reason}", "Leave it out.")


def _print_commit(result: "odvs.CommitResult", limit: int | None, as_json: bool) -> None:
    """Print what a statement or --into did, and for a statement's dry run its diff."""
    warn(result.warnings)
    diff = result.diff if isinstance(result, odvs.StatementResult) else None
    if as_json:
        print_json(
            result.to_dict() | ({"diff": diff.to_dict(limit)} if diff and limit is not None else {})
        )
        return
    if diff is not None:
        print_changes(diff, diff.to_dict(_SHOWN_ROWS if limit is None else limit), hints=False)
        if max(diff.added, diff.removed, diff.changed) > (_SHOWN_ROWS if limit is None else limit):
            say("Some rows are not listed. Raise --limit.", error=True)
        say()
    name = result.dataset + (f"@{result.version}" if result.version else "")
    say(
        {
            "committed": f"Committed {name} on {result.branch}",
            "unchanged": f"Nothing changed: {result.branch} of {result.dataset} stays as it is",
            "dry_run": "Dry run: nothing was committed",
        }[result.status]
    )
    changes = f"{result.added:,} added, {result.removed:,} removed, {result.changed:,} changed"
    print_fields(
        [
            ("Changes", None if diff else changes),
            ("Contract", contract_summary(result)),
            ("Schema", "\n".join([result.schema_version, *map(str, result.schema_changes)])),
            ("Version", count(result.rows, "row")),
            ("Written", size(result.bytes_written) if result.status == "committed" else None),
            ("Snapshot", str(result.snapshot_id or "")),
        ]
    )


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
