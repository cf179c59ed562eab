"""Values of the type `json`: text as it was given, compared by what it means."""

import json
import math
import re
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.sql import evaluate

# Any double can be told from its neighbours by this many digits.
DOUBLE_DIGITS = 17
# Finds, among other things, every number that a double or a long may not hold.
LONG_NUMBER = rf"[1-9](\.?\d){{{DOUBLE_DIGITS}}}|\d[eE][-+]?\d{{3}}"
_NOT_FINITE = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}
# Half of a surrogate pair, which no stored text has, marks a number that is kept as its digits.
_DIGITS = "\ud800"


def is_double(number: str) -> bool:
    """Tell whether a double holds a JSON fraction without losing any of its digits."""
    value, digits = float(number), len(re.sub(r"[eE].*|[-.]", "", number).strip("0"))
    if not digits:
        return True
    if not value or not math.isfinite(value):
        return False
    return digits <= DOUBLE_DIGITS or Decimal(f"{value:.{digits - 1}e}") == Decimal(number)


def is_valid(texts: pa.Array) -> pa.Array:
    """Tell which texts are JSON, with NaN and the infinities spelled as Python spells them."""
    valid = evaluate("json_valid(c0)", texts)
    # DuckDB also takes a comma at the end, and those words in any letter case.
    odd = pc.match_substring_regex(texts, r"(^|[:,\[])\s*-?(?i:nan|inf)|,\s*[\]}]")
    odd = pc.and_(valid, odd).fill_null(False)
    if not odd.true_count:
        return valid
    return pc.replace_with_mask(valid, odd, pa.array(map(_parses, texts.filter(odd).to_pylist())))


def as_valid(texts: pa.Array) -> pa.Array:
    """Turn each text that is not JSON, as another engine may have stored, into a JSON string."""
    return pc.if_else(is_valid(texts), texts, as_strings(texts))


def as_strings(texts: pa.Array) -> pa.Array:
    """Spell each text as a JSON string."""
    if pc.any(pc.match_substring_regex(texts, r'[\x00-\x1f"\\]')).as_py():
        return evaluate("to_json(c0)::VARCHAR", texts)
    return pc.binary_join_element_wise('"', texts, '"', "")


def unquoted(texts: pa.Array) -> pa.Array:
    """Replace each JSON string by its content, and leave any other JSON value as it stands."""
    strings = pc.starts_with(texts, '"')
    if not strings.true_count:
        return texts
    if pc.match_substring(texts, "\\").true_count:
        return evaluate("CASE WHEN starts_with(c0, '\"') THEN c0 ->> '$' ELSE c0 END", texts)
    return pc.if_else(strings, pc.ascii_trim(texts, '"'), texts)


def normalized(texts: pa.Array) -> pa.Array:
    """Respell JSON texts so that equal values have one spelling.

    The spelling is that of row hashes, which docs/reference/storage.md defines.
    """
    long = pc.match_substring_regex(texts, LONG_NUMBER).to_pylist()
    pairs = zip(texts.to_pylist(), long, strict=True)
    return pa.array([text and _normal(text, has_long) for text, has_long in pairs], pa.string())


def roughly_normalized(texts: pa.Array) -> pa.Array:
    """Respell JSON texts quickly, for hashing.

    Equal values share a spelling, and so may a few others.
    """
    number = "(TRY_CAST(c0::JSON AS DOUBLE) + 0)::VARCHAR"
    # The order of an object's keys changes only the order of these pieces.
    pieces = "string_split(replace(replace(json(c0)::VARCHAR, '{', ','), '}', ','), ',')"
    return evaluate(f"coalesce({number}, array_to_string(list_sort({pieces}), ','))", texts)


def python_values(texts: pa.Array) -> list[Any]:
    """Parse JSON texts. NaN and the infinities become text, since strict JSON has neither."""
    listing = ",".join(texts.fill_null("null").to_pylist())
    values: list[Any] = json.loads(f"[{listing}]", parse_constant=_NOT_FINITE.get)
    return values


def _parses(text: str) -> bool:
    """Tell whether Python reads the text as JSON."""
    try:
        _CAREFUL.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def _normal(text: str, has_long_number: bool) -> str:
    """Respell one JSON text, with sorted keys, no white space and one form for each number."""
    decoder = _CAREFUL if has_long_number else _PLAIN
    value = decoder.decode(text)
    # A column of whole numbers and fractions is stored as doubles, and may become json later.
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    spelled = _ENCODER.encode(value)
    return re.sub(f'"{_DIGITS}([^"]*)"', r"\1", spelled) if has_long_number else spelled


_PLAIN = json.JSONDecoder(strict=False)
_CAREFUL = json.JSONDecoder(
    parse_float=lambda text: float(text) if is_double(text) else _DIGITS + text,
    parse_int=lambda text: int(text) if len(text) <= DOUBLE_DIGITS else _DIGITS + text,
    strict=False,
)
_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"))
