"""The definition of a pipeline: its models, and how it is read from YAML, JSON or Python.

docs/reference/pipelines.md describes the fields.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from odvs.contracts.contract import load_contract
from odvs.errors import InputError
from odvs.io.cron import Cron
from odvs.io.yaml import YamlError, parse_yaml, read_text
from odvs.names import table_name
from odvs.pipelines.applications import SQL_APPLICATION, Engine

# Format 2 added `allow_large_change`.
FORMAT = 2


def _valid_name(name: str) -> str:
    """Strip the spaces around a name, and refuse one that is empty, unprintable or too long."""
    if not name.strip() or not name.isprintable():
        raise ValueError("it is empty or holds a control character")
    try:
        table_name(name)
    except InputError:
        raise ValueError("it is too long") from None
    return name.strip()


Name = Annotated[str, AfterValidator(_valid_name)]
Names = Annotated[
    list[Name], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class _DefinitionPart(BaseModel):
    """The base of a definition's models, which are frozen and refuse unknown fields."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )


class Reading(_DefinitionPart):
    """The rows of a dataset that a pipeline reads: a revision, or one partition of it.

    The text `DATASET` or `DATASET@REVISION` may be given in its place.
    """

    dataset: Name
    revision: Name | None = Field(default=None, description="A version, a branch, 1.x, ...")
    partition: Name | None = Field(
        default=None, description="A delivery, 2024-03, 2024-03-01, previous_day, ..."
    )
    column: Name | None = Field(default=None, description="The partition's dates or times.")

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        dataset, _, revision = given.rpartition("@")
        return {"dataset": dataset, "revision": revision} if dataset else {"dataset": given}

    @property
    def table(self) -> str:
        """The dataset's stored name."""
        return table_name(self.dataset)

    def __str__(self) -> str:
        return self.table + (f"@{self.revision}" if self.revision else "")


class Step(_DefinitionPart):
    """One step of a pipeline: a call of an application, which by default runs a SQL query.

    `inputs` names datasets, entries of `reads` or earlier steps. A SQL step has none, since its
    query names its own tables.
    """

    name: Name
    application: str = SQL_APPLICATION
    parameters: dict[str, JsonValue] = {}
    inputs: Names = []
    engine: Engine | None = None


class Output(_DefinitionPart):
    """A dataset that a pipeline publishes, with the options of its commits.

    Its rows are the result of `step`, by default the last. The dataset's name may be given in place
    of the whole object.
    """

    dataset: Name
    step: Name | None = None
    description: str | None = None
    tags: Names | None = None
    key: Names | None = None
    contract: dict[str, JsonValue] | None = None
    partition_columns: Names | None = None
    sort_columns: Names | None = None
    allow_breaking: bool = False
    allow_large_change: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"dataset": given} if isinstance(given, str) else given

    @field_validator("contract")
    @classmethod
    def _valid_contract(cls, contract: dict[str, JsonValue] | None) -> dict[str, JsonValue] | None:
        try:
            load_contract(contract or {})
        except InputError as error:
            raise ValueError(" ".join(error.cause.split())) from None
        return contract

    @property
    def table(self) -> str:
        """The dataset's stored name."""
        return table_name(self.dataset)


class Schedule(_DefinitionPart):
    """The times at which a pipeline runs: a cron expression, a time zone and an optional start.

    A `start` without a zone is in `timezone`. The cron expression may be given in place of the
    whole object.
    """

    cron: str
    start: datetime | None = None
    timezone: str = "UTC"

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"cron": given} if isinstance(given, str) else given

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, cron: str) -> str:
        Cron(cron)
        return cron

    @field_validator("start", mode="before")
    @classmethod
    def _refuse_numeric_start(cls, start: Any) -> Any:
        # pydantic would take 2030 for seconds since 1970, and the pipeline would be due at once.
        if isinstance(start, int | float | str) and re.fullmatch(r"[-+\d][\d.]*", str(start)):
            raise ValueError("it is no date or time, as 2030-01-01 and 2030-01-01T06:00 are")
        return start

    @field_validator("start")
    @classmethod
    def _start_in_range(cls, start: datetime | None) -> datetime | None:
        if start and not 1970 <= start.year <= 2999:
            raise ValueError("its year must be from 1970 to 2999")
        return start

    @field_validator("timezone")
    @classmethod
    def _valid_timezone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("it is no time zone, as Europe/Paris is") from None
        return name

    def next_due(self, after: datetime) -> datetime | None:
        """Find the first scheduled time that is later than `after`, and not before the start."""
        since = max(after, self.before_start or after)
        return Cron(self.cron).after(since, ZoneInfo(self.timezone))

    def last_due(self, after: datetime, now: datetime) -> datetime | None:
        """Find the latest scheduled time that is later than `after` and not later than `now`.

        Returns None if there is none since the start.
        """
        due = Cron(self.cron).at_or_before(now, ZoneInfo(self.timezone))
        return due if due and due > max(after, self.before_start or after) else None

    @property
    def before_start(self) -> datetime | None:
        """The instant just before `start`, in UTC, so that the start itself can be due."""
        if self.start is None:
            return None
        start = self.start.replace(tzinfo=self.start.tzinfo or ZoneInfo(self.timezone))
        return start.astimezone(UTC) - timedelta(microseconds=1)


class Definition(_DefinitionPart):
    """A pipeline as you write it: what it reads, its steps, what it publishes and when it runs.

    `reads` gives names to revisions and partitions, for the steps to use. `requires` lists datasets
    that a run waits for, which need not exist yet.
    """

    format: Literal[1, 2] = 1
    name: Name
    description: str | None = None
    engine: Engine = "local"
    reads: dict[Name, Reading] = {}
    requires: list[Reading] = []
    steps: list[Step] = Field(min_length=1, max_length=100)
    publishes: list[Output] = []
    schedule: Schedule | None = None
    on_change: bool = Field(default=False, description="Run whenever what it reads has changed.")

    @field_validator("requires", "publishes", mode="before")
    @classmethod
    def _as_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | dict) else given

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """Refuse repeated names of steps, tables or outputs, and an output of an unknown step."""
        steps = [step.name.lower() for step in self.steps]
        tables = [*map(str.lower, self.reads), *steps]
        if twice := [name for name in tables if tables.count(name) > 1]:
            raise ValueError(f'"{twice[0]}" names more than one step or table in reads')
        published = [output.table for output in self.publishes]
        if twice := [name for name in published if published.count(name) > 1]:
            raise ValueError(f'publishes: "{twice[0]}" is listed twice')
        for output in self.publishes:
            if output.step and output.step.lower() not in steps:
                raise ValueError(f'publishes: there is no step "{output.step}"')
        return self

    @property
    def key(self) -> str:
        """The name under which the pipeline is stored."""
        return table_name(self.name)

    @property
    def zone(self) -> ZoneInfo:
        """The time zone of the schedule, or UTC if there is no schedule."""
        return ZoneInfo(self.schedule.timezone if self.schedule else "UTC")

    def step_of(self, output: Output) -> str:
        """Return the name, in lower case, of the step whose result an output publishes."""
        return (output.step or self.steps[-1].name).lower()

    def to_dict(self) -> dict[str, Any]:
        """Return the definition as it is stored: its format, and what differs from defaults.

        The format is the oldest that can say it, so that saving it again makes no new revision.
        """
        fields = self.model_dump(mode="json", exclude_defaults=True, exclude={"format"})
        is_new = any(output.allow_large_change for output in self.publishes)
        return {"format": 2 if is_new else 1} | fields


# A definition, its fields, or the path of its YAML file. Text is never taken for a path.
DefinitionInput = Definition | Mapping[str, Any] | os.PathLike[str]


class DefinitionError(InputError):
    """A pipeline's definition is not valid.

    `problems` lists each mistake, after the name of the field that holds it.
    """

    def __init__(self, problems: Sequence[str]) -> None:
        listing = "\n".join(f"  {problem}".replace("\n", "\n    ") for problem in problems)
        super().__init__(f"The pipeline is not valid:\n{listing}")
        self.problems = list(problems)
        self.args = (self.problems,)


def as_definition(given: DefinitionInput) -> tuple[Definition, int | None]:
    """Turn a mapping or a YAML file into a validated definition.

    Also returns the `revision` that it says it was edited from, if any.
    """
    if isinstance(given, Definition):
        return given, None
    fields = _read_yaml_file(Path(given)) if isinstance(given, os.PathLike) else given
    if not isinstance(fields, Mapping):
        raise DefinitionError(["It must be a mapping with name, steps and publishes."])
    fields = {name: value for name, value in fields.items() if value is not None}
    if (revision := fields.pop("revision", None)) is not None and type(revision) is not int:
        raise DefinitionError(["revision: it must be a whole number"])
    if (number := fields.get("format", FORMAT)) not in range(1, FORMAT + 1):
        raise DefinitionError([f"format: it is {number}; this release reads 1 to {FORMAT}."])
    try:
        definition = Definition.model_validate(fields)
        json.dumps(
            definition.model_dump(), allow_nan=False, ensure_ascii=False, default=str
        ).encode()
    except ValidationError as error:
        raise DefinitionError(validation_problems(error)) from None
    except ValueError:
        raise DefinitionError(["It holds a number or text that JSON cannot store."]) from None
    return definition, revision


def validation_problems(error: ValidationError, within: str = "") -> list[str]:
    """Turn a pydantic error into lines of `field: message`, with `within` before each field."""
    problems = []
    for problem in error.errors():
        place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        message = "unknown field" if problem["type"] == "extra_forbidden" else message
        field = f"{within}{place}".lstrip(".")
        problems.append(f"{field}: {message}" if field else message)
    return problems


def read_yaml(text: str) -> Any:
    """Parse a definition's YAML. Version `1.10` stays text, and so does the word `no`."""
    try:
        return parse_yaml(text)
    except YamlError as error:
        raise DefinitionError([f"It cannot be read as YAML: {error}"]) from None


def _read_yaml_file(path: Path) -> Any:
    """Read and parse a definition's YAML file."""
    try:
        text = read_text(path.expanduser())
    except YamlError as error:
        raise InputError(f"{path} cannot be read: {error.cause}", error.remedy) from error
    try:
        return parse_yaml(text)
    except YamlError as error:
        raise DefinitionError([f"{path} cannot be read as YAML: {error}"]) from None
