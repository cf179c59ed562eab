"""Ending the runs whose process has gone. They would hold queue slots, and sensors would wait."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import dagster as dg

_Status = dg.DagsterRunStatus
# A queued run has no process yet, and the daemon takes it up again.
_UNDER_WAY = [_Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]
_NAME_A_PROCESS = {dg.DagsterEventType.ENGINE_EVENT, dg.DagsterEventType.RUN_START}
# This allows for a clock that has been corrected since.
_SLACK_SECONDS = 10
_MESSAGE = "The run's process had gone when `odvs up` started."
# Linux's number for it, which conda's Python does not name.
_CLOCK_BOOTTIME = 7


def fail_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """End the unfinished runs whose process on this machine is gone.

    Call it only while no daemon or UI is running on the instance.
    """
    # Other launchers run elsewhere, where this machine's process ids mean nothing.
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        return
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNDER_WAY)):
        if "port" in json.loads(run.tags.get(".dagster/grpc_info", "{}")):
            continue
        if any(_is_running(pid, seen) for pid, seen in _processes(instance, run)):
            continue
        _end(instance, run, _MESSAGE)


def fail_runs_of_location(instance: dg.DagsterInstance, location: str) -> None:
    """End the unfinished runs that a location's code server was given.

    Call it only while that server is down, with every process that it started.
    """
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNDER_WAY)):
        origin = run.remote_job_origin
        # The tag is set at the launch, and only on a run that a code server was given.
        if ".dagster/grpc_info" in run.tags and origin and origin.location_name == location:
            _end(instance, run, "The run's process had gone when its code server started again.")


def _end(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    """Mark a run as failed, or as cancelled if that was asked for, and free its slots."""
    if run.status == _Status.CANCELING:
        instance.report_run_canceled(run, message)
    else:
        instance.report_run_failed(run, message)
    instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
    print(f"Run {run.run_id} was left unfinished, and is ended.")


def _processes(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[tuple[int, float]]:
    """Yield the id of each process that worked on the run, with a time at which it did."""
    for entry in instance.all_logs(run.run_id, of_type=_NAME_A_PROCESS):
        event = entry.get_dagster_event()
        stated = event.engine_event_data.metadata.get("pid") if event.is_engine_event else None
        if pid := str(stated.value) if stated else event.pid:
            yield int(pid), entry.timestamp


def _is_running(pid: int, seen: float) -> bool:
    """Tell whether the process that had this id at the time `seen` still runs."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return True
    # After a restart of the machine or container, ids are given out again.
    age = time.clock_gettime(_CLOCK_BOOTTIME) - int(fields[18]) / os.sysconf("SC_CLK_TCK")
    return state != b"Z" and time.time() - age < seen + _SLACK_SECONDS
