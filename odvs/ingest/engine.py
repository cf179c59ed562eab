"""The ingest work that differs between the local and the Spark engine, and the choice of one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from odvs.columnar.rows import Rows
from odvs.commit.tombstones import Tombstones
from odvs.contracts.failing_rows import FailingRows, LocalFailingRows
from odvs.errors import InputError
from odvs.ingest import candidate as candidates
from odvs.ingest.batch import Batch
from odvs.ingest.dedup import dedup as local_dedup
from odvs.ingest.job import Job
from odvs.ingest.outline import CachedComparison, Candidate
from odvs.ingest.read import ingest as local_ingest
from odvs.ingest.redelivery import transform_like_head
from odvs.ingest.transform import transform as local_transform
from odvs.ingest_options import Codec
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.write.difference import DifferenceWriter, FileChanges

if TYPE_CHECKING:
    from odvs.ingest.spark.batch import SparkBatch
    from odvs.ingest.spark.compare import SparkCandidate

OwnBatch = TypeVar("OwnBatch", bound=Batch)
OwnCandidate = TypeVar("OwnCandidate", bound=Candidate)
# Writes a candidate's files, and reuses those that it wrote for an earlier one.
Writer = Callable[[OwnCandidate, TableLayout, Codec], FileChanges]


@dataclass(frozen=True)
class Engine(Generic[OwnBatch, OwnCandidate]):
    """The functions with which one engine, local or Spark, does each part of an ingest.

    Each takes only the batches and candidates that the same engine has made.
    """

    ingest: Callable[[Job], Batch]
    transform: Callable[[Job, OwnBatch], Batch]
    dedup: Callable[[Job, OwnBatch], Batch]
    candidate: Callable[[Job, OwnBatch], OwnCandidate]
    failing_rows: Callable[[Job, OwnBatch, OwnCandidate], FailingRows]
    # Brings rows into this process for the codec benchmark, given how many it wants.
    sample: Callable[[OwnBatch, int], Rows]
    writer: Callable[[Job, NewFiles], Writer[OwnCandidate]]


def ingest(job: Job) -> Batch:
    """Read the source into a batch, and list its files in the report.

    Text gets its types later, in `transform`.
    """
    if job.engine == "spark":
        _refuse_change_feed(job)
    return engine_of(job).ingest(job)


def transform(job: Job, batch: Batch) -> Batch:
    """Clean the rows unless told not to, name the columns, and give text columns their types."""
    engine = engine_of(job)
    return transform_like_head(job, batch, engine.transform, engine.candidate)


def dedup(job: Job, batch: Batch) -> Batch:
    """Drop duplicate rows, and refuse different rows with one key unless `newest_by` picks one.

    The first of equal rows stays. Rows that the head has already are found later, when the batch is
    compared with it.
    """
    return engine_of(job).dedup(job, batch)


def candidate_for(job: Job, batch: Batch) -> Candidate:
    """Build the version that the batch would make, compared with the head.

    The job caches the last one, so that validation and the commit share it.
    """
    last = job.last_comparison
    if last is None or (last.rows, last.head) != (batch.rows, job.head):
        # Drop the old candidate first, so that its memory is free for the new one.
        last = job.last_comparison = None
        candidate = engine_of(job).candidate(job, batch)
        last = job.last_comparison = CachedComparison(batch.rows, job.head, candidate)
    return last.candidate


def compared_rows(job: Job) -> Rows:
    """Return the delivered rows that the job's last candidate was built from."""
    assert job.last_comparison is not None, "a commit compares before it checks"
    return job.last_comparison.rows


def engine_of(job: Job) -> Engine[Batch, Candidate]:
    """Return the functions of the job's engine, local or Spark.

    An engine is given only its own batches, since a job never changes its engine.
    """
    return cast("Engine[Batch, Candidate]", _LOCAL if job.engine == "local" else _spark())


def _refuse_change_feed(job: Job) -> None:
    """Refuse a job for Spark that needs deletes, ignored columns or tombstones."""
    rules, remedy = job.rules, "Pass --engine local."
    if rules.delete_when or rules.ignore_columns:
        raise InputError(
            "Spark does not apply --delete-when or --ignore-columns, whether given or remembered.",
            remedy,
        )
    if job.request.incremental and Tombstones.of(job.head):
        raise InputError(
            "Spark does not compare an increment with the deletes that the dataset remembers, so "
            "deleted rows could come back.",
            remedy,
        )


def _spark() -> "Engine[SparkBatch, SparkCandidate]":
    """Import the Spark steps, which load late, and assemble the Spark engine."""
    from odvs.ingest.spark import compare, read, validate, write
    from odvs.ingest.spark import dedup as deduping
    from odvs.ingest.spark import transform as transforming

    return Engine(
        read.ingest,
        transforming.transform,
        deduping.dedup,
        compare.candidate,
        validate.SparkFailingRows,
        lambda batch, size: batch.first_rows(size),
        write.writer,
    )


def _failing_rows(job: Job, batch: Batch, candidate: candidates.LocalCandidate) -> FailingRows:
    """Open a local candidate's rows for checking against the contract and constraints."""
    return LocalFailingRows(
        candidate.new.rows, lambda row: candidate.place_of(row, batch), job.workspace
    )


def _writer(job: Job, new_files: NewFiles) -> Writer[candidates.LocalCandidate]:
    """Make the function that writes a local candidate's data and delete files."""
    writer = DifferenceWriter(new_files, job.workspace)
    return lambda candidate, layout, codec: writer.write(
        candidate.version, candidate.parent, layout, codec
    )


_LOCAL: Engine[Batch, candidates.LocalCandidate] = Engine(
    local_ingest,
    local_transform,
    local_dedup,
    candidates.build_candidate,
    _failing_rows,
    lambda batch, _: batch.rows,
    _writer,
)
