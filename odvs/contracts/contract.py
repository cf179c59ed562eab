"""A dataset's contract, and reading one from JSON or YAML."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from odvs.errors import InputError
from odvs.names import quoted, suggestion
from odvs.schema.dtypes import parse_dtype
from odvs.sources.locations.local import local_path


def _as_text(value: object) -> object:
    """Turn a contract's number, boolean or other scalar into text. Null stays null."""
    if isinstance(value, bool):
        return str(value).lower()
    return value if value is None or isinstance(value, list | dict) else str(value)


# Values stay text until the column's type is known, so that `008` and `NO` mean what they say.
Text = Annotated[str, BeforeValidator(_as_text)]
Severity = Annotated[
    Literal["error", "warning"],
    BeforeValidator(lambda given: given.strip().lower() if isinstance(given, str) else given),
]
Share = Annotated[float, Field(ge=0, le=1)]


def anchored(pattern: str) -> str:
    """Anchor a regular expression so that it must match the whole value.

    One that starts with ^ is left to say for itself where it ends.
    """
    # Without the group, `a|b` would match `xb`.
    return f"^(?:{pattern}){'' if pattern.startswith('^') else '$'}"


class _Strict(BaseModel):
    """A frozen model that refuses unknown fields."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ColumnContract(_Strict):
    """The rules of a contract about one column: its type, and the values that it may hold."""

    name: Text
    dtype: Text | None = None
    nullable: bool = True
    required: bool = True
    allowed_values: list[Text | None] | None = None
    min_value: Text | None = None
    max_value: Text | None = None
    regex_pattern: Text | None = None
    max_null_fraction: Share | None = None
    unique: bool = False
    max_drift: Share | None = None
    severity: Severity = "error"

    @field_validator("dtype")
    @classmethod
    def _known_dtype(cls, dtype: str | None) -> str | None:
        if dtype is not None:
            parse_dtype(dtype)
        return dtype

    @field_validator("regex_pattern")
    @classmethod
    def _valid_pattern(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            try:
                for spelling in (pattern, anchored(pattern)):
                    pc.match_substring_regex(pa.array([""]), spelling)
            except pa.ArrowInvalid as error:
                raise ValueError(f"{error} (patterns are in RE2 syntax)") from error
        return pattern


class ChangeContract(_Strict):
    """The rules of a contract about the share of rows that one commit may remove or change."""

    max_removed_fraction: Share | None = None
    max_changed_fraction: Share | None = None
    severity: Severity = "error"


class Contract(_Strict):
    """The rules about columns and values that every commit of a dataset must satisfy."""

    allow_extra_columns: bool = True
    min_rows: int = Field(default=0, ge=0)
    changes: list[ChangeContract] = []
    columns: list[ColumnContract] = []

    @field_validator("changes", mode="before")
    @classmethod
    def _one_or_more(cls, changes: object) -> object:
        """Accept a single entry without a list around it."""
        return [changes] if isinstance(changes, Mapping) else changes

    def to_record(self) -> dict[str, Any] | None:
        """Return the contract as JSON to store, or None if it has no rules.

        Defaults are left out, so that two spellings of one contract are equal.
        """
        return self.model_dump(mode="json", exclude_defaults=True) or None


def load_contract(given: str | os.PathLike[str] | Mapping[str, Any]) -> Contract:
    """Read a contract from a JSON or YAML file, or from a mapping.

    Raises InputError with every mistake in it.
    """
    name = "The contract" if isinstance(given, Mapping) else os.fspath(given)
    content = given if isinstance(given, Mapping) else _read(local_path(given))
    if not isinstance(content, Mapping):
        raise InputError(f"{name} is not a contract.", "It must be a mapping with `columns`.")
    try:
        return Contract.model_validate(content)
    except ValidationError as error:
        problems = "\n".join(f"  {_describe(problem)}" for problem in error.errors())
        raise InputError(f"{name} is not valid:\n{problems}") from error


def _describe(problem: Any) -> str:
    """Write one of pydantic's errors as a line that names the contract's field."""
    *within, last = problem["loc"]
    path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"]).lstrip(".")
    if problem["type"] != "extra_forbidden":
        return f"{path}: {problem['msg'].removeprefix('Value error, ')}"
    if not within and last in ChangeContract.model_fields.keys() - {"severity"}:
        return f"{path}: it belongs under changes, as in changes: {{{last}: 0.05}}."
    parts: dict[str, type[_Strict]] = {"changes": ChangeContract, "columns": ColumnContract}
    fields = (parts[within[0]] if within else Contract).model_fields
    return f"{path}: unknown field. {suggestion(last, fields)}The fields are {', '.join(fields)}."


def _read(path: Path) -> object:
    """Parse a contract's file. As in YAML, a number in JSON keeps its spelling."""
    from odvs.io.yaml import YamlError, parse_yaml, pasting_hint, read_text

    lead = f"The contract {path} cannot be read:"
    try:
        text = read_text(path)
        if path.suffix.lower() != ".json":
            return parse_yaml(text)
        return json.loads(text, parse_float=str, parse_int=str, object_pairs_hook=_mapping)
    except YamlError as error:
        raise InputError(f"{lead} {error.cause}", error.remedy) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{lead} {error}", pasting_hint(text)) from error


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object from its pairs, and refuse a key that is given twice."""
    keys = [key for key, _ in pairs]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"{quoted(twice[0])} is given twice")
    return dict(pairs)
