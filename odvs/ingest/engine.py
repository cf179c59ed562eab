"""The work that each engine does in its own way, and the steps that are nothing else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from odvs.columnar.rows import Rows
from odvs.contracts.failing_rows import FailingRows, LocalFailingRows
from odvs.ingest import candidate as candidates
from odvs.ingest.batch import Batch
from odvs.ingest.candidate import Candidate
from odvs.ingest.dedup import dedup as local_dedup
from odvs.ingest.job import Job
from odvs.ingest.read import ingest as local_ingest
from odvs.ingest.redelivery import transform_like_head
from odvs.ingest.transform import transform as local_transform
from odvs.ingest_options import Codec
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.write.difference import Difference, DifferenceWriter

Writer = Callable[[Any, TableLayout, Codec], Difference]


@dataclass(frozen=True)
class Engine:
    """Each takes the batches and candidates that it has made itself."""

    ingest: Callable[[Job], Batch]
    transform: Callable[[Job, Any], Batch]
    dedup: Callable[[Job, Any], Batch]
    candidate: Callable[[Job, Any], Candidate]
    evidence: Callable[[Job, Any, Any], FailingRows]
    # At least that many rows, if there are, that the driver can look at.
    sample: Callable[[Any, int], Rows]
    writer: Callable[[Job, NewFiles], Writer]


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
    """Validation and the commit both need it, so the job keeps the last one."""
    inputs = (batch.rows, job.head)
    if job.memo is None or job.memo[0] != inputs:
        job.memo = None
        job.memo = (inputs, engine_of(job).candidate(job, batch))
    candidate: Candidate = job.memo[1]
    return candidate


def compared_rows(job: Job) -> Rows:
    """The delivered rows that the job's last candidate was built from."""
    rows: Rows = job.memo[0][0]
    return rows


def engine_of(job: Job) -> Engine:
    if job.engine == "local":
        return _LOCAL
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


def _evidence(job: Job, batch: Batch, candidate: candidates.LocalCandidate) -> FailingRows:
    return LocalFailingRows(
        candidate.new.rows, lambda row: candidate.place_of(row, batch), job.workspace
    )


def _writer(job: Job, new_files: NewFiles) -> Writer:
    writer = DifferenceWriter(new_files, job.workspace)
    return lambda candidate, shape, codec: writer.write(
        candidate.version, candidate.parent, shape, codec
    )


_LOCAL = Engine(
    local_ingest,
    local_transform,
    local_dedup,
    candidates.build,
    _evidence,
    lambda batch, _: batch.rows,
    _writer,
)
