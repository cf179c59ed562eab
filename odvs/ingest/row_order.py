"""Which rows a version has, in which order, and which of them the head stores already."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import LossyCastError, arrange, retype
from odvs.columnar.indices import NONE, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.sorting import column_ranks, combined_ranks, sort_order
from odvs.columnar.workspace import Workspace
from odvs.commit.results import RowCounts
from odvs.engines.local.comparison import compare
from odvs.engines.local.matching import first_equal
from odvs.errors import RejectedError
from odvs.ingest.batch import Batch
from odvs.ingest.dedup import keeps_duplicates
from odvs.ingest.deletes import last_of_each, match_deletes
from odvs.ingest.increment import RowChoice, append, fill_absent_cells, place_in_head, upsert
from odvs.ingest.job import Job
from odvs.ingest.window_rules import refuse_keys_elsewhere, splice
from odvs.storage.metadata.partitioning import PartitionColumn, partition_values
from odvs.storage.write.difference import NewRows


def replace_rows(
    old: Rows, given: Rows, by: Sequence[PartitionColumn], job: Job, batch: Batch
) -> tuple[NewRows, RowCounts]:
    """Make the version in which the delivered rows `given` replace all of the rows `old`.

    Each row is paired with a stored row that can stand for it, and the changes are counted.
    """
    unknown = np.full(len(given), NONE)
    new = sort_rows(
        NewRows(given, unknown, np.arange(len(given))), by, batch.rules.sort_columns, job.workspace
    )
    rows, key = new.rows, batch.rules.key
    shared = [name for name in rows.names if name in old.names]
    key = key if set(key) <= set(shared) else ()
    found = compare(old.select(shared), rows.select(shared), key, job.workspace)
    stays = ~found.changed
    # A stored row reads as null in a column that its file lacks.
    for name in set(rows.names) - set(shared) if len(old) else ():
        stays &= concat_masks(to_mask(values.is_null()) for values in rows.arrays(name))
    counts = RowCounts(len(found.added), len(found.removed), int(found.changed.sum()))
    return replace(new, parent_place=np.where(stays, found.partner, NONE)), counts


def combine_with_head(
    old: Rows, given: Rows, by: Sequence[PartitionColumn], job: Job, batch: Batch
) -> tuple[NewRows, RowCounts]:
    """Make the version in which delivered rows join the head's, as an increment or a window.

    `old` is the head's rows, and `given` the delivered ones. A window replaces the head's rows
    within it, unless the ingest is also incremental.
    """
    try:
        old = arrange(old, column_positions(old, given.schema), given.schema, job.workspace, retype)
    except LossyCastError as error:
        raise RejectedError(
            f"The rows of the head do not fit the source's types: {error}.",
            "Convert the source, or commit the whole new state without --incremental.",
        ) from error
    if batch.window is None:
        return _with_added(old, given, job, batch)
    inside, after = batch.window.locate(old)
    refuse_keys_elsewhere(old.pick(np.flatnonzero(~inside)), given, batch, batch.window)
    if job.request.incremental:
        return _with_added(old, given, job, batch)
    replaced = np.flatnonzero(inside)
    new, counts = replace_rows(old.pick(replaced), given, by, job, batch)
    order, kept = splice(inside, after, len(given)), np.arange(len(old))
    places = np.concatenate([kept, np.append(replaced, NONE)[new.parent_place]])
    delivered = np.concatenate([np.full(len(old), NONE), new.delivered])
    return NewRows(Rows.concat(old, new.rows).pick(order), places[order], delivered[order]), counts


def append_or_upsert(old: Rows, given: Rows, job: Job, batch: Batch) -> tuple[Rows, RowChoice]:
    """Append or upsert the delivered rows `given` to the head's rows `old`.

    Returns the delivered rows as they would be stored, and the choice among the head's and those.
    """
    both, rules = Rows.concat(old, given), batch.rules
    if not rules.key:
        return given, append(both, len(old), keeps_duplicates(job, batch))
    place_of = partial(place_in_head, numbered=job.engine == "local")
    # A row must not borrow the time by which it is compared with the stored one.
    lacking = [
        (others, rows)
        for names, rows in batch.absent_column_groups()
        if (others := [name for name in names if name != rules.newest_by])
    ]
    if lacking and len(given):
        if batch.outdated is not None:
            # The cells of a row that has been deleted since must not come back in a newer one.
            lacking = [(names, rows | batch.outdated) for names, rows in lacking]
        in_order = batch.deletes is not None
        given = fill_absent_cells(both, len(old), lacking, rules, place_of, job.workspace, in_order)
        both = Rows.concat(old, given)
    if batch.deletes is None and batch.outdated is None:
        return given, upsert(both, len(old), rules, place_of)
    return given, _upsert_and_delete(old, given, batch, place_of)


def _upsert_and_delete(
    old: Rows, given: Rows, batch: Batch, place_of: Callable[[int], str]
) -> RowChoice:
    """Remove the rows that a feed deletes, and upsert its other rows unless they are outdated.

    A delete that finds no row counts as a duplicate, and one that finds a newer row as stale.
    """
    rules, nothing = batch.rules, np.zeros(len(given), bool)
    deletes = nothing if batch.deletes is None else batch.deletes
    live = ~(deletes | (nothing if batch.outdated is None else batch.outdated))
    if batch.has_uneven_columns and not rules.newest_by:
        live &= last_of_each(first_equal(given.select(rules.key)))
    gone, absent, late = match_deletes(old, given.pick(np.flatnonzero(deletes)), rules)
    staying, among = np.flatnonzero(~gone), np.flatnonzero(np.append(~gone, live))
    rows, slots, counts = upsert(
        Rows.concat(old, given).pick(among), len(staying), rules, lambda at: place_of(among[at])
    )
    counts = replace(
        counts,
        removed=counts.removed + int(gone.sum()),
        duplicates=counts.duplicates + absent,
        stale=counts.stale + late + int((~live & ~deletes).sum()),
    )
    return RowChoice(among[rows], np.append(staying, len(old))[slots], counts)


def _with_added(old: Rows, given: Rows, job: Job, batch: Batch) -> tuple[NewRows, RowCounts]:
    """Make the version's rows from the head's and an increment, and count the changes."""
    given, (chosen, _, counts) = append_or_upsert(old, given, job, batch)
    from_head = chosen < len(old)
    places = np.where(from_head, chosen, NONE), np.where(from_head, NONE, chosen - len(old))
    return NewRows(Rows.concat(old, given).pick(chosen), *places), counts


def sort_rows(
    new: NewRows, by: Sequence[PartitionColumn], sort_by: Sequence[str], workspace: Workspace
) -> NewRows:
    """Sort a version's rows by partition, then by the sort columns. Ties keep their order."""
    if not by and not sort_by:
        return new
    count = len(new.rows)
    values = partition_values(new.rows, by, workspace) if by else None
    partition = combined_ranks(() if values is None else column_ranks(values, values.names), count)
    order = sort_order([partition, *column_ranks(new.rows, sort_by)], count)
    return NewRows(
        new.rows.pick(order),
        new.parent_place[order],
        new.delivered[order],
        partition[order],
        None if values is None else values.pick(order),
    )


def column_positions(rows: Rows, schema: pa.Schema) -> list[int | None]:
    """Find the position in `rows` of each column of the schema, or None if it is not there."""
    places = {name: at for at, name in enumerate(rows.names)}
    return [places.get(name) for name in schema.names]
