"""An export, ingested into its own dataset, changes nothing."""

import json
from datetime import UTC
from itertools import count

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs_tests.sources.books import workbook

SUFFIXES = ["csv", "jsonl", "parquet"]
WORDS = [
    "",
    "NA",
    "null",
    "008",
    "1,5",
    "1.234",
    "1/2/2024",
    "Source: x",
    "Total",
    "=1",
    "{}",
    "a;b",
]
TEXT = st.sampled_from(WORDS) | st.text('a1 ,;|\t"\\\r\n\0é😀\ufeff#', max_size=6)
PLAIN = [
    (pa.string(), TEXT),
    (pa.bool_(), st.booleans()),
    (pa.int32(), st.integers(-(2**31), 2**31 - 1)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    (pa.float32(), st.floats(width=32)),
    (pa.float64(), st.floats()),
    (pa.decimal128(28, 3), st.decimals(-(10**24), 10**24, places=3)),
    (pa.date32(), st.dates()),
    (pa.time64("us"), st.times()),
    (pa.timestamp("us"), st.datetimes()),
    (pa.timestamp("us", "UTC"), st.datetimes(timezones=st.just(UTC))),
    (pa.binary(), st.binary(max_size=4) | st.just(b"\x9e\xe9\x65")),
    (pa.binary(2), st.binary(min_size=2, max_size=2)),
]
NAMES = st.sampled_from(
    ["a", "A", "b c", "x;y", "#", '"q"', "2024", "売上", "km/h", "select", " s"]
)
datasets = map("d{}".format, count())


def nested(inner):
    def as_list(item):
        return pa.list_(item[0]), st.lists(st.none() | item[1], max_size=3)

    def as_struct(fields):
        values = {name: st.none() | each for name, (_, each) in fields.items()}
        return pa.struct({n: kind for n, (kind, _) in fields.items()}), st.fixed_dictionaries(
            values
        )

    def as_map(key, item):
        entries = st.lists(st.tuples(key[1], st.none() | item[1]), max_size=3)
        return pa.map_(key[0], item[0]), entries

    return (
        inner.map(as_list)
        | st.dictionaries(NAMES, inner, min_size=1, max_size=2).map(as_struct)
        | st.builds(as_map, st.sampled_from(PLAIN), inner)
    )


@st.composite
def tables(draw):
    kinds = st.recursive(st.sampled_from([*PLAIN, (pa.null(), st.none())]), nested, max_leaves=3)
    size, columns = (
        draw(st.integers(1, 4)),
        draw(st.dictionaries(NAMES, kinds, min_size=1, max_size=4)),
    )
    return pa.table(
        {
            name: pa.array(draw(st.lists(st.none() | each, min_size=size, max_size=size)), kind)
            for name, (kind, each) in columns.items()
        }
    )


def assert_comes_back(store, name, suffixes=SUFFIXES, **options):
    for suffix in suffixes:
        store.export(name, f"out.{suffix}")
        again = store.ingest(f"out.{suffix}", name, skip_benchmark=True, **options)
        assert (suffix, again.status) == (suffix, "unchanged"), again


@settings(max_examples=40)
@given(table=tables())
def test_any_frame_comes_back_exactly(store, table):
    store.dataset(name := next(datasets)).commit(table)
    assert_comes_back(store, name, transform=False, keep_duplicates=True)


@settings(max_examples=30)
@given(rows=st.lists(st.lists(st.none() | TEXT, min_size=2, max_size=2), min_size=1, max_size=4))
def test_any_cleaned_file_comes_back_with_no_option(store, write, rows):
    cells = (["" if c is None else '"' + c.replace('"', '""') + '"' for c in row] for row in rows)
    source = write("in.csv", "One;Two\nNA;NA\n" + "".join(";".join(row) + "\n" for row in cells))
    store.ingest(source, name := next(datasets), quote='"', footer_rows=0, skip_benchmark=True)
    assert_comes_back(store, name)


ROWS = "Tea;1,234;02/01/2024\nBun;2,5;13/01/2024\nPie;3;NA\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (f"Item;Price;Day\n{ROWS}", {"delimiter": ";", "decimal": ",", "date_format": "%d/%m/%Y"}),
        (f"A;B;C\n\nItem;Price;Day\n;EUR;\n{ROWS}", {"header_row": 3, "first_row": 5}),
        (f"Item;Price;Day\n;EUR;\n{ROWS}Sum;6;\n", {"first_row": 3, "footer_rows": 1}),
        (f"Title\n{ROWS}", {"header": False, "first_row": 2}),
        ("x\n" * 9 + "Name;Town\nAnn;Rome\n", {"header_row": 10}),
        ("Name;Town\nfull;home\nAnn;Rome\nBo;Oslo\n", {"first_row": 3}),
        ("Café;n\né;1\n".encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("Café;n\né;1\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("a;b\n1,234;1,234\n", {"decimal": ",", "types": {"b": "decimal(9, 3)"}}),
        ('a,b\n"1,234",x\n', {"formats": {"a": "comma"}}),
        ("name\na;b\nc;d\ne;f\n", {"delimiter": "|"}),
        ("v\n1\nNA\n2\n", {}),
        ("day,n\n45293,1\n", {"formats": {"day": "serial"}}),
        ("day,n\n2024-02-01,1\n", {"date_format": "%Y-%m-%d"}),
        (json.dumps({"a": [{"a": [{"b": 1}]}], "b": [{"c": 1}]}), {"records_key": "a"}),
        (workbook({"A": [["z"]], "B": [["a", "b"], [1, "2"]]}), {"sheet": "B"}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_remembered_options_do_not_misread_an_export(store, write, content, options):
    store.ingest(write("in", content), "d", skip_benchmark=True, **options)
    assert_comes_back(store, "d")


def test_a_workbook_export_comes_back_too(store, write):
    text = "id,x,code,at\n9007199254740993,0.30000000000000004,008,2024-01-02 03:04:05.000006\n"
    store.ingest(write("in.csv", text + "1,2.5,=A1,1850-01-01 00:00:00\n2,,12,2024-01-02\n"), "d")
    assert_comes_back(store, "d", ["xlsx"])
