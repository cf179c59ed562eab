import pyarrow as pa
import pytest

import odvs
from odvs.storage.write.refs import change_refs
from odvs_tests.stock_readers import assert_read_alike


def test_a_revert_undoes_one_commit_and_keeps_the_later_ones(base, put, store, rows):
    put(id=[1, 3, 4], x=list("Acd"), y=[10, 30, 40], options={"version": "v2"})
    put(id=[1, 3, 4], x=list("Acd"), y=[11, 30, 40])

    store.revert("d@v2")

    assert rows() == {"id": [1, 3, 2], "x": list("acb"), "y": [11, 30, 20]}
    assert store.revert("d@v2").status == "unchanged"


@pytest.mark.parametrize("action", ["undo", "redo"])
def test_a_branch_that_is_named_twice_must_be_the_same(base, put, store, action):
    put(id=[1], x=["A"], y=[10])

    with pytest.raises(odvs.InputError, match='Both "b" and "main"'):
        getattr(store, action)("d@b", branch="main")
    assert len(store.log("d")) == 2


def test_a_revert_of_a_cell_that_changed_again_conflicts(base, put, store):
    put(id=[1], x=["A"], y=[10], options={"version": "v2"})
    put(id=[1], x=["Z"], y=[10])

    with pytest.raises(odvs.ConflictError, match='ours "Z", theirs "a"'):
        store.revert("d@v2")


def test_a_revert_brings_a_dropped_column_back_with_its_values(base, put, store, rows):
    put(id=[1, 2, 3], x=list("abc"), options={"version": "v2"})
    put(id=[1, 2, 3], x=list("aBc"))

    store.revert("d@v2", version="v3")

    assert rows() == {"id": [1, 2, 3], "x": list("aBc"), "y": [10, 20, 30]}
    assert_read_alike(store, "d", "v3")


def test_the_first_commit_can_be_reverted_and_another_branchs_cannot(base, put, store, rows):
    put(id=[1, 2, 3, 4], x=list("abcd"), y=[10, 20, 30, 40])
    other = put("b", id=[1], x=["a"], y=[10]).snapshot_id

    store.revert("d@v1")

    assert rows()["id"] == [4]
    with pytest.raises(odvs.InputError, match="no part of branch"):
        store.revert(f"d@{other}")


def test_a_restore_writes_no_row_and_brings_back_schema_order_and_rules(put, store):
    put(id=list(range(9)), x=list("abcdefghi"), options={"key": ["id"]})
    put(id=[8, 7, 6, 5, 4, 3, 2, 9], x=list("ihgfeDcj"), options={"version": "old"})
    put(id=["other"], z=[1], options={"key": [], "partition_columns": ["z"]})
    files = set(store.settings.home.rglob("data/*"))

    result = store.restore("d@old", version="again")

    assert store.read("d").to_arrow() == store.read("d@old").to_arrow()
    assert store.info("d").rules == store.info("d@old").rules
    assert (set(store.settings.home.rglob("data/*")), result.bytes_written) == (files, 0)
    assert (result.rows, result.schema_version, len(store.log("d"))) == (8, "3.0", 4)
    assert_read_alike(store, "d", "again")
    assert store.restore("d@old").status == "unchanged"
    put(id=[8, 7, 6, 5, 4, 3, 2], x=list("ihgfeDc"), options={"version": "next"})
    assert_read_alike(store, "d", "next")


def test_a_snapshot_of_another_engine_can_be_restored(put, store, rows):
    put(n=[1])
    store._backend.catalog.load("d").raw.append(pa.table({"n": [2]}))
    put(n=[3], options={"force": True})

    store.restore("d@HEAD~1")

    assert rows() == {"n": [1, 2]}


def test_undo_and_redo_step_as_an_editor_does(put, store, rows):
    for n in (1, 2, 3):
        put(n=[n])

    def after(*steps):
        return [getattr(store, step)("d") and rows()["n"][0] for step in steps]

    assert after("undo", "undo", "redo", "undo", "redo", "redo") == [2, 1, 2, 1, 2, 3]
    with pytest.raises(odvs.InputError, match="nothing to redo"):
        store.redo("d")
    after("undo")
    put(n=[4])
    with pytest.raises(odvs.InputError, match="nothing to redo"):
        store.redo("d")
    assert after("undo", "undo") == [2, 1]
    with pytest.raises(odvs.InputError, match="nothing to undo"):
        store.undo("d")
    assert rows("d@HEAD~4") == {"n": [3]}


def test_undo_on_a_branch_leaves_main(base, put, cli, rows):
    put("b", id=[1], x=["a"], y=[10])
    put(id=[2], x=["b"], y=[20])

    assert cli("undo", "d@b", "--json").json["added"] == 2
    assert (rows("d@b"), rows()["id"]) == (rows("d@v1"), [2])


def test_a_commit_whose_parent_has_expired_is_not_reverted(put, store, rows):
    put(n=[1], options={"version": "v1"})
    put(n=[1, 2])
    put(n=[1, 2, 3], options={"version": "v3"})
    store.gc("d", keep_unnamed="0h", now=True)

    with pytest.raises(odvs.InputError, match="has expired"):
        store.revert("d@v3")

    assert rows() == {"n": [1, 2, 3]}


@pytest.mark.parametrize("target", ["main", "c"])
@pytest.mark.parametrize("last", ["commit", "undo"])
def test_undo_takes_back_a_whole_fast_forward(put, store, rows, target, last):
    put(n=[0])
    put(n=[1])
    store.branch("d", "c")
    for n in (2, 3, 4):
        put("b", n=[n])
    if last == "undo":
        store.undo("d@b")
    assert store.merge("d@b", into=target).fast_forward
    with pytest.raises(odvs.InputError, match="nothing to redo"):
        store.redo("d", branch=target)

    steps = (store.undo, store.undo, store.redo, store.redo)
    seen = [step("d", branch=target) and rows(f"d@{target}")["n"] for step in steps]

    assert seen == [[1], [0], [1], rows("d@b")["n"]]


def test_undo_follows_main_where_a_fast_forward_left_no_note(put, store, rows):
    put(n=[1])
    put("b", n=[2])
    tip = put("b", n=[3]).snapshot_id
    catalog = store._backend.catalog
    change_refs(catalog, table := catalog.load("d"), {"main": table.snapshots[tip]})

    store.undo("d")

    assert rows() == {"n": [1]}


def test_undo_takes_back_a_whole_pull(put, store, tmp_path):
    other = odvs.open(tmp_path / "other")
    for person in (store, other):
        person.remote_add("origin", tmp_path / "remote")
    for numbers in ([1], [2, 3]):
        for n in numbers:
            put("main", n=[n])
            put("b", n=[-n])
        store.push("d")
        other.pull("d")

    for branch, was in (("main", 1), ("b", -1)):
        other.undo("d", branch=branch)
        assert other.read(f"d@{branch}").to_arrow()["n"].to_pylist() == [was]
