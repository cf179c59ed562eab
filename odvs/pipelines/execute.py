"""Running steps over fixed inputs. Nothing here commits."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from pydantic import ValidationError

from odvs.backend import Backend
from odvs.columnar.rows import Rows
from odvs.columnar.types import physical
from odvs.engines.local.query import one_select, run_query
from odvs.errors import InputError, OdvsError, StorageError
from odvs.names import counted, listed, quoted
from odvs.pipelines.applications import Application, Context, Engine, Origins, find_application
from odvs.pipelines.definition import Definition, Reading, Step, problems_of
from odvs.pipelines.inputs import Fixed
from odvs.pipelines.wiring import Wired, Wiring
from odvs.settings import Settings
from odvs.sources.arrow.read import read_result
from odvs.sources.manifest import Read
from odvs.sql.query import input_rows
from odvs.versions.read import as_table
from odvs.versions.windows import time_column


@dataclass(frozen=True)
class Call:
    """A step's application, with its parameters."""

    application: Application
    engine: Engine
    package: str

    @classmethod
    def of(cls, definition: Definition, step: Step) -> "Call":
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
                "\n".join(problems_of(error, "parameters")),
                f"The parameters of {info.name} are {listed(kind.model_fields) or 'none'}.",
            ) from None


@dataclass(frozen=True)
class Made:
    """A step's result: a `Read`, or a Spark DataFrame. `origins` name datasets."""

    result: Any
    columns: list[str]
    origins: Origins


class Execution:
    def __init__(
        self, backend: Backend, wiring: Wiring, inputs: Mapping[Reading, Fixed], due: datetime
    ) -> None:
        self._settings, self._wiring, self._inputs = backend.settings, wiring, inputs
        self._due = due.astimezone(wiring.definition.zone)
        self._workspace = backend.workspace()
        self._made: dict[str, Made] = {}
        self._limits: dict[str, int] = {}
        self.calls: dict[str, Call] = {}

    def result(self, name: str) -> Made:
        for needed in self._wiring.leading_to([name]):
            if needed not in self._made:
                wired = self._wiring.steps[needed]
                with failure_of(wired.step):
                    self.calls[needed] = call = Call.of(self._wiring.definition, wired.step)
                    self._made[needed] = self._run(wired, call)
        return self._made[name]

    def local_result(self, name: str) -> Read:
        if isinstance(result := self.result(name).result, Read):
            return result
        with failure_of(self._wiring.steps[name].step):
            return read_result(to_arrow(result, self._limits.get(name)), self._workspace)

    def first_rows(self, name: str, count: int) -> Read:
        """At least so many, if there are. No later step may be run after this."""
        self._limits[name] = count
        return self.local_result(name)

    def _run(self, wired: Wired, call: Call) -> Made:
        from odvs.sql.analysis import column_origins

        application, statement, local = call.application, wired.statement, call.engine == "local"
        sources = wired.sources
        if statement is None:
            given = (wired.sources[name] for name in wired.step.inputs)
            sources = dict(zip(application.inputs, given, strict=True))
        fetch = self._rows if local else self._spark_frame
        tables: dict[str, Any] = {name: fetch(source) for name, source in sources.items()}
        if statement:
            most = self._limits.get(wired.step.name.lower())
            result = self._query(statement.sql, tables, local, most)
        else:
            result = self._call(call, tables)
        names = list(result.headers if local else result.columns)
        columns = {name: list(t.names if local else t.columns) for name, t in tables.items()}
        if statement:
            nearest = column_origins(statement.for_lineage(), columns, names)
        else:
            nearest = application.origins(columns, names)
        origins = {
            name: sorted(
                {o for table, column in found for o in self._behind(sources[table], column)}
            )
            for name, found in nearest.items()
        }
        return Made(result, names, origins)

    def _query(self, sql: str, tables: Mapping[str, Any], local: bool, most: int | None) -> Any:
        from odvs.sql.analysis import in_lasting_order

        if not local:
            return query(self._settings, sql, tables, self._due)
        used = dict.fromkeys(one_select(sql).named_parameters, self._due.replace(tzinfo=None))
        limit = self._settings.memory_limit // 2
        with run_query(in_lasting_order(sql), tables, used, limit, self._workspace) as stream:
            return read_result(stream if most is None else _start(stream, most), self._workspace)

    def _call(self, call: Call, tables: Mapping[str, Any]) -> Any:
        if call.engine == "spark":
            context = Context(self._due, "spark", session(self._settings))
            return require_frame(call.application.run(tables, context))
        whole: dict[str, pa.Table] = {name: as_table(rows) for name, rows in tables.items()}
        return read_result(
            call.application.run(whole, Context(self._due, "local")), self._workspace
        )

    def _rows(self, source: str | Reading) -> Rows:
        if isinstance(source, Reading):
            fixed = self._inputs[source]
            return input_rows(fixed.snapshot, fixed.window, self._workspace)
        read = self.local_result(source)
        if twice := [name for name in read.headers if read.headers.count(name) > 1]:
            raise InputError(f"{quoted(source)} has two columns called {quoted(twice[0])}.")
        return read.rows.rename(read.headers)

    def _spark_frame(self, source: str | Reading) -> Any:
        if isinstance(source, Reading):
            return read(self._settings, self._inputs[source])
        if isinstance(result := self._made[source].result, Read):
            return from_arrow(self._settings, as_table(self._rows(source)))
        return result

    def _behind(self, source: str | Reading, column: str) -> list[tuple[str, str]]:
        if isinstance(source, Reading):
            return [(self._inputs[source].snapshot.table.name, column)]
        return self._made[source].origins.get(column, [])


def _start(stream: pa.RecordBatchReader, count: int) -> pa.Table:
    batches = []
    for batch in stream:
        batches.append(batch.slice(0, count))
        if (count := count - len(batch)) <= 0:
            break
    return pa.Table.from_batches(batches, stream.schema)


@contextmanager
def failure_of(step: Step) -> Iterator[None]:
    """An application may raise anything, or call sys.exit."""
    lead = f"Step {quoted(step.name)} failed:"
    try:
        yield
    except (StorageError, InputError) as error:
        kind = StorageError if isinstance(error, StorageError) else InputError
        raise kind(f"{lead} {error.cause}", error.remedy) from error
    except (Exception, SystemExit) as error:
        raise OdvsError(
            f"{lead} {step.application} raised {type(error).__name__}: {error}",
            "Check the step's parameters and inputs. ODVS_LOG_LEVEL=DEBUG shows the traceback.",
        ) from error


def session(settings: Settings) -> Any:
    from odvs.engines.spark.session import spark_session

    return spark_session(settings)


def check(sql: str, tables: Collection[str]) -> None:
    """It starts no JVM."""
    from odvs.engines.spark import confined

    confined.check_query(sql, tables)


def query(settings: Settings, sql: str, tables: Mapping[str, Any], due: datetime) -> Any:
    from odvs.engines.spark import confined

    # The session is in UTC, so this reads as the same wall clock as on the local engine.
    return confined.run_query(settings, sql, tables, {"due": due.replace(tzinfo=UTC)})


def read(settings: Settings, fixed: Fixed) -> Any:
    from pyspark.sql import functions

    from odvs.engines.spark.read import backquoted, read_snapshot

    frame = read_snapshot(settings, fixed.snapshot)
    if fixed.window is None or not (column := time_column(fixed.snapshot, fixed.window.column)):
        return frame
    times, bounds = frame[backquoted(column.name)], fixed.window.bounds(column.type)
    if physical(column.type) == pa.int64():
        start, end = (functions.lit(pa.scalar(edge, column.type).value) for edge in bounds)
    else:
        # As text, because Spark reads a datetime without a zone in that of this machine.
        kind = "timestamp" if getattr(column.type, "tz", None) else "timestamp_ntz"
        start, end = (functions.lit(edge.isoformat()).cast(kind) for edge in bounds)
        times = times.cast(kind)
    return frame.where((times >= start) & (times < end))


def from_arrow(settings: Settings, table: pa.Table) -> Any:
    """Of a table in canonical types."""
    from odvs.engines.spark.frames import for_spark, spark_type, with_marks

    schema = pa.schema([(field.name, spark_type(field.type)) for field in table.schema])
    blocks = (list(map(for_spark, block.columns)) for block in table.to_batches())
    plain = pa.Table.from_batches([pa.record_batch(block, schema) for block in blocks], schema)
    return with_marks(_frame_of(settings, plain), table.schema.types)


def _frame_of(settings: Settings, table: pa.Table) -> Any:
    naive = [f.name for f in table.schema if pa.types.is_timestamp(f.type) and not f.type.tz]
    if not naive:
        return session(settings).createDataFrame(table)
    from pyspark.sql.pandas.types import from_arrow_schema

    # Left to itself, Spark takes times without a zone for instants.
    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    return session(settings).createDataFrame(table, schema)


def to_arrow(frame: Any, limit: int | None = None) -> pa.RecordBatchReader:
    from odvs.engines.spark import frames

    return frames.streamed(frame if limit is None else frame.limit(limit))


def require_frame(result: Any) -> Any:
    from pyspark.sql import DataFrame

    if not isinstance(result, DataFrame):
        raise InputError(f"It returned a {type(result).__name__}, not a Spark DataFrame.")
    return result
