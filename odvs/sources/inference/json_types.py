"""Giving JSON values the type in which they come back the same, or else the type `json`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from odvs.columnar.json_text import (
    DOUBLE_DIGITS,
    LONG_NUMBER,
    as_strings,
    is_double,
    is_valid,
    unquoted,
)
from odvs.columnar.nested import child_fields, children, is_list, rebuild, with_child_fields
from odvs.columnar.sql import evaluate
from odvs.columnar.text import AS_JSON, to_text
from odvs.columnar.times import TimestampSpelling
from odvs.columnar.types import JSON, is_number
from odvs.columnar.workspace import Piece, Workspace
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.inference.parsing import all_of, parse
from odvs.sources.inference.results import InferredColumn, as_nulls, first_values, load_pieces
from odvs.sources.json.records import check_depth
from odvs.sources.json.values import (
    ARRAY,
    OBJECT,
    STRING,
    bare_numbers,
    items_of,
    members_of,
    openers_of,
    shield_numbers,
    values_of,
    without_nulls,
)
from odvs.sources.untyped_text import TextOrigin

# A column with more levels or fields than these is json.
MAX_LEVELS = 32
MAX_FIELDS = 1_000
# How an export writes the numbers that JSON lacks.
_NOT_FINITE = pa.array(['"nan"', '"inf"', '"-inf"'])


class _IrregularError(Exception):
    """Some value would not come back the same from any type but json."""


@dataclass(frozen=True)
class JsonTypes:
    """The type inference for one column of JSON values.

    `known` is the type that the dataset has. If the column began in JSON, `spelling` says how, and
    a value must be spelled so to take that type. Otherwise a string may stand for a date, a decimal
    or bytes, as it does in an export. With `loose`, the user has asked for a struct or a list, so
    absent keys are null and whole numbers may stand among fractions.
    """

    workspace: Workspace
    known: pa.DataType | None = None
    spelling: str | None = None
    loose: bool = False

    def infer(self, spelling: TextOrigin, pieces: Sequence[Piece]) -> InferredColumn:
        """Convert a column of JSON values to a type that gives them back the same, or to json."""
        known = pa.null() if self.known is None else self.known
        if spelling == TextOrigin.STRING and known != JSON:
            column = self._strings(pieces, known)
        else:
            if spelling == TextOrigin.STRING:
                pieces = [self.workspace.keep(as_strings(text)) for text in load_pieces(pieces)]
            try:
                column = self._values(pieces, known, level=0)
                if _field_count(column.type) > max(MAX_FIELDS, _field_count(known)):
                    raise _IrregularError
            except _IrregularError:
                column = InferredColumn(
                    JSON, [self.workspace.keep(_as_json(t)) for t in load_pieces(pieces)]
                )
        return replace(column, spelling=None if self.loose else column.spelling or AS_JSON)

    def of_cells(self, pieces: Sequence[Piece]) -> InferredColumn | None:
        """Convert text cells that hold JSON, as an export writes nested values.

        Return None unless all are arrays, for a known list type, or objects, for any other.
        """
        minified = []
        for text in load_pieces(pieces):
            if not all_of(evaluate("json_valid(c0)", text)):
                return None
            check_depth(text.drop_null(), "A cell")
            minified.append(
                self.workspace.keep(evaluate("json(c0)::VARCHAR", shield_numbers(text)))
            )
        if openers_of(minified) != {ARRAY if is_list(self.known) else OBJECT}:
            return None
        return self.infer(TextOrigin.NESTED, minified)

    def _strings(self, texts: Sequence[Piece], known: pa.DataType) -> InferredColumn:
        """Convert a column of JSON strings to dates or timestamps, or else keep it as text.

        They are converted only if an export would give the same strings back.
        """
        sample = first_values(texts, ())
        if not len(sample):
            return as_nulls(texts)
        dates = self._parsed(texts, pa.date32()) if known in (pa.null(), pa.date32()) else None
        if dates and _round_trips(dates, texts):
            return dates
        if types.is_null(known) or types.is_timestamp(known):
            own = self.spelling if types.is_timestamp(known) else None
            for form in reversed(TimestampSpelling.like(own or sample[0].as_py())):
                if times := self._timestamps(texts, form):
                    return times
        return InferredColumn(pa.string(), texts)

    def _timestamps(self, texts: Sequence[Piece], form: TimestampSpelling) -> InferredColumn | None:
        """Convert strings to timestamps, or return None unless `form` writes each back the same."""
        kind = pa.timestamp("us", "UTC" if form.zone else None)
        times = self._parsed(texts, kind)
        if times is None or not _round_trips(times, texts, form.spell):
            return None
        return replace(times, spelling=str(form))

    def _values(self, pieces: Sequence[Piece], known: pa.DataType, level: int) -> InferredColumn:
        """Convert JSON values that lie `level` deep to lists, structs, maps or scalars.

        Raise _IrregularError if no type but json would give them back.
        """
        if not (openers := openers_of(pieces)):
            return as_nulls(pieces)
        if known == JSON and level and self.spelling is None:
            return InferredColumn(
                JSON, [self.workspace.keep(_as_json(t)) for t in load_pieces(pieces)]
            )
        if known == JSON or (level >= MAX_LEVELS and openers & {OBJECT, ARRAY}):
            raise _IrregularError
        if openers == {ARRAY}:
            lists = [self.workspace.keep(items_of(text)) for text in load_pieces(pieces)]
            item = known.value_type if is_list(known) else pa.null()
            inside = [self._values(self._items(lists), item, level + 1)]
            return self._assembled(pa.list_(pa.null()), ["element"], lists, inside)
        if openers == {OBJECT}:
            build = self._map if types.is_map(known) else self._struct
            return build(pieces, known, level + 1)
        if openers & {OBJECT, ARRAY}:
            raise _IrregularError
        bare = [self.workspace.keep(bare_numbers(text)) for text in load_pieces(pieces)]
        return self._scalars(bare, known, level)

    def _struct(self, pieces: Sequence[Piece], known: pa.DataType, level: int) -> InferredColumn:
        """Convert JSON objects to structs. Unless `loose` is set, all must have the same keys."""
        knowns = {inner.name: inner.type for inner in known} if types.is_struct(known) else {}
        found: dict[str, None] = {}
        counts = set()
        for text in load_pieces(pieces):
            lists = evaluate("json_keys(c0)", text)
            found |= dict.fromkeys(pc.unique(lists.flatten())[: MAX_FIELDS + 1].to_pylist())
            sizes = evaluate("if(len(c0) > len(list_distinct(c0)), -1, len(c0))", lists)
            counts |= set(pc.unique(sizes).drop_null().to_pylist())
            if -1 in counts or len(found) > MAX_FIELDS:
                raise _IrregularError
        keys = list(found or (knowns if self.loose else ()))
        fit = _can_name_fields(keys) or (keys and set(keys) <= knowns.keys())
        if not fit or (counts != {len(keys)} and not self.loose):
            raise _IrregularError
        split = [
            list(map(self.workspace.keep, members_of(text, keys))) for text in load_pieces(pieces)
        ]
        members = zip(keys, zip(*split, strict=True), strict=True)
        inside = [self._values(parts, knowns.get(key, pa.null()), level) for key, parts in members]
        return self._assembled(pa.struct([]), keys, pieces, inside)

    def _map(self, pieces: Sequence[Piece], known: pa.DataType, level: int) -> InferredColumn:
        """Convert JSON objects to maps, with the key and value types of `known` where they fit."""
        names = [
            self.workspace.keep(evaluate("json_keys(c0)", text)) for text in load_pieces(pieces)
        ]
        entries = [self.workspace.keep(values_of(text)) for text in load_pieces(pieces)]
        texts = [self.workspace.keep(children(each)[0]) for each in load_pieces(names)]
        keys = self._parsed(texts, known.key_type) or InferredColumn(pa.string(), texts)
        values = self._values(self._items(entries), known.item_type, level)
        return self._assembled(known, ["key", "value"], names, [keys, values])

    def _scalars(self, pieces: Sequence[Piece], known: pa.DataType, level: int) -> InferredColumn:
        """Convert JSON scalars to the `known` type, or else to text, booleans or numbers."""
        openers = openers_of(pieces)
        if self.spelling is None and not types.is_null(known) and may_spell(pieces, known):
            texts = [self.workspace.keep(unquoted(text)) for text in load_pieces(pieces)]
            column = self._parsed(texts, known)
            if column and (
                self.loose or not types.is_temporal(known) or _round_trips(column, texts)
            ):
                return column
        if openers == {STRING}:
            return InferredColumn(
                pa.string(), [self.workspace.keep(unquoted(t)) for t in load_pieces(pieces)]
            )
        if STRING in openers:
            raise _IrregularError
        if column := self._parsed(pieces, pa.bool_()) or self._parsed(pieces, pa.int64()):
            return column
        # A column's 1 comes back as 1.0 beside 2.5, as in any table. A nested 1 must stay 1.
        wholes = self.loose or not level or (self.spelling is None and is_number(known))
        doubles = [self.workspace.keep(_doubles(text, wholes)) for text in load_pieces(pieces)]
        return InferredColumn(pa.float64(), doubles)

    def _parsed(self, texts: Sequence[Piece], kind: pa.DataType) -> InferredColumn | None:
        """Parse a text column as `kind`, or return None if any value does not fit exactly."""
        pieces = []
        for text in load_pieces(texts):
            # Arrow is slow to refuse many values, so the first goes alone.
            if parse(text[:1], kind) is None or (values := parse(text, kind)) is None:
                return None
            pieces.append(self.workspace.keep(values))
        return InferredColumn(kind, pieces)

    def _items(self, lists: Sequence[Piece]) -> list[Piece]:
        """Flatten a column of lists of JSON text into their items, with JSON's null as null."""
        return [
            self.workspace.keep(without_nulls(children(each)[0])) for each in load_pieces(lists)
        ]

    def _assembled(
        self,
        like: pa.DataType,
        names: list[str],
        parents: Sequence[Piece],
        inside: list[InferredColumn],
    ) -> InferredColumn:
        """Assemble a list, struct or map column, as `like` is, from its typed children.

        `parents` give each row's length, and say which rows are null.
        """
        fields = [pa.field(name, child.type) for name, child in zip(names, inside, strict=True)]
        kind = with_child_fields(like, fields)
        arrays = (
            rebuild(parent, [child.pieces[at].load() for child in inside], kind)
            for at, parent in enumerate(load_pieces(parents))
        )
        return InferredColumn(kind, [self.workspace.keep(array) for array in arrays])


def _as_json(text: pa.Array) -> pa.Array:
    """Wrap JSON text as values of type json, or refuse text that is not valid JSON."""
    text = bare_numbers(text)
    if (valid := is_valid(text)).false_count:
        raise InputError(
            f"The value {quoted(text[valid.index(False).as_py()].as_py())} is not valid JSON.",
            "Spell the numbers that JSON lacks as NaN, Infinity and -Infinity.",
        )
    return JSON.wrap_array(text)


def _round_trips(
    column: InferredColumn, texts: Sequence[Piece], spell: Callable[[pa.Array], pa.Array] = to_text
) -> bool:
    """Tell whether an export of a typed column would give these very texts back."""
    pairs = zip(load_pieces(column.pieces), load_pieces(texts), strict=True)
    return all(spell(values).equals(text) for values, text in pairs)


def may_spell(pieces: Sequence[Piece], kind: pa.DataType) -> bool:
    """Tell whether JSON values are quoted, or unquoted, as an export writes values of `kind`."""
    if types.is_decimal(kind):
        return True
    if not (is_number(kind) or types.is_boolean(kind)):
        return openers_of(pieces) == {STRING}
    strings = (text.filter(pc.starts_with(text, STRING)) for text in load_pieces(pieces))
    return all(all_of(pc.is_in(each, _NOT_FINITE)) for each in strings)


def _doubles(numbers: pa.Array, wholes: bool) -> pa.Array:
    """Convert JSON numbers to doubles, or raise _IrregularError if one would change.

    `wholes` allows whole numbers, as long as a double holds them.
    """
    others = numbers.filter(pc.invert(pc.match_substring(numbers, ".")))
    whole = others.filter(pc.ascii_is_decimal(pc.ascii_ltrim(others, "-")))
    doubtful = pc.or_(
        pc.greater(pc.binary_length(numbers), DOUBLE_DIGITS),
        pc.match_substring(pc.ascii_lower(numbers), "e"),
    )
    long = numbers.filter(doubtful)
    long = long.filter(pc.match_substring_regex(long, LONG_NUMBER))
    try:
        if (wholes or not len(whole)) and all(map(is_double, long.to_pylist())):
            whole.cast(pa.int64()).cast(pa.float64())
            return numbers.cast(pa.float64())
    except pa.ArrowInvalid:
        pass
    raise _IrregularError


def _can_name_fields(keys: list[str]) -> bool:
    """Tell whether JSON keys can name a struct's fields, even for an engine that ignores case."""
    folded = {key.casefold() for key in keys}
    return len(folded) == len(keys) > 0 and not any(
        not key or re.search(r"[\x00-\x1f]", key) or key[: max(key.find("."), 0)] in folded
        for key in folded
    )


def _field_count(kind: pa.DataType) -> int:
    """Count the fields inside a type, at every depth."""
    return sum(1 + _field_count(field.type) for field in child_fields(kind))
