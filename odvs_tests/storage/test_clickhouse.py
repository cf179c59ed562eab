"""ClickHouse reads every version, and its orphan clean-up takes nothing that one needs."""

import time
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

import odvs
from odvs.storage.metadata import expiry
from odvs_tests.faults import test_format_1 as format_1
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import in_any_order, in_clickhouse, stock_table, with_clickhouse
from odvs_tests.storage.warehouse import edited, events, is_sidecar, read, stored_files


def remove_orphans(store, name="t"):
    """Have ClickHouse delete every file that it takes for an orphan, however new it is."""
    table = stock_table(store, name)
    with table.io.new_output(stray := f"{table.location()}/metadata/stray.json").create() as file:
        file.write(b"{}")
    # It compares whole seconds.
    time.sleep(1.1)
    in_clickhouse(
        store,
        table,
        "SET allow_insert_into_iceberg = 1, allow_iceberg_remove_orphan_files = 1",
        "SET iceberg_orphan_files_min_retention_seconds = 0, session_timezone = 'UTC'",
        f"ALTER TABLE t EXECUTE remove_orphan_files(older_than = '{datetime.now(UTC):%F %T}')",
    )
    assert not table.io.new_input(stray).exists()


def shuffled(table, step):
    return table.take([(at * step) % len(table) for at in range(len(table))])


def assert_whole(store, frames):
    for ref, frame in frames.items():
        assert read(store, ref).equals(frame), ref
        verified = store.verify(f"t@{ref}")
        assert (verified.unrecorded, verified.warnings) == ([], []), ref


@on_every_backend
def test_every_version_keeps_its_order_and_commits_go_on(backend, store, monkeypatch):
    dataset, frames = store.dataset("t"), {"v1": shuffled(events(1009), 7)}
    dataset.commit(frames["v1"], key=["id"])
    for number in range(2, 6):
        # The unnamed commits leave records and layers that the versions need.
        frames["v1"] = edited(frames["v1"], [number])
        dataset.commit(frames["v1"], version="v1" if number == 5 else None)
    frames["side"] = frames["v1"][::-1]
    dataset.commit(frames["side"], branch="side")
    frames["v2"] = edited(frames["v1"], [500])[3:]
    dataset.commit(frames["v2"], version="v2")
    assert store.gc("t", keep_unnamed="0h").datasets[0].expired
    with monkeypatch.context() as patch:
        patch.setattr(expiry, "now", lambda: time.time() + timedelta(hours=25).total_seconds())
        assert store.gc("t").datasets[0].removed
    sidecars = set(filter(is_sidecar, stored_files(store)))

    remove_orphans(store)

    assert sidecars <= stored_files(store).keys()
    assert_whole(store, frames)
    found = with_clickhouse(store, stock_table(store, "t"), frames)
    assert list(map(in_any_order, found)) == list(map(in_any_order, frames.values()))
    again = odvs.open().dataset("t").commit(edited(frames["v2"], [0])[:1], incremental=True)
    assert (again.added, again.changed) == (0, 1)


def test_a_clone_and_a_moved_home_are_protected(store, tmp_path):
    frames = {"v1": shuffled(events(101), 7), "v2": shuffled(events(101), 7)[1:]}
    for version, frame in frames.items():
        store.dataset("t").commit(frame, version=version)
    clone = odvs.open("clone")
    for one in (store, clone):
        one.remote_add("origin", tmp_path / "remote")
    store.push("t")
    clone.pull("t")
    store.settings.home.rename("moved")
    moved = odvs.open("moved")
    assert moved.repair().protected_files == 0
    for one in (clone, moved):
        remove_orphans(one)
        assert_whole(one, frames)


def test_a_store_of_format_1_is_protected_once_it_is_repaired():
    with zipfile.ZipFile(format_1.ARCHIVE) as archive:
        archive.extractall()
    store = odvs.open()
    assert store.repair().protected_files > 0
    for name in ("stock", "visits"):
        remove_orphans(store, name)
    format_1.assert_as_written(store)
    more = pa.table({"region": ["north"], "n": [3]})
    assert store.dataset("visits").commit(more, incremental=True).rows == 6


@pytest.mark.parametrize("partition_columns", [[], ["day"]])
def test_it_reads_the_common_types_as_they_were_given(store, partition_columns):
    first = pa.table(
        {
            "id": [1, 2, 3],
            "text": ["größe", "", None],
            "flag": [True, False, None],
            "ratio": [0.1, float("inf"), None],
            "price": pa.array([Decimal("1.10"), Decimal("-0.05"), None], pa.decimal128(9, 2)),
            "day": [date(2024, 2, 29), date(1970, 1, 1), None],
            "at": [datetime(2024, 3, 1, 12, 0, 0, 123456, UTC), None, None],
            "tags": [["a", None], [], ["b"]],
        }
    )
    frames = {"v1": first, "v2": first[1:]}
    for version, frame in frames.items():
        store.dataset("t").commit(frame, version=version, partition_columns=partition_columns)
    found = with_clickhouse(store, stock_table(store, "t"), frames)
    for rows, frame in zip(found, frames.values(), strict=True):
        assert rows.cast(frame.schema).sort_by("id").equals(frame)
