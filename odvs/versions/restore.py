"""`restore`, `undo` and `redo`: committing an earlier state again, by reusing its data files."""

from collections.abc import Collection
from functools import partial
from itertools import pairwise

import numpy as np

from odvs.backend import Backend
from odvs.commit.ref_names import require_ref
from odvs.commit.tombstones import Tombstones
from odvs.commit.transaction import SnapshotContent, Transaction, TransactionOptions, with_warnings
from odvs.errors import InputError, RejectedError
from odvs.ingest.request import refuse_unknown
from odvs.names import quoted
from odvs.read_log import only_rewrites
from odvs.storage.metadata.field_definitions import as_restored
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.table import MAIN, Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.difference import reuse_files
from odvs.storage.write.refs import fast_forward_property
from odvs.versions.results import MergeResult, describe_move, nothing_to_commit
from odvs.versions.revisions import branch_in, resolve, short_name, target_branch, unexpired
from odvs.versions.stale_reads import refuse_stale_head

_STEPS = ("undo", "redo")


def restore(
    backend: Backend, revision: str, branch: str | None, force: bool, options: TransactionOptions
) -> MergeResult:
    """Commit a revision's rows, columns and rules again, as the new head of a branch.

    Without `force`, it refuses to take back others' commits made since this store read the branch.
    """
    refuse_unknown(options, TransactionOptions)
    # The revision is resolved once, since HEAD~1 would be another commit on a retry.
    wanted = resolve(backend.catalog, revision)
    branch = branch or branch_in(wanted.table, revision)
    transaction = Transaction(backend, wanted.table.name, "restore", options)

    def attempt() -> MergeResult:
        table = backend.catalog.load(wanted.table.name)
        transaction.begin_on(table, branch, f"Restore {short_name(wanted)}", wanted.id)
        old = SnapshotReader(table.snapshots.get(wanted.id, wanted), transaction.workspace)
        then = as_restored(old.snapshot, transaction.head, revive=True)
        if _is_head(transaction, old, then):
            return nothing_to_commit(transaction)
        return _commit(transaction, old, then, force)

    return transaction.run(attempt)


def undo_or_redo(
    backend: Backend,
    dataset: str,
    action: str,
    branch: str | None,
    force: bool,
    options: TransactionOptions,
) -> MergeResult:
    """Take back a branch's last change, or bring back the last one undone, as a new commit.

    `action` is undo or redo. `dataset` may name the branch after an @.
    """
    refuse_unknown(options, TransactionOptions)
    name = resolve(backend.catalog, dataset).table.name
    on, first = target_branch(backend.catalog, dataset, branch), None
    transaction = Transaction(backend, name, action, options)

    def attempt() -> MergeResult:
        nonlocal first
        table = backend.catalog.load(name)
        tip = require_ref(table, on, "branch")
        here = _content_source(tip, on) or tip
        if (first := first or here.id) != here.id:
            raise RejectedError(
                f"Another writer changed {quoted(on)} during the {action}.",
                f"Nothing was committed. odvs log {name} shows what came since.",
            )
        wanted = _undo_target(tip, on) if action == "undo" else _redo_target(tip, on)
        if wanted is None:
            raise InputError(
                f"There is nothing to {action} on {quoted(on)} of {quoted(table.display_name)}.",
                f"odvs log {name} lists the commits, and odvs restore goes to any of them.",
            )
        message = f"{action.title()} {short_name(here if action == 'undo' else wanted)}"
        transaction.begin_on(table, on, message, wanted.id)
        # An undo or redo takes back the branch's last move alone, whatever came before that.
        last = next((s for s in tip.ancestry() if not only_rewrites(s)), tip)
        undone = {last.id, here.id} if action == "undo" else {last.id}
        # Among expired commits, one of ODVS's own may have dropped a column.
        then = as_restored(wanted, transaction.head, revive=here.parent_expired)
        result = _commit(
            transaction, SnapshotReader(wanted, transaction.workspace), then, force, undone
        )
        if action == "redo" or not here.parent_expired:
            return result
        warning = (
            f"The commits between {short_name(wanted)} and {short_name(here)} have expired, so "
            "this takes back their changes too. odvs redo brings all of them back."
        )
        return with_warnings(result, [warning])

    return transaction.run(attempt)


def _action(snapshot: Snapshot) -> str | None:
    """Return what made a commit, such as `undo`, or None for an ordinary one."""
    return snapshot.summary.action if snapshot.summary else None


def _forwarded_from(snapshot: Snapshot, branch: str) -> int | None:
    """Find where the branch was, if a fast-forward brought it to this commit."""
    table = snapshot.table
    if (noted := table.raw.properties.get(fast_forward_property(branch, snapshot.id))) is not None:
        return int(noted)
    # Another engine or an earlier release left no note, but Iceberg logs every move of main.
    moves = pairwise(table.expiry.main_log.values() if branch == MAIN else ())
    was = next((old for old, new in moves if new == snapshot.id != old), None)
    if was == snapshot.raw.parent_snapshot_id or was is None:
        return None
    stored = table.snapshots.get(was)
    if stored is None or stored.expired:
        return None if snapshot.parent_expired else was
    return was if was in snapshot.reachable() else None


def _content_source(snapshot: Snapshot | None, branch: str) -> Snapshot | None:
    """Find the commit whose content a snapshot has, looking past undo, redo and compaction.

    A commit that the branch came to by a fast-forward stands for itself.
    """
    while snapshot is not None and not _forwarded_from(snapshot, branch):
        if snapshot.summary and snapshot.summary.action in _STEPS:
            return snapshot.table.snapshots.get(snapshot.summary.other or 0)
        if not only_rewrites(snapshot) or snapshot.parent_expired:
            break
        snapshot = snapshot.parent
    return snapshot


def _undo_target(tip: Snapshot, branch: str) -> Snapshot | None:
    """Find the commit whose content an undo brings back, if there is one."""
    if (here := _content_source(tip, branch)) is None:
        return None
    if (was := _forwarded_from(here, branch)) is None:
        return _content_source(here.parent, branch)
    called = f"The commit that {branch} had before its fast-forward"
    return _content_source(unexpired(here.table, was, called), branch)


def _redo_target(tip: Snapshot, branch: str) -> Snapshot | None:
    """Find the commit whose content a redo brings back, if there is one.

    Any commit but an undo, a redo or a compaction leaves none, as typing does in an editor.
    """
    redone = 0
    for snapshot in tip.ancestry():
        action = _action(snapshot)
        if not (action in _STEPS or only_rewrites(snapshot)) or _forwarded_from(snapshot, branch):
            break
        if action == "undo" and not redone:
            return _content_source(snapshot.parent, branch)
        redone += {"undo": -1, "redo": 1}.get(action or "", 0)
    return None


def _is_head(transaction: Transaction, old: SnapshotReader, then: Head) -> bool:
    """Tell whether the head already has the stored rows of `old`, and the settings of `then`."""
    head, now = transaction.head, transaction.reader
    if (head.schema, head.columns, head.rules) != (then.schema, then.columns, then.rules):
        return False
    if (
        now.sizes.keys() != old.sizes.keys()
        or Tombstones.of(head).files != Tombstones.of(then).files
    ):
        return False
    start_of = dict(zip(now.sizes, now.starts.tolist(), strict=False))
    shifts = np.array([start_of[name] for name in old.sizes], np.int64) - old.starts[:-1]
    return np.array_equal(now.addresses, old.addresses + shifts[old.file_of(old.addresses)])


def _commit(
    transaction: Transaction,
    old: SnapshotReader,
    then: Head,
    force: bool,
    undone: Collection[int] | None = None,
) -> MergeResult:
    """Commit the files of `old` again, under the columns and rules of `then`."""
    if not force:
        refuse_stale_head(transaction.backend, transaction.tip, transaction.branch, undone)
    assert then.snapshot is not None, "it is a commit"
    layout = TableLayout.of_earlier(then, transaction.head)
    layout.refuse_unwritable()
    transaction.start_run(transaction.table)
    result, now = describe_move(transaction, then.snapshot), transaction.reader
    verdict, write = transaction.check_snapshot(then.snapshot), partial(reuse_files, now, old)
    content = SnapshotContent(
        then.columns, then.rules, layout, now, write, verdict, tombstones=Tombstones.of(then)
    )
    result = transaction.commit(result, content)
    if force and result.status == "committed":
        transaction.backend.read_log.record_overwrite(transaction.tip, transaction.branch)
    return result
