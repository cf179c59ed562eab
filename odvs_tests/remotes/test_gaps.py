"""Single versions, as pins fetch them, and histories from which snapshots are missing."""

import shutil

import pyarrow as pa
import pytest

import odvs
from odvs.remotes.fetch import fetch_snapshots
from odvs_tests.remotes.histories import (
    FIRST,
    SECOND,
    THIRD,
    assert_reads,
    assert_sound,
    commit,
    expire,
    set_refs,
    table_of,
)
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.warehouse import edited, events, live_files, read, stored_files

FRAMES = [events(60, seed=1), FIRST, SECOND, THIRD, events(60, seed=2)]
VERSIONS = {f"v{number}": frame for number, frame in enumerate(FRAMES)}


@pytest.fixture
def ids(ann):
    return [commit(ann, frame, version) for version, frame in VERSIONS.items()]


@on_every_backend
def test_one_version_comes_alone_and_a_pull_then_brings_the_rest(ids, ann, bob, remote):
    ann.push("t")
    table = fetch_snapshots(bob._backend, "t", remote, [ids[3]])
    assert (list(table.snapshots), table.tags, table.branches) == ([ids[3]], {"v3": ids[3]}, {})
    assert stored_files(bob, "data/*").keys() == set.union(*live_files(bob, "v3"))
    assert_reads(bob, {"v3": THIRD})
    fetch_snapshots(bob._backend, "t", remote, [ids[0], ids[3]])
    assert bob.pull("t").commits == 3
    assert_reads(bob, VERSIONS)
    assert_sound(bob)
    assert [entry.snapshot_id for entry in bob.log("t")] == ids[::-1]
    assert len(stored_files(bob, "data/*")) == len(stored_files(ann, "data/*"))
    assert not [name for name in table_of(bob).raw.properties if "shallow" in name]


def test_unnamed_history_behind_a_fetched_head_comes_with_the_next_pull(ann, bob, remote):
    ids = [commit(ann, frame) for frame in FRAMES]
    ann.push("t")
    fetch_snapshots(bob._backend, "t", remote, [ids[-1]])
    assert bob.pull("t").commits == 4
    assert read(bob, "main~4").equals(FRAMES[0])


def test_a_held_snapshot_is_fetched_by_its_id_and_then_needs_no_remote(ann, bob, remote):
    commit(ann, FIRST)
    held = commit(ann, SECOND, branch="gone")
    set_refs(ann, tags={"pin@x": held}, remove=["gone"])
    ann.push("t")
    with pytest.raises(odvs.NotFoundError, match="no snapshot 12"):
        fetch_snapshots(bob._backend, "t", remote, [held, 12])
    assert bob.datasets() == []
    fetch_snapshots(bob._backend, "t", remote, [held])
    shutil.rmtree(remote)
    fetch_snapshots(bob._backend, "t", remote, [held])
    assert read(bob, held).equals(SECOND)


def test_a_fetched_snapshot_does_not_take_a_name_that_is_in_use_here(ids, ann, bob, remote):
    ann.push("t")
    commit(bob, FRAMES[0], "v2")
    fetch_snapshots(bob._backend, "t", remote, [ids[2]])
    assert read(bob, "v2").equals(FRAMES[0])
    assert read(bob, ids[2]).equals(SECOND)


def test_a_dropped_columns_id_stays_taken_where_only_later_versions_are_here(ann, bob, remote):
    commit(ann, FIRST.append_column("secret", FIRST["token"]))
    later = commit(ann, FIRST, allow_breaking=True)
    ann.push("t")
    fetch_snapshots(bob._backend, "t", remote, [later])
    set_refs(bob, branches={"main": later})
    wider = FIRST.append_column("note", pa.nulls(60, pa.string()))
    commit(bob, wider)
    assert_reads(bob, {"main": wider})


def test_another_engines_snapshot_comes_with_the_commit_that_it_takes_its_order_from(
    ann, bob, remote
):
    commit(ann, FRAMES[0])
    commit(ann, FIRST[:50], sort_columns=["amount"])
    stock_table(ann, "t").append(FIRST[50:])
    ann.push("t")
    table = fetch_snapshots(bob._backend, "t", remote, [tip := ann.info("t").snapshot_id])
    assert len(table.snapshots) == 2
    assert read(bob, tip).equals(FIRST.sort_by("amount"))


@on_every_backend
def test_a_history_with_a_gap_is_pushed_and_pulled(ann, bob):
    commit(ann, FIRST, "v1")
    ann.push("t")
    bob.pull("t")
    middle = commit(ann, SECOND, branch="side")
    commit(ann, THIRD, "v3", branch="side")
    commit(ann, edited(THIRD, [0]), "v4", branch="side")
    expire(ann, middle)
    assert ann.push("t").commits == bob.pull("t").commits == 2
    assert_reads(bob, {"v1": FIRST, "v3": THIRD, "v4": edited(THIRD, [0])})
    assert_sound(bob)


def test_what_has_expired_here_is_not_fetched_again_and_does_not_stop_a_push(ann, bob):
    ids = [commit(ann, frame) for frame in FRAMES]
    ann.push("t")
    bob.pull("t")
    expire(bob, *ids[1:4])
    assert bob.pull("t").commits == 0
    commit(bob, edited(FRAMES[4], [2]))
    assert bob.push("t").commits == ann.pull("t").commits == 1
    assert len(ann.log("t")) == 6
    assert_reads(ann, {"main": edited(FRAMES[4], [2])})


def test_an_expired_commit_that_comes_back_keeps_the_hashes_of_its_older_files(ann, bob):
    commit(ann, FIRST)
    middle = commit(ann, SECOND)
    commit(ann, THIRD)
    ann.push("t")
    bob.pull("t")
    expire(bob, middle)
    set_refs(ann, tags={"late": middle})
    ann.push("t")
    assert bob.pull("t").commits == 1
    assert_reads(bob, {"late": SECOND, "main": THIRD})
    assert_sound(bob)


def test_a_gap_at_a_remote_is_filled_by_a_store_that_has_the_commits(
    ids, ann, bob, laptop, remote, tmp_path
):
    ann.push("t")
    fetch_snapshots(bob._backend, "t", remote, [ids[4]])
    set_refs(bob, branches={"main": ids[4]})
    third = laptop("third")
    for store in (ann, bob, third):
        store.remote_add("second", tmp_path / "second")
    assert bob.push("t", remote="second").commits == third.pull("t", remote="second").commits == 1
    assert ann.push("t", remote="second").commits == third.pull("t", remote="second").commits == 4
    assert len(third.log("t")) == 5
    assert_reads(third, VERSIONS)
