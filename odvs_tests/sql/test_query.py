from datetime import date, datetime

import pyarrow as pa
import pytest

import odvs
from odvs.orchestration import Input, Query, Window
from odvs_tests.releases import is_before

INPUTS = {"sales": Input("sales"), "prices": Input("prices")}


@pytest.fixture(autouse=True)
def tables(store):
    days = [date(2024, 3, n) for n in (2, 1, 1)]
    store.dataset("sales").commit(pa.table({"day": days, "item": list("bab"), "N of": [1, 2, 3]}))
    prices = {"item": ["b", "a"], "price": [1.5, 2.0], "note": pa.nulls(2)}
    store.dataset("prices").commit(pa.table(prices), version="v1")


def run(store, sql, inputs=INPUTS, **parameters):
    result = store.dataset("out").commit(Query(sql, inputs, parameters), allow_breaking=True)
    return store.read("out").to_arrow().to_pydict(), result.derivation


def test_a_commit_records_the_snapshots_and_columns_that_it_came_from(store):
    sql = """
        WITH priced AS (SELECT s.*, "N of" * price AS total FROM sales s JOIN prices USING (item))
        SELECT item AS "The Item", sum(total) AS takings, count(*) FROM priced GROUP BY ALL; -- done
    """

    rows, derivation = run(store, sql)

    assert list(rows.values()) == [["a", "b"], [4.0, 6.0], [1, 2]]
    assert derivation.columns["takings"] == [("prices", "price"), ("sales", "N of")]
    # An older sqlglot takes the key in `s.*` from both sides of the join.
    also = {("prices", "item")} if is_before("sqlglot", "30.41") else set()
    assert [pair for pair in derivation.columns["The Item"] if pair not in also] == [
        ("sales", "item")
    ]
    assert store.info("out").provenance["derivation"]["inputs"][1] == {
        "dataset": "prices",
        "snapshot_id": str(store.info("prices").snapshot_id),
        "version": "v1",
        "window": None,
    }


def test_an_input_can_be_one_window_and_be_scanned_twice(store):
    window = Window("day", datetime(2024, 3, 1), datetime(2024, 3, 2))
    sql = "SELECT a.item, b.item AS other, $n AS n FROM sales a, sales b WHERE a.item < b.item"

    rows, _ = run(store, sql, {"sales": Input("sales", window)}, n=7, unused=1)

    assert rows == {"item": ["a"], "other": ["b"], "n": [7]}


@pytest.mark.parametrize(
    ("sql", "items"),
    [
        ("FROM prices", "ba"),
        ("SELECT DISTINCT item FROM sales", "ab"),
        ("SELECT DISTINCT item FROM sales ORDER BY item DESC", "ba"),
    ],
)
def test_the_order_is_the_querys_or_the_inputs_and_never_an_accident(store, sql, items):
    assert run(store, sql)[0]["item"] == list(items)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELEC 1", "cannot be read"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("DROP TABLE sales", "one SELECT"),
        ("SELECT * FROM sale", 'Did you mean "sales"'),
        ("SELECT $when", r"parameter \$when"),
        ("SELECT nope FROM sales", "nope"),
        ("SELECT item::INT FROM sales", "Could not convert"),
        ("SELECT * FROM read_csv('own.csv')", "disabled"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(store, write, sql, message):
    write("own.csv", "a\n1\n")

    with pytest.raises(odvs.InputError, match=message):
        run(store, sql)

    assert "out" not in store.datasets()


def test_a_damaged_input_is_a_failure_of_storage_and_not_of_the_query(store):
    [file] = store.settings.home.glob("warehouse/*/sales-*/data/*.parquet")
    content = bytearray(file.read_bytes())
    content[30:60] = bytes(30)
    file.write_bytes(content)

    with pytest.raises(odvs.StorageError, match="damaged"):
        run(store, "SELECT * FROM sales")
