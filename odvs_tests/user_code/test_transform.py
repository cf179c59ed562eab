"""The user's function between typing and dedup."""

import hashlib
import inspect
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import odvs
from odvs.orchestration import entries

AWKWARD = pa.table(
    {
        "id": pa.array([1, 2, 3, 4], pa.int16()),
        "long": [2**62 + 1, None, -(2**62) - 1, 5],
        "price": pa.array([Decimal("1234567.10"), None, Decimal("0.10"), 1], pa.decimal128(12, 2)),
        "ratio": [0.5, None, float("nan"), -0.0],
        "flag": [True, None, False, True],
        "day": [date(1, 1, 1), None, date(9999, 12, 31), date(2024, 2, 29)],
        "clock": pa.array([time(1), None, time(23, 59, 59), time(0)], pa.time32("s")),
        "at": pa.array(
            [datetime(2024, 3, 1, tzinfo=UTC), None] * 2, pa.timestamp("s", "Asia/Tokyo")
        ),
        "took": pa.array([timedelta(1), None] * 2, pa.duration("ms")),
        "size": pa.DictionaryArray.from_arrays(
            pa.array([2, None, 0, 0], pa.int8()), ["S", "M", "L"], ordered=True
        ),
        "token": pa.array([uuid.UUID(int=n).bytes for n in range(3)] + [None], pa.uuid()),
        "doc": pa.array(["[1]", None, "null", '{"b": 1.10, "a": 1e400}'], pa.json_()),
        "ids": [[1], None, [2**62 + 1, None], []],
        "point": [{"x": 1, "y": "a"}, None, {"x": 2**62 + 1, "y": None}, {"x": None, "y": None}],
        "tags": pa.array([[("a", 1)], None, [], [("b", None)]], pa.map_(pa.string(), pa.int32())),
        "vector": pa.array([[0.5, 1]] * 4, pa.list_(pa.float32(), 2)),
        "nothing": pa.nulls(4, pa.int8()),
    }
)
RENAMED = {name: f"{name}_2" for name in AWKWARD.column_names if name != "id"}


def with_pandas(frame):
    return frame[frame["id"] > 1].sort_values("id", ascending=False).reset_index(drop=True)


def renaming(frame: pd.DataFrame):
    return with_pandas(frame).rename(columns=RENAMED)


def with_polars(frame: pl.DataFrame):
    return frame.filter(pl.col("id") > 1).reverse()


def lazily(frame: "pl.LazyFrame"):
    return with_polars(frame).rename(RENAMED)


def with_arrow(frame: pa.Table):
    return frame.take([3, 2, 1])


def priced(frame):
    frame["price"] = frame["price"].str.removesuffix(" EUR").astype(float)
    return frame.rename(columns={"zip": "postcode"}).drop(columns="note").assign(shop="web")


def rows(store):
    return store.read("d").to_arrow().to_pylist()


def write_arrow(path, table):
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)
    return path


@pytest.mark.parametrize("function", [with_pandas, renaming, with_polars, lazily, with_arrow])
def test_columns_that_are_left_alone_come_back_exactly(function, load, store, tmp_path):
    source = write_arrow(tmp_path / "in.arrow", AWKWARD)
    load(source, dataset="plain")

    load(source, function)

    got, wanted = store.read("d").to_arrow(), store.read("plain").to_arrow().take([3, 2, 1])
    assert got.schema.types == wanted.schema.types
    for own, other in zip(got.columns, wanted.columns, strict=True):
        assert repr(own.to_pylist()) == repr(other.to_pylist())


def test_a_conversion_on_purpose_is_kept(load, store, write):
    load(write("in.csv", "a,b\n1,1\n2,2\n"), lambda frame: frame.astype({"a": float, "b": "int8"}))

    assert store.read("d").schema.types == [pa.float64(), pa.int8()]


def test_later_deliveries_are_read_as_the_first_was(load, store, write):
    load(write("1.csv", "Id,Zip,Price,Note\n1,01067,2.50 EUR,x\n"), priced, key="Id")
    store.dataset("d").commit(store.read("d").to_pandas().assign(shop="till"))

    load(write("2.csv", "Id,Zip,Price,Note\n2,10115,3,\n"), priced, incremental=True)
    load(write("3.csv", "Id,Zip,Price,Note\n3,,,\n"), priced, incremental=True)

    assert [list(row.values()) for row in rows(store)] == [
        [1, "01067", 2.5, "till"],
        [2, "10115", 3.0, "web"],
        [3, None, None, "web"],
    ]
    assert store.info("d").schema_version == "1.0"


def test_the_commit_records_the_function_and_the_same_file_changes_nothing(load, store, write):
    source = write("1.csv", "id,zip,price,note\n1,01067,2.50 EUR,x\n")
    load(source, priced)

    recorded = store.info("d").provenance["python_transform"]

    assert recorded["function"] == f"{__name__}:priced"
    assert recorded["sha256"] == hashlib.sha256(inspect.getsource(priced).encode()).hexdigest()
    assert load(source, priced).status == "unchanged"


def test_dedup_key_and_contract_see_the_result(load, store, write):
    source = write("in.csv", "code,n\nx,0\na,1\nA,1\nb,2\n")
    contract = {"columns": [{"name": "n", "min_value": 1}]}

    def upper(frame):
        frame = frame[frame["n"] > 0]
        return pd.DataFrame({"key": frame["code"].str.upper(), "n": frame["n"] * 2})

    result = load(source, upper, key="key", contract=contract)

    assert (rows(store), result.duplicates) == ([{"key": "A", "n": 2}, {"key": "B", "n": 4}], 1)


def test_the_contract_types_the_columns_that_the_function_does_not_convert(load, store, write):
    dtypes = {"tax": "decimal(4,2)", "price": "float64"}
    contract = {"columns": [{"name": name, "dtype": dtype} for name, dtype in dtypes.items()]}

    for name, price in {"1.csv": "2.50 EUR", "2.csv": "3"}.items():
        load(write(name, f"tax,price,note\n0.10,{price},x\n"), priced, contract=contract)

    assert rows(store) == [{"tax": Decimal("0.10"), "price": 3.0, "shop": "web"}]


def test_a_failing_row_is_named_by_its_line_or_else_by_its_place_in_the_result(load, write):
    source = write("in.csv", "id,n\n1,5\n2,6\n3,-1\n")
    contract = {"columns": [{"name": "n", "min_value": 0}]}

    with pytest.raises(odvs.ContractError, match=r"line 4 of in\.csv"):
        load(source, lambda frame: frame[1:].reset_index(drop=True), contract=contract)
    with pytest.raises(odvs.ContractError, match="row 3 of the transform's result"):
        load(source, lambda frame: frame * 100, contract=contract)


def test_typing_makes_no_two_rows_equal(load, store, write):
    load(write("in.csv", "release\n3.1\n3.10\n"), lambda frame: frame)

    assert rows(store) == [{"release": "3.1"}, {"release": "3.10"}]


def test_it_may_aggregate_or_keep_no_row(load, store, write):
    source = write("in.csv", "shop,n\na,1\nb,2\na,3\n")

    load(source, lambda frame: frame.groupby("shop").sum())
    assert rows(store) == [{"shop": "a", "n": 4}, {"shop": "b", "n": 2}]

    load(source, lambda frame: frame[:0], allow_shrink=True)
    assert (rows(store), store.info("d").schema_version) == ([], "1.0")


def test_it_may_read_json_and_replace_a_nested_value(load, store, write):
    source = write("in.jsonl", '{"id": 1, "o": {"a": 1}}\n{"id": 2, "o": {"a": 2}}\n')

    def in_place(frame):
        frame["o"][0]["a"] = 2
        return frame

    load(source, in_place)

    assert rows(store) == [{"id": 1, "o": {"a": 2}}, {"id": 2, "o": {"a": 2}}]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda frame: Path("no such file").read_text(),
            r"(?s)test_transform\.py.*FileNotFoundError",
        ),
        (lambda frame: exit(0), "SystemExit"),
        (lambda frame: None, "returned None"),
        (lambda frame: frame["a"], "returned a Series"),
        (lambda frame: frame[["a", "a"]], 'repeated names: "a"'),
    ],
)
def test_a_faulty_transform_commits_nothing(function, message, load, store, write):
    with pytest.raises(odvs.InputError, match=message):
        load(write("in.csv", "a\n1\n"), function)

    assert entries(store) == {}


def test_it_is_refused_where_it_could_not_be_right(load, write):
    write("in/1.csv", "id,a\n1,1\n")
    write("in/2.csv", "id,b\n2,1\n")

    with pytest.raises(odvs.InputError, match="cannot run on Spark"):
        load("in/1.csv", with_pandas, engine="spark")
    with pytest.raises(odvs.InputError, match="different columns"):
        load("in/*.csv", with_pandas, key="id", incremental=True)


def test_the_lineage_names_the_function_and_the_rows_that_it_dropped(load, write, store):
    def positive(frame):
        return frame[frame.n > 0]

    load(write("a.csv", "n\n0\n1\n"), positive)

    [step] = (n for n in store.registry.lineage("d").nodes if n.label == "python_transform")
    assert step.summary.endswith("positive, 2 to 1 row")
