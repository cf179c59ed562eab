"""The registry's database, and its record of each dataset."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import odvs
from odvs.registry import database
from odvs.registry.database import transaction
from odvs.registry.tables import REVISION, VERSION_TABLE, metadata
from odvs_tests.services import on

on_each_database = on("folder", "stack")
# It prints the server's process for the parent, for a child that exits normally, and the parent.
FORKING = """
import os, odvs
from odvs.io import databases
from odvs.registry.database import transaction

databases.IDLE_POOL_SECONDS = 600

def session():
    with transaction(odvs.open().settings) as connection:
        print(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar(), flush=True)

session()
if os.fork():
    os.wait()
session()
"""


@pytest.fixture
def store(backend):
    return odvs.open()


def query(store, sql):
    uri = store.settings.registry_uri or f"sqlite:///{store.settings.home}/registry/registry.db"
    uri = uri.replace("postgresql:", "postgresql+psycopg:")
    with sa.create_engine(uri, poolclass=sa.NullPool).begin() as connection:
        result = connection.exec_driver_sql(sql)
        return result.all() if result.returns_rows else None


def commit(store, rows, **options):
    return store.dataset("My Data").commit(pa.table({"n": range(rows)}), **options)


@on_each_database
@pytest.mark.parametrize("by_migrations", [True, False])
def test_a_new_registry_and_the_migrations_have_the_declared_tables(
    store, by_migrations, monkeypatch
):
    if by_migrations:
        monkeypatch.setattr(database, "_create", database.upgrade)
    with transaction(store.settings) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


@on("stack")
def test_it_shares_a_database_with_the_catalog_and_with_dagster(store):
    query(store, "CREATE TABLE alembic_version AS SELECT '29b539ebc72a' AS version_num")
    query(store, "CREATE TABLE datasets (theirs text)")
    assert commit(store, 1, description="ours").warnings == []
    assert query(store, "SELECT * FROM alembic_version") == [("29b539ebc72a",)]
    tables = query(store, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    others = {name for (name,) in tables if not name.startswith(("odvs_", "iceberg_"))}
    assert others == {"alembic_version", "datasets"}


@on_each_database
def test_racing_transactions_migrate_once_and_lose_no_update(store):
    def count(_):
        with transaction(store.settings) as connection:
            connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS counted (n integer)")
            found = connection.exec_driver_sql("SELECT count(*) FROM counted").scalar_one()
            connection.exec_driver_sql(f"INSERT INTO counted VALUES ({found})")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(24)))
    assert query(store, "SELECT n FROM counted ORDER BY n") == [(n,) for n in range(24)]


@on_each_database
def test_description_and_tags_stay_until_others_are_given(store):
    commit(store, 1, description="first", tags=["a", "b"])
    commit(store, 2)
    assert (store.info("my_data").description, store.info("my_data").tags) == ("first", ["a", "b"])
    commit(store, 2, tags=[])
    assert (store.info("my_data").description, store.info("my_data").tags) == ("first", [])


@on_each_database
def test_the_index_follows_main_and_an_overtaken_writer_does_not_set_it_back(store):
    commit(store, 1, version="v1")
    overtaken = store._backend.catalog.load("my_data")
    head = commit(store, 2, version="v2")
    commit(store, 3, branch="side")
    store._backend.registry.record(overtaken, None, None)
    found = query(store, "SELECT display_name, snapshot_id, version, row_count FROM odvs_datasets")
    assert found == [("My Data", head.snapshot_id, "v2", 2)]


def test_a_dry_run_registers_nothing(store):
    commit(store, 1, dry_run=True)
    assert not (store.settings.home / "registry").exists()


@pytest.mark.parametrize("revision", ["99", "9f3a"])
@on_each_database
def test_a_registry_from_a_newer_release_is_refused(store, revision):
    commit(store, 1)
    query(store, f"UPDATE odvs_alembic_version SET version_num = '{revision}'")
    with pytest.raises(odvs.StorageError, match="Upgrade"):
        store.info("my_data")


@on_each_database
def test_a_registry_from_before_the_first_release_is_refused_and_left_alone(store):
    commit(store, 1)
    query(store, "UPDATE odvs_alembic_version SET version_num = '5'")
    for use in (store.registry.list, store.registry.rebuild):
        with pytest.raises(odvs.StorageError, match="format 5, from before the first release"):
            use()
    assert query(store, "SELECT * FROM odvs_alembic_version") == [("5",)]


@on("registry_on_postgres")
def test_a_forked_child_neither_uses_nor_closes_its_parents_connection(store):
    printed = subprocess.check_output([sys.executable, "-c", FORKING], text=True)
    before, child, after = printed.split()
    assert before == after != child


def test_a_deleted_home_gets_a_new_registry(store):
    store.registry.define("Old", "Before")
    shutil.rmtree(store.settings.home)
    store.registry.define("New", "After")
    assert [term.term for term in store.registry.glossary()] == ["New"]


def test_a_commit_stands_when_the_registry_fails(store, write):
    write("home/registry/registry.db", "not a database" * 100)
    result = commit(store, 3, description="lost")
    assert "description and tags are not" in result.warnings[-1]
    assert len(store.read("my_data").to_arrow()) == 3
