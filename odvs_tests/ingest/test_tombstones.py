"""With a newest-by column a delete outlasts its row, whatever happens to the dataset."""

import uuid
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import odvs
from odvs.storage.metadata.sidecars import listed_sidecars
from odvs_tests.stock_readers import assert_stock_readers_agree, stock_table
from odvs_tests.storage.warehouse import local, stored_files

RULES = {"key": "id", "newest_by": "at", "delete_when": "op = 'D'", "ignore_columns": "op"}
FILES = "*-tombstones.parquet"


def send(store, *changes, names=("id", "at"), types=(None, None), **options):
    """Commit changes, each an op, a key and a time, to the dataset `t`."""
    ops, *cells = zip(*changes, strict=True)
    frame = pa.table([ops, *map(pa.array, cells, types)], ["op", *names])
    return store.dataset("t").commit(frame, incremental=True, **options)


def barred(store, keys=range(1, 6), **options):
    """List the keys for which a row of time 3 would not be added, though no row has them."""
    return [
        key
        for key in keys
        if (done := send(store, ("U", key, 3), dry_run=True, **RULES | options)).stale_rows
        and not done.added
    ]


@pytest.fixture
def store(store):
    """Has the row 0, and the tombstone of key 1 at time 5."""
    send(store, ("I", 0, 1), ("I", 1, 1), version="before", **RULES)
    send(store, ("D", 1, 5), version="after")
    return store


def test_a_late_update_is_stale_and_a_newer_insert_is_not(store):
    for time in (None, 4, 5):
        done = send(store, ("U", 1, time))
        assert (done.status, done.stale_rows, done.rows_kept) == ("unchanged", 1, 0)
    assert send(store, ("D", 1, 5)).status == "unchanged"
    assert send(store, ("I", 1, 6)).added == 1
    assert send(store, ("D", 1, 5)).stale_rows == 1
    assert send(store, ("D", 1, 6)).removed == 1
    assert_stock_readers_agree(stock_table(store, "t"), "main", pa.table({"id": [0], "at": [1]}))


def test_a_delete_before_its_insert_is_committed_and_holds_for_plain_increments(store):
    done = send(store, ("D", 2, 5))
    assert (done.status, done.removed) == ("committed", 0)
    assert store.dataset("t").commit(pa.table({"id": [2], "at": [3]}), incremental=True).stale_rows
    with pytest.raises(odvs.InputError, match="deletes that the dataset remembers"):
        cleared = {"delete_when": "", "ignore_columns": []}
        store.ingest("in.csv", "t", incremental=True, engine="spark", **cleared)


def test_among_changes_of_one_time_in_one_file_the_last_counts(store):
    send(store, ("D", 0, 2), ("I", 0, 2), ("I", 2, 2), ("D", 2, 2))
    assert store.read("t").to_arrow().to_pylist() == [{"id": 0, "at": 2}]


def test_a_feed_in_order_reads_no_tombstone_and_verify_and_repair_see_a_lost_one(store):
    (path,) = stored_files(store, FILES)
    assert path in map(local, listed_sidecars(stock_table(store, "t").metadata))
    path.write_bytes(b"damaged")
    assert send(store, ("U", 0, 6)).changed == 1
    with pytest.raises(odvs.StorageError, match="odvs repair"):
        send(store, ("U", 1, 3))
    with pytest.raises(odvs.UpkeepError, match="tombstone file"):
        store.verify("t")
    assert "lost tombstones" in store.repair().warnings[0]
    assert not store.verify("t").faults
    send(store, ("D", 1, 5))
    assert barred(store, [1]) == [1]


def test_they_outlast_whole_states_other_engines_compaction_and_gc(store, days_later, monkeypatch):
    monkeypatch.setattr("odvs.commit.tombstones._MERGE_FROM", 1)
    send(store, ("D", 2, 5))
    send(store, ("D", 3, 5))
    store.dataset("t").commit(pa.table({"id": [7, 8], "at": [1, 1]}))
    send(store, ("U", 7, 2))
    assert store.compact("t").status == "committed"
    stock_table(store, "t").append(pa.table({"id": [9], "at": [1]}))
    days_later()
    store.gc("t", keep_unnamed="0d", now=True)
    assert len(stored_files(store, FILES)) == 2
    assert barred(store) == [1, 2, 3]
    assert not store.verify("t").faults


def test_undo_redo_restore_and_revert_take_them_back_and_bring_them_again(store):
    early = send(store, ("D", 2, 5))
    send(store, ("D", 3, 5))
    store.undo("t")
    assert barred(store, [2, 3]) == [2]
    store.redo("t")
    assert store.revert(f"t@{early.snapshot_id}").status == "committed"
    assert barred(store, [1, 2, 3]) == [1, 3]
    assert store.restore("t@after").status == "committed"
    assert barred(store, [1, 2, 3]) == [1]


def test_a_branch_has_its_own_and_a_merge_has_both_sides(store):
    send(store, ("D", 2, 5), branch="b")
    send(store, ("D", 3, 5))
    assert barred(store, [2, 3], branch="b") == [2]
    store.merge("t@b")
    base = store.read("t")
    send(store, ("I", 9, 1))
    send(store, ("D", 4, 5), base=base)
    assert barred(store) == [1, 2, 3, 4]


def test_they_travel_with_push_and_pull(store, tmp_path):
    other = odvs.open(tmp_path / "other")
    for each in (store, other):
        each.remote_add("origin", tmp_path / "remote")
    store.push("t")
    other.pull("t")
    send(other, ("D", 2, 5))
    other.push("t")
    send(store, ("D", 3, 5))
    store.pull("t")
    assert barred(store, [1, 2, 3]) == [1, 2, 3]
    assert not store.verify("t").faults


def test_they_follow_a_renamed_and_widened_key_and_go_with_a_changed_one(tmp_path):
    store, narrow = odvs.open(tmp_path / "own"), (pa.int32(), pa.int32())
    send(store, ("I", 0, 1), ("D", 1, 5), types=narrow, **RULES)
    store.table.alter("t", rename_columns={"id": "n", "at": "seen"}, allow_breaking=True)
    late = {"names": ("n", "seen")}
    assert send(store, ("U", 1, 3), ("I", 2**40, 1), **late).stale_rows == 1
    assert send(store, ("U", 1.0, 3), ("I", 0.5, 1), **late).stale_rows == 1
    done = store.dataset("t").commit(store.read("t").to_arrow(), key=["n", "seen"])
    assert "earlier deletes are forgotten" in done.warnings[0]
    assert send(store, ("U", 1.0, 3), key="n", **late).added == 1


def test_keys_and_times_of_other_types(tmp_path):
    store, day = odvs.open(tmp_path / "own"), lambda n: datetime(2024, 1, n)
    key = {"a": pa.array([uuid.UUID(int=1).bytes], pa.uuid()), "b": [None], "c": [Decimal("1.5")]}
    key |= {"d": [[1, 2]], "e": [float("nan")]}

    def change(op, time, order=1):
        frame = pa.table(key | {"op": [op], "at": pa.array([day(time)], pa.timestamp("ns"))})
        options = RULES | {"key": list(key)[::order]}
        return store.dataset("t").commit(frame, incremental=True, **options)

    change("D", 5)
    assert [change("U", 5).added, change("U", 4, -1).added, change("U", 6).added] == [0, 0, 1]
