"""Records and order layers are listed for other engines, and a dataset outlives their loss."""

import shutil
import time
from datetime import datetime

import pyarrow as pa
import pytest
from pyiceberg.table.statistics import StatisticsFile

import odvs
from odvs.storage.metadata import expiry
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import in_any_order, stock_table
from odvs_tests.storage.warehouse import edited, events, is_sidecar, local, read, stored_files

FIRST = events(300)[::-1]
FRAMES = {"v1": FIRST, "v2": edited(FIRST, [3]), "v3": edited(FIRST, [3, 200])[1:]}
ONE_EDIT = edited(FIRST, [7])[7:8]


def commit_all(store):
    for version, frame in FRAMES.items():
        store.dataset("t").commit(frame, version=version, key=["id"])


def sidecars(store):
    return {path: size for path, size in stored_files(store).items() if is_sidecar(path)}


def listed(store):
    files = stock_table(store, "t").metadata.statistics
    return {local(file.statistics_path): file.file_size_in_bytes for file in files}


def unlist_all(store):
    """Leave the table as format 1 had it."""
    table = stock_table(store, "t")
    for file in table.metadata.statistics:
        table.update_statistics().remove_statistics(file.snapshot_id).commit()
    assert not listed(store)


def lose(store, pattern):
    paths = stored_files(store, pattern)
    files = store._backend.catalog.load("t").files
    files.remove(files.absolute(f"metadata/{path.name}") for path in paths)
    assert paths and not stored_files(store, pattern)
    return {path.name for path in paths}


@on_every_backend
@pytest.mark.parametrize("migration", ["commit", "repair"])
def test_a_commit_or_repair_lists_what_an_older_release_stored(backend, store, migration):
    commit_all(store)
    assert listed(store) == sidecars(store)
    unlist_all(store)
    if migration == "commit":
        store.dataset("t").commit(ONE_EDIT, incremental=True)
    else:
        assert store.repair().protected_files == len(sidecars(store))
        assert store.repair().datasets == []
    assert listed(store) == sidecars(store)


def test_another_engines_statistics_and_expiry_leave_the_list_alone(store):
    commit_all(store)
    before, table = listed(store), stock_table(store, "t")
    own = table.metadata.statistics[0].model_dump()
    theirs = own | {"snapshot-id": table.current_snapshot().snapshot_id}
    theirs = StatisticsFile(**theirs | {"statistics-path": f"{table.location()}/metadata/a.stats"})
    table.update_statistics().set_statistics(theirs).commit()
    first = table.refs()["v1"].snapshot_id
    table.manage_snapshots().remove_tag("v1").commit()
    table.maintenance.expire_snapshots().by_id(first).commit()
    assert listed(store).items() > before.items()
    store.gc()
    assert theirs in stock_table(store, "t").metadata.statistics
    assert read(store, "v3").equals(FRAMES["v3"])


def test_gc_unlists_what_it_deletes(store):
    for step in range(3):
        store.dataset("t").commit(events(50, step))
    before = listed(store)
    store.gc("t", keep_unnamed="0h", now=True)
    assert listed(store) == sidecars(store)
    assert len(listed(store)) < len(before)


@on_every_backend
@pytest.mark.parametrize("pattern", ["*-odvs.json", "*-order.parquet"])
def test_without_them_rows_are_read_and_a_repair_lets_commits_go_on(
    backend, store, cli, caplog, pattern
):
    commit_all(store)
    fingerprint, names = store.verify("t@v2").fingerprint, lose(store, pattern)
    for version, frame in FRAMES.items():
        caplog.clear()
        assert in_any_order(read(odvs.open(), version)) == in_any_order(frame)
        assert "odvs repair" in caplog.text and any(name in caplog.text for name in names)
    assert cli("export", "t@v1", "--output", "out.csv").status == 0
    with pytest.raises(odvs.UpkeepError, match="odvs repair"):
        store.verify("t@v2")
    with pytest.raises(odvs.StorageError, match="takes no commit"):
        odvs.open().dataset("t").commit(ONE_EDIT, incremental=True)
    # Neither may make the registry forget the key.
    store.tag("t", "latest")
    cli("registry", "rebuild")

    repaired = cli("repair", "--json").json
    assert {path.rpartition("/")[2] for path in repaired["lost_files"]} == names
    assert '"v1", "v2", "v3"' in repaired["warnings"][0]
    verified = store.verify("t@v2")
    assert verified.fingerprint == fingerprint and "order was lost" in verified.warnings[0]
    head = read(store)
    result = odvs.open().dataset("t").commit(ONE_EDIT, incremental=True, version="v4")
    assert (result.added, result.changed) == (0, 1)
    assert read(store)["id"].equals(head["id"])
    assert store.verify("t@v4").warnings == []
    assert store.diff("t@v1", "t@v2", key=["id"]).changed == 1
    store.restore("t@v1")
    store.compact("t")
    assert store.gc().failures == []
    assert in_any_order(read(store)) == in_any_order(FIRST)
    assert cli("repair", "--json").json["datasets"] == []


def test_nothing_passes_a_gate_whose_rules_are_missing(store, tmp_path):
    commit_all(store)
    store.dataset("t").commit(FIRST, branch="side")
    store.remote_add("origin", tmp_path / "remote")
    lose(store, "*-odvs.json")
    for change in (
        lambda: store.push("t"),
        lambda: store.pin("t@v1"),
        lambda: store.restore("t@v1"),
        lambda: store.compact("t"),
        lambda: store.gc("t"),
    ):
        with pytest.raises(odvs.StorageError):
            change()
    assert store.info("t").version == "v3"


def test_one_lost_record_costs_its_own_version_alone_and_the_rest_can_be_cloned(store, tmp_path):
    contract = {"columns": [{"name": "kind", "min_value": 0}]}
    for version, frame in FRAMES.items():
        store.dataset("t").commit(frame, version=version, key=["id"], contract=contract)
    lose(store, f"snap-{store.info('t@v3').snapshot_id}-odvs.json")
    store.repair()
    assert read(store, "v2").equals(FRAMES["v2"])
    with pytest.raises(odvs.ContractError):
        store.dataset("t").commit(ONE_EDIT.set_column(3, "kind", pa.array([-1])), incremental=True)
    store.dataset("t").commit(ONE_EDIT, incremental=True, version="v4")
    clone = odvs.open("clone")
    for one in (store, clone):
        one.remote_add("origin", tmp_path / "remote")
    store.push("t")
    clone.pull("t")
    for version in (*FRAMES, "v4"):
        assert read(clone, version).equals(read(store, version))


def test_gc_keeps_the_order_layers_of_a_record_that_may_come_back(store, monkeypatch):
    commit_all(store)
    (record,) = stored_files(store, f"snap-{store.info('t@v3').snapshot_id}-odvs.json")
    content = record.read_bytes()
    record.unlink()
    with pytest.raises(odvs.StorageError, match="odvs repair"):
        store.gc("t")
    store.repair()
    monkeypatch.setattr(expiry, "now", lambda: time.time() + 3 * expiry.WAIT_SECONDS)
    store.gc("t")
    record.write_bytes(content)
    assert store.repair().lost_files == []
    assert read(store, "v3").equals(FRAMES["v3"])


def test_files_that_come_back_from_a_backup_count_again(store, tmp_path):
    commit_all(store)
    kept = {path: path.read_bytes() for path in sidecars(store)}
    for path in kept:
        path.write_bytes(b"damaged") if path.suffix == ".json" else path.unlink()
    store.repair()
    store.dataset("t").commit(ONE_EDIT, incremental=True, version="v4")
    latest = read(store)
    for path, content in kept.items():
        path.write_bytes(content)
    assert store.repair().found_files
    for version, frame in (FRAMES | {"v4": latest}).items():
        assert read(store, version).equals(frame)
        assert store.verify(f"t@{version}").unrecorded == []
    assert listed(store) == sidecars(store)


def test_a_home_that_lost_them_and_was_then_moved_is_repaired(store):
    commit_all(store)
    lose(store, "*-odvs.json")
    shutil.move(store.settings.home, "moved")
    moved = odvs.open("moved")
    assert len(moved.repair().lost_files) == 3
    assert moved.dataset("t").commit(ONE_EDIT, incremental=True).changed == 1


@pytest.mark.parametrize("arrival", ["commit", "merge", "pull", "move"])
def test_rules_and_types_outlast_the_expiry_of_their_commit(store, monkeypatch, arrival):
    def rows(ids, waits):
        return pa.table({"id": ids, "wait": pa.array(waits, pa.duration("s"))})

    rules = {"key": ["id"], "contract": {"columns": [{"name": "id", "min_value": 0}]}}
    store.dataset("t").commit(rows([1], [5]))
    store.dataset("t").commit(rows([1], [6]), branch="a" if arrival == "merge" else "main", **rules)
    if arrival == "merge":
        store.merge("t@a")
        store.branch("t", "a", delete=True)
    elif arrival == "pull":
        store.remote_add("origin", "remote")
        store.push("t")
        (store := odvs.open("clone")).remote_add("origin", "remote")
        store.pull("t")
    table = stock_table(store, "t")
    table.append(pa.table({"id": [2], "wait": [7]}))
    store.tag("t", "theirs")
    if arrival == "pull":
        # It holds the commit that is to expire.
        store.remote_remove("origin")
    table.refresh().maintenance.expire_snapshots().older_than(datetime.max).commit()
    assert len(store.log("t")) == 1
    if arrival == "move":
        shutil.move(store.settings.home, "moved")
        (store := odvs.open("moved")).repair()
    monkeypatch.setattr(expiry, "now", lambda: time.time() + 2 * expiry.WAIT_SECONDS)
    store.gc()

    assert read(store).equals(rows([1, 2], [6, 7]))
    with pytest.raises(odvs.ContractError):
        store.dataset("t").commit(rows([-1], [1]), incremental=True)
    for wait in (8, 9):
        assert store.dataset("t").commit(rows([2], [wait]), incremental=True).changed == 1
    store.gc()
    assert read(store, "theirs").equals(rows([1, 2], [6, 7]))
    assert len(store._backend.catalog.load("t").inherited) == 2


@pytest.mark.parametrize("step", ["restore", "undo", "revert", "branch"])
def test_going_back_to_a_commit_whose_record_is_lost_keeps_the_key(store, step):
    commit_all(store)
    lose(store, "*-odvs.json")
    (store := odvs.open()).repair()
    store.dataset("t").commit(FIRST)
    if step == "restore":
        assert store.restore("t@v1").rule_changes == []
    elif step == "undo":
        store.undo("t")
        store.undo("t")
    elif step == "revert":
        store.revert("t@v3")
    else:
        store.branch("t", "old", start="v1")
    branch = "old" if step == "branch" else "main"
    result = store.dataset("t").commit(ONE_EDIT, incremental=True, branch=branch)
    assert (result.added, result.changed) == (0, 1)
