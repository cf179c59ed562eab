"""Whoever loaded the table just before gc did its work."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import odvs
from odvs.storage.write import commit as publishing
from odvs.storage.write.refs import CommitConflictError
from odvs_tests.services import on, on_every_backend
from odvs_tests.storage.histories import (
    DAY,
    assert_no_spare_data,
    assert_whole,
    before_catalog_commit,
    commit,
    delete,
    frame,
    gc_now,
    later,
    load,
    logged,
    name,
    removes_snapshots,
    restore,
    stored_ids,
)
from odvs_tests.storage.warehouse import read


@pytest.fixture
def dropped(store):
    """The two commits of a deleted branch."""
    commit(store, 0)
    ids = [commit(store, 1, branch="side"), commit(store, 2, branch="side")]
    delete(store, "side")
    return ids


def gc_tomorrow(store):
    with later(2 * DAY):
        return store.gc("t").datasets[0]


@on_every_backend
def test_a_reader_finishes_after_its_snapshot_has_expired(store, dropped):
    version = store.read(f"t@{dropped[1]}")
    assert store.gc("t").datasets[0].expired == sorted(dropped)
    assert version.to_arrow().equals(frame(2))


def test_a_reader_finishes_after_the_commits_that_wrote_its_files_are_removed(store):
    for number in range(3):
        commit(store, number)
    version = store.read("t")
    store.gc("t", keep_unnamed="0d", now=True)
    assert version.to_arrow().equals(frame(2))


@on_every_backend
@pytest.mark.parametrize("gc_first", [True, False])
def test_a_tag_that_races_with_expiry_keeps_its_commit_and_history(
    store, dropped, backend, gc_first
):
    loaded = load(store)
    steps = [lambda: store.gc("t"), lambda: name(store, dropped[1], loaded)]
    with before_catalog_commit(backend, steps[not gc_first]):
        steps[gc_first]()
    assert logged(store, "t@late")[:2] == dropped[::-1]
    assert gc_tomorrow(store).removed == []
    assert_whole(store, late=frame(2))


@on_every_backend
def test_a_restore_that_races_with_expiry_keeps_its_files(store, dropped, backend):
    with before_catalog_commit(backend, lambda: store.gc("t")):
        restore(store, dropped[1])
    assert read(store, dropped[1]).equals(frame(2))
    # It was in view again, so its day begins anew.
    assert gc_tomorrow(store).expired == [dropped[0]]
    assert gc_now(store).datasets[0].removed == [dropped[0]]
    assert_whole(store, main=frame(2))


@on_every_backend
def test_a_restore_does_not_land_on_files_that_were_just_deleted(store, dropped, backend):
    rival = before_catalog_commit(backend, lambda: gc_now(store))
    with rival, pytest.raises(CommitConflictError):
        restore(store, dropped[1])
    assert_whole(store, main=frame(0))
    assert_no_spare_data(store)


def test_a_commit_that_refers_to_a_removed_snapshot_is_refused(store, dropped):
    gc_now(store)
    with pytest.raises(odvs.NotFoundError, match="just removed"):
        commit(store, 3, "merge", dropped[1])


@on_every_backend
@pytest.mark.parametrize("number", [0, 5], ids=["same rows", "new rows"])
@pytest.mark.parametrize("now", [False, True])
def test_a_new_branch_survives_the_expiry_of_where_it_started(store, backend, now, number):
    start = commit(store, 0)

    def rival():
        store.dataset("t").commit(frame(1)[:3])
        gc_now(store, keep_unnamed="0d", now=now)

    with before_catalog_commit(backend, rival):
        commit(store, number, branch="new")
    gc_tomorrow(store)
    # New rows lose to the rival's commit, and start again from that.
    assert (start in logged(store, "t@new")) == (number == 0 and not now)
    assert_whole(store, new=frame(number), main=frame(1)[:3])


@on_every_backend
@pytest.mark.parametrize("now", [False, True])
def test_a_pin_that_races_with_gc_holds_or_fails_cleanly(store, dropped, backend, now, tmp_path):
    with before_catalog_commit(backend, lambda: gc_now(store, now=now)):
        if now:
            with pytest.raises(odvs.NotFoundError, match="has expired"):
                store.pin(f"t@{dropped[1]}")
            assert not (tmp_path / "odvs.lock").exists()
            return
        store.pin(f"t@{dropped[1]}")
    gc_tomorrow(store)
    assert odvs.open(lock="odvs.lock").read("t").to_arrow().equals(frame(2))


@on("rest")
def test_a_rest_catalog_refuses_to_delete_at_once(store, dropped, cli):
    before = load(store).metadata_location
    for command in (["gc", "t", "--now"], ["gc", "--now"]):
        outcome = cli(*command)
        assert (outcome.status, "without --now" in outcome.err) == (2, True)
    assert load(store).metadata_location == before


@on_every_backend
def test_a_tag_that_lands_during_the_next_days_removal_keeps_its_commit(store, dropped, backend):
    store.gc("t")
    with before_catalog_commit(backend, lambda: name(store, dropped[0]), removes_snapshots):
        assert gc_tomorrow(store).removed == [dropped[1]]
    assert_whole(store, late=frame(1))


@on("folder", "stack")
def test_a_sql_catalog_saves_even_a_tag_that_lands_during_removal(store, dropped, backend):
    with before_catalog_commit(backend, lambda: name(store, dropped[0]), removes_snapshots):
        assert gc_now(store).datasets[0].removed == [dropped[1]]
    assert_whole(store, late=frame(1))


@on_every_backend
def test_a_commit_that_lands_during_removal_keeps_its_files(store, dropped, backend):
    with before_catalog_commit(backend, lambda: restore(store, dropped[1]), removes_snapshots):
        assert gc_now(store).datasets[0].removed == [dropped[0]]
    assert_whole(store, main=frame(2))


@on_every_backend
def test_of_two_removals_that_overlap_the_later_plans_again(store, backend):
    ids = [
        commit(store, number, version=f"v{number}" if number < 2 else None) for number in range(4)
    ]

    delete(store, "v1")
    store.gc("t", keep_unnamed="0d")
    with before_catalog_commit(backend, lambda: gc_now(store), removes_snapshots):
        assert gc_now(store).datasets[0].removed == []
    assert logged(store) == [ids[3], ids[0]]
    assert load(store).holds == {}
    assert_whole(store, main=frame(3), v0=frame(0))


def test_a_run_that_is_killed_before_removal_leaves_nothing_in_the_way(store, dropped, backend):
    def kill():
        raise KeyboardInterrupt

    with before_catalog_commit(backend, kill, removes_snapshots), pytest.raises(KeyboardInterrupt):
        gc_now(store)
    assert gc_tomorrow(store).removed == sorted(dropped)
    assert load(store).holds == {}


@on_every_backend
def test_commits_compaction_and_two_collectors_run_side_by_side(store):
    commit(store, 0, version="v0")
    store.gc("t", keep_unnamed="0d")

    def write():
        for number in range(1, 7):
            odvs.open().dataset("t").commit(frame(number), version="v3" if number == 3 else None)

    def repeat(work):
        return lambda: [work(odvs.open()) for _ in range(5)]

    jobs = [write, repeat(lambda s: s.compact("t")), *[repeat(lambda s: s.gc("t"))] * 2]
    for together in (jobs, [repeat(gc_now)] * 3):
        with ThreadPoolExecutor(len(together)) as pool:
            for running in [pool.submit(job) for job in together]:
                running.result()
    assert stored_ids(store) == set(logged(store))
    assert len(logged(store)) == 3
    assert_whole(store, v0=frame(0), v3=frame(3), main=frame(6))
    assert_no_spare_data(store)


def test_a_commit_whose_files_are_old_enough_for_gc_is_refused(store):
    commit(store, 0)
    clock = mock.Mock(time=mock.Mock(side_effect=[time.time() - DAY, *[time.time()] * 2]))
    with (
        mock.patch.object(publishing, "time", clock),
        pytest.raises(odvs.StorageError, match="day"),
    ):
        commit(store, 1)
    assert_whole(store, main=frame(0))
    assert_no_spare_data(store)
