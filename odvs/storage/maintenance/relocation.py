"""Repairing a home that was moved or copied: one table at a time, each all or nothing.

Whatever holds a path is written again under a new name, and counts once the catalog points to the
new metadata file. Everything is read from the new place, and checked against its recorded hash.
"""

import json
import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from pyiceberg import table as iceberg
from pyiceberg.exceptions import ValidationError
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV1,
    read_manifest_list,
    write_manifest_list,
)
from pyiceberg.serializers import FromInputFile, ToOutputFile
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Summary
from pyiceberg.table.statistics import StatisticsFile

from odvs.errors import InputError, StorageError
from odvs.names import counted
from odvs.progress import progress_bar
from odvs.settings import Settings
from odvs.storage.catalog.namespaces import MOVED_PROPERTY, WAREHOUSE_PROPERTY, HomeMove, home_of
from odvs.storage.catalog.sql import SqlService
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.file_io import WarehouseIO
from odvs.storage.files.table_files import NewFiles, damaged_file_error
from odvs.storage.metadata.commit_metadata import CommitMetadata
from odvs.storage.metadata.expiry import KEPT_RECORD
from odvs.storage.metadata.sidecars import entry_for
from odvs.storage.metadata.table import RECORD_HASH_KEY, RECORD_KEY, Snapshot, Table
from odvs.storage.pyiceberg_private import DataManifestWriter, DeleteManifestWriter
from odvs.storage.replication.bundle import marked
from odvs.storage.replication.field_ids import LayoutIds
from odvs.storage.replication.listings import SnapshotListings
from odvs.storage.replication.rewrite import with_paths

Result = TypeVar("Result")
# Fields are set by these positions, because pyiceberg's records have no setters.
_FILE_PATH, _FILE_SIZE, _LOWER, _UPPER, _SPLITS = 1, 5, 10, 11, 13
_MANIFEST_PATH, _MANIFEST_LENGTH = 0, 1


@dataclass
class HomeRepair:
    """The report of repairing a moved home: where it was, and which tables were rewritten."""

    former_home: str | None = None
    tables: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def repair_home(catalog: TableCatalog, settings: Settings, progress: bool) -> HomeRepair:
    """Rewrite the paths in each table of a home that was moved or copied.

    Only a warehouse in a folder, with a SQL Iceberg catalog, is rewritten. A table that fails does
    not stop the others, and a StorageError names it at the end.
    """
    service, namespace, repairs = catalog.service, settings.iceberg_db, HomeRepair()
    if not catalog.exists():
        return repairs
    if not isinstance(service, SqlService) or not (catalog.warehouse or "").startswith("file://"):
        catalog.names()
        return repairs
    with service.errors():
        if not (service.is_set_up() and service.iceberg.namespace_exists(namespace)):
            return repairs
        properties = service.iceberg.load_namespace_properties(namespace)
        homes = HomeMove.of(catalog.warehouse or "", properties)
        pointers = service.pointers(namespace)
        if not (homes.former and pointers):
            return repairs
        if not all(former.startswith("file://") for former in homes.former):
            catalog.names()
        _refuse_to_harm_the_original(service, homes)
        # From here on each table is refused until it is repaired, wherever the home is put next.
        began = {WAREHOUSE_PROPERTY: homes.current, MOVED_PROPERTY: json.dumps(homes.former)}
        service.iceberg.update_namespace_properties(namespace, None, began)
    repairs.former_home, failures = home_of(homes.former[-1]), []
    with progress_bar("Repairing", len(pointers), progress) as advance:
        for name, pointer in pointers.items():
            try:
                if homes.moved(pointer) != pointer:
                    _repair_table(service, (namespace, name), pointer, homes, repairs)
                elif not pointer.removeprefix("file://").startswith(f"{settings.home}/"):
                    repairs.warnings.append(
                        f"Dataset {name} lies outside the home, and stays there."
                    )
            except StorageError as error:
                failures.append(f"Dataset {name} is not repaired. {error.cause}")
            advance(1)
    if failures:
        raise StorageError(
            "\n".join(failures),
            "Copy that file from the original home or a backup, and run odvs repair again. Any "
            "other dataset works now.",
        )
    with service.errors():
        service.iceberg.update_namespace_properties(namespace, {MOVED_PROPERTY})
    return repairs


def _refuse_to_harm_the_original(service: SqlService, homes: HomeMove) -> None:
    """Refuse a home that has no warehouse, or shares its storage with an original that exists."""
    home, database = Path(home_of(homes.current)), service.database.path
    if not (home / "warehouse").is_dir():
        raise InputError(
            f"The home {home} has no warehouse, so there is nothing to repair.",
            "Set ODVS_HOME to the folder that was moved or copied.",
        )
    for original in (Path(home_of(former)) for former in homes.former):
        if not (original / "warehouse").is_dir() or original.samefile(home):
            continue
        if database is None or not database.resolve().is_relative_to(home):
            raise InputError(
                f"The home at {original} still exists, and uses this catalog too.",
                "Remove the original first. For a second copy, use odvs push and odvs pull.",
            )
        theirs = original / database.resolve().relative_to(home)
        shared = (original / "warehouse").samefile(home / "warehouse")
        if theirs.exists() and (shared or theirs.samefile(database)):
            raise InputError(
                f"This home shares its warehouse or catalog with {original}, through a link.",
                "Copy the files themselves, as cp -RL does, and run odvs repair in that copy.",
            )


def _repair_table(
    service: SqlService,
    identifier: tuple[str, str],
    pointer: str,
    homes: HomeMove,
    repairs: HomeRepair,
) -> None:
    """Rewrite one table for its new location, switch to the result, and delete the old files."""
    io, here, name = WarehouseIO(service.properties), homes.moved(pointer), identifier[1]
    try:
        old = FromInputFile.table_metadata(io.new_input(here))
    except (ValidationError, ValueError, FileNotFoundError) as error:
        raise damaged_file_error(here, str(error).splitlines()[0]) from error
    metadata = _without_old_paths(old, homes)
    table = Table(name, iceberg.Table(identifier, metadata, here, io, service.iceberg))
    relocation = Relocation(table, old.location)
    number = PurePosixPath(here).name.partition("-")[0]
    path = (
        f"metadata/{int(number) + 1 if number.isdecimal() else 0:05}-{uuid.uuid4()}.metadata.json"
    )
    try:
        metadata = relocation.metadata()
        ToOutputFile.table_metadata(metadata, io.new_output(relocation.new_files.expect(path)))
    except BaseException:
        relocation.new_files.discard()
        raise
    if not service.swap_pointer(identifier, pointer, table.files.absolute(path)):
        # Another repair was faster.
        relocation.new_files.discard()
        return
    earlier = [here, *(homes.moved(entry.metadata_file) for entry in old.metadata_log)]
    superseded = [
        *earlier,
        *(table.files.absolute(p) for p in relocation.replaced if "//" not in p),
    ]
    table.files.remove(at for at in superseded if table.files.relative(at) != at)
    repairs.tables.append(name)
    if outside := relocation.outside:
        repairs.warnings.append(
            f"Dataset {name} still needs {counted(len(outside), 'file')} that another engine added "
            f"from outside its folder, such as {min(outside)}."
        )


def _without_old_paths(old: TableMetadata, homes: HomeMove) -> TableMetadata:
    """Return table metadata with its paths moved to the new home, except those in snapshots."""
    statistics = {
        kind: [
            file.model_copy(update={"statistics_path": homes.moved(file.statistics_path)})
            for file in getattr(old, kind)
        ]
        for kind in ("statistics", "partition_statistics")
    }
    properties = {
        key: homes.moved(text) if key.startswith("write.") else text
        for key, text in old.properties.items()
    }
    moved = {"location": homes.moved(old.location), "properties": properties, "metadata_log": []}
    return old.model_copy(update=moved | statistics)


class Relocation:
    """The rewriting of one moved table's manifests, delete files and commit metadata.

    `table` has its new location, and everything else as it was at `old_location`.
    """

    def __init__(self, table: Table, old_location: str) -> None:
        self._table, self._files, self._old = table, table.files, old_location + "/"
        self._listings, self._layout_ids = SnapshotListings(table.files, table), LayoutIds(table)
        self._version = table.raw.metadata.format_version
        self.new_files = NewFiles(table.files)
        # The new path of each file that is written again, by its old one.
        self.replaced: dict[str, str] = {}
        # Data files that lie outside the table, and so stay where they are.
        self.outside: set[str] = set()
        self._manifests: dict[str, ManifestFile] = {}
        self._deletes: dict[str, dict[int, Any]] = {}

    def metadata(self) -> TableMetadata:
        """Write every file that holds a path again, and return the table metadata naming them."""
        table, snapshots = self._table, []
        lists = {
            number: self._rewrite_manifest_list(snapshot)
            for number, snapshot in table.snapshots.items()
        }
        found = {
            number: table.find_commit_metadata(number) for number in table.commit_metadata_files
        }
        rewritten = {
            number: self._rewrite_commit_metadata(number, old)
            for number, old in found.items()
            if old
        }
        for number, snapshot in table.snapshots.items():
            changes: dict[str, Any] = {"manifest_list": lists[number]}
            if (summary := snapshot.raw.summary) is not None and number in rewritten:
                digest, path = rewritten[number]
                fields = snapshot.raw_summary | {RECORD_KEY: path, RECORD_HASH_KEY: digest}
                changes["summary"] = Summary(summary.operation, **fields)
            snapshots.append(snapshot.raw.model_copy(update=changes))
        properties = dict(table.raw.properties)
        for number in table.expiry.kept_records.keys() & rewritten.keys():
            properties[f"{KEPT_RECORD}{number}"] = ",".join(rewritten[number])
        for entry in (entry for entry in table.inherited if entry.snapshot_id in rewritten):
            digest, path = rewritten[entry.snapshot_id]
            properties[entry.name] = entry._replace(sha256=digest, path=path).value
        statistics = list(map(self._statistics_entry, table.raw.metadata.statistics))
        moved = {"snapshots": snapshots, "properties": properties, "statistics": statistics}
        return table.raw.metadata.model_copy(update=moved)

    def _statistics_entry(self, old: StatisticsFile) -> StatisticsFile:
        """Return a statistics entry, under the file's new name if that was written again."""
        new = self.replaced.get(self._files.relative(old.statistics_path))
        return entry_for(self._files.absolute(new), self.new_files.sizes[new]) if new else old

    def _rewrite_commit_metadata(self, number: int, old: CommitMetadata) -> tuple[str, str]:
        """Write a commit's metadata with the new files' hashes, and return its hash and path."""
        files = {path: digest for path, digest in old.files.items() if path not in self.replaced}
        for path in self.replaced.keys() & old.files.keys():
            files[self.replaced[path]] = self.new_files.hashes[self.replaced[path]]
        commit_metadata = old.model_copy(update={"files": dict(sorted(files.items()))})
        path = f"metadata/snap-{number}-{secrets.token_hex(4)}-odvs.json"
        self.replaced[self._table.commit_metadata_files[number][0]] = path
        return self.new_files.write(path, commit_metadata.model_dump_json().encode()), path

    def _rewrite_manifest_list(self, snapshot: Snapshot) -> str:
        """Write a snapshot's manifests and manifest list again, and return the list's location."""
        raw, io, location = snapshot.raw, self._files.io, self._moved(snapshot.raw.manifest_list)
        old = self._read(
            location, raw.snapshot_id, lambda: list(read_manifest_list(io.new_input(location)))
        )
        manifests = [self._rewrite_manifest(manifest, snapshot) for manifest in old]
        path = self._new_path(location, "metadata")
        output = io.new_output(self.new_files.expect(path))
        ids = (raw.snapshot_id, raw.parent_snapshot_id, raw.sequence_number)
        with write_manifest_list(self._version, output, *ids, "deflate") as writer:
            if manifests:
                writer.add_manifests(manifests)
        self.new_files.adopt(path)
        return output.location

    def _rewrite_manifest(self, old: ManifestFile, snapshot: Snapshot) -> ManifestFile:
        """Write a manifest again with the new paths, once, and return its entry for a list."""
        if (known := self._manifests.get(old.manifest_path)) is not None:
            return known
        new, io = ManifestFile(*(old[at] for at in range(len(old)))), self._files.io
        new[_MANIFEST_PATH] = location = self._moved(old.manifest_path)
        entries = self._read(
            location, old.added_snapshot_id, lambda: new.fetch_manifest_entry(io, False)
        )
        for entry in entries:
            self._relocate(entry)
        path, spec = (
            self._new_path(location, "metadata"),
            self._layout_ids.specs[old.partition_spec_id],
        )
        output = io.new_output(self.new_files.expect(path))
        kind = (
            DeleteManifestWriter if old.content == ManifestContent.DELETES else DataManifestWriter
        )
        schema = self._layout_ids.schema_for(spec, snapshot.schema)
        with (ManifestWriterV1 if self._version == 1 else kind)(
            spec, schema, output, old.added_snapshot_id or snapshot.id, "deflate"
        ) as writer:
            for entry in entries:
                writer.add_entry(entry)
        self.new_files.adopt(path)
        new[_MANIFEST_PATH], new[_MANIFEST_LENGTH] = output.location, len(output)
        return self._manifests.setdefault(old.manifest_path, new)

    def _relocate(self, entry: ManifestEntry) -> None:
        """Change a manifest entry in place to its file's new path, rewriting a delete file."""
        file: DataFile = entry.data_file
        file[_FILE_PATH] = location = self._moved(file.file_path)
        # The file of an entry that says it was removed may be long gone.
        is_live = entry.status != ManifestEntryStatus.DELETED
        if is_live and file.content == DataFileContent.POSITION_DELETES:
            if location not in self._deletes:
                self._deletes[location] = self._rewrite_delete_file(location, entry.snapshot_id)
        elif is_live and self._files.relative(location) == location:
            self.outside.add(location)
        for at, value in self._deletes.get(location, {}).items():
            file[at] = value

    def _rewrite_delete_file(self, location: str, writer: int | None) -> dict[int, Any]:
        """Write a delete file again with the new paths, and return its entry's changed fields."""

        def rewrite() -> tuple[bytes, dict[str, dict[int, bytes]]]:
            with self._files.open(location) as stream:
                return with_paths(stream.read(), self._moved, "zstd")

        content, bounds = self._read(location, writer, rewrite)
        self.new_files.write(path := self._new_path(location, "data"), content)
        ends = {_LOWER: bounds["lower_bounds"], _UPPER: bounds["upper_bounds"], _SPLITS: None}
        return {_FILE_PATH: self._files.absolute(path), _FILE_SIZE: len(content), **ends}

    def _read(self, location: str, writer: int | None, parse: Callable[[], Result]) -> Result:
        """Check a file against its recorded hash and call `parse`, reporting failure as damage."""
        if (digest := self._listings.recorded_hash(location, writer)) is not None:
            self._files.read(self._files.relative(location), digest)
        try:
            return parse()
        except StorageError:
            raise
        except Exception as error:  # The Avro reader has no error class of its own.
            raise damaged_file_error(location, error) from error

    def _new_path(self, location: str, folder: str) -> str:
        """Choose and remember the new path of a file that is written again."""
        old = self._files.relative(location)
        inside = f"{folder}/{PurePosixPath(old).name}" if old == location else old
        return self.replaced.setdefault(old, marked(inside, secrets.token_hex(8)))

    def _moved(self, location: str) -> str:
        """Return a location as it is after the move. One outside the table stays as it is."""
        if location.startswith(self._old):
            return self._files.absolute(location.removeprefix(self._old))
        return location
