import csv
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odvs
from odvs.storage.read import scan, snapshot_reader
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.warehouse import edited, events


@pytest.fixture
def blamed(store):
    return lambda revision="d": store.blame(revision).to_arrow()["_odvs_version"].to_pylist()


@pytest.fixture
def named(put):
    def named(version, branch="main", **columns):
        options = {"version": version, "author": f"by {version}", "message": f"Make {version}"}
        return put(branch, options, **columns)

    return named


def story(found):
    return [
        (e.version, e.change, {c.column: (c.old, c.new) for c in e.cells}) for e in found.history
    ]


def by_cell(found):
    return {cell.column: cell.version for cell in found.cells}


@on_every_backend
def test_each_row_has_the_version_author_time_and_message_of_its_last_change(
    backend, base, named, store
):
    named("v2", id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])
    store.dataset("d").commit(pa.table({"id": [4], "x": ["d"], "y": [40]}), incremental=True)
    last, second, first = store.log("d")

    found = store.blame("d").to_arrow().to_pydict()

    assert found["_odvs_version"] == ["v1", "v2", "v1", str(last.snapshot_id)]
    assert found["_odvs_time"] == [first.time, second.time, first.time, last.time]
    assert (found["_odvs_author"][1], found["_odvs_message"][1]) == ("by v2", "Make v2")
    assert (found["x"], found["_odvs_or_earlier"]) == (list("aBcd"), [False] * 4)


def test_rewriting_reordering_renaming_and_retyping_are_no_change(base, named, blamed, store):
    named("v2", id=[3, 2, 1], x=list("cBa"), y=[30, 20, 10])
    named("v3", id=[3, 2, 1], label=list("cBa"), y=[30, 20, 10])
    named("v4", id=["3", "2", "1"], label=list("cBa"), y=[30.0, 20.0, 10.0])
    named("v5", id=["3", "2", "1"], label=list("cBa"))

    assert blamed() == ["v1", "v2", "v1"]
    assert story(store.blame("d", key="2"))[0] == ("v2", "changed", {"label": ("b", "B")})
    assert len(store.blame("d", key="2").history) == 2


def test_a_new_column_changes_the_rows_that_have_a_value_in_it(base, named, blamed, store):
    named("v2", id=[1, 2, 3], x=list("abc"), y=[10, 20, 30], z=[None, "", None])
    assert blamed() == ["v1", "v2", "v1"]

    named("v3", id=[1, 2, 3], x=list("abc"), y=[10, 20, 30])
    store.undo("d", version="v4")
    assert blamed() == ["v1", "v4", "v1"]


def test_a_restore_is_a_change_though_it_reuses_the_files(base, named, blamed, store):
    named("v2", id=[1, 2, 3], x=list("Abc"), y=[10, 20, 30])
    store.restore("d@v1", version="v3")

    assert blamed() == ["v3", "v1", "v1"]


def test_a_merge_credits_the_commits_on_the_branches(base, named, blamed, store):
    named("theirs", "b", id=[1, 2, 3, 4], x=list("ABcd"), y=[10, 20, 30, 40])
    named("ours", id=[1, 2, 3], x=list("abc"), y=[11, 20, 31])
    store.merge("d@b", version="merge")

    assert blamed() == ["ours", "theirs", "ours", "theirs"]
    found = store.blame("d", key=1)
    assert by_cell(found) == {"id": "v1", "x": "theirs", "y": "ours"}
    assert [event.version for event in found.history] == ["ours", "theirs", "v1"]
    assert found.last_change.version == "ours"


@pytest.mark.parametrize(
    ("answer", "credit", "lost", "won"),
    [("ours", "ours", "T", "O"), ("theirs", "theirs", "O", "T"), ("null", "merge", "O", None)],
)
def test_a_conflict_is_credited_to_whoever_gave_the_value(
    base, named, blamed, store, answer, credit, lost, won
):
    named("theirs", "b", id=[1, 2, 3], x=list("Tbc"), y=[10, 20, 30])
    named("ours", id=[1, 2, 3], x=list("Obc"), y=[10, 20, 30])
    with pytest.raises(odvs.ConflictError) as error:
        store.merge("d@b")
    resolutions = {error.value.conflicts["conflict"][0].as_py(): answer}
    store.merge("d@b", version="merge", resolutions=resolutions)

    found = store.blame("d", key=1)

    assert blamed()[0] == by_cell(found)["x"] == credit
    assert story(found)[0] == ("merge", "resolved", {"x": (lost, won)})


def test_a_keys_history_has_its_removal_and_its_return(base, named, store):
    named("v2", id=[1, 2], x=list("ab"), y=[10, None])
    named("v3", id=[1], x=["a"], y=[10])
    named("v4", id=[1, 2], x=list("az"), y=[10, 5])

    assert story(store.blame("d", key=2)) == [
        ("v4", "added", {"id": (None, 2), "x": (None, "z"), "y": (None, 5)}),
        ("v3", "removed", {"id": (2, None), "x": ("b", None), "y": (None, None)}),
        ("v2", "changed", {"y": (20, None)}),
        ("v1", "added", {"id": (None, 2), "x": (None, "b"), "y": (None, 20)}),
    ]
    gone = store.blame("d@v3", key=2)
    assert (gone.cells, gone.last_change.version) == ([], "v3")


def test_without_a_key_each_copy_has_its_own_commit(named, blamed, store):
    named("v1", n=[1, 1, 2], x=list("aab"))
    named("v2", n=[1, 1, 1, 2], x=list("aaaB"))
    named("v3", n=[1.0, 1.0, 1.0, 2.0], x=list("aaaB"))

    assert Counter(blamed()[:3]) == {"v1": 2, "v2": 1}
    assert by_cell(store.blame("d", key={"n": 2})) == {"n": "v1", "x": "v2"}


def test_a_key_that_cannot_be_one_is_explained(base, named, store):
    for key, message in [
        ((1, 2), "The key has 1 column"),
        ("one", "holds long values"),
        (1.5, "holds long values"),
        ({"nope": 1}, "no column"),
        (9, "No commit"),
    ]:
        with pytest.raises(odvs.InputError, match=message):
            store.blame("d", key=key)
    named("v2", id=[1, 2], x=list("aa"), y=[1, 2])
    with pytest.raises(odvs.InputError, match="is no key: 2 rows"):
        store.blame("d", key={"x": "a"})


def test_another_engines_snapshots_are_credited_by_value(base, blamed, store):
    table = stock_table(store, "d")
    table.append(pa.table({"id": [4], "x": ["d"], "y": [40]}))
    appended = str(table.current_snapshot().snapshot_id)
    # This rewrites the file that has rows 1 and 3.
    table.delete("id == 2")
    with table.update_schema() as schema:
        schema.rename_column("x", "label")
    table.append(pa.table({"id": [5], "label": ["e"], "y": [50]}))
    last = str(table.current_snapshot().snapshot_id)

    found = store.blame("d").to_arrow().to_pydict()

    assert dict(zip(found["id"], blamed(), strict=True)) == {1: "v1", 3: "v1", 4: appended, 5: last}
    assert [event.change for event in store.blame("d", key=2).history] == ["removed", "added"]


def test_a_delete_file_of_several_data_files_is_followed(base, named, blamed, monkeypatch):
    named("v2", id=[1, 2, 3], x=list("Abc"), y=[10, 20, 30])
    named("v3", id=[1, 2, 3], x=list("Abc"), y=[10.0, 20.0, 31.0])
    named("v4", id=[1, 2, 3], x=list("ABc"), y=[10.0, 20.0, 31.0])
    # Such a file has no equal bounds on its paths, so it belongs to no data file.
    monkeypatch.setattr(snapshot_reader, "PATH_FIELD_ID", 0)

    assert blamed() == ["v2", "v4", "v3"]


def test_where_history_is_cut_short_the_oldest_commit_left_says_so(put, store):
    first = put(id=[1, 2], x=list("ab"), options={"key": ["id"]})
    put(id=[1, 2], x=list("aB"), options={"version": "v2"})
    put(id=[1, 2, 3], x=list("aBc"), options={"version": "v3"})
    stock_table(store, "d").maintenance.expire_snapshots().by_id(first.snapshot_id).commit()

    found = store.blame("d")

    commits = [(credit.version, credit.or_earlier, count) for credit, count in found.commits]
    assert commits == [("v3", False, 1), ("v2", True, 2)]
    assert store.blame("d", key=1).history[0].or_earlier


def test_a_snapshot_that_cannot_be_read_ends_the_search(base, named, store, monkeypatch):
    named("v2", id=[1.0, 2.0], x=list("ab"), y=[10, 20])
    first = store.info("d@v1").snapshot_id

    (stored,) = stock_table(store, "d").scan(snapshot_id=first).plan_files()

    def refuse(file):
        if file.file_path == stored.file.file_path:
            raise odvs.InputError("It has equality deletes.")

    monkeypatch.setattr(snapshot_reader, "refuse_unreadable", refuse)
    found = store.blame("d")

    assert [(credit.version, credit.or_earlier) for credit, _ in found.commits] == [("v2", True)]
    assert found.warnings == [f"Blame stops at snapshot {first}. It has equality deletes."]


@pytest.mark.parametrize("key", [None, 5])
def test_a_long_history_decodes_the_table_once(store, monkeypatch, key):
    frame, decoded, orders = events(2000), [], []
    for number in range(15):
        frame = edited(frame, [5, 100 + number, 1900 - number])
        store.dataset("t").commit(frame, key=["id"])
    read, read_order = scan._DataFile.read, snapshot_reader.read_order

    def counting(file, group, names):
        decoded.append(file.groups[group].num_rows * len(names))
        return read(file, group, names)

    monkeypatch.setattr(scan._DataFile, "read", counting)
    monkeypatch.setattr(
        snapshot_reader, "read_order", lambda *a: orders.append(1) or read_order(*a)
    )
    store.blame("t", key=key)

    assert 0 < sum(decoded) < 1.5 * len(frame) * frame.num_columns
    assert len(orders) <= 1


def test_the_file_has_every_row_in_order(base, named, store):
    named("v2", id=[3, 1, 2], x=list("caB"), y=[30, 10, 20])
    store.dataset("d").commit(store.read("d").to_arrow()[:0], version="v3", allow_shrink=True)

    for name in ("b.csv", "b.parquet"):
        store.blame("d@v2", output=name)
    store.blame("d", output="empty.parquet")

    with Path("b.csv").open() as file:
        lines = [(line["id"], line["_odvs_version"]) for line in csv.DictReader(file)]
    assert lines == [("3", "v1"), ("1", "v1"), ("2", "v2")]
    assert pq.read_table("b.parquet") == store.blame("d@v2").to_arrow()
    assert len(pq.read_table("empty.parquet")) == 0
