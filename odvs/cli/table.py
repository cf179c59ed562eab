"""`odvs table`: the commands that create, alter, inspect, rename, drop and restore tables."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

import odvs
from odvs.cli.options import Author, DryRun, Json, Message, Revision, Version, flag
from odvs.cli.output import count, print_json, print_table, size
from odvs.option_text import split_list
from odvs.terminal import print_fields, printable, say, warn

if TYPE_CHECKING:
    from odvs.tables import Renamed, TableCommit, TableInfo

_TIME = "%Y-%m-%dT%H:%M:%SZ"
app = typer.Typer(
    name="table",
    help="Make, alter and inspect tables.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def info(
    revision: Revision,
    history: Annotated[bool, typer.Option("--history", help="List each move of main.")] = False,
    snapshots: Annotated[bool, typer.Option("--snapshots", help="List the snapshots.")] = False,
    manifests: Annotated[bool, typer.Option("--manifests", help="List the manifests.")] = False,
    files: Annotated[bool, typer.Option("--files", help="List data and delete files.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Show all four lists.")] = False,
    as_json: Json = False,
) -> None:
    """Show a table as Iceberg has it: schema, partitioning, history and files.

    \b
    odvs table info prices --snapshots
    odvs table info prices@v1 --files
    """
    table = odvs.open().table.info(revision)
    if as_json:
        print_json(table.to_dict())
        return
    _print_overview(table)
    lists = [
        (history, _print_history),
        (snapshots, _print_snapshots),
        (manifests, _print_manifests),
        (files, _print_files),
    ]
    for wanted, show in lists:
        if wanted or everything:
            say()
            show(table)


def list_tables(
    dropped: Annotated[
        bool, typer.Option("--dropped", help="List dropped tables, which can be restored.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the tables.

    \b
    odvs table list
    """
    tables = (store := odvs.open()).table.list(dropped=dropped)
    if as_json:
        print_json([table.to_dict() for table in tables])
    elif not tables:
        kind = "dropped tables" if dropped else "tables"
        say(f"There are no {kind} in the namespace {store.settings.iceberg_db}.")
    else:
        names = ["Dataset", "Kept as" if dropped else "Table", "Rows", "Size", "Partitioned by"]
        rows = (
            [
                *(t.dataset, t.table, "" if t.rows is None else f"{t.rows:,}", size(t.size_bytes)),
                *(", ".join(t.partition_by), f"{t.dropped_at or t.updated_at:{_TIME}}"),
                t.comment or "",
            ]
            if t.error is None
            else [t.dataset, t.table, "", "", "", "", "(cannot be read)"]
            for t in tables
        )
        print_table([*names, "Dropped" if dropped else "Updated", "Comment"], rows, names[2:4])
        warn(f"{t.table} cannot be read. {t.error}" for t in tables if t.error)


def _print_overview(table: "TableInfo") -> None:
    """Print a table's main facts and its columns."""
    say(table.dataset)
    deletes = sum(file.content == "deletes" for file in table.files)
    files = f"{count(len(table.files) - deletes, 'data file')}, {count(deletes, 'delete file')}"
    specs = (f"{s.spec_id}: {', '.join(s.fields) or 'unpartitioned'}" for s in table.layouts)
    print_fields(
        [
            ("Comment", table.comment),
            ("Snapshot", str(table.snapshot_id or "")),
            ("Rows", f"{table.rows or 0:,}"),
            ("Schema", table.schema_version),
            ("Key", ", ".join(table.key)),
            ("Partitioned by", ", ".join(table.partition_by)),
            ("Partition specs", "\n".join(specs) if len(table.layouts) > 1 else None),
            ("Sorted by", ", ".join(table.sort_by)),
            ("History", count(len(table.snapshots), "snapshot")),
            ("Files", f"{files}, {size(table.size_bytes)}"),
            ("Manifests", f"{len(table.manifests):,}"),
            ("Location", table.location),
            ("Metadata", table.metadata_location),
        ]
    )
    say()
    columns = [(str(c.field_id), c.name, c.type, c.comment or "") for c in table.columns]
    print_table(["Id", "Column", "Type", "Comment"], columns, ["Id"])


def _print_history(table: "TableInfo") -> None:
    """Print each time that main moved to another snapshot."""
    rows = (
        (
            f"{e.made_current_at:{_TIME}}",
            str(e.snapshot_id),
            "yes" if e.is_current_ancestor else "no",
        )
        for e in table.history
    )
    print_table(["Made current", "Snapshot", "Ancestor of main"], rows)


def _print_snapshots(table: "TableInfo") -> None:
    """Print a table's snapshots, with their parents, operations and refs."""
    rows = (
        [
            *(str(s.snapshot_id), str(s.parent_id or ""), f"{s.committed_at:{_TIME}}"),
            *(s.summary.get("odvs.action") or s.operation or "", ", ".join(s.refs)),
        ]
        for s in table.snapshots
    )
    print_table(["Snapshot", "Parent", "Committed", "Operation", "Refs"], rows)


def _print_manifests(table: "TableInfo") -> None:
    """Print the Iceberg manifests of the revision."""
    rows = (
        (
            _relative_path(table, m.path),
            m.content,
            str(m.spec_id),
            f"{m.files:,}",
            size(m.size_bytes),
        )
        for m in table.manifests
    )
    print_table(["Manifest", "Content", "Spec", "Files", "Size"], rows, ["Spec", "Files", "Size"])


def _print_files(table: "TableInfo") -> None:
    """Print the data and delete files of the revision."""
    rows = (
        [
            *(_relative_path(table, f.path), f.content, str(f.spec_id)),
            ", ".join(f"{name}={'null' if v is None else v}" for name, v in f.partition.items()),
            *(f"{f.rows:,}", size(f.size_bytes)),
        ]
        for f in table.files
    )
    headers = ["File", "Content", "Spec", "Partition", "Rows", "Size"]
    print_table(headers, rows, ["Spec", "Rows", "Size"])


def _relative_path(table: "TableInfo", path: str) -> str:
    """Shorten a path by the table's location."""
    return path.removeprefix(f"{table.location}/")


Repeatable = list[str] | None
Name = Annotated[str, typer.Argument(metavar="DATASET")]
Comment = Annotated[str | None, flag("--comment", "TEXT", "What the table holds.")]


# In `--columns a:long b:string`, every column after the first arrives as an extra argument.
@app.command(context_settings={"allow_extra_args": True})
def create(
    context: typer.Context,
    dataset: Name,
    columns: Annotated[Repeatable, flag("--columns", "NAME:TYPE ...", "The columns.")] = None,
    schema_file: Annotated[
        str | None, flag("--schema-file", "FILE", "A contract, or an Iceberg schema in JSON.")
    ] = None,
    partition_by: Annotated[
        Repeatable, flag("--partition-by", "a,b", "Columns, or such as month(day).")
    ] = None,
    sort_by: Annotated[Repeatable, flag("--sort-by", "a,b", "The order of the rows.")] = None,
    key: Annotated[Repeatable, flag("--key", "a,b", "The columns that identify a row.")] = None,
    comment: Comment = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Make a table with columns and no rows.

    \b
    odvs table create prices --columns day:date 'close:decimal(10,2)' --partition-by 'year(day)'
    odvs table create sales --schema-file contract.yaml
    """
    if context.args and (not columns or len(columns) > 1):
        raise odvs.InputError(
            f"{context.args[0]} belongs to no option.", "List all columns after one --columns."
        )
    result = odvs.open().table.create(
        dataset,
        columns and [*columns, *context.args],
        schema_file=schema_file,
        partition_by=_split_items(partition_by),
        sort_by=_split_items(sort_by),
        key=None if key is None else _split_items(key),
        comment=comment,
        version=version,
        message=message,
        author=author,
        dry_run=dry_run,
    )
    _print_commit(result, as_json)


@app.command()
def alter(
    dataset: Name,
    add: Annotated[
        Repeatable, flag("--add-column", "'NAME:TYPE [PLACE]'", "Add a column, by default last.")
    ] = None,
    rename: Annotated[Repeatable, flag("--rename-column", "OLD=NEW", "Rename a column.")] = None,
    move: Annotated[
        Repeatable,
        flag(
            "--move-column",
            "'NAME PLACE'",
            "Move a column: first, last, after OTHER or before OTHER.",
        ),
    ] = None,
    widen: Annotated[
        Repeatable, flag("--widen-column", "NAME:TYPE", "Widen a type, such as int to long.")
    ] = None,
    drop: Annotated[Repeatable, flag("--drop-column", "NAME", "Drop a column.")] = None,
    add_partitions: Annotated[
        Repeatable, flag("--add-partition", "FIELD", "Partition new rows by this too.")
    ] = None,
    drop_partitions: Annotated[
        Repeatable, flag("--drop-partition", "FIELD", "Stop partitioning by this.")
    ] = None,
    comment: Comment = None,
    allow_breaking: Annotated[
        bool, typer.Option("--allow-breaking", help="Allow dropping or renaming columns.")
    ] = False,
    branch: Annotated[str | None, flag("--branch", "NAME", "By default main.")] = None,
    version: Version = None,
    message: Message = None,
    author: Author = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Change columns or partitioning, in one commit that rewrites no data.

    \b
    odvs table alter prices --add-column 'month:int after day' --add-partition month
    odvs table alter prices --rename-column close=last --allow-breaking
    """
    renames = dict(text.partition("=")[::2] for text in rename or [])
    if len(renames) < len(rename or []) or not all(renames.values()):
        raise odvs.InputError("--rename-column takes OLD=NEW, once for each column.")
    result = odvs.open().table.alter(
        dataset,
        add_columns=add or (),
        rename_columns=renames,
        move_columns=move or (),
        widen_columns=widen or (),
        drop_columns=_split_items(drop),
        add_partitions=_split_items(add_partitions),
        drop_partitions=_split_items(drop_partitions),
        comment=comment,
        branch=branch,
        allow_breaking=allow_breaking,
        version=version,
        message=message,
        author=author,
        dry_run=dry_run,
    )
    _print_commit(result, as_json)


app.command()(info)
app.command("list")(list_tables)


@app.command()
def rename(
    dataset: Name,
    new_name: Annotated[str, typer.Argument(metavar="NEW_NAME")],
    as_json: Json = False,
) -> None:
    """Give a table another name. Its history and versions stay.

    \b
    odvs table rename prices daily_prices
    """
    result = odvs.open().table.rename(dataset, new_name)
    _print_renamed(result, f"Renamed {dataset} to {result.dataset}", as_json)


@app.command()
def drop(
    dataset: Name,
    purge: Annotated[
        bool, typer.Option("--purge", help="Delete its files too. This cannot be undone.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Purge without asking.")] = False,
    as_json: Json = False,
) -> None:
    """Remove a table. Its files stay, and odvs table restore brings it back.

    \b
    odvs table drop prices
    odvs table drop prices --purge --yes
    """
    tables, warned = odvs.open().table, []
    if purge and not yes:
        plan = tables.drop(dataset, purge=True, dry_run=True)
        warn(warned := plan.warnings)
        files = f"{count(plan.deleted_files, 'file')}, {size(plan.freed_bytes)}"
        what = printable(f"every version of {plan.dataset} ({files}) for good")
        if not sys.stdin.isatty():
            raise odvs.InputError(f"This would delete {what}.", "Pass --yes if you mean it.")
        if not typer.confirm(f"Delete {what}?", err=True):
            raise odvs.InputError("Nothing was deleted.")
        dataset = plan.table
    result = tables.drop(dataset, purge=purge)
    warn(warning for warning in result.warnings if warning not in warned)
    if as_json:
        print_json(result.to_dict())
    elif result.kept_as is None:
        files = f"{count(result.deleted_files, 'file')}, {size(result.freed_bytes)}"
        say(f"Purged {result.dataset}: {files}")
    else:
        say(f"Dropped {result.dataset}. Its files stay in {result.location}")
        print_fields(
            [
                ("To get it back", f"odvs table restore {shlex.quote(result.table)}"),
                ("To delete it", f"odvs table drop {shlex.quote(result.kept_as)} --purge"),
            ]
        )


@app.command()
def restore(
    dataset: Name,
    new_name: Annotated[str | None, flag("--as", "NEW_NAME", "Under another name.")] = None,
    as_json: Json = False,
) -> None:
    """Bring back a dropped table.

    \b
    odvs table restore prices
    odvs table restore prices --as old_prices
    """
    result = odvs.open().table.restore(dataset, new_name)
    _print_renamed(result, f"Restored {result.dataset}", as_json)


def _split_items(given: Repeatable) -> list[str]:
    """Flatten a repeatable flag whose values are comma-separated lists."""
    return [item for text in given or [] for item in split_list(text) or []]


def _print_commit(result: "TableCommit", as_json: bool) -> None:
    """Print the result of creating or altering a table."""
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
        return
    name = result.dataset + (f"@{result.version}" if result.version else "")
    done = f"Created {name}" if result.action == "create" else f"Altered {name} on {result.branch}"
    unchanged = f"No commit was needed: {name} has these columns and partitions already"
    say({"committed": done, "unchanged": unchanged}.get(result.status, "Dry run: nothing changed"))
    print_fields(
        [
            ("Schema", "\n".join([result.schema_version, *map(str, result.schema_changes)])),
            ("Columns", ", ".join(result.columns)),
            ("Partitioned by", ", ".join(result.partition_by)),
            ("Sorted by", ", ".join(result.sort_by)),
            ("Snapshot", str(result.snapshot_id or "")),
        ]
    )


def _print_renamed(result: "Renamed", done: str, as_json: bool) -> None:
    """Print the result of renaming or restoring a table, and any lock file that was updated."""
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    else:
        say(done + (f", also in {result.lock}" if result.lock else ""))
