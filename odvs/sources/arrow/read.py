"""Reading Parquet files, frames and query results, and staging the batches of any typed source."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from odvs.columnar.casting import FIELD_ID, LossyCastError, conform
from odvs.columnar.json_text import is_valid
from odvs.columnar.logical import (
    MAX_CATEGORIES,
    LogicalType,
    all_categories,
    dictionaries,
    with_logical_type,
)
from odvs.columnar.metadata import table_metadata, with_column_metadata
from odvs.columnar.nested import child_fields, children, with_fields_replaced
from odvs.columnar.rows import BLOCK_BYTES, BLOCK_ROWS, Rows
from odvs.columnar.types import JSON, UnsupportedTypeError, canonical, in_microseconds, leaves
from odvs.columnar.workspace import ComputedPiece, Piece, Workspace
from odvs.errors import InputError
from odvs.names import quoted
from odvs.sources.arrow.frames import as_stream, is_data_frame, usual_type, with_dicts_as_json
from odvs.sources.arrow.pandas_index import with_pandas_index
from odvs.sources.json.records import check_depth
from odvs.sources.limits import check_columns
from odvs.sources.manifest import SourceRows, positional_names
from odvs.sources.options import ReadOptions

# As their storage, periods would be ordinals, and intervals would lose which end is closed.
_PANDAS_ONLY = ("pandas.period", "pandas.interval")
_PROBE_ROWS = 64
# Later rows may be far longer than the probe's, so few are decoded at a time.
_MAX_DECODED_ROWS = 1 << 13


@contextmanager
def reading_as(path: Path, kind: str) -> Iterator[None]:
    """Turn Arrow's failures inside the block into an InputError that names the file and format."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path.name} cannot be read as {kind}: {str(error).strip()}",
            "Check that the file is complete, or name its format with --source-type.",
        ) from error


def read_parquet(path: Path, options: ReadOptions, workspace: Workspace) -> SourceRows:
    """Read a Parquet file with its own types."""
    with reading_as(path, "Parquet"), pq.ParquetFile(path) as file:
        _refuse_wrapped_int96(path, file)
        read = stage(file.schema_arrow, parquet_batches(file), path.name, workspace, "parquet")
        return with_pandas_index(read, file.schema_arrow, path.name)


def read_frame(
    frame: Any, workspace: Workspace, known: Mapping[str, pa.DataType] | None = None
) -> SourceRows:
    """Read a frame of any library, a list of dicts, or anything that offers an Arrow stream.

    `known` has the dataset's types, which say what a column of Python objects stands for.
    """
    try:
        stream = as_stream(frame, known or {})
        if not is_data_frame(frame):
            return stage(stream.schema, stream, "the frame", workspace)
        usual = pa.schema([field.with_type(usual_type(field.type)) for field in stream.schema])
        read = stage(usual, stream, "the frame", workspace, "frame")
        fields = [with_dicts_as_json(frame, field) for field in read.rows.schema]
        return replace(read, rows=read.rows.with_columns(fields, read.rows.columns), metadata=None)
    except pa.ArrowException as error:
        raise InputError(f"The frame cannot be read: {error}") from error


def read_result(result: Any, workspace: Workspace) -> SourceRows:
    """Read the result of a SQL query or of Spark, keeping its values and dropping its metadata.

    An engine chose its Arrow types, so they are not recorded as the columns' logical types.
    """
    read = read_frame(result, workspace)
    fields = [field.remove_metadata() for field in read.rows.schema]
    return replace(read, rows=read.rows.with_columns(fields, read.rows.columns), metadata=None)


def stage(
    given: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    source: str,
    workspace: Workspace,
    via: Literal["frame", "parquet"] | None = None,
) -> SourceRows:
    """Store Arrow batches in the workspace as a source's rows, in types that Iceberg can hold.

    Each field is marked with its logical type, which is the type that it came with. `source` names
    the input in messages. `via` says that the batches came through a frame or a Parquet file,
    neither of which can express every type.
    """
    if not len(given):
        raise InputError(f"There are no columns in {source}.")
    check_columns(len(given), source)
    kinds = [_stored_type(field) for field in given]
    schema = pa.schema(zip(positional_names(len(given)), kinds, strict=True))
    categories: list[dict[tuple[str, ...], pa.Array]] = [{} for _ in given]

    def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
        for known, array in zip(categories, batch.columns, strict=True):
            ordered = getattr(array.type, "ordered", False)
            for path, own in dictionaries(array).items():
                if ordered or len(known.get(path, ())) <= MAX_CATEGORIES:
                    known[path] = all_categories(known.get(path, own[:0]), own)
        return pa.record_batch(list(map(_conformed, batch.columns, given, kinds)), schema=schema)

    blocks = (_validated(block, given) for block in join_small(map(plain, cut_large(batches))))
    rows = Rows.stage(schema, blocks, workspace)
    via = "frame" if via and b"pandas" in (given.metadata or {}) else via
    logicals = [_logical_type(*pair, via) for pair in zip(given, categories, strict=True)]
    columns = list(map(_coarsened, schema, rows.columns))
    fields = list(
        map(with_logical_type, (f for f, _ in columns), with_column_metadata(logicals, given))
    )
    rows = rows.with_columns(fields, [pieces for _, pieces in columns])
    return SourceRows(rows, list(given.names), metadata=table_metadata(given))


def parquet_batches(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    """Read a Parquet file in batches that take at most about one block of memory each.

    The first rows are decoded to measure them: the footer has only encoded sizes, which a
    dictionary can make a thousandth of the real ones.
    """
    if not (rows := file.metadata.num_rows):
        return iter(())
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    step = _block_rows(rows, sum(group.total_byte_size for group in groups))
    if (probe := next(file.iter_batches(min(step, _PROBE_ROWS)), None)) is not None:
        step = min(step, _block_rows(probe.num_rows, _decoded_bytes(probe)))
    if not all(map(pa.types.is_primitive, file.schema_arrow.types)):
        step = min(step, _MAX_DECODED_ROWS)
    return iter(file.iter_batches(step))


def cut_large(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Slice each batch that exceeds a block's rows or bytes into smaller ones."""
    for batch in batches:
        step = _block_rows(batch.num_rows, _decoded_bytes(batch))
        yield from (batch.slice(at, step) for at in range(0, batch.num_rows, step))


def join_small(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join consecutive small batches, up to a block's rows and bytes."""
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        own = batch.nbytes
        if waiting and (rows + batch.num_rows > BLOCK_ROWS or size + own > BLOCK_BYTES):
            yield from _joined(waiting)
            waiting, rows, size = [], 0, 0
        waiting.append(batch)
        rows, size = rows + batch.num_rows, size + own
    yield from _joined(waiting)


def _logical_type(
    field: pa.Field, categories: dict[tuple[str, ...], pa.Array], via: str | None
) -> LogicalType:
    """Describe the type that a column came with, including its categories.

    An unordered column with too many categories is described as its plain values.
    """
    logical = LogicalType(_without_ids(field).with_name(""), categories, via=via)
    too_many = any(len(listed) > MAX_CATEGORIES for listed in categories.values())
    if too_many and not getattr(field.type, "ordered", False):
        return replace(logical.loosened(canonical(field.type)), via=via)
    return logical


def _without_ids(field: pa.Field) -> pa.Field:
    """Drop what depends on the file from a field: Parquet's field ids and list items' names."""
    kind = with_fields_replaced(field.type, list(map(_without_ids, child_fields(field.type))))
    metadata = {key: value for key, value in (field.metadata or {}).items() if key != FIELD_ID}
    return pa.field(field.name, kind, field.nullable, metadata or None)


def _coarsened(field: pa.Field, pieces: tuple[Piece, ...]) -> tuple[pa.Field, list[Piece]]:
    """Convert a column from nanoseconds to microseconds, which Iceberg has, if nothing is lost."""
    kind = in_microseconds(field.type)

    def load(piece: Piece) -> pa.Array:
        return conform(piece.load(), kind)

    try:
        if kind != field.type and all(load(piece) is not None for piece in pieces):
            return field.with_type(kind), [ComputedPiece(partial(load, piece)) for piece in pieces]
    except LossyCastError:
        pass
    return field, list(pieces)


def _stored_type(field: pa.Field) -> pa.DataType:
    """Return the type in which a column is stored, or refuse one that Iceberg cannot hold."""
    named = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    try:
        if name := next((n for n in _PANDAS_ONLY if n == named or f"<{n}<" in str(field.type)), ""):
            raise UnsupportedTypeError(name)
        return _supported(canonical(field.type))
    except UnsupportedTypeError as error:
        raise InputError(
            f"Column {quoted(field.name)} holds {error}, which Iceberg cannot store.",
            "Convert it to numbers or text first.",
        ) from error


def _supported(kind: pa.DataType) -> pa.DataType:
    """Return a type, or raise UnsupportedTypeError if any part of it cannot be written.

    Iceberg has no field without a name, and Parquet has no bytes of fixed length 0.
    """
    for inner in child_fields(kind):
        if not inner.name:
            raise UnsupportedTypeError("a field without a name")
        _supported(inner.type)
    if kind == pa.binary(0):
        raise UnsupportedTypeError(kind)
    return kind


def _conformed(array: pa.Array, field: pa.Field, kind: pa.DataType) -> pa.Array:
    """Cast a column's values to their stored type, or refuse them if any would change."""
    try:
        return conform(array, kind)
    except pa.ArrowException as error:
        raise _unreadable(field, error) from error
    except LossyCastError as error:
        raise InputError(
            f"Column {quoted(field.name)} cannot be stored without loss: {error}.",
            "Convert it to numbers or text first.",
        ) from error


def _validated(block: pa.RecordBatch, given: pa.Schema) -> pa.RecordBatch:
    """Return a block after refusing invalid Arrow data, UTF-8 or JSON in it.

    Nothing before this point checks that text is UTF-8.
    """
    for values, field in zip(block.columns, given, strict=True):
        try:
            values.validate(full=True)
        except pa.ArrowException as error:
            raise _unreadable(field, error) from error
        _refuse_invalid_json(values, field)
    return block


def _refuse_invalid_json(values: pa.Array, field: pa.Field) -> None:
    """Refuse a value of type json, at any depth, that is not JSON or is nested too deeply."""
    if values.type == JSON:
        check_depth(values.storage.drop_null(), f"A value of {quoted(field.name)}")
        if (valid := is_valid(values.storage)).false_count:
            text = values.storage[valid.index(False).as_py()].as_py()
            raise InputError(
                f"Column {quoted(field.name)} is of type json, but {quoted(text)} is not JSON.",
                "Correct the value, or convert the column to text.",
            )
    elif JSON in leaves(values.type):
        for inner in children(values):
            _refuse_invalid_json(inner, field)


def _unreadable(field: pa.Field, error: Exception) -> InputError:
    """Build the error for a column whose values Arrow cannot read."""
    return InputError(f"Column {quoted(field.name)} cannot be read: {error}.")


def _refuse_wrapped_int96(path: Path, file: pq.ParquetFile) -> None:
    """Refuse a Parquet file whose INT96 timestamps cannot be read exactly.

    Arrow reads INT96 as nanoseconds, which wrap around silently outside 1677 to 2262.
    """
    schema = file.schema
    paths = [schema[at].path for at in range(len(schema)) if schema[at].physical_type == "INT96"]
    if not paths:
        return
    with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as coarser:
        for name in paths:
            fine, coarse = (f.read([name]).column(0) for f in (file, coarser))
            kind = in_microseconds(canonical(fine.type))
            if not fine.cast(kind, safe=False).equals(coarse.cast(kind)):
                raise InputError(
                    f"Column {quoted(name)} of {path.name} holds INT96 times that cannot be read "
                    "exactly.",
                    "Write the file with microsecond timestamps.",
                )


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    """Merge batches into as few as Arrow's offsets allow."""
    if len(batches) < 2:
        return batches
    return list(pa.Table.from_batches(batches).combine_chunks().to_batches())


def _block_rows(rows: int, size: int) -> int:
    """Return how many rows fit in a block, given that `rows` of them take `size` bytes."""
    return max(1, min(BLOCK_ROWS, BLOCK_BYTES * rows // max(size, 1)))


def _decoded_bytes(batch: pa.RecordBatch) -> int:
    """Estimate the size of a batch once its dictionaries are decoded."""
    return sum(
        len(array) * array.dictionary.nbytes // max(len(array.dictionary), 1)
        if pa.types.is_dictionary(array.type)
        else array.nbytes
        for array in batch.columns
    )
