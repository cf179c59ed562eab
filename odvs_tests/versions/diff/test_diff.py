import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import odvs

OLD = "Order ID,Item,Total\n1,tea,2.5\n2,cake,4.0\n3,bun,\n"
NEW = "Order ID,Item,Total\n3,bun,1.5\n1,chai,3.5\n4,pie,6.0\n"


def counts(diff):
    return diff.added, diff.removed, diff.changed, diff.changed_cells


@pytest.fixture
def orders(store, write):
    store.ingest(write("old.csv", OLD), "orders", version="v1", key=["Order ID"])
    store.ingest(write("new.csv", NEW), "orders", version="v2")


@pytest.mark.parametrize("width", [1, 20])
def test_a_few_rows_of_large_row_groups_are_diffed_exactly(store, width):
    ids = np.arange(40_000)
    columns = {f"n{at}": pa.array(ids % (at + 2), mask=ids % 3 == 0) for at in range(width)}
    texts = pa.array(["a", None, "é"]).take(ids % 3)
    lists = pa.ListArray.from_arrays(np.arange(40_001), ids)
    old = pa.table({"id": ids, **columns, "text": texts, "list": lists, "v": ids})
    edited, removed = [0, 8191, 8192, 39_999], [1, 30_000]
    new = old.drop_columns("v").append_column("v", [ids + np.isin(ids, edited)])
    store.dataset("t").commit(old, key=["id"])
    store.dataset("t").commit(new.take(np.delete(ids, removed)))

    diff = store.diff("t@HEAD~1", "t")

    assert counts(diff) == (0, 2, 4, 4)
    assert diff.removed_rows().to_pylist() == old.take(removed).to_pylist()
    assert [side.to_pylist() for side in diff.changed_rows()] == [
        table.take(edited).to_pylist() for table in (old, new)
    ]


def test_a_keyed_diff_gives_each_cell_with_old_and_new(store, orders):
    diff = store.diff("orders@v1", "orders@v2")
    assert counts(diff) == (1, 1, 2, 3)
    assert list(diff.cells()) == [
        {"key": {"order_id": 3}, "column": "total", "old": None, "new": 1.5},
        {"key": {"order_id": 1}, "column": "item", "old": "tea", "new": "chai"},
        {"key": {"order_id": 1}, "column": "total", "old": 2.5, "new": 3.5},
    ]
    assert diff.added_rows().to_pylist() == [{"order_id": 4, "item": "pie", "total": 6.0}]
    assert diff.removed_rows().to_pylist() == [{"order_id": 2, "item": "cake", "total": 4.0}]
    assert [side["item"].to_pylist() for side in diff.changed_rows()] == [
        ["bun", "tea"],
        ["bun", "chai"],
    ]


def test_without_a_key_an_edit_is_a_removal_and_an_addition(store, orders):
    assert counts(store.diff("orders@v1", "orders@v2", key=[])) == (3, 3, 0, 0)


@pytest.mark.parametrize(
    "sides", [("orders@v1", "new.csv"), ("old.csv", "orders"), (Path("old.csv"), "orders@v2")]
)
def test_either_side_may_be_a_file(store, orders, sides):
    assert counts(store.diff(*sides)) == (1, 1, 2, 3)


def test_two_files_compare_without_making_a_dataset(store, write):
    diff = store.diff(write("old.csv", OLD), write("new.csv", NEW), key=["Order ID"])
    assert counts(diff) == (1, 1, 2, 3)
    assert store.datasets() == []


def test_a_file_equals_the_version_made_from_it(store, write):
    dirty = write("dirty.csv", "Name,N\n a ,1\n a ,1\n,\nb,?\n")
    store.ingest(dirty, "data", null_values=["?"])
    diff = store.diff("data", dirty)
    assert (counts(diff), diff.schema_changes) == ((0, 0, 0, 0), [])


def test_two_datasets_pair_their_columns_by_name(store):
    store.dataset("a").commit(pa.table({"id": [1], "x": [1], "y": [2]}), key=["id"])
    store.dataset("b").commit(pa.table({"y": [2], "x": [5], "id": [1]}))
    assert store.diff("a", "b").changed_by_column == {"x": 1}


def test_a_column_that_turns_to_text_changes_only_where_its_values_do(store, orders, write):
    later = write("later.csv", NEW.replace("1.5", "ERROR").replace("3.5", "3.50"))
    store.ingest(later, "orders", allow_breaking=True)
    diff = store.diff("orders@v2", "orders")
    assert [str(change) for change in diff.schema_changes] == ['retyped "total" (double to string)']
    assert [(cell["old"], cell["new"]) for cell in diff.cells()] == [(1.5, "ERROR")]


def test_rows_are_compared_over_the_shared_columns(store, orders, write):
    store.ingest(write("c.csv", "Order ID,Size\n3,s\n1,m\n4,l\n"), "orders", allow_breaking=True)
    diff = store.diff("orders@v2", "orders")
    assert counts(diff) == (0, 0, 0, 0)
    assert [(c.change, c.column) for c in diff.schema_changes] == [
        ("dropped", "item"),
        ("dropped", "total"),
        ("added", "size"),
    ]


def test_a_column_dropped_and_added_again_shows_its_lost_values(store):
    data = store.dataset("data")
    data.commit(pa.table({"id": [1], "x": [7]}), key=["id"], version="v1")
    data.commit(pa.table({"id": [1]}), allow_breaking=True)
    data.commit(pa.table({"id": [1], "x": pa.nulls(1, pa.int64())}))
    assert counts(store.diff("data@v1", "data")) == (0, 0, 1, 1)


def test_the_dict_is_strict_json_and_says_when_it_is_cut(store):
    data = store.dataset("data")
    data.commit(pa.table({"id": [1, 2, 3], "x": [0.0, 1.0, 2.0]}), key=["id"])
    data.commit(pa.table({"id": [1, 2, 3], "x": [-0.0, float("nan"), 2.0]}))
    diff = store.diff("data@HEAD~1", "data")
    whole, cut = (json.loads(json.dumps(diff.to_dict(n), allow_nan=False)) for n in (None, 1))
    assert ([str(cell["new"]) for cell in whole["cells"]], whole["truncated"]) == (
        ["-0.0", "nan"],
        False,
    )
    assert (len(cut["cells"]), cut["changed"], cut["truncated"]) == (1, 2, True)


@pytest.mark.parametrize(
    ("other", "message"), [("gone.csv", "no file gone.csv"), ("order", "no dataset")]
)
def test_a_missing_side_is_named_as_what_it_looks_like(store, orders, other, message):
    with pytest.raises(odvs.InputError, match=message):
        store.diff("orders", other)


def test_a_version_made_from_a_frame_equals_its_export(store):
    store.dataset("data").commit(pa.table({"A b": [" x ", " x ", None]}))
    store.export("data", "out.parquet")
    assert counts(store.diff("data", "out.parquet")) == (0, 0, 0, 0)
