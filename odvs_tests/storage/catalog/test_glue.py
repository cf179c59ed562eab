"""Glue, on moto as a stand-in. The files lie in MinIO."""

import json
import sys
import uuid
from dataclasses import dataclass, field

import pytest
from pyiceberg.catalog.glue import GlueCatalog

import odvs
from odvs_tests.services import ACCESS_KEY, REGION, SECRET_KEY, free_port, serving
from odvs_tests.storage.catalog.conftest import add_table, as_json, configure, ids, rows


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("moto"), free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with serving(command, port, folder / "log", env={"AWS_EC2_METADATA_DISABLED": "true"}):
        yield f"http://127.0.0.1:{port}"


@dataclass
class Glue:
    """Adds what moto leaves out: an update must name the table's current version."""

    stock: GlueCatalog
    database: str
    bucket: str
    # Each takes the place of one UpdateTable, and is given the function that carries it out.
    updates: list = field(default_factory=list)
    calls: list = field(default_factory=list)

    def answer(self, request):
        self.calls.append(call := request.headers["x-amz-target"].partition(".")[2])
        if b'"closed"' in request.body or call == "GetDatabases":
            return as_json(400, {"__type": "AccessDeniedException"})
        if call != "UpdateTable":
            return request.pass_on()
        if self.updates:
            return self.updates.pop(0)(lambda: self._update(request))
        return self._update(request)

    def _update(self, request):
        asked = json.loads(request.body)
        table = self.stock.glue.get_table(
            DatabaseName=self.database, Name=asked["TableInput"]["Name"]
        )
        if asked["VersionId"] != table["Table"]["VersionId"]:
            return as_json(400, {"__type": "ConcurrentModificationException"})
        return request.pass_on()


@pytest.fixture
def glue(moto, minio_server, relay, monkeypatch):
    bucket, database = minio_server.new_bucket(), f"db_{uuid.uuid4().hex[:8]}"
    properties = {
        "warehouse": f"s3://{bucket}/lake",
        "glue.endpoint": moto,
        "glue.region": REGION,
        "glue.access-key-id": "glue-key",
        "glue.secret-access-key": "glue-secret",
        "s3.endpoint": minio_server.endpoint,
        "s3.region": REGION,
        "s3.access-key-id": ACCESS_KEY,
        "s3.secret-access-key": SECRET_KEY,
    }
    glue = Glue(GlueCatalog("prod", **properties), database, bucket)
    add_table(glue.stock, (database, "orders"), 1)
    properties |= {"glue.endpoint": relay(moto, glue.answer), "glue.max-retries": "1"}
    variables = {n.replace(".", "__").replace("-", "_"): v for n, v in properties.items()}
    configure(monkeypatch, type="glue", **variables)
    monkeypatch.setenv("ODVS_ICEBERG_DB", database)
    return glue


def in_stock(glue, name="orders"):
    return sorted(glue.stock.load_table((glue.database, name)).scan().to_arrow()["id"].to_pylist())


def failing(_):
    return as_json(500, {"__type": "InternalServiceException"})


def test_its_tables_are_read_tagged_and_committed_to(glue):
    csv = {"Name": "plain", "Parameters": {"classification": "csv"}}
    glue.stock.glue.create_table(DatabaseName=glue.database, TableInput=csv)
    store = odvs.open()
    assert store.datasets() == ["orders"]
    assert ids(odvs.open(iceberg_db="absent").read(f"{glue.database}.orders")) == [1]
    assert all(call.startswith("Get") for call in glue.calls)
    store.tag("orders", "v1")
    store.dataset("orders").commit(rows(1, 2), version="v2")
    assert (in_stock(glue), ids(store.read("orders@v1"))) == ([1, 2], [1])

    store.dataset("new").commit(rows(5))
    store.table.rename("new", "newer")
    assert in_stock(glue, "newer") == [5]
    place = f"s3://{glue.bucket}/lake/{glue.database}.db/new-"
    assert store.table.info("newer").location.startswith(place)
    assert store.gc(now=True).failures == []
    with pytest.raises(odvs.StorageError, match="no Iceberg table"):
        store.dataset("plain").commit(rows(1))
    with pytest.raises(odvs.InputError, match="in Spark: it is Glue"):
        store.spark()


def test_a_commit_that_loses_a_race_starts_again(glue):
    def overtaken(update):
        glue.stock.load_table((glue.database, "orders")).append(rows(2))
        return update()

    glue.updates.append(overtaken)
    odvs.open().dataset("orders").commit(rows(3), incremental=True)
    assert in_stock(glue) == [1, 2, 3]


def test_a_commit_whose_answer_is_lost_lands_once(glue):
    glue.updates.append(lambda update: failing(update()))
    store = odvs.open()
    assert store.dataset("orders").commit(rows(1, 2)).status == "committed"
    assert (in_stock(glue), len(store.log("orders"))) == ([1, 2], 2)


def test_a_commit_whose_answer_is_lost_stands_after_it_has_left_the_metadata_log(glue):
    def orders():
        return glue.stock.load_table((glue.database, "orders"))

    def buried(update):
        update()
        for number in (3, 4):
            orders().append(rows(number))
        return failing(None)

    with orders().transaction() as change:
        change.set_properties({"write.metadata.previous-versions-max": "1"})
    glue.updates.append(buried)
    assert odvs.open().dataset("orders").commit(rows(2), incremental=True).status == "committed"
    assert (in_stock(glue), len(orders().snapshots())) == ([1, 2, 3, 4], 4)


def test_a_commit_that_may_yet_land_keeps_its_files(glue):
    held = []
    glue.updates += [lambda update: failing(held.append(update))] * 2
    with pytest.raises(odvs.CommitOutcomeUnknownError):
        odvs.open().dataset("orders").commit(rows(1, 2))
    assert in_stock(glue) == [1]
    held[0]()
    assert in_stock(glue) == [1, 2]


def test_a_refused_commit_leaves_nothing(glue, minio_server):
    before = minio_server.sizes(glue.bucket)
    glue.updates.append(lambda _: as_json(400, {"__type": "AccessDeniedException"}))
    with pytest.raises(odvs.StorageError, match=r"Glue catalog failed.*AccessDenied"):
        odvs.open().dataset("orders").commit(rows(1, 2))
    assert minio_server.sizes(glue.bucket) == before


@pytest.mark.parametrize("event", ["a commit", "a lost answer"])
def test_a_rename_loses_no_commit(glue, event):
    def overtaken(update):
        glue.stock.load_table((glue.database, "orders")).append(rows(2))
        return update()

    glue.updates.append(overtaken if event == "a commit" else lambda update: failing(update()))
    store = odvs.open()
    store.table.rename("orders", "sales")
    assert store.datasets() == ["sales"]
    assert in_stock(glue, "sales") == ([1, 2] if event == "a commit" else [1])


def test_a_commit_keeps_the_rest_of_the_entry(glue):
    client, at = glue.stock.glue, {"DatabaseName": glue.database}
    entry = client.get_table(Name="orders", **at)["Table"]
    fields = {name: entry[name] for name in ("Name", "Parameters", "StorageDescriptor")}
    described = {"Owner": "sales", "Description": "One row for each order"}
    client.update_table(TableInput=fields | described, **at)
    for number in (2, 3):
        odvs.open().dataset("orders").commit(rows(number), incremental=True)
    entry = client.get_table(Name="orders", **at)["Table"]
    assert described.items() <= entry.items()
    properties = glue.stock.load_table((glue.database, "orders")).properties
    assert {name for name in entry["Parameters"] if name.startswith("odvs.")} <= properties.keys()


def test_a_login_needs_no_right_to_the_store_s_own_namespace(glue, monkeypatch, cli, write):
    monkeypatch.setenv("ODVS_ICEBERG_DB", "closed")
    name, source = f"{glue.database}.orders", write("a.csv", "id\n1\n2\n")
    for command in (
        ("log", name),
        ("tag", name, "v1"),
        ("ingest", "--source", source, "--dataset-name", name),
        ("gc", name),
        ("table", "drop", name),
        ("table", "restore", name),
    ):
        assert cli(*command).status == 0, command
    assert in_stock(glue) == [1, 2]
    assert "AccessDenied" in cli("log", "orders").err
