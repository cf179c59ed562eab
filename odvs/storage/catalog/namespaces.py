"""A namespace of the Iceberg catalog: its tables, its properties, and where new tables go.

A namespace also records its warehouse, which shows when the ODVS home has been moved or copied.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from pyiceberg.exceptions import NamespaceAlreadyExistsError, NoSuchNamespaceError

from odvs.errors import InputError, StorageError
from odvs.io.retry import Backoff, retry
from odvs.names import quoted
from odvs.settings import Settings
from odvs.storage.catalog.config import GLUE, REST, CatalogConfig, as_uri, own_warehouse
from odvs.storage.catalog.service import CatalogService

_SET_UP_BACKOFF = Backoff(attempts=8, first=0.02, cap=0.15)
_TABLES_FOLDER = re.compile(r"(\w+://.+)/[^/]+/metadata/[^/]+")
WAREHOUSE_PROPERTY = "odvs.warehouse"
# The former warehouses, from the start of a repair until every table is repaired.
MOVED_PROPERTY = "odvs.moved-from"
_LOCAL = re.compile(r"(file:(?://)?)?(/.*)", re.S)


@dataclass(frozen=True)
class HomeMove:
    """The present and former places of a moved ODVS home, each given by its warehouse's URI."""

    current: str
    former: tuple[str, ...]

    @classmethod
    def of(cls, warehouse: str, properties: Mapping[str, str]) -> "HomeMove":
        """Read the former warehouses from a namespace's properties."""
        known = [
            *json.loads(properties.get(MOVED_PROPERTY, "[]")),
            properties.get(WAREHOUSE_PROPERTY),
        ]
        return cls(warehouse, tuple(dict.fromkeys(w for w in known if w and w != warehouse)))

    def moved(self, location: str) -> str:
        """Translate a location in a former home to the present one. Any other is unchanged."""
        if not (local := _LOCAL.fullmatch(location)):
            return location
        homes = [home_of(warehouse) + "/" for warehouse in (self.current, *self.former)]
        # One home may lie within another.
        if not (home := max(filter(local[2].startswith, homes), key=len, default=None)):
            return location
        return (local[1] or "") + homes[0] + local[2].removeprefix(home)


class Namespace:
    """One namespace of the Iceberg catalog. It need not exist, and reading it creates nothing."""

    def __init__(
        self, name: str, settings: Settings, config: CatalogConfig, service: CatalogService
    ):
        self.name = name
        self._settings, self._config, self._service = settings, config, service
        self._warehouse = own_warehouse(settings, config)
        self._is_default = name == settings.iceberg_db

    def table_names(self) -> list[str] | None:
        """List the names of the namespace's tables, sorted, or return None if it does not exist."""
        with self._service.errors(), suppress(NoSuchNamespaceError):
            if self._service.is_set_up():
                return sorted(self._service.table_names(self.name))
        return None

    def properties(self) -> dict[str, str]:
        """Read the namespace's properties. One that does not exist has none."""
        return self._properties() or {}

    def set_properties(self, values: dict[str, str], unset: Sequence[str] = ()) -> None:
        """Set and unset properties of the namespace, creating it first if it is missing."""
        self.create()
        update = self._service.iceberg.update_namespace_properties
        self._retry_set_up(lambda: update(self.name, set(unset), values))

    def set_up_catalog(self) -> None:
        """Create the ODVS home and the Iceberg catalog's own tables, if they are missing."""
        self._settings.make_home()
        self._retry_set_up(self._service.set_up)

    def create(self) -> None:
        """Create the namespace, and the Iceberg catalog before it, if they are missing."""

        def create() -> None:
            if self._properties() is None:
                is_own = self._warehouse and self.folder() == self._own_folder
                own = {WAREHOUSE_PROPERTY: self._warehouse} if is_own else {}
                self._service.iceberg.create_namespace(self.name, own)

        self._service.require_versions()
        self.set_up_catalog()
        self._retry_set_up(create)

    def claim_folder(self) -> str | None:
        """Prepare the namespace for a new table, and return the folder to put the table in.

        The namespace is created if need be, and marked as ODVS's if its tables go to ODVS's
        warehouse. Returns None if the Iceberg catalog chooses the location.
        """
        if self._properties() is None:
            # This refuses a catalog that has no place for the table, before anything is changed.
            self.folder()
            self.create()
        self._service.require_versions()
        folder = self.folder()
        unclaimed = folder == self._own_folder and not self.is_own()
        # A namespace that has other people's tables stays theirs.
        if self._warehouse and unclaimed and (self._config.in_home or not self.table_names()):
            self.set_properties({WAREHOUSE_PROPERTY: self._warehouse})
        return folder

    def folder(self) -> str | None:
        """Return the folder for new tables, or None if a REST catalog chooses it.

        That is where the namespace's owners expect them, or else in ODVS's own warehouse.
        """
        properties, config, own = self.properties(), self._config, self._own_folder
        if own and (config.in_home or properties.get(WAREHOUSE_PROPERTY) == self._warehouse):
            return own
        # For the namespace that is set, the bucket that is set is the user's own choice.
        chosen = own if self._is_default and self._settings.s3_bucket else None
        if config.kind == REST:
            return chosen
        if location := properties.get("location"):
            return as_uri(location)
        if config.warehouse:
            # As pyiceberg and Java name it.
            return f"{config.warehouse}/{self.name}{'.db' if config.kind == GLUE else ''}"
        if (
            folder := chosen
            or self._folder_beside_tables()
            or self._folder_beside_namespaces()
            or own
        ):
            return folder
        raise InputError(
            f"The catalog has no place for a new table of the namespace {quoted(self.name)}.",
            f"Give {config.origin} a warehouse, or set ODVS_S3_BUCKET.",
        )

    def is_own(self) -> bool:
        """Tell whether ODVS has claimed the namespace for this store's warehouse."""
        return self.properties().get(WAREHOUSE_PROPERTY, "") == self._warehouse

    def refuse_moved(self, table: str | None = None) -> None:
        """Refuse a namespace of another ODVS warehouse, and a table that is yet to be repaired."""
        if (homes := self._pending_move) and table is not None:
            pointer = self._service.pointers(self.name).get(table, "")
            if homes.moved(pointer) != pointer:
                raise _not_repaired_error(table)

    @cached_property
    def _pending_move(self) -> HomeMove | None:
        """The homes of a move whose repair is unfinished, or None.

        Raises StorageError if the namespace belongs to another warehouse.
        """
        # Other people's namespaces lie in other warehouses. A home's catalog is all its own.
        if self._warehouse is None or not (self._is_default or self._config.in_home):
            return None
        properties = self.properties()
        recorded = properties.get(WAREHOUSE_PROPERTY, self._warehouse)
        # A warehouse with no table yet is not binding, since its setting may have been mistyped.
        if recorded != self._warehouse and self._has_table_in(recorded):
            # Iceberg's paths are absolute: a copied home would write into the original.
            raise StorageError(
                f"This catalog belongs to the warehouse at {recorded}, not {self._warehouse}.",
                self._wrong_warehouse_remedy(recorded),
            )
        return HomeMove.of(self._warehouse, properties) if MOVED_PROPERTY in properties else None

    @property
    def _own_folder(self) -> str | None:
        return self._warehouse and f"{self._warehouse}/{self.name}"

    def _properties(self) -> dict[str, str] | None:
        """Read the namespace's properties, or return None if it does not exist."""
        with self._service.errors(), suppress(NoSuchNamespaceError):
            if self._service.is_set_up():
                return self._service.namespace_properties(self.name)
        return None

    def _pointers(self) -> list[str]:
        """List the URI of each table's current metadata file."""
        if not self.table_names():
            return []
        return [as_uri(pointer) for pointer in self._service.pointers(self.name).values()]

    def _folder_beside_tables(self) -> str | None:
        """Find the folder that holds the most of the namespace's tables."""
        found = filter(None, map(_TABLES_FOLDER.fullmatch, self._pointers()))
        return next((folder for folder, _ in Counter(f[1] for f in found).most_common(1)), None)

    def _folder_beside_namespaces(self) -> str | None:
        """Infer this namespace's folder from where a named catalog's other namespaces lie."""
        with self._service.errors():
            asks = self._settings.catalog_name and self._service.is_set_up()
            names = [name for (name,) in self._service.iceberg.list_namespaces()] if asks else []
        for name in sorted(names):
            other = Namespace(name, self._settings, self._config, self._service)
            if WAREHOUSE_PROPERTY in other.properties():
                continue
            warehouse, _, last = (other._folder_beside_tables() or "").rpartition("/")
            if last in (name, f"{name}.db"):
                return f"{warehouse}/{self.name}{last.removeprefix(name)}"
        return None

    def _has_table_in(self, warehouse: str) -> bool:
        """Tell whether the namespace has a table in this warehouse.

        In a REST catalog or the home's, any table counts.
        """
        if self._config.kind == REST or self._config.in_home:
            return bool(self.table_names())
        return any(pointer.startswith(f"{warehouse}/") for pointer in self._pointers())

    def _retry_set_up(self, step: Callable[[], object]) -> None:
        """Run a step of the set-up, again if another process makes the same thing at once."""

        def is_set_up_race(error: BaseException) -> bool:
            taken = isinstance(error, NamespaceAlreadyExistsError)
            return taken or (isinstance(error, Exception) and self._service.is_set_up_race(error))

        with self._service.errors():
            retry(step, _SET_UP_BACKOFF, is_set_up_race)

    def _wrong_warehouse_remedy(self, recorded: str) -> str:
        """Say which setting or command fixes a namespace that belongs to another warehouse."""
        other = "For a second warehouse, set ODVS_ICEBERG_DB to a new name."
        if recorded.startswith("s3://"):
            return f"Set ODVS_S3_BUCKET to {recorded.removeprefix('s3://')}. {other}"
        if self._settings.s3_bucket:
            return f"Unset ODVS_S3_BUCKET. {other}"
        if not self._config.in_home:
            return (
                "Set ODVS_HOME to the folder that holds that warehouse, or run odvs repair if it "
                f"was moved here. {other}"
            )
        named = "" if self._is_default else f" with ODVS_ICEBERG_DB={self.name}"
        return (
            f"The home was moved or copied. Run odvs repair{named}, which leaves the original "
            "alone."
        )


def home_of(warehouse: str) -> str:
    """Return the path of the ODVS home that holds a local warehouse."""
    return warehouse.removeprefix("file://").removesuffix("/warehouse")


def _not_repaired_error(name: str) -> StorageError:
    """Build the error for a dataset that still has the paths of a moved home."""
    return StorageError(
        f"The home was moved or copied, and dataset {name} still has the old paths.",
        "Run odvs repair.",
    )
