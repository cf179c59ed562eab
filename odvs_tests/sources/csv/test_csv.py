import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs import InputError
from odvs.sources.csv import blocks
from odvs.sources.csv.records import split_records

LINE_ENDS = ["\n", "\r\n", "\r"]
BLOCK_SIZES = [1, 5, 16, 1 << 20]
PLACED = {"delimiter": ",", "quote": '"', "header_row": 1, "footer_rows": 0}


def cells(batch):
    return [list(row.values()) for block in batch.rows.batches() for row in block.to_pylist()]


def lines(batch):
    return [batch.places.number(row) for row in range(len(batch.rows))]


@st.composite
def spelled_cells(draw, delimiter):
    """A value and one of the ways to write it."""
    value = draw(st.none() | st.text('ab ,;"\n\ré∎\ufeff', max_size=6))
    if value is None:
        return None, ""
    must_quote = not value or value[0] == '"' or set(value) & {delimiter, "\n", "\r"}
    if must_quote or draw(st.booleans()):
        return value, '"' + value.replace('"', '""') + '"'
    return value, value


@settings(max_examples=300)
@given(data=st.data())
def test_cells_and_line_numbers_are_right_wherever_the_blocks_are_cut(staged, monkeypatch, data):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", data.draw(st.integers(1, 40)))
    delimiter, end = data.draw(st.sampled_from(",;\t")), data.draw(st.sampled_from(LINE_ENDS))
    width = data.draw(st.integers(1, 3))
    row = st.lists(spelled_cells(delimiter), min_size=width, max_size=width)
    rows = data.draw(st.lists(row, max_size=8))
    records = [delimiter.join("xyz"[:width]), *(delimiter.join(s for _, s in r) for r in rows)]
    text = end.join(records) + (end if not records[-1] or data.draw(st.booleans()) else "")

    batch = staged(text, delimiter=delimiter, quote='"')

    assert cells(batch) == [[value for value, _ in row] for row in rows]
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    assert lines(batch) == [reader.line_num + 1 for _ in reader][:-1]


@settings(max_examples=300)
@given(body=st.text('a,"\n\r', max_size=24), block=st.sampled_from(BLOCK_SIZES))
def test_any_text_is_refused_or_read_as_the_csv_module_reads_it(staged, monkeypatch, body, block):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    text = f"x,y\n{body}"
    try:
        found = [[cell or "" for cell in row] for row in cells(staged(text, **PLACED))]
    except InputError as error:
        assert re.search(r"ine \d+ of in.csv", error.cause)
        # A refusal must have a reason that the strict parser sees too.
        with pytest.raises((csv.Error, ValueError)):
            for row in csv.reader(io.StringIO(text, newline=""), strict=True):
                _, _ = row + [""] * (2 - len(row))
        return
    expected = list(csv.reader(io.StringIO(text.rstrip("\r\n"), newline="")))[1:]
    assert not any(cell.strip() for row in expected for cell in row[2:])
    assert found == [[*row, "", ""][:2] for row in expected]


def test_an_unquoted_empty_cell_is_null_and_a_quoted_one_is_the_empty_string(read):
    table, _ = read('id,note\n1,\n2,""\n3,x\n')
    assert table["note"].to_pylist() == [None, "", "x"]


def test_a_blank_line_in_a_file_of_one_column_is_a_null(staged):
    assert cells(staged("a\n1\n\n2\n\n")) == [["1"], [None], ["2"], [None]]


@pytest.mark.parametrize("tail", ["", "\n", "\n\n\n", "\r\n  \r\n", "\n\t", "\n\x1a"])
def test_blank_lines_after_the_last_row_are_no_rows(staged, tail):
    assert cells(staged(f"a,b\n1,2 {tail}")) == [["1", "2 "]]


def test_a_last_row_of_tabs_is_a_row(staged):
    assert cells(staged("a\tb\n1\t2\n\t\n")) == [["1", "2"], [None, None]]


def test_blank_lines_above_the_header_count_in_line_numbers(staged):
    batch = staged("\n \na,b\n1,2\n")
    assert (batch.labels, batch.place_of(0)) == (["a", "b"], "line 4 of in.csv")


@pytest.mark.parametrize("text", ["a,b", "a,b\n", "a,b\r\n\r\n"])
def test_a_header_alone_is_an_empty_version_with_a_warning(store, write, text):
    result = store.ingest(write("in.csv", text), "d")
    assert store.read("d").to_arrow().to_pydict() == {"a": [], "b": []}
    assert result.warnings == ["The source has no rows, so this version is empty."]


@pytest.mark.parametrize("block", BLOCK_SIZES)
@pytest.mark.parametrize("end", LINE_ENDS)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("3,c,d\n4,e", "Line 5 of in.csv has 3 cells, but the header has 2"),
        ("3,c,\n4,e", "Line 5 of in.csv has 3 cells, but the header has 2"),
        ('3,"open\n4,e', "row on line 5 of in.csv and never closes"),
        ('3,"open\n4,e\n5,"f"', "opens on line 5 of in.csv and closes in the middle"),
    ],
)
def test_a_fault_after_a_cell_of_several_lines_is_named_by_its_line(
    staged, monkeypatch, block, end, fault, message
):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    with pytest.raises(InputError, match=message):
        staged(f'a,b\n1,"two\nlines"\n2,x\n{fault}\n'.replace("\n", end))


@pytest.mark.parametrize("spell", [lambda text: text, lambda text: f'"{text}"'])
def test_a_cell_of_megabytes_is_read_in_the_first_and_last_rows(staged, spell):
    long = "x" * (3 << 20)
    # The stray quote and the short row make the parser follow the records one by one.
    batch = staged(f'a,b\n1,{spell(long)}\n2,5" nail\n3\n4,{spell(long)}\n')
    assert cells(batch) == [["1", long], ["2", '5" nail'], ["3", None], ["4", long]]


def test_a_cell_longer_than_the_csv_modules_limit_is_read(staged):
    long = "x\n" * 100_000
    assert cells(staged(f'a,b\n1,"{long}"\n')) == [["1", long]]


@settings(max_examples=500)
@given(text=st.text('a ,^"\n\r\0', max_size=24), delimiter=st.sampled_from(",^ "))
def test_records_are_split_as_the_csv_module_splits_them(text, delimiter):
    def read(text):
        return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))

    found = list(split_records(io.StringIO(text, newline=""), delimiter))

    assert [record for record, _ in found] == read(text)
    swallows_the_next_line = read(f"{text}\nnext")[-1] != ["next"]
    assert any(unclosed for _, unclosed in found) == swallows_the_next_line


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_the_separator_is_found_beside_quoted_rivals(staged, delimiter):
    batch = staged(f'a{delimiter}b\n"1,5;|\t"{delimiter}2\n')
    assert cells(batch) == [["1,5;|\t", "2"]]
    assert batch.report.sources[0].read_options["delimiter"] == delimiter


def test_two_equally_likely_separators_are_refused_until_one_is_named(staged):
    with pytest.raises(InputError, match="--delimiter"):
        staged("a,b;c\n1,2;3\n")
    assert cells(staged("a,b;c\n1,2;3\n", delimiter=";")) == [["1,2", "3"]]


def test_excels_sep_line_names_the_separator_and_is_no_header(staged):
    batch = staged("sep=;\r\na;b\r\n1;2\r\n")
    assert (batch.labels, cells(batch), lines(batch)) == (["a", "b"], [["1", "2"]], [3])


@pytest.mark.parametrize("delimiter", ["ab", '"', "\n", "\0", "§"])
def test_an_impossible_separator_is_refused(staged, delimiter):
    with pytest.raises(InputError, match="cannot separate cells"):
        staged("a,b\n", delimiter=delimiter)


@pytest.mark.parametrize("block", BLOCK_SIZES)
@pytest.mark.parametrize("end", LINE_ENDS)
@pytest.mark.parametrize("cell", ["x", '15" wide'])
def test_short_rows_end_in_nulls_and_are_counted(staged, monkeypatch, block, end, cell):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    batch = staged(f'a,b,c\n1,"p,\nq",r\n  \n2,{cell}\n\n3\n4,y,z\n'.replace("\n", end))
    assert cells(batch)[1:] == [
        ["  ", None, None],
        ["2", cell, None],
        [None, None, None],
        ["3", None, None],
        ["4", "y", "z"],
    ]
    (warning,) = batch.report.warnings
    assert warning.startswith("2 rows of in.csv, from line 5 on, have fewer than 3 cells")


def test_a_file_cut_in_its_last_row_is_refused_until_that_row_is_vouched_for(staged):
    with pytest.raises(InputError, match="cut short: its last row, on line 3") as refusal:
        staged("a,b,c\n1,2,3\n4,5")
    assert "--footer-rows 0" in refusal.value.remedy
    assert cells(staged("a,b,c\n1,2,3\n4,5", footer_rows=0))[1] == ["4", "5", None]


def test_a_separator_after_every_row_adds_no_column(staged):
    assert cells(staged("a,b\n1,2,\n3,,\n")) == [["1", "2"], ["3", None]]
    with pytest.raises(InputError, match=r"Line 502 of in\.csv has a value in cell 3"):
        staged("a,b\n" + "1,2,\n" * 500 + "1,2,3\n")


def test_a_header_that_is_short_of_every_row_is_refused_with_a_way_to_keep_all_cells(staged):
    with pytest.raises(InputError, match="--no-header --first-row 2"):
        staged("a,b\n1,2,3\n4,5,6\n")
    batch = staged("a,b\n1,2,3\n4,5,6\n", header=False, first_row=2)
    assert cells(batch) == [["1", "2", "3"], ["4", "5", "6"]]


@pytest.mark.parametrize("block", BLOCK_SIZES)
def test_quotes_count_after_a_separator_and_a_space(read, monkeypatch, block):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    table, report = read('id, "a, b", n\n1, "Soup, ""hot""", 2\n2, "a,\n b", 3\n3,"x, ", 4\n')
    expected = {"id": [1, 2, 3], "a_b": ['Soup, "hot"', "a,\n b", "x,"], "n": [2, 3, 4]}
    assert (table.to_pydict(), report.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("Sales, 2024\na;b\n1,5;2\n2,5;3\n", ";"),
        ("a;b;c\n1,5;2\n2,5;3;4\n", ";"),
        ('a,"b;c"\n1,x;y\n', ","),
        ("a\tb, c\tn\n1\tx, y\t2\n", "\t"),
    ],
)
def test_the_separator_is_found_despite_titles_short_rows_and_rivals(staged, text, delimiter):
    assert staged(text).report.sources[0].read_options["delimiter"] == delimiter


def test_a_quote_that_opens_in_the_header_is_refused(staged):
    with pytest.raises(InputError, match=r"line 1 of in\.csv and never closes"):
        staged('a,"b\n1,2\n')


@pytest.mark.parametrize("header", [True, False])
def test_rows_longer_than_the_sample_are_all_read(staged, header):
    long = "word,\n" * 300_000
    batch = staged("a,b\n" * header + f'1,"{long}"\n2,"{long}"\n', header=header)
    assert cells(batch) == [["1", long], ["2", long]]


@pytest.mark.parametrize("cell", ['"x,\ny"', '"x\ny\nz,"', '"x ""y"" z"', '15" wide', '"x" '])
def test_ordinary_quotes_give_no_warning(staged, cell):
    assert staged(f"a,b\n1,{cell}\n2,x\n").report.warnings == []


def test_where_every_cell_is_quoted_an_empty_one_is_null_and_counted(read):
    text = '"id","note"\n"1",""\n\n"2","x"\n'
    table, report = read(text)
    assert (table["note"].to_pylist(), report.null_words) == ([None, "x"], {"note": 1})
    assert read(text, transform=False)[0]["note"].to_pylist() == ["", None, "x"]
    # PostgreSQL quotes all but null.
    assert read(text + '"3","y"\n' * 200 + '"4",\n')[0]["note"][0].as_py() == ""


@pytest.mark.parametrize(
    ("text", "message", "values"),
    [
        ('"a,b"\n"1,2"\n"3,4"\n', "in quotes as a whole", [1.2, 3.4]),
        ("a b\n1 234\n56 789\n", "spaces between its cells", [1234, 56789]),
    ],
)
def test_one_column_that_may_be_several_is_refused_until_confirmed(read, text, message, values):
    with pytest.raises(InputError, match=f'(?s){message}.*--delimiter ","'):
        read(text)
    assert read(text, delimiter=",")[0].column(0).to_pylist() == values


def test_spaces_separate_cells_when_they_are_named(read):
    assert read("a b\n1 234\n", delimiter=" ")[0].to_pydict() == {"a": [1], "b": [234]}


def test_a_repeated_header_stays_a_row_and_is_pointed_out(read):
    table, report = read("a,b\nx,y\na,z\na,b\nx,y\n")
    assert table["b"].to_pylist() == ["y", "z", "b", "y"]
    assert "header is repeated on line 4 of in.csv" in report.warnings[0]


def test_one_column_of_phrases_gives_no_warning(read):
    assert read("street name\n1 Main\n2 High\n")[1].warnings == []
