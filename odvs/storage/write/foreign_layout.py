"""Laying rows out by a partition spec or sort order that ODVS's own options cannot express.

Another engine may partition by a nested field, or sort in descending order or by a transform. Only
the files follow that. The version keeps the order of its rows.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyiceberg.partitioning import PartitionField
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table.sorting import NullOrder, SortDirection, SortField

from odvs.columnar.indices import Indices
from odvs.columnar.nested import children
from odvs.columnar.rows import Rows
from odvs.columnar.sorting import column_ranks
from odvs.columnar.workspace import Workspace
from odvs.storage.metadata.partitioning import PartitionColumn


def apply_transforms(
    rows: Rows, fields: Sequence[PartitionField | SortField], schema: Schema, workspace: Workspace
) -> Rows:
    """Compute each row's value of each partition or sort field, as one column for each field."""
    places = [_field_path(schema, field.source_id) for field in fields]
    names = [str(at) for at in range(len(fields))]

    def values(block: pa.RecordBatch, _: int = 0) -> pa.RecordBatch:
        arrays = []
        for field, place in zip(fields, places, strict=True):
            if (transform := str(field.transform)) == "void":
                arrays.append(pa.nulls(len(block), pa.int32()))
                continue
            array = block.column(place[0])
            for at in place[1:]:
                array = children(array)[at]
            name = schema.find_column_name(field.source_id) or ""
            arrays.append(PartitionColumn(name, transform).values(array))
        return pa.record_batch(arrays, names=names)

    nulls = pa.record_batch([pa.nulls(1, f.type) for f in rows.schema], rows.names)
    return Rows.stage(values(nulls).schema, rows.map_blocks(values), workspace)


def sort_ranks(
    rows: Rows, fields: Sequence[SortField], schema: Schema, workspace: Workspace
) -> Iterator[Indices]:
    """Yield, for each sort field, a rank for each row, such that ascending ranks sort by it.

    The ranks allow for the field's direction and its place for nulls.
    """
    if not fields:
        return
    values = apply_transforms(rows, fields, schema, workspace)
    for field, ranks in zip(fields, column_ranks(values, values.names), strict=True):
        last = ranks.max(initial=0) + 1
        filled = last - ranks if field.direction == SortDirection.DESC else ranks
        yield np.where(ranks > 0, filled, last if field.null_order == NullOrder.NULLS_LAST else 0)


def _field_path(schema: Schema, number: int) -> list[int]:
    """Locate a field by id: the index of its column, and then its index within each struct."""
    place, fields = [], schema.fields
    while at := [at for at, f in enumerate(fields) if number in index_by_id(Schema(f))]:
        place += at
        fields = getattr(fields[at[0]].field_type, "fields", ())
    return place
