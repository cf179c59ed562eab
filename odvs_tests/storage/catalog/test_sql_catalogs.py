"""A team's SQL catalog: finding it, leaving it alone, and living with its tables."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

import odvs
from odvs.lineage.naming import in_catalog
from odvs_resources import IcebergCatalog
from odvs_tests.server.conftest import client_of
from odvs_tests.storage.catalog.conftest import add_table, configure, contents, ids, rows, spoil

LOOKS = [
    ("table", "list"),
    ("remote", "list"),
    ("pipeline", "list"),
    ("registry", "search"),
    ("gc", "--dry-run"),
]


def test_looking_changes_nothing(team, lake, cli):
    before = contents(lake)
    for command in [
        *LOOKS,
        *((verb, "sales.orders") for verb in ("log", "info", "verify", "tag", "branch")),
        ("diff", "sales.orders", "sales.orders"),
        ("export", "sales.orders", "--output", "a.csv"),
        ("table", "info", "sales.orders"),
        ("sql", "FROM sales.orders"),
    ]:
        assert (outcome := cli(*command)).status == 0, (command, outcome.err)
    assert cli("log", "absent.orders").status == 2
    assert contents(lake) == before


def test_a_reader_needs_no_right_to_write(postgres, monkeypatch, cli):
    uri = postgres.new_database()
    read_only = f"{uri}?options=-c%20default_transaction_read_only%3Don"
    for name in ("ODVS_CATALOG_URI", "ODVS_REGISTRY_URI"):
        monkeypatch.setenv(name, read_only)
    for command in LOOKS:
        assert (outcome := cli(*command)).status == 0, (command, outcome.err)
    odvs.open(catalog_uri=uri, registry_uri=uri).dataset("t").commit(rows(1))
    for command in [*LOOKS, ("log", "t"), ("registry", "lineage", "--dataset", "t")]:
        assert (outcome := cli(*command)).status == 0, (command, outcome.err)
    with psycopg.connect(read_only) as connection, pytest.raises(psycopg.Error, match="read-only"):
        connection.execute("DELETE FROM iceberg_tables")


def test_new_tables_go_where_the_team_keeps_its_own(team, lake, tmp_path):
    team.create_namespace("placed", {"location": f"{lake}/apart/"})
    for home in ("one", "two"):
        store = odvs.open(tmp_path / home, iceberg_db="sales")
        store.dataset(home).commit(rows(1))
        store.dataset(f"placed.{home}").commit(rows(1))
        assert (
            team.load_table(("sales", home)).location().startswith(f"file://{lake}/tables/sales/")
        )
        assert (
            team.load_table(("placed", home)).location().startswith(f"file://{lake}/apart/{home}")
        )
        store = odvs.open(tmp_path / home)
        store.dataset(home).commit(rows(1))
        assert team.load_table(("odvs", home)).location().startswith(f"file://{lake}/tables/odvs/")
    for namespace in ("sales", "odvs"):
        assert team.load_namespace_properties(namespace) == {"exists": "true"}


def test_a_warehouse_that_has_none_of_the_tables_does_not_bind(team):
    # As the released ODVS left it after a mere look.
    team.update_namespace_properties("sales", updates={"odvs.warehouse": "file:///elsewhere"})
    assert ids(odvs.open(iceberg_db="sales").read("orders")) == [1, 2]


def test_java_s_layout_is_used_as_it_is(team, lake, cli, write):
    with closing(sqlite3.connect(lake / "catalog.db", isolation_level=None)) as database:
        database.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
        made = cli("ingest", "--source", write("a.csv", "id\n1\n"), "--dataset-name", "sales.new")
        assert (made.status, made.err) == (0, "")
        found = database.execute("SELECT * FROM iceberg_tables ORDER BY 3").fetchall()
    assert [(row[0], row[2], len(row)) for row in found] == [
        ("prod", "new", 5),
        ("prod", "orders", 5),
    ]


def test_a_view_is_no_dataset_and_a_table_of_no_type_is_one(team, lake):
    add_table(team, ("sales", "recent"), 1)
    with closing(sqlite3.connect(lake / "catalog.db", isolation_level=None)) as database:
        kind = "CASE table_name WHEN 'recent' THEN 'VIEW' END"
        database.execute(f"UPDATE iceberg_tables SET iceberg_type = {kind}")
    assert odvs.open(iceberg_db="sales").datasets() == ["orders"]


def test_a_relative_path_means_the_file_in_the_working_folder(tmp_path, monkeypatch):
    for name in ("a", "b"):
        (folder := tmp_path / name).mkdir()
        monkeypatch.chdir(folder)
        store = odvs.open("home", catalog_uri="sqlite:///c.db", registry_uri="sqlite:///r.db")
        store.dataset(name).commit(rows(1), description=name)
        assert (store.datasets(), store.info(name).description) == ([name], name)
        assert {path.name for path in folder.glob("*.db")} == {"c.db", "r.db"}


def test_two_catalogs_of_one_database_stay_apart(tmp_path):
    uri = f"sqlite:///{tmp_path}/shared.db"
    first = odvs.open(catalog_uri=uri, registry_uri=uri)
    second = IcebergCatalog(catalog_name="two", catalog_uri=uri, registry_uri=uri).open()
    first.dataset("t").commit(rows(1), description="first")
    assert second.datasets() == []
    second.dataset("t").commit(rows(2), description="second")
    second.registry.rebuild()
    assert (ids(first.read("t")), first.registry.info("t").description) == ([1], "first")
    assert (ids(second.read("t")), second.registry.info("t").description) == ([2], "second")
    assert [in_catalog(s.settings, "t").name for s in (first, second)] == ["odvs.t", "two.odvs.t"]


def test_pyiceberg_s_file_is_followed_only_by_name(team, lake, write, monkeypatch):
    entry = f"    uri: {os.environ['ODVS_CATALOG_URI']}\n    warehouse: {lake}/new\n"
    write(".pyiceberg.yaml", f"default-catalog: prod\ncatalog:\n  prod:\n{entry}  odvs:\n{entry}")
    monkeypatch.delenv("ODVS_CATALOG_URI")
    store = odvs.open()
    assert ids(store.read("sales.orders")) == [1, 2]
    store.dataset("t").commit(rows(1))
    assert team.load_table("odvs.t").location().startswith(f"file://{lake}/new/odvs/t-")
    with pytest.raises(odvs.InputError, match='Did you mean "prod"'):
        odvs.open(catalog_name="prd")

    monkeypatch.delenv("ODVS_CATALOG_NAME")
    before = contents(lake)
    odvs.open().dataset("own").commit(rows(1))
    assert (odvs.open().datasets(), contents(lake)) == (["own"], before)


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"uri": "thrift://127.0.0.1:1"}, 'type "hive"'),
        ({"type": "sql", "uri": "mysql://me:xq7@127.0.0.1/db"}, "uri of catalog"),
        ({"type": "rest", "uri": "sqlite:///a.db"}, "not one of a rest"),
        ({"type": "glue", "glue__max_retries": "x"}, "An option of"),
        ({"uri": "sqlite:///a.db", "s3__role_arn": "a"}, "s3.role-arn"),
    ],
)
def test_a_configuration_that_cannot_be_followed_is_refused(monkeypatch, cli, properties, message):
    configure(monkeypatch, **properties)
    outcome = cli("table", "list")
    assert (outcome.status, message in outcome.err, "xq7" in outcome.err) == (2, True, False)


@pytest.mark.parametrize("text", ["catalog:\n  prod:\n    credential: id:xq7: x\n", ""])
def test_a_faulty_file_of_pyiceberg_s_is_named_and_not_quoted(write, text):
    write(".pyiceberg.yaml", text)
    command = [sys.executable, "-m", "odvs.cli", "log", "t"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "xq7" in done.stderr) == (2, False)
    assert ".pyiceberg.yaml" in done.stderr and ("line 3" in done.stderr) == bool(text)


def test_a_table_on_an_unknown_file_system_fails_alone(team, lake):
    with closing(sqlite3.connect(lake / "catalog.db")) as database, database:
        database.execute(
            "UPDATE iceberg_tables SET metadata_location = 'other://t/1.metadata.json'"
        )
    store = odvs.open(iceberg_db="sales")
    assert "file system that ODVS cannot open" in store.table.list()[0].error
    assert store.gc().failures == []


def test_a_login_that_pyiceberg_does_not_know_is_refused(write, cli, monkeypatch, closed_port):
    entry = f"    uri: http://127.0.0.1:{closed_port}\n    auth:\n      type: custom\n"
    write(".pyiceberg.yaml", f"catalog:\n  prod:\n{entry}")
    monkeypatch.setenv("ODVS_CATALOG_NAME", "prod")
    outcome = cli("log", "t")
    assert (outcome.status, "auth.impl" in outcome.err) == (2, True)


def test_a_table_that_cannot_be_loaded_fails_alone(team, cli, monkeypatch):
    monkeypatch.setenv("ODVS_ICEBERG_DB", "sales")
    store = odvs.open()
    for name in ("good", "gone"):
        store.dataset(name).commit(rows(1))
    spoil(add_table(team, ("sales", "events"), 1))
    listing = cli("table", "list")
    assert (listing.status, "good" in listing.out) == (0, True)
    assert "events cannot be read" in listing.err and "variant" in listing.err
    assert [(t.table, t.rows) for t in store.table.list() if t.error] == [("events", None)]
    collected = store.gc()
    assert [dataset.dataset for dataset in collected.datasets] == ["gone", "good"]
    assert any("events" in text and "variant" in text for text in collected.warnings)
    rebuilt = store.registry.rebuild()
    assert (rebuilt.failed, "variant" in rebuilt.warnings[0]) == (("events",), True)
    assert store.registry.rebuild_lineage() == 0
    assert store.verify("good").fingerprint
    assert ids(store.sql("FROM good")) == [1]
    api = client_of(store)
    assert api.get("/datasets").status_code == 200
    assert "variant" in api.get("/datasets/events/versions").text
    store.remote_add("origin", "remote")
    store.remote_remove("origin")
    assert store.table.drop("gone", purge=True).deleted_files


@pytest.mark.parametrize("namespace", ["odvs", "sales"])
def test_gc_sweeps_no_folder_but_its_own(team, lake, namespace):
    store = odvs.open(iceberg_db=namespace)
    team.create_namespace("odvs", {"odvs.warehouse": f"file://{store.settings.home}/warehouse"})
    store.dataset("t").commit(rows(1))
    folder = team.load_table((namespace, "t")).location().removeprefix("file://").rpartition("/")[0]
    theirs, ours = (
        lake.joinpath(folder, path)
        for path in ("events-20240101/data/part-0.parquet", f"t-0123abcd/data/{'a' * 20}-0.parquet")
    )
    for path in (theirs, ours):
        path.parent.mkdir(parents=True)
        path.touch()
        os.utime(path, (0, 0))
    broken = add_table(team, (namespace, "broken"), 1)
    spoil(broken)
    assert store.gc().deleted_files == []
    team.drop_table(broken.name())
    store.gc()
    assert (theirs.exists(), ours.exists()) == (True, namespace == "sales")
