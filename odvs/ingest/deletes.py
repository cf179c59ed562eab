"""Applying a change feed: which change of each key counts, and what its deletes remove.

Without a newest-by column, the last change of a key counts. With one, the latest does, and among
equally late ones the last in their file. Between files and deliveries a delete wins a tie, so
their order never matters.
"""

from dataclasses import replace

import numpy as np

from odvs.columnar.casting import arrange
from odvs.columnar.indices import Indices, Mask, starts_of, stretch_of
from odvs.columnar.rows import Rows
from odvs.commit.tombstones import Tombstones
from odvs.engines.local.matching import first_equal, newest, time_ranks
from odvs.errors import InputError, RejectedError
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.names import counted, quoted
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.schemas import Column, arrow_schema


def net_changes(batch: Batch, deletes: Mask, keys: Indices) -> Indices:
    """Find the rows of a feed that no later change supersedes, by their keys' first appearance.

    `keys` has each row's first row with that key. A key is left with one delete, or with rows. It
    has several only if files lack columns, when an earlier one may have cells that the last lacks.
    """
    rules, order = batch.rules, np.arange(len(keys))
    _refuse_unfit_rules(rules)
    live = np.ones(len(keys), bool)
    if rules.newest_by:
        times = time_ranks(batch.rows.column(rules.newest_by))
        _refuse_timeless(batch, deletes & (times == 0) & last_of_each(keys), rules.newest_by)
        files = stretch_of(starts_of([f.rows for f in batch.report.sources]), batch.source_rows)
        live = last_of_each(np.unique(np.c_[keys, times, files], axis=0, return_inverse=True)[1])
        order = 2 * times + deletes
    last_delete = _greatest(keys, order, live & deletes)
    rows = live & ~deletes & (order > last_delete)
    final = live & deletes & (order == last_delete) & (_greatest(keys, order, rows) < 0)
    if rules.newest_by and not batch.has_uneven_columns:
        rows[rows] = newest(batch.rows.pick(np.flatnonzero(rows)), keys[rows], rules.newest_by)
    for several in [final] if batch.has_uneven_columns else [final, rows]:
        several[several] = last_of_each(keys[several])
    chosen = np.flatnonzero(rows | final)
    return chosen[np.argsort(keys[chosen], kind="stable")]


def check_tombstones(job: Job, batch: Batch, columns: list[Column]) -> tuple[Batch, Tombstones]:
    """Mark an increment's rows that a stored delete outdates, and add its own deletes to those.

    Returns the batch with `outdated` set, and the tombstones of a version with these `columns`.
    """
    tombstones = Tombstones.of(job.head).carried_to(columns, batch.rules)
    deletes = np.zeros(len(batch.rows), bool) if batch.deletes is None else batch.deletes
    if not (job.request.incremental and tombstones.columns and (tombstones or deletes.any())):
        return batch, tombstones
    schema = arrow_schema(tombstones.columns)
    places = [batch.rows.names.index(name) for name in schema.names]
    given, (*key, time) = arrange(batch.rows, places, schema, job.workspace), schema.names
    both = Rows.concat(given, tombstones.read(job.workspace, given.column(time)))
    keys, times = first_equal(both.select(key)), time_ranks(both.column(time))
    known = (times <= _greatest(keys, times, np.arange(len(both)) >= len(given)))[: len(given)]
    fresh = given.pick(np.flatnonzero(deletes & ~known))
    return replace(batch, outdated=known & ~deletes), tombstones.plus(fresh)


def match_deletes(old: Rows, deletes: Rows, rules: DatasetConfig) -> tuple[Mask, int, int]:
    """Mark the rows of `old` that the deletes remove. Each delete has a key of its own.

    Also count the deletes that find no row, and those that find only a newer one.
    """
    both, count = Rows.concat(deletes, old), len(deletes)
    keys = first_equal(both.select(rules.key))[count:]
    found = np.flatnonzero(keys < count)
    going = found
    if rules.newest_by:
        compared = both.pick(np.append(np.arange(count), count + found))
        times = time_ranks(compared.column(rules.newest_by))
        going = found[times[count:] <= times[keys[found]]]
    gone = np.zeros(len(old), bool)
    gone[going] = True
    met, used = len(np.unique(keys[found])), len(np.unique(keys[going]))
    return gone, count - met, met - used


def last_of_each(groups: Indices) -> Mask:
    """Mark the last row of each group."""
    groups, last = groups.ravel(), np.zeros(len(groups), bool)
    last[len(groups) - 1 - np.unique(groups[::-1], return_index=True)[1]] = True
    return last


def _greatest(keys: Indices, values: Indices, among: Mask) -> Indices:
    """Find, for each row, the greatest value among the marked rows with its key, or else -1."""
    best = np.full(len(keys), -1)
    np.maximum.at(best, keys[among], values[among])
    return best[keys]


def _refuse_unfit_rules(rules: DatasetConfig) -> None:
    """Refuse a feed that has no key to delete by, or whose time is part of its key."""
    if not rules.key:
        raise InputError("--delete-when finds the rows to delete by their key.", "Pass --key too.")
    if rules.newest_by in rules.key:
        raise InputError(
            f"Column {quoted(rules.newest_by)} is part of the key, so it cannot tell which of a "
            "key's changes is the newest.",
            'Take it out of --key, or pass --newest-by "".',
        )


def _refuse_timeless(batch: Batch, timeless: Mask, column: str) -> None:
    """Refuse deletes without a time, which would count as older than the rows they are for."""
    if timeless.any():
        raise RejectedError(
            f"The source has {counted(int(timeless.sum()), 'delete')} with no value in "
            f"{quoted(column)}, the first on {batch.place_of(int(timeless.argmax()))}. "
            "--newest-by cannot tell which rows are older.",
            'Give each delete its time, or apply the changes in order with --newest-by "".',
        )
