"""A commit that fails at any point leaves nothing visible."""

import errno
import os
import stat
from itertools import count

import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.serializers import FromInputFile
from sqlalchemy.exc import OperationalError

import odvs
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import catalog_class, stock_catalog, stock_table
from odvs_tests.storage.warehouse import FIRST, SECOND, read, stored_files


def visible(store):
    catalog = stock_catalog(store)
    names = catalog.list_tables(store.settings.iceberg_db)
    return {name: catalog.load_table(name).metadata for name in names}


def registered(store):
    return store._backend.registry.entry("t").description


def stop_at_write(patch, number, stop):
    """A file's write ends with its sync, which is where a full disk shows."""
    writes, real = count(), os.fsync

    def fsync(handle):
        if stat.S_ISREG(os.fstat(handle).st_mode) and next(writes) == number:
            stop()
        real(handle)

    patch.setattr(os, "fsync", fsync)


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def connection_lost(catalog, *_):
    if not isinstance(catalog, SqlCatalog):
        raise ConnectionResetError("connection lost")
    raise OperationalError("COMMIT", None, Exception("connection lost"))


def lose_replies(patch, backend):
    kind = catalog_class(backend)
    real = kind.commit_table
    patch.setattr(kind, "commit_table", lambda *given: connection_lost(given[0], real(*given)))


def commit_second(store):
    return store.dataset("t").commit(SECOND, version="v2", description="second")


def test_a_full_disk_at_any_write_leaves_no_trace(prepared, monkeypatch):
    before, files = visible(prepared), stored_files(prepared)
    for number in count():
        with monkeypatch.context() as patch:
            stop_at_write(patch, number, disk_full)
            try:
                commit_second(prepared)
                break
            except odvs.StorageError as error:
                assert "No space left" in str(error)
        assert visible(prepared) == before
        assert registered(prepared) is None
        assert stored_files(prepared) == files
    # Data, order, manifest, manifest list, record and metadata.
    assert number >= 6
    assert read(prepared, "v2").equals(SECOND)


def test_a_failed_catalog_commit_leaves_no_trace(prepared, monkeypatch):
    before, files = visible(prepared), stored_files(prepared)
    monkeypatch.setattr(SqlCatalog, "commit_table", connection_lost)
    with pytest.raises(odvs.StorageError, match="connection lost"):
        commit_second(prepared)
    assert visible(prepared) == before
    assert registered(prepared) is None
    assert stored_files(prepared) == files


@on_every_backend
def test_a_commit_whose_reply_is_lost_is_reported_as_landed(prepared, monkeypatch, backend):
    lose_replies(monkeypatch, backend)
    result = commit_second(prepared)
    assert stock_table(prepared, "t").refs()["v2"].snapshot_id == result.snapshot_id
    assert read(prepared, "v2").equals(SECOND)
    assert registered(prepared) == "second"


@on_every_backend
def test_a_new_name_whose_reply_is_lost_is_reported_as_landed(store, monkeypatch, backend):
    first = store.dataset("t").commit(FIRST)
    lose_replies(monkeypatch, backend)
    assert store.dataset("t").commit(FIRST, version="again").status == "unchanged"
    assert stock_table(store, "t").refs()["again"].snapshot_id == first.snapshot_id


@on_every_backend
def test_files_stay_when_the_catalog_cannot_say_whether_the_commit_landed(
    prepared, monkeypatch, backend
):
    kind = catalog_class(backend)
    real = kind.commit_table
    with monkeypatch.context() as patch:

        def commit_then_vanish(*given):
            real(*given)
            patch.setattr(kind, "load_table", connection_lost)
            connection_lost(*given)

        patch.setattr(kind, "commit_table", commit_then_vanish)
        with pytest.raises(odvs.CommitOutcomeUnknownError):
            commit_second(prepared)
    assert read(prepared, "v2").equals(SECOND)


@pytest.mark.parametrize(
    "options",
    [{"contract": {"min_rows": 99}}, {"key": ["kind"]}, {"partition_columns": ["amount"]}],
    ids=["contract", "key", "partitioning"],
)
@on_every_backend
def test_a_refused_commit_leaves_no_trace(prepared, options):
    before, files = visible(prepared), stored_files(prepared)
    with pytest.raises((odvs.RejectedError, odvs.InputError)):
        prepared.dataset("t").commit(SECOND, version="v2", description="second", **options)
    assert (visible(prepared), stored_files(prepared)) == (before, files)
    assert registered(prepared) is None


def test_a_reader_whose_metadata_file_is_dropped_meanwhile_reads_the_new_one(store, monkeypatch):
    store.dataset("t").commit(FIRST)
    (first,), real = stored_files(store, "*.metadata.json"), FromInputFile.table_metadata

    def overtaken(file):
        monkeypatch.setattr(FromInputFile, "table_metadata", real)
        for number in range(11):
            store.tag("t", f"v{number}")
        assert not first.exists()
        return real(file)

    monkeypatch.setattr(FromInputFile, "table_metadata", overtaken)
    assert read(store, "v10").equals(FIRST)
