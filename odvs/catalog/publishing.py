"""What consumers learn of a version: its schema, place, lineage and card."""

from collections.abc import Sequence
from datetime import date

from odvs.backend import Backend
from odvs.catalog import locations as external
from odvs.catalog.hub.card import Card, card
from odvs.catalog.lineage_graph import Lineage, lineage
from odvs.catalog.locations import AssetLocation, Partition, locate
from odvs.catalog.profile import Profile, profile
from odvs.catalog.schema_versions import (
    KeptMajor,
    Versions,
    end_major,
    keep_major,
    majors_of,
    versions,
)
from odvs.catalog.usage import DeclaredQuery, PipelineUses, declare_queries, discover
from odvs.errors import storage_errors
from odvs.registry.derived import rebuild_index
from odvs.versions.external_datasets import External, dataset_of, snapshot_of
from odvs.versions.user_files import Location


class Publishing:
    """Part of `store.registry`. A `dataset` may be a revision, or an external dataset's name."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @storage_errors()
    def versions(self, dataset: str) -> Versions:
        """The versions, each `major.minor` of the schema with what changed, and the kept majors."""
        return versions(self._backend, dataset)

    @storage_errors()
    def kept_majors(self, dataset: str) -> list[KeptMajor]:
        found = dataset_of(self._backend, dataset)
        return [] if isinstance(found, External) else majors_of(found[0])

    @storage_errors()
    def keep_major(
        self,
        dataset: str,
        *,
        retires: date | str | None = None,
        notice: str | None = None,
        branch: str | None = None,
    ) -> KeptMajor:
        """Keep `DATASET@1.x` on a branch of its own, or change its date, notice or branch."""
        return keep_major(self._backend, dataset, retires, notice, branch)

    @storage_errors()
    def end_major(self, dataset: str) -> KeptMajor:
        """Retire `DATASET@1.x` today. It can still be read, but takes no more commits."""
        return end_major(self._backend, dataset)

    @storage_errors()
    def locate(self, dataset: str, *, partition: Partition | None = None) -> AssetLocation:
        """The table, snapshot, metadata file and files of a revision, or of one partition."""
        if isinstance(found := dataset_of(self._backend, dataset), External):
            return external.locate_external(self._backend, found, partition)
        return locate(self._backend, *found, partition)

    @storage_errors()
    def locations(self, dataset: str) -> list[AssetLocation]:
        """Those that are registered for an external dataset."""
        found = dataset_of(self._backend, dataset)
        return external.locations_of(self._backend, found) if isinstance(found, External) else []

    @storage_errors()
    def register_location(
        self,
        dataset: str,
        *,
        partition: Partition | None = None,
        table: str | None = None,
        snapshot_id: int | str | None = None,
        metadata_location: str | None = None,
        data_files: Sequence[str] = (),
        delete_files: Sequence[str] = (),
    ) -> AssetLocation:
        """Say where `DATASET@MAJOR.MINOR` of an external dataset lies. Nothing there is read."""
        place = table, snapshot_id, metadata_location, data_files, delete_files
        return external.register_location(self._backend, dataset, partition, *place)

    @storage_errors()
    def remove_location(self, dataset: str, *, partition: Partition | None = None) -> AssetLocation:
        return external.remove_location(self._backend, dataset, partition)

    @storage_errors()
    def lineage(self, dataset: str, *, depth: int = 10) -> Lineage:
        """A version's sources and steps, and what is derived from it, to `depth` versions."""
        return lineage(self._backend, dataset, depth)

    @storage_errors()
    def pipelines(self, dataset: str) -> PipelineUses:
        """Those that read or write it, by our own records and by Marquez's."""
        return discover(self._backend, dataset)

    @storage_errors()
    def profile(self, dataset: str) -> Profile:
        """Exact statistics of each column. The first call for a snapshot reads all its rows."""
        return profile(self._backend, snapshot_of(self._backend, dataset))

    @storage_errors()
    def card(
        self, dataset: str, *, license: str | None = None, output: Location | None = None
    ) -> Card:
        """A Hugging Face dataset card. `license` takes the place of the entry's."""
        return card(self._backend, dataset, license, output)

    @storage_errors()
    def declare_queries(self, queries: Sequence[DeclaredQuery]) -> None:
        """For an orchestrator: all the queries that it is to run, in place of the last ones."""
        declare_queries(self._backend, queries)

    @storage_errors()
    def rebuild_lineage(self) -> int:
        """Index again what the commits in the catalog read. Returns how many a query made."""
        return self._index_lineage(but=())

    def _index_lineage(self, but: Sequence[str]) -> int:
        catalog = self._backend.catalog
        names = {*catalog.names(), *self._backend.datasets_elsewhere()}
        tables, _ = catalog.load_each(sorted(names - set(but)))
        return rebuild_index(self._backend.settings, tables)
