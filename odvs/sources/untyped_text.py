"""Text whose type is not settled yet. Readers mark it; inference settles it."""

from enum import StrEnum

import pyarrow as pa

_MARK = b"odvs.untyped"


class TextOrigin(StrEnum):
    """Where a column of untyped text came from, which decides the types that it may be given."""

    CELL = "cell"  # from CSV, so it may be anything
    VALUE = "value"  # a sheet's typed values, which no locale spelled, and words
    TEXT = "text"  # a worksheet's text cells, which are taken for numbers only on request
    STRING = "string"  # JSON strings, without their quotes
    LITERAL = "literal"  # JSON numbers and booleans
    NESTED = "nested"  # JSON text of objects, or of arrays
    MIXED = "mixed"  # JSON text of several kinds of value


# CSV and sheets have no null, so a value is missing there if it is blank or a word such as NA.
IN_CELLS = (TextOrigin.CELL, TextOrigin.VALUE, TextOrigin.TEXT)
IN_JSON = (TextOrigin.STRING, TextOrigin.LITERAL, TextOrigin.NESTED, TextOrigin.MIXED)


def untyped_field(name: str, spelling: TextOrigin) -> pa.Field:
    """Return a string field that is marked as text whose type is still to be inferred."""
    return pa.field(name, pa.string(), metadata={_MARK: spelling.value})


def spelling_of(field: pa.Field) -> TextOrigin | None:
    """Return where a field's untyped text came from, or None if the field has its type."""
    mark = (field.metadata or {}).get(_MARK)
    return None if mark is None else TextOrigin(mark.decode())


def shared_spelling(first: pa.Field, other: pa.Field) -> pa.Field:
    """Choose the field for a column that two files share, preferring a sheet's typed values.

    One of two workbooks may have only text in a column in which the other has numbers.
    """
    return other if spelling_of(other) == TextOrigin.VALUE else first
