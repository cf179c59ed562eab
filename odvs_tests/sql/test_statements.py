"""UPDATE, DELETE, INSERT and MERGE on the local engine."""

import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import odvs
from odvs.columnar import rows
from odvs.registry.usage import read_uses
from odvs.sql.query import Query
from odvs.sql.statements import api
from odvs.storage.read import scan
from odvs_tests.stock_readers import assert_read_alike, in_any_order, stock_table

STOCK = pa.table({"id": [1, 2, 3], "item": ["tea", "jam", "oil"], "n": [10, 20, 30]})
NEWS = pa.table({"id": [9, 2, 7], "item": ["rye", "fig", "oat"], "n": [1, 2, 3]})
KINDS = {
    "long": pa.int64(),
    "int": pa.int32(),
    "float": pa.float32(),
    "double": pa.float64(),
    "price": pa.decimal128(5, 2),
    "flag": pa.bool_(),
    "text": pa.string(),
    "day": pa.date32(),
    "moment": pa.timestamp("us"),
    "instant": pa.timestamp("us", "Europe/Oslo"),
    "nanos": pa.timestamp("ns"),
    "clock": pa.time64("us"),
    "took": pa.duration("s"),
    "doc": pa.json_(),
    "guid": pa.uuid(),
    "code": pa.binary(2),
    "longs": pa.list_(pa.int64()),
    "pair": pa.struct([("a", pa.int64()), ("b", pa.string())]),
    "counts": pa.map_(pa.string(), pa.int64()),
}


@pytest.fixture
def stock(store):
    store.dataset("stock").commit(STOCK, key=["id"], version="v1")
    return store.dataset("stock")


@pytest.fixture
def kinds(store):
    table = pa.table({name: pa.nulls(1, kind) for name, kind in KINDS.items()})
    # A time in nanoseconds is stored as one only if it needs them.
    nanos = pa.array([1], KINDS["nanos"])
    store.dataset("t").commit(table.set_column(list(KINDS).index("nanos"), "nanos", nanos))


def read(store, revision="stock"):
    return [tuple(row.values()) for row in store.read(revision).to_arrow().to_pylist()]


def test_every_form_of_statement_gives_what_duckdb_gives(store):
    store.dataset("news").commit(NEWS)
    store.dataset("stock").commit(STOCK)
    plain = duckdb.connect()
    for name, table in [("stock", STOCK), ("news", NEWS)]:
        plain.from_arrow(table).create(name)
    merge = "MERGE INTO stock USING"
    for statement in [
        "update STOCK s set N=-n, \"item\"=s.item||'; -- from' /* where */ where id=1; -- done",
        "UPDATE stock SET (n, item) = (id, CASE WHEN n IS DISTINCT FROM 20 THEN 'a' END)",
        "UPDATE stock SET item = {'end': 'x', 'from': 1}.end, n = DEFAULT WHERE id = 3",
        "UPDATE stock SET item = replace(item, 'a', 'é'), n=+1 WHERE item <> 'ü'",
        "UPDATE stock SET n = [v + 1 FOR v IN [id, n] IF v > 0][1], item = e'a\\tb' WHERE id < 3",
        "WITH merge AS (SELECT max(n) AS top FROM news) UPDATE stock SET n = top FROM merge",
        "UPDATE stock SET n = stock.n + b.n FROM news a JOIN news b USING (id) "
        "WHERE stock.id = a.id",
        "UPDATE stock SET item = to_json(stock) WHERE id = 2",
        "INSERT INTO stock (item, id) VALUES (2.5, 9007199254740993), ('7', 4e0), (DEFAULT, 5)",
        "INSERT INTO stock AS s BY NAME SELECT n AS id, 'z' AS ITEM FROM news",
        "INSERT INTO stock (SELECT id, item, id FROM news)",
        "INSERT INTO stock (n, id) SELECT 1 AS a, 1 AS a UNION ALL VALUES (2, 2)",
        "INSERT INTO stock VALUES (6, 'a', 1), (6, 'a', 1) LIMIT 2",
        "INSERT INTO stock DEFAULT VALUES",
        "DELETE FROM stock WHERE rowid NOT IN (SELECT min(rowid) FROM stock GROUP BY id, item, n)",
        f"{merge} news USING (id) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT",
        f"{merge} (SELECT 0 AS n, 9 AS id) AS s USING (id) WHEN MATCHED THEN UPDATE BY NAME",
        f"{merge} (VALUES (70)) v(id) USING (id) WHEN NOT MATCHED BY TARGET THEN INSERT BY NAME",
        f"{merge} (FROM news) ON false WHEN NOT MATCHED AND n > 1 AND n < 3 "
        "THEN INSERT VALUES (n, 1, 1)",
        f"{merge} range(2) ON id = range WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN DO NOTHING",
        f"{merge} news a JOIN news b ON a.id = b.id ON stock.id = a.id WHEN MATCHED THEN DELETE",
        "TRUNCATE TABLE stock",
        "INSERT INTO stock FROM news",
    ]:
        # DuckDB 1 itself would find a bare `n` ambiguous where no row is matched.
        plain.execute(
            statement.replace("(FROM news) ON", "(FROM news) s ON")
            .replace("AND n > 1 AND n < 3", "AND s.n > 1 AND s.n < 3")
            .replace("VALUES (n, 1, 1)", "VALUES (s.n, 1, 1)")
        )
        store.execute(statement)
        wanted = plain.sql("FROM stock").to_arrow_table()
        assert in_any_order(store.read("stock").to_arrow()) == in_any_order(wanted), statement


def test_updated_rows_keep_their_place_and_new_ones_follow_in_the_sources_order(store, stock):
    store.dataset("news").commit(NEWS)
    result = store.execute(
        "MERGE INTO stock USING news USING (id) WHEN MATCHED THEN UPDATE "
        "WHEN NOT MATCHED THEN INSERT; UPDATE stock SET id = 8 WHERE id = 1; "
        "INSERT INTO stock SELECT id + 10, item, n FROM stock WHERE n < 3 ORDER BY n; "
        "DELETE FROM odvs.stock WHERE id = (SELECT max(id) - 16 FROM odvs.stock)"
    )
    assert [row[0] for row in read(store)] == [8, 2, 9, 7, 19, 12]
    assert (result.added, result.removed, result.changed, len(store.log("stock"))) == (5, 2, 1, 2)
    assert read(store, "stock@v1") == [(1, "tea", 10), (2, "jam", 20), (3, "oil", 30)]


def test_a_value_is_stored_exactly(store, kinds):
    guid = uuid.UUID(int=7)
    for column, value, stored in [
        ("long", "2.0", 2),
        ("long", "' 1e2 '", 100),
        ("long", "true", 1),
        ("float", "0.5", 0.5),
        ("float", "0.1e0", pa.scalar(0.1, pa.float32()).as_py()),
        ("double", "0.30000000000000004", 0.1 + 0.2),
        ("double", "'0.10000000000000001'", 0.1),
        ("price", "1.1e0", Decimal("1.10")),
        ("flag", "'yes'", True),
        ("text", "INTERVAL 1 DAY", "1 day"),
        ("day", "'2024-03-01 00:00:00'", date(2024, 3, 1)),
        ("moment", "'2024-03-01T10:00:00.123456000Z'", datetime(2024, 3, 1, 10, 0, 0, 123456)),
        ("moment", "TIMESTAMPTZ '2024-03-01 10:00:00+02'", datetime(2024, 3, 1, 8)),
        ("instant", "'2024-03-01 10:00:00+02'", datetime(2024, 3, 1, 8, tzinfo=UTC)),
        ("nanos", "'2024-03-01 00:00:00.000000001'", pd.Timestamp("2024-03-01") + pd.Timedelta(1)),
        ("clock", "'10:30'", time(10, 30)),
        ("took", "INTERVAL 25 HOUR", timedelta(hours=25)),
        ("doc", "'{\"a\":  1.50}'", '{"a":  1.50}'),
        ("doc", "[12345678901234567890.123]", "[12345678901234567890.123]"),
        ("doc", "{'a': [1]}::JSON", '{"a":[1]}'),
        ("long", "doc->'a'->0", 1),
        ("guid", f"'{guid}'", guid),
        ("longs", "'[1, NULL]'", [1, None]),
        ("pair", "{'B': 1, 'a': 2.0}", {"a": 2, "b": "1"}),
        ("pair", "(3, 'x')", {"a": 3, "b": "x"}),
        ("pair", '\'{"a": 4, "b": "y"}\'::JSON', {"a": 4, "b": "y"}),
        ("counts", "MAP {'k': 1.0}", [("k", 1)]),
    ]:
        result = store.execute(f"UPDATE t SET {column} = {value}")
        found = store.read("t", columns=[column]).to_arrow()[column]
        assert found.to_pylist() == [stored], value
        assert not result.schema_changes, value


def test_a_value_that_would_change_is_refused(store, kinds):
    for column, values in {
        "long": ["2.5", "'2.5'", "2.5e0", "'nan'::DOUBLE", "'abc'", "'2.5'::JSON", "1e19", "[1]"],
        "int": ["2147483648"],
        "float": ["16777217", "0.123456789012e0", "1e300", "'1e-60'"],
        "double": [
            "9007199254740993",
            "'9007199254740993'",
            "0.12345678901234567890123",
            "'1e999'",
        ],
        "price": ["1.005", "'1.005'", "1 / 3", "1000"],
        "flag": ["2"],
        "day": ["'2024-03-01 10:00:00'", "TIMESTAMP '2024-03-01 00:00:01'", "'infinity'"],
        "moment": ["'2024-03-01 00:00:00.0000001'", "nanos", "'2024-03-01 10:00:00+02'"],
        "nanos": ["'2024-03-01 10:00:00 CET'"],
        "instant": ["'2024-03-01 00:00:00.0000001+01'"],
        "clock": ["'2024-03-01 10:00:00'", "TIMESTAMP '2024-03-01 10:00:00'", "'24:00:00'"],
        "took": ["INTERVAL 1500 MILLISECOND", "INTERVAL 1 MONTH", "'0.5 microseconds'"],
        "doc": ["'plain'", "'[1,]'"],
        "code": ["'abc'::BLOB"],
        "longs": ["[1, 2.5]", "'[2.5]'", "['x']"],
        "pair": ["{'a': 2.5}", "{'a': 1, 'c': 2}", "(2.5, 'x')", '\'{"a": 1, "c": 2}\'::JSON'],
        "counts": ["MAP {'k': 0.5}", "{'k': 0.5}"],
    }.items():
        for value in values:
            with pytest.raises(odvs.InputError, match=f'Column "{column}" holds'):
                store.execute(f"UPDATE t SET {column} = {value}")
                pytest.fail(f"{column} took {value}")
    for statement in [
        "INSERT INTO t (long) VALUES (1), (2.5)",
        "INSERT INTO t (long) SELECT 2.5",
        "MERGE INTO t USING (SELECT 2.5 AS long) s ON true WHEN MATCHED THEN UPDATE BY NAME",
    ]:
        with pytest.raises(odvs.InputError, match=r'holds long values, and "2.5" is not'):
            store.execute(statement)
    assert len(store.log("t")) == 1


def test_cells_that_are_not_assigned_stay_bit_for_bit(store):
    bits = struct.pack("<3Q", 0x7FF8_0000_0000_0123, 0xFFF8_0000_0000_0456, 1 << 63)
    table = pa.table(
        {
            "n": [1, 2, 3],
            "x": pa.Array.from_buffers(pa.float64(), 3, [None, pa.py_buffer(bits)]),
            "doc": pa.array(['{"a": 1.50}', '{"a":1.50}', "[ ]"], pa.json_()),
            "guid": pa.array([bytes(16)] * 3, pa.uuid()),
            "at": pa.array([1] * 3, pa.timestamp("ns", "Asia/Tokyo")),
            "took": pa.array([1] * 3, pa.duration("ns")),
            "size": pa.array(["s"] * 3).dictionary_encode(),
            "small": pa.array([1] * 3, pa.uint8()),
        }
    )
    store.dataset("t").commit(table)
    before = store.read("t").to_arrow()
    assert not store.execute("UPDATE t SET n = n + 1").schema_changes
    after = store.read("t").to_arrow()
    assert after.schema == before.schema and after["n"].to_pylist() == [2, 3, 4]
    assert after["x"].to_numpy().tobytes() == bits
    assert after.drop_columns(["n", "x"]).equals(before.drop_columns(["n", "x"]))
    (change,) = store.execute("UPDATE t SET small = 300 WHERE took = 1").schema_changes
    assert (change.change, read(store, "t")[0][-1]) == ("annotated", 300)


def test_a_column_without_values_takes_the_type_of_its_first(store):
    empty = {"score": pa.nulls(2), "note": pa.nulls(2), "seen": pa.array([[], None])}
    store.dataset("t").commit(pa.table({"id": [1, 2], **empty}))
    result = store.execute(
        "UPDATE t SET score = 2.5, note = NULL WHERE id = 1; UPDATE t SET score = score * 4.1; "
        "INSERT INTO t (id, seen) VALUES (3, [1]), (4, NULL)"
    )
    assert [(change.column, change.new) for change in result.schema_changes] == [
        ("score", "double"),
        ("seen", "list<long>"),
    ]
    assert read(store, "t")[:3] == [(1, 10.25, None, []), (2, *[None] * 3), (3, None, None, [1])]
    assert_read_alike(store, "t", "main")


def test_equal_rows_are_told_apart(store):
    store.dataset("t").commit(pa.table({"a": [1, 1, 2, 1]}))
    store.execute("UPDATE t SET a = 5 WHERE rowid = 1")
    assert read(store, "t") == [(1,), (5,), (2,), (1,)]
    assert store.execute('DELETE FROM t WHERE "rowid" = 1').removed == 1
    assert store.execute("DELETE FROM t WHERE a = 1").removed == 2


def test_a_column_may_be_called_values(store):
    store.dataset("t").commit(pa.table({"values": [1], "n": [1]}))
    store.execute("INSERT INTO t (values, n) VALUES (2, 2); INSERT INTO t (VALUES (3, 3))")
    assert read(store, "t") == [(1, 1), (2, 2), (3, 3)]


def test_a_row_that_is_matched_twice_must_get_one_result(store, stock):
    twice = "(VALUES (1, 5), (1, {})) AS s(id, m)"
    merge = f"MERGE INTO stock USING {twice} USING (id) WHEN MATCHED"
    for statement in [
        f"UPDATE stock SET n = m FROM {twice} WHERE stock.id = s.id",
        f"{merge} THEN UPDATE SET n = m",
        f"{merge} AND m = 6 THEN DELETE WHEN MATCHED THEN UPDATE SET n = m",
    ]:
        with pytest.raises(odvs.InputError, match='1 row in two ways, first the row with id="1"'):
            store.execute(statement.format(6))
        assert store.execute(statement.format(5), dry_run=True).changed == 1


def test_what_changes_nothing_makes_no_commit(store, stock):
    for statement in [
        "UPDATE stock SET n = n",
        "DELETE FROM stock WHERE id = 99",
        "UPDATE stock SET n = n + 1; UPDATE stock SET n = n - 1",
        "INSERT INTO stock (id) VALUES (4); DELETE FROM stock WHERE id = 4",
        'DELETE FROM stock; INSERT INTO stock FROM "stock@v1"',
    ]:
        assert store.execute(statement).status == "unchanged", statement
    assert len(store.log("stock")) == 1


def test_the_target_is_any_branch(store, stock):
    result = store.execute("DELETE FROM stock WHERE id = 1", branch="fix")
    assert "is new" in result.warnings[0]
    store.execute("UPDATE stock SET n = (SELECT count(*) FROM stock)", branch="fix")
    store.execute('INSERT INTO "stock@fix" FROM stock WHERE id = 1')
    assert read(store, "stock@fix") == [(2, "jam", 2), (3, "oil", 2), (1, "tea", 10)]
    assert read(store) == read(store, "stock@v1")
    assert store.merge("stock@fix").changed == 2


def test_a_lock_file_pins_the_sources_and_not_the_target(store, stock):
    store.dataset("news").commit(NEWS)
    store.pin("news")
    store.execute("DELETE FROM news")
    locked = odvs.open(lock="odvs.lock")
    assert locked.execute("DELETE FROM stock WHERE id IN (SELECT id FROM news)").removed == 1


def test_refusals_name_their_remedy_and_change_nothing(store, stock, write):
    store.dataset("news").commit(NEWS)
    store.branch("stock", "fix")
    write("own.csv", "id\n5\n")
    for statement, words in [
        ('DELETE FROM "stock@v1"', "never changes"),
        ('DELETE FROM "stock@main~0"', "never changes"),
        ('DELETE FROM "stock@fx"', "Did you mean"),
        ("DELETE FROM stok", "Did you mean"),
        ("UPDATE stock@fix SET n = 1", '"stock@fix"'),
        ("DELETE FROM stock; DELETE FROM news", "one branch of one dataset"),
        ('DELETE FROM stock; DELETE FROM "stock@fix"', "one branch of one dataset"),
        ("DELETE FROM stock; SELECT 1", "Run a query on its own"),
        ("DELETE FROM stock WHERE id = 1; UPDATE stock SET n = 0.5", "not exactly"),
        ("DROP TABLE stock", "odvs table"),
        ("-- nothing", "no statement"),
        ("DELETE FROM stock RETURNING *", "--dry-run"),
        ("INSERT OR REPLACE INTO stock FROM news", "MERGE"),
        ("INSERT INTO stock FROM news ON CONFLICT DO NOTHING", "MERGE"),
        ("INSERT INTO stock VALUES (4, 'a')", "2 values for 3 columns"),
        ("UPDATE stock SET itme = 'a'", 'Did you mean "item"'),
        ("UPDATE stock SET n = 1, N = 2", "two values"),
        ("UPDATE stock SET n = nope", "nope"),
        ("UPDATE stock SET n = sum(n)", "subquery"),
        ("UPDATE stock SET n = row_number() OVER ()", "subquery"),
        ("INSERT INTO stock (id) VALUES (unnest([4, 5]))", "subquery"),
        ("UPDATE stock SET n = $n", "--param n=VALUE"),
        ("UPDATE stock SET n = ?", r"\$name"),
        ("INSERT INTO stock (id) FROM read_csv('own.csv')", "disabled"),
        ("UPDATE stock SET item = (SELECT content FROM read_text('own.csv'))", "disabled"),
        ("BEGIN; DELETE FROM stock; COMMIT", "Leave out BEGIN"),
        ("DELETE FROM stock; COPY stock TO 'out.csv'", "is no UPDATE"),
    ]:
        with pytest.raises(odvs.InputError, match=words):
            store.execute(statement)
            pytest.fail(statement)
    with pytest.raises(odvs.InputError, match="Both"):
        store.execute('DELETE FROM "stock@fix"', branch="main")
    with pytest.raises(odvs.RejectedError, match="version"):
        store.execute("DELETE FROM stock", branch="v1")
    with pytest.raises(odvs.RejectedError, match="version"):
        store.execute("DELETE FROM stock", version="v1")
    assert (len(store.log("stock")), len(store.log("news"))) == (1, 1)


def test_queries_stay_read_only(store, stock):
    for run in [
        store.sql,
        lambda sql: store.dataset("copy").commit(Query(sql, {})),
        lambda sql: store.pipelines.create(
            {"name": "p", "steps": [{"name": "s", "parameters": {"sql": sql}}]}
        ),
    ]:
        for sql in ["DELETE FROM stock", "SELECT 1; UPDATE stock SET n = 0"]:
            with pytest.raises(odvs.InputError, match=r"odvs sql or store\.execute"):
                run(sql)
    assert len(store.log("stock")) == 1


def test_the_key_holds(store, stock):
    for statement, words in [
        ("UPDATE stock SET id = 1 WHERE id = 3", 'id="1": row 1 of the result and row 3'),
        ("UPDATE stock SET id = 7", "Different rows share 1 key"),
        ("INSERT INTO stock VALUES (2, 'jam', 20)", "use MERGE"),
        ("INSERT INTO stock (id) VALUES (4), (4)", "repeat 1 key"),
    ]:
        with pytest.raises(odvs.RejectedError, match=words):
            store.execute(statement)
    store.execute("UPDATE stock SET id = 4 - id")
    assert [row[:2] for row in read(store)] == [(3, "tea"), (2, "jam"), (1, "oil")]


def test_another_engines_rows_are_all_checked(store, stock):
    table = stock_table(store, "stock")
    table.append(STOCK[:1].set_column(2, "n", pa.array([11])))
    with pytest.raises(odvs.RejectedError, match="share 1 key"):
        store.execute("UPDATE stock SET n = 0 WHERE id = 3")
    table.update_schema().add_column("note", table.schema().find_type("item")).commit()
    store.execute("DELETE FROM stock WHERE n = 11; UPDATE stock SET note = 'a' WHERE id = 3")
    assert [row[3] for row in read(store)] == [None, None, "a"]


def test_rowid_follows_the_order_of_another_engines_rows(store):
    store.dataset("t").commit(pa.table({"a": [1, 3]}), sort_columns=["a"])
    stock_table(store, "t").append(pa.table({"a": [2]}))
    store.execute("DELETE FROM t WHERE rowid >= 0 AND a = 3")
    assert read(store, "t") == [(1,), (2,)]


def test_the_contract_holds(store):
    columns = [
        {"name": "item", "unique": True},
        {"name": "n", "min_value": 0, "max_null_fraction": 0.4},
    ]
    store.dataset("stock").commit(STOCK, key=["id"], contract={"min_rows": 2, "columns": columns})
    store.execute("UPDATE stock SET n = NULL WHERE id = 1")
    for statement, words in [
        ("UPDATE stock SET n = -1 WHERE id = 2", 'the row with id="2": "-1"'),
        ("UPDATE stock SET item = 'tea' WHERE id = 2", "unique"),
        ("INSERT INTO stock VALUES (4, 'tea', 1)", "unique"),
        ("UPDATE stock SET n = NULL WHERE id = 2", "max_null_fraction"),
        ("DELETE FROM stock WHERE id = 2", "max_null_fraction"),
        ("DELETE FROM stock WHERE id < 3", "min_rows"),
    ]:
        with pytest.raises(odvs.ContractError, match=words):
            store.execute(statement)


def test_constraints_hold_and_foreign_keys_in_both_directions(store, stock, cli):
    store.dataset("sales").commit(pa.table({"id": [1, 2], "stock": [2, 2], "after": [None, 1]}))
    constrain = ["registry", "constrain", "--dataset", "sales", "--primary-key", "id"]
    keys = ["--foreign-key", "stock=stock:id", "--foreign-key", "after=sales:id"]
    assert cli(*constrain, *keys, "--check", "id > 0").status == 0
    for statement, words in [
        ("UPDATE sales SET stock = 9", "foreign_key"),
        ("INSERT INTO sales VALUES (3, 9, NULL)", "foreign_key"),
        ("DELETE FROM sales WHERE id = 1", "foreign_key"),
        ("INSERT INTO sales VALUES (2, 1, NULL)", "primary_key"),
        ("UPDATE sales SET id = -2 WHERE id = 2", "check"),
        ("DELETE FROM stock WHERE id = 2", "would be left with no match"),
        ("UPDATE stock SET id = 5 WHERE id = 2", "would be left with no match"),
    ]:
        with pytest.raises(odvs.RejectedError, match=words):
            store.execute(statement)
    assert store.execute("DELETE FROM stock WHERE id <> 2").removed == 2


def test_a_statement_is_evaluated_again_if_the_branch_moves(store, stock, monkeypatch):
    statement, commit_edits = "UPDATE stock SET n = n + 1 WHERE id = 1", api.commit_edits

    def after_a_rival(*arguments):
        monkeypatch.setattr(api, "commit_edits", commit_edits)
        odvs.open().execute(statement)
        return commit_edits(*arguments)

    monkeypatch.setattr(api, "commit_edits", after_a_rival)
    store.execute(statement)
    assert (read(store)[0], len(store.log("stock"))) == ((1, "tea", 12), 3)


def test_an_older_frame_cannot_undo_a_statement_but_undo_can(store, stock):
    version = store.read("stock")
    frame = version.to_pandas()
    stock.update({"n": 0}, where="id = 1")
    frame.loc[2, "n"] = 31
    with pytest.raises(odvs.RejectedError, match="would undo that work"):
        stock.commit(frame)
    store.undo("stock")
    store.redo("stock")
    stock.commit(frame, base=version)
    assert [row[2] for row in read(store)] == [0, 20, 31]


def test_update_takes_values_and_never_sql(store, kinds):
    moment = pd.Timestamp("2024-03-01 00:00:00.000000001")
    values = {
        "text": "n + 1'; DELETE FROM t; --",
        "Price": Decimal("1.5"),
        "long": None,
        "int": np.int64(4),
        "day": pd.NaT,
        "double": float("inf"),
        "nanos": moment,
        "doc": {"a": [1, "b"]},
        "pair": {"a": 1, "b": "c"},
        "counts": {"k": 2},
    }
    dataset = store.dataset("t")
    dataset.update(values, where="$text = 'a' -- a note", parameters={"text": "a"})
    (row,) = store.read("t").to_arrow().to_pylist()
    stored = values | {"day": None, "doc": '{"a":[1,"b"]}', "counts": [("k", 2)]}
    assert {name: row[name.lower()] for name in values} == stored
    for value in [
        {"took": pd.Timedelta(1)},
        {"double": Decimal("0." + "1" * 50)},
        {"text": "\ud800"},
    ]:
        with pytest.raises(odvs.InputError, match=r"not exactly|not valid"):
            dataset.update(value, where="true")
    for where in ["true; DELETE FROM t", " ", None]:
        with pytest.raises(odvs.InputError, match="condition"):
            dataset.delete(where=where)
    assert dataset.delete(where="price = $p", parameters={"p": "1.5"}).removed == 1


def test_the_commit_records_the_statement(store, stock, cli):
    store.dataset("news").commit(NEWS, version="n1")
    store.dataset("copy").commit(store.sql("FROM stock"))
    uses = read_uses(store.settings, "copy")
    statement = "UPDATE copy SET n = $n WHERE id IN (SELECT id FROM news)"
    result = store.execute(statement, parameters={"n": 5, "spare": 1}, author="ada")
    entry, recorded = store.log("copy")[0], store.info("copy").provenance["derivation"]
    assert (entry.action, entry.message, entry.author) == ("sql", statement, "ada")
    assert (recorded["sql"], recorded["parameters"]) == (statement, {"n": 5})
    assert [(read.dataset, read.version) for read in result.derivation.inputs] == [("news", "n1")]
    assert "n: 5" in cli("info", "copy").out
    assert "UPDATE copy" in cli("blame", "copy").out
    assert "news" in cli("registry", "lineage", "--dataset", "copy").out
    store.compact("copy")
    assert cli("registry", "rebuild").status == 0
    assert read_uses(store.settings, "copy") == uses
    for line in ["remote add origin remote", "push copy", "diff stock copy --output fix.patch"]:
        assert cli(*line.split()).status == 0
    assert store.apply("stock", "fix.patch").changed == 1


def test_the_cost_follows_the_change(store, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_ROWS", 100)
    table = pa.table({name: range(1000) for name in ("id", "a", "b")})
    contract = {"columns": [{"name": "b", "unique": True, "min_value": 0}]}
    store.dataset("t").commit(table, key=["id"], contract=contract)
    decoded, decode = [], scan._DataFile.read

    def noting(file, group, names, *more):
        decoded.extend((group, name) for name in names)
        return decode(file, group, names, *more)

    monkeypatch.setattr(scan._DataFile, "read", noting)
    store.execute("DELETE FROM t WHERE id = 750")
    assert decoded == [(7, "id")]
    decoded.clear()
    store.execute("UPDATE t SET a = a + 1 WHERE id = 250")
    assert {group for group, _ in decoded} == {2}
    decoded.clear()
    store.execute("DELETE FROM t WHERE a % 100 = 1")
    assert {name for _, name in decoded} == {"a"}


def test_the_command(store, stock, cli):
    statement = ["sql", "UPDATE stock SET n = $n WHERE id = 2", "--param", "n=21"]
    shown = cli(*statement, "--dry-run").out
    assert "1 changed (1 cell)" in shown and "21" in shown and "nothing was committed" in shown
    cell = {"key": {"id": 2}, "column": "n", "old": 20, "new": 21}
    assert cli(*statement, "--dry-run", "--json").json["diff"]["cells"] == [cell]
    notes = ["-m", "Count again", "--author", "ada", "--version-tag", "v2", "--branch", "fix"]
    done = cli(*statement, *notes, "--json").json
    assert done.keys() >= odvs.CommitResult.model_fields.keys() and done["changed"] == 1
    (entry, _) = store.log("stock@fix")
    assert (entry.message, entry.author, entry.version) == ("Count again", "ada", "v2")
    assert "Nothing changed" in cli(*statement, "--branch", "fix").out
    assert cli("sql", "INSERT INTO stock (id) VALUES (1)").status == 3
    into = ["sql", 'FROM "stock@fix" WHERE n > 10', "--into", "big", "--key", "id"]
    assert cli(*into, "--dry-run").status == 0 and "big" not in store.datasets()
    assert "Committed big@b1 on main" in cli(*into, "--version-tag", "b1").out
    assert read(store, "big") == [(2, "jam", 21), (3, "oil", 30)]
    for arguments in [
        ["FROM stock", "--branch", "fix"],
        ["FROM stock", "--key", "id"],
        ["FROM stock", "--into", "big", "--limit", "1"],
        ["DELETE FROM stock", "--into", "big"],
        ["DELETE FROM stock", "--limit", "1"],
        ["DELETE FROM stock", "--engine", "spark", "--into", "big", "--dry-run"],
        ["DELETE FROM stock", "--engine", "spark", "--dry-run"],
    ]:
        assert cli("sql", *arguments).status == 2


def test_an_updated_row_keeps_its_texts_however_they_are_encoded(store):
    count = 6000
    kinds = [None if n % 7 == 0 else ["", "é", "b"][n % 3] for n in range(count)]
    # Parquet gives up this column's dictionary midway, when it has outgrown a page.
    notes = [f"{n // 2:0900}" for n in range(count)]
    frame = pa.table({"id": range(count), "kind": kinds, "note": notes, "n": [0] * count})
    store.dataset("t").commit(frame, key=["id"])
    ids = [0, 1, 2, 3, count - 1]
    store.execute(f"UPDATE t SET n = 1 WHERE id IN {tuple(ids)}")
    expected = frame.set_column(3, "n", pa.array([int(n in ids) for n in range(count)]))
    assert store.read("t").to_arrow().equals(expected)
