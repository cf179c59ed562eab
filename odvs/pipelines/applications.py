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
_ENTRY_POINT_GROUP = "odvs.applications"


@dataclass(frozen=True)
class Context:
    """What an application is told about the run that calls it.

    Use `due`, the time of the run, in place of the clock: a rebuild gets the same value. `spark` is
    the Spark session, if the step runs on Spark.
    """

    due: datetime
    engine: Engine
    spark: Any = None


class Application(BaseModel):
    """The base class of the code that a pipeline's step calls.

    Subclass it and write `run`. The subclass's fields are the step's parameters, and its docstring
    is the description that users see. A package offers it through the entry point group
    `odvs.applications`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    # The application's own names for its input tables, in the order of the step's `inputs`.
    inputs: ClassVar[tuple[str, ...]] = ("rows",)
    engines: ClassVar[tuple[Engine, ...]] = ("local",)

    def run(self, tables: Mapping[str, Any], context: Context) -> Any:
        """Compute the step's result from its input tables, keyed by the names in `inputs`.

        On the local engine they are Arrow tables, and the result may be any frame that `commit`
        takes. On Spark, the tables and the result are DataFrames.
        """
        raise NotImplementedError

    def origins(self, columns: Mapping[str, Sequence[str]], result: Sequence[str]) -> Origins:
        """Map each column of the result to the `(input, column)` pairs that it comes from.

        `columns` has the column names of each input, and `result` those of the result. By default
        no lineage is recorded.
        """
        return {}


class ExecuteSQL(Application):
    """Runs one SELECT over datasets and the results of earlier steps."""

    inputs: ClassVar[tuple[str, ...]] = ()
    engines: ClassVar[tuple[Engine, ...]] = ("local", "spark")

    sql: str = Field(
        min_length=1,
        description="In DuckDB's SQL, or Spark's on Spark. $due (:due on Spark) is the run's time.",
    )


SQL_APPLICATION = "ExecuteSQL"


class ApplicationInfo(Result):
    """The description of an application that a pipeline's steps can call.

    `parameters` is the JSON schema of its parameters, and `inputs` names the tables that it takes.
    If it cannot be used, `error` says why.
    """

    name: str
    package: str
    description: str = ""
    engines: list[Engine] = Field(default_factory=list)
    inputs: list[str] = Field(default_factory=list)
    parameters: dict[str, Any] = Field(default_factory=dict)
    error: str | None = None


def list_applications() -> list[ApplicationInfo]:
    """Describe the built-in application, and then those of installed packages by name."""
    built_in = _describe(SQL_APPLICATION, f"odvs {version('odvs')}", ExecuteSQL)
    points = sorted(entry_points(group=_ENTRY_POINT_GROUP), key=lambda point: point.name)
    return [built_in, *(_load_entry_point(point, points)[0] for point in points)]


def find_application(name: str) -> tuple[ApplicationInfo, type[Application]]:
    """Load the application of this name, and return its description and class.

    No other application's package is imported.
    """
    if name == SQL_APPLICATION:
        return _describe(SQL_APPLICATION, f"odvs {version('odvs')}", ExecuteSQL), ExecuteSQL
    points = list(entry_points(group=_ENTRY_POINT_GROUP))
    if (point := next((point for point in points if point.name == name), None)) is None:
        names = [SQL_APPLICATION, *sorted({point.name for point in points})]
        raise NotFoundError(
            f"There is no application {quoted(name)}.",
            f"{suggestion(name, names)}Those installed are {listed(names)}.",
        )
    info, found = _load_entry_point(point, points)
    if found is None:
        raise InputError(
            f"The application {quoted(name)} of {info.package} cannot be used: {info.error}",
            "Repair or remove that package.",
        )
    return info, found


def _load_entry_point(
    point: EntryPoint, points: list[EntryPoint]
) -> tuple[ApplicationInfo, type[Application] | None]:
    """Import an application.

    If it cannot be used, the class is None and the description says why.
    """
    package = f"{point.dist.name} {point.dist.version}" if point.dist else point.module
    if point.name == SQL_APPLICATION or sum(other.name == point.name for other in points) > 1:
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
    """Describe an application from its class: its docstring, engines, inputs and parameters."""
    return ApplicationInfo(
        name=name,
        package=package,
        description=inspect.cleandoc(kind.__doc__ or ""),
        engines=list(kind.engines),
        inputs=list(kind.inputs),
        parameters=kind.model_json_schema(),
    )
