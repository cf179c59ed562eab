import hashlib

import pyarrow as pa
import pytest

from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.warehouse import edited, events, in_data_folder, stored_files


def test_the_log_is_newest_first_with_every_name(store):
    data = store.dataset("Data")
    first = data.commit(pa.table({"a": [1]}), version="b", message="one", author="team")
    data.commit(pa.table({"a": [1]}), version="a")
    second = data.commit(pa.table({"a": [2, 3]}))
    newest, oldest = store.log("data")
    assert (newest.snapshot_id, newest.parent_id) == (second.snapshot_id, first.snapshot_id)
    assert (newest.version, newest.branches, newest.rows, newest.added, newest.removed) == (
        None,
        ["main"],
        2,
        2,
        1,
    )
    assert (oldest.dataset, oldest.version, oldest.versions) == ("Data", "b", ["b", "a"])
    assert (oldest.message, oldest.author) == ("one", "team")
    assert store.log("data", limit=1) == [newest]
    assert store.log("data@a") == [oldest]


@pytest.mark.parametrize("revision", ["data@v1", "data@HEAD~1"])
def test_info_describes_the_version_asked_for(store, write, revision):
    source = write("a.csv", "Order ID,Note\n1,x\n")
    store.ingest(source, "data", version="v1", key=["Order ID"], description="Orders", tags=["t"])
    store.ingest(write("b.csv", "Order ID\n1\n2\n"), "data", allow_breaking=True)
    info = store.info(revision)
    assert [(c.name, c.label, c.type) for c in info.columns] == [
        ("order_id", "Order ID", "long"),
        ("note", "Note", "string"),
    ]
    assert (info.rows, info.schema_version, info.rules["key"]) == (1, "1.0", ["order_id"])
    assert (info.description, info.tags) == ("Orders", ["t"])
    assert (
        info.provenance["sources"][0]["sha256"] == hashlib.sha256(source.read_bytes()).hexdigest()
    )


def test_the_log_has_the_bytes_of_the_files_that_each_commit_wrote(cli, store):
    rows, expected = events(200), []

    def note():
        stored = sum(in_data_folder(stored_files(store)).values())
        expected.append(stored - sum(expected))

    for commit in [
        lambda: store.dataset("t").commit(rows, key=["id"], version="v1"),
        lambda: store.dataset("t").commit(edited(rows, [1]), branch="side"),
        lambda: store.dataset("t").commit(edited(rows, [2])),
        lambda: store.merge("t@side"),
        lambda: store.compact("t"),
        lambda: store.restore("t@v1"),
        lambda: store.undo("t"),
        lambda: store.table.alter("t", add_columns=["x:long"]),
        lambda: stock_table(store, "t").append(events(3)),
        lambda: stock_table(store, "t").delete("id >= 0"),
    ]:
        commit()
        note()

    assert store.log("t@side")[0].added_bytes == expected.pop(1)
    assert [entry["added_bytes"] for entry in cli("log", "t", "--json").json] == expected[::-1]
    assert [size > 0 for size in expected] == [*[True] * 4, *[False] * 3, True, False]
    assert "0 changed; 0 B of new files" in cli("log", "t").out


def test_info_says_who_pins_a_version(cli, store, tmp_path):
    store.dataset("t").commit(events(2), version="v1")
    (tmp_path / "churn-model").mkdir()
    store.pin("t", lock=tmp_path / "churn-model" / "odvs.lock")
    step = {"name": "count", "parameters": {"sql": "SELECT count(*) AS n FROM t"}}
    store.pipelines.create({"name": "Counting", "steps": [step], "publishes": "totals"})
    store.pipelines.run("Counting")
    store.dataset("t").commit(events(3))

    pipeline, pin = store.info("t@v1").holds
    shown = cli("info", "t@v1").out

    assert (pipeline.kind, pipeline.holder) == ("pipeline", "totals")
    assert (pin.kind, pin.holder) == ("pin", "churn-model")
    assert "the pipeline that makes totals" in shown
    assert f"the lock file in churn-model (hold {pin.name})" in shown
    assert cli("info", "t", "--json").json["holds"] == []
