"""Applications, which a pipeline's steps call: how to write one, and how they are found."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import EntryPoint, entry_points, version
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from odvs.errors import InputError, NotFoundError
from odvs.names import listed, quoted, suggestion
from odvs.results import Result
from odvs.sql.query import Origins

Engine = Literal["local", "spark"]
GROUP = "odvs.applications"


@dataclass(frozen=True)
class Context:
    """`due` stands in for the clock: a rebuild gets the same. `spark` is the session, on Spark."""

    due: datetime
    engine: Engine
    spark: Any = None


class Application(BaseModel):
    """Its fields are the parameters, and its docstring is the description."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    # What it calls the tables that a step gives it, in the step's order.
    inputs: ClassVar[tuple[str, ...]] = ("rows",)
    engines: ClassVar[tuple[Engine, ...]] = ("local",)

    def run(self, tables: Mapping[str, Any], context: Context) -> Any:
        """From Arrow tables to any frame that `commit` takes. On Spark, DataFrames both ways."""
        raise NotImplementedError

    def origins(self, columns: Mapping[str, Sequence[str]], result: Sequence[str]) -> Origins:
        """The column lineage, from the columns of each input and of the result."""
        return {}


class ExecuteSQL(Application):
    """Runs one SELECT over datasets and the results of earlier steps."""

    inputs: ClassVar[tuple[str, ...]] = ()
    engines: ClassVar[tuple[Engine, ...]] = ("local", "spark")

    sql: str = Field(
        min_length=1,
        description="In DuckDB's SQL, or Spark's on Spark. $due (:due on Spark) is the run's time.",
    )


SQL = "ExecuteSQL"


class ApplicationInfo(Result):
    """`parameters` is a JSON schema. `error` says why a package's application cannot be used."""

    name: str
    package: str
    description: str = ""
    engines: list[Engine] = Field(default_factory=list)
    inputs: list[str] = Field(default_factory=list)
    parameters: dict[str, Any] = Field(default_factory=dict)
    error: str | None = None


def applications() -> list[ApplicationInfo]:
    built_in = _describe(SQL, f"odvs {version('odvs')}", ExecuteSQL)
    points = sorted(entry_points(group=GROUP), key=lambda point: point.name)
    return [built_in, *(_load(point, points)[0] for point in points)]


def find_application(name: str) -> tuple[ApplicationInfo, type[Application]]:
    """Imports no other application's package."""
    if name == SQL:
        return _describe(SQL, f"odvs {version('odvs')}", ExecuteSQL), ExecuteSQL
    points = list(entry_points(group=GROUP))
    if (point := next((point for point in points if point.name == name), None)) is None:
        names = [SQL, *sorted({point.name for point in points})]
        raise NotFoundError(
            f"There is no application {quoted(name)}.",
            f"{suggestion(name, names)}Those installed are {listed(names)}.",
        )
    info, found = _load(point, points)
    if found is None:
        raise InputError(
            f"The application {quoted(name)} of {info.package} cannot be used: {info.error}",
            "Repair or remove that package.",
        )
    return info, found


def _load(
    point: EntryPoint, points: list[EntryPoint]
) -> tuple[ApplicationInfo, type[Application] | None]:
    package = f"{point.dist.name} {point.dist.version}" if point.dist else point.module
    if point.name == SQL or sum(other.name == point.name for other in points) > 1:
        error = "Another package has an application of this name."
    else:
        try:
            found = point.load()
            if inspect.isclass(found) and issubclass(found, Application):
                return _describe(point.name, package, found), found
            error = f"{point.value} is no subclass of odvs.pipelines.Application."
        # A module may call sys.exit as it is imported.
        except (Exception, SystemExit) as failure:
            error = f"{type(failure).__name__}: {failure}"
    return ApplicationInfo(name=point.name, package=package, error=error), None


def _describe(name: str, package: str, kind: type[Application]) -> ApplicationInfo:
    return ApplicationInfo(
        name=name,
        package=package,
        description=inspect.cleandoc(kind.__doc__ or ""),
        engines=list(kind.engines),
        inputs=list(kind.inputs),
        parameters=kind.model_json_schema(),
    )
