"""One run of a saved pipeline, from its request to its end. A pipeline's runs take turns."""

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
from odvs.pipelines.build import publish
from odvs.pipelines.check import check
from odvs.pipelines.definition import DefinitionError
from odvs.pipelines.inputs import fix_inputs
from odvs.pipelines.results import Pipeline, PipelineRun, Status, Trigger
from odvs.pipelines.save import PENDING, as_pipeline, get, row_named
from odvs.pipelines.wiring import Wiring
from odvs.registry.pipelines import PipelineRows, Row, pipeline_rows, read_pipelines

_HEARTBEAT_SECONDS = 15
_SILENCE = timedelta(minutes=2)
_ENDED = ("succeeded", "failed")


def wiring_of(pipeline: Pipeline) -> Wiring:
    if pipeline.definition is None:
        raise DefinitionError([pipeline.problem or ""])
    return Wiring(pipeline.definition)


def request(backend: Backend, name: str, due: datetime | None) -> PipelineRun:
    pipeline = get(backend, name)
    wiring = wiring_of(pipeline)
    due = _due(wiring, due)
    _, missing = fix_inputs(backend, wiring.needs, due.astimezone(wiring.definition.zone))
    with pipeline_rows(backend.settings) as rows:
        run = fall_due(rows, row_named(rows.pipelines(), name), "request", due)
        rows.change_run(run, ["waiting"], waiting_for=missing)
        return PipelineRun(**rows.runs(id=run)[0])


def fall_due(rows: PipelineRows, pipeline: dict[str, Any], trigger: Trigger, due: datetime) -> str:
    """The run's id. One that has not started takes the new time, since a run replaces all rows."""
    facts = {"revision": pipeline["revision"], "trigger": trigger, "due_at": due}
    for pending in rows.runs(PENDING, pipeline=pipeline["key"]):
        rows.change_run(pending["id"], **facts)
        return str(pending["id"])
    return str(rows.add_run(pipeline["key"], state="waiting", **facts)["id"])


def run_here(
    backend: Backend,
    name: str,
    due: datetime | None,
    dagster_run_id: str | None = None,
    force: bool = False,
) -> PipelineRun:
    """It waits for nothing. A failure is recorded, then raised."""
    pipeline = get(backend, name)
    wiring = wiring_of(pipeline)
    due = _due(wiring, due)
    if missing := fix_inputs(backend, wiring.needs, due.astimezone(wiring.definition.zone))[1]:
        raise NotFoundError(
            f"The pipeline {quoted(pipeline.name)} waits for {', '.join(missing)}.",
            "Publish that first, or leave the run to the daemon with odvs pipeline run --queue.",
        )
    with pipeline_rows(backend.settings) as rows:
        pipeline = as_pipeline(row_named(rows.pipelines(), name))
        if is_at_work(rows, pipeline.key):
            raise RejectedError(
                f"The pipeline {quoted(pipeline.name)} is running.",
                "Wait for it, or ask for a run after it with odvs pipeline run --queue.",
            )
        trigger = "dagster" if dagster_run_id else "direct"
        facts = _starting(pipeline, dagster_run_id)
        run = PipelineRun(**rows.add_run(pipeline.key, trigger=trigger, due_at=due, **facts))
    return _work(backend, pipeline, run, force)


def run_queued(backend: Backend, run_id: str, dagster_run_id: str) -> PipelineRun | None:
    """None if it was cancelled or deleted. If its turn has passed, a new run takes its place."""
    ready = _is_ready(backend, run_id)
    with pipeline_rows(backend.settings) as rows:
        found = next(iter(rows.runs(["queued", *_ENDED], id=run_id)), None)
        if found is None:
            return None
        pipeline = as_pipeline(row := rows.pipelines(key=found["pipeline"])[0])
        busy = is_at_work(rows, pipeline.key)
        if found["state"] in _ENDED:
            # Dagster's run is being executed again, and must not undo the run of a later time.
            found["due_at"] = max(run["due_at"] for run in rows.runs(_ENDED, pipeline=pipeline.key))
        if found["state"] in _ENDED and not busy:
            facts = {"trigger": "dagster", "due_at": found["due_at"]}
            started = rows.add_run(pipeline.key, **facts, **_starting(pipeline, dagster_run_id))
            run_id = started["id"]
        elif busy or not ready:
            rows.change_run(run_id, ["queued"], state="cancelled", ended_at=datetime.now(UTC))
            fall_due(rows, row, found["trigger"], found["due_at"])
            return None
        else:
            rows.change_run(run_id, **_starting(pipeline, dagster_run_id))
        run = PipelineRun(**rows.runs(id=run_id)[0])
    return _work(backend, pipeline, run)


def _is_ready(backend: Backend, run_id: str) -> bool:
    """Since it was queued, its time may have moved, or its pipeline have come to need more."""
    with pipeline_rows(backend.settings) as rows:
        found = [
            (rows.pipelines(key=run["pipeline"])[0], run["due_at"])
            for run in rows.runs(["queued"], id=run_id)
        ]
    for row, due in found:
        # The run itself reports these.
        with suppress(OdvsError, OSError):
            wiring = wiring_of(as_pipeline(row))
            return not fix_inputs(backend, wiring.needs, due.astimezone(wiring.definition.zone))[1]
    return True


def is_at_work(rows: PipelineRows, key: str) -> bool:
    """It ends the runs whose process has fallen silent."""
    for run in rows.runs(["running"], pipeline=key):
        if datetime.now(UTC) - run["alive_at"] < _SILENCE:
            return True
        fail(rows, run["id"], "Its process has gone.")
    return False


def fail(rows: PipelineRows, run_id: str, error: str) -> None:
    ended = {"state": "failed", "error": _storable(error), "ended_at": datetime.now(UTC)}
    rows.change_run(run_id, [*PENDING, "running"], waiting_for=[], **ended)


def _work(
    backend: Backend, pipeline: Pipeline, run: PipelineRun, force: bool = False
) -> PipelineRun:
    def note(**facts: Any) -> None:
        nonlocal run
        run = run.model_copy(update=facts)
        lists = {name: value for name, value in run.to_dict().items() if isinstance(value, list)}
        with pipeline_rows(backend.settings) as rows:
            rows.change_run(run.id, **facts | lists)

    try:
        with storage_errors(), _heartbeat(backend, run.id):
            wiring = wiring_of(pipeline)
            due = run.due_at.astimezone(wiring.definition.zone)
            inputs, missing = fix_inputs(backend, wiring.needs, due)
            note(inputs=[fixed.record for fixed in inputs.values()])
            if missing:
                raise NotFoundError(f"{', '.join(missing)} went missing as the run started.")
            made = publish(backend, wiring, inputs, run.revision, due, run.dagster_run_id, force)
            for output in made:
                note(outputs=[*run.outputs, output])
    except BaseException as error:
        reason = f"The run was stopped by {type(error).__name__}."
        with suppress(StorageError):
            text = str(error) if isinstance(error, OdvsError) else reason
            note(state="failed", error=_storable(text), ended_at=datetime.now(UTC))
        raise
    note(state="succeeded", error=None, ended_at=datetime.now(UTC))
    return run


@contextmanager
def _heartbeat(backend: Backend, run_id: str) -> Iterator[None]:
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


def _starting(pipeline: Pipeline, dagster_run_id: str | None) -> dict[str, Any]:
    now = datetime.now(UTC)
    facts = {"state": "running", "revision": pipeline.revision, "dagster_run_id": dagster_run_id}
    return facts | {"started_at": now, "alive_at": now, "waiting_for": []}


def _due(wiring: Wiring, given: datetime | None) -> datetime:
    if given is None:
        return datetime.now(UTC)
    if not 1 < given.year < 9999:
        raise InputError(f"A run cannot be due in the year {given.year}.")
    return given.replace(tzinfo=given.tzinfo or wiring.definition.zone).astimezone(UTC)


def _storable(text: str) -> str:
    """An error may quote a cell, and PostgreSQL's text holds no NUL."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def statuses(backend: Backend, name: str | None, runs: int) -> list[Status]:
    if runs < 0:
        raise InputError("The number of runs cannot be negative.")
    every = read_pipelines(backend.settings)
    chosen = every if name is None else [row_named(every, name)]
    pipelines = [as_pipeline(row) for row in every]
    return [_status(backend, row, pipelines, runs) for row in chosen]


def _status(backend: Backend, row: Row, every: list[Pipeline], count: int) -> Status:
    pipeline, now = as_pipeline(row), datetime.now(UTC)
    with pipeline_rows(backend.settings) as rows:
        at_work = is_at_work(rows, pipeline.key)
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
            # In the past while no daemon has taken it up.
            until = row["scheduled_until"]
            next_due = schedule.last_due(until, now) or schedule.next_due(max(now, until))
    pending = next((run for run in runs if run.state in PENDING), None)
    last = next((run for run in runs if run.state in ("succeeded", "failed")), None)
    holds: dict[Any, object] = {
        "running": at_work,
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
        state=next(state for state, true in holds.items() if true),
        paused=pipeline.paused,
        publishes=list(pipeline.upstream),
        waiting_for=pending.waiting_for if pending else missing,
        next_due=next_due,
        problem=problem,
        checked_at=row["checked_at"],
        runs=runs[:count],
    )
