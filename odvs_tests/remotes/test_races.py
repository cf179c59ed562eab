"""Pushes that overlap, as real processes, and rivals placed just before a fetch lands."""

import errno
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from threading import Barrier

import pyarrow as pa
import pytest

import odvs
from odvs.remotes.fetch import fetch_snapshots
from odvs.remotes.store import RemoteStore
from odvs.storage.files.s3_files import S3Files
from odvs.storage.replication import commit as landing
from odvs.storage.replication.locations import remote_location
from odvs_tests.remotes.histories import (
    FIRST,
    SECOND,
    THIRD,
    assert_reads,
    assert_sound,
    commit,
    on_every_remote,
    set_refs,
    table_of,
    two_versions,
)
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.warehouse import edited, read

WRITERS = 3
barrier = None


def remember(given):
    global barrier
    barrier = given


def push_together(environment, home):
    """All have read the same index and sent their files before any swaps it."""
    os.environ.clear()
    os.environ.update(environment)
    swap = RemoteStore.swap_index

    def swap_together(*arguments):
        RemoteStore.swap_index = swap
        barrier.wait(120)
        swap(*arguments)

    RemoteStore.swap_index = swap_together
    try:
        return odvs.open(home).push("t").commits
    except odvs.RejectedError:
        return "rejected"


@pytest.fixture(scope="module")
def pool():
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(WRITERS, spawn, remember, (spawn.Barrier(WRITERS),)) as pool:
        yield pool


@on_every_remote
@pytest.mark.parametrize("own_branches", [False, True])
def test_of_pushes_that_race_none_loses_anothers_commit(pool, ann, laptop, own_branches):
    commit(ann, FIRST)
    ann.push("t")
    stores, frames = [laptop(f"w{n}") for n in range(WRITERS)], {}
    for n, store in enumerate(stores):
        store.pull("t")
        frames[f"v{n}"] = edited(FIRST, [n])
        commit(store, frames[f"v{n}"], f"v{n}", branch=f"b{n}" if own_branches else "main")
    running = [pool.submit(push_together, dict(os.environ), s.settings.home) for s in stores]
    outcomes = [future.result() for future in running]
    assert outcomes.count(1) == (WRITERS if own_branches else 1)
    assert set(outcomes) <= {1, "rejected"}
    won = [f"v{n}" for n, outcome in enumerate(outcomes) if outcome == 1]
    assert ann.pull("t").versions == won
    assert_reads(ann, {version: frames[version] for version in won}, stock=False)
    assert read(ann).equals(FIRST if own_branches else frames[won[0]])


@pytest.mark.parametrize(
    ("remote", "links"), [("folder", True), ("folder", False), ("s3", True)], indirect=["remote"]
)
def test_one_alone_of_many_writers_creates_a_file(ann, remote, monkeypatch, links):
    def no_link(*_):
        raise OSError(errno.EPERM, "not permitted")

    if not links:
        monkeypatch.setattr(os, "link", no_link)
    place, together = remote_location(remote, ann.settings), Barrier(8)

    def create(name, content):
        together.wait(60)
        return place.create(name, content)

    with ThreadPoolExecutor(8) as threads:
        for name in map("index/{}".format, range(10)):
            won = list(threads.map(create, [name] * 8, [bytes([n]) for n in range(8)]))
            assert won.count(True) == 1
            assert place.get(name) == bytes([won.index(True)])
    assert len(place.names("index")) == 10


@on_every_remote
def test_a_push_that_slept_through_many_others_still_loses(ann, bob, monkeypatch):
    commit(ann, FIRST)
    ann.push("t")
    bob.pull("t")
    commit(bob, SECOND)
    swap = RemoteStore.swap_index

    def late(*arguments):
        monkeypatch.setattr(RemoteStore, "swap_index", swap)
        for n in range(5):
            commit(ann, edited(FIRST, [n]))
            ann.push("t")
        swap(*arguments)

    monkeypatch.setattr(RemoteStore, "swap_index", late)
    with pytest.raises(odvs.RejectedError, match="5 commits"):
        bob.push("t")


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
def test_a_server_that_ignores_conditional_writes_is_refused(ann, bob, monkeypatch):
    put = S3Files.put
    monkeypatch.setattr(S3Files, "put", lambda self, at, content, **_: put(self, at, content))
    commit(ann, FIRST)
    with pytest.raises(odvs.StorageError, match="ignores conditional writes"):
        ann.push("t")
    with pytest.raises(odvs.NotFoundError):
        bob.pull("t")


@pytest.fixture
def before_landing(monkeypatch):
    def before_landing(rival):
        send = landing.send_commit

        def late(*arguments):
            monkeypatch.setattr(landing, "send_commit", send)
            rival()
            return send(*arguments)

        monkeypatch.setattr(landing, "send_commit", late)

    return before_landing


@pytest.fixture
def shared(ann, bob):
    commit(ann, FIRST, "v1")
    ann.push("t")
    bob.pull("t")


@on_every_backend
def test_a_column_added_during_a_pull_does_not_share_an_id_with_one_that_arrives(
    shared, ann, bob, before_landing
):
    theirs = FIRST.append_column("text", FIRST["token"])
    ours = FIRST.append_column("number", pa.array(range(60)))
    commit(ann, theirs, "theirs")
    ann.push("t")
    before_landing(lambda: commit(bob, ours, "ours", branch="side"))
    bob.pull("t")
    assert_reads(bob, {"main": theirs, "ours": ours})
    assert_sound(bob)


@on_every_backend
def test_a_schema_added_during_a_fetch_of_a_parentless_snapshot_keeps_its_id(
    shared, ann, bob, before_landing
):
    middle = commit(ann, SECOND, branch="side")
    commit(ann, theirs := THIRD.drop_columns("kind"), "theirs", branch="side", allow_breaking=True)
    stock_table(ann, "t").maintenance.expire_snapshots().by_id(middle).commit()
    ann.push("t")
    ours = FIRST.drop_columns("token")
    before_landing(lambda: commit(bob, ours, "ours", branch="mine", allow_breaking=True))
    bob.fetch("t")
    assert_reads(bob, {"theirs": theirs, "ours": ours})
    assert_sound(bob)
    assert len(table_of(bob).snapshots) == 3


@on_every_backend
def test_a_commit_during_a_pull_is_not_overwritten(shared, ann, bob, before_landing):
    commit(ann, SECOND)
    ann.push("t")
    before_landing(lambda: commit(bob, THIRD, "own"))
    assert bob.pull("t", prefer="ours").merge["other"] == str(ann.info("t").snapshot_id)
    assert_reads(bob, {"own": THIRD, "origin/main": SECOND})
    assert bob.info("t@HEAD~1").version == "own"


@on_every_backend
def test_two_clones_into_one_store_at_once_give_one_dataset(ann, bob, before_landing):
    two_versions(ann)
    ann.push("t")
    before_landing(lambda: bob.pull("t"))
    assert bob.pull("t").commits == 0
    assert_reads(bob, {"v1": FIRST, "v2": SECOND})
    assert_sound(bob)


@on_every_backend
def test_a_snapshot_that_is_removed_during_a_fetch_is_not_built_on(
    shared, ann, bob, remote, before_landing
):
    base = commit(ann, SECOND)
    commit(ann, THIRD)
    ann.push("t")
    fetch_snapshots(bob._backend, "t", remote, [base])

    def collect():
        table = stock_table(bob, "t")
        manifests = table.snapshot_by_id(base).manifests(table.io)
        table.maintenance.expire_snapshots().by_id(base).commit()
        for manifest in manifests:
            if manifest.added_snapshot_id == base:
                table.io.delete(manifest.manifest_path)

    before_landing(collect)
    assert bob.pull("t").commits == 2
    assert_reads(bob, {"main": THIRD})


def test_a_version_made_during_a_fetch_is_not_moved(shared, ann, bob, before_landing):
    commit(ann, SECOND, "v2")
    ann.push("t")
    before_landing(lambda: set_refs(bob, tags={"v2": bob.info("t").snapshot_id}))
    with pytest.raises(odvs.RejectedError, match='"v2"'):
        bob.fetch("t")
    assert read(bob, "v2").equals(FIRST)
