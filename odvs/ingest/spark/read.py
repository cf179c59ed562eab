"""Step 1 of ingest on Spark. Each file is read by one task, with the local engine's readers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.spark.blocks import ORDER, TaggedRows
from odvs.engines.spark.cluster import Cluster, PersistedBlocks
from odvs.engines.spark.frames import arrow_schema_of, as_payloads, as_stream
from odvs.engines.spark.scan import group_by_size
from odvs.errors import InputError
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.ingest.read import as_batch, frame_entry, source_and_options
from odvs.ingest.spark.batch import LINE, SparkBatch
from odvs.sources.arrow.read import read_result
from odvs.sources.formats import is_workbook
from odvs.sources.locations.find import fetch_files, file_sizes, is_local
from odvs.sources.locations.found import FetchedFile
from odvs.sources.locations.local import find_local
from odvs.sources.locations.uris import public_uri
from odvs.sources.manifest import RowPositions, SourceRows
from odvs.sources.read import FileRows, concat_parts, read_file, refuse_mixed


@dataclass(frozen=True)
class _FileDescription:
    """A file without its rows, and the kind of the blocks that have them."""

    kind: object
    part: FileRows
    warnings: tuple[str, ...] = ()


def ingest(job: Job) -> Batch:
    """Read the job's files or frame on Spark, into a batch whose rows stay on the executors."""
    with job.step():
        kept, warnings = _read_files(job) if job.frame is None else (_read_frame(job), ())
        notes: list[_FileDescription] = kept.notes
        parts = [note.part for note in notes]
        refuse_mixed(parts, public_uri(job.source))
        read = concat_parts(parts, job.workspace)
    warnings = (*warnings, *(warning for note in notes for warning in note.warnings))
    read = replace(read, warnings=[*dict.fromkeys(warnings), *read.warnings])
    sources = [part.entry for part in parts]
    if job.frame is None:
        batch = as_batch(job, read, sources)
    else:
        batch = as_batch(job, read, [frame_entry(sum(entry.rows for entry in sources))])
        batch = batch.with_report(derivation=job.frame.made[1])
    by_kind = {note.kind: note.part for note in notes}
    return SparkBatch(**vars(batch), kept=kept, stored=read.rows.schema, parts=by_kind)


def _read_files(job: Job) -> tuple[PersistedBlocks, tuple[str, ...]]:
    """Read the source's files in Spark tasks. Returns their blocks, and the listing's warnings."""
    (source, _), settings, only = (
        source_and_options(job),
        job.backend.settings,
        job.request.only_files,
    )
    sizes, warnings = file_sizes(source, settings, only) or ({}, ())
    # The executors have another working folder, so they get each file's own path.
    at_hand = {file.uri: file for file in find_local(source, only)} if is_local(source) else {}
    for file in at_hand.values():
        _refuse_workbook(file.path.name, is_workbook(file.path))
    cluster = Cluster(settings)
    attach, block_bytes, alone = job.detached(), cluster.block_bytes, len(sizes) == 1

    def read(task: int, groups: Iterable[Any], workspace: Workspace) -> Iterator[Any]:
        (group,) = groups
        options = source_and_options(attach(workspace))[1]
        local = bool(group) and isinstance(group[0], FetchedFile)
        found = group if local else fetch_files(source, settings, workspace, group or only)
        for number, file in enumerate(found):
            if not file.path.exists():
                raise InputError(
                    f"{file.path} is not there on Spark's executors.",
                    "Put the source on S3, or on a disk that every worker has under that path.",
                )
            only_one = alone if group else len(found) == 1
            for member, part in enumerate(read_file(file, options, workspace, only_one)):
                _refuse_workbook(part.name, part.entry.format == "excel")
                # The kind includes the hash, so that a repeated task cannot mix in a newer file.
                kind = (task, number, member, part.entry.sha256)
                yield from _description_and_blocks(part, kind, block_bytes, file.warnings)

    files = [at_hand.get(uri, uri) for uri in sizes]
    total = sum(sizes.values())
    groups = group_by_size(files, list(sizes.values()), total / cluster.tasks_for(total))
    return cluster.keep(cluster.spread(groups or [[]]), read), warnings


def _read_frame(job: Job) -> PersistedBlocks:
    """Turn the job's frame, a Spark DataFrame or rows on the driver, into blocks on Spark."""
    assert job.frame is not None
    cluster, frame = Cluster(job.backend.settings), job.frame.made[0]
    if isinstance(frame, SourceRows):
        items = list(_description_and_blocks(_frame_part(frame), 0, cluster.block_bytes))
        groups = group_by_size(
            items, [len(getattr(i, "payload", "")) for i in items], cluster.task_bytes
        )
        return cluster.keep(cluster.spread(groups), _flattened)
    block_bytes, schema, payloads = cluster.block_bytes, arrow_schema_of(frame), as_payloads(frame)

    def read(task: int, items: Iterable[bytes], workspace: Workspace) -> Iterator[Any]:
        stream = as_stream(items, schema)
        yield from _description_and_blocks(
            _frame_part(read_result(stream, workspace)), task, block_bytes
        )

    # One task is added, since a frame without rows may have no partition but still has columns.
    return cluster.keep(payloads.union(cluster.spread([])), read, of_statement=True)


def _frame_part(read: SourceRows) -> FileRows:
    """Describe a frame's rows as if they were one file's."""
    return FileRows(read, "the frame", frame_entry(len(read.rows)), {})


def _flattened(_: int, groups: Iterable[list[Any]], __: Workspace) -> Iterator[Any]:
    """Yield the items of all groups, as a Spark task."""
    return (item for group in groups for item in group)


def _description_and_blocks(
    part: FileRows, kind: object, block_bytes: int, warnings: tuple[str, ...] = ()
) -> Iterator[Any]:
    """Yield a file's description, and then its rows as blocks.

    Here a row's `ORDER` tag is its number within the file.
    """
    read = part.read
    empty = replace(read, rows=Rows.empty(read.rows.schema), places=RowPositions())
    yield _FileDescription(kind, replace(part, read=empty), warnings)
    numbers = np.arange(len(read.rows))
    tags = {ORDER: numbers, LINE: read.places.of_rows(numbers)}
    yield from TaggedRows(read.rows, tags).blocks(block_bytes, kind)


def _refuse_workbook(name: str, is_one: bool) -> None:
    if is_one:
        raise InputError(
            f"{name} is a workbook, which Spark does not read.",
            "Commit it with --engine local, or save it as CSV. Later commits can use Spark.",
        )
