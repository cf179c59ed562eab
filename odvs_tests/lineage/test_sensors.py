"""Runs that end out of their ops' sight."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import dagster as dg
import pytest

from odvs_assets import ops
from odvs_assets.definitions import defs
from odvs_assets.lineage import in_ops
from odvs_assets.lineage.reporter import RunNotes
from odvs_tests.conftest import ROOT
from odvs_tests.lineage.collector import error, name, only, runs, tags
from odvs_tests.services import wait_for


def sense(instance, run, status):
    """Do as the daemon does with a run that has ended so."""
    context = dg.build_run_status_sensor_context(
        (sensor := f"odvs_lineage_{status}"),
        dg.DagsterEvent(f"PIPELINE_{status.upper()}", run.job_name),
        instance,
        run,
        resources=defs().resources,
    )
    with context:
        defs().resolve_sensor_def(sensor)(context)


@pytest.fixture
def dagster_daemon(tmp_path):
    """Starts one on the declarations that there are by then. Gives its instance."""
    (home := tmp_path / "dagster").mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    program = Path(sys.executable).with_name("dagster-daemon")
    started = []
    with dg.DagsterInstance.from_config(str(home)) as instance:

        def start():
            for table in ("killed", "cancelled"):
                instance.add_dynamic_partitions(f"odvs_{table}", ["v1"])
            arguments = [program, "run", "-m", "odvs_tests.lineage.location"]
            environment = os.environ | {
                "DAGSTER_HOME": str(home),
                "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]]),
            }
            started.append(subprocess.Popen(arguments, env=environment, start_new_session=True))
            return instance

        yield start
        for process in started:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_under_the_daemon_every_run_ends_once_however_it_ends(
    collector, declare, write, dagster_daemon
):
    write("in/v1.csv", "n\n1\n")
    declare("good", source="in/")
    for table in ("killed", "cancelled"):
        declare(table, deliveries=[{"version": "v1", "source": f"{collector.url}/{table}.csv"}])
    instance = dagster_daemon()

    def run_of(table):
        return instance.get_runs(dg.RunsFilter(job_name=f"materialize_{table}"))[-1].run_id

    def was_sensed(table):
        return any("acted on run status" in e.message for e in instance.all_logs(run_of(table)))

    def is_watching(sensor):
        states = instance.all_instigator_state()
        return any(s.instigator_name == sensor and s.instigator_data.cursor for s in states)

    wait_for("the downloads", lambda: len(collector.awaited) == 2, 300)
    wait_for(
        "the sensors",
        lambda: all(is_watching(f"odvs_lineage_{s}") for s in ("failure", "canceled")),
    )
    [start] = instance.all_logs(run_of("killed"), dg.DagsterEventType.RUN_START)
    os.kill(start.dagster_event.pid, signal.SIGKILL)
    assert instance.run_launcher.terminate(run_of("cancelled"))
    wait_for("the ends", lambda: all(map(was_sensed, ["killed", "cancelled", "good"])), 300)

    for table, end in {"good": "COMPLETE", "killed": "FAIL", "cancelled": "ABORT"}.items():
        run_id, jobs = run_of(table), [f"materialize_{table}", f"odvs.{table}.commit"]
        events = [e for e in collector.events if run_id in str(e["run"])]
        assert runs(events) == {job: ["START", end] for job in jobs}
    killed = only(collector.events, "FAIL", "odvs.killed.commit")
    assert name(killed["inputs"][0]) == (collector.url, "/killed.csv")


def test_a_run_that_is_cancelled_before_any_op_has_both_events(collector, instance):
    config = {"ops": {"ingest": {"config": {"dataset": "a", "version": "v1"}}}}
    run = instance.create_run_for_job(defs().resolve_job_def("version_dataset"), run_config=config)

    sense(instance, run, "canceled")
    sense(instance, run, "canceled")

    assert runs(collector.events) == {"version_dataset": ["START", "ABORT"]}
    assert error(collector.events[1]) == "The Dagster run was cancelled."


def test_a_commit_that_landed_just_before_its_run_died_completes(
    collector, run_job, instance, write, monkeypatch
):
    monkeypatch.setattr(ops, "report_commit", lambda *arguments: None)
    monkeypatch.setattr(in_ops._StepListener, "__call__", lambda *arguments: None)
    run = run_job(source=str(write("a.csv", "n\n1\n")), dataset="a", version="v1").dagster_run
    assert len(collector.events) == 2

    sense(instance, run, "failure")

    events = collector.events
    assert runs(events) == {
        "version_dataset": ["START", "FAIL"],
        "odvs.a.commit": ["START", "COMPLETE"],
    }
    assert tags(events[2]) == {"status": "committed", "version": "v1"}


def test_somebody_elses_run_is_left_alone(collector, instance):
    run = dg.materialize([dg.asset(name="theirs")(lambda: 1)], instance=instance).dagster_run

    sense(instance, run, "success")

    assert collector.requests == []


def test_of_many_that_claim_an_event_at_once_one_sends_it(lasting_instance):
    run, barrier = lasting_instance.add_run(dg.DagsterRun("job")), Barrier(6)

    class Racing(RunNotes):
        looked = False

        def read(self):
            found = super().read()
            if not self.looked:
                self.looked = barrier.wait() >= 0
            return found

    with ThreadPoolExecutor(6) as pool:
        won = pool.map(lambda _: Racing(lasting_instance, run).claim("end"), range(6))

    assert sorted(won) == [False] * 5 + [True]
