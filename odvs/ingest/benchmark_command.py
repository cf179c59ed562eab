"""`odvs benchmark`: compare the codecs on a source or a stored commit, and time an ingest."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from odvs.backend import Backend
from odvs.errors import InputError
from odvs.ingest.benchmark import CODECS, compare_codecs
from odvs.ingest.job import Job
from odvs.ingest.read import ingest
from odvs.ingest.request import make_request
from odvs.ingest.run import STEPS, commit
from odvs.ingest.transform import transform
from odvs.ingest_options import ReadKeywords
from odvs.names import quoted
from odvs.provenance import Benchmark
from odvs.sources.locations.uris import public_uri
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Snapshot
from odvs.storage.read.snapshot_reader import SnapshotReader

Outcome = TypeVar("Outcome")

_REPEATS = 3


def benchmark_source(
    backend: Backend,
    source: Any,
    dataset: str | None,
    codecs: Sequence[str] | None,
    sample_n: int,
    full_pipeline: bool,
    read_options: Mapping[str, Any],
) -> Benchmark:
    """Compare the codecs on a source, read by the rules of `dataset` and then `read_options`.

    With `full_pipeline`, also time each ingest step in a temporary store. Nothing is written to the
    dataset.
    """
    if unknown := [codec for codec in codecs or () if codec not in CODECS]:
        raise InputError(f"There is no codec {quoted(unknown[0])}.", f"Use {', '.join(CODECS)}.")
    _check_sample(sample_n)
    rules = Head.of_branch(backend.catalog.find(dataset) if dataset else None, MAIN).rules
    given = make_request(dataset or "benchmark", read_options, ReadKeywords)
    backend.settings.make_home()
    cache = backend.settings.home / "cache"
    cache.mkdir(parents=True, exist_ok=True)
    seconds: dict[str, float] = {}

    def timed(step: Callable[..., Outcome], *arguments: Any) -> Outcome:
        started = time.perf_counter()
        outcome = step(*arguments)
        seconds[step.__name__] = round(time.perf_counter() - started, 6)
        return outcome

    # The temporary store is under the home, so that the times are those of the warehouse's disk.
    with tempfile.TemporaryDirectory(dir=cache) as home:
        scratch = backend.scratch(Path(home))
        options = {**read_options, **given.applied_to(rules).model_dump(exclude={"metadata"})}
        request = dataset or "benchmark", source, options
        job = Job(scratch, *request, frame=False)
        # Read in the real home, whose cache has the downloads and outlasts this benchmark.
        reading = Job(backend, *request, frame=False, head=Head())
        batch = timed(ingest, reading)
        for step in STEPS if full_pipeline else [transform]:
            batch = timed(step, job, batch)
        if not len(batch.rows):
            raise InputError(f"{public_uri(job.source)} has no rows to measure.")
        chosen = [codec for codec in CODECS if codec in (codecs or CODECS)]
        result = compare_codecs(batch.rows, chosen, sample_n, _REPEATS)
        if full_pipeline:
            timed(commit, job, batch)
            timed(read, job)
    steps = seconds if full_pipeline else None
    return result.model_copy(update={"dataset": dataset, "step_seconds": steps})


def benchmark_snapshot(backend: Backend, snapshot: Snapshot, sample_n: int) -> Benchmark:
    """Compare the compression codecs on a sample of a stored commit's rows."""
    _check_sample(sample_n)
    rows, name = SnapshotReader(snapshot, backend.workspace()).rows(), snapshot.table.display_name
    if not len(rows):
        raise InputError(f"{quoted(name)} has no rows to measure.")
    return compare_codecs(rows, CODECS, sample_n, _REPEATS).model_copy(update={"dataset": name})


def _check_sample(sample_n: int) -> None:
    """Refuse a sample size of less than one row."""
    if sample_n < 1:
        raise InputError("The sample needs at least one row.", "Raise --sample-n.")


def read(job: Job) -> int:
    """Read back all that the benchmark committed, and return the number of rows.

    This function's name is its key in `step_seconds`.
    """
    head = job.backend.catalog.load(job.name).ref(MAIN)
    assert head is not None, "the benchmark has just committed"
    return sum(SnapshotReader(head, job.workspace).rows().drain(lambda block, _: len(block)))
