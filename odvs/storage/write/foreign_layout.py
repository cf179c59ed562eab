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


def transformed(
    rows: Rows, fields: Sequence[PartitionField | SortField], schema: Schema, workspace: Workspace
) -> Rows:
    """A column for each of the fields, with its transform of each row."""
    places = [_place(schema, field.source_id) for field in fields]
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
    """For each of the fields, a number for each row that ascends as the rows must."""
    if not fields:
        return
    values = transformed(rows, fields, schema, workspace)
    for field, ranks in zip(fields, column_ranks(values, values.names), strict=True):
        last = ranks.max(initial=0) + 1
        filled = last - ranks if field.direction == SortDirection.DESC else ranks
        yield np.where(ranks > 0, filled, last if field.null_order == NullOrder.NULLS_LAST else 0)


def _place(schema: Schema, number: int) -> list[int]:
    """The position of the field's column, and then its position within each struct."""
    place, fields = [], schema.fields
    while at := [at for at, f in enumerate(fields) if number in index_by_id(Schema(f))]:
        place += at
        fields = getattr(fields[at[0]].field_type, "fields", ())
    return place
