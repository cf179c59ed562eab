"""ODVS and pyiceberg read the same entries from a manifest, whichever of them wrote it."""

from collections.abc import Mapping

import pyarrow as pa
import pytest
from pyiceberg.typedef import Record

from odvs.storage.files import avro
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs_tests.stock_readers import stock_table


def plain(value):
    """Spell records out, since pyiceberg compares some of them by their paths alone."""
    if isinstance(value, Record | list | tuple):
        return [plain(value[at]) for at in range(len(value))]
    return dict(value) if isinstance(value, Mapping) else value


@pytest.mark.parametrize("values", [[1, 2, 3, 4, 5], list("abcde")])
def test_entries_equal_pyiceberg_s_across_blocks_and_types_of_partition(store, monkeypatch, values):
    monkeypatch.setattr(avro, "_BLOCK_ENTRIES", 2)
    frame = pa.table({"p": values})
    store.dataset("t").commit(frame, partition_columns=["p"])
    store.execute("DELETE FROM t WHERE p = $p", parameters={"p": values[0]})
    (table := stock_table(store, "t")).append(frame[:1])

    stock = table.current_snapshot().manifests(table.io)
    backend = store._backend
    found = SnapshotReader(backend.catalog.load("t").ref("main"), backend.workspace()).manifests
    assert plain(found) == plain([(one, one.fetch_manifest_entry(table.io)) for one in stock])
    partitions = [entry.data_file.partition[0] for _, entries in found for entry in entries]
    assert sorted(partitions) == values
