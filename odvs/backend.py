"""The parts of an open store, which `Store` hands to every operation."""

from pathlib import Path

from odvs.columnar.workspace import Workspace
from odvs.names import namespace_prefix
from odvs.read_log import ReadLog
from odvs.registry.datasets import Registry
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog

# The settings that can place a part of the store outside its home.
_LOCATION_SETTINGS = ("catalog_name", "catalog_uri", "registry_path", "registry_uri", "s3_bucket")


class Backend:
    """An open store's settings, Iceberg catalog, registry and log of what it has read.

    Operations take this instead of the public `Store`. `progress` says whether to show bars.
    """

    def __init__(self, settings: Settings, progress: bool) -> None:
        self.settings = settings
        self.catalog = TableCatalog(settings)
        self.registry = Registry(settings)
        self.progress = progress
        self.read_log = ReadLog()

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
