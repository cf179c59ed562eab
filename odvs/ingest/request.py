"""The request of an ingest: its options, checked, and how they replace the remembered ones.

The options themselves are described in odvs/ingest_options.py.
"""

import string
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
)

from odvs import extras
from odvs.commit.commit_time import parse_commit_time
from odvs.engines.local.row_check import columns_absent
from odvs.errors import InputError
from odvs.ingest.series import Series
from odvs.ingest.slices import Scope, Slice
from odvs.ingest.window import Window
from odvs.ingest_options import (
    OPTIONS,
    CommitKeywords,
    FileKeywords,
    Option,
    PerCommitOptions,
    ReadKeywords,
    ReadRules,
)
from odvs.names import check_ref_name, quoted, suggestion, table_name
from odvs.schema.dtypes import parse_dtype
from odvs.sources.csv.dialect import NO_QUOTE
from odvs.sources.inference.dates import check_date_format
from odvs.sources.inference.numbers import DECIMAL_MARKS
from odvs.sources.options import ReadOptions
from odvs.storage.metadata.commit_metadata import DatasetConfig

# Lines and notes are found in a sample, which is held in memory.
_MAX_SKIPPED = 100_000
_Line = Annotated[int, Field(ge=1, le=_MAX_SKIPPED)] | Literal[""]
# What is remembered of these is not what was given: a step first finds their columns in the
# source, and the job loads the contract.
_RESOLVED_LATER = ("key", "newest_by", "partition_columns", "sort_columns", "contract")
_MARK_NAMES = {mark: name for name, mark in DECIMAL_MARKS.items()}


def _mark(text: str) -> str:
    """Check a quote or escape option: one punctuation mark, or the word for no quoting."""
    if text.lower() not in ("", NO_QUOTE, *string.punctuation):
        raise ValueError(f"it is one punctuation mark, or {NO_QUOTE}")
    return text.lower()


def _decimal_mark(text: str) -> str:
    """Check a decimal mark, given as itself or by its name, and return the mark."""
    if text and text not in (*DECIMAL_MARKS, *_MARK_NAMES):
        raise ValueError('it is "." or ","')
    return DECIMAL_MARKS.get(text, text)


def _date_format(text: str) -> str:
    """Check a date format, and return it. The empty text clears the remembered one."""
    if text:
        check_date_format(text)
    return text


def _column_format(text: str) -> str:
    """Check one column's format: a date format, or a decimal mark, which is returned by name."""
    return (
        _MARK_NAMES.get(text, text)
        if text in (*DECIMAL_MARKS, *_MARK_NAMES)
        else _date_format(text)
    )


def _column_type(text: str) -> str:
    """Check that a `--types` entry names exactly one type, or is empty to clear it."""
    if text and parse_dtype(text).read_as is None:
        raise ValueError(
            f"{text} is not one type. Use one such as string, long, double, boolean, date, "
            "timestamp or decimal(10, 2)"
        )
    return text


class CommitOptions(CommitKeywords, total=False):
    """The keyword arguments of `Dataset.commit`. Those written here have no flag or box."""

    run_id: str | None
    run_job: str | None
    window: Scope | None
    series: Series | None


class IngestOptions(CommitOptions, ReadKeywords, FileKeywords, total=False):
    """The keyword arguments of `Dataset.ingest`. Those written here have no flag or box."""

    only_files: Sequence[str] | None


def _as_given(rule: Option) -> Any:
    """Make the pydantic field with which a request gives a remembered option.

    A number's field also takes the empty text, which clears it.
    """
    annotation = rule.annotation | Literal[""] if rule.kind is int else rule.annotation
    return annotation | None, None


_GivenRules = create_model(
    "_GivenRules", **{name: _as_given(rule) for name, rule in OPTIONS.items() if rule.remembered}
)


class IngestRequest(_GivenRules, PerCommitOptions):
    """The checked options of one ingest or commit. It has a field for every keyword.

    A remembered option is None unless it was given, and an empty value clears it. `Job.rules` has
    the values in force.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    dataset: str
    # The orchestrator's run that makes the commit. With its job, it is the parent in OpenLineage.
    run_id: str | None = None
    run_job: str | None = None
    window: InstanceOf[Window] | InstanceOf[Slice] | None = None
    series: InstanceOf[Series] | None = None
    only_files: tuple[str, ...] | None = None

    # These rules need another check than that of their stored type.
    quote: Annotated[str, AfterValidator(_mark)] | None = None
    escape: Annotated[str, AfterValidator(_mark)] | None = None
    header_row: _Line | None = None
    first_row: _Line | None = None
    footer_rows: Annotated[int, Field(ge=0, le=_MAX_SKIPPED)] | Literal[""] | None = None
    sheet: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    decimal: Annotated[str, AfterValidator(_decimal_mark)] | None = None
    date_format: Annotated[str, AfterValidator(_date_format)] | None = None
    types: dict[str, Annotated[str, AfterValidator(_column_type)]] | None = None
    formats: dict[str, Annotated[str, AfterValidator(_column_format)]] | None = None
    contract: Any = None

    # Code asks whether these rules were given, so type checkers must see them.
    header: bool | None = None
    key: tuple[str, ...] | None = None
    newest_by: str | None = None
    delete_when: str | None = None
    partition_columns: tuple[str, ...] | None = None
    sort_columns: tuple[str, ...] | None = None
    transform: bool | None = None
    trim_text: bool | None = None

    @field_validator(
        "only_files", *(n for n, o in OPTIONS.items() if o.kind is list), mode="before"
    )
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        """Take a lone string for one item, and not for a sequence of letters."""
        return (given,) if isinstance(given, str) else given

    @field_validator("committed_at", mode="before")
    @classmethod
    def _as_time(cls, given: object) -> datetime:
        return parse_commit_time(given)

    @field_validator("header_row")
    @classmethod
    def _with_a_header(cls, line: int | str | None, info: ValidationInfo) -> int | str | None:
        """Refuse a header line for a source that is said to have no header."""
        if line and info.data.get("header") is False:
            raise ValueError("there is no header. Name the line of the first row with --first-row")
        return line

    @property
    def may_shrink(self) -> bool:
        """Whether the commit may empty or halve the dataset."""
        return self.allow_shrink or self.allow_large_change

    @property
    def partial(self) -> bool:
        """Whether rows of the head stay beside those delivered, as for an increment or window."""
        return self.incremental or self.window is not None

    def applied_to(self, remembered: DatasetConfig) -> DatasetConfig:
        """Replace the remembered rules with those given. A mapping adds to the remembered one."""
        # A mark or format for the whole file overrules what earlier files settled.
        formats = {
            column: text
            for column, text in remembered.formats.items()
            if not (self.decimal if text in DECIMAL_MARKS else self.date_format)
        }
        rules: dict[str, Any] = {"formats": formats}
        # Switching the transforms on or off ends a remembered rule that says the opposite.
        if self.transform is not None and self.transform != remembered.trim_text:
            rules["trim_text"] = None
        for name, option in OPTIONS.items():
            given = getattr(self, name)
            if given is None or not option.remembered or name in _RESOLVED_LATER:
                continue
            if option.kind is dict and given:
                given = rules.get(name, getattr(remembered, name)) | given
            rules[name] = option.default if given == "" else given
        if self.header_row or self.header is False:
            rules |= {"header": self.header is not False, "header_row": self.header_row or None}
        return remembered.model_copy(update=rules)

    def read_options(self, rules: DatasetConfig) -> ReadOptions:
        """Make the readers' options from the rules in force, marking those only remembered."""
        values = {field.name: getattr(rules, field.name) for field in fields(ReadRules)}
        remembered = frozenset(
            name
            for name, value in values.items()
            if getattr(self, name) is None and value != OPTIONS[name].default
        )
        return ReadOptions(
            source_type=self.source_type, cleaning=rules.transform, remembered=remembered, **values
        )


def is_spark(engine: str | None) -> bool:
    """Tell whether the engine is Spark, and refuse one that is unknown or not installed."""
    if engine not in (None, "local", "spark"):
        raise InputError(f"There is no engine {quoted(engine)}.", "It is local or spark.")
    if engine == "spark":
        extras.SPARK.require()
    return engine == "spark"


def refuse_unknown(options: Mapping[str, Any], allowed: type) -> None:
    """Refuse a keyword that the TypedDict `allowed` does not have."""
    known = list(allowed.__annotations__)
    if unknown := [name for name in options if name not in known]:
        raise InputError(
            f"There is no option {unknown[0]} here.",
            f"{suggestion(unknown[0], known)}The options are {', '.join(known)}.",
        )


def make_request(dataset: str, options: Mapping[str, Any], allowed: type) -> IngestRequest:
    """Check the keywords of an ingest or a commit. Raises InputError for the first mistake."""
    refuse_unknown(options, allowed)
    try:
        request = IngestRequest(
            dataset=dataset, **{k: v for k, v in options.items() if v is not None}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"The {problem['loc'][0]} is not valid: {problem['msg']}.") from error
    table_name(dataset)
    check_ref_name(request.branch, "branch")
    if request.version is not None:
        check_ref_name(request.version, "version")
    if request.delete_when:
        try:
            columns_absent(request.delete_when, [])
        except InputError as error:
            raise InputError(
                f"--delete-when {quoted(request.delete_when)} is not one SQL condition on a row.",
                "Write one such as: op = 'D'",
            ) from error
    if request.series is not None and (request.version is None or request.window is not None):
        raise InputError("A delivery of a series has a version and no window.")
    return request
