"""Recognising an export of the head, whose text must go back in as it is stored."""

import copy
from collections.abc import Callable
from dataclasses import replace

from odvs.errors import InputError, RejectedError
from odvs.pipeline.batch import Batch
from odvs.pipeline.candidate import Candidate
from odvs.pipeline.job import Job


def untrimmed_export(
    job: Job,
    read: Batch,
    cleaned: Batch,
    transform: Callable[[Job, Batch], Batch],
    candidate: Callable[[Job, Batch], Candidate],
) -> Batch | None:
    """The source without trimming, if it then has just the rows of the head.

    A dataset that trims its CSV files can hold untrimmed text from frames and other formats.
    """
    request, note = job.request, job.head.snapshot.note if job.head.snapshot else None
    if (
        request.partial
        or request.transform
        or request.trim_text
        or not any(step.changed for step in cleaned.report.transforms if step.unit == "cell")
        or read.labels != [column.name for column in job.head.columns]
        or (note is not None and note.rows != read.report.rows_read)
    ):
        return None
    untrimmed = copy.copy(job)
    untrimmed.request = request.model_copy(update={"trim_text": False})
    try:
        batch = transform(untrimmed, replace(read, rules=untrimmed.rules))
        is_export = candidate(untrimmed, batch).same_rows
    except (InputError, RejectedError):
        return None
    return replace(batch, rules=cleaned.rules) if is_export else None
