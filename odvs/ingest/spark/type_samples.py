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
from odvs.columnar.logical import LogicalType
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
    """Find, for each column whose type differs, the type that may hold both sides, or None."""
    before = {column.name: column for column in old}
    return {
        field.name: wider_type(before[field.name], field)
        for field in new
        if field.name in before and before[field.name].type != field.type
    }


def claimed_types(
    old: Sequence[Column], new: pa.Schema, partial: bool
) -> list[tuple[str, LogicalType]]:
    """List the logical types that delivered columns may get, and that some values may not fit."""
    before, wider, found = {column.name: column for column in old}, wider_types(old, new), []
    for field in new:
        column = before.get(field.name)
        for kind in {field.type, wider.get(field.name), column.type if column else None} - {None}:
            logical = next_logical(column, field, kind, partial and bool(old))
            if logical.describes(field.type) or logical.describes(kind):
                found += [(field.name, logical)] if logical.constrains(kind) else []
    return found


def typing_rows(wider: Mapping[str, pa.DataType | None], cells: pa.RecordBatch) -> Iterator[int]:
    """Pick a block's rows that decide whether its columns can take the `wider` types.

    For each column, these are its first value, and its first that does not fit.
    """
    for name, kind in wider.items():
        if name in cells.schema.names:
            values = cells.column(name)
            yield from np.flatnonzero(to_mask(values.is_valid()))[:1].tolist()
            if kind is not None and not _fits(values, kind):
                yield first_cast_error(values, partial(_fits, kind=kind))


def cast_error_rows(
    claimed: Sequence[tuple[str, LogicalType]], cells: pa.RecordBatch
) -> Iterator[int]:
    """Pick a block's rows that decide whether its columns fit the `claimed` logical types.

    For each column, these are its first null, and its first value that does not fit.
    """
    for name, logical in claimed:
        if name in cells.schema.names:
            values, nullable = cells.column(name), logical.nullable()
            yield from np.flatnonzero(to_mask(values.is_null()))[:1].tolist()
            if not nullable.fits(values):
                yield first_cast_error(values, nullable.fits)


def type_samples_of(cluster: Cluster, blocks: Any, schema: pa.Schema, choose: Choose) -> Rows:
    """Collect on the driver the few rows that `choose` picks from all blocks.

    There is at least one, unless the blocks have no rows.
    """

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
    """Make `count` rows of nulls, which serve as the type sample where no type changes."""
    return rows_of(
        pa.record_batch([pa.nulls(count, field.type) for field in schema], schema=schema)
    )


def common_forms(old: Rows, new: Rows, names: Sequence[str], workspace: Workspace) -> list[Form]:
    """Make, for each column, the function that casts either side's values as `compare` does."""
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
    """Tell whether all values can be cast to `kind` without loss."""
    with suppress(LossyCastError):
        conform(values, kind)
        return True
    return False
