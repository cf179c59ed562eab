"""Without a key, two changes to one row are a conflict."""

import random
from pathlib import Path

import pytest

import odvs

IDS = [1, 2, 3]


@pytest.fixture
def plain(put, store):
    put(id=IDS, x=list("abc"), y=[0, 0, 0], options={"version": "v1"})
    store.branch("d", "b")


@pytest.fixture
def both_edit(plain, put):
    put(id=IDS, x=list("Abc"), y=[0, 0, 0])
    put("b", id=IDS, x=list("abc"), y=[1, 0, 0])


def conflicts(call, *arguments):
    with pytest.raises(odvs.ConflictError, match="merge --key") as error:
        call(*arguments)
    assert set(error.value.conflicts["kind"].to_pylist()) == {"row"}
    return error.value.conflicts.to_pylist()


@pytest.mark.parametrize(
    ("answer", "first"),
    [("ours", ["A0"]), ("theirs", ["a1"]), ("base", ["a0"]), ("both", ["A0", "a1"])],
)
def test_two_edits_of_one_row_conflict(both_edit, store, rows, answer, first):
    (found,) = conflicts(store.merge, "d@b")
    assert (found["ours"], found["theirs"]) == ('{"id":1,"x":"A","y":0}', '{"id":1,"x":"a","y":1}')

    store.merge("d@b", resolutions={found["conflict"]: answer})

    assert sorted(f"{x}{y}" for x, y in zip(rows()["x"], rows()["y"], strict=True)) == [
        *first,
        *("b0", "c0"),
    ]


def test_a_given_key_merges_cells_and_is_not_kept(both_edit, cli, store, rows):
    assert cli("merge", "d@b").status == 4

    assert cli("merge", "d@b", "--key", "id", "--json").json["changed"] == 1

    assert rows() == {"id": IDS, "x": list("Abc"), "y": [1, 0, 0]}
    assert store.info("d").rules["key"] == []


@pytest.mark.parametrize(("key", "cause"), [("y", "several have y=0"), ("di", 'no column "di"')])
def test_a_given_key_must_tell_the_rows_apart(both_edit, store, key, cause):
    with pytest.raises(odvs.InputError, match=cause):
        store.merge("d@b", key=[key])


@pytest.mark.parametrize(("editor", "remover"), [("main", "b"), ("b", "main")])
@pytest.mark.parametrize(
    "edited",
    [
        {"id": [2, 3, 1], "x": list("bcZ"), "y": [0, 0, 9]},
        {"id": [9, 2, 3], "x": list("Zbc"), "y": [9, 0, 0]},
    ],
    ids=["moved, with its id", "in place, in every cell"],
)
def test_an_edit_against_a_removal_conflicts(plain, put, store, rows, editor, remover, edited):
    put(editor, **edited)
    put(remover, id=[2, 3], x=list("bc"), y=[0, 0])

    assert len(conflicts(store.merge, "d@b")) == 1
    store.merge("d@b", prefer="ours" if remover == "main" else "theirs")

    assert rows()["id"] == [2, 3]


def test_a_moved_row_is_known_by_most_of_its_cells(put, store):
    put(p=[0, 0, 1, 1], q=[0, 1, 0, 1], r=[0, 0, 0, 0])
    put("b", p=[0, 1, 1, 0], q=[1, 0, 1, 0], r=[0, 0, 0, 5])
    put(p=[0, 1, 1], q=[1, 0, 1], r=[0, 0, 0])

    assert len(conflicts(store.merge, "d@b")) == 1


def test_the_same_removal_and_edits_of_other_rows_merge(plain, put, store, rows):
    put(id=[2, 3], x=list("Bc"), y=[0, 0])
    put("b", id=[2, 3], x=list("bC"), y=[0, 0])

    store.merge("d@b")

    assert rows() == {"id": [2, 3], "x": list("BC"), "y": [0, 0]}


def test_a_new_row_beside_the_same_removal_may_be_an_edit(plain, put, store, rows):
    put(id=[2, 3, 4], x=list("Bcd"), y=[0, 0, 0])
    put("b", id=[2, 3, 5], x=list("bCe"), y=[0, 0, 0])

    (found,) = conflicts(store.merge, "d@b")
    store.merge("d@b", resolutions={found["conflict"]: "both"})

    assert rows() == {"id": [2, 4, 3, 5], "x": list("BdCe"), "y": [0, 0, 0, 0]}


def reviews(changes, seed=None):
    """Labelled texts, of which `changes` replaces some by their number, or removes them."""
    found = [(changes.get(n, f"review {n}"), ("pos", "neg")[n % 2]) for n in range(200)]
    found = [row for row in found if row[0] is not None]
    if seed is not None:
        random.Random(seed).shuffle(found)
    return {"text": [text for text, _ in found], "label": [label for _, label in found]}


def test_an_edit_that_an_earlier_merge_moved_conflicts_with_a_removal(put, store, rows):
    put(**reviews({}))
    put("x", **reviews({3: "corrected"}))
    put("y", **reviews({3: None}))
    put(**reviews({50: "another"}))
    store.merge("d@x")

    (found,) = conflicts(store.merge, "d@y")
    assert "corrected" in found["ours"]
    store.merge("d@y", prefer="theirs")

    assert rows() == reviews({3: None, 50: "another"})


@pytest.mark.parametrize("other", [None, "also corrected"])
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_an_edit_that_moved_conflicts(put, store, rows, order, other):
    put(**reviews({}), options={"sort_columns": ["text"]} if order == "sorted" else {})
    put("b", **reviews({3: "corrected"}, seed=1))
    put(**reviews({3: other}, seed=2))

    assert len(conflicts(store.merge, "d@b")) == 1
    store.merge("d@b", prefer="ours")

    assert sorted(rows()["text"]) == sorted(reviews({3: other})["text"])


def test_the_very_same_change_merges_in_any_order(put, store, rows):
    changes = {3: "corrected", 4: None}
    put(**reviews({}))
    put("b", **reviews(changes, seed=1))
    put(**reviews(changes, seed=2))

    store.merge("d@b")

    assert rows() == reviews(changes, seed=2)


def test_an_edit_does_not_silently_lose_the_rows_value_in_a_new_column(plain, put, store, rows):
    put(id=IDS, x=list("Abc"), y=[0, 0, 0])
    put("b", id=IDS, x=list("abc"), y=[0, 0, 0], z=[7, 8, 9])

    assert len(conflicts(store.merge, "d@b")) == 1
    store.merge("d@b", key=["id"])

    assert (rows()["x"], rows()["z"]) == (list("Abc"), [7, 8, 9])


@pytest.mark.parametrize("later", [{"id": [1, 2], "x": list("Zb")}, {"id": [2], "x": ["b"]}])
def test_a_revert_conflicts_if_the_row_was_changed_or_removed_since(put, store, later):
    put(id=[1, 2], x=list("ab"))
    put(id=[1, 2], x=list("Ab"), options={"version": "edit"})
    put(**later)

    assert len(conflicts(store.revert, "d@edit")) == 1


def test_a_patch_conflicts_and_takes_a_key(both_edit, store, rows):
    store.diff("d@v1", "d@b", output="p.patch")

    assert conflicts(store.apply, "d", "p.patch") == conflicts(store.merge, "d@b")
    store.apply("d", "p.patch", key=["id"])

    assert rows() == {"id": IDS, "x": list("Abc"), "y": [1, 0, 0]}


def test_a_patch_that_removes_an_edited_row_conflicts(plain, put, store):
    put(id=IDS, x=list("Abc"), y=[0, 0, 0])
    put("b", id=[2, 3], x=list("bc"), y=[0, 0])
    store.diff("d@v1", "d@b", output="p.patch")

    assert len(conflicts(store.apply, "d", "p.patch")) == 1


def test_a_working_copy_conflicts_and_takes_a_key(plain, put, store, cli, rows):
    Path(store.checkout("d").file).write_text("id,x,y\n1,a,1\n2,b,0\n3,c,0\n")
    put(id=IDS, x=list("Abc"), y=[0, 0, 0])

    assert len(conflicts(store.commit)) == 1
    assert cli("commit", "--key", "id").status == 0

    assert rows() == {"id": IDS, "x": list("Abc"), "y": [1, 0, 0]}


def test_a_pull_conflicts_and_takes_a_key(plain, put, store, cli, rows, tmp_path):
    other = odvs.open(tmp_path / "other")
    for person in (store, other):
        person.remote_add("origin", tmp_path / "remote")
    store.push("d")
    other.pull("d")
    other.dataset("d").commit(other.read("d").to_pandas().assign(y=[1, 0, 0]))
    other.push("d")
    put(id=IDS, x=list("Abc"), y=[0, 0, 0])

    assert len(conflicts(store.pull, "d")) == 1
    assert cli("pull", "d", "--key", "id").status == 0

    assert rows() == {"id": IDS, "x": list("Abc"), "y": [1, 0, 0]}
