import io
import sys

import odvs
from odvs.storage.files.listing import list_files
from odvs_tests.services import on, on_every_backend
from odvs_tests.stock_readers import assert_read_alike, create_namespace, stock_catalog, stock_table
from odvs_tests.tables.conftest import ROWS


def test_info_and_list_agree_with_pyiceberg(sales, cli):
    sales.table.alter("sales", add_partitions=["city"], comment="Tills")
    found, table = cli("table", "info", "sales", "--json").json, stock_table(sales, "sales")
    for name, own, theirs in [
        ("files", "path", "file_path"),
        ("manifests", "path", "path"),
        ("snapshots", "snapshot_id", "snapshot_id"),
        ("history", "snapshot_id", "snapshot_id"),
    ]:
        expected = getattr(table.inspect, name)()[theirs].to_pylist()
        assert sorted(row[own] for row in found[name]) == sorted(map(str, expected)), name
    assert [layout["fields"] for layout in found["layouts"]] == [[], ["city"]]
    assert len(sales.table.info("sales@v0").files) == 1
    shown = cli("table", "info", "sales", "--all").out
    assert all(word in shown for word in ("Made current", "alter", "-m0.avro", "-deletes.parquet"))
    (listed,) = cli("table", "list", "--json").json
    assert (listed["dataset"], listed["rows"], listed["partition_by"]) == ("Sales", 3, ["city"])
    assert "Tills" in cli("table", "list").out


@on("folder", "rest")
def test_rename_keeps_history_description_and_pins(sales, cli, tmp_path):
    sales.pin("sales@v0")
    sales.pin("sales@v1", lock=tmp_path / "other.lock")
    sales.table.create("taken", ["a:int"])
    assert cli("table", "rename", "sales", "taken").status == 3
    history = [entry.snapshot_id for entry in sales.log("sales")]
    result = cli("table", "rename", "sales", "Till Rolls", "--json").json
    assert result["warnings"] == []
    assert sales.datasets() == ["taken", "till_rolls"]
    assert [entry.snapshot_id for entry in sales.log("till_rolls")] == history
    found = sales.info("till_rolls")
    assert (found.dataset, found.description) == ("Till Rolls", "Tills")
    assert odvs.open(lock="odvs.lock").read("till_rolls").version == "v0"
    sales.dataset("till_rolls").commit(ROWS[:2], version="v2")
    assert_read_alike(sales, "till_rolls", "v2")
    assert sales.table.rename("till_rolls", "TILL rolls").dataset == "TILL rolls"


@on("folder", "stack")
def test_a_dropped_table_outlasts_gc_and_comes_back_whole(sales, cli, days_later):
    sales.pin("sales@v0")
    dropped = cli("table", "drop", "sales")
    assert "odvs table restore sales" in dropped.out
    assert "1 pin" in dropped.err
    assert (sales.datasets(), sales.table.list()) == ([], [])
    assert [table.dataset for table in sales.table.list(dropped=True)] == ["Sales"]
    days_later()
    collected = sales.gc(now=True)
    assert collected.warnings == []
    assert not [path for path in collected.deleted_files if "/cache/" not in path]
    assert cli("table", "restore", "sales").out == "Restored Sales\n"
    assert sales.read("sales@v1").to_arrow().equals(ROWS)
    assert sales.info("sales").description == "Tills"
    sales.verify("sales@v0")
    assert cli("table", "restore", "sales").status == 2


def test_a_name_that_was_taken_again(sales, cli):
    first = sales.table.drop("sales").kept_as
    sales.dataset("sales").commit(ROWS[:1])
    assert "--as" in cli("table", "restore", "sales").err
    sales.table.drop("sales")
    assert first in cli("table", "drop", "sales", "--purge", "--yes").err
    assert cli("table", "restore", first, "--as", "old").status == 0
    assert cli("table", "drop", "sales", "--purge", "--yes").status == 0
    assert (sales.datasets(), sales.table.list(dropped=True)) == (["old"], [])
    assert sales.read("old").to_arrow().equals(ROWS)


@on_every_backend
def test_purge_asks_first_and_then_deletes_every_file(sales, cli, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    folder = sales._backend.catalog.load("sales").files
    for stream, status in [(io.StringIO("y\n"), 2), (Terminal("n\n"), 2), (Terminal("y\n"), 0)]:
        assert list_files(folder)
        monkeypatch.setattr(sys, "stdin", stream)
        assert cli("table", "drop", "sales", "--purge").status == status
    assert (list_files(folder), sales.datasets(), sales.table.list(dropped=True)) == ([], [], [])
    sales.dataset("sales").commit(ROWS)
    assert sales.info("sales").description is None


def test_tables_in_one_folder_do_not_lose_files_to_each_other(store, tmp_path, days_later):
    create_namespace(store)
    for rows in (ROWS, ROWS[:1]):
        stock_catalog(store).create_table("odvs.t", ROWS.schema, f"file://{tmp_path}/t")
        store.dataset("t").commit(rows)
        if rows is ROWS:
            store.table.drop("t")
    days_later()
    assert "shares its folder" in store.gc("t", now=True).warnings[0]
    assert store.table.drop("t", purge=True).deleted_files > 0
    store.table.restore("t")
    store.verify("t")
    assert store.read("t").to_arrow().equals(ROWS)


def test_a_dropped_table_moves_with_its_home(sales, tmp_path):
    sales.table.drop("sales")
    sales.settings.home.rename(tmp_path / "moved")
    moved = odvs.open(tmp_path / "moved")
    moved.repair()
    moved.table.restore("sales")
    assert moved.read("sales").to_arrow().equals(ROWS)
