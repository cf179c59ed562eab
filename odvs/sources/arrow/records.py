"""Turning a list of dicts, or any column of Python values, into Arrow without changing a value.

Arrow's own conversion takes the keys of the first row alone, and coerces values to the type of the
first: a datetime after a date loses its time.
"""

import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from odvs.columnar import types
from odvs.columnar.casting import LossyCastError, retype
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.limits import check_columns

# A bool is also an int, and a datetime also a date, so the order matters.
_KINDS = (bool, int, float, str, bytes, Decimal, datetime, date, time, timedelta, UUID)
_KINDS_OF_OTHERS: dict[type, type] = {
    **dict.fromkeys([list, tuple, np.ndarray], list),
    **dict.fromkeys([bytearray, memoryview], bytes),
    Mapping: dict,
    np.bool_: bool,
    np.timedelta64: np.timedelta64,
    np.integer: int,
    np.float32: float,
    np.float16: float,
}
# pandas marks missing values with these, also in the result of `to_dict("records")`.
_MISSING = ("NoneType", "NAType", "NaTType")
_AS_IN_PYTHON = {pa.int32(): pa.int64(), pa.float32(): pa.float64()}
_NOT_CONVERTIBLE = (pa.ArrowException, ArithmeticError, TypeError, ValueError, RecursionError)


def from_records(records: Sequence[Any], known: Mapping[str, pa.DataType]) -> pa.Table:
    """Convert dicts to a table with a column for each key, in order of first appearance.

    A key that a row lacks is null there. `known` has the dataset's column types.
    """
    if not records:
        raise InputError(
            "The list is empty, so it has no columns.",
            "To commit no rows, pass an empty Arrow table or frame that has the columns.",
        )
    keys: dict[str, None] = {}
    for at, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InputError(
                f"The list is not a table: the item at index {at} is of type "
                f"{type(record).__name__}.",
                "Give each row as a dict, from the names of the columns to its values.",
            )
        for key in record.keys() - keys.keys():
            if not isinstance(key, str):
                raise InputError(
                    f"The row at index {at} has the key {key!r}, which is not text.",
                    "A key names a column, so convert it with str().",
                )
        keys |= dict.fromkeys(record)
    check_columns(len(keys), "the list")
    columns = ((key, [record.get(key) for record in records]) for key in keys)
    return pa.table({key: from_values(key, values, known.get(key)) for key, values in columns})


def from_values(name: str, values: Sequence[Any], known: pa.DataType | None) -> pa.Array:
    """Convert one column of Python values, or refuse it and name the first row that does not fit.

    Values that share no Arrow type become JSON, if JSON can hold them. `known` is the column's
    type in the dataset.
    """
    if (array := _converted(values, known)) is not None:
        return _narrowed(array, known)
    # The fault lies in the last row of the shortest beginning that cannot be converted.
    rows = range(len(values))
    at = bisect_left(rows, True, key=lambda row: _converted(values[: row + 1], known) is None)
    fits_alone = _converted(values[at : at + 1], known) is not None
    raise InputError(
        f"The row at index {at} has {quoted(ascii(values[at]))} under the key {quoted(name)}, and "
        f"no type holds that exactly{' together with the values before it' if fits_alone else ''}.",
        "Convert the values under that key to one kind, for example to text.",
    )


def json_text(value: Any, allow_nan: bool = False) -> str:
    """Spell a value as JSON. Raises TypeError or ValueError if JSON would not give it back."""
    text = json.dumps(
        value, ensure_ascii=False, allow_nan=allow_nan, separators=(",", ":"), default=_from_numpy
    )
    _check_keys(value)
    return text


def _converted(values: Sequence[Any], known: pa.DataType | None) -> pa.Array | None:
    """Convert values to their one Arrow type or else to JSON. Return None if neither holds them."""
    conversions = [_typed, _as_json]
    if known == types.JSON:
        conversions.reverse()
    elif known is not None and pa.types.is_map(known):
        conversions.insert(0, _as_map)
    for convert in conversions:
        try:
            return convert(values)
        except _NOT_CONVERTIBLE:
            continue
    return None


def _narrowed(array: pa.Array, known: pa.DataType | None) -> pa.Array:
    """Give numbers the dataset's 32-bit type if they fit it, since Python's have no width."""
    if known is not None and known != array.type:
        with suppress(LossyCastError):
            if array.type == types.with_leaves(known, lambda leaf: _AS_IN_PYTHON.get(leaf, leaf)):
                return retype(array, known)
    return array


def _as_json(values: Sequence[Any]) -> pa.Array:
    texts = [None if value is None else json_text(value) for value in _with_nulls(values)]
    return types.JSON.wrap_array(pa.array(texts, pa.string()))


def _as_map(values: Sequence[Any]) -> pa.Array:
    """Convert dicts, or the lists of pairs as which Arrow gives out a map, to a map."""
    maps = [list(each.items()) if isinstance(each, Mapping) else each for each in values]
    pairs = list(chain.from_iterable(each or () for each in maps))
    keys, items = _typed([key for key, _ in pairs]), _typed([item for _, item in pairs])
    if not pairs or keys.null_count or not all(isinstance(pair, tuple) for pair in pairs):
        raise ValueError("the values are no maps")
    return pa.MapArray.from_arrays(_offsets(maps), keys, items, mask=_nulls(maps))


def _typed(given: Sequence[Any]) -> pa.Array:
    """Convert values to the one Arrow type that holds them all exactly, or raise an error."""
    values = _with_nulls(given)
    present = [value for value in values if value is not None]
    kinds = set(map(_kind_of, set(map(type, present))))
    if kinds == {dict}:
        return _structs(values, present)
    if kinds == {list}:
        return _lists(values, present)
    if kinds == {int} and min(present) >= -(2**63) and max(present) < 2**63:
        return pa.array(values, pa.int64())
    if kinds and kinds <= {int, Decimal}:
        return _decimals(values, whole=kinds == {int})
    if kinds and kinds <= {int, float}:
        if any(float(n) != int(n) for n in present if isinstance(n, int | np.integer)):
            raise ValueError("a double would round an integer")
        return pa.array([None if n is None else float(n) for n in values], pa.float64())
    if len(kinds) > 1 or not kinds <= set(_KINDS):
        raise TypeError("the values have no one type")
    if kinds == {UUID}:
        return types.UUID.wrap_array(pa.array([v and v.bytes for v in values], pa.binary(16)))
    kind = _temporal_type(present) if kinds & {datetime, time, timedelta} else None
    if getattr(kind, "tz", None):
        # Importing pandera or pyspark.pandas sets a variable with which Arrow ignores their zones.
        values = [value and value.astimezone(UTC).replace(tzinfo=None) for value in values]
    return pa.array(values, kind)


def _kind_of(given: type) -> type:
    """Return the plain Python type that a type stands for, or else the type itself."""
    kinds = chain(zip(_KINDS, _KINDS, strict=True), _KINDS_OF_OTHERS.items())
    return next((kind for base, kind in kinds if issubclass(given, base)), given)


def _with_nulls(values: Sequence[Any]) -> list[Any]:
    """Replace pandas' marks for missing values with None. NaN is a value, and stays."""
    return [None if type(value).__name__ in _MISSING else value for value in values]


def _structs(values: Sequence[Any], present: Sequence[Mapping[Any, Any]]) -> pa.Array:
    """Convert dicts to a struct, which they must fill with the same keys."""
    keys = present[0].keys()
    is_named = keys and all(isinstance(key, str) and key for key in keys)
    if not is_named or any(each.keys() != keys for each in present):
        raise ValueError("the dicts would gain or lose a key")
    members = [_typed([None if each is None else each[key] for each in values]) for key in keys]
    return pa.StructArray.from_arrays(members, list(keys), mask=_nulls(values))


def _lists(values: Sequence[Any], present: Sequence[Any]) -> pa.Array:
    """Convert lists, tuples and NumPy arrays to a list array."""
    # NumPy vectors of one type, as embeddings are, keep that type.
    dtypes = {each.dtype if getattr(each, "ndim", 0) == 1 else None for each in present}
    if len(dtypes) == 1 and getattr(dtypes.pop(), "kind", "O") in "biuf":
        return pa.array(values)
    items = _typed(list(chain.from_iterable(present)))
    return pa.ListArray.from_arrays(_offsets(values), items, mask=_nulls(values))


def _offsets(lists: Sequence[Any]) -> pa.Array:
    return pa.array(np.cumsum([0, *(0 if v is None else len(v) for v in lists)]), pa.int32())


def _nulls(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _decimals(values: Sequence[Any], whole: bool) -> pa.Array:
    """Convert Decimals and integers to a decimal. Integers alone get all of its digits."""
    numbers = [n if n is None or isinstance(n, Decimal) else Decimal(int(n)) for n in values]
    present = [number for number in numbers if number is not None]
    # NaN and the infinities have a letter for an exponent, which int refuses.
    scale = max(0, *(-int(number.as_tuple().exponent) for number in present))
    digits = max(1, scale + max(0, *(number.adjusted() + 1 for number in present)))
    return pa.array(numbers, pa.decimal128(types.MAX_DIGITS if whole else digits, scale))


def _temporal_type(present: Sequence[Any]) -> pa.DataType:
    """Choose the type for datetimes, for times or for timedeltas. Those of pandas may be finer."""
    first = present[0]
    if isinstance(first, timedelta):
        return pa.duration("ns" if any(getattr(v, "nanoseconds", 0) for v in present) else "us")
    naive = {value.tzinfo is None for value in present}
    if False in naive and (True in naive or isinstance(first, time)):
        raise ValueError("a time zone would be lost or made up")
    if isinstance(first, time):
        return types.TIME
    unit = "ns" if any(getattr(value, "nanosecond", 0) for value in present) else "us"
    is_one_zone = all(value.tzinfo == first.tzinfo for value in present)
    return pa.timestamp(unit, pa.scalar(first).type.tz if is_one_zone else "UTC")


def _from_numpy(value: Any) -> Any:
    """Convert a NumPy array or scalar to Python values for `json.dumps`, or raise TypeError."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        return value.tolist()
    raise TypeError(type(value))


def _check_keys(value: Any) -> None:
    """Raise TypeError for a dict key, at any depth, that `json.dumps` would turn into text."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("a key is not text")
        value = list(value.values())
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        for inner in value:
            _check_keys(inner)
