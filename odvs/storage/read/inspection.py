"""What Iceberg's metadata says about a table, as plain values."""

from collections.abc import Iterator
from typing import Any

from pyiceberg.manifest import DataFile, DataFileContent, ManifestContent

from odvs.storage.metadata.partitioning import describe_spec
from odvs.storage.metadata.table import Table
from odvs.storage.read.snapshot_reader import SnapshotReader


def layouts(table: Table) -> list[dict[str, Any]]:
    """Describe every partition spec that a table has had, under its columns' newest names."""
    metadata = table.raw.metadata
    schemas = [metadata.schema(), *reversed(metadata.schemas)]
    return [
        {
            "spec_id": spec.spec_id,
            "fields": max((describe_spec(spec, schema) for schema in schemas), key=len),
            "current": spec.spec_id == metadata.default_spec_id,
        }
        for spec in metadata.partition_specs
    ]


def manifests(reader: SnapshotReader) -> Iterator[dict[str, Any]]:
    """Describe each manifest of a snapshot: its path, kind, spec, file count and size."""
    for manifest, entries in reader.manifests:
        yield {
            "path": manifest.manifest_path,
            "content": "data" if manifest.content == ManifestContent.DATA else "deletes",
            "spec_id": manifest.partition_spec_id,
            "added_snapshot_id": manifest.added_snapshot_id,
            "files": len(entries),
            "size_bytes": manifest.manifest_length,
        }


def files(reader: SnapshotReader) -> Iterator[dict[str, Any]]:
    """Describe each data and delete file of a snapshot: its path, partition, rows and size."""
    for _, entries in reader.manifests:
        for file in (entry.data_file for entry in entries):
            yield {
                "path": file.file_path,
                "content": "data" if file.content == DataFileContent.DATA else "deletes",
                "spec_id": file.spec_id,
                "partition": _partition(reader.snapshot.table, file),
                "rows": file.record_count,
                "size_bytes": file.file_size_in_bytes,
            }


def _partition(table: Table, file: DataFile) -> dict[str, str | None]:
    """Return a file's partition values as text, by partition field."""
    metadata, values = table.raw.metadata, {}
    spec = next(spec for spec in metadata.partition_specs if spec.spec_id == file.spec_id)
    for at, part in enumerate(spec.fields):
        schema = next(s for s in reversed(metadata.schemas) if s.find_column_name(part.source_id))
        kind, value = schema.find_type(part.source_id), file.partition[at]
        try:
            text = part.transform.to_human_string(kind, value)
        except (OverflowError, ValueError):
            # The value is a date beyond Python's calendar.
            text = str(value)
        values[part.name] = None if value is None else text
    return values
