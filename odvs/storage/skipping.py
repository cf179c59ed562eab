"""Which data files may hold a row that passes a filter, going by their manifests alone."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import and_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow import fs, types
from pyiceberg.manifest import DataFile
from pyiceberg.transforms import UnknownTransform, VoidTransform

from odvs.columnar.indices import Mask
from odvs.columnar.types import JSON, UUID, stored
from odvs.errors import InputError
from odvs.storage.bounds import NO_SUCH_VALUE, read_bound
from odvs.storage.contents import Contents
from odvs.storage.partitioning import PartitionColumn
from odvs.storage.schemas import Column

# Each column that may be null doubles the cases that are tried for a file.
_MOST_CASES = 8


@dataclass(frozen=True)
class _Part:
    """A partition field that comes from a filtered column."""

    place: int
    name: str
    transform: str


def may_match(contents: Contents, where: pc.Expression, columns: Mapping[str, Column]) -> Mask:
    """`columns` has those that `where` uses, by the names that it has for them."""
    schema = pa.schema([(name, stored(column.type)) for name, column in columns.items()])
    fixed, parts = _fixed_values(where, schema), _partition_fields(contents, columns)
    wanted = {
        part: value
        for part in {part for found in parts.values() for part in found}
        if part.name in fixed and (value := _partition_of(fixed[part.name], part)) is not None
    }
    places, cases = [], []
    for at, live in enumerate(contents.files):
        file = live.entry.data_file
        own = parts[file.spec_id]
        if all(file.partition[part.place] == wanted[part] for part in own if part in wanted):
            exact = {p.name: file.partition[p.place] for p in own if p.transform == "identity"}
            for case in _cases(file, columns, exact):
                places.append(str(at))
                cases.append(case)
    # Arrow drops the fragments whose guarantee contradicts the filter. It opens none of them.
    candidates = ds.FileSystemDataset.from_paths(
        places, schema, ds.IpcFileFormat(), fs.LocalFileSystem(), cases
    )
    found = np.zeros(len(contents.files), bool)
    found[[int(fragment.path) for fragment in candidates.get_fragments(where)]] = True
    return found


def _partition_fields(contents: Contents, columns: Mapping[str, Column]) -> dict[int, list[_Part]]:
    """By spec, since each file keeps the partitioning that it was written under."""
    names = {c.field_id: name for name, c in columns.items() if _is_ordered(stored(c.type))}
    return {
        number: [
            _Part(place, names[field.source_id], str(field.transform))
            for place, field in enumerate(spec.fields)
            if field.source_id in names
            and not types.is_floating(columns[names[field.source_id]].type)
            and not isinstance(field.transform, VoidTransform | UnknownTransform)
        ]
        for number, spec in contents.snapshot.table.raw.specs().items()
    }


def _fixed_values(where: pc.Expression, schema: pa.Schema) -> dict[str, pa.Array]:
    """The columns that must equal one value."""
    try:
        known = ds.get_partition_keys(where).items()
        return {name: pa.array([value], schema.field(name).type) for name, value in known}
    except (KeyError, *NO_SUCH_VALUE):
        return {}


def _partition_of(value: pa.Array, part: _Part) -> Any:
    try:
        return PartitionColumn(part.name, part.transform).values(value)[0].as_py()
    except (InputError, TypeError, *NO_SUCH_VALUE):
        return None


def _cases(
    file: DataFile, columns: Mapping[str, Column], exact: Mapping[str, Any]
) -> Iterator[pc.Expression]:
    """Statements of which one is true of each row. Deletes only take rows away, so they hold."""
    choices: list[list[pc.Expression]] = []
    for name, column in columns.items():
        options = _options(file, name, column, exact)
        if len(options) * math.prod(map(len, choices)) <= _MOST_CASES:
            choices.append(options)
    return (reduce(and_, case, pc.scalar(True)) for case in product(*choices))


def _options(
    file: DataFile, name: str, column: Column, exact: Mapping[str, Any]
) -> list[pc.Expression]:
    field, kind, number = pc.field(name), stored(column.type), column.field_id or 0
    if not _is_ordered(kind):
        return [pc.scalar(True)]
    if name in exact:
        value = exact[name]
        return [field.is_null() if value is None else field == pa.scalar(value, kind)]
    nulls = (file.null_value_counts or {}).get(number)
    if nulls == file.record_count:
        return [field.is_null()]
    low, high = (
        read_bound((b or {}).get(number), kind) for b in (file.lower_bounds, file.upper_bounds)
    )
    # Bounds leave NaN out.
    if types.is_floating(kind) and (file.nan_value_counts or {}).get(number) != 0:
        low = high = None
    # Bounds of text are cut short and need not be values, but they still enclose every value.
    filled = field.is_valid()
    filled = filled if low is None else filled & (field >= low)
    filled = filled if high is None else filled & (field <= high)
    if low is not None and low == high and not types.is_floating(kind):
        filled = field == low
    return [filled] if nulls == 0 else [filled, field.is_null()]


def _is_ordered(kind: pa.DataType) -> bool:
    """Engines disagree on the order of UUIDs, which may be read as fixed bytes."""
    return not (types.is_nested(kind) or types.is_fixed_size_binary(kind) or kind in (JSON, UUID))
