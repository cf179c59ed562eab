"""Spark SQL over datasets: in full for their owner, and confined for pipelines."""

import signal
import threading
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odvs
from odvs.engines.spark import sandbox
from odvs.engines.spark.failures import interruptible
from odvs.engines.spark.frames import stream_to_driver
from odvs.engines.spark.statements import statements, table_names
from odvs_tests.pipelines.conftest import SALES, install, pipeline, rows, sql, top_rows  # noqa: F401
from odvs_tests.services import wait_for


@pytest.fixture
def sales(store):
    dataset = store.dataset("Cafe Sales")
    dataset.commit(pa.table(SALES), version="v1", key=["id"], description="Tills")
    dataset.commit(pa.table(SALES).slice(1).append_column("new", [[1, 2, 3]]), version="V1")


@pytest.fixture
def run(store):
    def run(query, **parameters):
        found = store.sql(query, parameters=parameters, engine="spark").to_arrow()
        return [tuple(row.values()) for row in found.to_pylist()]

    return run


def test_showing_a_result_does_not_run_it_again(sales, store):
    result = store.sql(
        "SELECT id, reflect('java.util.UUID', 'randomUUID') AS drawn FROM cafe_sales",
        engine="spark",
    )

    shown = result._repr_html_()

    drawn = result.to_arrow()["drawn"].to_pylist()
    assert len(drawn) == 3
    assert all(text in shown for text in drawn)
    assert result._repr_html_() == shown


def test_revisions_and_display_names_stand_where_tables_do(sales, run, store, cli):
    both = "SELECT `Cafe Sales@v1`.id, b.new FROM `Cafe Sales@v1` "
    both += 'LEFT JOIN "cafe_sales@V1" b USING (id)'
    assert run(f"{both} ORDER BY id LIMIT 2") == [(1, None), (2, 1)]
    assert run('SELECT "a@b;", \'${env:HOME}\', count(*) FROM "Cafe Sales" WHERE id > :n', n=2) == [
        ("a@b;", "${env:HOME}", 2)
    ]
    store.pin("cafe_sales@v1")
    pinned = cli(
        "sql",
        "SELECT count(*) n FROM cafe_sales",
        "--engine",
        "spark",
        "--lock",
        "odvs.lock",
        "--json",
    )
    assert pinned.json["rows"] == [{"n": 4}]
    result = store.sql("SELECT item, day FROM `cafe_sales@v1` ORDER BY id DESC", engine="spark")
    assert result.to_arrow(1).to_pylist() == [{"item": "pie", "day": date(2024, 4, 1)}]
    assert store.dataset("copy").commit(result).rows == 4
    derivation = store.info("copy").provenance["derivation"]
    assert [(i["dataset"], i["version"]) for i in derivation["inputs"]] == [("cafe_sales", "v1")]
    assert len(run('DESCRIBE TABLE "cafe_sales@V1"')) == len(SALES) + 1


def test_a_result_stays_as_it_was_and_a_pin_holds_under_any_spelling(sales, store):
    def count(query, store=store):
        return store.sql(query, engine="spark").to_arrow()[0][0].as_py()

    store.pin("cafe_sales@v1")
    pinned = odvs.open(lock="odvs.lock")
    shadowing = "WITH cafe_sales AS (SELECT * FROM cafe_sales) SELECT count(*) FROM cafe_sales"
    assert count(shadowing, pinned) == 4
    assert count("SELECT count(cafe_sales.id) FROM odvs.cafe_sales", pinned) == 4
    assert count("SELECT count(*) FROM cafe_sales VERSION AS OF 'V1'", pinned) == 3
    view = "CREATE TEMP VIEW cafe_sales AS SELECT 1; SELECT count(*) FROM cafe_sales"
    assert count(view, pinned) == 1
    store.spark().catalog.dropTempView("cafe_sales")

    result = store.sql("SELECT s.id FROM cafe_sales s", engine="spark")
    store.restore("cafe_sales@v1")
    assert result.to_arrow().num_rows == 3
    assert [read.version for read in result.inputs] == ["V1"]


def test_a_branch_with_columns_of_its_own_is_not_given_those_of_main(sales, run, store):
    store.branch("cafe_sales", "dev")
    store.dataset("cafe_sales").commit(
        store.read("cafe_sales").to_arrow().append_column("own", [[7, 8, 9]]), branch="dev"
    )
    for name in ('"cafe_sales@dev"', "cafe_sales.branch_dev"):
        with pytest.raises(odvs.RejectedError, match="other columns than main"):
            run(f"UPDATE {name} SET item = 'x'")
    assert store.read("cafe_sales@dev").to_arrow()["own"].to_pylist() == [7, 8, 9]


def test_new_tables_get_names_that_odvs_finds_and_folders_of_their_own(run, store):
    run("CREATE TABLE odvs.`My Days` (n int); ALTER TABLE my_days RENAME TO odvs.OldDays")
    run("CREATE TABLE odvs.odvs.My_Days (n int)")
    assert store.datasets() == ["my_days", "olddays"]
    assert not any("shares its folder" in warning for warning in store.gc().warnings)


def test_ddl_and_dml_are_history_that_odvs_shows_and_continues(sales, run, store, cli):
    store.branch("cafe_sales", "dev")
    script = """
        CREATE TABLE `New Items` (id bigint, item string);  -- stored as new_items; really
        INSERT INTO `New Items` VALUES (2, 'roll'), (9, 'jam');
        MERGE INTO cafe_sales s USING new_items n ON s.id = n.id
        WHEN MATCHED THEN UPDATE SET item = n.item
        WHEN NOT MATCHED THEN INSERT (id, item) VALUES (n.id, n.item);
        DELETE FROM "cafe_sales@dev" WHERE id = 3;
        ALTER TABLE cafe_sales RENAME TO Tills
    """
    assert cli("sql", script, "--engine", "spark").out.strip() == "Done"

    assert store.datasets() == ["new_items", "tills"]
    changes = store.diff("tills@V1", "tills")
    assert (changes.added, changes.changed_cells, store.diff("tills@V1", "tills@dev").removed) == (
        1,
        1,
        1,
    )
    assert (store.registry.info("tills").description, store.registry.info("new_items").rows) == (
        "Tills",
        2,
    )
    for table in ("tills", "odvs.tills", "odvs.odvs.tills"):
        assert run(f"SELECT count(*) FROM {table}.snapshots") == [(4,)]
    assert run("SELECT count(*) FROM odvs.new_items") == [(2,)]
    assert store.dataset("New Items").commit(pa.table({"id": [2], "item": ["roll"]})).removed == 1
    store.dataset("other").commit(pa.table({"id": [1]}))
    assert store.registry.list().total == 3
    run("DROP TABLE other")
    assert store.registry.list().total == 2


def test_a_wrong_statement_gets_one_message(sales, cli):
    for query, status, words in [
        ("SELECT nope FROM cafe_sales", 2, "`nope`"),
        ("SELEC 1", 2, "Syntax error"),
        ("SELECT 1; SELECT nope", 2, "statement 2 of 2"),
        ("SELECT 1 / (id - 2) FROM cafe_sales", 2, "Division by zero"),
        ('SELECT * FROM "cafe_sales@v9"', 2, "no version"),
        ("UPDATE `cafe_sales@v1` SET id = 0", 3, "never changes"),
        ("CALL system.expire_snapshots('cafe_sales')", 3, "odvs gc"),
    ]:
        outcome = cli("sql", query, "--engine", "spark")
        assert (outcome.status, words in outcome.err) == (status, True), outcome.err
        assert len(outcome.err.splitlines()) < 8, outcome.err


def test_an_error_among_the_rows_reaches_a_local_step_as_itself(store):
    failing = stream_to_driver(store.spark().range(2).selectExpr("1 / id"))
    with pytest.raises(odvs.InputError, match=r"^Spark refused.*Division by zero"):
        store.dataset("t").commit(failing)


def test_ctrl_c_cancels_the_job_and_leaves_the_session_usable(store, caplog):
    session = store.spark()
    jobs = session.sparkContext.statusTracker().getActiveJobsIds

    def interrupt():
        wait_for("the job", jobs)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A shell starts its background commands with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with interruptible():
            threading.Thread(target=interrupt).start()
            endless = session.range(10**15).selectExpr("sum(id % 7)")
        with pytest.raises(KeyboardInterrupt):
            endless.collect()
    finally:
        signal.signal(signal.SIGINT, before)
    wait_for("the job to end", lambda: not jobs())
    assert session.range(3).count() == 3
    assert "KeyboardInterrupt" not in caplog.text


def places(query):
    return [f"{use} {'.'.join(p.name for p in parts)}" for parts, use in table_names(query)]


def test_only_a_table_s_place_makes_a_name():
    query = """
        SELECT trim(BOTH FROM "a@1"), 'b@1', x IS DISTINCT FROM "c" FROM t1 /* FROM no */, "t2@v" u
        JOIN (SELECT 1, two FROM t3) ON f(1, k) WHERE g IN (1, h) ORDER BY i, j"""
    assert places(query) == ["read t1", "read t2@v", "read t3"]
    common = "WITH a (x) AS (FROM a JOIN b), b AS (FROM a) FROM b, (WITH c AS (FROM b) FROM c), c"
    assert places(common) == ["read a", "read b", "read c"]
    assert places("WITH RECURSIVE a AS (FROM a) DELETE FROM n.a") == ["change n.a"]
    assert places("CREATE TABLE IF NOT EXISTS a AS TABLE b") == ["create a", "read b"]
    assert places("SHOW CREATE TABLE a") == ["read a"]
    assert statements("a ';'; -- ;\n; `;` /* ; */") == ["a ';'", "`;` /* ; */"]


def test_a_pipeline_runs_on_spark_and_is_built_again(store, sales, top_rows):  # noqa: F811
    totals = "SELECT item, sum(amount) AS total FROM sales WHERE day < :due GROUP BY item"
    best = {"name": "best", "application": "TopRows", "inputs": "sums"}
    steps = [sql("sums", totals), best | {"parameters": {"by": "total", "count": 2}}]
    definition = pipeline(steps=steps, engine="spark", reads={"sales": "cafe_sales@v1"})
    assert store.pipelines.preview(definition, seconds=600).to_dict()["rows"]
    store.pipelines.create(definition)

    store.pipelines.run("totals")

    assert rows(store, "totals") == [("pie", 9), ("tea", 6)]
    provenance = store.info("totals").provenance
    assert provenance["engine"] == "spark"
    assert provenance["derivation"]["columns"]["total"] == [["cafe_sales", "amount"]]
    assert store.pipelines.rebuild("totals").same


def test_pipeline_sql_reaches_no_file_and_no_java(store, sales, tmp_path, monkeypatch):
    pq.write_table(pa.table({"own": [1]}), file := tmp_path / "own.parquet")
    queries = [
        f"SELECT * FROM parquet.`{file}`",
        f"SELECT (SELECT max(own) FROM parquet.`{file}`) FROM cafe_sales",
        "SELECT reflect('java.lang.Math', 'abs', -1) FROM cafe_sales",
        "SELECT `Java_Method`('java.lang.Math', 'abs', -1) FROM cafe_sales",
        "SELECT IDENTIFIER('try_' || 'reflect')('java.lang.Math', 'abs', -1) FROM cafe_sales",
        f"SELECT from_xml('<a/>', 'a int', map('rowValidationXSDPath', '{file}')) FROM cafe_sales",
        "SELECT TRANSFORM(id) USING 'cat' AS a FROM cafe_sales",
        "WITH t AS (SELECT TRANSFORM(id) USING 'cat' AS a FROM cafe_sales) SELECT * FROM t",
        "SELECT * FROM odvs.odvs.cafe_sales.files",
        f"INSERT OVERWRITE DIRECTORY '{tmp_path / 'out'}' USING csv SELECT * FROM cafe_sales",
    ]
    for query in queries:
        with pytest.raises(odvs.InputError):
            store.pipelines.create(pipeline(text=query, engine="spark"))
    # The session holds by itself, should the check of the text miss something.
    monkeypatch.setattr(sandbox, "check_query", lambda *_: None)
    tables = {"cafe_sales": store.read("cafe_sales").to_spark()}
    assert sandbox.run_query(store.settings, "SELECT * FROM cafe_sales", tables, {}).count() == 3
    for query in queries:
        with pytest.raises(odvs.InputError):
            sandbox.run_query(store.settings, query, tables, {})
    assert store.sql(queries[2], engine="spark").to_arrow()[0].to_pylist() == ["1"] * 3
