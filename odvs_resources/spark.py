"""Spark, as a Dagster resource."""

from typing import Any

from dagster_pyspark import LazyPySparkResource
from dagster_spark.utils import flatten_dict
from pydantic import Field, PrivateAttr

import odvs

_SETTINGS = {
    "spark.master": "spark_master",
    "spark.driver.memory": "spark_driver_memory",
    "spark.executor.memory": "spark_executor_memory",
}


class Spark(LazyPySparkResource):
    """Spark, with the store's datasets as its tables.

    No JVM starts until `spark_session` is used, or a dataset with `engine: spark` is run.
    """

    spark_config: dict[str, Any] = Field(
        default={}, description="Spark's options, over SPARK_MASTER and ODVS_SPARK_CONF."
    )

    _store_session: Any = PrivateAttr(default=None)

    @property
    def spark_session(self) -> Any:
        """The store's session, in which its datasets are tables."""
        if self._store_session is None:
            self._store_session = odvs.open(**self.settings()).spark()
        return self._store_session

    @property
    def spark_context(self) -> Any:
        """The SparkContext of the store's session."""
        return self.spark_session.sparkContext

    def settings(self) -> dict[str, Any]:
        """Return the configuration as keywords of `odvs.open`."""
        given = {name: _text(value) for name, value in flatten_dict(self.spark_config)}
        own = {_SETTINGS[name]: given.pop(name) for name in _SETTINGS if name in given}
        return own | ({"spark_conf": odvs.open().settings.spark_conf | given} if given else {})


def _text(value: object) -> str:
    """Spell an option's value as Spark takes it, with booleans in small letters."""
    return str(value).lower() if isinstance(value, bool) else str(value)
