"""Remembering which head each file was exported from, for an ingest of it by a later process.

Without that, ingesting an edited export would undo whatever was committed in the meantime. The
home has one small file in `exports/` for each exported path.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ValidationError

from odvs.backend import Backend
from odvs.errors import RejectedError
from odvs.io.files import atomic_write
from odvs.names import quoted
from odvs.read_log import FOR_FILES, NOT_A_HEAD, ReadEvent

# An export does not load the code that ingests.
if TYPE_CHECKING:
    from odvs.commit.results import CommitResult
    from odvs.ingest.job import Job

STALE_EXPORT_REMEDY = (
    "Export the branch again and redo the edits, or pass --force to overwrite that work. "
    "odvs checkout makes a file whose edits can be merged."
)


class _Export(BaseModel):
    """The stored record of the branch and commit that one file was exported from."""

    format: Literal[1] = 1
    table_uuid: str
    branch: str
    snapshot_id: int


def remember_export(backend: Backend, output: str, read: ReadEvent) -> None:
    """Record which branch's head a file was exported from.

    An export of an old version is no head, and removes the file's record.
    """
    path, snapshot = _record_path(backend, output), read.snapshot
    # Those who may only read the home can export, and cannot commit.
    with suppress(OSError):
        if read.branch == NOT_A_HEAD:
            path.unlink(missing_ok=True)
            return
        uuid = str(snapshot.table.raw.metadata.table_uuid)
        export = _Export(table_uuid=uuid, branch=read.branch, snapshot_id=snapshot.id)
        with atomic_write(path, durable=False) as file:
            file.write(export.model_dump_json().encode())


def exported_head(job: "Job") -> ReadEvent | None:
    """Find the head that the job's source was exported from, if this store has read none itself."""
    head, export = job.head.snapshot, _export_of(job)
    if head is None or export is None or job.version_taken:
        return None
    if job.backend.read_log.sources(head, job.request.branch, FOR_FILES):
        return None
    if export.snapshot_id not in head.table.snapshots:
        raise RejectedError(
            f"{quoted(job.source)} was exported from a commit that has since been replaced and "
            "has expired. This could undo later work.",
            f"Nothing was committed. {STALE_EXPORT_REMEDY}",
        )
    return ReadEvent(export.branch, head.table.snapshots[export.snapshot_id])


def advance_export(job: "Job", result: "CommitResult") -> None:
    """Point an exported file's record at the commit that ingesting the file has made.

    The file's later edits are then measured from that commit.
    """
    is_head = not (job.request.partial or job.version_taken or job.target.behind)
    if result.status != "dry_run" and is_head and _export_of(job):
        table = job.landed or job.head.table
        if table and (made := table.snapshots.get(result.snapshot_id or 0)):
            remember_export(job.backend, job.source, ReadEvent(result.branch, made))


def _export_of(job: "Job") -> _Export | None:
    """Read the record of the job's source, if that is an export of the job's own dataset."""
    if job.head.table is None or job.upload is not None:
        return None
    try:
        export = _Export.model_validate_json(_record_path(job.backend, job.source).read_bytes())
    except (OSError, ValidationError):
        return None
    return export if export.table_uuid == str(job.head.table.raw.metadata.table_uuid) else None


def _record_path(backend: Backend, file: str) -> Path:
    """Return where in the home the record of an exported file is kept."""
    # Unlike `Path.expanduser`, it takes ~name for a file's name where there is no such user.
    real = os.path.realpath(os.path.expanduser(file))  # noqa: PTH111
    name = hashlib.sha256(os.fsencode(real)).hexdigest()
    return backend.settings.home / "exports" / f"{name}.json"
