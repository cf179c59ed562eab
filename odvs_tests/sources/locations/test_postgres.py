import math
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import psycopg
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs.sources.locations.postgres import copy
from odvs_tests.services import PASSWORD, free_port


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def sql(database):
    with psycopg.connect(database, autocommit=True) as connection:
        yield connection.execute


@pytest.fixture
def table(database, store):
    """Commit `t` as it is, and give the table that the dataset holds, and the warnings."""

    def table(dataset="d"):
        options = {"transform": False, "keep_duplicates": True, "skip_benchmark": True}
        result = store.ingest(f"{database}.public.t", dataset, **options)
        return store.read(dataset).to_arrow(), result.warnings

    return table


def fill(sql, columns):
    """`columns` gives each name a type and its values as text. The last rows are null."""
    declared = ", ".join(f"{name} {column[0]}" for name, column in columns.items())
    sql(f"CREATE TABLE t (id int PRIMARY KEY, {declared})")
    for row in range(max(len(column[1]) for column in columns.values()) + 1):
        values = [column[1][row] if row < len(column[1]) else None for column in columns.values()]
        sql(f"INSERT INTO t VALUES (%s{', %s' * len(values)})", [row, *values])


UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
TEXTS = ["", "NULL", "\\.", 'a,"b"\r\n\\', "\ufeff é😀 ", "\\N", "008"]
NOON = datetime(2024, 3, 1, 12, 0, 0, 1)
UTC_NOON = NOON.replace(tzinfo=ZoneInfo("UTC"))
EXACT = [
    ("bool", ["t", "f"], pa.bool_(), [True, False]),
    ("smallint", ["-32768"], pa.int32(), [-32768]),
    ("bigint", [str(2**63 - 1), str(-(2**63))], pa.int64(), [2**63 - 1, -(2**63)]),
    ("real", ["0.5", "-Infinity"], pa.float32(), [0.5, -math.inf]),
    (
        "float8",
        ["NaN", "-0", "5e-324", "Infinity"],
        pa.float64(),
        [math.nan, -0.0, 5e-324, math.inf],
    ),
    ("float8", ["0.30000000000000004"], pa.float64(), [0.1 + 0.2]),
    ("numeric(5, 2)", ["-999.99", "0"], pa.decimal128(5, 2), [Decimal("-999.99"), Decimal("0.00")]),
    ("numeric", ["100", "-0.001"], pa.decimal128(21, 3), [Decimal("100.000"), Decimal("-0.001")]),
    ("numeric", ["9" * 38], pa.decimal128(38, 0), [Decimal("9" * 38)]),
    ("numeric(3, -2)", ["12300"], pa.decimal128(18, 0), [Decimal(12300)]),
    ("money", ["1234.5"], pa.decimal128(20, 2), [Decimal("1234.50")]),
    ("price", ["1.5"], pa.decimal128(6, 1), [Decimal("1.5")]),
    ("date", ["0001-01-01", "9999-12-31"], pa.date32(), [date.min, date.max]),
    ("time", ["23:59:59.999999"], pa.time64("us"), [time.max]),
    ("timestamp", [str(NOON)], pa.timestamp("us"), [NOON]),
    ("timestamptz", ["2024-03-01 17:30:00.000001+05:30"], pa.timestamp("us", "UTC"), [UTC_NOON]),
    ("bytea", ["\\x00ff", "\\x", "\\x5c"], pa.binary(), [b"\0\xff", b"", b"\\"]),
    ("text", TEXTS, pa.string(), TEXTS),
    ("uuid", [UUID], pa.uuid(), [uuid.UUID(UUID)]),
    ("uuid[]", [f"{{{UUID},NULL}}"], pa.list_(pa.uuid()), [[uuid.UUID(UUID), None]]),
    ("json", ['{"b":  1e400}', "null"], pa.json_(), ['{"b":  1e400}', "null"]),
    ("jsonb", ['{"b":[1.10]}'], pa.json_(), ['{"b": [1.10]}']),
    ("jsonb[]", ['{"{\\"a\\": 1}",2}'], pa.list_(pa.json_()), [['{"a": 1}', "2"]]),
    (
        "interval",
        ["0", "1 day -00:00:00.000001", "-36:01:02.5"],
        pa.duration("us"),
        [timedelta(0), timedelta(1, 0, -1), -timedelta(hours=36, seconds=62.5)],
    ),
    ("mood", ["ok"], pa.string(), ["ok"]),
    ("box[]", ["{(1,1),(0,0);(2,2),(0,0)}"], pa.string(), ["{(1,1),(0,0);(2,2),(0,0)}"]),
    ("bigint[]", ["{1,NULL}", "{}", "{NULL}"], pa.list_(pa.int64()), [[1, None], [], [None]]),
    ("bytea[]", ['{"\\\\x00",NULL}'], pa.list_(pa.binary()), [[b"\0", None]]),
    ("price[]", ["{2}"], pa.list_(pa.decimal128(6, 1)), [[Decimal("2.0")]]),
    ("timestamp[]", [f'{{"{NOON}"}}'], pa.list_(pa.timestamp("us")), [[NOON]]),
    ("bool[]", [], pa.list_(pa.bool_()), []),
]


def test_values_keep_their_exact_types_however_the_server_prints_them(sql, table, monkeypatch):
    sql("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6, 1)")
    fill(sql, {f"c{at}": column for at, column in enumerate(EXACT)})
    habits = "DateStyle=German TimeZone=Asia/Tokyo extra_float_digits=-3 bytea_output=escape"
    monkeypatch.setenv("PGOPTIONS", " ".join(f"-c {habit}" for habit in habits.split()))
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    found, warnings = table()
    assert warnings == []
    for at, (name, _, kind, values) in enumerate(EXACT):
        column = found[f"c{at}"]
        expected = values + [None] * (len(found) - len(values))
        assert (name, column.type, repr(column.to_pylist())) == (name, kind, repr(expected))


def test_a_column_with_a_value_that_no_type_holds_is_text_with_a_warning(sql, table, monkeypatch):
    columns = {
        "a": ("numeric(5, 2)", ["1.50", "NaN"]),
        "b": ("numeric", ["1", "-Infinity"]),
        "c": ("numeric", ["9" * 20, "0." + "1" * 19]),
        "d": ("timestamptz", ["2024-01-01 00:00:00+00", "infinity"]),
        "e": ("date", ["2024-01-01", "0044-03-15 BC"]),
        "f": ("timestamp", ["2024-01-01 00:00:00", "10000-01-01 00:00:00"]),
        "g": ("time", ["10:00:00", "24:00:00"]),
        "h": ("int[]", ["{1}", "{{1,2},{3,4}}"]),
        "i": ("int[]", ["{1}", "[0:1]={1,2}"]),
        "j": ("date[]", ["{2024-01-01}", "{-infinity}"]),
        "k": ("interval", ["PT1S", "P1MT2H"]),
        "l": ("interval", ["PT1S", "P2000000000D"]),
        "m": ("json", ["1", '"\\ud83d"']),
    }
    fill(sql, columns)
    monkeypatch.setattr(copy, "_BLOCK_BYTES", 1)
    found, warnings = table()
    assert found.drop("id").to_pydict() == {n: [*c[1], None] for n, c in columns.items()}
    assert [warning.split('"')[1] for warning in warnings] == list(columns)


def test_a_dataset_that_has_json_and_uuids_as_text_keeps_them_so(sql, table, store):
    sql("CREATE TABLE t (u text, j text)")
    sql("INSERT INTO t VALUES (%s, %s)", [UUID, '{"a":  1}'])
    before, _ = table()
    sql("ALTER TABLE t ALTER u TYPE uuid USING u::uuid, ALTER j TYPE json USING j::json")

    assert table()[0].equals(before)
    assert len(store.log("d")) == 1


def test_any_text_and_array_of_text_reads_back(sql, table):
    texts = st.none() | st.sampled_from(TEXTS) | st.text('a,"\\{}[ \n\r\té')
    names = (f"d{number}" for number in range(1000))
    sql("CREATE TABLE t (id int PRIMARY KEY, one text, many text[])")

    @settings(max_examples=15)
    @given(st.lists(st.tuples(texts, st.none() | st.lists(texts, max_size=4)), min_size=20))
    def check(rows):
        sql("TRUNCATE t")
        for number, row in enumerate(rows):
            sql("INSERT INTO t VALUES (%s, %s, %s::text[])", [number, *row])
        assert [(row["one"], row["many"]) for row in table(next(names))[0].to_pylist()] == rows

    check()


def test_text_and_empty_rows_are_kept_by_default(sql, database, store):
    sql("CREATE TABLE t (v text)")
    sql("INSERT INTO t VALUES (' a '), (%s), (NULL)", ["e\u0301"])
    store.ingest(f"{database}.public.t", "d")
    assert store.read("d").to_arrow().to_pydict() == {"v": [" a ", "e\u0301", None]}


def test_a_lone_column_keeps_its_nulls_and_an_empty_table_its_types(sql, table):
    sql("CREATE TABLE t (a text)")
    assert table()[0] == pa.table({"a": pa.array([], pa.string())})
    sql("INSERT INTO t VALUES (NULL), (''), (NULL)")
    assert table()[0].to_pydict() == {"a": ["", None, None]}


@pytest.mark.parametrize("key", [", PRIMARY KEY (b, a)", ""])
def test_a_table_whose_rows_only_moved_makes_no_new_version(sql, database, store, key, monkeypatch):
    monkeypatch.setattr(copy, "_BLOCK_BYTES", 50_000)
    sql(f"CREATE TABLE t (a int, b int, j json{key})")
    sql("INSERT INTO t SELECT n, n % 7, to_json(n) FROM generate_series(1, 30000) n")
    first = store.ingest(f"{database}.t", "d")
    in_order = sql(f"SELECT a FROM t ORDER BY {'b, a' if key else 'a'}").fetchall()
    assert store.read("d").to_arrow()["a"].to_pylist() == [a for (a,) in in_order]
    sql("UPDATE t SET b = b WHERE a % 3 = 0")
    again = store.ingest(f"{database}.t", "d")
    assert (again.status, again.sources) == ("unchanged", first.sources)


def test_rows_that_sort_as_equal_keep_one_order(sql, table):
    orders = []
    for values in ["('0'), ('-0')", "('-0'), ('0')"]:
        sql(f"DROP TABLE IF EXISTS t; CREATE TABLE t (t float8); INSERT INTO t VALUES {values}")
        orders.append(repr(table()[0]["t"].to_pylist()))
    assert orders == ["[-0.0, 0.0]"] * 2


def test_a_table_of_the_most_columns_is_read(sql, table):
    sql(f"CREATE TABLE t ({', '.join(f'c{n} text' for n in range(1600))})")
    sql("INSERT INTO t (c1599) VALUES ('x')")
    assert table()[0]["c1599"].to_pylist() == ["x"]


def test_every_way_to_name_a_table_finds_it_and_the_manifest_reads_back(sql, database, store):
    odd = '"a.b ""c""; 50%? @/é"'
    for number, name in enumerate(["t", '"T"', '"Sales"."Big Orders"', odd]):
        sql(f'CREATE SCHEMA IF NOT EXISTS "Sales"; CREATE TABLE {name} AS SELECT {number} n')
    sql("CREATE VIEW v AS SELECT 4 n; CREATE MATERIALIZED VIEW m AS SELECT 5 n")
    sql("CREATE TABLE p (n int PRIMARY KEY) PARTITION BY HASH (n)")
    sql("CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
    sql("INSERT INTO p VALUES (6)")
    for ending, number in {
        ".public.t": 0,
        "/public.t?sslmode=disable": 0,
        "/t": 0,
        ".T": 1,
        '."Sales"."Big Orders"': 2,
        "/Sales/Big%20Orders": 2,
        "/%22Sales%22.%22Big Orders%22": 2,
        "." + odd.replace("%", "%25").replace("?", "%3F"): 3,
        ".PUBLIC.V": 4,
        ".m": 5,
        ".p": 6,
    }.items():
        (source,) = store.ingest(database + ending, "d").sources
        assert store.read("d").to_arrow().to_pydict() == {"n": [number]}, ending
        again = source.uri.replace("//", f"//odvs:{PASSWORD}@")
        assert store.ingest(again, "d").sources == [source]


def test_the_pg_variables_fill_in_what_the_uri_leaves_out(
    sql, database, postgres, ingest, monkeypatch
):
    sql("CREATE TABLE t AS SELECT 1 n")
    name = database.rpartition("/")[2]
    given = {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "odvs", "PASSWORD": PASSWORD}
    for variable, value in (given | {"DATABASE": name}).items():
        monkeypatch.setenv(f"PG{variable}", str(value))
    for uri in [f"postgres:///{name}.public.t", "postgres://127.0.0.1//t"]:
        (source,) = ingest(uri, "--json").json["sources"]
        assert source["uri"] == f"postgres://127.0.0.1:{postgres.port}/{name}.public.t"


def test_a_reader_with_an_odd_password_ingests_diffs_and_benchmarks(
    sql, database, cli, ingest, traces
):
    user, password = database.rpartition("/")[2], "a@b/c:SECRET#?"
    sql(f"CREATE TABLE t AS SELECT 1 n; CREATE ROLE {user} LOGIN PASSWORD '{password}'")
    uri = database.replace(f"odvs:{PASSWORD}", f"{user}:{password}") + ".t"
    refused = ingest(uri)
    assert (refused.status, "permission denied" in refused.err) == (2, True)
    sql(f"GRANT SELECT ON t TO {user}")
    done = ingest(uri)
    sql("INSERT INTO t VALUES (2)")
    assert cli("diff", "d", uri, "--json").json["added"] == 1
    assert cli("benchmark", "--source", uri, "--json").json["sample_rows"] == 2
    assert "SECRET" not in refused.err + done.out + done.err + traces()


FAILING = """
    CREATE TABLE orders (n int); CREATE TABLE bare (); CREATE SEQUENCE s;
    CREATE VIEW writes AS SELECT nextval('s');
    CREATE VIEW breaks AS SELECT 1 / (9000 - n) FROM generate_series(1, 9000) n;
    CREATE VIEW dies AS SELECT pg_terminate_backend(pg_backend_pid());
"""


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (lambda uri: f"{uri}.order", 2, 'Did you mean "public.orders"?'),
        (lambda uri: f'{uri}."ORDERS"', 2, "There is no table or view"),
        (lambda uri: f"{uri}.other.orders", 2, "There is no table or view"),
        (lambda uri: f"{uri}.bare", 2, "no columns"),
        (lambda uri: f"{uri}.writes", 2, "read-only transaction"),
        (lambda uri: f"{uri}.breaks", 2, "division by zero"),
        (lambda uri: f"{uri}.dies", 1, "cannot be read"),
        (lambda uri: uri, 2, "names no database and table"),
        (lambda uri: f"{uri}x.orders", 2, "does not exist"),
        (lambda uri: f"{uri}.orders?password=a&{PASSWORD}", 2, "parameter that PostgreSQL"),
        (lambda uri: f"{uri}.orders?sslmode=maybe", 2, "sslmode"),
        (lambda uri: f"{uri}.orders?connect_timeout=soon", 2, "connect_timeout"),
        (lambda uri: f"{uri}.orders".replace("@", "%zz@"), 2, "authentication failed"),
        (lambda uri: f"{uri}.orders".replace(f":{PASSWORD}", ""), 2, "no password"),
        (lambda uri: f"{uri}.orders".replace("0.1:", "0.1:x"), 2, "no valid host and port"),
        (lambda uri: f"{uri}.orders?port={free_port()}", 1, "Connection refused"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_has_its_status_and_commits_nothing(
    sql, database, ingest, store, change, status, message
):
    sql(FAILING)
    outcome = ingest(change(database))
    assert (outcome.status, store.datasets()) == (status, [])
    assert message in outcome.err
    assert PASSWORD not in outcome.err


@pytest.mark.parametrize("event", ["write", "disconnect"])
def test_what_happens_during_the_copy_never_gives_part_of_a_table(
    sql, database, ingest, store, monkeypatch, event
):
    # Far more than the sockets hold, so the server is still sending.
    sql("CREATE TABLE t (n int PRIMARY KEY, pad text)")
    sql("INSERT INTO t SELECT n, repeat('x', 10000) FROM generate_series(1, 4000) n")
    command = {
        "write": "DELETE FROM t WHERE n > 3000",
        "disconnect": "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE application_name = 'odvs' AND datname = current_database()",
    }[event]
    blocks = copy._blocks

    def interrupted(arrivals):
        rest = blocks(arrivals)
        yield next(rest)
        sql(command)
        yield from rest

    monkeypatch.setattr(copy, "_blocks", interrupted)
    outcome = ingest(f"{database}.t", "--skip-benchmark", "--json")
    if event == "write":
        assert outcome.json["rows"] == 4000
    else:
        assert (outcome.status, store.datasets()) == (1, [])
