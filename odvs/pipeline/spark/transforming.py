"""Step 2 on Spark: the blocks are transformed until they agree on names and types."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from odvs.columnar.indices import starts_of
from odvs.columnar.workspace import Workspace
from odvs.engines.spark.blocks import Block
from odvs.engines.spark.cluster import Kept
from odvs.errors import InputError, RejectedError
from odvs.pipeline.batch import Batch
from odvs.pipeline.job import Job
from odvs.pipeline.results import TransformReport
from odvs.pipeline.spark.batches import SparkBatch, tagged, unless_refused
from odvs.pipeline.spark.typing_blocks import NULL_WORDS, Delivery, Outcome, Tally, Typist
from odvs.pipeline.transform import conclude
from odvs.pipeline.window import Window
from odvs.pipeline.window_rules import refuse_rows_outside
from odvs.sources.read import Part

_SAMPLE_ROWS = 256
_SAMPLE_BYTES = 1 << 20


def transform(job: Job, batch: SparkBatch) -> Batch:
    assert batch.parts is not None, "a batch is transformed once"
    with job.step():
        delivery = _delivery(job, batch.parts, batch.kept)
        while True:
            kept = _typed(batch.kept, delivery)
            # The first block to come to each decision.
            firsts = {outcome.decision: start for start, outcome in reversed(kept.notes)}
            if len(firsts) < 2:
                break
            delivery = _with_telling_rows(batch.kept, delivery, set(firsts.values()))
        outcomes = [outcome for _, outcome in kept.notes]
        outcomes = outcomes or [Typist(delivery, job.workspace).of_no_rows()]
        return conclude(job, _reported(batch, kept, outcomes), _refuse_rows_outside)


def _delivery(job: Job, parts: dict[object, Part], raw: Kept) -> Delivery:
    starts = starts_of([part.entry.rows for part in parts.values()]).tolist()
    shapes = {_shape(part): kind for kind, part in reversed(parts.items())}
    sample: tuple[Block, ...] = ()
    if len(raw.held) > 1:
        first = raw.held[0]
        sample = (
            raw.fetch(first, min(_SAMPLE_ROWS, first.rows * _SAMPLE_BYTES // first.size + 1)),
        )
    first_rows = dict(zip(parts, starts, strict=False))
    return Delivery(job.detached(), parts, first_rows, list(shapes.values()), sample)


def _shape(part: Part) -> object:
    """All of a file that the transforms look at, but for its rows."""
    options = part.entry.read_options
    schema = part.read.rows.schema.serialize().to_pybytes()
    spelled = options.get("delimiter"), options.get("quoting")
    return schema, *part.read.headers, part.keys, tuple(part.partition), *spelled


def _typed(raw: Kept, delivery: Delivery) -> Kept:
    block_bytes = raw.cluster.block_bytes

    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
        typist = Typist(delivery, workspace)
        for block in blocks:
            outcome, rows = typist.type_block(block)
            yield delivery.start_of(block), outcome
            yield from () if rows is None else rows.blocks(block_bytes)

    kept = raw.cluster.keep(raw.evenly(), run)
    kept.notes.sort(key=lambda note: note[0])
    return kept


def _with_telling_rows(raw: Kept, delivery: Delivery, starts: set[int]) -> Delivery:
    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Block]:
        for block in blocks:
            if delivery.start_of(block) in starts:
                yield from Typist(delivery, workspace).telling_rows(block)

    if not (found := raw.cluster.collect(raw.evenly(), run)):
        raise InputError(
            "Parts of the source give a column different types, and no few rows settle it.",
            "Name the types with --types, or use --engine local.",
        )
    return replace(delivery, sample=(*delivery.sample, *found))


def _reported(batch: SparkBatch, kept: Kept, outcomes: list[Outcome]) -> Batch:
    if (typed := outcomes[0].batch) is None:
        assert outcomes[0].refusal is not None
        raise outcomes[0].refusal
    tally: Tally = sum((outcome.tally for outcome in outcomes), Counter())

    def by_column(name: str) -> dict[str, int]:
        return {column: tally[name, column] for column in typed.rows.names if tally[name, column]}

    def added_up(report: TransformReport) -> TransformReport:
        if report.unit not in ("cell", "row"):
            return report
        details = by_column(report.name)
        changed = tally[report.name, ""] + sum(details.values())
        return report.model_copy(update={"changed": changed, "details": details})

    said = (warning for o in outcomes if o.batch for warning in o.batch.report.warnings)
    formats = {"formats": typed.report.sources[0].formats}
    # A block knows the columns' names, and the driver knows all the files.
    headings = dict(zip(typed.headings, batch.headings.values(), strict=True))
    held = batch.holding_typed(kept, typed.rows.schema, typed.texts)
    held = replace(held, labels=typed.labels, rules=typed.rules, headings=headings)
    return held.reporting(
        sources=[source.model_copy(update=formats) for source in batch.report.sources],
        transforms=list(map(added_up, typed.report.transforms)),
        null_words=by_column(NULL_WORDS),
        empty_rows=tally["drop_empty_rows", ""],
    ).warning(*_once_each(said))


def _once_each(warnings: Iterable[str]) -> list[str]:
    """Blocks say the same thing with other values and lines as their examples."""
    first: dict[tuple[str, ...], str] = {}
    for warning in warnings:
        subject = re.findall(r'[Cc]olumns? ("[^"]*")|as text: ("[^"]*")', warning)[:1]
        wording = re.sub(r'"[^"]*"|[\d,]|(?<=line )\S+ of \S+|s\b|\s', "", warning)
        first.setdefault((wording, *map(str, subject)), warning)
    return list(first.values())


def _refuse_rows_outside(batch: Batch, window: Window) -> None:
    assert isinstance(batch, SparkBatch)
    attach = batch.detached()

    def run(_: int, blocks: Iterable[Block], __: Workspace) -> Iterator[RejectedError]:
        for block in blocks:
            try:
                refuse_rows_outside(attach(tagged(block)), window)
            except RejectedError as error:
                yield error

    unless_refused(batch.kept.cluster.collect(batch.kept.blocks(), run))
