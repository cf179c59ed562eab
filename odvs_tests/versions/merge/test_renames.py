"""An edit follows a rename that a user stated, and no other."""

from pathlib import Path

import pytest

import odvs
from odvs_tests.stock_readers import assert_read_alike

IDS, NO, EDITED = [1, 2], [False, False], [True, False]


@pytest.fixture
def flags(put, store):
    put(id=IDS, is_test=NO, options={"key": ["id"], "version": "v1"})
    store.branch("d", "b")


def only_conflict(call, *arguments, **options):
    with pytest.raises(odvs.ConflictError) as error:
        call(*arguments, **options)
    (conflict,) = error.value.conflicts.to_pylist()
    assert conflict["kind"] == "renamed column"
    return conflict["conflict"]


@pytest.mark.parametrize(("editor", "renamer"), [("main", "b"), ("b", "main")])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("editor", {"is_test": EDITED, "is_fraud": NO}),
        ("renamer", {"is_fraud": NO}),
        ("rename", {"is_fraud": EDITED}),
    ],
)
def test_an_edit_of_a_replaced_column_conflicts(
    flags, put, store, rows, editor, renamer, answer, expected
):
    put(renamer, id=IDS, is_fraud=NO)
    put(editor, id=IDS, is_test=EDITED)
    word = {"main": "ours", "b": "theirs"}.get({"editor": editor, "renamer": renamer}.get(answer))

    conflict = only_conflict(store.merge, "d@b")
    store.merge("d@b", resolutions={conflict: word or answer}, version="v2")

    assert rows() == {"id": IDS} | expected
    assert_read_alike(store, "d", "v2")


def test_both_columns_merge_on_once_they_are_kept(flags, put, store, rows):
    put("b", id=IDS, is_fraud=NO)
    put(id=IDS, is_test=EDITED)
    store.merge("d@b", prefer="ours")
    put("b", id=IDS, is_fraud=[False, True])

    store.merge("d@b")

    assert rows() == {"id": IDS, "is_test": EDITED, "is_fraud": [False, True]}


@pytest.mark.parametrize("key", [["id"], []])
def test_a_new_rows_value_does_not_cross_either(put, store, rows, key):
    put(id=IDS, is_test=NO, options={"key": key})
    put("b", id=IDS, is_fraud=NO)
    put(id=[1, 2, 3], is_test=[*NO, True])

    only_conflict(store.merge, "d@b")
    store.merge("d@b", prefer="theirs")

    assert rows() == {"id": [1, 2, 3], "is_fraud": [*NO, None]}


def test_an_edit_stays_with_its_name_if_that_is_used_again(flags, put, store, rows):
    put("b", id=IDS, is_fraud=NO)
    put("b", id=IDS, is_fraud=NO, is_test=NO)
    put(id=IDS, is_test=EDITED)

    only_conflict(store.merge, "d@b")
    store.merge("d@b", prefer="ours")

    assert rows() == {"id": IDS, "is_fraud": NO, "is_test": EDITED}


def test_a_revert_does_not_cross_in_either_direction(flags, put, store):
    put(id=IDS, is_test=EDITED, options={"version": "edit"})
    put(id=IDS, is_fraud=EDITED, options={"version": "replacement"})
    put(id=IDS, is_fraud=[True, True])

    for version in ("edit", "replacement"):
        only_conflict(store.revert, f"d@{version}")


@pytest.mark.parametrize("patched", ["edit", "replacement"])
def test_a_patch_does_not_cross(flags, put, store, patched):
    sides = [{"is_test": EDITED}, {"is_fraud": NO}]
    put("b", id=IDS, **sides.pop(patched == "replacement"))
    put(id=IDS, **sides.pop())
    store.diff("d@v1", "d@b", output="p.patch")

    only_conflict(store.apply, "d", "p.patch")


def test_a_patch_follows_columns_that_have_swapped_names(put, store, rows):
    put(id=[1], p=[0], q=[0], options={"key": ["id"], "version": "v1"})
    put("b", id=[1], p=[7], q=[0])
    store.diff("d@v1", "d@b", output="p.patch")
    store.table.alter("d", rename_columns={"p": "q", "q": "p"}, allow_breaking=True)

    store.apply("d", "p.patch")

    assert rows() == {"id": [1], "q": [7], "p": [0]}


def test_a_new_header_in_a_working_copy_states_no_rename(flags, put, store):
    Path(store.checkout("d").file).write_text("id,is_fraud\n1,false\n2,false\n")
    put(id=IDS, is_test=EDITED)

    only_conflict(store.commit, allow_breaking=True)


def test_a_pull_does_not_cross(flags, put, store, tmp_path):
    other = odvs.open(tmp_path / "other")
    for person in (store, other):
        person.remote_add("origin", tmp_path / "remote")
    store.push("d")
    other.pull("d")
    put(id=IDS, is_fraud=NO)
    store.push("d")
    other.dataset("d").commit(other.read("d").to_pandas().assign(is_test=EDITED))

    only_conflict(other.pull, "d")


@pytest.mark.parametrize("commits_since", [False, True])
def test_another_engines_rename_is_followed(flags, put, store, rows, commits_since):
    put("b", id=IDS, is_test=EDITED)
    with store._backend.catalog.load("d").raw.update_schema() as change:
        change.rename_column("is_test", "trial")
    if commits_since:
        put(id=IDS, trial=[False, True])

    store.merge("d@b")

    assert rows() == {"id": IDS, "trial": [True, commits_since]}
