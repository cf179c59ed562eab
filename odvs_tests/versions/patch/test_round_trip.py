"""A patch applied to its old side gives its new side."""

import os
import tempfile
from pathlib import Path
from random import Random

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import odvs
from odvs_tests import model
from odvs_tests.deliveries import next_delivery
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_read_alike, exact, in_any_order
from odvs_tests.versions.awkward import ROWS, awkward

EXAMPLES = int(os.environ.get("ODVS_TEST_EXAMPLES", "16"))


def carry(store, tmp_path, old, new, **options):
    """Returns the rows of a dataset in another home, after the patch from `old` to `new`."""
    store.dataset("d").commit(old, version="v1", **options)
    store.dataset("d").commit(new, version="v2", allow_breaking=True)
    store.diff("d@v1", "d@v2", output="p.patch")
    other = odvs.open(tmp_path / "elsewhere")
    other.dataset("copy").commit(old, **options)
    assert other.apply("copy", "p.patch").status == "committed"
    assert other.apply("copy", "p.patch").status == "unchanged"
    assert other.info("copy").columns == store.info("d").columns
    return other.read("copy").to_arrow()


@pytest.mark.parametrize("key", [["id"], []])
def test_every_type_arrives_exactly_as_an_added_changed_or_removed_row(store, tmp_path, key):
    table = awkward()
    moved = table.set_column(0, "id", pa.array([*range(1, ROWS), 0]))
    more = table.set_column(0, "id", pa.array(range(100, 100 + ROWS)))
    most = more.set_column(0, "id", pa.array(range(200, 200 + ROWS)))

    found = carry(
        store, tmp_path, pa.concat_tables([table, more]), pa.concat_tables([moved, most]), key=key
    )

    assert in_any_order(found) == in_any_order(store.read("d@v2").to_arrow())
    assert len(found) == 2 * ROWS


def test_times_beyond_the_years_of_four_digits_arrive(store, tmp_path):
    days = pa.array([0, -800_000, 2_932_897, 2**31 - 1, -(2**31), None], pa.int32())
    ticks = pa.array([0, -(2**56) - 5, 2**58 + 1, 2**63 - 1, -(2**63), None])
    new = pa.table({"day": days.view(pa.date32()), "at": ticks.view(pa.timestamp("us", "UTC"))})

    assert carry(store, tmp_path, new[:1], new).equals(new)


def test_copies_of_a_row_are_counted_without_a_key(store, tmp_path):
    old, new = pa.table({"x": list("aaaaabbc")}), pa.table({"x": list("aaabbbcd")})

    assert sorted(carry(store, tmp_path, old, new)["x"].to_pylist()) == list("aaabbbcd")
    assert Path("p.patch").read_text().splitlines()[-7:-1] == [
        '=3 {"x":"a"}',
        '- {"x":"a"}',
        '- {"x":"a"}',
        '=2 {"x":"b"}',
        '+ {"x":"b"}',
        '+ {"x":"d"}',
    ]


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize(
    "new",
    [
        {"id": [1, 2], "name": ["4.50", "7"], "n": [1, 2]},
        {"id": [1, 2], "x": ["4.50", "7"], "n": [1, 2], "note": [None, ""]},
        {"id": [1, 2], "n": [1, 2]},
        {"n": [1, 2], "x": ["4.50", "7"], "id": [1, 2]},
        {"id": [1, 2], "x": [4.5, 7.0], "n": [1, 2]},
        {"id": [1, 2], "x": ["4.50", "7"], "n": ["1", "two"]},
        {"id": [1, 2], "x": ["4.50", "7"], "n": [1.0, 2.5]},
    ],
    ids=["rename", "add", "drop", "reorder", "to number", "to text", "widen"],
)
def test_schema_changes_arrive(store, tmp_path, new, key):
    old = pa.table({"id": [1, 2], "x": ["4.50", "7"], "n": [1, 2]})

    assert carry(store, tmp_path, old, pa.table(new), key=key).to_pydict() == new


def test_swapped_names_are_not_swapped_back_by_a_second_apply(put, store, rows):
    put(id=[1], a=["x"], b=["y"], options={"key": ["id"], "version": "v1"})
    store.branch("d", "old")
    for names in ("cb", "ca", "ba"):
        put(id=[1], **dict(zip(names, (["x"], ["y"]), strict=True)))
    store.diff("d@v1", "d", output="p.patch")

    assert [store.apply("d@old", "p.patch").status for _ in range(2)] == ["committed", "unchanged"]
    assert rows("d@old") == {"id": [1], "b": ["x"], "a": ["y"]}


def test_a_column_that_an_undo_brought_back_has_its_values_in_the_patch(base, put, store, rows):
    put(id=[1, 2, 3], x=list("abc"), options={"version": "v2"})
    store.branch("d", "narrow")
    store.undo("d")
    store.diff("d@v2", "d", output="p.patch")

    store.apply("d@narrow", "p.patch")

    assert rows("d@narrow")["y"] == [10, 20, 30]


def test_a_new_key_arrives_with_the_rows_that_need_it(base, put, store, rows):
    put(id=[1, 2, 3, 1], x=list("abcz"), y=[10, 20, 30, 40], options={"key": ["id", "x"]})
    store.diff("d@v1", "d", output="p.patch")

    store.apply("d@b", "p.patch")

    assert (rows("d@b"), store.info("d@b").rules["key"]) == (rows(), ["id", "x"])


def test_a_patch_of_many_blocks_reads_the_same(store, tmp_path, monkeypatch):
    monkeypatch.setattr("odvs.versions.user_files._BLOCK_BYTES", 50)
    monkeypatch.setattr("odvs.columnar.rows.BLOCK_ROWS", 4)
    old = pa.table({"id": range(40), "x": ["x" * (n % 7) for n in range(40)]})
    new = pa.table({"id": range(5, 45), "x": ["x" * (n % 3) for n in range(5, 45)]})

    assert exact(carry(store, tmp_path, old, new, key=["id"])) == exact(new)


@on_every_backend
def test_stock_readers_read_what_was_applied(backend, base, put, store, rows):
    put(id=[1, 3, 4], x=list("Acd"), y=[10, 30, 40], z=[None, 0.5, 1.5])
    store.diff("d@v1", "d", output="p.patch")

    store.apply("d@b", "p.patch", version="v2")

    assert rows("d@v2") == rows()
    assert_read_alike(store, "d", "v2")


@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_a_copy_that_takes_each_patch_keeps_up_with_a_random_history(seed):
    random, head = Random(seed), model.State()
    with tempfile.TemporaryDirectory() as home:
        store, patch = odvs.open(home), f"{home}/p.patch"
        for number in range(5):
            delivery = next_delivery(random, head, incremental=False, on_main=True)
            if head.types and not head.types.keys() & delivery.types.keys():
                break
            for name in ["d"] if number else ["d", "copy"]:
                store.dataset(name).commit(
                    delivery.frame(),
                    version=f"v{number}",
                    key=delivery.key,
                    allow_breaking=True,
                    allow_shrink=True,
                )
            head = delivery
            if number:
                store.diff(f"d@v{number - 1}", f"d@v{number}", output=patch)
                store.apply("copy", patch)
                found = store.read("copy").to_arrow()
                assert found.schema == store.read("d").schema == head.frame().schema
                assert in_any_order(found) == in_any_order(head.frame())
                assert store.apply("copy", patch).status == "unchanged"
