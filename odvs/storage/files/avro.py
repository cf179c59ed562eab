"""Reading and writing the Avro files of manifests, with one decoder or encoder for each schema.

pyiceberg derives these anew for every file, which takes far longer than a small file's records.
"""

import json
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

from pyiceberg.avro.decoder import new_decoder
from pyiceberg.avro.encoder import BinaryEncoder
from pyiceberg.avro.file import (
    MAGIC,
    META_SCHEMA,
    SYNC_SIZE,
    AvroFile,
    AvroFileHeader,
    AvroOutputFile,
)
from pyiceberg.avro.reader import Reader
from pyiceberg.avro.resolver import (
    construct_reader,
    construct_writer,
    resolve_reader,
    resolve_writer,
)
from pyiceberg.avro.writer import Writer
from pyiceberg.io import OutputFile
from pyiceberg.manifest import (
    MANIFEST_ENTRY_SCHEMAS,
    MANIFEST_LIST_FILE_SCHEMAS,
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    PartitionFieldSummary,
    data_file_with_partition,
    manifest_entry_schema_with_data_file,
)
from pyiceberg.types import StructType
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

_SCHEMA_KEY = "avro.schema"
_HEADER_READER = construct_reader(META_SCHEMA, {-1: AvroFileHeader})
_HEADER_WRITER = construct_writer(META_SCHEMA)
# A block is compressed as a whole, and its entries have most of their bytes in common.
_BLOCK_ENTRIES = 256


def parse_manifest_list(content: bytes) -> list[ManifestFile]:
    """Decode the manifests that a manifest list names."""
    return list(_AvroContent(content, _list_reader))


def parse_manifest(content: bytes) -> list[ManifestEntry]:
    """Decode a manifest's entries as they are stored, without what they inherit from its list."""
    return list(_AvroContent(content, _entry_reader))


class _AvroContent(AvroFile[Any]):
    """The records of an Avro file in memory. `reader_for` makes the decoder for its schema."""

    def __init__(self, content: bytes, reader_for: Callable[[str], Reader]) -> None:
        self.decoder, self.block = new_decoder(content), None
        self.header = _HEADER_READER.read(self.decoder)
        self.reader = reader_for(self.header.meta[_SCHEMA_KEY])


@lru_cache(8)
def _list_reader(avro_schema: str) -> Reader:
    return resolve_reader(
        AvroSchemaConversion().avro_to_iceberg(json.loads(avro_schema)),
        MANIFEST_LIST_FILE_SCHEMAS[2],
        {-1: ManifestFile, 508: PartitionFieldSummary},
        {517: ManifestContent},
    )


@lru_cache(64)
def _entry_reader(avro_schema: str) -> Reader:
    return resolve_reader(
        AvroSchemaConversion().avro_to_iceberg(json.loads(avro_schema)),
        MANIFEST_ENTRY_SCHEMAS[2],
        {-1: ManifestEntry, 2: DataFile},
        {0: ManifestEntryStatus, 101: FileFormat, 134: DataFileContent},
    )


class ManifestOutput(AvroOutputFile[ManifestEntry]):
    """The Avro file of a new manifest, which gathers the entries that it is given into blocks."""

    def __init__(self, file: OutputFile, partition: StructType, metadata: dict[str, str]) -> None:
        self.writer, avro_schema = _entry_writer(partition)
        self.output_file, self.metadata = file, metadata | {_SCHEMA_KEY: avro_schema}
        self.sync_bytes = os.urandom(SYNC_SIZE)
        self._waiting: list[ManifestEntry] = []

    def __enter__(self) -> Self:
        self.output_stream = self.output_file.create(overwrite=True)
        self.encoder = BinaryEncoder(self.output_stream)
        _HEADER_WRITER.write(self.encoder, AvroFileHeader(MAGIC, self.metadata, self.sync_bytes))
        return self

    def write_block(self, objects: list[ManifestEntry]) -> None:
        self._waiting += objects

    def __exit__(self, *_: object, **__: object) -> None:
        with self.output_stream:
            for start in range(0, len(self._waiting), _BLOCK_ENTRIES):
                super().write_block(self._waiting[start : start + _BLOCK_ENTRIES])


@lru_cache(64)
def _entry_writer(partition: StructType) -> tuple[Writer, str]:
    """Make the encoder and the Avro schema of manifest entries with partitions of this type."""
    schema = manifest_entry_schema_with_data_file(2, data_file_with_partition(partition, 2))
    avro_schema = AvroSchemaConversion().iceberg_to_avro(schema, schema_name="manifest_entry")
    return resolve_writer(record_schema=schema, file_schema=schema), json.dumps(avro_schema)
