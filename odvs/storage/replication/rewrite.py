"""Rewriting Parquet files for another table: data files' field ids, and delete files' paths."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.table.name_mapping import MappedField

from odvs.columnar.casting import FIELD_ID, conform, field_id
from odvs.columnar.indices import Indices
from odvs.columnar.nested import child_fields, children, rebuild, with_child_fields
from odvs.ingest_options import Codec
from odvs.storage.read.scan import SIZE_KEY
from odvs.storage.read.snapshot_reader import PATH_FIELD_ID
from odvs.storage.write.parquet import encode_deletes, parquet_writer, repetitive_columns

_BATCH_ROWS = 1 << 17


def with_field_ids(
    content: bytes, ids: Mapping[int, int], names: Sequence[MappedField], codec: Codec
) -> bytes:
    """Rewrite a Parquet data file under other field ids, with its rows in the same order.

    If no id changes, `content` itself is returned. Fields that `ids` lacks are left out, and
    `names` identifies the columns of a file that has no ids.
    """
    file = pq.ParquetFile(
        pa.BufferReader(content), page_checksum_verification=True, coerce_int96_timestamp_unit="us"
    )
    old = list(file.schema_arrow)
    if all(ids.get(number or 0, -1) == number for number in _all_ids(old)):
        return content
    mapping = names if all(field_id(field) is None for field in old) else ()
    target = pa.schema(_kept([_renumbered(f, f.name, ids, mapping) for f in old]))
    if not len(target):
        raise ValueError("a data file has none of the table's columns")
    sink, writer = pa.BufferOutputStream(), None
    for block in file.iter_batches(_BATCH_ROWS, columns=None, use_threads=False):
        arrays = [_relabelled(block.column(field.name), field.type) for field in target]
        block = pa.RecordBatch.from_arrays(arrays, schema=target)
        writer = writer or parquet_writer(sink, target, repetitive_columns(block), codec)
        writer.write_batch(block)
    writer = writer or parquet_writer(sink, target, [], codec)
    if size := (file.metadata.metadata or {}).get(SIZE_KEY):
        writer.add_key_value_metadata({SIZE_KEY: size})
    writer.close()
    return bytes(sink.getvalue())


def with_paths(
    content: bytes, move: Callable[[str], str], codec: Codec
) -> tuple[bytes, dict[str, dict[int, bytes]]]:
    """Rewrite a position delete file, with each data file's path passed through `move`.

    Returns the new content, and the lower and upper bounds for its manifest entry.
    """
    file = pq.ParquetFile(
        pa.BufferReader(content), read_dictionary=["file_path"], page_checksum_verification=True
    )
    parts: dict[str, list[Indices]] = {}
    for block in file.iter_batches(columns=["file_path", "pos"], use_threads=False):
        paths, positions = block["file_path"], block["pos"]
        for at in pc.unique(paths.indices).to_pylist():
            found = positions.filter(pc.equal(paths.indices, at)).to_numpy()
            parts.setdefault(move(paths.dictionary[at].as_py()), []).append(found)
    whole = {path: np.sort(np.concatenate(found)).astype(np.int64) for path, found in parts.items()}
    ends = {"lower_bounds": min(whole, default=""), "upper_bounds": max(whole, default="")}
    bounds = {name: {PATH_FIELD_ID: path.encode()} for name, path in ends.items()}
    return bytes(encode_deletes(whole, codec)), bounds


def _all_ids(fields: Sequence[pa.Field]) -> list[int | None]:
    """List the field ids of these fields and of all that are nested in them."""
    return [n for f in fields for n in (field_id(f), *_all_ids(child_fields(f.type)))]


def _renumbered(
    field: pa.Field, name: str, ids: Mapping[int, int], mapping: Sequence[MappedField]
) -> pa.Field | None:
    """Return an Arrow field under its new ids, or None if the sender's table does not know it."""
    mapped = next((entry for entry in mapping if name in entry.names), None)
    sent, within = (field_id(field), []) if mapped is None else (mapped.field_id, mapped.fields)
    number = ids.get(sent or 0)
    kind, inner = field.type, child_fields(field.type)
    if inner:
        is_struct = pa.types.is_struct(kind)
        roles = ["key", "value"] if pa.types.is_map(kind) else ["element"]
        pairs = zip(inner, [f.name for f in inner] if is_struct else roles, strict=True)
        found = _kept([_renumbered(*pair, ids, within) for pair in pairs])
        if len(found) < (1 if is_struct else len(inner)):
            return None
        kind = with_child_fields(kind, found)
    return pa.field(field.name, kind, field.nullable, {FIELD_ID: str(number)}) if number else None


def _kept(fields: Sequence[pa.Field | None]) -> list[pa.Field]:
    return [field for field in fields if field is not None]


def _relabelled(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Give an array the type `kind`, which has the new field ids.

    The parts of a struct are matched by name, since their ids change.
    """
    if not (fields := child_fields(kind)):
        return array if array.type == kind else conform(array, kind)
    inside = children(array)
    if pa.types.is_struct(kind):
        inside = [inside[array.type.get_field_index(field.name)] for field in fields]
    return rebuild(array, list(map(_relabelled, inside, (f.type for f in fields))), kind)
