"""The few rows of a table that decide how its columns can change type.

Such decisions ask whether a column has a value at all, and whether each value fits a wider type.
These rows answer as the whole table would, so the driver can run the local engine's code on them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from odvs.columnar.casting import LossyCastError, cast_field, conform
from odvs.columnar.indices import to_mask
from odvs.columnar.logical import Logical
from odvs.columnar.rows import Rows
from odvs.columnar.workspace import Workspace
from odvs.engines.local.comparison import as_comparable_text, in_common_types
from odvs.engines.spark.blocks import Block
from odvs.engines.spark.cluster import Cluster
from odvs.ingest.spark.batch import rows_of
from odvs.schema.evolution import next_logical, wider_type
from odvs.sources.inference.parsing import first_cast_error
from odvs.storage.metadata.schemas import Column

Form = Callable[[pa.Array], pa.Array]
Choose = Callable[[pa.RecordBatch], Iterable[int]]


def wider_types(old: Sequence[Column], new: pa.Schema) -> dict[str, pa.DataType | None]:
    """For each column whose type differs, the one that may hold both sides."""
    before = {column.name: column for column in old}
    return {
        field.name: wider_type(before[field.name], field)
        for field in new
        if field.name in before and before[field.name].type != field.type
    }


def claimed_types(
    old: Sequence[Column], new: pa.Schema, partial: bool
) -> list[tuple[str, Logical]]:
    """The logical types that the delivery may be held against, if some values would not fit."""
    before, wider, found = {column.name: column for column in old}, wider_types(old, new), []
    for field in new:
        column = before.get(field.name)
        for kind in {field.type, wider.get(field.name), column.type if column else None} - {None}:
            logical = next_logical(column, field, kind, partial and bool(old))
            if logical.describes(field.type) or logical.describes(kind):
                found += [(field.name, logical)] if logical.constrains(kind) else []
    return found


def typing_rows(wider: Mapping[str, pa.DataType | None], cells: pa.RecordBatch) -> Iterator[int]:
    for name, kind in wider.items():
        if name in cells.schema.names:
            values = cells.column(name)
            yield from np.flatnonzero(to_mask(values.is_valid()))[:1].tolist()
            if kind is not None and not _fits(values, kind):
                yield first_cast_error(values, partial(_fits, kind=kind))


def misfit_rows(claimed: Sequence[tuple[str, Logical]], cells: pa.RecordBatch) -> Iterator[int]:
    for name, logical in claimed:
        if name in cells.schema.names:
            values, nullable = cells.column(name), logical.nullable()
            yield from np.flatnonzero(to_mask(values.is_null()))[:1].tolist()
            if not nullable.fits(values):
                yield first_cast_error(values, nullable.fits)


def type_samples_of(cluster: Cluster, blocks: Any, schema: pa.Schema, choose: Choose) -> Rows:
    """The rows that `choose` picks from all, and at least one if there is any."""

    def narrowed(batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
        found: list[pa.RecordBatch] = []
        for cells in filter(len, batches):
            both = pa.concat_batches([*found, cells.take(sorted({0, *choose(cells)}))])
            found = [both.take(sorted({0, *choose(both)}))]
        return found

    def run(_: int, items: Iterable[Block], __: Workspace) -> list[pa.RecordBatch]:
        return narrowed(block.cells for block in items)

    found = narrowed(cluster.collect(blocks, run))
    return rows_of(found[0]) if found else Rows.empty(schema)


def null_rows(schema: pa.Schema, count: int) -> Rows:
    """In place of witnesses, where no type changes."""
    return rows_of(
        pa.record_batch([pa.nulls(count, field.type) for field in schema], schema=schema)
    )


def common_forms(old: Rows, new: Rows, names: Sequence[str], workspace: Workspace) -> list[Form]:
    """For each column, what turns either side's values into those that `compare` looks at."""
    forms: list[Form] = []
    for name in names:
        sides = old.select([name]), new.select([name])
        fields = [side.schema.field(0) for side in sides]
        kinds = [field.type for field in fields]
        common = in_common_types(*sides, workspace)[0].schema.field(0).type
        if common == pa.string() and kinds[0] != kinds[1]:
            floats = any(map(pa.types.is_floating, kinds))
            forms.append(partial(as_comparable_text, kind=common, floats=floats))
        else:
            # Only the side that is not json yet has a spelling to take back.
            own = fields[0] if kinds[0] != common else fields[1]
            forms.append(partial(cast_field, field=own, kind=common))
    return forms


def _fits(values: pa.Array, kind: pa.DataType) -> bool:
    with suppress(LossyCastError):
        conform(values, kind)
        return True
    return False
