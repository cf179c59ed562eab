"""The Dagster resources through which assets, ops and sensors reach a store.

Read catalog.py first: its `IcebergCatalog` opens the store, with the settings of the other two.
"""

from typing import TYPE_CHECKING, Any

from odvs import extras

extras.DAGSTER.require()

from odvs_resources.catalog import IcebergCatalog
from odvs_resources.io_manager.checks import contract_checks
from odvs_resources.io_manager.resource import OdvsIOManager
from odvs_resources.object_store import ObjectStore

if TYPE_CHECKING:
    from odvs_resources.spark import Spark

__all__ = ["IcebergCatalog", "ObjectStore", "OdvsIOManager", "Spark", "contract_checks"]


def __getattr__(name: str) -> Any:
    """Import the resource `Spark` when it is first asked for."""
    # Importing pyspark would slow every run of those who never use it.
    if name != "Spark":
        raise AttributeError(f"module 'odvs_resources' has no attribute {name!r}")
    extras.SPARK_RESOURCE.require()
    from odvs_resources.spark import Spark

    return Spark
