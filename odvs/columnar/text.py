"""Values as text and as JSON, spelled so that they read back as the same values."""

import json

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.json_text import as_strings, is_valid
from odvs.columnar.nested import children, join_items
from odvs.columnar.sql import evaluate
from odvs.columnar.times import TimestampSpelling, duration_text
from odvs.columnar.types import JSON, UUID, is_bytes

_NO_TEXT = pa.scalar(None, pa.string())
_COMMA = pa.scalar(",")
_HEX = "hex(c0).lower().regexp_replace('(.{8})(.{4})(.{4})(.{4})', '\\1-\\2-\\3-\\4-')"
# The key of a field's metadata that says how JSON spelled the column: AS_JSON, or its timestamps.
SPELLING = b"odvs.spelling"
AS_JSON = "json"


def joined_text(*parts: pa.Array | str) -> pa.Array:
    """Concatenate text arrays and constant strings, row by row."""
    return pc.binary_join_element_wise(*parts, "")


def to_text(array: pa.Array) -> pa.Array:
    """Spell each value as text that reads back as the same value.

    Null stays null. Nested values become JSON, and bytes become base64.
    """
    kind = array.type
    if types.is_nested(kind):
        return pc.if_else(array.is_valid(), to_json(array), _NO_TEXT)
    if kind == JSON:
        return array.storage
    if kind == UUID:
        return evaluate(_HEX, array.storage.cast(pa.binary()))
    if types.is_duration(kind):
        return duration_text(array)
    if is_bytes(kind):
        return evaluate("base64(c0)", array.cast(pa.binary()))
    if types.is_decimal(kind):
        # Arrow would write small decimals with an exponent.
        text = evaluate("c0::VARCHAR", array)
        return pc.replace_substring_regex(text, r"^(-?)\.", r"\10.")
    if types.is_timestamp(kind) and kind.tz:
        return joined_text(to_text(array.view(pa.timestamp(kind.unit))), "Z")
    text = array.cast(pa.string())
    if types.is_floating(kind):
        # 2.0, not 2, or the column would come back as whole numbers.
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(whole, joined_text(text, ".0"), text)
    if types.is_timestamp(kind) or types.is_time(kind):
        return pc.replace_substring(text, ".000000000" if kind.unit == "ns" else ".000000", "")
    return text


def parse_uuids(text: pa.Array) -> pa.Array:
    """Parse texts of 32 hex digits, with or without hyphens, as UUIDs, or raise ValueError."""
    usual = r"^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$"
    if pc.match_substring_regex(text, usual).false_count:
        raise ValueError("it is not a UUID")
    values = evaluate("unhex(replace(c0, '-', ''))", text)
    return UUID.wrap_array(values.cast(pa.binary()).cast(UUID.storage_type))


def parse_json(text: pa.Array) -> pa.Array:
    """Read cells as JSON, in which `null` is null and a bare word is a string.

    Raises ValueError for a cell that begins as an object, an array or a string does, and is none.
    """
    if (valid := is_valid(text)).false_count:
        if pc.match_substring_regex(text.filter(pc.invert(valid)), r'^\s*[{["]').true_count:
            raise ValueError("it is not JSON")
        text = pc.if_else(valid, text, as_strings(text))
    return JSON.wrap_array(pc.if_else(pc.equal(pc.ascii_trim_whitespace(text), "null"), None, text))


def json_spelling(field: pa.Field) -> str | None:
    """Return how a JSON source spelled the column, or None if the column came from elsewhere.

    That is `AS_JSON`, or a sample of its timestamps.
    """
    return (field.metadata or {}).get(SPELLING, b"").decode() or None


def as_spelled(array: pa.Array, spelling: str | None) -> pa.Array:
    """Turn timestamps back into the text that they had in JSON.

    Any other values stay as they are.
    """
    forms = TimestampSpelling.like(spelling or "") if types.is_timestamp(array.type) else []
    if forms and bool(forms[0].zone) == bool(array.type.tz):
        return forms[0].spell(array)
    return array


def to_json(array: pa.Array, bare_nan: bool = False) -> pa.Array:
    """Spell each value as one line of JSON.

    Decimals become strings because readers would round them. So do NaN and infinity, which JSON
    lacks, unless `bare_nan` asks for them as Python and JavaScript write them.
    """
    kind = array.type
    if types.is_struct(kind):
        text = json_objects([field.name for field in kind], children(array), bare_nan)
    elif types.is_map(kind):
        keys, values = children(array)
        entries = joined_text(as_strings(to_text(keys)), ":", to_json(values, bare_nan))
        text = joined_text("{", join_items(array, entries, _COMMA), "}")
    elif types.is_nested(kind):
        items = to_json(children(array)[0], bare_nan)
        text = joined_text("[", join_items(array, items, _COMMA), "]")
    elif kind == JSON:
        # In JSON a line break is only ever white space.
        text = pc.replace_substring(pc.replace_substring(array.storage, "\n", " "), "\r", " ")
    elif types.is_floating(kind) and bare_nan:
        text = pc.replace_substring(to_text(array), "nan", "NaN")
        text = pc.replace_substring(text, "inf", "Infinity")
    elif types.is_floating(kind):
        text = to_text(array)
        text = pc.if_else(pc.is_finite(array), text, joined_text('"', text, '"'))
    elif types.is_integer(kind) or types.is_boolean(kind):
        text = to_text(array)
    else:
        text = as_strings(to_text(array))
    return pc.if_else(array.is_valid(), text, "null")


def json_objects(names: list[str], columns: list[pa.Array], bare_nan: bool = False) -> pa.Array:
    """Spell each row of these columns as a JSON object with the given keys."""
    return _objects(names, [to_json(column, bare_nan) for column in columns])


def as_given(array: pa.Array, field: pa.Field) -> pa.Array:
    """Spell each value as JSON, in the form that it had if the column came from JSON."""
    spelling = json_spelling(field)
    return to_json(as_spelled(array, spelling), bare_nan=spelling is not None)


def json_rows(block: pa.RecordBatch) -> pa.Array:
    """Spell each row as a JSON object. Columns that came from JSON keep the form that they had."""
    return _objects(block.schema.names, list(map(as_given, block.columns, block.schema)))


def _objects(names: list[str], values: list[pa.Array]) -> pa.Array:
    """Assemble a JSON object for each row from values that are JSON text already."""
    parts: list[pa.Array | str] = []
    for name, texts in zip(names, values, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", texts]
    return joined_text(*parts, "}")
