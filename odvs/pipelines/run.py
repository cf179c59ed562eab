"""Requesting, starting and recording the runs of saved pipelines, and reporting their status.

A pipeline has one run under way at a time.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from odvs.backend import Backend
from odvs.errors import (
    InputError,
    NotFoundError,
    OdvsError,
    RejectedError,
    StorageError,
    storage_errors,
)
from odvs.names import quoted
from odvs.pipelines.build import publish_outputs
from odvs.pipelines.check import check
from odvs.pipelines.definition import DefinitionError
from odvs.pipelines.inputs import resolve_inputs
from odvs.pipelines.results import Pipeline, PipelineRun, Status, Trigger
from odvs.pipelines.save import PENDING_STATES, as_pipeline, get_pipeline, require_pipeline_row
from odvs.pipelines.wiring import Wiring
from odvs.registry.pipelines import PipelineRows, Row, pipeline_rows, read_pipelines

_HEARTBEAT_SECONDS = 15
_HEARTBEAT_TIMEOUT = timedelta(minutes=2)
_FINISHED_STATES = ("succeeded", "failed")


def wiring_of(pipeline: Pipeline) -> Wiring:
    """Work out a saved pipeline's data flow. Raises DefinitionError if it cannot be read."""
    if pipeline.definition is None:
        raise DefinitionError([pipeline.problem or ""])
    return Wiring(pipeline.definition)


def request_run(backend: Backend, name: str, due: datetime | None) -> PipelineRun:
    """Record a run for the daemon to start once the pipeline's inputs exist."""
    pipeline = get_pipeline(backend, name)
    wiring = wiring_of(pipeline)
    due = _due_time(wiring, due)
    _, missing = resolve_inputs(backend, wiring.needs, due.astimezone(wiring.definition.zone))
    with pipeline_rows(backend.settings) as rows:
        run = make_run_due(rows, require_pipeline_row(rows.pipelines(), name), "request", due)
        rows.change_run(run, ["waiting"], waiting_for=missing)
        return PipelineRun(**rows.runs(id=run)[0])


def make_run_due(
    rows: PipelineRows, pipeline: dict[str, Any], trigger: Trigger, due: datetime
) -> str:
    """Add a waiting run for the time `due`, and return its id.

    If the pipeline has a run that has not started, that one takes the new time instead, since a run
    replaces all rows.
    """
    values = {"revision": pipeline["revision"], "trigger": trigger, "due_at": due}
    for pending in rows.runs(PENDING_STATES, pipeline=pipeline["key"]):
        rows.change_run(pending["id"], **values)
        return str(pending["id"])
    return str(rows.add_run(pipeline["key"], state="waiting", **values)["id"])


def run_now(
    backend: Backend,
    name: str,
    due: datetime | None,
    dagster_run_id: str | None = None,
    force: bool = False,
) -> PipelineRun:
    """Run a pipeline in this process, and return the finished run.

    It is refused if an input is missing or another run is under way. A failure is recorded, and
    then raised.
    """
    pipeline = get_pipeline(backend, name)
    wiring = wiring_of(pipeline)
    due = _due_time(wiring, due)
    if missing := resolve_inputs(backend, wiring.needs, due.astimezone(wiring.definition.zone))[1]:
        raise NotFoundError(
            f"The pipeline {quoted(pipeline.name)} waits for {', '.join(missing)}.",
            "Publish that first, or leave the run to the daemon with odvs pipeline run --queue.",
        )
    with pipeline_rows(backend.settings) as rows:
        pipeline = as_pipeline(require_pipeline_row(rows.pipelines(), name))
        if is_running(rows, pipeline.key):
            raise RejectedError(
                f"The pipeline {quoted(pipeline.name)} is running.",
                "Wait for it, or ask for a run after it with odvs pipeline run --queue.",
            )
        trigger = "dagster" if dagster_run_id else "direct"
        values = _start_values(pipeline, dagster_run_id)
        run = PipelineRun(**rows.add_run(pipeline.key, trigger=trigger, due_at=due, **values))
    return _execute_run(backend, pipeline, run, force)


def run_queued(backend: Backend, run_id: str, dagster_run_id: str) -> PipelineRun | None:
    """Carry out a queued run in this process, and return the finished run.

    Returns None if the run was cancelled or deleted, or if it cannot start yet, in which case a new
    waiting run takes its place. A run that has finished before is repeated as a new one.
    """
    ready = _is_ready(backend, run_id)
    with pipeline_rows(backend.settings) as rows:
        found = next(iter(rows.runs(["queued", *_FINISHED_STATES], id=run_id)), None)
        if found is None:
            return None
        pipeline = as_pipeline(row := rows.pipelines(key=found["pipeline"])[0])
        busy = is_running(rows, pipeline.key)
        if found["state"] in _FINISHED_STATES:
            # Dagster's run is being executed again, and must not undo the run of a later time.
            found["due_at"] = max(
                run["due_at"] for run in rows.runs(_FINISHED_STATES, pipeline=pipeline.key)
            )
        if found["state"] in _FINISHED_STATES and not busy:
            values = {"trigger": "dagster", "due_at": found["due_at"]}
            started = rows.add_run(
                pipeline.key, **values, **_start_values(pipeline, dagster_run_id)
            )
            run_id = started["id"]
        elif busy or not ready:
            rows.change_run(run_id, ["queued"], state="cancelled", ended_at=datetime.now(UTC))
            make_run_due(rows, row, found["trigger"], found["due_at"])
            return None
        else:
            rows.change_run(run_id, **_start_values(pipeline, dagster_run_id))
        run = PipelineRun(**rows.runs(id=run_id)[0])
    return _execute_run(backend, pipeline, run)


def statuses(backend: Backend, name: str | None, runs: int) -> list[Status]:
    """Report the status of the named pipeline, or of all, each with its last `runs` runs."""
    if runs < 0:
        raise InputError("The number of runs cannot be negative.")
    every = read_pipelines(backend.settings)
    chosen = every if name is None else [require_pipeline_row(every, name)]
    pipelines = [as_pipeline(row) for row in every]
    return [_status(backend, row, pipelines, runs) for row in chosen]


def is_running(rows: PipelineRows, key: str) -> bool:
    """Tell whether a pipeline has a run under way.

    A run whose heartbeat has stopped is marked as failed, and does not count.
    """
    for run in rows.runs(["running"], pipeline=key):
        if datetime.now(UTC) - run["alive_at"] < _HEARTBEAT_TIMEOUT:
            return True
        fail_run(rows, run["id"], "Its process has gone.")
    return False


def fail_run(rows: PipelineRows, run_id: str, error: str) -> None:
    """Mark a run as failed with this error, unless it has ended already."""
    ended = {"state": "failed", "error": _storable_text(error), "ended_at": datetime.now(UTC)}
    rows.change_run(run_id, [*PENDING_STATES, "running"], waiting_for=[], **ended)


def _is_ready(backend: Backend, run_id: str) -> bool:
    """Tell whether the inputs of a queued run still all exist.

    Since it was queued, its time may have moved, or its pipeline may have come to need more.
    """
    with pipeline_rows(backend.settings) as rows:
        found = [
            (rows.pipelines(key=run["pipeline"])[0], run["due_at"])
            for run in rows.runs(["queued"], id=run_id)
        ]
    for row, due in found:
        # An error counts as ready, because the run itself will meet and report it.
        with suppress(OdvsError, OSError):
            wiring = wiring_of(as_pipeline(row))
            return not resolve_inputs(
                backend, wiring.needs, due.astimezone(wiring.definition.zone)
            )[1]
    return True


def _execute_run(
    backend: Backend, pipeline: Pipeline, run: PipelineRun, force: bool = False
) -> PipelineRun:
    """Fix a started run's inputs, publish its outputs, and record each stage in the registry."""

    def record_progress(**values: Any) -> None:
        nonlocal run
        run = run.model_copy(update=values)
        lists = {name: value for name, value in run.to_dict().items() if isinstance(value, list)}
        with pipeline_rows(backend.settings) as rows:
            rows.change_run(run.id, **values | lists)

    try:
        with storage_errors(), _heartbeat(backend, run.id):
            wiring = wiring_of(pipeline)
            due = run.due_at.astimezone(wiring.definition.zone)
            inputs, missing = resolve_inputs(backend, wiring.needs, due)
            record_progress(inputs=[fixed.record for fixed in inputs.values()])
            if missing:
                raise NotFoundError(f"{', '.join(missing)} went missing as the run started.")
            made = publish_outputs(
                backend, wiring, inputs, run.revision, due, run.dagster_run_id, force
            )
            for output in made:
                record_progress(outputs=[*run.outputs, output])
    except BaseException as error:
        reason = f"The run was stopped by {type(error).__name__}."
        with suppress(StorageError):
            text = str(error) if isinstance(error, OdvsError) else reason
            record_progress(state="failed", error=_storable_text(text), ended_at=datetime.now(UTC))
        raise
    record_progress(state="succeeded", error=None, ended_at=datetime.now(UTC))
    return run


@contextmanager
def _heartbeat(backend: Backend, run_id: str) -> Iterator[None]:
    """Record every few seconds, while the block runs, that the run's process is alive."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(StorageError), pipeline_rows(backend.settings) as rows:
                rows.change_run(run_id, alive_at=datetime.now(UTC))

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _start_values(pipeline: Pipeline, dagster_run_id: str | None) -> dict[str, Any]:
    """Return the column values that mark a run as started now."""
    now = datetime.now(UTC)
    values = {"state": "running", "revision": pipeline.revision, "dagster_run_id": dagster_run_id}
    return values | {"started_at": now, "alive_at": now, "waiting_for": []}


def _due_time(wiring: Wiring, given: datetime | None) -> datetime:
    """Return a run's time in UTC, by default now. One without a zone is in the pipeline's."""
    if given is None:
        return datetime.now(UTC)
    if not 1 < given.year < 9999:
        raise InputError(f"A run cannot be due in the year {given.year}.")
    return given.replace(tzinfo=given.tzinfo or wiring.definition.zone).astimezone(UTC)


def _storable_text(text: str) -> str:
    """Escape the NULs and surrogates in an error's text, so that PostgreSQL can store it.

    An error may quote a cell, which can hold anything.
    """
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _status(backend: Backend, row: Row, every: list[Pipeline], count: int) -> Status:
    """Work out one pipeline's status from its runs and a fresh check of its definition."""
    pipeline, now = as_pipeline(row), datetime.now(UTC)
    with pipeline_rows(backend.settings) as rows:
        running = is_running(rows, pipeline.key)
        runs = [PipelineRun(**run) for run in rows.runs(pipeline=pipeline.key)]
    definition, problem, next_due = pipeline.definition, pipeline.problem, None
    missing: list[str] = []
    if definition:
        try:
            found = check(backend, definition, every)
            problem, missing = "\n".join(found.problems) or None, found.waiting_for
        except StorageError as error:
            problem = str(error)
        if (schedule := definition.schedule) and not pipeline.paused:
            # This time lies in the past until a daemon has made the run for it.
            until = row["scheduled_until"]
            next_due = schedule.last_due(until, now) or schedule.next_due(max(now, until))
    pending = next((run for run in runs if run.state in PENDING_STATES), None)
    last = next((run for run in runs if run.state in ("succeeded", "failed")), None)
    applies: dict[Any, object] = {
        "running": running,
        pending.state if pending else "waiting": pending,
        "paused": pipeline.paused,
        "broken": problem,
        "failed": last and last.state == "failed",
        "idle": True,
    }
    return Status(
        name=pipeline.name,
        key=pipeline.key,
        revision=pipeline.revision,
        state=next(state for state, true in applies.items() if true),
        paused=pipeline.paused,
        publishes=list(pipeline.upstream),
        waiting_for=pending.waiting_for if pending else missing,
        next_due=next_due,
        problem=problem,
        checked_at=row["checked_at"],
        runs=runs[:count],
    )
