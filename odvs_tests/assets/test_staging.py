import os
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pytest

from odvs import steps
from odvs_assets.definitions import defs
from odvs_assets.staging import Staged, stage, staged_rows
from odvs_tests.assets.runs import history, staged_folders


def asset_job(executor=None):
    extra = dg.Definitions(jobs=[dg.define_asset_job("everything", executor_def=executor)])
    return dg.Definitions.merge(defs(), extra).resolve_job_def("everything")


def in_process_asset_job():
    return asset_job()


def multiprocess_asset_job():
    # Preloading spares each of the six processes its imports.
    start = {"forkserver": {"preload_modules": ["odvs_assets.definitions"]}}
    return asset_job(dg.multiprocess_executor.configured({"start_method": start}))


@pytest.fixture
def instance(lasting_instance):
    lasting_instance.add_dynamic_partitions("odvs_orders", ["v1"])
    return lasting_instance


def test_each_op_can_run_in_a_process_of_its_own(declare, write, instance, store):
    write("in/v1.csv", "ID,Name\n" + "".join(f"{n % 5000}, a \n" for n in range(6000)))
    declare("Orders", source="in/")

    with dg.execute_job(
        dg.reconstructable(multiprocess_asset_job), instance, tags={"dagster/partition": "v1"}
    ) as run:
        assert run.success
        assert len({event.pid for event in run.get_step_success_events()}) == 6

    assert store.read("orders@v1").to_arrow().to_pydict() == {
        "id": list(range(5000)),
        "name": ["a"] * 5000,
    }
    assert staged_folders(store) == []
    # Dagster kept references, which are far smaller than the rows.
    kept = [path.stat().st_size for path in Path(instance.storage_directory()).rglob("result")]
    assert len(kept) == 5
    assert max(kept) < 2000


def test_a_failed_run_can_be_re_executed_from_its_failed_op(declare, write, instance, store):
    write("in/v1.csv", "id\n1\n1\n2\n")
    declare("Orders", source="in/", contract="rules.yaml")
    write("rules.yaml", "min_rows: 3")
    job = dg.reconstructable(in_process_asset_job)
    with dg.execute_job(job, instance, tags={"dagster/partition": "v1"}) as failed:
        assert not failed.success
    write("rules.yaml", "min_rows: 2")

    options = dg.ReexecutionOptions.from_failure(failed.run_id, instance)
    with dg.execute_job(job, instance, reexecution_options=options) as again:
        ran = [event.step_key.split(".")[-1] for event in again.get_step_success_events()]

    assert ran == ["validate", "benchmark", "commit"]
    info = store.info("orders@v1")
    assert (info.rows, info.duplicates, info.run_id) == (2, 1, again.run_id)


def test_an_op_reads_the_staged_rows_and_not_the_source(write, store):
    request = Staged("orders", str(write("a.csv", "id\n1\n")), {"version": "v1"})
    staged = stage(store, request, steps.ingest(request.job(store, "run")))
    write("a.csv", "id\n1\n2\n")

    with staged_rows(store, staged, "run") as (_, batch):
        assert len(batch.rows) == 1


def test_rows_are_read_again_when_another_writer_changes_the_rules(write, store):
    request = Staged("orders", str(write("a.csv", "id\n1\n")), {"version": "v2"})
    staged = stage(store, request, steps.ingest(request.job(store, "run")))
    store.dataset("orders").commit(pa.table({"id": [7]}), version="v1", key=["id"])

    with staged_rows(store, staged, "run") as (_, batch):
        assert batch.rules.key == ("id",)


def test_a_run_removes_old_leftovers_and_not_those_of_a_live_run(run_job, write, store):
    old, live = (write(f"home/cache/staging/{name}/rows.arrow", "").parent for name in "ab")
    os.utime(old, (0, 0))

    run_job(source=str(write("a.csv", "id\n1\n")), dataset="orders", version="v1")

    assert (history(store, "orders"), staged_folders(store)) == (["v1"], [live])
