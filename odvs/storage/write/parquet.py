"""Writing data files and position-delete files."""

from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Context, Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import types as iceberg
from pyiceberg.conversions import to_bytes
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema, sanitize_column_names
from pyiceberg.utils.truncate import (
    truncate_upper_bound_binary_string,
    truncate_upper_bound_text_string,
)

from odvs.columnar.casting import FIELD_ID, conform
from odvs.columnar.indices import Indices
from odvs.columnar.nested import child_fields, children, rebuild, storage_of
from odvs.columnar.rows import Rows
from odvs.columnar.types import MAX_DIGITS, UUID, leaves
from odvs.ingest_options import Codec
from odvs.storage.files.table_files import NewFiles
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.schemas import arrow_field
from odvs.storage.read.footers import BLANK_CHECKSUM, fill_checksum
from odvs.storage.read.scan import SIZE_KEY
from odvs.storage.read.snapshot_reader import PATH_FIELD_ID, POSITION_FIELD_ID

_DELETE_SCHEMA = pa.schema(
    [
        pa.field("file_path", pa.string(), False, {FIELD_ID: str(PATH_FIELD_ID)}),
        pa.field("pos", pa.int64(), False, {FIELD_ID: str(POSITION_FIELD_ID)}),
    ]
)
_DICTIONARY_SAMPLE = 1 << 15
_BOUND_LENGTH = 16


def repetitive_columns(block: pa.RecordBatch) -> list[str]:
    """Name the columns that repeat values often enough for dictionary encoding to pay."""
    sample = block.slice(0, _DICTIONARY_SAMPLE)
    return [
        name
        for name, column in zip(sample.schema.names, sample.columns, strict=True)
        if not pa.types.is_nested(column.type)
        and len(pc.unique(storage_of(column))) < 0.7 * len(column)
    ]


def parquet_writer(
    sink: Any, schema: pa.Schema, dictionary: list[str], codec: Codec
) -> pq.ParquetWriter:
    """Open a Parquet writer with the settings of ODVS's data files.

    `dictionary` names the columns to encode with a dictionary.
    """
    return pq.ParquetWriter(
        sink,
        schema,
        compression=codec,
        compression_level=6 if codec == "gzip" else None,
        use_dictionary=dictionary,
        write_statistics=_columns_with_statistics(schema),
        store_decimal_as_integer=True,
        store_schema=False,
        write_page_checksum=True,
    )


def _columns_with_statistics(schema: pa.Schema) -> list[str] | bool:
    """Choose the columns that get Parquet statistics: all (True), or all but the UUIDs.

    Java compares UUIDs as signed numbers, and would skip their rows.
    """
    if UUID not in leaves(pa.struct(schema)):
        return True
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema).close()
    columns = pq.read_metadata(pa.BufferReader(sink.getvalue())).schema
    return [column.path for column in columns if column.logical_type.type != "UUID"]


def write_data_file(
    rows: Rows,
    layout: TableLayout,
    codec: Codec,
    name: str,
    new_files: NewFiles,
    advance: Callable[[float], None],
    **placement: Any,
) -> DataFile:
    """Write rows as one Parquet data file, and return its description for a manifest.

    `placement` is the file's partition, spec_id and sort_order_id. `advance` is told of the rows
    written.
    """
    escaped, path = _escape_names(layout.schema), layout.data_path(name, new_files.files)
    target = pa.schema([arrow_field(field, with_ids=True) for field in escaped.fields])
    sink, writer, size = pa.BufferOutputStream(), None, 0
    nans: Counter[int] = Counter()
    for span in rows.spans():
        arrays = list(map(_relabelled, rows.block(*span).columns, target.types))
        block = pa.RecordBatch.from_arrays(arrays, schema=target)
        writer = writer or parquet_writer(sink, target, repetitive_columns(block), codec)
        writer.write_batch(block)
        size += block.nbytes
        for field, array in zip(escaped.fields, arrays, strict=True):
            if pa.types.is_floating(array.type):
                nans[field.field_id] += pc.is_nan(array).true_count
        advance(block.num_rows)
    assert writer is not None, "a data file has rows"
    writer.add_key_value_metadata({SIZE_KEY: str(size)} | BLANK_CHECKSUM)
    writer.close()
    content = fill_checksum(sink.getvalue())
    metrics = _column_metrics(pq.read_metadata(pa.BufferReader(content)), escaped, nans)
    metrics = _apply_metrics_modes(metrics, layout.schema, layout.properties)
    return _store(content, len(rows), DataFileContent.DATA, path, new_files, **metrics, **placement)


def write_delete_file(
    data_file: DataFile, positions: Indices, codec: Codec, path: str, new_files: NewFiles
) -> DataFile:
    """Write a delete file for positions in one data file, and describe it for a manifest."""
    # One delete file per data file: Polars refuses a file that spans several.
    content = encode_deletes({data_file.file_path: positions}, codec)
    bound = {PATH_FIELD_ID: data_file.file_path.encode()}
    # The maps are empty and not absent, because pyiceberg's inspect.entries() fails otherwise.
    counts = ("column_sizes", "value_counts", "null_value_counts", "nan_value_counts")
    return _store(
        content,
        len(positions),
        DataFileContent.POSITION_DELETES,
        path,
        new_files,
        partition=data_file.partition,
        spec_id=data_file.spec_id,
        lower_bounds=bound,
        upper_bounds=bound,
        **{name: {} for name in counts},
    )


def encode_deletes(positions: Mapping[str, Indices], codec: Codec) -> pa.Buffer:
    """Encode a position-delete file as Parquet, from the deleted positions in each data file."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        _DELETE_SCHEMA,
        compression=codec,
        use_dictionary=["file_path"],
        store_schema=False,
        write_page_checksum=True,
    ) as writer:
        for location, found in sorted(positions.items()):
            for part in np.array_split(found, len(found) // (1 << 17) + 1):
                columns = [pa.repeat(location, len(part)), pa.array(part)]
                writer.write_batch(pa.record_batch(columns, schema=_DELETE_SCHEMA))
    return sink.getvalue()


def _store(
    content: pa.Buffer,
    rows: int,
    kind: DataFileContent,
    path: str,
    new_files: NewFiles,
    **fields: Any,
) -> DataFile:
    """Write an encoded Parquet file to the warehouse, and describe it for a manifest."""
    new_files.write(path, content)
    file = DataFile.from_args(
        content=kind,
        file_path=new_files.files.absolute(path),
        file_format=FileFormat.PARQUET,
        record_count=rows,
        file_size_in_bytes=content.size,
        **fields,
    )
    file.spec_id = fields["spec_id"]
    return file


def _escape_names(schema: Schema) -> Schema:
    """Escape a schema's names as Iceberg's own writers do, unless two would then clash.

    Readers go by field id, so any names will do.
    """
    try:
        return sanitize_column_names(schema)
    except ValueError:
        # Two names have one escaped form, as `1st` and `_1st` do.
        return schema


def _relabelled(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Give an array the nested names and field ids of `kind`, matched by position."""
    fields = child_fields(kind)
    if not fields:
        return conform(array, kind)
    inside = [_relabelled(child, f.type) for child, f in zip(children(array), fields, strict=True)]
    if pa.types.is_struct(kind) and array.null_count:
        # Arrow refuses the nulls of a required field even where the struct around it is null.
        inside = [
            child if field.nullable else _without_nulls(child)
            for child, field in zip(inside, fields, strict=True)
        ]
    return rebuild(array, inside, kind)


def _without_nulls(array: pa.Array) -> pa.Array:
    """Drop an array's null mask, so that each null becomes whatever value lies under it."""
    if isinstance(array, pa.ExtensionArray):
        return array.type.wrap_array(_without_nulls(array.storage))
    kind, count = array.type, len(array)
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(
            list(map(array.field, range(len(kind)))), fields=list(kind)
        )
    buffers = [None, *array.buffers()[1 : kind.num_buffers]]
    inside = [array.values] if child_fields(kind) else None
    return pa.Array.from_buffers(kind, count, buffers, 0, array.offset, inside)


def _column_metrics(
    metadata: pq.FileMetaData, schema: Schema, nans: Mapping[int, int]
) -> dict[str, Any]:
    """Compute a manifest's sizes, counts and bounds for each column from a Parquet footer.

    They are returned as arguments for a DataFile. `schema` has the names that are in the Parquet
    file.
    """
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    leaves = {metadata.schema.column(at).path: at for at in range(metadata.num_columns)}
    sizes, values, nulls, lower, upper = {}, {}, {}, {}, {}
    for field in schema.fields:
        kind, number = field.field_type, field.field_id
        if not isinstance(kind, iceberg.PrimitiveType):
            continue
        chunks = [group.column(leaves[field.name]) for group in groups]
        sizes[number] = sum(chunk.total_compressed_size for chunk in chunks)
        values[number] = metadata.num_rows
        found = [chunk.statistics for chunk in chunks]
        if not all(stats is not None and stats.has_null_count for stats in found):
            continue
        nulls[number] = sum(stats.null_count for stats in found)
        filled = [stats for stats in found if stats.num_values]
        # Engines disagree on the order of UUIDs, so bounds would make some of them skip rows.
        filled = [] if isinstance(kind, iceberg.UUIDType) else filled
        # Parquet omits the bounds of very long values. Those of the other groups would be wrong.
        if filled and all(stats.has_min_max for stats in filled) and not nans.get(number):
            low = min(_decode_statistic(stats.min_raw, kind) for stats in filled)
            high = _truncate_upper_bound(
                max(_decode_statistic(stats.max_raw, kind) for stats in filled), kind
            )
            short = isinstance(kind, iceberg.StringType | iceberg.BinaryType)
            lower[number] = to_bytes(kind, low[:_BOUND_LENGTH] if short else low)
            if high is not None:
                upper[number] = to_bytes(kind, high)
    return {
        "column_sizes": sizes,
        "value_counts": values,
        "null_value_counts": nulls,
        "nan_value_counts": dict(nans),
        "lower_bounds": lower,
        "upper_bounds": upper,
    }


def _apply_metrics_modes(
    metrics: dict[str, Any], schema: Schema, properties: Mapping[str, str]
) -> dict[str, Any]:
    """Remove the column metrics that the table's `write.metadata.metrics.*` properties forbid.

    Bounds could otherwise show secret values in a manifest.
    """
    default = properties.get("write.metadata.metrics.default", "")
    for field in schema.fields:
        mode = properties.get(f"write.metadata.metrics.column.{field.name}", default).lower()
        for kind, figures in metrics.items():
            if mode == "none" or (mode == "counts" and kind.endswith("_bounds")):
                figures.pop(field.field_id, None)
    return metrics


def _decode_statistic(raw: Any, kind: iceberg.PrimitiveType) -> Any:
    """Convert a raw Parquet minimum or maximum to a Python value of the Iceberg type."""
    if isinstance(kind, iceberg.DecimalType):
        unscaled = raw if isinstance(raw, int) else int.from_bytes(raw, "big", signed=True)
        return Decimal(unscaled).scaleb(-kind.scale, Context(prec=MAX_DIGITS))
    return raw.decode() if isinstance(kind, iceberg.StringType) else raw


def _truncate_upper_bound(high: Any, kind: iceberg.PrimitiveType) -> Any:
    """Shorten a text or binary upper bound, rounding up, or return None if that cannot be done."""
    if isinstance(kind, iceberg.StringType):
        bound = truncate_upper_bound_text_string(high, _BOUND_LENGTH)
        # pyiceberg steps from U+D7FF to a surrogate, which UTF-8 cannot hold.
        return bound and bound.replace("\ud800", "\ue000")
    if isinstance(kind, iceberg.BinaryType):
        return truncate_upper_bound_binary_string(high, _BOUND_LENGTH)
    return high
