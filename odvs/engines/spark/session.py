"""Starting Spark: one JVM for the process, and a session for each store."""

import atexit
import os
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from odvs import extras
from odvs.engines.spark.configuration import context_options, java_properties, session_options
from odvs.engines.spark.failures import first_error_in, interruptible
from odvs.engines.spark.jars import find_jars, find_java
from odvs.engines.spark.pyspark_private import active_context, active_gateway, use_gateway
from odvs.errors import InputError, StorageError, storage_errors
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

_CONNECT_SECONDS = 10
_MAX_LOG_BYTES = 10 << 20
_lock = threading.RLock()
_sessions: dict[tuple[tuple[str, str], ...], "SparkSession"] = {}


def spark_context(settings: Settings) -> "SparkContext":
    """Return this process's SparkContext, even if the user started it, or else start one."""
    extras.SPARK.require()
    with _lock:
        return active_context() or _start(settings)


def spark_session(settings: Settings) -> "SparkSession":
    """Return a Spark session whose default catalog and namespace are the store's."""
    extras.SPARK.require()
    from pyspark.sql import SparkSession

    options = session_options(settings)
    with _lock:
        context = spark_context(settings)
        for name, value in java_properties(settings).items():
            context.setSystemProperty(name, value)
        known = _sessions.get(key := tuple(options.items()))
        if known is None or known.sparkContext is not context:
            # ODVS opens the Iceberg catalog first, because its messages are better, and because
            # Java would make a missing catalog in an older layout.
            (catalog := TableCatalog(settings)).properties()
            catalog.namespace().set_up_catalog()
            _require_iceberg(context)
            known = _sessions[key] = SparkSession(context).newSession()
            for name, value in options.items():
                known.conf.set(name, value)
        return known


def log_path(settings: Settings) -> Path:
    """Return the path of the file to which Spark's output goes."""
    return settings.home / "cache" / "spark.log"


@storage_errors()
def _start(settings: Settings) -> "SparkContext":
    """Start the JVM and a SparkContext with Iceberg's jars. Their output goes to the log."""
    from py4j.protocol import Py4JError
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException
    from pyspark.java_gateway import launch_gateway

    find_java()
    _require_master(settings.spark_master)
    settings.make_home()
    # Spark spills rows into the temporary folder, in files that everyone could read.
    scratch = tempfile.mkdtemp(prefix="odvs-spark-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    options = {"spark.local.dir": scratch} | context_options(settings)
    jars = [path.as_uri() for path in find_jars(settings)]
    options["spark.jars"] = ",".join(filter(None, [*jars, options.get("spark.jars")]))
    log = log_path(settings)
    log.parent.mkdir(parents=True, exist_ok=True)
    large = log.exists() and log.stat().st_size > _MAX_LOG_BYTES
    with log.open("wb" if large else "ab") as output, _environment(options), interruptible():
        began = output.tell()
        try:
            # Standard output is for results, and Spark writes much that no user needs.
            gateway = active_gateway() or launch_gateway(
                SparkConf(False).setAll(list(options.items())), {"stdout": output, "stderr": output}
            )
            use_gateway(gateway)
            every = options | settings.spark_conf | {"spark.jars": options["spark.jars"]}
            return SparkContext(conf=SparkConf().setAll(list(every.items())))
        except (Py4JError, PySparkException) as error:
            written = log.read_bytes()[began:].decode(errors="replace")
            reason = first_error_in(f"{error}\n{written}")
            raise StorageError(
                f"Spark did not start: {reason}",
                f"Check SPARK_MASTER, SPARK_DRIVER_MEMORY and ODVS_SPARK_CONF. Its log is {log}.",
            ) from None


@contextmanager
def _environment(options: dict[str, str]) -> Iterator[None]:
    """Set, only while Spark starts, the environment variables that it has no option for."""
    # The executors run ODVS's code, so they need a Python that has it.
    wanted = {"PYSPARK_PYTHON": options.get("spark.pyspark.python", sys.executable)}
    if address := options.get("spark.driver.bindAddress"):
        wanted["SPARK_LOCAL_IP"] = address
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _require_master(master: str) -> None:
    """Raise an error at once if a standalone master cannot be reached.

    Spark itself tries for a minute, and then says little.
    """
    if not master.startswith("spark://"):
        return
    reason = None
    for address in master.removeprefix("spark://").split(","):
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 1 << 16):
            raise InputError(f"SPARK_MASTER is {master}.", "Write it as spark://HOST:PORT.")
        try:
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            return
        except OSError as error:
            reason = error.strerror or "no answer"
    raise StorageError(
        f"The Spark master at {master} cannot be reached: {reason}.",
        "Check SPARK_MASTER, and that the master is up.",
    )


def _require_iceberg(context: "SparkContext") -> None:
    """Raise InputError if the user has started Spark without Iceberg's extensions."""
    if "IcebergSparkSessionExtensions" not in (context.getConf().get("spark.sql.extensions") or ""):
        raise InputError(
            "This process has a Spark session already, and it was started without Iceberg.",
            "Get the session from store.spark(), before any other is made.",
        )
