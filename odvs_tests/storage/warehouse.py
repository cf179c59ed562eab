"""Frames to commit, and looks at the warehouse that do not go through ODVS."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from odvs_tests.services import Minio
from odvs_tests.stock_readers import stock_table

_minio = cache(Minio)


def events(count, seed=0):
    """Rows that do not compress away."""
    random = np.random.default_rng(seed)
    return pa.table(
        {
            "id": np.arange(count),
            "amount": random.random(count),
            "token": pa.array(random.integers(0, 2**62, count)).cast(pa.string()),
            "kind": random.integers(0, 4, count),
        }
    )


def edited(table, rows):
    amounts = table["amount"].to_numpy().copy()
    amounts[rows] += 1
    return table.set_column(table.schema.get_field_index("amount"), "amount", pa.array(amounts))


FIRST = events(20)
SECOND = edited(FIRST, [3]).append_column("new", pa.nulls(20, pa.int64()))


def stored_files(store, pattern="*"):
    """The size of each file in the warehouse."""
    if store.settings.s3_bucket:
        bucket = store.settings.s3_bucket.partition("/")[0]
        sizes = _minio(store.settings.s3_endpoint_url).sizes(bucket)
        found = {local(f"s3://{bucket}/{key}"): size for key, size in sizes.items()}
        return {path: size for path, size in found.items() if path.match(pattern)}
    found = (store.settings.home / "warehouse").rglob(pattern)
    return {path: path.stat().st_size for path in found if path.is_file()}


def commit_and_list(store, frame, **options):
    """Commit to dataset t. Returns the size of each file that this added."""
    before = stored_files(store)
    store.dataset("t").commit(frame, **options)
    return {path: size for path, size in stored_files(store).items() if path not in before}


def in_data_folder(files):
    return {path: size for path, size in files.items() if path.parent.name == "data"}


def is_sidecar(path):
    return path.name.endswith(("-odvs.json", "-order.parquet", "-tombstones.parquet"))


def live_files(store, ref="main"):
    """The data files and the delete files of dataset t, by stock pyiceberg."""
    table = stock_table(store, "t")
    tasks = list(table.scan(snapshot_id=table.refs()[ref].snapshot_id).plan_files())
    deletes = {local(file.file_path) for task in tasks for file in task.delete_files}
    return {local(task.file.file_path) for task in tasks}, deletes


def local(location):
    return Path(location.removeprefix("file://"))


def read(store, ref="main"):
    return store.read(f"t@{ref}").to_arrow()
