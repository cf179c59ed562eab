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
    given_name,
    listed,
    namesake_error,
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
from odvs.storage.metadata.unreadable import UNLOADABLE, metadata_error

# A dropped table's name has the time in milliseconds and its former name. No dataset's starts so.
DROPPED = re.compile(r"(?P<within>.+?\.)??_dropped_(?P<time>[0-9]{13})_(?P<name>.+)")
_NAMESPACE = re.compile(r"[\w-]+(\.[\w-]+)*")


class _Place(NamedTuple):
    """Where in the catalog a table is, or would be."""

    namespace: str
    table: str


class _Reading(NamedTuple):
    """One way to read a dotted name: a namespace, the rest of the name, and the tables there."""

    namespace: str
    rest: str
    tables: list[str]


class TableCatalog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.config = catalog_config(settings)
        self.warehouse = own_warehouse(settings, self.config)
        self.service = _service(settings, self.config)
        self._namespaces: dict[str, Namespace] = {}
        # Where each stored name was last found. Its last dot may be the table's own.
        self._places: dict[str, tuple[str, str]] = {}

    def exists(self) -> bool:
        """False for a SQLite catalog that has never been made. It creates and asks nothing."""
        return self.service.exists()

    def find(self, dataset: str) -> Table | None:
        """By a spelling of the name that it was given, or by its stored name."""
        table = self._namesake(dataset)
        return table if table and refers_to(dataset, table.name, table.display_name) else None

    def refuse_namesake(self, dataset: str) -> None:
        """For work that goes by the stored name: refuse a name that only shares it."""
        table = self._namesake(dataset)
        if table and not refers_to(dataset, table.name, table.display_name):
            raise namesake_error(dataset, table.name, table.display_name)

    def _namesake(self, dataset: str) -> Table | None:
        # A name in ODVS's own form can mean nothing else, which spares the listing.
        if dataset == table_name(dataset) and (table := self.find_stored(dataset)):
            return table
        name, exists = self._resolve(dataset)
        return self.find_stored(name) if exists else None

    def stored_name(self, dataset: str) -> str:
        """That of the table which the name leads to, or which a first commit would make."""
        return self._resolve(dataset)[0]

    def _resolve(self, dataset: str) -> tuple[str, bool]:
        """Return the stored name that a typed name leads to, and whether that table exists.

        `sales.orders` may mean a table of that name in the store's namespace, the dataset that
        ODVS stores there as `sales_orders`, or `orders` in the namespace `sales`. A name that
        fits two tables is refused.
        """
        home = self._settings.iceberg_db
        own = _Place(home, table_name(dataset))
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
            qualified = self._qualified(text)
        except StorageError as error:
            qualified, refusal = [], error

        readings = [_Reading(home, text, home_tables), *qualified]
        found = [
            _Place(reading.namespace, table)
            for reading in readings
            for table in _spelled_so(reading.rest, reading.tables)
        ]
        # A new table goes to the longest namespace that its name starts with.
        new = _Place(readings[-1].namespace, table_name(readings[-1].rest))
        if refusal and not found and new.namespace == home:
            raise refusal

        is_only_meaning = found == [own] and new == own
        if own.table in home_tables and not is_only_meaning:
            found = [place for place in found if place != own]
            if self._was_named(own.table, text, exactly=text in home_tables):
                found.append(own)
        found = list(dict.fromkeys(found))
        if len(found) > 1:
            raise _ambiguous(text, found, home)
        return self.name_of(*(found[0] if found else new)), bool(found)

    def _was_named(self, stored: str, text: str, exactly: bool) -> bool:
        """Return whether `text` is the name given to a dataset, or else a spelling of that."""
        shown = table.display_name if (table := self.find_stored(stored)) else stored
        return shown == text if exactly else refers_to(text, stored, shown)

    def _qualified(self, text: str) -> list[_Reading]:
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
                    found.append(_Reading(namespace, rest, names or []))
                    break
        return found

    def refuse_unknown_namespace(self, dataset: str) -> None:
        """Refuse a new dataset in a team's catalog whose name starts with what is no namespace."""
        start = (text := dataset.strip()).rpartition(".")[0]
        if (
            self._settings.catalog_name
            and _NAMESPACE.fullmatch(start)
            and not self._qualified(text)
        ):
            known = self.namespaces()
            has = f"It has {listed(known)}." if known else "It has none. Check ODVS_CATALOG_NAME."
            raise InputError(
                f"The catalog {quoted(self.config.name)} has no namespace {quoted(start)}.",
                f"{suggestion(start, known)}{has} For a dataset in {self._settings.iceberg_db}, "
                f"call it {table_name(text)}.",
            )

    def find_stored(self, name: str) -> Table | None:
        """By the catalog's own spelling, which also finds a dropped table."""
        self.namespace_of(name).refuse_moved(self.identifier(name)[-1])
        try:
            with self.service.errors():
                if not self.service.is_set_up():
                    return None
                raw = self.service.iceberg.load_table(self.identifier(name))
        except NoSuchTableError:
            return None
        except UNLOADABLE as error:
            raise metadata_error(name, error) from error
        table = Table(name, raw)
        # Or a tag, a rename or gc would change a table that it does not wholly understand.
        for number in {
            snapshot.raw_summary.get(FORMAT_KEY) for snapshot in table.snapshots.values()
        }:
            check_format(number, name)
        return table

    def load(self, dataset: str) -> Table:
        if (table := self.find(dataset)) is None:
            names = self.names(self.namespace_of(self.stored_name(dataset)))
            known = f"The datasets are {listed(names)}." if names else "Make one with odvs ingest."
            hint = suggestion(self.stored_name(dataset), names, self._given_name)
            raise NotFoundError(f"There is no dataset {quoted(dataset)}.", hint + known)
        return table

    def _given_name(self, name: str) -> str:
        """A name that every command takes for it: the stored one, unless that drops a sign."""
        with suppress(StorageError):
            if table := self.find_stored(name):
                given = given_name(name, table.display_name)
                return name if same_name(given, name) else given
        return name

    def names(self, namespace: Namespace | None = None) -> list[str]:
        """The stored names in a namespace, by default the store's own."""
        return [name for name in self.stored_names(namespace) if not DROPPED.fullmatch(name)]

    def stored_names(self, namespace: Namespace | None = None) -> list[str]:
        """Also those of dropped tables."""
        (namespace := namespace or self.namespace()).refuse_moved()
        return [self.name_of(namespace.name, name) for name in namespace.table_names() or ()]

    def load_each(self, names: Sequence[str]) -> tuple[list[Table], dict[str, OdvsError]]:
        """The tables that can be loaded, and the error of each of the others."""
        tables, failures = [], {}
        for name in names:
            try:
                with storage_errors():
                    tables.append(self.find_stored(name))
            except OdvsError as error:
                failures[name] = error
        return list(filter(None, tables)), failures

    def name_of(self, namespace: str, table: str) -> str:
        """The stored name of a table."""
        name = table if namespace == self._settings.iceberg_db else f"{namespace}.{table}"
        self._places[name] = namespace, table
        return name

    def identifier(self, name: str) -> Identifier:
        namespace, table = self._places.get(name) or name.rpartition(".")[::2]
        return *(namespace or self._settings.iceberg_db).split("."), table

    def namespace(self, name: str | None = None) -> Namespace:
        """By default the store's own. It need not exist."""
        if (name := name or self._settings.iceberg_db) not in self._namespaces:
            self._namespaces[name] = Namespace(name, self._settings, self.config, self.service)
        return self._namespaces[name]

    def namespaces(self, parent: Identifier = ()) -> list[str]:
        """List those that the login may see, nested ones too."""
        found: list[Identifier] = []
        with suppress(StorageError), self.service.errors(), suppress(NoSuchNamespaceError):
            found = self.service.iceberg.list_namespaces(parent) if self.service.is_set_up() else []
        # A server without nested namespaces may answer with the top ones again.
        inner = sorted({one for one in found if one[:-1] == parent})
        return [name for one in inner for name in (".".join(one), *self.namespaces(one))]

    def namespace_of(self, name: str) -> Namespace:
        return self.namespace(".".join(self.identifier(name)[:-1]))

    def properties(self) -> dict[str, str]:
        """Those of the store's namespace."""
        self.namespace().refuse_moved()
        return self.namespace().properties()

    def set_properties(self, values: dict[str, str], unset: Sequence[str] = ()) -> None:
        self.namespace().refuse_moved()
        self.namespace().set_properties(values, unset)

    def files_for_new_table(self, name: str, suffix: str | None = None) -> TableFiles:
        """`suffix` ends the folder's name, for work that goes on where it was interrupted."""
        (namespace := self.namespace_of(name)).refuse_moved()
        identifier, location = self.identifier(name), namespace.claim_folder()
        if location is not None:
            # The suffix keeps two tables that have borne one name out of each other's folder.
            location += f"/{table_name(identifier[-1])[:60]}-{suffix or uuid.uuid4().hex[:8]}"
        return self.service.files_for_new_table(identifier, location)

    @property
    def iceberg(self) -> IcebergCatalog:
        with self.service.errors():
            return self.service.iceberg


def former_name(name: str) -> str:
    """The stored name that a table had before it was dropped, or has."""
    return (found["within"] or "") + found["name"] if (found := DROPPED.fullmatch(name)) else name


def _spelled_so(text: str, names: Sequence[str]) -> list[str]:
    """The tables that have this name, or else its form as a stored name. Case matters last."""
    names = [name for name in names if not DROPPED.fullmatch(name)]
    for wanted in (text, table_name(text)):
        if wanted in names:
            return [wanted]
        if alike := [name for name in names if name.lower() == wanted.lower()]:
            return alike
    return []


def _ambiguous(text: str, places: list[_Place], home: str) -> InputError:
    tables = " or ".join(f"{quoted(table)} in the namespace {within}" for within, table in places)
    remedy = "Spell it as the catalog does, with its namespace as ODVS_ICEBERG_DB."
    if (home, plain := table_name(text)) in places and plain != text:
        remedy = (
            f"Call your dataset {plain}. After odvs table rename {plain} {plain}, that is its "
            "only name."
        )
    return InputError(f"{quoted(text)} could mean {tables}.", remedy)


def _service(settings: Settings, config: CatalogConfig) -> CatalogService:
    if config.kind == REST:
        from odvs.storage.catalog.rest import RestService

        return RestService(config)
    if config.kind == GLUE:
        from odvs.storage.catalog.glue import GlueService

        return GlueService(config)
    return SqlService(settings, config)
