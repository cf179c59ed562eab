"""json, UUIDs, durations and nanoseconds in queries, their results and what is derived."""

import json
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odvs
from odvs.sql.query import Input, Query
from odvs_tests.logical_types import UUIDS, all_of, commit_chat, commit_typed, typed_table
from odvs_tests.releases import is_before

# The columns whose nanoseconds the installed DuckDB has no type for.
TOO_FINE = [n for n, since in {"clock": "1.5", "sent": "2"}.items() if is_before("duckdb", since)]
EXACT = [name for name in ("id", "doc", "uid", "seen", "clock") if name not in TOO_FINE]


def values(store, query):
    return [list(row.values()) for row in store.sql(query).to_dict()["rows"]]


def test_a_query_reaches_into_json(store):
    commit_chat(store)

    found = values(store, "SELECT tool->>'k', tool.a, content[0].text, meta.n FROM chat")

    assert found == [["v", None, None, 1], [None, {}, " hi\n", 2], [None] * 4]


def test_results_show_json_as_values(store, cli):
    commit_chat(store)
    query = "SELECT content, tool, [content] AS many FROM chat"

    shown = cli("sql", query, "--json")
    cli("sql", query, "--output", "out.jsonl")

    assert "NaN" not in shown.out
    assert shown.json["rows"] == [
        {"content": row["content"], "tool": row["tool"], "many": [row["content"]]}
        for row in store.read("chat").records(0, 3)
    ]
    assert json.loads(Path("out.jsonl").read_text().splitlines()[2])["content"] == "12"
    assert store.sql(query).to_pandas()["content"][1] == [{"type": "text", "text": " hi\n"}]


def test_values_pass_through_exactly(store, cli):
    given = typed_table().drop_columns(TOO_FINE)
    commit_typed(store, given)

    store.sql("FROM typed").export("out.parquet")

    for found in (store.sql("FROM typed").to_arrow(), pq.read_table("out.parquet")):
        assert found.select(EXACT).equals(given.select(EXACT))
        assert found["wait"].to_pylist() == given["wait"].to_pylist()
        for name in {"took", "sent"}.difference(TOO_FINE):
            assert found[name].cast(pa.int64()).equals(given[name].cast(pa.int64()))
    shown = cli("sql", "SELECT uid, wait FROM typed").out
    assert UUIDS[1] in shown
    assert "PT0H1M1S" in shown


@pytest.mark.parametrize(
    "where, ids",
    [
        (f"uid = '{UUIDS[1]}'", [2]),
        (f"uid > '{UUIDS[2]}'", [2]),
        (f"uid IN ('{UUIDS[0]}', '{UUIDS[2]}')", [1, 3]),
        ("doc->>'k' = 'v'", [1]),
        ("doc IS NULL", [3]),
        ("wait > INTERVAL '60.5 seconds'", [1]),
        ("wait IS NOT NULL", [1, 2]),
        ("took = 1500000001", [1]),
        ("took < 0", [2]),
        ("seen = '2023-11-14 22:13:20.123456790'", [2]),
        ("seen > TIMESTAMP_NS '2023-11-14 22:13:20.123456789'", [2]),
        ("seen > TIMESTAMP '2023-11-14 22:13:20.123456'", [1, 2]),
        ("sent <= '2023-11-14 22:13:20.123456789Z'", [1]),
        ("seen IN (SELECT max(seen) FROM typed)", [2]),
        ("clock = '00:00:00.000000001'", [1]),
        ("huge > 9223372036854775807", [1]),
    ],
)
def test_filters_find_their_rows_among_files_of_one_row(store, where, ids):
    commit_typed(store, partition_columns=["id"])
    query = f"SELECT id FROM typed WHERE {where} ORDER BY id"

    if (name := where.split()[0]) in TOO_FINE:
        with pytest.raises(odvs.InputError, match=f'"{name}" has nanoseconds'):
            values(store, query)
    else:
        assert values(store, query) == [[n] for n in ids]


@pytest.mark.parametrize("declared", [False, True])
def test_nan_is_greater_than_any_number_and_the_zeros_are_equal(store, declared):
    floats = [float("nan"), -0.0, 7.0]
    store.dataset("t").commit(pa.table({"id": [1, 2, 3], "f": floats}))
    store.dataset("u").commit(pa.table({"id": [1, 2, 3], "s": [{"f": f} for f in floats]}))
    sql = """
        SELECT (SELECT list(id) FROM t WHERE f > 5) AS above,
            (SELECT list(id) FROM u WHERE s.f > 5) AS inside,
            (SELECT list(id) FROM t WHERE f IN (0, 3, 8)) AS zero,
            (SELECT count(*) FROM t JOIN t AS other USING (f)) AS joined
    """

    inputs = {name: Input(name) for name in "tu"}
    store.dataset("d").commit(Query(sql, inputs) if declared else store.sql(sql))

    expected = {"above": [1, 3], "inside": [1, 3], "zero": [2], "joined": 3}
    assert store.read("d").to_arrow().to_pylist() == [expected]


def test_nanoseconds_that_are_whole_microseconds_are_intervals(store):
    store.dataset("t").commit(pa.table({"d": pa.array([1000, None, 2 * 10**9], "duration[ns]")}))

    assert values(store, "SELECT typeof(d), d * 2 FROM t WHERE d < INTERVAL 1 SECOND") == [
        ["INTERVAL", "PT0H0M0.000002S"]
    ]


def test_durations_that_add_up_to_centuries_are_exact(store):
    spans = [timedelta(days=365 * 200, seconds=n) for n in range(3)]
    store.dataset("t").commit(pa.table({"d": pa.array(spans, pa.duration("s"))}))

    found = store.sql("SELECT d * $n, -d AS d, d FROM t ORDER BY 2", parameters={"n": 3}).to_arrow()

    assert found.column_names[1:] == ["d", "d_1"]
    assert found.column(0).to_pylist() == [span * 3 for span in reversed(spans)]
    assert found["d"].to_pylist() == [-span for span in reversed(spans)]


def test_intervals_with_months_are_text_and_are_not_committed(store, monkeypatch):
    result = store.sql("SELECT INTERVAL 14 MONTH AS m, {'d': INTERVAL 2 DAY} AS s")

    assert result.to_dict()["rows"] == [{"m": "1 year 2 months", "s": {"d": "PT48H0M0S"}}]
    with pytest.raises(odvs.InputError, match='"m" holds month_day_nano_interval'):
        store.dataset("t").commit(result)
    monkeypatch.setattr("odvs.engines.local.query.BLOCK_ROWS", 1)
    with pytest.raises(odvs.InputError, match="interval with months"):
        store.sql("SELECT to_months(range::INT) FROM range(2)").to_arrow()


@pytest.mark.parametrize("declared", [False, True])
def test_a_derived_dataset_keeps_the_types(store, declared):
    commit_typed(store)
    sql = f"SELECT {', '.join(EXACT)}, wait FROM typed"

    store.dataset("d").commit(Query(sql, {"typed": Input("typed")}) if declared else store.sql(sql))

    found = store.read("d").to_arrow().sort_by("id")
    assert found.select(EXACT).equals(typed_table().select(EXACT))
    assert found["wait"].to_pylist() == typed_table()["wait"].to_pylist()


@pytest.mark.parametrize("name", ["typed", "chat"])
def test_a_dataset_that_takes_its_own_rows_from_a_query_is_unchanged(store, name):
    commit_typed(store, typed_table().drop_columns(["took", "wait", *TOO_FINE]))
    commit_chat(store)
    before = all_of(store, name)

    assert store.dataset(name).commit(store.sql(f"FROM {name}")).status == "unchanged"
    assert all_of(store, name) == before
