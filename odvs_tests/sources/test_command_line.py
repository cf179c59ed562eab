"""At the command line a file is stored exactly, by itself or with the option that is named."""

import shlex

import pytest

from odvs_tests.sources.arrow.test_arrow_files import FILES, TABLE, numbers
from odvs_tests.sources.csv.test_quoting import BACKSLASHES, LONE, STRAY


@pytest.fixture
def ingest(cli, write):
    def ingest(content, *options):
        return cli("ingest", "--source", write("in", content), "--dataset-name", "d", *options)

    return ingest


@pytest.fixture
def column(store):
    return lambda name: store.read("d").to_arrow()[name].to_pylist()


@pytest.mark.parametrize(
    ("content", "name", "values"),
    [
        (STRAY, "text", ['"Stay', "plain", 'now," he said', '"Quoted title"']),
        ("name,v\nx,3.1\nx,3.10\n", "v", ["3.1", "3.10"]),
        ("text,label\nhi,a\nSource: my cousin,\n", "text", ["hi", "Source: my cousin"]),
        ("text,label\nhi,a\n\nSource: my cousin,\n", "text", ["hi"]),
        ('{"a":{"0":1,"1":2},"b":{"0":"x","1":"y"}}', "b", ["x", "y"]),
        *((content, "code", TABLE["code"].to_pylist()) for content in FILES.values()),
    ],
    ids=["stray quotes", "spellings", "like a note", "note", "pandas", *FILES],
)
def test_a_file_with_one_reading_needs_no_option(ingest, column, content, name, values):
    assert ingest(content).status == 0
    assert column(name) == values


@pytest.mark.parametrize(
    ("content", "option", "name", "values"),
    [
        (LONE, "--quote none", "token", ["He", "said", '"', "Oslo", '"', "again"]),
        ('id,t\n1,"Great" movie\n', "--quote none", "t", ['"Great" movie']),
        (BACKSLASHES, "--escape '\\'", "t", ['a "b" c', "plain"]),
        ("n\nDvořák\n".encode("cp1250"), "--encoding cp1250", "n", ["Dvořák"]),
        ("n\nCafé\n".encode("mac-roman"), "--encoding mac-roman", "n", ["Café"]),
        ("1,2.5,2024-01-01\n2,3.5,2024-01-02\n", "--no-header", "column_2", [2.5, 3.5]),
        ("1,2.5,2024-01-01\n2,3.5,2024-01-02\n", "--header-row 1", "2_5", [3.5]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("--") else "",
)
def test_a_file_with_two_readings_is_refused_until_the_option_is_given(
    ingest, column, content, option, name, values
):
    flag, *value = shlex.split(option)
    refused = ingest(content)
    assert (refused.status, flag in refused.err) == (2, True)
    assert ingest(content, flag, *value, "--keep-duplicates").status == 0
    assert column(name) == values


def test_an_earlier_decimal_comma_makes_no_thousand_of_a_later_fraction(ingest, column):
    assert ingest("id;x\n1;1,5\n").status == 0
    refused = ingest("id,x\n1,1.125\n")
    assert (refused.status, '--decimal "."' in refused.err, column("x")) == (2, True, [1.5])
    assert ingest("id,x\n1,1.125\n", "--decimal", ".").status == 0
    assert column("x") == [1.125]


def test_a_padded_note_below_stored_numbers_is_refused_until_it_is_named(ingest, column):
    assert ingest("year,n\n2019,1\n").status == 0
    later = "year,n\n2019,1\n2020,2\nSource: the census,\n"
    assert "--footer-rows" in ingest(later).err.partition("Error:")[2]
    assert ingest(later, "--footer-rows", "1").status == 0
    assert column("year") == [2019, 2020]


def test_serial_dates_get_a_hint_that_works(ingest, column):
    content = "ordered_at,n\n45292,1\n"
    assert '--formats "ordered_at=serial"' in ingest(content, "--dry-run").err
    assert ingest(content, "--formats", "ordered_at=serial").status == 0
    assert list(map(str, column("ordered_at"))) == ["2024-01-01"]


def test_a_saved_dataset_is_its_table(cli, column):
    numbers(1, 2).save_to_disk("saved")
    assert cli("ingest", "--source", "saved", "--dataset-name", "d").status == 0
    assert column("n") == [1, 2]
