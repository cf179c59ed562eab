"""The parts of an open store, which `Store` hands to every operation."""

from functools import cached_property
from pathlib import Path
from typing import Self

from odvs import extras
from odvs.columnar.workspace import Workspace
from odvs.names import namespace_prefix
from odvs.read_log import ReadLog
from odvs.registry.datasets import Registry
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.store_address import StoreAddress

# The settings that can place a part of the store outside its home.
_LOCATION_SETTINGS = ("catalog_name", "catalog_uri", "registry_path", "registry_uri", "s3_bucket")


class Backend:
    """An open store's settings, Iceberg catalog, registry and log of what it has read.

    Operations take this instead of the public `Store`. `progress` says whether to show bars.

    Its pickle holds only the store's address, to which `Store` and `Dataset` add the log. The store
    is then opened at its first use, because a `multiprocessing` pool hangs if unpickling fails.
    """

    _address: StoreAddress | None = None

    def __init__(self, settings: Settings, progress: bool) -> None:
        self.settings = _usable(settings)
        self.catalog = TableCatalog(settings)
        self.progress = progress
        self.read_log = ReadLog()

    def __getstate__(self) -> tuple[StoreAddress, bool]:
        return self._address or StoreAddress.of(self.settings, self.catalog.config), self.progress

    def __setstate__(self, state: tuple[StoreAddress, bool]) -> None:
        self._address, self.progress = state
        self.read_log = ReadLog()

    def __deepcopy__(self, memo: object) -> Self:
        # A copy of a store keeps its keys, and knows what the store has read.
        return self

    @cached_property
    def settings(self) -> Settings:
        """The store's settings. Those of an unpickled store have this process's secrets."""
        assert self._address is not None
        return _usable(self._address.completed())

    @cached_property
    def catalog(self) -> TableCatalog:
        """The store's Iceberg catalog."""
        return TableCatalog(self.settings)

    @cached_property
    def registry(self) -> Registry:
        """The store's registry."""
        return Registry(self.settings)

    @property
    def home(self) -> Path:
        """The store's home, which is known even if a secret is missing."""
        return self._address.settings["home"] if self._address else self.settings.home

    def workspace(self) -> Workspace:
        """Make a workspace for one operation: its memory limit, and a folder to spill rows to."""
        self.settings.make_home()
        scratch = self.settings.home / "cache" / "scratch"
        return Workspace(scratch, self.settings.memory_limit, self.progress)

    def scratch(self, home: Path) -> "Backend":
        """Make a separate store that lies wholly in `home`, with this one's other settings."""
        in_home = dict.fromkeys(_LOCATION_SETTINGS) | {"home": home}
        return Backend(self.settings.model_copy(update=in_home), self.progress)

    def datasets_elsewhere(self) -> list[str]:
        """List the registry's datasets in other Iceberg namespaces. Some may no longer exist."""
        return sorted(filter(namespace_prefix, self.registry.entries()))


def _usable(settings: Settings) -> Settings:
    """Return the settings, or raise MissingExtraError if the registry's driver is missing.

    That cannot wait for the registry's first use, which may come after a commit has landed.
    """
    if (settings.registry_uri or "").startswith("postgres"):
        extras.POSTGRES.require()
    return settings
