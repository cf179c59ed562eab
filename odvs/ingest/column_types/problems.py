"""The errors for values that do not fit their column's type, and the warnings about types."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.json_text import unquoted
from odvs.columnar.threads import in_parallel
from odvs.columnar.types import JSON, NAMED_TYPES, is_number, type_name, widen
from odvs.columnar.workspace import MemoryPiece, Piece
from odvs.errors import InputError, RejectedError
from odvs.ingest.batch import Batch
from odvs.ingest.column_types.plans import MIXED_FORMATS, ColumnPlan
from odvs.ingest.job import Job
from odvs.names import counted, listed, quoted, snake_case
from odvs.schema.dtypes import parse_dtype
from odvs.sources.inference.cast_errors import CastErrors, explain_text_column
from odvs.sources.inference.dates import SERIAL
from odvs.sources.inference.infer import Inference, as_integers
from odvs.sources.inference.numbers import number_pattern
from odvs.sources.inference.parsing import all_match, parse
from odvs.sources.inference.results import InferredColumn, TypeAmbiguity, first_values, load_pieces
from odvs.sources.table_bounds.footers import reads_like_note
from odvs.sources.untyped_text import IN_CELLS, IN_JSON, TextOrigin, spelling_of

_IN_WORDS = {"long": "a whole number", "int": "a whole number", "double": "a number"}
# The years 1954 to 2064, as a spreadsheet counts days.
SERIALS = 20_000, 60_000
# As in `order_date`, `birthday`, `ordered_at`, `paid_on`, `valid_from` and `created`.
_NAMES_A_TIME = re.compile(
    r"(date|day|datum|time|timestamp)s?(_|\d|$)|(_|ed)(at|on)$"
    r"|(^|_)(fecha|dob|dt|ts|when|since|until|from|due|deadline|expiry|start|end|born"
    r"|created|updated|modified|ordered|shipped|delivered|joined|hired|expires)(_|$)"
)
_IF_COMMITTED = (
    "If the version is committed already, also pass --allow-breaking, and a new --version-tag if "
    "it has one."
)


def refuse_cast_errors(
    job: Job,
    batch: Batch,
    plans: Sequence[ColumnPlan],
    settled: Sequence[InferredColumn],
    inference: Inference,
) -> None:
    """Refuse a column whose values do not fit the type that is asked for or stored.

    The type comes from `--types`, the contract or the dataset. The error names a value at fault if
    it can.
    """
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
        elif plan.declared and column.doubt and not job.python_transform:
            raise InputError(
                f"Column {name} is text because {column.doubt.reason}, but the contract gives it "
                "another type.",
                column.doubt.remedy,
            )
        if job.request.allow_breaking or plan.stored is None or plan.wanted != plan.stored:
            continue
        if _misses_stored_type(batch.rows.schema.field(at), plan, column) and (
            found := _cause(batch, at, plan, column, inference)
        ):
            stored_as = _IN_WORDS.get(type_name(plan.stored), type_name(plan.stored))
            raise (InputError if column.doubt else RejectedError)(
                f"{found[0]}, but the dataset stores it as {stored_as}.",
                f"{found[1]} To change the column's type, pass --allow-breaking.",
            )


def type_warnings(
    batch: Batch,
    plans: Sequence[ColumnPlan],
    settled: Sequence[InferredColumn],
    inference: Inference,
) -> list[str]:
    """Make the warnings about inferred types, mostly for columns that stayed text."""
    marks = ("", *inference.marks)
    stray: dict[str, list[str]] = {}
    doubts: dict[str, dict[str, str]] = {}
    quoted_numbers: list[str] = []

    def look(at: int) -> tuple[list[str], CastErrors | TypeAmbiguity | None, bool]:
        field, texts = batch.rows.schema.field(at), batch.rows.columns[at]
        plan, column, spelling = plans[at], settled[at], spelling_of(field)
        notes = list(_format_warnings(batch, field, plan, column))
        # Strings make json of a typed column that came from JSON.
        widens = spelling == TextOrigin.STRING and plan.spelling and plan.stored != pa.null()
        if spelling is None or column.type != pa.string() or plan.wanted == pa.string() or widens:
            return notes, None, False
        if spelling in (TextOrigin.TEXT, TextOrigin.STRING) and _are_numbers(
            texts, marks, inference
        ):
            return notes, None, not plan.declared
        hinted = spelling in IN_CELLS and column.doubt is None
        return (
            notes,
            explain_text_column(texts, marks, field.name) if hinted else column.doubt,
            False,
        )

    warnings = []
    found = in_parallel(look, range(len(plans)))
    for name, (notes, why, are_numbers) in zip(batch.rows.names, found, strict=True):
        warnings += notes
        quoted_numbers += [name] * are_numbers
        if isinstance(why, TypeAmbiguity):
            doubts.setdefault(why.remedy, {})[name] = why.reason
        elif why and why.words:
            stray[name] = why.words
        elif why:
            reason = f"of values such as {quoted(why.text)} on {batch.place_of(why.row)}"
            doubts.setdefault("Correct them, or name them with --null-values.", {})[name] = reason
    warnings += [_stays_text(reasons, remedy) for remedy, reasons in doubts.items()]
    if quoted_numbers:
        warnings.append(
            f"The numbers in {listed(quoted_numbers)} are stored as text in the source, and stay "
            f"text. To convert them, pass --types as in {quoted(quoted_numbers[0] + '=double')}."
        )
    return warnings + _stray_words_warning(batch, stray)


def _misses_stored_type(field: pa.Field, plan: ColumnPlan, column: InferredColumn) -> bool:
    """Tell whether a delivered column fails to fit the type that the dataset stores.

    JSON values that do not fit a column from JSON only make it json. A cell for a json column must
    be JSON text.
    """
    if plan.stored == JSON:
        return spelling_of(field) in IN_CELLS and column.type not in (JSON, pa.null())
    return widen(plan.stored, column.type) is None and not (plan.spelling and column.spelling)


def _refuse_ignored_type(job: Job, name: str, plan: ColumnPlan, column: InferredColumn) -> None:
    """Refuse a `--types` entry that is narrower than the stored type, unless it can take effect.

    It would otherwise be widened to the dataset's type without a word.
    """
    if plan.stored in (None, column.type) or widen(plan.stored, column.type) != plan.stored:
        return
    if plan.wanted != plan.stored and (job.request.partial or not job.request.allow_breaking):
        raise RejectedError(
            f"The dataset stores {name} as {type_name(plan.stored)}, which is wider than the "
            f"{plan.forced} of --types.",
            "To narrow it, commit the whole state with --allow-breaking.",
        )


def _cause(
    batch: Batch, at: int, plan: ColumnPlan, column: InferredColumn, inference: Inference
) -> tuple[str, str] | None:
    """Explain why a column lacks its wanted type, as the start of a sentence and a remedy.

    Returns None if no value can be blamed.
    """
    field, texts, kind = batch.rows.schema.field(at), batch.rows.columns[at], plan.wanted
    name = quoted(field.name)
    if column.doubt:
        return f"Column {name} is text because {column.doubt.reason}", column.doubt.remedy
    if field.type != pa.string() or spelling_of(field) == TextOrigin.NESTED or not column.plain:
        return None
    if spelling_of(field) == TextOrigin.MIXED:
        texts = tuple(MemoryPiece(unquoted(piece.load())) for piece in texts)
    if spelling_of(field) in IN_JSON and not plan.declared:
        inference = replace(inference, marks=())
    pieces = as_integers(texts) if plan.declared and pa.types.is_integer(kind) else texts
    cast_error = inference.first_cast_error(pieces, kind, plan.style)
    # In a column of local numbers or dates, the first that is not plain is not the one at fault.
    if not (plan.style.decimal or plan.style.date_format or kind == JSON):
        near = explain_text_column(texts, ("", *inference.marks), field.name)
        cast_error = (near.row, near.text) if isinstance(near, CastErrors) else cast_error
    if cast_error is None:
        return None
    row, text = cast_error
    remedy = f"To read that as missing, pass --null-values {quoted(text)}."
    if spelling_of(field) in IN_CELLS and reads_like_note(text):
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


def _stays_text(reasons: dict[str, str], remedy: str) -> str:
    """Write one warning for all the columns that stay text and share a remedy.

    It gives the reason of the first.
    """
    one = len(reasons) == 1
    opening = "Column {} stays text" if one else "Columns {} stay text, the first"
    again = f" {_IF_COMMITTED}" if " --" in remedy else ""
    reason = next(iter(reasons.values()))
    return f"{opening.format(listed(reasons))} because {reason}. {remedy}{again}"


def _format_warnings(
    batch: Batch, field: pa.Field, plan: ColumnPlan, column: InferredColumn
) -> Iterator[str]:
    """Warn of a column whose format differs from earlier files', or that may be serial dates."""
    name, spelling = quoted(field.name), spelling_of(field)
    before = batch.rules.formats.get(field.name)
    if before not in (None, MIXED_FORMATS) and column.format not in (None, before):
        yield f"Column {name} is read as {column.format}, though earlier files had {before}."
    new = plan.stored in (None, pa.null()) and not (plan.declared or column.format)
    if new and spelling in IN_CELLS and is_number(column.type) and _are_serials(field.name, column):
        yield (
            f"Column {name} is read as numbers, which may be a spreadsheet's count of days. "
            f"{serial_remedy(field.name)}"
        )


def serial_remedy(name: str) -> str:
    """Write the advice on how to read a column of spreadsheet day numbers as dates."""
    return f"To read such numbers as dates, pass --formats {quoted(f'{name}={SERIAL}')}."


def _are_numbers(texts: Sequence[Piece], marks: Sequence[str], inference: Inference) -> bool:
    """Tell whether a text column would be read as numbers, or nearly, if it were CSV cells."""
    if not all_match(first_values(texts, marks), "|".join(map(number_pattern, ".,"))):
        return False
    as_cells = inference.infer(TextOrigin.CELL, texts, None)
    return is_number(as_cells.type) or as_cells.doubt is not None


def _are_serials(name: str, column: InferredColumn) -> bool:
    """Tell whether a number column's name and range suggest a spreadsheet's count of days."""
    if not _NAMES_A_TIME.search(snake_case(name)):
        return False
    ranges = [pc.min_max(values).as_py() for values in load_pieces(column.pieces)]
    ends = [end for found in ranges for end in found.values() if end is not None]
    return bool(ends) and all(SERIALS[0] <= end <= SERIALS[1] for end in ends)


def _stray_words_warning(batch: Batch, stray: dict[str, list[str]]) -> list[str]:
    """Warn of the words that alone keep columns as text, and suggest them as `--null-values`."""
    if not stray:
        return []
    words = sorted({word for words in stray.values() for word in words})
    # The option replaces the remembered words, so they are named again.
    option = quoted(",".join([*batch.rules.null_values, *words]))
    return [
        f"{listed(words)} {'keeps' if len(words) == 1 else 'keep'} "
        f"{counted(len(stray), 'column')} as text: {listed(stray)}. "
        f"To read such cells as missing, pass --null-values {option}. {_IF_COMMITTED}"
    ]
