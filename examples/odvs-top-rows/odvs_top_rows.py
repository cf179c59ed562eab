"""An application for ODVS pipelines, which runs on either engine."""

from typing import ClassVar, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

import odvs
from odvs.pipelines import Application


class TopRows(Application):
    """Keeps the rows with the highest or lowest values of a column.

    Ties are settled by the other columns, so that the same rows always win.
    """

    inputs: ClassVar = ("rows",)
    engines: ClassVar = ("local", "spark")

    by: str = Field(description="The column to rank by.")
    count: int = Field(default=10, ge=1, description="How many rows to keep.")
    keep: Literal["highest", "lowest"] = Field(default="highest", description="Which end to keep.")

    def run(self, tables, context):
        rows, descending = tables["rows"], self.keep == "highest"
        if self.by not in rows.schema.names:
            raise odvs.InputError(f'There is no column "{self.by}".', "Correct the parameter by.")
        names = [self.by, *(name for name in rows.schema.names if name != self.by)]
        if context.engine == "spark":
            columns = [rows[f"`{name}`"] for name in names]
            order = [c.desc_nulls_last() if descending else c.asc_nulls_last() for c in columns]
            return rows.orderBy(*order).limit(self.count)
        direction = "descending" if descending else "ascending"
        # Arrow sorts json and UUIDs only as the text and bytes that store them.
        plain = pa.schema((f.name, getattr(f.type, "storage_type", f.type)) for f in rows.schema)
        order = pc.sort_indices(rows.cast(plain), [(name, direction) for name in names])
        return rows.take(order[: self.count])

    def origins(self, columns, result):
        return {name: [("rows", name)] for name in result}
