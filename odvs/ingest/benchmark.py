"""Step 5 of ingest: compare the compression codecs on a sample.

The result is advice, and changes nothing.
"""

import time
from collections.abc import Sequence
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odvs.columnar.casting import conform
from odvs.columnar.rows import Rows
from odvs.columnar.types import nulls_as_strings
from odvs.ingest.batch import Batch
from odvs.ingest.engine import engine_of
from odvs.ingest.job import Job
from odvs.ingest_options import Codec
from odvs.provenance import Benchmark, CodecResult
from odvs.storage.write.parquet import parquet_writer, repetitive_columns

CODECS: tuple[Codec, ...] = get_args(Codec)

_SAMPLE_ROWS = 10_000
_SAMPLE_BYTES = 4 << 20
_STRETCHES = 4
# Sizes this close to the smallest count as equal, and speed decides.
_SIZE_TOLERANCE = 1.1


def benchmark(job: Job, batch: Batch) -> Batch:
    """Compare the compression codecs on a sample of the batch, and add the figures to its report.

    Nothing is measured for a frame, for no rows, or with `skip_benchmark`.
    """
    if job.request.skip_benchmark or job.frame is not None or not len(batch.rows):
        return batch
    size = max(1, min(_SAMPLE_ROWS, int(_SAMPLE_BYTES / max(batch.rows.row_bytes, 1))))
    with job.step():
        rows = engine_of(job).sample(batch, size)
        return batch.with_report(benchmark=compare_codecs(rows, CODECS, size, repeats=1))


def compare_codecs(rows: Rows, codecs: Sequence[Codec], size: int, repeats: int) -> Benchmark:
    """Write and read up to `size` rows as Parquet with each codec, and recommend one.

    The recommended codec is the fastest of those within 10% of the smallest output.
    """
    sample = _sample(rows, size)
    dictionary = repetitive_columns(sample)
    # The first write and read of a process pay for setting up, whatever the codec.
    _measure(sample.slice(0, 1), dictionary, "none", 1)
    results = [_measure(sample, dictionary, codec, repeats) for codec in codecs]
    smallest = min(results, key=lambda result: result.bytes)
    close = [result for result in results if result.bytes <= _SIZE_TOLERANCE * smallest.bytes]
    best = min(close, key=lambda result: result.write_seconds + result.read_seconds)
    return Benchmark(
        sample_rows=sample.num_rows,
        raw_bytes=sample.nbytes,
        codecs=results,
        recommendation=best.codec,
        reason="the smallest" if best is smallest else "the fastest within 10% of the smallest",
    )


def _sample(rows: Rows, size: int) -> pa.RecordBatch:
    """Take up to `size` rows, as a few contiguous stretches from across the table.

    Scattered rows would compress worse than the table does.
    """
    if size < len(rows):
        steps = np.arange(size)
        gaps = steps * _STRETCHES // size * (len(rows) - size) // (_STRETCHES - 1)
        rows = rows.pick(steps + gaps)
    arrays = [conform(array, nulls_as_strings(array.type)) for array in rows.block(0, size).columns]
    return pa.record_batch(arrays, names=[f"c{at}" for at in range(len(arrays))])


def _measure(
    sample: pa.RecordBatch, dictionary: list[str], codec: Codec, repeats: int
) -> CodecResult:
    """Measure one codec's output size on the sample, and its best write and read times."""
    write = read = float("inf")
    for _ in range(repeats):
        sink, started = pa.BufferOutputStream(), time.perf_counter()
        with parquet_writer(sink, sample.schema, dictionary, codec) as writer:
            writer.write_batch(sample)
        content, written = sink.getvalue(), time.perf_counter()
        pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        write, read = min(write, written - started), min(read, time.perf_counter() - written)
    return CodecResult(
        codec=codec,
        bytes=content.size,
        ratio=round(sample.nbytes / content.size, 3),
        write_seconds=round(write, 6),
        read_seconds=round(read, 6),
        write_mb_per_second=round(sample.nbytes / 1e6 / write, 3),
        read_mb_per_second=round(sample.nbytes / 1e6 / read, 3),
    )
