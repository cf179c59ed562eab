"""A home that was moved or copied works after `odvs repair`, and the original is left alone."""

import shutil
from itertools import count

import pyarrow.parquet as pq
import pytest

import odvs
from odvs.storage.catalog.sql import SqlService
from odvs.storage.files.table_files import NewFiles
from odvs_tests.remotes.histories import (
    FIRST,
    SECOND,
    THIRD,
    assert_reads,
    assert_sound,
    commit,
    expire,
    files_under,
    take_files_of,
    two_versions,
)
from odvs_tests.stock_readers import stock_catalog, stock_table
from odvs_tests.storage.warehouse import edited, events, read, stored_files

MORE = events(70)[60:]


@pytest.fixture
def expected(ann):
    two_versions(ann)
    commit(ann, THIRD, "v3", partition_columns=["kind"])
    take_files_of(ann, "v2", "restore", "v4")
    side = edited(SECOND, [8]).drop_columns("token")
    commit(ann, side, branch="side", allow_breaking=True, force=True)
    # Its rows depend on the delete files, where ODVS's own go by their order.
    stock_table(ann, "t").append(MORE)
    ann.dataset("u").commit(FIRST, description="Second")
    return {ref: read(ann, ref) for ref in ("v1", "v2", "v3", "v4", "side", "main")}


def moved(store, target, transfer=shutil.move):
    transfer(store.settings.home, target)
    return odvs.open(target)


def test_a_moved_home_is_repaired_with_its_history_as_it_was(ann, expected, cli, tmp_path):
    log, number = ann.log("t"), len(stored_files(ann, "*[!n]"))
    before = [(s.sequence_number, s.timestamp_ms) for s in stock_table(ann, "t").snapshots()]
    store = moved(ann, tmp_path / "home")
    refused = cli("log", "t")
    assert refused.status == 1
    assert "odvs repair" in refused.err
    assert cli("repair", "--json").json["datasets"] == ["t", "u"]
    assert_reads(store, expected)
    assert_sound(store)
    assert (store.log("t"), store.info("u").description) == (log, "Second")
    assert [
        (s.sequence_number, s.timestamp_ms) for s in stock_table(store, "t").snapshots()
    ] == before
    assert len(stored_files(store, "*[!n]")) == number
    assert "needs no repair" in cli("repair").out
    assert not ann.settings.home.exists()


@pytest.mark.parametrize("target", ["copy", "ann/inner/copy"])
def test_a_copy_neither_touches_nor_needs_the_original(ann, expected, tmp_path, target):
    shutil.copytree(ann.settings.home, tmp_path / "staged")
    (tmp_path / target).parent.mkdir(exist_ok=True)
    store = moved(odvs.open(tmp_path / "staged"), tmp_path / target)
    original = ann.settings.home / "warehouse"
    before = files_under(original), (ann.settings.home / "catalog.db").read_bytes()
    store.repair()
    commit(store, edited(expected["main"], [0]), "v5")
    store.dataset("new").commit(FIRST)
    stock_table(store, "t").append(MORE)
    assert (files_under(original), (ann.settings.home / "catalog.db").read_bytes()) == before
    shutil.rmtree(original)
    assert_reads(store, expected | {"main": read(store), "v5": edited(expected["main"], [0])})
    assert not any(
        str(original).encode() in text
        for text in files_under(store.settings.home / "warehouse").values()
    )


@pytest.mark.parametrize(
    ("owner", "method", "after"),
    [(NewFiles, "adopt", 3), (SqlService, "swap_pointer", 0), (SqlService, "swap_pointer", 1)],
)
@pytest.mark.parametrize("then", ["copy", "ann", "further"])
def test_an_interrupted_repair_is_run_again_wherever_the_home_is_by_then(
    ann, expected, tmp_path, monkeypatch, owner, method, after, then
):
    store, real, calls = moved(ann, tmp_path / "copy"), getattr(owner, method), count()

    def failing(*arguments):
        if next(calls) == after:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(owner, method, failing)
    with pytest.raises(KeyboardInterrupt):
        store.repair()
    store = store if then == "copy" else moved(store, tmp_path / then)
    with pytest.raises(odvs.StorageError, match="odvs repair"):
        store.dataset("u").commit(SECOND)
    store.repair()
    assert_reads(store, expected, stock=False)
    assert_sound(store)
    assert store.read("u").to_arrow().equals(FIRST)


@pytest.mark.parametrize("pattern", ["*-deletes.parquet", "snap-*-m0.avro", "*-odvs.json"])
def test_damage_stops_one_dataset_alone_and_is_not_given_a_new_hash(
    ann, expected, tmp_path, pattern
):
    store = moved(ann, tmp_path / "copy", shutil.copytree)
    path = min(stored_files(store, f"t-*/*/{pattern}"))
    intact = path.read_bytes()
    path.write_bytes(intact + b" ")
    with pytest.raises(odvs.StorageError, match=f"Dataset t is not repaired.*{path.name}"):
        store.repair()
    assert store.read("u").to_arrow().equals(FIRST)
    with pytest.raises(odvs.StorageError, match="odvs repair"):
        commit(store, FIRST)
    path.write_bytes(intact)
    assert store.repair().datasets == ["t"]
    assert_reads(store, expected, stock=False)


def test_the_record_of_an_expired_commit_gets_the_new_hashes(ann, tmp_path):
    commit(ann, FIRST)
    middle = commit(ann, SECOND)
    commit(ann, THIRD)
    expire(ann, middle)
    store = moved(ann, tmp_path / "moved")
    store.repair()
    assert_reads(store, {"main": THIRD})
    assert_sound(store)


def test_a_repaired_copy_and_its_original_work_on_through_a_remote(ann, expected, tmp_path):
    store = moved(ann, tmp_path / "copy", shutil.copytree)
    store.repair()
    ann.push("t")
    commit(store, changed := edited(expected["main"], [1, 65]))
    assert store.push("t").commits == ann.pull("t").commits == 1
    assert_reads(ann, {"main": changed})


@pytest.mark.parametrize("version", ["1", "2"])
def test_another_engines_table_in_the_home_moves_and_outside_files_are_named(
    ann, tmp_path, version
):
    location, properties = (ann.settings.home / "own").as_posix(), {"format-version": version}
    ann.dataset("u").commit(FIRST)
    table = stock_catalog(ann).create_table(
        ("odvs", "t"), FIRST.schema, location, properties=properties
    )
    table.append(FIRST)
    table.delete("id < 5")
    pq.write_table(MORE, tmp_path / "loose.parquet")
    table.add_files([str(tmp_path / "loose.parquet")])
    rows = read(ann)
    store = moved(ann, tmp_path / "moved")
    (warning,) = store.repair().warnings
    assert "loose.parquet" in warning
    assert read(store).equals(rows)
    assert len(stock_table(store, "t").scan().to_arrow()) == 65


def test_a_catalog_on_a_server_follows_a_move_but_not_a_copy(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("ODVS_CATALOG_URI", postgres.new_database())
    two_versions(original := odvs.open())
    store = moved(original, tmp_path / "copy", shutil.copytree)
    with pytest.raises(odvs.InputError, match="uses this catalog too"):
        store.repair()
    with pytest.raises(odvs.InputError, match="has no warehouse"):
        odvs.open(tmp_path / "empty").repair()
    assert read(odvs.open()).equals(SECOND)
    shutil.rmtree(original.settings.home)
    store.repair()
    assert_reads(store, {"v1": FIRST, "v2": SECOND})


def test_a_copy_whose_warehouse_is_a_link_to_the_originals_is_refused(ann, tmp_path):
    two_versions(ann)
    (tmp_path / "copy").mkdir()
    shutil.copy(ann.settings.home / "catalog.db", tmp_path / "copy")
    (tmp_path / "copy" / "warehouse").symlink_to(ann.settings.home / "warehouse")
    before = files_under(ann.settings.home)
    with pytest.raises(odvs.InputError, match="through a link"):
        odvs.open(tmp_path / "copy").repair()
    assert files_under(ann.settings.home) == before


def test_a_home_that_does_not_exist_is_not_made(store):
    assert store.repair().former_home is None
    assert not store.settings.home.exists()
