import gzip
import json

import pyarrow as pa
import pytest

from odvs import InputError
from odvs.sources import limits
from odvs.sources.csv import blocks
from odvs_tests.sources.books import archive, workbook

NAMES = [f"c{n}" for n in range(limits.MAX_COLUMNS + 1)]


@pytest.mark.parametrize(
    "content",
    [",".join(NAMES), json.dumps(dict.fromkeys(NAMES, 1)), workbook([NAMES])],
    ids=["csv", "json", "xlsx"],
)
def test_too_many_columns_are_refused(read, content):
    with pytest.raises(InputError, match=r"10,001 columns .* the limit is 10,000"):
        read(content, "in")


def test_a_frame_with_too_many_columns_is_refused(store):
    with pytest.raises(InputError, match="the limit is 10,000"):
        store.dataset("d").commit(pa.table(dict.fromkeys(NAMES, pa.array([1]))))


@pytest.mark.parametrize(
    ("name", "before", "after", "place"),
    [
        ("in.csv", "a,b\n1,", "\n2,3\n", "line 2"),
        ("in.csv", "a,b\n" + "1,2\n" * 30_000 + "1,", "\n" + "1,2\n" * 30_000, "line 30,002"),
        ("in.jsonl", '{"a": 1}\n{"a": "', '"}', "record 2"),
    ],
    ids=["start", "middle", "json"],
)
def test_a_row_past_the_limit_is_refused_by_place(read, monkeypatch, name, before, after, place):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1 << 20)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    assert len(read(before + "x" * 1_000_000 + after, name)[0]) > 1
    with pytest.raises(InputError, match=f"{place} of {name} is longer than the limit of 1 MiB"):
        read(before + "x" * 1_100_000 + after, name)


def test_an_open_quote_is_refused_without_reading_to_the_end(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1 << 20)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    with pytest.raises(InputError, match=r"line 3 of in\.csv is longer than the limit"):
        read('a,b\n1,2\n1,"2\n' + "1,2\n" * 500_000)


@pytest.mark.parametrize("name", ["in.json", "in.jsonl"])
@pytest.mark.parametrize("depth", [limits.MAX_JSON_DEPTH, 200_000])
def test_json_past_the_depth_limit_is_refused(read, name, depth):
    record = '{"a": ' + "[" * depth + "]" * depth + "}"
    with pytest.raises(InputError, match="deeper than the limit of 256"):
        read(f"[{record}]" if name == "in.json" else record, name)


def test_json_at_the_depth_limit_is_stored_and_brackets_in_strings_do_not_count(store, write):
    value = 1
    for _ in range(limits.MAX_JSON_DEPTH - 1):
        value = {"k": value}
    store.ingest(write("in.jsonl", json.dumps({"text": '\\"' + "[" * 999, "v": value})), "d")
    found = store.read("d").to_arrow()["v"][0].as_py()
    while isinstance(found, dict):
        found, value = found["k"], value["k"]
    assert json.loads(found) == value


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        lambda content: pa.compress(content, "zstd", asbytes=True),
        lambda content: archive({"in.csv": content}),
        lambda content: archive({"xl/workbook.xml": content}),
        lambda content: gzip.compress(gzip.compress(content)),
    ],
    ids=["gzip", "zstd", "zip", "xlsx", "twice"],
)
def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="unpacks to more than 1 MiB"):
        read(pack(b"a\n" + b"1\n" * 1_000_000))


def test_a_file_packed_over_and_over_is_refused(read):
    content = b"a\n1\n"
    for _ in range(9):
        content = gzip.compress(content)
    with pytest.raises(InputError, match="packed more than 3 times"):
        read(content)
