"""Ruling out data files and row groups by their statistics and partitions, without reading rows."""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import reduce
from itertools import product
from operator import and_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs, types
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.transforms import UnknownTransform, VoidTransform

from odvs.columnar.indices import Mask, to_mask
from odvs.columnar.types import JSON, MAX_DIGITS, UUID, nulls_as_strings
from odvs.errors import InputError
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column
from odvs.storage.read.scan import RowGroup
from odvs.storage.read.snapshot_reader import LiveFile, SnapshotReader

_CONVERSION_ERRORS = (ValueError, OverflowError, struct.error, pa.ArrowException)
_MICROSECONDS_A_DAY = 24 * 60 * 60 * 1_000_000
# Each column that may be null doubles the cases that are tried for a file.
_MAX_CASES = 8


@dataclass(frozen=True)
class Bounds:
    """The least value, greatest value and null count of a column in a file or row group.

    The bounds apply to its `comparable` values. None means unknown.
    """

    low: pa.Scalar | None = None
    high: pa.Scalar | None = None
    nulls: int | None = None

    def allow(self, values: pa.Array) -> Mask:
        """Flag the values that the bounds and the null count do not rule out."""
        allowed = np.ones(len(values), bool)
        for bound, beyond in ((self.low, pc.less), (self.high, pc.greater)):
            if bound is not None:
                allowed &= ~to_mask(beyond(values, bound))
        return allowed & to_mask(values.is_valid()) if self.nulls == 0 else allowed


def file_bounds(file: DataFile, column: Column) -> Bounds:
    """Read a column's bounds from a data file's manifest entry."""
    if (kind := _bound_type(column.type)) is None:
        return Bounds()
    number = column.field_id or 0
    low, high = ((b or {}).get(number) for b in (file.lower_bounds, file.upper_bounds))
    return Bounds(
        _decode_bound(low, kind),
        _decode_bound(high, kind),
        (file.null_value_counts or {}).get(number),
    )


def chunk_bounds(chunk: pq.ColumnChunkMetaData | None, column: Column) -> Bounds:
    """Read a column's bounds from the Parquet statistics of its chunk in a row group."""
    kind, found = _bound_type(column.type), None if chunk is None else chunk.statistics
    if kind is None or found is None or not found.has_min_max:
        return Bounds()
    nulls = found.null_count if found.has_null_count else None
    return Bounds(pa.scalar(found.min_raw, kind), pa.scalar(found.max_raw, kind), nulls)


def _bound_type(kind: pa.DataType) -> pa.DataType | None:
    """Return the type in which a column's bounds are compared, or None if they are not used.

    Those of floats are not, since they leave out NaN and do not tell the zeros apart.
    """
    if types.is_integer(kind) or types.is_temporal(kind):
        return pa.int64()
    return pa.binary() if types.is_string(kind) or types.is_binary(kind) else None


def _decode_bound(raw: bytes | None, kind: pa.DataType) -> pa.Scalar | None:
    """Decode a column's minimum or maximum from a manifest. None if it is absent, NaN or invalid.

    A file from before its column was widened has the bytes of the narrower type.
    """
    if raw is None:
        return None
    try:
        value: Any = raw
        if types.is_string(kind):
            value = raw.decode()
        elif types.is_floating(kind):
            (value,) = struct.unpack("<f" if len(raw) == 4 else "<d", raw)
            value = None if math.isnan(value) else value
        elif types.is_decimal(kind):
            unscaled = Decimal(int.from_bytes(raw, "big", signed=True))
            value = unscaled.scaleb(-kind.scale, Context(prec=MAX_DIGITS))
        elif types.is_boolean(kind):
            value = any(raw)
        elif types.is_timestamp(kind) and len(raw) == 4:
            # The column was a date then.
            value = int.from_bytes(raw, "little", signed=True) * _MICROSECONDS_A_DAY
        elif not types.is_binary(kind):
            value = int.from_bytes(raw, "little", signed=True)
        return None if value is None else pa.scalar(value, kind)
    except _CONVERSION_ERRORS:
        return None


@dataclass(frozen=True)
class _PartitionField:
    """A partition field that comes from a filtered column."""

    place: int
    name: str
    transform: str


def may_match(reader: SnapshotReader, where: pc.Expression, columns: Mapping[str, Column]) -> Mask:
    """Flag the data files whose partitions and statistics allow a row that matches `where`.

    `columns` has the columns that the filter uses, under the names that it has for them.
    """
    schema = pa.schema([(name, nulls_as_strings(column.type)) for name, column in columns.items()])
    fixed, parts = _fixed_values(where, schema), _partition_fields(reader, columns)
    wanted = {
        part: value
        for part in {part for found in parts.values() for part in found}
        if part.name in fixed and (value := _partition_value(fixed[part.name], part)) is not None
    }
    places, cases = [], []
    for at, live in enumerate(reader.files):
        file = live.entry.data_file
        own = parts[file.spec_id]
        if all(file.partition[part.place] == wanted[part] for part in own if part in wanted):
            exact = {p.name: file.partition[p.place] for p in own if p.transform == "identity"}
            for case in _file_guarantees(file, columns, exact):
                places.append(str(at))
                cases.append(case)
    return _not_contradicted(where, schema, places, cases, len(reader.files))


def groups_may_match(
    groups: Sequence[RowGroup], where: pc.Expression, columns: Mapping[str, Column]
) -> Mask:
    """Flag the row groups whose statistics allow a row that matches `where`, as `may_match`."""
    schema = pa.schema([(name, nulls_as_strings(column.type)) for name, column in columns.items()])
    places, cases = [], []
    for at, group in enumerate(groups):
        options = (_chunk_guarantees(group, name, column) for name, column in columns.items())
        for case in _combined(options):
            places.append(str(at))
            cases.append(case)
    return _not_contradicted(where, schema, places, cases, len(groups))


def _chunk_guarantees(group: RowGroup, name: str, column: Column) -> list[pc.Expression]:
    """List conditions on one column, one of which is true of each row of a row group."""
    field, kind, bounds = pc.field(name), column.type, chunk_bounds(group.chunk(column), column)
    if bounds.low is None or bounds.high is None:
        return [pc.scalar(True)]
    low, high = (pa.scalar(bound.as_py(), kind) for bound in (bounds.low, bounds.high))
    filled = field.is_valid() & (field >= low) & (field <= high)
    return [filled] if bounds.nulls == 0 else [filled, field.is_null()]


def _not_contradicted(
    where: pc.Expression,
    schema: pa.Schema,
    places: Sequence[str],
    cases: Sequence[pc.Expression],
    count: int,
) -> Mask:
    """Flag each of `count` places that has a case which does not contradict the filter."""
    # Arrow drops the fragments whose guarantee contradicts the filter. It opens none of them.
    candidates = ds.FileSystemDataset.from_paths(
        places, schema, ds.IpcFileFormat(), fs.LocalFileSystem(), cases
    )
    found = np.zeros(count, bool)
    found[[int(fragment.path) for fragment in candidates.get_fragments(where)]] = True
    return found


def _partition_fields(
    reader: SnapshotReader, columns: Mapping[str, Column]
) -> dict[int, list[_PartitionField]]:
    """List the partition fields that come from the filtered columns, by spec id.

    Each file keeps the partitioning that it was written under.
    """
    names = {
        c.field_id: name for name, c in columns.items() if _is_ordered(nulls_as_strings(c.type))
    }
    return {
        number: [
            _PartitionField(place, names[field.source_id], str(field.transform))
            for place, field in enumerate(spec.fields)
            if field.source_id in names
            and not types.is_floating(columns[names[field.source_id]].type)
            and not isinstance(field.transform, VoidTransform | UnknownTransform)
        ]
        for number, spec in reader.snapshot.table.raw.specs().items()
    }


def _fixed_values(where: pc.Expression, schema: pa.Schema) -> dict[str, pa.Array]:
    """Find the columns that a filter requires to equal one value, with that value."""
    # Arrow cannot name a nested field here.
    if any(map(types.is_nested, schema.types)):
        return {}
    try:
        known = ds.get_partition_keys(where).items()
        return {name: pa.array([value], schema.field(name).type) for name, value in known}
    except (KeyError, *_CONVERSION_ERRORS):
        return {}


def _partition_value(value: pa.Array, part: _PartitionField) -> Any:
    """Apply a partition field's transform to one value, or return None if that fails."""
    try:
        return PartitionColumn(part.name, part.transform).values(value)[0].as_py()
    except (InputError, TypeError, *_CONVERSION_ERRORS):
        return None


def _file_guarantees(
    file: DataFile, columns: Mapping[str, Column], exact: Mapping[str, Any]
) -> Iterator[pc.Expression]:
    """Yield conditions on the columns, one of which is true of each row of a data file.

    Deletes only take rows away, so the conditions still hold after them.
    """
    return _combined(_column_guarantees(file, name, c, exact) for name, c in columns.items())


def _combined(by_column: Iterable[list[pc.Expression]]) -> Iterator[pc.Expression]:
    """Yield each combination of one condition for each column, for as many as keep them few."""
    choices: list[list[pc.Expression]] = []
    for options in by_column:
        if len(options) * math.prod(map(len, choices)) <= _MAX_CASES:
            choices.append(options)
    return (reduce(and_, case, pc.scalar(True)) for case in product(*choices))


def _column_guarantees(
    file: DataFile, name: str, column: Column, exact: Mapping[str, Any]
) -> list[pc.Expression]:
    """List conditions on one column, one of which is true of each row of a data file."""
    field, kind, number = pc.field(name), nulls_as_strings(column.type), column.field_id or 0
    if not _is_ordered(kind):
        return [pc.scalar(True)]
    if name in exact:
        value = exact[name]
        return [field.is_null() if value is None else field == pa.scalar(value, kind)]
    nulls = (file.null_value_counts or {}).get(number)
    if nulls == file.record_count:
        return [field.is_null()]
    low, high = (
        _decode_bound((b or {}).get(number), kind) for b in (file.lower_bounds, file.upper_bounds)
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
    """Tell whether bounds of this type can be compared with a filter's values.

    Engines disagree on the order of UUIDs, which may be read as fixed bytes.
    """
    return not (types.is_nested(kind) or types.is_fixed_size_binary(kind) or kind in (JSON, UUID))


def file_partition(reader: SnapshotReader, file: LiveFile) -> dict[str, str]:
    """Return a data file's partition values, named and spelled as Iceberg does in a path."""
    snapshot, data = reader.snapshot, file.entry.data_file
    types = {field.field_id: field.field_type for field in snapshot.schema.fields}
    return {
        field.name: field.transform.to_human_string(types[field.source_id], data.partition[at])
        for at, field in enumerate(snapshot.table.raw.specs()[data.spec_id].fields)
        if field.source_id in types and not isinstance(field.transform, VoidTransform)
    }


def may_belong(partition: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    """Tell whether a file with these partition values may hold rows of the `wanted` partition.

    A file from before a field was added may hold any of its values.
    """
    return all(partition.get(name, value) == value for name, value in wanted.items())


def delete_files_of(reader: SnapshotReader, files: Sequence[LiveFile]) -> list[str]:
    """List the locations of the delete files that a reader of these data files must apply.

    Those are the files' own, and any of another engine that span several data files.
    """
    own = {entry.data_file.file_path for file in files for entry in file.deletes}
    placed = {entry.data_file.file_path for file in reader.files for entry in file.deletes}
    every = {
        entry.data_file.file_path
        for _, entries in reader.manifests
        for entry in entries
        if entry.data_file.content != DataFileContent.DATA
    }
    return sorted(own | (every - placed - reader.dangling)) if files else []
