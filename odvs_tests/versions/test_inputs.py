"""What a commit records of the versions that its frame was made from."""

import pyarrow as pa
import pytest

import odvs


def recorded(result):
    return [(read.dataset, read.snapshot_id, read.version) for read in result.derivation.inputs]


def test_revisions_and_versions_are_recorded_and_shown_both_ways(store):
    old = store.dataset("Orders").commit(pa.table({"n": [1]}), version="v1")
    store.dataset("Orders").commit(pa.table({"n": [2]}))
    prices = store.dataset("prices").commit(pa.table({"n": [3]}))

    made = store.dataset("t").commit(
        pa.table({"n": [4]}), inputs=["Orders@v1", store.read("prices"), "orders@v1"]
    )

    assert recorded(made) == [
        ("orders", old.snapshot_id, "v1"),
        ("prices", prices.snapshot_id, None),
    ]
    assert "from orders@v1" in store.registry.lineage("t").to_tree()
    assert "feeds t@" in store.registry.lineage("orders@v1").to_tree()


def test_a_branch_stands_for_the_commit_that_was_read(store):
    read = store.dataset("orders").commit(pa.table({"n": [1]}))
    rows = store.read("orders").to_arrow()
    odvs.open().dataset("orders").commit(pa.table({"n": [2]}))

    made = store.dataset("t").commit(rows, inputs="orders")

    assert recorded(made) == [("orders", read.snapshot_id, None)]


def test_a_merged_frame_keeps_its_inputs(store):
    dataset = store.dataset("t")
    base = dataset.commit(pa.table({"id": [1, 2], "n": [0, 0]}), key=["id"], version="v1")
    dataset.commit(pa.table({"id": [1, 2], "n": [1, 0]}))

    dataset.commit(pa.table({"id": [1, 2], "n": [0, 2]}), base="v1", inputs=["t@v1"])

    [read] = store.info("t").provenance["derivation"]["inputs"]
    assert read["snapshot_id"] == str(base.snapshot_id)


def test_inputs_do_not_excuse_a_frame_that_loses_the_rows(store):
    store.dataset("t").commit(rows := pa.table({"n": [1]}), version="v1")

    with pytest.raises(odvs.RejectedError, match="would shrink"):
        store.dataset("t").commit(rows[:0], inputs=["t@v1"])


@pytest.mark.parametrize(
    ("given", "error"), [("nothing", odvs.NotFoundError), (7, odvs.InputError)]
)
def test_a_bad_input_commits_nothing(store, given, error):
    with pytest.raises(error):
        store.dataset("t").commit(pa.table({"n": [1]}), inputs=[given])

    assert store.datasets() == []
