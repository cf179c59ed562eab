"""Every use of pyspark's private names. Java objects come through py4j, and so have no type."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import DataFrame, SparkSession


def active_context() -> "SparkContext | None":
    """Return the context that runs in this process. The public `getOrCreate` would start one."""
    from pyspark import SparkContext

    return SparkContext._active_spark_context


def active_gateway() -> Any:
    """Return py4j's connection to the JVM, or None if none was started."""
    from pyspark import SparkContext

    return SparkContext._gateway


def use_gateway(gateway: Any) -> None:
    """Have pyspark use this JVM, also for a SparkConf that is made before the context."""
    from pyspark import SparkContext

    SparkContext._ensure_initialized(gateway=gateway)


def spark_sql_package(session: "SparkSession") -> Any:
    """Return the Java package org.apache.spark.sql."""
    assert session._jvm is not None
    return session._jvm.org.apache.spark.sql


def java_context(context: "SparkContext") -> Any:
    """Return the Java object behind a SparkContext."""
    return context._jsc


def java_session(session: "SparkSession") -> Any:
    """Return the Java object behind a SparkSession."""
    return session._jsparkSession


def java_frame(frame: "DataFrame") -> Any:
    """Return the Java object behind a DataFrame."""
    return frame._jdf
