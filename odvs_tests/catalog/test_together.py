"""The registry, tables, pipelines and lineage, where one must follow another."""

import json
import shutil

import pyarrow as pa
import pytest

import odvs
from odvs.orchestration import LoadedFile, Receipt, loads
from odvs_tests.services import on

BIG = {
    "name": "Big",
    "steps": [{"name": "s", "parameters": {"sql": "SELECT id FROM orders WHERE amount > 5"}}],
    "publishes": [{"dataset": "big"}],
}


@pytest.fixture
def orders(store, commit):
    commit("orders", {"id": [1, 2], "amount": [5, 7], "note": ["a", "b"]}, version="v1")
    return store


def alter(store, **changes):
    return store.table.alter("orders", allow_breaking=True, **changes)


def lose_registry(store):
    shutil.rmtree(store.settings.home / "registry")


def users(store, dataset):
    return [(u.pipeline, u.kind, u.columns) for u in store.registry.pipelines(dataset).pipelines]


def test_a_refused_alteration_names_the_pipelines_and_pins_of_that_column(orders, cli, write):
    write("big.json", json.dumps(BIG))
    assert cli("pipeline", "create", "big.json").status == cli("pipeline", "run", "big").status == 0
    assert cli("pin", "orders@v1").status == 0

    used, unused = (cli("table", "alter", "orders", "--drop-column", c) for c in ("amount", "note"))

    assert (used.status, unused.status) == (3, 3)
    assert 'pipeline "big" reads "amount"' in used.err
    assert 'holds "amount" at "v1"' in used.err
    assert "pipeline" not in unused.err


def test_alterations_obey_a_kept_major(orders):
    alter(orders, drop_columns=["note"])
    orders.registry.keep_major("orders@1.x", retires="2999-01-01")

    assert alter(orders, branch="schema-1", add_columns=["x:int"]).schema_version == "1.1"
    assert orders.registry.kept_majors("orders")[0].schema_version == "1.1"
    with pytest.raises(odvs.RejectedError, match="would break it"):
        alter(orders, branch="schema-1", drop_columns=["amount"])
    orders.registry.end_major("orders@1.x")
    with pytest.raises(odvs.RejectedError, match="was retired"):
        alter(orders, branch="schema-1", add_columns=["y:int"])


def test_what_a_foreign_key_refers_to_cannot_go_unnoticed(orders, commit):
    commit("lines", {"order": [1]})
    key = {"columns": ["order"], "dataset": "orders", "references": ["id"]}
    orders.registry.constrain("lines", foreign_keys=[key])

    with pytest.raises(odvs.RejectedError, match='foreign key of "lines" needs "id"'):
        alter(orders, rename_columns={"id": "number"})
    with pytest.raises(odvs.RejectedError, match='foreign key of "lines" needs "id"'):
        commit("orders", {"amount": [5]}, allow_breaking=True)
    orders.table.rename("orders", "sales")
    lose_registry(orders)
    assert commit("lines", {"order": [2]}).status == "committed"
    with pytest.raises(odvs.ContractError, match='"sales"'):
        commit("lines", {"order": [9]})
    with pytest.raises(odvs.RejectedError, match='foreign key of "lines" refers to'):
        orders.table.drop("sales")


@on("folder", "stack")
def test_a_saved_pipeline_stays_with_the_name_that_it_reads(orders, commit):
    orders.pipelines.create(BIG)
    reading = [("big", "pipeline", ["amount", "id"])]

    assert '"big"' in orders.table.rename("orders", "sales").warnings[0]
    assert users(orders, "sales") == []
    orders.table.rename("sales", "orders")
    assert '"big"' in orders.table.drop("orders", purge=True).warnings[0]
    commit("orders", {"id": [1], "amount": [1]})
    assert users(orders, "orders") == reading


def test_a_committed_query_uses_its_own_columns_until_it_is_dropped(orders):
    orders.dataset("ids").commit(orders.sql('SELECT id FROM "orders@v1"'))
    assert users(orders, "orders") == [("ids", "query", ["id"])]
    assert orders.registry.pipelines("orders").pipelines[0].revision == "v1"
    orders.table.drop("ids")
    assert users(orders, "orders") == []
    orders.table.restore("ids")
    assert users(orders, "orders") == [("ids", "query", ["id"])]


def test_a_rebuild_finds_lineage_across_a_rename_and_a_tables_comment(orders):
    orders.dataset("ids").commit(orders.sql("SELECT id FROM orders"), version="i1")
    orders.table.create("empty", ["a:long"], comment="Für später")
    orders.table.rename("orders", "sales")

    def seen():
        trees = [orders.registry.lineage(name).to_tree() for name in ("sales", "ids")]
        return trees, users(orders, "sales"), orders.registry.info("empty").description

    before = seen()
    lose_registry(orders)
    orders.registry.rebuild()

    assert seen() == before
    assert "from sales@v1" in before[0][1]


def test_descriptions_and_terms_follow_a_renamed_column_and_its_undo(orders):
    registry = orders.registry
    registry.define("Money", "In euros")
    registry.attach("orders", "Money", "amount")
    registry.edit("orders", describe={"amount": "Net"})

    alter(orders, rename_columns={"amount": "total"})

    entry = registry.info("orders")
    assert (entry.schema_fields[1].description, entry.terms[0].column) == ("Net", "total")
    assert "| Net |" in registry.card("orders@v1").body
    orders.undo("orders")
    assert registry.info("orders").terms[0].column == "amount"


@on("folder", "stack")
def test_an_external_dataset_leads_to_what_was_ingested_from_it(store, write):
    registry, file = store.registry, write("drop/Ö 1%.csv", "n\n1\n")
    store.ingest(file, "raw", version="v1", skip_benchmark=True)
    store.dataset("top").commit(store.sql("FROM raw"), version="t1")
    entry = registry.register("Die Quelle", file)
    registry.register("folder", file.parent)
    registry.register("unread", write("drop/other.csv", "n\n1\n"))

    def fed(name, **options):
        nodes = registry.lineage(name, **options).nodes
        return [node.label for node in nodes if node.kind == "version"]

    assert fed("die_quelle") == fed("folder") == fed(str(entry.id)) == ["raw@v1", "top@t1"]
    assert (fed("folder", depth=1), fed("unread")) == (["raw@v1"], [])
    assert "registered as Die Quelle" in registry.lineage("raw").to_tree()
    assert users(store, "die_quelle") == [("raw", "ingest", None)]
    registry.rebuild()
    assert fed("die_quelle") == ["raw@v1", "top@t1"]


def test_the_index_follows_a_tag_and_a_pull(orders, tmp_path):
    orders.dataset("ids").commit(orders.sql("SELECT id FROM orders"))
    orders.tag("ids", "i1")
    assert orders.registry.info("ids").version == "i1"
    clone = odvs.open(home=tmp_path / "clone")
    for store in (orders, clone):
        store.remote_add("origin", str(tmp_path / "remote"))
    for name in ("orders", "ids"):
        orders.push(name)
        clone.pull(name)
    assert "feeds ids@i1" in clone.registry.lineage("orders").to_tree()
    orders.tag("ids", "i1", delete=True)
    assert orders.registry.info("ids").version is None


def test_an_export_carries_every_table_into_an_empty_registry(orders, write):
    registry = orders.registry
    orders.pipelines.create(BIG)
    orders.pipelines.run("big")
    registry.register("far", write("far.csv", "a\n1\n"))
    registry.register_location("far@1.2", table="lake.far", snapshot_id=2**62)
    registry.define("Money", "In euros")
    registry.attach("orders", "Money", "amount")
    registry.constrain("orders", primary_key=["id"])
    loaded = loads(orders, "orders")
    loaded.record({"file:///in/a.csv": "stamp"}, "loaded")
    loaded.record_receipts({"v1": Receipt(files={"file:///in/a.csv": LoadedFile(size=2**40)})})
    before = registry.dump()
    registry.export("all.json")
    lose_registry(orders)

    registry.import_("all.json")

    assert [name for name, rows in before["tables"].items() if not rows] == []
    assert registry.dump() == before


def test_a_new_column_cannot_take_the_name_of_a_partition_field(store):
    store.table.create("t", ["n:long"], partition_by=["bucket(4, n)"])

    with pytest.raises(odvs.InputError, match='partition field of column "n"'):
        store.dataset("t").commit(pa.table({"n": [1], "n_bucket_4": [1]}))


def test_show_tables_does_not_pretend_that_there_are_none(orders):
    with pytest.raises(odvs.InputError, match="odvs table list"):
        orders.sql("SHOW TABLES")


@pytest.mark.parametrize("taken_by", ["commit", "rename"])
def test_a_dropped_tables_entry_is_its_own_when_its_name_is_taken(orders, commit, taken_by):
    registry = orders.registry
    old = registry.edit("orders", license="mit")
    orders.table.drop("orders")
    commit("orders" if taken_by == "commit" else "other", {"z": [1]})
    if taken_by == "rename":
        orders.table.rename("other", "orders")
    assert registry.info("orders").license is None

    orders.table.restore("orders", "old")

    assert (registry.info("old").id, registry.info("old").license) == (old.id, "mit")
    orders.table.drop("old")
    commit("old", {"z": [1]})
    orders.table.drop(orders.table.list(dropped=True)[0].table, purge=True)
    names = [row["name"] for row in registry.dump()["tables"]["odvs_datasets"]]
    assert sorted(names) == ["old", "orders"]


def test_an_external_dataset_is_not_taken_for_a_versioned_one(orders):
    orders.registry.register("far", "far.csv", detect=False)

    with pytest.raises(odvs.InputError, match="is external"):
        orders.sql("FROM far")
    with pytest.raises(odvs.InputError, match="reads as a revision"):
        orders.registry.register("orders@v1", "other.csv", detect=False)
