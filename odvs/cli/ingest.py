"""`odvs ingest` and its report. Most of its flags come from odvs/ingest_options.py."""

from typing import Annotated, Any

import typer

import odvs
from odvs.cli.options import (
    Json,
    Source,
    as_keywords,
    contract_summary,
    one_source,
    with_ingest_flags,
)
from odvs.cli.output import count, print_json, size
from odvs.ingest_options import OPTIONS
from odvs.terminal import print_fields, say, warn


@with_ingest_flags(OPTIONS, mark_remembered=True)
def ingest(
    source: Source,
    dataset_name: Annotated[
        str,
        typer.Option(metavar="DATASET", help="The dataset's name. Its first commit creates it."),
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite what was committed since the file's export.")
    ] = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Clean, validate and commit a source as a dataset's next version.

    The dataset remembers the options marked *. Pass "" to clear one that takes a value.

    \b
    odvs ingest --source sales.csv --dataset-name Sales --version-tag v1 --key order_id
    odvs ingest --source "days/*.jsonl" --dataset-name Events --incremental
    """
    result = odvs.open().ingest(one_source(source), dataset_name, force=force, **as_keywords(flags))
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_report(result)


def _print_report(result: "odvs.CommitResult") -> None:
    """Print what an ingest read, cleaned, checked and committed."""
    name = result.dataset + (f"@{result.version}" if result.version else "")
    say(
        {
            "committed": f"Committed {name} on {result.branch}",
            "unchanged": f"Nothing changed: {name} has this content already",
            "dry_run": f"Dry run of {name}: nothing was committed",
        }[result.status]
    )
    files, codecs = result.sources, result.benchmark
    named = files[0].uri.rpartition("/")[2] if len(files) == 1 else count(len(files), "file")
    transforms = [
        f"{step.name}: {count(step.changed, step.unit)}"
        for step in result.transforms
        if step.changed and step.unit != "version"
    ]
    # Each member of an archive reports the whole archive's size, so count each URI once.
    total = sum({file.uri: file.size or 0 for file in files}.values())
    notes = sum(len(file.notes) for file in files)
    print_fields(
        [
            ("Source", f"{named} ({files[0].format}, {size(total)})"),
            ("Notes", f"{notes:,} kept in the manifest" if notes else None),
            ("Formats", "\n".join(f"{name}: {text}" for name, text in files[0].formats.items())),
            (
                "Rows",
                f"{result.rows_read:,} read = {result.rows_kept:,} kept + "
                f"{count(result.duplicates, 'duplicate')} + {result.empty_rows:,} empty + "
                f"{result.stale_rows:,} stale",
            ),
            ("Transforms", "\n".join(transforms)),
            (
                "Read as null",
                ", ".join(f"{n:,} in {name}" for name, n in result.null_words.items()),
            ),
            ("Contract", contract_summary(result)),
            ("Best codec", f"{codecs.recommendation}, {codecs.reason}" if codecs else None),
            (
                "Changes",
                f"{result.added:,} added, {result.removed:,} removed, {result.changed:,} changed",
            ),
            ("Schema", "\n".join([result.schema_version, *map(str, result.schema_changes)])),
            ("Version", count(result.rows, "row")),
            ("Written", size(result.bytes_written) if result.status == "committed" else None),
            ("Snapshot", str(result.snapshot_id or "")),
        ]
    )
