"""Committing a frame as edits of the version that it was read from."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from odvs.columnar.rows import Rows
from odvs.commit.results import CommitResult
from odvs.commit.tombstones import Tombstones
from odvs.errors import InputError
from odvs.ingest import candidate
from odvs.ingest.engine import dedup, ingest, transform
from odvs.ingest.job import Job
from odvs.ingest.request import CommitOptions
from odvs.ingest.run import run, transaction_for
from odvs.ingest.shrink_guard import refuse_shrinking
from odvs.read_log import ReadEvent, ReadKind
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import Snapshot
from odvs.versions.frame_origins import EditBase, FrameOrigin, origin_of, set_pandas_origin
from odvs.versions.log import in_effect
from odvs.versions.merge.bases import whole_side
from odvs.versions.merge.commit import commit_merged
from odvs.versions.merge.driver import MergeDriver, MergeOptions
from odvs.versions.merge.sides import MergeSide, MergeSides, compare_sides
from odvs.versions.merge.three_way import out_of_order
from odvs.versions.results import MergeResult
from odvs.versions.stale_reads import StaleReadError, remember_commit


def commit_edits(
    job: Job, frame: object, options: CommitOptions, given: Snapshot, answers: MergeOptions
) -> CommitResult:
    """Commit a frame as edits of the snapshot `given`.

    It is an ordinary commit if that is still the head, and otherwise a merge.
    """
    if job.request.series is not None:
        raise InputError("A delivery of a series has no base.")
    driver, origin, branch = (
        MergeDriver(job.backend, answers),
        origin_of(frame),
        job.request.branch,
    )
    base = _latest_base(job, origin, given)
    if job.version_taken or _is_head(job, base.snapshot):
        with suppress(StaleReadError):
            result = run(job, lambda _: _require_head(job, base.snapshot))
            remember_commit(job, frame, origin, result, force=False)
            return result
    result, theirs = _merge(job, options, base, driver)
    if result.status != "dry_run" and result.snapshot_id and not job.request.partial:
        origin.read_log.add([ReadEvent(branch, base.snapshot)], ReadKind.READ_IN_PART)
        set_pandas_origin(
            frame, origin.committed(branch, result.snapshot_id, replace(base, merged=theirs))
        )
    return result


def _latest_base(job: Job, origin: FrameOrigin, given: Snapshot) -> EditBase:
    """Choose what a frame's edits are measured from: `given`, or the frame's last commit.

    A frame that was committed since `given` brings only what it has changed after that.
    """
    head, last = job.head.snapshot, origin.commits.get((job.name, job.request.branch))
    if head is None or last is None or not in_effect(head, last[0]):
        return EditBase(given)
    commit, base = head.table.snapshots[last[0]], last[1]
    # An increment lacks the other rows that were merged, and must not take them back.
    if given.id not in commit.reachable() or (base.merged and job.request.partial):
        return EditBase(given)
    return replace(base, snapshot=head.table.snapshots.get(base.snapshot.id, base.snapshot))


def _is_head(job: Job, base: Snapshot) -> bool:
    return job.head.snapshot is not None and job.head.snapshot.id == base.id


def _require_head(job: Job, base: Snapshot) -> None:
    """Raise StaleReadError unless `base` is still the head of the job's branch."""
    if not _is_head(job, base):
        raise StaleReadError("Another writer came first, so the frame is merged.")


def _merge(
    job: Job, options: CommitOptions, since: EditBase, driver: MergeDriver
) -> tuple[MergeResult, MergeSide]:
    """Merge the frame's edits. Returns the result, and the frame as it was merged."""
    backend, request, base = job.backend, job.request, since.snapshot
    on_base = Job(backend, request.dataset, job.frame, options, frame=True, head=Head.at(base))
    batch = dedup(on_base, transform(on_base, ingest(on_base)))
    edited = candidate.build_candidate(on_base, batch)
    if not (request.may_shrink or request.partial or batch.report.is_query_result):
        advice = "Check that the frame has all the rows of its base."
        refuse_shrinking(base.table.display_name, edited.parent_rows, edited.rows, advice)
    # The rows are copied, because Arrow borrows a frame's memory, which may be edited later.
    rows = edited.new.rows
    copies = rows.map_blocks(lambda block, _: block.copy_to(pa.default_cpu_memory_manager()))
    theirs = MergeSide(
        edited.evolution.columns, batch.rules, Rows.stage(rows.schema, copies, job.workspace)
    )
    old = since.merged or whole_side(base, job.workspace)
    reordered = out_of_order(compare_sides(old, theirs, job.workspace).partner)
    tombstones = [edited.tombstones, Tombstones.of(on_base.head)] if edited.tombstones else []
    transaction = transaction_for(job, "commit")
    transaction.report = batch.report

    def attempt() -> MergeResult:
        table = backend.catalog.load(job.name)
        start = table.snapshots.get(base.id)
        transaction.begin_on(table, request.branch, "Merge the edits of a frame", start=start)
        transaction.start_run(table)
        workspace, ours = (
            transaction.workspace,
            MergeSide.of(transaction.head, transaction.reader),
        )
        sides = MergeSides.whole(old, ours, theirs, workspace)
        merged = driver.settle(transaction, sides)
        merged = merged.in_their_order() if reordered else merged
        return commit_merged(transaction, merged, their_tombstones=tombstones)

    return transaction.run(attempt), theirs
