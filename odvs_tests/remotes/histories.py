"""Histories to send, and checks of a clone that do not go through the code that made it."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest

from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.commit import Committer, PendingSnapshot
from odvs.storage.write.difference import FileChanges
from odvs.storage.write.refs import change_refs
from odvs_tests.stock_readers import assert_stock_readers_agree, exact, stock_table
from odvs_tests.storage.warehouse import edited, events, read

on_every_remote = pytest.mark.parametrize("remote", ["folder", "s3"], indirect=True)

FIRST = events(60)
SECOND = edited(FIRST, [3, 40]).take([*range(30, 60), *range(29)])
THIRD = edited(SECOND, [5])


def commit(store, frame, version=None, **options):
    return store.dataset("t").commit(frame, version=version, **options).snapshot_id


def two_versions(store):
    commit(store, FIRST, "v1", key=["id"])
    commit(store, SECOND, "v2")


def table_of(store):
    return store._backend.catalog.load("t")


def set_refs(store, **changes):
    """`branches` and `tags` map names to snapshot ids; `remove` lists names."""
    table = table_of(store)
    remove = changes.pop("remove", ())
    refs = {k: {n: table.snapshots[at] for n, at in v.items()} for k, v in changes.items()}
    change_refs(store._backend.catalog, table, remove=remove, **refs)


def take_files_of(store, ref, action, version=None):
    """A commit on main that is made of the files of `ref`, as a restore or a merge can be."""
    backend, table = store._backend, table_of(store)
    head, old = Head.of_branch(table, "main"), table.ref(ref)
    before, after = (SnapshotReader(s, backend.workspace()) for s in (head.snapshot, old))
    removed, added = (
        [entry.data_file for _, entries in side.manifests for entry in entries]
        for side in (before, after)
    )
    names, rules = [column.name for column in old.columns], old.commit_metadata.rules
    by = [PartitionColumn.parse(text, names, names) for text in rules.partition_columns]
    shape = TableLayout.plan(Head.at(old), old.columns, by, rules.sort_columns)
    change = FileChanges(added, {file.file_path for file in removed}, old.commit_metadata.order)
    note = old.summary.model_copy(update={"action": action, "other": old.id, "version": version})
    committer = Committer(backend.catalog, "t", "t", head)
    committer.commit(
        PendingSnapshot(head, before, "main", shape, change, old.columns, rules, note, {})
    )
    return committer.snapshot_id


def expire(store, *snapshots):
    """Remove them, and leave their records as gc does."""
    table = stock_table(store, "t")
    summaries = {number: table.snapshot_by_id(number).summary for number in snapshots}
    kept = {
        f"odvs.kept-record.{number}": f"{summary['odvs.record-sha256']},{summary['odvs.record']}"
        for number, summary in summaries.items()
    }
    table.maintenance.expire_snapshots().by_ids(list(snapshots)).commit()
    table.transaction().set_properties(kept).commit_transaction()


def assert_reads(store, expected, stock=True):
    """`expected` has the rows of each ref, in order."""
    for ref, rows in expected.items():
        found = read(store, ref)
        assert (found.column_names, exact(found)) == (rows.column_names, exact(rows)), ref
        if stock:
            name = f"remote@{ref}" if ref.startswith("origin/") else ref
            assert_stock_readers_agree(stock_table(store, "t"), name, found)


def assert_sound(store):
    """Each file lies in the table, with its hash in its writer's record. Java's rules hold."""
    table = stock_table(store, "t")
    snapshots, root = {s.snapshot_id: s for s in table.snapshots()}, table.location() + "/"

    def content(location):
        assert location.startswith(root)
        with table.io.new_input(location).open() as stream:
            return stream.read()

    def check(location, writer):
        digest = hashlib.sha256(content(location)).hexdigest()
        if writer in snapshots:
            summary = dict(snapshots[writer].summary.additional_properties)
        else:
            kept = table.properties[f"odvs.kept-record.{writer}"].split(",")
            summary = dict(zip(["odvs.record-sha256", "odvs.record"], kept, strict=True))
        # A restore that was made here leaves its files' hashes in the older records.
        if "odvs.record" in summary and ("odvs.time" in summary or "odvs.other" not in summary):
            record = content(root + summary["odvs.record"])
            assert hashlib.sha256(record).hexdigest() == summary["odvs.record-sha256"]
            assert json.loads(record)["files"][location.removeprefix(root)] == digest

    for snapshot in snapshots.values():
        check(snapshot.manifest_list, snapshot.snapshot_id)
        for manifest in snapshot.manifests(table.io):
            check(manifest.manifest_path, manifest.added_snapshot_id)
            assert manifest.manifest_length == len(content(manifest.manifest_path))
            for entry in manifest.fetch_manifest_entry(table.io):
                check(entry.data_file.file_path, entry.snapshot_id)
                assert entry.data_file.file_size_in_bytes == len(content(entry.data_file.file_path))
                assert entry.sequence_number <= snapshot.sequence_number
    numbers = [snapshot.sequence_number for snapshot in snapshots.values()]
    assert len(set(numbers)) == len(numbers)
    assert max(numbers) <= table.metadata.last_sequence_number
    times = [entry.timestamp_ms for entry in table.metadata.snapshot_log]
    assert times == sorted(times)
    for ids in (
        [s.schema_id for s in table.metadata.schemas],
        list(table.metadata.partition_specs),
    ):
        assert len(set(ids)) == len(ids)


def files_under(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def newest_index(remote):
    return max(Path(remote, "t", "index").glob("*.json.gz"))


def read_index(remote):
    return json.loads(gzip.decompress(newest_index(remote).read_bytes()))


def write_index(remote, index):
    newest_index(remote).write_bytes(gzip.compress(json.dumps(index).encode()))
