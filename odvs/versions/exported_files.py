"""Remembering which head each file was exported from, for an ingest of it by a later process.

Without that, ingesting an edited export would undo whatever was committed in the meantime. The
home has one small record in `exports/` for each exported path.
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
from odvs.read_log import NOT_A_HEAD, ReadEvent, ReadKind
from odvs.sources.locations.local import named_file
from odvs.versions.frame_origins import FrameOrigin

# An export does not load the code that ingests.
if TYPE_CHECKING:
    from odvs.commit.results import CommitResult
    from odvs.ingest.job import Job

STALE_EXPORT_REMEDY = (
    "Export the branch again and redo the edits, or pass --force (force=True in Python) to "
    "overwrite that work. odvs checkout makes a file whose edits can be merged."
)


class _Export(BaseModel):
    """The stored record of the branch and commit that one file was exported from."""

    format: Literal[1] = 1
    # In hex, since a file's name need not be text.
    path: str
    table_uuid: str
    branch: str
    snapshot_id: int
    # Increments and windows that were ingested from the file since, and so are nobody else's work.
    own_commits: tuple[int, ...] = ()

    @property
    def file(self) -> Path:
        """The exported file."""
        return Path(os.fsdecode(bytes.fromhex(self.path)))


def remember_export(backend: Backend, file: Path, read: ReadEvent) -> None:
    """Record which branch's head a file was exported from.

    An export of an old version is no head, and removes the file's record.
    """
    export = _Export(
        path=os.fsencode(file.resolve()).hex(),
        table_uuid=str(read.snapshot.table.raw.metadata.table_uuid),
        branch=read.branch,
        snapshot_id=read.snapshot.id,
    )
    _save(backend, file, None if read.branch == NOT_A_HEAD else export)


def export_origin(job: "Job") -> FrameOrigin | None:
    """Find the head that the job's source was exported from, if it is an export.

    A store that has read the whole branch itself may have written the file anew, so that read
    counts instead.
    """
    head, export = job.head.snapshot, _export_of(job)
    if head is None or export is None or job.version_taken:
        return None
    if job.backend.read_log.sources(head, job.request.branch, [ReadKind.READ]):
        return None
    if export.snapshot_id not in head.table.snapshots:
        raise RejectedError(
            f"{quoted(job.source)} was exported from a commit that has since been replaced and "
            "has expired. This could undo later work.",
            f"Nothing was committed. {STALE_EXPORT_REMEDY}",
        )
    origin = FrameOrigin.of([ReadEvent(export.branch, head.table.snapshots[export.snapshot_id])])
    origin.read_log.own_commits.update(export.own_commits)
    return origin


def advance_export(job: "Job", result: "CommitResult", force: bool) -> None:
    """Update an exported file's record after the file has been ingested.

    Its later edits are measured from the commit that it has become. Forcing it onto its own branch
    says that it is an export no more, as when a feed has taken over the path.
    """
    export, table = _export_of(job), job.landed or job.head.table
    made = table.snapshots.get(result.snapshot_id or 0) if table else None
    if (
        not (export and made)
        or result.status == "dry_run"
        or job.version_taken
        or job.target.behind
    ):
        return
    if force:
        if result.branch == export.branch:
            _save(job.backend, export.file, None)
    elif not job.request.partial:
        remember_export(job.backend, export.file, ReadEvent(result.branch, made))
    elif result.status == "committed":
        own = {"own_commits": (*export.own_commits, made.id)}
        _save(job.backend, export.file, export.model_copy(update=own))


def forget_deleted_exports(backend: Backend) -> None:
    """Remove the records of exported files that no longer exist."""
    for record in (backend.settings.home / "exports").glob("*.json"):
        with suppress(OSError):
            if (export := _load(record)) and not export.file.exists():
                record.unlink()


def _export_of(job: "Job") -> _Export | None:
    """Read the record of the job's source, if that is an export of the job's own dataset."""
    file = None if job.upload else named_file(job.source)
    if file is None or job.head.table is None:
        return None
    export = _load(_record_path(job.backend, file))
    is_own = export and export.table_uuid == str(job.head.table.raw.metadata.table_uuid)
    return export if is_own else None


def _load(record: Path) -> _Export | None:
    """Read a record, or return None if it is missing or damaged."""
    try:
        return _Export.model_validate_json(record.read_bytes())
    except (OSError, ValidationError):
        return None


def _save(backend: Backend, file: Path, export: _Export | None) -> None:
    """Write a file's record, or with None remove it."""
    record = _record_path(backend, file)
    # Those who may only read the home can export, and cannot commit.
    with suppress(OSError):
        if export is None:
            record.unlink(missing_ok=True)
            return
        with atomic_write(record, durable=False) as output:
            output.write(export.model_dump_json().encode())


def _record_path(backend: Backend, file: Path) -> Path:
    """Return where in the home the record of an exported file is kept."""
    name = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()
    return backend.settings.home / "exports" / f"{name}.json"
