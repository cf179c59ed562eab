"""A version costs what changed."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table.snapshots import Snapshot

from odvs.storage.files.table_files import TableFiles
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_stock_readers_agree, stock_table
from odvs_tests.storage.warehouse import (
    commit_and_list,
    edited,
    events,
    in_data_folder,
    live_files,
    local,
    read,
    stored_files,
)

ROWS = 200_000
# Manifests, the record and the table's metadata, whatever the change.
OVERHEAD = 24_000


@pytest.mark.parametrize("key", [["id"], []])
@on_every_backend
def test_scattered_edits_to_one_row_in_a_hundred_store_about_a_hundredth(store, key):
    first = events(ROWS)
    second = edited(first, np.random.default_rng(1).choice(ROWS, ROWS // 100, replace=False))
    whole = sum(commit_and_list(store, first, key=key, version="v1").values())
    assert sum(commit_and_list(store, second).values()) < 0.014 * whole + OVERHEAD
    assert read(store).equals(second)
    assert read(store, "v1").equals(first)


@pytest.mark.parametrize("distinct", [1, 2, 50])
def test_removing_a_few_of_many_identical_rows_costs_a_few_rows(store, distinct):
    random = np.random.default_rng(2)
    values = random.integers(0, distinct, ROWS)
    fewer = pa.table({"v": np.delete(values, random.choice(ROWS, 100, replace=False))})
    commit_and_list(store, pa.table({"v": values}))
    written = commit_and_list(store, fewer)
    assert sum(written.values()) < OVERHEAD + 100 * 40
    assert len(live_files(store)[0]) == 1
    assert read(store).equals(fewer)


def test_a_shuffle_writes_no_data_and_at_most_three_bytes_a_row(store):
    first = events(ROWS)
    shuffled = first.take(np.random.default_rng(3).permutation(ROWS))
    commit_and_list(store, first)
    written = commit_and_list(store, shuffled)
    assert not in_data_folder(written)
    assert sum(written.values()) < 3 * ROWS
    assert read(store).equals(shuffled)
    # The next commit does not pay for that order again.
    assert sum(commit_and_list(store, edited(shuffled, [5])).values()) < OVERHEAD


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.append_column("new", pa.nulls(len(t), pa.int64())),
        lambda t: t.append_column("new", pa.nulls(len(t))),
        lambda t: t.drop_columns("token"),
        lambda t: t.select(["kind", "token", "amount", "id"]),
        lambda t: t.set_column(3, "kind", t["kind"].cast(pa.int64())),
    ],
    ids=["null column", "untyped column", "dropped", "reordered", "int to long"],
)
def test_a_schema_change_that_alters_no_value_writes_no_data(store, change):
    first = events(1000)
    first = first.set_column(3, "kind", first["kind"].cast(pa.int32()))
    commit_and_list(store, first)
    written = commit_and_list(store, change(first), allow_breaking=True)
    assert len(store.log("t")) == 2
    assert not in_data_folder(written)
    assert read(store).to_pylist() == change(first).to_pylist()


@on_every_backend
def test_the_same_content_again_writes_nothing(store):
    commit_and_list(store, events(100), key=["id"])
    assert commit_and_list(store, events(100)) == {}


def test_a_mostly_deleted_file_is_rewritten(store):
    first = events(1000)
    commit_and_list(store, first, version="v1")
    commit_and_list(store, first[:600], version="v2")
    commit_and_list(store, first[:400])
    data, deletes = live_files(store)
    assert live_files(store, "v2")[0] == live_files(store, "v1")[0]
    assert [pq.read_metadata(path).num_rows for path in data] == [400]
    assert not deletes
    assert read(store, "v2").equals(first[:600])
    assert read(store).equals(first[:400])


def test_many_small_commits_leave_few_files_to_read_and_every_version_intact(store):
    random = np.random.default_rng(4)
    frame = events(20_000).take(random.permutation(20_000))
    versions = {"v0": frame}
    whole = sum(commit_and_list(store, frame, key=["id"], version="v0").values())
    for number in range(1, 61):
        moved = np.arange(len(frame))
        moved[[number, -number]] = moved[[-number, number]]
        frame = versions[f"v{number}"] = edited(frame, random.choice(len(frame), 5)).take(moved)
        written = commit_and_list(store, frame, version=f"v{number}")
        assert sum(in_data_folder(written).values()) < whole / 30
        assert sum(size for path, size in written.items() if "order" in path.name) < 10_000

    table, (data, deletes) = stock_table(store, "t"), live_files(store)
    assert len(data) <= 25
    assert len(deletes) <= 8
    assert len(table.current_snapshot().manifests(table.io)) <= 16
    record = local(table.location()) / table.current_snapshot().summary["odvs.record"]
    assert record.read_text().count('"weight"') <= 10
    log = {local(entry.metadata_file) for entry in table.metadata.metadata_log}
    assert stored_files(store, "*.metadata.json").keys() == log | {local(table.metadata_location)}
    assert len(log) <= 10
    for tag, expected in versions.items():
        assert read(store, tag).equals(expected)
    for tag in ("v5", "v24", "v25", "v60"):
        assert_stock_readers_agree(table, tag, versions[tag])


@on_every_backend
def test_snapshot_summaries_count_the_files_that_pyiceberg_finds(store):
    frame = events(1000)
    for number in range(8):
        frame = edited(frame, [number, 500 + number])
        commit_and_list(store, frame)
    table, (data, deletes) = stock_table(store, "t"), live_files(store)
    summary = table.current_snapshot().summary
    assert int(summary["total-data-files"]) == len(data)
    assert int(summary["total-delete-files"]) == len(deletes)
    assert int(summary["total-files-size"]) == sum(map(stored_files(store).get, data | deletes))
    assert int(summary["total-records"]) - int(summary["total-position-deletes"]) == 1000
    assert len(table.inspect.files()) == len(data | deletes) <= len(table.inspect.entries())


def test_each_of_many_updates_of_one_row_adds_under_50_kb(store):
    frame = events(1000)
    for number in range(10):
        frame = frame.append_column(f"c{number}", frame["token"])
    commit_and_list(store, frame, key=["id"])
    sizes = [sum(stored_files(store).values())]
    for number in range(17):
        store.execute(f"UPDATE t SET kind = kind + 1 WHERE id = {number}")
        sizes.append(sum(stored_files(store).values()))
    assert max(np.diff(sizes)) < 50_000


def test_a_diff_opens_only_the_files_that_differ(store, monkeypatch):
    first = events(1000)
    commit_and_list(store, first, key=["id"], partition_columns=["kind"], version="v1")
    commit_and_list(store, edited(first, [7]), version="v2")
    opened, real = set(), TableFiles.open
    monkeypatch.setattr(TableFiles, "open", lambda s, at: opened.add(local(at)) or real(s, at))
    assert [cell["key"] for cell in store.diff("t@v1", "t@v2").cells()] == [{"id": 7}]
    holding = {p for p in live_files(store)[0] if 7 in pq.read_table(p)["id"].to_pylist()}
    assert len(live_files(store)[0]) == 5
    assert {path for path in opened if path.parent.name == "data"} == holding


def test_a_commit_copies_none_of_the_earlier_snapshots(store, monkeypatch):
    copied, real = [], Snapshot.__deepcopy__
    commit_and_list(store, events(5), version="v1")
    monkeypatch.setattr(Snapshot, "__deepcopy__", lambda *a: copied.append(1) or real(*a))
    commit_and_list(store, events(6), version="v2")
    assert not copied
    assert [entry.rows for entry in store.log("t")] == [6, 5]
