import hashlib

import pyarrow as pa
import pytest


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
