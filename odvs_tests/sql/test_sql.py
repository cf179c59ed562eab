import io
import sys
from datetime import date

import polars as pl
import pyarrow as pa
import pytest

import odvs
from odvs.sql.analysis import revisions_named
from odvs_tests.services import on

V1 = pa.table({"id": [1, 2, 3], "city": ["Oslo", None, "Lima"], "amount": [1.5, 2.0, 4.0]})
V2 = pa.table({"id": [1, 3, 4], "city": ["Oslo", "Quito", "Rome"], "amount": [1.5, 4.0, 8.0]})


@pytest.fixture
def store(backend):
    store = odvs.open()
    store.dataset("Cafe Sales").commit(V1, version="v1", key=["id"])
    store.dataset("Cafe Sales").commit(V2, version="v2")
    return store


def answer(store, query, **options):
    return [tuple(row.values()) for row in store.sql(query, **options).to_arrow().to_pylist()]


@on("folder", "stack")
def test_every_way_of_naming_a_revision(store):
    for name, expected in {
        "cafe_sales": V2,
        "CAFE_SALES": V2,
        f"{store.settings.iceberg_db}.cafe_sales": V2,
        f'{store.settings.iceberg_db}."cafe_sales@v1"': V1,
        '"Cafe Sales@HEAD~1"': V1,
        "'cafe_sales@v1'": V1,
    }.items():
        assert store.sql(f"SELECT * FROM {name}").to_arrow().equals(expected), name


def test_revisions_join_and_ctes_shadow_datasets(store):
    join = """SELECT id, a.city, b.city FROM "cafe_sales@v1" a JOIN cafe_sales b USING (id)
        WHERE a.city <> b.city"""
    assert answer(store, join) == [(3, "Lima", "Quito")]
    assert store.sql(join).schema.names == ["id", "city", "city_1"]
    shadow = "WITH cafe_sales AS (FROM cafe_sales WHERE id > 3) SELECT id FROM "
    assert answer(store, shadow + "cafe_sales") == [(4,)]
    assert answer(store, shadow + "odvs.cafe_sales") == [(1,), (3,), (4,)]
    count = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) FROM n"
    assert answer(store, count) == [(1,), (2,), (3,)]
    assert [row[0] for row in answer(store, "DESCRIBE cafe_sales")] == V1.column_names


def test_a_query_that_sqlglot_cannot_read_still_finds_its_tables(store, monkeypatch):
    monkeypatch.setattr("odvs.sql.analysis.revisions_named", lambda *_: None)
    assert answer(store, 'WITH c AS (FROM "cafe_sales@v1") SELECT max(id) FROM c') == [(3,)]


def test_the_revisions_of_a_spark_statement():
    merge = """MERGE INTO odvs.a t USING (WITH c AS (SELECT * FROM `b@v1`) SELECT * FROM c) s
        ON t.id = s.id WHEN MATCHED THEN DELETE"""
    found = revisions_named(merge, "spark")
    assert {n.revision("odvs") for n in found} == {"a", "b@v1"}
    assert revisions_named("SELECT * FROM other.t", "spark")[0].revision("odvs") == "other.t"
    assert revisions_named("SELECT FROM WHERE (", "spark") is None


def test_versions_that_differ_in_case_are_never_confused(store):
    store.tag("cafe_sales", "V1")
    assert answer(store, 'SELECT max(id) FROM "cafe_sales@V1"') == [(4,)]
    with pytest.raises(odvs.InputError, match="cannot tell"):
        store.sql('FROM "cafe_sales@V1", "cafe_sales@v1"')


def test_a_lock_file_decides_what_a_bare_name_reads(store, cli):
    store.pin("cafe_sales@v1")
    query = 'SELECT (SELECT max(id) FROM cafe_sales), max(id) FROM "cafe_sales@HEAD"'
    assert answer(odvs.open(lock="odvs.lock"), query) == [(3, 4)]
    assert cli("sql", query, "--lock", "odvs.lock", "-o", "-").out.endswith("\n3,4\n")


def test_a_result_is_fixed_and_can_be_read_again_in_any_form(store):
    result = store.sql("FROM cafe_sales WHERE id >= $low", parameters={"low": 3, "unused": 0})
    store.dataset("cafe_sales").commit(V1)
    assert result.to_pandas()["id"].tolist() == [3, 4]
    assert pl.DataFrame(result).to_arrow().to_pylist() == V2[1:].to_pylist()
    assert result.to_arrow(limit=1).equals(V2[1:2])
    assert [read.version for read in result.inputs] == ["v2"]


def test_a_result_made_from_a_reader_is_read_once():
    result = odvs.QueryResult(V1.to_reader())
    assert pa.table(result).equals(V1)
    with pytest.raises(odvs.InputError, match="read already"):
        result.to_arrow()


def test_a_committed_result_records_its_query_and_inputs(store):
    query = 'SELECT id, amount * 2 AS twice FROM "cafe_sales@v1"'
    made = store.dataset("doubled").commit(store.sql(query)).derivation
    assert store.read("doubled").to_arrow()["twice"].to_pylist() == [3, 4, 8]
    assert (made.sql, made.inputs[0].version) == (query, "v1")
    assert made.columns["twice"] == [("cafe_sales", "amount")]


def test_a_failure_amid_the_rows_commits_and_writes_nothing(store, cli, tmp_path):
    query = "SELECT if(i < 2000000, i, error('late')) AS i FROM range(2000001) t(i)"
    with pytest.raises(odvs.InputError, match="late"):
        store.dataset("late").commit(store.sql(query))
    assert cli("sql", query, "-o", "late.parquet").status == 2
    assert store.datasets() == ["cafe_sales"]
    assert not list(tmp_path.glob("*late*"))


def test_a_damaged_file_is_a_storage_error(store):
    for path in store.settings.home.glob("warehouse/odvs/*/data/*.parquet"):
        path.unlink()
    with pytest.raises(odvs.StorageError, match="missing or damaged"):
        store.sql("FROM cafe_sales").to_arrow()


def test_refusals_name_their_remedy(store, cli, write):
    write("own.csv", "a\n1\n")
    for arguments, words in [
        (["DELETE FROM cafe_sales", "--output", "gone.csv"], "takes a query"),
        (["CREATE TABLE t (a int)"], "odvs table"),
        (["SELECT 1; SELECT 2"], "one SELECT"),
        (["FROM cafe_sales@v1"], '"cafe_sales@v1"'),
        (["FROM cafe_sale"], "Did you mean"),
        (['FROM "cafe_sales@v9"'], "no version"),
        (["SELECT nope FROM cafe_sales"], "nope"),
        (["FROM read_csv('own.csv')"], "disabled"),
        (["FROM 'own.csv'"], "no dataset"),
        (["SELECT $day"], "--param day="),
        (["SELECT 1", "--param", "day"], "NAME=VALUE"),
        (["SELECT 1", "--engine", "hive"], "local or spark"),
        (["SELECT 1", "-o", "x.txt"], ".parquet"),
        (["--file", "none.sql"], "cannot be read"),
        ([" "], "no query"),
        ([], "one query"),
    ]:
        outcome = cli("sql", *arguments)
        assert (outcome.status, words in outcome.err) == (2, True), (arguments, outcome.err)


def test_the_command_prints_a_table_json_or_a_file(store, cli, write, monkeypatch):
    shown = cli("sql", 'FROM "cafe_sales@v1"', "--limit", "2")
    assert shown.out.split()[-6:] == ["1", "Oslo", "1.5", "2", "NULL", "2.0"]
    assert "there are more" in shown.err
    write("q.sql", "\ufeffSELECT sum(id) AS n FROM cafe_sales WHERE id > $low; -- all")
    found = cli("sql", "--file", "q.sql", "--param", "low=1", "--json").json
    assert (found["rows"], found["truncated"]) == ([{"n": 7}], False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"FROM cafe_sales")))
    assert cli("sql", "-", "-n", "1", "-o", "-").out == "id,city,amount\n1,Oslo,1.5\n"
    for suffix in ("csv", "jsonl", "parquet", "xlsx"):
        assert cli("sql", "FROM cafe_sales", "-o", f"out.{suffix}", "--json").json["rows"] == 3
        store.ingest(f"out.{suffix}", suffix)
        assert store.read(suffix).to_arrow().equals(V2), suffix
        assert cli("sql", "FROM cafe_sales LIMIT 0", "-o", f"none.{suffix}").status == 0


def test_types_that_no_dataset_has_are_shown_and_written(cli):
    query = """SELECT INTERVAL 3 MONTH AS i, 'a'::ENUM('a') AS e, NULL AS n, [1, 2] AS l,
        DATE '2024-02-29' AS d, TIMESTAMP_NS '2024-01-01 00:00:00.123456789' AS t"""
    assert cli("sql", query, "--json").json["rows"] == [
        {"i": "3 months", "e": "a", "n": None, "l": [1, 2], "d": str(date(2024, 2, 29))}
        | {"t": "2024-01-01 00:00:00.123456789"}
    ]
    assert "3 months" in cli("sql", query).out
    assert cli("sql", query, "-o", "odd.parquet").status == 0
    assert pl.read_parquet("odd.parquet")["i"].to_list() == ["3 months"]
