"""Settling the type of a text column, from all of its values and only where nothing is lost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.types import JSON, TIME, TIMESTAMP, TIMESTAMP_UTC, is_bytes, is_number
from odvs.columnar.workspace import ComputedPiece, Piece, Workspace
from odvs.sources.inference.dates import as_iso, respell_dates, respell_in_format
from odvs.sources.inference.json_types import JsonTypes
from odvs.sources.inference.numbers import (
    all_like_thousands,
    as_plain,
    respell_mixed_numbers,
    respell_numbers,
)
from odvs.sources.inference.parsing import (
    any_matches,
    first_cast_error,
    parse,
    without_marks,
    without_zero_fraction,
)
from odvs.sources.inference.results import (
    PROBE_ROWS,
    ColumnFormat,
    InferredColumn,
    Respelled,
    TypeAmbiguity,
    as_nulls,
    load_pieces,
)
from odvs.sources.untyped_text import IN_CELLS, TextOrigin

_TEMPORAL = (pa.date32(), TIMESTAMP, TIMESTAMP_UTC)
_LITERAL = (pa.int64(), pa.float64(), pa.bool_())
_CANDIDATES = {
    TextOrigin.CELL: _LITERAL + _TEMPORAL,
    TextOrigin.VALUE: (*_LITERAL, *_TEMPORAL, TIME),
    TextOrigin.TEXT: _TEMPORAL,
    TextOrigin.STRING: _TEMPORAL,
    TextOrigin.LITERAL: _LITERAL,
}
# Text of these kinds may follow a locale's conventions. The other kinds were written by a program.
_LOCALE_SPELLINGS = (TextOrigin.CELL, TextOrigin.TEXT, TextOrigin.STRING)
_NO_STYLE = ColumnFormat()


@dataclass(frozen=True)
class Inference:
    """The type inference for columns of text, which keeps the typed values in `workspace`.

    `marks` are the words that mean "missing" in a column that is otherwise not text.
    """

    marks: tuple[str, ...]
    workspace: Workspace

    def infer(
        self,
        spelling: TextOrigin,
        pieces: Sequence[Piece],
        known: pa.DataType | None,
        style: ColumnFormat = _NO_STYLE,
    ) -> InferredColumn:
        """Convert a text column to the `known` type if it fits, or else to the narrowest that does.

        A locale's numbers and dates are read too. A column that fits no type stays text.
        """
        known = None if known is None or types.is_null(known) else known
        if known == pa.string() or _all_null(pieces):
            return self._settle_plain(spelling, pieces, known)
        if known is not None and types.is_nested(known):
            nested = JsonTypes(self.workspace, known).of_cells(pieces)
            return nested or self._settle_plain(spelling, pieces, None)
        marks = self._marks(spelling)
        if style.date_format and (known is None or types.is_temporal(known)):
            dates = respell_in_format(pieces, marks, style.date_format, self.workspace)
            if dates and (settled := self._of_respelled(dates, pieces, known)).type in _TEMPORAL:
                return settled
        settled = self._settle_plain(spelling, pieces, known)
        if spelling == TextOrigin.VALUE and settled.type == pa.string():
            mixed = respell_mixed_numbers(pieces, marks, style, self.workspace)
            return self._of_respelled(mixed, pieces, known) if mixed else settled
        if spelling not in _LOCALE_SPELLINGS or not (
            settled.type == pa.string() or _may_be_grouped(pieces, marks, settled, style)
        ):
            return settled
        local = None
        if spelling == TextOrigin.CELL or (known is not None and is_number(known)):
            local = respell_numbers(pieces, marks, style, self.workspace)
        local = local or respell_dates(pieces, marks, style, self.workspace)
        return self._of_respelled(local, pieces, known) if local else settled

    def infer_declared(
        self,
        spelling: TextOrigin,
        pieces: Sequence[Piece],
        kind: pa.DataType | None,
        style: ColumnFormat,
    ) -> InferredColumn:
        """Convert a text column as `settle` does, but to a type that the user asked for.

        For an integer type, `1.0` then counts as an integer.
        """
        settled = self.infer(spelling, pieces, kind, style)
        if kind is None or not types.is_integer(kind) or settled.type in (kind, pa.null()):
            return settled
        if settled.doubt:
            return settled
        if not settled.plain:
            local = respell_numbers(pieces, ("", *self.marks), style, self.workspace)
            pieces = local.pieces if isinstance(local, Respelled) else pieces
        whole = self._try_type(as_integers(pieces), kind, ("", *self.marks))
        return replace(whole, plain=False, format=settled.format) if whole else settled

    def first_cast_error(
        self, pieces: Sequence[Piece], kind: pa.DataType, style: ColumnFormat
    ) -> tuple[int, str] | None:
        """Return the index and text of the first value that is not of type `kind`, or None."""

        def fits(text: pa.Array) -> bool:
            plain: pa.Array | None = None
            if style.date_format and types.is_temporal(kind):
                plain = as_iso(text, style.date_format)
            elif style.decimal and is_number(kind):
                plain = as_plain(text, style.decimal, style.loose_signs)
            return any(t is not None and parse(t, kind) is not None for t in (plain, text))

        done = 0
        for text in load_pieces(pieces):
            values = without_marks(text, _marks_for(kind, ("", *self.marks)))
            if not fits(values):
                at = first_cast_error(values, fits)
                return done + at, text[at].as_py()
            done += len(text)
        return None

    def for_text(self) -> "Inference":
        """Return a copy of this inference that also takes the empty string for missing.

        It is for strings that the user asks to have converted.
        """
        return replace(self, marks=("", *self.marks))

    def _marks(self, spelling: TextOrigin) -> tuple[str, ...]:
        """Return the words that mean "missing", which in CSV and sheets include the empty one."""
        return ("", *self.marks) if spelling in IN_CELLS else self.marks

    def _settle_plain(
        self, spelling: TextOrigin, pieces: Sequence[Piece], known: pa.DataType | None
    ) -> InferredColumn:
        """Convert a column to the first type that reads its text as it stands, `known` first."""
        if _all_null(pieces):
            return as_nulls(pieces)
        if known == pa.string():
            return InferredColumn(pa.string(), pieces)
        marks = self._marks(spelling)
        if known is not None and (settled := self._try_type(pieces, known, marks)):
            return settled
        for kind in _CANDIDATES[spelling]:
            settled = self._try_type(pieces, kind, marks)
            if settled and _convincing(pieces, settled, spelling):
                return settled
        return InferredColumn(pa.string(), pieces)

    def _of_respelled(
        self, local: Respelled | TypeAmbiguity, texts: Sequence[Piece], known: pa.DataType | None
    ) -> InferredColumn:
        """Convert respelled numbers or dates to their type, or else keep the original `texts`."""
        if isinstance(local, TypeAmbiguity):
            return InferredColumn(pa.string(), texts, doubt=local)
        settled = self._settle_plain(TextOrigin.CELL, local.pieces, known)
        if settled.type == pa.string():
            return InferredColumn(pa.string(), texts)
        return replace(settled, plain=False, format=local.format)

    def _try_type(
        self, pieces: Sequence[Piece], kind: pa.DataType, marks: tuple[str, ...]
    ) -> InferredColumn | None:
        """Parse a text column as `kind`, or return None if any value is not of that type.

        `marks` are the words for a missing value, such as N/A, which become null.
        """
        marks = _marks_for(kind, marks)
        parsed, marked, moved = [], 0, False
        # Arrow is slow to refuse many values, so a few go first, until one of them has fitted.
        promising = has_marks = False
        for text in load_pieces(pieces):
            if not promising:
                probe = text[:PROBE_ROWS]
                clean = without_marks(probe, marks)
                if parse(clean, kind) is None:
                    return None
                promising = clean.null_count < len(clean)
                has_marks = clean.null_count > probe.null_count
            values = None if has_marks else parse(text, kind)
            if values is None:
                if (values := parse(without_marks(text, marks), kind)) is None:
                    return None
                has_marks = True
                marked += values.null_count - text.null_count - pc.equal(text, "").true_count
            if kind == TIMESTAMP_UTC and not moved:
                moved = any_matches(text, r":\d\d[\d.]*[+-][0:]*[1-9][\d:]*$")
            parsed.append(self.workspace.keep(values))
        return InferredColumn(kind, parsed, marked, moved)


def as_integers(pieces: Sequence[Piece]) -> list[Piece]:
    """Return a text column with `1.0` rewritten as `1`, so that it can be read as integers."""

    def load(piece: Piece) -> pa.Array:
        return without_zero_fraction(piece.load())

    return [ComputedPiece(partial(load, piece)) for piece in pieces]


def _all_null(pieces: Sequence[Piece]) -> bool:
    return not any(values.null_count < len(values) for values in load_pieces(pieces))


def _convincing(pieces: Sequence[Piece], settled: InferredColumn, spelling: TextOrigin) -> bool:
    """Tell whether text that can be read as a type also gives reason to read it so.

    Marks alone give none, and neither do codes such as `1E5` that only happen to be floats.
    """
    if _all_null(settled.pieces):
        return False
    if not types.is_floating(settled.type) or spelling not in IN_CELLS:
        return True
    # `1E5` among digits is a code, and `Inf` alone a word.
    sure = r"\d\.|\.\d|[eE][-+]"
    if any(any_matches(t[:PROBE_ROWS], sure) or any_matches(t, sure) for t in load_pieces(pieces)):
        return True
    digits = any(any_matches(text, r"\d") for text in load_pieces(pieces))
    return digits and not any(any_matches(text, r"\d[eE]|^-0$") for text in load_pieces(pieces))


def _may_be_grouped(
    pieces: Sequence[Piece], marks: Sequence[str], settled: InferredColumn, style: ColumnFormat
) -> bool:
    """Tell whether the points in a column that was read as fractions may separate thousands."""
    if not (types.is_floating(settled.type) or types.is_decimal(settled.type)):
        return False
    unsettled = style.points_may_group and not style.trusted_decimal
    return (unsettled or style.decimal == ",") and all_like_thousands(pieces, marks)


def _marks_for(kind: pa.DataType, marks: tuple[str, ...]) -> tuple[str, ...]:
    """Return those of the words for "missing" that cannot be values of type `kind`.

    Among floating-point numbers NaN is a value, and any word may be base64 or JSON.
    """
    if is_bytes(kind):
        return ()
    if kind == JSON:
        return ("",)
    return tuple(m for m in marks if not (types.is_floating(kind) and m.lower() == "nan"))
