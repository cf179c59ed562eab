"""The options of an ingest, each described once.

To add one, write a field in one of the three classes of options, and a line in one of the three
lists of keywords, which exist because editors and type checkers need them written out. These
follow from `OPTIONS`, and need no edit:

- the validated `IngestRequest`, and how it replaces what is remembered (odvs/ingest/request.py);
- the stored `DatasetConfig` and the readers' `ReadOptions`, which inherit their fields;
- the flags of `odvs ingest` (odvs/cli/options.py);
- the fields of Dagster's declarations and run config (odvs_assets/declarations/options.py);
- the boxes of the explorer's form (odvs/explorer/views/options.py).

`odvs --help` loads this module, so it imports neither pydantic nor Arrow.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from types import UnionType
from typing import Annotated, Any, Literal, TypedDict, Union, get_args, get_origin

from odvs.option_text import split_list, split_mapping

Codec = Literal["zstd", "snappy", "gzip", "none"]


@dataclass(frozen=True)
class Option:
    """The description of one ingest option, from which its flag and its form field are made."""

    help: str
    # What stands for the value in `--help`.
    metavar: str | None = None
    # By default --the-name. A remembered switch also has an opposite, by default --no-the-name.
    flag: str = ""
    opposite: str = ""
    short_flag: str = ""
    # The explorer's label, by default the name, and what its empty box shows.
    label: str = ""
    placeholder: str = ""
    # What a user gives (bool, int, str, list or dict), and the allowed values. By default both
    # follow from the field's type.
    kind: type | None = None
    choices: tuple[str, ...] = ()
    # Whether it names columns of the source, which a form can then offer.
    names_columns: bool = False

    # `_options_in` fills these in, from the field and from the class that has it.
    name: str = ""
    annotation: Any = None
    default: Any = None
    remembered: bool = False

    def parse(self, typed: Any) -> Any:
        """Turn what was typed after the option's flag, or into its box, into its Python value."""
        if self.kind is list:
            return split_list(typed)
        return split_mapping(typed, self.flag) if self.kind is dict else typed


@dataclass(frozen=True)
class ReadRules:
    """The options for reading a file that a dataset remembers. None lets the reader choose.

    This is a dataclass because `ReadOptions` inherits from it, so no field can default to a dict.
    """

    delimiter: Annotated[
        str | None, Option("The separator of a CSV file.", "CHAR", placeholder="Detected")
    ] = None
    quote: Annotated[
        str | None,
        Option(
            'What encloses a cell: ", another mark or none.',
            "CHAR",
            placeholder='", another mark or none',
        ),
    ] = None
    escape: Annotated[
        str | None,
        Option(
            "What escapes a quote, such as a backslash.", "CHAR", placeholder="Such as a backslash"
        ),
    ] = None
    encoding: Annotated[
        str | None,
        Option(
            "The encoding of text that is not UTF-8, such as cp1252.", "NAME", placeholder="UTF-8"
        ),
    ] = None
    header: Annotated[
        bool,
        Option("Whether a line names the columns.", label="Has a header"),
    ] = True
    header_row: Annotated[
        int | None,
        Option(
            "The line of the header, from 1.",
            "LINE",
            label="Line of the header",
            placeholder="Detected",
        ),
    ] = None
    first_row: Annotated[
        int | None,
        Option(
            "The line of the first row of data.",
            "LINE",
            label="Line of the first row",
            placeholder="Detected",
        ),
    ] = None
    footer_rows: Annotated[
        int | None,
        Option(
            "How many of the last rows are notes.",
            "N",
            label="Rows of notes at the end",
            placeholder="Detected",
        ),
    ] = None
    sheet: Annotated[
        str | None,
        Option("The sheet of a workbook, or its number.", "NAME", placeholder="Of a workbook"),
    ] = None
    member: Annotated[
        str | None,
        Option(
            "The file in a zip archive, or a glob.",
            "NAME",
            label="File in the archive",
            placeholder="A name, or such as *.csv",
        ),
    ] = None
    records_key: Annotated[
        str | None,
        Option(
            "Where a JSON object has its records, as in data.items.",
            "KEY",
            label="Key of the JSON records",
            placeholder="Such as data.items",
        ),
    ] = None


class DatasetRules:
    """The options that a dataset remembers for the steps after reading, such as its key and types.

    Once they are stored, they refer to columns by their stored names.
    """

    null_values: Annotated[
        tuple[str, ...],
        Option(
            "Words to read as null in every column.",
            "A,B",
            label="Words that mean null",
            placeholder="Such as N/A, unknown",
        ),
    ] = ()
    decimal: Annotated[
        str | None,
        Option(
            'The decimal mark: "." or ",".', "MARK", label="Decimal mark", placeholder="Detected"
        ),
    ] = None
    date_format: Annotated[
        str | None,
        Option("How dates are written, as in %d/%m/%Y.", "FORMAT", placeholder="Such as %d/%m/%Y"),
    ] = None
    # The key `*` gives the type of every column that is not named.
    types: Annotated[
        dict[str, str],
        Option(
            "The types of columns, as in zip=string,total=double.",
            "A=TYPE,...",
            label="Column types",
            placeholder="Such as zip=string, total=double",
        ),
    ] = {}
    # Each is `point`, `comma` or a date format, as the user gave it or as a file settled it.
    formats: Annotated[
        dict[str, str],
        Option(
            "How single columns write dates or numbers, as in day=%d.%m.%y,total=comma.",
            "A=FORMAT,...",
            label="Column formats",
            placeholder="Such as day=%d.%m.%y",
        ),
    ] = {}
    key: Annotated[
        tuple[str, ...],
        Option(
            "The columns that identify a row.",
            "A,B",
            placeholder="As before, or none",
            names_columns=True,
        ),
    ] = ()
    # A user names the file, and the dataset remembers what it says.
    contract: Annotated[
        dict[str, Any] | None,
        Option("The contract, as a JSON or YAML file.", "FILE", flag="--schema-config", kind=str),
    ] = None
    transform: Annotated[
        bool,
        Option(
            "Whether to clean the headers, and the cells of CSV files and sheets.",
            label="Clean names and text",
        ),
    ] = True
    # With None, only the cells of CSV files and sheets are trimmed.
    trim_text: Annotated[
        bool | None,
        Option("Whether to trim and normalise text. By default only in CSV files and sheets."),
    ] = None
    keep_duplicates: Annotated[
        bool, Option("Keep equal rows, or only the first.", opposite="--drop-duplicates")
    ] = False
    newest_by: Annotated[
        str | None,
        Option(
            "Among rows with one key, keep the one with the greatest value in this column.",
            "COLUMN",
            placeholder="A column, such as updated_at",
            names_columns=True,
        ),
    ] = None
    delete_when: Annotated[
        str | None,
        Option(
            "In an increment, the rows that delete their key, as in: op = 'D'.",
            "SQL",
            placeholder="Such as op = 'D'",
        ),
    ] = None
    # These go by their headers, since they have no stored names.
    ignore_columns: Annotated[
        tuple[str, ...],
        Option(
            "Columns of the source that are not stored.",
            "A,B",
            placeholder="As before, or none",
            names_columns=True,
        ),
    ] = ()
    compression: Annotated[
        Codec,
        Option(
            "zstd, the default, snappy, gzip or none.", "CODEC", placeholder="As before, or zstd"
        ),
    ] = "zstd"
    partition_columns: Annotated[
        tuple[str, ...],
        Option(
            "What to partition by: columns, or month(a), bucket(16, b) and the like.",
            "A,B",
            label="Partition by",
            placeholder="As before",
            names_columns=True,
        ),
    ] = ()
    sort_columns: Annotated[
        tuple[str, ...],
        Option(
            "The order of rows in each partition.",
            "A,B",
            label="Sort by",
            placeholder="As before",
            names_columns=True,
        ),
    ] = ()


class PerCommitOptions:
    """The options that hold for one commit, and that the dataset does not remember."""

    version: Annotated[
        str | None,
        Option(
            "A name for this version. It never moves.",
            "TAG",
            flag="--version-tag",
            label="Version name",
            placeholder="Optional, such as v1",
        ),
    ] = None
    message: Annotated[
        str | None,
        Option("What changed, for the log.", "TEXT", short_flag="-m", placeholder="What changed"),
    ] = None
    author: Annotated[
        str | None, Option("Who made the commit. By default, your login name.", "NAME")
    ] = None
    committed_at: Annotated[
        datetime | None,
        Option(
            "The commit's time, for importing an old history. In UTC unless it has an offset.",
            "TIME",
            placeholder="Now, or such as 2019-03-01",
            kind=str,
        ),
    ] = None
    branch: Annotated[
        str,
        Option(
            "The branch to commit to, by default main. A new one starts from main.",
            "NAME",
            placeholder="main",
        ),
    ] = "main"
    description: Annotated[
        str | None, Option("What the dataset is.", "TEXT", placeholder="As before")
    ] = None
    tags: Annotated[
        tuple[str, ...] | None,
        Option("Words to find the dataset by.", "A,B", placeholder="Add a tag"),
    ] = None
    incremental: Annotated[
        bool,
        Option(
            "Add these rows to the dataset's. With a key, they update rows too.",
            label="Add to the rows that are there",
        ),
    ] = False
    allow_breaking: Annotated[
        bool,
        Option("Let columns be dropped or retyped.", label="Let columns be dropped or retyped"),
    ] = False
    allow_shrink: Annotated[
        bool,
        Option(
            "Let the commit empty the dataset, or halve it.",
            label="Let the dataset be emptied or halved",
        ),
    ] = False
    allow_large_change: Annotated[
        bool,
        Option(
            "Let the commit exceed the contract's bounds on a change.",
            label="Let the change exceed the contract's bounds",
        ),
    ] = False
    dry_run: Annotated[bool, Option("Show what would change, and commit nothing.")] = False
    engine: Annotated[
        Literal["local", "spark"] | None, Option("local, the default, or spark.", "NAME")
    ] = None
    source_type: Annotated[
        str | None,
        Option(
            "csv, json, jsonl, parquet, arrow, orc or excel.",
            "TYPE",
            label="Format",
            placeholder="Detected, or such as csv",
            choices=(
                *("csv", "parquet", "arrow", "orc", "json", "jsonl", "excel"),
                *("hf_hub", "s3", "http"),
            ),
        ),
    ] = None
    skip_benchmark: Annotated[bool, Option("Do not compare the codecs.")] = False


class CommitKeywords(TypedDict, total=False):
    """The keywords that apply to files and frames alike. None leaves a remembered rule as it is."""

    version: str | None
    message: str | None
    author: str | None
    committed_at: datetime | date | str | None
    branch: str | None
    description: str | None
    tags: Sequence[str] | None
    key: Sequence[str] | None
    newest_by: str | None
    incremental: bool
    delete_when: str | None
    ignore_columns: Sequence[str] | None
    contract: str | os.PathLike[str] | Mapping[str, Any] | None
    partition_columns: Sequence[str] | None
    sort_columns: Sequence[str] | None
    compression: str | None
    allow_breaking: bool
    allow_shrink: bool
    allow_large_change: bool
    dry_run: bool
    engine: str | None


class ReadKeywords(TypedDict, total=False):
    """The keywords that say how a file is read."""

    source_type: str | None
    null_values: Sequence[str] | None
    delimiter: str | None
    quote: str | None
    escape: str | None
    encoding: str | None
    header: bool | None
    header_row: int | str | None
    first_row: int | str | None
    footer_rows: int | str | None
    sheet: int | str | None
    member: str | None
    records_key: str | None
    decimal: str | None
    date_format: str | None
    types: Mapping[str, str] | None
    formats: Mapping[str, str] | None


class FileKeywords(TypedDict, total=False):
    """The keywords for cleaning and benchmarking a file, which do not apply to a frame."""

    transform: bool | None
    trim_text: bool | None
    keep_duplicates: bool | None
    skip_benchmark: bool


def _options_in(group: type, remembered: bool) -> Iterator[Option]:
    """Yield the `Option` of each field of a class, completed with its name, type and default."""
    for name, annotated in group.__annotations__.items():
        annotation, option = get_args(annotated)
        is_optional = get_origin(annotation) in (Union, UnionType)
        value = get_args(annotation)[0] if is_optional else annotation
        origin = get_origin(value) or value
        kind = option.kind or {tuple: list, Literal: str}.get(origin, origin)
        dashed = name.replace("_", "-")
        yield replace(
            option,
            name=name,
            annotation=annotation,
            default=getattr(group, name),
            remembered=remembered,
            kind=kind,
            choices=get_args(value) if origin is Literal else option.choices,
            flag=option.flag or f"--{dashed}",
            opposite=option.opposite or (f"--no-{dashed}" if kind is bool and remembered else ""),
            label=option.label or name.replace("_", " ").capitalize(),
        )


_FIELDS = {
    option.name: option
    for group in (ReadRules, DatasetRules, PerCommitOptions)
    for option in _options_in(group, remembered=group is not PerCommitOptions)
}
# Every option by its name, in the order in which the front ends list them.
OPTIONS = {
    name: _FIELDS[name]
    for keywords in (CommitKeywords, ReadKeywords, FileKeywords)
    for name in keywords.__annotations__
}
READ_OPTIONS = {name: OPTIONS[name] for name in ReadKeywords.__annotations__}
