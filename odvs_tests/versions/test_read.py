import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import odvs


def test_a_pandas_frame_comes_back_equal(store):
    frame = pd.DataFrame(
        {
            "id": [3, 1, 1],
            "Full Name": [" Ann ", None, ""],
            "score": [0.5, None, -0.0],
            "big": pd.array([9007199254740993, None, 1], "Int64"),
            "ok": pd.array([True, None, False], "boolean"),
            "at": pd.to_datetime(["2024-01-01 10:00:00.000001", None, None]).as_unit("us"),
        }
    )
    store.dataset("people").commit(frame, version="v1")
    pd.testing.assert_frame_equal(store.read("people@v1").to_pandas(), frame)


def test_a_version_stays_fixed_while_others_commit(store):
    data = store.dataset("data")
    data.commit(pa.table({"a": [1, 2]}))
    version = store.read("data")
    data.commit(pa.table({"b": ["x"]}), allow_breaking=True)
    assert version.to_arrow().to_pydict() == {"a": [1, 2]}


def test_batches_are_the_rows_in_order(store):
    rows = pa.table({"a": pa.array(range(300_000, 0, -1))})
    store.dataset("data").commit(rows)
    batches = list(store.read("data").to_batches())
    assert len(batches) > 1
    assert pa.Table.from_batches(batches).equals(rows)


def test_columns_are_chosen_by_name_or_label(store, write):
    store.ingest(write("a.csv", "Order ID,Total,Note\n1,2,x\n"), "data")
    assert store.read("data", columns=["note", "Order ID"]).to_arrow().to_pylist() == [
        {"note": "x", "order_id": 1}
    ]
    with pytest.raises(odvs.InputError, match='Did you mean "total"'):
        store.read("data", columns=["totl"])


def test_an_empty_version_keeps_its_columns(store, write):
    store.ingest(write("a.csv", "a,b\n"), "data")
    assert store.read("data").to_arrow().schema == pa.schema({"a": pa.string(), "b": pa.string()})
    assert list(store.read("data").to_pandas().columns) == ["a", "b"]


def test_other_libraries_and_commit_take_a_version_as_a_stream(store):
    store.dataset("data").commit(pa.table({"a": [1, 2]}))
    assert pl.DataFrame(store.read("data")).to_dict(as_series=False) == {"a": [1, 2]}
    assert duckdb.from_arrow(store.read("data")).fetchall() == [(1,), (2,)]
    assert store.dataset("copy").commit(store.read("data")).rows == 2


def test_a_wide_table_reads_whole_and_in_part_after_an_edit(store):
    columns = {f"c{at}": [at, at + 1, at + 2] for at in range(100)}
    store.dataset("wide").commit(pa.table(columns), key=["c50"])
    columns["c99"][1] = -1
    assert store.dataset("wide").commit(pa.table(columns)).changed == 1
    assert store.read("wide").to_arrow().to_pydict() == columns
    some = [f"c{at}" for at in range(99, 0, -3)]
    assert store.read("wide", columns=some).to_arrow().equals(pa.table(columns).select(some))
