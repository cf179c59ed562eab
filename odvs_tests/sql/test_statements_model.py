"""Random statements give the same rows on ODVS as on a plain DuckDB table."""

import os
import random
from collections import Counter
from itertools import count

import duckdb
import pyarrow as pa
import pytest

import odvs
from odvs.columnar import rows
from odvs_tests.stock_readers import assert_read_alike, exact

HISTORIES = int(os.environ.get("ODVS_TEST_EXAMPLES", "4"))
STEPS = 12
LAYOUTS = [
    {},
    {"key": ["id"]},
    {"partition_columns": ["city"]},
    {"key": ["id"], "partition_columns": ["month(day)"], "sort_columns": ["n"]},
]
# What the rows of each layout are in the order of.
ORDERS = ["arrival", "arrival", "city", "date_trunc('month', day) NULLS FIRST, n"]
SHARED_KEYS = "SELECT id FROM t GROUP BY id HAVING count(*) > 1"
TYPES = {
    "id": "BIGINT",
    "n": "INT",
    "x": "DOUBLE",
    "price": "DECIMAL(9, 2)",
    "city": "VARCHAR",
    "day": "DATE",
    "tags": "VARCHAR[]",
    "spot": "STRUCT(lat DOUBLE, ids BIGINT[])",
    # Set only by an insert, and rising, so that it shows the order of the rows.
    "arrival": "BIGINT",
}
LITERALS = {
    "n": ["0", "1", "-3", "'7'", "4.0", "NULL"],
    "x": ["'nan'::DOUBLE", "-0.0::DOUBLE", "0", "1.5", "'inf'", "1e300", "NULL"],
    "price": ["1", "2.50", "0.1e0", "'19.99'", "NULL"],
    "city": ["'Oslo'", "'it''s; WHERE'", "''", "'Zürich'", "12", "NULL"],
    "day": ["'2024-01-31'", "DATE '2024-02-29'", "TIMESTAMP '1969-12-31 00:00'", "NULL"],
    "tags": ["[]", "['a', NULL]", "['b']", "NULL"],
    "spot": ["{'lat': 'nan'::DOUBLE, 'ids': [1, NULL]}", "{'lat': 2, 'ids': []}", "NULL"],
}
COMPUTED = {
    "n": ["t.n + 1", "-t.n", "(SELECT count(*) FROM t AS o WHERE o.n < t.n)", "t.n"],
    "x": ["t.x * 2", "-t.x", "t.n", "coalesce(t.x, (SELECT min(x) FROM s))"],
    "price": ["t.price + 1", "round(t.price * 0.9, 2)"],
    "city": ["upper(t.city)", "CASE WHEN t.n > 0 THEN 'Rome' ELSE t.city END"],
    "day": ["t.day + 20"],
    "tags": ["list_append(t.tags, t.city)", "t.tags[2:]"],
    "spot": ["{'lat': t.x, 'ids': [t.id]}"],
}
CONDITIONS = [
    *("t.id = {0}", "t.id < {0}", "t.id BETWEEN {0} AND {0} + 5", "t.id IN ({0}, 3, 11)"),
    *("t.id % 3 = 0", "t.n IS NULL", "t.n <> 1", "t.n IS DISTINCT FROM 0", "t.price >= 2.5"),
    *("t.x = 'nan'", "t.x > 1", "t.x = 0", "t.x <> 1.5", "t.x IN (0, 'nan')", "t.x <= 1.5"),
    *("t.city = 'Oslo'", "t.city > 'P'", "t.city IS NULL", "t.day < '2024-02-01'"),
    *("len(t.tags) = 0", "t.spot.lat = 2", "t.spot IS NULL", "t.id IN (SELECT id FROM s)"),
    *("t.n = (SELECT max(n) FROM t)", "NOT EXISTS (FROM s WHERE s.id = t.id)"),
]


class Statements:
    def __init__(self, seed):
        self.random, self.arrivals = random.Random(seed), count()

    def row(self, number):
        cells = [self.random.choice([*own, "DEFAULT"]) for own in LITERALS.values()]
        return f"({number}, {', '.join(cells)}, {next(self.arrivals)})"

    def condition(self):
        first, second = (
            self.random.choice(CONDITIONS).format(self.random.randrange(30)) for _ in range(2)
        )
        return self.random.choice([first, first, f"{first} AND {second}", f"{first} OR {second}"])

    def assignments(self, from_source=False):
        names = self.random.sample(list(LITERALS), self.random.randint(1, 3))
        options = {n: [f"s.{n}"] if from_source else LITERALS[n] + 2 * COMPUTED[n] for n in names}
        return ", ".join(f"{name} = {self.random.choice(own)}" for name, own in options.items())

    def merge(self):
        clauses = [
            f"WHEN MATCHED AND {self.condition()} THEN DELETE",
            f"WHEN MATCHED AND s.n > 0 THEN {self.random.choice(['DO NOTHING', 'DELETE'])}",
            f"WHEN MATCHED THEN UPDATE SET {self.assignments(True)}",
            "WHEN NOT MATCHED AND s.n IS NOT NULL THEN INSERT (id, spot, city, arrival) "
            f"VALUES (id, spot, city, {next(self.arrivals)})",
            "WHEN NOT MATCHED BY SOURCE AND t.id % 7 = 0 THEN DELETE",
            "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = n + 1",
        ]
        chosen = sorted(self.random.sample(range(len(clauses)), self.random.randint(1, 4)))
        on = self.random.choice(["ON t.id = s.id", "USING (id)", "ON t.id = s.id + 1"])
        return f"MERGE INTO t USING s {on} " + " ".join(clauses[at] for at in chosen)

    def one(self):
        number, where = self.random.randrange(20, 90), self.condition()
        return self.random.choice(
            [
                f"UPDATE t SET {self.assignments()} WHERE {where}",
                f"UPDATE t SET {self.assignments()} WHERE {self.condition()}",
                f"UPDATE t SET {self.assignments()}",
                f"UPDATE t SET id = id + {self.random.choice([1, 100])} WHERE {where}",
                f"UPDATE t SET {self.assignments(True)} FROM s WHERE t.id = s.id AND ({where})",
                f"DELETE FROM t WHERE ({where}) AND id % 2 = 0",
                f"DELETE FROM t USING s WHERE t.id = s.id AND ({where})",
                f"INSERT INTO t VALUES {self.row(number)}, {self.row(number + 200)}",
                f"INSERT INTO t SELECT * REPLACE (id + {number * 10} AS id, "
                f"{next(self.arrivals)} AS arrival) FROM t WHERE {where}",
                self.merge(),
                self.merge(),
            ]
        )


def counted_rows(table):
    """DuckDB skips an update of -0.0 to 0.0 as no change, so here the two are one value."""
    return Counter(row.replace("-0.0", "0.0") for row in exact(table))


def create(plain, name, statements, numbers):
    plain.execute(f"CREATE TABLE {name} ({', '.join(map(' '.join, TYPES.items()))})")
    plain.execute(f"INSERT INTO {name} VALUES {', '.join(map(statements.row, numbers))}")


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_random_statements_give_what_duckdb_gives(store, monkeypatch, seed):
    # Each data file then has several row groups.
    monkeypatch.setattr(rows, "BLOCK_ROWS", 8)
    layout, statements, plain = LAYOUTS[seed % len(LAYOUTS)], Statements(seed), duckdb.connect()
    create(plain, "t", statements, range(24))
    create(plain, "s", statements, range(15, 35, 2))
    if "key" not in layout:
        plain.execute("INSERT INTO t FROM t WHERE id = 23")
    store.dataset("s").commit(plain.sql("FROM s").to_arrow_table())
    store.dataset("t").commit(plain.sql("FROM t").to_arrow_table(), version="v0", **layout)
    versions = {"v0": store.read("t").to_arrow()}
    for step in range(1, STEPS + 1):
        script = "; ".join(statements.one() for _ in range(statements.random.choice([1, 1, 3])))
        plain.execute(f"BEGIN; {script}")
        if "key" in layout and plain.sql(SHARED_KEYS).fetchall():
            plain.rollback()
            with pytest.raises(odvs.RejectedError, match="key"):
                store.execute(script)
            continue
        plain.commit()
        parent, result = store.log("t")[0], store.execute(script, version=f"v{step}")
        found = versions[f"v{step}"] = store.read("t").to_arrow()
        assert counted_rows(found) == counted_rows(plain.sql("FROM t").to_arrow_table()), script
        numbered = plain.from_arrow(found.append_column("place", pa.array(range(len(found)), "i8")))
        places = numbered.order(f"{ORDERS[seed % len(ORDERS)]} NULLS FIRST, place")["place"]
        assert places.fetchall() == [(at,) for at in range(len(found))], script
        diff = store.diff(f"t@{parent.snapshot_id}", "t")
        counts = [(own.added, own.removed, own.changed) for own in (result, diff)]
        assert counts[0] == counts[1] and result.rows == len(found), script
    for name, then in versions.items():
        assert exact(store.read(f"t@{name}").to_arrow()) == exact(then)
    for name in list(versions)[::-5]:
        assert_read_alike(store, "t", name)
    store.verify("t")
