"""The inputs and results of type inference, and helpers that load a column's values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from odvs.columnar.workspace import ComputedPiece, Piece
from odvs.sources.inference.parsing import without_marks

# Arrow is much slower to fail a cast than to pass it, so this many rows are tried before the rest.
PROBE_ROWS = 256


@dataclass(frozen=True)
class ColumnFormat:
    """How the numbers and dates of a text column are said to be written.

    A decimal mark or date format that is not `strict` only breaks a tie.
    """

    decimal: str | None = None
    strict_decimal: bool = False
    # Whether the mark was given for this file, or suits it. Otherwise it breaks no tie.
    trusted_decimal: bool = False
    date_format: str | None = None
    strict_date: bool = False
    # Whether `(5)` and `5-` are negative and `+5` is a number.
    loose_signs: bool = False
    # Whether the file comes from where a point may group thousands.
    points_may_group: bool = False


@dataclass(frozen=True)
class TypeAmbiguity:
    """The reason why a column stays text, worded to follow "because", and what would settle it."""

    reason: str
    remedy: str
    # The point or comma that may be a decimal mark or be grouping thousands.
    mark: str | None = None


@dataclass(frozen=True)
class Respelled:
    """A locale's numbers or dates rewritten as plain text, and the format to remember."""

    pieces: Sequence[Piece]
    format: str | None


@dataclass(frozen=True)
class InferredColumn:
    """One column after type inference: its type, its values, and how they were read."""

    type: pa.DataType
    pieces: Sequence[Piece]
    # Cells that held one of the marks and became null.
    marked: int = 0
    moved_to_utc: bool = False
    # Whether its text was read as it stood. If not, `format` may name the locale's format.
    plain: bool = True
    format: str | None = None
    doubt: TypeAmbiguity | None = None
    # For JSON values that are to come back the same: `json`, or the form of their timestamps.
    spelling: str | None = None


def as_nulls(pieces: Sequence[Piece]) -> InferredColumn:
    """Return an all-null column as long as `pieces`, for a column with no value and so no type."""
    return InferredColumn(
        pa.null(), [ComputedPiece(partial(pa.nulls, len(text))) for text in load_pieces(pieces)]
    )


def load_pieces(pieces: Sequence[Piece]) -> Iterator[pa.Array]:
    """Load the pieces of a column, one array at a time."""
    return (piece.load() for piece in pieces)


def first_values(pieces: Sequence[Piece], marks: Sequence[str]) -> pa.Array:
    """Return a few of a column's first values that are neither null nor a mark for missing."""
    for text in load_pieces(pieces):
        for part in (text[:PROBE_ROWS], text):
            if len(values := without_marks(part, marks).drop_null()):
                return values[:PROBE_ROWS]
    return pa.array([], pa.string())
