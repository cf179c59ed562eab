"""`odvs ingest`."""

from typing import Annotated, Any, Literal

import typer

import odvs
from odvs.cli.options import AllowShrink, Json, Source, one_source, verdict
from odvs.cli.output import count, print_json, size
from odvs.option_text import by_column, split_list
from odvs.terminal import print_fields, say, warn

SourceType = Literal[
    "csv", "parquet", "arrow", "orc", "json", "jsonl", "excel", "hf_hub", "s3", "http"
]
Text = str | None


def _option(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help)


def _flag(flags: str, help: str) -> Any:
    return typer.Option(flags, help=help, show_default=False)


def ingest(
    source: Source,
    dataset_name: Annotated[str, _option("DATASET", "Any name. The first commit creates it.")],
    version_tag: Annotated[Text, _option("TAG", "A name for this version. It never moves.")] = None,
    message: Annotated[
        Text, _option("TEXT", "What changed, for the log.", "-m", "--message")
    ] = None,
    author: Annotated[Text, _option("NAME", "By default, your login name.")] = None,
    description: Annotated[Text, _option("TEXT", "What the dataset is.")] = None,
    tags: Annotated[Text, _option("A,B", "Words to find the dataset by.")] = None,
    key: Annotated[Text, _option("A,B", "The columns that identify a row. *")] = None,
    incremental: Annotated[
        bool, _flag("--incremental", "Add to the head; with a key, update it.")
    ] = False,
    newest_by: Annotated[
        Text, _option("COLUMN", "Of rows with one key, the greatest wins. *")
    ] = None,
    keep_duplicates: Annotated[
        bool | None,
        _flag("--keep-duplicates/--drop-duplicates", "Keep equal rows, or only the first. *"),
    ] = None,
    transform: Annotated[
        bool | None,
        _flag("--transform/--no-transform", "Clean names, and CSV files and sheets, or not. *"),
    ] = None,
    trim_text: Annotated[
        bool | None,
        _flag("--trim-text/--no-trim-text", "Trim and normalise text of any format, or none. *"),
    ] = None,
    schema_config: Annotated[Text, _option("FILE", "The contract, as JSON or YAML. *")] = None,
    allow_breaking: Annotated[
        bool, _flag("--allow-breaking", "Let columns be dropped or retyped.")
    ] = False,
    allow_shrink: AllowShrink = False,
    partition_columns: Annotated[
        Text, _option("A,B", "Columns, or month(a), bucket(16, b), ... *")
    ] = None,
    sort_columns: Annotated[Text, _option("A,B", "The order of rows in each partition. *")] = None,
    compression: Annotated[
        Literal["zstd", "snappy", "gzip", "none"] | None, typer.Option(help="By default zstd. *")
    ] = None,
    branch: Annotated[
        Text, _option("NAME", "By default main. A new branch starts from main.")
    ] = None,
    source_type: Annotated[
        SourceType | None, _option("TYPE", "csv, json, jsonl, parquet, arrow, orc or excel.")
    ] = None,
    null_values: Annotated[Text, _option("A,B", "Words to read as null in every column. *")] = None,
    delimiter: Annotated[Text, _option("CHAR", "The separator of a CSV file. *")] = None,
    quote: Annotated[
        Text, _option("CHAR", 'What encloses a cell: ", another mark or none. *')
    ] = None,
    escape: Annotated[Text, _option("CHAR", "What escapes a quote, such as a backslash. *")] = None,
    encoding: Annotated[Text, _option("NAME", "Of text that is not UTF-8, as in cp1252. *")] = None,
    header: Annotated[
        bool | None, _flag("--header/--no-header", "Whether a line names the columns. *")
    ] = None,
    header_row: Annotated[Text, _option("LINE", "The line of the header, from 1. *")] = None,
    first_row: Annotated[Text, _option("LINE", "The line of the first row of data. *")] = None,
    footer_rows: Annotated[Text, _option("N", "How many of the last rows are notes. *")] = None,
    sheet: Annotated[Text, _option("NAME", "The sheet of a workbook, or its number. *")] = None,
    member: Annotated[Text, _option("NAME", "The file in a zip archive, or a glob. *")] = None,
    records_key: Annotated[
        Text, _option("KEY", "Where a JSON object has its records, as in data.items. *")
    ] = None,
    decimal: Annotated[Text, _option("MARK", 'The decimal mark: "." or ",". *')] = None,
    date_format: Annotated[Text, _option("FORMAT", "Of dates, as in %d/%m/%Y. *")] = None,
    types: Annotated[Text, _option("A=TYPE,...", "Types, as in zip=string,total=double. *")] = None,
    formats: Annotated[
        Text, _option("A=FORMAT,...", "Of single columns, as in day=%d.%m.%y,total=comma. *")
    ] = None,
    skip_benchmark: Annotated[
        bool, _flag("--skip-benchmark", "Do not compare the codecs.")
    ] = False,
    dry_run: Annotated[
        bool, _flag("--dry-run", "Show what would change, and commit nothing.")
    ] = False,
    engine: Annotated[
        Literal["local", "spark"] | None, _option("NAME", "local, the default, or spark.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Commit a file as a dataset's next version.

    The dataset remembers the options marked *. Pass "" to clear one that takes a value.

    \b
    odvs ingest --source sales.csv --dataset-name Sales --version-tag v1 --key order_id
    odvs ingest --source "days/*.jsonl" --dataset-name Events --incremental
    """
    result = odvs.open().ingest(
        one_source(source),
        dataset_name,
        version=version_tag,
        message=message,
        author=author,
        description=description,
        tags=split_list(tags),
        key=split_list(key),
        incremental=incremental,
        newest_by=newest_by,
        keep_duplicates=keep_duplicates,
        transform=transform,
        trim_text=trim_text,
        contract=schema_config,
        allow_breaking=allow_breaking,
        allow_shrink=allow_shrink,
        partition_columns=split_list(partition_columns),
        sort_columns=split_list(sort_columns),
        compression=compression,
        branch=branch,
        source_type=source_type,
        null_values=split_list(null_values),
        delimiter=delimiter,
        quote=quote,
        escape=escape,
        encoding=encoding,
        header=header,
        header_row=header_row,
        first_row=first_row,
        footer_rows=footer_rows,
        sheet=sheet,
        member=member,
        records_key=records_key,
        decimal=decimal,
        date_format=date_format,
        types=by_column(types, "--types"),
        formats=by_column(formats, "--formats"),
        skip_benchmark=skip_benchmark,
        dry_run=dry_run,
        engine=engine,
    )
    warn(result.warnings)
    if as_json:
        print_json(result.to_dict())
    else:
        _print_report(result)


def _print_report(result: "odvs.CommitResult") -> None:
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
    # The members of an archive each have its size.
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
            ("Contract", verdict(result)),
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
