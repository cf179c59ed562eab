"""What a remote holds may be anything. It gives an error, and changes nothing."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest

import odvs
from odvs_tests.remotes.histories import (
    FIRST,
    SECOND,
    THIRD,
    assert_reads,
    commit,
    files_under,
    newest_index,
    read_index,
    two_versions,
    write_index,
)
from odvs_tests.storage.test_damage import DAMAGE


@pytest.fixture(autouse=True)
def pushed(ann):
    two_versions(ann)
    ann.push("t")


def object_path(remote, digest):
    return Path(remote, "t", "objects", digest[:2], digest)


def edit_bundle(remote, change):
    """That of v2, with hashes that are right."""
    index = read_index(remote)
    listed = index["snapshots"][str(index["versions"]["v2"])]
    bundle = json.loads(gzip.decompress(object_path(remote, listed["parcel"]).read_bytes()))
    change(bundle)
    content = gzip.compress(json.dumps(bundle).encode())
    listed["parcel"] = hashlib.sha256(content).hexdigest()
    object_path(remote, listed["parcel"]).parent.mkdir(exist_ok=True)
    object_path(remote, listed["parcel"]).write_bytes(content)
    write_index(remote, index)


def assert_refused(store, reason="is damaged"):
    with pytest.raises(odvs.StorageError, match=reason):
        store.pull("t")
    assert store.datasets() == []


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_object_is_named(remote, laptop, damage):
    objects = files_under(Path(remote, "t", "objects"))
    assert len(objects) == 8
    for number, (path, intact) in enumerate(objects.items()):
        DAMAGE[damage](path)
        assert_refused(store := laptop(f"clone{number}"), path.name)
        path.write_bytes(intact)
    store.pull("t")
    assert_reads(store, {"v1": FIRST, "v2": SECOND})


@pytest.mark.parametrize("damage", ["empty", "cut short", "one bit"])
def test_a_damaged_index_is_refused_and_the_remedy_works(ann, bob, remote, damage):
    commit(ann, THIRD)
    ann.push("t")
    DAMAGE[damage](newest_index(remote))
    assert_refused(bob, "Remove index/0000000002.json.gz")
    with pytest.raises(odvs.StorageError, match="damaged"):
        ann.push("t")
    newest_index(remote).unlink()
    assert ann.push("t").commits == 1
    bob.pull("t")
    assert_reads(bob, {"main": THIRD})


def loop(index):
    first, second = (str(index["versions"][name]) for name in ("v1", "v2"))
    index["snapshots"][first]["parents"] = [int(second)]


INDEX_FAULTS = {
    "a branch to nowhere": lambda index: index["branches"].update(main=1),
    "a hold's name": lambda index: index["versions"].update({"pin@x": index["branches"]["main"]}),
    "a name twice": lambda index: index["branches"].update(v1=index["branches"]["main"]),
    "a loop": loop,
    "a path for a hash": lambda index: [
        s.update(parcel="../../x") for s in index["snapshots"].values()
    ],
    "no format": lambda index: index.pop("format"),
    "another type": lambda index: index.update(snapshots=[1]),
}


@pytest.mark.parametrize("fault", INDEX_FAULTS)
def test_an_index_that_makes_no_sense_is_refused(bob, remote, fault):
    INDEX_FAULTS[fault](index := read_index(remote))
    write_index(remote, index)
    assert_refused(bob)


def test_a_newer_format_is_neither_read_nor_written(ann, bob, remote):
    edit_bundle(remote, lambda bundle: bundle["summary"].update({"odvs.format": "3"}))
    assert_refused(bob, "Upgrade")
    write_index(remote, read_index(remote) | {"format": 3})
    before = files_under(remote)
    commit(ann, THIRD)
    with pytest.raises(odvs.StorageError, match="format 3"):
        ann.push("t")
    assert files_under(remote) == before


@pytest.mark.parametrize("where", ["added", "order"])
@pytest.mark.parametrize(
    "path",
    [
        "../../../../out-order.parquet",
        "data/../../../../../out-order.parquet",
        "metadata/../../../../../out-order.parquet",
        "{tmp}/out-order.parquet",
        "file://{tmp}/out-order.parquet",
        "data/..\\out-order.parquet",
        "data/out-order.parquet\n",
        "metadata/out.metadata.json",
    ],
)
def test_a_path_never_leads_outside_the_table(bob, remote, tmp_path, where, path):
    def change(bundle):
        if where == "order":
            bundle["record"]["order"][-1]["path"] = path.format(tmp=tmp_path)
        else:
            bundle["added"][0]["name"] = path.format(tmp=tmp_path)

    edit_bundle(remote, change)
    assert_refused(bob, "should match pattern")
    assert list(tmp_path.rglob("*out[-.]*")) == []


PARCEL_FAULTS = {
    "another id": lambda bundle: bundle.update(id=5),
    "a file too few": lambda bundle: bundle["added"].pop(),
    "an unknown schema": lambda bundle: bundle.update(schema_id=9),
    "an unknown spec": lambda bundle: bundle["added"][0].update(spec_id=9),
    "a broken note": lambda bundle: bundle["summary"].update({"odvs.rows": "many"}),
    "no time": lambda bundle: bundle.update(time=10**18),
    "no Parquet": lambda bundle: bundle["added"][0].update(sha256=bundle["shapes"]),
    "no gzip": lambda bundle: bundle.update(shapes=bundle["added"][0]["sha256"]),
    "other rows": lambda bundle: bundle["added"][0].update(rows=99),
}


@pytest.mark.parametrize("fault", PARCEL_FAULTS)
def test_a_bundle_that_makes_no_sense_is_refused(bob, remote, fault):
    edit_bundle(remote, PARCEL_FAULTS[fault])
    assert_refused(bob)


def test_a_file_under_the_name_of_one_that_is_here_does_not_replace_it(bob, remote):
    def take_the_name(bundle):
        first = read_index(remote)["snapshots"][str(bundle["base"])]["parcel"]
        (old,) = json.loads(gzip.decompress(object_path(remote, first).read_bytes()))["added"]
        bundle.update(dropped=[old["name"]], added=[bundle["added"][0] | {"name": old["name"]}])
        bundle["listing"] = hashlib.sha256(old["name"].encode()).hexdigest()

    edit_bundle(remote, take_the_name)
    bob.pull("t")
    assert_reads(bob, {"v1": FIRST})


def test_a_record_is_never_read_from_where_a_summary_says(bob, remote):
    outside = {"odvs.record": "../../../catalog.db", "odvs.record-sha256": "0" * 64}
    edit_bundle(remote, lambda bundle: bundle["summary"].update(outside))
    bob.pull("t")
    assert_reads(bob, {"v2": SECOND})
