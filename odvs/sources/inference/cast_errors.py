"""Why a column that looks like numbers or dates stays text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.indices import to_mask
from odvs.columnar.workspace import Piece
from odvs.names import quoted
from odvs.sources.inference.numbers import BOTH_MARKS, number_pattern
from odvs.sources.inference.parsing import all_match, any_matches, without_marks
from odvs.sources.inference.results import TypeAmbiguity, first_values, load_pieces

_CLOCK = r"([T ,]+\d\d?:\d\d.*)?$"
_ISO_DATE = rf"^\d{{4}}-\d\d-\d\d{_CLOCK}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_LOCAL_DATE = (
    rf"^(\d\d?/\d\d?/\d\d(\d\d)?|\d\d?[-.]\d\d?[-.]\d{{4}}|\d{{4}}/\d\d?/\d\d?"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}}){_CLOCK}"
)
_AMOUNT = r"[-(]?\d[\d.,' ]*\)?"
_SIGN = r"(\p{Sc}|%)"
_WITH_UNIT = rf"^(-?{_SIGN} ?{_AMOUNT}|{_AMOUNT} ?{_SIGN}|{_AMOUNT} [\pL°/]{{1,4}})$"
# A capitalized word after a number is no unit: `1 Main` is an address.
_NAME_AT_END = r" \p{Lu}\p{Ll}{2,}$"
# A word, or a spreadsheet's error.
_WORD = r"^(\PN+|#DIV/0!)$"
_MAX_WORDS = 3


@dataclass(frozen=True)
class CastErrors:
    """The few values that keep a text column from being numbers or dates.

    `row` and `text` give the first. `words` lists them all if all are words, and else is empty.
    """

    row: int
    text: str
    words: list[str]


def explain_text_column(
    pieces: Sequence[Piece], marks: Sequence[str], name: str
) -> CastErrors | TypeAmbiguity | None:
    """Explain why a column that looks like numbers or dates was left as text.

    Return the few values that are to blame, or else a reason about the whole column. Return None
    for ordinary text, which its first values show.
    """
    probe = first_values(pieces, marks)
    if not any_matches(probe, r"^[^\pL]*\d|" + _LOCAL_DATE):
        return None
    point, comma = number_pattern("."), number_pattern(",")
    for pattern in (point, comma, _ISO_DATE, _LOCAL_DATE):
        if any_matches(probe, pattern) and (errors := _cast_errors(pieces, marks, pattern)):
            return errors

    def every(pattern: str) -> bool:
        values = (without_marks(text, marks) for text in load_pieces(pieces))
        return all_match(probe, pattern) and all(all_match(text, pattern) for text in values)

    if every(point) or every(comma):
        return None
    if every(f"{point}|{comma}"):
        return BOTH_MARKS
    if every(f"{_ISO_DATE}|{_LOCAL_DATE}"):
        if any(any_matches(text, r":\d\d\.\d{7}") for text in load_pieces(pieces)):
            kind = (
                "timestamptz_ns" if any_matches(probe, r"(Z|[-+]\d\d:?\d\d)$") else "timestamp_ns"
            )
            remedy = f"To store them as {kind}, pass --types {quoted(f'{name}={kind}')}."
            return TypeAmbiguity("its times are finer than microseconds", remedy)
        reason = "its dates do not all exist, or are in several formats"
        return TypeAmbiguity(reason, "Correct the dates in the source.")
    if every(_WITH_UNIT) and not any_matches(probe, _NAME_AT_END):
        return TypeAmbiguity(
            f"its numbers have a unit, as {quoted(probe[0])} does",
            "To get numbers, move it to the header.",
        )
    signed = any(every(number_pattern(mark, loose_signs=True)) for mark in ".,")
    if signed and any(any_matches(text, r"^\(|-$|^\+.*[.,]") for text in load_pieces(pieces)):
        option = quoted(f"{name}=double")
        return TypeAmbiguity(
            "it has signs as in (5), 5- or +5",
            f"To read them as -5, -5 and 5, pass --types {option}.",
        )
    return None


def _cast_errors(pieces: Sequence[Piece], marks: Sequence[str], pattern: str) -> CastErrors | None:
    """Find the values that do not match `pattern`, or return None if there are none or too many.

    A few distinct words must be rarer than the matching values, and anything else a tenth at most.
    """
    first, others, fitting, done = None, 0, 0, 0
    distinct: dict[str, None] = {}
    for text in load_pieces(pieces):
        fits = pc.match_substring_regex(without_marks(text, marks), pattern)
        places = np.flatnonzero(to_mask(pc.invert(fits)))
        if len(places) and first is None:
            first = done + int(places[0])
        distinct |= dict.fromkeys(pc.unique(text.take(places))[: _MAX_WORDS + 1].to_pylist())
        others, fitting, done = others + len(places), fitting + fits.true_count, done + len(text)
        if len(distinct) > _MAX_WORDS and others > fitting:
            return None
    if first is None:
        return None
    texts = pa.array(list(distinct))
    if len(texts) <= _MAX_WORDS and fitting > others and all_match(texts, _WORD):
        return CastErrors(first, texts[0].as_py(), list(distinct))
    # Codes such as 008, and signs such as +5, were written on purpose and are not typing errors.
    if fitting >= 9 * others and not any_matches(texts, r"^[-+(]?0\d+$|^[+(]\d|\d-$"):
        return CastErrors(first, texts[0].as_py(), [])
    return None
