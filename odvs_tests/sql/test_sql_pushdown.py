"""A query opens only the files and columns that it needs, and answers as if it had read all."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from odvs.storage.read import scan
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs_tests.releases import is_before
from odvs_tests.stock_readers import in_any_order, stock_table


class Reads:
    def __init__(self):
        self.files, self.columns = set(), set()

    def of(self, store, query, **parameters):
        self.__init__()
        return store.sql(query, parameters=parameters).to_arrow()


@pytest.fixture
def reads(monkeypatch):
    seen, start, read = Reads(), scan._DataFile.__init__, scan._DataFile.read

    def opened(self, file, *more):
        seen.files.add(file.file_path)
        start(self, file, *more)

    def columns_read(self, group, names, *more):
        seen.columns.update(names)
        return read(self, group, names, *more)

    monkeypatch.setattr(scan._DataFile, "__init__", opened)
    monkeypatch.setattr(scan._DataFile, "read", columns_read)
    return seen


def days(count, each):
    ids = range(count * each)
    return pa.table(
        {
            "id": list(ids),
            "day": [date(2024, 1, 1) + timedelta(n // each) for n in ids],
            "code": [None if n % 7 == 0 else f"c{n:06}" for n in ids],
            "note": ["x"] * len(ids),
        }
    )


def test_files_are_skipped_and_unused_columns_are_not_read(store, reads):
    store.dataset("t").commit(days(10, 2000), partition_columns=["day"])
    # DuckDB 1 hands over only the filters that compare one column with constants.
    plain_only = is_before("duckdb", "2")
    for where, files, rows in [
        ("day = '2024-01-03'", 1, 2000),
        ("day >= '2024-01-09'", 2, 4000),
        ("year(day) = 2023", 10 if plain_only else 0, 0),
        ("id BETWEEN 1999 AND 2000", 2, 2),
        ("id IN (5, 19000)", 2, 2),
        ("code IN ('c000005', 'c019000')", 2, 2),
        ("id = 5 OR day = '2024-01-10'", 10 if plain_only else 2, 2001),
        ("id IS NULL", 10 if plain_only else 0, 0),
        ("id % 2000 = 0", 10, 10),
    ]:
        assert len(reads.of(store, f"SELECT id FROM t WHERE {where}")) == rows, where
        assert len(reads.files) == files, where
        assert "note" not in reads.columns
    nested = "WITH x AS (SELECT * FROM odvs.t) SELECT max(id) AS id FROM x WHERE day = $day"
    assert reads.of(store, nested, day="2024-01-01")["id"].to_pylist() == [1999]
    assert (len(reads.files), reads.columns) == (1, {"id", "day"})
    assert reads.of(store, "SELECT * FROM t LIMIT 5").equals(days(1, 5))
    # DuckDB 1.4 reads on past a limit.
    assert len(reads.files) == (10 if is_before("duckdb", "1.5") else 1)


def test_buckets_and_both_layouts_of_an_altered_table_are_skipped(store, reads):
    store.dataset("t").commit(days(2, 100), partition_columns=["bucket(8, id)"])
    store.table.alter("t", drop_partitions=["bucket(8, id)"], add_partitions=["day"])
    store.dataset("t").commit(days(5, 100)[200:], incremental=True)
    assert len(store.table.info("t").files) == 11
    for number in (100, 350):
        assert reads.of(store, f"SELECT id FROM t WHERE id = {number}")["id"].to_pylist() == [
            number
        ]
        assert len(reads.files) == 1


def test_files_of_another_engine_are_skipped_though_the_dataset_is_sorted(store, reads):
    store.dataset("t").commit(days(1, 50), sort_columns=["code"])
    stock_table(store, "t").append(days(2, 50)[50:])
    assert len(reads.of(store, "SELECT note FROM t WHERE id >= 60")) == 40
    assert (len(reads.files), reads.columns) == (1, {"id", "note"})


def test_a_filter_on_a_nested_field(store):
    store.dataset("t").commit(pa.table({"spot": [{"lat": 1}, {"lat": 2}, None]}))

    assert store.sql("FROM t WHERE spot.lat = 2").to_dict()["rows"] == [{"spot": {"lat": 2}}]


def test_columns_that_differ_in_case_or_hold_a_dot_are_told_apart(store):
    store.dataset("t").commit(pa.table({"a": [1, 2], "A": [3, 4], 'b.c "d"': [5, 6]}))
    query = 'SELECT a FROM t WHERE A_1 = 4 AND "b.c ""d""" = 6'
    assert store.sql(query).to_arrow().to_pylist() == [{"a": 2}]


LONG = "a prefix longer than a bound "
POOLS = {
    "n": (pa.int32(), [-(2**31), -3, 0, 1, 7, 2**31 - 1]),
    "f": (pa.float32(), [float("-inf"), -1.5, -0.0, 0.0, 2.5, float("inf"), float("nan")]),
    "s": (pa.string(), ["", "b", LONG + "a", LONG + "z", "é" * 20, "\U0010ffff" * 20]),
    "m": (pa.decimal128(6, 2), [Decimal(text) for text in ("-99.99", "-0.01", "0.00", "1.28")]),
    "d": (pa.date32(), [date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29)]),
    "z": (pa.timestamp("us", "UTC"), [datetime(y, 1, 1, tzinfo=UTC) for y in (1900, 1970, 2024)]),
    "b": (pa.bool_(), [False, True]),
    "y": (pa.binary(), [b"", b"\x00", b"\x80a", b"\xff" * 20]),
}


def delivery(chance, first, schema):
    """Few values in each column, so that the files' bounds differ."""
    columns = {"id": range(first, first + 6)}
    for name in schema.names[1:]:
        values = chance.sample([*POOLS[name][1], None], chance.randint(1, 2))
        columns[name] = [chance.choice(values) for _ in range(6)]
    return pa.table(columns, schema)


def condition(chance, parameters, depth=2):
    if depth and chance.random() < 0.5:
        sides = [condition(chance, parameters, depth - 1) for _ in range(2)]
        return chance.choice(["({} AND {})", "({} OR {})", "NOT ({} OR {})"]).format(*sides)
    name = chance.choice(list(POOLS))

    def value():
        parameters[key := f"p{len(parameters)}"] = chance.choice(POOLS[name][1])
        return f"${key}"

    form = chance.choice(
        [
            *(
                f"{sign} {{}}"
                for sign in ("=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM")
            ),
            *("IS NULL", "IS NOT NULL", "IN ({}, {})", "NOT IN ({}, {})", "IN ({}, NULL)"),
            *("BETWEEN {} AND {}", "IS NOT DISTINCT FROM {}"),
        ]
    )
    return f"{name} " + form.format(*(value() for _ in range(form.count("{}"))))


def test_random_filters_answer_as_over_all_rows(store, reads, monkeypatch):
    """Over deletes, widened and re-added columns, two layouts and another engine's file."""
    chance, dataset = random.Random(6), store.dataset("t")
    layout = ["truncate(3, s)", "bucket(3, n)"]
    schema = pa.schema({"id": pa.int64()} | {name: kind for name, (kind, _) in POOLS.items()})
    store.table.create("t", schema, key=["id"], partition_by=layout)
    for number in range(7):
        dataset.commit(delivery(chance, number * 5, store.read("t").schema), incremental=True)
        if number == 3:
            store.table.alter(
                "t",
                widen_columns=["n:long", "f:double", "m:decimal(20,2)"],
                drop_columns=["y"],
                add_columns=["y:binary"],
                drop_partitions=layout,
                add_partitions=["d"],
                allow_breaking=True,
            )
    stock_table(store, "t").append(delivery(chance, 100, store.read("t").schema))
    files = store.table.info("t").files
    assert any(file.content == "deletes" for file in files)
    data_files, skipping = sum(file.content == "data" for file in files), 0
    # Parsing the same manifests for each query would take most of this test's time.
    contents = SnapshotReader(
        store._backend.catalog.load("t").ref("main"), store._backend.workspace()
    )
    monkeypatch.setattr("odvs.engines.local.query.SnapshotReader", lambda *_: contents)
    with duckdb.connect() as whole:
        whole.register("rows", store.read("t").to_arrow())
        whole.execute("SET TimeZone = 'UTC'; CREATE TABLE t AS FROM rows")
        for _ in range(40):
            parameters = {}
            query = f"SELECT id FROM t WHERE {condition(chance, parameters)}"
            expected = whole.sql(query, params=parameters).to_arrow_table()
            found = reads.of(store, query, **parameters)
            assert in_any_order(found) == in_any_order(expected), (query, parameters)
            skipping += len(reads.files) < data_files
    assert skipping > (10 if is_before("duckdb", "2") else 15)
