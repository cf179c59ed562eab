"""Columns that a partitioned export keeps in the names of its folders, as in `day=2024-01-31`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import unquote_to_bytes

import numpy as np
import pyarrow as pa

from odvs.columnar.indices import starts_of
from odvs.columnar.workspace import ComputedPiece
from odvs.names import snake_case
from odvs.sources.inference.parsing import parse
from odvs.sources.manifest import SourceRows, positional_names
from odvs.sources.untyped_text import TextOrigin, untyped_field

Partition = Mapping[str, str | None]

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "")


def partition_of(folders: Iterable[str]) -> Partition:
    """Return the column values that `name=value` folders give. Other folders are ignored."""
    pairs = (folder.split("=", 1) for folder in folders if folder.find("=") > 0)
    return {_decoded(name): None if text in _NULLS else _decoded(text) for name, text in pairs}


def with_partitions(
    read: SourceRows,
    partitions: Sequence[Partition],
    counts: Sequence[int],
    stored: Mapping[str, pa.Field],
) -> SourceRows:
    """Add a column for each name of a `name=value` folder that the rows do not have already.

    `read` has `counts[i]` rows from `partitions[i]`.

    `stored` has the columns of the source's other files, whose types the folders must share.
    """
    names = dict.fromkeys(name for partition in partitions for name in partition)
    own = {snake_case(header) or header for header in read.headers} if names else set()
    if not (added := [name for name in names if (snake_case(name) or name) not in own]):
        return read
    rows, file_ends = read.rows, np.cumsum(counts)
    fields, columns, starts = list(rows.schema), list(rows.columns), starts_of(rows.sizes)

    def repeated(values: pa.Array, at: int) -> pa.Array:
        return values.take(np.searchsorted(file_ends, np.arange(*starts[at : at + 2]), "right"))

    for name in added:
        values = pa.array([partition.get(name) for partition in partitions], pa.string())
        field = untyped_field(name, TextOrigin.CELL)
        if name in stored and (parse_postgres_text := parse(values, stored[name].type)) is not None:
            field, values = stored[name], parse_postgres_text
        fields.append(field)
        columns.append(
            tuple(ComputedPiece(partial(repeated, values, n)) for n in range(len(rows.sizes)))
        )
    rows = rows.with_columns(fields, columns).rename(positional_names(len(fields)))
    return replace(read, rows=rows, headers=[*read.headers, *added])


def _decoded(text: str) -> str:
    """Undo the percent-encoding of a folder's name or value, escaping bytes that are not UTF-8."""
    return unquote_to_bytes(os.fsencode(text)).decode(errors="backslashreplace")
