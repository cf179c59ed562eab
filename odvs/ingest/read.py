"""Step 1 of ingest: read the source."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa

from odvs.columnar.rows import Rows
from odvs.columnar.text import to_text
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.provenance import Report, provenance_of
from odvs.sources.locations.find import fetch_files
from odvs.sources.locations.found import FetchedFile
from odvs.sources.locations.uris import LOCATION_TYPES, public_uri, with_scheme
from odvs.sources.manifest import SourceFile, SourceRows
from odvs.sources.options import ReadOptions, StoredColumns
from odvs.sources.read import read_source
from odvs.storage.read.snapshot_reader import SnapshotReader


def ingest(job: Job) -> Batch:
    """Read the job's files or frame into a batch, on the local engine."""
    derivation = None
    with job.step():
        if job.frame is not None:
            read, derivation = job.frame.made
            assert isinstance(read, SourceRows), "Spark reads its own frames"
            sources = [frame_entry(len(read.rows))]
        else:
            read, sources = _read_files(job)
    return as_batch(job, read, sources).with_report(derivation=derivation)


def as_batch(job: Job, read: SourceRows, sources: list[SourceFile]) -> Batch:
    """Make an ingest's first batch from the rows read, and begin its report."""
    count = sum(source.rows for source in sources)
    report = Report(
        sources=sources,
        ingested_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        rows_read=count,
        rows_kept=count,
        warnings=read.warnings,
    )
    numbers, rules = np.arange(len(read.rows)), job.rules
    if read.metadata is not None and not (job.request.partial and job.head.snapshot):
        rules = rules.model_copy(update={"metadata": read.metadata})
    return Batch(
        read.rows, read.headers, report, rules, read.places, numbers, job.basis, read.headings
    )


def frame_entry(rows: int) -> SourceFile:
    """Make the entry that stands for a frame in a report's list of source files."""
    return SourceFile(uri="", format="frame", rows=rows)


def source_and_options(job: Job) -> tuple[str, ReadOptions]:
    """Return the job's source location and the options to read it with.

    A source type that names a kind of location becomes the scheme of the source's URI.
    """
    options = job.request.read_options(job.rules)
    options = replace(options, stored=_stored_columns(job), incremental=job.request.incremental)
    if options.source_type in LOCATION_TYPES:
        return with_scheme(job.source, options.source_type), replace(options, source_type=None)
    return job.source, options


def _read_files(job: Job) -> tuple[SourceRows, list[SourceFile]]:
    """Find or download the job's files, and read them as one table."""
    source, options = source_and_options(job)
    if job.upload is not None:
        found = [FetchedFile(job.upload.path, job.upload.name)]
    else:
        found = fetch_files(source, job.backend.settings, job.workspace, job.request.only_files)
    read, sources = read_source(public_uri(source), found, options, job.workspace)
    warnings = dict.fromkeys(warning for file in found for warning in file.warnings)
    return replace(read, warnings=[*warnings, *read.warnings]), sources


def _stored_columns(job: Job) -> StoredColumns:
    """Collect what the readers may ask about the head: its columns, table notes and rows."""
    sources, columns = provenance_of(job.head.snapshot).sources, job.source_columns
    return StoredColumns(
        names=[column.name for column in columns],
        labels=[column.label for column in columns],
        notes=[note for source in sources for note in source.notes],
        has_rows=partial(_head_has_rows, job),
    )


def _head_has_rows(job: Job, cells: Rows) -> bool:
    """Tell whether these text cells are the head's rows, in order, as in an export of it."""
    snapshot = job.head.snapshot
    if snapshot is None or (snapshot.summary and snapshot.summary.rows != len(cells)):
        return False
    rows = SnapshotReader(snapshot, job.workspace).rows()

    def is_spelled(block: pa.RecordBatch, start: int) -> bool:
        texts = cells.block(start, start + len(block)).columns
        return len(texts) == block.num_columns and all(map(_spells, texts, block.columns))

    return len(rows) == len(cells) and all(rows.map_blocks(is_spelled))


def _spells(text: pa.Array, values: pa.Array) -> bool:
    """Tell whether a column of text spells exactly these values. Null counts as empty."""
    # A workbook has no empty string, and spells numbers and times in its own way.
    wanted = to_text(values).fill_null("")
    try:
        return bool(
            text.fill_null("").equals(wanted)
            or to_text(text.cast(values.type)).fill_null("").equals(wanted)
        )
    except pa.ArrowException:
        return False
