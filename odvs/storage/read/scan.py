"""Reading Parquet data files as rows. A column of a row group is read when it is first used."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField

from odvs.columnar.casting import LossyCastError, from_physical
from odvs.columnar.indices import Indices, Mask, starts_of
from odvs.columnar.rows import Rows
from odvs.columnar.threads import in_parallel
from odvs.columnar.types import UUID
from odvs.columnar.workspace import ComputedPiece, LazyPiece, Piece, Workspace
from odvs.errors import InputError
from odvs.names import quoted
from odvs.storage.files.s3_files import S3File
from odvs.storage.files.table_files import damaged_file_error
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import Table
from odvs.storage.read.footers import verify_checksum
from odvs.storage.read.projection import Projection
from odvs.storage.read.ranges import fetch_footer, with_columns

# The key in a data file's Parquet metadata that has its size in memory.
SIZE_KEY = b"odvs.arrow-bytes"
# A file of up to this size is fetched in one request, not in one for each column.
_SMALL_FILE_BYTES = 1 << 16
# Each read costs time for every column of the file, so a wide table's are read in batches.
_MAX_BATCHES = 16
# On S3 each read is a request, so a batch takes neighbours up to about this many bytes.
_REQUEST_BYTES = 32 << 20
# Arrow would read INT96 times as nanoseconds, which wrap around outside the years 1677 to 2262.
_parquet_file = partial(pq.ParquetFile, coerce_int96_timestamp_unit="us")


class _DataFile:
    """One Parquet data file with its footer read, whose columns are decoded on request."""

    def __init__(self, file: DataFile, schema: Schema, table: Table) -> None:
        self._location, self._files = file.file_path, table.files
        self._size = file.file_size_in_bytes
        self._content: pa.Buffer | None = None
        self._object: S3File | None = None
        try:
            if self._size <= _SMALL_FILE_BYTES:
                with self._files.open(self._location) as stream:
                    self._content = stream.read_buffer()
            elif isinstance(stored := self._files.io.new_input(self._location), S3File):
                self._object = stored
            with (
                fetch_footer(self._object, self._size)
                if self._object is not None
                else self._open() as stream
            ):
                parquet = _parquet_file(stream)
                self.metadata, self.fields = parquet.metadata, list(parquet.schema_arrow)
                self._has_checksum = verify_checksum(stream, self.metadata.metadata or {})
                self._owners: list[str] = [path[0] for path in parquet.reader.column_paths]
        except (pa.ArrowException, OSError) as error:
            raise damaged_file_error(self._location, error) from error
        self._projection = Projection(self.fields, file, schema, table)
        self.groups = [self.metadata.row_group(at) for at in range(self.metadata.num_row_groups)]
        self._by_odvs = SIZE_KEY in (self.metadata.metadata or {})
        if self.metadata.num_rows != file.record_count:
            raise damaged_file_error(self._location, "it does not have the recorded number of rows")

    def size_in_memory(self) -> int:
        """Estimate how many bytes the file's rows take once they are decoded."""
        # Parquet's own figure counts a repeated value once, which would make blocks far too big.
        recorded = (self.metadata.metadata or {}).get(SIZE_KEY)
        return int(recorded or sum(group.total_byte_size for group in self.groups))

    def source(self, field: NestedField, kind: pa.DataType) -> pa.Field | None:
        """Return the file's column for a field, or None if it has none or `kind` is null."""
        return None if pa.types.is_null(kind) else self._projection.source(field)

    def typed(self, values: pa.Array, field: NestedField, kind: pa.DataType) -> pa.Array:
        """Convert values read from the file to the field's type, and then to `kind`."""
        try:
            values = self._projection.values(values, self._projection.source(field), field)
        except LossyCastError as error:
            raise InputError(
                f"Column {quoted(field.name)} is of type {field.field_type}, but "
                f"{self._location} holds other values for it: {error}",
                "Remove that file from the table with the engine that added it.",
            ) from error
        return from_physical(values, kind, trusted=self._by_odvs)

    def absent(self, field: NestedField, kind: pa.DataType, count: int) -> pa.Array:
        """Build `count` values of type `kind` for a field that the file has no column for."""
        if pa.types.is_null(kind):
            return pa.nulls(count)
        return from_physical(self._projection.absent(field, count), kind, trusted=False)

    def columns_per_batch(self, wanted: int) -> int:
        """Choose how many of the `wanted` columns to read from a row group at once."""
        fewest = wanted // _MAX_BATCHES + 1
        if self._object is None:
            return fewest
        group_bytes = max(self.size_in_memory() // max(len(self.groups), 1), 1)
        return max(fewest, len(self.fields) * _REQUEST_BYTES // group_bytes)

    def read(
        self,
        group: int,
        names: list[str],
        positions: Indices | None = None,
        use_threads: bool = False,
    ) -> dict[str, pa.Array]:
        """Decode columns of a row group, whole or at `positions`, and verify their checksums."""
        # Spelling out a dictionary's texts is most of their cost, so the rows are picked first.
        coded = {} if positions is None else self._dictionary_chunks(group, names)
        try:
            with self._open_columns(group, set(names)) as stream:
                parquet = _parquet_file(
                    stream,
                    metadata=self.metadata,
                    page_checksum_verification=True,
                    # Pre-buffering would hand each read to a thread of Arrow's, and wait for it.
                    pre_buffer=False,
                    read_dictionary=list(coded.values()),
                )
                table = parquet.read_row_group(group, names, use_threads=use_threads)
        except (pa.ArrowException, OSError) as error:
            raise damaged_file_error(self._location, error) from error
        # A page's header has no checksum, and too low a count in it would shift every later row.
        if any(len(column) != self.groups[group].num_rows for column in table.columns):
            raise damaged_file_error(
                self._location, "a column does not have the recorded number of rows"
            )
        arrays = {name: _one_array(table.column(name)) for name in names}
        if positions is not None:
            arrays = {name: values.take(positions) for name, values in arrays.items()}
        return arrays | {name: arrays[name].dictionary_decode() for name in coded}

    def _dictionary_chunks(self, group: int, names: list[str]) -> dict[str, int]:
        """Find the text columns that a row group stores as a dictionary, with their chunks.

        A writer may give up its dictionary midway, which shows in the size: any other text takes
        four bytes for its length alone.
        """
        chunks = {name: self._text_chunks[name] for name in names if name in self._text_chunks}
        return {
            name: at
            for name, at in chunks.items()
            if (chunk := self.groups[group].column(at)).has_dictionary_page
            and chunk.total_uncompressed_size < 4 * chunk.num_values
        }

    @cached_property
    def _text_chunks(self) -> dict[str, int]:
        texts = {field.name for field in self.fields if field.type == pa.string()}
        return {name: at for name, at in self.flat_chunks.items() if name in texts}

    @cached_property
    def flat_chunks(self) -> dict[str, int]:
        """The index of each column chunk whose statistics can be trusted, by column name.

        Nested and UUID columns are left out, and so is all of a file without a footer checksum.
        """
        if not self._has_checksum:
            return {}
        names = {f.name for f in self.fields if not pa.types.is_nested(f.type) and f.type != UUID}
        return {name: at for at, name in enumerate(self._owners) if name in names}

    def _open_columns(self, group: int, names: set[str]) -> pa.NativeFile:
        """Open the file to read some columns of a row group. From S3, only those are fetched."""
        if self._object is None:
            return self._open()
        leaves = [at for at, owner in enumerate(self._owners) if owner in names]
        return with_columns(self._object, self._size, map(self.groups[group].column, leaves))

    def _open(self) -> pa.NativeFile:
        """Open the whole file, from memory if it is a small one."""
        if self._content is None:
            return self._files.open(self._location)
        return pa.BufferReader(self._content)


class _ColumnBatch:
    """Neighbouring columns of one row group, read together and handed out one at a time."""

    def __init__(self, file: _DataFile, group: int, workspace: Workspace) -> None:
        self._file, self._group, self._workspace = file, group, workspace
        self._names: list[str] = []
        self._waiting: dict[str, Piece] = {}
        self._lock = threading.Lock()

    def add(self, name: str, field: NestedField, kind: pa.DataType) -> Piece:
        """Add a column to the batch, and return a piece that reads it when it is first used."""
        self._names.append(name)
        return LazyPiece(lambda: self._file.typed(self._take(name), field, kind), self._workspace)

    def _take(self, name: str) -> pa.Array:
        """Return one column's values, reading the whole batch unless they are waiting already."""
        with self._lock:
            if name not in self._waiting:
                arrays = self._file.read(self._group, self._names)
                wanted = arrays.pop(name)
                self._waiting = {other: self._workspace.keep(a) for other, a in arrays.items()}
                return wanted
            return self._waiting.pop(name).load()


@dataclass(frozen=True)
class RowGroup:
    """A row group of a data file, for picking rows from it. It keeps nothing that it reads."""

    file: _DataFile
    number: int
    # The position of its first row in the file.
    start: int
    schema: Schema

    @property
    def rows(self) -> int:
        """The number of its rows, including deleted ones."""
        return int(self.file.groups[self.number].num_rows)

    def chunk(self, column: Column) -> pq.ColumnChunkMetaData | None:
        """Return the metadata of a column's chunk, or None if its statistics cannot be used.

        They can be only if the file has the column in this very type.
        """
        own = self.file.source(_field_of(column, self.schema), column.type)
        if own is None or own.type != column.type or own.name not in self.file.flat_chunks:
            return None
        return self.file.groups[self.number].column(self.file.flat_chunks[own.name])

    def read(
        self, columns: Sequence[Column], positions: Indices | None, use_threads: bool = False
    ) -> dict[str, pa.Array]:
        """Decode the columns, on every core if asked, and return them whole or at `positions`."""
        file, fields = self.file, {c.name: _field_of(c, self.schema) for c in columns}
        stored = {c.name: own.name for c in columns if (own := file.source(fields[c.name], c.type))}
        count = self.rows if positions is None else len(positions)
        names = list(stored.values())
        arrays = file.read(self.number, names, positions, use_threads) if names else {}
        return {
            c.name: file.typed(arrays[stored[c.name]], fields[c.name], c.type)
            if c.name in stored
            else file.absent(fields[c.name], c.type, count)
            for c in columns
        }


def scan(
    data_files: Sequence[DataFile],
    wanted: Mask,
    columns: Sequence[Column],
    schema: Schema,
    table: Table,
    workspace: Workspace,
) -> Rows:
    """Return all rows of the data files, deleted or not, to be decoded when they are used.

    Files that are not `wanted` are never opened: their rows only keep the numbering, and must not
    be used.
    """
    fields = [_field_of(column, schema) for column in columns]
    opened = in_parallel(
        lambda at: _DataFile(data_files[at], schema, table) if wanted[at] else None,
        range(len(data_files)),
    )
    pieces: list[list[Piece]] = [[] for _ in columns]
    sizes, widest = [], 0.0
    for entry, file in zip(data_files, opened, strict=True):
        if file is None:
            sizes.append(entry.record_count)
            for column_pieces in pieces:
                column_pieces.append(Piece())
            continue
        sizes += [group.num_rows for group in file.groups]
        widest = max(widest, file.size_in_memory() / max(entry.record_count, 1000))
        per_batch = file.columns_per_batch(len(columns))
        for number, group in enumerate(file.groups):
            for index, (column, field) in enumerate(zip(columns, fields, strict=True)):
                if index % per_batch == 0:
                    batch = _ColumnBatch(file, number, workspace)
                if (own := file.source(field, column.type)) is None:
                    absent = partial(file.absent, field, column.type, group.num_rows)
                    pieces[index].append(ComputedPiece(absent))
                else:
                    pieces[index].append(batch.add(own.name, field, column.type))
    return Rows(arrow_schema(columns), tuple(map(tuple, pieces)), tuple(sizes), widest)


def row_groups(data_file: DataFile, schema: Schema, table: Table) -> list[RowGroup]:
    """Read a data file's footer, and list its row groups that have rows."""
    file = _DataFile(data_file, schema, table)
    starts = starts_of([group.num_rows for group in file.groups]).tolist()
    return [RowGroup(file, n, starts[n], schema) for n, g in enumerate(file.groups) if g.num_rows]


def _field_of(column: Column, schema: Schema) -> NestedField:
    return schema.find_field(column.field_id or 0)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
