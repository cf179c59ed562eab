"""The options of an ingest: how its source is read, and how it is committed."""

import os
import string
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal, TypedDict

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from odvs.errors import InputError
from odvs.ingest.series import Series
from odvs.ingest.window import Window
from odvs.names import check_ref_name, quoted, suggestion, table_name
from odvs.schema.dtypes import parse_dtype
from odvs.sources.csv.dialect import NO_QUOTE
from odvs.sources.inference.dates import check_date_format
from odvs.sources.inference.numbers import DECIMAL_MARKS
from odvs.sources.options import ReadOptions
from odvs.storage.metadata.commit_metadata import Codec, DatasetConfig, ReadRules
from odvs.storage.metadata.table import MAIN

# A lone string is one name, not a sequence of letters.
Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]
# Lines and notes are found in a sample, which is held in memory.
_MAX_SKIPPED = 100_000
_Line = Annotated[int, Field(ge=1, le=_MAX_SKIPPED)] | Literal[""]
_MARK_NAMES = {mark: name for name, mark in DECIMAL_MARKS.items()}


def _mark(text: str) -> str:
    if text.lower() not in ("", NO_QUOTE, *string.punctuation):
        raise ValueError(f"it is one punctuation mark, or {NO_QUOTE}")
    return text.lower()


def _decimal_mark(text: str) -> str:
    if text and text not in (*DECIMAL_MARKS, *_MARK_NAMES):
        raise ValueError('it is "." or ","')
    return DECIMAL_MARKS.get(text, text)


def _date_format(text: str) -> str:
    if text:
        check_date_format(text)
    return text


def _column_format(text: str) -> str:
    return (
        _MARK_NAMES.get(text, text)
        if text in (*DECIMAL_MARKS, *_MARK_NAMES)
        else _date_format(text)
    )


def _column_type(text: str) -> str:
    if text and parse_dtype(text).read_as is None:
        raise ValueError(
            f"{text} is not one type. Use one such as string, long, double, boolean, date, "
            "timestamp or decimal(10, 2)"
        )
    return text


class ReadKeywords(TypedDict, total=False):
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


class ReadRequest(BaseModel):
    """None leaves a remembered rule as it is, and the empty text or mapping clears it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source_type: str | None = None
    null_values: Names | None = None
    delimiter: str | None = None
    quote: Annotated[str, AfterValidator(_mark)] | None = None
    escape: Annotated[str, AfterValidator(_mark)] | None = None
    encoding: str | None = None
    header: bool | None = None
    header_row: _Line | None = None
    first_row: _Line | None = None
    footer_rows: Annotated[int, Field(ge=0, le=_MAX_SKIPPED)] | Literal[""] | None = None
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    member: str | None = None
    records_key: str | None = None
    decimal: Annotated[str, AfterValidator(_decimal_mark)] | None = None
    date_format: Annotated[str, AfterValidator(_date_format)] | None = None
    types: dict[str, Annotated[str, AfterValidator(_column_type)]] | None = None
    formats: dict[str, Annotated[str, AfterValidator(_column_format)]] | None = None

    @field_validator("header_row")
    @classmethod
    def _with_a_header(cls, line: int | str | None, info: ValidationInfo) -> int | str | None:
        if line and info.data.get("header") is False:
            raise ValueError("there is no header. Name the line of the first row with --first-row")
        return line

    def read_rules(self, remembered: ReadRules) -> dict[str, Any]:
        """The remembered rules that this request replaces. Columns go by the names given."""
        given = {name: getattr(self, name) for name in ReadRules.model_fields}
        rules = {name: None if v == "" else v for name, v in given.items() if v is not None}
        if self.header_row or self.header is False:
            rules |= {"header": self.header is not False, "header_row": self.header_row or None}
        # A mark or format for the whole file overrules what earlier files settled.
        formats = {
            column: text
            for column, text in remembered.formats.items()
            if not (self.decimal if text in DECIMAL_MARKS else self.date_format)
        }
        return rules | {
            "types": {} if self.types == {} else remembered.types | (self.types or {}),
            "formats": {} if self.formats == {} else formats | (self.formats or {}),
        }

    def read_options(self, rules: DatasetConfig) -> ReadOptions:
        names = [
            field.name for field in fields(ReadOptions) if field.name in ReadRules.model_fields
        ]
        remembered = {name for name in names if getattr(self, name) is None}
        return ReadOptions(
            source_type=self.source_type,
            cleaning=rules.transform,
            remembered=frozenset(
                n for n in remembered if getattr(rules, n) != getattr(DatasetConfig(), n)
            ),
            **{name: getattr(rules, name) for name in names},
        )


class CommitOptions(TypedDict, total=False):
    """The keyword arguments of `Dataset.commit`. None leaves a remembered rule as it is."""

    version: str | None
    message: str | None
    author: str | None
    branch: str | None
    description: str | None
    tags: Sequence[str] | None
    key: Sequence[str] | None
    newest_by: str | None
    incremental: bool
    contract: str | os.PathLike[str] | Mapping[str, Any] | None
    partition_columns: Sequence[str] | None
    sort_columns: Sequence[str] | None
    compression: str | None
    allow_breaking: bool
    allow_shrink: bool
    dry_run: bool
    engine: str | None
    run_id: str | None
    window: Window | None
    series: Series | None


class IngestOptions(CommitOptions, ReadKeywords, total=False):
    """The keyword arguments of `Dataset.ingest`."""

    transform: bool | None
    trim_text: bool | None
    keep_duplicates: bool | None
    skip_benchmark: bool
    only_files: Sequence[str] | None


class Request(ReadRequest):
    dataset: str
    version: str | None = None
    message: str | None = None
    author: str | None = None
    branch: str = MAIN
    description: str | None = None
    tags: Names | None = None
    key: Names | None = None
    newest_by: str | None = None
    incremental: bool = False
    contract: Any = None
    partition_columns: Names | None = None
    sort_columns: Names | None = None
    compression: Codec | None = None
    allow_breaking: bool = False
    allow_shrink: bool = False
    dry_run: bool = False
    engine: Literal["local", "spark"] | None = None
    run_id: str | None = None
    window: InstanceOf[Window] | None = None
    series: InstanceOf[Series] | None = None
    transform: bool | None = None
    trim_text: bool | None = None
    keep_duplicates: bool | None = None
    skip_benchmark: bool = False
    only_files: Names | None = None

    @property
    def partial(self) -> bool:
        """Whether rows of the head stay beside those delivered."""
        return self.incremental or self.window is not None


def is_spark(engine: str | None) -> bool:
    if engine not in (None, "local", "spark"):
        raise InputError(f"There is no engine {quoted(engine)}.", "It is local or spark.")
    return engine == "spark"


def refuse_unknown(options: Mapping[str, Any], allowed: type) -> None:
    known = list(allowed.__annotations__)
    if unknown := [name for name in options if name not in known]:
        raise InputError(
            f"There is no option {unknown[0]} here.",
            f"{suggestion(unknown[0], known)}The options are {', '.join(known)}.",
        )


def make_request(dataset: str, options: Mapping[str, Any], allowed: type) -> Request:
    refuse_unknown(options, allowed)
    try:
        request = Request(dataset=dataset, **{k: v for k, v in options.items() if v is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"The {problem['loc'][0]} is not valid: {problem['msg']}.") from error
    table_name(dataset)
    check_ref_name(request.branch, "branch")
    if request.version is not None:
        check_ref_name(request.version, "version")
    if request.series is not None and (request.version is None or request.window is not None):
        raise InputError("A delivery of a series has a version and no window.")
    return request
