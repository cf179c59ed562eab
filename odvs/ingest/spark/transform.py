"""Step 2 on Spark: the blocks are transformed until they agree on names and types.

A column's type depends on all of its values, but only through a few decisive ones: the one word
among numbers, the one date that cannot have the month first. So each block is transformed together
with a small sample of the delivery. While the blocks come to different decisions, the rows that
sway them join the sample.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import starts_of
from odvs.columnar.rows import Rows
from odvs.columnar.text import json_spelling
from odvs.columnar.workspace import Workspace
from odvs.engines.spark.blocks import ORDER, Block, TaggedRows
from odvs.engines.spark.cluster import PersistedBlocks
from odvs.errors import InputError, OdvsError, RejectedError, StorageError
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.ingest.read import as_batch
from odvs.ingest.slices import Scope
from odvs.ingest.spark.batch import LINE, NO_ROWS, SparkBatch, raise_refusals, rows_of, tagged
from odvs.ingest.transform import clean_and_type, finish_transform
from odvs.ingest.window_rules import refuse_rows_outside
from odvs.provenance import TransformReport
from odvs.sources.locations.uris import public_uri
from odvs.sources.manifest import RowPositions
from odvs.sources.read import FileRows, as_table

_SAMPLE_ROWS = 256
_SAMPLE_BYTES = 1 << 20
# A stretch this short is not searched further for the row that decides a type.
_SHORT = 16
# Counts of changed cells or rows, by the transform's name and the column's.
Tally = Counter[tuple[str, str]]
NULL_WORDS = "null_words"


@dataclass(frozen=True)
class SparkDelivery:
    """What a task needs to transform a block: the job, the source's files and a shared sample.

    `parts` has the files in order and without their rows, by the kind of their blocks.
    """

    attach: Callable[[Workspace], Job]
    parts: dict[object, FileRows]
    first_rows: dict[object, int]
    # One file of each shape, so that every block gets all the columns.
    shapes: list[object]
    sample: tuple[Block, ...] = ()

    def start_of(self, block: Block) -> int:
        """Return the number of a block's first row among all the rows read."""
        if block.kind not in self.first_rows:
            raise StorageError("The source changed while it was being read.", "Try again.")
        return self.first_rows[block.kind] + int(block.tags[ORDER][0])


@dataclass(frozen=True)
class BlockOutcome:
    """The result of transforming one block: its names and types, and its counts or its error.

    `batch` has no rows.
    """

    decision: object
    batch: Batch | None
    tally: Tally
    refusal: OdvsError | None = None


def transform(job: Job, batch: SparkBatch) -> Batch:
    """Name, clean and type the batch's columns on Spark, again until all blocks agree."""
    assert batch.parts is not None, "a batch is transformed once"
    with job.step():
        delivery = _delivery(job, batch.parts, batch.kept)
        while True:
            kept = _typed(batch.kept, delivery)
            # The first block to come to each decision.
            firsts = {outcome.decision: start for start, outcome in reversed(kept.notes)}
            if len(firsts) < 2:
                break
            delivery = _with_deciding_rows(batch.kept, delivery, set(firsts.values()))
        outcomes = [outcome for _, outcome in kept.notes]
        outcomes = outcomes or [BlockTyper(delivery, job.workspace).of_no_rows()]
        return finish_transform(job, _reported(batch, kept, outcomes), _refuse_rows_outside)


def _delivery(job: Job, parts: dict[object, FileRows], raw: PersistedBlocks) -> SparkDelivery:
    """Describe the source for the tasks.

    If it has several blocks, its first rows are the sample.
    """
    starts = starts_of([part.entry.rows for part in parts.values()]).tolist()
    shapes = {_shape(part): kind for kind, part in reversed(parts.items())}
    sample: tuple[Block, ...] = ()
    if len(raw.held) > 1:
        first = raw.held[0]
        sample = (
            raw.fetch(first, min(_SAMPLE_ROWS, first.rows * _SAMPLE_BYTES // first.size + 1)),
        )
    first_rows = dict(zip(parts, starts, strict=False))
    return SparkDelivery(job.detached(), parts, first_rows, list(shapes.values()), sample)


def _shape(part: FileRows) -> object:
    """Make a key of all that the transforms look at in a file, apart from its rows."""
    options = part.entry.read_options
    schema = part.read.rows.schema.serialize().to_pybytes()
    spelled = options.get("delimiter"), options.get("quoting")
    return schema, *part.read.headers, part.keys, tuple(part.partition), *spelled


def _typed(raw: PersistedBlocks, delivery: SparkDelivery) -> PersistedBlocks:
    """Transform every block on Spark. The notes are each block's start and outcome, in order."""
    block_bytes = raw.cluster.block_bytes

    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Any]:
        typer = BlockTyper(delivery, workspace)
        for block in blocks:
            outcome, rows = typer.type_block(block)
            yield delivery.start_of(block), outcome
            yield from () if rows is None else rows.blocks(block_bytes)

    kept = raw.cluster.keep(raw.evenly(), run)
    kept.notes.sort(key=lambda note: note[0])
    return kept


def _with_deciding_rows(
    raw: PersistedBlocks, delivery: SparkDelivery, starts: set[int]
) -> SparkDelivery:
    """Add to the sample the rows that decide the types in the blocks that begin at `starts`."""

    def run(_: int, blocks: Iterable[Block], workspace: Workspace) -> Iterator[Block]:
        for block in blocks:
            if delivery.start_of(block) in starts:
                yield from BlockTyper(delivery, workspace).deciding_rows(block)

    if not (found := raw.cluster.collect(raw.evenly(), run)):
        raise InputError(
            "Parts of the source give a column different types, and no few rows settle it.",
            "Name the types with --types, or use --engine local.",
        )
    return replace(delivery, sample=(*delivery.sample, *found))


def _reported(batch: SparkBatch, kept: PersistedBlocks, outcomes: list[BlockOutcome]) -> Batch:
    """Make the transformed batch from blocks that agree, and add up their reports.

    If they agree on an error, raise it.
    """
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
    return held.with_report(
        sources=[source.model_copy(update=formats) for source in batch.report.sources],
        transforms=list(map(added_up, typed.report.transforms)),
        null_words=by_column(NULL_WORDS),
        empty_rows=tally["drop_empty_rows", ""],
    ).with_warnings(*_once_each(said))


def _once_each(warnings: Iterable[str]) -> list[str]:
    """Drop the warnings that repeat an earlier one with other values or lines as examples."""
    first: dict[tuple[str, ...], str] = {}
    for warning in warnings:
        subject = re.findall(r'[Cc]olumns? ("[^"]*")|as text: ("[^"]*")', warning)[:1]
        wording = re.sub(r'"[^"]*"|[\d,]|(?<=line )\S+ of \S+|s\b|\s', "", warning)
        first.setdefault((wording, *map(str, subject)), warning)
    return list(first.values())


def _refuse_rows_outside(batch: Batch, window: Scope) -> None:
    """Check on Spark that every row lies in the window, and raise one error for all that do not."""
    assert isinstance(batch, SparkBatch)
    attach = batch.detached()

    def run(_: int, blocks: Iterable[Block], __: Workspace) -> Iterator[RejectedError]:
        for block in blocks:
            try:
                refuse_rows_outside(attach(tagged(block)), window)
            except RejectedError as error:
                yield error

    raise_refusals(batch.kept.cluster.collect(batch.kept.blocks(), run))


class BlockTyper:
    """Transforms blocks of rows one at a time, each together with the delivery's shared sample."""

    def __init__(self, delivery: SparkDelivery, workspace: Workspace) -> None:
        self._delivery, self._job = delivery, delivery.attach(workspace)
        self._sample = list(delivery.sample)

    def of_no_rows(self) -> BlockOutcome:
        """Transform the files' headers alone, for a source that has no rows."""
        return _outcome(self._run([]))

    def type_block(self, block: Block) -> tuple[BlockOutcome, TaggedRows | None]:
        """Transform one block, and return its outcome and its rows. A refusal has no rows."""
        others = self._beside(block)
        done = self._run([*others, block])
        outcome = _outcome(done)
        if isinstance(done, OdvsError):
            return outcome, None
        if others and outcome.tally:
            outcome = replace(outcome, tally=outcome.tally - self._tally_of(others, block, outcome))
        start = self._delivery.start_of(block)
        before = sum(len(other) for other in others if self._delivery.start_of(other) < start)
        own = np.flatnonzero(
            (done.source_rows >= before) & (done.source_rows < before + len(block))
        )
        at = done.source_rows[own] - before
        is_frame = self._job.frame is not None
        lines = start + at + 1 if is_frame else block.tags[LINE][at]
        rows = done.rows
        if (texts := done.texts) is not None:
            rows = rows.with_columns([*rows.schema, *texts.schema], [*rows.columns, *texts.columns])
        return outcome, TaggedRows(rows.pick(own), {ORDER: start + at, LINE: lines})

    def deciding_rows(self, block: Block) -> Iterator[Block]:
        """Find a few rows of the block that change the sample's types as the whole block does."""
        decision = _decision(self._run(self._sample))
        waiting = [block]
        while waiting:
            stretch = waiting.pop()
            swayed = _decision(self._run([*self._beside(stretch), stretch]))
            if swayed == decision:
                continue
            if len(stretch) > _SHORT:
                halves = np.array_split(np.arange(len(stretch)), 2)
                waiting += map(stretch.take, reversed(halves))
            else:
                self._sample, decision = [*self._beside(stretch), stretch], swayed
                yield stretch

    def _beside(self, block: Block) -> list[Block]:
        """Return the sample without the block's own rows."""
        first, last = block.tags[ORDER][[0, -1]]
        others = []
        for other in self._sample:
            numbers = other.tags[ORDER]
            if other.kind != block.kind or numbers[-1] < first or last < numbers[0]:
                others.append(other)
            else:
                sides = np.flatnonzero(numbers < first), np.flatnonzero(numbers > last)
                others += [other.take(side) for side in sides if len(side)]
        return others

    def _tally_of(self, others: list[Block], block: Block, outcome: BlockOutcome) -> Tally:
        """Count what the sample's rows `others` add to a block's tally, so it can be subtracted.

        They are counted under the block's decision, which alone they may not come to.
        """
        anchor, alone = self._sample, _outcome(self._run(self._sample))
        if alone.decision != outcome.decision:
            anchor, alone = [*others, block], outcome
        return _outcome(self._run([*anchor, *others])).tally - alone.tally

    def _run(self, blocks: Sequence[Block]) -> Batch | OdvsError:
        """Run the local transform on these blocks together, and return its batch or its refusal."""
        delivery, job = self._delivery, self._job
        place = {kind: at for at, kind in enumerate(delivery.parts)}
        placed = [
            ((place[kind], -1), _without_rows(delivery.parts[kind])) for kind in delivery.shapes
        ]
        placed += [
            ((place[b.kind], delivery.start_of(b)), _with_rows(delivery.parts[b.kind], b))
            for b in blocks
        ]
        parts = [part for _, part in sorted(placed, key=lambda pair: pair[0])]
        try:
            read = as_table(parts, public_uri(job.source), job.workspace)
            batch = as_batch(job, replace(read, warnings=[]), [part.entry for part in parts])
            return clean_and_type(job, batch)
        except (InputError, RejectedError) as error:
            return error


def _with_rows(part: FileRows, block: Block) -> FileRows:
    """Return a file's description with one block as its rows."""
    places = RowPositions.of_numbers(np.arange(len(block)), block.tags[LINE])
    read = replace(part.read, rows=rows_of(block.cells), places=places)
    return replace(part, read=read, entry=part.entry.model_copy(update={"rows": len(block)}))


def _without_rows(part: FileRows) -> FileRows:
    return replace(part, entry=part.entry.model_copy(update={"rows": 0}))


def _decision(done: Batch | OdvsError) -> object:
    """Sum up what all blocks must agree on: the names, types and formats, or else the error."""
    if isinstance(done, OdvsError):
        return str(done)
    schema: pa.Schema = done.rows.schema
    formats = done.report.sources[0].formats
    texts = () if done.texts is None else tuple(done.texts.names)
    kinds = [(str(field.type), json_spelling(field)) for field in schema]
    return (*schema.names, *kinds, *done.labels, *sorted(formats.items()), texts)


def _outcome(done: Batch | OdvsError) -> BlockOutcome:
    """Reduce a transformed batch, or its error, to an outcome that has counts but no rows."""
    if isinstance(done, OdvsError):
        return BlockOutcome(_decision(done), None, Counter(), done)
    tally: Tally = Counter({(NULL_WORDS, name): n for name, n in done.report.null_words.items()})
    for report in done.report.transforms:
        if report.unit == "cell":
            tally += Counter({(report.name, name): int(n) for name, n in report.details.items()})
        elif report.unit == "row":
            tally += Counter({(report.name, ""): report.changed})
    empty = replace(
        done, rows=Rows.empty(done.rows.schema), places=RowPositions(), source_rows=NO_ROWS
    )
    if done.texts is not None:
        empty = replace(empty, texts=Rows.empty(done.texts.schema))
    return BlockOutcome(_decision(done), empty.with_report(sources=done.report.sources[:1]), tally)
