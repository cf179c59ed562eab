"""Listing ODVS's own files in Iceberg's metadata, so that no clean-up deletes them.

Commit metadata files, order layers and files of tombstones are the "sidecars". Every engine's
orphan clean-up spares the table's statistics files, so each sidecar is listed as one, with no
blobs. Its snapshot id is one that no snapshot has: an engine then never opens it, and neither its
ANALYZE nor its snapshot expiry drops the entry.
"""

import hashlib
from collections.abc import Iterable, Mapping

from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.statistics import StatisticsFile

from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.table import Table


def listed_sidecars(metadata: TableMetadata) -> set[str]:
    """Return the locations of ODVS's own files among a table's statistics files."""
    files = metadata.statistics
    return {f.statistics_path for f in files if f.snapshot_id == _entry_id(f.statistics_path)}


def sidecar_updates(
    table: Table | None, files: TableFiles, new: Iterable[str], sizes: Mapping[str, int]
) -> list[update.TableUpdate]:
    """Build the updates that protect a commit's `new` sidecar files from orphan clean-ups.

    They also list those that an older release left unlisted. Raises StorageError if one of the
    table's is missing.
    """
    if table is None:
        return listing_updates(files, None, new, sizes)
    wanted, done = list(new), _listed_paths(files, table.raw.metadata)
    # Commit metadata is listed together with its layers, so a listed one need not be read.
    for number, (path, _) in table.commit_metadata_files.items():
        if path not in done and table.find_commit_metadata(number):
            layers = table.snapshots[number].layers if number in table.snapshots else ()
            wanted += [path, *(layer.path for layer in layers)]
    table.refuse_unrepaired()
    return listing_updates(files, table.raw.metadata, wanted, sizes)


def listing_updates(
    files: TableFiles,
    metadata: TableMetadata | None,
    paths: Iterable[str],
    sizes: Mapping[str, int],
) -> list[update.TableUpdate]:
    """Build the updates that list sidecar files as statistics files, unless they are already.

    `sizes` has the file sizes that the caller knows, and the others are looked up.
    """
    done = _listed_paths(files, metadata) if metadata else set()
    fresh = (path for path in dict.fromkeys(paths) if path not in done)
    entries = (entry_for(files.absolute(p), sizes.get(p) or files.size(p)) for p in fresh)
    return [update.SetStatisticsUpdate(statistics=entry) for entry in entries]


def unlisting_updates(locations: Iterable[str]) -> list[update.TableUpdate]:
    """Build the updates that take sidecar files off the table's list of statistics files."""
    ids = sorted(map(_entry_id, locations))
    return [update.RemoveStatisticsUpdate.model_validate({"snapshot-id": n}) for n in ids]


def entry_for(location: str, size: int) -> StatisticsFile:
    """Build the statistics entry, with no blobs, under which a sidecar file is listed."""
    fields = {
        "snapshot-id": _entry_id(location),
        "statistics-path": location,
        "file-size-in-bytes": size,
        "file-footer-size-in-bytes": 0,
        "blob-metadata": [],
    }
    return StatisticsFile.model_validate(fields)


def _listed_paths(files: TableFiles, metadata: TableMetadata) -> set[str]:
    return {files.relative(file.statistics_path) for file in metadata.statistics}


def _entry_id(location: str) -> int:
    """Derive a negative id from the file's name, so that two writers list it as one entry."""
    digest = hashlib.sha256(location.rpartition("/")[2].encode()).digest()
    # Iceberg takes -1 for "no snapshot".
    return -2 - (int.from_bytes(digest[:8]) >> 2)
