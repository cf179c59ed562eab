"""Step 2 on Spark: the blocks are transformed until they agree on names and types.

A column's type depends on all of its values, but only through a few telling ones: the one word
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
from odvs.engines.spark.blocks import ORDER, Block, Tagged
from odvs.engines.spark.cluster import PersistedBlocks
from odvs.errors import InputError, OdvsError, RejectedError, StorageError
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.ingest.read import as_batch
from odvs.ingest.spark.batch import LINE, NO_ROWS, SparkBatch, rows_of, tagged, unless_refused
from odvs.ingest.transform import clean_and_type, conclude
from odvs.ingest.window import Window
from odvs.ingest.window_rules import refuse_rows_outside
from odvs.provenance import TransformReport
from odvs.sources.locations.uris import public_uri
from odvs.sources.manifest import RowPositions
from odvs.sources.read import FileRows, as_table

_SAMPLE_ROWS = 256
_SAMPLE_BYTES = 1 << 20
# A stretch this short is not searched further for the row that tells.
_SHORT = 16
# Cells or rows by what was done to them, and by column.
Tally = Counter[tuple[str, str]]
NULL_WORDS = "null_words"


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


@dataclass(frozen=True)
class Delivery:
    """Its files without their rows, by the kind of their blocks and in order."""

    attach: Callable[[Workspace], Job]
    parts: dict[object, FileRows]
    first_rows: dict[object, int]
    # One file of each shape, so that every block gets all the columns.
    shapes: list[object]
    sample: tuple[Block, ...] = ()

    def start_of(self, block: Block) -> int:
        if block.kind not in self.first_rows:
            raise StorageError("The source changed while it was being read.", "Try again.")
        return self.first_rows[block.kind] + int(block.tags[ORDER][0])


def _delivery(job: Job, parts: dict[object, FileRows], raw: PersistedBlocks) -> Delivery:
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


def _shape(part: FileRows) -> object:
    """All of a file that the transforms look at, but for its rows."""
    options = part.entry.read_options
    schema = part.read.rows.schema.serialize().to_pybytes()
    spelled = options.get("delimiter"), options.get("quoting")
    return schema, *part.read.headers, part.keys, tuple(part.partition), *spelled


def _typed(raw: PersistedBlocks, delivery: Delivery) -> PersistedBlocks:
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


def _with_telling_rows(raw: PersistedBlocks, delivery: Delivery, starts: set[int]) -> Delivery:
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


@dataclass(frozen=True)
class Outcome:
    """What became of one block. `batch` has no rows."""

    decision: object
    batch: Batch | None
    tally: Tally
    refusal: OdvsError | None = None


def _reported(batch: SparkBatch, kept: PersistedBlocks, outcomes: list[Outcome]) -> Batch:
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


class Typist:
    def __init__(self, delivery: Delivery, workspace: Workspace) -> None:
        self._delivery, self._job = delivery, delivery.attach(workspace)
        self._sample = list(delivery.sample)

    def of_no_rows(self) -> Outcome:
        return _outcome(self._run([]))

    def type_block(self, block: Block) -> tuple[Outcome, Tagged | None]:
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
        return outcome, Tagged(rows.pick(own), {ORDER: start + at, LINE: lines})

    def telling_rows(self, block: Block) -> Iterator[Block]:
        """Few rows of the block that sway the sample's decision as all of them do."""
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
        """The sample without the block's own rows."""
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

    def _tally_of(self, others: list[Block], block: Block, outcome: Outcome) -> Tally:
        """What the sample's rows add under this decision, which alone they may not come to."""
        anchor, alone = self._sample, _outcome(self._run(self._sample))
        if alone.decision != outcome.decision:
            anchor, alone = [*others, block], outcome
        return _outcome(self._run([*anchor, *others])).tally - alone.tally

    def _run(self, blocks: Sequence[Block]) -> Batch | OdvsError:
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
    places = RowPositions.of_numbers(np.arange(len(block)), block.tags[LINE])
    read = replace(part.read, rows=rows_of(block.cells), places=places)
    return replace(part, read=read, entry=part.entry.model_copy(update={"rows": len(block)}))


def _without_rows(part: FileRows) -> FileRows:
    return replace(part, entry=part.entry.model_copy(update={"rows": 0}))


def _decision(done: Batch | OdvsError) -> object:
    if isinstance(done, OdvsError):
        return str(done)
    schema: pa.Schema = done.rows.schema
    formats = done.report.sources[0].formats
    texts = () if done.texts is None else tuple(done.texts.names)
    kinds = [(str(field.type), json_spelling(field)) for field in schema]
    return (*schema.names, *kinds, *done.labels, *sorted(formats.items()), texts)


def _outcome(done: Batch | OdvsError) -> Outcome:
    if isinstance(done, OdvsError):
        return Outcome(_decision(done), None, Counter(), done)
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
    return Outcome(_decision(done), empty.reporting(sources=done.report.sources[:1]), tally)
