"""`commit`: storing a working copy's edits, merged with what has been committed since."""

from odvs.backend import Backend
from odvs.commit.schema_rules import check_schema_changes
from odvs.commit.transaction import Transaction
from odvs.contracts.keys import refuse_shared_keys
from odvs.errors import ConflictError, InputError, OdvsError, RejectedError
from odvs.ingest.request import refuse_unknown
from odvs.ingest.shrink_guard import refuse_shrinking
from odvs.names import counted, quoted
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import Table
from odvs.versions.merge.commit import commit_merged
from odvs.versions.merge.driver import MergeDriver, MergeOptions
from odvs.versions.merge.sides import MergeSide, MergeSides
from odvs.versions.merge.three_way import MergedTable
from odvs.versions.results import MergeResult, nothing_to_commit
from odvs.versions.user_files import Location
from odvs.versions.working_copy.checkout import write_copy
from odvs.versions.working_copy.state import TrackedFile, save_entry
from odvs.versions.working_copy.status import (
    FileEdits,
    choose_working_copy,
    commits_behind,
    read_edits,
    require_present,
)


class Committed(MergeResult):
    """The result of committing a working copy.

    `merged` is whether the branch had moved. The file is then written again, with the result.
    """

    file: str
    merged: bool


def commit(
    backend: Backend,
    given: Location | None,
    branch: str | None,
    allow_breaking: bool,
    allow_shrink: bool,
    options: MergeOptions,
) -> Committed:
    """Commit a working copy's edits, merged with any commits made since its checkout.

    Without a file `given`, it takes the only tracked one, or the only one with edits.
    """
    refuse_unknown(options, MergeOptions)
    file = choose_working_copy(backend, given, any_will_do=not (branch or options.get("version")))
    sha256, driver = require_present(file), MergeDriver(backend, options)
    edits = read_edits(backend, file, sha256, may_retype=allow_breaking)
    if edits:
        head, changes = Head.at(file.base(backend)), edits.copy.evolution.changes
        check_schema_changes(backend, head, None, changes, allow_breaking)
        _check_keys(edits)

    transaction = Transaction(
        backend, backend.catalog.stored_name(file.entry.dataset), "commit", options
    )

    def attempt() -> Committed:
        table = backend.catalog.load(file.entry.dataset)
        name = _branch(table, file, branch)
        start = None if name in table.branches else table.snapshots[file.base(backend).id]
        transaction.begin_on(table, name, f"Edit {file.path.name}", start=start)
        if not edits:
            result = nothing_to_commit(transaction, _behind_warnings(table, file, name))
            return Committed(**dict(result), file=file.name, merged=False)
        moved = transaction.tip.id != file.entry.snapshot_id
        moved = moved or transaction.head.columns != list(edits.base.columns)
        transaction.start_run(table)
        merged = _merged(transaction, driver, edits, file) if moved else edits.merged
        if merged.counts.removed and not (allow_shrink or transaction.allow_large_change):
            _check_size(transaction, edits, merged, file)
        return Committed(**dict(commit_merged(transaction, merged)), file=file.name, merged=moved)

    result = transaction.run(attempt)
    warnings = [*(() if edits is None else edits.copy.warnings), *result.warnings]
    if result.status != "dry_run":
        warnings += _update_checkout(backend, file, sha256, result, bool(edits))
    return result.model_copy(update={"warnings": warnings})


def _check_keys(edits: FileEdits) -> None:
    """Refuse a file in which rows share a key, before any merge, so as to name its own lines."""
    copy = edits.copy
    try:
        refuse_shared_keys(copy.side.rows, copy.side.rules.key, copy.place_of)
    except RejectedError as error:
        raise RejectedError(error.cause, "Nothing was committed. Correct the rows.") from error


def _check_size(
    transaction: Transaction, edits: FileEdits, merged: MergedTable, file: TrackedFile
) -> None:
    """Refuse a result that shrinks the head, or a cut that the branch's growth would hide."""
    name = transaction.table.display_name
    advice = (
        f"Check that {file.name} is whole. To add a file's rows to the dataset, use odvs ingest "
        "--incremental."
    )
    refuse_shrinking(name, len(transaction.reader.addresses), len(merged.side.rows), advice)
    refuse_shrinking(name, len(edits.base.rows), len(edits.copy.side.rows), advice)


def _branch(table: Table, file: TrackedFile, given: str | None) -> str:
    """Choose the branch to commit to: the one given, or else the one that was checked out."""
    own = file.entry.branch
    if given is None and own not in table.branches:
        raise InputError(
            f"{file.name} is a copy of a commit that is no part of main."
            if own is None
            else f"{file.name} was checked out from branch {quoted(own)}, which is deleted.",
            "Pass --branch with a new name to start a branch there, or with an existing one to "
            "merge the edits into it.",
        )
    return given if given is not None else str(own)


def _behind_warnings(table: Table, file: TrackedFile, branch: str) -> list[str]:
    """Word a warning that an unedited file lacks commits of its branch, if it does."""
    base = table.snapshots.get(file.entry.snapshot_id)
    if not (behind := base and commits_behind(base, branch)):
        return []
    return [
        f"{file.name} is {counted(behind, 'commit')} behind {branch}. odvs checkout {file.name} "
        "brings it up to date, and odvs restore makes an old version the head."
    ]


def _merged(
    transaction: Transaction, driver: MergeDriver, edits: FileEdits, file: TrackedFile
) -> MergedTable:
    """Merge a file's edits into a branch that has moved since the checkout."""
    ours = MergeSide.of(transaction.head, transaction.reader)
    sides = MergeSides.whole(edits.base, ours, edits.copy.side, transaction.workspace)
    try:
        merged = driver.settle(transaction, sides)
    except ConflictError as error:
        remedy = f"{error.remedy} Ours is branch {transaction.branch}, and theirs is {file.name}."
        raise ConflictError(error.cause, remedy, error.conflicts, error.sheet) from error
    return merged.in_their_order() if edits.merged.reordered else merged


def _update_checkout(
    backend: Backend, file: TrackedFile, sha256: str, result: Committed, edited: bool
) -> list[str]:
    """Make the file and its entry agree with the commit. Returns warnings."""
    resaved = file.entry.resaved or sha256 != file.entry.sha256
    try:
        if result.merged:
            head = backend.catalog.load(result.table).snapshots[result.snapshot_id or 0]
            where = result.branch, file.root, file.path
            return write_copy(backend, head, *where, sha256, resaved)[1]
        known = {"branch": result.branch, "sha256": sha256, "resaved": resaved}
        known |= {"snapshot_id": result.snapshot_id} if edited else {}
        if (entry := file.entry.model_copy(update=known)) != file.entry:
            save_entry(file.root, file.path, entry)
    except OdvsError as error:
        # Its entry still names the old commit, so the same edits would only be merged again.
        return [
            f"The commit stands, but {file.name} still counts as a copy of the earlier one. "
            f"{error.cause} Commit it again before you edit it further."
        ]
    return []
