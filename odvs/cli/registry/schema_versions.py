"""`odvs registry versions`, `major`, `locate` and `location`."""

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
    """Once each, and worded as the command's other warnings."""
    told, show = set[str](), warnings.showwarning

    def tell(message: Any, category: type[Warning], *rest: Any, **more: Any) -> None:
        if category is not odvs.RetirementWarning:
            show(message, category, *rest, **more)
        elif str(message) not in told:
            told.add(str(message))
            warn([str(message)])

    with warnings.catch_warnings(action="always", category=odvs.RetirementWarning):
        warnings.showwarning = tell
        yield


def versions(dataset: Dataset, as_json: Json = False) -> None:
    """List a dataset's versions, and how its schema has changed.

    \b
    odvs registry versions --dataset orders
    """
    found = odvs.open().registry.versions(dataset)
    if as_json:
        print_json(found.to_dict())
        return
    if not found.versions:
        say(f"{found.dataset} {'is external, and ' if found.external else ''}has no versions")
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
        for entry in found.versions
    ]
    print_table(["Version", "Snapshot", "Time (UTC)", "Schema", "Rows", "Message"], rows, ["Rows"])
    say("\nSchemas")
    print_fields([(schema.number, _changes(schema)) for schema in found.schemas])
    if found.kept_majors:
        say()
        _print_majors(found.kept_majors)


def major(
    dataset: Dataset,
    retires: Annotated[
        str | None, typer.Option(metavar="DATE", help="The day on which it retires.")
    ] = None,
    notice: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What its readers are told.")
    ] = None,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="By default schema-N.")] = None,
    end: Annotated[bool, typer.Option("--end", help="Retire it today.")] = False,
    as_json: Json = False,
) -> None:
    """Keep an old major schema on a branch, end that, or list those that are kept.

    \b
    odvs registry major --dataset orders@1.x --retires 2027-06-30 --notice "Use 2.x."
    odvs registry major --dataset orders
    """
    registry, sets = odvs.open().registry, (retires, notice, branch) != (None, None, None)
    if end and sets:
        raise odvs.InputError("--end takes no date, notice or branch.", "Set those first.")
    if end:
        found = [registry.end_major(dataset)]
    elif sets:
        found = [registry.keep_major(dataset, retires=retires, notice=notice, branch=branch)]
    else:
        found = registry.kept_majors(dataset)
    if as_json:
        print_json(found[0].to_dict() if end or sets else [kept.to_dict() for kept in found])
    elif found:
        _print_majors(found)
    else:
        say("No old major is kept. Pass --retires DATE to keep one.")


def locate(dataset: Dataset, partition: Partition = None, as_json: Json = False) -> None:
    """Show the table, snapshot and files of a revision, or of one partition.

    \b
    odvs registry locate --dataset orders@1.x --partition region=eu
    """
    # The result has that warning too.
    with warnings.catch_warnings(action="ignore", category=odvs.RetirementWarning):
        found = odvs.open().registry.locate(dataset, partition=partition)
    warn(found.warnings)
    if as_json:
        print_json(found.to_dict())
    else:
        _print_location(found)


def location(
    dataset: Annotated[
        str, typer.Option("--dataset", metavar="DATASET[@1.2]", help="By default schema 1.0.")
    ],
    partition: Annotated[str | None, typer.Option(metavar="KEY", help="By default all.")] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="In its own catalog.")] = None,
    snapshot_id: Annotated[str | None, typer.Option(metavar="ID", help="Of that table.")] = None,
    metadata_file: Annotated[str | None, typer.Option(metavar="URI", help="Iceberg's.")] = None,
    data_file: Annotated[list[str] | None, typer.Option(metavar="URI", help="Repeatable.")] = None,
    delete_file: Annotated[
        list[str] | None, typer.Option(metavar="URI", help="Repeatable.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Forget this location.")] = False,
    as_json: Json = False,
) -> None:
    """Register where an external dataset lies, remove that, or list what is registered.

    \b
    odvs registry location --dataset telco@1.0 --data-file s3://raw-data/telco.csv
    """
    registry = odvs.open().registry
    sets = any([table, snapshot_id, metadata_file, data_file, delete_file])
    if remove and sets:
        raise odvs.InputError("--remove takes only --dataset and --partition.")
    if remove:
        found = [registry.remove_location(dataset, partition=partition)]
    elif sets := sets or partition is not None:
        registered = registry.register_location(
            dataset,
            partition=partition,
            table=table,
            snapshot_id=snapshot_id,
            metadata_location=metadata_file,
            data_files=data_file or (),
            delete_files=delete_file or (),
        )
        found = [registered]
    else:
        found = registry.locations(dataset)
    if as_json:
        print_json(found[0].to_dict() if remove or sets else [one.to_dict() for one in found])
        return
    for one in found:
        verb = "Removed" if remove else "Registered" if sets else None
        _print_location(one, f"{verb} a location of " if verb else "")
    if not found:
        say("No location is registered")


def _changes(schema: "SchemaVersion") -> str:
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
    for kept in majors:
        say(kept.warning)
        print_fields([("Branch", kept.branch), ("Newest schema", kept.schema_version)])


def _print_location(found: "AssetLocation", verb: str = "") -> None:
    say(f"{verb}{found.dataset}")
    print_fields(
        [
            ("Schema", found.schema_version),
            ("Partition", found.partition),
            ("Version", found.version),
            ("Table", found.table),
            ("Snapshot", None if found.snapshot_id is None else str(found.snapshot_id)),
            ("Metadata file", found.metadata_location),
            ("Data files", "\n".join(found.data_files) or "none"),
            ("Delete files", "\n".join(found.delete_files)),
        ]
    )
