"""`merge` and `revert`."""

from collections.abc import Sequence
from contextlib import suppress

from odvs.backend import Backend
from odvs.commit.tombstones import Tombstones
from odvs.commit.transaction import Transaction, with_warnings
from odvs.errors import InputError
from odvs.ingest.request import refuse_unknown
from odvs.names import quoted
from odvs.storage.metadata.alterations import (
    merged_schema,
    refuse_split_columns,
    schema_before,
    whole_schema,
)
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.layout import undoes_settings
from odvs.storage.metadata.table import MAIN, Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.log import taken_back_by
from odvs.versions.merge.bases import ExpiredBaseError, base_side, proven_bases, whole_side
from odvs.versions.merge.commit import commit_merged
from odvs.versions.merge.driver import MergeDriver, MergeOptions
from odvs.versions.merge.sides import MergeSide, MergeSides, touched_rows
from odvs.versions.merge.three_way import NeedsEveryRowError
from odvs.versions.results import MergeResult, describe_move, nothing_to_commit
from odvs.versions.revisions import branch_in, resolve, short_name, with_full_id

_UNRELATED = (
    "The two sides have no commit in common here, so every row of both counts as new, also one "
    "that the other side has removed."
)


def merge(
    backend: Backend,
    revision: str,
    into: str,
    fast_forward: bool,
    options: MergeOptions,
    base: str | None = None,
) -> MergeResult:
    """Merge a revision into the branch `into`, by a fast-forward if allowed and possible.

    `base` is a revision that stands in for the common ancestor.
    """
    refuse_unknown(options, MergeOptions)
    # The source is resolved once, so that a retry follows only the target branch.
    source, driver = resolve(backend.catalog, revision), MergeDriver(backend, options)
    named = with_full_id(source.table, revision.rpartition("@")[2]) if "@" in revision else MAIN
    if named == into:
        raise InputError(
            f"That would merge {quoted(into)} into itself.",
            f"Name the branch to bring in, as in {source.table.name}@BRANCH.",
        )
    given = None if base is None else resolve(backend.catalog, base)
    if given is not None and given.table.name != source.table.name:
        raise InputError(
            f"The base {quoted(base)} is no revision of {quoted(source.table.display_name)}.",
            f"Name it as in {source.table.name}@REVISION.",
        )

    transaction = Transaction(backend, source.table.name, "merge", options)

    def attempt() -> MergeResult:
        table = backend.catalog.load(source.table.name)
        theirs = table.snapshots.get(source.id, source)
        transaction.begin_on(table, into, f"Merge {named} into {into}", theirs.id)
        refuse_split_columns(theirs)
        theirs = theirs.in_schema(merged_schema(theirs)).or_rules_of(transaction.tip)
        if given is not None and theirs.id not in transaction.tip.reachable():
            stand_in = table.snapshots.get(given.id, given)
            return _merge_changes(driver, transaction, [stand_in], theirs, always=True)
        bases = proven_bases([transaction.tip], theirs)
        if theirs.id in [base.id for base in bases]:
            return nothing_to_commit(transaction, _taken_back(transaction, theirs))
        if fast_forward and _can_fast_forward(transaction, bases, theirs):
            result = describe_move(transaction, theirs).model_copy(update={"fast_forward": True})
            transaction.start_run(table)
            return transaction.fast_forward(result, theirs)
        result = _merge_changes(driver, transaction, bases, theirs, always=True)
        return with_warnings(result, [] if bases else [_UNRELATED])

    try:
        return transaction.run(attempt)
    except ExpiredBaseError as error:
        command = f"odvs merge {revision}" + ("" if into == MAIN else f" --into {into}")
        error.remedy = (
            f"Nothing was committed. If a revision has the rows from when they parted, run "
            f"{command} --base {source.table.name}@REVISION. Or see what differs with odvs diff, "
            f"commit what you want of it, and run {command} --base {revision}, which joins the "
            "histories and changes no row."
        )
        raise


def revert(
    backend: Backend, revision: str, branch: str | None, options: MergeOptions
) -> MergeResult:
    """Commit the reverse of one commit's changes, and keep those of later commits.

    It is a merge of the commit's parent, with the commit itself for base.
    """
    refuse_unknown(options, MergeOptions)
    commit, driver = resolve(backend.catalog, revision), MergeDriver(backend, options)
    branch = branch or branch_in(commit.table, revision)
    if commit.parent_expired:
        raise InputError(
            f"The commit before {short_name(commit)} has expired, so it cannot be undone."
        )

    transaction = Transaction(backend, commit.table.name, "revert", options)

    def attempt() -> MergeResult:
        table = backend.catalog.load(commit.table.name)
        transaction.begin_on(table, branch, f"Revert {short_name(commit)}", commit.id)
        if commit.id not in transaction.tip.reachable():
            raise InputError(
                f"{quoted(revision)} is no part of branch {quoted(branch)}.",
                "Name its branch with --branch.",
            )
        before: Snapshot | MergeSide
        if (parent := commit.parent) is None:
            before = MergeSide.without_rows(commit.columns, Head.at(commit).rules)
        else:
            # What other engines altered before the commit is no part of it.
            before = parent.in_schema(schema_before(commit, parent)).or_rules_of(commit)
        return _merge_changes(driver, transaction, [commit], before)

    return transaction.run(attempt)


def _taken_back(transaction: Transaction, theirs: Snapshot) -> list[str]:
    """Say how to get the changes back, if the branch has their commit and lacks them."""
    if (by := taken_back_by(transaction.tip, theirs.id)) is None:
        return []
    name, branch = transaction.table.name, transaction.branch
    where = "" if branch == MAIN else f" --branch {branch}"
    undone = by.id == transaction.tip.id and by.summary is not None and by.summary.action == "undo"
    command = f"redo {name}" if undone else f"revert {name}@{by.id}"
    return [
        f"Those changes were taken back on {branch}, and a merge does not bring them again. "
        f"odvs {command}{where} does."
    ]


def _merge_changes(
    driver: MergeDriver,
    transaction: Transaction,
    bases: Sequence[Snapshot],
    theirs: Snapshot | MergeSide,
    always: bool = False,
) -> MergeResult:
    """Commit what `theirs` has changed since `bases`. `always` is as for `commit_merged`."""
    transaction.start_run(transaction.table)
    head, workspace = transaction.head, transaction.workspace
    bases = [base.in_schema(whole_schema(base)) for base in bases]
    tombstones = [
        Tombstones.of(Head.at(side)) if isinstance(side, Snapshot) else Tombstones()
        for side in (theirs, *bases)
    ]
    # Only all the rows can show that a given key tells them apart.
    if len(bases) == 1 and isinstance(theirs, Snapshot) and not driver.key:
        base, other = SnapshotReader(bases[0], workspace), SnapshotReader(theirs, workspace)
        if sides := touched_rows(base, head, transaction.reader, other, workspace):
            with suppress(NeedsEveryRowError):
                merged = driver.settle(transaction, sides)
                return commit_merged(transaction, merged, always, tombstones)
    side = whole_side(theirs, workspace) if isinstance(theirs, Snapshot) else theirs
    ours = MergeSide.of(head, transaction.reader)
    sides = MergeSides.whole(base_side(bases, workspace), ours, side, workspace)
    return commit_merged(transaction, driver.settle(transaction, sides), always, tombstones)


def _can_fast_forward(
    transaction: Transaction, bases: Sequence[Snapshot], theirs: Snapshot
) -> bool:
    """Tell whether the branch can simply move to `theirs`, with no merge commit.

    Besides being behind it, the branch must not come to rows that no contract has checked, nor to a
    schema that main has yet to number.
    """
    tip, head = transaction.tip, transaction.head
    if [base.id for base in bases] != [tip.id] or undoes_settings(head, theirs):
        return False
    # Only a commit can record that a large change was allowed.
    if transaction.allow_large_change:
        return False
    if theirs.read_in is not None or theirs.ruled_by is not None:
        return False
    if theirs.summary is None and (head.rules.contract or head.rules.key):
        return False
    if transaction.table.kept_on(transaction.branch):
        return theirs.schema_version == tip.schema_version
    if transaction.branch != MAIN:
        return True
    ours, other = (snapshot.schema_version.split(".") for snapshot in (tip, theirs))
    return other[1].isdecimal() and list(map(int, ours)) <= list(map(int, other))
