import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import odvs
from odvs.commit import gate
from odvs.versions.working_copy import state
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_read_alike, stock_table
from odvs_tests.storage.warehouse import events

AS_WRITTEN = "id,x,y\n1,a,10\n2,b,20\n3,c,30\n"


@pytest.fixture
def copy(base, store):
    return Path(store.checkout("d").file)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def states(store):
    return {file.file: (file.state, file.behind) for file in store.status()}


def meanwhile(monkeypatch, action):
    """Once, when a commit has been worked out and has yet to land."""
    check, waiting = gate.check_version, [action]

    def interrupted(*arguments):
        if waiting:
            waiting.pop()()
        return check(*arguments)

    monkeypatch.setattr(gate, "check_version", interrupted)


@on_every_backend
def test_edits_are_shown_and_committed_in_the_files_order(backend, base, store, rows):
    copy = Path(store.checkout("d").file)
    assert copy.read_text() == AS_WRITTEN
    copy.write_text(text := "id,x,y\r\n1,A,10\r\n4, d ,\r\n3,c,30\r\n")

    (status,), changes = store.status(), store.diff()
    result = store.commit(message="Fix", version="v2", author="ann")

    for counts in (status, changes, result):
        assert (counts.added, counts.removed, counts.changed) == (1, 1, 1)
    assert rows("d@v2") == {"id": [1, 4, 3], "x": ["A", " d ", "c"], "y": [10, None, 30]}
    assert (store.log("d")[0].message, store.log("d")[0].author) == ("Fix", "ann")
    assert (copy.read_bytes().decode(), states(store)) == (text, {"d.csv": ("unchanged", 0)})
    assert_read_alike(store, "d", "v2")


def test_a_commit_costs_its_edits(store):
    first = store.dataset("t").commit(events(20_000), key=["id"])
    edit(Path(store.checkout("t").file), "\n777,", "\n20777,")

    assert store.commit().bytes_written < first.bytes_written / 50


def test_edits_are_merged_into_a_branch_that_has_moved(copy, put, store, rows):
    put(id=[1, 3, 5], x=list("aCe"), y=[11, 30, 50])
    store.table.alter("d", rename_columns={"x": "label"}, allow_breaking=True)
    edit(copy, "1,a,10\n", "1,A,10\n4,d,40\n")
    assert states(store) == {"d.csv": ("changed", 2)}
    assert store.diff().changed_cells == 1

    assert store.commit().merged

    assert copy.read_text() == "id,x,y\n1,A,11\n3,C,30\n5,e,50\n4,d,40\n"
    assert states(store) == {"d.csv": ("unchanged", 0)}
    edit(copy, "4,d", "4,D")
    assert not store.commit().merged
    assert rows() == {"id": [1, 3, 5, 4], "label": list("ACeD"), "y": [11, 30, 50, 40]}


def test_a_conflict_leaves_the_file_and_the_branch_until_it_is_settled(copy, put, store, rows):
    head = put(id=[1, 2, 3], x=list("zbc"), y=[10, 20, 30])
    copy.write_text(text := "id,x,y\n1,A,10\n2,B,20\n3,c,30\n")

    with pytest.raises(odvs.ConflictError, match=r"theirs is d\.csv") as error:
        store.commit()
    assert (copy.read_text(), store.info("d").snapshot_id) == (text, head.snapshot_id)
    (conflict,) = error.value.conflicts.to_pylist()
    assert (conflict["base"], conflict["ours"], conflict["theirs"]) == ("a", "z", "A")
    store.commit(resolutions={conflict["conflict"]: "ours"})

    assert (rows()["x"], copy.read_text()) == (list("zBc"), "id,x,y\n1,z,10\n2,B,20\n3,c,30\n")


def test_a_commit_that_loses_a_race_is_merged(copy, put, store, rows, monkeypatch):
    edit(copy, "1,a", "1,A")
    meanwhile(monkeypatch, lambda: put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30]))

    store.commit()

    assert (rows()["x"], "2,B" in copy.read_text()) == (list("ABc"), True)


def test_a_file_that_is_saved_during_a_merge_keeps_its_edits(copy, put, store, rows, monkeypatch):
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    edit(copy, "1,a", "1,A")
    meanwhile(monkeypatch, lambda: edit(copy, "3,c", "3,C"))

    assert "saved just now" in store.commit().warnings[-1]
    store.commit()

    assert rows()["x"] == list("ABC")


def test_without_a_key_rows_merge_as_counted_sets(put, store, rows):
    put(x=list("aab"))
    copy = Path(store.checkout("d").file)
    put(x=list("aabc"))
    copy.write_text("x\na\nb\nb\n")

    store.commit()

    assert sorted(rows()["x"]) == list("abbc")


@pytest.mark.parametrize("moved", [False, True])
def test_a_new_order_is_an_edit(copy, put, store, rows, moved):
    if moved:
        put(id=[4, 1, 2, 3], x=list("dabC"), y=[40, 10, 20, 30])
    copy.write_text("id,x,y\n3,c,30\n1,a,10\n2,b,20\n")
    assert store.status()[0].reordered

    store.commit()

    assert rows()["x"] == (list("Cabd") if moved else list("cab"))


def test_an_order_that_the_sort_columns_undo_is_no_edit(put, store):
    put(id=[1, 2], options={"sort_columns": ["id"]})
    Path(store.checkout("d").file).write_text("id\n2\n1\n")

    assert (states(store), store.commit().status) == ({"d.csv": ("unchanged", 0)}, "unchanged")


def test_new_columns_and_wider_types_need_no_leave(copy, store, rows):
    copy.write_text("id,x,y,Due Date\n1,a,10.5,2024-01-31\n2,b,20,\n3,c,30,\n")

    result = store.commit()

    assert [(c.change, c.column, c.new) for c in result.schema_changes] == [
        ("added", "due_date", "date"),
        ("widened", "y", "double"),
    ]
    assert (rows()["y"], result.schema_version) == ([10.5, 20, 30], "1.1")


@pytest.mark.parametrize(
    ("text", "refusal", "change"),
    [
        ("id,x\n1,a\n2,b\n3,c\n", 'dropped "y"', "dropped"),
        (AS_WRITTEN.replace("y", "Amount"), 'renamed "amount"', "renamed"),
        (AS_WRITTEN.replace("id", "no"), 'renamed "no"', "renamed"),
        (AS_WRITTEN.replace("20", "n/a"), 'holds "n/a" on line 3 of d.csv', "retyped"),
    ],
)
def test_breaking_the_schema_needs_leave(copy, store, text, refusal, change):
    copy.write_text(text)
    assert [c.change for c in store.status()[0].schema_changes] == [change]

    with pytest.raises(odvs.RejectedError, match=refusal):
        store.commit()
    result = store.commit(allow_breaking=True)

    assert ([c.change for c in result.schema_changes], result.schema_version) == ([change], "2.0")


def test_a_renamed_column_keeps_a_type_that_its_text_does_not_show(put, store, rows):
    put(id=[1, 2], code=["1", ""], options={"key": ["id"]})
    Path(store.checkout("d").file).write_text("id,zip\n1,1\n2,\n")

    assert [c.change for c in store.commit(allow_breaking=True).schema_changes] == ["renamed"]
    assert rows()["zip"] == ["1", ""]


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (AS_WRITTEN + "1,z,10\n", "line 2 of d.csv and line 5 of d.csv"),
        ("x,y\na,10\n", 'lacks "id"'),
        (AS_WRITTEN.replace("30", "99"), "contract"),
    ],
)
def test_a_rejected_commit_leaves_nothing_behind(base, put, store, text, refusal):
    contract = {"columns": [{"name": "y", "max_value": 50}]}
    head = put(id=[1, 2, 3], x=list("abc"), y=[10, 20, 30], options={"contract": contract})
    Path(store.checkout("d").file).write_text(text)

    with pytest.raises(odvs.RejectedError, match=refusal):
        store.commit(branch="new", allow_breaking=True)

    assert sorted(ref.name for ref in store.branch("d")) == ["b", "main"]
    assert (store.status()[0].snapshot_id, store.status()[0].branch) == (head.snapshot_id, "main")


def test_a_dry_run_changes_neither_store_nor_file_nor_state(copy, put, store):
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    edit(copy, "1,a", "1,A")
    before = store.log("d"), store.branch("d"), copy.read_text(), store.status()

    for branch in (None, "new"):
        result = store.commit(dry_run=True, branch=branch)
        assert (result.status, result.changed) == ("dry_run", 1)

    assert (store.log("d"), store.branch("d"), copy.read_text(), store.status()) == before


def test_a_copy_of_an_old_version_takes_nothing_back(base, put, store, rows):
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    result = store.checkout("d@v1")
    assert (result.branch, result.behind) == ("main", 1)
    assert "1 commit behind main" in store.commit().warnings[0]
    assert Path("d.csv").read_text() == AS_WRITTEN

    edit(Path("d.csv"), "1,a", "1,A")
    store.commit()

    assert (rows()["x"], rows("d@v1")["x"]) == (list("ABc"), list("abc"))


def test_a_new_branch_starts_at_the_checkout_and_the_file_follows_it(copy, put, store, rows):
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    edit(copy, "1,a", "1,A")
    store.commit(branch="new")
    edit(copy, "3,c", "3,C")
    store.commit()

    assert (rows("d@new")["x"], rows()["x"]) == (list("AbC"), list("aBc"))
    store.merge("d@new")
    assert rows()["x"] == list("ABC")


def test_a_copy_outside_every_branch_asks_for_one(base, put, store, rows):
    put("b", id=[1, 2], x=list("aB"), y=[10, 20], options={"version": "trial"})
    store.checkout("d@b", "branch.csv")
    assert store.checkout("d@trial", "version.csv").branch is None
    store.branch("d", "b", delete=True)
    for name in ("branch.csv", "version.csv"):
        edit(Path(name), "1,a", "1,A")
        with pytest.raises(odvs.InputError, match="Pass --branch"):
            store.commit(name)

    with pytest.raises(odvs.RejectedError, match="already a version"):
        store.commit("version.csv", branch="trial")
    store.commit("version.csv", branch="main")
    store.commit("branch.csv", branch="b")

    assert (rows()["x"], rows("d@b")["x"]) == (list("Abc"), list("AB"))


def test_edits_and_untracked_files_are_overwritten_only_by_force(copy, put, store, write):
    other = write("other.csv", "mine")
    for text in (AS_WRITTEN.replace("1,a", "1,A"), 'id,"', "id,x,y\n2,b,20\n1,a,10\n3,c,30\n"):
        copy.write_text(text)
        for output in (copy, other):
            with pytest.raises(odvs.RejectedError, match="--force"):
                store.checkout("d", output)
        with pytest.raises(odvs.InputError, match="is a working copy"):
            store.blame("d", output=copy)
        assert (copy.read_text(), other.read_text()) == (text, "mine")

    for output in (copy, other):
        store.checkout("d", output, force=True)
        assert output.read_text() == AS_WRITTEN


def test_a_copy_without_edits_is_brought_up_to_date(copy, put, store):
    copy.write_text(AS_WRITTEN.replace("\n", "\r\n"))
    put(id=[1], x=["a"], y=[10])

    store.checkout("d.csv")

    assert (copy.read_text(), states(store)) == ("id,x,y\n1,a,10\n", {"d.csv": ("unchanged", 0)})


def test_a_missing_file_is_reported_written_again_or_forgotten(copy, store):
    copy.unlink()
    assert states(store) == {"d.csv": ("missing", 0)}
    with pytest.raises(odvs.InputError, match="is missing"):
        store.commit()

    store.checkout("d.csv")
    store.forget(copy)

    assert (store.status(), copy.read_text()) == ([], AS_WRITTEN)


def test_the_state_is_found_from_a_subfolder_and_moves_with_its_folder(base, store, monkeypatch):
    Path("project/deep").mkdir(parents=True)
    monkeypatch.chdir("project")
    store.checkout("d", "data/one.csv")
    monkeypatch.chdir("deep")
    store.checkout("d@b", "two.jsonl")
    monkeypatch.chdir("../..")
    shutil.move("project", "moved")
    edit(Path("moved/data/one.csv"), "1,a", "1,A")

    assert store.diff("moved/data/one.csv").changed == 1
    monkeypatch.chdir("moved/deep")
    assert states(store) == {"../data/one.csv": ("changed", 0), "two.jsonl": ("unchanged", 0)}
    assert store.commit().file == "../data/one.csv"
    content = json.loads(Path("..", state.NAME).read_text())
    assert (content["format"], list(content["files"])) == (1, ["data/one.csv", "deep/two.jsonl"])
    assert [path.name for path in Path().iterdir()] == ["two.jsonl"]


def test_of_several_edited_files_one_must_be_named(copy, store, rows):
    other = Path(store.checkout("d", "other.csv").file)
    edit(copy, "1,a", "1,A")
    edit(other, "2,b", "2,B")

    with pytest.raises(odvs.InputError, match="Name one"):
        store.commit()
    store.commit(other)
    store.commit()

    assert (rows()["x"], states(store)["other.csv"]) == (list("ABc"), ("unchanged", 1))


def test_edits_are_not_guessed_at_once_their_snapshot_is_gone(put, store, rows):
    first = put(id=[1, 2], x=list("ab"), options={"key": ["id"]})
    clean, edited = (Path(store.checkout("d", name).file) for name in ("clean.csv", "edited.csv"))
    put(id=[1, 2], x=list("aB"))
    stock_table(store, "d").maintenance.expire_snapshots().by_id(first.snapshot_id).commit()
    edit(edited, "1,a", "1,A")

    assert all("odvs gc has removed it" in file.problem for file in store.status())
    with pytest.raises(odvs.NotFoundError, match="Move the file aside"):
        store.commit(edited)
    with pytest.raises(odvs.RejectedError, match="--force"):
        store.checkout(edited)
    store.checkout(clean)

    assert (rows()["x"], "2,B" in clean.read_text()) == (list("aB"), True)
    assert store.diff("d", edited).changed == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1}', "damaged"),
        ('{"format": 2}', "Upgrade"),
    ],
)
def test_a_state_file_that_cannot_be_read_stays_as_it_is(base, store, write, content, message):
    path = write(state.NAME, content)

    with pytest.raises(odvs.StorageError, match=message):
        store.checkout("d")

    assert (path.read_text(), Path("d.csv").exists()) == (content, False)


def test_an_export_of_a_frame_still_equals_it_after_a_commit_without_sources(store):
    store.dataset("d").commit(pa.table({"x": [" a", " a", "b"]}))
    edit(Path(store.checkout("d").file), "b", "c")
    store.commit()
    store.export("d", "export.csv")

    changes = store.diff("d", "export.csv")

    assert (changes.added, changes.removed) == (0, 0)
