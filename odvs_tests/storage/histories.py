"""Shaping the history of dataset t through the storage layer, and checking what is left of it."""

import os
import time
from contextlib import contextmanager
from unittest import mock

from odvs.commit import transaction
from odvs.storage.metadata import expiry
from odvs.storage.metadata.commit_metadata import SnapshotSummary
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.commit import Committer, PendingSnapshot
from odvs.storage.write.difference import FileChanges
from odvs.storage.write.refs import change_refs
from odvs_tests.stock_readers import assert_stock_readers_agree, catalog_class, stock_table
from odvs_tests.storage.warehouse import edited, events, local, read, stored_files

DAY = 24 * 60 * 60
BASE = events(40)


def frame(number):
    """Each differs from the others in a row or two, so they share most of their files."""
    return edited(BASE, [number])


def load(store):
    return store._backend.catalog.load("t")


def commit(store, number, action=None, other=None, **options):
    """The id of a commit of `frame(number)`. With an action it stands for a merge or a step."""
    with mock.patch.object(
        transaction,
        "SnapshotSummary",
        lambda **given: SnapshotSummary(**given | {"action": action, "other": other}),
    ):
        return store.dataset("t").commit(frame(number), **options).snapshot_id


def name(store, snapshot_id, table=None, kind="tags", called="late"):
    table = table or load(store)
    change_refs(store._backend.catalog, table, **{kind: {called: table.snapshots[snapshot_id]}})


def delete(store, ref):
    change_refs(store._backend.catalog, load(store), remove=[ref])


def restore(store, snapshot_id, table=None):
    """Put a snapshot's own files on main, from `table` as it was loaded."""
    table, workspace = table or load(store), store._backend.workspace()
    head, old = Head.of_branch(table, "main"), table.snapshots[snapshot_id]
    present, wanted = (SnapshotReader(snapshot, workspace) for snapshot in (head.snapshot, old))
    mine, theirs = (
        {e.data_file.file_path: e.data_file for _, entries in side.manifests for e in entries}
        for side in (present, wanted)
    )
    difference = FileChanges(list(theirs.values()), set(mine), old.commit_metadata.order)
    note = old.summary.model_copy(update={"action": "restore", "other": old.id, "version": None})
    shape = TableLayout.plan(head, old.columns, (), ())
    content = old.columns, old.commit_metadata.rules, note, old.commit_metadata.provenance
    committer = Committer(store._backend.catalog, "t", "t", head)
    try:
        committer.commit(PendingSnapshot(head, present, "main", shape, difference, *content))
    finally:
        committer.abandon()
    return committer.snapshot_id


def later(seconds):
    """As gc sees it."""
    return mock.patch.object(expiry, "now", lambda: time.time() + seconds)


def gc_now(store, dataset="t", **options):
    """Both steps in one run, also on a REST catalog, where users wait a day for the second."""
    with mock.patch("odvs.maintenance.gc.can_assert_unchanged", return_value=True):
        return store.gc(dataset, **{"now": True, **options})


def backdate(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@contextmanager
def before_catalog_commit(backend, rival, when=lambda updates: True):
    """Run `rival` once, just before a catalog commit is sent."""
    kind, waiting = catalog_class(backend), [rival]
    real = kind.commit_table

    def commit_table(catalog, table, requirements, updates):
        if waiting and when(updates):
            waiting.pop()()
        return real(catalog, table, requirements, updates)

    with mock.patch.object(kind, "commit_table", commit_table):
        yield
    assert not waiting, "the rival never ran"


def removes_snapshots(updates):
    return any(update.action == "remove-snapshots" for update in updates)


def stored_ids(store):
    return {snapshot.snapshot_id for snapshot in stock_table(store, "t").snapshots()}


def logged(store, revision="t"):
    return [entry.snapshot_id for entry in store.log(revision)]


def assert_whole(store, **frames):
    """Each ref has its rows for ODVS and for stock readers, and every hash is still known."""
    table = stock_table(store, "t")
    for ref, expected in frames.items():
        assert read(store, ref).equals(expected), ref
        assert store.verify(f"t@{ref}").unrecorded == []
        assert_stock_readers_agree(table, ref, expected)


def assert_no_spare_data(store):
    table = stock_table(store, "t")
    used = {
        local(entry.data_file.file_path)
        for snapshot in table.snapshots()
        for manifest in snapshot.manifests(table.io)
        for entry in manifest.fetch_manifest_entry(table.io)
    }
    assert stored_files(store, "data/*").keys() == used
    lists = {local(snapshot.manifest_list) for snapshot in table.snapshots()}
    assert stored_files(store, "*-list.avro").keys() == lists
