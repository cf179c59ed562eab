"""`RegistryClient` against a real `odvs serve`, on each database."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import httpx
import psycopg
import pyarrow as pa
import pytest

import odvs
from odvs import RegistryClient
from odvs.access import ForbiddenSourceError
from odvs.catalog import Entry
from odvs.client import registry
from odvs.up.servers import front_ends
from odvs_tests.server.conftest import TOKEN, fill
from odvs_tests.services import PASSWORD, SECRET_KEY, free_port, on, serving, wait_for


@on("folder", "stack")
def test_the_client_against_a_server(backend, minio, postgres, store, tmp_path, monkeypatch):
    bucket, database, port = minio.new_bucket(), postgres.new_database(), free_port()
    minio.client.put_object(Bucket=bucket, Key="raw/telco.csv", Body=b"id,plan\n1,gold\n")
    with psycopg.connect(database) as connection:
        connection.execute("CREATE TABLE features (id bigint, score numeric(5, 2))")
    table, url, log = f"{database}.public.features", f"http://127.0.0.1:{port}", tmp_path / "log"
    roots = f"s3://{bucket}/raw,postgres://127.0.0.1:{postgres.port}"
    monkeypatch.setenv("ODVS_ALLOWED_SOURCES", roots)
    monkeypatch.setenv("ODVS_API_TOKEN", TOKEN)
    monkeypatch.setenv("ODVS_API_BODY_LIMIT", "100kB")
    monkeypatch.setenv("ODVS_LOG_LEVEL", "DEBUG")
    monkeypatch.setenv("ODVS_STRUCTURED_LOGS", str(backend == "stack"))
    [as_under_up] = front_ends({"api": port})
    bearer = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}

    with (
        serving(as_under_up.command(), port, log, signal.SIGINT) as server,
        RegistryClient(url=url) as client,
        httpx.Client(base_url=url, headers=bearer, trust_env=False, timeout=60) as http,
    ):
        fill(store)
        wait_for("the API", as_under_up.ready)
        registers_and_finds(client, bucket, table, monkeypatch)
        one_of_racing_edits_wins(client)
        reads_versions(client, store)
        refuses(client, http, url)
        answers = [
            http.get("/api/v1/datasets/lookup", params={"source": table}),
            http.get("/api/v1/datasets/lookup", params={"source": f"{table}2"}),
            http.post("/api/v1/datasets", json={"name": "again", "source": table}),
            http.post("/api/v1/datasets", json={"source": table}),
            http.get(f"/api/v1/datasets/{table}"),
            *(http.get(f"/api/v1/datasets/features/{part}") for part in ("card", "lineage")),
            http.get("/api/v1/export"),
        ]
        assert [answer.status_code for answer in answers] == [200, 404, 409, 422, 404, *[200] * 3]
        metrics = http.get("/metrics").text
        assert 'odvs_commits_total{dataset="orders",outcome="committed"} 3' in metrics

    assert server.returncode == 0
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    kept += every_row(store.settings.registry_uri)
    # The source itself is found in what is searched, and not by way of the log.
    assert any(b"public.features" in content for content in set(kept) - {log.read_bytes()})
    kept += [answer.content for answer in answers]
    for secret in (PASSWORD, SECRET_KEY, TOKEN):
        assert not any(secret.encode() in content for content in kept)
    if backend == "stack":
        lines = [json.loads(line) for line in log.read_text().splitlines()]
        assert ("/metrics", "DEBUG") in {(line.get("path"), line["level"]) for line in lines}
    else:
        assert re.search(r"INFO POST /api/v1/datasets 201 in \d+ ms", log.read_text())
    with pytest.raises(odvs.StorageError, match="cannot be reached"), RegistryClient(url) as late:
        late.list_datasets()


def registers_and_finds(client, bucket, table, monkeypatch):
    telco = client.create_dataset(
        name="Telco/EU", source=f"s3://{bucket}/raw/telco.csv", description="Calls", tags=["raw"]
    )
    features = client.create_dataset(name="Features", source=table)
    missing = client.create_dataset(name="lookup", source=f"s3://{bucket}/raw/none.csv")

    assert (telco.ol_namespace, telco.ol_name) == (f"s3://{bucket}", "raw/telco.csv")
    assert telco.openlineage_node_id == f"dataset:s3://{bucket}:raw/telco.csv"
    assert [field["name"] for field in telco.schema_fields] == ["id", "plan"]
    assert [field["type"] for field in features.schema_fields] == ["bigint", "numeric(5, 2)"]
    assert "not detected" in missing.warnings[0]
    with pytest.raises(ForbiddenSourceError):
        client.create_dataset(name="Private", source=f"s3://{bucket}/raw-private/a.csv")
    with pytest.raises(odvs.ConflictError, match=telco.id):
        client.create_dataset(name="Again", source=f"s3a://{bucket}/raw/telco.csv")

    monkeypatch.setattr(registry, "_PAGE_SIZE", 2)
    assert [d.name for d in client.list_datasets()] == ["Features", "lookup", "Orders", "Telco/EU"]
    assert client.list_datasets(tag="raw") == client.search("calls", column="plan") == [telco]
    assert client.get_dataset("Telco/EU") == client.get_dataset(telco.id) == telco
    assert client.get_dataset("lookup").id == missing.id
    assert client.lookup_dataset(f"jdbc:{table}") == features
    with pytest.raises(odvs.InputError, match="lookup_dataset"):
        client.get_dataset(table)
    assert client.delete_dataset(source=missing.source).id == missing.id
    with pytest.raises(odvs.NotFoundError):
        client.get_dataset(missing)


def one_of_racing_edits_wins(client):
    seen = client.get_dataset("features")

    def edit(number):
        try:
            return client.update_dataset(seen, description=f"Edit {number}")
        except odvs.ConflictError:
            return None

    with ThreadPoolExecutor(6) as pool:
        [winner] = filter(None, pool.map(edit, range(6)))
    assert client.get_dataset("features") == winner


def reads_versions(client, store):
    assert [entry["version"] for entry in client.versions("orders")] == ["v2", "v1"]
    assert client.rows("orders", "v1", columns=["id"], offset=4)["rows"] == [{"id": 4}]
    assert client.diff("orders", "v1", "v2")["changed_by_column"] == {"price": 3}
    pages = list(client.changes("orders", "v1", limit=4))
    assert [len(page["rows"]) for page in pages] == [3, 4, 2]
    assert [page["rows"] for page in client.changes("orders", pages[-1]["snapshot_id"])] == [[]]
    assert client.lineage("orders") == store.registry.lineage("orders").to_dict()
    assert client.card("orders", "v1") == store.registry.card("orders@v1").content
    assert client.pipelines("orders") == store.registry.pipelines("orders").to_dict()
    store.dataset("orders").commit(pa.table({"id": [1]}), allow_breaking=True)
    store.registry.keep_major("orders@1.x", retires="2999-01-31")
    with pytest.warns(odvs.RetirementWarning, match="2999-01-31"):
        assert client.rows("orders", "1.x")["total"] == 6


def refuses(client, http, url):
    for token in ("", "wrong"):
        with pytest.raises(odvs.InputError, match="token"), RegistryClient(url, token) as other:
            other.list_datasets()
    with pytest.raises(odvs.RejectedError, match="constraint"):
        client.update_dataset("orders", constraints={"checks": ["id > 1"]})
    for text in ("a\0", "a\ud800"):
        assert (
            http.put("/api/v1/glossary/a", content=json.dumps({"definition": text})).status_code
            == 422
        )
        for call in (client.get_dataset, client.search, client.lookup_dataset):
            with pytest.raises(odvs.InputError, match="text"):
                call(text)
    large = json.dumps({"description": "a" * 100_000}).encode()
    for content in (large, iter([large[:60_000], large[60_000:]])):
        assert http.put("/api/v1/datasets/orders", content=content).status_code == 413
    assert httpx.get(f"{url}/healthz", trust_env=False).json() == {"status": "ok"}


def every_row(uri):
    if uri is None:
        return []
    with psycopg.connect(uri) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        rows = (connection.execute(f"SELECT t::text FROM {name} t") for (name,) in tables)
        return [text.encode() for found in rows for (text,) in found]


def test_a_result_has_the_fields_of_an_entry():
    assert {field.name for field in fields(odvs.RegisteredDataset)} == set(Entry().to_dict())


@pytest.mark.parametrize(
    "url", ["localhost:8000", "http://u:hunter2@localhost", "http://[", "http://a:99999", None]
)
def test_a_bad_url_is_refused_unquoted(url):
    with pytest.raises(odvs.InputError, match="URL is not valid") as refusal:
        RegistryClient(url)
    assert "hunter2" not in str(refusal.value)


def test_the_client_is_light():
    code = "import sys; from odvs import RegistryClient; RegistryClient(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert "httpx" in loaded
    assert loaded.isdisjoint({"pyarrow", "pyiceberg", "sqlalchemy", "fastapi", "pandas", "numpy"})
