"""What every kind of commit has in common, and where the kinds differ on purpose."""

import pyarrow as pa
import pytest

import odvs
from odvs.lineage.runs import Run
from odvs_tests.versions.merge.test_stale import overtake

OPERATIONS = {
    "ingest": lambda store: add(store, 7),
    "merge": lambda store: store.merge("t@side"),
    "alter": lambda store: store.table.alter("t", add_columns=["note:string"]),
    "compact": lambda store: store.compact("t"),
}


def add(store, number, **options):
    return store.dataset("t").commit(pa.table({"id": [number]}), incremental=True, **options)


def outcomes(store):
    [counts] = store.registry.commit_counts()
    return counts.outcomes


def files(store):
    return {path for path in store.settings.home.rglob("*") if path.suffix in (".parquet", ".avro")}


@pytest.fixture
def diverged(store):
    add(store, 1, key=["id"])
    add(store, 2, branch="side")
    add(store, 3)


@pytest.mark.parametrize(
    ("operation", "events", "counted"),
    [
        ("ingest", ["START", "COMPLETE"], 1),
        ("merge", ["START", "ABORT", "START", "COMPLETE"], 1),
        ("alter", ["START", "COMPLETE"], 1),
        ("compact", [], 0),
    ],
)
def test_a_commit_that_loses_a_race_lands_once(
    diverged, store, monkeypatch, operation, events, counted
):
    sent = []
    monkeypatch.setattr(Run, "start", lambda _: sent.append("START"))
    monkeypatch.setattr(Run, "complete", lambda *_: sent.append("COMPLETE"))
    monkeypatch.setattr(Run, "end", lambda _, state, message: sent.append(state))

    def rival():
        before = len(sent)
        add(odvs.open(), 9)
        del sent[before:]

    overtake(monkeypatch, rival)

    assert OPERATIONS[operation](store).status == "committed"

    assert sent == events
    assert outcomes(store)["committed"] == 4 + counted
    assert 9 in store.read("t").to_arrow()["id"].to_pylist()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_commit_that_fails_takes_its_files_back(diverged, store, monkeypatch, operation):
    def interrupted(*_):
        raise KeyboardInterrupt

    before = files(store)
    monkeypatch.setattr("odvs.storage.write.commit.assert_snapshots_exist", interrupted)

    with pytest.raises(KeyboardInterrupt):
        OPERATIONS[operation](store)

    assert before
    assert files(store) == before


def test_a_retry_on_a_replaced_table_writes_into_that_tables_folder(store, monkeypatch):
    add(store, 1)

    def replace_table():
        odvs.open().table.drop("t")
        add(odvs.open(), 2)

    overtake(monkeypatch, replace_table)
    add(store, 3)

    info = store.table.info("t")
    assert store.read("t").to_arrow()["id"].to_pylist() == [2, 3]
    assert all(file.path.startswith(("data/", info.location)) for file in info.files)


def test_a_commit_with_nothing_new_still_makes_its_branch_and_version(store):
    first = add(store, 1, key=["id"])

    results = [
        add(store, 1, branch="a", version="v1"),
        store.table.alter("t", comment="Numbers", branch="b", version="v2"),
    ]

    table = store._backend.catalog.load("t")
    assert [result.status for result in results] == ["unchanged", "unchanged"]
    assert table.branches | table.tags == dict.fromkeys(
        ["main", "a", "b", "v1", "v2"], first.snapshot_id
    )
    assert {entry.branch for entry in table.inherited} == {"main", "a", "b"}
