"""What is said about one dataset, in a YAML file or in Python."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    WithJsonSchema,
    field_validator,
    model_validator,
)

import odvs
from odvs.ingest_options import Codec, FileKeywords, ReadKeywords
from odvs.io.cron import Cron
from odvs.orchestration import Input, Query, UserCode, table_name
from odvs_assets.declarations.errors import DeclarationError, FieldError, describe, in_one_line
from odvs_assets.declarations.options import CommitFields
from odvs_assets.declarations.parts import Delivery, InputRows, Windows, also_written_as
from odvs_assets.declarations.patterns import check_pattern
from odvs_assets.declarations.user_code import check_reference, load_user_code

_PARTS: dict[str, type[BaseModel]] = {
    "partitions": Windows,
    "inputs": InputRows,
    "deliveries": Delivery,
}
_OWNER = re.compile(r"team:[A-Za-z0-9_]+|[\w.%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", re.ASCII)
DAGSTER_TAG = re.compile(r"[\w.-]{1,63}(=[\w.-]{0,63})?", re.ASCII)
# The options that apply to files alone, and so not to a query.
_OF_FILES = {*ReadKeywords.__annotations__, *FileKeywords.__annotations__}
# `package.module:name`, or in Python the object itself.
_Code = Annotated[Any, WithJsonSchema({"type": "string"})]
_CODE_FIELDS = ("python_transform", "pandera_schema")


class Declaration(CommitFields):
    """A dataset as a Dagster asset: where its rows come from, and how they are ingested.

    The fields are those of the YAML files. Paths are relative to the working folder.
    """

    model_config = ConfigDict(extra="forbid")

    name: str
    description: str | None = None
    owners: list[str] = Field(default_factory=list)
    tags: list[str] | None = None
    source: str | None = None
    deliveries: list[Delivery] | None = Field(default=None, min_length=1)
    inputs: dict[str, InputRows] = Field(
        default_factory=dict, json_schema_extra=also_written_as(list[str] | str)
    )
    sql: str | None = None
    external: bool = False
    # None is one partition for each delivery, or none at all for a query over whole datasets.
    partitions: Windows | None = Field(
        default=None, json_schema_extra=also_written_as(Literal["delivery"])
    )
    schedule: str | None = None
    sensor: bool = True
    settle_seconds: float = Field(default=5, ge=0, le=3600)
    compression: Codec | None = None
    engine: Literal["local", "spark"] | None = None
    python_transform: _Code = None
    pandera_schema: _Code = None

    _file: Path | None = PrivateAttr(default=None)
    _folder: Path = PrivateAttr(default_factory=Path.cwd)
    _mistakes: tuple[str, ...] = PrivateAttr(default=())
    _name_is_guessed: bool = PrivateAttr(default=False)

    def __init__(self, /, **fields: Any) -> None:
        given = {n: os.fspath(v) if isinstance(v, os.PathLike) else v for n, v in fields.items()}
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise DeclarationError(describe(error, {"": Declaration, **_PARTS})) from None

    @classmethod
    def from_file(cls, path: Path, fields: Any) -> Self:
        """Validate a YAML file's parsed fields. Paths in them are relative to the file's folder."""
        if not isinstance(fields, Mapping):
            raise DeclarationError([f"{path}: it must be a mapping with name and source"])
        try:
            declaration = cls(**fields)
        except DeclarationError as error:
            raise DeclarationError([f"{path}: {line}" for line in error.mistakes]) from None
        declaration._file, declaration._folder = path, path.parent
        return declaration

    @classmethod
    def faulty(
        cls, name: str, windows: Windows | None, mistakes: Sequence[str], guessed: bool = False
    ) -> "Declaration":
        """Make a stand-in for a declaration with mistakes.

        The dataset stays, and each run of it fails. `guessed` is for a file that does not say which
        dataset it declares.
        """
        declaration = cls.model_construct(name=name, partitions=windows)
        declaration._mistakes, declaration._name_is_guessed = tuple(mistakes), guessed
        return declaration

    @property
    def mistakes(self) -> tuple[str, ...]:
        """The mistakes of the declaration that this one stands in for. A valid one has none."""
        return self._mistakes

    @property
    def name_is_guessed(self) -> bool:
        """Whether this stands in for a faulty file that does not say which dataset it declares."""
        return self._name_is_guessed

    @property
    def is_implied(self) -> bool:
        """Whether the dataset is external, and no file declares it."""
        return self.external and self._file is None

    @property
    def table(self) -> str:
        """The dataset's stored name."""
        return table_name(self.name)

    @property
    def origin(self) -> str:
        """The declaration's file, or its name if it was made in Python, for messages."""
        return str(self._file or f'Declaration "{self.name}"')

    @property
    def folder(self) -> Path:
        """The folder that the declaration's paths are relative to."""
        return self._folder

    @cached_property
    def user_code(self) -> UserCode:
        """The transform and the pandera schema, imported when they are first asked for.

        Raises FieldError if one cannot be imported or used.
        """
        return load_user_code(self.python_transform, self.pandera_schema)

    def options(self, delivery: Delivery | None = None) -> dict[str, Any]:
        """Collect the declared keywords of `Dataset.ingest`. A delivery's own override them."""
        names = {*CommitFields.model_fields, "description", "tags"}
        options = self.model_dump(include=names, exclude_unset=True)
        options |= delivery.model_dump(include=names, exclude_unset=True) if delivery else {}
        if contract := options.get("contract"):
            options["contract"] = os.path.normpath(self.folder / Path(contract).expanduser())
        return options

    @field_validator("name")
    @classmethod
    def _usable(cls, name: str) -> str:
        """Refuse a name that no dataset can have."""
        try:
            table_name(name)
        except odvs.InputError as error:
            raise ValueError(error.cause) from None
        return name

    _names_code = field_validator(*_CODE_FIELDS)(check_reference)

    @field_validator(
        *("owners", "tags", "key", "partition_columns", "sort_columns", "null_values"),
        mode="before",
        json_schema_input_type=list[str] | str | dict[str, str] | None,
    )
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        """Take a single text as a list of one, and a mapping as a list of `name=value`."""
        if isinstance(given, Mapping):
            return [f"{name}={value}" for name, value in given.items()]
        return [given] if isinstance(given, str) else given

    @field_validator("owners")
    @classmethod
    def _addresses(cls, owners: list[str]) -> list[str]:
        """Refuse an owner that is neither an email address nor `team:NAME`."""
        if odd := [owner for owner in owners if not _OWNER.fullmatch(owner)]:
            raise ValueError(f'"{odd[0]}" is neither an email address nor team:NAME')
        return owners

    @field_validator("inputs", mode="before")
    @classmethod
    def _by_stored_name(cls, given: Any) -> Any:
        """Turn one input, or a list or mapping of them, into a mapping by stored name."""
        given = [given] if isinstance(given, str) else given
        if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
            given = {name: {} for name in given}
        if not isinstance(given, Mapping):
            raise ValueError("give a list of datasets, or a mapping from each to its rows")
        return {table_name(cls._usable(str(name))): rows for name, rows in given.items()}

    @field_validator("partitions", mode="before")
    @classmethod
    def _by_delivery(cls, given: Any) -> Any:
        """Read `partitions: delivery` as None, and refuse any other word."""
        if isinstance(given, str) and given != "delivery":
            raise ValueError("give delivery, or a mapping with type, column and start")
        return None if given == "delivery" else given

    @field_validator("schedule")
    @classmethod
    def _cron(cls, schedule: str | None) -> str | None:
        """Refuse a schedule that is no cron expression."""
        try:
            if schedule is not None:
                Cron(schedule)
        except ValueError as error:
            raise ValueError(f"it is no cron expression: {error}") from None
        return schedule

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        """Refuse fields that do not go together."""
        check_coherence(self)
        return self


def mistakes_of(declarations: Iterable[Declaration]) -> list[str]:
    """List each mistake once, although several datasets may fail for it."""
    return list(dict.fromkeys(line for own in declarations for line in own.mistakes))


def check_coherence(declaration: "Declaration") -> None:
    """Raise FieldError if a declaration's fields contradict each other, or give it no rows."""
    d = declaration
    origins = [name for name in ("source", "deliveries", "sql", "external") if getattr(d, name)]
    if d.inputs and not d.sql:
        raise FieldError("sql", "a dataset with inputs needs a query")
    if not origins:
        raise FieldError("source", "give source, deliveries, inputs with sql, or external: true")
    if len(origins) > 1:
        raise FieldError(origins[1], f"it cannot stand beside {origins[0]}")
    if d.source:
        check_pattern(d.source, d.partitions)
    if d.deliveries:
        versions = [delivery.version for delivery in d.deliveries]
        if twice := [version for version in versions if versions.count(version) > 1]:
            raise FieldError("deliveries", f'version "{twice[0]}" is listed twice')
        if d.partitions:
            raise FieldError("partitions", "listed deliveries are the partitions")
    if d.sql:
        _check_derived(d, d.sql)
    for field in (name for name in _CODE_FIELDS if getattr(d, name) is not None):
        if d.external:
            raise FieldError(field, "an external dataset is committed without it")
        if any(part.engine == "spark" for part in (d, *(d.deliveries or ()))):
            raise FieldError(field, "it takes all rows as one frame, so it needs engine: local")
    if d.external and d.schedule:
        raise FieldError("schedule", "an external dataset has nothing to run")
    if d.partitions and d.incremental and d.keep_duplicates:
        raise FieldError("keep_duplicates", "with incremental, a window's repeat would add rows")


def _check_derived(d: "Declaration", sql: str) -> None:
    """Raise FieldError if the query of a derived dataset, or an option beside it, is wrong."""
    if not d.inputs:
        raise FieldError("inputs", "a query needs the datasets that it reads")
    if unused := sorted(d.model_fields_set & _OF_FILES):
        raise FieldError(unused[0], "it is about reading files, and this dataset has a query")
    if d.incremental and not d.key:
        raise FieldError("incremental", "without a key, each run of a query would add its rows")
    names = ("window_start", "window_end") if d.partitions else ()
    query = Query(sql, {name: Input(name) for name in d.inputs}, dict.fromkeys(names, datetime.min))
    try:
        query.check()
    except odvs.InputError as error:
        raise FieldError("sql", in_one_line(error)) from None
