"""From a merged table to a commit: its key, its layout, the gate and the write."""

from collections.abc import Sequence

import numpy as np

from odvs.columnar.indices import NONE
from odvs.columnar.preview import cells_of
from odvs.columnar.types import is_sortable, type_name
from odvs.commit.tombstones import Tombstones
from odvs.commit.transaction import SnapshotContent, Transaction
from odvs.contracts.failing_rows import LocalFailingRows
from odvs.contracts.keys import refuse_shared_keys
from odvs.errors import InputError
from odvs.ingest.row_order import sort_rows
from odvs.names import quoted
from odvs.schema.evolution import schema_changes
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.table import MAIN
from odvs.storage.write.difference import DifferenceWriter, FileChanges, NewRows
from odvs.versions.diff.result import rule_changes
from odvs.versions.merge.sides import MergeSide
from odvs.versions.merge.three_way import MergedTable
from odvs.versions.results import MergeResult, merge_result, nothing_to_commit


def commit_merged(
    transaction: Transaction,
    merged: MergedTable,
    always: bool = False,
    their_tombstones: Sequence[Tombstones] = (),
) -> MergeResult:
    """Commit the merged table. `always` does so even if nothing changes, for a second parent.

    `their_tombstones` are those of the other side and then of each base, if they are to be merged.
    """
    head, workspace = transaction.head, transaction.workspace
    columns, rules, rows = merged.side.columns, merged.side.rules, merged.side.rows
    changes = schema_changes(head.columns, columns)
    same_rows = merged.stored.all() and not (merged.counts.removed or merged.reordered)
    ours = tombstones = Tombstones.of(head).carried_to(columns, rules)
    if their_tombstones:
        theirs, *bases = (side.carried_to(columns, rules) for side in their_tombstones)
        tombstones = ours.merged(bases, theirs, workspace)
    if same_rows and not (always or changes or rules != head.rules or tombstones is not ours):
        return nothing_to_commit(transaction, merged.warnings)
    # One side may have set a key that the other's rows never had to keep to.
    refuse_shared_keys(rows, rules.key, lambda row: f"row {row + 1:,} of the result")
    parts = _partitioning(transaction, merged.side)
    failing_rows = LocalFailingRows(rows, lambda row: _place_of(merged, row), workspace)
    verdict = transaction.check_rows(failing_rows, columns, rules)
    places = np.where(merged.stored, merged.head_place, NONE)
    new = NewRows(rows, places, np.full(len(rows), NONE))
    layout = TableLayout.plan(head, columns, parts, rules.sort_columns)

    def write(new_files: NewFiles) -> FileChanges:
        ordered = sort_rows(new, parts, rules.sort_columns, workspace)
        writer = DifferenceWriter(new_files, workspace)
        return writer.write(ordered, transaction.reader, layout, rules.compression)

    result = transaction.describe(
        len(rows), merged.counts, changes, merged.warnings, verdict.validation
    )
    return transaction.commit(
        merge_result(
            transaction, result, rule_changes(head.rules, rules), merged.resolved_conflicts
        ),
        SnapshotContent(
            columns, rules, layout, transaction.reader, write, verdict, tombstones=tombstones
        ),
    )


def checked_layout(side: MergeSide) -> list[PartitionColumn]:
    """Parse a side's partitioning, and refuse a partition or sort column of an unfit type."""
    names, schema = side.rows.names, side.rows.schema
    parts = [PartitionColumn.parse(text, names, names) for text in side.rules.partition_columns]
    for part in parts:
        part.check(schema.field(part.column).type)
    for field in map(schema.field, side.rules.sort_columns):
        if not is_sortable(field.type):
            raise InputError(
                f"The rows are sorted by {quoted(field.name)}, so it cannot hold "
                f"{type_name(field.type)} values.",
                "Change --sort-columns with odvs ingest first.",
            )
    return parts


def _partitioning(transaction: Transaction, side: MergeSide) -> list[PartitionColumn]:
    """Check and return the merged partitioning. Only main or a merge may retype its columns."""
    parts, columns = checked_layout(side), {column.name: column for column in side.columns}
    retyped = any(columns[part.column].field_id is None for part in parts)
    # A branch may follow main to a new type, as it follows it to new partitioning.
    if retyped and transaction.branch != MAIN and transaction.action != "merge":
        raise InputError(
            "The type of a partition column can change on main alone.",
            "Make that change on main, and merge it into the branch.",
        )
    return parts


def _place_of(merged: MergedTable, row: int) -> str:
    """Describe a row of the result for a message, by its key or else by its number."""
    if key := merged.side.rules.key:
        return f"the row with {cells_of(merged.side.rows, key, row)}"
    return f"row {row + 1:,} of the result"
