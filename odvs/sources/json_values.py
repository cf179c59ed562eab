"""Taking JSON text apart, one level at a time.

Numbers stay text here. Arrow's and DuckDB's own readers would round long ids and guess dates.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.exact import text_bytes
from odvs.columnar.json_text import unquoted
from odvs.columnar.sql import evaluate
from odvs.columnar.workspace import Piece, Workspace
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.json_numbers import bare_numbers, holds_strings
from odvs.sources.untyped import Spelling

OBJECT, ARRAY, STRING = "{", "[", '"'


def openers_of(pieces: Sequence[Piece]) -> set[str]:
    firsts = (pc.utf8_slice_codeunits(piece.load(), 0, 1) for piece in pieces)
    return {first for each in firsts for first in pc.unique(each).drop_null().to_pylist()}


def as_untyped(pieces: Sequence[Piece], workspace: Workspace) -> tuple[Spelling, Sequence[Piece]]:
    """Tell what kind of JSON values a column has. Where all are strings, they lose their quotes."""
    if openers_of(pieces) in ({OBJECT}, {ARRAY}):
        return Spelling.NESTED, pieces
    bare = [workspace.keep(bare_numbers(piece.load())) for piece in pieces]
    if (openers := openers_of(bare)) == {STRING}:
        return Spelling.STRING, [workspace.keep(unquoted(piece.load())) for piece in bare]
    return Spelling.MIXED if openers & {OBJECT, ARRAY, STRING} else Spelling.LITERAL, bare


def keys_of(objects: pa.Array) -> list[str]:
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
    if not keys:
        return []
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    found = evaluate(
        "json_extract(c0, $pointers::VARCHAR[])::VARCHAR[]", objects, pointers=pointers
    )
    return [without_nulls(pc.list_element(found, at)) for at in range(len(keys))]


def values_of(objects: pa.Array) -> pa.Array:
    """A list of each object's values, in the order of its keys."""
    return evaluate("json_extract(c0, '$.*')::VARCHAR[]", objects)


def items_of(arrays: pa.Array) -> pa.Array:
    # These have no spaces. If they are flat and hold no text, each comma parts items.
    text = text_bytes(arrays).tobytes()
    flat = b"{" not in text and text.count(b"[") == len(arrays) - arrays.null_count
    if flat and b"[]" not in text and not holds_strings(text):
        return pc.split_pattern(pc.ascii_trim(arrays, "[]"), ",")
    return evaluate("json_extract(c0, '$[*]')::VARCHAR[]", arrays)


def without_nulls(values: pa.Array) -> pa.Array:
    nulls = pc.equal(values, "null")
    return pc.if_else(nulls, None, values) if nulls.true_count else values
