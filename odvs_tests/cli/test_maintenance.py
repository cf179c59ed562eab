import json
from pathlib import Path

import pytest

from odvs_tests.storage.histories import commit, frame
from odvs_tests.storage.warehouse import stored_files
from odvs_tests.versions.test_fingerprint import documented_fingerprint


@pytest.fixture
def ids(store):
    return [str(commit(store, number)) for number in range(2)]


def test_verify_prints_the_fingerprint_or_names_the_damage(cli, store, ids):
    assert documented_fingerprint(frame(1)) in cli("verify", "t").out
    assert cli("verify", "t@HEAD~1", "--json").json["snapshot_id"] == ids[0]
    (path,) = stored_files(store, "*-deletes.parquet")
    path.unlink()
    plain, as_json = cli("verify", "t"), cli("verify", "t", "--json")
    assert (plain.status, plain.out, as_json.status) == (1, "", 1)
    assert f"{path}: it is missing" in plain.err
    fault = {"location": f"file://{path}", "kind": "delete file", "problem": "it is missing"}
    assert json.loads(as_json.out)["faults"] == [fault]


def test_compact_and_gc_say_what_they_did(cli, store, ids):
    assert "After   1 data file, 0 delete files" in cli("compact", "t").out
    assert cli("compact", "t@main", "--json").json["status"] == "unchanged"
    assert "compact already" in cli("compact", "t").out
    assert "Would expire  2 commits" in cli("gc", "t", "--keep-unnamed", "0d", "--dry-run").out
    (found,) = cli("gc", "t", "--keep-unnamed", "0d", "--json").json["datasets"]
    assert sorted(found["expired"]) == sorted(found["waiting"]) == sorted(ids)
    assert found["due"] in cli("gc").out
    listed = cli("gc", "--now", "--dry-run").out
    before = stored_files(store)
    done = cli("gc", "--now", "--json").json
    gone = before.keys() - stored_files(store).keys()
    assert done["freed_bytes"] == sum(before[path] for path in gone) > 0
    assert all(str(path) in listed for path in gone)


def test_gc_reports_its_work_also_when_a_dataset_fails(cli, store, ids):
    next(iter(stored_files(store, "*-list.avro"))).unlink()
    outcome = cli("gc", "--json")
    assert (outcome.status, len(json.loads(outcome.out)["failures"])) == (1, 1)
    assert "it is missing" in outcome.err


def test_pin_and_unpin_use_the_working_folder_or_the_file_given(cli, ids):
    assert cli("pin", "t", "--json").json["pins"][0]["snapshot_id"] == ids[1]
    assert f"Pinned t@{ids[1]}" in cli("pin", "t", "--lock", "other.lock").out
    assert ids[1] in Path("odvs.lock").read_text()
    remedy = cli("unpin").err.partition("run: odvs ")[2]
    assert cli(*remedy.split()).out == "Released 1 hold\n"
    assert cli("unpin", "t", "--lock", "other.lock", "--json").json["released"] == []


@pytest.mark.parametrize(
    "command",
    [
        "verify missing",
        "compact t@missing",
        "gc missing",
        "gc t --keep-unnamed soon",
        "pin t@missing",
        "unpin",
        "unpin t",
        "unpin t --hold main",
        "unpin --hold pin@x",
    ],
)
def test_wrong_usage_is_one_message_and_status_2(cli, ids, command):
    outcome = cli(*command.split())
    assert (outcome.status, outcome.out, outcome.err[:7]) == (2, "", "Error: ")
