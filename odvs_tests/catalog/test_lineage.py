"""Lineage by version, and the pipelines that use a dataset."""

import json

import pytest

import odvs
from odvs.lineage import marquez
from odvs.orchestration import Input, Query
from odvs.registry.database import transaction
from odvs.registry.tables import derivations, usage
from odvs_tests.services import on
from odvs_tests.sources.locations.servers import Reply, serve
from odvs_tests.stock_readers import stock_table


def derive(store, name, source, **options):
    return store.dataset(name).commit(Query("SELECT n FROM t", {"t": Input(source)}), **options)


def labels(graph, kind):
    return [node.label for node in graph.nodes if node.kind == kind]


def test_from_the_source_through_the_steps_that_ran_to_what_was_derived(store, write, cli):
    file = write("in.csv", "N,Word\n1, a\n1,a\n")
    store.ingest(file, "raw", version="v1", skip_benchmark=True)
    store.ingest(file, "as_is", transform=False, keep_duplicates=True, skip_benchmark=True)
    derive(store, "mid", "raw", version="m1")
    derive(store, "top", "mid", version="t1")

    lines = cli("registry", "lineage", "--dataset", "raw").out.splitlines()

    assert lines[1] == f"├─ from file://{file}: 2 rows"
    assert "├─ then trim_text: 1 cell" in lines
    assert lines[-3:] == [
        "├─ then dedup: 1 duplicate",
        "└─ feeds mid@m1: 1 row, schema 1.0",
        "   └─ feeds top@t1: 1 row, schema 1.0",
    ]
    assert not {"trim_text", "dedup"} & set(labels(store.registry.lineage("as_is"), "step"))
    graph = cli("registry", "lineage", "--dataset", "top", "--json").json
    sources = {edge["target"]: edge["source"] for edge in graph["edges"]}
    nodes, at = {node["id"]: node for node in graph["nodes"]}, graph["root"]
    while at in sources:
        at = sources[at]
    assert nodes[at]["details"]["uri"] == f"file://{file}"
    near = store.registry.lineage("top", depth=1)
    assert [node.label for node in near.nodes if node.truncated] == ["mid@m1"]


def test_merges_restores_and_other_engines(store, commit):
    commit("t", {"n": [1]}, key=["n"], version="base")
    commit("t", {"n": [1, 2]}, branch="side", version="theirs")
    commit("t", {"n": [3]}, incremental=True, version="ours")
    store.merge("t@side", version="both")
    commit("t", {"n": [9]}, version="mistake")
    store.restore("t@both", version="back")
    table = stock_table(store, "t")
    table.append(table.scan().to_arrow()[:1])
    store.tag("t", "foreign")

    graph = store.registry.lineage("t")

    names = {node.id: node.label[2:] for node in graph.nodes if node.kind == "version"}
    assert {
        (names[e.source], e.relation, names[e.target]) for e in graph.edges if e.source in names
    } == {
        ("back", "parent", "foreign"),
        ("both", "restored", "back"),
        ("ours", "parent", "both"),
        ("theirs", "merged", "both"),
        ("base", "parent", "ours"),
    }
    assert "append by another engine" in graph.to_tree().splitlines()[0]


def test_an_input_that_has_expired_is_still_named(store, commit):
    first = commit("raw", {"n": [1]})
    derive(store, "mid", "raw")
    commit("raw", {"n": [2]})
    store.gc("raw", keep_unnamed="0d", now=True)

    assert labels(store.registry.lineage("mid"), "missing") == [f"raw@{first.snapshot_id}"]


@on("folder", "stack")
def test_the_index_is_rebuilt_from_the_catalog(store, commit):
    commit("raw", {"n": [1], "other": [2]}, run_id="a-run")
    derive(store, "mid", "raw")
    commit("raw", {"n": [2], "other": [2]}, version="v2")
    derive(store, "mid", "raw@v2", branch="side")
    registry = store.registry
    before = registry.pipelines("raw"), registry.lineage("raw@HEAD~1")
    with transaction(store.settings) as connection:
        connection.execute(usage.delete())
        connection.execute(derivations.delete())
    assert registry.pipelines("raw").pipelines == []

    assert registry.rebuild_lineage() == 2

    assert (registry.pipelines("raw"), registry.lineage("raw@HEAD~1")) == before
    assert [(u.pipeline, u.kind, u.role, u.revision, u.columns) for u in before[0].pipelines] == [
        ("mid", "query", "read", None, ["n"]),
        ("mid@side", "query", "read", "v2", ["n"]),
        ("raw", "dagster", "write", None, None),
    ]


def job(namespace, name, reads=(), writes=()):
    own = f"job:{namespace}:{name}"
    return {
        "id": own,
        "type": "JOB",
        "data": {"namespace": namespace, "name": name},
        "inEdges": [{"origin": node, "destination": own} for node in reads],
        "outEdges": [{"origin": own, "destination": node} for node in writes],
    }


@pytest.fixture
def ask(store):
    """What a store finds when its Marquez, a stand-in, gives this reply."""
    store.registry.register("telco", "s3a://raw-data/a&b.csv", detect=False)
    with serve() as site:

        def ask(reply):
            site.pages["/api/v1/lineage"] = reply
            url = site.url.replace("://", "://user:hunter2@")
            return odvs.open(marquez_url=url).registry.pipelines("telco"), site.requests

        yield ask


def test_marquez_adds_the_jobs_next_to_the_dataset(ask):
    node = "dataset:s3://raw-data:a&b.csv"
    graph = [
        {"id": node, "type": "DATASET", "data": {}, "inEdges": [], "outEdges": []},
        job("spark://etl:7077", "load", writes=[node]),
        job("ml", "train", reads=[node], writes=["dataset:x:y"]),
        job("far", "report", reads=["dataset:x:y"]),
    ]

    found, requests = ask(Reply(json.dumps({"graph": graph}).encode()))

    assert requests[0].query["nodeId"] == [node]
    assert (found.job_namespaces, found.warnings) == (["ml", "spark://etl:7077"], [])
    assert [(use.pipeline, use.role) for use in found.pipelines] == [
        ("train", "read"),
        ("load", "write"),
    ]
    assert ask(Reply(status=404))[0].warnings == []


def test_trouble_with_marquez_is_a_warning(ask, monkeypatch):
    for reply, words in [(Reply(status=503), "status 503"), (Reply(b"<html>"), "lineage graph")]:
        (warning,) = ask(reply)[0].warnings
        assert words in warning
        assert "hunter2" not in warning
    monkeypatch.setattr(marquez, "TIMEOUT_SECONDS", 0.1)
    assert "Timeout" in ask(Reply(silent=True))[0].warnings[0]


def test_our_own_pipelines_are_listed_while_marquez_is_down(
    store, commit, cli, closed_port, monkeypatch
):
    commit("raw", {"n": [1]})
    derive(store, "mid", "raw")
    monkeypatch.setenv("MARQUEZ_URL", f"http://127.0.0.1:{closed_port}")

    done = cli("registry", "pipelines", "--dataset", "raw")

    assert (done.status, "mid" in done.out, "did not answer" in done.err) == (0, True, True)
