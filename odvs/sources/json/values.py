"""Taking JSON text apart one level at a time, without rounding long numbers.

Numbers stay text here. Arrow's and DuckDB's own readers would round long ids and guess dates.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import text_bytes
from odvs.columnar.indices import Indices, starts_of
from odvs.columnar.json_text import unquoted
from odvs.columnar.sql import evaluate
from odvs.columnar.workspace import Piece, Workspace
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.untyped_text import TextOrigin

# What a double may not hold: over 15 digits, or an extreme exponent.
_LONG_NUMBER = 16
_LONG_EXPONENT = 3
_ANY_DOUBTFUL = r"[:,\[]\s*-?(?:\d[\d.]{15}|[\d.]+[eE][-+]?\d{3})"
_IN_NUMBER = bytes(byte in b"0123456789+-.eE" for byte in range(256))
# The tag of a shielded number is random, so that no real string starts with it, and fixed,
# because rows pass between processes.
_SHIELD_PREFIX = '"7c1e94d0b35fa862'
OBJECT, ARRAY, STRING = "{", "[", '"'


def shield_numbers(values: pa.Array) -> pa.Array:
    """Wrap in a tagged string each number inside JSON text that a double might round.

    DuckDB can then take the objects and arrays apart exactly. `bare_numbers` undoes it.
    """
    if not (doubtful := pc.match_substring_regex(values, _ANY_DOUBTFUL)).true_count:
        return values
    records = values.filter(doubtful)
    # This works on bytes, because replacing by a regex costs microseconds for each number.
    content = text_bytes(records)
    edges = _long_number_offsets(content.tobytes())
    # JSON has no raw control bytes, so one can stand in for the tag until the end.
    marked = np.insert(content, edges, np.tile(np.frombuffer(b'\x01"', np.uint8), len(edges) // 2))
    offsets = starts_of(pc.binary_length(records).to_numpy())
    offsets = (offsets + np.searchsorted(edges, offsets)).astype(np.int32)
    text = pa.StringArray.from_buffers(len(records), pa.py_buffer(offsets), pa.py_buffer(marked))
    return pc.replace_with_mask(
        values, doubtful, pc.replace_substring(text, "\x01", _SHIELD_PREFIX)
    )


def bare_numbers(values: pa.Array) -> pa.Array:
    """Turn the tagged strings that `shield_numbers` put in JSON text back into numbers."""
    if pc.any(shielded := pc.starts_with(values, _SHIELD_PREFIX)).as_py():
        inside = pc.binary_slice(values.view(pa.binary()), len(_SHIELD_PREFIX), -1)
        values = pc.if_else(shielded, inside.view(pa.string()), values)
    if _SHIELD_PREFIX.encode() not in text_bytes(values).tobytes():
        return values
    return pc.replace_substring_regex(values, f'{_SHIELD_PREFIX}([^"]*)"', r"\1")


def holds_strings(text: bytes) -> bool:
    """Tell whether JSON text has any string other than those that `shield_numbers` made."""
    return b'"' in text and text.count(b'"') > 2 * text.count(_SHIELD_PREFIX.encode())


def _long_number_offsets(text: bytes) -> Indices:
    """Return the start and stop offsets, in turn, of each number that a double might round."""
    # With the escapes blanked, every quote opens or closes a string.
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    content, numeric = (
        np.frombuffer(text, np.uint8),
        np.frombuffer(text.translate(_IN_NUMBER), bool),
    )
    runs = (np.flatnonzero(numeric[1:] != numeric[:-1]) + 1).reshape(-1, 2)
    starts, stops = runs.T
    doubtful = stops - starts - (content[starts] == ord("-")) >= _LONG_NUMBER
    exponents = np.flatnonzero(((content[1:] | 0x20) == ord("e")) & numeric[:-1]) + 1
    owners = np.searchsorted(stops, exponents)
    digits = stops[owners] - exponents - 1 - (content[exponents + 1] < ord("0"))
    doubtful[owners[digits >= _LONG_EXPONENT]] = True
    runs = runs[doubtful]
    outside_strings = np.searchsorted(np.flatnonzero(content == ord('"')), runs[:, 0]) % 2 == 0
    edges: Indices = runs[outside_strings].ravel()
    return edges


def openers_of(pieces: Sequence[Piece]) -> set[str]:
    """Return the distinct first characters of a column's JSON values, which tell their kinds."""
    firsts = (pc.utf8_slice_codeunits(piece.load(), 0, 1) for piece in pieces)
    return {first for each in firsts for first in pc.unique(each).drop_null().to_pylist()}


def as_untyped(pieces: Sequence[Piece], workspace: Workspace) -> tuple[TextOrigin, Sequence[Piece]]:
    """Return the kind of JSON values that a column has, and the column as untyped text.

    Where all are strings, they lose their quotes.
    """
    if openers_of(pieces) in ({OBJECT}, {ARRAY}):
        return TextOrigin.NESTED, pieces
    bare = [workspace.keep(bare_numbers(piece.load())) for piece in pieces]
    if (openers := openers_of(bare)) == {STRING}:
        return TextOrigin.STRING, [workspace.keep(unquoted(piece.load())) for piece in bare]
    return TextOrigin.MIXED if openers & {OBJECT, ARRAY, STRING} else TextOrigin.LITERAL, bare


def keys_of(objects: pa.Array) -> list[str]:
    """List the keys of JSON objects in order of first appearance, and refuse a repeated key."""
    keys = evaluate("json_keys(c0)", objects)
    if pc.any(repeats := evaluate("len(c0) > len(list_distinct(c0))", keys)).as_py():
        names, text = keys.filter(repeats)[0].as_py(), objects.filter(repeats)[0]
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(
            f"A JSON object has the key {quoted(twice)} twice: {quoted(text)}",
            "Remove or rename one of them.",
        )
    return list(pc.unique(keys.flatten()).to_pylist())


def members_of(objects: pa.Array, keys: list[str]) -> list[pa.Array]:
    """Return for each key an array with its value, as JSON text, in each of the objects.

    A missing key and JSON's null both give null.
    """
    if not keys:
        return []
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    found = evaluate(
        "json_extract(c0, $pointers::VARCHAR[])::VARCHAR[]", objects, pointers=pointers
    )
    return [without_nulls(pc.list_element(found, at)) for at in range(len(keys))]


def values_of(objects: pa.Array) -> pa.Array:
    """Return for each JSON object the list of its values as JSON text, in the order of its keys."""
    return evaluate("json_extract(c0, '$.*')::VARCHAR[]", objects)


def items_of(arrays: pa.Array) -> pa.Array:
    """Return for each minified JSON array the list of its items as JSON text."""
    # The arrays have no spaces, so if they are flat and hold no text, each comma separates items.
    text = text_bytes(arrays).tobytes()
    flat = b"{" not in text and text.count(b"[") == len(arrays) - arrays.null_count
    if flat and b"[]" not in text and not holds_strings(text):
        return pc.split_pattern(pc.ascii_trim(arrays, "[]"), ",")
    return evaluate("json_extract(c0, '$[*]')::VARCHAR[]", arrays)


def without_nulls(values: pa.Array) -> pa.Array:
    """Replace the JSON text `null` with a real null."""
    nulls = pc.equal(values, "null")
    return pc.if_else(nulls, None, values) if nulls.true_count else values
