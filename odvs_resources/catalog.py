"""The Iceberg catalog, as a Dagster resource."""

from typing import Any

import dagster as dg
from pydantic import Field

import odvs
from odvs_resources.object_store import ObjectStore


class IcebergCatalog(dg.ConfigurableResource["IcebergCatalog"]):
    """The store that holds the datasets. A field left out comes from the environment or .env."""

    home: str | None = Field(
        default=None, description="The folder of the warehouse, catalog and cache (ODVS_HOME)."
    )
    catalog_name: str | None = Field(
        default=None, description="The Iceberg catalog's name, as in pyiceberg (ODVS_CATALOG_NAME)."
    )
    catalog_uri: str | None = Field(
        default=None, repr=False, description="A database or a REST catalog (ODVS_CATALOG_URI)."
    )
    registry_uri: str | None = Field(
        default=None, repr=False, description="The registry's database (ODVS_REGISTRY_URI)."
    )
    iceberg_db: str | None = Field(
        default=None, description="The Iceberg namespace (ODVS_ICEBERG_DB)."
    )
    memory_limit: str | None = Field(
        default=None, description="For one op, such as 2GB (ODVS_MEMORY_LIMIT)."
    )
    # A `Spark` resource, for the datasets that run on that engine.
    spark: dg.ResourceDependency[Any] = None  # type: ignore[assignment]

    def open(self, object_store: ObjectStore | None = None) -> odvs.Store:
        """Open the store with these settings, and those of the object store and of Spark."""
        return odvs.open(
            self.home,
            progress=False,
            catalog_name=self.catalog_name,
            catalog_uri=self.catalog_uri,
            registry_uri=self.registry_uri,
            iceberg_db=self.iceberg_db,
            memory_limit=self.memory_limit,
            **(object_store.settings() if object_store else {}),
            **(self.spark.settings() if self.spark else {}),
        )
