"""Working copies in which little or nothing stands below the header."""

import openpyxl
import pyarrow as pa
import pytest

FRAME = pa.table({"id": [1, 2], "label": ["cat", "dog"]})


def test_removing_every_row_of_a_csv_file_is_an_edit(store, write):
    store.dataset("t").commit(FRAME, key=["id"])
    store.checkout("t", "t.csv")
    write("t.csv", "id,label\n")
    assert store.commit(allow_shrink=True).removed == 2
    assert store.read("t").to_arrow().equals(FRAME[:0])


def test_an_empty_workbook_that_is_saved_again_is_unchanged(store):
    store.dataset("t").commit(FRAME[:0])
    store.checkout("t", "t.xlsx")
    openpyxl.load_workbook("t.xlsx").save("t.xlsx")
    assert [(file.state, file.problem) for file in store.status()] == [("unchanged", None)]


@pytest.mark.parametrize(
    "columns",
    [
        {"a": [None, None, "x"]},
        {"a": [None, "(kg)", "1"], "b": [None, None, "2"]},
        {"two\nlines": ["x", "y"], "b": [1, 2]},
    ],
)
def test_whatever_follows_the_header_is_a_row(store, tmp_path, columns):
    store.dataset("t").commit(pa.table(columns))
    store.checkout("t", path := tmp_path / "t.csv")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    store.checkout("t", "t.xlsx")
    openpyxl.load_workbook("t.xlsx").save("t.xlsx")
    assert [(file.state, file.problem) for file in store.status()] == [("unchanged", None)] * 2
