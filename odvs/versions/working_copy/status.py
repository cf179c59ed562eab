"""What a working copy has changed since it was checked out: `status` and `diff`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from odvs.backend import Backend
from odvs.columnar.indices import NONE, concat_masks, to_mask
from odvs.columnar.workspace import Workspace
from odvs.commit.results import RowCounts
from odvs.errors import InputError, OdvsError, RejectedError
from odvs.ingest.row_order import sort_rows
from odvs.names import listed
from odvs.provenance import SchemaChange
from odvs.read_log import only_rewrites
from odvs.results import Result, SnapshotId
from odvs.schema.evolution import pair_columns
from odvs.storage.metadata.table import Snapshot
from odvs.storage.write.difference import NewRows
from odvs.versions.diff.compare import diff
from odvs.versions.diff.result import Diff
from odvs.versions.merge.bases import whole_side
from odvs.versions.merge.columns import columns_in_rules
from odvs.versions.merge.commit import checked_layout
from odvs.versions.merge.sides import MergeSide, compare_sides
from odvs.versions.merge.three_way import MergedTable, out_of_order
from odvs.versions.revisions import short_name
from odvs.versions.user_files import Location, sha256_of
from odvs.versions.working_copy.read import ParsedCopy, read_copy
from odvs.versions.working_copy.state import TrackedFile, require_tracked, tracked_files


@dataclass(frozen=True)
class FileEdits:
    """What a working copy has changed since its checkout.

    It is false if nothing has changed. `merged` is the commit that the edits would make on `base`
    itself.
    """

    base: MergeSide
    copy: ParsedCopy
    merged: MergedTable

    def __bool__(self) -> bool:
        merged = self.merged
        rows = not merged.stored.all() or merged.counts.removed or merged.reordered
        return bool(rows or self.copy.evolution.changes)


class FileStatus(Result):
    """The state of one working copy, with the counts of its edits.

    `behind` counts the branch's commits that the file lacks, and is None if that is unknown. A file
    that cannot be read is `changed`, and `problem` says why.
    """

    file: str
    dataset: str
    branch: str | None
    version: str | None = None
    snapshot_id: SnapshotId
    state: Literal["unchanged", "changed", "missing"]
    behind: int | None = None
    added: int = 0
    removed: int = 0
    changed: int = 0
    reordered: bool = False
    schema_changes: Sequence[SchemaChange] = ()
    problem: str | None = None


def status(backend: Backend) -> list[FileStatus]:
    """Report the state of each working copy in the nearest state file."""
    return [_status(backend, file) for file in tracked_files()]


def diff_edits(
    backend: Backend,
    given: Location | None,
    key: Sequence[str] | None,
    output: Location | None,
    stats: bool,
) -> Diff:
    """Compare a working copy with the commit that it was checked out from, as a diff."""
    try:
        file = choose_working_copy(backend, given)
    except InputError as error:
        remedy = f"{error.remedy} To compare revisions or other files, name two."
        raise InputError(error.cause, remedy) from error
    require_present(file)
    base = file.base(backend)
    shown = f"{base.table.name}@{short_name(base)}", os.path.relpath(file.path)
    return diff(backend, base, file.path, key, output, stats=stats, shown=shown)


def read_edits(
    backend: Backend, file: TrackedFile, sha256: str, may_retype: bool
) -> FileEdits | None:
    """Read a working copy and compare it with the commit that it was checked out from.

    `sha256` is the file's. The result is None if the file is as it was, byte for byte.
    """
    if sha256 == file.entry.sha256:
        return None
    workspace = backend.workspace()
    base = whole_side(file.base(backend), workspace)
    copy = read_copy(backend, file.path, base, may_retype)
    if sha256_of(file.path) != sha256:
        raise InputError(f"{file.name} changed while it was being read.", "Try again.")
    names = copy.side.rows.names
    needed = columns_in_rules(copy.side.rules, [*names, *base.rows.names])
    if missing := [name for name in needed if name not in names]:
        raise RejectedError(
            f"{file.name} lacks {listed(missing)}, which the dataset has in its key, order or "
            "partitioning.",
            "Put it back, or change those rules with odvs ingest.",
        )
    return FileEdits(base, copy, _on_base(base, copy, workspace))


def choose_working_copy(
    backend: Backend, given: Location | None, any_will_do: bool = True
) -> TrackedFile:
    """Pick the working copy meant: the one named, the only one, or the only one with edits.

    If none of several has edits, `any_will_do` allows any of them.
    """
    if given is not None:
        return require_tracked(given)
    if not (files := tracked_files()):
        raise InputError("No file is tracked here.", "odvs checkout REV makes one.")
    if len(files) == 1:
        return files[0]
    states = [(file, _status(backend, file).state) for file in files]
    changed = [file for file, state in states if state == "changed"]
    if len(changed) > 1 or not (changed or any_will_do):
        names = listed(file.name for file in changed or files)
        raise InputError(f"{names} {'have edits' if changed else 'are tracked'}.", "Name one.")
    return (changed or [file for file, state in states if state != "missing"] or files)[0]


def require_present(file: TrackedFile) -> str:
    """Return a tracked file's SHA-256, and raise InputError if the file is missing."""
    if (sha256 := sha256_of(file.path)) is None:
        raise InputError(
            f"The tracked file {file.name} is missing.",
            f"odvs checkout {file.name} writes it again, and with --forget stops tracking it.",
        )
    return sha256


def commits_behind(snapshot: Snapshot, branch: str | None) -> int | None:
    """Count a branch's commits that a snapshot lacks, apart from compactions.

    The result is None if there is no such branch.
    """
    table = snapshot.table
    if branch not in table.branches:
        return None
    lacking = table.snapshots[table.branches[branch]].reachable() - snapshot.reachable()
    return sum(not only_rewrites(table.snapshots[number]) for number in lacking)


def _on_base(base: MergeSide, copy: ParsedCopy, workspace: Workspace) -> MergedTable:
    """Compare a working copy with its base, and describe the commit that it would make there."""
    side, rows = copy.side, copy.side.rows
    shared = [new.name for _, new in pair_columns(base.columns, side.columns)]
    found = compare_sides(base, side, workspace)
    stored = (found.partner != NONE) & ~found.changed & (not copy.evolution.rewrites)
    for name in set(rows.names) - set(shared):
        # A stored row reads as null in a column that its file lacks.
        stored &= concat_masks(to_mask(values.is_null()) for values in rows.arrays(name))
    counts = RowCounts(len(found.added), len(found.removed), int(found.changed.sum()))
    every, reordered = np.arange(len(rows)), out_of_order(found.partner)
    if reordered:
        # The dataset's own partitions and sort columns may put it all back.
        layout = checked_layout(side), side.rules.sort_columns
        reordered = out_of_order(
            sort_rows(NewRows(rows, found.partner, every), *layout, workspace).parent_place
        )
    return MergedTable(side, found.partner, stored, counts, [], every, reordered=reordered)


def _status(backend: Backend, file: TrackedFile) -> FileStatus:
    """Work out one working copy's state. An error becomes its `problem`, and is not raised."""
    entry = file.entry
    facts: dict[str, Any] = entry.model_dump(include={"dataset", "branch", "snapshot_id"})
    facts |= {"file": file.name, "state": "changed"}
    try:
        if (sha256 := sha256_of(file.path)) in (None, entry.sha256):
            facts["state"] = "missing" if sha256 is None else "unchanged"
        base = file.base(backend)
        facts["dataset"], facts["version"] = (
            base.table.display_name,
            next(iter(base.versions), None),
        )
        facts["behind"] = commits_behind(base, entry.branch)
        if entry.branch is not None and entry.branch not in base.table.branches:
            facts["problem"] = f"Its branch {entry.branch} is deleted."
        if sha256 is not None and (edits := read_edits(backend, file, sha256, may_retype=True)):
            counts = edits.merged.counts
            facts |= {name: getattr(counts, name) for name in ("added", "removed", "changed")}
            facts["reordered"] = edits.merged.reordered
            facts["schema_changes"] = edits.copy.evolution.changes
        elif sha256 is not None:
            facts["state"] = "unchanged"
    except OdvsError as error:
        facts["problem"] = error.cause
    return FileStatus(**facts)
