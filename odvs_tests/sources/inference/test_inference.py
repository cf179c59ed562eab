from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs import InputError, RejectedError
from odvs.sources.csv import blocks


def column(*cells, delimiter=","):
    return "".join(f"{at}{delimiter}{cell}\n" for at, cell in [("id", "v"), *enumerate(cells)])


@pytest.mark.parametrize(
    "cells",
    [
        ["008", "1"],
        ["NA", "US", "null"],
        ["NA", "NA"],
        ["+49301234", "1"],
        ["1E5", "12"],
        ["0x10", "1"],
        ["-0", "1"],
        ["１", "2"],  # noqa: RUF001
        ["12345678901234567890", "1"],
        ["9007199254740993", "1.5"],
        ["0.12345678901234567891", "1.5"],
        ["1e-400", "1.5"],
        ["1e+400", "1.5"],
        ["Inf", "Infinity"],
        ["true", "1"],
        ["2024-02-30", "2024-01-01"],
        ["0000-01-01", "2024-01-01"],
        ["01/13/2024", "13/02/2024"],
        ["192.168.100.200", "10.100.100.100"],
        ["612 345 678", "699 000 111"],
        ["1.2.10", "2.11.12"],
        ["2024.1.5", "2024.10.15"],
        ["(0.5)", "1.5"],
        ["2024-01-01 10:00:00.123456789"],
        ["2024-01-01T10:00:00Z", "2024-01-01T10:00:00"],
        ["10:30:00", "11:00:00"],
    ],
    ids=" ".join,
)
def test_text_that_a_type_would_change_stays_text(read, cells):
    assert read(column(*cells))[0]["v"].to_pylist() == cells


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9007199254740993", ""], [9007199254740993, None]),
        (["-9223372036854775808", '""'], [-(2**63), None]),
        (["0.30000000000000004", "0.10000000000000001"], [0.1 + 0.2, 0.1]),
        (["1", "2.50", "1E5", "-0.0", "NaN", "-inf"], [1.0, 2.5, 1e5, -0.0, float("nan"), -1e999]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-02-29", "0001-01-01"], [date(2024, 2, 29), date.min]),
        (["2024-01-02", "2024-01-02T03:04"], [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)]),
        (["2024-01-02 03:04:05.000006"], [datetime(2024, 1, 2, 3, 4, 5, 6)]),
    ],
    ids=str,
)
def test_text_gets_the_type_that_loses_nothing(read, cells, values):
    assert repr(read(column(*cells))[0]["v"].to_pylist()) == repr(values)


@settings(max_examples=150)
@given(st.lists(st.from_regex(r"[-+]?[0-9]{1,20}(\.[0-9]{1,20})?", fullmatch=True), min_size=1))
def test_a_number_read_from_text_prints_as_that_text(read, cells):
    for cell, value in zip(cells, read(column(*cells))[0]["v"].to_pylist(), strict=True):
        if isinstance(value, float):
            digits = len(cell.replace(".", "").strip("-0"))
            assert Decimal(cell) in (Decimal(repr(value)), Decimal(f"{value:.{max(digits, 1)}g}"))
        else:
            assert str(value) == cell


@settings(max_examples=100)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_every_float_reads_back_from_its_shortest_text(read, values):
    assert repr(read(column(*values))[0]["v"].to_pylist()) == repr(values)


OFFSETS = ["2024-01-01T10:00:00+02:00", "2024-01-01T08:00:00Z"]
INSTANTS = [datetime(2024, 1, 1, 8, tzinfo=UTC)] * 2


def test_times_with_offsets_stay_text(read):
    table, report = read(column(*OFFSETS))
    assert table["v"].to_pylist() == OFFSETS
    assert '--types "v=timestamptz"' in report.warnings[0]


@pytest.mark.parametrize(
    "options", [{"types": {"v": "timestamptz"}}, {"partition_columns": ["day(v)"]}]
)
def test_times_with_offsets_are_instants_where_those_are_asked_for(read, options):
    table, report = read(column(*OFFSETS), **options)
    assert (table["v"].to_pylist(), report.warnings) == (INSTANTS, [])


def test_a_column_of_instants_takes_any_offset(store, write, read):
    store.ingest(write("old.csv", column(OFFSETS[1])), "d")
    assert read(column(*OFFSETS))[0]["v"].to_pylist() == INSTANTS


@pytest.mark.parametrize(("last", "kind"), [("007", "string"), ("0.5", "double"), ("NA", "int64")])
def test_the_last_row_of_the_last_block_counts(read, monkeypatch, last, kind):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    assert str(read(column(*range(2000), last))[0]["v"].type) == kind


def test_missing_marks_among_numbers_become_null_and_are_counted(read):
    table, report = read(column(1, "NA", "", '""', "null", "#N/A"))
    assert (table["v"].to_pylist(), report.null_words) == ([1] + [None] * 5, {"v": 3})


def test_a_stray_word_keeps_the_column_text_until_it_is_named(read):
    table, report = read(column(1, 2, "ERROR", 3))
    assert table["v"].to_pylist() == ["1", "2", "ERROR", "3"]
    assert '--null-values "ERROR"' in report.warnings[0]
    table, report = read(column(1, 2, "ERROR", 3), null_values=["ERROR"])
    assert (table["v"].to_pylist(), report.null_words) == ([1, 2, None, 3], {"v": 1})


def test_points_that_may_group_thousands_stay_text_beside_semicolons(read):
    table, report = read(column("2", "1.000", delimiter=";"))
    assert table["v"].to_pylist() == ["2", "1.000"]
    assert "grouping thousands" in report.warnings[0]
    assert read(column("2.5", "1.000", delimiter=";"))[0]["v"].to_pylist() == [2.5, 1]
    contract = {"columns": [{"name": "v", "dtype": "float64"}]}
    text = column("1.000", delimiter=";")
    with pytest.raises(InputError, match="--decimal"):
        read(text, contract=contract)
    assert read(text, contract=contract, decimal=",")[0]["v"].to_pylist() == [1000]


def test_later_files_are_parsed_with_the_datasets_types(store, write):
    first = {
        "text": ["008"],
        "double": [1.5],
        "int": pa.array([1], pa.int32()),
        "decimal": [Decimal("10.25")],
        "time": [time(1)],
        "timestamp": [datetime(2024, 1, 1, 5)],
        "date": [date(2024, 1, 1)],
    }
    store.dataset("d").commit(pa.table(first))
    before = store.read("d").to_arrow().schema.types
    later = write("in.csv", f"{','.join(first)}\n12,2,3,4.5,10:30:00,2024-01-02,NA\n")
    assert store.ingest(later, "d").schema_changes == []
    table = store.read("d").to_arrow()
    assert table.schema.types == before
    expected = ["12", 2.0, 3, Decimal("4.50"), time(10, 30), datetime(2024, 1, 2), None]
    assert list(table.to_pylist()[0].values()) == expected


@pytest.mark.parametrize("word", ["unknown", "007", "1E5"])
def test_a_word_in_a_column_of_numbers_is_refused_by_line(store, write, monkeypatch, word):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    store.ingest(write("a.csv", column(1)), "d")
    later = write("b.csv", column("NA", *range(1200), word, 5))
    with pytest.raises(RejectedError) as refusal:
        store.ingest(later, "d")
    assert refusal.value.cause == (
        f'Column "v" holds "{word}" on line 1,203 of b.csv, but the dataset stores it as a whole '
        "number."
    )
    assert store.ingest(later, "d", null_values=[word], dry_run=True).schema_version == "1.0"
    assert store.ingest(later, "d", allow_breaking=True).schema_version == "2.0"


def test_following_the_hint_retypes_a_column_that_was_committed_as_text(store, write):
    store.ingest(write("in.csv", "v,code\n1,008\n2,1\n3,2\nERROR,3\n"), "d", null_values=["?"])
    first = store.ingest("in.csv", "other", null_values=["?"])
    assert '--null-values "?,ERROR"' in first.warnings[0]
    assert "--allow-breaking" in first.warnings[0]
    later = write("in.csv", "v,code\n1,8\nERROR,3\n")
    store.ingest(later, "d", null_values=["?", "ERROR"], allow_breaking=True)
    assert store.read("d").to_arrow().to_pydict() == {"v": [1, None], "code": ["8", "3"]}


def test_new_null_words_alone_keep_the_stored_type_and_say_how_to_change_it(store, write):
    source = write("in.csv", column(1, 2, "ERROR"))
    store.ingest(source, "d")
    (warning,) = store.ingest(source, "d", null_values=["ERROR"]).warnings
    assert '--types "v=long" and --allow-breaking' in warning
    store.ingest(source, "d", null_values=["ERROR"], allow_breaking=True)
    assert store.read("d").to_arrow()["v"].to_pylist() == ["1", "2", None]
    store.ingest(source, "d", types={"v": "long"}, allow_breaking=True)
    assert store.read("d").to_arrow()["v"].to_pylist() == [1, 2, None]


def test_new_null_words_in_an_increment_leave_the_column_as_text(store, write):
    store.ingest(write("in.csv", column(1, "ERROR")), "d")
    options = {"null_values": ["ERROR"], "allow_breaking": True, "incremental": True}
    store.ingest(write("in.csv", column(5, "ERROR")), "d", **options)
    assert store.read("d").to_arrow()["v"].to_pylist() == ["1", "ERROR", "5", None]


@pytest.mark.parametrize(("name", "later"), [("in.csv", "v\n2.0\n"), ("in.jsonl", '{"v": 2.0}')])
def test_whole_numbers_with_a_point_do_not_widen_a_column_of_integers(store, write, name, later):
    store.ingest(write("a.csv", "v\n2\n"), "d")
    assert store.ingest(write(name, later), "d").status == "unchanged"
