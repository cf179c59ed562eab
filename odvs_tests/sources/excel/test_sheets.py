import io
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from odvs import InputError, RejectedError
from odvs_tests.sources.books import archive, workbook

TABLE = [["a", "b"], [1, "x"], [2, "y"]]


def columns(values):
    return workbook([list(values), *zip(*values.values(), strict=True)])


@pytest.mark.parametrize("name", ["in.xlsx", "in.xls", "in.csv", "download"])
def test_typed_cells_are_exact_whatever_the_file_is_called(read, name):
    values = {
        "whole": [2**53 - 1, None, -3],
        "real": [0.1, 1e-300, 2.0],
        "large": [1e20, 1.5, None],
        "flag": [True, None, False],
        "day": [date(2024, 2, 29), date(1900, 3, 1), None],
        "at": [datetime(2024, 1, 2, 3, 4, 5, 6000), datetime(2024, 1, 2), None],
        "clock": [time(23, 59, 59), None, time(1)],
        "code": ["00501", "NA", "1E5"],
        "text": ['a,"b"\nc', "'x", "\\"],
    }
    table, report = read(columns(values), name)
    assert repr(table.to_pydict()) == repr(values)
    assert (report.sources[0].format, report.warnings) == ("excel", [])


def test_text_called_xls_is_read_as_text(read):
    assert read("a\tb\n1\t2\n", "in.xls")[0].to_pydict() == {"a": [1], "b": [2]}


def test_an_open_document_sheet_is_read_with_its_errors(read):
    def cell(attributes, text=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    def row(*cells, times=1):
        content = "".join(["<table:table-cell/>", *cells])
        return f'<table:table-row table:number-rows-repeated="{times}">{content}</table:table-row>'

    # As LibreOffice writes them.
    text, twice = 'office:value-type="string"', 'table:number-columns-repeated="2"'
    error = f'{text} office:string-value="" calcext:value-type="error" {twice}'
    rows = [
        row(times=2),
        row(cell(text, "a"), cell(text, "b"), cell(text, "c")),
        row(cell('office:value-type="float" office:value="1.5"')),
        row("<table:table-cell/>", cell(error, "#DIV/0!"), times=2),
    ]
    spaces = {
        n: f"urn:oasis:names:tc:opendocument:xmlns:{n}:1.0" for n in ("table", "office", "text")
    }
    spaces["calcext"] = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"
    declared = " ".join(f'xmlns:{name}="{uri}"' for name, uri in spaces.items())
    sheets = {"Other": row(cell(error, "#REF!"), times=9), "S": "".join(rows)}
    tables = "".join(f'<table:table table:name="{n}">{s}</table:table>' for n, s in sheets.items())
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f"<doc {declared}>{tables}</doc>",
    }
    errors = [None, "#DIV/0!", "#DIV/0!"]
    table, _ = read(archive(members), "in.ods", sheet="S")
    assert table.to_pydict() == {"a": [1.5, None, None], "b": errors, "c": errors}


def test_an_xls_sheet_is_read_with_its_errors_and_early_dates(read):
    # Saved by LibreOffice, from the formulas =1/0, =1+1 and =NA().
    table, _ = read(Path(__file__).with_name("errors.xls").read_bytes(), "in.xls")
    days = [date(1850, 7, 4), date(2024, 1, 31), None]
    assert table.to_pydict() == {"ratio": ["#DIV/0!", "2", "#N/A"], "day": days}


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904], ids=str)
def test_dates_are_right_in_both_calendars_and_before_them(read, epoch):
    days = [date(2024, 1, 2), date(1850, 7, 4)]
    content = workbook([["day", "n"], *([day, -1] for day in days)], epoch=epoch)
    assert read(content)[0].to_pydict() == {"day": days, "n": [-1, -1]}


def test_a_duration_is_text_in_hours(read):
    assert read(columns({"t": [timedelta(hours=36, seconds=5)]}))[0]["t"].to_pylist() == [
        "36:00:05"
    ]


def test_a_decimal_comma_does_not_touch_typed_numbers(read):
    assert read(columns({"n": [1.234]}), decimal=",")[0]["n"].to_pylist() == [1.234]


def test_digits_in_text_cells_stay_text_until_a_type_is_given(read):
    content = columns({"zip": ["12345"], "n": ["1.234,5"]})
    table, report = read(content)
    assert table.to_pylist() == [{"zip": "12345", "n": "1.234,5"}]
    assert '"zip", "n" are stored as text' in report.warnings[0]
    assert read(content, types={"n": "double"})[0]["n"].to_pylist() == [1234.5]


def test_formulas_give_their_results_and_errors_are_not_lost(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["a", "b"])
        for row, (a, b) in enumerate([(2, 2), (3, 3), ("#DIV/0!", "#N/A")], 2):
            sheet.write_formula(row, 1, "=X", None, a)
            sheet.write_formula(row, 2, "=X", None, b)
    table, report = read(file.getvalue())
    assert table.to_pydict() == {"a": ["2", "3", "#DIV/0!"], "b": [2, 3, None]}
    assert (report.null_words, '--null-values "#DIV/0!"' in report.warnings[0]) == ({"b": 1}, True)


def test_a_formula_without_a_saved_result_is_refused_unless_it_is_in_a_note(read):
    content = workbook([*TABLE, ["Total", "=SUM(A2:A3)"]])
    with pytest.raises(InputError, match="no saved result for the formula in cell B4"):
        read(content)
    assert read(content, footer_rows=1)[0].to_pydict() == {"a": [1, 2], "b": ["x", "y"]}


def test_the_one_visible_table_is_read_and_a_cover_is_named(read):
    sheets = {"Old": TABLE, "Cover": [["Hello"]], "Data": TABLE, "Empty": []}
    table, report = read(workbook(sheets, hidden=["Old"], active=1))
    assert (table.column_names, report.sources[0].read_options) == (["a", "b"], {"sheet": "Data"})
    assert 'sheet "Data" is read and not "Cover", "Empty"' in report.warnings[0]


def test_a_sheet_of_notes_is_no_second_table(read):
    notes = [["Exported from the till"], ["Prices include tax"]]
    table, report = read(workbook({"Read me": notes, "Data": TABLE}))
    assert (table.column_names, 'and not "Read me"' in report.warnings[0]) == (["a", "b"], True)
    assert read(workbook({"Notes": notes}))[0].num_rows == 1
    for sheets in ({"Prompts": notes, "Data": TABLE}, {"Notes": TABLE, "Data": TABLE}):
        with pytest.raises(InputError, match="several sheets"):
            read(workbook(sheets))


def test_several_tables_are_refused_until_a_sheet_is_named(read):
    sheets = {"Old": [["z", "y"], [0, 0]], "Cover": [["Hello"]], "Data": TABLE, "2": [["c"], [3]]}
    content = workbook(sheets, hidden=["Old"], active=1)
    with pytest.raises(InputError, match=r'several sheets(.|\n)*--sheet with one of .*"Data"'):
        read(content)
    for sheet, names in [("Old", ["z", "y"]), ("data", ["a", "b"]), (1, ["hello"]), (2, ["c"])]:
        assert read(content, sheet=sheet)[0].column_names == names
    with pytest.raises(InputError, match='no sheet "Date"') as refusal:
        read(content, sheet="Date")
    assert '"Data"' in refusal.value.remedy


def test_a_fault_is_named_by_its_row(store, write):
    store.ingest(write("in.xlsx", workbook(TABLE)), "d")
    with pytest.raises(RejectedError, match=r'"oops" on row 6 of in\.xlsx'):
        store.ingest(write("in.xlsx", workbook([[], [], *TABLE, ["oops", "z"]])), "d")


def test_workbooks_are_typed_together(store, write):
    write("1.xlsx", workbook([["a", "b"], ["NA", "x"]]))
    write("2.xlsx", workbook([["b", "a"], ["y", 2]]))
    store.ingest("*.xlsx", "d")
    assert store.read("d").to_arrow().to_pydict() == {"a": [None, 2], "b": ["x", "y"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (workbook([]), "Every visible sheet of in.xlsx is empty"),
        (workbook(TABLE)[:-200], "damaged or incomplete zip archive or workbook"),
        (archive({"xl/workbook.xml": "<"}), "cannot be read as a workbook"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "cannot be read as a workbook"),
    ],
    ids=["empty", "cut", "hollow", "xls"],
)
def test_a_workbook_without_a_table_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "in.xlsx")


def test_a_stray_cell_in_the_far_corner_is_refused_and_does_not_end_the_process(read):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(file := io.BytesIO())
    with pytest.raises(InputError, match="limit of 100,000,000 cells"):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([94.5, "1,405.5", "\u22122"], [94.5, 1405.5, -2]),
        ([3, "1,5"], [3, 1.5]),
        ([1.234, "1,5"], ["1.234", "1,5"]),
    ],
)
def test_local_numbers_in_text_join_typed_ones_unless_they_contradict_them(read, cells, values):
    table, report = read(columns({"n": cells}))
    assert (table["n"].to_pylist(), bool(report.warnings)) == (values, isinstance(values[0], str))
