"""`diff --stats`, against figures that are worked out here from the documented definition."""

import json
import math
import random
import uuid
from bisect import bisect_left, bisect_right
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from odvs.columnar import rows as columnar_rows


def stats(store, old, new, **options):
    store.dataset("t").commit(pa.table(old), version="old")
    store.dataset("t").commit(pa.table(new), allow_breaking=True, allow_shrink=True, **options)
    return {column.column: column for column in store.diff("t@old", "t", stats=True).stats}


def is_finite(value):
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def total_variation(old, new, ordered):
    pooled = sorted(filter(is_finite, old + new))
    in_deciles = ordered and len(set(pooled)) > 20

    def bin_of(value):
        if not is_finite(value):
            return repr(value)
        middle = Fraction(bisect_left(pooled, value) + bisect_right(pooled, value), 2)
        return math.floor(10 * middle / len(pooled)) if in_deciles else (value,)

    a, b = Counter(map(bin_of, old)), Counter(map(bin_of, new))
    return float(sum(abs(Fraction(a[k], len(old)) - Fraction(b[k], len(new))) for k in a | b) / 2)


def test_the_figures_are_those_of_the_definition(store, monkeypatch):
    monkeypatch.setattr(columnar_rows, "BLOCK_ROWS", 64)
    monkeypatch.setattr("odvs.engines.local.query.BLOCK_ROWS", 64)
    draw = random.Random(1)
    odd = [math.nan, math.inf, -math.inf, -0.0, 0.0, 1e300]
    makers = {
        "float": lambda s: draw.choice(odd) if draw.random() < 0.1 else draw.gauss(s, 2),
        "huge": lambda s: 2**62 + draw.randrange(50 + 20 * s),
        "tied": lambda s: 5 if draw.random() < 0.7 + s / 5 else draw.randrange(40),
        "decimal": lambda s: Decimal(draw.randrange(1000 + 500 * s)) / 100,
        "day": lambda s: date(2024, 1, 1) + timedelta(draw.randrange(60) + 9 * s),
        "moment": lambda s: (
            datetime(2024, 1, 1) + timedelta(seconds=draw.randrange(9999) + 900 * s)
        ),
        "wait": lambda s: timedelta(seconds=draw.randrange(99 + 30 * s)),
        "stars": lambda s: draw.randrange(1, 5) + s,
        "word": lambda s: draw.choice("abcde"[s : 4 + s]),
        "flag": lambda s: draw.random() < 0.3 + s / 5,
        "bytes": lambda s: bytes([200 + draw.randrange(3 + s)]) * 500,
    }
    old, new = (
        {
            n: [make(s) if draw.random() > 0.05 + s / 20 else None for _ in range(rows)]
            for n, make in makers.items()
        }
        for s, rows in ((0, 400), (1, 300))
    )
    found = stats(store, old, new)
    back = {column.column: column for column in store.diff("t", "t@old", stats=True).stats}

    for name, column in found.items():
        ordered = name not in ("word", "flag", "bytes")
        assert column.distance == total_variation(old[name], new[name], ordered) > 0, name
        assert column.distance == back[name].distance
        for side, values, count in ((column.old, old[name], "old"), (column.new, new[name], "new")):
            finite = list(filter(is_finite, values))
            assert (side.nulls, side.distinct) == (values.count(None), len(set(finite))), name
            assert side.not_finite == len(values) - len(finite) - side.nulls
            for bins in filter(None, (column.bins, column.histogram)):
                assert sum(getattr(b, count) for b in bins) == len(values)
            if column.kind == "numbers":
                assert side.mean == pytest.approx(float(sum(map(Fraction, finite)) / len(finite)))
                kind = type(finite[0])
                assert (kind(side.min), kind(side.max)) == (min(finite), max(finite))
    assert found["day"].new.min == str(min(filter(None, new["day"])))
    for name, came, went in (("word", "e", "a"), ("stars", "5", "1")):
        assert found[name].new_categories.values == [came]
        assert found[name].vanished_categories.values == [went]


def test_ids_and_free_text_are_no_categories_but_a_filler_among_them_is_drift(store):
    def side(start, filler):
        numbers = range(start, start + 200)
        return {
            "id": [f"u{n}" for n in numbers],
            "uuid": pa.array([uuid.UUID(int=n).bytes for n in numbers], pa.uuid()),
            "long": ["x" * 300 + str(n) for n in numbers],
            "note": ["n/a" if filler and n % 4 == 0 else f"note {n}" for n in numbers],
            "country": [f"junk {n}" if filler else "AB"[n % 2] for n in numbers],
        }

    found = stats(store, side(0, False), side(200, True))
    assert [column.distance for column in found.values()] == [0, 0, 0, 0.25, 1]
    assert found["long"].new.distinct == 200
    for column in found.values():
        assert (column.kind, column.new_categories.count, column.vanished_categories.count) == (
            "text",
            0,
            0,
        )


def test_nested_json_and_empty_columns(store):
    old = {
        "tags": [["a"], ["a"], [], None],
        "point": [{"x": 1}, {"x": 1}, {"x": 1}, {"x": 2}],
        "json": pa.array(['{"a":1,"b":2}'] * 4, pa.json_()),
        "void": pa.nulls(4),
        "filled": pa.nulls(4),
        "nano": pa.array([1, 1, 1, 1], pa.timestamp("ns")),
    }
    new = old | {
        "tags": [["a"], ["b"], ["b"], None],
        "json": pa.array(['{"b": 2, "a": 1}'] * 3 + ["1"], pa.json_()),
        "filled": [1.5, None, None, None],
        "nano": pa.array([1, 1, 2, 2], pa.timestamp("ns")),
    }
    found = stats(store, old, new)
    assert [column.distance for column in found.values()] == [0.5, 0, 0.25, 0, 0.25, 0.5]
    assert found["tags"].new_categories.values == ['["b"]']
    store.dataset("t").commit(pa.table(new).slice(0, 0), allow_shrink=True)
    for old_side in ("t@old", "t"):
        emptied = store.diff(old_side, "t", stats=True)
        assert {column.distance for column in emptied.stats} == {None}
        assert not any(column.vanished_categories.count for column in emptied.stats)
        assert json.dumps(emptied.to_dict(), allow_nan=False) and emptied.to_markdown()


def test_added_dropped_renamed_and_retyped_columns(store):
    numbers = range(100)
    old = {
        "id": list(numbers),
        "gone": ["a"] * 100,
        "was": [n * 7 for n in numbers],
        "price": [Decimal(n) / 10 for n in numbers],
        "day": [date(2024, 1, 1) + timedelta(n) for n in numbers],
        "code": [n % 2 for n in numbers],
    }
    new = {
        "id": old["id"],
        "now": old["was"],
        "price": [n / 10 + 100 for n in numbers],
        "day": [datetime(2024, 1, 1) + timedelta(n) for n in numbers],
        "code": ["0", "1", "0", "x"] * 25,
        "fresh": [0.5] * 100,
    }
    found = stats(store, old, new, key=["id"])
    distances = {name: column.distance for name, column in found.items()}
    assert distances == {
        "id": 0,
        "now": 0,
        "price": 1,
        "day": 0,
        "code": 0.25,
        "fresh": None,
        "gone": None,
    }
    assert (found["fresh"].old, found["fresh"].new.mean, found["gone"].new) == (None, 0.5, None)
    assert (found["price"].old.type, found["price"].new.type) == ("decimal(2, 1)", "double")


def test_the_command_and_the_notebook_show_the_stats_of_all_rows(store, cli, write):
    store.ingest(write("a.csv", "id,size\n1,S\n2,S\n3,M\n4,M\n"), "t", key=["id"])
    edited = write("b.csv", "id,size\n1,S\n2,S\n3,M\n4,<b>\n")
    assert json.loads(cli("diff", "t", edited, "--json").out)["stats"] is None
    assert (
        json.loads(cli("diff", "t", edited, "--stats", "--json").out)["stats"][1]["distance"]
        == 0.25
    )
    store.ingest(edited, "t")
    shown = cli("diff", "t@HEAD~1", "t", "--stats").out
    assert "  Cells: size 1\n" in shown and " 25% " in shown and 'size: new "<b>"' in shown
    html = store.diff("t@HEAD~1", "t", stats=True)._repr_html_()
    assert "25%" in html and "new &quot;&lt;b&gt;&quot;" in html
