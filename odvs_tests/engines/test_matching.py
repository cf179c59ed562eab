"""No hash and no shortcut changes which rows are equal."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odvs.engines.local import matching
from odvs.engines.local.matching import first_equal, pair_equal
from odvs_tests.columnar.staging import staged
from odvs_tests.stock_readers import exact


def assert_groups_as_a_dict_does(columns):
    table, seen = pa.table(columns), {}
    expected = [seen.setdefault(row, at) for at, row in enumerate(exact(table))]
    assert first_equal(staged(table, 5000)).tolist() == expected


def urls(count):
    return [f"https://example.com/u/{a}/item/{b}" for a in range(count) for b in range(count)]


def test_text_on_which_duckdbs_hash_collides_is_told_apart():
    assert_groups_as_a_dict_does({"url": urls(60) * 2})


@pytest.mark.parametrize("key", [["id"], []])
def test_an_edit_between_texts_with_one_hash_is_committed(store, key):
    old, new = "https://example.com/u/11/item/12", "https://example.com/u/18/item/19"
    store.dataset("t").commit(pa.table({"id": [1], "url": [old]}), key=key)
    result = store.dataset("t").commit(pa.table({"id": [1], "url": [new]}))
    assert result.added + result.changed == 1
    assert store.read("t").to_arrow()["url"].to_pylist() == [new]


def test_rows_are_grouped_correctly_even_if_every_hash_collides(monkeypatch):
    for name in ("fast_hash", "_strong_hash"):
        monkeypatch.setattr(matching, name, lambda block: pa.array(np.zeros(len(block), np.uint64)))
    floats = [0.0, -0.0, float("nan"), None]
    assert_groups_as_a_dict_does({"x": floats * 9, "s": ["", None, "a"] * 12})


@pytest.mark.parametrize(
    "spell", [int, float, str, lambda n: n * 2**45, lambda n: n or None], ids=list("ifswn")
)
def test_a_column_that_is_unique_only_at_the_end_merges_no_rows(spell):
    random, unique = np.random.default_rng(0), matching._SAMPLE_ROWS
    numbers = [*random.integers(0, 50, 3000).tolist(), *range(unique)]
    columns = {"other": random.integers(0, 3, len(numbers)), "id": list(map(spell, numbers))}
    assert matching.distinguishing_column(staged(columns)) == "id"
    assert_groups_as_a_dict_does(columns)


@given(st.lists(st.sampled_from([-(2**63), -1, 0, 1, 5, 2**63 - 1]), max_size=12))
def test_whole_numbers_are_grouped_over_their_full_range(numbers):
    assert_groups_as_a_dict_does({"n": pa.array(numbers, pa.int64())})


@given(*[st.lists(st.integers(0, 3), max_size=150)] * 2)
def test_pairing_is_one_to_one_and_leaves_no_equal_rows_unpaired(old, new):
    partner, _ = pair_equal(*(staged({"v": pa.array(side, pa.int64())}) for side in (old, new)))
    pairs = [(at, other) for at, other in enumerate(partner.tolist()) if other >= 0]
    assert all(new[at] == old[other] for at, other in pairs)
    assert len({other for _, other in pairs}) == len(pairs) == (Counter(old) & Counter(new)).total()


def test_embeddings_are_equal_by_the_same_rules_as_single_floats(store):
    other_nan = np.array([0xFFF8_0000_0000_0001], np.uint64).view(np.float64)[0]
    data = store.dataset("d")
    data.commit(pa.table({"v": [[float("nan"), 1.0], [0.0], [], None, [None], [2.0, 3.0]]}))
    result = data.commit(pa.table({"v": [[other_nan, 1.0], [-0.0], None, [], [None], [2.0]]}))
    assert (result.added, result.removed) == (2, 2)
