"""What Iceberg's metadata says about a table, as plain values."""

from collections.abc import Iterator
from typing import Any

from pyiceberg.manifest import DataFile, DataFileContent, ManifestContent

from odvs.storage.metadata.partitioning import describe_spec
from odvs.storage.metadata.table import Table
from odvs.storage.read.snapshot_reader import SnapshotReader


def layouts(table: Table) -> list[dict[str, Any]]:
    """Every partitioning that it has had, under the newest names of the columns."""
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


def manifests(contents: SnapshotReader) -> Iterator[dict[str, Any]]:
    for manifest, entries in contents.manifests:
        yield {
            "path": manifest.manifest_path,
            "content": "data" if manifest.content == ManifestContent.DATA else "deletes",
            "spec_id": manifest.partition_spec_id,
            "added_snapshot_id": manifest.added_snapshot_id,
            "files": len(entries),
            "size_bytes": manifest.manifest_length,
        }


def files(contents: SnapshotReader) -> Iterator[dict[str, Any]]:
    for _, entries in contents.manifests:
        for file in (entry.data_file for entry in entries):
            yield {
                "path": file.file_path,
                "content": "data" if file.content == DataFileContent.DATA else "deletes",
                "spec_id": file.spec_id,
                "partition": _partition(contents.snapshot.table, file),
                "rows": file.record_count,
                "size_bytes": file.file_size_in_bytes,
            }


def _partition(table: Table, file: DataFile) -> dict[str, str | None]:
    metadata, values = table.raw.metadata, {}
    spec = next(spec for spec in metadata.partition_specs if spec.spec_id == file.spec_id)
    for at, part in enumerate(spec.fields):
        schema = next(s for s in reversed(metadata.schemas) if s.find_column_name(part.source_id))
        kind, value = schema.find_type(part.source_id), file.partition[at]
        try:
            text = part.transform.to_human_string(kind, value)
        except (OverflowError, ValueError):
            # A date beyond Python's calendar.
            text = str(value)
        values[part.name] = None if value is None else text
    return values
