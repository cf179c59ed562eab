"""Random commits against a plain model. ODVS_TEST_EXAMPLES sets how many histories are tried."""

import os
import tempfile
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odvs
from odvs_tests import model
from odvs_tests.deliveries import next_delivery
from odvs_tests.stock_readers import assert_stock_readers_agree, exact, stock_table

EXAMPLES = int(os.environ.get("ODVS_TEST_EXAMPLES", "16"))
COMMITS = 8


# With these, a few rows and commits reach the code that otherwise takes millions and dozens.
LOW_THRESHOLDS = {
    "odvs.columnar.rows.BLOCK_ROWS": 7,
    "odvs.engines.local.matching._SAMPLE_ROWS": 3,
    "odvs.storage.write.difference._FILE_ROWS": 10,
    "odvs.storage.write.difference.MAX_DELETE_FILES": 1,
    "odvs.storage.write.manifests.MAX_MANIFESTS": 2,
    "odvs.storage.read.row_order._FILE_WEIGHT": 0,
    "odvs.storage.read.row_order._FOLD_FROM": 2,
    "odvs.storage.write.difference.MAX_SMALL_FILES": 4,
}


@settings(max_examples=EXAMPLES)
@given(seed=st.integers(0, 2**32), low_thresholds=st.booleans())
def test_every_version_equals_the_model_whatever_is_committed_later(seed, low_thresholds):
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for name, value in LOW_THRESHOLDS.items() if low_thresholds else ():
            patch.setattr(name, value)
        check_history(Random(seed), odvs.open(home))


def check_history(random, store):
    versions, tips = {}, {}
    for number in range(COMMITS):
        branch = random.choice(["main", "main", "main", "side"]) if tips else "main"
        parent, tag = tips.get(branch, tips.get("main")), f"v{number}"
        head = versions.get(parent, model.State())
        incremental = random.random() < 0.35
        delivery = next_delivery(random, head, incremental, branch == "main")
        result = store.dataset("t").commit(
            delivery.frame(),
            version=tag,
            branch=branch,
            incremental=incremental,
            key=delivery.key,
            partition_columns=[form.format(name) for form, name in delivery.partitions],
            sort_columns=delivery.sort,
            allow_breaking=True,
            allow_shrink=True,
        )
        state, counts = model.commit(head, delivery, incremental)
        assert (result.added, result.removed, result.changed) == counts
        assert result.rows == len(state.rows)
        assert (result.status == "unchanged") == (repr(state) == repr(head))
        versions[tag], tips[branch] = state, tag
        if parent:
            check_diff(store, versions, parent, tag)

    table = stock_table(store, "t")
    assert [field.name for field in table.schema().fields] == list(versions[tips["main"]].types)
    for tag, state in versions.items():
        found, expected = store.read(f"t@{tag}").to_arrow(), state.frame()
        assert found.schema == expected.schema
        assert exact(found) == exact(expected)
        assert_stock_readers_agree(table, tag, expected)
        other = random.choice(list(versions))
        if all(versions[other].types.get(n, kind) == kind for n, kind in state.types.items()):
            check_diff(store, versions, other, tag)


def check_diff(store, versions, old_tag, new_tag):
    old, new = versions[old_tag], versions[new_tag]
    shared = old.types.keys() & new.types.keys()
    key = next((key for key in (new.key, old.key) if key and set(key) <= shared), ())
    diff = store.diff(f"t@{old_tag}", f"t@{new_tag}")
    assert (diff.added, diff.removed, diff.changed) == model.difference(old, new, key)
    if key and (cells := model.changed_cells(old, new, key)) is not None:
        assert diff.changed_cells == cells
