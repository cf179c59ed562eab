import csv
import hashlib
import json
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import odvs

TEXT = ["a,b", 'say "hi"', "two\nlines", "", None, " é ", "\\", "\x01"]
MIXED = pa.table(
    {
        "text": TEXT,
        "whole": [9007199254740993, None, -1, 0, 1, 2, 3, 4],
        "real": [0.1, 2.0, float("nan"), float("-inf"), -0.0, 1e300, 5e-324, None],
        "flag": [True, False, None, *[True] * 5],
        "day": [date(2024, 2, 29), None, *[date(1, 1, 1)] * 6],
        "at": [datetime(2024, 1, 1, 1, 2, 3, 4), datetime(2024, 1, 1), *[None] * 6],
        "utc": [datetime(2024, 1, 1, tzinfo=UTC), *[None] * 7],
        "clock": [time(1, 2, 3, 400), time(0), *[None] * 6],
        "money": pa.array([Decimal("-0.00000001"), 0, *[None] * 6], pa.decimal128(20, 8)),
    }
)
NESTED = pa.table(
    {
        "list": [[1, None], [], None],
        "struct": [{"a b": 'x"', "l": [1.5]}, None, {"a b": None, "l": None}],
        "map": pa.array([[(1, "x")], [], None], pa.map_(pa.int64(), pa.string())),
        "bytes": [b"\xff", b"", None],
    }
)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_an_export_ingests_back_as_the_same_version(store, name):
    first = store.dataset("data").commit(MIXED)
    assert store.export("data", name).rows == len(MIXED)
    again = store.ingest(name, "data", transform=False, keep_duplicates=True)
    assert (again.status, again.snapshot_id) == ("unchanged", first.snapshot_id)


def test_csv_is_what_the_csv_module_reads(store, tmp_path):
    store.dataset("data").commit(MIXED.select(["text", "real"]).rename_columns(['a,"b"', "c;d"]))
    store.export("data", "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ['a,"b"', "c;d"]
    assert [text for text, _ in rows] == [text or "" for text in TEXT]
    assert [repr(float(real)) for _, real in rows[:-1]] == list(
        map(repr, MIXED["real"].to_pylist()[:-1])
    )


def test_json_lines_are_strict_json(store, tmp_path):
    store.dataset("nested").commit(NESTED)
    store.dataset("mixed").commit(MIXED)

    def records(dataset):
        store.export(dataset, "out.jsonl")
        lines = (tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()
        return [json.loads(line, parse_constant=pytest.fail) for line in lines]

    assert records("nested") == [
        {
            "list": [1, None],
            "struct": {"a b": 'x"', "l": [1.5]},
            "map": {"1": "x"},
            "bytes": "/w==",
        },
        {"list": [], "struct": None, "map": {}, "bytes": ""},
        {"list": None, "struct": {"a b": None, "l": None}, "map": None, "bytes": None},
    ]
    assert [record["text"] for record in records("mixed")] == TEXT
    assert records("mixed")[2]["real"] == "nan"


def test_parquet_keeps_nested_values(store):
    store.dataset("data").commit(NESTED)
    store.export("data", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == NESTED.to_pylist()


def test_workbook_text_is_never_a_formula_and_no_digit_is_lost(store):
    texts = ["=SUM(A1)", "{=1+1}", "http://localhost/", "<r><t>x</t></r>", "008"]
    rows = {
        "=head": texts,
        "n": [9007199254740993, 5, None, -7, 10**15],
        "x": [0.1, 0.1 + 0.2, float("nan"), 1e-7, 2.0],
        "day": [date(2024, 1, 2), date(1899, 1, 1), None, None, None],
    }
    store.dataset("data").commit(pa.table(rows))
    store.export("data", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(c.value, c.data_type, c.hyperlink) for c in sheet["A"]] == [
        (text, "s", None) for text in ["=head", *texts]
    ]
    assert [c.value for c in sheet["B"][1:]] == ["9007199254740993", 5, None, -7, str(10**15)]
    assert [c.value for c in sheet["C"][1:]] == [0.1, "0.30000000000000004", "nan", 1e-7, 2]
    assert [c.value for c in sheet["D"][1:3]] == [datetime(2024, 1, 2), "1899-01-01"]


def test_a_failed_export_leaves_the_earlier_file(store, write, tmp_path):
    store.dataset("data").commit(pa.table({"a": ["x" * 40_000]}))
    earlier = write("out/data.xlsx", "earlier")
    with pytest.raises(odvs.InputError, match="longer than a cell"):
        store.export("data", earlier)
    assert [(p.name, p.read_text()) for p in (tmp_path / "out").iterdir()] == [
        ("data.xlsx", "earlier")
    ]


def test_an_unknown_suffix_is_refused(store):
    store.dataset("data").commit(NESTED)
    with pytest.raises(odvs.InputError, match=r"\.csv, \.jsonl"):
        store.export("data", "out.txt")


def documented_encoding(value, kind):
    """The table under "Row hashes" in docs/reference/storage.md, written out for one value."""
    if value is None:
        return b"\0"
    types, number = pa.types, struct.Struct("<q").pack
    if types.is_struct(kind):
        tag, payload = "R", b"".join(documented_encoding(value[f.name], f.type) for f in kind)
    elif types.is_map(kind):
        parts = (kind.key_type, kind.item_type)
        tag, payload = "M", b"".join(b"".join(map(documented_encoding, e, parts)) for e in value)
    elif types.is_list(kind):
        tag, payload = "L", b"".join(documented_encoding(item, kind.value_type) for item in value)
    elif types.is_decimal(kind):
        unscaled = int(value.scaleb(kind.scale)).to_bytes(16, "little", signed=True)
        tag, payload = "N", bytes([kind.scale]) + unscaled
    elif types.is_temporal(kind):
        tag = {date: "D", time: "T"}.get(type(value)) or ("Z" if value.tzinfo else "W")
        payload = number(pa.scalar(value, kind).value)
    else:
        tag, pack = {
            bool: ("B", lambda flag: bytes([flag])),
            int: ("I", number),
            float: ("F", struct.Struct("<d").pack),
            str: ("S", str.encode),
            bytes: ("X", bytes),
        }[type(value)]
        payload = pack(value)
    return tag.encode() + number(len(payload)) + payload


@pytest.mark.parametrize("table", [MIXED, NESTED], ids=["plain", "nested"])
def test_row_hashes_follow_the_documented_encoding(store, table):
    store.dataset("data").commit(table)
    store.export("data", "out.parquet", row_hash=True)
    expected = [
        hashlib.sha256(b"".join(map(documented_encoding, row.values(), table.schema.types)))
        for row in table.to_pylist()
    ]
    found = pq.read_table("out.parquet")["_odvs_row_hash"].to_pylist()
    assert found == [digest.hexdigest() for digest in expected]


def test_spreadsheet_safe_csv_escapes_what_would_run_and_nothing_else(store, tmp_path):
    runs = [
        "=A1",
        "+1+1",
        "-x",
        "@SUM(1)",
        " =A1",
        "\uff1dA1",
        "=1",
        "-1-2",
        "--A1",
        "-1e3+A1",
        "-E1",
    ]
    stay = ["-12.50", "+1", "-1,234.5", "-.5", "-1e-7", "-5%", "-$3", "-3,50 €", "-", "--", "+"]
    inside = {"\t=A1": "\t'=A1", "a;=A1": "a;'=A1", "a=b": "a=b", "x-1": "x-1"}
    inside |= {"-1\n=A1": "'-1\n'=A1", "a;-1": "a;'-1"} | {text: text for text in stay}
    texts = [*runs, *inside]
    numbers = {"n": [-1.5] * len(texts), "d": [Decimal("-1.5")] * len(texts)}
    store.dataset("data").commit(pa.table({"=head": texts, "'=head": texts, **numbers}))

    def exported(**options):
        store.export("data", "out.csv", **options)
        with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))

    assert [row[0] for row in exported()] == ["=head", *texts]
    safe = [*(f"'{text}" for text in runs), *inside.values()]
    assert exported(spreadsheet_safe=True) == [
        ["'=head", "'=head", "n", "d"],
        *([text, text, "-1.5", "-1.5"] for text in safe),
    ]
    with pytest.raises(odvs.InputError, match="--spreadsheet-safe"):
        store.export("data", "out.jsonl", spreadsheet_safe=True)
