"""A diff on Spark. The rows that differ stay on the executors until they are asked for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.backend import Backend
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import compare
from odvs.engines.spark.blocks import ORDER, Block, TaggedRows, gather_blocks
from odvs.engines.spark.cluster import Cluster, Route, by_values
from odvs.engines.spark.scan import Scan, scan_shares
from odvs.ingest.engine import dedup, ingest, transform
from odvs.ingest.spark.batch import SparkBatch
from odvs.ingest.spark.type_samples import (
    common_forms,
    null_rows,
    type_samples_of,
    typing_rows,
    wider_types,
)
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.read.splits import splits_of, unshared
from odvs.versions.diff.file_operands import columns_of, file_job
from odvs.versions.diff.operands import DiffSide, Operand, share_files
from odvs.versions.diff.result import DifferingRows

_SIDES = ("old", "new")


@dataclass(frozen=True)
class SparkDiffSide(DiffSide):
    """One side of a diff whose rows are on Spark's executors, where `scan` reads them.

    `rows` is empty. `holder` keeps a file's blocks on the executors.
    """

    scan: Scan | None = None
    holder: object = None


def spark_sides(
    backend: Backend, snapshots: Sequence[Snapshot | None], operands: Sequence[Operand | Snapshot]
) -> list[SparkDiffSide]:
    """Prepare the two sides of a diff on Spark. A side without a snapshot is read as a source."""
    cluster, workspace = Cluster(backend.settings), backend.workspace()
    shares = [splits_of(SnapshotReader(s, workspace)) if s else [] for s in snapshots]
    first, second = snapshots
    if first and second and first.table.name == second.table.name and share_files(first, second):
        shares = [unshared(*shares), unshared(*reversed(shares))]
    sides = []
    for kind, snapshot, operand, own in zip(_SIDES, snapshots, operands, shares, strict=True):
        if snapshot is not None:
            empty = Rows.empty(arrow_schema(snapshot.columns))
            scan = scan_shares(cluster, Head.at(snapshot), own, kind)
            sides.append(SparkDiffSide(snapshot.columns, empty, snapshot, snapshot, scan))
            continue
        job = file_job(backend, operand, first or second, "spark")
        batch = dedup(job, transform(job, ingest(job)))
        assert isinstance(batch, SparkBatch)
        scan = Scan(batch.kept.blocks().map(partial(_as_kind, kind)), batch.kept.size)
        sides.append(
            SparkDiffSide(columns_of(batch), Rows.empty(batch.stored), scan=scan, holder=batch)
        )
    return sides


def compare_on_spark(
    backend: Backend,
    sides: Sequence[DiffSide],
    pairs: Sequence[tuple[Column, Column]],
    key: Sequence[str],
) -> tuple[DifferingRows, dict[str, int]]:
    """Compare two sides on Spark, for the differing rows and each column's changed cells."""
    cluster, workspace = Cluster(backend.settings), backend.workspace()
    scans = [side.scan for side in sides if isinstance(side, SparkDiffSide) and side.scan]
    schemas = dict(zip(_SIDES, (side.rows.schema for side in sides), strict=True))
    shared = [[pair[at].name for pair in pairs] for at in (0, 1)]
    names, block_bytes = shared[1], cluster.block_bytes

    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
        old, new = gather_blocks(blocks, schemas, workspace)
        left, right = old.rows.select(shared[0]).rename(names), new.rows.select(names)
        found = compare(left, right, key, workspace)
        changed = np.flatnonzero(found.changed)
        yield found.changed_cells
        yield from new.pick(found.added).blocks(block_bytes, "added")
        yield from old.pick(found.removed).blocks(block_bytes, "removed")
        for kind, rows in (
            ("before", left.pick(found.partner[changed])),
            ("after", right.pick(changed)),
        ):
            yield from TaggedRows(rows, {ORDER: changed}).blocks(block_bytes, kind)

    paired = [pa.schema([(b.name, (a, b)[at].type) for a, b in pairs]) for at in (0, 1)]
    tasks = cluster.tasks_for(sum(scan.size for scan in scans))
    routes = _routes(cluster, scans, shared, paired, key or names, tasks, workspace)
    kept = cluster.keep(
        cluster.exchange(tasks, *zip((scan.blocks for scan in scans), routes, strict=True)), run
    )
    cells: Counter[str] = sum(map(Counter, kept.notes), Counter())
    rows = DifferingRows(
        kept.rows(schemas["new"], "added"),
        kept.rows(schemas["old"], "removed"),
        kept.rows(paired[0], "before"),
        kept.rows(paired[1], "after"),
        workspace,
    )
    return rows, {name: cells[name] for name in names if cells[name]}


def _routes(
    cluster: Cluster,
    scans: Sequence[Scan],
    shared: Sequence[list[str]],
    paired: Sequence[pa.Schema],
    by: Sequence[str],
    tasks: int,
    workspace: Workspace,
) -> list[Route]:
    """Make each side's route, which sends rows with equal values in `by` to the same task."""

    def in_new_names(own: list[str], cells: pa.RecordBatch) -> pa.RecordBatch:
        return cells.select(own).rename_columns(shared[1])

    def renamed(own: list[str], block: Block) -> Block:
        return Block.of(in_new_names(own, block.cells), block.tags)

    olds = [Column.of_field(field, field.name) for field in paired[0]]
    wider = {name: kind for name, kind in wider_types(olds, paired[1]).items() if name in by}
    old, new = (null_rows(schema, 1) for schema in paired)
    if wider and tasks > 1:
        old, new = (
            type_samples_of(
                cluster,
                scan.blocks.map(partial(renamed, own)),
                schema,
                partial(typing_rows, wider),
            )
            for scan, own, schema in zip(scans, shared, paired, strict=True)
        )
    forms = list(zip(common_forms(old, new, by, workspace), by, strict=True))

    def values(own: list[str], cells: pa.RecordBatch) -> list[pa.Array]:
        cells = in_new_names(own, cells)
        return [form(cells[name]) for form, name in forms]

    return [by_values(tasks, partial(values, own)) for own in shared]


def _as_kind(kind: str, block: Block) -> Block:
    """Label a block as the old or the new side, and keep only its order tag."""
    return Block(block.payload, {ORDER: block.tags[ORDER]}, kind)
