"""Adding an increment to the head's rows: an append without a key, an upsert with one.

The functions take `both`, which is the head's rows followed by the delivered ones, and `old`, the
number of the head's. They choose the new version's rows from `both`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import NONE, Indices, Mask, occurrence
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.commit.results import RowCounts
from odvs.contracts.keys import refuse_key_conflicts
from odvs.engines.local.matching import first_equal, newest, rows_differ
from odvs.storage.metadata.commit_metadata import DatasetConfig


class RowChoice(NamedTuple):
    """The rows that the new version takes from the head and an increment, in their order."""

    rows: Indices
    # For each chosen row, the row of the head in whose place it stands, or `old` for the end.
    slots: Indices
    counts: RowCounts


def append(both: Rows, old: int, keep_duplicates: bool) -> RowChoice:
    """Choose the rows for an increment without a key: the head's, and then the new ones.

    A delivered row that the head has already is left out, unless duplicates are kept.
    """
    keep = np.ones(len(both), bool)
    if not keep_duplicates and 0 < old < len(both):
        keep[old:] = first_equal(both)[old:] >= old
    added, rows = int(keep[old:].sum()), np.flatnonzero(keep)
    return RowChoice(
        rows, np.minimum(rows, old), RowCounts(added, duplicates=len(both) - old - added)
    )


def fill_absent_cells(
    both: Rows,
    old: int,
    lacking: Sequence[tuple[list[str], Mask]],
    rules: DatasetConfig,
    place_of: Callable[[int], str],
    workspace: Workspace,
    in_order: bool = False,
) -> Rows:
    """Return the delivered rows, with the cells that they lack taken from the same key's last row.

    Only rows that have those cells count. `lacking` has groups of columns, each with the delivered
    rows that lack them. With `in_order`, as in a change feed, earlier delivered rows count too.
    """
    keys, own = first_equal(both.select(rules.key)), np.arange(old, len(both))
    met = np.flatnonzero(np.isin(keys[:old], keys[old:]))
    wins = np.ones(len(own), bool)
    if rules.newest_by:
        wins = newest(both.pick(own), keys[own], rules.newest_by)
    filled = []
    for names, lacks in lacking:
        cells, donor_of = both.select(names), np.full(len(both), NONE)
        if rules.newest_by:
            donors = np.append(met, own[~lacks])
            donors = donors[newest(both.pick(donors), keys[donors], rules.newest_by)]
        else:
            # If the key was declared only now, different rows of the head can share it.
            donors, later = met, met[keys[met] != met]
            rivals = later[rows_differ(cells.pick(later), cells.pick(keys[later]))]
            refuse_key_conflicts(both, rules.key, keys, rivals, place_of)
        donor_of[keys[donors]] = donors
        if in_order and not rules.newest_by:
            np.maximum.at(donor_of, keys[own[~lacks]], own[~lacks])
        donor = donor_of[keys[own]]
        filled.append(cells.pick(np.where(lacks & wins & (donor != NONE), donor, own)))

    def complete(block: pa.RecordBatch, start: int) -> pa.RecordBatch:
        cells = dict(zip(block.schema.names, block.columns, strict=True))
        for rows in filled:
            cells.update(
                zip(rows.names, rows.block(start, start + len(block)).columns, strict=True)
            )
        return pa.RecordBatch.from_arrays(list(cells.values()), schema=block.schema)

    return Rows.stage(both.schema, both.pick(own).map_blocks(complete), workspace)


def upsert(both: Rows, old: int, rules: DatasetConfig, place_of: Callable[[int], str]) -> RowChoice:
    """Choose the rows for an increment with a key: updates replace rows, and new keys are added.

    An updated row keeps its place, and new keys go at the end.
    """
    keys = first_equal(both.select(rules.key))
    if rules.newest_by:
        wins = newest(both, keys, rules.newest_by)
    else:
        wins = _delivered_wins(both, old, keys, rules.key, place_of)
    copies_in_head = np.bincount(keys[:old][wins[:old]], minlength=len(both))
    winners = old + np.flatnonzero(wins[old:])
    copy = occurrence(keys[winners])
    is_new = copy >= copies_in_head[keys[winners]]
    updates = is_new & (copy == 0) & (keys[winners] < old)
    slots = np.where(wins[:old], np.arange(old), NONE)
    slots[keys[winners[updates]]] = winners[updates]
    filled, added = np.flatnonzero(slots != NONE), winners[is_new & ~updates]
    counts = RowCounts(
        added=len(added),
        removed=old - len(filled),
        changed=int(updates.sum()),
        duplicates=int((~is_new).sum()),
        stale=len(both) - old - len(winners),
    )
    return RowChoice(
        np.append(slots[filled], added), np.append(filled, np.full_like(added, old)), counts
    )


def _delivered_wins(
    both: Rows, old: int, keys: Indices, key: Sequence[str], place_of: Callable[[int], str]
) -> Mask:
    """Mark the rows that stay when each delivered row replaces the head's rows of its key.

    A row of the head that equals the delivered one is marked too.
    """
    winner_of = np.arange(len(both))
    winner_of[keys[old:]] = np.arange(old, len(both))
    winner = winner_of[keys[:old]]
    challenged = np.flatnonzero(winner != np.arange(old))
    losers = challenged[rows_differ(both.pick(challenged), both.pick(winner[challenged]))]
    # If the key was declared only now, different rows of the head can share it.
    rivals = losers[winner[losers] < old]
    refuse_key_conflicts(both, key, keys, rivals, place_of)
    wins = np.ones(len(both), bool)
    wins[losers] = False
    return wins


def place_in_head(row: int, numbered: bool = True) -> str:
    """Name a row of the head for a message, by its number if `numbered`.

    Spark's tasks hold rows from all over the head, and do not know their numbers.
    """
    return f"row {row + 1:,} of the head" if numbered else "a row of the head"
