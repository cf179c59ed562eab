"""What every operation needs from a store."""

from pathlib import Path

from odvs.columnar.workspace import Workspace
from odvs.names import qualifier
from odvs.read_log import ReadLog
from odvs.registry.datasets import Registry
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog

_STORE_SETTINGS = ("catalog_name", "catalog_uri", "registry_path", "registry_uri", "s3_bucket")


class Backend:
    def __init__(self, settings: Settings, progress: bool) -> None:
        self.settings = settings
        self.catalog = TableCatalog(settings)
        self.registry = Registry(settings)
        self.progress = progress
        self.read_log = ReadLog()

    def workspace(self) -> Workspace:
        self.settings.make_home()
        scratch = self.settings.home / "cache" / "scratch"
        return Workspace(scratch, self.settings.memory_limit, self.progress)

    def scratch(self, home: Path) -> "Backend":
        """Make a store that lies wholly in `home`, with this one's other settings."""
        elsewhere = dict.fromkeys(_STORE_SETTINGS) | {"home": home}
        return Backend(self.settings.model_copy(update=elsewhere), self.progress)

    def datasets_elsewhere(self) -> list[str]:
        """List the datasets of other namespaces that the registry has. Some may be gone."""
        return sorted(filter(qualifier, self.registry.entries()))
