"""The Iceberg catalog, and which of its tables a name means.

Within ODVS a table goes by its stored name. That is the catalog's name for it, after its
namespace and a dot unless that is the store's own.
"""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from pyiceberg.catalog import Catalog as IcebergCatalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

from odvs.errors import InputError, NotFoundError, OdvsError, StorageError, storage_errors
from odvs.names import (
    listed,
    namesake_error,
    original_name,
    quoted,
    refers_to,
    same_name,
    suggestion,
    table_name,
)
from odvs.settings import Settings
from odvs.storage.catalog.config import GLUE, REST, CatalogConfig, catalog_config, own_warehouse
from odvs.storage.catalog.namespaces import Namespace
from odvs.storage.catalog.service import CatalogService, Identifier
from odvs.storage.catalog.sql import SqlService
from odvs.storage.files.table_files import TableFiles
from odvs.storage.metadata.commit_metadata import check_format
from odvs.storage.metadata.table import FORMAT_KEY, Table
from odvs.storage.metadata.unreadable import METADATA_LOAD_ERRORS, metadata_error

# A dropped table's name has the time in milliseconds and its former name. No dataset's starts so.
DROPPED = re.compile(r"(?P<within>.+?\.)??_dropped_(?P<time>[0-9]{13})_(?P<name>.+)")
_NAMESPACE = re.compile(r"[\w-]+(\.[\w-]+)*")


class _TablePlace(NamedTuple):
    """Where in the catalog a table is, or would be."""

    namespace: str
    table: str


class _NameReading(NamedTuple):
    """One way to read a dotted name: a namespace, the rest of the name, and the tables there."""

    namespace: str
    rest: str
    tables: list[str]


class TableCatalog:
    """A store's Iceberg catalog, which finds, lists and loads tables by dataset name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.config = catalog_config(settings)
        self.warehouse = own_warehouse(settings, self.config)
        self.service = _service(settings, self.config)
        self._namespaces: dict[str, Namespace] = {}
        # Where each stored name was last found. Its last dot may be the table's own.
        self._places: dict[str, tuple[str, str]] = {}

    def exists(self) -> bool:
        """Tell whether the Iceberg catalog exists, without creating it or asking any server.

        Only a SQLite catalog that was never made does not.
        """
        return self.service.exists()

    def find(self, dataset: str) -> Table | None:
        """Load a dataset's table, or return None if there is none.

        The name may be its stored name, or any spelling of the name that it was given.
        """
        table = self._find_namesake(dataset)
        return table if table and refers_to(dataset, table.name, table.display_name) else None

    def refuse_namesake(self, dataset: str) -> None:
        """Refuse a name that leads to the same stored name as a different dataset's."""
        table = self._find_namesake(dataset)
        if table and not refers_to(dataset, table.name, table.display_name):
            raise namesake_error(dataset, table.name, table.display_name)

    def _find_namesake(self, dataset: str) -> Table | None:
        """Load the table that a name leads to, even if it was given a different name."""
        # A name in ODVS's own form can mean nothing else, which spares the listing.
        if dataset == table_name(dataset) and (table := self.find_stored(dataset)):
            return table
        name, exists = self._resolve(dataset)
        return self.find_stored(name) if exists else None

    def stored_name(self, dataset: str) -> str:
        """Return the stored name of the table that a name leads to, or that it would create."""
        return self._resolve(dataset)[0]

    def _resolve(self, dataset: str) -> tuple[str, bool]:
        """Return the stored name that a typed name leads to, and whether that table exists.

        `sales.orders` may mean a table of that name in the store's namespace, the dataset that
        ODVS stores there as `sales_orders`, or `orders` in the namespace `sales`. A name that
        fits two tables is refused.
        """
        home = self._settings.iceberg_db
        own = _TablePlace(home, table_name(dataset))
        # A login may be refused one namespace, while the name leads to another.
        refusal = None
        try:
            home_tables = self.namespace().table_names() or []
        except StorageError as error:
            if "." not in dataset:
                raise
            home_tables, refusal = [], error
        # Spaces around a name count only if a table has them.
        text = dataset if dataset in home_tables else dataset.strip()
        try:
            qualified = self._qualified_readings(text)
        except StorageError as error:
            qualified, refusal = [], error

        readings = [_NameReading(home, text, home_tables), *qualified]
        found = [
            _TablePlace(reading.namespace, table)
            for reading in readings
            for table in _matching_names(reading.rest, reading.tables)
        ]
        # A new table goes to the longest namespace that its name starts with.
        new = _TablePlace(readings[-1].namespace, table_name(readings[-1].rest))
        if refusal and not found and new.namespace == home:
            raise refusal

        is_only_meaning = found == [own] and new == own
        if own.table in home_tables and not is_only_meaning:
            found = [place for place in found if place != own]
            if self._was_named(own.table, text, exactly=text in home_tables):
                found.append(own)
        found = list(dict.fromkeys(found))
        if len(found) > 1:
            raise _ambiguous_name_error(text, found, home)
        return self.name_of(*(found[0] if found else new)), bool(found)

    def _was_named(self, stored: str, text: str, exactly: bool) -> bool:
        """Tell whether `text` is the name given to a dataset or, unless `exactly`, a spelling."""
        shown = table.display_name if (table := self.find_stored(stored)) else stored
        return shown == text if exactly else refers_to(text, stored, shown)

    def _qualified_readings(self, text: str) -> list[_NameReading]:
        """List the ways to read `text` as a namespace and a table, shortest namespace first."""
        found = []
        for dot in re.finditer(r"\.", text):
            start, rest = text[: dot.start()], text[dot.end() :]
            flat = self.config.kind == GLUE and "." in start
            if flat or not (_NAMESPACE.fullmatch(start) and rest.strip()):
                continue
            for namespace in dict.fromkeys((start, start.lower())):
                names = self.namespace(namespace).table_names()
                # In a team's catalog, the store's own namespace counts before it is made.
                is_own = self._settings.catalog_name and namespace == self._settings.iceberg_db
                if names is not None or is_own:
                    found.append(_NameReading(namespace, rest, names or []))
                    break
        return found

    def refuse_unknown_namespace(self, dataset: str) -> None:
        """Refuse a new dataset `a.b` in a named Iceberg catalog that has no namespace `a`."""
        start = (text := dataset.strip()).rpartition(".")[0]
        if (
            self._settings.catalog_name
            and _NAMESPACE.fullmatch(start)
            and not self._qualified_readings(text)
        ):
            known = self.namespaces()
            has = f"It has {listed(known)}." if known else "It has none. Check ODVS_CATALOG_NAME."
            raise InputError(
                f"The catalog {quoted(self.config.name)} has no namespace {quoted(start)}.",
                f"{suggestion(start, known)}{has} For a dataset in {self._settings.iceberg_db}, "
                f"call it {table_name(text)}.",
            )

    def find_stored(self, name: str) -> Table | None:
        """Load a table by its exact stored name, or return None. This also finds a dropped one."""
        self.namespace_of(name).refuse_moved(self.identifier(name)[-1])
        try:
            with self.service.errors():
                if not self.service.is_set_up():
                    return None
                raw = self.service.iceberg.load_table(self.identifier(name))
        except NoSuchTableError:
            return None
        except METADATA_LOAD_ERRORS as error:
            raise metadata_error(name, error) from error
        table = Table(name, raw)
        # Every snapshot's format is checked, so that a tag, a rename or gc never changes a table
        # that this release does not wholly understand.
        for number in {
            snapshot.raw_summary.get(FORMAT_KEY) for snapshot in table.snapshots.values()
        }:
            check_format(number, name)
        return table

    def load(self, dataset: str) -> Table:
        """Load a dataset's table, or raise NotFoundError with the names that do exist."""
        if (table := self.find(dataset)) is None:
            names = self.names(self.namespace_of(self.stored_name(dataset)))
            known = f"The datasets are {listed(names)}." if names else "Make one with odvs ingest."
            hint = suggestion(self.stored_name(dataset), names, self._given_name)
            raise NotFoundError(f"There is no dataset {quoted(dataset)}.", hint + known)
        return table

    def _given_name(self, name: str) -> str:
        """Return the name to suggest for a table, which every command accepts.

        That is the stored name, unless it has lost a sign of the name that the dataset was given.
        """
        with suppress(StorageError):
            if table := self.find_stored(name):
                given = original_name(name, table.display_name)
                return name if same_name(given, name) else given
        return name

    def names(self, namespace: Namespace | None = None) -> list[str]:
        """List the stored names of a namespace's datasets, by default in the store's own."""
        return [name for name in self.stored_names(namespace) if not DROPPED.fullmatch(name)]

    def stored_names(self, namespace: Namespace | None = None) -> list[str]:
        """List the stored names of all tables in a namespace, including dropped ones."""
        (namespace := namespace or self.namespace()).refuse_moved()
        return [self.name_of(namespace.name, name) for name in namespace.table_names() or ()]

    def load_each(self, names: Sequence[str]) -> tuple[list[Table], dict[str, OdvsError]]:
        """Load tables by stored name, and return those that load and the errors of the others."""
        tables, failures = [], {}
        for name in names:
            try:
                with storage_errors():
                    tables.append(self.find_stored(name))
            except OdvsError as error:
                failures[name] = error
        return list(filter(None, tables)), failures

    def name_of(self, namespace: str, table: str) -> str:
        """Return the stored name of a table in a namespace, and remember where it lies."""
        name = table if namespace == self._settings.iceberg_db else f"{namespace}.{table}"
        self._places[name] = namespace, table
        return name

    def identifier(self, name: str) -> Identifier:
        """Convert a stored name to Iceberg's identifier: the namespace's levels, then the table."""
        namespace, table = self._places.get(name) or name.rpartition(".")[::2]
        return *(namespace or self._settings.iceberg_db).split("."), table

    def namespace(self, name: str | None = None) -> Namespace:
        """Return a namespace, by default the store's own. It need not exist."""
        if (name := name or self._settings.iceberg_db) not in self._namespaces:
            self._namespaces[name] = Namespace(name, self._settings, self.config, self.service)
        return self._namespaces[name]

    def namespaces(self, parent: Identifier = ()) -> list[str]:
        """List the namespaces that the login may see, including nested ones."""
        found: list[Identifier] = []
        with suppress(StorageError), self.service.errors(), suppress(NoSuchNamespaceError):
            found = self.service.iceberg.list_namespaces(parent) if self.service.is_set_up() else []
        # A server without nested namespaces may answer with the top ones again.
        inner = sorted({one for one in found if one[:-1] == parent})
        return [name for one in inner for name in (".".join(one), *self.namespaces(one))]

    def namespace_of(self, name: str) -> Namespace:
        """Return the namespace of the table with this stored name."""
        return self.namespace(".".join(self.identifier(name)[:-1]))

    def properties(self) -> dict[str, str]:
        """Read the properties of the store's own namespace."""
        self.namespace().refuse_moved()
        return self.namespace().properties()

    def set_properties(self, values: dict[str, str], unset: Sequence[str] = ()) -> None:
        """Set and unset properties of the store's own namespace."""
        self.namespace().refuse_moved()
        self.namespace().set_properties(values, unset)

    def files_for_new_table(self, name: str, suffix: str | None = None) -> TableFiles:
        """Choose a new table's folder, creating its namespace, and return access to its files.

        The folder's name ends in a random part, or in `suffix`, so that interrupted work can resume
        there.
        """
        (namespace := self.namespace_of(name)).refuse_moved()
        identifier, location = self.identifier(name), namespace.claim_folder()
        if location is not None:
            # The suffix keeps two tables that have borne one name out of each other's folder.
            location += f"/{table_name(identifier[-1])[:60]}-{suffix or uuid.uuid4().hex[:8]}"
        return self.service.files_for_new_table(identifier, location)

    @property
    def iceberg(self) -> IcebergCatalog:
        """pyiceberg's catalog object, which connects at first use."""
        with self.service.errors():
            return self.service.iceberg


def former_name(name: str) -> str:
    """Return the stored name that a dropped table had before. Any other name is unchanged."""
    return (found["within"] or "") + found["name"] if (found := DROPPED.fullmatch(name)) else name


def _matching_names(text: str, names: Sequence[str]) -> list[str]:
    """Find the table names that equal `text`, or else its form as a stored name.

    For each of the two, an exact match wins over those that differ in case.
    """
    names = [name for name in names if not DROPPED.fullmatch(name)]
    for wanted in (text, table_name(text)):
        if wanted in names:
            return [wanted]
        if alike := [name for name in names if name.lower() == wanted.lower()]:
            return alike
    return []


def _ambiguous_name_error(text: str, places: list[_TablePlace], home: str) -> InputError:
    """Build the error for a name that could mean several tables."""
    tables = " or ".join(f"{quoted(table)} in the namespace {within}" for within, table in places)
    remedy = "Spell it as the catalog does, with its namespace as ODVS_ICEBERG_DB."
    if (home, plain := table_name(text)) in places and plain != text:
        remedy = (
            f"Call your dataset {plain}. After odvs table rename {plain} {plain}, that is its "
            "only name."
        )
    return InputError(f"{quoted(text)} could mean {tables}.", remedy)


def _service(settings: Settings, config: CatalogConfig) -> CatalogService:
    """Create the service for the configured kind of Iceberg catalog."""
    if config.kind == REST:
        from odvs.storage.catalog.rest import RestService

        return RestService(config)
    if config.kind == GLUE:
        from odvs.storage.catalog.glue import GlueService

        return GlueService(config)
    return SqlService(settings, config)
