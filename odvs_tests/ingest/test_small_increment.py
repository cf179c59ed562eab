"""A small incremental delivery reads little of the head, and gives what reading it all would."""

from collections import Counter
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odvs
from odvs.ingest import candidate
from odvs.storage.read import scan
from odvs.storage.read.row_order import Runs
from odvs_tests.deliveries import VALUES
from odvs_tests.services import on
from odvs_tests.stock_readers import assert_stock_readers_agree, exact, stock_table
from odvs_tests.storage.warehouse import edited, events, live_files, read
from odvs_tests.test_model import LOW_THRESHOLDS


@pytest.fixture
def append(tmp_path):
    def append(store, rows, dataset="t", **options):
        pq.write_table(rows, path := tmp_path / "in.parquet")
        options |= {"incremental": True, "transform": False, "skip_benchmark": True}
        return store.ingest(path, dataset, **options)

    return append


@pytest.fixture
def low_thresholds(monkeypatch):
    more = {"odvs.storage.read.lookup._FEW_ROWS": 0}
    for name, value in (LOW_THRESHOLDS | more).items():
        monkeypatch.setattr(name, value)


def some_rows(random, kinds, count):
    columns = {
        f"c{at}": pa.array(random.choices([*VALUES[kind], None], k=count), kind)
        for at, kind in enumerate(kinds)
    }
    return pa.table(columns)


def test_a_row_of_any_type_is_added_just_if_the_head_lacks_it(store, append, low_thresholds):
    random = Random(0)
    kinds = random.sample(list(VALUES), len(VALUES))
    for number, pair in enumerate(zip(kinds[::2], kinds[1::2], strict=False)):
        rows, name = some_rows(random, pair, 30), f"t{number}"
        # Reordered, and with rows that are stored but deleted.
        head = rows.take(random.sample(range(30), 22))
        for frame in (rows, head):
            store.dataset(name).commit(frame)
        given = pa.concat_tables([rows, some_rows(random, pair, 10)])
        fresh = [row for row in dict.fromkeys(exact(given)) if row not in exact(head)]
        result = append(store, given, name)
        assert (result.added, result.duplicates) == (len(fresh), len(given) - len(fresh))
        assert exact(store.read(name).to_arrow()) == exact(head) + fresh


@pytest.mark.parametrize(
    "rules",
    [
        {"key": ["c0", "c1"], "newest_by": "c2"},
        {"key": ["c1"], "newest_by": "c0", "keep_duplicates": True},
        {"partition_columns": ["bucket(2, c0)"], "sort_columns": ["c2"]},
    ],
    ids=str,
)
def test_looking_up_gives_what_comparing_with_the_whole_head_gives(
    store, append, low_thresholds, monkeypatch, rules
):
    random, added, add = Random(1), [], candidate.add_small_increment
    monkeypatch.setattr(candidate, "add_small_increment", lambda *a: added.append(1) or add(*a))
    for number in range(5):
        kinds = [pa.int64(), pa.float64(), pa.string(), pa.bool_()]
        rows = some_rows(random, kinds if number > 2 else kinds[:3], 20)
        rows = pa.concat_tables([rows] * (1 + number % 2))
        results = [append(store, rows, "t", **rules)]
        with monkeypatch.context() as patch:
            patch.setattr(candidate, "can_look_up", lambda *_: False)
            results.append(append(store, rows, "whole", **rules))
        facts = {"rows", "added", "removed", "changed", "duplicates", "stale_rows", "status"}
        assert results[0].model_dump(include=facts) == results[1].model_dump(include=facts)
        assert exact(read(store)) == exact(store.read("whole").to_arrow())
    assert len(added) == 4
    assert_stock_readers_agree(stock_table(store, "t"), "main", read(store))


@pytest.mark.parametrize("key", [["id"], []])
@on("folder", "stack")
def test_only_what_may_hold_a_delivered_row_is_read(backend, append, monkeypatch, key):
    store, rows = odvs.open(), events(160_010)
    monkeypatch.setattr("odvs.storage.write.difference._FILE_ROWS", 80_000)
    monkeypatch.setattr("odvs.columnar.rows.BLOCK_ROWS", 40_000)
    store.dataset("t").commit(rows[:160_000], key=key)
    opened, whole, listed = [], Counter(), []
    start, read_whole, numbers = scan._DataFile.__init__, scan._DataFile.read, Runs.numbers
    with monkeypatch.context() as patch:
        patch.setattr(scan._DataFile, "__init__", lambda *a: opened.append(1) or start(*a))
        patch.setattr(scan._DataFile, "read", lambda *a: whole.update(a[2]) or read_whole(*a))
        patch.setattr(Runs, "numbers", lambda runs: listed.append(len(runs)) or numbers(runs))
        result = append(store, rows.take([5, 30_000, *range(160_000, 160_010)]))
    assert (result.added, result.duplicates) == (10, 2)
    assert (len(live_files(store)[0]), len(opened)) == (3, 1)
    # Of the four row groups, only the one with both repeats is decoded.
    assert whole == dict.fromkeys(rows.column_names, 1)
    assert max(listed) < 100
    assert read(store).equals(rows)


def test_a_row_that_differs_in_its_last_column_alone_is_no_repeat(store, append):
    rows = events(40_000)
    store.dataset("t").commit(rows)
    near = rows[33_000:33_001].set_column(3, "kind", pa.array([9]))
    assert append(store, pa.concat_tables([rows[7:8], near])).added == 1
    assert read(store).equals(pa.concat_tables([rows, near]))


def test_a_damaged_page_of_a_repeated_row_is_named(store, append):
    rows = events(40_000)
    store.dataset("t").commit(rows)
    (path,) = live_files(store)[0]
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(0).column(2).data_page_offset + 1000] ^= 1
    path.write_bytes(content)
    with pytest.raises(odvs.StorageError, match=path.name):
        append(store, rows[:1])


def test_a_damaged_count_of_a_page_s_rows_does_not_shift_the_later_ones(store, append):
    rows = events(40_000)
    store.dataset("t").commit(rows)
    (path,) = live_files(store)[0]
    content = bytearray(path.read_bytes())
    start = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    # The page's 20,000 rows, as Thrift writes that number, become 19,999.
    content[content.index(b"\x1c\x15\xc0\xb8\x02", start, start + 40) + 2] -= 2
    path.write_bytes(content)
    with pytest.raises(odvs.StorageError, match=path.name):
        store.read("t", columns=["amount"]).to_arrow()
    with pytest.raises(odvs.StorageError, match=path.name):
        append(store, rows[30_000:30_001])


@pytest.mark.parametrize("compacted", [False, True])
def test_rivals_that_another_engine_left_in_the_head_are_still_found(store, append, compacted):
    rows = events(12)
    store.dataset("t").commit(rows[:10], key=["id"])
    stock_table(store, "t").append(edited(rows, [3])[3:4])
    if compacted:
        store.compact("t")
    with pytest.raises(odvs.RejectedError, match="row 4 of the head and row 11 of the head"):
        append(store, rows[10:])


def test_a_key_that_is_new_to_the_head_is_checked_on_all_of_it(store, append):
    store.dataset("t").commit(pa.table({"id": [1, 1, 2], "v": [1, 2, 3]}))
    with pytest.raises(odvs.RejectedError, match="row 1 of the head and row 2 of the head"):
        append(store, pa.table({"id": [7], "v": [7]}), key=["id"])


def test_a_contract_is_held_against_the_rows_that_were_not_looked_up(store, append):
    store.dataset("t").commit(pa.table({"id": np.arange(5), "v": [1, 2, None, 4, 5]}), key=["id"])
    contract = {"columns": [{"name": "v", "nullable": False}]}
    with pytest.raises(odvs.RejectedError, match='the stored row with id="2":'):
        append(store, pa.table({"id": [9], "v": [9]}), contract=contract)
    assert append(store, pa.table({"id": [2], "v": [3]}), contract=contract).changed == 1
