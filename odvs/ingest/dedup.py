"""Step 3 of ingest: drop duplicate rows within the delivery, and allow one row for each key."""

from dataclasses import dataclass, replace

import numpy as np

from odvs.columnar.indices import Indices, Mask
from odvs.contracts.keys import refuse_key_conflicts
from odvs.engines.local.matching import first_equal, newest
from odvs.ingest.batch import Batch
from odvs.ingest.column_types.collisions import (
    SpellingCollision,
    as_text,
    find_collisions,
    find_padded_keys,
    reported_as_text,
    resolve_collisions,
)
from odvs.ingest.deletes import net_changes
from odvs.ingest.job import Job


@dataclass(frozen=True)
class Repeats:
    """The rows of a batch that equal an earlier row, in all columns or in the key."""

    # The rows that repeat another, and for each the first that it equals.
    rows: Indices
    firsts: Indices
    # With a key: for each row the first with its key, and the rows that share theirs.
    keys: Indices
    sharing: Indices

    def collisions(self, batch: Batch) -> list[SpellingCollision]:
        """Find the values that are equal once typed, but were spelled differently in the source."""
        later = self.sharing[self.keys[self.sharing] != self.sharing]
        return [
            *find_collisions(batch, later, self.keys[later], batch.rules.key),
            *find_collisions(batch, self.rows, self.firsts, batch.rows.names),
            *find_padded_keys(batch),
        ]


def dedup(job: Job, batch: Batch) -> Batch:
    """Drop the batch's duplicate and stale rows on the local engine.

    A column goes back to text if typing it made different rows or keys equal.
    """
    with job.step():
        return without_repeats(job, *without_collisions(job, batch))


def without_collisions(job: Job, batch: Batch) -> tuple[Batch, Repeats]:
    """Put back to text the columns whose typing made different rows equal, and find the repeats."""
    repeats = find_repeats(job, batch)
    if warnings := resolve_collisions(job, batch, repeats.collisions(batch)):
        rows, words = as_text(batch, warnings)
        batch = reported_as_text(job, replace(batch, rows=rows), warnings, words)
        repeats = find_repeats(job, batch)
    return batch, repeats


def needs_dedup(job: Job, batch: Batch) -> bool:
    """Tell whether the dedup step has to search the batch for equal rows.

    Even duplicates that are kept must have been equal in the source, before they were typed.
    """
    return bool(batch.rules.key) or batch.texts is not None or not keeps_duplicates(job, batch)


def find_repeats(job: Job, batch: Batch) -> Repeats:
    """Find the rows that equal an earlier row of the batch, and those that share a key."""
    rows, none = batch.rows, np.zeros(0, np.int64)
    if not needs_dedup(job, batch):
        return Repeats(none, none, none, none)
    job.workspace.make_room_for(len(rows))
    if not batch.rules.key:
        firsts = first_equal(rows)
        repeats = np.flatnonzero(firsts != np.arange(len(rows)))
        return Repeats(repeats, firsts[repeats], none, none)
    # Equal rows have equal keys, so only rows that share a key need a closer look.
    keys = first_equal(rows.select(batch.rules.key))
    shared = keys != np.arange(len(rows))
    shared[keys[shared]] = True
    sharing = np.flatnonzero(shared)
    firsts = sharing[first_equal(rows.pick(sharing))]
    return Repeats(sharing[firsts != sharing], firsts[firsts != sharing], keys, sharing)


def without_repeats(job: Job, batch: Batch, repeats: Repeats) -> Batch:
    """Drop the duplicates and the stale rows, or refuse different rows that share a key."""
    rules, rows, request = batch.rules, batch.rows, job.request
    keys, sharing = repeats.keys, repeats.sharing
    if batch.deletes is not None:
        return _without_superseded(batch, batch.deletes, repeats)
    # A frame is stored as given, unless the caller asks for rows to be chosen.
    as_given = job.frame is not None and not (request.incremental or request.newest_by)
    repeat, stale = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    repeat[repeats.rows] = True
    if rules.key and rules.newest_by and not as_given:
        stale[sharing] = ~newest(rows.pick(sharing), keys[sharing], rules.newest_by)
    elif rules.key:
        rivals = sharing[~repeat[sharing] & (keys[sharing] != sharing)]
        refuse_key_conflicts(rows, rules.key, keys, rivals, batch.place_of, batch.source_rows)
    if keeps_duplicates(job, batch):
        repeat[:] = False
    if request.incremental and batch.has_uneven_columns:
        # An older row may have the cells that the newest lacks, so `upsert` drops it later.
        stale[:] = False
    stale &= ~repeat
    kept = replace(batch, texts=None).keep_rows(np.flatnonzero(~(repeat | stale)))
    return kept.with_report(duplicates=int(repeat.sum()), stale_rows=int(stale.sum()))


def _without_superseded(batch: Batch, deletes: Mask, repeats: Repeats) -> Batch:
    """Reduce a change feed to the change that counts for each key.

    Equal rows are not dropped first, since an insert, a delete and the same insert leave a row.
    """
    kept = net_changes(batch, deletes, repeats.keys)
    firsts = np.arange(len(deletes))
    firsts[repeats.rows] = repeats.firsts
    duplicates = len(firsts) - len(np.unique(2 * firsts + deletes))
    # An older row that stays for its cells may equal another.
    duplicates = min(duplicates, len(firsts) - len(kept))
    stale = len(firsts) - len(kept) - duplicates
    batch = replace(batch, texts=None).keep_rows(kept)
    return batch.with_report(duplicates=duplicates, stale_rows=stale)


def keeps_duplicates(job: Job, batch: Batch) -> bool:
    """Tell whether equal rows are all kept, as in a frame or with `keep_duplicates`."""
    return job.frame is not None or batch.rules.keep_duplicates
