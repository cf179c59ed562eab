"""The work that each engine does in its own way, and the steps that are nothing else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from odvs.columnar.rows import Rows
from odvs.contracts.failing_rows import FailingRows, LocalFailingRows
from odvs.ingest import candidate as candidates
from odvs.ingest.batch import Batch
from odvs.ingest.dedup import dedup as local_dedup
from odvs.ingest.job import Job
from odvs.ingest.outline import Candidate, Comparison
from odvs.ingest.read import ingest as local_ingest
from odvs.ingest.redelivery import transform_like_head
from odvs.ingest.transform import transform as local_transform
from odvs.ingest_options import Codec
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.write.difference import Difference, DifferenceWriter

if TYPE_CHECKING:
    from odvs.ingest.spark.batch import SparkBatch
    from odvs.ingest.spark.compare import SparkCandidate

OwnBatch = TypeVar("OwnBatch", bound=Batch)
OwnCandidate = TypeVar("OwnCandidate", bound=Candidate)
# Writes a candidate's files, and reuses those that it wrote for an earlier one.
Writer = Callable[[OwnCandidate, TableLayout, Codec], Difference]


@dataclass(frozen=True)
class Engine(Generic[OwnBatch, OwnCandidate]):
    """One engine's way of doing each step, on the batches and candidates that it has made."""

    ingest: Callable[[Job], Batch]
    transform: Callable[[Job, OwnBatch], Batch]
    dedup: Callable[[Job, OwnBatch], Batch]
    candidate: Callable[[Job, OwnBatch], OwnCandidate]
    failing_rows: Callable[[Job, OwnBatch, OwnCandidate], FailingRows]
    # At least that many rows, if there are, that the driver can look at.
    sample: Callable[[OwnBatch, int], Rows]
    writer: Callable[[Job, NewFiles], Writer[OwnCandidate]]


def ingest(job: Job) -> Batch:
    """Read the source and write its manifest. Text gets its types in `transform`."""
    return engine_of(job).ingest(job)


def transform(job: Job, batch: Batch) -> Batch:
    """Clean the rows unless told not to, name the columns, and give text columns their types."""
    engine = engine_of(job)
    return transform_like_head(job, batch, engine.transform, engine.candidate)


def dedup(job: Job, batch: Batch) -> Batch:
    """Keep the first of equal rows. Rows that the head has already are found when comparing."""
    return engine_of(job).dedup(job, batch)


def candidate_for(job: Job, batch: Batch) -> Candidate:
    """Compare the batch with the head. Validation and the commit share the job's last result."""
    last = job.last_comparison
    if last is None or (last.rows, last.head) != (batch.rows, job.head):
        # Frees its memory for the next.
        last = job.last_comparison = None
        candidate = engine_of(job).candidate(job, batch)
        last = job.last_comparison = Comparison(batch.rows, job.head, candidate)
    return last.candidate


def compared_rows(job: Job) -> Rows:
    """Give the delivered rows that the job's last candidate was built from."""
    assert job.last_comparison is not None, "a commit compares before it checks"
    return job.last_comparison.rows


def engine_of(job: Job) -> Engine[Batch, Candidate]:
    """Choose the job's engine. It is given only its own batches, since a job never changes it."""
    return cast("Engine[Batch, Candidate]", _LOCAL if job.engine == "local" else _spark())


def _spark() -> "Engine[SparkBatch, SparkCandidate]":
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
    return LocalFailingRows(
        candidate.new.rows, lambda row: candidate.place_of(row, batch), job.workspace
    )


def _writer(job: Job, new_files: NewFiles) -> Writer[candidates.LocalCandidate]:
    writer = DifferenceWriter(new_files, job.workspace)
    return lambda candidate, shape, codec: writer.write(
        candidate.version, candidate.parent, shape, codec
    )


_LOCAL: Engine[Batch, candidates.LocalCandidate] = Engine(
    local_ingest,
    local_transform,
    local_dedup,
    candidates.build,
    _failing_rows,
    lambda batch, _: batch.rows,
    _writer,
)
