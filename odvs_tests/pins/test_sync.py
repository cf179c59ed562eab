import re

import pyarrow as pa
import pytest

import odvs


@pytest.fixture
def pinned(store, tmp_path, monkeypatch):
    """Three versions at a remote, the second pinned, and the environment naming an empty home."""
    for n in (1, 2, 3):
        store.dataset("d").commit(pa.table({"n": [n] * n}), version=f"v{n}")
    store.remote_add("origin", tmp_path / "remote")
    store.pin("d@v2", remote="origin")
    store.push("d")
    monkeypatch.setenv("ODVS_HOME", str(tmp_path / "other"))
    return tmp_path / "odvs.lock"


def test_sync_fetches_the_pinned_version_alone_and_holds_it(pinned, cli):
    assert cli("sync", "--json").json["fetched"] == ["d"]

    other = odvs.open(lock=pinned)
    other.gc("d", keep_unnamed="0h", now=True)
    assert other.read("d").to_arrow()["n"].to_pylist() == [2, 2]
    assert [ref.name for ref in other.tag("d")] == ["v2"]
    assert cli("sync", "--json").json["fetched"] == []


def test_commands_read_a_synced_pin_with_lock_and_name_it_without(pinned, cli):
    cli("sync")
    refused = cli("export", "d", "--output", "-")
    assert (refused.status, "odvs export d --lock odvs.lock" in refused.err) == (2, True)
    assert cli("export", "d", "--lock", "odvs.lock", "--output", "-").out.split() == ["n", "2", "2"]
    assert cli("info", "d", "--lock", pinned, "--json").json["version"] == "v2"
    assert cli("log", "d", "--lock", pinned, "--json").json[0]["versions"] == ["v2"]
    assert cli("verify", "d", "--lock", pinned, "--json").json["fingerprint"] in pinned.read_text()


def test_another_fingerprint_fails_the_proof(pinned, cli):
    pinned.write_text(re.sub(r"[0-9a-f]{64}", "0" * 64, pinned.read_text()))

    outcome = cli("sync")

    assert outcome.status == 1
    assert "not the rows that were pinned" in outcome.err


def test_without_a_remote_sync_says_how_to_add_one(pinned, cli):
    pinned.write_text(re.sub(r"remote = .*\n", "", pinned.read_text()))

    outcome = cli("sync")

    assert outcome.status == 2
    assert "odvs remote add" in outcome.err


def test_a_home_that_has_only_synced_can_commit_to_a_branch_of_its_pin(pinned):
    other = odvs.open()
    other.sync()
    other.branch("d", "b", start="v2")

    assert other.dataset("d").commit(pa.table({"n": [2]}), branch="b").removed == 1
