import json

import dagster as dg
import pytest

from odvs.up import reloader as reloading
from odvs_assets.definitions import defs
from odvs_assets.pipelines.runs import RUN_TAG
from odvs_tests.assets.conftest import DAILY
from odvs_tests.assets.conftest import declare as declare
from odvs_tests.assets.conftest import instance as instance
from odvs_tests.assets.conftest import materialize as materialize
from odvs_tests.assets.conftest import tick as tick
from odvs_tests.assets.runs import failure, materialized, problems
from odvs_tests.pipelines.conftest import SALES, TOTALS, commit, pipeline, rows, sql

SENSOR = "odvs_pipelines"


@pytest.fixture
def launch(instance):
    def launch(definitions, request):
        return definitions.resolve_job_def("run_pipeline").execute_in_process(
            request.run_config, instance, tags=request.tags, raise_on_error=False
        )

    return launch


def test_each_output_is_an_asset_below_what_its_steps_read(store, pipelines, declare, materialize):
    declare("Events", source="in/{date}.csv", partitions=DAILY)
    declare("Report", inputs=["été"], sql="FROM été")
    steps = [sql("a", TOTALS), sql("b", "SELECT count(*) AS n FROM events")]
    outputs = [{"dataset": "Été", "step": "a", "description": "*Sums*"}, "2024"]
    pipelines.create(pipeline("Ça va", steps=steps, publishes=outputs, requires="sales"))

    dg.Definitions.validate_loadable(definitions := defs())
    graph = definitions.resolve_asset_graph()
    parents = {n.key.path[-1]: {k.path[-1] for k in n.parent_keys} for n in graph.asset_nodes}
    assert [parents[name] for name in ("été", "2024", "report")] == [
        {"sales"},
        {"events", "sales"},
        {"été"},
    ]
    assert graph.get(dg.AssetKey("été")).description == r"\*Sums\*"


def test_materializing_runs_it_and_reports_lineage(store, pipelines, sales, materialize, tick):
    pipelines.create(pipeline())

    run = materialize("totals")

    found = materialized(run)["totals", None]
    assert found["snapshots_read"] == {"sales": str(sales.snapshot_id)}
    [origin] = found["dagster/column_lineage"].deps_by_column["total"]
    assert (origin.asset_key.path, origin.column_name) == (["sales"], "amount")
    assert pipelines.status("totals").runs[0].dagster_run_id == run.run_id
    assert [e.asset_key.path for e in tick.evaluate("odvs_commits").asset_events] == [["sales"]]


def test_the_sensor_says_what_is_awaited_and_runs_a_pipeline_newer_than_the_code(
    store, pipelines, tick, launch
):
    stale = defs()
    pipelines.create(pipeline(requires="sales"))
    pipelines.run("totals", queue=True)
    assert (tick(SENSOR), tick.reason) == ([], "totals waits for sales.")
    commit(store, "sales", **SALES)

    [request] = tick.evaluate(SENSOR).run_requests
    run = launch(stale, request)

    assert materialized(run)["totals", None]["dagster/row_count"] == len(rows(store, "totals")) == 3
    assert (tick(SENSOR), tick.reason) == ([], "No pipeline is due.")


def test_a_run_that_dagster_lost_is_failed_and_can_be_executed_again(
    pipelines, sales, tick, instance, launch
):
    pipelines.create(pipeline())
    asked = pipelines.run("totals", queue=True)
    [request] = tick.evaluate(SENSOR).run_requests
    job = defs().resolve_job_def("run_pipeline")
    lost = instance.create_run_for_job(job, run_config=request.run_config, tags={RUN_TAG: asked.id})
    assert (tick(SENSOR), pipelines.status("totals").state) == ([], "queued")

    instance.report_run_failed(lost)

    assert (tick(SENSOR), pipelines.status("totals").state) == ([], "failed")
    assert launch(defs(), request).success
    assert [run.state for run in pipelines.status("totals").runs] == ["succeeded", "failed"]


def test_a_pipeline_that_breaks_later_takes_nothing_else_down(
    pipelines, sales, install, top_rows, declare, materialize
):
    step = {"name": "a", "application": "TopRows", "inputs": "sales", "parameters": {"by": "id"}}
    pipelines.create(pipeline("Top", steps=[step]))
    pipelines.create(pipeline("Taken"))
    pipelines.create(pipeline("Circle", "FROM later", requires="later"))
    install("odvs_top_rows", "raise RuntimeError('broken')", {"TopRows": "odvs_top_rows:TopRows"})
    declare("Taken", source="in/")
    declare("Later", inputs=["circle"], sql="FROM circle")

    dg.Definitions.validate_loadable(defs())
    circle, taken = problems(defs()).splitlines()
    assert "form a cycle" in circle
    assert '"taken" is made by the declaration of taken' in taken
    assert "RuntimeError: broken" in failure(materialize("top"))[1]


def test_odvs_up_reloads_when_a_pipeline_is_saved_or_deleted(
    store, pipelines, sales, monkeypatch, capsys
):
    """With a stand-in for the UI. odvs_tests/daemon has the real one."""
    reloads = []
    monkeypatch.setattr(reloading.DagsterApi, "reload", lambda _: reloads.append(1))
    monkeypatch.setattr(reloading.DagsterApi, "load_errors", lambda _: {})
    monkeypatch.setattr(reloading.DagsterApi, "problems", lambda _: "")
    reloader, counts = reloading.Reloader(store, "http://127.0.0.1"), []

    for change in (
        pipelines.create,
        lambda _: pipelines.pause("totals"),
        lambda _: pipelines.delete("totals"),
    ):
        change(pipeline())
        reloader._reload_if_changed()
        counts.append(len(reloads))

    assert counts == [1, 1, 2]
    assert capsys.readouterr().err == "Reloaded for the pipeline totals.\n" * 2


def test_openlineage_hears_once_of_each_commit_and_of_each_run(
    pipelines, sales, instance, monkeypatch, tmp_path
):
    strict = {"dataset": "b", "contract": {"min_rows": 9}}
    pipelines.create(pipeline(publishes=["a", strict]))
    file = tmp_path / "events.jsonl"
    for name, value in {"TYPE": "file", "LOG_FILE_PATH": file, "APPEND": "true"}.items():
        monkeypatch.setenv(f"OPENLINEAGE__TRANSPORT__{name}", str(value))

    def events():
        file.write_text("")
        job = defs().resolve_implicit_global_asset_job_def()
        keys = [dg.AssetKey("a"), dg.AssetKey("b")]
        run = job.execute_in_process(instance=instance, asset_selection=keys, raise_on_error=False)
        sent = [json.loads(line) for line in file.read_text().splitlines()]
        return run, sorted(
            (e["job"]["name"], e["eventType"]) for e in sent if e["eventType"] != "START"
        )

    refused, sent = events()
    assert "min_rows" in failure(refused)[1]
    assert sent == [("__ASSET_JOB", "FAIL")]
    pipelines.update(pipeline(publishes=["a", "b"]), revision=1)
    assert events()[1] == [
        (job, "COMPLETE") for job in ("__ASSET_JOB", "odvs.a.commit", "odvs.b.commit")
    ]
