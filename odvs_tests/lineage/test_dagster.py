"""Dagster runs without a daemon."""

import logging
import subprocess
import sys

import dagster as dg
import pyarrow as pa
import pytest

from odvs.storage.files.table_files import NewFiles
from odvs.versions import timeline
from odvs_assets.definitions import defs
from odvs_resources import OdvsIOManager
from odvs_tests.assets.conftest import DAILY
from odvs_tests.conftest import ROOT
from odvs_tests.lineage.collector import (
    error,
    name,
    only,
    origins,
    runs,
    states,
    tags,
    verdicts,
    version,
)

DONE, FAILED = ["START", "COMPLETE"], ["START", "FAIL"]
DAY = {"dagster/partition": "2024-03-01"}
A, B, TOTAL = (f"odvs.{table}.commit" for table in ("a", "b", "total"))


@pytest.fixture
def three(declare, write):
    """Two datasets that can be made side by side, and a query over both."""
    for table in "ab":
        write(f"{table}/2024-03-01.csv", "at,n\n2024-03-01,1\n")
        declare(table, source=f"{table}/{{date}}.csv", partitions=DAILY, contract=f"{table}.yaml")
        write(f"{table}.yaml", "columns: [{name: n, min_value: 0}]")
    sql = 'SELECT a."at", a.n + b.n AS n FROM a, b'
    declare("total", inputs=["a", "b"], sql=sql, partitions=DAILY)


def everything(executor=None, *more):
    job = dg.define_asset_job("everything", executor_def=executor)
    own = dg.Definitions(assets=more, jobs=[job])
    return dg.Definitions.merge(defs(), own).resolve_job_def("everything")


def in_process():
    return everything()


def multiprocess():
    # Preloading spares each process its imports.
    start = {"forkserver": {"preload_modules": ["odvs_assets.definitions"]}}
    config = {"start_method": start, "max_concurrent": 2}
    return everything(dg.multiprocess_executor.configured(config))


def execute(instance, job=in_process, **keywords):
    with dg.execute_job(dg.reconstructable(job), instance, **keywords) as run:
        return run


def failing(monkeypatch, owner, method, times):
    real, failures = getattr(owner, method), [OSError("the disk hiccuped")] * times

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return real(*arguments)

    monkeypatch.setattr(owner, method, flaky)
    return failures


def warnings_of(instance, run):
    return [e.message for e in instance.all_logs(run.run_id) if e.level == logging.WARNING]


def test_dagster_job_execute_sends_its_run_and_the_commit_within(collector, write, store):
    write("examples/cafe_sales.csv", (ROOT / "examples" / "cafe_sales.csv").read_bytes())
    command = ["job", "execute", "-m", "odvs_assets.definitions", "-j", "version_dataset"]
    config = ROOT / "examples" / "version_dataset.yaml"

    subprocess.run([sys.executable, "-m", "dagster", *command, "-c", config], check=True)

    events, run_id = collector.take(), store.info("cafe_sales").run_id
    assert runs(events) == {"version_dataset": DONE, "odvs.cafe_sales.commit": DONE}
    assert [events[0]["run"]["runId"], events[3]["run"]["runId"]] == [run_id] * 2
    for event in events[1:3]:
        parent = event["run"]["facets"]["parent"]
        assert (parent["run"]["runId"], name(parent["job"])) == (run_id, name(events[0]["job"]))
    store.send_lineage("cafe_sales")
    assert collector.events == events[1:3]


def test_several_assets_are_one_run_that_ends_after_them_all(collector, three, lasting_instance):
    run = execute(lasting_instance, tags=DAY)

    events = collector.events
    assert runs(events) == dict.fromkeys(["everything", A, B, TOTAL], DONE)
    assert [events[0]["run"]["runId"], events[-1]["run"]["runId"]] == [run.run_id] * 2
    assert tags(events[-1]) == DAY
    written = [only(events, "COMPLETE", job)["outputs"][0] for job in (A, B)]
    read = only(events, "COMPLETE", TOTAL)["inputs"]
    assert [(name(d), version(d)) for d in read] == [(name(d), version(d)) for d in written]


@pytest.mark.parametrize("job", [in_process, multiprocess])
def test_a_run_fails_once_and_after_the_assets_that_go_on(
    collector, three, lasting_instance, write, job
):
    write("a/2024-03-01.csv", "at,n\n2024-03-01,-1\n")

    run = execute(lasting_instance, job, tags=DAY)

    events = collector.events
    assert runs(events) == {"everything": FAILED, A: FAILED, B: DONE}
    assert events[-1]["run"]["runId"] == run.run_id
    assert error(events[-1]).startswith("Steps failed: dataset_a.validate.\nThe data breaks 1 rule")
    assert verdicts(only(events, "FAIL", A)["inputs"][0]["inputFacets"])["n", "min_value"] is False


def test_a_re_execution_from_a_later_op_is_a_run_of_its_own(
    collector, three, lasting_instance, write, store
):
    write("a.yaml", "min_rows: 2")
    failed = execute(lasting_instance, tags=DAY)
    earlier = {event["run"]["runId"] for event in collector.take()}
    write("a.yaml", "min_rows: 1")

    options = dg.ReexecutionOptions.from_failure(failed.run_id, lasting_instance)
    again = execute(lasting_instance, tags=DAY, reexecution_options=options)

    events = collector.events
    assert runs(events) == dict.fromkeys(["everything", A, TOTAL], DONE)
    assert events[0]["run"]["runId"] == again.run_id
    assert not earlier & {event["run"]["runId"] for event in events}
    assert version(only(events, "COMPLETE", A)["outputs"][0]) == str(store.info("a").snapshot_id)


def test_a_re_execution_that_stops_short_of_the_commit_aborts_it(
    collector, three, lasting_instance
):
    first = execute(lasting_instance, tags=DAY)
    collector.take()

    options = dg.ReexecutionOptions(first.run_id, ["dataset_a.dedup"])
    execute(lasting_instance, tags=DAY, reexecution_options=options)

    assert runs(collector.events) == {"everything": DONE, A: ["START", "ABORT"]}


@pytest.mark.parametrize("after_landing", [False, True])
def test_an_op_that_is_retried_sends_nothing_twice(
    collector, three, materialize, monkeypatch, after_landing
):
    place = (timeline, "describe") if after_landing else (NewFiles, "write")
    failures = failing(monkeypatch, *place, times=1)

    assert materialize("a", "2024-03-01").success

    events = collector.events
    assert (failures, runs(events)) == ([], {"__ASSET_JOB": DONE, A: DONE})
    assert tags(only(events, "COMPLETE", A))["status"] == "committed"


def test_an_op_that_is_out_of_retries_fails_once(collector, three, materialize, monkeypatch):
    failures = failing(monkeypatch, NewFiles, "write", times=4)

    materialize("a", "2024-03-01")

    assert (failures, runs(collector.events)) == ([], {"__ASSET_JOB": FAILED, A: FAILED})
    assert "the disk hiccuped" in error(only(collector.events, "FAIL", A))


def test_a_partition_without_a_file_fails_its_commit(collector, three, materialize):
    materialize("a", "2024-03-02")

    assert runs(collector.events) == {"__ASSET_JOB": FAILED, A: FAILED}
    assert "There is no file for partition" in error(only(collector.events, "FAIL", A))


def test_a_query_that_cannot_run_still_names_its_inputs(collector, three, declare, materialize):
    declare("total", inputs=["a"], sql="SELECT nope FROM a", partitions=DAILY)
    materialize("a", "2024-03-01")
    [written] = only(collector.take(), "COMPLETE", A)["outputs"]

    materialize("total", "2024-03-01")

    end = only(collector.events, "FAIL", TOTAL)
    assert [name(read) for read in end["inputs"]] == [name(written)]
    assert end["job"]["facets"]["sql"]["query"] == "SELECT nope FROM a"


def test_a_run_whose_error_is_raised_to_its_caller_fails_too(collector, instance, closed_port):
    source = f"postgres://ann:hunter2@127.0.0.1:{closed_port}/db.t"
    config = {"dataset": "a", "version": "v1", "source": source, "contract": "missing.yaml"}
    job = defs().resolve_job_def("version_dataset")

    with pytest.raises(dg.Failure):
        job.execute_in_process({"ops": {"ingest": {"config": config}}}, instance)

    assert runs(collector.events) == {"version_dataset": FAILED, A: FAILED}
    notes = instance.all_logs(instance.get_runs()[0].run_id, dg.DagsterEventType.ENGINE_EVENT)
    assert "hunter2" not in "".join(collector.bodies) + repr(notes)


def test_a_run_ends_with_an_op_of_somebody_elses(collector, three, instance):
    @dg.asset(deps=["total"], partitions_def=defs().resolve_assets_def("total").partitions_def)
    def report():
        raise ValueError("hunter2")

    everything(None, report).execute_in_process(instance=instance, tags=DAY, raise_on_error=False)

    assert runs(collector.events) == {"everything": FAILED} | dict.fromkeys([A, B, TOTAL], DONE)
    assert error(collector.events[-1]) == "Steps failed: report."


def test_a_dry_run_is_a_run_without_a_commit(collector, run_job, write):
    run_job(source=str(write("a.csv", "n\n1\n")), dataset="a", version="v1", dry_run=True)

    assert runs(collector.events) == {"version_dataset": DONE}


def test_a_back_end_that_hangs_gives_a_run_one_warning(collector, three, materialize, instance):
    collector.status = None

    run = materialize("a", "2024-03-01")

    [warning] = warnings_of(instance, run)
    assert run.success
    assert warning.endswith("odvs lineage send a")


def test_without_a_back_end_a_run_is_silent_and_can_be_sent_later(
    server, three, materialize, instance, store, monkeypatch
):
    run = materialize("a", "2024-03-01")
    assert not any("OpenLineage" in entry.message for entry in instance.all_logs(run.run_id))
    assert not any("lineage" in sensor.name for sensor in defs().sensors)
    monkeypatch.setenv("OPENLINEAGE_URL", server.url)

    store.send_lineage("a")

    assert states(server.events) == DONE
    assert {e["run"]["facets"]["parent"]["run"]["runId"] for e in server.events} == {run.run_id}


def test_the_commit_of_a_team_s_own_asset_has_its_inputs_and_the_run_as_parent(collector, store):
    @dg.asset
    def a() -> pa.Table:
        return pa.table({"n": [1]})

    @dg.asset
    def b(a: pa.Table) -> pa.Table:
        return a

    run = dg.materialize([a, b], resources={"io_manager": OdvsIOManager()})

    events = collector.take()
    assert runs(events) == {A: DONE, B: DONE}
    made, done = (only(events, "COMPLETE", job) for job in (A, B))
    [read], [written] = done["inputs"], made["outputs"]
    assert (name(read), version(read)) == (name(written), str(store.info("a").snapshot_id))
    assert done["run"]["facets"]["parent"]["run"]["runId"] == run.run_id
    assert "sql" not in done["job"]["facets"]


def test_a_column_that_a_transform_makes_is_not_said_to_be_in_the_file(
    collector, declare, write, materialize
):
    write("team_lineage.py", "def doubled(f):\n    return f.assign(twice=f.pop('n') * 2)\n")
    write("in/2024-03-01.csv", "At,N\n2024-03-01,1\n")
    declare("a", source="in/{date}.csv", partitions=DAILY, python_transform="team_lineage:doubled")

    materialize("a", "2024-03-01")

    done = only(collector.take(), "COMPLETE", A)
    [file], [made] = done["inputs"], done["outputs"]
    assert [field["name"] for field in file["facets"]["schema"]["fields"]] == ["At", "N"]
    assert origins(made) == {"at": [(*name(file), "At")]}
