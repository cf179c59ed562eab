"""`DATASET@TIME` names the same commit in every store that shares a remote."""

import time
from datetime import UTC, datetime
from unittest import mock

import pytest

import odvs
from odvs.storage.write import commit as publishing
from odvs_tests.registry.entries import commit
from odvs_tests.remotes.histories import read_index, write_index
from odvs_tests.services import on_every_backend


class Moments(dict):
    """The rows that each time should name."""

    def note(self, *rows):
        # A revision goes by the millisecond.
        time.sleep(0.002)
        self[datetime.now(UTC).isoformat(timespec="milliseconds")] = list(rows)
        time.sleep(0.002)

    def read_in(self, store):
        return {at: sorted(store.read(f"t@{at}").to_arrow()["n"].to_pylist()) for at in self}


def put(store, *rows, **options):
    commit(store, "t", {"key": ["n"], **options}, n=list(rows))


@pytest.fixture
def moments(ann, bob):
    put(ann, 1)
    (moments := Moments()).note(1)
    ann.push("t")
    bob.pull("t")
    return moments


@on_every_backend
def test_a_time_between_a_commit_and_its_pull_gives_the_origins_rows(moments, ann, bob, laptop):
    put(ann, 1, 2)
    moments.note(1, 2)
    for last in (3, 4):
        put(ann, 1, 2, last, branch="side")
        moments.note(1, 2)
    assert ann.merge("t@side").fast_forward
    moments.note(1, 2, 4)
    ann.push("t")
    bob.fetch("t")
    assert set(map(tuple, moments.read_in(bob).values())) == {(1,)}
    (carl := laptop("carl")).pull("t")
    bob.pull("t")
    bob.remote_remove("origin")
    for store in (ann, bob, carl):
        assert moments.read_in(store) == moments
    put(bob, 5)
    moments.note(5)
    assert moments.read_in(bob) == moments


def test_after_two_lines_are_merged_the_one_that_was_pushed_first_counts(moments, ann, bob, laptop):
    put(ann, 1, 2)
    moments.note(1, 2)
    put(bob, 1, 3)
    moments.note(1, 2)
    ann.push("t")
    bob.pull("t")
    moments.note(1, 2, 3)
    assert moments.read_in(bob) == moments
    bob.push("t")
    for store in (ann, laptop("carl")):
        store.pull("t")
        assert moments.read_in(store) == moments


def test_they_reach_a_second_remote_and_an_expired_commit_is_an_error(moments, ann, bob, laptop):
    put(ann, 2)
    (gone := Moments()).note(2)
    put(ann, 3)
    moments.note(3)
    ann.tag("t@HEAD~2", "v1")
    ann.gc("t", keep_unnamed="0h", now=True)
    ann.push("t")
    bob.pull("t")
    carl = laptop("carl")
    for store in (bob, carl):
        store.remote_add("mirror", "mirror")
    bob.push("t", remote="mirror")
    carl.pull("t", remote="mirror")
    for store in (ann, bob, carl):
        assert moments.read_in(store) == moments
        with pytest.raises(odvs.NotFoundError, match="has expired"):
            gone.read_in(store)


def test_a_clock_that_is_ahead_does_not_hide_the_next_commit(moments, ann, bob):
    with mock.patch.object(publishing, "time", mock.Mock(time=lambda: time.time() + 30)):
        put(ann, 2)
    ann.push("t")
    bob.pull("t")
    put(bob, 3)
    bob.push("t")
    ann.pull("t")
    for store in (ann, bob):
        assert store.read("t@2999-01-01").to_arrow()["n"].to_pylist() == [3]


def test_from_a_remote_of_format_1_commits_go_by_their_own_times(ann, bob, remote):
    moments = Moments()
    for rows in ([1, 2], [3, 4]):
        for row in rows:
            put(ann, row)
            moments.note(row)
        ann.push("t")
        write_index(remote, read_index(remote) | {"format": 1, "main_log": {}})
        bob.pull("t")
    assert moments.read_in(bob) == moments
