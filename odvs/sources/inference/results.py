"""What goes into settling the type of a column, and what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from odvs.columnar.workspace import Computed, Piece
from odvs.sources.inference.parsing import without

# Refusing is much slower than accepting, so this many rows decide how to try the rest.
PROBE_ROWS = 256


@dataclass(frozen=True)
class ColumnFormat:
    """How a column is said to be written. What is not `strict` only breaks a tie."""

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
class Doubt:
    """Why a column stays text, to follow "because", and what would settle it."""

    reason: str
    remedy: str
    # The point or comma that may be a decimal mark or be grouping thousands.
    mark: str | None = None


@dataclass(frozen=True)
class Respelled:
    """Local numbers or dates in plain spelling, and the format to remember."""

    pieces: Sequence[Piece]
    format: str | None


@dataclass(frozen=True)
class InferredColumn:
    type: pa.DataType
    pieces: Sequence[Piece]
    # Cells that held one of the marks and became null.
    marked: int = 0
    moved_to_utc: bool = False
    # Whether its text was read as it stood, and else the local format, if that is one.
    plain: bool = True
    format: str | None = None
    doubt: Doubt | None = None
    # For JSON values that are to come back the same: `json`, or the form of their timestamps.
    spelling: str | None = None


def as_nulls(pieces: Sequence[Piece]) -> InferredColumn:
    """A column that has no value, and so no type yet."""
    return InferredColumn(
        pa.null(), [Computed(partial(pa.nulls, len(text))) for text in loaded(pieces)]
    )


def loaded(pieces: Sequence[Piece]) -> Iterator[pa.Array]:
    return (piece.load() for piece in pieces)


def first_values(pieces: Sequence[Piece], marks: Sequence[str]) -> pa.Array:
    """A few of the first values that are neither null nor a mark."""
    for text in loaded(pieces):
        for part in (text[:PROBE_ROWS], text):
            if len(values := without(part, marks).drop_null()):
                return values[:PROBE_ROWS]
    return pa.array([], pa.string())
