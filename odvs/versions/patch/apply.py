"""`apply`: a merge in which a patch's old rows are the base, and its new rows are theirs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from odvs.backend import Backend
from odvs.columnar.indices import NONE
from odvs.commit.schema_rules import check_schema_changes
from odvs.commit.transaction import Transaction, with_warnings
from odvs.errors import RejectedError
from odvs.ingest.request import refuse_unknown
from odvs.names import counted, find_column, listed, quoted
from odvs.schema.evolution import pair_columns, schema_changes
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.fingerprint import fingerprint_of_rows
from odvs.versions.merge.alignment import RowAlignment
from odvs.versions.merge.bases import whole_side
from odvs.versions.merge.cells import BASE, OURS, THEIRS
from odvs.versions.merge.columns import find_column_matches
from odvs.versions.merge.commit import commit_merged
from odvs.versions.merge.driver import MergeDriver, MergeOptions
from odvs.versions.merge.renames import StatedRenames
from odvs.versions.merge.sides import MergeSide, MergeSides, compare_sides
from odvs.versions.merge.three_way import MergedTable
from odvs.versions.patch.header import PatchHeader
from odvs.versions.patch.read import Patch, read_patch
from odvs.versions.results import MergeResult
from odvs.versions.revisions import resolve, target_branch
from odvs.versions.user_files import Location


def apply(
    backend: Backend,
    dataset: str,
    location: Location,
    branch: str | None,
    allow_breaking: bool,
    options: MergeOptions,
) -> MergeResult:
    """Apply a patch file to a branch, as a merge of its changes.

    `dataset` may name the branch after an @.
    """
    refuse_unknown(options, MergeOptions)
    name = resolve(backend.catalog, dataset).table.name
    on = target_branch(backend.catalog, dataset, branch)
    patch, driver = read_patch(location, backend.workspace()), MergeDriver(backend, options)
    source, result = patch.header.source, patch.header.result
    # If both sides are commits of one dataset, a breaking change was allowed when it was made.
    allow_breaking |= source.dataset is not None and source.dataset == result.dataset
    transaction = Transaction(backend, name, "apply", options)

    def attempt() -> MergeResult:
        table = backend.catalog.load(name)
        transaction.begin_on(table, on, f"Apply {Path(location).name}")
        transaction.start_run(table)
        sides, renames, warnings = _sides(transaction, patch, driver.key)
        merged = _with_extents(driver.settle(transaction, sides, renames), patch.header)
        changes = schema_changes(transaction.head.columns, merged.side.columns)
        check_schema_changes(backend, transaction.head, transaction.branch, changes, allow_breaking)
        landed = commit_merged(transaction, merged)
        return landed if landed.status == "unchanged" else with_warnings(landed, warnings)

    return transaction.run(attempt)


def _sides(
    transaction: Transaction, patch: Patch, key: Sequence[str]
) -> tuple[MergeSides, StatedRenames, list[str]]:
    """Build the three sides for applying a patch, with the stated renames and any warnings.

    Ours has only those of the head's rows that the patch is about.
    """
    header, head = patch.header, MergeSide.of(transaction.head, transaction.reader)
    source = _source_in(transaction, header)
    matches, by_name = _counterparts(transaction, header, source)
    # A column that the head lacks gets an origin of its own, to pair it across a rename.
    origins = {
        old.name: match.origin if (match := matches.get(old.name)) else -1 - at
        for at, old in enumerate(header.old)
    }
    stated = [(origins[name], name, matches[name].name) for name in by_name]
    stated += [(origins[o.name], o.name, n) for n, o in header.was.items() if not o.inferred]
    renames = StatedRenames([transaction.head, Head.at(source or transaction.tip)], stated)
    was, keys, metadata = header.was, header.rekeyed, header.metadata
    base = MergeSide(
        [old.column(origins[old.name]) for old in header.old],
        DatasetConfig(
            key=keys.old if keys else tuple(was[name].name for name in header.key),
            metadata=metadata.old if metadata else {},
        ),
        patch.old,
    )
    theirs = MergeSide(
        [
            new.column(origins[was[new.name].name] if new.name in was else None)
            for new in header.new
        ],
        DatasetConfig(
            key=keys.new if keys else header.key, metadata=metadata.new if metadata else {}
        ),
        patch.new,
    )
    lacking = [name for name, old in was.items() if old.name not in matches]
    _refuse_unrelated(transaction, header, lacking)
    three = base, head, theirs
    rows = RowAlignment(three, find_column_matches(*three), transaction.workspace, key)
    # A new meaning or name concerns the rows that the patch has never seen, too.
    concerned = rows.has[BASE] | rows.has[THEIRS] | header.redefines | header.infers_renames
    concerned = concerned[: len(head.rows)]
    gone = int((rows.has[BASE] & ~rows.has[THEIRS] & ~rows.has[OURS]).sum())
    if gone and source and not rows.key:
        # The head may have edited the rows that it lacks.
        then = whole_side(source, transaction.workspace)
        concerned |= compare_sides(then, head, transaction.workspace).partner == NONE
    places = np.flatnonzero(concerned)
    ours = replace(head, rows=head.rows.pick(places)).loaded(transaction.workspace)
    warnings = [f"The dataset lacks {listed(lacking)}, so those values are left out."] * bool(
        lacking
    )
    if gone:
        verb = "removes" if header.key else "removes or replaces"
        warnings.append(f"The dataset lacked {counted(gone, 'row')} that the patch {verb}.")
    sides = MergeSides(base, ours, theirs, places, partial=not header.infers_renames, excerpt=True)
    return sides, renames, warnings


def _source_in(transaction: Transaction, header: PatchHeader) -> Snapshot | None:
    """Find the commit that the patch starts from, if the dataset has it."""
    snapshots = transaction.table.snapshots.values()
    return next((s for s in snapshots if str(s.id) == header.source.snapshot_id), None)


def _with_extents(merged: MergedTable, header: PatchHeader) -> MergedTable:
    """Keep what the new side says of its own rows, as a bounding box, if the result has those."""
    side = merged.side
    if not header.fingerprint or header.fingerprint != fingerprint_of_rows(side.rows, side.columns):
        return merged
    given = (heading.column().read_as for heading in header.new)
    columns = [
        column.with_logical(replace(column.read_as, extent=logical.extent))
        if column.read_as == logical
        else column
        for column, logical in zip(side.columns, given, strict=True)
    ]
    return replace(merged, side=replace(side, columns=columns))


def _counterparts(
    transaction: Transaction, header: PatchHeader, source: Snapshot | None
) -> tuple[dict[str, Column], set[str]]:
    """Find the head's column for each old one, and say which were found by today's names.

    The history since `source` decides first, because names may have been swapped or used again.
    Then come a column's old and new name, and last a name that the head's column once had.
    """
    free = {column.name: column for column in transaction.head.columns}
    olds, news = ([heading.name for heading in side] for side in (header.old, header.new))
    new_headings = {heading.name: heading for heading in header.new}
    turns = [
        {old.name: old.column() for old in header.old},
        {old.name: new_headings[name].column() for name, old in header.was.items()},
    ]
    if _likeness(news, list(free)) > _likeness(olds, list(free)):
        # The head has the patch's renames already, and one of them may have freed another's name.
        turns.reverse()
    continued = pair_columns(source.columns, transaction.head.columns) if source else []
    matches = {old.name: free.pop(now.name) for old, now in continued if old.origin == now.origin}
    by_history = set(matches)

    def match(wanted: dict[str, Column], known: dict[str, Column], exactly: bool) -> None:
        """`known` has each column of the head as it is or was called."""
        for old, column in wanted.items():
            unused = {as_called.name: name for name, as_called in known.items() if name in free}
            labels = [known[name].label for name in unused.values()]
            found = column.name if exactly else find_column(column.label, list(unused), labels)
            if old not in matches and found in unused:
                matches[old] = free.pop(unused[found])

    for exactly in (True, False):
        for wanted in turns:
            match(wanted, dict(free), exactly)
    by_name = matches.keys() - by_history
    earlier = {snapshot.raw.schema_id: snapshot for snapshot in transaction.tip.ancestry()}
    for snapshot in earlier.values():
        if free and len(matches) < len(olds):
            pairs = pair_columns(snapshot.columns, list(free.values()))
            match(turns[0], {now.name: then for then, now in pairs}, exactly=True)
    return matches, by_name


def _likeness(names: Sequence[str], others: Sequence[str]) -> tuple[int, int]:
    """Score how alike two lists of column names are, first as sets and then by position."""
    return -len(set(names) ^ set(others)), sum(a == b for a, b in zip(names, others, strict=False))


def _refuse_unrelated(
    transaction: Transaction, header: PatchHeader, lacking: Sequence[str]
) -> None:
    """Reject a patch that finds its rows by a column that the dataset lacks.

    Without a key it takes every column to tell the rows apart.
    """
    if missing := [name for name in header.key or header.was if name in lacking]:
        raise RejectedError(
            f"The patch finds its rows by {listed(missing)}, which "
            f"{quoted(transaction.table.display_name)} does not have.",
            f"Its columns are {listed(column.name for column in transaction.head.columns)}. Check "
            "the dataset, or make the patch with a --key that it has.",
        )
