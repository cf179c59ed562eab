"""From the text that PostgreSQL prints for a value to a typed column, a block at a time."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.json_text import is_valid
from odvs.columnar.text import parse_uuids
from odvs.columnar.types import JSON, MAX_DIGITS, TIME, TIMESTAMP, TIMESTAMP_UTC, UUID

# By the name of the type in pg_catalog. Any other but the decimals is text.
_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int32(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "oid": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "time": TIME,
    "timestamp": TIMESTAMP,
    "timestamptz": TIMESTAMP_UTC,
    "bytea": pa.binary(),
}
# These are sorted by their text.
_UNORDERED_TYPES = {"uuid": UUID, "json": JSON, "jsonb": JSON, "interval": pa.duration("us")}
# In ISO 8601 as PostgreSQL writes it, each part has its own sign. Months have no fixed length.
_INTERVAL = (
    r"^P(?:(?P<days>-?\d+)D)?"
    r"(?:T(?:(?P<hours>-?\d+)H)?(?:(?P<minutes>-?\d+)M)?(?:(?P<seconds>-?[\d.]+)S)?)?$"
)
_MICROSECONDS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000)
# Money is selected as numeric, since its text follows the server's locale.
_DECIMALS = ("numeric", "money")
# Room before the point where none is declared, so that growing values do not change the type.
_WHOLE_DIGITS = 18
_ELEMENT = r'(?s)("(?:[^"\\]|\\.)*"|[^,]+),'


class _InexactValueError(ValueError):
    """Some value from PostgreSQL has no equal in the Arrow type."""


@dataclass(frozen=True)
class PostgresColumn:
    """A column of a PostgreSQL table, with its type as the server describes it."""

    name: str
    # The type's name, under any domain; for an array, that of its elements.
    base: str
    modifier: int
    is_array: bool

    @property
    def has_order(self) -> bool:
        """Whether the column is sorted by its values, and not by their text."""
        return not self.is_array and (self.base in _TYPES or self.base in _DECIMALS)

    def exact_type(self, blocks: Iterable[pa.Array]) -> pa.DataType | None:
        """Return the Arrow type that holds all the column's values, or None if only text does."""
        kind = (_TYPES | _UNORDERED_TYPES).get(self.base, pa.string())
        can_fail = pa.types.is_temporal(kind) or kind == JSON
        if not (self.is_array or can_fail or self.base in _DECIMALS):
            return kind
        whole = scale = 0
        try:
            for texts in blocks:
                values = _elements(texts).values if self.is_array else texts
                if self.base in _DECIMALS:
                    whole, scale = map(max, zip((whole, scale), _max_digits(values), strict=True))
                elif can_fail:
                    parse_postgres_text(values, kind)
            if self.base in _DECIMALS:
                kind = self._decimal(whole, scale)
        except (_InexactValueError, pa.ArrowInvalid):
            return None
        return pa.list_(kind) if self.is_array else kind

    def _decimal(self, whole: int, scale: int) -> pa.DataType:
        """Return the declared decimal type, or else one for so many digits around the point."""
        # The modifier packs both, after an offset of 4. A negative scale shows as a large one.
        precision, declared = divmod(self.modifier - 4, 1 << 16)
        if 0 <= declared <= precision <= MAX_DIGITS and self.modifier >= 4:
            return pa.decimal128(precision, declared)
        if whole + scale > MAX_DIGITS:
            raise _InexactValueError
        return pa.decimal128(min(max(whole, _WHOLE_DIGITS) + scale, MAX_DIGITS), scale)


def parse_postgres_text(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert values from the text that PostgreSQL prints to the Arrow type `kind`."""
    if pa.types.is_list(kind):
        lists = _elements(texts)
        values = parse_postgres_text(lists.values, kind.value_type)
        return pa.ListArray.from_arrays(lists.offsets, values, mask=texts.is_null())
    if kind == pa.bool_():
        return pc.equal(texts, "t")
    if kind == pa.binary():
        return _from_hex(texts)
    if kind == UUID:
        return parse_uuids(texts)
    if kind == JSON:
        if is_valid(texts).false_count:
            raise _InexactValueError
        return JSON.wrap_array(texts)
    if pa.types.is_duration(kind):
        return _durations(texts).cast(kind)
    if kind == TIME:
        return pc.binary_join_element_wise("1970-01-01", texts, " ").cast(TIMESTAMP).cast(TIME)
    return texts.cast(kind)


def _durations(intervals: pa.Array) -> pa.Array:
    """Convert ISO 8601 intervals to microseconds, with days of 24 hours. Months are an error."""
    parts = pc.extract_regex(intervals, _INTERVAL)
    if parts.null_count > intervals.null_count:
        raise _InexactValueError
    total = pa.scalar(0)
    for text, unit in zip(parts.flatten(), _MICROSECONDS, strict=True):
        number = pc.if_else(pc.equal(text, ""), "0", text).cast(pa.decimal128(20, 6))
        total = pc.add_checked(total, pc.multiply(number, Decimal(unit)).cast(pa.int64()))
    return total


def _max_digits(numbers: pa.Array) -> tuple[int, int]:
    """Return the most digits that any of the numbers has before the point, and after it."""
    plain = pc.ascii_ltrim(numbers, "-0")
    if pc.any(pc.ascii_is_alpha(plain)).as_py():
        raise _InexactValueError
    length, point = pc.binary_length(plain), pc.find_substring(plain, ".")
    whole = pc.if_else(pc.less(point, 0), length, point)
    most_whole, rest = pc.max(whole).as_py(), pc.max(pc.subtract(length, whole)).as_py()
    return most_whole or 0, max((rest or 0) - 1, 0)


def _elements(literals: pa.Array) -> pa.ListArray:
    """Parse array literals such as `{a,"b,c",NULL}` as lists of text.

    A null gives an empty list.
    """
    literals = literals.fill_null("{}")
    # More dimensions than one, or a first index other than 1.
    if pc.any(pc.match_substring_regex(literals, r"^(\[|\{\{)")).as_py():
        raise _InexactValueError
    inner = pc.utf8_slice_codeunits(literals, 1, -1)
    # PostgreSQL's text never holds a NUL, so that can stand for the commas between elements.
    ended = pc.replace_substring_regex(
        pc.binary_join_element_wise(inner, "", ","), _ELEMENT, "\\1\0"
    )
    filled = pc.if_else(pc.equal(inner, ""), None, pc.utf8_rtrim(ended, "\0"))
    lists = pc.split_pattern(filled, "\0")
    bare = pc.replace_substring_regex(lists.values, r'(?s)^"(.*)"$', r"\1")
    values = pc.replace_substring_regex(bare, r"(?s)\\(.)", r"\1")
    values = pc.if_else(pc.equal(lists.values, "NULL"), None, values)
    return pa.ListArray.from_arrays(lists.offsets, values)


def _from_hex(texts: pa.Array) -> pa.Array:
    """Decode bytea values from PostgreSQL's hex format."""
    digits = pc.utf8_slice_codeunits(texts.fill_null(""), 2)
    offsets = np.frombuffer(digits.buffers()[1], np.int32, len(digits) + 1)
    content = bytes.fromhex(digits.buffers()[2][: offsets[-1]].to_pybytes().decode())
    buffers = [None, pa.py_buffer(offsets // 2), pa.py_buffer(content)]
    values = pa.Array.from_buffers(pa.binary(), len(digits), buffers)
    return pc.if_else(texts.is_null(), None, values)
