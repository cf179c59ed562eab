"""Reading text as one type, or finding that something would be lost."""

from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.exact import text_bytes
from odvs.columnar.sql import evaluate
from odvs.columnar.text import joined_text, parse_json, parse_uuids, to_text
from odvs.columnar.times import parse_durations
from odvs.columnar.types import JSON, UUID, is_bytes

MISSING_MARKS = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None"),
    *("NaN", "nan", "NaT", "\\N", "..", "…"),
)

_BOOLEANS = pa.array(["true", "True", "TRUE", "false", "False", "FALSE"])
_FIRST_FALSE = pa.scalar(3, pa.int32())
# No plus sign and no leading zero: those are phone numbers and codes.
_DECIMAL = r"-?((0|[1-9]\d*)(\.\d+)?|\.\d+)"
NOT_FINITE = r"nan|NaN|-?(inf|Inf|Infinity)"
_DOUBLE = rf"^({_DECIMAL}([eE][-+]?\d+)?|{NOT_FINITE})$"
# Every number of up to 15 digits survives a double, unless its exponent is extreme.
_SAFE_DIGITS = 15


def parse(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Parse text as values of type `kind`, or return None if even one does not fit exactly."""
    if text.null_count == len(text):
        return pa.nulls(len(text), kind)
    try:
        return _parse(text, kind)
    except (ValueError, pa.ArrowNotImplementedError):
        return None


def first_cast_error(text: pa.Array, fit: Callable[[pa.Array], bool]) -> int:
    """Find by bisection the index of the first value that `fit` rejects. There must be one."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fit(text[low:middle]) else (low, middle)
    return low


def resembles(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Flag the text values that look like type `kind`.

    It is looser than `parse`, and is for reports alone.
    """
    if types.is_boolean(kind):
        return pc.is_in(text, _BOOLEANS)
    if types.is_integer(kind):
        pattern = r"^(0|-?[1-9]\d{0,18})$"
    elif types.is_date(kind):
        pattern = r"^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])$"
    elif types.is_timestamp(kind):
        pattern = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.Z+-]*)?$"
    else:
        pattern = r"^\d\d:\d\d[\d:.]*$" if types.is_time(kind) else _DOUBLE
    return pc.match_substring_regex(text, pattern)


def fits(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Flag the text values that a contract's column of type `kind` would accept.

    It is closer to `parse` than `resembles` is, and is for reports.
    """
    if types.is_decimal(kind):
        whole = rf"0*\d{{0,{kind.precision - kind.scale}}}"
        room = pc.match_substring_regex(text, rf"^-?{whole}(\.\d{{0,{kind.scale}}}0*)?$")
        return pc.and_(pc.match_substring_regex(text, f"^{_DECIMAL}$"), room)
    if types.is_integer(kind):
        text, exists = without_zero_fraction(text), "TRY_CAST(c0 AS BIGINT) IS NOT NULL"
    elif types.is_time(kind):
        exists = "TRY_CAST(c0 AS TIME) < TIME '24:00:00'"
    elif types.is_temporal(kind):
        zoned = pc.match_substring_regex(text, r":[\d.]+(Z|[+-][\d:]+)$")
        right_zone = pc.equal(zoned, getattr(kind, "tz", None) is not None)
        # DuckDB wants seconds before a zone, and takes 24:00 for midnight.
        exists = (
            "year(TRY_CAST(left(c0, 16) AS TIMESTAMP)) > 0 "
            "AND substr(c0, 12, 2) < '24' AND NOT regexp_matches(c0, '^.{16}:[6-9]')"
        )
        text = pc.if_else(right_zone, text, "")
    else:
        return resembles(text, kind)
    return pc.and_(resembles(text, kind), evaluate(exists, text).fill_null(False))


def without_zero_fraction(text: pa.Array) -> pa.Array:
    """Rewrite `1.0` as `1`. pandas writes integers so in a column that has a missing value."""
    whole = pc.match_substring_regex(text, r"^-?\d+\.0+$")
    return pc.if_else(whole, pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), "."), text)


def without_marks(text: pa.Array, marks: Sequence[str]) -> pa.Array:
    """Replace with null each value that is one of the `marks` for a missing value."""
    return pc.if_else(pc.is_in(text, pa.array(marks, pa.string())), None, text)


def any_matches(text: pa.Array, pattern: str) -> bool:
    """Tell whether a regex is found in any of the values."""
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def all_match(text: pa.Array, pattern: str) -> bool:
    """Tell whether a regex is found in every value that is not null."""
    return all_of(pc.match_substring_regex(text, pattern))


def all_of(flags: pa.Array) -> bool:
    """Tell whether every flag that is not null is true, as it is when there are none."""
    return bool(pc.all(flags, min_count=0).as_py())


def _parse(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Parse text by the rule for its type. A value that does not fit gives None or raises."""
    if types.is_boolean(kind):
        places = pc.index_in(text, _BOOLEANS)
        return pc.less(places, _FIRST_FALSE) if places.null_count == text.null_count else None
    if types.is_integer(kind):
        numbers = text.cast(kind)
        exact = _plainly_spelled(text, lowest="0") or numbers.cast(pa.string()).equals(text)
        return numbers if exact else None
    if types.is_floating(kind):
        return _floats(text, kind)
    if types.is_decimal(kind):
        return text.cast(kind) if all_match(text, f"^{_DECIMAL}$") else None
    if kind == JSON:
        return parse_json(text)
    if kind == UUID:
        return parse_uuids(text)
    if types.is_duration(kind):
        return parse_durations(text, kind)
    if types.is_time(kind):
        return joined_text("1970-01-01 ", text).cast(pa.timestamp(kind.unit)).cast(kind)
    if types.is_temporal(kind):
        times = text.cast(kind)
        if getattr(kind, "unit", None) == "ns":
            return times
        # The year 0 is a placeholder, and Python has no such date.
        return None if pc.min(times).value < pa.scalar(datetime.min).cast(kind).value else times
    if is_bytes(kind):
        values = evaluate("TRY(from_base64(c0))", text).cast(pa.binary())
        return values.cast(kind) if to_text(values).equals(text) else None
    return text if types.is_string(kind) else None


def _plainly_spelled(text: pa.Array, lowest: str) -> bool:
    """Tell quickly whether numbers that Arrow can read are also written in the plain way.

    They then have only the characters from `lowest` to 9, no leading zero and no point at the end.
    False proves nothing.
    """
    content = text_bytes(text)
    if not len(content) or content.min() < ord(lowest) or content.max() > ord("9"):
        return False
    ends = np.frombuffer(text.buffers()[1], np.int32)[text.offset :][: len(text) + 1]
    starts, stops = ends[:-1] - ends[0], ends[1:] - ends[0]
    if text.null_count:
        starts, stops = starts[starts < stops], stops[starts < stops]
    if lowest != "0":
        if (content.take(stops - 1, mode="clip") == ord(".")).any():
            return False
        starts = starts + (content.take(starts, mode="clip") == ord("-"))
    zeros = np.flatnonzero(content.take(starts, mode="clip") == ord("0"))
    seconds = starts[zeros] + 1
    return bool((content[seconds[seconds < stops[zeros]]] == ord(".")).all())


def _floats(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Parse text as floating-point numbers, or return None if one is no number or loses digits."""
    plain = _plainly_spelled(text, lowest="-")
    if not (plain or all_match(text, _DOUBLE)):
        return None
    numbers = text.cast(kind)
    if kind == pa.float64():
        lengths = pc.binary_length(text)
        # What is plainly spelled has no exponent.
        if plain and pc.max(lengths).as_py() <= _SAFE_DIGITS:
            return numbers
        size = pc.abs(numbers)
        extreme = pc.or_(pc.greater(size, 1e300), pc.less(size, 1e-300))
        doubtful = pc.or_(pc.greater(lengths, _SAFE_DIGITS), extreme)
        text, checked = text.filter(doubtful), numbers.filter(doubtful)
    else:
        checked = numbers
    return numbers if not len(text) or _same_digits(text, checked) else None


def _same_digits(text: pa.Array, numbers: pa.Array) -> bool:
    """Tell whether each float, printed at its shortest or as long as its text, gives that text."""
    large = text.filter(pc.greater_equal(pc.abs(numbers), 2.0**53))
    if pc.any(pc.ascii_is_decimal(pc.ascii_ltrim(large, "-"))).as_py():
        return False
    finite = pc.is_finite(numbers)
    if not all_of(pc.match_substring_regex(text.filter(pc.invert(finite)), NOT_FINITE)):
        return False
    # Most programs print the shortest form, which settles it.
    shortest = numbers.cast(pa.string())
    other = pc.and_(finite, pc.not_equal(text, shortest))
    digits, numbers = _significant_digits(text.filter(other)), numbers.filter(other)
    longer = pc.not_equal(digits, _significant_digits(shortest.filter(other)))
    if not pc.any(longer).as_py():
        return True
    digits, numbers = digits.filter(longer), numbers.filter(longer)
    printed = evaluate(
        "printf('%.*e', least(length(c0), 60)::INT - 1, c1::DOUBLE)", digits, numbers
    )
    return bool(_significant_digits(printed).equals(digits))


def _significant_digits(text: pa.Array) -> pa.Array:
    """Return the digits of each number without its sign, point, exponent and outer zeros."""
    # A regular expression would take several times as long.
    mantissas = pc.list_element(pc.split_pattern(pc.ascii_lower(text), "e"), 0)
    return pc.ascii_trim(pc.replace_substring(mantissas, ".", ""), "-0")
