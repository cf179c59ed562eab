"""`odvs.exploring`, and the paging of a diff."""

import io
import json
import shlex
import stat
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest

import odvs
from odvs import exploring
from odvs.storage.write.commit import Committer
from odvs_tests.conftest import ROOT
from odvs_tests.services import free_port


def uploaded(store, name, text):
    return exploring.temporary_upload(store, name, io.BytesIO(text.encode()))


def test_the_pages_of_a_diff_add_up_to_the_whole(store):
    old = {"id": range(30), "a": [float("nan")] * 30, "b": [0] * 30}
    new = {"id": range(10, 40), "a": [float("nan"), 1.0] * 15, "b": [1] * 30}
    store.dataset("t").commit(pa.table(old), version="v1", key=["id"])
    store.dataset("t").commit(pa.table(new), version="v2")
    diff = exploring.diff_versions(store, "t@v1", "t@v2")

    def ids(rows):
        return [n for offset in range(0, 28, 7) for n in rows(7, offset)["id"].to_pylist()]

    assert ids(diff.added_rows) == list(range(30, 40))
    assert ids(diff.removed_rows) == list(range(10))
    assert ids(lambda *page: diff.changed_rows(*page)[1]) == list(range(10, 30))
    assert diff.changed_columns(2, 4) == [{"b"}, {"a", "b"}]
    assert diff.changed_columns(2, 20) == []
    assert [cell["key"]["id"] for cell in diff.cells(1, 19)] == [29, 29]
    assert [diff.to_dict(5, offset)["truncated"] for offset in (14, 15)] == [True, False]
    with pytest.raises(odvs.InputError, match="negative"):
        diff.added_rows(1, -1)


def test_a_revision_is_never_a_file(store, write):
    store.dataset("t").commit(pa.table({"a": [1]}), version="v1.csv")
    write("t@v1.csv", "a\n2\n")
    assert exploring.diff_versions(store, "t", "t@v1.csv").added == 0
    with pytest.raises(odvs.NotFoundError):
        exploring.diff_versions(store, "t", str(write("other.csv", "a\n2\n")))


@pytest.mark.parametrize("incremental", [False, True])
def test_a_rehearsal_shows_the_diff_that_the_commit_then_has(store, write, incremental):
    store.ingest(write("a.csv", "ID,Item\n1,tea\n2,milk\n"), "t", version="v1", key=["id"])
    with uploaded(store, "b.csv", "ID,Item\n2, cream \n3,jam\n3,jam\n") as upload:
        seen = exploring.dry_run_upload(store, upload, "t", incremental=incremental, version="v2")
        assert len(store.log("t")) == 1
        exploring.commit_dry_run(store, upload, seen)

    assert (seen.result.status, seen.result.duplicates, seen.key) == ("dry_run", 1, ("id",))
    assert list(seen.diff.cells()) == [
        {"key": {"id": 2}, "column": "item", "old": "milk", "new": "cream"}
    ]
    assert seen.diff.removed == (0 if incremental else 1)
    names = {"old": "t@v1", "new": "b.csv"}
    assert seen.to_dict()["diff"] == store.diff("t@v1", "t@v2").to_dict() | names
    assert seen.first_rows == store.read("t@v2").to_arrow()


@pytest.mark.parametrize("exists", [False, True])
def test_a_rehearsed_commit_that_loses_a_race_is_not_made_on_the_new_head(
    store, monkeypatch, exists
):
    if exists:
        store.dataset("t").commit(pa.table({"a": [1]}))
    publish = Committer.commit

    def overtaken(committer, draft):
        monkeypatch.setattr(Committer, "commit", publish)
        odvs.open().dataset("t").commit(pa.table({"a": [1, 3]}))
        return publish(committer, draft)

    with uploaded(store, "a.csv", "a\n2\n") as upload:
        seen = exploring.dry_run_upload(store, upload, "t")
        monkeypatch.setattr(Committer, "commit", overtaken)
        with pytest.raises(exploring.StalePreviewError):
            exploring.commit_dry_run(store, upload, seen)
    assert store.read("t").to_arrow()["a"].to_pylist() == [1, 3]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("../../outside.csv", "outside.csv"),
        ("C:\\Users\\x\\*.csv", "*.csv"),
        ("..", "upload"),
        ("a\0\n.csv", "a.csv"),
        ("é" * 300 + ".csv", "é" * 98 + ".csv"),
    ],
)
def test_an_upload_is_private_brief_and_recorded_by_its_name(store, write, given, name):
    write("outside.csv", "a\n9\n")
    with uploaded(store, given, "a,b\n1,2\n") as upload:
        assert stat.S_IMODE(upload.path.parent.stat().st_mode) == 0o700
        assert upload.path.is_relative_to(store.settings.home)
        exploring.commit_dry_run(store, upload, exploring.dry_run_upload(store, upload, "t"))
    assert not upload.path.parent.exists()
    assert store.read("t").to_arrow().to_pylist() == [{"a": 1, "b": 2}]
    provenance = store.info("t").provenance
    # Dagster would read a remembered source again, from the server's disk.
    assert ([file["uri"] for file in provenance["sources"]], provenance["source"]) == ([name], None)
    assert upload.path.parent.name not in json.dumps(provenance)


def test_an_uploaded_contract_holds_and_its_mistakes_go_by_its_name(store):
    text = (ROOT / "examples/cafe_sales_contract.yaml").read_text()
    with uploaded(store, "rules.yaml", text) as upload:
        contract = exploring.read_contract(upload)
    with uploaded(store, "a.csv", "a\n1\n") as upload, pytest.raises(odvs.ContractError):
        exploring.dry_run_upload(store, upload, "t", contract=contract)
    refused = pytest.raises(odvs.InputError, match=r"^rules\.yaml is not a contract")
    with uploaded(store, "rules.yaml", "other.yaml") as upload, refused:
        exploring.read_contract(upload)


def test_the_equal_command_makes_the_same_commit(store, write, cli):
    write("it's $x.csv", "a;b, c\n1;x\n1;x\n2;n/a\n")
    options = {
        "version": "v 1",
        "message": '-m `id` "quoted"',
        "tags": ["a,b", 'c"d'],
        "sort_columns": ["b, c"],
        "partition_columns": ["bucket(2, a)"],
        "transform": False,
        "keep_duplicates": True,
        "incremental": False,
        "null_values": ["n/a"],
        "types": {"a": "string"},
        "delimiter": ";",
        "branch": None,
    }
    store.ingest("it's $x.csv", "direct", **options)
    command = exploring.ingest_command("it's $x.csv", "-by command", **options)
    assert cli(*shlex.split(command)[1:]).status == 0
    fields = {"version", "message", "tags", "rules", "rows", "columns"}
    direct, by_command = (
        store.info(n).model_dump(include=fields) for n in ("direct", "by_command")
    )
    assert direct == by_command


def test_commits_lie_on_their_branches(store):
    def commit(*ids, **options):
        rows = pa.table({"id": ids})
        return store.dataset("t").commit(rows, key=["id"], incremental=True, **options).snapshot_id

    first, side, second = commit(1), commit(2, branch="side"), commit(3)
    merge = store.merge("t@side").snapshot_id
    lanes = [(c.snapshot_id, c.lane, c.parent_ids) for c in exploring.commits(store, "t")]
    assert lanes == [
        (merge, "main", [second, side]),
        (second, "main", [first]),
        (side, "side", [first]),
        (first, "main", []),
    ]
    store.branch("t", "side", delete=True)
    assert exploring.commits(store, "t")[2].lane == exploring.NO_BRANCH


def test_settings_have_origins_and_no_secrets(write, monkeypatch):
    write(".env", "ODVS_ICEBERG_DB=other\nODVS_ENV=production\nODVS_API_TOKEN=hush-1\n")
    for name, value in {
        "ODVS_ENV": "development",
        "AWS_ACCESS_KEY_ID": "hush-2",
        "AWS_SECRET_ACCESS_KEY": "hush-3",
        "ODVS_REGISTRY_URI": "postgresql://odvs:hush-4@127.0.0.1/db?password=hush-5",
        "ODVS_SPARK_CONF": "spark.a=hush-6",
        "ODVS_ALLOWED_SOURCES": "/data, https://u:hush-7@127.0.0.1/a",
        "MARQUEZ_URL": "http://u:hush-8@127.0.0.1",
        "HF_TOKEN": "hush-9",
        "AWS_DEFAULT_REGION": "eu-west-1",
    }.items():
        monkeypatch.setenv(name, value)
    store = odvs.open()
    found = {s.variable: (s.value, s.origin, s.masked) for s in exploring.settings_of(store)}
    assert "hush" not in str(found)
    assert len(found) > len(type(store.settings).model_fields)
    assert found["ODVS_ICEBERG_DB"] == ("other", ".env", False)
    assert found["ODVS_ENV"] == ("development", "environment", False)
    assert found["ODVS_API_TOKEN"][1:] == (".env", True)
    assert found["ODVS_REGISTRY_URI"] == ("postgresql://127.0.0.1/db", "environment", True)
    assert found["SPARK_MASTER"] == ("local[*]", "default", False)
    assert found["AWS_DEFAULT_REGION"] == ("eu-west-1", "environment", False)
    assert found["ODVS_S3_BUCKET"] == (None, "default", False)


def test_services_say_whether_they_answer(monkeypatch):
    class Marquez(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/api/v1/namespaces" else 404)
            self.end_headers()

    def states(**settings):
        return {s.name: s.state for s in exploring.check_services(odvs.open(**settings))}

    assert {name for name, state in states().items() if state == "not asked"} == {
        *("Dagster", "Marquez", "OpenLineage events")
    }
    with HTTPServer(("127.0.0.1", 0), Marquez) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        there, closed = f"127.0.0.1:{server.server_port}", f"127.0.0.1:{free_port()}"
        monkeypatch.setenv("MARQUEZ_URL", f"http://{there}")
        found = states(
            dagster_url=f"http://{there}",
            registry_uri=f"postgresql://odvs@{closed}/odvs",
            spark_master=f"spark://{closed}",
        )
        server.shutdown()
    assert found == {
        **dict.fromkeys(["Iceberg catalog", "Warehouse", "Marquez", "OpenLineage events"], "up"),
        **dict.fromkeys(["Registry", "Dagster", "Spark"], "down"),
    }


def test_a_bucket_and_postgresql_answer(stack):
    store = odvs.open()
    store.dataset("t").commit(pa.table({"a": [1]}))
    found = {s.name: (s.state, s.detail) for s in exploring.check_services(store)}
    assert found["Warehouse"] == ("up", "The bucket exists.")
    assert (found["Iceberg catalog"], found["Registry"]) == (("up", "1 table"), ("up", "1 dataset"))
    refused = odvs.open(aws_secret_access_key="wrong")
    assert {s.name: s.state for s in exploring.check_services(refused)}["Warehouse"] == "down"
