"""Collecting one table's garbage: snapshots that nothing needs, and then files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from odvs.errors import StorageError
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.listing import ListedFile, delete_files, list_files
from odvs.storage.files.table_files import damaged_file_error
from odvs.storage.maintenance import expire
from odvs.storage.maintenance.inventory import Inventory, SnapshotFiles
from odvs.storage.maintenance.retention import RetentionPlan
from odvs.storage.metadata import expiry
from odvs.storage.metadata.adoption import is_own_file
from odvs.storage.metadata.commit_metadata import TOMBSTONES_SUFFIX
from odvs.storage.metadata.sidecars import listed_sidecars
from odvs.storage.metadata.table import Table
from odvs.storage.write.refs import CommitConflictError, retry_on_conflict

OWN_FOLDERS = ("data/", "metadata/")
_METADATA_FILE = re.compile(r"([0-9]+)-.*\.metadata\.json")


@dataclass(frozen=True)
class GcOutcome:
    """The snapshots that gc expired and removed in one table, and the files that it deleted."""

    plan: RetentionPlan
    expired: set[int]
    removed: set[int]
    deleted: list[ListedFile]
    # The files that only waiting snapshots need.
    waiting: list[ListedFile]
    warning: str | None = None


class GarbageCollector:
    """One run of gc on one table.

    `retention` replaces the table's own, and `at_once` removes snapshots without the day's wait.
    """

    def __init__(
        self,
        catalog: TableCatalog,
        table: Table,
        retention: str | None,
        at_once: bool,
        dry_run: bool,
    ) -> None:
        self._catalog, self._table_at_start = catalog, table
        self._retention, self._at_once, self._dry_run = retention, at_once, dry_run
        self._inventory = Inventory()
        # These three grow over all attempts. `_leaving` names the files of the removed snapshots.
        self._expired: set[int] = set()
        self._removed: set[int] = set()
        self._leaving: set[str] = set()
        # The time is taken before the table is loaded again, so a file that is older than this has
        # landed by then or never will.
        self._orphan_cutoff = expiry.now() - expiry.WAIT_SECONDS
        self._listed = [f for f in list_files(table.files) if f.path.startswith(OWN_FOLDERS)]

    def run(self) -> GcOutcome:
        """Expire and remove the unneeded snapshots, then delete the files that nothing needs.

        A dry run only reports them.
        """
        found = retry_on_conflict(self._attempt)
        if not self._dry_run:
            delete_files(self._table_at_start.files, found.deleted)
        return found

    def _attempt(self) -> GcOutcome:
        """Make gc's commits on the table as it is now, and list the files that may then go."""
        plan = self._plan(self._catalog.load(self._table_at_start.name))
        if (kept := self._files_of(plan.table, plan.kept)).faults:
            raise StorageError(
                _unreadable_message(kept), damaged_file_error(next(iter(kept.faults))).remedy
            )
        expiring = plan.expiring
        if not self._dry_run:
            plan = self._plan(expire.mark(self._catalog, plan))
        self._expired |= expiring
        table, expired = plan.table, self._expired - plan.kept
        if (staying := self._files_of(table, plan.kept | plan.waiting)).faults:
            warning = f"{_unreadable_message(staying)} That ends when its expired commit is due."
            return GcOutcome(plan, expired, self._removed, [], [], warning)
        keep_metadata_of = self._remove(plan, staying) if plan.due else table.expiry.kept_records
        sidecars = listed_sidecars(table.raw.metadata)
        needed = _file_names(staying.files) | _file_names(
            set(iceberg_metadata_files(table)) - sidecars
        )
        needed |= _file_names(table.commit_metadata_files[number][0] for number in keep_metadata_of)
        needed |= _file_names(entry.path for entry in table.inherited)
        # A lost file that is back from a backup must wait for the next repair.
        needed |= _file_names(table.lost)
        if any(path in table.lost for path, _ in table.commit_metadata_files.values()):
            # Only the lost commit metadata could say which order layers and tombstones it needs.
            suffixes = ("-order.parquet", TOMBSTONES_SUFFIX)
            needed |= _file_names(f.path for f in self._listed if f.path.endswith(suffixes))
        unneeded = [location for location in sidecars if _file_name(location) not in needed]
        if unneeded and not self._dry_run:
            expire.unlist(self._catalog, table.name, unneeded)
        deleted = [
            f for f in self._listed if _file_name(f.path) not in needed and self._may_delete(f)
        ]
        waiting = _file_names(staying.files) - _file_names(kept.files)
        later = [file for file in self._listed if _file_name(file.path) in waiting]
        return GcOutcome(plan, expired, self._removed, deleted, later)

    def _may_delete(self, file: ListedFile) -> bool:
        """Tell whether an unneeded file may go: it is a removed snapshot's, or an old orphan."""
        is_leaving = _file_name(file.path) in self._leaving
        if self._table_at_start.is_foreign:
            # Another engine's users clear their own orphans, and the folder may hold a table of
            # another Iceberg catalog.
            return is_leaving and is_own_file(file.path)
        return is_leaving or file.modified < self._orphan_cutoff

    def _plan(self, table: Table) -> RetentionPlan:
        """Decide which snapshots stay, after checking that the table still matches its folder."""
        if table.files.location != self._table_at_start.files.location:
            raise StorageError(f"Dataset {table.name} was replaced meanwhile.", "Run gc again.")
        current = _metadata_number(table.metadata_location)
        numbers = (_metadata_number(file.path) or 0 for file in self._listed)
        # A commit that is killed or under way is only one ahead.
        if current is not None and max(numbers, default=0) > current + 1:
            raise StorageError(
                f"The folder of dataset {table.name} has newer metadata than the catalog knows of, "
                "so gc deletes nothing.",
                "The catalog may be an old backup, or a copy of it is in use. Use the newest one.",
            )
        return RetentionPlan.of(table, self._retention, self._at_once)

    def _files_of(self, table: Table, snapshots: Iterable[int]) -> SnapshotFiles:
        """List the files that these snapshots need.

        Raises CommitConflictError if one is faulty and the table's snapshots have changed
        meanwhile.
        """
        found = self._inventory.take(table, (table.snapshots[number] for number in snapshots))
        # Another run of gc may have deleted the file, and with reason.
        if (
            found.faults
            and self._catalog.load(table.name).snapshots.keys() != table.snapshots.keys()
        ):
            raise CommitConflictError
        return found

    def _remove(self, plan: RetentionPlan, staying: SnapshotFiles) -> set[int]:
        """Remove the due snapshots, and return the commits whose metadata files must stay.

        Those files have, or may have, the hash of a file that is still needed.
        """
        table, paths = plan.table, set(map(plan.table.files.relative, staying.files))
        # Whatever of these cannot be read is left to become orphans.
        leaving = self._inventory.take(table, (table.snapshots[number] for number in plan.due))
        keep_metadata_of = {
            number
            for number in table.commit_metadata_files.keys() - plan.kept - plan.waiting
            if (metadata := self._inventory.commit_metadata(leaving, number)) is None
            or not paths.isdisjoint(metadata.files)
        }
        if not self._dry_run:
            expire.remove(self._catalog, plan, keep_metadata_of)
        self._removed |= plan.due
        self._leaving |= _file_names(leaving.files)
        return keep_metadata_of


def iceberg_metadata_files(table: Table) -> list[str]:
    """List the locations of a table's current and earlier metadata.json and statistics files."""
    metadata = table.raw.metadata
    statistics = [*metadata.statistics, *metadata.partition_statistics]
    earlier = [entry.metadata_file for entry in metadata.metadata_log]
    return [table.metadata_location, *earlier, *(file.statistics_path for file in statistics)]


def _unreadable_message(found: SnapshotFiles) -> str:
    """Write the message that gc deletes nothing, because it cannot read a metadata file."""
    location, fault = next(iter(found.faults.items()))
    return (
        f"gc cannot tell which files dataset {found.table.name} needs, and deletes none. "
        f"It must read the {found.files[location].kind} {location}, but {fault}."
    )


def _file_name(location: str) -> str:
    """Return the last part of a location, by which files are matched.

    Whole locations would differ, since engines spell one folder as file:/a, file:///a or /a.
    """
    return location.rpartition("/")[2]


def _file_names(locations: Iterable[str]) -> set[str]:
    return set(map(_file_name, locations))


def _metadata_number(location: str) -> int | None:
    """Return the number that starts the name of an Iceberg metadata file, if it has one."""
    found = _METADATA_FILE.fullmatch(_file_name(location))
    return int(found[1]) if found else None
