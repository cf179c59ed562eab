"""Giving text columns their types: the user's, else the dataset's, else their own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import pyarrow as pa
from pyarrow import types

from odvs.columnar.casting import Cast, LossyCastError, conform, retype
from odvs.columnar.json_text import is_valid, unquoted
from odvs.columnar.text import SPELLING, to_text
from odvs.columnar.threads import in_parallel
from odvs.columnar.types import JSON, UUID, is_number, nulls_as_strings, type_name, widen
from odvs.columnar.workspace import Piece
from odvs.errors import InputError
from odvs.ingest.batch import Batch
from odvs.ingest.column_types.collisions import keep_offsets_as_text
from odvs.ingest.column_types.plans import (
    MIXED_FORMATS,
    ColumnPlan,
    bind_columns,
    plan_columns,
    separators,
)
from odvs.ingest.column_types.problems import refuse_cast_errors, type_warnings
from odvs.ingest.job import Job
from odvs.names import quoted
from odvs.provenance import provenance_of
from odvs.schema.dtypes import parse_dtype
from odvs.sources.inference.infer import Inference
from odvs.sources.inference.json_types import JsonTypes, may_spell
from odvs.sources.inference.numbers import DECIMAL_MARKS
from odvs.sources.inference.parsing import MISSING_MARKS, all_match, any_matches, parse
from odvs.sources.inference.results import ColumnFormat, InferredColumn, TypeAmbiguity, load_pieces
from odvs.sources.json.values import ARRAY, OBJECT, STRING, as_untyped, openers_of, shield_numbers
from odvs.sources.untyped_text import IN_CELLS, IN_JSON, TextOrigin, spelling_of
from odvs.storage.metadata.schemas import Column


def settle_types(job: Job, batch: Batch, matches: Sequence[Column | None]) -> Batch:
    """Give each column of the batch its type, convert its values, and warn of doubtful cases.

    `matches` has the dataset's column for each, or None. Values that do not fit a declared or
    stored type are refused.
    """
    batch = bind_columns(job, batch)
    rows, plans = batch.rows, plan_columns(job, batch, matches)
    inference = Inference(MISSING_MARKS if batch.rules.transform else (), job.workspace)

    def settle(at: int) -> tuple[InferredColumn, list[str]]:
        return _settle(job, rows.schema.field(at), rows.columns[at], plans[at], inference)

    with job.workspace.track("Finding types", len(plans)) as advance:
        done = []
        for outcome in in_parallel(settle, range(len(plans))):
            done.append(outcome)
            advance(1)
    first = [column for column, _ in done]
    for at, style in _revised_formats(job, batch, plans, first).items():
        plans[at] = replace(plans[at], style=style)
        done[at] = settle(at)
    settled = [column for column, _ in done]
    refuse_cast_errors(job, batch, plans, settled, inference)
    warnings = [text for _, texts in done for text in texts]
    return _typed(batch, plans, settled).with_warnings(
        *warnings, *type_warnings(batch, plans, settled, inference)
    )


def _revised_formats(
    job: Job, batch: Batch, plans: Sequence[ColumnPlan], settled: Sequence[InferredColumn]
) -> dict[int, ColumnFormat]:
    """Find the columns to read again in another format, given what the other columns have shown.

    Returns the new format by column position. What is remembered from earlier files breaks a tie
    only if this file does not speak against it.
    """
    columns = list(zip(plans, settled, batch.rows.columns, strict=True))
    commas = any(column.format == "comma" for column in settled)
    refuted = {
        p.style.date_format
        for p, c, _ in columns
        if _formats_conflict(p.style.date_format, c.format)
    }

    @cache
    def points() -> bool:
        return any(
            column.format == "point" or (column.plain and _has_decimal_points(texts))
            for field, (_, column, texts) in zip(batch.rows.schema, columns, strict=True)
            if spelling_of(field) == TextOrigin.CELL and is_number(column.type)
        )

    def suits(style: ColumnFormat, in_doubt: str) -> bool:
        if commas or points():
            return commas if style.decimal == "," else points()
        if in_doubt == style.decimal and separators(batch) <= _separators_beside(job, in_doubt):
            return True
        if style.decimal == ".":
            return ";" not in separators(batch)
        # That earlier files had 1,5 does not show that they would have grouped thousands.
        return "," not in separators(batch) and (style.strict_decimal or in_doubt == ",")

    styles = {}
    for at, (plan, column, _) in enumerate(columns):
        style, in_doubt = plan.style, column.doubt.mark if column.doubt else None
        if in_doubt and style.decimal and suits(style, in_doubt):
            styles[at] = replace(style, trusted_decimal=True)
        elif column.format in refuted and column.format == style.date_format:
            styles[at] = style if style.strict_date else replace(style, date_format=None)
        elif commas and is_number(column.type) and not (column.format or style.points_may_group):
            # Beside a column with decimal commas, 1.000 is no longer plainly one.
            if pa.types.is_integer(column.type) and column.plain:
                continue
            trusted = style.trusted_decimal or (style.decimal == "." and points())
            styles[at] = replace(style, points_may_group=True, trusted_decimal=trusted)
    return styles


def _separators_beside(job: Job, mark: str) -> set[str | None]:
    """Collect the CSV delimiters of the head's own source files that had this decimal mark."""
    return {
        file.read_options.get("delimiter")
        for file in provenance_of(job.head.snapshot).sources
        if mark in map(DECIMAL_MARKS.get, file.formats.values())
    }


def _has_decimal_points(texts: Sequence[Piece]) -> bool:
    """Tell whether a number has a point that cannot group thousands, as in 1.5 or 1.2345."""
    return any(any_matches(text, r"\.(\d\d?|\d{4,})$") for text in load_pieces(texts))


def _formats_conflict(one: str | None, other: str | None) -> bool:
    """Tell whether two formats read some text as different values."""
    if one is None or other is None or one == other:
        return False
    day_or_month = (re.sub("%[dm]", "%_", each) for each in (one, other))
    return {one, other} == DECIMAL_MARKS.keys() or len(set(day_or_month)) == 1


def _settle(
    job: Job, field: pa.Field, pieces: Sequence[Piece], plan: ColumnPlan, inference: Inference
) -> tuple[InferredColumn, list[str]]:
    """Decide one column's type and convert its values. Returns the column and any warnings."""
    if (spelling := spelling_of(field)) is None:
        column = InferredColumn(field.type, pieces)
        # A file has no null type for a column that has held no value, so it says text.
        if (
            job.frame is None
            and plan.stored
            and nulls_as_strings(plan.stored) == field.type != plan.stored
        ):
            column = _converted(job, column, plan.stored, conform)
        elif plan.stored == plan.wanted and field.type in (pa.string(), pa.binary()):
            column = _as_stored(job, column, plan.stored)
        elif job.frame is None and field.type in (JSON, UUID) and _stays_text(plan):
            column = _converted(job, column, pa.string(), lambda values, _: to_text(values))
    elif spelling in IN_JSON:
        column = _settle_json(field, pieces, plan, inference, job.request.allow_breaking)
    elif plan.declared or not job.request.allow_breaking:
        # pandas writes integers as 1.0 beside an empty cell, which is no reason to widen them.
        column = inference.infer_declared(spelling, pieces, plan.wanted, plan.style)
    else:
        column = inference.infer(spelling, pieces, plan.wanted, plan.style)
    if spelling in IN_CELLS:
        column = keep_offsets_as_text(field.name, column, pieces, plan)
    if spelling and (plan.new_words or plan.new_format):
        afresh = (
            _settle_json(field, pieces, replace(plan, wanted=None), inference, True)
            if spelling in IN_JSON
            else keep_offsets_as_text(
                field.name, inference.infer(spelling, pieces, None, plan.style), pieces, plan
            )
        )
        if afresh.type not in (pa.string(), pa.null(), JSON) and (plan.new_words or afresh.format):
            if job.request.allow_breaking:
                return afresh, []
            option = quoted(f"{field.name}={type_name(afresh.type)}")
            return column, [
                f"Column {quoted(field.name)} stays text, as the dataset stores it. To change "
                f"that, add --types {option} and --allow-breaking."
            ]
    if plan.forced and not parse_dtype(plan.forced).accepts(column.type):
        if spelling is None and field.type == pa.string():
            words = inference.for_text()
            column = words.infer_declared(TextOrigin.STRING, pieces, plan.wanted, plan.style)
        elif spelling in (None, TextOrigin.NESTED, TextOrigin.MIXED) and plan.wanted is not None:
            column = _converted(job, column, plan.wanted, retype)
    return column, []


def _settle_json(
    field: pa.Field,
    pieces: Sequence[Piece],
    plan: ColumnPlan,
    inference: Inference,
    may_retype: bool,
) -> InferredColumn:
    """Decide the type of a column of JSON values, and convert them.

    Strings become times or numbers only if the user or the dataset asks for that.
    """
    workspace, spelling = inference.workspace, spelling_of(field) or TextOrigin.MIXED
    if spelling == TextOrigin.MIXED:
        # The null words may have left values of one kind.
        shielded = [workspace.keep(shield_numbers(text)) for text in load_pieces(pieces)]
        spelling, pieces = as_untyped(shielded, workspace)
    known = None if plan.wanted == pa.null() else plan.wanted
    exact = JsonTypes(workspace, known, plan.spelling, loose=plan.declared and known != JSON)
    nested = spelling != TextOrigin.STRING and bool(openers_of(pieces) & {OBJECT, ARRAY})
    if nested or known == JSON or (known is not None and types.is_nested(known)):
        return exact.infer(spelling, pieces)
    texts, read_as = pieces, spelling
    if spelling == TextOrigin.MIXED:
        texts, read_as = (
            [workspace.keep(unquoted(t)) for t in load_pieces(pieces)],
            TextOrigin.VALUE,
        )
    if plan.declared:
        return inference.for_text().infer_declared(read_as, texts, known, plan.style)
    wordless = replace(inference, marks=())
    # As text, 1 and "1" would be one value.
    mixes_text = known == pa.string() and spelling == TextOrigin.MIXED
    if known is not None and plan.spelling is None and not mixes_text:
        column = wordless.infer_declared(read_as, texts, known, plan.style)
        fits = widen(known, column.type) is not None
        if fits and (column.type == pa.null() or _is_spelled_as(known, spelling, pieces)):
            return column
        own = exact.infer(spelling, pieces)
        if fits and not may_retype:
            raise _other_kind(field.name, known, own.type)
        return own if own.type != JSON or may_retype else InferredColumn(pa.string(), texts)
    column = exact.infer(spelling, pieces)
    if column.type != pa.string() or known == pa.string():
        return column
    times = wordless.infer(spelling, pieces, known, plan.style)
    if not types.is_temporal(times.type):
        return column
    if plan.orders_by_time or (times.format and times.format == plan.style.date_format):
        return times
    if known is not None:
        return column
    option = quoted(f"{field.name}={type_name(times.type)}")
    remedy = f"To store them as {type_name(times.type)}, pass --types {option}."
    return replace(
        column, doubt=TypeAmbiguity("an export could not give its times back the same", remedy)
    )


def _is_spelled_as(kind: pa.DataType, spelling: TextOrigin, pieces: Sequence[Piece]) -> bool:
    """Tell whether the values are of the JSON kind in which an export writes this type."""
    if spelling != TextOrigin.STRING:
        return may_spell(pieces, kind)
    if types.is_floating(kind):
        return all(all_match(text, "nan|-?inf") for text in load_pieces(pieces))
    return not (types.is_integer(kind) or types.is_boolean(kind))


def _other_kind(name: str, stored: pa.DataType, given: pa.DataType) -> InputError:
    """Make the error for JSON values of another type than the dataset stores."""
    convert, keep = (quoted(f"{name}={type_name(kind)}") for kind in (stored, JSON))
    return InputError(
        f"The JSON values of {quoted(name)} are of type {type_name(given)}, but the dataset stores "
        f"the column as {type_name(stored)}.",
        f"To convert them, pass --types {convert}. To keep each as it is, pass --types {keep}.",
    )


def _stays_text(plan: ColumnPlan) -> bool:
    """Tell whether the dataset has the column as plain text, and the user asks for nothing else."""
    return bool(plan.stored == plan.wanted == pa.string() and plan.spelling is None)


def _as_stored(job: Job, column: InferredColumn, kind: pa.DataType | None) -> InferredColumn:
    """Convert a text or binary column to the dataset's json or UUID type, if its values fit.

    Spark and other engines hand over json as its text, and a UUID as text or bytes.
    """

    def parsed(text: pa.Array, kind: pa.DataType) -> pa.Array:
        if (values := parse(text, kind)) is None:
            raise LossyCastError(f"it is no {kind}")
        return values

    if kind == UUID and column.type == pa.binary():
        return _converted(job, _converted(job, column, UUID.storage_type, conform), UUID, conform)
    if column.type == pa.string() and (kind == UUID or (kind == JSON and _is_json(column.pieces))):
        return _converted(job, column, kind, parsed)
    return column


def _is_json(texts: Sequence[Piece]) -> bool:
    """Tell whether all texts are JSON, and not mere digits that may as well be text."""
    marked = openers_of(texts) & {OBJECT, ARRAY, STRING}
    return bool(marked) and not any(is_valid(text).false_count for text in load_pieces(texts))


def _converted(job: Job, column: InferredColumn, kind: pa.DataType, cast: Cast) -> InferredColumn:
    """Cast the column to `kind` if that loses nothing, and otherwise return it as it is."""
    try:
        return InferredColumn(
            kind, [job.workspace.keep(cast(v, kind)) for v in load_pieces(column.pieces)]
        )
    except LossyCastError:
        return column


def _typed(batch: Batch, plans: Sequence[ColumnPlan], settled: Sequence[InferredColumn]) -> Batch:
    """Put the typed columns into the batch, and record the formats and null words found.

    The source text of values that can have two spellings is kept, for `dedup` to compare.
    """
    named = dict(zip(batch.rows.names, settled, strict=True))
    words = dict(batch.report.null_words)
    for name, column in named.items():
        if column.marked:
            words[name] = words.get(name, 0) + column.marked
    formats = {name: column.format for name, column in named.items() if column.format}
    remembered = batch.rules.formats | formats
    for name, before in batch.rules.formats.items():
        if before == MIXED_FORMATS or _formats_conflict(before, formats.get(name)):
            remembered[name] = MIXED_FORMATS
    fields = list(map(_typed_field, batch.rows.schema, settled))
    spelled = [
        at
        for at, (field, plan) in enumerate(zip(batch.rows.schema, plans, strict=True))
        if spelling_of(field) in IN_CELLS and not plan.declared and _has_spellings(settled[at])
    ]
    return replace(
        batch,
        rows=batch.rows.with_columns(fields, [column.pieces for column in settled]),
        rules=batch.rules.model_copy(update={"formats": remembered}),
        texts=batch.rows.select(spelled) if spelled else None,
    ).with_report(
        null_words=words,
        sources=[file.model_copy(update={"formats": formats}) for file in batch.report.sources],
    )


def _typed_field(given: pa.Field, column: InferredColumn) -> pa.Field:
    """Make the field of a typed column, keeping its logical type if that still applies."""
    if spelling_of(given) is None and nulls_as_strings(column.type) == nulls_as_strings(given.type):
        return given.with_type(column.type)
    return pa.field(
        given.name, column.type, metadata=column.spelling and {SPELLING: column.spelling}
    )


def _has_spellings(column: InferredColumn) -> bool:
    """Tell whether two different texts can be read as one value of the column.

    Plain integers and ISO dates have one spelling each.
    """
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_date(kind):
        return not column.plain
    return bool(is_number(kind) or pa.types.is_temporal(kind) or pa.types.is_boolean(kind))
