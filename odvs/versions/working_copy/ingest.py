"""`ingest` of a tracked file, which is held to the commit that it was checked out from."""

from contextlib import suppress

from odvs.commit.results import CommitResult
from odvs.errors import InputError, OdvsError
from odvs.ingest.job import Job
from odvs.versions.working_copy.state import TrackedFile, find_tracked, save_entry


def ingested_copy(job: Job) -> TrackedFile | None:
    """Find the job's source among the working copies of its dataset."""
    if job.head.snapshot is not None and job.upload is None:
        # A source may also be a folder.
        with suppress(InputError):
            file = find_tracked(job.source)
            own = file and job.backend.catalog.stored_name(file.entry.dataset) == job.name
            return file if own else None
    return None


def advance_checkout(job: Job, file: TrackedFile, result: CommitResult) -> CommitResult:
    """Record that a working copy is now a copy of the commit that ingesting it has made.

    Returns the result, with a warning if that could not be recorded.
    """
    if result.status == "dry_run" or job.request.partial or job.version_taken or job.target.behind:
        return result
    if (result.branch, result.snapshot_id) == (file.entry.branch, file.entry.snapshot_id):
        return result
    # The ingest may have cleaned its values, so no bytes are known to hold just those rows.
    now = {"branch": result.branch, "snapshot_id": result.snapshot_id, "sha256": ""}
    try:
        save_entry(file.root, file.path, file.entry.model_copy(update=now | {"resaved": True}))
    except OdvsError as error:
        warning = f"{file.name} still counts as a copy of the earlier commit. {error.cause}"
        return result.model_copy(update={"warnings": [*result.warnings, warning]})
    return result
