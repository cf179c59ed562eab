"""Text whose type is not settled yet. Readers mark it; inference settles it."""

from enum import StrEnum

import pyarrow as pa

_MARK = b"odvs.untyped"


class Spelling(StrEnum):
    CELL = "cell"  # from CSV, so it may be anything
    VALUE = "value"  # a sheet's typed values, which no locale spelled, and words
    TEXT = "text"  # a worksheet's text cells, which are taken for numbers only on request
    STRING = "string"  # JSON strings, without their quotes
    LITERAL = "literal"  # JSON numbers and booleans
    NESTED = "nested"  # JSON text of objects, or of arrays
    MIXED = "mixed"  # JSON text of several kinds of value


# Where a cell is missing by being blank or by a word such as NA, for want of a null.
IN_CELLS = (Spelling.CELL, Spelling.VALUE, Spelling.TEXT)
IN_JSON = (Spelling.STRING, Spelling.LITERAL, Spelling.NESTED, Spelling.MIXED)


def untyped_field(name: str, spelling: Spelling) -> pa.Field:
    return pa.field(name, pa.string(), metadata={_MARK: spelling.value})


def spelling_of(field: pa.Field) -> Spelling | None:
    mark = (field.metadata or {}).get(_MARK)
    return None if mark is None else Spelling(mark.decode())


def shared_spelling(first: pa.Field, other: pa.Field) -> pa.Field:
    """The field for one column of two files. One workbook may have no number in it."""
    return other if spelling_of(other) == Spelling.VALUE else first
