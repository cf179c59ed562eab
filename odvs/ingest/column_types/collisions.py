"""Keeping the text where typing would lose something, as between the versions `3.1` and `3.10`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import Indices, concat_masks, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.types import TIMESTAMP_UTC, type_name
from odvs.columnar.workspace import Piece
from odvs.engines.local.matching import rows_differ
from odvs.errors import InputError
from odvs.ingest.batch import Batch
from odvs.ingest.column_types.plans import ColumnPlan
from odvs.ingest.job import Job
from odvs.names import quoted
from odvs.sources.inference.results import InferredColumn, TypeAmbiguity
from odvs.storage.metadata.partitioning import PartitionColumn

# As in 3.10, but not in 3.0, which is how programs write a whole number among fractions.
_SPARE_ZERO = r"[.,]\d+0$"


def keep_offsets_as_text(
    name: str, column: InferredColumn, texts: Sequence[Piece], plan: ColumnPlan
) -> InferredColumn:
    """Keep times with a UTC offset as text, unless the user or the dataset asks for instants."""
    in_given_format = plan.style.strict_date and column.format == plan.style.date_format
    asked = plan.declared or plan.orders_by_time or in_given_format
    if not column.moved_to_utc or asked or plan.stored == TIMESTAMP_UTC:
        return column
    remedy = f"To store their instants in UTC, pass --types {quoted(f'{name}=timestamptz')}."
    return InferredColumn(
        pa.string(), texts, doubt=TypeAmbiguity("its times would lose their offsets", remedy)
    )


@dataclass(frozen=True, order=True)
class SpellingCollision:
    """Two spellings of one typed value, which would make different rows or keys equal."""

    # The later row's number among the rows read, and the earlier one's.
    rows: tuple[int, int]
    column: str
    example: str


def find_collisions(
    batch: Batch, rows: Indices, firsts: Indices, names: Sequence[str]
) -> Iterator[SpellingCollision]:
    """Find, in each named column, the first value that two equal rows spelled differently.

    Each of `rows` equals the row at the same position in `firsts`.
    """
    if batch.texts is None or not len(rows):
        return
    for name in (name for name in batch.texts.names if name in names):
        text = batch.texts.select([name])
        unlike = np.flatnonzero(rows_differ(text.pick(rows), text.pick(firsts)))
        # Reading both NA and an empty cell as null is cleaning, which the report counts.
        values = batch.rows.select([name]).pick(rows[unlike])
        if len(unlike := unlike[concat_masks(to_mask(v.is_valid()) for v in values.arrays())]):
            pair = np.array([firsts[unlike[0]], rows[unlike[0]]])
            cells = zip(text.pick(pair).column(name).to_pylist(), pair, strict=True)
            example = " and ".join(f"{quoted(cell)} on {batch.place_of(at)}" for cell, at in cells)
            earlier, later = batch.source_rows[pair].tolist()
            yield SpellingCollision((later, earlier), name, example)


def find_padded_keys(batch: Batch) -> Iterator[SpellingCollision]:
    """Find a key such as `3.10`, which as a number would replace the `3.1` of another commit."""
    if batch.texts is None:
        return
    for name in (name for name in batch.texts.names if name in batch.rules.key):
        if not pa.types.is_floating(batch.rows.schema.field(name).type):
            continue
        text = batch.texts.select([name])
        padded = concat_masks(
            to_mask(pc.match_substring_regex(t, _SPARE_ZERO)) for t in text.arrays()
        )
        for at in np.flatnonzero(padded)[:1].tolist():
            cell, row = text.block(at, at + 1)[0][0].as_py(), int(batch.source_rows[at])
            example = f"{quoted(cell)} on {batch.place_of(at)} and the same with a zero less"
            yield SpellingCollision((row, row), name, example)


def resolve_collisions(
    job: Job, batch: Batch, collisions: Iterable[SpellingCollision]
) -> dict[str, str]:
    """Decide which columns with collisions stay text, and return a warning for each by name.

    Raises InputError for a column that needs its type, such as a sort column or a stored one.
    """
    rules, names = batch.rules, batch.rows.names
    needed = {
        *(PartitionColumn.parse(text, names, names).column for text in rules.partition_columns),
        *rules.sort_columns,
        rules.newest_by,
        *(batch.window.columns if batch.window else ()),
    }
    stored = {column.name for column in job.source_columns if column.has_type}
    warnings: dict[str, str] = {}
    for collision in sorted(collisions):
        name, kind = collision.column, type_name(batch.rows.schema.field(collision.column).type)
        cause = (
            f"{collision.example} would be one {kind} value, which makes different rows or keys "
            "equal."
        )
        same = f"If they mean the same, pass --types {quoted(f'{name}={kind}')}."
        if name in needed or (name in stored and not job.request.allow_breaking):
            breaking = " and --allow-breaking" if name in stored else ""
            breaking += ", with the whole state" if breaking and job.request.partial else ""
            raise InputError(
                f"In column {quoted(name)}, {cause}",
                f"{same} If they differ, pass --types {quoted(f'{name}=string')}{breaking}.",
            )
        warnings.setdefault(name, f"Column {quoted(name)} stays text because {cause} {same}")
    return warnings


def as_text(batch: Batch, names: Iterable[str]) -> tuple[Rows, Counter[str]]:
    """Return the batch's rows with these columns put back to their source text.

    Also count, by column, the words such as NA that are no longer null.
    """
    assert batch.texts is not None
    fields, columns, words = list(batch.rows.schema), list(batch.rows.columns), Counter[str]()
    for name in names:
        at, text = batch.rows.names.index(name), batch.texts.select([name])
        for values in batch.rows.arrays(at):
            words[name] += values.null_count
        for cells in text.arrays():
            words[name] -= cells.null_count + pc.equal(cells, "").true_count
        fields[at], columns[at] = pa.field(name, pa.string()), text.columns[0]
    return batch.rows.with_columns(fields, columns), words


def reported_as_text(
    job: Job, batch: Batch, warnings: Mapping[str, str], words: Counter[str]
) -> Batch:
    """Take back what the report and the rules say about the typing of columns that stay text."""
    if not warnings:
        return batch
    report, given = batch.report, job.head.rules.formats
    formats = {n: f for n, f in batch.rules.formats.items() if n not in warnings or n in given}
    read_in = {n: f for n, f in report.sources[0].formats.items() if n not in warnings}
    outdated = tuple(f"Column {quoted(name)} " for name in warnings)
    return replace(batch, rules=batch.rules.model_copy(update={"formats": formats})).with_report(
        null_words=dict(Counter(report.null_words) - words),
        sources=[file.model_copy(update={"formats": read_in}) for file in report.sources],
        warnings=[*(w for w in report.warnings if not w.startswith(outdated)), *warnings.values()],
    )
