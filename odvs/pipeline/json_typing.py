"""Typing a column of a JSON source: as it was given, unless the user or the dataset says how."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from pyarrow import types

from odvs.columnar.json_text import unquoted
from odvs.columnar.types import JSON, type_name, widen
from odvs.columnar.workspace import Piece
from odvs.errors import InputError
from odvs.names import quoted
from odvs.pipeline.column_plans import Plan
from odvs.sources.inference import Inference
from odvs.sources.json_numbers import shield_numbers
from odvs.sources.json_types import JsonTypes, may_spell
from odvs.sources.json_values import ARRAY, OBJECT, as_untyped, openers_of
from odvs.sources.parsing import all_match
from odvs.sources.settled import Doubt, Settled, loaded
from odvs.sources.untyped import Spelling, spelling_of


def settle_json(
    field: pa.Field, pieces: Sequence[Piece], plan: Plan, inference: Inference, may_retype: bool
) -> Settled:
    workspace, spelling = inference.workspace, spelling_of(field) or Spelling.MIXED
    if spelling == Spelling.MIXED:
        # The null words may have left values of one kind.
        shielded = [workspace.keep(shield_numbers(text)) for text in loaded(pieces)]
        spelling, pieces = as_untyped(shielded, workspace)
    known = None if plan.wanted == pa.null() else plan.wanted
    exact = JsonTypes(workspace, known, plan.spelling, loose=plan.declared and known != JSON)
    nested = spelling != Spelling.STRING and bool(openers_of(pieces) & {OBJECT, ARRAY})
    if nested or known == JSON or (known is not None and types.is_nested(known)):
        return exact.settle(spelling, pieces)
    texts, read_as = pieces, spelling
    if spelling == Spelling.MIXED:
        texts, read_as = [workspace.keep(unquoted(t)) for t in loaded(pieces)], Spelling.VALUE
    if plan.declared:
        return inference.for_text().settle_declared(read_as, texts, known, plan.style)
    wordless = replace(inference, marks=())
    # As text, 1 and "1" would be one value.
    mixes_text = known == pa.string() and spelling == Spelling.MIXED
    if known is not None and plan.spelling is None and not mixes_text:
        column = wordless.settle_declared(read_as, texts, known, plan.style)
        fits = widen(known, column.type) is not None
        if fits and (column.type == pa.null() or _is_spelled_as(known, spelling, pieces)):
            return column
        own = exact.settle(spelling, pieces)
        if fits and not may_retype:
            raise _other_kind(field.name, known, own.type)
        return own if own.type != JSON or may_retype else Settled(pa.string(), texts)
    column = exact.settle(spelling, pieces)
    if column.type != pa.string() or known == pa.string():
        return column
    times = wordless.settle(spelling, pieces, known, plan.style)
    if not types.is_temporal(times.type):
        return column
    if plan.orders_by_time or (times.format and times.format == plan.style.date_format):
        return times
    if known is not None:
        return column
    option = quoted(f"{field.name}={type_name(times.type)}")
    remedy = f"To store them as {type_name(times.type)}, pass --types {option}."
    return replace(column, doubt=Doubt("an export could not give its times back the same", remedy))


def _is_spelled_as(kind: pa.DataType, spelling: Spelling, pieces: Sequence[Piece]) -> bool:
    """Whether the values are of the JSON kind in which an export writes this type."""
    if spelling != Spelling.STRING:
        return may_spell(pieces, kind)
    if types.is_floating(kind):
        return all(all_match(text, "nan|-?inf") for text in loaded(pieces))
    return not (types.is_integer(kind) or types.is_boolean(kind))


def _other_kind(name: str, stored: pa.DataType, given: pa.DataType) -> InputError:
    convert, keep = (quoted(f"{name}={type_name(kind)}") for kind in (stored, JSON))
    return InputError(
        f"The JSON values of {quoted(name)} are of type {type_name(given)}, but the dataset stores "
        f"the column as {type_name(stored)}.",
        f"To convert them, pass --types {convert}. To keep each as it is, pass --types {keep}.",
    )
