"""`odvs registry versions`, `major`, `locate` and `location`, and retirement warnings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

import odvs
from odvs.cli.options import Json
from odvs.cli.output import print_json, print_table
from odvs.terminal import print_fields, say, warn

if TYPE_CHECKING:
    from odvs.catalog import AssetLocation, KeptMajor, SchemaVersion

Dataset = Annotated[str, typer.Option("--dataset", metavar="REV", help="DATASET or DATASET@X.")]
Partition = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="FIELD=VALUE joined by /, a window's start or a delivery."),
]


@contextmanager
def retirements_on_stderr() -> Iterator[None]:
    """Print each distinct RetirementWarning of the block once, like any other command warning."""
    printed, show = set[str](), warnings.showwarning

    def tell(message: Any, category: type[Warning], *rest: Any, **more: Any) -> None:
        if category is not odvs.RetirementWarning:
            show(message, category, *rest, **more)
        elif str(message) not in printed:
            printed.add(str(message))
            warn([str(message)])

    with warnings.catch_warnings(action="always", category=odvs.RetirementWarning):
        warnings.showwarning = tell
        yield


def versions(dataset: Dataset, as_json: Json = False) -> None:
    """List a dataset's versions, and how its schema has changed.

    \b
    odvs registry versions --dataset orders
    """
    history = odvs.open().registry.versions(dataset)
    if as_json:
        print_json(history.to_dict())
        return
    if not history.versions:
        say(f"{history.dataset} {'is external, and ' if history.external else ''}has no versions")
        return
    rows = [
        (
            ", ".join(entry.versions),
            str(entry.snapshot_id),
            f"{entry.time:%Y-%m-%d %H:%M}",
            entry.schema_version,
            "" if entry.rows is None else f"{entry.rows:,}",
            entry.message or "",
        )
        for entry in history.versions
    ]
    print_table(["Version", "Snapshot", "Time (UTC)", "Schema", "Rows", "Message"], rows, ["Rows"])
    say("\nSchemas")
    print_fields([(schema.number, _describe_schema(schema)) for schema in history.schemas])
    if history.kept_majors:
        say()
        _print_majors(history.kept_majors)


def major(
    dataset: Dataset,
    retires: Annotated[
        str | None, typer.Option(metavar="DATE", help="The day on which it retires.")
    ] = None,
    notice: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What its readers are told.")
    ] = None,
    branch: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The branch that keeps it. By default schema-N."),
    ] = None,
    end: Annotated[bool, typer.Option("--end", help="Retire it today.")] = False,
    as_json: Json = False,
) -> None:
    """Keep an old major schema version on a branch, retire it, or list those that are kept.

    \b
    odvs registry major --dataset orders@1.x --retires 2027-06-30 --notice "Use 2.x."
    odvs registry major --dataset orders
    """
    registry, is_update = odvs.open().registry, (retires, notice, branch) != (None, None, None)
    if end and is_update:
        raise odvs.InputError("--end takes no date, notice or branch.", "Set those first.")
    if end:
        majors = [registry.end_major(dataset)]
    elif is_update:
        majors = [registry.keep_major(dataset, retires=retires, notice=notice, branch=branch)]
    else:
        majors = registry.kept_majors(dataset)
    if as_json:
        print_json(majors[0].to_dict() if end or is_update else [kept.to_dict() for kept in majors])
    elif majors:
        _print_majors(majors)
    else:
        say("No old major is kept. Pass --retires DATE to keep one.")


def locate(dataset: Dataset, partition: Partition = None, as_json: Json = False) -> None:
    """Show the table, snapshot and files of a revision, or of one partition.

    \b
    odvs registry locate --dataset orders@1.x --partition region=eu
    """
    # The result carries the same warning, which would otherwise be printed twice.
    with warnings.catch_warnings(action="ignore", category=odvs.RetirementWarning):
        result = odvs.open().registry.locate(dataset, partition=partition)
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_location(result)


def location(
    dataset: Annotated[
        str, typer.Option("--dataset", metavar="DATASET[@1.2]", help="By default schema 1.0.")
    ],
    partition: Annotated[
        str | None, typer.Option(metavar="KEY", help="The partition. By default the whole dataset.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table's name in its own catalog.")
    ] = None,
    snapshot_id: Annotated[
        str | None, typer.Option(metavar="ID", help="A snapshot of that table.")
    ] = None,
    metadata_file: Annotated[
        str | None, typer.Option(metavar="URI", help="The Iceberg metadata file.")
    ] = None,
    data_file: Annotated[
        list[str] | None, typer.Option(metavar="URI", help="A data file. Repeatable.")
    ] = None,
    delete_file: Annotated[
        list[str] | None, typer.Option(metavar="URI", help="An Iceberg delete file. Repeatable.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Forget this location.")] = False,
    as_json: Json = False,
) -> None:
    """Register, remove or list the locations of an external dataset's files.

    \b
    odvs registry location --dataset telco@1.0 --data-file s3://raw-data/telco.csv
    """
    registry = odvs.open().registry
    is_update = any([table, snapshot_id, metadata_file, data_file, delete_file])
    if remove and is_update:
        raise odvs.InputError("--remove takes only --dataset and --partition.")
    if remove:
        locations = [registry.remove_location(dataset, partition=partition)]
    elif is_update := is_update or partition is not None:
        registered = registry.register_location(
            dataset,
            partition=partition,
            table=table,
            snapshot_id=snapshot_id,
            metadata_location=metadata_file,
            data_files=data_file or (),
            delete_files=delete_file or (),
        )
        locations = [registered]
    else:
        locations = registry.locations(dataset)
    if as_json:
        print_json(
            locations[0].to_dict() if remove or is_update else [one.to_dict() for one in locations]
        )
        return
    for one in locations:
        verb = "Removed" if remove else "Registered" if is_update else None
        _print_location(one, f"{verb} a location of " if verb else "")
    if not locations:
        say("No location is registered")


def _describe_schema(schema: "SchemaVersion") -> str:
    """Describe the commit that brought a schema version, and then each change on its own line."""
    place = (
        f"from {schema.version or schema.snapshot_id}" if schema.snapshot_id else "no commit yet"
    )
    marks = [place, schema.branch and f"on {schema.branch}", schema.breaking and "breaking"]
    lines = [
        f"{change}{', by another engine' if change in schema.by_other_engine else ''}"
        for change in schema.changes
    ]
    return "\n".join([", ".join(mark for mark in marks if isinstance(mark, str)), *lines])


def _print_majors(majors: "list[KeptMajor]") -> None:
    """Print each kept major schema's retirement warning, branch and newest schema version."""
    for kept in majors:
        say(kept.warning)
        print_fields([("Branch", kept.branch), ("Newest schema", kept.schema_version)])


def _print_location(located: "AssetLocation", verb: str = "") -> None:
    """Print the table, snapshot and files of a location. `verb` starts the first line."""
    say(f"{verb}{located.dataset}")
    print_fields(
        [
            ("Schema", located.schema_version),
            ("Partition", located.partition),
            ("Version", located.version),
            ("Table", located.table),
            ("Snapshot", None if located.snapshot_id is None else str(located.snapshot_id)),
            ("Metadata file", located.metadata_location),
            ("Data files", "\n".join(located.data_files) or "none"),
            ("Delete files", "\n".join(located.delete_files)),
        ]
    )
