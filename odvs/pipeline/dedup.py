"""Step 3: drop repeats within the delivery, and hold each key to one row."""

from collections.abc import Callable, Sequence

import numpy as np

from odvs.columnar.indices import Indices
from odvs.columnar.preview import cells_of
from odvs.columnar.rows import Rows
from odvs.engines.local.grouping import first_equal
from odvs.engines.local.newest import newest
from odvs.pipeline.batch import Batch
from odvs.pipeline.job import Job
from odvs.pipeline.offences import SHOWN, Offences


def dedup(job: Job, batch: Batch) -> Batch:
    rules, rows, request = batch.rules, batch.rows, job.request
    is_frame = job.frame is not None
    keep_duplicates = is_frame or rules.keep_duplicates
    # A frame is stored as given, unless the caller asks for rows to be chosen.
    as_given = is_frame and not (request.incremental or request.newest_by)
    repeat, stale = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    with job.step():
        job.workspace.make_room_for(len(rows))
        if rules.key:
            # Equal rows have equal keys, so only rows that share a key need a closer look.
            keys = first_equal(rows.select(rules.key))
            shared = keys != np.arange(len(rows))
            shared[keys[shared]] = True
            sharing = np.flatnonzero(shared)
            firsts = sharing[first_equal(rows.pick(sharing))]
            repeat[sharing] = firsts != sharing
            if rules.newest_by and not as_given:
                stale[sharing] = ~newest(rows.pick(sharing), keys[sharing], rules.newest_by)
            else:
                rivals = sharing[(firsts == sharing) & (keys[sharing] != sharing)]
                refuse_key_conflicts(
                    rows, rules.key, keys, rivals, batch.place_of, batch.source_rows
                )
        elif not keep_duplicates:
            repeat = first_equal(rows) != np.arange(len(rows))
    if keep_duplicates:
        repeat[:] = False
    if request.incremental and batch.uneven:
        # An older row may have the cells that the newest lacks, so `upsert` drops it later.
        stale[:] = False
    stale &= ~repeat
    kept = batch.keeping(np.flatnonzero(~(repeat | stale)))
    return kept.reporting(duplicates=int(repeat.sum()), stale_rows=int(stale.sum()))


def refuse_key_conflicts(
    rows: Rows,
    key: Sequence[str],
    keys: Indices,
    rivals: Indices,
    place_of: Callable[[int], str],
    order: Indices | None = None,
) -> None:
    """`rivals` are the rows that differ from the first row with their key."""
    if not len(rivals):
        return
    _, firsts = np.unique(keys[rivals], return_index=True)
    examples = [
        (
            int(keys[row] if order is None else order[keys[row]]),
            f"{cells_of(rows, key, row)}: {place_of(keys[row])} and {place_of(row)}",
        )
        for row in rivals[firsts[:SHOWN]].tolist()
    ]
    remedy = (
        "Correct the rows, add a column to --key, or pass --newest-by COLUMN to keep the newest."
    )
    raise Offences("Different rows share", "key", "", len(firsts), examples, remedy).error()
