"""Carrying long JSON numbers through DuckDB, which rounds any that have a point or exponent."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import text_bytes
from odvs.columnar.indices import Indices, starts_of

# What a double may not hold: over 15 digits, or an extreme exponent.
_LONG_NUMBER = 16
_LONG_EXPONENT = 3
_ANY_DOUBTFUL = r"[:,\[]\s*-?(?:\d[\d.]{15}|[\d.]+[eE][-+]?\d{3})"
_IN_NUMBER = bytes(byte in b"0123456789+-.eE" for byte in range(256))
# Random, so that no real string starts with it, and fixed, because rows pass between processes.
_OPENER = '"7c1e94d0b35fa862'


def shield_numbers(values: pa.Array) -> pa.Array:
    """Put each such number within a JSON object or array inside a tagged string."""
    if not (doubtful := pc.match_substring_regex(values, _ANY_DOUBTFUL)).true_count:
        return values
    records = values.filter(doubtful)
    # On bytes, because replacing by a regular expression costs microseconds for each number.
    content = text_bytes(records)
    edges = _doubtful_edges(content.tobytes())
    # JSON has no raw control bytes, so one can stand for the opener.
    marked = np.insert(content, edges, np.tile(np.frombuffer(b'\x01"', np.uint8), len(edges) // 2))
    offsets = starts_of(pc.binary_length(records).to_numpy())
    offsets = (offsets + np.searchsorted(edges, offsets)).astype(np.int32)
    text = pa.StringArray.from_buffers(len(records), pa.py_buffer(offsets), pa.py_buffer(marked))
    return pc.replace_with_mask(values, doubtful, pc.replace_substring(text, "\x01", _OPENER))


def bare_numbers(values: pa.Array) -> pa.Array:
    """Undo `shield_numbers` in JSON text."""
    if pc.any(shielded := pc.starts_with(values, _OPENER)).as_py():
        inside = pc.binary_slice(values.view(pa.binary()), len(_OPENER), -1)
        values = pc.if_else(shielded, inside.view(pa.string()), values)
    if _OPENER.encode() not in text_bytes(values).tobytes():
        return values
    return pc.replace_substring_regex(values, f'{_OPENER}([^"]*)"', r"\1")


def holds_strings(text: bytes) -> bool:
    """Whether JSON text has any string but shielded numbers."""
    return b'"' in text and text.count(b'"') > 2 * text.count(_OPENER.encode())


def _doubtful_edges(text: bytes) -> Indices:
    """Where each such number starts and stops, in turn."""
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
