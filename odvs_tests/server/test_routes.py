"""Each route, in process."""

import io
import shutil
import zipfile
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

import odvs
from odvs.registry import pipelines as pipeline_rows
from odvs.storage.read import scan
from odvs_tests.server.conftest import TOTALS, ok, problem

TELCO = {"name": "Telco", "source": "s3://raw-data/telco.csv", "tags": ["raw"]}


def test_an_entry_from_registration_to_deletion(api):
    made = api.post("/datasets", json=TELCO)
    entry = ok(made, 201)
    path = f"/datasets/{entry['id']}"

    assert entry["openlineage_node_id"] == "dataset:s3://raw-data:telco.csv"
    assert "was not read" in entry["warnings"][0]
    assert (made.headers["Location"], made.headers["ETag"]) == (f"/api/v1{path}", '"1"')
    again = api.post("/datasets", json={"name": "Other", "source": "s3a://raw-data/telco.csv"})
    assert ok(again, 409)["entry"]["id"] == entry["id"]
    assert ok(api.get("/datasets/lookup?source=s3a://raw-data/telco.csv"))["id"] == entry["id"]
    assert [ok(api.get(f"/datasets?tag={tag}"))["total"] for tag in ("raw", "gold")] == [1, 0]
    changed = ok(api.put(path, json={"description": "<b>Calls</b>"}))
    assert (changed["description"], changed["tags"]) == ("<b>Calls</b>", ["raw"])
    assert ok(api.put("/datasets/telco", json={"tags": None}))["tags"] == []
    assert ok(api.get(f"{path}/versions"))["versions"] == []
    assert "is external" in problem(api.get(f"{path}/rows"), 404)
    ok(api.delete(path))
    assert "has no dataset" in problem(api.get(path), 404)


def test_an_edit_of_an_older_revision_is_refused(api):
    api.post("/datasets", json=TELCO)
    api.post("/datasets", json={"name": "Other", "source": "s3://raw-data/other.csv"})
    path, seen = "/datasets/telco", {"If-Match": api.get("/datasets/telco").headers["ETag"]}

    assert api.put(path, json={"description": "first"}, headers=seen).headers["ETag"] == '"2"'
    late = api.put(path, json={"description": "second"}, headers=seen)
    assert ok(late, 412)["entry"]["description"] == "first"
    assert "revision 2, not 1" in problem(api.put(path, json={"tags": [], "revision": 1}), 409)
    problem(api.delete(path, headers=seen), 412)
    problem(api.delete(f"{path}?revision=1"), 409)
    problem(api.put(path, json={}, headers={"If-Match": "2"}), 412)
    problem(api.put(path, json={"revision": 2}, headers=seen), 422)
    taken = {"source": "s3://raw-data/other.csv"}
    assert "already" in problem(api.put(path, json=taken, headers={"If-Match": '"2"'}), 409)
    assert ok(api.get(path))["description"] == "first"


def test_what_a_route_would_ignore_is_refused(api, orders):
    assert "at, column, limit" in problem(api.get("/datasets/orders/rows?version=v1"), 422)
    assert "?at=" in problem(api.get("/datasets/orders@v1/rows"), 404)
    problem(api.delete("/datasets/orders?revison=9"), 422)
    described, stale = {"name": "orders", "description": "Sales"}, {"If-Match": '"9"'}
    assert "If-Match" in problem(api.post("/datasets", json=described, headers=stale), 422)
    assert ok(api.get("/datasets/orders"))["description"] is None
    assert ok(api.post("/datasets", json=described))["description"] == "Sales"


def test_constraints_terms_search_and_moving(api, open_api, orders, store, tmp_path):
    rules = "/datasets/orders/constraints"
    assert "breaks 1 constraint" in problem(api.post(rules, json={"unique": [["day"]]}), 409)
    ok(api.post(rules, json={"primary_key": ["id"], "checks": ["id > 0"]}))
    ok(api.post(f"{rules}?drop=true", json={"checks": ["id > 0"]}))
    assert {name for name, kept in ok(api.get(rules)).items() if kept} == {"primary_key"}

    term = api.put("/glossary/net/gross", json={"definition": "Before tax"})
    late = {"If-Match": '"7"'}
    problem(api.put("/glossary/net/gross", json={"definition": "?"}, headers=late), 412)
    use = {"term": ok(term)["term"], "column": "price"}
    ok(api.post("/datasets/orders/terms", json=use))
    assert ok(api.get("/facets"))["terms"] == {"net/gross": 1}
    for asked, total in [("term=net/gross", 1), ("query=order&column=fee", 1), ("column=x", 0)]:
        assert ok(api.get(f"/search?{asked}"))["total"] == total
    problem(api.delete("/glossary/net/gross"), 409)
    assert ok(api.get("/stats"))["rows"] == 6
    exported = ok(api.get("/export"))
    ok(api.delete("/datasets/orders/terms", params=use))
    ok(api.delete("/glossary/net/gross"))
    assert ok(api.get("/glossary")) == []

    ok(api.delete("/datasets/orders"))
    assert len(store.log("orders")) == 2
    assert ok(api.post("/rebuild"))["added"] == ["orders"]

    other = open_api(home=tmp_path / "other")
    assert ok(other.post("/import", json=exported))["datasets"] == 1
    assert ok(other.get("/export")) == exported


def test_a_running_server_rebuilds_a_deleted_registry(api, orders, store):
    before = ok(api.get("/datasets/orders"))
    shutil.rmtree(store.settings.home / "registry")

    assert ok(api.post("/rebuild"))["added"] == ["orders"]
    assert ok(api.get("/datasets/orders"))["snapshot_id"] == before["snapshot_id"]
    assert (store.settings.home / "registry").is_dir()


def test_a_diff_may_start_from_the_merge_base_and_give_stats(api, store):
    for values, branch in (("aabb", "main"), ("aabc", "fix"), ("zabb", "main")):
        table = pa.table({"id": range(4), "v": list(values)})
        store.dataset("t").commit(table, key=["id"], branch=branch, force=True)
    path = "/datasets/t/diff?old=main&new=fix"
    plain, found = ok(api.get(path)), ok(api.get(f"{path}&merge_base=true&stats=true"))
    assert (plain["changed"], plain["stats"], found["changed"]) == (2, None, 1)
    assert found["stats"][1]["distance"] == 0.25


def test_versions_rows_and_diffs_are_paged(api, orders):
    def get(path):
        return ok(api.get(f"/datasets/Orders/{path}"))

    pages = [get(f"versions?limit=1&offset={offset}") for offset in (0, 1)]
    assert [(p["versions"][0]["version"], p["more"]) for p in pages] == [
        ("v2", True),
        ("v1", False),
    ]
    assert get("versions/HEAD~1")["rows"] == 5
    assert [branch["name"] for branch in get("branches")] == ["main"]
    assert len(get("sample?rows=2")["rows"]) == 2

    page = get("rows?limit=2")
    assert page["total"] == 6
    assert page["rows"][0] == {"id": 1, "price": "nan", "day": "2024-03-01", "fee": "1.10"}
    assert get("rows?at=v1&offset=3&column=id")["rows"] == [{"id": 3}, {"id": 4}]
    assert get(f"rows?at={page['snapshot_id']}&offset=6")["rows"] == []
    assert get("profile")["columns"][1]["not_finite"] == 2

    first, second = (get(f"diff?limit=2&offset={offset}") for offset in (0, 2))
    assert (first["added"], first["removed"], first["changed"]) == (2, 1, 3)
    assert (first["truncated"], second["truncated"]) == (True, False)
    assert [cell["key"]["id"] for cell in first["cells"] + second["cells"]] == [1, 2, 3]
    assert (len(first["added_rows"]), second["added_rows"]) == (2, [])
    assert "v1" in problem(api.get("/datasets/orders/rows?at=v9"), 404)


def test_a_page_opens_only_the_file_that_holds_it(api, store, monkeypatch):
    table = pa.table({"id": range(30), "part": [n // 10 for n in range(30)]})
    store.dataset("parts").commit(table, partition_columns=["part"])
    opened, real = [], scan._DataFile
    monkeypatch.setattr(scan, "_DataFile", lambda *a: opened.append(a) or real(*a))

    page = ok(api.get("/datasets/parts/rows?offset=12&limit=3"))

    assert ([row["id"] for row in page["rows"]], len(opened)) == ([12, 13, 14], 1)


def test_a_revision_is_never_a_file(api, orders, write, store):
    for name in ("secret.csv", "orders@secret.csv", "orders@v1.0"):
        path = write(name, "id,price\n9,31337\n")
    store.tag("orders@v1", "v1.0")

    for new in ("secret.csv", str(path.with_name("secret.csv")), "*.csv"):
        problem(api.get("/datasets/orders/diff", params={"new": new}), 404)
    problem(api.get("/datasets/orders/diff?new=x@v1"), 422)
    assert ok(api.get("/datasets/orders/diff?old=v1&new=v1.0"))["added"] == 0


@pytest.mark.filterwarnings("ignore::odvs.RetirementWarning")
def test_schemas_locations_lineage_and_cards(api, orders, store):
    store.dataset("orders").commit(pa.table({"id": [1]}), allow_breaking=True)
    own = "/datasets/orders"

    assert [s["number"] for s in ok(api.get(f"{own}/schemas"))["schemas"]] == ["2.0", "1.0"]
    ok(api.put(f"{own}/majors/1", json={"retires": "2999-01-31", "notice": "Über\r\nX: y"}))
    old = api.get(f"{own}/rows?at=1.x")
    assert (ok(old)["total"], old.headers["Sunset"]) == (6, "Thu, 31 Jan 2999 00:00:00 GMT")
    assert "Über" in unquote(old.headers["ODVS-Warning"])
    assert ok(api.get(f"{own}/location?at=1.x"))["version"] == "v2"
    ok(api.delete(f"{own}/majors/1"))
    assert [kept["ended"] for kept in ok(api.get(f"{own}/majors"))] == [True]
    assert ok(api.get(f"{own}/lineage?at=v1"))["nodes"]
    assert ok(api.get(f"{own}/card?license=mit"))["metadata"]["license"] == "mit"
    assert api.get(f"{own}/lineage/tree").text == store.registry.lineage("orders").to_tree() + "\n"
    download = api.get(f"{own}/repository?at=1.x&license=mit")
    assert "Sunset" in download.headers
    with zipfile.ZipFile(io.BytesIO(download.content)) as archive:
        card, shard = (archive.read(name) for name in sorted(archive.namelist()))
    assert b"license: mit" in card
    assert pq.read_table(io.BytesIO(shard))["id"].to_pylist() == [1, 2, 3, 4, 5, 6]

    api.post("/datasets", json=TELCO)
    place = "/datasets/telco/locations/1.0?partition=region=eu"
    ok(api.put(place, json={"table": "db.telco", "snapshot_id": 2**62 + 1}))
    found = ok(api.get("/datasets/telco/location?at=1.x&partition=region=eu"))
    assert found["snapshot_id"] == str(2**62 + 1)
    ok(api.delete(place))
    assert ok(api.get("/datasets/telco/locations")) == []


def test_a_pipeline_from_preview_to_deletion(api, orders, store):
    draft, own = {"definition": TOTALS}, "/pipelines/totals"
    assert ok(api.get("/applications"))[0] == ok(api.get("/applications/ExecuteSQL"))
    assert ok(api.post("/pipeline-checks", json=draft))["valid"]
    assert ok(api.post("/pipeline-previews", json=draft))["rows"] == [["6"]]

    seen = {"If-Match": api.post("/pipelines", json=draft).headers["ETag"]}
    problem(api.post("/pipelines", json=draft), 409)
    ok(api.post("/pipelines", json={"definition": TOTALS | {"name": "B", "publishes": "b"}}), 201)
    described = {"definition": ok(api.get(own))["definition"] | {"description": "How many"}}
    assert "which revision" in problem(api.put(own, json=described), 422)
    assert "keeps its name" in problem(api.put("/pipelines/b", json=described, headers=seen), 422)
    assert ok(api.put(own, json=described, headers=seen))["revision"] == 2
    problem(api.put(own, json=draft, headers=seen), 412)
    problem(api.put(own, json=draft | {"revision": 1}), 409)

    assert ok(api.post(f"{own}/run"))["state"] == "succeeded"
    assert store.read("totals").to_arrow().to_pylist() == [{"n": 6}]
    assert ok(api.post("/datasets/totals/reproduction"))["same"]
    assert ok(api.post(f"{own}/run", json={"queue": True}), 202)["state"] == "waiting"
    assert ok(api.post(f"{own}/pause"))["paused"]
    assert not ok(api.post(f"{own}/resume"))["paused"]
    states = [run["state"] for run in ok(api.get(f"{own}/status"))["runs"]]
    assert states == ["cancelled", "succeeded"]
    assert len(ok(api.get("/pipeline-statuses"))) == 2
    uses = ok(api.get("/datasets/totals/pipelines"))["pipelines"]
    assert {(use["pipeline"], use["role"]) for use in uses} == {("totals", "write")}
    ok(api.delete(own))
    assert [pipeline["name"] for pipeline in ok(api.get("/pipelines"))] == ["B"]


def test_a_pipeline_names_no_file_and_no_code(api, orders, store, write):
    secret, contract = write("secret.csv", "a\nhunter2\n"), write("contract.yaml", "columns: {}")
    document = write("pipeline.yaml", str(TOTALS))

    def step(**fields):
        return TOTALS | {"steps": [{"name": "one", **fields}]}

    for definition in [
        str(document),
        TOTALS | {"publishes": {"dataset": "totals", "contract": str(contract)}},
        step(parameters={"sql": f"SELECT * FROM read_csv('{secret}')"}),
        step(parameters={"sql": f"SELECT * FROM '{secret}'"}),
        step(parameters={"sql": "DELETE FROM orders"}),
        step(application="json:loads"),
    ]:
        for route in ("/pipelines", "/pipeline-previews"):
            refused = api.post(route, json={"definition": definition})
            assert refused.status_code in (404, 422), (route, definition)
            assert "hunter2" not in refused.text
    assert ok(api.get("/pipelines")) == []
    assert all(commit.action != "sql" for commit in store.log("orders"))


def test_metrics_count_what_other_stores_did(api, orders, store, monkeypatch):
    with pytest.raises(odvs.RejectedError):
        store.dataset("orders").commit(pa.table({"id": [1]}))
    monkeypatch.setattr(pipeline_rows, "KEPT_RUNS", 1)
    store.pipelines.create(TOTALS)
    for _ in range(3):
        store.pipelines.run("totals")

    families = text_string_to_metric_families(api.get("http://localhost/metrics").text)
    got = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    assert len(store.pipelines.status("totals").runs) == 1
    assert got["odvs_pipeline_runs_total", "succeeded", "totals"] == 3
    assert got["odvs_commits_total", "orders", "committed"] == 2
    assert got["odvs_commits_total", "orders", "rejected"] == 1
    assert got["odvs_commit_duration_seconds_bucket", "orders", "+Inf"] == 3
    assert got["odvs_commit_duration_seconds_sum", "orders"] > 0
    assert got["odvs_commit_rows_total", "added", "orders"] == 7
    assert got["odvs_commit_bytes_total", "orders"] > 0
    info = store.info("orders")
    assert got["odvs_dataset_rows", "orders"] == 6
    assert got["odvs_dataset_size_bytes", "orders"] == info.size_bytes
    assert got["odvs_dataset_last_commit_timestamp_seconds", "orders"] == info.time.timestamp()
