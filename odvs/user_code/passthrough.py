"""Finding the columns and rows that a transform passed through, to keep them exactly.

A frame cannot hold every value and type: pandas has one NaN for NaN and null, and Polars has no
UUID. So a returned column is compared with its *echo*, which is what a transform that does nothing
would have returned. If it has only values of the echo, the given values take their place.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import LossyCastError, cast_columns
from odvs.columnar.indices import NONE, Indices
from odvs.columnar.logical import logical_of
from odvs.columnar.rows import Rows
from odvs.columnar.types import JSON, widen
from odvs.columnar.workspace import Workspace
from odvs.engines.local.matching import first_equal
from odvs.errors import InputError


@dataclass(frozen=True)
class _ValueMatch:
    """A returned column whose values are all among those of the given column `source`."""

    source: str
    # For each given row and each returned row, the first given row with the same value.
    given: Indices
    returned: Indices

    def holds_at(self, origins: Indices) -> bool:
        """Tell whether each row of known origin has the value that it was given."""
        known = origins != NONE
        return np.array_equal(self.returned[known], self.given[origins[known]])

    def rows(self, origins: Indices) -> Indices:
        """Choose the given row to take each value from: the row's origin, if that has it."""
        own = (origins != NONE) & (self.given[origins] == self.returned)
        return np.where(own, origins, self.returned)


def restore_passthrough(
    given: Rows, returned: Rows, echo_of: Callable[[str], Rows], workspace: Workspace
) -> tuple[Rows, Indices]:
    """Give the returned columns that were left alone, or only renamed, their values and types back.

    Also returns the given row that each returned row comes from, or NONE if that is not clear.
    """
    echo_of = cache(echo_of)

    def match(name: str, source: str) -> _ValueMatch | None:
        # A column that the frame cannot give back has been replaced or dropped.
        with suppress(InputError, LossyCastError):
            return _match(source, echo_of(source), returned.select([name]), workspace)
        return None

    matches = {n: m for n in returned.names if n in given.names and (m := match(n, n))}
    origins = _origins(list(matches.values()), len(returned), workspace)
    gone = [name for name in given.names if name not in returned.names]
    for name in returned.names:
        # Nulls alone would match any column.
        if name not in given.names and returned.column(name).null_count < len(returned):
            found = (m for source in gone if (m := match(name, source)) and m.holds_at(origins))
            if renamed := next(found, None):
                matches[name] = renamed
                gone.remove(renamed.source)
    origins = _origins(list(matches.values()), len(returned), workspace)
    columns = [
        given.select([m.source]).pick(m.rows(origins)).rename([name])
        if (m := matches.get(name))
        else returned.select([name])
        for name in returned.names
    ]
    schema = pa.schema(column.schema.field(0) for column in columns)
    blocks = (
        pa.record_batch([column.block(*span).column(0) for column in columns], schema)
        for span in returned.spans()
    )
    return Rows.stage(schema, blocks, workspace), origins


def _match(source: str, echo: Rows, returned: Rows, workspace: Workspace) -> _ValueMatch | None:
    """Find each value of a returned column in an echo, or return None if one is not there."""
    kind, own = echo.schema.field(0), returned.schema.field(0)
    if not _may_stand_for(own, kind):
        return None
    returned = cast_columns(returned.rename([source]), {source: kind.type}, workspace)
    both = Rows.concat(echo, returned)
    firsts = first_equal(both) if len(both) else np.zeros(0, np.int64)
    if (firsts >= len(echo)).any():
        return None
    return _ValueMatch(source, firsts[: len(echo)], firsts[len(echo) :])


def _may_stand_for(returned: pa.Field, echo: pa.Field) -> bool:
    """Tell whether a returned column has its echo's type, and so was not converted on purpose.

    The type of Python objects is inferred from their values, so with fewer rows it is narrower.
    """
    own, kind = returned.type, echo.type
    if pa.types.is_decimal(own) and pa.types.is_decimal(kind):
        return bool(own.scale == kind.scale)
    if pa.types.is_null(own) or pa.types.is_nested(kind) or kind == JSON:
        return bool(widen(kind, own) == kind)
    logicals = logical_of(returned), logical_of(echo)
    return bool(own == kind and len({logical and logical.type for logical in logicals}) == 1)


def _origins(matches: list[_ValueMatch], count: int, workspace: Workspace) -> Indices:
    """Find, for each returned row, the one given row with its values in the matched columns.

    Where several have them the origin is not known, unless all rows were returned in their order.
    """
    if not (matches and count):
        return np.full(count, NONE)
    given = len(matches[0].given)
    if all(np.array_equal(m.given, m.returned) for m in matches):
        return np.arange(count)
    numbers = pa.record_batch(
        {str(at): np.append(m.given, m.returned) for at, m in enumerate(matches)}
    )
    firsts = first_equal(Rows.stage(numbers.schema, [numbers], workspace))
    is_unique = np.bincount(firsts[:given], minlength=len(firsts)) == 1
    return np.where(is_unique[firsts[given:]], firsts[given:], NONE)
