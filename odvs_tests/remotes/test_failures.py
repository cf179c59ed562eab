"""An interrupted transfer leaves nothing visible and goes on where it stopped."""

import os
import subprocess
import sys
from itertools import count

import pyarrow as pa
import pytest

import odvs
from odvs.remotes.store import RemoteStore
from odvs.storage.catalog.sql import SqlService
from odvs_tests.remotes.histories import (
    FIRST,
    SECOND,
    assert_reads,
    assert_sound,
    commit,
    on_every_remote,
    table_of,
    two_versions,
)
from odvs_tests.services import SECRET_KEY, on, on_every_backend
from odvs_tests.storage.warehouse import edited, read, stored_files

KILLED_AT_LANDING = """
import os, odvs
from odvs.storage.replication.unpack import Unpacker
add, calls = Unpacker.add, []
def add_and_die(*arguments):
    add(*arguments)
    calls.append(1)
    if len(calls) == 2:
        os._exit(9)
Unpacker.add = add_and_die
odvs.open().pull("t")
"""


@pytest.fixture
def history(ann):
    commit(ann, FIRST, "v1", partition_columns=["kind"])
    commit(ann, SECOND, "v2")
    return {"v1": read(ann, "v1"), "v2": read(ann, "v2")}


def interrupt(monkeypatch, method, after):
    """Returns the hash of each object that has got through, in this run and in later ones."""
    real, calls, done = getattr(RemoteStore, method), count(), []

    def failing(remote_store, digest, *content):
        if next(calls) == after:
            raise KeyboardInterrupt
        result = real(remote_store, digest, *content)
        done.append(digest)
        return result

    monkeypatch.setattr(RemoteStore, method, failing)
    return done


@on_every_remote
def test_an_interrupted_push_shows_nothing_and_sends_no_file_twice(history, ann, bob, monkeypatch):
    sent = interrupt(monkeypatch, "put", after=5)
    with pytest.raises(KeyboardInterrupt):
        ann.push("t")
    assert len(sent) >= 5
    with pytest.raises(odvs.NotFoundError, match="has no dataset"):
        bob.pull("t")
    ann.push("t")
    assert len(sent) == len(set(sent))
    bob.pull("t")
    assert_reads(bob, history)


@on_every_backend
def test_an_interrupted_clone_shows_nothing_and_gets_no_file_twice(history, ann, bob, monkeypatch):
    ann.push("t")
    got = interrupt(monkeypatch, "get", after=11)
    with pytest.raises(KeyboardInterrupt):
        bob.pull("t")
    assert (bob.datasets(), bob._backend.registry.entries()) == ([], {})
    assert stored_files(bob, "*.avro") == {}
    bob.pull("t")
    assert len(got) - len(set(got)) == 3, "only the two bundles and the layout document"
    assert_reads(bob, history)
    assert_sound(bob)
    assert len(stored_files(bob, "data/*")) == len(stored_files(ann, "data/*"))
    assert not (bob.settings.home / "cache" / "remotes" / "t").exists()


@on("folder", "stack")
def test_a_killed_pull_changes_nothing_and_damage_to_its_leftovers_is_found(ann, bob, backend):
    commit(ann, FIRST, "v1")
    ann.push("t")
    bob.pull("t")
    commit(ann, SECOND, "v2")
    commit(ann, wider := SECOND.append_column("n", pa.array(range(59))), "v3")
    ann.push("t")
    table, before = table_of(bob), stored_files(bob, "data/*")
    assert subprocess.run([sys.executable, "-c", KILLED_AT_LANDING], env=os.environ).returncode == 9
    assert table_of(bob).metadata_location == table.metadata_location
    left = stored_files(bob, "data/*").keys() - before.keys()
    assert len(left) == 3
    for path in left:
        with table.files.io.new_output(table.files.absolute(f"data/{path.name}")).create(
            True
        ) as file:
            file.write(b"rotten")
    bob.pull("t")
    assert_reads(bob, {"v1": FIRST, "v2": SECOND, "v3": wider})
    assert_sound(bob)


def test_a_file_left_by_an_interrupted_pull_is_not_used_once_its_id_is_taken(ann, bob, monkeypatch):
    commit(ann, FIRST)
    ann.push("t")
    bob.pull("t")
    commit(ann, theirs := FIRST.append_column("text", FIRST["token"]))
    ann.push("t")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SqlService, "commit", lambda *_: 1 / 0)
        bob.fetch("t")
    commit(bob, ours := FIRST.append_column("number", FIRST["id"]))
    bob.fetch("t")
    assert_reads(bob, {"main": ours, "origin/main": theirs})


@pytest.mark.parametrize("landed", [True, False])
def test_after_a_failure_of_the_catalog_a_pull_looks_whether_it_landed(
    ann, bob, monkeypatch, landed
):
    two_versions(ann)
    ann.push("t")
    real = SqlService.commit

    def failing(service, sent):
        monkeypatch.setattr(SqlService, "commit", real)
        if landed:
            real(service, sent)
        raise odvs.StorageError("The catalog went away.")

    monkeypatch.setattr(SqlService, "commit", failing)
    if not landed:
        with pytest.raises(odvs.StorageError, match="went away"):
            bob.pull("t")
        assert bob.datasets() == []
    bob.pull("t")
    assert_reads(bob, {"v1": FIRST, "v2": SECOND})
    assert len(stored_files(bob, "data/*")) == 3


@pytest.mark.parametrize(
    "pattern", ["data/*0.parquet", "*-deletes.parquet", "*-order.parquet", "*.avro"]
)
def test_a_damaged_file_is_not_pushed(ann, bob, pattern):
    two_versions(ann)
    path = min(stored_files(ann, pattern))
    content = path.read_bytes()
    path.write_bytes(content[:50] + bytes([content[50] ^ 1]) + content[51:])
    with pytest.raises(odvs.StorageError, match=path.name):
        ann.push("t")
    with pytest.raises(odvs.NotFoundError):
        bob.pull("t")


def test_a_remote_that_is_a_file_is_a_storage_error(ann, write):
    commit(ann, FIRST)
    write("remote", "text")
    for command in (ann.push, ann.pull):
        with pytest.raises(odvs.StorageError, match="Check that it is a folder"):
            command("t")


@pytest.mark.parametrize("remote", ["s3"], indirect=True)
def test_a_server_that_refuses_or_is_down_is_named_without_the_key(ann, closed_port):
    commit(ann, edited(FIRST, [1]))
    wrong = odvs.open(ann.settings.home, aws_secret_access_key=SECRET_KEY + "-wrong")
    with pytest.raises(odvs.StorageError, match="Check AWS_ACCESS_KEY_ID") as refused:
        wrong.push("t")
    assert SECRET_KEY not in str(refused.value)
    down = odvs.open(ann.settings.home, s3_endpoint_url=f"http://127.0.0.1:{closed_port}")
    with pytest.raises(odvs.StorageError, match="S3_ENDPOINT_URL and the remote's URI"):
        down.pull("t")
