import csv
from collections import Counter
from datetime import date

import dagster as dg
import pyarrow as pa
import pytest

from odvs_assets.sensors import launching
from odvs_tests.assets.conftest import DAILY, Ticker
from odvs_tests.assets.runs import column, failure, history, materialized
from odvs_tests.conftest import ROOT

SENSOR = "totals_inputs"
SQL = """SELECT $window_start::DATE AS "at", sum(n * factor)::INT AS total FROM events, rates"""


@pytest.fixture
def commit(store):
    def commit(**by_day):
        days = [date(2024, 3, int(name[1:])) for name in by_day]
        store.dataset("events").commit(pa.table({"at": days, "n": list(by_day.values())}))

    return commit


@pytest.fixture
def rate(store):
    return lambda factor, **options: store.dataset("rates").commit(
        pa.table({"factor": [factor]}), **options
    )


@pytest.fixture
def totals(declare):
    def totals(events="window", **fields):
        declare("events", external=True, partitions=DAILY)
        inputs = {"events": events, "rates": "latest"}
        declare("totals", inputs=inputs, sql=SQL, partitions=DAILY, **fields)

    return totals


def days(*numbers):
    return [f"2024-03-{number:02}" for number in numbers]


def test_the_example_equals_a_sum_made_without_odvs(cafe, materialize, store):
    materialize("cafe_sales", "v2.0.0")
    materialize("app_orders", "2024-03-01")

    [found] = materialized(materialize("daily_takings", "2024-03-01")).values()

    sold = Counter()
    with (ROOT / "examples/app_orders/2024-03-01.csv").open(encoding="utf-8") as file:
        for _, _, item, quantity, _ in set(map(tuple, list(csv.reader(file))[1:])):
            sold[item] += int(quantity)
    for sale in store.read("cafe_sales").to_arrow().to_pylist():
        sold[sale["item"]] += sale["quantity"] * (sale["transaction_date"] == date(2024, 3, 1))
    built = store.read("daily_takings").to_arrow().to_pydict()
    assert dict(zip(built["item"], built["items"], strict=True)) == +sold
    assert found["snapshots_read"] == {
        name: str(store.info(name).snapshot_id) for name in ("app_orders", "cafe_sales")
    }
    origins = found["dagster/column_lineage"].deps_by_column["items"]
    assert {(o.asset_key.path[0], o.column_name) for o in origins} == {
        ("app_orders", "quantity"),
        ("cafe_sales", "quantity"),
    }
    described = {c.name: c.description for c in found["dagster/column_schema"].columns}
    assert described["item"] == r"In the key. From app\_orders.item, cafe\_sales.item."


def test_only_the_days_whose_inputs_changed_are_rebuilt(totals, commit, rate, tick, store):
    totals()
    commit(d1=1, d2=2, d3=3)
    assert tick(SENSOR) == []
    assert tick.reason == "Waiting for a commit to rates."
    rate(10)
    assert (tick(SENSOR), tick(SENSOR)) == (days(1, 2, 3), [])

    commit(d4=4, d2=5, d1=1)

    assert tick(SENSOR) == days(2, 3, 4)
    assert column(store, "totals", "total") == [10, 50, None, 40]


def test_a_whole_input_rebuilds_every_day_but_only_when_its_rows_change(totals, commit, rate, tick):
    totals()
    commit(d1=1, d2=2)
    rate(10)
    tick(SENSOR)

    rate(10, key=["factor"])
    assert tick(SENSOR) == []
    rate(20)
    assert tick(SENSOR) == days(1, 2)


def test_days_that_are_up_to_date_are_left_alone(totals, commit, rate, tick, materialize):
    totals()
    commit(d1=1, d2=2)
    rate(10)
    materialize("totals", "2024-03-01")

    assert tick(SENSOR) == days(2)
    with dg.DagsterInstance.ephemeral() as restarted:
        assert Ticker(restarted)(SENSOR) == []


def test_a_lookback_rebuilds_the_days_that_see_a_change(totals, commit, rate, tick, store):
    totals({"rows": "window", "lookback": 1})
    commit(d1=1, d2=2, d3=4)
    rate(1)
    tick(SENSOR)

    commit(d1=8, d2=2, d3=4)

    assert tick(SENSOR) == days(1, 2)
    assert column(store, "totals", "total") == [8, 10, 6, 4]


def test_a_refused_day_waits_for_its_input_to_change(totals, commit, rate, tick, write):
    write("rules.yaml", "columns: [{name: total, min_value: 0}]")
    totals(contract="rules.yaml")
    commit(d1=-1, d2=2)
    rate(1)
    assert tick(SENSOR) == ["2024-03-01!", "2024-03-02"]

    commit(d1=-1, d2=3)
    assert tick(SENSOR) == days(2)
    commit(d1=1, d2=3)
    assert tick(SENSOR) == days(1)


def test_a_missing_input_is_named(totals, commit, materialize):
    totals()
    commit(d1=1)

    assert "The input rates has no commit yet" in failure(materialize("totals", "2024-03-01"))[1]


def test_a_query_over_whole_datasets_has_no_partitions(declare, rate, tick, store):
    declare("totals", inputs=["rates"], sql="SELECT factor * 2 AS twice FROM rates")

    for factor in (1, 2):
        rate(factor)
        assert (tick(SENSOR), tick(SENSOR)) == (["None"], [])

    assert column(store, "totals", "twice") == [4]


def test_a_whole_input_that_is_empty_or_gains_an_empty_column_is_followed(declare, tick, store):
    declare("totals", inputs=["rates"], sql="FROM rates")
    empty = pa.array([], pa.int64())

    for names in (["factor"], ["factor", "floor"]):
        store.dataset("rates").commit(pa.table(dict.fromkeys(names, empty)))
        assert (tick(SENSOR), tick(SENSOR)) == (["None"], [])
        assert store.read("totals").to_arrow().column_names == names


def test_a_dataset_can_follow_the_versions_of_an_input(
    declare, write, rate, store, lasting_instance
):
    tick = Ticker(lasting_instance)
    declare("raw", source="in/{version}.csv")
    inputs = {"raw": "version", "rates": "latest"}
    sql = "SELECT n * factor AS n FROM raw, rates"
    declare("totals", inputs=inputs, sql=sql, partitions="delivery")
    rate(10)
    for number in (1, 3):
        write(f"in/v{number}.csv", f"n\n{number}\n")
    tick("raw_arrivals")
    assert tick(SENSOR) == ["v1", "v3"]

    write("in/v2.csv", "n\n2\n")
    tick("raw_arrivals")
    assert tick(SENSOR) == ["v2"]
    rate(100)
    assert (tick(SENSOR), tick(SENSOR)) == (["v3"], [])

    assert history(store, "totals") == ["v1", "v3", "v3.2"]
    assert [column(store, f"totals@{v}", "n") for v in ("v2", "v3", "main")] == [[20], [30], [300]]


def test_a_refused_day_is_tried_again_under_a_new_contract(totals, commit, rate, tick, write):
    write("rules.yaml", "columns: [{name: total, min_value: 0}]")
    totals(contract="rules.yaml")
    commit(d1=-1)
    rate(1)
    assert tick(SENSOR) == ["2024-03-01!"]
    write("rules.yaml", "min_rows: 1")

    assert tick(SENSOR) == days(1)


def test_a_key_that_moves_to_an_earlier_day_is_not_lost(declare, commit, tick, store, monkeypatch):
    monkeypatch.setattr(launching, "_FIRST_PAUSE", 0)
    declare("events", external=True, partitions=DAILY)
    declare("totals", inputs=["events"], sql="SELECT * FROM events", partitions=DAILY, key=["n"])
    commit(d2=7, d3=9)
    tick(SENSOR)
    commit(d1=7, d3=9, d4=9)

    assert tick(SENSOR) == ["2024-03-01!", "2024-03-02", "2024-03-04!"]
    assert tick(SENSOR) == days(1)
    assert (tick(SENSOR), tick(SENSOR)) == (["2024-03-04!"], [])
    assert column(store, "totals", "at") == [date(2024, 3, 1), date(2024, 3, 3)]


def test_rows_that_came_before_their_day_was_a_partition_are_built(declare, commit, tick):
    declare("events", external=True, partitions=DAILY)
    fields = {"inputs": ["events"], "sql": "SELECT * FROM events"}
    declare("totals", partitions=DAILY | {"end": "2024-03-02"}, **fields)
    commit(d1=1, d3=3)
    assert tick(SENSOR) == days(1)
    declare("totals", partitions=DAILY, **fields)

    assert (tick(SENSOR), tick(SENSOR)) == (days(3), [])


def test_a_waiting_day_that_is_no_partition_any_more_is_forgotten(declare, commit, tick):
    declare("events", external=True, partitions=DAILY)
    fields = {"inputs": ["events"], "sql": "SELECT * FROM events"}
    declare("totals", partitions=DAILY, **fields)
    commit(d1=1, d3=3)
    tick.evaluate(SENSOR)
    declare("totals", partitions=DAILY | {"start": "2024-03-02"}, **fields)

    assert tick(SENSOR) == days(3)
