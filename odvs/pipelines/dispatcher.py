"""What a daemon does with pipelines: find the runs that are due and ready, and carry them out."""

from collections.abc import Collection
from datetime import UTC, datetime

from odvs.backend import Backend
from odvs.errors import InputError, StorageError, storage_errors
from odvs.pipelines.inputs import input_has_changed, resolve_inputs
from odvs.pipelines.results import PipelineRun
from odvs.pipelines.run import fail_run, is_running, make_run_due, run_now, run_queued, wiring_of
from odvs.pipelines.save import PENDING_STATES, as_pipeline
from odvs.registry.database import exists
from odvs.registry.pipelines import PipelineRows, Row, pipeline_rows, read_pipelines
from odvs.sql.query import FixedInput
from odvs.versions.timeline import Timeline


class Dispatcher:
    """Finds the runs that are due and ready, and carries them out.

    Its whole state is in the registry, so any process may make one at any time.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend, self._settings = backend, backend.settings

    @storage_errors()
    def tick(self, now: datetime | None = None) -> list[PipelineRun]:
        """Create the runs that are due by `now`, and queue those whose inputs exist.

        Returns all the runs that have not ended.
        """
        now = (now or datetime.now(UTC)).astimezone(UTC)
        if not exists(self._settings):
            return []
        for row in read_pipelines(self._settings):
            self._advance(row["key"], now)
        with pipeline_rows(self._settings) as rows:
            return [PipelineRun(**row) for row in rows.runs([*PENDING_STATES, "running"])]

    @storage_errors()
    def execute(self, run_id: str, dagster_run_id: str) -> PipelineRun | None:
        """Carry out a queued run within a Dagster run.

        Returns None if it is no longer wanted, or must wait again. A failure is recorded, and then
        raised.
        """
        return run_queued(self._backend, run_id, dagster_run_id)

    @storage_errors()
    def execute_now(self, pipeline: str, dagster_run_id: str) -> PipelineRun:
        """Run a pipeline at once, within a Dagster run that no queued run asked for."""
        return run_now(self._backend, pipeline, None, dagster_run_id)

    @storage_errors()
    def fail(self, run_id: str, reason: str) -> None:
        """Mark a run as failed after its process has died. One that has ended stays as it is."""
        with pipeline_rows(self._settings) as rows:
            fail_run(rows, run_id, reason)

    def _advance(self, key: str, now: datetime) -> None:
        """Create a pipeline's run if its schedule or a change calls for one; queue it if ready."""
        with pipeline_rows(self._settings) as rows:
            if (row := next(iter(rows.pipelines(key=key)), None)) is None:
                return
            pipeline, busy = as_pipeline(row), is_running(rows, key)
            rows.change(key, checked_at=now)
            definition = None if pipeline.paused else pipeline.definition
            schedule = definition.schedule if definition else None
            if schedule and (due := schedule.last_due(row["scheduled_until"], now)):
                make_run_due(rows, row, "schedule", due)
                rows.change(key, scheduled_until=due)
            pending = next(iter(rows.runs(PENDING_STATES, pipeline=key)), None)
            last = _last_run(rows, key)
        watches = definition and definition.on_change and not pending and not busy
        if not (watches or (pending and pending["state"] == "waiting")):
            return
        # The inputs are resolved without the registry's lock, since the Iceberg catalog may be
        # slow.
        inputs: list[Row] = []
        missing: list[str] = []
        error, is_stale = None, False
        try:
            wiring = wiring_of(pipeline)
            due = (pending["due_at"] if pending else now).astimezone(wiring.definition.zone)
            fixed, missing = resolve_inputs(self._backend, wiring.needs, due)
            inputs = [found.record.to_dict() for found in fixed.values()]
            if not (pending or missing):
                is_stale = _is_stale(self._backend, last, pipeline.revision, fixed.values())
        except (StorageError, OSError) as trouble:
            missing = [f"the storage ({str(trouble).splitlines()[0]})"]
        # Whatever is wrong with one pipeline must not hold up the others.
        except Exception as mistake:
            error = str(mistake) if isinstance(mistake, InputError) else repr(mistake)
        with pipeline_rows(self._settings) as rows:
            current = next(iter(rows.pipelines(key=key)), None)
            if current is None or any(current[f] != row[f] for f in ("revision", "paused")):
                return
            if pending is None and not (is_stale and _last_run(rows, key) == last):
                return
            run = pending["id"] if pending else make_run_due(rows, row, "change", now)
            if error:
                fail_run(rows, run, error)
            elif missing or busy:
                rows.change_run(run, ["waiting"], waiting_for=missing or ["the run before it"])
            else:
                rows.change_run(run, ["waiting"], state="queued", waiting_for=[], inputs=inputs)


def _last_run(rows: PipelineRows, key: str) -> PipelineRun | None:
    """Find the last run that started. A failed one counts, or every tick would repeat it."""
    found = rows.runs(["running", "succeeded", "failed"], 1, pipeline=key)
    return PipelineRun(**found[0]) if found else None


def _is_stale(
    backend: Backend, last: PipelineRun | None, revision: int, inputs: Collection[FixedInput]
) -> bool:
    """Tell whether the pipeline or one of its inputs has changed since its last run."""
    if last is None or last.revision != revision:
        return True
    return [read.window for read in last.inputs] != [i.record.window for i in inputs] or any(
        input_has_changed(
            Timeline(backend, i.snapshot.table), read.snapshot_id, i.snapshot.id, i.window
        )
        for read, i in zip(last.inputs, inputs, strict=True)
    )
