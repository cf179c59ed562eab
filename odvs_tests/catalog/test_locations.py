"""An asset path leads to files that another reader can use."""

from datetime import date, datetime

import pyarrow.parquet as pq
import pytest
from pyiceberg.table import StaticTable

import odvs
from odvs.orchestration import Window
from odvs_tests.services import on

ROWS = {"id": range(40), "region": ["eu/west", "us"] * 20, "day": [date(2024, 3, 1)] * 40}


def ids_at(location):
    """With Parquet alone."""
    deletes = [pq.read_table(uri).to_pylist() for uri in location.delete_files]
    gone = {(row["file_path"], row["pos"]) for rows in deletes for row in rows}
    return sorted(
        number
        for uri in location.data_files
        for at, number in enumerate(pq.read_table(uri)["id"].to_pylist())
        if (uri, at) not in gone
    )


def test_a_range_and_a_partition_give_exactly_their_rows(store, commit, cli):
    commit("t", ROWS, partition_columns=["region", "month(day)"], version="v1")
    commit("t", {name: list(values)[2:] for name, values in ROWS.items()}, version="v2")
    commit("t", {name: ROWS[name] for name in ("region", "day")}, allow_breaking=True)

    found = store.registry.locate("t@1.x", partition={"region": "eu/west"})

    assert (found.version, found.table, len(found.delete_files)) == ("v2", "odvs.t", 1)
    assert ids_at(found) == list(range(2, 40, 2))
    assert found.partitions[0] == "region=eu%2Fwest/day_month=2024-03"
    scan = StaticTable.from_metadata(found.metadata_location).scan(snapshot_id=found.snapshot_id)
    assert len(scan.to_arrow()) == 38
    assert ids_at(store.registry.locate("t@1.x", partition="v1")) == list(range(40))
    locate = ("registry", "locate", "--dataset", "t@1.x", "--partition")
    assert cli(*locate, found.partitions[0], "--json").json["data_files"] == found.data_files
    assert "There is no partition" in cli(*locate, "region=mars").err
    assert 'The fields are "region", "day_month"' in cli(*locate, "shop=1").err
    with pytest.raises(odvs.NotFoundError, match=r"which is not 2\.x"):
        store.registry.locate("t@2.x", partition="v1")


def test_a_window_is_a_partition(store, commit):
    for day in (1, 2):
        window = Window("day", datetime(2024, 3, day), datetime(2024, 3, day + 1))
        commit("t", {"id": [day], "day": [date(2024, 3, day)]}, window=window)

    found = store.registry.locate("t", partition="2024-03-02")

    assert (ids_at(found), found.warnings) == ([2], [])


@on("folder", "stack")
def test_a_publisher_registers_the_locations_of_an_external_dataset(store, cli):
    store.registry.register("telco", "s3://raw/telco.csv", detect=False)
    registry, command = store.registry, ("registry", "location", "--dataset")
    assert registry.locate("Telco").data_files == ["s3://raw/telco.csv"]
    for number in ("1.2", "1.10", "10.0"):
        file = f"https://user:hunter2@example.com/{number}.parquet"
        more = ("--table", "lake.telco", "--snapshot-id", 2**62)
        assert cli(*command, f"telco@{number}", "--data-file", file, *more).status == 0
    registry.register_location("telco@1.2", partition={"day": 1}, data_files=["s3://raw/1"])

    found = registry.locate("telco@1.x")

    assert (found.data_files, found.snapshot_id) == (["https://example.com/1.10.parquet"], 2**62)
    assert registry.locate("telco@1.x", partition="day=1").data_files == ["s3://raw/1"]
    assert registry.locate("telco").schema_version == "10.0"
    removed = cli(*command, "telco@1.10", "--remove")
    assert (removed.status, removed.out.startswith("Removed a location of ")) == (0, True)
    assert registry.locate("telco@1.x").schema_version == "1.2"
    listed = cli(*command, "telco", "--json")
    assert (len(listed.json), "hunter2" in listed.out) == (3, False)
    assert cli(*command, "telco", "--table", "t", "--snapshot-id", 2**63).status == 2
    with pytest.raises(odvs.NotFoundError, match="no location"):
        registry.locate("telco@3.x")


def test_a_versioned_dataset_takes_no_location(store, commit):
    commit("t", ROWS)
    with pytest.raises(odvs.InputError, match="versioned by ODVS"):
        store.registry.register_location("t", table="elsewhere")
