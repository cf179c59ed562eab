"""Parsing column types as people write them, by Iceberg's names or SQL's."""

import re
from typing import Any

import pyarrow as pa

from odvs.columnar.types import MAX_DIGITS, NAMED_TYPES, UnsupportedTypeError, canonical
from odvs.errors import InputError
from odvs.names import quoted, suggestion

_ALIASES = {
    "boolean": "bool",
    "int": "integer|int32|int16|int8|smallint|tinyint|short|byte",
    "long": "bigint|int64",
    "float": "real|float32",
    "double": "double precision|float64",
    "timestamp": "datetime|timestamp_ntz|timestamp without time zone",
    "timestamptz": "timestamp_ltz|timestamp with time zone",
    "string": r"str|text|(var)?char( ?\( ?\d+ ?\))?",
    "binary": "bytes|blob|bytea|varbinary",
    "json": "jsonb",
    "duration_us": "duration|interval",
}
_DECIMAL = re.compile(r"(?:decimal|numeric) ?\( ?(\d{1,3}) ?(?:, ?(\d{1,3}) ?)?\)")
_FIXED = re.compile(r"fixed ?[\[(] ?([1-9]\d{0,5}) ?[\])]")
_NESTED = re.compile(r"(list|array|map|struct)\s*<(.*)>", re.I | re.S)
_NAMED = re.compile(r'\s*(?:"((?:[^"]|"")+)"\s*:?|([^:<]+):|(\S+)\s)(.+)', re.S)
_MAX_DEPTH = 32
_KNOWN = (
    f"The types are {', '.join(NAMED_TYPES)}, decimal(10,2), fixed[16], list<long>, "
    "map<string,long> and struct<a:long,b:string>."
)


def parse_type(text: str, depth: int = 0) -> pa.DataType:
    """Parse a type name such as `bigint` or `list<string>` as an Arrow type.

    Raises InputError for one that ODVS does not store.
    """
    name = " ".join(text.lower().split())
    for own, kind in NAMED_TYPES.items():
        if name == own or re.fullmatch(_ALIASES.get(own, own), name):
            return kind
    if digits := _DECIMAL.fullmatch(name):
        precision, scale = int(digits[1]), int(digits[2] or 0)
        if not (0 < precision <= MAX_DIGITS and scale <= precision):
            raise InputError(
                f"{quoted(text.strip())} is not a type.",
                f"A decimal has 1 to {MAX_DIGITS} digits, and no more than those after the point.",
            )
        return pa.decimal128(precision, scale)
    if length := _FIXED.fullmatch(name):
        return pa.binary(int(length[1]))
    if depth < _MAX_DEPTH and (kind := _nested(text.strip(), depth + 1)) is not None:
        return kind
    raise InputError(
        f"{quoted(text.strip())} is not a type that ODVS stores.",
        suggestion(name, NAMED_TYPES) + _KNOWN,
    )


def split_column(text: str) -> tuple[str, str]:
    """Split `name:type` or `name type` into the name and the type's text.

    A name with a colon stands in double quotes.
    """
    if not (found := _NAMED.fullmatch(text.strip())):
        raise InputError(f"{quoted(text)} is not a column.", "Write NAME:TYPE, as in price:double.")
    name = found[1].replace('""', '"') if found[1] else (found[2] or found[3]).strip()
    return name, found[4]


def split_commas(text: str) -> list[str]:
    """Split text at the commas outside brackets and double quotes, and drop the empty parts."""
    parts, depth, start = [], 0, 0
    for mark in re.finditer(r'"[^"]*"|[<(\[\])>,]', text):
        depth += (mark[0] in "<([") - (mark[0] in ">)]")
        if mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()])
            start = mark.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def from_iceberg_json(kind: Any, depth: int = 0) -> pa.DataType:
    """Convert a type in Iceberg's JSON form to an Arrow type.

    Raises KeyError or TypeError for a malformed type, and InputError for an unknown name.
    """
    if isinstance(kind, str):
        return parse_type(kind)
    if depth >= _MAX_DEPTH:
        raise TypeError("it is nested too deeply")
    if kind["type"] == "list":
        return pa.list_(from_iceberg_json(kind["element"], depth + 1))
    if kind["type"] == "map":
        return pa.map_(*(from_iceberg_json(kind[part], depth + 1) for part in ("key", "value")))
    return _struct([(f["name"], from_iceberg_json(f["type"], depth + 1)) for f in kind["fields"]])


def storable_type(kind: str | pa.DataType) -> pa.DataType:
    """Turn a type name or Arrow type into the type that ODVS stores it as, or raise InputError."""
    if isinstance(kind, str):
        return parse_type(kind)
    try:
        return canonical(kind)
    except (UnsupportedTypeError, AttributeError) as error:
        raise InputError(f"{quoted(kind)} is not a type that ODVS stores.", _KNOWN) from error


def _nested(text: str, depth: int) -> pa.DataType | None:
    """Parse a list, map or struct type, or return None if the text is none of them."""
    if text.endswith("[]"):
        return pa.list_(parse_type(text[:-2], depth))
    if not (found := _NESTED.fullmatch(text)):
        return None
    family, parts = found[1].lower(), split_commas(found[2])
    if family == "struct":
        return _struct([(n, parse_type(kind, depth)) for n, kind in map(split_column, parts)])
    if len(parts) != (2 if family == "map" else 1):
        return None
    inner = [parse_type(part, depth) for part in parts]
    return pa.map_(*inner) if family == "map" else pa.list_(*inner)


def _struct(members: list[tuple[str, pa.DataType]]) -> pa.DataType:
    """Make a struct type, and refuse one with no fields or with a repeated name."""
    if not members or len(dict(members)) < len(members):
        raise InputError("A struct needs one field or more, each with a name of its own.")
    return pa.struct(members)
