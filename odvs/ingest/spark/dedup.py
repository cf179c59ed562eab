"""Step 3 of ingest on Spark: rows of one key, or else equal rows, meet in one task."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.workspace import Workspace
from odvs.engines.spark.blocks import ORDER, Block, TaggedRows, gather_blocks
from odvs.engines.spark.cluster import PersistedBlocks, by_values
from odvs.ingest import dedup as local
from odvs.ingest.batch import Batch
from odvs.ingest.column_types.collisions import (
    SpellingCollision,
    as_text,
    reported_as_text,
    resolve_collisions,
)
from odvs.ingest.job import Job
from odvs.ingest.spark.batch import SparkBatch, raise_refusals, yielding_refusals


def dedup(job: Job, batch: SparkBatch) -> Batch:
    """Drop the batch's duplicate and stale rows on Spark.

    A column goes back to text if typing it made different rows or keys equal.
    """
    if not local.needs_dedup(job, batch):
        return batch
    with job.step():
        kept = _deduped(job, batch, ())
        collisions = [note for note in kept.notes if isinstance(note, SpellingCollision)]
        # A column that stays text in one task does so in all.
        if warnings := resolve_collisions(job, batch, collisions):
            kept = _deduped(job, batch, list(warnings))
        duplicates, stale, words = zip(*raise_refusals(kept.notes), strict=True)
    stored, schema = (
        pa.schema(field.with_type(pa.string()) if field.name in warnings else field for field in of)
        for of in (batch.stored, batch.rows.schema)
    )
    done = reported_as_text(
        job, batch.holding(kept, stored, schema), warnings, sum(words, Counter())
    )
    return done.with_report(duplicates=sum(duplicates), stale_rows=sum(stale))


def _deduped(job: Job, batch: SparkBatch, text_columns: Collection[str]) -> PersistedBlocks:
    """Shuffle the rows by key and drop the repeats in each task, with `text_columns` as text.

    Each task leaves its rows and their counts, or else the collisions that it found.
    """
    source, stored = batch.with_texts or batch.kept, batch.stored
    cluster, width = source.cluster, len(stored)
    attach_job, attach, block_bytes = job.detached(), batch.detached(), cluster.block_bytes
    carried = pa.schema([*stored, *(() if batch.texts is None else batch.texts.schema)])
    by = [stored.names.index(name) for name in batch.rules.key or stored.names]

    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
        (both,) = gather_blocks(blocks, {None: carried}, workspace)
        job, some = (
            attach_job(workspace),
            attach(TaggedRows(both.rows.select(range(width)), both.tags)),
        )
        if len(carried) > width:
            some = replace(some, texts=both.rows.select(range(width, len(carried))))
        words = Counter[str]()
        if text_columns:
            rows, words = as_text(some, text_columns)
            some = replace(some, rows=rows, texts=None)
        repeats = local.find_repeats(job, some)
        if collisions := repeats.collisions(some):
            yield from collisions
            return
        done = local.without_repeats(job, some, repeats)
        yield done.report.duplicates, done.report.stale_rows, words
        left = np.searchsorted(both.tags[ORDER], done.source_rows)
        yield from (
            TaggedRows(some.rows.select(range(width)), both.tags).pick(left).blocks(block_bytes)
        )

    tasks = cluster.tasks_for(source.size)
    route = by_values(tasks, lambda cells: cells.select(by).columns)
    return cluster.keep(cluster.exchange(tasks, (source.blocks(), route)), yielding_refusals(run))
