import pickle

import pyarrow.parquet as pq
import pytest

import odvs
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.histories import commit, frame, load, restore
from odvs_tests.storage.test_damage import DAMAGE
from odvs_tests.storage.warehouse import events, local, stored_files
from odvs_tests.versions.test_fingerprint import documented_fingerprint


@pytest.fixture
def store(backend):
    return odvs.open()


def faults(store, revision="t"):
    with pytest.raises(odvs.UpkeepError) as failure:
        store.verify(revision)
    report = pickle.loads(pickle.dumps(failure.value)).report
    assert report.fingerprint is None
    assert all(fault.location in failure.value.cause for fault in report.faults)
    return {local(fault.location): fault.problem for fault in report.faults}


@pytest.mark.parametrize("damage", DAMAGE)
def test_each_file_of_a_revision_is_named_when_damaged_whichever_commit_wrote_it(store, damage):
    first = store.dataset("t").commit(events(400)).snapshot_id
    # Scattered, so that the order of the last commit is a layer on that of the one before.
    shuffled = events(400).sort_by("amount")
    store.dataset("t").commit(shuffled)
    store.dataset("t").commit(shuffled[1:])
    whole, found = store.verify("t"), set()
    assert whole.fingerprint == documented_fingerprint(shuffled[1:])
    for path in stored_files(store).keys() - stored_files(store, "*.metadata.json").keys():
        intact = path.read_bytes()
        DAMAGE[damage](path)
        try:
            odvs.open().verify("t")
        except odvs.UpkeepError:
            assert list(faults(store)) == [path]
            found.add(path)
        else:
            assert odvs.open().read("t").to_arrow().equals(shuffled[1:]), path.name
        path.write_bytes(intact)
    table = load(store)
    layers = {
        local(table.files.absolute(layer.path)) for layer in table.ref("main").commit_metadata.order
    }
    assert len(layers) > 1
    assert found >= layers | stored_files(store, "data/*").keys()
    assert any(str(first) in path.name for path in found)
    assert len(found) >= whole.files


@on_every_backend
def test_all_faults_are_named_at_once_though_the_sums_are_cached(store):
    commit(store, 0)
    commit(store, 1)
    assert store.verify("t").fingerprint == documented_fingerprint(frame(1))
    io = load(store).files.io
    data = [task.file.file_path for task in stock_table(store, "t").scan().plan_files()]
    io.delete(data[0])
    with io.new_output(data[1]).create(overwrite=True) as file:
        file.write(b"other bytes")
    assert faults(store) == {
        local(data[0]): "it is missing",
        local(data[1]): "its SHA-256 is not the recorded one",
    }


def test_a_restored_file_is_held_against_the_commit_that_wrote_it(store):
    first = commit(store, 0)
    (path,) = stored_files(store, "data/*")
    store.dataset("t").commit(events(5, seed=1))
    restore(store, first)
    assert store.verify("t").unrecorded == []
    DAMAGE["one bit"](path)
    assert list(faults(store)) == [path]


def test_another_engines_files_are_listed_and_held_against_their_size(store, tmp_path):
    commit(store, 0)
    before = stored_files(store).keys()
    pq.write_table(events(42)[40:], added := tmp_path / "added.parquet")
    stock_table(store, "t").add_files([str(added)])
    report = store.verify("t")
    theirs = stored_files(store, "*.avro").keys() - before
    assert set(map(local, report.unrecorded)) == theirs | {added}
    assert report.fingerprint == documented_fingerprint(store.read("t").to_arrow())
    DAMAGE["cut short"](added)
    assert faults(store) == {added: "it does not have the recorded size"}


def test_a_server_that_is_down_is_not_reported_as_damage(stack, closed_port):
    commit(odvs.open(), 0)
    with pytest.raises(odvs.StorageError, match="connect") as failure:
        odvs.open(s3_endpoint_url=f"http://127.0.0.1:{closed_port}").verify("t")
    assert not isinstance(failure.value, odvs.UpkeepError)
