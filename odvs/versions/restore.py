"""`restore`, `undo` and `redo`: an earlier content as a new commit, in its own files."""

from functools import partial

import numpy as np

from odvs.errors import InputError
from odvs.names import quoted
from odvs.pipeline.backend import Backend
from odvs.pipeline.request import refuse_unknown
from odvs.storage.contents import Contents
from odvs.storage.head import Head
from odvs.storage.refs import until_won
from odvs.storage.reuse import reuse_files
from odvs.storage.shape import Shape
from odvs.storage.table import MAIN, Snapshot
from odvs.versions.landing import (
    Landing,
    LandingOptions,
    MergeResult,
    change_between,
)
from odvs.versions.naming import branch_in, short_name
from odvs.versions.refs import require_ref
from odvs.versions.revisions import resolve

_STEPS = ("undo", "redo")


def restore(
    backend: Backend, revision: str, branch: str | None, options: LandingOptions
) -> MergeResult:
    refuse_unknown(options, LandingOptions)
    # Fixed once, or HEAD~1 would be another commit after a lost race.
    wanted = resolve(backend.catalog, revision)
    branch = branch or branch_in(wanted.table, revision)

    def attempt() -> MergeResult:
        table = backend.catalog.load(wanted.table.name)
        message = f"Restore {short_name(wanted)}"
        landing = Landing(backend, table, branch, "restore", wanted.id, message, options)
        old = Contents(table.snapshots.get(wanted.id, wanted), landing.workspace)
        return landing.unchanged() if _is_head(landing, old) else _commit(landing, old)

    return until_won(attempt)


def step(
    backend: Backend, dataset: str, action: str, branch: str | None, options: LandingOptions
) -> MergeResult:
    """`action` is undo or redo. `dataset` may name the branch after an @."""
    refuse_unknown(options, LandingOptions)
    name = resolve(backend.catalog, dataset).table.name
    if backend.catalog.find(dataset) is None:
        branch = branch or dataset.rpartition("@")[2]

    def attempt() -> MergeResult:
        table = backend.catalog.load(name)
        tip = require_ref(table, branch or MAIN, "branch")
        wanted = _before(tip) if action == "undo" else _last_undone(tip)
        if wanted is None:
            raise InputError(
                f"There is nothing to {action} on {quoted(branch or MAIN)} of "
                f"{quoted(table.display_name)}.",
                f"odvs log {name} lists the commits, and odvs restore goes to any of them.",
            )
        subject = _position(tip) if action == "undo" else wanted
        message = f"{action.title()} {short_name(subject or tip)}"
        landing = Landing(backend, table, branch or MAIN, action, wanted.id, message, options)
        result = _commit(landing, Contents(wanted, landing.workspace))
        if action == "redo" or not (subject and subject.parent_expired):
            return result
        warning = (
            f"The commits between {short_name(wanted)} and {short_name(subject)} have expired, so "
            "this takes back their changes too. odvs redo brings all of them back."
        )
        return result.model_copy(update={"warnings": [*result.warnings, warning]})

    return until_won(attempt)


def _action(snapshot: Snapshot) -> str | None:
    return snapshot.note.action if snapshot.note else None


def _position(snapshot: Snapshot | None) -> Snapshot | None:
    """The commit whose content it has, past the commits that only stepped or compacted."""
    while snapshot is not None and _action(snapshot) == "compact" and not snapshot.parent_expired:
        snapshot = snapshot.parent
    if snapshot is not None and snapshot.note and snapshot.note.action in _STEPS:
        return snapshot.table.snapshots.get(snapshot.note.other or 0)
    return snapshot


def _before(tip: Snapshot) -> Snapshot | None:
    return _position(here.parent) if (here := _position(tip)) else None


def _last_undone(tip: Snapshot) -> Snapshot | None:
    """Any other commit ends the run of steps, as typing does in an editor."""
    redone = 0
    for snapshot in tip.ancestry():
        action = _action(snapshot)
        if action == "undo" and not redone:
            return _position(snapshot.parent)
        if action not in (*_STEPS, "compact"):
            break
        redone += {"undo": -1, "redo": 1}.get(action, 0)
    return None


def _is_head(landing: Landing, old: Contents) -> bool:
    head, now, then = landing.head, landing.contents, Head.at(old.snapshot)
    if (head.schema, head.columns, head.rules) != (old.snapshot.schema, then.columns, then.rules):
        return False
    if now.sizes.keys() != old.sizes.keys():
        return False
    start_of = dict(zip(now.sizes, now.starts.tolist(), strict=False))
    shifts = np.array([start_of[name] for name in old.sizes], np.int64) - old.starts[:-1]
    return np.array_equal(now.addresses, old.addresses + shifts[old.file_of(old.addresses)])


def _commit(landing: Landing, old: Contents) -> MergeResult:
    then = Head.at(old.snapshot)
    change, shape = change_between(landing, old.snapshot), Shape.of_snapshot(old.snapshot)
    write = partial(reuse_files, landing.contents, old)
    return landing.checked(
        old.snapshot, lambda: landing.commit(change, then.columns, then.rules, shape, write)
    )
