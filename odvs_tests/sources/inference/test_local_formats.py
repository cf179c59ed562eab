"""Decimal commas, grouped thousands and dates that are not ISO 8601."""

from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from odvs import InputError, RejectedError
from odvs.sources.csv import blocks

JANUARY, FEBRUARY = date(2024, 1, 2), date(2024, 2, 1)


def column(*cells, name="v", delimiter=","):
    return f"id{delimiter}{name}\n" + "".join(f'{n}{delimiter}"{c}"\n' for n, c in enumerate(cells))


@pytest.fixture
def deliver(store, write):
    def deliver(*cells, **options):
        result = store.ingest(write("in.csv", column(*cells)), "d", skip_benchmark=True, **options)
        return store.read("d").to_arrow()["v"].to_pylist(), result.warnings

    return deliver


@pytest.mark.parametrize(
    ("cells", "values", "remembered"),
    [
        (["1,5", "28,801", "NA", "-0,25"], [1.5, 28.801, None, -0.25], "comma"),
        (["1.234,5", "2.000", "1,5E-03"], [1234.5, 2000.0, 0.0015], "comma"),
        (["1.234.567", "2.000", ".."], [1234567, 2000, None], "comma"),
        (["1,234.5", "2,000"], [1234.5, 2000.0], "point"),
        (["9,007,199,254,740,993", "12,34,567"], [2**53 + 1, 1234567], "point"),
        (["1 234,5", "2\u00a0000", "3\u202f000"], [1234.5, 2000.0, 3000.0], "comma"),
        (["1'234", "\u22125"], [1234, -5], None),
        (["02/01/2024", "13/1/2024", "N/A"], [JANUARY, date(2024, 1, 13), None], "%d/%m/%Y"),
        (["1/2/2024", "1/13/2024"], [JANUARY, date(2024, 1, 13)], "%m/%d/%Y"),
        (["02.01.2024", "29.02.2024"], [JANUARY, date(2024, 2, 29)], "%d.%m.%Y"),
        (["2024/1/2"], [JANUARY], "%Y/%m/%d"),
        (["2 Jan 2024", "1 FEBRUARY 2024"], [JANUARY, FEBRUARY], "%d %b %Y"),
        (["02JAN2024"], [JANUARY], "%d%b%Y"),
        (["Jan 2, 2024", "Sept. 1, 2024"], [JANUARY, date(2024, 9, 1)], "%b %d, %Y"),
        (["01/01/2024"], [date(2024, 1, 1)], None),
        (
            ["1/13/2024 12:05 AM", "1/13/2024 12:05:01 pm", "1/2/2024"],
            [datetime(2024, 1, 13, 0, 5), datetime(2024, 1, 13, 12, 5, 1), datetime(2024, 1, 2)],
            "%m/%d/%Y",
        ),
        (["Tue, 02 Jan 2024 10:00:00 GMT"], [datetime(2024, 1, 2, 10, tzinfo=UTC)], "%a, %d %b %Y"),
        (["2024-01-02 10:00:00.5 UTC"], [datetime(2024, 1, 2, 10, 0, 0, 500000, UTC)], None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_column_that_settles_its_format_is_read_and_remembered(
    store, deliver, cells, values, remembered
):
    found, warnings = deliver(*cells)
    assert (found, list(map(type, found)), warnings) == (values, list(map(type, values)), [])
    assert store.info("d").rules["formats"].get("v") == remembered


@pytest.mark.parametrize(
    ("cells", "hint", "options", "values"),
    [
        (["1,234", "5"], '--decimal "."', {"decimal": "."}, [1234, 5]),
        (["1,234", "5"], '--decimal ","', {"decimal": "comma"}, [1.234, 5]),
        (["1/2/2024"], '--date-format "%d/%m/%Y"', {"date_format": "%d/%m/%Y"}, [FEBRUARY]),
        (["1/2/2024"], '--date-format "%m/%d/%Y"', {"date_format": "%m/%d/%Y"}, [JANUARY]),
        (
            ["1/21/77", "1/2/24"],
            '--date-format "%m/%d/%y"',
            {"date_format": "%m/%d/%y"},
            [date(1977, 1, 21), JANUARY],
        ),
        (["(1.5)", "2-", "+3"], '--types "v=double"', {"types": {"v": "double"}}, [-1.5, -2, 3]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_ambiguous_column_stays_text_until_the_named_option_is_passed(
    deliver, cells, hint, options, values
):
    found, (warning,) = deliver(*cells)
    assert (found, hint in warning) == (cells, True)
    assert deliver(*cells, **options, allow_breaking=True) == (values, [])


def test_a_new_format_alone_keeps_the_stored_type_and_says_how_to_change_it(deliver):
    deliver("1/2/2024")
    found, warnings = deliver("1/2/2024", date_format="%d/%m/%Y")
    assert (found, '--types "v=date" and --allow-breaking' in warnings[0]) == (["1/2/2024"], True)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["1.5", "2,5"], "both decimal points and decimal commas"),
        (["31/02/2024", "13/02/2024"], "do not all exist"),
        (["2024-01-02", "13/02/2024"], "several formats"),
        (["1/13/2024 13:00 PM"], "do not all exist"),
        (["$1.50", "$2"], "have a unit"),
        (["1.5 kg", "2 kg"], "have a unit"),
        ([*"123456789", "about 5"], '"about 5" on line 11'),
        ([*"123456789", "\uff15"], "on line 11"),
        (["13/01/2024", "14/01/2024", "open"], '--null-values "open"'),
        (["1,5", "2,5", "-"], '--null-values "-"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_column_that_is_nearly_numbers_or_dates_stays_text_and_says_why(read, cells, reason):
    table, report = read(column(*cells))
    (warning,) = report.warnings
    assert (table["v"].to_pylist(), reason in warning) == (cells, True)


def test_the_last_block_settles_the_first(read, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    assert read(column(*["1/2/2024"] * 900, "1/13/2024"))[0]["v"][0].as_py() == JANUARY
    assert read(column(*["1,234"] * 900, "1,5"))[0]["v"][0].as_py() == 1.234


def test_earlier_versions_settle_each_column_on_its_own(store, write):
    store.ingest(write("a.csv", "uk\tus\tde\ten\n13/1/2024\t1/13/2024\t1,5\t1,000.5\n"), "d")
    later = write("b.csv", "uk\tus\tde\ten\n1/2/2024\t1/2/2024\t1,234\t1,234\n")
    result = store.ingest(later, "d")
    expected = {"uk": FEBRUARY, "us": JANUARY, "de": 1.234, "en": 1234}
    assert (store.read("d").to_arrow().to_pylist(), result.warnings) == ([expected], [])
    assert result.sources[0].formats["de"] == "comma"


@pytest.mark.parametrize(
    ("first", "options", "later", "mark"),
    [
        ("id;v\n1;1,5\n", {}, "id,v\n2,1.125\n", "."),
        ("id;v\n1;1,5\n", {}, "id;v\n2;1.125\n", "."),
        ("id;v\n1;1,5\n", {}, "id\tv\n2\t1.125\n", "."),
        ("id;v\n1;1,5\n", {"decimal": ","}, "id,v\n2,1.125\n", "."),
        ("id;v\n1;1,5\n", {"decimal": ","}, "id;v;w\n2;1.125;2.5\n", "."),
        ("id;v\n1;1,5\n", {"formats": {"v": "comma"}}, "id,v\n2,1.125\n", "."),
        ('id,v\n1,"1,000.5"\n', {}, "id;v\n2;1,125\n", ","),
        ('id,v\n1,"1,000.5"\n', {}, "id\tv\tw\n2\t1,125\t2,5\n", ","),
    ],
)
def test_a_remembered_mark_makes_no_thousands_in_another_kind_of_file(
    store, write, first, options, later, mark
):
    store.ingest(write("a.csv", first), "d", **options)
    with pytest.raises(InputError, match="--decimal"):
        store.ingest(write("b.csv", later), "d")
    store.ingest("b.csv", "d", decimal=mark)
    assert store.read("d").to_arrow()["v"].to_pylist() == [1.125]


@pytest.mark.parametrize(
    ("options", "later", "value"),
    [
        ({}, "id;v\n2;1,125\n", 1.125),
        ({}, "id,v\n2,1.25\n", 1.25),
        ({}, "id;v;w\n2;1.125;2,5\n", 1125),
        ({"decimal": ","}, "id;v\n2;1.125\n", 1125),
    ],
)
def test_a_remembered_comma_settles_a_file_that_suits_it(store, write, options, later, value):
    store.ingest(write("a.csv", "id;v\n1;1,5\n"), "d", **options)
    assert store.ingest(write("b.csv", later), "d").warnings == []
    assert store.read("d").to_arrow()["v"].to_pylist() == [value]


def test_a_column_that_has_had_both_orders_of_day_and_month_breaks_no_tie(deliver):
    deliver("13/1/2024")
    found, (warning,) = deliver("1/2/2024", "1/13/2024")
    assert (found[0], "earlier files had %d/%m/%Y" in warning) == (JANUARY, True)
    with pytest.raises(InputError, match="--date-format"):
        deliver("1/2/2024")
    assert deliver("1/2/2024", date_format="%d/%m/%Y") == ([FEBRUARY], [])


def test_a_remembered_order_breaks_no_tie_in_a_file_that_shows_the_other(store, write):
    store.ingest(write("a.csv", "a,b\n13/1/2024,14/1/2024\n"), "d")
    with pytest.raises(InputError, match=r'Column "b" .* day or the month first'):
        store.ingest(write("b.csv", "a,b\n1/13/2024,1/2/2024\n"), "d")


@pytest.mark.parametrize(
    ("cells", "options"),
    [(["1/13/2024"], {"date_format": "%d/%m/%Y"}), (["1,5"], {"decimal": "."})],
)
def test_an_option_is_never_overruled_by_the_column(deliver, cells, options):
    found, (warning,) = deliver(*cells, **options)
    assert (found, "stays text" in warning) == (cells, True)


@pytest.mark.parametrize(
    ("first", "later", "error", "message"),
    [
        (["2024-01-02"], ["1/2/2024"], InputError, "--date-format"),
        (["5"], ["1,234"], InputError, "--decimal"),
        (["13/1/2024"], ["14/1/2024", "soon"], RejectedError, '"soon" on line 3'),
        (["1,5"], ["2,5", "3,5", "about 4"], RejectedError, '"about 4" on line 4'),
        (["2024-01-02"], ["45293"], RejectedError, '--formats "v=serial"'),
    ],
)
def test_what_does_not_fit_a_typed_column_is_refused_with_the_cause(
    deliver, first, later, error, message
):
    deliver(*first)
    with pytest.raises(error, match=message):
        deliver(*later)


def test_points_are_in_doubt_beside_a_column_with_decimal_commas(read):
    table, report = read("a\tb\n1,5\t1.234\n")
    assert (table.to_pylist(), "--decimal" in report.warnings[0]) == (
        [{"a": 1.5, "b": "1.234"}],
        True,
    )


def test_a_declared_integer_does_not_lose_its_thousands(read):
    text = column("1.000", delimiter=";")
    with pytest.raises(InputError, match="--decimal"):
        read(text, types={"v": "long"})
    assert read(text, types={"v": "long"}, decimal=",")[0]["v"].to_pylist() == [1000]


@pytest.mark.parametrize("name", ["Order Date", "ordered_at", "paidOn", "Birthday", "created"])
def test_days_counted_by_a_spreadsheet_are_pointed_out(read, name):
    text = column(45293, name=name)
    table, report = read(text)
    assert f'--formats "{table.column_names[1]}=serial"' in report.warnings[0]
    assert read(text, formats={name: "serial"})[0][1].to_pylist() == [JANUARY]


def test_other_numbers_are_not_taken_for_counts_of_days(read):
    assert read("salary,ordered_at\n45293,7\n")[1].warnings == []


def test_a_typed_number_does_not_settle_the_text_beside_it(read):
    book = Workbook()
    for row in (["a", "b"], [2.5, 2.5], ["1,234", "1,234.5"]):
        book.active.append(row)
    book.save(content := BytesIO())
    table, report = read(content.getvalue(), "in.xlsx")
    assert table.to_pydict() == {"a": ["2.5", "1,234"], "b": [2.5, 1234.5]}
    assert "--decimal" in report.warnings[0]


@settings(max_examples=120)
@given(
    moments=st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)), min_size=1),
    day=st.sampled_from(["%d/%m/%Y", "%m-%d-%y", "%Y%m%d", "%A, %B %d (%Y)", "%d%b%y", "%Y年%m月"]),
    clock=st.sampled_from(["", " %H:%M", "T%H%M%S", " %I:%M:%S.%f %p"]),
)
def test_dates_are_read_as_strptime_reads_them(read, moments, day, clock):
    texts = [moment.strftime(day + clock) for moment in moments]
    found = read(column(*texts), formats={"v": day + clock})[0]["v"].cast(pa.timestamp("us"))
    assert found.to_pylist() == [datetime.strptime(text, day + clock) for text in texts]


@settings(max_examples=120)
@given(
    numbers=st.lists(st.decimals(-(10**9), 10**9, places=3).map(Decimal.normalize), min_size=1),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    delimiter=st.sampled_from(",;"),
)
def test_local_numbers_are_read_rightly_with_their_mark(read, numbers, marks, delimiter):
    texts = [f"{number + 0:,f}".translate(str.maketrans(",.", marks)) for number in numbers]
    table, _ = read(column(*texts, delimiter=delimiter), decimal=marks[1])
    assert table["v"].to_pylist() == list(map(float, numbers))


def test_types_outrank_inference_and_are_remembered_by_stored_name(store, write):
    types = {"Zip Code": "string", "n": "long", "*": "decimal(4, 2)"}
    store.ingest(write("in.csv", 'Zip Code,n,x\n501,1.0,"1,5"\n'), "d", types=types)
    store.ingest(write("in.csv", "zip_code,n,x,y\n502,2.0,3,4\n"), "d", incremental=True)
    assert store.read("d").to_arrow().to_pydict() == {
        "zip_code": ["501", "502"],
        "n": [1, 2],
        "x": [Decimal("1.5"), 3],
        "y": [None, Decimal(4)],
    }
    assert store.info("d").rules["types"]["zip_code"] == "string"
    assert store.benchmark("in.csv", dataset="d", codecs=["zstd"]).sample_rows == 1


def test_a_value_that_does_not_fit_its_given_type_is_refused_by_line(deliver):
    with pytest.raises(InputError, match=r'"1\.5" on line 3 of in\.csv, but --types makes it long'):
        deliver(1, 1.5, types={"v": "long"})


def test_a_narrower_given_type_is_not_ignored(deliver):
    deliver("1.0")
    with pytest.raises(RejectedError, match="--allow-breaking"):
        deliver("1.0", types={"v": "long"})
    assert repr(deliver("1.0", types={"v": "long"}, allow_breaking=True)[0]) == "[1]"


def test_types_convert_parquet_columns_or_refuse_them(store):
    pq.write_table(pa.table({"a": [1], "b": ["13/01/2024"], "c": [1.5]}), "in.parquet")
    with pytest.raises(InputError, match='"c" is double, but --types makes it long'):
        store.ingest("in.parquet", "d", types={"c": "long"})
    store.ingest("in.parquet", "d", types={"a": "string", "b": "date"})
    assert store.read("d").to_arrow().to_pylist() == [{"a": "1", "b": date(2024, 1, 13), "c": 1.5}]
