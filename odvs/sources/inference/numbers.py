"""Numbers with a decimal comma or with separators between thousands."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.text import joined_text
from odvs.columnar.workspace import MemoryPiece, Piece, Workspace
from odvs.names import quoted
from odvs.sources.inference.parsing import NOT_FINITE, all_match, any_matches, without_marks
from odvs.sources.inference.results import (
    PROBE_ROWS,
    ColumnFormat,
    Respelled,
    TypeAmbiguity,
    first_values,
    load_pieces,
)

# Each decimal mark by the name under which it is remembered.
DECIMAL_MARKS = {"point": ".", "comma": ","}
# A number such as 1.234, which is in the thousands if the decimal mark is a comma.
LIKE_THOUSANDS = r"-?[1-9]\d{0,2}\.\d{3}"
BOTH_MARKS = TypeAmbiguity("it has both decimal points and decimal commas", "Correct the source.")

_SPACES = " '\u2019\u00a0\u202f\u2009"
_MINUS = "\u2212"


def number_pattern(mark: str, loose_signs: bool = False) -> str:
    """Return the regex for a number with the decimal mark `mark`, and perhaps grouped thousands.

    With `loose_signs` it also matches `+5`, `(5)` and `5-`.
    """
    groups = _SPACES + ("," if mark == "." else ".")
    wholes = [r"0|[1-9]\d*", *(rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+" for group in groups)]
    if mark == ".":
        # As in India: 12,34,567.
        wholes.append(r"[1-9]\d?(,\d\d)+,\d{3}")
    body = rf"(({'|'.join(wholes)})([{mark}]\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|\.\d+)"
    body = body if mark == "." else body.removesuffix(r"|\.\d+)") + ")"
    loose = rf"|\+{body}|\({body}\)|{body}-" if loose_signs else ""
    return rf"^([-{_MINUS}]?{body}{loose}|{NOT_FINITE})$"


def all_like_thousands(pieces: Sequence[Piece], marks: Sequence[str]) -> bool:
    """Tell whether a text column has points, and each could separate thousands, as in 1.234."""
    points = 0
    for text in load_pieces(pieces):
        for part in (text[:PROBE_ROWS], text):
            pointed = without_marks(part.filter(pc.match_substring(part, ".")), marks).drop_null()
            if not all_match(pointed, f"^{LIKE_THOUSANDS}$"):
                return False
            points += len(pointed)
    return points > 0


def respell_numbers(
    pieces: Sequence[Piece], marks: Sequence[str], style: ColumnFormat, workspace: Workspace
) -> Respelled | TypeAmbiguity | None:
    """Find the decimal mark of a text column, and rewrite numbers such as `1.234,5` as `1234.5`.

    Return a Doubt if the mark is ambiguous or defies a strict one, and None if they are no numbers.
    """
    probe = first_values(pieces, marks)

    def values() -> Iterator[pa.Array]:
        return (without_marks(text, marks) for text in load_pieces(pieces))

    def fits(mark: str) -> bool:
        pattern = number_pattern(mark, style.loose_signs)
        return all_match(probe, pattern) and all(all_match(text, pattern) for text in values())

    if not len(probe) or not (fitting := [mark for mark in ".," if fits(mark)]):
        return None
    example = next((v for t in values() for v in t.filter(_has_mark(t))[:1].to_pylist()), None)
    if len(fitting) > 1 and example is not None and not style.trusted_decimal:
        return _ambiguous_mark(example)
    if style.decimal in fitting:
        mark = style.decimal
    elif style.strict_decimal:
        return TypeAmbiguity(
            f"numbers such as {quoted(example)} do not fit --decimal {quoted(style.decimal)}",
            f"Correct them, or pass --decimal {quoted(fitting[0])}.",
        )
    elif not style.loose_signs and _like_codes(values()):
        return None
    else:
        mark = fitting[0]
    plain = [workspace.keep(_plain(text, mark, marks)) for text in load_pieces(pieces)]
    name = "point" if mark == "." else "comma"
    return Respelled(plain, None if example is None else name)


def respell_mixed_numbers(
    pieces: Sequence[Piece], marks: Sequence[str], style: ColumnFormat, workspace: Workspace
) -> Respelled | TypeAmbiguity | None:
    """Respell the numbers of a sheet's column in which some cells are numbers and some are text.

    It works as `respell_numbers` does, but a number cell's 1.234 is never a thousand.
    """
    local = respell_numbers(pieces, marks, style, workspace)
    commas = isinstance(local, Respelled) and local.format == "comma"
    if commas and any(any_matches(text, f"^{LIKE_THOUSANDS}$") for text in load_pieces(pieces)):
        return BOTH_MARKS
    # The point of a typed 2.5 says nothing of the comma in the text 1,234.
    if isinstance(local, Respelled) and local.format == "point":
        written = [MemoryPiece(t.filter(pc.match_substring(t, ","))) for t in load_pieces(pieces)]
        if isinstance(alone := respell_numbers(written, marks, style, workspace), TypeAmbiguity):
            return alone
    return local


def as_plain(text: pa.Array, mark: str, loose_signs: bool) -> pa.Array | None:
    """Rewrite numbers with the decimal mark `mark` in plain form, or return None if one is not."""
    return _plain(text, mark, ()) if all_match(text, number_pattern(mark, loose_signs)) else None


def _ambiguous_mark(example: str) -> TypeAmbiguity:
    """Build the Doubt for a number whose point or comma may be decimal or separate thousands."""
    return TypeAmbiguity(
        f"{quoted(example)} may have a decimal mark or be grouping thousands",
        'Name the decimal mark with --decimal "." or --decimal ",".',
        mark="," if "," in example else ".",
    )


def _has_mark(text: pa.Array) -> pa.Array:
    """Flag the values that contain a point or a comma."""
    return pc.match_substring_regex(text, "[.,]")


def _like_codes(values: Iterable[pa.Array]) -> bool:
    """Tell whether all values have three groups of digits, or all four, as codes do.

    Phone numbers and addresses such as 192.168.100.200 are not grouped thousands.
    """
    patterns = {rf"^\d+([{_SPACES}.]\d{{3}}){{{count}}}$" for count in (2, 3)}
    for text in values:
        patterns = {each for each in patterns if all_match(text, each)}
    return bool(patterns)


def _plain(text: pa.Array, mark: str, marks: Sequence[str]) -> pa.Array:
    """Rewrite numbers without grouping, with a decimal point and with any minus in front.

    The `marks` for missing values stay as they are.
    """
    plain = pc.replace_substring(text, "," if mark == "." else ".", "")
    plain = pc.replace_substring(plain, mark, ".")
    if any_matches(plain, rf"[{_SPACES}{_MINUS}(]|^\+|-$"):
        plain = pc.replace_substring_regex(plain, f"[{_SPACES}]", "")
        negative = pc.match_substring_regex(plain, rf"^[-{_MINUS}(]|-$")
        plain = pc.utf8_trim(plain, f"-{_MINUS}+()")
        plain = pc.if_else(negative, joined_text("-", plain), plain)
    return pc.if_else(pc.is_in(text, pa.array(marks, pa.string())), text, plain)
