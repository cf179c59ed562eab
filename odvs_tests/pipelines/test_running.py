from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

import odvs
from odvs.registry.pipelines import pipeline_rows
from odvs_tests.pipelines.conftest import SALES, TOTALS, commit, pipeline, rows, sql

FAR = datetime(2100, 3, 1, tzinfo=UTC)


@pytest.fixture
def daemon(pipelines):
    """One round: the pipeline of each run that it carried out."""

    def daemon(now=None):
        ready = [run for run in pipelines.dispatcher.tick(now) if run.state == "queued"]
        return [pipelines.dispatcher.execute(run.id, "elsewhere").pipeline for run in ready]

    return daemon


def test_steps_read_earlier_steps_and_lineage_reaches_the_datasets(store, pipelines, sales):
    steps = [
        sql("sales", "SELECT item AS what, amount * 2 AS twice FROM sales WHERE amount < 9"),
        sql("Sums", "SELECT what, sum(twice)::BIGINT AS total FROM sales GROUP BY what;"),
        sql("unused", "SELECT error('never run')"),
    ]
    outputs = [
        {"dataset": "Sums", "step": "sums", "key": "what"},
        {"dataset": "b", "step": "sales"},
    ]
    saved = pipelines.create(pipeline(steps=steps, publishes=outputs))

    run = pipelines.run("totals")

    assert '"unused"' in saved.warnings[0]
    assert rows(store, "sums") == [("bun", 6), ("tea", 12)]
    assert rows(store, "b") == [("tea", 4), ("bun", 6), ("tea", 8)]
    info = store.info("sums")
    assert (info.rules["key"], info.message) == (["what"], "Pipeline Totals, revision 1")
    assert info.provenance["derivation"]["columns"] == {
        "what": [["sales", "item"]],
        "total": [["sales", "amount"]],
    }
    assert [(read.dataset, read.snapshot_id) for read in run.inputs] == [
        ("sales", sales.snapshot_id)
    ]
    assert pipelines.status("totals").runs == [run]
    assert [output.status for output in pipelines.run("totals").outputs] == ["unchanged"] * 2


def test_it_reads_by_revision_schema_range_and_partition(store, pipelines, sales):
    store.dataset("sales").commit(pa.table(SALES).slice(0, 3), version="v2")
    store.dataset("sales").commit(pa.table({"id": [7]}), allow_breaking=True)
    by_day = {"dataset": "sales", "revision": "v1", "column": "day"}
    reads = {
        "named": "sales@v1",
        "ranged": "sales@1.x",
        "delivery": {"dataset": "sales", "partition": "v2"},
        "march": by_day | {"partition": "2024-03"},
        "yesterday": by_day | {"partition": "previous_day"},
    }
    counts = ", ".join(f"(SELECT count(*) FROM {name}) AS {name}" for name in [*reads, "sales"])
    schedule = {"cron": "@daily", "timezone": "Asia/Tokyo"}
    pipelines.create(pipeline(text=f"SELECT {counts}, $due AS due", reads=reads, schedule=schedule))

    pipelines.run("totals", due=datetime(2024, 3, 1, 16, tzinfo=UTC))

    assert rows(store, "totals") == [(4, 3, 3, 3, 2, 1, datetime(2024, 3, 2, 1))]
    assert pipelines.rebuild("totals").same
    with pytest.raises(odvs.NotFoundError, match="waits for partition 2024-03-09 of sales@v1"):
        pipelines.run("totals", due=datetime(2024, 3, 10))


def test_a_broken_contract_commits_no_output_and_is_recorded(store, pipelines, sales):
    strict = {"dataset": "b", "contract": {"columns": [{"name": "total", "max_value": 5}]}}
    pipelines.create(pipeline(publishes=["a", strict]))

    with pytest.raises(odvs.ContractError):
        pipelines.run("totals")

    status = pipelines.status("totals")
    assert (store.datasets(), status.state) == (["sales"], "failed")
    assert "max_value" in status.runs[0].error


def test_a_run_waits_and_each_output_unblocks_the_next(store, pipelines, daemon):
    pipelines.create(pipeline(requires=["sales", "approval@signed"]))
    pipelines.create(pipeline("Best", "SELECT max(total) AS most FROM totals"))
    first = pipelines.run("totals", queue=True)
    pipelines.run("best", queue=True)

    assert pipelines.run("totals", queue=True).id == first.id
    assert (daemon(), first.waiting_for) == ([], ["sales", "approval@signed"])
    commit(store, "sales", **SALES)
    commit(store, "approval", ok=[True])
    assert daemon() == []
    assert [(s.state, s.waiting_for) for s in pipelines.statuses()] == [
        ("waiting", ["totals"]),
        ("waiting", ["approval@signed"]),
    ]
    store.tag("approval", "signed")
    assert [daemon(), daemon(), daemon()] == [["totals"], ["best"], []]
    assert rows(store, "best") == [(9,)]


def test_a_schedule_begins_at_its_start_and_makes_up_only_its_latest_time(store, pipelines, daemon):
    schedule = {"cron": "0 6 * * *", "start": "2100-03-01T06:00", "timezone": "Asia/Tokyo"}
    pipelines.create(pipeline(text="SELECT $due AS due", schedule=schedule))
    first = FAR - timedelta(hours=3)

    assert pipelines.status("totals").next_due == first
    assert daemon(first - timedelta(seconds=1)) == []
    assert [daemon(first), daemon(first + timedelta(hours=23))] == [["totals"], []]
    assert [daemon(FAR + timedelta(days=9)), daemon(FAR + timedelta(days=9))] == [["totals"], []]
    assert rows(store, "totals") == [(datetime(2100, 3, 10, 6),)]
    assert pipelines.status("totals").next_due == first + timedelta(days=10)


def test_a_pause_cancels_the_waiting_run_and_is_not_made_up_for(store, pipelines, daemon):
    schedule = {"cron": "@yearly", "start": "2020-01-01"}
    pipelines.create(pipeline(requires="sales", schedule=schedule))
    assert (daemon(), pipelines.status("totals").state) == ([], "waiting")

    pipelines.pause("totals")
    commit(store, "sales", **SALES)

    assert daemon(FAR) == []
    status = pipelines.status("totals")
    assert (status.state, status.next_due, status.runs[0].state) == ("paused", None, "cancelled")
    pipelines.resume("totals")
    assert [daemon(), daemon(FAR)] == [[], ["totals"]]


def test_on_change_follows_its_inputs_and_does_not_repeat_a_failure(store, pipelines, daemon):
    pipelines.create(pipeline(requires="sales", on_change=True))
    assert daemon() == []
    commit(store, "sales", **SALES)
    assert [daemon(), daemon()] == [["totals"], []]

    store.dataset("sales").commit(pa.table({"id": [1]}), allow_breaking=True)

    with pytest.raises(odvs.InputError, match='Step "result" failed'):
        daemon()
    status = pipelines.status("totals")
    assert (daemon(), status.state) == ([], "broken")
    assert '"item" not found' in status.problem


def test_on_change_ignores_commits_that_leave_what_it_reads_the_same(
    store, pipelines, sales, daemon
):
    def add(number, day):
        row = {"id": [number], "item": ["jam"], "amount": [1], "day": [day]}
        store.dataset("sales").commit(pa.table(row), incremental=True)

    march = {"dataset": "sales", "partition": "2024-03", "column": "day"}
    pipelines.create(pipeline(on_change=True))
    pipelines.create(pipeline("March", reads={"sales": march}, on_change=True))
    assert sorted(daemon()) == ["march", "totals"]

    add(5, date(2024, 4, 2))
    assert daemon() == ["totals"]
    before = store.info("sales").snapshot_id
    store.compact("sales")
    assert (store.info("sales").snapshot_id != before, daemon(), daemon()) == (True, [], [])
    add(6, date(2024, 3, 2))
    assert sorted(daemon()) == ["march", "totals"]
    pipelines.update(pipeline(text=f"{TOTALS} HAVING total > 2", on_change=True), revision=1)
    assert [daemon(), daemon()] == [["totals"], []]


def test_on_change_follows_a_new_column_that_has_no_values(store, pipelines, sales, daemon):
    pipelines.create(pipeline(text="FROM sales", on_change=True))
    daemon()
    commit(store, "sales", **SALES, note=pa.nulls(4, pa.string()))

    assert [daemon(), daemon()] == [["totals"], []]
    assert "note" in store.read("totals").to_arrow().column_names


@pytest.mark.parametrize(
    "reads", ["sales", {"dataset": "sales", "partition": "2024-03", "column": "day"}]
)
def test_on_change_follows_the_order_of_rows_and_columns(store, pipelines, sales, daemon, reads):
    pipelines.create(pipeline(text="FROM sales LIMIT 1", reads={"sales": reads}, on_change=True))
    daemon()
    first = store.read("totals").to_arrow()

    commit(store, "sales", **{name: values[::-1] for name, values in SALES.items()})
    assert [daemon(), daemon()] == [["totals"], []]
    assert store.read("totals").to_arrow() != first

    commit(store, "sales", **{name: values[::-1] for name, values in reversed(SALES.items())})
    assert [daemon(), daemon()] == [["totals"], []]


def test_runs_take_turns_until_one_falls_silent(store, pipelines, sales, daemon):
    pipelines.create(pipeline())
    now = datetime.now(UTC)
    with pipeline_rows(store.settings) as stored:
        facts = {"revision": 1, "trigger": "direct", "due_at": now, "alive_at": now}
        killed = stored.add_run("totals", state="running", **facts)["id"]

    with pytest.raises(odvs.RejectedError, match="is running"):
        pipelines.run("totals")
    pipelines.run("totals", queue=True)
    assert (daemon(), pipelines.status("totals").waiting_for) == ([], ["the run before it"])
    with pipeline_rows(store.settings) as stored:
        stored.change_run(killed, alive_at=now - timedelta(minutes=3))
    assert daemon() == ["totals"]
    assert [run.error for run in pipelines.status("totals").runs] == [None, "Its process has gone."]


def test_a_queued_run_that_is_moved_to_a_missing_partition_waits_again(pipelines, sales):
    day = {"dataset": "sales", "partition": "previous_day", "column": "day"}
    pipelines.create(pipeline(reads={"sales": day}))
    pipelines.run("totals", queue=True, due=datetime(2024, 3, 2))
    [queued] = pipelines.dispatcher.tick()
    pipelines.run("totals", queue=True, due=datetime(2024, 3, 9))

    assert pipelines.dispatcher.execute(queued.id, "elsewhere") is None
    [run] = pipelines.dispatcher.tick()
    assert (run.state, run.waiting_for) == ("waiting", ["partition 2024-03-08 of sales"])


@pytest.mark.parametrize(
    ("start", "states"), [(None, []), ("2100-01-01", []), ("2021-01-01", ["waiting"])]
)
def test_a_waiting_run_ends_with_the_schedule_that_made_it_due(pipelines, start, states):
    schedule = {"cron": "@daily", "start": "2020-01-01"}
    pipelines.create(pipeline(requires="sales", schedule=schedule))
    assert len(pipelines.dispatcher.tick()) == 1

    changed = pipeline(requires="sales", schedule=start and schedule | {"start": start})
    pipelines.update(changed, revision=1)

    assert [run.state for run in pipelines.dispatcher.tick()] == states


def test_a_refused_output_names_the_field_that_allows_it(store, pipelines):
    commit(store, "totals", old=["a"], older=["b"])
    pipelines.create(pipeline(text="SELECT 1 AS new"))

    with pytest.raises(odvs.RejectedError, match="allow_breaking: true"):
        pipelines.run("totals")


def test_an_old_run_that_is_executed_again_does_not_undo_a_later_one(store, pipelines, sales):
    day = {"dataset": "sales", "partition": "previous_day", "column": "day"}
    pipelines.create(pipeline(reads={"sales": day}))
    old, new = (pipelines.run("totals", due=datetime(2024, 3, number)) for number in (2, 3))

    again = pipelines.dispatcher.execute(old.id, "elsewhere")

    assert (again.state, again.due_at, rows(store, "totals")) == (
        "succeeded",
        new.due_at,
        [("tea", 4)],
    )


def test_a_run_drops_rows_that_someone_committed_only_by_force(store, pipelines, cli):
    commit(store, "sales", item=["pie"], amount=[9])
    pipelines.create(pipeline())
    pipelines.run("totals")
    commit(store, "sales", item=["tea", "bun"], amount=[1, 1])
    pipelines.run("totals")
    store.undo("totals")
    store.compact("totals")
    assert pipelines.run("totals").outputs[0].status == "committed"
    store.dataset("totals").commit(pa.table({"item": ["jam"], "total": [7]}), incremental=True)

    with pytest.raises(odvs.RejectedError, match=r"(?s)no pipeline made.*run totals --force\.$"):
        pipelines.run("totals")

    assert ("jam", 7) in rows(store, "totals")
    assert cli("pipeline", "run", "totals", "--force").status == 0
    assert rows(store, "totals") == [("bun", 1), ("tea", 1)]


def test_a_queued_run_of_a_deleted_pipeline_does_nothing(store, pipelines, sales):
    pipelines.create(pipeline())
    pipelines.run("totals", queue=True)
    [run] = pipelines.dispatcher.tick()
    pipelines.delete("totals")

    assert pipelines.dispatcher.execute(run.id, "elsewhere") is None
    assert store.datasets() == ["sales"]


def test_a_version_is_rebuilt_after_its_pipeline_is_gone_and_gc_has_run(store, pipelines):
    read = commit(store, "sales", **SALES).snapshot_id
    pipelines.create(pipeline(text=TOTALS.replace("BIGINT", "DOUBLE")))
    first = pipelines.run("totals").outputs[0].snapshot_id
    commit(store, "sales", item=["tea"], amount=[1], id=[1], day=SALES["day"][:1])
    # Its integers are stored as the dataset's floats.
    pipelines.update(pipeline(), revision=1)
    pipelines.run("totals")
    pipelines.delete("totals")
    store.gc("sales", keep_unnamed="0h", now=True)

    for revision, number in ((f"totals@{first}", 1), ("totals", 2)):
        again = pipelines.rebuild(revision)
        assert (again.same, again.revision) == (True, number)
        assert again.rebuilt_fingerprint == store.verify(revision).fingerprint
    with pytest.raises(odvs.InputError, match="No pipeline made"):
        pipelines.rebuild("sales")

    store.gc("totals", keep_unnamed="0h", now=True)
    assert store.gc("sales", now=True).datasets[0].removed == [read]
    assert pipelines.rebuild("totals").same


def test_an_empty_result_is_committed_and_rebuilt(store, pipelines, sales):
    pipelines.create(pipeline(text="SELECT id, NULL AS nothing FROM sales WHERE false"))
    pipelines.run("totals")

    assert pipelines.rebuild("totals").rebuilt_fingerprint == store.verify("totals").fingerprint
