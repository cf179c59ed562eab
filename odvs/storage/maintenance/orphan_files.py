"""Deleting abandoned table folders and old cache files, and finding tables that share a folder.

Other engines and REST catalogs name the folder after the table, and a rename moves no file. So a
table that takes the name of a renamed or dropped one moves in with it, whichever namespace that one
is in by then. A folder that ODVS named is its table's alone.
"""

import os
import re
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from odvs.errors import OdvsError, StorageError
from odvs.io.files import PARTIAL_FILES
from odvs.settings import Settings
from odvs.storage.catalog.sql import first_commit_marker, markers_older_than
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.file_io import WarehouseIO
from odvs.storage.files.listing import ListedFile, delete_files, list_files, local_files, local_path
from odvs.storage.files.s3_files import in_s3
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata import expiry
from odvs.storage.metadata.adoption import is_own_file
from odvs.storage.metadata.table import Table

TABLE_FOLDER = re.compile(r".+-[0-9a-f]{8}")
_UNUSED_SECONDS = 30 * 24 * 60 * 60


@dataclass
class SweepResult:
    """The files that one part of gc deleted, or would delete in a dry run, and its warnings."""

    # The size of each file, by its location.
    sizes: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class TableFolders:
    """A lookup of the tables that share a folder.

    It remembers where each table lies, so it serves only one command.
    """

    def __init__(self, catalog: TableCatalog) -> None:
        self._catalog = catalog
        self._known: dict[str, str | OdvsError | None] = {}

    def neighbours(self, table: Table, thorough: bool = False) -> list[Table]:
        """Find the other tables in a table's folder, dropped ones too.

        A folder that ODVS named is searched only if `thorough`. Raises StorageError if a table that
        may be there cannot be loaded.
        """
        catalog, folder = self._catalog, _folder(table)
        is_alone = TABLE_FOLDER.fullmatch(folder.rpartition("/")[2])
        if is_alone and not thorough:
            return []
        namespace, found = catalog.namespace_of(table.name), []
        beside = dict.fromkeys(catalog.stored_names(namespace))
        for name, pointer in (beside | self._pointers).items():
            points_in = pointer is not None and f"/{folder}/" in pointer
            if name == table.name or (pointer and not points_in and name not in beside):
                continue
            other = self._folder_of(name)
            # Of a table that cannot be loaded, nobody can tell which files it needs.
            suspect = points_in if pointer else name in beside and not is_alone
            if isinstance(other, OdvsError) and suspect:
                raise StorageError(
                    f"Dataset {table.name} may share its folder with {name}. {other.cause}",
                    other.remedy,
                )
            if other == folder:
                found.append(catalog.find_stored(name))
        return list(filter(None, found))

    @cached_property
    def _pointers(self) -> dict[str, str | None]:
        """Every table that the login may list, with its metadata file where that is told."""
        catalog = self._catalog
        found: dict[str, str | None] = {}
        for namespace in catalog.namespaces():
            with suppress(StorageError):
                # A catalog that tells the metadata files has listed the tables with them.
                own = catalog.service.pointers(namespace) or dict.fromkeys(
                    catalog.namespace(namespace).table_names() or ()
                )
                found |= {catalog.name_of(namespace, name): at for name, at in own.items()}
        return found

    def _folder_of(self, name: str) -> str | OdvsError | None:
        """Return a table's folder, or the error of loading it, or None if it does not exist."""
        if name not in self._known:
            tables, failures = self._catalog.load_each([name])
            self._known[name] = _folder(tables[0]) if tables else failures.get(name)
        return self._known[name]


def sweep_folders(catalog: TableCatalog, dry_run: bool) -> SweepResult:
    """Delete the folders of tables whose first commit never landed, in ODVS's own warehouse."""
    swept, old, namespace = SweepResult(), expiry.now() - expiry.WAIT_SECONDS, catalog.namespace()
    if catalog.warehouse is None or not (namespace.is_own() or catalog.config.in_home):
        return swept
    root = TableFiles(
        WarehouseIO(catalog.config.properties), f"{catalog.warehouse}/{namespace.name}"
    )
    folders: dict[str, list[ListedFile]] = defaultdict(list)
    for file in list_files(root):
        folder, slash, _ = file.path.partition("/")
        if slash and TABLE_FOLDER.fullmatch(folder):
            folders[folder].append(file)
    tables, unloadable = catalog.load_each(catalog.stored_names())
    pointers = catalog.service.pointers(namespace.name) if unloadable else {}
    locations = [*(table.files.location for table in tables), *pointers.values()]
    taken = {part for location in locations for part in location.split("/")}
    unborn = markers_older_than(catalog.properties(), old)
    spent = set(unborn)
    for folder, files in folders.items():
        notes = {first_commit_marker(file.path) for file in files if ".metadata.json" in file.path}
        if folder in taken:
            continue
        if any(file.modified >= old for file in files):
            spent -= notes
            continue
        if not notes <= unborn:
            swept.warnings.append(
                f"{root.absolute(folder)} holds a table that this catalog does not have. gc "
                "leaves it; delete it yourself if no other catalog has it."
            )
            continue
        # Where the Iceberg catalog has no note of a first commit, only the files' names show whose
        # folder it is. It may be that of a table which cannot be loaded.
        if not notes and (unloadable or not any(is_own_file(file.path) for file in files)):
            continue
        swept.sizes |= {root.absolute(file.path): file.size for file in files}
        if not dry_run:
            delete_files(root, files)
            if not in_s3(root.location):
                remove_if_empty(local_path(root.absolute(folder)))
    if spent and not dry_run:
        catalog.set_properties({}, sorted(spent))
    return swept


def sweep_cache(settings: Settings, dry_run: bool) -> SweepResult:
    """Delete the cache's work files after a day without use, and its entries after 30 days."""
    cache, swept, now = settings.home / "cache", SweepResult(), expiry.now()
    work = [*cache.glob("scratch/*"), *cache.glob("staging/*"), *cache.glob("tmp*")]
    entries = [*cache.glob("downloads/*"), *cache.glob("fingerprints/*")]
    entries += [*cache.glob("profiles/*"), *cache.glob("remotes/*")]
    limits = dict.fromkeys(entries, _UNUSED_SECONDS)
    unfinished = [path for path in entries if path.match(PARTIAL_FILES) or path.suffix == ".new"]
    limits |= dict.fromkeys(work + unfinished, expiry.WAIT_SECONDS)
    for path, limit in limits.items():
        # Its owner, or another run of gc, may remove it at any moment.
        with suppress(FileNotFoundError):
            if path.is_symlink():
                continue
            own, is_folder = path.stat(), path.is_dir()
            files = list(local_files(path)) if is_folder else [ListedFile("", own.st_size, 0)]
            # A download's last use is noted on its .json file.
            notes = [n.stat().st_mtime for n in [path.with_suffix(".json")] if n.is_file()]
            if now - max([own.st_mtime, *notes, *(file.modified for file in files)]) > limit:
                swept.sizes |= {str(path / file.path): file.size for file in files}
                if not dry_run:
                    (shutil.rmtree if is_folder else Path.unlink)(path)
    return swept


def remove_if_empty(root: Path) -> None:
    """Remove every empty folder under `root`, and `root` itself if it is then empty."""
    for folder, _, _ in os.walk(root, topdown=False):
        with suppress(OSError):
            Path(folder).rmdir()


def _folder(table: Table) -> str:
    """Return a table's folder without its scheme, so that folders can be compared.

    Engines spell one folder as file:/a, file:///a or /a, and as s3:// or s3a://.
    """
    return table.files.location.split(":", 1)[-1].strip("/")
