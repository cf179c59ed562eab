"""Unusual names and types come back as they went in."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import odvs
from odvs.exploring import with_stored_types
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_stock_readers_agree, exact, stock_table, with_polars
from odvs_tests.storage.warehouse import read


@pytest.mark.parametrize(
    "names",
    [
        ["a b", "a_x20b", "a_b"],
        ["filename", "file_row_number", "pos", "file_path"],
        ["a.b", "a", "b"],
        ["name", "Name", "NAME"],
        ['say "hi"', "it's", "back`tick", "semi;colon--"],
        ["1st", "_1st", "100%", "a/b"],
        ["größe", "名前", "🙂", "line\nbreak"],
    ],
    ids=" ".join,
)
@on_every_backend
def test_odd_column_names_serve_as_key_partition_and_sort_column(store, names):
    first = pa.table({name: [at, at, 10 + at] for at, name in enumerate(names)})
    first = first.set_column(2, names[2], pa.array([1, 2, 3]))
    rules = {"key": names[2:], "partition_columns": names[:2], "sort_columns": names[2:]}
    store.dataset("t").commit(first, version="v1", **rules)
    store.dataset("t").commit(first[1:], version="v2")
    for tag, frame in (("v1", first), ("v2", first[1:])):
        assert read(store, tag).equals(frame)
        assert_stock_readers_agree(stock_table(store, "t"), tag, frame)


def test_odd_names_within_a_struct_keep_their_own_values(store):
    frame = pa.table({"s": [{"a b": 1, "a_x20b": 2, "c.d": {"e f": 3}}], "s x": [4]})
    store.dataset("t").commit(frame)
    assert read(store).equals(frame)
    assert_stock_readers_agree(stock_table(store, "t"), "main", frame)


def test_a_column_named_like_a_nested_field_is_refused(store):
    with pytest.raises(odvs.InputError, match="dot"):
        store.dataset("t").commit(pa.table({"a": [{"b": 1}], "a.b": [2]}))


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0, 2**32 - 1, None], pa.uint32()),
        pa.array([0, 2**64 - 1], pa.uint64()),
        pa.array([-(2**63), 2**63 - 1]),
        pa.array([date(1, 1, 1), date(9999, 12, 31)], pa.date64()),
        pa.array([datetime(2024, 1, 1, tzinfo=UTC)], pa.timestamp("s", "UTC")),
        pa.array([Decimal("1.5")], pa.decimal256(30, 1)),
        pa.array(["a", None, "a"]).dictionary_encode(),
        pa.array(["a", None, "b" * 30], pa.string_view()),
        pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)),
        pa.array([["a"], None, []], pa.large_list(pa.large_string())),
        pa.array([[], None, [None]]),
        pa.array([{"a": None, "b": 1}, None]),
        pa.array([None, [], [None], [{"a": None}], [{"a": 1}]]),
        pa.array([[(1, [1.5])], None, [(2, None)]], pa.map_(pa.int32(), pa.list_(pa.float32()))),
    ],
    ids=lambda values: str(values.type),
)
def test_values_of_every_arrow_layout_are_kept_and_recognised(store, values):
    frame = pa.table({"c": values})
    store.dataset("t").commit(frame)
    found = read(store)
    assert found.to_pylist() == frame.to_pylist()
    assert store.dataset("t").commit(frame).status == "unchanged"
    theirs = with_polars(stock_table(store, "t"), "main")
    assert theirs.to_pylist() == frame.to_pylist()
    assert exact(theirs.cast(with_stored_types(found).schema)) == exact(with_stored_types(found))


@on_every_backend
def test_a_column_that_is_dropped_and_added_again_does_not_get_its_old_values(store):
    dataset = store.dataset("t")
    dataset.commit(pa.table({"id": [1], "c": ["old"]}), version="v1", key=["id"])
    dataset.commit(pa.table({"id": [1]}), allow_breaking=True)
    dataset.commit(pa.table({"id": [1], "c": pa.nulls(1, pa.string())}))
    assert read(store).to_pylist() == [{"id": 1, "c": None}]
    assert store.diff("t@v1", "t").changed_cells == 1


def test_a_delivery_of_nulls_keeps_the_type_of_its_column(store):
    store.dataset("t").commit(pa.table({"c": [1]}))
    result = store.dataset("t").commit(pa.table({"c": pa.nulls(1, pa.string())}))
    assert (result.schema_changes, read(store).schema.types) == ([], [pa.int64()])


@pytest.mark.parametrize("incremental", [False, True])
def test_a_long_that_no_double_holds_is_not_rounded_by_widening(store, incremental):
    store.dataset("t").commit(pa.table({"c": [2**53 + 1]}))
    with pytest.raises(odvs.RejectedError):
        store.dataset("t").commit(pa.table({"c": [0.5]}), incremental=incremental)
    assert read(store)["c"].to_pylist() == [2**53 + 1]
