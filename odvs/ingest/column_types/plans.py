"""What is known of each column before its values are looked at: its type and its format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from odvs.contracts.contract import Contract
from odvs.ingest.batch import Batch
from odvs.ingest.job import Job
from odvs.ingest.window import Window
from odvs.names import find_column, require_column
from odvs.schema.dtypes import parse_dtype
from odvs.sources.inference.numbers import DECIMAL_MARKS
from odvs.sources.inference.results import ColumnFormat
from odvs.storage.metadata.partitioning import BY_TIME
from odvs.storage.metadata.schemas import Column

_EVERY_COLUMN = "*"
# Remembered for a column whose files have had the day first and the month first, or both marks.
MIXED_FORMATS = "mixed"


@dataclass(frozen=True)
class ColumnPlan:
    """What is known of a column's type and format before its values are looked at."""

    # The dataset's type, and the type to try first.
    stored: pa.DataType | None
    wanted: pa.DataType | None
    # The decimal mark and date format to read it with.
    style: ColumnFormat
    # Whether a contract or `--types` names a type, and what `--types` says.
    declared: bool = False
    forced: str | None = None
    # Whether the dataset may store it as text only for want of a new null word, or a new format.
    new_words: bool = False
    new_format: bool = False
    # The stored column's JSON spelling, if it first came from JSON.
    spelling: str | None = None
    # Whether the user partitions by its times, chooses the newest by it, or gives a window of it.
    orders_by_time: bool = False


def bind_columns(job: Job, batch: Batch) -> Batch:
    """Resolve the column names in `--types` and `--formats` to the batch's stored names."""
    request, rules = job.request, batch.rules
    bound = {
        "types": _bound(job, batch, rules.types, request.types or {}, "--types"),
        "formats": _bound(job, batch, rules.formats, request.formats or {}, "--formats"),
    }
    return replace(batch, rules=rules.model_copy(update=bound))


def plan_columns(job: Job, batch: Batch, matches: Sequence[Column | None]) -> list[ColumnPlan]:
    """Work out, for each column of the batch, which type and format to try first.

    The type that `--types` gives outranks the contract's, which outranks the dataset's.
    """
    rules, names = batch.rules, batch.rows.names
    contract = Contract.model_validate(rules.contract).columns if rules.contract else []
    dtypes = {find_column(r.name, names, batch.labels): r.dtype for r in contract if r.dtype}
    given = {find_column(name, names, batch.labels) for name in job.request.formats or ()}
    commas_likely = ";" in separators(batch) or "comma" in rules.formats.values()
    plans, times = [], _time_columns(job, batch)
    for name, match in zip(names, matches, strict=True):
        # A frame is stored as given.
        forced = (
            rules.types.get(name, rules.types.get(_EVERY_COLUMN)) if job.frame is None else None
        )
        stored = match.type if match else None
        style = _style(batch, rules.formats.get(name), name in given)
        had_points = style.decimal == "." or (stored is not None and _is_fraction(stored))
        style = replace(
            style,
            trusted_decimal=style.decimal is not None
            and (name in given or bool(job.request.decimal)),
            loose_signs=bool(forced),
            points_may_group=commas_likely and not had_points,
        )
        spelling = match.spelling if match else None
        plan = ColumnPlan(stored, stored, style, forced=forced, spelling=spelling)
        plan = replace(plan, orders_by_time=name in times)
        stated = dtypes.get(name)
        if job.python_transform and stated and match and match.has_type:
            # The contract is about the transform's result. If the types differ, that converts it.
            stated = stated if parse_dtype(stated).accepts(match.type) else None
        if spelled := forced or stated:
            dtype = parse_dtype(spelled)
            keeps = dtype.read_as is None or (stored is not None and dtype.accepts(stored))
            plan = replace(plan, declared=True, wanted=stored if keeps else dtype.read_as)
        # An increment keeps the rows of the head, where the column is still text.
        if plan.wanted == stored == pa.string() and not job.request.partial:
            plan = _mark_new_options(job, batch, name, plan)
        plans.append(plan)
    return plans


def separators(batch: Batch) -> set[str | None]:
    """Collect the CSV delimiters of the batch's source files. Another format gives None."""
    return {file.read_options.get("delimiter") for file in batch.report.sources}


def _time_columns(job: Job, batch: Batch) -> set[str | None]:
    """Name the columns that are used for partitioning by time, for newest-by or for a window."""
    request, rules = job.request, batch.rules
    parts = (
        rules.partition_columns if request.partition_columns is None else request.partition_columns
    )
    named = [found[2].strip() for text in parts if (found := BY_TIME.fullmatch(text))]
    named += filter(None, [request.newest_by or rules.newest_by])
    named += request.window.columns if isinstance(request.window, Window) else ()
    return {find_column(name, batch.rows.names, batch.labels) for name in named}


def _is_fraction(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _mark_new_options(job: Job, batch: Batch, name: str, plan: ColumnPlan) -> ColumnPlan:
    """Mark the plan if this ingest brings a null word or format that could type a text column."""
    old, new = job.head.rules, batch.rules
    if plan.declared:
        return plan
    words = not set(new.null_values) <= set(old.null_values) and name in batch.report.null_words
    pairs = [
        (new.decimal, old.decimal),
        (new.date_format, old.date_format),
        (new.formats.get(name), old.formats.get(name)),
    ]
    return replace(plan, new_words=words, new_format=any(a and a != b for a, b in pairs))


def _style(batch: Batch, own: str | None, given: bool) -> ColumnFormat:
    """Choose the decimal mark and the date format in which to read a column.

    `own` is the column's entry in `formats`, which outranks the options for the whole file. It is
    binding if the user has `given` it. If it was only learnt from earlier files, it decides just
    the values that can be read in two ways, such as 01/02/2024.
    """
    rules = batch.rules
    style = ColumnFormat(
        decimal=rules.decimal,
        strict_decimal=bool(rules.decimal),
        date_format=rules.date_format,
        strict_date=bool(rules.date_format),
    )
    if own in DECIMAL_MARKS:
        mark = DECIMAL_MARKS[own]
        return replace(style, decimal=mark, strict_decimal=given or mark == rules.decimal)
    if own not in (None, MIXED_FORMATS):
        return replace(style, date_format=own, strict_date=given or own == rules.date_format)
    return style


def _bound(
    job: Job, batch: Batch, merged: Mapping[str, str], given: Mapping[str, str], flag: str
) -> dict[str, str]:
    """Key one per-column option by stored column names, and drop its empty or outdated entries."""
    names = batch.rows.names
    # What is remembered of a column goes when the column does.
    kept = {*names, _EVERY_COLUMN, *(c.name for c in job.source_columns if job.request.partial)}
    bound = {name: text for name, text in merged.items() if name in kept and name not in given}
    for name, text in given.items():
        every = name == _EVERY_COLUMN and flag == "--types"
        bound[name if every else require_column(name, names, batch.labels, flag)] = text
    return {name: text for name, text in bound.items() if text}
