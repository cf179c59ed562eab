import json
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent

import odvs
from odvs.storage.read import scan
from odvs_tests.logical_types import typed_table
from odvs_tests.stock_readers import exact, stock_table
from odvs_tests.storage.histories import gc_now
from odvs_tests.storage.teams import add_file, rewrite_metadata, team_table
from odvs_tests.storage.test_team_remotes import expire
from odvs_tests.storage.warehouse import edited, events, live_files, local

INSERT, DELETE, BEFORE, AFTER = "INSERT", "DELETE", "UPDATE_BEFORE", "UPDATE_AFTER"
AS_FEED = {
    "incremental": True,
    "delete_when": "_change_type IN ('DELETE', 'UPDATE_BEFORE')",
    "ignore_columns": ["_change_type", "_commit_snapshot_id"],
}


def commit(store, columns, **options):
    return store.dataset("t").commit(pa.table(columns), **options).snapshot_id


def listed(feed):
    """Each row as its type of change and then its values."""
    rows = (list(row.values()) for row in feed.to_arrow().to_pylist())
    return [(row[-2], *row[:-2]) for row in rows]


def commits_in(feed):
    return list(dict.fromkeys(feed.to_arrow()["_commit_snapshot_id"].to_pylist()))


@pytest.fixture
def ids(store):
    return [
        commit(store, {"id": [1, 2, 3], "x": ["a", "b", "c"]}, key=["id"], version="v1"),
        commit(store, {"id": [4, 2, 3], "x": ["d", "B", "C"]}),
        commit(store, {"id": [2, 3, 5], "x": ["b", "C", "=1+1"]}, version="v3"),
    ]


@pytest.fixture
def opened(monkeypatch):
    """The data files that have been opened."""
    paths, real = [], scan._DataFile

    def recorded(file, *rest):
        paths.append(local(file.file_path))
        return real(file, *rest)

    monkeypatch.setattr(scan, "_DataFile", recorded)
    return paths


def test_each_commit_gives_deletes_then_updates_then_inserts(store, ids):
    feed = store.changes("t@v1", "t")
    commit(store, {"id": [9], "x": ["later"]})

    assert listed(feed) == [
        *[(DELETE, 1, "a"), (BEFORE, 2, "b"), (AFTER, 2, "B"), (BEFORE, 3, "c"), (AFTER, 3, "C")],
        *[(INSERT, 4, "d"), (DELETE, 4, "d"), (BEFORE, 2, "B"), (AFTER, 2, "b")],
        (INSERT, 5, "=1+1"),
    ]
    assert feed.to_pandas()["_commit_snapshot_id"].tolist() == [ids[1]] * 6 + [ids[2]] * 4
    assert duckdb.sql("SELECT count(*) FROM feed").fetchall() == [(10,)]
    assert (feed.key, feed.snapshot_id, feed.warnings) == (["id"], ids[2], [])


def test_the_net_feed_has_only_the_outcome(store, ids):
    feed = store.changes("t@v1", "t", net=True)

    assert listed(feed) == [
        (DELETE, 1, "a"),
        (BEFORE, 3, "c"),
        (AFTER, 3, "C"),
        (INSERT, 5, "=1+1"),
    ]
    assert commits_in(feed) == [ids[2]]


def test_without_a_key_equal_rows_are_counted_and_floats_are_exact(store):
    nan = float("nan")
    commit(store, {"x": [1.0, 1.0, 1.0, nan, 0.0, None]})
    commit(store, {"x": [None, -0.0, nan, 1.0, nan]})

    expected = [(DELETE, 1.0), (DELETE, 1.0), (DELETE, 0.0), (INSERT, -0.0), (INSERT, nan)]
    assert exact(listed(store.changes("t@HEAD~1", "t"))) == exact(expected)


def test_a_consumer_starts_from_nothing_and_polls(cli, store, ids):
    first = cli("changes", "--from-start", "t", "--net", "-o", "all.csv", "--json").json
    store.compact("t")
    second = cli("changes", f"t@{first['snapshot_id']}", "t", "-o", "-")

    assert (first["inserted"], first["old_snapshot_id"]) == (3, None)
    assert commits_in(store.changes(None, "t")) == ids
    assert second.out == "id,x,_change_type,_commit_snapshot_id\n"
    assert second.err == f"Resume from snapshot {store.read('t').snapshot_id}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("t -o a.csv", "--from-start"),
        ("--from-start t@v1 t -o a.csv", "--from-start"),
        ("t@v1 t -o a.txt", "format"),
        ("t@v1 t -o - --json", "standard output"),
        ("t@v3 t@v1 -o a.csv", "is newer than"),
        ("other t -o a.csv", "of one dataset"),
    ],
)
def test_wrong_usage_names_its_cause(cli, store, ids, arguments, cause):
    store.dataset("other").commit(pa.table({"id": [1]}))

    outcome = cli("changes", *arguments.split())

    assert (outcome.status, cause in outcome.err, Path("a.csv").exists()) == (2, True, False)


def test_every_format_keeps_the_commit_id(store, ids):
    feed = store.changes("t@HEAD~1", "t")
    for suffix in ("parquet", "jsonl", "xlsx"):
        written = feed.export(f"f.{suffix}")
    feed.export("f.csv", spreadsheet_safe=True)

    assert (written.inserted, written.deleted, written.updated, written.rows) == (1, 1, 1, 4)
    assert pq.read_table("f.parquet") == feed.to_arrow()
    last = {"id": 5, "x": "=1+1", "_change_type": INSERT, "_commit_snapshot_id": str(ids[2])}
    assert json.loads(Path("f.jsonl").read_text().splitlines()[-1]) == last
    assert list(openpyxl.load_workbook("f.xlsx").active.values)[-1] == tuple(last.values())
    assert Path("f.csv").read_text().splitlines()[-1] == f"5,'=1+1,INSERT,{ids[2]}"


def test_only_the_files_that_differ_are_opened(store, opened):
    rows = events(400)
    store.dataset("t").commit(rows, key=["id"], partition_columns=["kind"], version="v1")
    files = live_files(store)[0]
    store.dataset("t").commit(edited(rows, [7]), version="v2")
    [written] = live_files(store)[0] - files
    assert store.compact("t").status == "committed"
    store.dataset("t").commit(edited(rows, [7])[::-1])

    for old, new, net in [("v1", "main", False), ("v1", "main~1", True)]:
        opened.clear()
        assert len(store.changes(f"t@{old}", f"t@{new}", net=net).to_arrow()) == 2
        assert (len(files), len(opened), written in opened) == (4, 2, True)
    opened.clear()
    assert (listed(store.changes("t@v2", "t")), opened) == ([], [])


def test_the_stream_reads_one_commit_at_a_time(store, ids, opened):
    whole = store.changes("t@v1", "t").to_arrow()
    opened.clear()
    batches = store.changes("t@v1", "t").to_batches()

    first = next(batches)
    newest = live_files(store)[0] - set(opened)

    assert newest
    assert pa.Table.from_batches([first, *batches]) == whole
    assert newest <= set(opened)


def test_a_merge_is_one_commit_unless_the_feed_starts_on_the_merged_side(store, ids):
    def add(number, branch):
        return commit(store, {"id": [number], "x": ["new"]}, branch=branch, incremental=True)

    first, second, own = add(6, "side"), add(7, "side"), add(8, "main")
    with pytest.raises(odvs.InputError, match="is not in the history of"):
        store.changes("t@side", "t")
    assert listed(store.changes(f"t@{first}", "t", net=True)) == [
        (DELETE, 6, "new"),
        (INSERT, 8, "new"),
    ]
    merge = store.merge("t@side").snapshot_id

    along_main, along_side = store.changes("t@v3", "t"), store.changes(f"t@{first}", "t")

    assert (commits_in(along_main), commits_in(along_side)) == ([own, merge], [second, merge])
    assert [row[1] for row in listed(along_main)] == [8, 6, 7]
    assert ([row[1] for row in listed(along_side)], along_side.warnings) == ([7, 8], [])


@pytest.mark.parametrize("by", ["marking", "gc", "pyiceberg", "java"])
def test_the_changes_of_expired_commits_go_to_the_next(cli, store, ids, by):
    net = listed(store.changes("t@v1", "t", net=True))
    if by in ("marking", "gc"):
        gc_now(store, keep_unnamed="0d", now=by == "gc")
    else:
        expire(store, like_java=by == "java")

    assert listed(store.changes("t@v1", "t")) == net
    assert 'Commits before "v3" have expired' in cli("changes", "t@v1", "t", "-o", "-").err
    with pytest.raises(odvs.NotFoundError, match="--from-start"):
        store.changes(f"t@{ids[1]}", "t")


def test_a_compaction_stands_for_the_expired_commits_before_it(store, ids):
    commit(store, {"id": [6], "x": ["f"]}, incremental=True)
    assert store.compact("t").status == "committed"
    gc_now(store, keep_unnamed="0d")

    assert listed(store.changes("t@v3", "t")) == [(INSERT, 6, "f")]


def test_the_feed_has_the_newest_columns(store):
    commit(store, {"id": [1, 2], "x": ["a", "b"], "gone": [1, 2]}, key=["id"], version="v1")
    changes = {"rename_columns": {"id": "n"}, "drop_columns": ["gone"], "add_columns": ["y:long"]}
    store.table.alter("t", **changes, allow_breaking=True)
    assert listed(store.changes("t@v1", "t")) == []
    commit(store, {"n": [1, 2], "x": ["a", "b"], "y": [7, 8]})

    feed = store.changes("t@v1", "t")

    assert (feed.schema.names[:3], feed.key, feed.warnings) == (["n", "x", "y"], ["n"], [])
    assert {change.change for change in feed.schema_changes} == {"renamed", "dropped", "added"}
    assert listed(feed) == [
        *[(BEFORE, 1, "a", None), (AFTER, 1, "a", 7)],
        *[(BEFORE, 2, "b", None), (AFTER, 2, "b", 8)],
    ]


def test_a_column_that_a_restore_brings_back_changes_the_rows_that_had_a_value(store):
    commit(store, {"id": [1, 2], "x": ["a", None]}, key=["id"], version="v1")
    store.table.alter("t", drop_columns=["x"], allow_breaking=True)
    store.restore("t@v1")

    assert listed(store.changes("t@HEAD~1", "t")) == [(BEFORE, 1, None), (AFTER, 1, "a")]
    assert listed(store.changes("t@v1", "t", net=True)) == []


@pytest.mark.parametrize(
    ("old", "new", "update"),
    [
        ([1, 2], [1.0, 2.5], (2.0, 2.5)),
        ([1.0, 2.5], [1, 2], (2.5, 2.0)),
        ([1, 2], ["1", "two"], ("2", "two")),
        (["1", "007"], [1, 7], ("007", "7")),
        ([2**53 + 1], [0.5], ("9007199254740993", "0.5")),
        (pa.nulls(1), [True], (None, True)),
    ],
)
def test_a_retyped_column_gets_a_type_that_changes_no_value(store, old, new, update):
    commit(store, {"id": range(len(old)), "x": old}, key=["id"])
    kind = {int: "long", float: "double", str: "string", bool: "boolean"}[type(new[0])]
    pq.write_table(pa.table({"id": range(len(new)), "x": new}), "new.parquet")
    store.ingest("new.parquet", "t", allow_breaking=True, types={"x": kind})

    feed = store.changes("t@HEAD~1", "t")

    assert exact([row[2] for row in listed(feed)]) == exact(list(update))
    assert bool(feed.warnings) == (type(update[1]) is not type(new[0]))


def test_commits_under_another_key_give_deletes_and_inserts(store):
    commit(store, {"a": [1, 2], "b": [1, 2]}, key=["a"], version="v1")
    commit(store, {"a": [1, 2], "b": [2, 1]})
    commit(store, {"a": [1, 1], "b": [2, 1]}, key=["b"], allow_breaking=True)

    feed = store.changes("t@v1", "t")

    assert listed(feed) == [
        *[(DELETE, 1, 1), (DELETE, 2, 2), (INSERT, 1, 2), (INSERT, 2, 1)],
        *[(BEFORE, 2, 1), (AFTER, 1, 1)],
    ]
    assert feed.key == ["b"]
    assert 'has not always been "b"' in feed.warnings[0]


def test_a_column_with_a_name_of_the_feed_is_renamed(store):
    commit(store, {"_change_type": ["mine"], "_change_type_1": ["too"]}, key=["_change_type"])

    feed = store.changes(None, "t")

    assert feed.schema.names[:3] == ["_change_type_2", "_change_type_1", "_change_type"]
    assert (listed(feed), feed.key) == ([(INSERT, "mine", "too")], ["_change_type_2"])
    assert '"_change_type_2" in the feed' in feed.warnings[0]


def test_logical_types_are_kept(store):
    pq.write_table(typed_table(), "t.parquet")
    store.ingest("t.parquet", "t", key=["id"])
    version = store.read("t").to_arrow()
    store.dataset("t").commit(version[1:])

    feed = store.changes(None, "t")

    rows = feed.to_arrow().select(version.column_names)
    assert rows.schema.types == version.schema.types
    assert rows == pa.concat_tables([version, version[:1]])
    assert [feed.export(f"f.{s}").rows for s in ("csv", "jsonl", "parquet", "xlsx")] == [4] * 4
    assert len(feed.page(10).rows) == 4


def test_a_deleted_row_keeps_a_category_that_is_gone(store):
    for sizes in (["s", "m"], ["m", "l"]):
        column = pd.Categorical(sizes, sizes, ordered=True)
        store.dataset("t").commit(pd.DataFrame({"size": column}), allow_breaking=True)

    assert listed(store.changes("t@HEAD~1", "t")) == [(DELETE, "s"), (INSERT, "l")]


def test_a_key_that_another_engine_repeats(store, ids):
    stock_table(store, "t").append(pa.table({"id": [2, 2], "x": ["b", "again"]}))
    commit(store, {"id": [2, 3, 5], "x": ["again", "C", "=1+1"]}, force=True)

    assert listed(store.changes("t@v3", "t")) == [
        *[(INSERT, 2, "b"), (INSERT, 2, "again")],
        *[(DELETE, 2, "b"), (DELETE, 2, "b")],
    ]


def test_the_deletes_of_another_engine(store, tmp_path):
    rows, data = pa.table({"id": [1, 2]}), tmp_path / "data.parquet"
    add_file(table := team_table(store, rows.schema), data, rows)
    positions = pa.table({"file_path": [str(data)], "pos": [1]})
    add_file(table, tmp_path / "p", positions, entry={"content": DataFileContent.POSITION_DELETES})
    assert listed(store.changes("t@HEAD~1", "t")) == [(DELETE, 2)]

    by_value = {"content": DataFileContent.EQUALITY_DELETES, "equality_ids": [1]}
    add_file(table, tmp_path / "e", rows, entry=by_value)
    with pytest.raises(odvs.InputError, match="equality deletes"):
        store.changes(None, "t").export("f.csv")
    assert not Path("f.csv").exists()

    def compact(metadata):
        """Add a commit as if its engine had applied the equality deletes, and none had matched."""
        _, readable, last = metadata["snapshots"]
        links = {"snapshot-id": 1, "parent-snapshot-id": last["snapshot-id"]}
        metadata["snapshots"].append(readable | links | {"summary": {"operation": "replace"}})
        metadata["current-snapshot-id"] = metadata["refs"]["main"]["snapshot-id"] = 1

    rewrite_metadata(store, compact)
    assert listed(store.changes("t@HEAD~3", "t", net=True)) == [(DELETE, 2)]


@pytest.mark.parametrize("limit", [2, 3, 6, 100])
def test_pages_make_up_the_feed_and_split_no_update(store, ids, limit):
    feed = store.changes("t@v1", "t")
    pages = [feed.page(limit)]
    while pages[-1].next:
        pages.append(feed.page(limit, pages[-1].next))

    rows = [(row["_change_type"], row["id"], row["x"]) for page in pages for row in page.rows]
    assert rows == listed(feed)
    assert all(len(p.rows) <= limit and p.rows[-1]["_change_type"] != BEFORE for p in pages)


@pytest.mark.parametrize(
    ("file", "net"), [("f.csv", False), ("f.jsonl", False), ("f.parquet", True)]
)
def test_an_ingest_applies_the_feed_to_another_dataset(store, ids, file, net):
    store.dataset("copy").commit(store.read("t@v1").to_arrow(), key=["id"])
    store.changes("t@v1", "t", net=net).export(file)

    store.ingest(file, "copy", **AS_FEED)

    assert store.read("copy").to_arrow().sort_by("id") == store.read("t").to_arrow()


@pytest.mark.parametrize("file", ["f.csv", "f.jsonl", "f.parquet", "f.xlsx"])
def test_the_copy_takes_the_feeds_values_as_they_are(store, write, file):
    source = write("first.csv", "id;x;price\na;p;1,5\nb;q;2,5\nc;r;3,5\n")
    for name in ("t", "copy"):
        store.ingest(source, name, key=["id"], version="v1", null_values=["-"], decimal=",")
    store.execute(
        "UPDATE t SET id = 'a ', x = '-', price = 1.234 WHERE id = 'b'; "
        "INSERT INTO t VALUES (' c', 'e' || chr(769), NULL), ('d', '  ', NULL)"
    )
    store.execute("DELETE FROM t WHERE id = ' c'")
    store.changes("t@v1", "t").export(file)

    store.ingest(file, "copy", **AS_FEED)

    found, wanted = (store.read(name).to_arrow().sort_by("id") for name in ("copy", "t"))
    assert found == wanted
    store.ingest(write("later.csv", "id;x;price\n e ;-;1.234,5\n"), "copy", incremental=True)
    assert store.read("copy").to_arrow().to_pylist()[-1] == {"id": "e", "x": None, "price": 1234.5}


def test_no_change_is_lost_to_a_copys_newest_by(store):
    first = pa.table({"id": [1, 2], "x": ["b", "b"], "time": [5, 5]})
    for name in ("t", "copy"):
        store.dataset(name).commit(first, key=["id"], newest_by="time", version="v1")
    store.execute("UPDATE t SET x = 'a', time = 6 - id")
    feed = store.changes("t@v1", "t")
    feed.export("f.csv")

    with pytest.raises(odvs.RejectedError, match="its own order"):
        store.ingest("f.csv", "copy", **AS_FEED)
    with pytest.raises(odvs.RejectedError, match="its own order"):
        store.dataset("copy").commit(feed.to_arrow(), newest_by="time", **AS_FEED)
    store.ingest("f.csv", "copy", newest_by="", **AS_FEED)

    assert store.read("copy").to_arrow() == store.read("t").to_arrow()


def test_a_feed_is_not_taken_for_plain_rows(store):
    commit(store, {"id": [1, 2]}, key=["id"], version="v1")
    store.dataset("copy").commit(store.read("t").to_arrow(), key=["id"])
    commit(store, {"id": [1, 3]})
    store.changes("t@v1", "t").export("f.csv")

    for ignored in (None, AS_FEED["ignore_columns"]):
        with pytest.raises(odvs.RejectedError, match="stored as rows"):
            store.ingest("f.csv", "copy", incremental=True, ignore_columns=ignored)

    assert store.ingest("f.csv", "copy", incremental=True, delete_when="").rows == 3
    for status in ("committed", "unchanged"):
        assert store.ingest("f.csv", "audit", incremental=True).status == status
