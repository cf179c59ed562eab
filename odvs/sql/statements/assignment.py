"""Holding the value that DuckDB would store in a column against the one that was assigned to it.

DuckDB rounds 2.5 into an integer column, and cuts the time off a date. Here that is refused.
"""

from contextlib import suppress
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.casting import LossyCastError, conform
from odvs.columnar.indices import Mask, to_mask
from odvs.columnar.json_text import is_valid, unquoted
from odvs.columnar.nested import child_fields, children, with_child_fields
from odvs.columnar.sql import evaluate
from odvs.columnar.types import (
    JSON,
    TIMESTAMP,
    UnsupportedTypeError,
    canonical,
    is_number,
    type_name,
    widen,
    with_leaves,
)
from odvs.errors import InputError
from odvs.names import quoted

_CONVERTS_BACK = "try(cast_to_type(c1, c0)) IS NOT DISTINCT FROM c0"
_DATE = r"\d-\d\d?-\d"
# A time of day, unless it is midnight, and a zone after a time, unless it is UTC.
_TIME = r"\d[ T]+[0:.]*[1-9]"
_ZONE = r":[\d.]+\s*([+-][0:]*[1-9]|[A-Za-z])"
_UTC = r"(?i)\s*(Z|UTC|GMT)\s*$"
_PART_OF_MICROSECOND = r"(?i)\.0*[1-9]\d*\s*(us|micro)|\.\d{3}0*[1-9]\d*\s*(ms|milli)"


class _ChangedValueError(ValueError):
    """A value, given as text, that would not be stored as it was assigned."""


def exactly(name: str, given: pa.Array, cast: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return a column's new values in its type `kind`, or raise InputError if one would change.

    `cast` has what DuckDB makes of each given value, and null where it makes nothing.
    """
    try:
        if types.is_decimal(given.type) and types.is_floating(kind):
            # DuckDB may miss the nearest float of a number with many digits.
            cast = given.cast(pa.string()).cast(kind)
        _compare(given, cast)
        return conform(cast, kind)
    except _ChangedValueError as error:
        value = str(error)
    except LossyCastError:
        value = next(
            _spelled(given[at : at + 1]) for at in range(len(cast)) if _lost(cast, at, kind)
        )
    raise InputError(
        f"Column {quoted(name)} holds {type_name(kind)} values, and {quoted(value)} is not "
        "exactly one.",
        "Nothing was changed. Round or cast the value in the statement, or widen the column with "
        "odvs table alter.",
    )


def type_to_take(kind: pa.DataType, given: pa.DataType) -> pa.DataType:
    """Fill in the parts of a column's type that have held no value, from the type of new values.

    Numbers get the types that they would in a CSV file, since a literal's is as narrow as can be.
    """
    fields, others = child_fields(kind), child_fields(given)
    if fields and len(fields) == len(others):
        by_name = {field.name: field.type for field in others} if types.is_struct(kind) else {}
        inner = [
            own.with_type(type_to_take(own.type, by_name.get(own.name, other.type)))
            for own, other in zip(fields, others, strict=True)
        ]
        return with_child_fields(kind, inner)
    if not types.is_null(kind):
        return kind

    def roomy(leaf: pa.DataType) -> pa.DataType:
        if types.is_decimal(leaf):
            return pa.float64() if leaf.scale else pa.int64()
        return pa.int64() if types.is_integer(leaf) else leaf

    with suppress(UnsupportedTypeError):
        return with_leaves(canonical(given), roomy)
    return kind


def type_held(kind: pa.DataType, array: pa.Array) -> pa.DataType:
    """Give the untyped parts of a column's type that of the array, where it has a value there."""
    if fields := child_fields(kind):
        pairs = zip(fields, children(array), strict=True)
        return with_child_fields(kind, [f.with_type(type_held(f.type, own)) for f, own in pairs])
    return array.type if types.is_null(kind) and array.null_count < len(array) else kind


def common_type(name: str, kinds: list[pa.DataType]) -> pa.DataType:
    """Find the one type for the first values of a column, or raise InputError if there is none."""

    def both(one: pa.DataType, other: pa.DataType) -> pa.DataType:
        if (wide := widen(one, other)) is None:
            raise InputError(
                f"Column {quoted(name)} has no type yet, and is given both {type_name(one)} and "
                f"{type_name(other)} values.",
                "Nothing was changed. Cast them to one type.",
            )
        return wide

    return reduce(both, kinds)


def _lost(cast: pa.Array, at: int, kind: pa.DataType) -> bool:
    """Tell whether one value does not fit a stored type that is stricter than DuckDB's."""
    try:
        conform(cast[at : at + 1], kind)
    except LossyCastError:
        return True
    return False


def _spelled(values: pa.Array) -> str:
    """Spell the first value as DuckDB does."""
    return str(evaluate("c0::VARCHAR", _without_zone(values[:1]))[0].as_py())


def _refuse(given: pa.Array, changed: Mask) -> None:
    if changed.any():
        raise _ChangedValueError(_spelled(given[int(changed.argmax()) :]))


def _compare(given: pa.Array, cast: pa.Array) -> None:
    """Raise _ChangedValueError for the first value, or part of one, that the cast has changed."""
    if types.is_dictionary(given.type):
        given = given.dictionary_decode()
    present = to_mask(given.is_valid())
    if given.type == JSON != cast.type:
        present &= to_mask(pc.not_equal(given.storage, "null"))
    if not present.any():
        return
    _refuse(given, present & to_mask(cast.is_null()))
    if not present.all():
        given, cast = given.filter(present), cast.filter(present)
    if types.is_nested(cast.type):
        _compare_parts(given, cast)
    else:
        _refuse(given, _unstorable(cast) | _changed(given, cast))


def _compare_parts(given: pa.Array, cast: pa.Array) -> None:
    """Compare the fields or items of nested values with those that they were cast from."""
    if not types.is_nested(given.type):
        # Text is taken apart first, with each of its parts still as text.
        shape = pa.nulls(len(given), with_leaves(cast.type, lambda _: pa.string()))
        parts = evaluate("try(cast_to_type(c0, c1))", given, shape)
        _refuse(given, to_mask(parts.is_null()))
        given = parts
    olds, news = children(given), children(cast)
    if types.is_struct(given.type) and types.is_map(cast.type):
        news = [news[1].take(np.arange(at, len(news[1]), len(olds))) for at in range(len(olds))]
    elif types.is_struct(given.type):
        by_name = dict(zip(map(str.lower, cast.type.names), news, strict=True))
        names = [name.lower() for name in given.type.names]
        # The fields of ROW(1, 2) have no names, and go by position.
        if not by_name.keys().isdisjoint(names):
            news = [by_name.get(name, pa.nulls(len(given))) for name in names]
    _refuse(given, np.array([list(map(len, olds)) != list(map(len, news))]))
    for old, new in zip(olds, news, strict=True):
        _compare(old, new)


def _unstorable(cast: pa.Array) -> Mask:
    """Mark what only DuckDB has: infinite dates, the time 24:00, and JSON of its looser syntax."""
    kind = cast.type
    if kind == JSON:
        return ~to_mask(is_valid(cast.storage))
    if not (types.is_date(kind) or types.is_timestamp(kind) or types.is_time(kind)):
        return np.zeros(len(cast), bool)
    counts = cast.view(pa.int32() if types.is_date(kind) else pa.int64()).to_numpy()
    day = 86_400 * 10 ** (9 if getattr(kind, "unit", "") == "ns" else 6)
    return np.asarray(abs(counts) >= (day if types.is_time(kind) else np.iinfo(counts.dtype).max))


def _changed(given: pa.Array, cast: pa.Array) -> Mask:
    """Mark the values, none of them null, that a cast to a type without parts has changed."""
    kind, unchanged = cast.type, np.zeros(len(given), bool)
    # Any value can be spelled as text or as JSON.
    if given.type == kind or kind in (pa.string(), JSON):
        return unchanged
    given = unquoted(given.storage) if given.type == JSON else given
    if not types.is_string(given.type):
        doubtful = ~to_mask(evaluate(_CONVERTS_BACK, _without_zone(given), _without_zone(cast)))
    elif is_number(kind):
        doubtful = to_mask(pc.not_equal(given, cast.cast(pa.string())))
    elif types.is_temporal(kind):
        given = pc.replace_substring_regex(given, _UTC, "")
        return to_mask(pc.match_substring_regex(given, _too_much_for(kind)))
    else:
        return unchanged
    if is_number(kind) and (is_number(given.type) or types.is_string(given.type)):
        at = np.flatnonzero(doubtful)
        texts = (values.take(at).cast(pa.string()).to_pylist() for values in (given, cast))
        triples = zip(*texts, cast.take(at).to_pylist(), strict=True)
        doubtful[at] = [not _is_same_number(*triple) for triple in triples]
    return doubtful


def _without_zone(values: pa.Array) -> pa.Array:
    """View instants as times in UTC, which is the zone of a statement but not of `evaluate`."""
    return values.view(pa.timestamp(values.type.unit)) if getattr(values.type, "tz", 0) else values


def _too_much_for(kind: pa.DataType) -> str:
    """Make a pattern for the parts of a text that a date, time or duration has no room for."""
    if types.is_date(kind):
        return f"{_TIME}|{_ZONE}"
    digits = rf"\.\d{{{9 if getattr(kind, 'unit', '') == 'ns' else 6}}}0*[1-9]"
    if types.is_duration(kind):
        return f"{digits}|{_PART_OF_MICROSECOND}"
    if types.is_time(kind):
        return f"{digits}|{_DATE}|{_ZONE}"
    return f"{digits}|{_ZONE}" if kind in (TIMESTAMP, pa.timestamp("ns")) else digits


def _is_same_number(given: str, spelled: str, stored: float | int | Decimal) -> bool:
    """Tell whether a stored number, which is `spelled` so, is the one that was given.

    A float is if it has every digit that was given, as 0.1 does.
    """
    try:
        wanted = Decimal(given)
    except InvalidOperation:
        # Such as 0x10, which has no fraction to lose.
        return True
    if wanted == Decimal(spelled) or wanted.is_nan():
        return True
    if not (isinstance(stored, float) and wanted.is_finite() and stored and np.isfinite(stored)):
        return False
    last_digit = Fraction(10) ** min(int(wanted.as_tuple().exponent), 0)
    return 2 * abs(Fraction(stored) - Fraction(wanted)) <= last_digit
