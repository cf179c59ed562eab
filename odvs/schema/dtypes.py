"""Parsing the type names of a contract and of `--types`, which are pandas's and Iceberg's."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import types

from odvs.columnar.types import (
    MAX_DIGITS,
    NAMED_TYPES,
    TIME,
    TIMESTAMP,
    TIMESTAMP_UTC,
    canonical,
    in_microseconds,
    type_name,
)


@dataclass(frozen=True)
class Dtype:
    """What a contract's type name means: the column types that it accepts, and one to read text as.

    Widths are not told apart: `int32` accepts any integer column.
    """

    accepts: Callable[[pa.DataType], bool]
    # What a text source's column is read as, if that is one type.
    read_as: pa.DataType | None = None


def _is_object(kind: pa.DataType) -> bool:
    """Tell whether pandas holds values of this type as Python objects."""
    return not (
        types.is_integer(kind)
        or types.is_floating(kind)
        or types.is_boolean(kind)
        or types.is_timestamp(kind)
        or types.is_duration(kind)
    )


_BY_PATTERN = {
    r"object|o": Dtype(_is_object, pa.string()),
    r"str|string(\[\w+\])?|text|category": Dtype(types.is_string, pa.string()),
    r"uint64": Dtype(lambda k: types.is_integer(k) or k == canonical(pa.uint64()), pa.int64()),
    r"u?int(8|16|32|64)?|integer|long": Dtype(types.is_integer, pa.int64()),
    r"float(16|32|64)?|double": Dtype(types.is_floating, pa.float64()),
    r"bool|boolean": Dtype(types.is_boolean, pa.bool_()),
    r"date": Dtype(types.is_date, pa.date32()),
    r"time": Dtype(types.is_time, TIME),
    r"timestamp": Dtype(lambda kind: in_microseconds(kind) == TIMESTAMP, TIMESTAMP),
    r"timestamptz|datetime64\[\w+,.+\]": Dtype(
        lambda kind: in_microseconds(kind) == TIMESTAMP_UTC, TIMESTAMP_UTC
    ),
    # pandas has no type for dates, so its users write this for them too.
    r"datetime(64(\[\w+\])?)?": Dtype(lambda k: types.is_date(k) or types.is_timestamp(k)),
    r"duration|timedelta(64(\[\w+\])?)?": Dtype(types.is_duration, pa.duration("us")),
    r"binary|bytes": Dtype(types.is_binary),
    r"decimal": Dtype(types.is_decimal),
    r"list": Dtype(types.is_list),
    r"struct": Dtype(types.is_struct),
    r"map": Dtype(types.is_map),
}


def parse_dtype(spelling: str) -> Dtype:
    """Parse a contract's type name, such as `int64` or `decimal(10, 2)`, or raise ValueError."""
    name = spelling.lower().replace(" ", "")
    for pattern, dtype in _BY_PATTERN.items():
        if re.fullmatch(pattern, name):
            return dtype
    if name in NAMED_TYPES:
        return Dtype(NAMED_TYPES[name].equals, NAMED_TYPES[name])
    digits = re.fullmatch(r"decimal\(([1-9]\d?),(\d\d?)\)", name)
    if digits and int(digits[2]) <= int(digits[1]) <= MAX_DIGITS:
        decimal = pa.decimal128(int(digits[1]), int(digits[2]))
        return Dtype(decimal.equals, decimal)
    if re.fullmatch(r"(list|struct|map)<.+>|fixed\[\d+\]", name):
        return Dtype(lambda kind: type_name(kind).lower().replace(" ", "") == name)
    raise ValueError(
        f"{spelling} is not a type. Use one such as object, string, int64, long, float64, double, "
        "bool, date, timestamp, datetime64[ns], duration, uuid, json or decimal(10, 2)"
    )
