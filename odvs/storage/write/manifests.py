"""Writing a snapshot's manifests and their list."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from uuid import UUID

from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.types import StructType

from odvs.storage.files.table_files import NewFiles
from odvs.storage.pyiceberg_private import DataManifestWriter, DeleteManifestWriter

MAX_MANIFESTS = 8

Manifests = Sequence[tuple[ManifestFile, list[ManifestEntry]]]


class _NullableSpec(PartitionSpec):
    """A partition spec whose values may all be null.

    pyiceberg requires the partition value of a required field, though the struct around that field
    may be null.
    """

    def partition_type(self, schema: Schema) -> StructType:
        fields = super().partition_type(schema).fields
        return StructType(*(own.model_copy(update={"required": False}) for own in fields))


@dataclass
class _ManifestGroup:
    """The added files and existing manifests of one kind (data or deletes) and partition spec."""

    added: list[DataFile] = field(default_factory=list)
    old: list[tuple[ManifestFile, list[ManifestEntry]]] = field(default_factory=list)


@dataclass(frozen=True)
class ManifestWriter:
    """A writer of a new snapshot's manifests, which reuses the parent's that do not change."""

    snapshot_id: int
    # Starts the name of each file written.
    prefix: str
    spec_and_schema: Callable[[int], tuple[PartitionSpec, Schema]]
    new_files: NewFiles
    # The sequence numbers of added files, by location, where they are not the snapshot's own.
    numbers: Mapping[str, int] = field(default_factory=dict)

    def write(
        self,
        parent: Manifests,
        added: Sequence[DataFile],
        removed: set[str],
        parent_id: int | None,
        sequence_number: int,
    ) -> str:
        """Write the manifests that change and the manifest list, and return the list's location."""
        groups: dict[tuple[bool, int], _ManifestGroup] = defaultdict(_ManifestGroup)
        for file in added:
            groups[file.content != DataFileContent.DATA, file.spec_id].added.append(file)
        for manifest, entries in parent:
            if entries:
                deletes = manifest.content == ManifestContent.DELETES
                groups[deletes, manifest.partition_spec_id].old.append((manifest, entries))
        manifests, numbers = [], count()
        for (deletes, spec_id), group in groups.items():
            merge_all = len(group.old) >= MAX_MANIFESTS
            carried: list[ManifestEntry] = []
            for manifest, entries in group.old:
                if merge_all or any(entry.data_file.file_path in removed for entry in entries):
                    carried += entries
                else:
                    manifests.append(manifest)
            for new, old in _split_by_uuid_signs(group.added, carried):
                path = f"{self.prefix}-m{next(numbers)}.avro"
                manifests.append(self._write_manifest(path, deletes, spec_id, new, old, removed))
        path = f"{self.prefix}-list.avro"
        output = self.new_files.files.io.new_output(self.new_files.expect(path))
        with write_manifest_list(
            2, output, self.snapshot_id, parent_id, sequence_number, "deflate"
        ) as writer:
            if manifests:
                writer.add_manifests(manifests)
        self.new_files.adopt(path)
        return output.location

    def _write_manifest(
        self,
        path: str,
        deletes: bool,
        spec_id: int,
        added: list[DataFile],
        carried: list[ManifestEntry],
        removed: set[str],
    ) -> ManifestFile:
        """Write one manifest, with the added files and the entries carried over from others."""
        output = self.new_files.files.io.new_output(self.new_files.expect(path))
        kind = DeleteManifestWriter if deletes else DataManifestWriter
        spec, schema = self.spec_and_schema(spec_id)
        spec = _NullableSpec(*spec.fields, spec_id=spec_id)
        with kind(spec, schema, output, self.snapshot_id, "deflate") as writer:
            for file in added:
                number = self.numbers.get(file.file_path)
                writer.add(ManifestEntry.from_args(sequence_number=number, data_file=file))
            for entry in carried:
                (writer.delete if entry.data_file.file_path in removed else writer.existing)(entry)
        self.new_files.adopt(path)
        return writer.to_manifest_file()


def file_summary(parent: Manifests, added: Sequence[DataFile], removed: set[str]) -> dict[str, str]:
    """Count the added, removed and total files, rows and bytes, for Iceberg's snapshot summary."""
    before = [entry.data_file for _, entries in parent for entry in entries]
    gone = [file for file in before if file.file_path in removed]
    after = [file for file in before if file.file_path not in removed] + list(added)
    summary = {"total-equality-deletes": "0"}
    for data_word, word, files in [
        ("added", "added", added),
        ("deleted", "removed", gone),
        ("total", "total", after),
    ]:
        data = [file for file in files if file.content == DataFileContent.DATA]
        deletes = [file for file in files if file.content != DataFileContent.DATA]
        counts = {
            f"{data_word}-data-files": len(data),
            f"{data_word}-records": sum(file.record_count for file in data),
            f"{word}-delete-files": len(deletes),
            f"{word}-position-deletes": sum(file.record_count for file in deletes),
            f"{word}-files-size": sum(file.file_size_in_bytes for file in files),
        }
        summary |= {name: str(n) for name, n in counts.items() if n or word == "total"}
    return summary


def _split_by_uuid_signs(
    added: list[DataFile], carried: list[ManifestEntry]
) -> Iterable[tuple[list[DataFile], list[ManifestEntry]]]:
    """Split files so that all engines agree on the least and greatest partition of a manifest.

    Java orders a UUID as two signed numbers, and others as bytes. Among equal signs they agree.
    """

    def signs(file: DataFile) -> tuple[tuple[int, int, int], ...]:
        """Return the sign bits of both halves of each UUID in a file's partition."""
        values = (file.partition[at] for at in range(len(file.partition)))
        raw = (value.bytes if isinstance(value, UUID) else value for value in values)
        return tuple(
            (at, value[0] >> 7, value[8] >> 7)
            for at, value in enumerate(raw)
            if isinstance(value, bytes) and len(value) == 16
        )

    parts: dict[object, tuple[list[DataFile], list[ManifestEntry]]] = defaultdict(lambda: ([], []))
    for file in added:
        parts[signs(file)][0].append(file)
    for entry in carried:
        parts[signs(entry.data_file)][1].append(entry)
    return parts.values()
