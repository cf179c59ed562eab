"""What a user says about how a source is read."""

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
    ValidationInfo,
    field_validator,
)

from odvs.pipeline.dtypes import parse_dtype
from odvs.sources.csv_dialect import NO_QUOTE
from odvs.sources.date_formats import check_date_format
from odvs.sources.local_numbers import DECIMAL_MARKS
from odvs.sources.options import ReadOptions
from odvs.storage.read_rules import ReadRules
from odvs.storage.record import Rules

# A lone string is one name, not a sequence of letters.
Names = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]
# Lines and notes are found in a sample, which is held in memory.
_MOST_SKIPPED = 100_000
_Line = Annotated[int, Field(ge=1, le=_MOST_SKIPPED)] | Literal[""]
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
    footer_rows: Annotated[int, Field(ge=0, le=_MOST_SKIPPED)] | Literal[""] | None = None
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

    def read_options(self, rules: Rules) -> ReadOptions:
        names = [
            field.name for field in fields(ReadOptions) if field.name in ReadRules.model_fields
        ]
        remembered = {name for name in names if getattr(self, name) is None}
        return ReadOptions(
            source_type=self.source_type,
            cleaning=rules.transform,
            remembered=frozenset(n for n in remembered if getattr(rules, n) != getattr(Rules(), n)),
            **{name: getattr(rules, name) for name in names},
        )
