"""The hidden branch on which another engine's rows are checked."""

import pyarrow as pa
import pytest

from odvs.storage.metadata import expiry
from odvs.storage.write.refs import CommitConflictError
from odvs.storage.write.staging import StagingBranch, staging
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.histories import later


def test_gc_releases_the_stage_of_a_killed_process_after_a_day(store, monkeypatch):
    store.dataset("t").commit(pa.table({"n": [1]}))
    catalog = store._backend.catalog
    monkeypatch.setattr(StagingBranch, "discard", lambda _: None)
    with staging(catalog, "main", catalog.load("t").ref("main")) as stage:
        stock_table(store, "t").append(pa.table({"n": [2]}), branch=stage.name)
    store.gc("t", now=True)
    staged = stage.written().id
    with later(expiry.WAIT_SECONDS + 60):
        assert store.gc("t", now=True).datasets[0].removed == [staged]
    assert catalog.load("t").holds == {}
    assert store.read("t").to_arrow()["n"].to_pylist() == [1]
    with pytest.raises(CommitConflictError):
        stage.written()
