"""Collecting one table's garbage: snapshots that nothing needs, and then files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from odvs.errors import StorageError
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.listing import Listed, delete_files, list_files
from odvs.storage.files.table_files import damaged
from odvs.storage.maintenance import expire
from odvs.storage.maintenance.inventory import Inventory, SnapshotFiles
from odvs.storage.maintenance.retention import Plan
from odvs.storage.metadata import expiry
from odvs.storage.metadata.adoption import is_own_file
from odvs.storage.metadata.sidecars import listed_sidecars
from odvs.storage.metadata.table import Table
from odvs.storage.write.refs import CommitConflictError, retry_on_conflict

OWN_FOLDERS = ("data/", "metadata/")
_METADATA_FILE = re.compile(r"([0-9]+)-.*\.metadata\.json")


@dataclass(frozen=True)
class GcOutcome:
    plan: Plan
    expired: set[int]
    removed: set[int]
    deleted: list[Listed]
    # Those that only waiting snapshots need.
    waiting: list[Listed]
    warning: str | None = None


class GarbageCollector:
    def __init__(
        self,
        catalog: TableCatalog,
        table: Table,
        retention: str | None,
        at_once: bool,
        dry_run: bool,
    ) -> None:
        self._catalog, self._first = catalog, table
        self._retention, self._at_once, self._dry_run = retention, at_once, dry_run
        self._inventory = Inventory()
        # Over all attempts. `_leaving` names the files of the removed snapshots.
        self._expired: set[int] = set()
        self._removed: set[int] = set()
        self._leaving: set[str] = set()
        # Taken before the table is loaded again: what is older then has landed or never will.
        self._old = expiry.now() - expiry.WAIT_SECONDS
        self._listed = [f for f in list_files(table.files) if f.path.startswith(OWN_FOLDERS)]

    def run(self) -> GcOutcome:
        found = retry_on_conflict(self._attempt)
        if not self._dry_run:
            delete_files(self._first.files, found.deleted)
        return found

    def _attempt(self) -> GcOutcome:
        plan = self._plan(self._catalog.load(self._first.name))
        if (kept := self._stock(plan.table, plan.kept)).faults:
            raise StorageError(_incomplete(kept), damaged(next(iter(kept.faults))).remedy)
        expiring = plan.expiring
        if not self._dry_run:
            plan = self._plan(expire.mark(self._catalog, plan))
        self._expired |= expiring
        table, expired = plan.table, self._expired - plan.kept
        if (staying := self._stock(table, plan.kept | plan.waiting)).faults:
            warning = f"{_incomplete(staying)} That ends when its expired commit is due."
            return GcOutcome(plan, expired, self._removed, [], [], warning)
        records = self._remove(plan, staying) if plan.due else table.expiry.kept_records
        sidecars = listed_sidecars(table.raw.metadata)
        needed = _names(staying.files) | _names(set(own_files(table)) - sidecars)
        needed |= _names(table.record_files[number][0] for number in records)
        needed |= _names(entry.path for entry in table.inherited)
        # One that is back from a backup waits for the next repair.
        needed |= _names(table.lost)
        if any(path in table.lost for path, _ in table.record_files.values()):
            # Only that record says which order layers it needs.
            needed |= _names(f.path for f in self._listed if f.path.endswith("-order.parquet"))
        unneeded = [location for location in sidecars if _name(location) not in needed]
        if unneeded and not self._dry_run:
            expire.unlist(self._catalog, table.name, unneeded)
        deleted = [f for f in self._listed if _name(f.path) not in needed and self._may_go(f)]
        waiting = _names(staying.files) - _names(kept.files)
        later = [file for file in self._listed if _name(file.path) in waiting]
        return GcOutcome(plan, expired, self._removed, deleted, later)

    def _may_go(self, file: Listed) -> bool:
        is_leaving = _name(file.path) in self._leaving
        if self._first.is_foreign:
            # A team clears its own orphans, and its folder may hold a table of another catalog.
            return is_leaving and is_own_file(file.path)
        return is_leaving or file.modified < self._old

    def _plan(self, table: Table) -> Plan:
        if table.files.location != self._first.files.location:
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
        return Plan.of(table, self._retention, self._at_once)

    def _stock(self, table: Table, snapshots: Iterable[int]) -> SnapshotFiles:
        stock = self._inventory.take(table, (table.snapshots[number] for number in snapshots))
        # Another run of gc may have deleted the file, and with reason.
        if (
            stock.faults
            and self._catalog.load(table.name).snapshots.keys() != table.snapshots.keys()
        ):
            raise CommitConflictError
        return stock

    def _remove(self, plan: Plan, staying: SnapshotFiles) -> set[int]:
        """Returns the commits whose records stay: they have, or may have, a hash that is needed."""
        table, paths = plan.table, set(map(plan.table.files.relative, staying.files))
        # Whatever of these cannot be read is left to become orphans.
        leaving = self._inventory.take(table, (table.snapshots[number] for number in plan.due))
        records = {
            number
            for number in table.record_files.keys() - plan.kept - plan.waiting
            if (record := self._inventory.record(leaving, number)) is None
            or not paths.isdisjoint(record.files)
        }
        if not self._dry_run:
            expire.remove(self._catalog, plan, records)
        self._removed |= plan.due
        self._leaving |= _names(leaving.files)
        return records


def _incomplete(stock: SnapshotFiles) -> str:
    location, fault = next(iter(stock.faults.items()))
    return (
        f"gc cannot tell which files dataset {stock.table.name} needs, and deletes none. "
        f"It must read the {stock.files[location].kind} {location}, but {fault}."
    )


def own_files(table: Table) -> list[str]:
    metadata = table.raw.metadata
    statistics = [*metadata.statistics, *metadata.partition_statistics]
    earlier = [entry.metadata_file for entry in metadata.metadata_log]
    return [table.metadata_location, *earlier, *(file.statistics_path for file in statistics)]


def _name(location: str) -> str:
    """Files are matched by this alone: engines spell one folder as file:/a, file:///a or /a."""
    return location.rpartition("/")[2]


def _names(locations: Iterable[str]) -> set[str]:
    return set(map(_name, locations))


def _metadata_number(location: str) -> int | None:
    found = _METADATA_FILE.fullmatch(_name(location))
    return int(found[1]) if found else None
