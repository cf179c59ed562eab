"""gc and a purge take no file that another table of a team needs."""

import odvs
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.catalog.conftest import add_table, ids, rows


def test_a_table_that_was_moved_to_another_namespace_keeps_its_files(team, days_later):
    store = odvs.open()
    add_table(team, ("staging", "items"), 1)
    store.dataset("staging.items").commit(rows(2), incremental=True)
    team.rename_table("staging.items", "sales.items")
    add_table(team, ("staging", "items"), 3)
    store.dataset("staging.items").commit(rows(4), incremental=True)
    days_later()
    assert "sales.items" in store.gc("staging.items").warnings[0]
    assert store.table.drop("staging.items", purge=True).deleted_files
    store.verify("sales.items")
    assert ids(store.read("sales.items")) == [1, 2]


def test_so_does_a_dataset_of_odvs_on_a_rest_catalog(rest, days_later, monkeypatch):
    monkeypatch.delenv("ODVS_S3_BUCKET")
    store = odvs.open()
    store.dataset("t").commit(rows(1))
    catalog, (namespace, name) = (table := stock_table(store, "t")).catalog, table.name()
    catalog.create_namespace(moved := f"{namespace}_moved")
    catalog.rename_table((namespace, name), (moved, name))
    store.dataset("t").commit(rows(2), force=True)
    assert stock_table(store, "t").location() == table.location()
    days_later()
    assert "shares its folder" in store.gc("t").warnings[0]
    store.table.drop("t", purge=True)
    store.verify(f"{moved}.t")


def test_a_table_of_a_catalog_that_odvs_cannot_see_keeps_its_files(team, days_later):
    store = odvs.open()
    store.dataset("sales.orders").commit(rows(3), incremental=True)
    pointer = team.load_table("sales.orders").metadata_location
    team.drop_table("sales.orders")
    # As many commits as the first has, or gc would stop at the newer metadata.
    add_table(team, ("sales", "orders"), 4)
    store.dataset("sales.orders").commit(rows(5), incremental=True, force=True)
    days_later()
    assert store.gc("sales.orders").deleted_files == []
    store.table.drop("sales.orders", purge=True)
    team.register_table("sales.back", pointer)
    store.verify("sales.back")


def test_gc_enabled_false_keeps_the_data_files(team):
    store, table = odvs.open(), team.load_table("sales.orders")
    table.transaction().set_properties({"gc.enabled": "false"}).commit_transaction()
    store.dataset("sales.orders").commit(rows(3), incremental=True)
    paths = [task.file.file_path for task in team.load_table("sales.orders").scan().plan_files()]
    copy = team.create_table("sales.copy", rows().schema)
    copy.add_files(paths)
    assert "gc.enabled=false" in store.gc("sales.orders", now=True).warnings[0]
    assert "data files stay" in store.table.drop("sales.orders", purge=True).warnings[0]
    assert ids(copy.scan()) == [1, 2, 3]


def test_gc_keeps_a_commit_that_the_team_has_rolled_back(team, days_later):
    store, first = odvs.open(), team.load_table("sales.orders").current_snapshot().snapshot_id
    made = store.dataset("sales.orders").commit(rows(3), incremental=True).snapshot_id
    team.load_table("sales.orders").manage_snapshots().rollback_to_snapshot(first).commit()
    days_later()
    assert store.gc("sales.orders", now=True).deleted_files == []
    assert ids(team.load_table("sales.orders").scan(snapshot_id=made)) == [1, 2, 3]
