"""Quotes and escapes in CSV: every character is kept, or the file is refused."""

import csv
import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs import InputError
from odvs.sources.csv import blocks, dialect
from odvs_tests.sources.csv.test_csv import BLOCK_SIZES, LINE_ENDS, cells, lines

STRAY = 'id\ttext\tlabel\n1\t"Stay\t0\n2\tplain\t1\n3\tnow," he said\t0\n4\t"Quoted title"\t1\n'
LONE = 'token\ttag\nHe\tO\nsaid\tO\n"\tO\nOslo\tLOC\n"\tO\nagain\tO\n'
BACKSLASHES = '"id","t"\n"1","a \\"b\\" c"\n"2","plain"\n'


def as_they_stand(text, delimiter="\t"):
    return [line.split(delimiter) if line else [None, None] for line in text.splitlines()[1:]]


@pytest.mark.parametrize("end", LINE_ENDS)
@pytest.mark.parametrize(
    "text",
    [
        STRAY,
        'a\tb\n1\t"never closed\n2\tx\n',
        'a\tb\n1\t"Great" movie\n2\t""\n',
        'a\tb\n"x\t1\ny\t2"\n',
        'a\tb\n1\t"x\ny"\t2\n',
        'a\tb\n"x\ty"\n1\t2\n',
        '"a\tb\n1\t2\n',
    ],
)
def test_tab_separated_lines_that_quoting_does_not_suit_are_read_as_they_stand(staged, text, end):
    batch = staged(text.replace("\n", end), "in.tsv")
    assert (batch.labels, cells(batch)) == (text.split("\n")[0].split("\t"), as_they_stand(text))
    assert lines(batch) == list(range(2, text.count("\n") + 1))
    assert batch.report.sources[0].read_options["quote"] == "none"


def test_tab_separated_lines_that_suit_neither_reading_are_refused(staged):
    with pytest.raises(InputError, match=r"line 2 of in\.tsv and never closes"):
        staged('a\tb\n1\t"open\nshort\n', "in.tsv")


def test_a_given_quote_is_not_overruled(staged):
    with pytest.raises(InputError, match="closes in the middle"):
        staged(STRAY, "in.tsv", quote='"')


def test_a_quoted_tab_separated_file_is_read_with_its_quoting(staged):
    text = 'a\tb\n1\t"x ""y"""\n2\t"two\nlines"\n'
    assert cells(staged(text, "in.tsv")) == [["1", 'x "y"'], ["2", "two\nlines"]]


@pytest.mark.parametrize("end", LINE_ENDS)
@pytest.mark.parametrize("delimiter", "\t,")
@pytest.mark.parametrize("text", [LONE, LONE.replace("LOC\n", "LOC\n\n")])
def test_quotes_that_may_join_rows_are_refused_until_the_quote_is_named(
    staged, text, delimiter, end
):
    content = text.replace("\t", delimiter).replace("\n", end)
    with pytest.raises(InputError, match=r"quote on line 4 of in\.csv(.|\n)*--quote none"):
        staged(content)
    assert cells(staged(content, quote="none")) == as_they_stand(text)
    assert [row[0][:1] for row in cells(staged(content, quote='"'))] == ["H", "s", delimiter, "a"]


def test_lone_quotes_in_a_list_of_words_are_refused_too(staged):
    with pytest.raises(InputError, match="--quote none"):
        staged('word\n"\nOslo\n"\n')


@pytest.mark.parametrize("block", BLOCK_SIZES)
@pytest.mark.parametrize("cell", ['"Great" movie', '"Great," she said', '""x'])
def test_text_after_a_closing_quote_is_refused_by_line(staged, monkeypatch, block, cell):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    with pytest.raises(InputError, match=r"line 4 of in\.csv and closes(.|\n)*--quote none"):
        staged(f'a,b\n1,"x\ny"\n15",{cell}\n3,{cell}\n')


def test_without_quoting_a_cell_keeps_its_quotes(staged):
    assert cells(staged('id,t\n1,"Great" movie\n', quote="none")) == [["1", '"Great" movie']]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (BACKSLASHES, 'a "b" c'),
        (BACKSLASHES.replace(",", "\t"), 'a "b" c'),
        ('id,t\n1,"15\\""\n2,plain\n', '15"'),
        ('id,t\n1,"\\"a\\", b"\n2,plain\n', '"a", b'),
        ("id,t\n1,a\\, b\n2,plain\n", "a, b"),
    ],
)
def test_backslashes_are_refused_until_the_escape_is_named(read, text, value):
    with pytest.raises(InputError, match=r"Line 2 of in\.csv(.|\n)*--escape '\\'"):
        read(text)
    table, report = read(text, escape="\\")
    assert (table.to_pydict(), report.warnings) == ({"id": [1, 2], "t": [value, "plain"]}, [])


def test_a_backslash_is_text_unless_it_is_named_and_stands_before_a_mark(staged):
    assert cells(staged('a,b\n"C:\\",x\\\\y\n')) == [["C:\\", "x\\\\y"]]
    text = 'a,b,c\n"C:\\temp",\\N,x\\\\y\n'
    assert cells(staged(text, escape="\\")) == [["C:\\temp", "\\N", "x\\y"]]


@settings(max_examples=150)
@given(data=st.data())
def test_what_the_csv_module_writes_in_any_dialect_is_read(staged, monkeypatch, data):
    monkeypatch.setattr(dialect, "BLOCK_CHARACTERS", data.draw(st.integers(1, 30)))
    quote = data.draw(st.sampled_from(['"', "'", "^", "none"]))
    escape = data.draw(st.sampled_from(["\\", "]"] if quote == "none" else ["\\", "]", None]))
    delimiter, cell = data.draw(st.sampled_from(",;\t|")), st.text("a ,\t\"'^]\\\né", min_size=1)
    rows = data.draw(st.lists(st.lists(cell, min_size=2, max_size=2), max_size=5))
    styles = [csv.QUOTE_NONE] if quote == "none" else [csv.QUOTE_MINIMAL, csv.QUOTE_ALL]
    csv.writer(
        text := io.StringIO(),
        delimiter=delimiter,
        quotechar=None if quote == "none" else quote,
        escapechar=escape,
        doublequote=not escape or data.draw(st.booleans()),
        quoting=data.draw(st.sampled_from(styles)),
    ).writerows([["x", "y"], *rows, ["end", "end"]])

    batch = staged(text.getvalue(), delimiter=delimiter, quote=quote, escape=escape, header_row=1)

    assert cells(batch)[:-1] == rows
    assert lines(batch)[-1] == text.getvalue().count("\n")


def test_the_separator_is_found_under_another_quote(staged):
    batch = staged("\ufeff'a,b';c\n'1,2';'it''s \"x\"'\n'';\n", quote="'")
    assert (batch.labels, cells(batch)) == (["a,b", "c"], [["1,2", 'it\'s "x"'], ["", None]])


@pytest.mark.parametrize(
    ("row", "message"), [("1,'open", "never closes"), ("1,'a'\"b\"", "closes in the middle")]
)
def test_a_fault_under_another_quote_is_named_by_its_line(staged, row, message):
    with pytest.raises(InputError, match=rf"line 4 of in\.csv and {message}"):
        staged(f"a,b\n0,'x\ny'\n{row}\n", quote="'")


def test_the_space_before_a_quote_is_no_part_of_the_cell(staged):
    assert cells(staged('a, b\n1, "x\n y"\n')) == [["1", "x\n y"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quote": "ab"}, "one punctuation mark"),
        ({"escape": "n"}, "one punctuation mark"),
        ({"quote": ";", "delimiter": ";"}, "cannot both"),
    ],
)
def test_an_impossible_mark_is_refused(staged, options, message):
    with pytest.raises(InputError, match=message):
        staged("a,b\n", **options)


def test_the_marks_are_remembered_for_later_files_and_for_diff(cli, store, write):
    command = ["ingest", "--source", "in.csv", "--dataset-name", "d"]
    write("in.csv", BACKSLASHES)
    assert cli(*command).status == 2
    assert cli(*command, "--escape", "\\").status == 0
    later = write("in.csv", BACKSLASHES + '"3","\\"\\\\"\n')
    changes = store.diff("d", later)
    assert (changes.added, changes.removed) == (1, 0)
    assert cli(*command).status == 0
    assert store.read("d").to_arrow()["t"].to_pylist() == ['a "b" c', "plain", '"\\']


@pytest.mark.parametrize("options", [{"quote": "none"}, {"quote": "'"}, {"escape": "\\"}])
def test_a_working_copy_has_standard_quotes_whatever_the_sources_have(store, write, options):
    store.ingest(write("in.csv", 'id,t\n1,a "b"\n'), "d", **options)
    path = Path(store.checkout("d").file)
    path.write_text(path.read_text() + "2,'\\\\'\n3,\"x\n4,y\"\n")
    store.commit()
    assert store.read("d").to_arrow()["t"].to_pylist() == ['a "b"', "'\\\\'", "x\n4,y"]


def test_a_csv_file_of_one_column_may_have_cells_of_several_lines(read):
    content = 'prompt\n"first\nsecond"\nthird\n'
    assert read(content, "in.csv")[0].to_pydict() == {"prompt": ["first\nsecond", "third"]}
    with pytest.raises(InputError, match="each line could also be a row"):
        read(content, "in.tsv")


@pytest.mark.parametrize(
    "rows", [[["Ann", "1 High St\nSpringfield, IL"]] * 2, [["Hello, world\nBye", "a"], ["x", "b"]]]
)
def test_a_quoted_cell_of_several_lines_may_have_commas_in_csv(staged, rows):
    content = pd.DataFrame(rows, columns=["one", "two"]).to_csv(index=False)
    assert cells(staged(content, header_row=1)) == rows


def test_a_bare_quote_between_tabs_shows_that_other_quotes_are_text_too(staged):
    text = 'id\tt\n1\t"Quoted title"\n2\the said "hi" ok\n'
    assert cells(staged(text, "in.tsv")) == as_they_stand(text)
