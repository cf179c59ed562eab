"""Which commits gc takes, and that the history which is left still works."""

import random

import pytest

import odvs
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import create_namespace, in_any_order, stock_catalog, stock_table
from odvs_tests.storage.histories import (
    BASE,
    DAY,
    assert_no_spare_data,
    assert_whole,
    commit,
    delete,
    frame,
    gc_now,
    later,
    load,
    logged,
    restore,
    stored_ids,
)
from odvs_tests.storage.warehouse import events, read, stored_files


def collect(store, now=False, **options):
    return gc_now(store, now=now, **options).datasets[0]


@on_every_backend
def test_a_deleted_branch_expires_at_once_and_is_deleted_a_day_later(store):
    on_main = [commit(store, 0), commit(store, 1)]
    before = stored_files(store).keys()
    on_branch = sorted([commit(store, 2, branch="side"), commit(store, 3, branch="side")])
    written = {path for path in stored_files(store).keys() - before if "metadata." not in path.name}
    sizes = sum(map(stored_files(store).get, written))
    assert collect(store).expired == []
    delete(store, "side")

    first = collect(store)
    assert (first.expired, first.waiting, first.removed) == (on_branch, on_branch, [])
    assert first.waiting_bytes == sizes
    with pytest.raises(odvs.NotFoundError, match="has expired"):
        read(store, on_branch[0])
    with later(DAY - 60):
        assert store.gc("t").deleted_files == []
    assert written <= stored_files(store).keys()

    with later(DAY + 60):
        second = store.gc("t")
    assert (second.datasets[0].removed, second.freed_bytes) == (on_branch, sizes)
    assert stored_ids(store) == set(on_main)
    assert written.isdisjoint(stored_files(store))
    assert list(stock_table(store, "t").refs()) == ["main"]
    assert_whole(store, main=frame(1))
    assert read(store, "HEAD~1").equals(frame(0))


def test_a_merged_branch_stays_after_it_is_deleted(store):
    commit(store, 0)
    side = commit(store, 1, branch="side")
    commit(store, 2, "merge", side)
    delete(store, "side")
    assert collect(store, now=True).removed == []
    assert read(store, side).equals(frame(1))


@on_every_backend
def test_history_works_after_commits_in_its_middle_are_gone(store):
    ids = [commit(store, n, version=f"v{n}" if n in (2, 5) else None) for n in range(9)]
    times = [entry.time.isoformat(timespec="milliseconds") for entry in store.log("t")][::-1]
    fingerprint = store.verify("t@v5").fingerprint
    for options in ({"keep_unnamed": "0d"}, {"now": True}):
        collect(store, **options)
        assert logged(store) == [ids[8], ids[5], ids[2]]
        assert read(store, "HEAD~2").equals(frame(2))
        assert load(store).ref("main").reachable() == {ids[8], ids[5], ids[2]}
        assert load(store).ref("v2").parent_expired
        assert [store.read(f"t@{times[n]}").snapshot_id for n in (2, 5, 8)] == ids[2::3]
        for number in (0, 3, 4, 7):
            with pytest.raises(odvs.NotFoundError, match="has expired"):
                read(store, times[number])
    assert stored_ids(store) == set(logged(store))
    assert_no_spare_data(store)
    assert store.verify("t@v5").fingerprint == fingerprint
    top = commit(store, 9)
    assert not load(store).snapshots[top].parent_expired
    assert store.dataset("t").commit(frame(2), version="v2").status == "unchanged"
    assert_whole(store, main=frame(9), v2=frame(2), v5=frame(5))


def test_damage_to_a_file_that_a_removed_commit_wrote_is_still_found(store):
    commit(store, 0)
    written = [*stored_files(store, "data/*"), *stored_files(store, "*-m0.avro")]
    commit(store, 1)
    collect(store, keep_unnamed="0d", now=True)
    for path in written:
        intact = path.read_bytes()
        path.write_bytes(intact[:-1] + bytes([intact[-1] ^ 1]))
        with pytest.raises(odvs.UpkeepError, match=f"{path.name}: its SHA-256"):
            store.verify("t")
        path.write_bytes(intact)


def test_a_kept_record_goes_with_the_last_file_that_it_has_the_hash_of(store):
    commit(store, 0)
    commit(store, 1)
    collect(store, keep_unnamed="0d", now=True)
    assert len(stored_files(store, "*-odvs.json")) == 2
    store.compact("t")
    collect(store, now=True)
    assert len(stored_files(store, "*-odvs.json")) == 1
    assert_whole(store, main=frame(1))


def test_the_retention_is_remembered_and_spares_younger_commits(store):
    ids = [commit(store, number) for number in range(3)]
    with later(400 * DAY):
        assert collect(store, now=True).removed == []
    assert collect(store, keep_unnamed="2w").expired == []
    with later(13 * DAY):
        assert collect(store).expired == []
    with later(15 * DAY):
        found = collect(odvs.open())
    assert (found.keep_unnamed, found.expired) == ("2w", sorted(ids[:2]))


def test_a_longer_retention_brings_back_commits_that_still_wait(store):
    ids = [commit(store, number) for number in range(3)]
    collect(store, keep_unnamed="0h")
    collect(store, keep_unnamed="forever")
    with later(2 * DAY):
        collect(store)
    assert logged(store) == ids[::-1]


@pytest.mark.parametrize("given", ["30", "-1d", "1.5d", "", "never", "3m", 30])
def test_a_retention_that_cannot_be_read_is_refused(store, given):
    commit(store, 0)
    with pytest.raises(odvs.InputError, match="30d"):
        store.gc("t", keep_unnamed=given)


def test_a_retention_needs_its_dataset(store):
    with pytest.raises(odvs.InputError, match="one dataset"):
        store.gc(keep_unnamed="1d")


@on_every_backend
def test_merge_bases_and_second_parents_outlast_the_commits_between(store):
    commit(store, 0)
    fork = commit(store, 1)
    commit(store, 2, branch="side")
    merged = commit(store, 3, branch="side")
    commit(store, 4, branch="idle")
    commit(store, 5, "merge", merged)
    commit(store, 6)
    commit(store, 7, branch="side")
    collect(store, keep_unnamed="0d", now=True)
    table = load(store)
    main, side, idle = (table.ref(ref).reachable() for ref in ("main", "side", "idle"))
    assert (main & side, main & idle) == ({fork, merged}, {fork})
    assert stored_ids(store) == {fork, merged, *table.branches.values()}
    assert logged(store)[1:] == [fork]
    assert_whole(store, main=frame(6), side=frame(7), idle=frame(4))


def test_the_commits_that_an_undo_goes_by_stay(store):
    _, wanted, undone = (commit(store, number) for number in range(3))
    undo = commit(store, 1, "undo", wanted)
    collect(store, keep_unnamed="0d", now=True)
    assert logged(store) == [undo, undone, wanted]


@on_every_backend
def test_files_that_a_restore_reuses_keep_their_hashes(store):
    commit(store, 0)
    store.dataset("t").commit(events(9, seed=1), branch="side")
    wanted = store.dataset("t").commit(events(12, seed=1), branch="side").snapshot_id
    restore(store, wanted)
    store.dataset("t").commit(events(13, seed=1)[12:], incremental=True)
    expected = read(store)
    delete(store, "side")
    collect(store, keep_unnamed="0d", now=True)
    assert len(stored_ids(store)) == 1
    assert_whole(store, main=expected)


@on_every_backend
def test_another_engines_snapshot_keeps_the_record_that_it_inherits(store):
    commit(store, 0)
    owner = commit(store, 1, key=["id"], sort_columns=["amount"])
    for part in (events(42)[40:41], events(42)[41:]):
        stock_table(store, "t").append(part)
    expected = read(store)
    assert len(collect(store, keep_unnamed="0d", now=True).removed) == 2
    assert logged(store)[1:] == [owner]
    assert read(store).equals(expected)
    assert store.info("t").rules["key"] == ["id"]
    assert in_any_order(stock_table(store, "t").scan().to_arrow()) == in_any_order(expected)


def test_a_table_that_odvs_never_committed_to_is_left_alone(store, tmp_path):
    create_namespace(store)
    table = stock_catalog(store).create_table(("odvs", "t"), BASE.schema, str(tmp_path / "theirs"))
    table.append(BASE)
    (orphan := tmp_path / "theirs" / "data" / "old").touch()
    with later(2 * DAY):
        assert "alone" in store.gc().warnings[0]
    assert orphan.exists()


@on_every_backend
def test_a_dry_run_changes_nothing_and_tells_what_the_run_does(store):
    for number in range(3):
        commit(store, number)
    files = stored_files(store)
    told = gc_now(store, keep_unnamed="0d", dry_run=True)
    assert stored_files(store) == files
    assert collect(store).keep_unnamed == "forever"
    assert told.deleted_files
    done = gc_now(store, keep_unnamed="0d")
    assert done == told.model_copy(update={"dry_run": False})


@pytest.mark.parametrize("seed", range(3))
def test_every_ref_survives_a_random_history_of_upkeep(store, seed):
    choose, clock = random.Random(seed), 0
    commit(store, 0)
    refs, branches = {"main": frame(0)}, ["main"]
    for step in range(1, 36):
        branch, what = choose.choice(branches), choose.choice("cccbbvmdkgg")
        if what in "cbvm":
            branch = f"b{step}" if what == "b" else branch
            other = load(store).branches[choose.choice(branches)] if what == "m" else None
            version = f"v{step}" if what == "v" else None
            commit(store, step, other and "merge", other, branch=branch, version=version)
            refs |= dict.fromkeys(filter(None, [branch, version]), frame(step))
            branches += [branch] if what == "b" else []
        elif what == "d" and (gone := choose.choice(list(refs))) != "main":
            delete(store, gone)
            del refs[gone]
            branches = [name for name in branches if name != gone]
        elif what == "k":
            store.compact(f"t@{branch}")
        elif what == "g":
            before = {ref: load(store).ref(ref).reachable() for ref in refs}
            clock += choose.choice([0, 2 * DAY])
            with later(clock):
                collect(store, keep_unnamed=choose.choice(["0d", "0d", "forever"]))
            table = load(store)
            left = {number for number, snapshot in table.snapshots.items() if not snapshot.expired}
            for ref, reached in before.items():
                assert table.ref(ref).reachable() >= reached & left
    collect(store, keep_unnamed="0d", now=True)
    assert_whole(store, **refs)
    assert_no_spare_data(store)
