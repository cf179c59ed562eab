"""Sending each event of a Dagster run once, from whichever process comes to it first."""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg

import odvs
from odvs.orchestration import lineage, lineage_run, timeline
from odvs_resources.dagster_private import EngineEventData

CANCELLED = "The Dagster run was cancelled."
_Type = dg.DagsterEventType
STEP_ENDS = {_Type.STEP_SUCCESS, _Type.STEP_FAILURE, _Type.STEP_SKIPPED}
STATE_OF_END = {
    _Type.RUN_SUCCESS: "COMPLETE",
    _Type.RUN_FAILURE: "FAIL",
    _Type.RUN_CANCELED: "ABORT",
}
_KEY = "odvs_lineage"
# Once the back end has let the run down. It gets the later events if it is quickly back.
_LESS_PATIENCE_SECONDS = 0.2
_TAGS = ("dagster/partition", "dagster/backfill", "dagster/parent_run_id")
_START, _END, _WARNING = "start of the run", "end of the run", "warning"
_WHY = {
    "COMPLETE": "The Dagster run did not include the commit op.",
    "FAIL": "The Dagster run failed or was killed.",
    "ABORT": CANCELLED,
}


def planned_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dict[str, set[str]]:
    """The steps that this run is to execute, each with those of them that it waits for."""
    if run.execution_plan_snapshot_id is None:
        return {}
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    planned, upstream = set(plan.step_keys_to_execute), plan.step_deps
    return {step: upstream.get(step, set()) & planned for step in planned}


def failed_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[str]:
    return _steps(instance, run, {_Type.STEP_FAILURE})


def state_by_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str | None:
    """None while some step has yet to run."""
    planned, ended = planned_steps(instance, run), _steps(instance, run, STEP_ENDS)
    doomed = failed_steps(instance, run)
    for step in TopologicalSorter(planned).static_order():
        if planned[step] & doomed:
            doomed.add(step)
    if not planned or planned.keys() - ended - doomed:
        return None
    return state_of_failure(instance, run) if doomed else "COMPLETE"


def state_of_failure(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """A step fails also when it is interrupted on request."""
    return "ABORT" if is_cancelled(instance, run) else "FAIL"


def is_cancelled(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    now = instance.get_run_by_id(run.run_id) or run
    return now.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


def _steps(
    instance: dg.DagsterInstance, run: dg.DagsterRun, kinds: set[dg.DagsterEventType]
) -> set[str]:
    return {entry.step_key for entry in instance.all_logs(run.run_id, kinds) if entry.step_key}


class Notes:
    """Run tags would not do: a re-execution inherits them, and two writers undo each other."""

    def __init__(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
        self._instance, self._run = instance, run

    def read(self) -> dict[str, dict[str, Any]]:
        """The first note on each subject."""
        found: dict[str, dict[str, Any]] = {}
        for entry in self._instance.all_logs(self._run.run_id, dg.DagsterEventType.ENGINE_EVENT):
            data = entry.get_dagster_event().event_specific_data
            if note := getattr(data, "metadata", {}).get(_KEY):
                found.setdefault(note.value["subject"], note.value)
        return found

    def claim(self, subject: str, **facts: Any) -> bool:
        """True for one caller alone: all may write their note, and the first in the log counts."""
        if subject in self.read():
            return False
        note = {"subject": subject, "writer": uuid.uuid4().hex, **facts}
        data = EngineEventData({_KEY: dg.MetadataValue.json(note)})
        self._instance.report_engine_event(f"OpenLineage: {subject}", self._run, data)
        return bool(self.read()[subject]["writer"] == note["writer"])

    def warn(self, message: str) -> None:
        """In the run's log and on standard error. After an op has ended, its own log is deaf."""
        run = self._run
        self._instance.handle_new_event(
            dg.EventLogEntry(
                None, logging.WARNING, message, run.run_id, time.time(), None, run.job_name
            )
        )
        logging.getLogger("odvs").warning("Warning: %s", message)


class Reporter:
    def __init__(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
        self.instance, self.run, self.notes = instance, run, Notes(instance, run)

    @contextmanager
    def sending(self) -> Iterator["Sending"]:
        """Its end waits a moment for the back end, and warns once for a dataset."""
        active = lineage.is_configured()
        warned = active and any(subject.startswith(_WARNING) for subject in self.notes.read())
        emitter = lineage.Emitter(_LESS_PATIENCE_SECONDS) if warned else lineage.Emitter()
        sending = Sending(self, emitter)
        try:
            yield sending
        finally:
            if trouble := emitter.close():
                for table in sorted(sending.tables) or ([] if warned else [""]):
                    if self.notes.claim(f"{_WARNING} {table}".strip()):
                        self.notes.warn(lineage.not_sent(trouble, table or None))


class Sending:
    def __init__(self, reporter: Reporter, emitter: lineage.Emitter) -> None:
        self._instance, self._run, self._notes = reporter.instance, reporter.run, reporter.notes
        self._emitter = emitter
        # Those whose events were given to the emitter.
        self.tables: set[str] = set()

    def start_run(self) -> None:
        if self._emitter.active and self._notes.claim(_START):
            self._of_run("START")

    def start_commit(
        self, store: odvs.Store, dataset: str, planned: lineage.RunProgress
    ) -> lineage.Run:
        """The run of this dataset's commit, which every op and every retry shares."""
        commit = lineage_run(store, dataset, self._emitter)
        own = {
            "run_id": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self._run.run_id}/{commit.table}")),
            "parent_run_id": self._run.run_id,
            "parent_job": self._run.job_name,
            # Without notes, this op does not know when the first one began.
            "started": commit.stamp.started if self._emitter.active else None,
        }
        commit.stamp, commit.delivery = commit.stamp.model_copy(update=own), planned
        if self._emitter.active:
            subject = f"start {commit.table}"
            facts = {"source": planned.source, "report": planned.report}
            if self._notes.claim(subject, table=commit.table, stamp=dict(commit.stamp), **facts):
                self.tables.add(commit.table)
                commit.start()
            commit.stamp = lineage.RunStamp(**self._notes.read()[subject]["stamp"])
        return commit

    def complete_commit(self, commit: lineage.Run, snapshot: int, version: str | None) -> None:
        if self._take_end(commit, None):
            commit.complete(snapshot, version)

    def fail_commit(self, store: odvs.Store, commit: lineage.Run, state: str, message: str) -> None:
        """Unless it landed, and its process did not live or learn to say so."""
        if (snapshot := self._landed(store, commit.table)) is not None:
            self.complete_commit(commit, snapshot, None)
        elif self._take_end(commit, message):
            commit.end(state, message)

    def end_run(self, state: str, open_store: Callable[[], odvs.Store]) -> None:
        """After the commits that are still open, and after its START if no op lived to send it."""
        self.start_run()
        notes = self._notes.read()
        for note in notes.values():
            if "stamp" in note and f"end {note['table']}" not in notes:
                with suppress(odvs.OdvsError):
                    commit = lineage_run(store := open_store(), note["table"], self._emitter)
                    commit.stamp = lineage.RunStamp(**note["stamp"])
                    commit.delivery = lineage.RunProgress(note["source"], note["report"])
                    self.fail_commit(store, commit, state.replace("COMPLETE", "ABORT"), _WHY[state])
        if self._notes.claim(_END):
            self._of_run(state, None if state == "COMPLETE" else self._explanation(state))

    def _take_end(self, commit: lineage.Run, message: str | None) -> bool:
        if not (self._emitter.active and self._notes.claim(f"end {commit.table}", error=message)):
            return False
        commit.emitter = self._emitter
        self.tables.add(commit.table)
        return True

    def _landed(self, store: odvs.Store, table: str) -> int | None:
        with suppress(odvs.OdvsError):
            if history := timeline(store, table):
                made = (s for s in history.since(0) if history.entry(s).run_id == self._run.run_id)
                return next(made, None)
        return None

    def _explanation(self, state: str) -> str:
        """Of our own words alone. The error of somebody else's op may quote anything."""
        failed = sorted(failed_steps(self._instance, self._run)) if state == "FAIL" else []
        first = f"Steps failed: {', '.join(failed)}." if failed else _WHY[state]
        causes = (note.get("error") for note in self._notes.read().values())
        return "\n".join(dict.fromkeys([first, *filter(None, causes)]))

    def _of_run(self, state: str, message: str | None = None) -> None:
        run, record = self._run, self._instance.get_run_record_by_id(self._run.run_id)
        started = record.start_time if record else None
        stamp = lineage.RunStamp(
            run_id=run.run_id,
            job=run.job_name,
            started=lineage.timestamp_text(datetime.fromtimestamp(started, UTC))
            if started
            else None,
        )
        tags = {name: run.tags[name] for name in _TAGS if name in run.tags}
        lineage.emit_parent(self._emitter, state, stamp, ("Dagster", dg.__version__), tags, message)
