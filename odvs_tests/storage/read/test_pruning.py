"""Partitions and column bounds let stock readers skip files, and never hide a row."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from pyiceberg.expressions import EqualTo, GreaterThanOrEqual, IsNaN, IsNull, LessThanOrEqual

import odvs
from odvs.columnar import rows
from odvs_tests.stock_readers import (
    assert_stock_readers_agree,
    in_any_order,
    stock_table,
    with_polars,
    with_pyiceberg,
)
from odvs_tests.storage.warehouse import live_files, read

MOMENTS = [datetime(1968, 5, 1), datetime(1969, 12, 31, 23, 59, 59), datetime(2024, 2, 29, 13)]
COLUMNS = {
    "int": pa.array([-11, 0, 2**31 - 1], pa.int32()),
    "long": pa.array([-(2**40) - 1, 3, 2**62]),
    "string": pa.array(["", "a/b=c d", "日本語です"]),
    "binary": pa.array([b"", b"\x00\x01\x02", b"\xff" * 20]),
    "boolean": pa.array([False, True, True]),
    "date": pa.array([date(1968, 5, 1), date(1969, 12, 31), date(2024, 2, 29)]),
    "time": pa.array([time(0), time(12, 30), time(23, 59, 59, 999_999)]),
    "timestamp": pa.array(MOMENTS),
    "timestamptz": pa.array([moment.replace(tzinfo=UTC) for moment in MOMENTS]),
    "decimal": pa.array([Decimal("-1.29"), Decimal("0.00"), Decimal("1.28")], pa.decimal128(9, 2)),
    "wide decimal": pa.array(
        [Decimal("-" + "9" * 36 + ".99"), Decimal("0.01"), Decimal("1" * 36 + ".11")]
    ),
    "fixed": pa.array([b"\x00\x00", b"ab", b"\xff\xff"], pa.binary(2)),
}
TIMES = ["date", "timestamp", "timestamptz"]
PARTITIONS = [
    *[("c", kind) for kind in COLUMNS],
    *[("bucket(64, c)", kind) for kind in COLUMNS if kind != "boolean"],
    *[("truncate(2, c)", k) for k in ("int", "long", "string", "binary", "decimal")],
    *[(f"{unit}(c)", kind) for unit in ("year", "month", "day") for kind in TIMES],
    *[("hour(c)", kind) for kind in TIMES[1:]],
]


def numbered(values):
    values = pa.concat_arrays([values, pa.nulls(1, values.type), values])
    return pa.table({"n": range(len(values)), "c": values})


def assert_filters_find_every_row(store, frame):
    table, everything = stock_table(store, "t"), frame.to_pylist()
    filters = [(IsNull("c"), pl.col("c").is_null(), lambda c: c is None)]
    for value in {row["c"] for row in everything if row["c"] is not None and row["c"] == row["c"]}:
        filters.append((EqualTo("c", value), pl.col("c") == value, lambda c, v=value: c == v))
    for for_iceberg, for_polars, holds in filters:
        expected = [row["n"] for row in everything if holds(row["c"])]
        found = with_pyiceberg(table, "main", row_filter=for_iceberg)
        assert sorted(found["n"].to_pylist()) == expected
        assert sorted(with_polars(table, "main", for_polars)["n"].to_pylist()) == expected


@pytest.mark.parametrize(("partition", "kind"), PARTITIONS)
def test_filtered_scans_of_a_partitioned_table_with_deletes_are_exact(store, partition, kind):
    frame = numbered(COLUMNS[kind])
    store.dataset("t").commit(frame, partition_columns=[partition])
    store.dataset("t").commit(frame[1:])
    assert live_files(store)[1]
    assert in_any_order(read(store)) == in_any_order(frame[1:])
    assert_filters_find_every_row(store, frame[1:])
    assert len(stock_table(store, "t").scan(IsNull("c")).plan_files()) == 1


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["a" * 16 + "z", "a" * 17, "é" * 17]),
        pa.array(["m", "m", "z" * 10_000, "a" * 10_000]),
        pa.array(["\U0010ffff" * 17, "a"]),
        pa.array(["a" * 15 + "\ud7ff" + "z", "a"]),
        pa.array([b"\xff" * 17, b"\x00" * 17]),
        pa.array([None, None, 5, None]),
        pa.array([float("nan"), float("nan"), 1.5, float("-inf")]),
        pa.array([0.1, 3.0e38], pa.float32()),
        pa.array([-0.0, -0.0]),
        pa.array([Decimal("-999999999999.999999"), Decimal("0.000001")]),
        COLUMNS["wide decimal"],
    ],
    ids=lambda values: f"{values.type} {ascii(values[0].as_py())[:24]}",
)
def test_column_bounds_hide_no_row(store, monkeypatch, values):
    # Row groups of two rows, so that some hold only nulls, NaN or very long text.
    monkeypatch.setattr(rows, "BLOCK_ROWS", 2)
    frame = numbered(values)
    store.dataset("t").commit(frame)
    assert_filters_find_every_row(store, frame)


def test_nan_is_found_beside_ordinary_numbers(store):
    store.dataset("t").commit(pa.table({"c": [1.0, float("nan"), 2.0]}))
    table = stock_table(store, "t")
    assert len(with_pyiceberg(table, "main", row_filter=IsNaN("c"))) == 1
    # Polars holds NaN to be greater than every number.
    assert len(with_polars(table, "main", pl.col("c") > 5)) == 1


def test_bounds_let_a_reader_skip_files(store):
    for start in (0, 10, 20):
        store.dataset("t").commit(pa.table({"c": range(start, start + 10)}), incremental=True)
    between = GreaterThanOrEqual("c", 10) & LessThanOrEqual("c", 19)
    assert len(stock_table(store, "t").scan(between).plan_files()) == 1


@pytest.mark.parametrize(
    ("values", "partition"),
    [
        ([1.5], "c"),
        ([[1]], "c"),
        ([None], "month(c)"),
        (["text"], "day(c)"),
        ([date(2024, 1, 1)], "hour(c)"),
        ([1], "bucket(0, c)"),
        ([-(2**63)], "truncate(10, c)"),
        ([Decimal("-9.99")], "truncate(100, c)"),
    ],
)
def test_partitioning_that_iceberg_cannot_hold_is_refused(store, values, partition):
    with pytest.raises(odvs.InputError):
        store.dataset("t").commit(pa.table({"c": values}), partition_columns=[partition])
    assert store.datasets() == []


def test_sorting_by_a_nested_column_is_refused(store):
    with pytest.raises(odvs.InputError, match="sort"):
        store.dataset("t").commit(pa.table({"c": [[2], [1]]}), sort_columns=["c"])


def test_a_partition_column_can_be_dropped_and_its_name_used_again(store):
    dataset = store.dataset("t")
    frames = {
        "v1": (pa.table({"id": [1, 2], "c": [5, 6]}), ["c"]),
        "v2": (pa.table({"id": [1, 2]}), []),
        "v3": (pa.table({"id": [1, 2], "c": ["x", "y"]}), ["c"]),
    }
    for tag, (frame, partitions) in frames.items():
        dataset.commit(frame, version=tag, partition_columns=partitions, allow_breaking=True)
    for tag, (frame, _) in frames.items():
        assert read(store, tag).equals(frame)
        assert_stock_readers_agree(stock_table(store, "t"), tag, frame)
