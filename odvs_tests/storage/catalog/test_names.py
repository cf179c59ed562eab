"""Tables of other namespaces, and names that ODVS would not give."""

import pytest

import odvs
from odvs_tests.pipelines.conftest import pipeline
from odvs_tests.server.conftest import client_of
from odvs_tests.storage.catalog.conftest import add_table, ids, rows, spoil


def every_table(catalog):
    namespaces = [("odvs",), ("sales",), ("sales", "eu")]
    present = filter(catalog.namespace_exists, namespaces)
    return sorted(table for namespace in present for table in catalog.list_tables(namespace))


@pytest.mark.parametrize(
    ("identifier", "name"),
    [
        (("odvs", "Orders"), "Orders"),
        (("odvs", "raw__orders"), "raw__orders"),
        (("odvs", "v1.2 x"), "v1.2 x"),
        (("sales", "Items"), "sales.Items"),
        (("sales", "eu", "orders"), "sales.eu.orders"),
    ],
)
def test_a_table_works_under_the_catalog_s_name(team, cli, write, tmp_path, identifier, name):
    add_table(team, identifier, 7)
    before, store = every_table(team), odvs.open()
    store.tag(name, "v1")
    source = write("a.csv", "id\n7\n8\n")
    made = cli(
        "ingest", "--source", source, "--dataset-name", name, "--version-tag", "v2", "--json"
    )
    assert (made.json["table"], every_table(team)) == (name, before)
    assert team.load_table(identifier).scan().to_arrow()["id"].to_pylist() == [7, 8]
    assert [entry.version for entry in store.log(name)] == ["v2", "v1"]
    assert store.diff(f"{name}@v1", f"{name}@v2").added == 1
    assert ids(store.sql(f'FROM "{name}@v1"')) == [7]
    assert client_of(store).get(f"/datasets/{name}/versions").status_code == 200
    store.registry.rebuild()
    assert store.registry.info(name).stored_name == name

    store.pin(f"{name}@v1")
    store.remote_add("origin", tmp_path / "remote")
    store.push(name)
    for bring in ("sync", "pull"):
        elsewhere = {"catalog_uri": f"sqlite:///{tmp_path}/{bring}.db", "lock": "odvs.lock"}
        clone = odvs.open(tmp_path / bring, **elsewhere)
        clone.remote_add("origin", tmp_path / "remote")
        clone.sync() if bring == "sync" else clone.pull(name)
        assert ids(clone.read(name)) == [7]
    assert [pin.dataset for pin in store.unpin(name).pins] == [name]

    store.table.drop(name)
    with pytest.raises(odvs.NotFoundError):
        store.read(name)
    store.table.restore(name)
    assert (ids(store.read(name)), every_table(team)) == ([7, 8], before)


def test_a_repair_reaches_other_namespaces_and_passes_over_an_unreadable_table(team, lake):
    spoil(add_table(team, ("odvs", "odd"), 1))
    store = odvs.open()
    store.dataset("sales.orders").commit(rows(7, 8), key=["id"])
    (record,) = lake.rglob("*-odvs.json")
    record.unlink()
    with pytest.raises(odvs.StorageError, match="odvs repair"):
        store.dataset("sales.orders").commit(rows(8, 9), incremental=True)
    report = store.repair()
    assert report.datasets == ["sales.orders"]
    assert "variant" in report.warnings[0]
    store.dataset("sales.orders").commit(rows(8, 9), incremental=True)
    assert ids(store.read("sales.orders")) == [7, 8, 9]


def test_case_matters_only_where_it_tells_tables_apart(team):
    store = odvs.open(iceberg_db="sales")
    add_table(team, ("sales", "Items"), 3)
    assert store.dataset("items").commit(rows(3, 4), force=True).table == "Items"
    add_table(team, ("sales", "ITEMS"), 5)
    assert (ids(store.read("Items")), ids(store.read("ITEMS"))) == ([3, 4], [5])
    with pytest.raises(odvs.InputError, match="could mean"):
        store.dataset("items").commit(rows(6))


@pytest.mark.parametrize(
    ("given", "stored", "rival"),
    [("sales.2024", "sales_2024", ("sales", "2024")), ("Items", "items", ("odvs", "Items"))],
)
def test_a_given_name_works_until_another_table_has_it_too(team, given, stored, rival):
    store = odvs.open()
    store.dataset(stored).commit(rows(1))
    # The name that the released ODVS would have recorded.
    team.load_table(("odvs", stored)).transaction().set_properties(
        {"odvs.name": given}
    ).commit_transaction()
    assert store.dataset(given).commit(rows(1, 2)).table == stored
    add_table(team, rival, 9)
    for use in (store.read, store.pin, lambda name: store.dataset(name).commit(rows(3))):
        with pytest.raises(odvs.InputError, match=f"could mean(.|\n)*rename {stored} {stored}"):
            use(given)
    store.table.rename(stored, stored)
    assert (ids(store.read(stored)), ids(store.read(given))) == ([1, 2], [9])


def test_a_dot_starts_a_namespace_only_if_there_is_one(team, tmp_path, monkeypatch):
    store = odvs.open()
    for typo in ("costs.2024", "prod.sales.orders"):
        with pytest.raises(odvs.InputError, match=r"has no namespace(.|\n)*It has .sales"):
            store.dataset(typo).commit(rows(1))
    with pytest.raises(odvs.InputError, match="Check ODVS_CATALOG_NAME"):
        odvs.open(catalog_name="prd").table.create("sales.new", {"id": "long"})
    monkeypatch.delenv("ODVS_CATALOG_NAME")
    own = odvs.open(tmp_path / "own", catalog_uri=f"sqlite:///{tmp_path}/own.db")
    assert own.dataset("costs.2024").commit(rows(1)).table == "costs_2024"
    monkeypatch.setenv("ODVS_CATALOG_NAME", "prod")
    assert store.dataset("sales.C++ jobs").commit(rows(1)).table == "sales.c_jobs"
    assert store.dataset("odvs.plain").commit(rows(1)).table == "plain"
    assert odvs.open(iceberg_db="sales").info("c++ jobs").dataset == "C++ jobs"
    with pytest.raises(odvs.RejectedError, match="is not dataset"):
        store.dataset("sales.C# jobs").commit(rows(2))
    with pytest.raises(odvs.InputError, match="outside the namespace sales"):
        store.table.rename("sales.c_jobs", "jobs")
    with pytest.raises(odvs.NotFoundError, match=r'Did you mean "sales\.orders"'):
        store.read("sales.order")


@pytest.mark.parametrize(("first", "twin"), [("raw__x", "raw_x"), ("Items", "items")])
def test_a_drop_or_purge_never_takes_a_table_of_a_similar_name(team, first, twin):
    for name in (first, twin):
        add_table(team, ("sales", name), 1)
    (store := odvs.open()).table.drop(f"sales.{first}")
    store.table.drop(f"sales.{first}", purge=True)
    for purge in (False, True):
        with pytest.raises(odvs.InputError, match="spell it as the catalog does"):
            store.table.drop(f"sales.{first}", purge=purge)
    assert every_table(team) == sorted([("sales", twin), ("sales", "orders")])


def test_a_team_s_table_is_renamed_as_it_is_spelled(team):
    store, name = odvs.open(), "orders"
    for new in ("raw__orders", "Raw__Orders", "orders"):
        store.table.rename(f"sales.{name}", f"sales.{new}")
        assert every_table(team) == [("sales", new)]
        name = new


def test_a_lock_file_is_read_from_the_table_s_own_namespace_too(team):
    odvs.open().pin("sales.orders")
    team.load_table("sales.orders").append(rows(3))
    store = odvs.open(iceberg_db="sales", lock="odvs.lock")
    assert ids(store.read("orders")) == ids(store.read("sales.orders")) == [1, 2]
    store.pin("orders@HEAD")
    assert ids(odvs.open(lock="odvs.lock").read("sales.orders")) == [1, 2, 3]
    assert [pin.dataset for pin in store.unpin("sales.orders").pins] == ["sales.orders"]
    assert list(team.load_table("sales.orders").refs()) == ["main"]


def test_sql_tells_the_namespaces_apart(team):
    add_table(team, ("main", "orders"), 4)
    (store := odvs.open()).dataset("orders").commit(rows(3))
    query = "FROM sales.orders UNION ALL FROM orders UNION ALL FROM odvs.orders"
    assert ids(store.sql(query)) == [1, 2, 3, 3]
    assert ids(store.sql("FROM main.orders")) == [4]
    with pytest.raises(odvs.InputError, match="cannot tell"):
        store.sql("FROM orders UNION ALL FROM main.orders")


def test_gc_keeps_what_a_pipeline_of_another_namespace_has_read(team):
    store, theirs = odvs.open(), odvs.open(iceberg_db="sales")
    theirs.dataset("items").commit(rows(1))
    store.pipelines.create(pipeline("report", "FROM i", reads={"i": "sales.items"}))
    store.pipelines.run("report")
    assert ids(store.read("report")) == [1]
    theirs.gc("items")
    store.gc("sales.items")
    assert any(name.startswith("input@") for name in team.load_table("sales.items").refs())


def test_a_foreign_key_means_one_table_from_every_namespace(team):
    store, theirs = odvs.open(), odvs.open(iceberg_db="sales")
    for one, parents in ((store, rows(9)), (theirs, rows(1))):
        one.dataset("parents").commit(parents)
    theirs.dataset("children").commit(rows(1))
    key = {"columns": ["id"], "dataset": "parents", "references": ["id"]}
    theirs.registry.constrain("children", foreign_keys=[key])
    for name in ("sales.children", "sales.parents"):
        with pytest.raises(odvs.RejectedError, match="constraint"):
            store.dataset(name).commit(rows(9), force=True)
    store.dataset("sales.children").commit(rows(1, None), force=True)
    with pytest.raises(odvs.InputError, match="another namespace"):
        store.registry.constrain("sales.children", foreign_keys=[key])
