"""`odvs publish`, and `odvs registry lineage`, `pipelines`, `profile` and `card`."""

from typing import Annotated

import typer

import odvs
from odvs.cli.options import Json, Revision
from odvs.cli.output import count, print_json, print_table, size
from odvs.cli.registry.schema_versions import Dataset
from odvs.terminal import say, warn

License = Annotated[
    str | None, typer.Option(metavar="ID", help="Such as cc-by-4.0, in place of the entry's.")
]


def publish(
    revision: Revision,
    output: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER", help="The folder to build in: new, empty, or from an earlier publish."
        ),
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="URI", help="Upload it to hf_hub://owner/name.")
    ] = None,
    license: License = None,
    public: Annotated[
        bool, typer.Option("--public", help="Make a new repository public, not private.")
    ] = False,
    shard_size: Annotated[
        str, typer.Option(metavar="SIZE", help="Start a new Parquet file after about this much.")
    ] = "500MB",
    as_json: Json = False,
) -> None:
    """Build a Hugging Face repository of a version's card and rows.

    \b
    odvs publish sales@v1 --output sales-hub --license cc-by-4.0
    """
    done = odvs.open().publish(
        revision, output, to=to, license=license, public=public, shard_size=shard_size
    )
    warn(done.warnings)
    if as_json:
        print_json(done.to_dict())
        return
    what = f"{count(done.rows, 'row')} in {count(len(done.files), 'file')}, {size(done.size_bytes)}"
    for place in filter(None, (done.output, done.url)):
        say(f"Published {done.dataset}@{done.version or done.snapshot_id} to {place}: {what}")


def lineage(
    dataset: Dataset,
    depth: Annotated[int, typer.Option(metavar="N", help="Versions to follow each way.")] = 10,
    as_json: Json = False,
) -> None:
    """Show where a version came from, and what was derived from it.

    \b
    odvs registry lineage --dataset sales@v2
    """
    graph = odvs.open().registry.lineage(dataset, depth=depth)
    if as_json:
        print_json(graph.to_dict())
    else:
        say(graph.to_tree())


def pipelines(dataset: Dataset, as_json: Json = False) -> None:
    """List the pipelines that read or write a dataset.

    \b
    odvs registry pipelines --dataset sales
    """
    uses = odvs.open().registry.pipelines(dataset)
    warn(uses.warnings)
    if as_json:
        print_json(uses.to_dict())
    elif uses.pipelines:
        rows = [
            (
                use.pipeline,
                f"{use.kind} ({use.namespace})" if use.namespace else use.kind,
                use.role,
                use.revision or "",
                ", ".join(use.columns or ()),
            )
            for use in uses.pipelines
        ]
        print_table(["Pipeline", "Kind", "Role", "At", "Columns"], rows)
    else:
        say(f"No pipeline is known to read or write {uses.dataset}")


def profile(dataset: Dataset, as_json: Json = False) -> None:
    """Show the statistics of a version's columns.

    \b
    odvs registry profile --dataset sales@v1
    """
    result = odvs.open().registry.profile(dataset)
    if as_json:
        print_json(result.to_dict())
        return
    say(f"{result.dataset}@{result.snapshot_id}: {count(result.rows, 'row')}")
    rows = [
        (
            *(column.name, column.type, f"{column.nulls:,}"),
            "" if column.distinct is None else f"{column.distinct:,}",
            *(column.min or "", column.max or ""),
            "" if column.mean is None else f"{column.mean:.6g}",
        )
        for column in result.columns
    ]
    headers = ["Column", "Type", "Nulls", "Distinct", "Min", "Max", "Mean"]
    print_table(headers, rows, ["Nulls", "Distinct", "Mean"])


def card(
    dataset: Dataset,
    output: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Where to write it. By default standard output."),
    ] = None,
    license: License = None,
    as_json: Json = False,
) -> None:
    """Write a version's Hugging Face dataset card.

    \b
    odvs registry card --dataset sales@v1 --license cc-by-4.0 --output README.md
    """
    path = None if output == "-" else output
    made = odvs.open().registry.card(dataset, license=license, output=path)
    if as_json:
        print_json(made.to_dict())
    else:
        say(f"Wrote the card of {made.dataset} to {path}" if path else made.content.rstrip("\n"))
