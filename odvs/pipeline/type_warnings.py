"""What a user should know about the types that a delivery's columns got."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.threads import in_parallel
from odvs.columnar.types import is_number
from odvs.columnar.workspace import Piece
from odvs.names import counted, listed, quoted, snake_case
from odvs.pipeline.batch import Batch
from odvs.pipeline.column_plans import MIXED_FORMATS, Plan
from odvs.sources.date_formats import SERIAL
from odvs.sources.inference import Inference
from odvs.sources.local_numbers import number_pattern
from odvs.sources.near_misses import Misfits, near_miss
from odvs.sources.parsing import all_match
from odvs.sources.settled import Doubt, Settled, first_values, loaded
from odvs.sources.untyped import IN_CELLS, Spelling, spelling_of

# The years 1954 to 2064, as a spreadsheet counts days.
SERIALS = 20_000, 60_000
# As in `order_date`, `birthday`, `ordered_at`, `paid_on`, `valid_from` and `created`.
_NAMES_A_TIME = re.compile(
    r"(date|day|datum|time|timestamp)s?(_|\d|$)|(_|ed)(at|on)$"
    r"|(^|_)(fecha|dob|dt|ts|when|since|until|from|due|deadline|expiry|start|end|born"
    r"|created|updated|modified|ordered|shipped|delivered|joined|hired|expires)(_|$)"
)
_AGAIN = (
    "If the version is committed already, also pass --allow-breaking, and a new --version-tag if "
    "it has one."
)


def type_warnings(
    batch: Batch, plans: Sequence[Plan], settled: Sequence[Settled], inference: Inference
) -> list[str]:
    marks = ("", *inference.marks)
    stray: dict[str, list[str]] = {}
    doubts: dict[str, dict[str, str]] = {}
    quoted_numbers: list[str] = []

    def look(at: int) -> tuple[list[str], Misfits | Doubt | None, bool]:
        field, texts = batch.rows.schema.field(at), batch.rows.columns[at]
        plan, column, spelling = plans[at], settled[at], spelling_of(field)
        notes = list(_remarks(batch, field, plan, column))
        # Strings make json of a typed column that came from JSON.
        widens = spelling == Spelling.STRING and plan.spelling and plan.stored != pa.null()
        if spelling is None or column.type != pa.string() or plan.wanted == pa.string() or widens:
            return notes, None, False
        if spelling in (Spelling.TEXT, Spelling.STRING) and _are_numbers(texts, marks, inference):
            return notes, None, not plan.declared
        hinted = spelling in IN_CELLS and column.doubt is None
        return notes, near_miss(texts, marks, field.name) if hinted else column.doubt, False

    warnings = []
    found = in_parallel(look, range(len(plans)))
    for name, (notes, why, are_numbers) in zip(batch.rows.names, found, strict=True):
        warnings += notes
        quoted_numbers += [name] * are_numbers
        if isinstance(why, Doubt):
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


def _stays_text(reasons: dict[str, str], remedy: str) -> str:
    """One warning for all the columns with one remedy. The first gives the reason."""
    one = len(reasons) == 1
    opening = "Column {} stays text" if one else "Columns {} stay text, the first"
    again = f" {_AGAIN}" if " --" in remedy else ""
    reason = next(iter(reasons.values()))
    return f"{opening.format(listed(reasons))} because {reason}. {remedy}{again}"


def _remarks(batch: Batch, field: pa.Field, plan: Plan, column: Settled) -> Iterator[str]:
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
    return f"To read such numbers as dates, pass --formats {quoted(f'{name}={SERIAL}')}."


def _are_numbers(texts: Sequence[Piece], marks: Sequence[str], inference: Inference) -> bool:
    if not all_match(first_values(texts, marks), "|".join(map(number_pattern, ".,"))):
        return False
    as_cells = inference.settle(Spelling.CELL, texts, None)
    return is_number(as_cells.type) or as_cells.doubt is not None


def _are_serials(name: str, column: Settled) -> bool:
    if not _NAMES_A_TIME.search(snake_case(name)):
        return False
    ranges = [pc.min_max(values).as_py() for values in loaded(column.pieces)]
    ends = [end for found in ranges for end in found.values() if end is not None]
    return bool(ends) and all(SERIALS[0] <= end <= SERIALS[1] for end in ends)


def _stray_words_warning(batch: Batch, stray: dict[str, list[str]]) -> list[str]:
    if not stray:
        return []
    words = sorted({word for words in stray.values() for word in words})
    # The option replaces the remembered words, so they are named again.
    option = quoted(",".join([*batch.rules.null_values, *words]))
    return [
        f"{listed(words)} {'keeps' if len(words) == 1 else 'keep'} "
        f"{counted(len(stray), 'column')} as text: {listed(stray)}. "
        f"To read such cells as missing, pass --null-values {option}. {_AGAIN}"
    ]
