"""The comparison with the head on Spark: rows that could stand for each other meet in one task."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import LossyCastError, arrange, cast_field, conform, retype
from odvs.columnar.indices import NONE, Indices, stretch_of, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.commit.results import RowCounts
from odvs.engines.spark.blocks import ORDER, Block, TaggedRows, gather_blocks
from odvs.engines.spark.cluster import PersistedBlocks, Route, by_values
from odvs.engines.spark.scan import Scan, scan_shares
from odvs.ingest.candidate import compare_with_head, outline_of
from odvs.ingest.job import Job
from odvs.ingest.outline import Candidate, Outline
from odvs.ingest.row_order import column_positions
from odvs.ingest.slices import Scope
from odvs.ingest.spark.batch import LINE, SparkBatch, raise_refusals, rows_of, yielding_refusals
from odvs.ingest.spark.type_samples import (
    cast_error_rows,
    claimed_types,
    common_forms,
    null_rows,
    type_samples_of,
    typing_rows,
    wider_types,
)
from odvs.ingest.window_rules import with_later_columns
from odvs.schema.renames import chosen_renames, judge_renames, pairing_columns, possible_renames
from odvs.storage.metadata.schemas import arrow_schema
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.read.splits import splits_of

# The kinds of block: rows of the head, rows of the version, and addresses of rows that go.
_OLD, VERSION, DEAD = "old", "version", "dead"
# Where the head stores a row of the version, or NONE.
ADDRESS = "address"


@dataclass(frozen=True)
class SparkCandidate(Candidate):
    """A candidate version whose rows are on Spark's executors.

    A row's `ORDER` tag is its address if it comes from the head, and else follows all addresses.
    """

    kept: PersistedBlocks
    # The order of the first delivered row, which is one past the head's last address.
    first_delivered: int
    # For each of the parent's files, how many of its rows stay and how many go.
    staying: Indices
    going: Indices


@dataclass(frozen=True)
class _TaskCounts:
    """The counts from one task's comparison.

    `staying` and `going` are file numbers, each with a count of rows.
    """

    counts: RowCounts
    rows: int
    parent_rows: int
    staying: tuple[Indices, Indices]
    going: tuple[Indices, Indices]


def candidate(job: Job, batch: SparkBatch) -> SparkCandidate:
    """Work out on Spark the version that the batch would make, and compare it with the head."""
    head, cluster = job.head, batch.kept.cluster
    parent = SnapshotReader(head.snapshot, job.workspace) if head.snapshot else None
    starts = parent.starts if parent else np.zeros(1, np.int64)
    stored = scan_shares(cluster, head, splits_of(parent) if parent else [], _OLD)
    old, given = _type_samples(job, batch, stored)
    # The absent columns go into the batch itself, not only its sample, so that its tasks add them.
    later = with_later_columns(batch, old, head.columns, job.request.allow_breaking)
    assert isinstance(later, SparkBatch)
    batch, schema = later, later.rows.schema
    given = arrange(given, column_positions(given, schema), schema, job.workspace)
    renames = {} if job.request.partial else _renames(job, batch, stored, old, given)
    outline = outline_of(job, replace(batch, rows=given), old, renames)
    tasks = cluster.tasks_for(stored.size + batch.kept.size)
    routes = _routes(job, batch, outline, old, given, tasks)
    met = cluster.exchange(tasks, (stored.blocks, routes[0]), (batch.kept.blocks(), routes[1]))
    kept = cluster.keep(met, yielding_refusals(_comparing(job, batch, outline, starts)))
    shares: list[_TaskCounts] = raise_refusals(kept.notes)
    staying, going = np.zeros((2, len(starts) - 1), np.int64)
    for share in shares:
        np.add.at(staying, *share.staying)
        np.add.at(going, *share.going)
    rows, parent_rows = sum(s.rows for s in shares), sum(s.parent_rows for s in shares)
    return SparkCandidate(
        **vars(outline),
        parent=parent,
        counts=RowCounts(*map(sum, zip(*(astuple(share.counts) for share in shares), strict=True))),
        rows=rows,
        parent_rows=parent_rows,
        same_rows=rows == parent_rows == staying.sum(),
        kept=kept,
        first_delivered=int(starts[-1]),
        staying=staying,
        going=going,
    )


def _comparing(job: Job, batch: SparkBatch, outline: Outline, starts: Indices) -> Any:
    """Make the Spark task that compares its share of the delivered rows with the head's.

    It yields its counts, the addresses of the rows that go, and the version's rows.
    """
    # Rows are put in order when they are written.
    unsorted = replace(batch, rules=batch.rules.model_copy(update={"sort_columns": ()}))
    attach_job, attach, outline = (
        job.detached(),
        unsorted.detached(),
        replace(outline, partition_by=[]),
    )
    schemas = {_OLD: arrow_schema(job.head.columns), None: batch.stored}
    block_bytes = batch.kept.cluster.block_bytes

    def by_file(addresses: Indices) -> Any:
        return np.unique(stretch_of(starts, addresses), return_counts=True)

    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
        old, given = gather_blocks(blocks, schemas, workspace)
        new, counts = compare_with_head(attach_job(workspace), attach(given), old.rows, outline)
        addresses = np.append(old.tags[ORDER], NONE)[new.parent_place]
        order = np.append(given.tags[ORDER] + starts[-1], NONE)[new.delivered]
        tags = {
            ORDER: np.where(new.delivered == NONE, addresses, order),
            LINE: np.append(given.tags[LINE], NONE)[new.delivered],
            ADDRESS: np.full(len(order), NONE) if outline.evolution.rewrites else addresses,
        }
        stay = tags[ADDRESS][tags[ADDRESS] != NONE]
        dead = np.setdiff1d(old.tags[ORDER], stay, assume_unique=True)
        yield _TaskCounts(counts, len(new.rows), len(old.rows), by_file(stay), by_file(dead))
        yield Block(b"", {ORDER: dead}, DEAD)
        yield from TaggedRows(new.rows, tags).blocks(block_bytes, VERSION)

    return run


def _type_samples(job: Job, batch: SparkBatch, stored: Scan) -> tuple[Rows, Rows]:
    """Collect the type samples of the head and of the delivery: the rows that decide types."""
    cluster, schema, window = batch.kept.cluster, arrow_schema(job.head.columns), batch.window
    wider = wider_types(job.head.columns, batch.rows.schema)
    claimed = claimed_types(job.head.columns, batch.rows.schema, job.request.partial)
    lacking = [name for name in schema.names if name not in batch.rows.names] if window else []
    old, given = null_rows(schema, 1), null_rows(batch.stored, 1)

    def of_head(cells: pa.RecordBatch) -> list[int]:
        return [*typing_rows(wider, cells), *_filled_so_far(cells, lacking, window)]

    def of_delivery(cells: pa.RecordBatch) -> list[int]:
        return [*typing_rows(wider, cells), *cast_error_rows(claimed, cells)]

    if wider or lacking:
        old = type_samples_of(cluster, stored.blocks, schema, of_head)
    if wider or lacking or claimed:
        given = type_samples_of(cluster, batch.kept.blocks(), batch.stored, of_delivery)
    return old, given


def _filled_so_far(cells: pa.RecordBatch, names: list[str], window: Scope | None) -> Iterator[int]:
    """Find, for each named column, one row with a value that is not after the window.

    Such a row shows that the column does not belong to later windows alone.
    """
    if window is not None and set(window.columns) <= set(cells.schema.names):
        so_far = ~window.locate(rows_of(cells))[1]
        for name in names:
            yield from np.flatnonzero(so_far & to_mask(cells.column(name).is_valid()))[:1].tolist()


def _renames(job: Job, batch: SparkBatch, stored: Scan, old: Rows, given: Rows) -> dict[str, str]:
    """Find the renamed columns by comparing values on Spark, as a map from new name to old."""
    if not (pairs := possible_renames(old.schema, given.schema)):
        return {}
    cluster, key = batch.kept.cluster, batch.rules.key
    names = pairing_columns(old.names, given.names, key)
    forms, schemas = (
        common_forms(old, given, names, job.workspace),
        {_OLD: old.schema, None: batch.stored},
    )
    # With no column to go by, rows pair by position, and so must all be in one task.
    tasks = cluster.tasks_for(stored.size + batch.kept.size) if names else 1
    route = by_values(tasks, lambda cells: [f(cells[n]) for f, n in zip(forms, names, strict=True)])

    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
        before, after = gather_blocks(blocks, schemas, workspace)
        judge = judge_renames(before.rows, after.rows, key, workspace)
        yield {pair: judge(pair) for pair in pairs}

    met = cluster.exchange(tasks, (stored.blocks, route), (batch.kept.blocks(), route))
    verdicts = cluster.collect(met, run)
    return chosen_renames(pairs, lambda p: {v[p] for v in verdicts} - {None} == {True})


def _routes(
    job: Job, batch: SparkBatch, outline: Outline, old: Rows, given: Rows, tasks: int
) -> tuple[Route, Route]:
    """Make the routes that send rows which could match to one task: the head's, and the batch's."""
    schema, old, is_partial = outline.schema, outline.renamed(old), job.request.partial
    given = arrange(given, column_positions(given, schema), schema, job.workspace)
    # An increment is compared in all of the version's columns, a whole state in the shared ones.
    names = pairing_columns(
        schema.names if is_partial else old.names, schema.names, batch.rules.key
    )
    kinds, old_schema = [schema.field(name).type for name in names], old.schema
    forms = [] if is_partial else common_forms(old, given, names, job.workspace)

    def of_head(cells: pa.RecordBatch) -> list[pa.Array]:
        cells = pa.record_batch(cells.columns, old_schema)
        if not is_partial:
            return [form(cells[name]) for form, name in zip(forms, names, strict=True)]
        try:
            return [
                _column_as(cells, name, kind, retype)
                for name, kind in zip(names, kinds, strict=True)
            ]
        except LossyCastError:
            # The task that gets these rows refuses the commit.
            return []

    def of_delivery(cells: pa.RecordBatch) -> list[pa.Array]:
        values = [
            _column_as(cells, name, kind, conform) for name, kind in zip(names, kinds, strict=True)
        ]
        return values if is_partial else [f(v) for f, v in zip(forms, values, strict=True)]

    return by_values(tasks, of_head), by_values(tasks, of_delivery)


def _column_as(cells: pa.RecordBatch, name: str, kind: pa.DataType, cast: Any) -> pa.Array:
    """Return a block's column cast to `kind`, or nulls if the block lacks it."""
    if name not in cells.schema.names or cells[name].type == pa.null():
        return pa.nulls(len(cells), kind)
    values = cells[name]
    return (
        values if values.type == kind else cast_field(values, cells.schema.field(name), kind, cast)
    )
