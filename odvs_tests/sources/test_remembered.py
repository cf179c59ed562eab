"""A remembered option applies to every file but an export, or the file is refused."""

from pathlib import Path

import pyarrow as pa
import pytest

from odvs import InputError
from odvs_tests.sources.books import archive, workbook

TABLE = [["Item", "Qty"], ["Tea", 2], ["Bun", 3]]


def column(store, name):
    return store.read("d").to_arrow()[name].to_pylist()


@pytest.mark.parametrize("header", ["item,qty", "Item,Qty"])
@pytest.mark.parametrize("last", ["Total,9", "Average,{}.5", "END,", "Source: the hall, 2024"])
def test_places_apply_to_later_files(store, write, header, last):
    for number in (1, 2):
        text = f"{header}\n,pieces\nTea,{number}\nBun,5\n{last.format(number)}\n"
        places = {"first_row": 3, "footer_rows": 1} if number == 1 else {}
        assert store.ingest(write("in.csv", text), "d", **places).warnings == []
        assert column(store, "qty") == [number, 5]


@pytest.mark.parametrize("header", ["item,qty", "Item,Qty"])
@pytest.mark.parametrize("row", ["Tea,2", "Tea,", "Tea,2024-01-31"])
@pytest.mark.parametrize(
    ("first", "later", "option"),
    [
        (",pieces\nJam,1\nPie,4", "{}\nBun,3", {"first_row": 3}),
        (",pieces\nJam,1\nPie,4", "{}", {"first_row": 3}),
        ("Jam,1\nPie,4\nTotal,5", "Bun,3\n{}", {"footer_rows": 1}),
    ],
)
def test_a_place_that_would_leave_out_a_row_is_refused(
    store, write, header, row, first, later, option
):
    store.ingest(write("in.csv", f"{header}\n{first}\n"), "d", types={"qty": "string"}, **option)
    file, (name,) = write("in.csv", f"{header}\n{later.format(row)}\n"), option
    with pytest.raises(InputError, match=f'--{name.replace("_", "-")} would leave out .*"Tea'):
        store.ingest(file, "d")
    store.ingest(file, "d", **{name: ""})
    assert "Tea" in column(store, "item")


@pytest.mark.parametrize(
    ("first", "option", "later"),
    [
        ("Sales\nName,Town\nAnn,Rome\n", {"header_row": 2}, "Name,Town\nBo,Oslo\nCy,Bern\n"),
        ("Name;Town\nAnn;Rome\n", {"delimiter": ";"}, "Name,Town\nBo,Oslo\nCy,Bern\n"),
    ],
)
def test_a_header_or_separator_that_does_not_suit_is_refused(store, write, first, option, later):
    store.ingest(write("in.csv", first), "d", **option)
    (name,) = option
    with pytest.raises(InputError, match=f"remembered --{name.replace('_', '-')}"):
        store.ingest(write("in.csv", later), "d", allow_breaking=True)
    store.ingest("in.csv", "d", **{name: ""})
    assert column(store, "name") == ["Bo", "Cy"]


def test_a_workbook_without_the_sheet_is_refused(store, write):
    store.ingest(write("in.xlsx", workbook({"A": [["z"]], "B": TABLE})), "d", sheet="B")
    for sheets in ({"Only": TABLE}, {"A": TABLE, "C": TABLE}):
        with pytest.raises(InputError, match='no sheet "B"'):
            store.ingest(write("in.xlsx", workbook(sheets)), "d")


def test_an_archive_without_the_member_is_refused(store, write):
    store.ingest(write("in.zip", archive({"train.csv": "a\n1\n"})), "d", member="train.csv")
    with pytest.raises(InputError, match=r'no file "train\.csv"'):
        store.ingest(write("in.zip", archive({"test.csv": "a\n2\n"})), "d")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("name,town\nfull,home\nAnn,Rome\nBo,Oslo\n", {"first_row": 3}),
        ("x,at\n0.5,2024-01-02 03:04:05\n1e-9,2024-01-02\n9,\n", {"footer_rows": 1}),
        ("name,n\ntea,1\nSource: us,\nEND,\n", {"footer_rows": 1}),
        ('id,t\n1,"a\\\\\\\\b"\n2,"\\""\n', {"escape": "\\"}),
        ('id\tt\n1\t"a"\n2\tb,c\n', {"quote": "none"}),
        ('id,t\n1,"a"\n', {"quote": "none"}),
        ("id,t\n1,'''a'''\n", {"quote": "'"}),
        ("t\na,b\n", {"delimiter": "|"}),
        (workbook({"A": TABLE, "B": TABLE}), {"sheet": "B"}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else "",
)
def test_an_export_goes_back_though_the_sources_have_its_header(
    store, write, content, options, suffix
):
    store.ingest(write("in", content), "d", **options)
    store.export("d", f"out.{suffix}")
    result = store.ingest(f"out.{suffix}", "d")
    assert (result.status, result.warnings) == ("unchanged", [])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "rows",
    [
        {"name": ["tea", "rice", "Source: the web"], "n": [1, 2, None]},
        {"name": ["tea", "rice", None, "Source: the web"], "n": [1, 2, None, None]},
        {"id": [1], "t": ["a\n2,b"]},
        {"7": [1, 2], "9": [3, 4]},
    ],
)
def test_an_export_goes_back_however_its_rows_look(store, suffix, rows):
    store.dataset("d").commit(pa.table(rows))
    store.export("d", f"out.{suffix}")
    result = store.ingest(f"out.{suffix}", "d")
    assert (result.status, result.warnings) == ("unchanged", [])


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("item;qty\n;pieces\nTea;2\nBun;3\n", {"delimiter": ";", "first_row": 3}),
        ("Item,Qty\nTea,2\nBun,3\nTotal,5\n", {"footer_rows": 1}),
        ("Sales\nitem,qty\nTea,2\nBun,3\n", {"header_row": 2}),
    ],
)
def test_an_edited_export_goes_back_where_no_source_has_its_header(store, write, content, options):
    store.ingest(write("in.csv", content), "d", **options)
    store.export("d", "out.csv")
    write("out.csv", Path("out.csv").read_text() + "Pie,4\n")
    store.ingest("out.csv", "d")
    assert column(store, "item") == ["Tea", "Bun", "Pie"]


def test_a_file_that_may_be_a_source_or_an_edited_export_is_refused(store, write):
    store.ingest(write("in.tsv", 'id\tt\n1\t"a"\n'), "d", quote="none")
    store.export("d", "out.csv")
    write("out.csv", Path("out.csv").read_text() + "2,b\n")
    with pytest.raises(InputError, match='edited export, pass --quote ""'):
        store.ingest("out.csv", "d")
    store.ingest("out.csv", "d", quote="")
    assert column(store, "t") == ['"a"', "b"]
