"""Spark SQL passes a dataset's rules, and loses no version."""

import stat
from pathlib import Path

import pyarrow as pa
import pytest

import odvs
from odvs.sql.spark_guard import GuardedStatement
from odvs.storage.write.staging import StagingBranch

CONTRACT = {"columns": [{"name": "q", "min_value": 0}]}


@pytest.fixture
def run(store):
    return lambda text, **values: store.sql(text, parameters=values, engine="spark").to_arrow()


@pytest.fixture
def stock(store):
    rows = pa.table({"id": [1, 2], "q": [5, 6]})
    store.dataset("Stock").commit(rows, version="v1", key=["id"], contract=CONTRACT)
    store.branch("stock", "dev")


def rows(store, revision="stock"):
    return sorted(tuple(row.values()) for row in store.read(revision).to_arrow().to_pylist())


def state(store, name="stock"):
    metadata = store._backend.catalog.load(name).raw.metadata
    snapshots = [snapshot.snapshot_id for snapshot in metadata.snapshots]
    return metadata.refs, snapshots, metadata.schemas, metadata.properties


def test_changed_rows_land_only_if_they_keep_the_rules(store, stock, run):
    store.registry.constrain("stock", checks=["q < 100"])
    before = state(store)
    for statement, complaint in [
        ("UPDATE stock SET q = -1 WHERE id = 1", "rule of the contract"),
        ("WITH n AS (SELECT 1, 9) INSERT INTO stock SELECT * FROM n", "a key of its own"),
        ("INSERT OVERWRITE `stock@dev` VALUES (1, 100)", "constraint"),
    ]:
        with pytest.raises(odvs.RejectedError, match=complaint):
            run(statement)
        assert state(store) == before
    run("DELETE FROM stock WHERE stock.id IN (SELECT max(stock.id) FROM stock)")
    run("UPDATE odvs.stock.branch_dev SET q = :q WHERE id = 2", q=7)
    assert (rows(store), rows(store, "stock@dev")) == ([(1, 5)], [(1, 5), (2, 7)])
    assert state(store)[0].keys() == {"main", "dev", "v1"}
    assert store.registry.info("stock").rows == 1


def test_a_statement_and_an_ingest_keep_the_bounds_on_a_change(store, run):
    bounds = {
        "changes": {"max_removed_fraction": 0.25},
        "columns": [{"name": "q", "max_drift": 0.3}],
    }
    table = pa.table({"id": range(4), "q": [1, 1, 2, 2]})
    store.dataset("stock").commit(table, key=["id"], contract=bounds)
    before = state(store)
    with pytest.raises(odvs.ContractError, match=r"(?s)2 of 4 rows removed.*drifted by 50%"):
        run("DELETE FROM stock WHERE q = 1")
    with pytest.raises(odvs.ContractError, match=r"(?s)2 of 4 rows removed.*drifted by 50%"):
        store.dataset("stock").commit(table.slice(2), engine="spark")
    assert state(store) == before
    run("DELETE FROM stock WHERE id = 0")
    assert len(rows(store)) == 3


def test_a_row_that_another_dataset_refers_to_is_not_deleted(store, run):
    store.dataset("shops").commit(pa.table({"id": [1, 2]}))
    store.dataset("sales").commit(pa.table({"shop": [1]}))
    key = {"columns": ["shop"], "dataset": "shops", "references": ["id"]}
    store.registry.constrain("sales", foreign_keys=[key])
    with pytest.raises(odvs.RejectedError, match='the row of "sales"'):
        run("DELETE FROM shops WHERE id = 1")
    run("DELETE FROM shops WHERE id = 2")
    assert rows(store, "shops") == [(1,)]


def test_a_statement_runs_again_on_a_head_that_moved(store, stock, run, monkeypatch):
    def overtaken(stage):
        monkeypatch.setattr(StagingBranch, "written", written)
        store.dataset("stock").commit(pa.table({"id": [3], "q": [0]}), incremental=True)
        return written(stage)

    written = StagingBranch.written
    monkeypatch.setattr(StagingBranch, "written", overtaken)
    run("UPDATE stock SET q = q + 1")
    assert rows(store) == [(1, 6), (2, 7), (3, 1)]
    assert len(state(store)[1]) == 3


def test_any_other_change_is_refused(store, stock, run):
    store.dataset("plain").commit(pa.table({"id": [1]}), version="v1")
    store.read("stock").to_spark().createOrReplaceTempView("seen")
    first, before = store.info("stock").snapshot_id, (state(store), state(store, "plain"))
    for statement in [
        "ALTER TABLE plain DROP TAG v1",
        "ALTER TABLE plain CREATE OR REPLACE TAG v1",
        "ALTER TABLE stock DROP BRANCH dev",
        "ALTER TABLE plain RENAME COLUMN id TO n",
        "ALTER TABLE plain SET TBLPROPERTIES ('gc.enabled' = 'true')",
        "ALTER TABLE stock ADD COLUMN n int",
        "CREATE OR REPLACE TABLE plain AS SELECT 1 AS id",
        "DROP TABLE plain PURGE",
        "DROP NAMESPACE odvs CASCADE",
        f"CALL system.set_current_snapshot('stock', {first})",
        f"CALL system.rollback_to_snapshot(snapshot_id => {first}, table => 'odvs.stock')",
        "CALL system.fast_forward('stock', 'main', 'dev')",
        "MERGE WITH SCHEMA EVOLUTION INTO stock USING (SELECT 3 id, 1 q, 1 n) s ON false "
        "WHEN NOT MATCHED THEN INSERT *",
        "FROM range(1) INSERT INTO spark_catalog.default.a SELECT 1 INSERT INTO stock SELECT 1, -1",
        "UPDATE IDENTIFIER('sto' || 'ck') SET q = -1",
        "UPDATE IDENTIFIER('odvs.odvs.stock') SET q = -1",
        "DELETE FROM seen",
        "EXECUTE IMMEDIATE 'DROP TABLE plain'",
        "EXPLAIN EXECUTE IMMEDIATE 'DROP TABLE plain'",
        "BEGIN DROP TABLE plain; END",
    ]:
        with pytest.raises(odvs.RejectedError):
            run(statement)
        assert (state(store), state(store, "plain")) == before, statement


def test_no_procedure_takes_a_commit_out_of_the_log(store, run):
    first = store.dataset("plain").commit(pa.table({"id": [1]})).snapshot_id
    odvs.open().dataset("plain").commit(pa.table({"id": [1, 2]}))
    before = state(store, "plain")
    for call in [
        f"rollback_to_snapshot('plain', {first})",
        f"set_current_snapshot('plain', {first})",
        "rollback_to_timestamp('plain', TIMESTAMP '2999-01-01 00:00:00')",
    ]:
        with pytest.raises(odvs.RejectedError, match="odvs restore"):
            run(f"CALL system.{call}")
    assert state(store, "plain") == before


def test_a_rollback_runs_where_a_version_keeps_the_head(store, run, monkeypatch):
    first = store.dataset("plain").commit(pa.table({"id": [1]})).snapshot_id
    store.dataset("plain").commit(pa.table({"id": [1, 2]}), version="v2")
    execute, late = GuardedStatement._execute, []

    def after_a_rival(self, sql):
        late.append(odvs.open().dataset("plain").commit(pa.table({"id": [1, 2, 3]})).snapshot_id)
        return execute(self, sql)

    monkeypatch.setattr(GuardedStatement, "_execute", after_a_rival)
    run(f"CALL system.rollback_to_snapshot('plain', {first})")
    assert rows(store, "plain") == [(1,)]
    assert rows(store, "plain@v2") == [(1,), (2,)]
    assert rows(store, f"plain@rolled-back-{late[0]}") == [(1,), (2,), (3,)]


def test_statements_that_change_no_row_run(store, stock, run):
    for statement in [
        "SHOW TABLES",
        "EXPLAIN SELECT * FROM stock",
        "EXPLAIN UPDATE stock SET q = -1",
        "DECLARE VARIABLE n = 1; SET VAR n = 2; DROP TEMPORARY VARIABLE n",
        "CREATE TEMP VIEW few AS SELECT 1; CACHE TABLE few; UNCACHE TABLE few; DROP VIEW few",
        "USE odvs.odvs",
        "CALL system.rewrite_manifests('stock')",
        "CREATE TABLE IF NOT EXISTS stock (n int); DROP TABLE IF EXISTS nothing",
    ]:
        run(statement)
    assert run("FROM stock VERSION AS OF :v SELECT id LIMIT :n", v="v1", n=1).num_rows == 1
    assert rows(store) == [(1, 5), (2, 6)]


def test_a_drop_can_be_restored_and_names_keep_their_signs(store, stock, run):
    run("ALTER TABLE stock RENAME TO `C++ jobs`; DROP TABLE IF EXISTS `C# jobs`")
    with pytest.raises(odvs.NotFoundError):
        run("DELETE FROM `C# jobs`")
    run("DROP TABLE `C++ jobs`; CREATE TABLE `价格 $` (n int)")
    assert store.datasets() == ["价格"]
    assert store.registry.info("价格 $").name == "价格 $"
    store.table.restore("C++ jobs")
    assert rows(store, "C++ jobs@v1") == [(1, 5), (2, 6)]


def test_a_commit_from_spark_has_its_parameters_and_cannot_empty_a_dataset(store, stock, write):
    query = store.sql(
        "SELECT * FROM stock WHERE q > :q", parameters={"q": 5, "no": 1}, engine="spark"
    )
    assert store.dataset("many").commit(query).derivation.parameters == {"q": 5}
    with pytest.raises(odvs.RejectedError, match="from 2 rows to 0"):
        store.ingest(write("cut.csv", "id,q\n"), "stock", engine="spark")
    none = store.read("stock").to_spark().where("q < 0")
    with pytest.raises(odvs.RejectedError, match="--allow-shrink"):
        store.dataset("stock").commit(none)
    assert store.dataset("stock").commit(none, allow_shrink=True).rows == 0


def test_spark_spills_into_a_private_folder(store):
    folder = Path(store.spark().sparkContext.getConf().get("spark.local.dir"))
    assert any(folder.glob("blockmgr-*"))
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_spark_result_is_stale_after_a_statement_or_the_commits_of_others(store, stock, run):
    result = store.sql("SELECT id, q + 1 AS q FROM stock", engine="spark")
    run("UPDATE stock SET q = 7 WHERE id = 1")
    with pytest.raises(odvs.RejectedError, match="would undo that work"):
        store.dataset("Stock").commit(result)
    assert store.undo("Stock").changed == 1
    assert rows(store) == [(1, 5), (2, 6)]

    result = store.sql("SELECT id, q + 1 AS q FROM stock", engine="spark")
    store.dataset("Stock").commit(result)
    odvs.open().dataset("Stock").commit(pa.table({"id": [3], "q": [0]}), incremental=True)

    with pytest.raises(odvs.RejectedError, match="base="):
        store.dataset("Stock").commit(result)
    store.dataset("Stock").commit(result, base="v1")

    assert rows(store) == [(1, 6), (2, 7), (3, 0)]
