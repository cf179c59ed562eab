"""Which files gc deletes, and when it must not trust what it has read."""

import shutil

import pyarrow.parquet as pq
import pytest

import odvs
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import in_any_order, stock_table
from odvs_tests.storage.histories import (
    DAY,
    assert_whole,
    backdate,
    before_catalog_commit,
    commit,
    delete,
    frame,
    gc_now,
    later,
    load,
)
from odvs_tests.storage.test_damage import DAMAGE
from odvs_tests.storage.warehouse import commit_and_list, events, local, read, stored_files


def put(store, location):
    with load(store).files.io.new_output(location).create() as file:
        file.write(b"left over")
    return location


def orphan(store, path="data/orphan.parquet"):
    return put(store, load(store).files.absolute(path))


def gc_tomorrow(store, *dataset, **options):
    with later(2 * DAY):
        return store.gc(*dataset, **options)


@on_every_backend
def test_orphans_wait_a_day_even_with_now(store):
    for number in range(3):
        commit(store, number)
    orphan(store, "NOTES.txt")
    kept = stored_files(store)
    orphans = [orphan(store), orphan(store, "data/a=b c/é+%20.x"), orphan(store, "metadata/x.avro")]
    assert gc_now(store, None).deleted_files == []
    found = gc_tomorrow(store)
    assert (found.deleted_files, found.freed_bytes) == (sorted(orphans), 27)
    assert stored_files(store) == kept


def test_the_files_of_a_commit_in_progress_stay(store, backend):
    commit(store, 0)
    old = local(orphan(store))
    for path in stored_files(store):
        backdate(path, 2 * DAY)
    with before_catalog_commit(backend, lambda: store.gc(now=True)):
        commit(store, 1)
    assert not old.exists()
    assert_whole(store, main=frame(1))


def test_nothing_outside_the_tables_folder_is_deleted(store, tmp_path):
    commit(store, 0)
    (outside := tmp_path / "outside").mkdir()
    pq.write_table(events(42)[40:], outside / "added.parquet")
    (outside / "other").touch()
    stock_table(store, "t").add_files([str(outside / "added.parquet")])
    (local(load(store).files.location) / "data" / "link").symlink_to(outside)
    commit(store, 1, force=True)
    assert len(gc_tomorrow(store, "t", keep_unnamed="0d", now=True).datasets[0].removed) == 2
    assert sorted(path.name for path in outside.iterdir()) == ["added.parquet", "other"]


def test_a_file_that_another_engine_spells_differently_stays(store):
    commit(store, 0)
    path = local(load(store).files.location) / "data" / "added.parquet"
    pq.write_table(events(42)[40:], path)
    stock_table(store, "t").add_files([f"file:{path}"])
    assert gc_tomorrow(store).deleted_files == []
    assert in_any_order(read(store)[40:]) == in_any_order(events(42)[40:])


@pytest.mark.parametrize("damage", DAMAGE)
def test_nothing_is_deleted_while_a_record_list_or_manifest_is_damaged(store, damage):
    written = commit_and_list(store, frame(0))
    commit(store, 1, branch="side")
    delete(store, "side")
    orphan(store)
    for path in (p for p in written if p.name.startswith("snap-")):
        intact = path.read_bytes()
        DAMAGE[damage](path)
        files = stored_files(store)
        with pytest.raises(odvs.StorageError, match=path.name):
            gc_tomorrow(store, "t", now=True)
        assert stored_files(store) == files
        path.write_bytes(intact)


@pytest.mark.parametrize("which", ["manifest_list", "manifest"])
def test_another_engines_avro_file_that_reads_as_empty_stops_gc(store, which):
    commit(store, 0)
    (table := stock_table(store, "t")).append(events(42)[40:])
    snapshot = table.current_snapshot()
    (manifest,) = (m for m in snapshot.manifests(table.io) if m.sequence_number == 2)
    path = local(manifest.manifest_path if which == "manifest" else snapshot.manifest_list)
    content = path.read_bytes()
    # Its header, which ends in the same 16 bytes as each block.
    path.write_bytes(content[: content.index(content[-16:]) + 16])
    files = stored_files(store)
    with pytest.raises(odvs.StorageError, match="fewer"):
        gc_tomorrow(store, "t")
    assert stored_files(store) == files


def test_damage_to_a_commit_that_nothing_needs_only_delays_gc(store):
    commit(store, 0)
    written = commit_and_list(store, frame(1), branch="side")
    delete(store, "side")
    next(path for path in written if path.match("*-list.avro")).unlink()
    first = gc_tomorrow(store, "t")
    assert (first.deleted_files, len(first.warnings)) == ([], 1)
    with later(4 * DAY):
        store.gc("t")
    assert [path for path in written if path.exists() and "metadata." not in path.name] == []
    assert_whole(store, main=frame(0))


def test_a_catalog_from_an_old_backup_deletes_nothing(store, tmp_path):
    commit(store, 0)
    shutil.copy(store.settings.home / "catalog.db", tmp_path)
    commit(store, 1)
    commit(store, 2)
    shutil.copy(tmp_path / "catalog.db", store.settings.home)
    with pytest.raises(odvs.StorageError, match="newer metadata"):
        gc_tomorrow(odvs.open(), "t")


def test_one_damaged_dataset_keeps_its_folder_and_does_not_stop_the_others(store):
    store.dataset("a").commit(frame(0))
    next(iter(stored_files(store, "*.metadata.json"))).unlink()
    damaged = stored_files(store)
    commit(store, 0)
    spare = orphan(store)
    with pytest.raises(odvs.UpkeepError, match="dataset a") as failure:
        gc_tomorrow(store)
    assert failure.value.report.deleted_files == [spare]
    assert damaged.items() <= stored_files(store).items()


@on_every_backend
def test_the_folder_of_a_table_that_was_never_created_goes(store):
    commit(store, 0)
    root = load(store).files.location.rpartition("/")[0]
    put(store, f"{root}/theirs-0123abcd/metadata/00000-a.metadata.json")
    put(store, f"{root}/not a table/data/a.parquet")
    kept = stored_files(store)
    unborn = put(store, f"{root}/killed-0123abcd/data/{'a' * 20}-00000.parquet")
    assert store.gc().deleted_files == gc_tomorrow(store, "t").deleted_files == []
    assert gc_tomorrow(store, dry_run=True).deleted_files == [unborn]
    found = gc_tomorrow(store)
    assert found.deleted_files == [unborn]
    assert ["theirs-0123abcd" in warning for warning in found.warnings] == [True]
    assert stored_files(store) == kept
    assert not local(unborn).parent.parent.exists()


def test_stale_work_and_unused_entries_leave_the_cache(store, write):
    days_old = {
        "scratch/dead/a.arrow": 2,
        "scratch/busy/old.arrow": 2,
        "scratch/busy/new.arrow": 0,
        "staging/dead/rows.arrow": 2,
        "tmpdead/catalog.db": 2,
        "downloads/dead.new": 2,
        "fingerprints/.odvs-dead.partial": 2,
        "downloads/dead.data": 40,
        "downloads/dead.json": 40,
        "downloads/used.data": 40,
        "downloads/used.json": 2,
        "fingerprints/dead": 40,
        "fingerprints/used": 2,
    }
    paths = {name: write(f"home/cache/{name}", "x") for name in days_old}
    for name, path in paths.items():
        backdate(path, days_old[name] * DAY)
        backdate(path.parent, 2 * DAY)
    dead = {str(path) for name, path in paths.items() if "dead" in name}
    assert set(store.gc(dry_run=True).deleted_files) == set(store.gc().deleted_files) == dead
    assert {str(path) for path in paths.values() if not path.exists()} == dead
