"""Editing, the glossary, search, and the life of an entry."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import odvs
from odvs.catalog import EntryConflictError
from odvs.io import databases
from odvs.registry.dataset_rows import dataset_column
from odvs.registry.tables import datasets, labels, metadata
from odvs.storage.catalog.sql import SqlService
from odvs_tests.registry.entries import commit, external, names, on_each_database
from odvs_tests.services import on, wait_for


def test_every_commit_updates_the_index_and_is_no_edit(store, registry):
    commit(store, "My Data", {"key": ["id"]}, id=[1])
    first = registry.edit("my data", description="Ours", describe={"id": "The id"})
    last = commit(store, "My Data", {"version": "v2"}, id=[1, 2], price=[1.5, 2.5])
    entry, info = registry.info(first.id), store.info("my_data")
    assert (entry.revision, entry.description, entry.key) == (2, "Ours", ("id",))
    assert [(f.name, f.type, f.description) for f in entry.schema_fields] == [
        ("id", "long", "The id"),
        ("price", "double", None),
    ]
    assert (entry.rows, entry.version, entry.schema_version) == (2, "v2", "1.1")
    assert (entry.size_bytes, entry.committed_at) == (info.size_bytes, info.time)
    assert entry.to_dict()["snapshot_id"] == str(last.snapshot_id)
    assert registry.lookup(entry.source) == entry
    assert registry.sample("my_data", 1) == [{"id": "1", "price": "1.5"}]
    commit(store, "My Data", {"description": "Changed"}, id=[1, 2], price=[1.5, 2.5])
    assert registry.info("my_data").revision == 3


@on_each_database
def test_of_concurrent_edits_that_saw_one_revision_one_wins(registry):
    seen, together = external(registry, "t"), threading.Barrier(4)

    def edit(number):
        together.wait()
        try:
            return registry.edit("t", revision=seen.revision, contact=f"team{number}@example.com")
        except EntryConflictError:
            return None

    with ThreadPoolExecutor(4) as threads:
        [winner] = filter(None, threads.map(edit, range(4)))
        assert registry.info("t") == winner
        list(threads.map(lambda n: registry.edit("t", describe={f"c{n}": "text"}), range(8)))
    assert len(registry.info("t").column_descriptions) == 8
    with pytest.raises(EntryConflictError):
        registry.delete("t", revision=seen.revision)


def test_bad_edits_are_refused_and_change_nothing(store, registry):
    commit(store, "t", n=[1])
    before = registry.info("t")
    for fields in (
        {"descripton": "x"},
        {"description": "a\0"},
        {"description": "\ud800"},
        {"tags": "one"},
        {"tags": [" "]},
        {"describe": {"m": "x"}},
        {"sample_rows": [1]},
        {"sample_rows": [{"n": float("nan")}]},
        {"source": "s3://raw-data/t"},
        {"terms": [{"term": "undefined"}]},
    ):
        with pytest.raises(odvs.InputError):
            registry.edit("t", **fields)
    for dataset in ("absent", "a\0", str(uuid.uuid4())):
        with pytest.raises(odvs.NotFoundError):
            registry.info(dataset)
    assert registry.edit("t", description=None, tags=[]) == registry.info("t") == before


def test_deleting_an_entry_keeps_the_data_and_its_constraints(store, registry):
    commit(store, "t", {"version": "v1"}, n=[1])
    registry.constrain("t", checks=["n > 0"])
    registry.delete("t")
    assert (registry.list().total, len(store.read("t@v1").to_arrow())) == (0, 1)
    with pytest.raises(odvs.ContractError, match="n > 0"):
        commit(store, "t", n=[-1])
    commit(store, "t", n=[2])
    assert registry.info("t").constraints.checks == ("n > 0",)


@on_each_database
def test_search_ranks_pages_and_filters(registry):
    external(registry, "a prose", description="About SALES.")
    external(registry, "b column", ["sales_total", "Day"], tags=["Gold"])
    external(registry, "c tag", ["day"], tags=["sales", "gold", "GOLD"])
    external(registry, "d sales report", tags=["Gold"])
    external(registry, "sales")
    external(registry, "unrelated")
    ranked = ["sales", "d sales report", "c tag", "b column", "a prose"]
    assert names(registry.search("Sales")) == ranked
    page = registry.search("sales", limit=2, offset=1)
    assert (names(page), page.total) == (ranked[1:3], 5)
    assert names(registry.search("report sales")) == ["d sales report"]
    assert names(registry.search(column="DAY", tag="gold")) == ["b column", "c tag"]
    assert names(registry.list(tag=["gold", "sales"])) == ["c tag"]
    assert registry.facets().tags == {"Gold": 3, "sales": 1}
    with pytest.raises(odvs.InputError):
        registry.search(limit=-1)


@on_each_database
def test_users_text_stays_text_and_case_folds_beyond_ascii(registry):
    external(registry, "odd", ["ΟΔΟΣ"], description="100% a_b it's c\\d", tags=["Straße"])
    external(registry, "plain", description="1000 axb its cd ÉTÉ")
    for query in ("%", "a_b", "it's", "\\", "STRASSE", "οδος"):
        assert names(registry.search(query)) == ["odd"], query
    assert names(registry.search("e\u0301te\u0301")) == ["plain"]
    assert names(registry.search(tag="STRASSE", column="οδος")) == ["odd"]
    assert registry.search("' OR '1'='1").total == registry.search(tag="%").total == 0


@on_each_database
def test_glossary_terms_attach_to_datasets_and_columns(registry):
    external(registry, "a", ["amount"])
    external(registry, "b")
    registry.define("Revenue", "Money taken")
    registry.attach("a", "REVENUE", "Amount")
    registry.attach("b", "revenue")
    assert [(u.term, u.column) for u in registry.attach("a", "revenue", "amount").terms] == [
        ("Revenue", "amount")
    ]
    assert names(registry.search(term="revenue")) == ["a", "b"]
    assert registry.define("revenue", "Money", revision=1).datasets == 2
    for refused in (
        lambda: registry.define("revenue", "Stale", revision=1),
        lambda: registry.undefine("revenue"),
    ):
        with pytest.raises(odvs.ConflictError):
            refused()
    assert registry.detach("b", "revenue").terms == ()
    registry.undefine("revenue", force=True)
    assert (registry.glossary(), registry.info("a").terms, registry.facets().terms) == ([], (), {})


@on_each_database
def test_rename_hide_and_forget_reach_every_table(store, registry):
    def tables_with(name):
        with inner.reading() as records:
            return {
                table.name
                for table in metadata.sorted_tables
                if (column := dataset_column(table)) is not None
                if records.connection.execute(table.select().where(column == name)).first()
            }

    inner = store._backend.registry
    commit(store, "old", {"description": "Kept", "tags": ["a"]}, id=[1])
    commit(store, "child", old_id=[1])
    key = {"columns": ["old_id"], "dataset": "old", "references": ["id"]}
    registry.constrain("child", foreign_keys=[key])
    with pytest.raises(odvs.RejectedError):
        commit(store, "new", {"key": ["id"]}, id=[1, 1], other=[1, 2])
    entry, held = registry.info("old"), tables_with("old")
    assert held >= {"odvs_datasets", "odvs_labels", "odvs_commit_counts"}

    inner.hide("old")
    assert (names(registry.list()), registry.facets().tags) == (["child"], {})
    inner.record(store._backend.catalog.load("old"), None, None)
    assert registry.info("old").description == "Kept"

    inner.rename("old", "new")
    assert (tables_with("old"), tables_with("new")) == (set(), held)
    assert [found.id for found in registry.search("new", tag="a").entries] == [entry.id]
    assert registry.info("child").constraints.foreign_keys[0].dataset == "new"
    inner.forget("new")
    assert (tables_with("new"), names(registry.list())) == (set(), ["child"])


@on_each_database
def test_reads_do_not_wait_for_a_writer(store, registry):
    external(registry, "t")
    with ThreadPoolExecutor(1) as thread, store._backend.registry.writing() as records:
        records.delete("t")
        assert thread.submit(lambda: names(registry.search("t"))).result(30) == ["t"]


@on("registry_on_postgres")
def test_a_connection_is_used_again_and_closed_when_idle(store, monkeypatch):
    def session():
        with odvs.open()._backend.registry.reading() as records:
            pools.append(records.connection.engine.pool)
            return records.connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()

    pools = []
    commit(store, "t", {}, n=[1])
    monkeypatch.setattr(databases, "IDLE_POOL_SECONDS", 600)
    assert session() == session() == session()
    monkeypatch.setattr(databases, "IDLE_POOL_SECONDS", 0.05)
    session()
    wait_for("the connection to close", lambda: pools[-1].checkedin() == 0)


def test_listing_and_searching_ten_thousand_datasets_opens_no_table(store, registry, monkeypatch):
    commit(store, "d0", {"tags": ["common"]}, n=[1])
    with store._backend.registry.writing() as records:
        model, clones = dict(records.named("d0")), [f"d{n}" for n in range(1, 10_000)]
        named = ("name", "display_name", "search_name", "search_text")
        rows = [model | {"id": uuid.uuid4()} | dict.fromkeys(named, name) for name in clones]
        records.connection.execute(datasets.insert(), rows)
        tag = {"namespace": "odvs", "kind": "tag", "folded": "common", "shown": "common"}
        records.connection.execute(labels.insert(), [tag | {"dataset": name} for name in clones])
    monkeypatch.setattr(
        SqlService, "iceberg", property(lambda _: pytest.fail("the catalog is opened"))
    )
    assert len(registry.list().entries) == registry.stats().rows == 10_000
    page = registry.search("d99", tag="common")
    assert (page.total, names(page)[0], registry.facets().tags) == (111, "d99", {"common": 10_000})
    with pytest.raises(pytest.fail.Exception):
        store.info("d0")
