"""Running a pipeline's steps, locally or on Spark, over inputs that are fixed to snapshots.

Nothing here commits.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from odvs import extras
from odvs.backend import Backend
from odvs.columnar.rows import Rows
from odvs.errors import InputError, MissingExtraError, OdvsError, StorageError
from odvs.names import counted, listed, quoted
from odvs.pipelines.applications import Application, Context, Engine, find_application
from odvs.pipelines.definition import Definition, Reading, Step, validation_problems
from odvs.pipelines.wiring import WiredStep, Wiring
from odvs.settings import Settings
from odvs.sources.arrow.read import read_result
from odvs.sources.manifest import SourceRows
from odvs.sql.query import FixedInput, Origins, run_select, trace_origins
from odvs.versions.read import as_table
from odvs.versions.window_reads import spark_rows_in_window, time_column


@dataclass(frozen=True)
class ApplicationCall:
    """A step's application with its parameters filled in, and the engine that will run it."""

    application: Application
    engine: Engine
    package: str

    @classmethod
    def of(cls, definition: Definition, step: Step) -> "ApplicationCall":
        """Load a step's application, and check the step's engine, inputs and parameters for it."""
        info, kind = find_application(step.application)
        usual = definition.engine if definition.engine in kind.engines else kind.engines[0]
        if (engine := step.engine or usual) not in kind.engines:
            raise InputError(f"{info.name} does not run on the {engine} engine.")
        if len(step.inputs) != len(kind.inputs):
            wanted = f"{counted(len(kind.inputs), 'input')} ({listed(kind.inputs)})"
            raise InputError(f"{info.name} takes {wanted}, and is given {len(step.inputs)}.")
        try:
            return cls(kind.model_validate(step.parameters), engine, info.package)
        except ValidationError as error:
            raise InputError(
                "\n".join(validation_problems(error, "parameters")),
                f"The parameters of {info.name} are {listed(kind.model_fields) or 'none'}.",
            ) from None


@dataclass(frozen=True)
class StepResult:
    """The rows that a step made, and the dataset columns that each of their columns comes from.

    `result` is a `SourceRows`, or a Spark DataFrame.
    """

    result: Any
    origins: Origins


class StepRunner:
    """Runs a pipeline's steps over fixed inputs, each once and only when it is needed."""

    def __init__(
        self, backend: Backend, wiring: Wiring, inputs: Mapping[Reading, FixedInput], due: datetime
    ) -> None:
        self._settings, self._wiring, self._inputs = backend.settings, wiring, inputs
        self._due = due.astimezone(wiring.definition.zone)
        self._workspace = backend.workspace()
        self._made: dict[str, StepResult] = {}
        self._limits: dict[str, int] = {}
        self.calls: dict[str, ApplicationCall] = {}

    def result(self, name: str) -> StepResult:
        """Return a step's result, after running it and the steps that it reads, once each."""
        for needed in self._wiring.leading_to([name]):
            if needed not in self._made:
                wired = self._wiring.steps[needed]
                with _step_errors(wired.step):
                    self.calls[needed] = call = ApplicationCall.of(
                        self._wiring.definition, wired.step
                    )
                    self._made[needed] = self._run(wired, call)
        return self._made[name]

    def local_result(self, name: str) -> SourceRows:
        """Return a step's rows, and bring them into this process if they are on Spark."""
        if isinstance(result := self.result(name).result, SourceRows):
            return result
        from odvs.engines.spark.frames import stream_to_driver

        with _step_errors(self._wiring.steps[name].step):
            frame = result.limit(self._limits[name]) if name in self._limits else result
            return read_result(stream_to_driver(frame), self._workspace)

    def first_rows(self, name: str, count: int) -> SourceRows:
        """Run a step, and stop after `count` rows where its engine can.

        The result may be cut short, so no later step may be run after this.
        """
        self._limits[name] = count
        return self.local_result(name)

    def _run(self, wired: WiredStep, call: ApplicationCall) -> StepResult:
        """Run one step on its engine, and trace its result's columns back to datasets."""
        from odvs.sql.analysis import column_origins

        application, statement, sources = call.application, wired.statement, wired.sources
        if statement is None:
            given = (wired.sources[name] for name in wired.step.inputs)
            sources = dict(zip(application.inputs, given, strict=True))
        is_local = call.engine == "local"
        if not is_local:
            extras.SPARK.require()
        fetch = self._local_input if is_local else self._spark_input
        tables: dict[str, Any] = {name: fetch(source) for name, source in sources.items()}
        run = self._run_local if is_local else self._run_on_spark
        result: Any = run(wired, application, tables)
        names = list(result.headers if is_local else result.columns)
        columns = {name: list(t.names if is_local else t.columns) for name, t in tables.items()}
        if statement:
            nearest = column_origins(statement.for_lineage(), columns, names)
        else:
            nearest = application.origins(columns, names)
        behind = {
            name: self._inputs[s].origins if isinstance(s, Reading) else self._made[s].origins
            for name, s in sources.items()
        }
        return StepResult(result, trace_origins(nearest, behind))

    def _run_local(
        self, wired: WiredStep, application: Application, tables: Mapping[str, Any]
    ) -> SourceRows:
        """Run a step's query in DuckDB, or call its application with Arrow tables."""
        if statement := wired.statement:
            due = {"due": self._due.replace(tzinfo=None)} if statement.has_parameters else {}
            limit = self._limits.get(wired.step.name.lower())
            return run_select(statement.sql, tables, due, self._settings, self._workspace, limit)
        whole = {name: as_table(rows) for name, rows in tables.items()}
        return read_result(application.run(whole, Context(self._due, "local")), self._workspace)

    def _run_on_spark(
        self, wired: WiredStep, application: Application, tables: Mapping[str, Any]
    ) -> Any:
        """Run a step's query on Spark, or call its application with DataFrames."""
        from pyspark.sql import DataFrame

        from odvs.engines.spark import sandbox
        from odvs.engines.spark.session import spark_session

        if wired.statement:
            # The session is in UTC, so this reads as the same wall clock as on the local engine.
            due = {"due": self._due.replace(tzinfo=UTC)}
            return sandbox.run_query(self._settings, wired.statement.sql, tables, due)
        result = application.run(tables, Context(self._due, "spark", spark_session(self._settings)))
        if not isinstance(result, DataFrame):
            raise InputError(f"It returned a {type(result).__name__}, not a Spark DataFrame.")
        return result

    def _local_input(self, source: str | Reading) -> Rows:
        """Return a dataset input or an earlier step's result as rows in this process."""
        if isinstance(source, Reading):
            return self._inputs[source].rows(self._workspace)
        read = self.local_result(source)
        if twice := [name for name in read.headers if read.headers.count(name) > 1]:
            raise InputError(f"{quoted(source)} has two columns called {quoted(twice[0])}.")
        return read.rows.rename(read.headers)

    def _spark_input(self, source: str | Reading) -> Any:
        """Return a dataset input or an earlier step's result as a Spark DataFrame."""
        if isinstance(source, Reading):
            return read_on_spark(self._settings, self._inputs[source])
        if isinstance(result := self._made[source].result, SourceRows):
            return _send_to_spark(self._settings, as_table(self._local_input(source)))
        return result


@contextmanager
def _step_errors(step: Step) -> Iterator[None]:
    """Turn any error in the block into an ODVS error that names the step.

    An application may raise anything, or call sys.exit.
    """
    lead = f"Step {quoted(step.name)} failed:"
    try:
        yield
    except MissingExtraError:
        raise
    except (StorageError, InputError) as error:
        kind = StorageError if isinstance(error, StorageError) else InputError
        raise kind(f"{lead} {error.cause}", error.remedy) from error
    except (Exception, SystemExit) as error:
        raise OdvsError(
            f"{lead} {step.application} raised {type(error).__name__}: {error}",
            "Check the step's parameters and inputs. ODVS_LOG_LEVEL=DEBUG shows the traceback.",
        ) from error


def read_on_spark(settings: Settings, fixed: FixedInput) -> Any:
    """Read an input's snapshot, or its rows within the window, as a Spark DataFrame."""
    has_times = fixed.window and time_column(fixed.snapshot, fixed.window.column)
    return spark_rows_in_window(settings, fixed.snapshot, fixed.window if has_times else None)


def _send_to_spark(settings: Settings, table: pa.Table) -> Any:
    """Make a Spark DataFrame of a table in canonical types."""
    from pyspark.sql.pandas.types import from_arrow_schema

    from odvs.engines.spark.frames import for_spark, spark_type, with_marks
    from odvs.engines.spark.session import spark_session

    schema = pa.schema([(field.name, spark_type(field.type)) for field in table.schema])
    blocks = (list(map(for_spark, block.columns)) for block in table.to_batches())
    plain = pa.Table.from_batches([pa.record_batch(block, schema) for block in blocks], schema)
    # Left to itself, Spark takes times without a zone for instants.
    has_naive = any(pa.types.is_timestamp(kind) and not kind.tz for kind in schema.types)
    types = from_arrow_schema(schema, prefer_timestamp_ntz=True) if has_naive else None
    return with_marks(spark_session(settings).createDataFrame(plain, types), table.schema.types)
