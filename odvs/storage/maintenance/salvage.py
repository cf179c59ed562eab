"""Bringing a table back into service after sidecars, such as its commit metadata, are lost.

Nothing is rewritten. A table property says that a file is lost, and its commits are then read as
another engine's are. A file that comes back from a backup counts again at the next repair.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from pyiceberg.table import update

from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.table_files import DamagedFileError
from odvs.storage.metadata.commit_metadata import FORMAT, CommitMetadata
from odvs.storage.metadata.sidecars import listed_sidecars, listing_updates, unlisting_updates
from odvs.storage.metadata.table import FORMAT_KEY, LOST, Table
from odvs.storage.write.refs import send_updates


@dataclass(frozen=True)
class SalvageResult:
    """A table after a repair, with the paths of the sidecar files written off or found again."""

    table: Table
    lost: list[str]
    found_again: list[str]
    # How many files were newly listed, so that another engine's clean-up spares them.
    protected: int


def salvage(catalog: TableCatalog, table: Table, key: Sequence[str]) -> SalvageResult:
    """Check every sidecar file, write off the lost ones and protect the others, in one commit.

    `key` is the dataset's as the registry has it. It is kept for branches that lost their own.
    """
    whole, gone = _check_sidecars(table)
    before, keyed = table.lost, _metadata_in_force(table, key)
    marks = {
        LOST + path: json.dumps({"key": list(key) if path in keyed else None})
        for path in gone - before.keys()
    }
    stale = listed_sidecars(table.raw.metadata) & set(map(table.files.absolute, gone))
    updates = unlisting_updates(stale)
    if marks:
        # An older release would not know that the files are written off.
        updates.append(update.SetPropertiesUpdate(updates=marks | {FORMAT_KEY: str(FORMAT)}))
    if spent := sorted(before.keys() - gone):
        updates.append(update.RemovePropertiesUpdate(removals=[LOST + path for path in spent]))
    listings = listing_updates(table.files, table.raw.metadata, whole, whole)
    if updates or listings:
        table = send_updates(catalog, table, [*updates, *listings])
    return SalvageResult(
        table, sorted(gone - before.keys()), sorted(before.keys() & whole), len(listings)
    )


def _check_sidecars(table: Table) -> tuple[dict[str, int], set[str]]:
    """Read every sidecar file, and return the sizes of the whole ones and the paths of the rest."""
    whole: dict[str, int] = {}
    gone: set[str] = set()

    def read(path: str, sha256: str) -> bytes | None:
        try:
            content = table.files.read(path, sha256)
        except DamagedFileError:
            gone.add(path)
            return None
        whole[path] = len(content)
        return content

    for number, metadata_file in table.commit_metadata_files.items():
        # Metadata that has outlasted its commit serves only for its hashes.
        if (content := read(*metadata_file)) and number in table.snapshots:
            for file in CommitMetadata.model_validate_json(content).sidecars:
                if file.path not in whole and file.path not in gone:
                    read(file.path, file.sha256)
    return whole, gone


def _metadata_in_force(table: Table, key: Sequence[str]) -> set[str]:
    """Find the commit metadata files whose rules apply to a branch that has the key's columns."""
    heads = (table.snapshots[number] for number in table.branches.values())
    fitting = (h for h in heads if key and set(key) <= {field.name for field in h.schema.fields})
    owners = filter(None, (next(head.config_sources(), None) for head in fitting))
    return {table.commit_metadata_files[owner][0] for owner in owners}
