"""The sensors and materializations, after commands that change a dataset's history."""

import time
from datetime import date

import dagster as dg
import pyarrow as pa
import pytest

import odvs
from odvs.storage.metadata import expiry
from odvs_tests.assets.conftest import DAILY, Ticker
from odvs_tests.assets.runs import column, data_version, materialized


@pytest.fixture
def commit(store, declare):
    declare("events", external=True, partitions=DAILY)

    def commit(by_day, **options):
        rows = pa.table({"at": [date(2024, 3, day) for day in by_day], "n": [*by_day.values()]})
        return store.dataset("events").commit(rows, key=["at"], **options).snapshot_id

    return commit


@pytest.fixture
def copy(declare, tick):
    declare("copy", inputs=["events"], sql="SELECT * FROM events", partitions=DAILY)
    return lambda: [int(day[-2:]) for day in tick("copy_inputs")]


@pytest.fixture
def collect(store, monkeypatch):
    """Expire every commit without a name."""

    def collect(now):
        with monkeypatch.context() as patch:
            patch.setattr(expiry, "now", lambda: time.time() + 7200)
            assert store.gc("events", keep_unnamed="1h", now=now).datasets[0].expired

    return collect


def test_merge_undo_restore_and_compact_rebuild_what_they_change(commit, copy, store):
    commit({1: 1, 2: 2})
    commit({3: 3}, version="v1", incremental=True)
    copy()
    assert (store.compact("events").status, copy()) == ("committed", [])
    commit({1: 7, 2: 2, 3: 3}, branch="fix")
    commit({1: 1, 2: 2})
    assert copy() == [3]
    store.merge("events@fix")
    assert (copy(), column(store, "copy", "n")) == ([1], [7, 2])
    store.restore("events@v1")
    assert (copy(), column(store, "copy", "n")) == ([1, 3], [1, 2, 3])
    store.undo("events")
    assert (copy(), column(store, "copy", "n")) == ([1, 3], [7, 2])


def test_a_day_is_emptied_though_gc_removed_what_the_sensor_last_saw(commit, copy, collect, store):
    commit({1: 1, 2: 2})
    copy()
    commit({1: 1})
    collect(now=True)

    assert 2 in copy()
    assert column(store, "copy", "n") == [1]


def test_the_changes_of_an_expired_commit_appear_with_the_next(commit, collect, reported):
    commit({1: 1, 2: 2, 3: 3})
    reported()
    commit({1: 7, 2: 2, 3: 3})
    head = commit({1: 7, 2: 8, 3: 3})
    collect(now=False)

    assert reported() == [("2024-03-01", head), ("2024-03-02", head)]


def test_gc_has_nothing_reported_again(commit, collect, reported):
    commit({1: 1, 2: 2})
    commit({1: 7, 2: 2}, version="v1")
    commit({1: 7, 2: 8})
    reported()
    head = commit({1: 7, 2: 9})
    collect(now=True)

    assert reported() == [("2024-03-02", head)]


def test_a_repeat_after_gc_names_a_snapshot_with_the_windows_rows(
    declare, write, materialize, collect, store
):
    declare("events", source="in/{date}.csv", partitions=DAILY)

    def load(day, number):
        write(f"in/2024-03-0{day}.csv", f"at,n\n2024-03-0{day},{number}\n")
        return materialize("events", f"2024-03-0{day}")

    first = load(1, 1)
    store.tag("events", "v1")
    load(1, 7)
    load(2, 2)
    collect(now=False)

    again = load(1, 7)
    [found] = materialized(again).values()
    assert column(store, f"events@{found['snapshot_id']}", "n") == [7, 2]
    assert data_version(again) != data_version(first)


@pytest.mark.parametrize("name", ["v1", "a...b"])
def test_a_tag_on_a_commit_that_had_no_name_appears_once(store, reported, name):
    snapshot = store.dataset("d").commit(pa.table({"id": [1]})).snapshot_id
    reported()
    store.tag("d", name)

    assert reported() == ([("v1", snapshot)] if name == "v1" else [])
    store.branch("d", "trial")
    assert reported() == []


def test_pulled_commits_appear_once(store, reported, tick, tmp_path):
    other = odvs.open(tmp_path / "other")
    for each in (store, other):
        each.remote_add("origin", tmp_path / "remote")

    def pushed(number):
        made = other.dataset("d").commit(pa.table({"id": [number]}), version=f"v{number}")
        other.push("d")
        return [(made.version, made.snapshot_id)]

    first = pushed(1)
    store.pull("d")
    assert reported() == first
    second = pushed(2)
    store.fetch("d")
    [fetched] = tick.evaluate("odvs_commits").asset_events
    assert isinstance(fetched, dg.AssetObservation)
    store.pull("d")
    assert (reported(), reported()) == (second, [])


def test_an_alias_or_a_branchs_version_of_the_input_is_not_followed(
    declare, store, lasting_instance
):
    tick = Ticker(lasting_instance)
    declare("copy", inputs=["raw"], sql="SELECT * FROM raw", partitions="delivery")
    for number, version in ((1, "2024-01"), (1, "2024-02"), (3, "2024-03")):
        store.dataset("raw").commit(pa.table({"n": [number]}), version=version)
    store.tag("raw@2024-01", "approved")
    store.dataset("raw").commit(pa.table({"n": [9]}), version="trial", branch="side")

    assert tick("copy_inputs") == ["2024-01", "2024-02", "2024-03"]
    assert column(store, "copy", "n") == [3]
