"""Spark's daemon, from which it forks its Python workers, with their imports done once.

Spark throws away the worker of each task that fails, and the next would import for seconds.
"""

import gc
import os
import sys

if __name__ == "__main__":
    # Spark puts archives of its sources first, which are compiled at each import.
    sys.path[:] = [path for path in sys.path if not path.endswith((".zip", ".jar"))]
    # Their importers would read them again before each task.
    sys.path_importer_cache.clear()
    from pyspark.daemon import manager

    # Each SQL session has a daemon of its own, whose workers run no step of ODVS.
    if os.environ.get("SPARK_JOB_ARTIFACT_UUID") == "default":
        import pandas  # noqa: F401

        import odvs.ingest.spark.read
        import odvs.ingest.spark.write  # noqa: F401

    gc.freeze()
    manager()
