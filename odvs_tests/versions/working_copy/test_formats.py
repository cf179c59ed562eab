"""What is checked out reads back as it was, whichever program has saved it since."""

import csv
import json
import os
import tempfile
from pathlib import Path
from random import Random

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import odvs
from odvs_tests import model
from odvs_tests.deliveries import next_delivery
from odvs_tests.stock_readers import exact
from odvs_tests.versions.awkward import awkward

EXAMPLES = int(os.environ.get("ODVS_TEST_EXAMPLES", "16"))
SUFFIXES = ["csv", "jsonl", "parquet", "xlsx"]


def resave(path, edit=lambda cell: cell, **dialect):
    """As another program would, with `edit` applied to each text cell."""
    if path.suffix == ".csv":
        with path.open(newline="", encoding="utf-8-sig") as file:
            lines = [[edit(cell) for cell in line or [""]] for line in csv.reader(file)]
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, **dialect).writerows(lines)
    elif path.suffix == ".jsonl":
        lines = filter(None, path.read_bytes().splitlines())
        records = [json.loads(line, object_pairs_hook=Pairs) for line in lines]
        records = [Pairs((k, edit(v)) for k, v in record.items()[::-1]) for record in records]
        path.write_text("".join(f"{json.dumps(record)}\r\n" for record in records) + "\n")
    elif path.suffix == ".parquet":
        table = pq.read_table(path)
        rows = [{name: edit(value) for name, value in row.items()} for row in table.to_pylist()]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path, compression="gzip")
    else:
        book = openpyxl.load_workbook(path)
        for cell in (cell for row in book.active for cell in row):
            if isinstance(cell.value, str) and edit(cell.value) != cell.value:
                cell.value = edit(cell.value)
        book.active.column_dimensions["A"].width = 33
        book.save(path)


class Pairs(dict):
    """A JSON object that keeps a repeated name."""

    def __init__(self, pairs):
        self.pairs = list(pairs)
        super().__init__(self.pairs)

    def items(self):
        return self.pairs


def assert_unedited(store, path, written):
    assert path.read_bytes() != written
    assert [(file.state, file.problem) for file in store.status()] == [("unchanged", None)]
    assert store.commit().status == "unchanged"


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_resaved_copy_has_no_edits_and_an_edit_changes_its_cell_alone(store, suffix, key):
    table, path = awkward(), Path(f"d.{suffix}")
    # Without a key, also a repeated row and, last, a blank one.
    table = table if key else table.drop_columns("id").take([0, *range(len(table))])
    store.dataset("d").commit(table, key=key)
    before = store.read("d").to_arrow().to_pylist()
    store.checkout("d", path)
    written = path.read_bytes()
    assert store.commit().status == "unchanged"

    resave(path)
    assert_unedited(store, path, written)
    resave(path, lambda cell: " 8 " if cell == " padded " else cell)
    result = store.commit()

    before[2 - len(key)]["Text "] = " 8 "
    assert exact(store.read("d").to_arrow()) == exact(before)
    assert result.schema_changes == []


@pytest.mark.parametrize(
    "dialect",
    [{"delimiter": ";"}, {"delimiter": "\t"}, {"quoting": csv.QUOTE_ALL, "lineterminator": "\n"}],
)
def test_another_dialect_of_csv_is_no_edit(store, dialect):
    store.dataset("d").commit(awkward(), key=["id"])
    path = Path(store.checkout("d").file)
    written = path.read_bytes()

    resave(path, **dialect)

    assert_unedited(store, path, written)


@pytest.mark.parametrize(
    ("suffix", "through"),
    [
        ("csv", lambda path: pd.read_csv(path).to_csv(path, index=False)),
        ("parquet", lambda path: pd.read_parquet(path).to_parquet(path)),
        ("parquet", lambda path: pl.read_parquet(path.read_bytes()).write_parquet(path)),
        ("jsonl", lambda path: pl.read_ndjson(path.read_bytes()).write_ndjson(path)),
        pytest.param(
            "xlsx",
            lambda p: pd.read_excel(p, engine="openpyxl").to_excel(p, index=False),
        ),
    ],
)
def test_a_trip_through_a_frame_library_is_no_edit(store, suffix, through):
    columns = {"id": [1, 2, 3], "n": [7, None, 9], "t": [" a", "", None], "ok": [True, False, True]}
    store.dataset("d").commit(pa.table(columns | {"x": [1.5, 1e-7, None], "none": pa.nulls(3)}))
    path = Path(store.checkout("d", f"d.{suffix}").file)
    written = path.read_bytes()

    through(path)
    path.write_bytes(path.read_bytes() + b"\n" * (suffix == "jsonl"))

    assert_unedited(store, path, written)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_options_for_the_source_files_do_not_apply_to_a_checkout(store, write, suffix):
    source = write("in.csv", "Order ID|Größe (cm)|Note\n1|-|é\n2|3|x\n".encode("cp1252"))
    store.ingest(source, "d", delimiter="|", encoding="cp1252", null_values=["-"], key=["Order ID"])
    path = Path(store.checkout("d", f"d.{suffix}").file)

    resave(path, lambda cell: "-" if cell == "x" else cell)
    store.commit()

    assert store.read("d").to_arrow().to_pydict() == {
        "order_id": [1, 2],
        "größe_cm": [None, 3],
        "note": ["é", "-"],
    }
    info = store.info("d")
    assert [column.label for column in info.columns] == ["Order ID", "Größe (cm)", "Note"]
    assert (info.rules["delimiter"], info.rules["null_values"]) == ("|", ["-"])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "columns",
    [
        {"a;b": ["x;y", None, "", "1,2", "Source: none", None]},
        {"2020": ["# note", "b", "Total", "Source: x"], "2021": [None, 1, 1, None]},
        {"data": [[{"a": 1}, {"a": 2}]]},
        {" a": [" x", " y"], " b": [" p", " q"]},
        {"a": pa.array([], pa.int32()), "b": pa.array([], pa.date32())},
    ],
    ids=["one column", "like notes", "like a wrapper", "spaced", "no rows"],
)
def test_nothing_is_guessed_about_a_checkouts_layout(store, suffix, columns):
    store.dataset("d").commit(pa.table(columns))
    path = Path(store.checkout("d", f"d.{suffix}").file)
    written = path.read_bytes()

    resave(path)

    assert_unedited(store, path, written)


def test_repeated_and_empty_headers_are_written_as_the_stored_names(store, write):
    store.ingest(write("in.csv", "Size,Size,,ID\n1,2,3,4\n"), "d")
    path = Path(store.checkout("d").file)
    assert path.read_text() == "size,size_2,column_3,ID\n1,2,3,4\n"

    path.write_text("size,size_2,column_3,ID,\n1,5,3,4,\n")
    assert store.commit().schema_changes == []

    assert [column.label for column in store.info("d").columns] == ["Size", "Size", "", "ID"]


def test_blanks_are_edits_while_the_file_tells_them_apart(put, store, rows):
    put(id=[1, 2, 3], x=["", "", None], options={"key": ["id"]})
    path = Path(store.checkout("d").file)

    path.write_text('id,x\n1,\n2,""\n3,""\n')
    assert (store.commit().warnings, rows()["x"]) == ([], [None, "", ""])
    path.write_text("id,x\n1,a\n2,\n3,\n")
    assert "2 cells of d.csv kept the blank text" in store.commit().warnings[0]
    assert rows()["x"] == ["a", "", ""]


def test_json_lines_may_leave_nulls_out_and_give_long_numbers_bare(put, store, rows):
    put(id=[1], none=pa.nulls(1), cost=pa.array([None], pa.decimal128(30, 9)))
    path = Path(store.checkout("d", "d.jsonl").file)

    path.write_text('{"cost": 12345678901234567890.123456789, "id": 1, "Tags": [1, 2]}\n')
    store.commit()

    assert list(rows()) == ["id", "none", "cost", "tags"]
    assert (str(rows()["cost"][0]), rows()["tags"]) == ("12345678901234567890.123456789", [[1, 2]])


@pytest.mark.parametrize("line", ["{", "[1]", '{"id": 1, "id": 2}'])
def test_a_bad_line_of_json_is_named(base, store, line):
    path = Path(store.checkout("d", "d.jsonl").file)
    path.write_text(f"{path.read_text()}\n{line}\n")

    with pytest.raises(odvs.InputError, match=r"Line 5 of d\.jsonl"):
        store.commit()


def test_a_workbook_that_someone_has_saved_is_kept_when_it_is_replaced(base, put, store):
    store.checkout("d", "d.xlsx")
    book = openpyxl.load_workbook("d.xlsx")
    book.active["B2"] = "A"
    book.create_sheet("Notes")["A1"] = "mine"
    book.save("d.xlsx")
    put(id=[1, 2, 3], x=list("aBc"), y=[10, 20, 30])

    assert "d-before-1.xlsx" in store.commit().warnings[-1]

    assert pd.read_excel("d.xlsx", engine="openpyxl")["x"].tolist() == list("ABc")
    assert openpyxl.load_workbook("d-before-1.xlsx")["Notes"]["A1"].value == "mine"
    assert store.checkout("d.xlsx").warnings == []


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_no_random_table_is_edited_by_a_resave(suffix, seed):
    table = next_delivery(Random(seed), model.State(), incremental=False, on_main=True)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        store, path = odvs.open(folder), Path(f"d.{suffix}")
        parts = [form.format(name) for form, name in table.partitions]
        layout = {"key": table.key, "partition_columns": parts, "sort_columns": table.sort}
        store.dataset("d").commit(table.frame(), **layout)
        store.checkout("d", path)
        written = path.read_bytes()

        resave(path)

        assert_unedited(store, path, written)


@pytest.mark.parametrize(
    "cell, cause", [(b'"Great" movie', "quote opens on line 2"), (b"Caf\xe9", "UTF-8")]
)
def test_a_copy_that_cannot_be_read_exactly_is_refused_without_naming_an_option(
    base, store, cell, cause
):
    Path(store.checkout("d").file).write_bytes(b"id,x,y\n1,%s,10\n" % cell)

    with pytest.raises(odvs.InputError, match=cause) as refusal:
        store.commit()

    assert "save it as UTF-8" in refusal.value.remedy
    assert "--" not in str(refusal.value)
