from datetime import date

import dagster as dg
import pyarrow as pa

from odvs_tests.assets.conftest import DAILY


def commit(store, *ids, **options):
    return store.dataset("d").commit(pa.table({"id": ids}), **options).snapshot_id


def test_each_commit_appears_once_even_if_the_cursor_is_lost(store, reported, tick, instance):
    first, second = commit(store, 1, version="v1"), commit(store, 2)

    assert reported() == [("v1", first), (str(second), second)]
    assert reported() == []
    third = commit(store, 3, version="v3")
    assert reported() == [("v3", third)]
    tick.cursors.clear()
    assert reported() == []
    assert instance.get_dynamic_partitions("odvs_d") == ["v1", str(second), "v3"]


def test_a_new_name_for_the_same_content_appears(store, reported):
    snapshot = commit(store, 1, version="v1")
    reported()
    commit(store, 1, version="a2")

    assert (reported(), reported()) == ([("a2", snapshot)], [])


def test_a_statement_appears(store, reported):
    commit(store, 1)
    reported()
    made = store.execute("INSERT INTO d SELECT $id", parameters={"id": 2}, version="v2")

    assert reported() == [("v2", made.snapshot_id)]


def test_a_commit_of_another_engine_appears(store, reported):
    commit(store, 1)
    reported()
    table = store._backend.catalog.load("d").raw
    table.append(pa.table({"id": [2]}))

    snapshot = table.current_snapshot().snapshot_id
    assert reported() == [(str(snapshot), snapshot)]


def test_a_commit_on_a_branch_is_only_observed(store, tick):
    commit(store, 1)
    tick.evaluate("odvs_commits")
    commit(store, 2, branch="trial")

    [event] = tick.evaluate("odvs_commits").asset_events
    assert isinstance(event, dg.AssetObservation)
    assert event.metadata["branches"].value == "trial"


def test_only_the_days_that_a_commit_changed_appear_and_none_of_a_run(
    store, reported, declare, write, materialize
):
    declare("d", source="in/{date}.csv", partitions=DAILY)
    for day in "123":
        write(f"in/2024-03-0{day}.csv", f"at,n\n2024-03-0{day},1\n")
        materialize("d", f"2024-03-0{day}")
    assert reported() == []

    edited = pa.table({"at": [date(2024, 3, 1), date(2024, 3, 2)], "n": [1, 7]})
    snapshot = store.dataset("d").commit(edited).snapshot_id

    assert reported() == [("2024-03-02", snapshot), ("2024-03-03", snapshot)]


def test_a_damaged_dataset_keeps_no_other_from_appearing(store, reported):
    store.dataset("a").commit(pa.table({"id": [1]}))
    snapshot = commit(store, 1, version="v1")
    for file in store.settings.home.glob("warehouse/*/a-*/metadata/*.avro"):
        file.unlink()

    assert reported() == [("v1", snapshot)]


def test_another_engines_table_with_a_name_that_no_dataset_can_have_is_passed_over(
    store, reported, tmp_path
):
    snapshot = commit(store, 1, version="v1")
    catalog = store._backend.catalog
    for name in ("D", "x" * 200):
        catalog.iceberg.create_table(
            catalog.identifier(name), pa.schema([("id", pa.int64())]), str(tmp_path / name[0])
        )

    assert reported() == [("v1", snapshot)]


def test_the_asset_shows_main_whatever_is_tagged(store, reported, instance):
    def shown():
        event = instance.get_latest_materialization_event(dg.AssetKey("d"))
        facts = event.asset_materialization.metadata
        return int(facts["snapshot_id"].value), facts["dagster/row_count"].value

    first, head = commit(store, 1), commit(store, 1, 2)
    reported()
    commit(store, 1, 2, 3, branch="trial", version="draft")
    side = commit(store, 1, 2, 3, 4, branch="trial")
    store.tag("d@trial", "tried")
    reported()
    assert shown() == (head, 2)
    assert {"draft", "tried"} < set(instance.get_dynamic_partitions("odvs_d"))

    store.tag(f"d@{first}", "v0")
    assert (reported(), shown()) == ([("v0", first)], (first, 2))
    store.merge("d@trial")
    reported()
    assert shown() == (side, 4)


def test_partitions_follow_the_versions(store, reported, instance):
    commit(store, 1, version="v1")
    unnamed = commit(store, 2)
    commit(store, 3, version="v3")
    commit(store, 4, version="aside", branch="trial")
    instance.add_dynamic_partitions("odvs_d", ["20240301"])
    reported()

    store.tag(f"d@{unnamed}", "v2")
    for version in ("v1", "aside"):
        store.tag("d", version, delete=True)
    reported()

    assert sorted(instance.get_dynamic_partitions("odvs_d")) == ["20240301", "v2", "v3"]
