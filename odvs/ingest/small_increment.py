"""Adding a small delivery to a large head, at a cost that follows the delivery.

Only the head's rows that may equal a delivered one, or share its key, are read. The rules of
`increment` then choose among those, and the rest of the head stays where it is.
"""

from dataclasses import dataclass

import numpy as np

from odvs.columnar.casting import arrange
from odvs.columnar.indices import NONE, Indices
from odvs.columnar.rows import BLOCK_BYTES, Rows
from odvs.columnar.types import widen
from odvs.columnar.workspace import Workspace
from odvs.commit.results import RowCounts
from odvs.ingest.batch import Batch
from odvs.ingest.dedup import keeps_duplicates
from odvs.ingest.job import Job
from odvs.ingest.row_order import append_or_upsert, column_positions
from odvs.storage.metadata.commit_metadata import COMPACT, STATEMENT
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.lookup import RowGroups, rows_like
from odvs.storage.read.row_order import Runs
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.difference import NewRows

# Every delivered row is compared with the bounds of every file. This many pairs cost little.
_CHEAP_PAIRS = 1 << 22


@dataclass(frozen=True)
class SmallIncrement:
    """The version that a small increment makes, described without reading the head's rows."""

    parent: SnapshotReader
    given: Rows
    # The version's rows, by their places among the head's followed by the delivered ones.
    places: Runs
    counts: RowCounts
    workspace: Workspace

    def at(self, places: Indices) -> NewRows:
        """Read the rows at these places, counted among the head's followed by the delivered.

        Only the files of the head that hold one of them are opened.
        """
        order, schema = self.parent.order, self.given.schema
        stored = places < len(order)
        old = Rows.empty(schema)
        if stored.any():
            old = self.parent.rows_at(order.at(places[stored]))
            old = arrange(old, column_positions(old, schema), schema, self.workspace)
        delivered = np.where(stored, NONE, places - len(order))
        rows = Rows.concat(old, self.given)
        return NewRows(
            rows.pick(np.where(stored, np.cumsum(stored) - 1, len(old) + delivered)),
            np.where(stored, places, NONE),
            delivered,
        )

    def find(self, rows: Indices) -> tuple[NewRows, Indices]:
        """Read the version's rows with these numbers, in the form that `Edit.find` returns."""
        return self.at(self.places.at(rows)), np.arange(len(rows))


def can_look_up(job: Job, batch: Batch, parent: SnapshotReader) -> bool:
    """Tell whether an increment can be added by reading only the head's rows that it may match.

    The rest of the head must have no effect on the result, and the lookup must be cheap.
    """
    snapshot, rows = parent.snapshot, batch.rows
    if not job.request.incremental or batch.window or not snapshot.layers:
        return False
    kinds = dict(zip(rows.names, rows.schema.types, strict=True))
    return (
        job.head.schema == snapshot.schema
        and all(
            c.name in kinds and widen(c.type, kinds[c.name]) == c.type for c in snapshot.columns
        )
        and (not batch.rules.key or key_was_checked(snapshot, batch.rules.key))
        and is_cheap_to_look_up(rows, parent)
    )


def is_cheap_to_look_up(rows: Rows, parent: SnapshotReader) -> bool:
    """Tell whether looking for these rows in the head costs less than reading all of it."""
    pairs = len(rows) * len(parent.files)
    return len(rows) * rows.row_bytes <= BLOCK_BYTES and pairs <= max(
        parent.starts[-1], _CHEAP_PAIRS
    )


def add_small_increment(
    job: Job, batch: Batch, parent: SnapshotReader, given: Rows
) -> SmallIncrement:
    """Add a small increment to the head, reading only the stored rows that it may match.

    `given` has the columns of the head in their types, and maybe more.
    """
    schema, count = given.schema, len(parent.order)
    met, met_places = Rows.empty(schema), np.zeros(0, np.int64)
    if batch.rules.key or not keeps_duplicates(job, batch):
        sought = given.select(batch.rules.key or given.names).block(0, len(given))
        met, met_places = rows_like(RowGroups(parent), sought, job.workspace)
        met = arrange(met, column_positions(met, schema), schema, job.workspace)
    given, (chosen, slots, counts) = append_or_upsert(met, given, job, batch)
    chosen = np.append(met_places, count + np.arange(len(given)))[chosen]
    # Each chosen row follows the rows that were not met and stand before its slot.
    others = Runs.of(met_places).missing(count)
    slots = np.append(met_places, count)[slots]
    turns = np.argsort(np.append(others.start, slots), kind="stable")
    runs = others + Runs(chosen, np.ones_like(chosen))
    runs = Runs(runs.start[turns], runs.length[turns])
    return SmallIncrement(parent, given, runs.joined(runs.breaks()), counts, job.workspace)


def key_was_checked(snapshot: Snapshot, key: tuple[str, ...]) -> bool:
    """Tell whether the snapshot is known to have no different rows that share this key.

    That is known if its last commit, compactions aside, had this key, and was a statement or an
    ingest without a window.
    """
    for made in snapshot.ancestry():
        if (
            made.summary is None
            or made.commit_metadata is None
            or made.commit_metadata.rules.key != key
        ):
            return False
        if made.summary.action != COMPACT or made.parent_expired:
            return made.summary.action in (None, STATEMENT) and made.summary.window is None
    return False
