"""Trimming text so that ingesting the head's own source, or an export of it, changes nothing."""

import copy
from collections.abc import Callable
from dataclasses import replace

from odvs.errors import InputError, RejectedError
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.ingest.outline import Candidate
from odvs.ingest.transform import trimmed_by_default
from odvs.provenance import provenance_of


def transform_like_head(
    job: Job,
    read: Batch,
    transform: Callable[[Job, Batch], Batch],
    candidate: Callable[[Job, Batch], Candidate],
) -> Batch:
    """Run an engine's `transform`, with the trimming that reproduces the head if there is one.

    So the head's own source, or an export of it, keeps the head's text. `read` is the batch as it
    was read.
    """

    def trimming(trim_text: bool) -> tuple[Job, Batch]:
        other = copy.copy(job)
        other.request = job.request.model_copy(update={"trim_text": trim_text})
        batch = transform(other, replace(read, rules=other.rules))
        rules = batch.rules.model_copy(update={"trim_text": read.rules.trim_text})
        return other, replace(batch, rules=rules)

    if job.request.transform or job.request.trim_text is not None:
        return transform(job, read)
    if _was_fully_trimmed(job, read):
        return trimming(True)[1]
    cleaned = transform(job, read)
    if not _may_be_export(job, read, cleaned):
        return cleaned
    try:
        other, untrimmed = trimming(False)
        return untrimmed if candidate(other, untrimmed).same_rows else cleaned
    except (InputError, RejectedError):
        return cleaned


def _was_fully_trimmed(job: Job, read: Batch) -> bool:
    """Tell whether these same files made the head, under a release that trimmed every cell.

    Today cells with line breaks are spared.
    """
    head = job.head.snapshot
    if (
        head is None
        or head.commit_metadata is None
        or "trim_text" in head.commit_metadata.rules.model_fields_set
    ):
        return False
    digests = [source.sha256 for source in provenance_of(head).sources]
    same = digests == [source.sha256 for source in read.report.sources]
    return same and read.rules.transform and trimmed_by_default(read)


def _may_be_export(job: Job, read: Batch, cleaned: Batch) -> bool:
    """Tell whether the source may be an export of the head whose cells the cleaning has changed.

    A dataset that trims its CSV files can hold untrimmed text from frames and other formats.
    """
    summary = job.head.snapshot.summary if job.head.snapshot else None
    return (
        not job.request.partial
        and any(step.changed for step in cleaned.report.transforms if step.unit == "cell")
        and read.labels == [column.name for column in job.head.columns]
        and (summary is None or summary.rows == read.report.rows_read)
    )
