"""Which of some rows break a key or constraint. Each takes the values of the rule's columns."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import cast_columns
from odvs.columnar.exact import comparable
from odvs.columnar.indices import Mask, joined, to_mask
from odvs.columnar.rows import Rows
from odvs.columnar.types import JSON, in_microseconds, is_number, physical, type_name, widen
from odvs.columnar.workspace import Workspace
from odvs.engines.local.grouping import first_equal
from odvs.engines.local.query import run_query
from odvs.errors import InputError


def any_null(values: Rows) -> Mask:
    return joined(
        np.logical_or.reduce([to_mask(column.is_null()) for column in block.columns])
        for block in values.batches()
    )


def repeated(values: Rows) -> Mask:
    if not len(values):
        return np.zeros(0, bool)
    again: Mask = first_equal(values) != np.arange(len(values))
    return again & ~any_null(values)


def orphans(values: Rows, parent: Rows, workspace: Workspace) -> Mask:
    found = ~any_null(values)
    if not (len(parent) and found.any()):
        return found
    _require_comparable(values.schema, parent.schema)
    names = [f"c{at}" for at in range(len(values.schema))]
    equal = " AND ".join(f"child.{name} = parent.{name}" for name in names)
    numbered = "(SELECT row_number() OVER () - 1 AS n, * FROM own) AS child"
    own, others = _for_joining(values.rename(names), parent.rename(names), workspace)
    tables = {"own": own, "parent": others}
    unmatched = np.zeros(len(values), bool)
    for block in _query(f"SELECT n FROM {numbered} ANTI JOIN parent ON {equal}", tables, workspace):
        unmatched[block.to_numpy()] = True
    return found & unmatched


def untrue(sql: str, values: Rows, workspace: Workspace) -> Mask:
    # On lines of its own, so that a comment in it ends there.
    blocks = list(_query(f"SELECT (\n{sql}\n) FROM t", {"t": values}, workspace, pa.bool_()))
    if sum(map(len, blocks)) != len(values):
        raise InputError("it does not give one answer for each row")
    return joined(~to_mask(block.fill_null(True)) for block in blocks)


def _for_joining(values: Rows, parent: Rows, workspace: Workspace) -> tuple[Rows, Rows]:
    """DuckDB would compare json by its spelling, and durations to the microsecond."""
    pairs = zip(values.names, values.schema.types, parent.schema.types, strict=True)
    wide = {name: widen(a, b) for name, a, b in pairs if a == JSON or pa.types.is_duration(a)}
    plain = {name: physical(kind) for name, kind in wide.items()}

    def exact(rows: Rows) -> Rows:
        rows = cast_columns(rows, wide, workspace)
        return cast_columns(rows, plain, workspace, lambda array, _: comparable(array))

    return exact(values), exact(parent)


def _query(
    sql: str, tables: Mapping[str, Rows], workspace: Workspace, kind: pa.DataType | None = None
) -> Iterator[pa.Array]:
    with run_query(sql, tables, {}, workspace.memory_limit, workspace) as reader:
        if kind is not None and reader.schema.field(0).type != kind:
            raise InputError(f"it gives {reader.schema.field(0).type}, not true or false")
        yield from (block.column(0) for block in reader)


def _require_comparable(own: pa.Schema, other: pa.Schema) -> None:
    """DuckDB would read text as a number, and take 007 for 7."""
    for a, b in zip(own.types, other.types, strict=True):
        alike = in_microseconds(a) == in_microseconds(b) or any(
            is_a(a) and is_a(b) for is_a in (is_number, pa.types.is_duration)
        )
        if not alike and not pa.types.is_null(b):
            raise InputError(f"it pairs a column of {type_name(a)} with one of {type_name(b)}")
