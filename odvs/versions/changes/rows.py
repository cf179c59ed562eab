"""Finding the changed rows of each step of a feed, and putting them in an order that applies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import Indices
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import ComputedPiece, Workspace
from odvs.engines.local.comparison import compare
from odvs.engines.local.matching import rows_differ
from odvs.ingest.change_feed import CHANGE_TYPE, COMMIT_ID
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.versions.changes.columns import FeedColumns
from odvs.versions.changes.steps import Step


@dataclass(frozen=True)
class StepRows:
    """The rows that one step adds to a feed, with the counts of what it did to the table.

    The deletes come first, then each update's two rows, and then the inserts. So a key is free
    before it is used again.
    """

    rows: Rows
    deleted: int
    updated: int
    inserted: int

    def splits_update(self, place: int) -> bool:
        """Tell whether the row at this place is the second of an update's two."""
        return place in range(self.deleted + 1, self.deleted + 2 * self.updated, 2)


def changed_rows(
    steps: Sequence[Step], columns: FeedColumns, workspace: Workspace
) -> Iterator[StepRows]:
    """Compare the snapshots of one step after another, without the stored rows that both have."""
    names, last = columns.schema.names, None
    for step in steps:
        second = SnapshotReader(step.after, workspace)
        if step.before is None:
            old, new = Rows.empty(columns.schema), columns.read(second, second.addresses, names)
        else:
            known = last if last and last.snapshot is step.before else None
            first = known or SnapshotReader(step.before, workspace)
            olds, news = _unshared(first, second, columns)
            old, new = columns.read(first, olds, names), columns.read(second, news, names)
        key = columns.key if columns.has_key(step.after) else ()
        yield _in_order(old, new, key, step.commit, workspace)
        last = second


def _unshared(
    first: SnapshotReader, second: SnapshotReader, columns: FeedColumns
) -> tuple[Indices, Indices]:
    """Find on each side the addresses of the rows that the other may not have.

    A row that both store in one place is among them only if a redefined column tells it apart.
    """
    olds, news = first.missing_from(second), second.missing_from(first)
    if not (names := columns.redefined(first.snapshot, second.snapshot)):
        return olds, news
    shared = second.addresses[~np.isin(second.addresses, news)]
    start_of = dict(zip(first.sizes, first.starts.tolist(), strict=False))
    shifts = np.array([start_of.get(name, 0) for name in second.sizes], np.int64)
    there = shared + (shifts - second.starts[:-1])[second.file_of(shared)]
    differ = rows_differ(columns.read(first, there, names), columns.read(second, shared, names))
    return np.append(there[differ], olds), np.append(shared[differ], news)


def _in_order(
    old: Rows, new: Rows, key: Sequence[str], commit: int, workspace: Workspace
) -> StepRows:
    """Pair two tables' rows, and arrange those that differ as rows of a feed."""
    found = compare(old, new, key, workspace)
    deleted, updated, inserted = found.removed, np.flatnonzero(found.changed), found.added
    parts = {
        "DELETE": old.pick(deleted),
        "UPDATE_BEFORE": old.pick(found.partner[updated]),
        "UPDATE_AFTER": new.pick(updated),
        "INSERT": new.pick(inserted),
    }
    rows = Rows.concat(*(_marked(part, kind, commit) for kind, part in parts.items()))
    order, updates = np.arange(len(rows)), slice(len(deleted), len(deleted) + 2 * len(updated))
    order[updates] = order[updates].reshape(2, -1).T.ravel()
    return StepRows(rows.pick(order), len(deleted), len(updated), len(inserted))


def _marked(rows: Rows, kind: str, commit: int) -> Rows:
    """Add the columns that give every row this type of change and this commit."""
    values = pa.scalar(kind, CHANGE_TYPE.type), pa.scalar(commit, COMMIT_ID.type)
    added = [[ComputedPiece(partial(pa.repeat, v, size)) for size in rows.sizes] for v in values]
    return rows.with_columns([*rows.schema, CHANGE_TYPE, COMMIT_ID], [*rows.columns, *added])
