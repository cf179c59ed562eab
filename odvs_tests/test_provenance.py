import json
import zipfile

import pyarrow as pa
import pytest

import odvs
from odvs.provenance import Provenance, provenance_of
from odvs_tests.faults.test_format_1 import ARCHIVE


def test_the_records_of_format_1_load_whole():
    with zipfile.ZipFile(ARCHIVE) as archive:
        names = [name for name in archive.namelist() if name.endswith("-odvs.json")]
        stored = [json.loads(archive.read(name))["provenance"] for name in names]

    loaded = [Provenance.model_validate(record) for record in stored]

    assert len(stored) == 9
    assert [one.model_dump(mode="json", exclude_unset=True) for one in loaded] == stored


def test_each_action_stores_the_parts_that_it_has(store):
    store.table.create("t", ["id:long"], comment="Numbers")
    store.dataset("t").commit(pa.table({"id": [1, 2, 3, 4, 5]}), description="Few", tags=["a"])
    store.dataset("t").commit(pa.table({"id": [6]}), incremental=True)
    assert store.compact("t").status == "committed"
    store.undo("t")

    history = list(store._backend.catalog.load("t").ref("main").ancestry())
    undo, compact, increment, whole, create = records = [
        s.commit_metadata.provenance for s in history
    ]

    assert records == [provenance_of(snapshot).to_record() for snapshot in history]
    assert compact == increment
    assert undo.keys() == create.keys()
    assert increment.keys() - create.keys() == {"engine"}
    assert whole.keys() - increment.keys() == {"description", "tags"}
    assert [record["incremental"] for record in records] == [False, True, True, False, False]
    assert (create["source"], create["lineage"].keys()) == (None, {"run_id", "job", "started"})
    assert undo["lineage"]["location"] == "."


def test_a_format_from_a_later_release_asks_for_an_upgrade(store, write):
    store.ingest(write("a.csv", "n\n1\n"), "t")
    snapshot = store._backend.catalog.load("t").ref("main")
    snapshot.commit_metadata.provenance["sources"][0]["format"] = "later"

    with pytest.raises(odvs.StorageError, match=r"sources\.0\.format.*\s.*Upgrade ODVS"):
        provenance_of(snapshot)
