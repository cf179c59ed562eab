"""A working copy or another file as one side of a diff."""

import os
from typing import Any

from odvs.backend import Backend
from odvs.errors import NotFoundError
from odvs.ingest.batch import Batch
from odvs.ingest.engine import dedup, ingest, transform
from odvs.ingest.job import Job
from odvs.provenance import provenance_of
from odvs.sources.locations.local import local_path
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.schemas import Column
from odvs.storage.metadata.table import Snapshot
from odvs.versions.diff.operands import DiffSide, Operand
from odvs.versions.merge.bases import whole_side
from odvs.versions.user_files import sha256_of
from odvs.versions.working_copy.read import read_copy
from odvs.versions.working_copy.state import find_tracked


def read_file(backend: Backend, source: Any, like: Snapshot | None) -> DiffSide:
    """Read a source as one side of a diff, as it would be ingested on top of `like`.

    No rule of the dataset refuses it.
    """
    if (copy := _working_copy(backend, source)) is not None:
        return copy
    job = file_job(backend, source, like, "local")
    batch = dedup(job, transform(job, ingest(job)))
    return DiffSide(columns_of(batch), batch.rows, metadata=batch.rules.metadata)


def file_job(backend: Backend, source: Any, like: Snapshot | None, engine: str) -> Job:
    """Make the ingest job that reads a source for a diff, with the read options of `like`.

    The dataset's key, delete condition, partitioning and sort order do not apply.
    """
    unbound: dict[str, Any] = {
        "engine": engine,
        "key": (),
        "delete_when": "",
        "partition_columns": (),
        "sort_columns": (),
        "allow_breaking": True,
    }
    # A merge and its like have no sources of their own.
    history = like.ancestry() if like else ()
    made_from = next(filter(None, (provenance_of(made).sources for made in history)), ())
    if any(entry.format == "frame" for entry in made_from):
        # A frame's equal rows were all stored, so its export has them all.
        unbound["keep_duplicates"] = True
    return Job(
        backend, "file", source, unbound, frame=False, head=Head.at(like) if like else Head()
    )


def columns_of(batch: Batch) -> list[Column]:
    """List the columns of an ingested batch, with their labels."""
    fields = zip(batch.rows.schema, batch.labels, strict=True)
    return [Column.of_field(field, label) for field, label in fields]


def _working_copy(backend: Backend, source: Operand) -> DiffSide | None:
    """Read a tracked file as `commit` would, as one side of a diff.

    The result is None for any other source, and for a file whose snapshot is gone.
    """
    if not os.path.isfile(local_path(source)) or (file := find_tracked(source)) is None:  # noqa: PTH113
        return None
    try:
        base = file.base(backend)
    except NotFoundError:
        return None
    side = whole_side(base, backend.workspace())
    if sha256_of(file.path) != file.entry.sha256:
        side = read_copy(backend, file.path, side, may_retype=True).side
    return DiffSide(side.columns, side.rows, like=base, metadata=side.rules.metadata)
