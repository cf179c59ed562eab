import dagster as dg
import pytest

from odvs_assets.definitions import defs
from odvs_tests.assets.conftest import DAILY
from odvs_tests.assets.runs import (
    column,
    data_version,
    failure,
    history,
    materialized,
    records,
    staged_folders,
)
from odvs_tests.conftest import ROOT

OPS = ["ingest", "transform", "dedup", "validate", "benchmark", "commit"]
ORDERS = {"v1": "id,n\n1,10\n", "v2": "id,n\n1,10\n2,20\n", "v3": "id,n\n2,21\n"}


@pytest.fixture
def orders(declare, write):
    for version, text in ORDERS.items():
        write(f"in/orders_{version}.csv", text)
    declare("Orders", source="in/orders_{version}.csv")


@pytest.fixture
def events(declare, write):
    write("in/2024-03-01.csv", "ID,at\n1,2024-03-01\n2,2024-03-01\n2,2024-03-01\n")
    write("in/2024-03-02.csv", "ID,at\n3,2024-03-02\n")
    write("rules.yaml", "columns: [{name: id, min_value: 0}]")
    declare("Events", source="in/{date}*.csv", partitions=DAILY, contract="rules.yaml")


def test_the_graph_of_the_examples_has_these_keys_and_edges(cafe):
    graph = defs().resolve_asset_graph()

    edges = {
        node.key.to_user_string(): sorted(parent.to_user_string() for parent in node.parent_keys)
        for node in graph.asset_nodes
    }
    assert edges == {
        "sources/app_orders__source": [],
        "sources/cafe_sales__source": [],
        "app_orders": ["sources/app_orders__source"],
        "cafe_sales": ["sources/cafe_sales__source"],
        "daily_takings": ["app_orders", "cafe_sales"],
    }
    orders = graph.get(dg.AssetKey("app_orders"))
    assert (orders.owners, orders.tags["cafe"]) == (["team:app"], "")
    assert [spec.blocking for spec in map(graph.get_check_spec, orders.check_keys)] == [True]


def test_a_run_makes_the_version_and_reports_its_snapshot(cafe, materialize, store):
    first, second = materialize("cafe_sales", "v1.0.0"), materialize("cafe_sales", "v2.0.0")

    assert [event.step_key.split(".")[-1] for event in second.get_step_success_events()] == OPS
    for run, version in ((first, "v1.0.0"), (second, "v2.0.0")):
        info = store.info(f"Cafe Sales@{version}")
        [(subject, metadata)] = materialized(run).items()
        assert subject == ("cafe_sales", version)
        assert (metadata["snapshot_id"], metadata["version"]) == (str(info.snapshot_id), version)
        assert metadata["dagster/row_count"] == len(store.read(f"Cafe Sales@{version}").to_arrow())
        for count in ("added", "removed", "changed", "duplicates"):
            assert metadata[count] == getattr(info, count)
        assert info.run_id == run.run_id
    assert staged_folders(store) == []


def test_a_materialization_describes_its_partition(events, materialize, store):
    materialize("events", "2024-03-02")

    found = materialized(materialize("events", "2024-03-01"))["events", "2024-03-01"]

    assert (found["dagster/row_count"], found["dagster/partition_row_count"]) == (3, 2)
    assert (found["added"], found["duplicates"]) == (2, 1)
    assert records(found["preview"]) == [{"id": n, "at": "2024-03-01"} for n in "12"]
    codecs = {row["codec"] for row in records(found["codec_benchmark"])}
    assert codecs == {"zstd", "snappy", "gzip", "none"}
    assert [(c.name, c.type, c.description) for c in found["dagster/column_schema"].columns] == [
        ("id", "long", 'From "ID".'),
        ("at", "date", None),
    ]
    assert "snapshots_read" not in found
    [origin] = found["dagster/column_lineage"].deps_by_column["id"]
    assert (origin.asset_key.path, origin.column_name) == (["sources", "events__source"], "ID")
    assert found["dagster/table_name"] == "odvs.events"
    assert store.info("events").metadata_location.startswith(found["dagster/uri"] + "/")


def test_the_data_version_changes_only_with_the_partitions_rows(events, materialize, write):
    first = materialize("events", "2024-03-01")
    materialize("events", "2024-03-02")
    again = materialize("events", "2024-03-01")
    write("in/2024-03-01-late.csv", "ID,at\n4,2024-03-01\n")
    changed = materialize("events", "2024-03-01")

    assert data_version(first) == data_version(again) != data_version(changed)
    [before], [after] = materialized(first).values(), materialized(again).values()
    assert (after["status"], after["snapshot_id"]) == ("unchanged", before["snapshot_id"])
    assert after.get("parent_snapshot_id") == before.get("parent_snapshot_id")


def test_a_broken_contract_fails_the_check_and_shows_the_rows(events, materialize, write, store):
    [passed] = materialize("events", "2024-03-01").get_asset_check_evaluations()
    write("in/2024-03-02.csv", "ID,at\n3,2024-03-02\n-4,2024-03-02\n")

    run = materialize("events", "2024-03-02")

    [check] = run.get_asset_check_evaluations()
    assert (passed.passed, check.passed, check.blocking) == (True, False, True)
    assert records(check.metadata["offending_rows"]) == [
        {
            "(where)": "line 3 of 2024-03-02.csv",
            "(rule)": "id min_value",
            "id": "-4",
            "at": "2024-03-02",
        }
    ]
    assert failure(run)[0] == "validate"
    assert not any(event.is_step_up_for_retry for event in run.all_events)
    assert (materialized(run), column(store, "events", "id")) == ({}, [1, 2])


def test_a_row_of_another_day_fails_the_run_and_is_named(events, materialize, write):
    write("in/2024-03-02.csv", "ID,at\n3,2024-03-02\n4,2024-03-03\n")

    assert (
        'line 3 of 2024-03-02.csv: at="2024-03-03"'
        in failure(materialize("events", "2024-03-02"))[1]
    )


def test_a_day_without_a_file_is_not_emptied(events, materialize, store, tmp_path):
    materialize("events", "2024-03-02")
    (tmp_path / "in/2024-03-02.csv").unlink()

    assert "There is no file for partition" in failure(materialize("events", "2024-03-02"))[1]
    assert column(store, "events", "id") == [3]


@pytest.mark.parametrize(
    ("kind", "source", "file", "key"),
    [
        (
            "hourly",
            "in/{year}{month}{day}/{hour}/*.csv",
            "in/20240301/09/a.csv",
            "2024-03-01-09:00",
        ),
        ("daily", "in/{date}T{hour}.csv", "in/2024-03-01T09.csv", "2024-03-01"),
        ("monthly", "in/{date}.csv", "in/2024-03-17.csv", "2024-03-01"),
        ("monthly", "in/**/{year}-{month}.csv", "in/a/b/2024-03.csv", "2024-03-01"),
    ],
)
def test_each_kind_of_window_finds_its_files(
    declare, write, materialize, store, kind, source, file, key
):
    write(file, "id,at\n1,2024-03-01 09:30:00\n")
    declare("Events", source=source, partitions=DAILY | {"type": kind})

    assert materialize("events", key).success
    assert column(store, "events", "id") == [1]


def test_the_windows_column_can_be_a_folder(declare, write, materialize, store):
    write("lake/at=2024-03-01/part-0.csv", "id\n1\n")
    declare("Events", source="lake/at={date}/*.csv", partitions=DAILY)

    assert materialize("events", "2024-03-01").success
    assert list(map(str, column(store, "events", "at"))) == ["2024-03-01"]


def test_the_version_that_the_command_line_made_is_left_as_it_is(cafe, materialize, store):
    made = store.ingest(ROOT / "examples" / "cafe_sales.csv", "Cafe Sales", version="v1.0.0")

    metadata = materialized(materialize("cafe_sales", "v1.0.0"))["cafe_sales", "v1.0.0"]

    assert (metadata["status"], metadata["snapshot_id"]) == ("unchanged", str(made.snapshot_id))
    assert materialize("cafe_sales", "v2.0.0").success
    assert history(store, "Cafe Sales") == ["v1.0.0", "v2.0.0"]


def test_old_deliveries_never_move_main_back(orders, materialize, store):
    first = materialize("orders", "v1")
    materialize("orders", "v3")

    again, late = materialize("orders", "v1"), materialize("orders", "v2")

    assert data_version(again) == data_version(first)
    assert late.success
    assert history(store, "orders") == ["v1", "v3"]
    assert column(store, "orders@v2", "n") == [10, 20]


def test_a_changed_file_becomes_a_second_version_of_its_partition(orders, write, materialize):
    materialize("orders", "v1")
    write("in/orders_v1.csv", "id,n\n1,11\n")

    assert materialized(materialize("orders", "v1"))["orders", "v1"]["version"] == "v1.2"


def test_a_dataset_of_the_command_line_is_an_asset_that_reads_its_last_source(
    store, write, materialize
):
    made = store.ingest(write("a.csv", "id\n1\n"), "My Data", version="v1", description="<b>_x_")
    write("a.csv", "id\n2\n")

    old, new = materialize("my_data", "v1"), materialize("my_data", "v2")

    assert materialized(old)["my_data", "v1"]["snapshot_id"] == str(made.snapshot_id)
    assert new.success
    assert [column(store, f"my_data@{v}", "id") for v in ("v1", "v2")] == [[1], [2]]
    node = defs().resolve_asset_graph().get(dg.AssetKey("my_data"))
    assert node.description == r"\<b\>\_x\_"


def test_a_failure_of_storage_is_retried_within_the_run(orders, materialize, monkeypatch, store):
    from odvs.storage.files.table_files import NewFiles

    write, failures = NewFiles.write, [OSError("the disk hiccuped")]

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return write(*arguments)

    monkeypatch.setattr(NewFiles, "write", flaky)

    assert materialize("orders", "v1").success
    assert (failures, history(store, "orders")) == ([], ["v1"])


@pytest.mark.parametrize(("name", "table"), [("Ventes à l'été", "ventes_à_l_été"), ("in", "in")])
def test_a_name_that_dagster_would_refuse_for_an_op_makes_an_asset(
    declare, write, materialize, store, name, table
):
    write("in/1.10.csv", ORDERS["v1"])
    declare(name, source="in/")

    assert list(materialized(materialize(table, "1.10"))) == [(table, "1.10")]
    assert store.datasets() == [table]
