"""Finding the mistakes in a pipeline's definition, and its risks, before it is saved or run."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.rows import Rows
from odvs.columnar.types import type_name
from odvs.errors import InputError, RejectedError
from odvs.ingest.candidate import outline_of
from odvs.ingest.engine import ingest, transform
from odvs.ingest.job import Job
from odvs.names import quoted, require_column, suggestion
from odvs.pipelines.build import recipe_in
from odvs.pipelines.definition import Definition, DefinitionError, Output, Reading
from odvs.pipelines.execute import ApplicationCall
from odvs.pipelines.graph import DependencyGraph, Publisher, read_graph
from odvs.pipelines.inputs import resolve_inputs
from odvs.pipelines.results import Checked, Pipeline
from odvs.pipelines.wiring import WiredStep, Wiring
from odvs.provenance import SchemaChange
from odvs.schema.evolution import refuse_breaking, wider_type
from odvs.sql.query import FixedInput, run_select
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import MAIN
from odvs.versions.read import Version


def check(backend: Backend, definition: Definition, saved: Iterable[Pipeline]) -> Checked:
    """Check a definition against the store, the declarations and the other `saved` pipelines."""
    try:
        wiring = Wiring(definition)
    except DefinitionError as error:
        return Checked(valid=False, problems=error.problems)
    now = datetime.now(UTC)
    graph = read_graph(backend.settings.datasets, saved, without=definition.key)
    problems = _external_dataset_problems(backend, wiring) or _unknown_dataset_problems(
        backend, wiring, graph
    )
    fixed: dict[Reading, FixedInput] = {}
    missing: list[str] = []
    try:
        fixed, missing = resolve_inputs(backend, wiring.needs, now.astimezone(definition.zone))
    except InputError as error:
        problems.append(f"reads: {error}")
    in_steps, empty_results = _check_steps(backend, wiring, fixed)
    problems += in_steps
    problems += graph.conflicts(Publisher.of_pipeline(definition.name, wiring.upstream))
    if not definition.publishes:
        problems.append("publishes: name the dataset that it publishes.")
    return Checked(
        valid=not problems,
        problems=problems,
        warnings=_warnings(backend, wiring, empty_results),
        upstream=wiring.upstream,
        waiting_for=missing,
        next_due=definition.schedule.next_due(now) if definition.schedule else None,
    )


def step_problems(
    backend: Backend, wiring: Wiring, fixed: Mapping[Reading, FixedInput]
) -> list[str]:
    """List the mistakes in a pipeline's steps and in the column options of its outputs.

    SQL for the local engine is also checked against the columns of the inputs in `fixed`.
    """
    return _check_steps(backend, wiring, fixed)[0]


def columns_used(backend: Backend, wiring: Wiring) -> dict[str, list[str] | None]:
    """Find the columns that a pipeline's steps use of each revision that it reads.

    None stands for all columns, or for unknown ones.
    """
    now = datetime.now(wiring.definition.zone)
    whole = {r: r.model_copy(update={"partition": None, "column": None}) for r in wiring.needs}
    fixed, _ = resolve_inputs(backend, whole.values(), now)
    used: dict[str, set[str] | None] = {str(reading): set() for reading in wiring.needs}
    for wired in wiring.steps.values():
        readings = {name: s for name, s in wired.sources.items() if isinstance(s, Reading)}
        tables = {
            name: fixed[whole[r]].origins for name, r in readings.items() if whole[r] in fixed
        }
        named = wired.statement.columns_read(tables) if wired.statement else {}
        for name, reading in readings.items():
            if (own := named.get(name)) is None or (before := used[str(reading)]) is None:
                used[str(reading)] = None
            else:
                window = (reading.column or "").lower()
                before.update(own, (column for column in tables[name] if column.lower() == window))
    return {name: None if columns is None else sorted(columns) for name, columns in used.items()}


def _check_steps(
    backend: Backend, wiring: Wiring, fixed: Mapping[Reading, FixedInput]
) -> tuple[list[str], dict[str | Reading, Rows]]:
    """Check the steps and outputs, and return the problems and the columns that were found.

    The columns of each input, and of each step for which they are known, come as a table without
    rows.
    """
    definition, problems = wiring.definition, []
    empty_results: dict[str | Reading, Rows] = {
        reading: Rows.empty(Version(backend, found.snapshot, None).schema)
        for reading, found in fixed.items()
    }
    for name, wired in wiring.steps.items():
        try:
            engine = ApplicationCall.of(definition, wired.step).engine
            if (
                empty_result := _check_sql(backend, wired, engine == "local", empty_results)
            ) is not None:
                empty_results[name] = empty_result
        except InputError as error:
            problems.append(f"steps.{wired.step.name}: {error}")
        except Exception as error:
            if wired.statement:
                raise
            # An application's own validators may raise anything.
            problems.append(f"steps.{wired.step.name}: {type(error).__name__}: {error}")
    for output in definition.publishes:
        if (empty_result := empty_results.get(definition.step_of(output))) is not None:
            try:
                _check_layout(output, empty_result)
            except InputError as error:
                problems.append(f"publishes.{output.table}: {error}")
    return problems, empty_results


def _check_layout(output: Output, empty_result: Rows) -> None:
    """Refuse an output whose key, sort or partition columns are not in its step's result."""
    names = empty_result.names
    for use, columns in (("the key", output.key), ("sort_columns", output.sort_columns)):
        for column in columns or ():
            require_column(column, names, names, use)
    for text in output.partition_columns or ():
        PartitionColumn.parse(text, names, names)


def _check_sql(
    backend: Backend, wired: WiredStep, local: bool, empty_results: Mapping[str | Reading, Rows]
) -> Rows | None:
    """Check a step's SQL, and return its result without rows.

    Returns None for a step that is not local SQL, or whose inputs' columns are not known.
    """
    from odvs.sql.analysis import check_query

    if (statement := wired.statement) is None:
        return None
    statement.refuse_unrepeatable()
    if not local:
        from odvs.engines.spark import sandbox

        sandbox.check_query(statement.sql, list(wired.sources))
        return None
    check_query(statement.sql, wired.sources, ["due"])
    if not all(source in empty_results for source in wired.sources.values()):
        return None
    tables = {name: empty_results[source] for name, source in wired.sources.items()}
    due = {"due": datetime(2000, 1, 1)} if statement.has_parameters else {}
    # The query starts on the first line, so that DuckDB's messages number its lines rightly.
    no_rows = f"FROM ({statement.body}\n) LIMIT 0"
    read = run_select(no_rows, tables, due, backend.settings, backend.workspace())
    return read.rows.rename(read.headers)


def _external_dataset_problems(backend: Backend, wiring: Wiring) -> list[str]:
    """List a problem for each external dataset that the pipeline reads or publishes.

    A run would wait for such a dataset for ever, or fail.
    """
    fields = dict.fromkeys((reading.table for reading in wiring.needs), "reads")
    return [
        f"{field}: {quoted(table)} is an external dataset, whose rows ODVS does not hold. Use "
        "another name, or remove that entry with odvs registry delete."
        for table, field in (fields | dict.fromkeys(wiring.upstream, "publishes")).items()
        if backend.registry.constraints(table, None) is None
        and not (backend.catalog.exists() and backend.catalog.find(table))
    ]


def _unknown_dataset_problems(
    backend: Backend, wiring: Wiring, graph: DependencyGraph
) -> list[str]:
    """List a problem for each dataset read that does not exist and that nothing announces."""
    stored = backend.catalog.names() if backend.catalog.exists() else []
    required = (reading.table for reading in wiring.definition.requires)
    known = {*stored, *graph.datasets, *required, *wiring.upstream}
    return [
        f"reads: there is no dataset {quoted(reading.dataset)}. "
        + (
            "A step reads only the steps before it."
            if reading.dataset.lower() in wiring.steps
            else f"{suggestion(reading.table, known)}If it is yet to come, list it under requires."
        )
        for reading in wiring.readings()
        if reading.table not in known and not backend.catalog.find(reading.dataset)
    ]


def _warnings(
    backend: Backend, wiring: Wiring, empty_results: Mapping[str | Reading, Rows]
) -> list[str]:
    """Warn of unused steps and inputs, and of outputs that their datasets would refuse."""
    definition, readings = wiring.definition, wiring.readings()
    used = wiring.leading_to(map(definition.step_of, definition.publishes))
    warnings = [
        f"Nothing that is published comes from step {quoted(name)}, so it does not run."
        for name in wiring.steps
        if name not in used and used
    ]
    warnings += [
        f"No step reads {quoted(n)}." for n, r in definition.reads.items() if r not in readings
    ]
    for output in definition.publishes if backend.catalog.exists() else ():
        table = backend.catalog.find_stored(backend.catalog.stored_name(output.dataset))
        if table and (head := table.ref(MAIN)):
            if (empty_result := empty_results.get(definition.step_of(output))) is not None:
                warnings += _schema_warnings(backend, output, empty_result)
            if recipe_in(head):
                continue
            warnings.append(
                f"Dataset {quoted(output.dataset)} exists, and no pipeline made its head. A run "
                "drops its rows only with odvs pipeline run --force."
            )
    return warnings


def _schema_warnings(backend: Backend, output: Output, empty_result: Rows) -> list[str]:
    """Warn if the output's dataset would refuse a result with these columns."""
    options = output.model_dump(exclude={"dataset", "step"})
    try:
        job = Job(
            backend, output.dataset, pa.Table.from_batches([], empty_result.schema), options, True
        )
        stored = Rows.empty(arrow_schema(job.head.columns))
        batch = transform(job, ingest(job))
        outline_of(job, batch, stored, {})
        if not output.allow_breaking:
            refuse_breaking(_retyped_columns(job.head.columns, batch.rows.schema))
    except (InputError, RejectedError) as error:
        return [
            f"A run will fail to publish {quoted(output.dataset)}. {error.cause}\n"
            "Keep the dataset's columns. To change them, give it allow_breaking: true under "
            "publishes, and a new key if that changes too."
        ]
    return []


def _retyped_columns(stored: Sequence[Column], result: pa.Schema) -> list[SchemaChange]:
    """List the stored columns whose type the result would change, other than by widening.

    A trial commit cannot find them, because a result without rows fits any type.
    """
    fields = {field.name: field for field in result}
    return [
        SchemaChange(
            change="retyped",
            column=column.name,
            old=type_name(column.type),
            new=type_name(new.type),
        )
        for column in stored
        if column.has_type and (new := fields.get(column.name)) is not None
        if wider_type(column, new) is None
    ]
