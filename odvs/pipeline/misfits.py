"""Refusing a column whose values do not have the type that the user or the dataset gives it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from odvs.columnar.json_text import unquoted
from odvs.columnar.types import JSON, NAMED_TYPES, is_number, type_name, widen
from odvs.columnar.workspace import Held
from odvs.errors import InputError, RejectedError
from odvs.names import quoted
from odvs.pipeline.batch import Batch
from odvs.pipeline.column_plans import Plan
from odvs.pipeline.dtypes import parse_dtype
from odvs.pipeline.job import Job
from odvs.pipeline.type_warnings import SERIALS, serial_remedy
from odvs.sources.footers import is_worded
from odvs.sources.inference import Inference, as_integers
from odvs.sources.near_misses import Misfits, near_miss
from odvs.sources.parsing import parse
from odvs.sources.settled import Settled
from odvs.sources.untyped import IN_CELLS, IN_JSON, Spelling, spelling_of

_IN_WORDS = {"long": "a whole number", "int": "a whole number", "double": "a number"}


def refuse_misfits(
    job: Job, batch: Batch, plans: Sequence[Plan], settled: Sequence[Settled], inference: Inference
) -> None:
    for at, (plan, column) in enumerate(zip(plans, settled, strict=True)):
        name = quoted(batch.rows.schema.field(at).name)
        if plan.forced and column.type != pa.null():
            if not parse_dtype(plan.forced).accepts(column.type):
                unlike = f"Column {name} is {type_name(column.type)}", ""
                cause, remedy = _cause(batch, at, plan, column, inference) or unlike
                raise InputError(
                    f"{cause}, but --types makes it {plan.forced}.",
                    f"{remedy} To keep its values, give it another type with --types.".strip(),
                )
            _refuse_ignored_type(job, name, plan, column)
        elif plan.declared and column.doubt:
            raise InputError(
                f"Column {name} is text because {column.doubt.reason}, but the contract gives it "
                "another type.",
                column.doubt.remedy,
            )
        if job.request.allow_breaking or plan.stored is None or plan.wanted != plan.stored:
            continue
        if _is_misfit(batch.rows.schema.field(at), plan, column) and (
            found := _cause(batch, at, plan, column, inference)
        ):
            stored_as = _IN_WORDS.get(type_name(plan.stored), type_name(plan.stored))
            raise (InputError if column.doubt else RejectedError)(
                f"{found[0]}, but the dataset stores it as {stored_as}.",
                f"{found[1]} To change the column's type, pass --allow-breaking.",
            )


def _is_misfit(field: pa.Field, plan: Plan, column: Settled) -> bool:
    """JSON values that do not fit a column from JSON make it json. A cell must be JSON text."""
    if plan.stored == JSON:
        return spelling_of(field) in IN_CELLS and column.type not in (JSON, pa.null())
    return widen(plan.stored, column.type) is None and not (plan.spelling and column.spelling)


def _refuse_ignored_type(job: Job, name: str, plan: Plan, column: Settled) -> None:
    """A narrower type would otherwise be widened to the dataset's without a word."""
    if plan.stored in (None, column.type) or widen(plan.stored, column.type) != plan.stored:
        return
    if plan.wanted != plan.stored and (job.request.partial or not job.request.allow_breaking):
        raise RejectedError(
            f"The dataset stores {name} as {type_name(plan.stored)}, which is wider than the "
            f"{plan.forced} of --types.",
            "To narrow it, commit the whole state with --allow-breaking.",
        )


def _cause(
    batch: Batch, at: int, plan: Plan, column: Settled, inference: Inference
) -> tuple[str, str] | None:
    """The first half of a sentence about the value at fault, and a remedy."""
    field, texts, kind = batch.rows.schema.field(at), batch.rows.columns[at], plan.wanted
    name = quoted(field.name)
    if column.doubt:
        return f"Column {name} is text because {column.doubt.reason}", column.doubt.remedy
    if field.type != pa.string() or spelling_of(field) == Spelling.NESTED or not column.plain:
        return None
    if spelling_of(field) == Spelling.MIXED:
        texts = tuple(Held(unquoted(piece.load())) for piece in texts)
    if spelling_of(field) in IN_JSON and not plan.declared:
        inference = replace(inference, marks=())
    pieces = as_integers(texts) if plan.declared and pa.types.is_integer(kind) else texts
    misfit = inference.misfit(pieces, kind, plan.style)
    # In a column of local numbers or dates, the first that is not plain is not the one at fault.
    if not (plan.style.decimal or plan.style.date_format or kind == JSON):
        near = near_miss(texts, ("", *inference.marks), field.name)
        misfit = (near.row, near.text) if isinstance(near, Misfits) else misfit
    if misfit is None:
        return None
    row, text = misfit
    remedy = f"To read that as missing, pass --null-values {quoted(text)}."
    if spelling_of(field) in IN_CELLS and is_worded(text):
        remedy += " If it is a note below the table, leave it out with --footer-rows."
    if kind == JSON:
        remedy = "Correct that JSON."
    for wider in (k for k in NAMED_TYPES.values() if k not in (kind, JSON) and widen(kind, k) == k):
        if not is_number(wider) and parse(pa.array([text]), wider) is not None:
            remedy = f"To hold that too, pass --types {quoted(f'{field.name}={type_name(wider)}')}."
    days = re.fullmatch(r"(\d{5})(\.\d+)?", text)
    if pa.types.is_temporal(kind) and days and SERIALS[0] <= int(days[1]) <= SERIALS[1]:
        remedy = serial_remedy(field.name)
    return f"Column {name} holds {quoted(text)} on {batch.place_of(row)}", remedy
