"""Working copies of datasets with logical types and json."""

import json
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs_tests.logical_types import (
    CHAT,
    SIZES,
    all_of,
    commit_chat,
    commit_rows,
    commit_typed,
    typed_table,
)

SUFFIXES = [".csv", ".jsonl", ".parquet", ".xlsx"]


def set_first_id(path, number):
    """Save the file again, with this number in its first cell."""
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        ids = pa.array([number, *table["id"].to_pylist()[1:]])
        pq.write_table(table.set_column(0, table.field("id"), ids), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        book.active["A2"] = number
        book.save(path)
    else:
        text = path.read_text("utf-8-sig").replace("\n1,", f"\n{number},", 1)
        path.write_text("\ufeff" + text.replace('{"id":1,', f'{{"id":{number},', 1))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", ["typed", "chat"])
def test_saving_is_no_edit_and_an_edit_keeps_every_other_cell(store, name, suffix):
    commit_rows(store, name)
    before = store.read(name)
    path = Path(store.checkout(name, f"copy{suffix}").file)

    set_first_id(path, 1)
    assert [(file.state, file.problem) for file in store.status()] == [("unchanged", None)]
    set_first_id(path, 7)
    result = store.commit()

    after, rows = store.read(name), before.records(0, 3)
    assert (result.added, result.removed, result.changed, result.schema_changes) == (1, 1, 0, [])
    assert after.records(0, 3) == [rows[0] | {"id": 7}, *rows[1:]]
    assert all(a.equals(b, True) for a, b in zip(after.schema, before.schema, strict=True))
    for key in (b"huggingface", b"source") if name == "typed" else ():
        assert after.schema.metadata[key] == before.schema.metadata[key]


def test_a_parquet_copy_has_the_logical_types_under_the_original_headers(store):
    table = typed_table().select(["id", "label", "size", "tensor", "doc"])
    features = {"Kind Of": {"names": ["a", "b", "c"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = table.rename_columns({"label": "Kind Of"}).replace_schema_metadata(metadata)
    commit_typed(store, table)

    copy = pq.read_table(store.checkout("typed", "copy.parquet").file)

    assert copy.equals(pq.read_table("typed_source.parquet"), check_metadata=True)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: pd.read_parquet(path, dtype_backend="pyarrow").to_parquet(path),
        lambda path: pl.read_parquet(path).write_parquet(path),
        lambda path: duckdb.sql(f"COPY (FROM '{path}') TO '{path}'"),
    ],
    ids=["pandas", "polars", "duckdb"],
)
def test_what_a_program_drops_from_a_parquet_copy_is_no_edit(store, save):
    commit_typed(store, typed_table().drop_columns(["sent", "clock"]))

    save(store.checkout("typed", "copy.parquet").file)

    [file] = store.status()
    assert (file.state, file.problem, list(file.schema_changes)) == ("unchanged", None, [])


def test_other_class_names_and_new_categories_in_a_parquet_copy_are_edits(store):
    commit_typed(store)
    store.checkout("typed", "copy.parquet")
    table = typed_table(classes=["dog", "cat", "emu"])
    sizes = pa.DictionaryArray.from_arrays(
        pa.array([3, 0, None], "int8"), [*SIZES, "huge"], ordered=True
    )
    table = table.set_column(table.column_names.index("size"), "size", sizes)
    pq.write_table(table, "copy.parquet")

    result = store.commit()

    assert (result.changed, [c.column for c in result.schema_changes]) == (1, ["size", "label"])
    found = store.read("typed").to_arrow()
    assert found["size"].chunk(0).equals(sizes)
    assert b'["dog", "cat", "emu"]' in found.schema.metadata[b"huggingface"]


def test_class_names_can_be_given_to_a_plain_column_in_a_parquet_copy(store):
    table = typed_table().select(["id", "label"])
    commit_typed(store, table.replace_schema_metadata())
    pq.write_table(table, store.checkout("typed", "copy.parquet").file)

    assert [(c.change, c.column) for c in store.commit().schema_changes] == [("annotated", "label")]


def test_a_value_that_a_logical_type_cannot_hold_loosens_it(store):
    commit_typed(store)
    edit(store.checkout("typed", "copy.csv").file, ",-128,", ",300,")

    assert [(c.change, c.column) for c in store.commit().schema_changes] == [("annotated", "tiny")]
    assert store.read("typed").to_arrow()["tiny"].to_pylist() == [300, 127, None]


@pytest.mark.parametrize(
    "suffix, old, new, kind",
    [
        (".jsonl", '"n":1,', '"n":5,', None),
        (".jsonl", '"n":1,', "", "json"),
        (".jsonl", '"n":1,', '"n":"1",', "json"),
        (".jsonl", '"n":1,', '"n":1,"more":true,', "json"),
        (".jsonl", '"score":0.5', '"score":1', "json"),
        (".jsonl", "10:00:00+02:00", "10:15:00+02:00", None),
        (".jsonl", "10:00:00+02:00", "09:00:00Z", "json"),
        (".jsonl", '"hello"', '{"text":"hello"}', None),
        (".csv", '"n":1,', "", "json"),
        (".csv", '"n":1,', '"n":1,"more":true,', "json"),
    ],
)
def test_a_column_from_json_takes_an_edit_exactly(store, suffix, old, new, kind):
    commit_chat(store)
    path = store.checkout("chat", f"copy{suffix}").file
    edit(path, *(text.replace('"', '""' if suffix == ".csv" else '"') for text in (old, new)))

    result = store.commit()

    assert result.changed == 1
    assert [(c.change, c.new) for c in result.schema_changes] == [("widened", kind)] * bool(kind)
    assert all_of(store, "chat")["lines"] == [CHAT[0].replace(old, new), *CHAT[1:]]


def test_whole_numbers_from_json_widen_to_doubles(store):
    commit_chat(store, ['{"id":1,"n":1}', '{"id":2,"n":2}'])
    edit(store.checkout("chat", "copy.jsonl").file, '"n":2', '"n":2.5')

    result = store.commit()

    assert (result.changed, [change.new for change in result.schema_changes]) == (1, ["double"])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_null_of_json_stays_apart_from_no_value(store, suffix):
    table = pa.table({"id": [1, 2, 3], "doc": pa.array(["1", "null", None], pa.json_())})
    commit_typed(store, table)
    path = Path(store.checkout("typed", f"copy{suffix}").file)

    set_first_id(path, 7)

    assert store.commit().changed == 0
    assert store.read("typed").to_arrow()["doc"].equals(table["doc"])
