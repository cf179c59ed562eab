"""Parsing text and JSON into values of a known type: the reverse of `to_text` and `to_json`.

Nothing is guessed, so `NA` is no null and `008` in a text column stays as it is. Each function
raises LossyCastError if a value is not of the type.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.casting import LossyCastError
from odvs.columnar.indices import to_mask
from odvs.columnar.json_text import unquoted
from odvs.columnar.nested import child_fields, rebuild
from odvs.columnar.sql import evaluate
from odvs.columnar.text import joined_text, parse_json, parse_uuids
from odvs.columnar.times import parse_durations
from odvs.columnar.types import JSON, UUID
from odvs.sources.inference.parsing import without_zero_fraction
from odvs.sources.json.values import bare_numbers, shield_numbers, values_of

# Arrow writes these, and reads only years of four digits.
_FAR_YEAR = r"^(-\d{4,5}|\d{5})-\d\d-\d\d( [\d:.]{8,15}Z?)?$"
_BEYOND_YEARS = r"^<value out of range: (-?\d+)>Z?$"


def from_text(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse text, spelled as an export spells it, into values of the type `kind`."""
    if text.null_count == len(text):
        return pa.nulls(len(text), kind)
    if types.is_string(kind):
        return text
    text = pc.ascii_trim_whitespace(text)
    if types.is_nested(kind):
        return from_json(checked_json(text.fill_null("null")), kind)
    try:
        return _parse_scalars(text, kind)
    except (ValueError, pa.ArrowNotImplementedError) as error:
        raise LossyCastError(str(error)) from error


def checked_json(texts: pa.Array) -> pa.Array:
    """Check that untrusted texts are JSON, and prepare them for `json_members` and `from_json`."""
    if evaluate("json_valid(c0)", texts).false_count:
        raise LossyCastError("it is not JSON")
    return shield_numbers(texts)


def from_json(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse JSON texts that `checked_json` has prepared into values of the type `kind`."""
    texts = pc.if_else(pc.equal(texts, "null"), None, texts)
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), kind)
    if kind == JSON:
        return from_text(bare_numbers(texts), kind)
    if not (fields := child_fields(kind)):
        return from_text(unquoted(bare_numbers(texts)), kind)
    if types.is_struct(kind):
        found, others = json_members(texts, [field.name for field in fields])
        if others:
            raise LossyCastError(f"it has the field {others[0]}")
        inside = [from_json(text, field.type) for text, field in zip(found, fields, strict=True)]
        return rebuild(texts, inside, kind)
    if types.is_map(kind):
        keys, values = _entries(texts)
        inside = [from_text(keys.flatten(), kind.key_type), from_json(values, kind.item_type)]
        return rebuild(keys, inside, kind)
    _require_opener(texts, "[")
    items = evaluate("json_extract(c0, '$[*]')::VARCHAR[]", texts)
    return rebuild(items, [from_json(items.flatten(), kind.value_type)], kind)


def json_members(objects: pa.Array, names: Sequence[str]) -> tuple[list[pa.Array], list[str]]:
    """Split JSON objects into one array of JSON texts for each of `names`.

    An object that lacks a name has null there. The objects' other names are returned too.
    """
    lists, values = _entries(objects)
    keys, owners = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    column = pc.index_in(keys, pa.array(names, pa.string())).fill_null(-1).to_numpy()
    known = np.flatnonzero(column >= 0)
    places = np.full((len(names), len(objects)), -1)
    places[column[known], owners[known]] = known
    if np.count_nonzero(places >= 0) < len(known):
        raise LossyCastError("it has one name twice")
    found = [values.take(pa.array(at, mask=at < 0)) for at in places]
    return found, pc.unique(keys.filter(column < 0)).to_pylist()


def first_unparsable(count: int, read: Callable[[slice], object]) -> int:
    """Find by bisection the first of `count` values for which `read` raises LossyCastError.

    There must be one.
    """
    low, high = 0, count
    while high - low > 1:
        middle = (low + high) // 2
        try:
            read(slice(low, middle))
            low = middle
        except LossyCastError:
            high = middle
    return low


def _entries(objects: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Split JSON objects into a list of keys for each, and one flat array of all their values."""
    _require_opener(objects, "{")
    return evaluate("json_keys(c0)", objects), values_of(objects).flatten()


def _require_opener(texts: pa.Array, opener: str) -> None:
    """Raise LossyCastError unless every JSON text starts with the bracket `opener`."""
    if pc.starts_with(texts, opener).false_count:
        raise LossyCastError(f"it does not start with {opener}")


def _parse_scalars(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse trimmed text into values of a type that is neither text nor nested."""
    if kind in (JSON, UUID):
        return parse_json(text) if kind == JSON else parse_uuids(text)
    if types.is_duration(kind):
        return parse_durations(text, kind)
    if types.is_temporal(kind):
        return _parse_times(text, kind)
    if types.is_binary(kind) or types.is_fixed_size_binary(kind):
        values = evaluate("TRY(from_base64(c0))", text)
        if values.null_count > text.null_count:
            raise ValueError("it is not base64")
        return values.cast(pa.binary()).cast(kind)
    if types.is_integer(kind) and pc.match_substring(text, ".").true_count:
        text = without_zero_fraction(text)
    values = text.cast(kind)
    if types.is_floating(kind):
        endless = text.filter(pc.is_inf(values))
        if pc.match_substring_regex(endless, r"\d").true_count:
            raise ValueError("it is too large")
    return values


def _parse_times(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse dates, times or timestamps, including those whose years Arrow cannot parse."""
    try:
        return _parse_near_times(text, kind)
    except pa.ArrowInvalid:
        far, beyond = (
            to_mask(pc.match_substring_regex(text, form)) for form in (_FAR_YEAR, _BEYOND_YEARS)
        )
    whole = pa.int32() if types.is_date(kind) else pa.int64()
    near = _parse_near_times(pc.if_else(far | beyond, None, text), kind).view(whole)
    numbers = near.fill_null(0).to_numpy().astype(np.int64)
    spelled = pc.ascii_rtrim(text.filter(far), "Z").to_numpy(zero_copy_only=False)
    numbers[far] = spelled.astype("M8[D]" if types.is_date(kind) else "M8[us]").view(np.int64)
    counted = pc.replace_substring_regex(text.filter(beyond), _BEYOND_YEARS, r"\1")
    numbers[beyond] = counted.cast(pa.int64()).to_numpy()
    return pa.array(numbers, mask=to_mask(text.is_null())).cast(whole).view(kind)


def _parse_near_times(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse times of day, or dates and timestamps with years of four digits."""
    if types.is_time(kind):
        return joined_text("1970-01-01 ", text).cast(pa.timestamp(kind.unit)).cast(kind)
    if types.is_date(kind) and pc.match_substring(text, ":").true_count:
        # To a spreadsheet and to pandas, a date is its midnight.
        text = pc.replace_substring_regex(text, r"[T ]00:00:00(\.0+)?$", "")
    return text.cast(kind)
