"""Titles, notes and missing headers, in CSV files and in sheets."""

import csv
import io

import pytest

from odvs import InputError
from odvs_tests.sources.books import workbook

ROWS = "Tea,2,1.5\nBun,3,2.5\nPie,4,3.5\n"
CLEAN = f"Item,Qty,Price\n{ROWS}"
TABLE = {"item": ["Tea", "Bun", "Pie"], "qty": [2, 3, 4], "price": [1.5, 2.5, 3.5]}


@pytest.fixture(params=["csv", "xlsx"])
def read_either(request, read):
    def typed(cell):
        return float(cell) if cell.replace(".", "").isdigit() else cell or None

    def read_either(text, **options):
        if request.param == "csv":
            return read(text, **options)
        rows = [list(map(typed, row)) for row in csv.reader(io.StringIO(text))]
        return read(workbook(rows), "in.xlsx", **options)

    return read_either


@pytest.mark.parametrize(
    ("above", "first"),
    [
        ("Sales\n", "Sales"),
        ("Sales report,,\n,,\n", "Sales report"),
        ("Sales\nExported,2024-01-31\n\n", "Sales"),
        ("# Exported: today\n# By: the till\n", "# Exported: today"),
        (",Amounts,\n", "Amounts"),
        ('\n"Two\nlines"\n\n', "Two\nlines"),
    ],
)
def test_titles_are_reported_and_kept_in_the_manifest(read_either, above, first):
    table, report = read_either(above + CLEAN)
    assert (table.to_pydict(), report.rows_read, report.sources[0].notes[0]) == (TABLE, 3, first)
    (warning,) = report.warnings
    assert "--header-row" in warning


@pytest.mark.parametrize(
    ("below", "notes"),
    [
        ("\nSource: the till\n", ["Source: the till"]),
        (",,\nPrices include all taxes,,\n* So far,,\n", ["Prices include all taxes", "* So far"]),
        ("\nNote: closed on Monday,,\n,,\n", ["Note: closed on Monday"]),
        ("\n,Counted by hand twice,\n", ["Counted by hand twice"]),
        ("\n(3 rows)", ["(3 rows)"]),
    ],
)
def test_notes_below_the_rows_are_reported_and_kept_in_the_manifest(read_either, below, notes):
    table, report = read_either(CLEAN + below)
    assert (table.to_pydict(), report.rows_read, report.sources[0].notes) == (TABLE, 3, notes)
    (warning,) = report.warnings
    assert "--footer-rows 0" in warning
    table, report = read_either(CLEAN + below, footer_rows=0)
    assert (len(table), report.sources[0].notes) == (3 + len(notes), [])


@pytest.mark.parametrize(
    "text",
    [
        f"{CLEAN}Source: the till\n",
        f"{CLEAN}(3 rows)",
        f"```csv\n{CLEAN}```\n",
        f"# a, b, c, d, e\n{CLEAN}\nSource: till, shop, town, land\n",
        f"Sales\n{CLEAN}".replace(",", ";"),
    ],
)
def test_fences_and_unquoted_sentences_are_notes(read, text):
    assert read(text)[0].to_pydict() == TABLE


def test_notes_are_found_below_a_long_table_with_quoted_lines(read):
    table, report = read("a,b\n" + '1,"x\ny ""z"""\n' * 20_000 + "\nSource: us\n")
    assert (len(table), report.sources[0].notes) == (20_000, ["Source: us"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Jam,,\n",
        CLEAN + "\nJam,,\n",
        CLEAN + "Jam and more bread,,\n",
        CLEAN + "#12,,\n",
        "a,b\nNote: one,1\nNote: two,\n",
        "a,b,c\nx,,\ny,p,q\nz,1,2\n",
        ",a,b\nx,p,q\ny,r,s\n",
        "#,Name\n1,a\n2,b\n",
        "# id,name\nx,a\ny,b\n",
        "Item,2023,2024\nTea,1,2\nBun,3,4\n",
    ],
)
def test_what_may_be_data_stays_a_row(read_either, text):
    table, report = read_either(text)
    assert (len(table), report.sources[0].notes) == (
        len(text.split("\n")) - 2 - ("\n\n" in text),
        [],
    )
    assert not any("--" in warning for warning in report.warnings)


@pytest.mark.parametrize("end", ["\n", "\n,\n", "\n\n"])
@pytest.mark.parametrize(
    ("last", "cells"),
    [
        ("Source: my cousin told me,", ["Source: my cousin told me", None]),
        ("© is a sign,", ["© is a sign", None]),
        (",Counted by hand twice", [None, "Counted by hand twice"]),
    ],
)
def test_a_full_line_right_below_the_rows_is_a_row(read_either, last, cells, end):
    table, report = read_either(f"text,label\ngood,1\nbad,0\n{last}{end}")
    assert (len(table), list(table.to_pylist()[2].values())) == (3, cells)
    assert (report.sources[0].notes, "--footer-rows 1" in report.warnings[0]) == ([], True)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("text,label\nI like it a lot,1\nbad,0\n\n{},\n", "Nobody has labelled this one"),
        ("text,label\n\ngood,1\n\nbad,0\n\n{},\n", "Source: my cousin told me"),
    ],
)
def test_a_blank_line_makes_no_note_of_a_row_like_the_others(read_either, text, last):
    assert read_either(text.format(last))[0]["text"].to_pylist()[2:] == [last]


def test_a_blank_line_makes_no_title_of_a_header_with_an_unnamed_column(read_either):
    table, _ = read_either(",a,b\n\nx,p,q\ny,r,s\n")
    assert table.to_pydict() == {"column_1": ["x", "y"], "a": ["p", "r"], "b": ["q", "s"]}


def test_without_transforms_a_full_row_is_never_taken_for_a_note(read_either):
    table, report = read_either(CLEAN + ",,\nSource: the till,,\n", transform=False)
    assert (len(table), "--footer-rows 1" in report.warnings[0]) == (5, True)


@pytest.mark.parametrize(
    ("text", "flag", "options"),
    [
        (f"Item,Qty,Price\n,pieces,EUR\n{ROWS}", "--first-row 3", {"first_row": 3}),
        (f"Made,by,us\n{CLEAN}", "--header-row 2", {"header_row": 2}),
        (f"{CLEAN}Total,9,7.5\n", "--footer-rows 1", {"footer_rows": 1}),
        (f"{CLEAN}Total,9,7.5\n\nSource: us\n", "--footer-rows 2", {"footer_rows": 2}),
    ],
)
def test_doubtful_rows_are_kept_and_the_warning_names_the_option(read_either, text, flag, options):
    table, report = read_either(text)
    assert len(table) == 4
    assert any(flag in warning for warning in report.warnings)
    table, report = read_either(text, **options)
    assert (table.to_pydict(), report.warnings) == (TABLE, [])


def test_lines_of_notes_below_the_header_are_refused_until_they_are_placed(read_either):
    text = f"Item,Qty,Price\nunit,pieces,EUR\nby,Ann,Bob\n{ROWS}"
    with pytest.raises(InputError, match="--first-row 4; if not, --first-row 2"):
        read_either(text)
    assert read_either(text, first_row=4)[0].to_pydict() == TABLE
    assert read_either(text, first_row=2)[0]["qty"].to_pylist() == ["pieces", "Ann", "2", "3", "4"]


@pytest.mark.parametrize(
    "text",
    [
        "1,2.5,2024-01-01\n2,3.5,2024-01-02\n",
        "1,2.5,2024-01-01\n",
        "1,NA,x\n2,3.5,y\n3,4.5,z\n",
        "0,1,cat\n1,0,dog\n2,1,cow\n",
        "Ann,1950,2020\nBob,1931,1999\n",
        "ham,See you\nspam,Win now\nham,Hello\nham,Bye\n",
    ],
)
def test_a_first_line_like_the_rows_is_refused(read_either, text):
    with pytest.raises(InputError, match=r"--no-header.*--header-row 1"):
        read_either(text)
    assert len(read_either(text, header=False)[0]) == text.count("\n")
    assert len(read_either(text, header_row=1)[0]) == text.count("\n") - 1


def test_rows_without_a_header_are_refused_below_a_title_too(read_either):
    with pytest.raises(InputError, match="--no-header --first-row 3"):
        read_either(f"Sales\n\n{ROWS}")


def test_numbered_columns_above_other_values_are_a_header(read_either):
    assert read_either("0,1\n0.5,1.5\n")[0].to_pydict() == {"0": [0.5], "1": [1.5]}


def test_the_options_settle_whether_the_first_line_is_a_header(read_either):
    assert read_either(ROWS, header_row=1)[1].warnings == []
    table, report = read_either(ROWS, header=False)
    assert table.column_names == ["column_1", "column_2", "column_3"]
    assert (list(table.to_pydict().values()), report.warnings) == (list(TABLE.values()), [])


@pytest.mark.parametrize("text", ["name\nDoe, Jane\nRoe, Rick\n", ",,Group\na,b,c\nx,y,z\n"])
def test_a_title_that_may_be_the_header_is_refused(read, text):
    with pytest.raises(InputError, match="--header-row"):
        read(text)


def test_a_table_is_not_the_title_of_a_shorter_one(read):
    with pytest.raises(InputError, match=r"Line 7 of in\.csv has 4 cells"):
        read("a,b\n1,2\n3,4\n5,6\n7,8\n\nw,x,y,z\n1,2,3,4\n")


def test_rows_know_their_lines_below_titles(staged):
    batch = staged('Sales\n\n"a\nb",c\nkg,m\n1,"x\ny"\n2,z\n', first_row=6)
    assert [batch.place_of(row) for row in (0, 1)] == ["line 6 of in.csv", "line 8 of in.csv"]


def test_a_header_far_down_is_reached(read_either):
    assert read_either("note\n" * 300 + CLEAN, header_row=301)[0].to_pydict() == TABLE


@pytest.mark.parametrize("content", ["x,true\ny,false\n", "x,NA\ny,3\nz,4\n"])
def test_a_first_line_with_a_truth_value_or_a_missing_one_may_be_a_row(staged, content):
    with pytest.raises(InputError, match="--no-header"):
        staged(content)
