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
# The wait is shorter once the back end has failed this run. It still gets the later events if it is
# quickly back.
_SHORT_WAIT_SECONDS = 0.2
_TAGS = ("dagster/partition", "dagster/backfill", "dagster/parent_run_id")
_START, _END, _WARNING = "start of the run", "end of the run", "warning"
_WHY = {
    "COMPLETE": "The Dagster run did not include the commit op.",
    "FAIL": "The Dagster run failed or was killed.",
    "ABORT": CANCELLED,
}


def planned_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dict[str, set[str]]:
    """Map each step that this run is to execute to those of them that it waits for."""
    if run.execution_plan_snapshot_id is None:
        return {}
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    planned, upstream = set(plan.step_keys_to_execute), plan.step_deps
    return {step: upstream.get(step, set()) & planned for step in planned}


def failed_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[str]:
    """Find the keys of the run's steps that have failed."""
    return _steps(instance, run, {_Type.STEP_FAILURE})


def state_by_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str | None:
    """Work out from its steps whether a run ends as COMPLETE, FAIL or ABORT.

    None while some step has yet to run.
    """
    planned, ended = planned_steps(instance, run), _steps(instance, run, STEP_ENDS)
    doomed = failed_steps(instance, run)
    for step in TopologicalSorter(planned).static_order():
        if planned[step] & doomed:
            doomed.add(step)
    if not planned or planned.keys() - ended - doomed:
        return None
    return state_of_failure(instance, run) if doomed else "COMPLETE"


def state_of_failure(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """Choose ABORT for a failed step if the run was cancelled, and else FAIL."""
    return "ABORT" if is_cancelled(instance, run) else "FAIL"


def is_cancelled(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Tell whether the run has been cancelled by now, or is being cancelled."""
    now = instance.get_run_by_id(run.run_id) or run
    return now.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)


def _steps(
    instance: dg.DagsterInstance, run: dg.DagsterRun, kinds: set[dg.DagsterEventType]
) -> set[str]:
    """Find the keys of the run's steps that have logged an event of these kinds."""
    return {entry.step_key for entry in instance.all_logs(run.run_id, kinds) if entry.step_key}


class RunNotes:
    """Notes in a run's event log, by which its processes agree on who sends each lineage event.

    Run tags would not do: a re-execution inherits them, and two writers undo each other.
    """

    def __init__(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
        self._instance, self._run = instance, run

    def read(self) -> dict[str, dict[str, Any]]:
        """Read the first note on each subject."""
        found: dict[str, dict[str, Any]] = {}
        for entry in self._instance.all_logs(self._run.run_id, dg.DagsterEventType.ENGINE_EVENT):
            data = entry.get_dagster_event().event_specific_data
            if note := getattr(data, "metadata", {}).get(_KEY):
                found.setdefault(note.value["subject"], note.value)
        return found

    def claim(self, subject: str, **facts: Any) -> bool:
        """Write a note on a subject, and tell whether this caller was the first.

        Several may write at once, and the first note in the log counts.
        """
        if subject in self.read():
            return False
        note = {"subject": subject, "writer": uuid.uuid4().hex, **facts}
        data = EngineEventData({_KEY: dg.MetadataValue.json(note)})
        self._instance.report_engine_event(f"OpenLineage: {subject}", self._run, data)
        return bool(self.read()[subject]["writer"] == note["writer"])

    def warn(self, message: str) -> None:
        """Write a warning to the run's log and to standard error.

        An op's own logger records nothing once the op has ended.
        """
        run = self._run
        self._instance.handle_new_event(
            dg.EventLogEntry(
                None, logging.WARNING, message, run.run_id, time.time(), None, run.job_name
            )
        )
        logging.getLogger("odvs").warning("Warning: %s", message)


class LineageReporter:
    """The lineage reporting of one Dagster run."""

    def __init__(self, instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
        self.instance, self.run, self.notes = instance, run, RunNotes(instance, run)

    @contextmanager
    def sending(self) -> Iterator["EventSender"]:
        """Open a sender of events.

        On exit, wait briefly for the back end. If it did not take every event, warn once for each
        dataset.
        """
        active = lineage.is_configured()
        warned = active and any(subject.startswith(_WARNING) for subject in self.notes.read())
        emitter = lineage.Emitter(_SHORT_WAIT_SECONDS) if warned else lineage.Emitter()
        sending = EventSender(self, emitter)
        try:
            yield sending
        finally:
            if trouble := emitter.close():
                for table in sorted(sending.tables) or ([] if warned else [""]):
                    if self.notes.claim(f"{_WARNING} {table}".strip()):
                        self.notes.warn(lineage.not_sent_warning(trouble, table or None))


class EventSender:
    """A sender of a run's lineage events, which skips those that another process has claimed."""

    def __init__(self, reporter: LineageReporter, emitter: lineage.Emitter) -> None:
        self._instance, self._run, self._notes = reporter.instance, reporter.run, reporter.notes
        self._emitter = emitter
        # The datasets whose events were given to the emitter.
        self.tables: set[str] = set()

    def start_run(self) -> None:
        """Send the START of the Dagster run, unless it has been sent."""
        if self._emitter.active and self._notes.claim(_START):
            self._send_run_event("START")

    def start_commit(
        self, store: odvs.Store, dataset: str, planned: lineage.RunProgress
    ) -> lineage.Run:
        """Return the lineage run of this dataset's commit, and send its START if none has been.

        Every op and every retry shares that one run.
        """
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
        """Send the COMPLETE of a commit, unless its end has been sent."""
        if self._claim_end(commit, None):
            commit.complete(snapshot, version)

    def fail_commit(self, store: odvs.Store, commit: lineage.Run, state: str, message: str) -> None:
        """Send the FAIL or ABORT of a commit, or COMPLETE if it was made after all.

        Its process may have died, or never have learnt that it succeeded.
        """
        if (snapshot := self._committed_snapshot(store, commit.table)) is not None:
            self.complete_commit(commit, snapshot, None)
        elif self._claim_end(commit, message):
            commit.end(state, message)

    def end_run(self, state: str, open_store: Callable[[], odvs.Store]) -> None:
        """End the commits that are still open, and then send the end of the Dagster run.

        The run's START goes first if no op lived to send it.
        """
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
            self._send_run_event(state, None if state == "COMPLETE" else self._explanation(state))

    def _claim_end(self, commit: lineage.Run, message: str | None) -> bool:
        """Claim the sending of a commit's last event, and tell whether it fell to this caller."""
        if not (self._emitter.active and self._notes.claim(f"end {commit.table}", error=message)):
            return False
        commit.emitter = self._emitter
        self.tables.add(commit.table)
        return True

    def _committed_snapshot(self, store: odvs.Store, table: str) -> int | None:
        """Find the snapshot that this Dagster run committed to the dataset, if there is one."""
        with suppress(odvs.OdvsError):
            if history := timeline(store, table):
                made = (s for s in history.since(0) if history.entry(s).run_id == self._run.run_id)
                return next(made, None)
        return None

    def _explanation(self, state: str) -> str:
        """Say why the run failed, in ODVS's own words. Another op's error may quote anything."""
        failed = sorted(failed_steps(self._instance, self._run)) if state == "FAIL" else []
        first = f"Steps failed: {', '.join(failed)}." if failed else _WHY[state]
        causes = (note.get("error") for note in self._notes.read().values())
        return "\n".join(dict.fromkeys([first, *filter(None, causes)]))

    def _send_run_event(self, state: str, message: str | None = None) -> None:
        """Send an event of the Dagster run itself."""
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
