"""From an edited table to a commit: what has changed, its order, the key, the gate and the write.

The head has passed the gate, so a rule is checked only as far as the change can break it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import PrivateAttr

from odvs.columnar.indices import NONE, Indices
from odvs.columnar.preview import cells_of
from odvs.columnar.rows import Rows
from odvs.commit.gate import is_unchecked
from odvs.commit.results import CommitResult, RowCounts
from odvs.commit.schema_rules import check_schema_changes
from odvs.commit.transaction import SnapshotContent, Transaction, new_branch_notice
from odvs.contracts.failing_rows import (
    BoundColumns,
    FailingRows,
    Failures,
    LocalFailingRows,
    MarkFailing,
    place_of_stored,
)
from odvs.contracts.keys import MAX_EXAMPLES, Violations, refuse_shared_keys
from odvs.engines.local.comparison import compare
from odvs.engines.local.matching import first_equal, rows_differ
from odvs.ingest.row_order import sort_rows
from odvs.ingest.small_increment import is_cheap_to_look_up, key_was_checked
from odvs.schema.evolution import evolve
from odvs.sql.statements.edited_table import EditedTable
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import MAIN, Snapshot
from odvs.storage.read.lookup import rows_like
from odvs.storage.read.row_order import Runs
from odvs.storage.write.difference import DifferenceWriter, FileChanges, NewRows, RowEdit
from odvs.versions.diff.compare import diff_edit
from odvs.versions.diff.operands import DiffSide
from odvs.versions.diff.result import Diff

_NO_FAILURES = Failures(0, [])


class StatementResult(CommitResult):
    """What an UPDATE, DELETE, INSERT or MERGE did. `derivation` has the statement."""

    _diff: Diff | None = PrivateAttr(None)

    @property
    def diff(self) -> Diff | None:
        """For a dry run, the rows and cells that would change."""
        return self._diff

    def to_dict(self, limit: int | None = 100) -> dict[str, Any]:
        """Return the result as JSON values, with up to `limit` rows of each kind of its `diff`."""
        return super().to_dict() | {"diff": self.diff and self.diff.to_dict(limit)}


class _Change:
    """The rows in which an edited table differs from its head, without the edits that undo others.

    `new` has the rows to store, and `old` the head's rows that go.
    """

    def __init__(self, table: EditedTable) -> None:
        self.table, stored = table, table.stored
        places = table.places.cut_at(np.array([stored]))
        written = places.only(places.start >= stored).numbers() - stored
        updates = written[table.origins[written] != NONE]
        origins = table.origins[updates]
        same = ~rows_differ(table.written.pick(updates), table.originals.pick(origins))
        self._updates, origins = updates[~same], origins[~same]
        self.places = _replaced(
            places, stored + updates[same], table.original_places[table.origins[updates[same]]]
        )
        self.inserted = written[table.origins[written] == NONE]
        self.written = np.append(self._updates, self.inserted)
        self.new, self._before = table.written.pick(self.written), table.originals.pick(origins)
        gone = self.places.missing(stored).numbers()
        deleted = gone[~np.isin(gone, table.original_places[origins])]
        self.gone = np.append(table.original_places[origins], deleted)
        self.deletes = bool(len(deleted))

    @cached_property
    def old(self) -> Rows:
        """The head's rows that are updated, and then the deleted ones, which are read on use."""
        if not self.deletes:
            return self._before
        deleted = self.table.rows_at(self.gone[len(self._before) :])
        return Rows.concat(self._before, deleted.narrowed(self.table.workspace))

    def touches(self, names: Sequence[str]) -> bool:
        """Tell whether any row has new values in these columns."""
        if len(self.inserted) or not len(self._updates):
            return bool(len(self.inserted))
        after = self.table.written.pick(self._updates)
        return bool(rows_differ(self._before.select(names), after.select(names)).any())

    @cached_property
    def whole(self) -> Rows:
        """All rows of the new version, whose columns are read on use."""
        return self.table.rows_at(self.places.numbers())


def commit_edits(transaction: Transaction, table: EditedTable) -> StatementResult:
    """Check the edited table at the gate and commit it, unless it has the rows of the head."""
    head, workspace, change = transaction.head, transaction.workspace, _Change(table)
    rules, names = head.binding_rules, table.schema.names
    parts = [PartitionColumn.parse(text, names, names) for text in rules.partition_columns]
    counts, places = _count(change, rules.key, _sorted(change, parts, rules.sort_columns))
    facts = {"rows_read": len(change.new), "rows_kept": len(change.new)}
    transaction.report = transaction.report.model_copy(update=facts)
    warnings = new_branch_notice(head.table, transaction.branch)
    if len(places) == table.stored and not places.joined(places.breaks()).start.any():
        result = StatementResult(**dict(transaction.describe(len(places), warnings=warnings)))
        return _with_diff(transaction, transaction.unchanged(result), change, head.columns)
    labels, nothing = [column.label for column in head.columns], Rows.empty(table.schema)
    evolution = evolve(
        head.columns, {}, lambda c: nothing.select([c.name]), change.new, labels, True, (), True
    )
    columns = evolution.columns
    check_schema_changes(transaction.backend, head, transaction.branch, evolution.changes, False)
    _check_key(change, rules, transaction.tip)
    verdict = transaction.check_rows(_rows_to_check(transaction, change), columns, rules)
    layout = TableLayout.plan(head, columns, parts, rules.sort_columns)

    def write(new_files: NewFiles) -> FileChanges:
        anew = Runs.between([table.stored], [table.stored + len(places)])
        edit = RowEdit(anew if evolution.rewrites else places, table.increment(places).find)
        writer = DifferenceWriter(new_files, workspace)
        return writer.write(edit, table.reader, layout, rules.compression)

    described = transaction.describe(
        len(places), counts, evolution.changes, warnings, verdict.validation
    )
    content = SnapshotContent(columns, rules, layout, table.reader, write, verdict)
    result = transaction.commit(StatementResult(**dict(described)), content)
    return _with_diff(transaction, result, change, columns)


def _with_diff(
    transaction: Transaction, result: StatementResult, change: _Change, columns: Sequence[Column]
) -> StatementResult:
    """Give the result of a dry run its diff."""
    if transaction.dry_run:
        before, after = (
            DiffSide(transaction.head.columns, change.old),
            DiffSide(columns, change.new),
        )
        key = transaction.head.rules.key
        result._diff = diff_edit(transaction.tip, before, after, key, transaction.workspace)
    return result


def _replaced(places: Runs, old: Indices, new: Indices) -> Runs:
    """Put other places in the stead of some that the list has."""
    if not len(old):
        return places
    places, ascending = places.cut_at(np.union1d(old, old + 1)), np.argsort(old)
    start, hit = places.start.copy(), np.isin(places.start, old)
    start[hit] = new[ascending[np.searchsorted(old, start[hit], sorter=ascending)]]
    places = Runs(start, places.length)
    return places.joined(places.breaks())


def _sorted(change: _Change, parts: Sequence[PartitionColumn], sort_by: Sequence[str]) -> Runs:
    """Order the rows by partition and sort columns, as an ingest does, if one may have to move."""
    names = list(dict.fromkeys([*(part.column for part in parts), *sort_by]))
    if not (names and change.touches(names)):
        return change.places
    places, table = change.places.numbers(), change.table
    rows = NewRows(table.rows_at(places, names), places, places)
    return Runs.of(sort_rows(rows, parts, sort_by, table.workspace).parent_place)


def _count(change: _Change, key: Sequence[str], places: Runs) -> tuple[RowCounts, Runs]:
    """Count the changed rows as a diff does, and let stored rows stand for equal new ones.

    An updated row keeps its own bits, unless the version turns out to be the head.
    """
    if not (len(change.new) and len(change.gone)):
        return RowCounts(len(change.new), len(change.gone)), places
    found = compare(change.old, change.new, key, change.table.workspace)
    counts = RowCounts(len(found.added), len(found.removed), int(found.changed.sum()))
    equal = (found.partner != NONE) & ~found.changed
    if counts != RowCounts(0):
        equal &= change.table.origins[change.written] == NONE
    written = change.table.stored + change.written[equal]
    return counts, _replaced(places, written, change.gone[found.partner[equal]])


def _check_key(change: _Change, rules: DatasetConfig, tip: Snapshot) -> None:
    """Raise RejectedError if different rows would share a key, or an insert repeats one."""
    table, key = change.table, rules.key
    is_known = key_was_checked(tip, key)
    if not key or (is_known and not len(change.new)):
        return
    new, workspace = change.new.select(key), table.workspace
    if is_known and is_cheap_to_look_up(new, table.reader):
        met = rows_like(table.groups, new.block(0, len(new)), workspace, key)[1]
        places = np.append(met[~np.isin(met, change.gone)], table.stored + change.written)
    else:
        places = change.places.numbers()
    rows, numbers = table.rows_at(places), change.places.place_of

    def place_of(row: int) -> str:
        return f"row {numbers(places[row : row + 1])[0] + 1:,} of the result"

    if len(change.inserted) and not rules.keep_duplicates:
        keys = first_equal(rows.select(key))
        is_new = np.isin(places, table.stored + change.inserted)
        if len(taken := np.unique(keys[is_new & (np.bincount(keys)[keys] > 1)])):
            examples = [(row, cells_of(rows, key, row)) for row in taken[:MAX_EXAMPLES].tolist()]
            remedy = "Nothing was changed. To update the rows that have these keys, use MERGE."
            raise Violations("The new rows repeat", "key", "", len(taken), examples, remedy).error()
    refuse_shared_keys(rows, key, place_of)


def _rows_to_check(transaction: Transaction, change: _Change) -> FailingRows:
    """Give the gate the change alone if the head is known to pass it, and else all the rows."""
    head, tip = transaction.head, transaction.tip
    rows = _ChangedRows(change, head.rules.key)
    # Constraints are declared for main, so another branch may be older than they are.
    is_known = transaction.branch == MAIN or not transaction.constraints()
    return rows if is_known and head.schema == tip.schema and not is_unchecked(tip) else rows.all


@dataclass(frozen=True)
class _ChangedRows:
    """A new version for the gate, as `FailingRows` describes, whose head has passed it.

    A rule about single rows sees only the new ones. A rule about a whole column sees it only if the
    change touches it.
    """

    change: _Change
    key: Sequence[str]

    @cached_property
    def all(self) -> LocalFailingRows:
        """All rows of the version."""
        return self._checking(self.change.whole)

    @cached_property
    def _new(self) -> LocalFailingRows:
        return self._checking(self.change.new)

    def _checking(self, rows: Rows) -> LocalFailingRows:
        def place_of(row: int) -> str:
            return place_of_stored(rows, row, self.key, "the row")

        return LocalFailingRows(rows, place_of, self.change.table.workspace)

    @property
    def schema(self) -> pa.Schema:
        return self.change.new.schema

    def __len__(self) -> int:
        return len(self.change.places)

    def failing(self, columns: BoundColumns) -> list[Failures]:
        return self._new.failing(columns)

    def missing(self, name: str) -> Failures:
        may_rise = self.change.deletes or self.change.touches([name])
        return self.all.missing(name) if may_rise else _NO_FAILURES

    def repeats(self, name: str) -> Failures:
        return self.all.repeats(name) if self.change.touches([name]) else _NO_FAILURES

    def breaking(self, columns: Sequence[str], find: MarkFailing, together: bool) -> Failures:
        if not self.change.touches(columns):
            return _NO_FAILURES
        return (self.all if together else self._new).breaking(columns, find, together)

    def orphans(
        self, columns: Sequence[str], parent: Snapshot | None, references: Sequence[str]
    ) -> Failures:
        change = self.change
        if parent is None and (change.deletes or change.touches([*columns, *references])):
            return self.all.orphans(columns, None, references)
        if change.touches(columns):
            return self._new.orphans(columns, parent, references)
        return _NO_FAILURES

    def values(self, columns: Sequence[str]) -> Rows:
        return self.all.values(columns)
