import csv
import json
import shlex
from datetime import date

import pyarrow.parquet as pq
import pytest

from odvs import InputError

TYPING = ("--decimal", "--date-format")
AS_IS = {"transform": False, "keep_duplicates": True, "skip_benchmark": True}


def test_csv_spectrum_gives_its_expected_cells(shared_data, store):
    paths = sorted((shared_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert paths
    for path in paths:
        store.ingest(path, path.stem, **AS_IS)
        store.export(path.stem, "out.csv")
        with open("out.csv", newline="", encoding="utf-8") as file:  # noqa: PTH123
            found = list(csv.DictReader(file))
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_bytes())
        assert found == expected, path.name


def test_parquet_test_files_give_their_expected_values(shared_data, store):
    folder = shared_data / "parquet"
    answers = json.loads((folder / "expected.json").read_bytes())["files"]
    paths = sorted(folder.glob("*.parquet"))
    assert {path.name for path in paths} == set(answers)
    for path in paths:
        if path.name == "int96_from_spark.parquet":
            with pytest.raises(InputError, match="INT96"):
                store.ingest(path, path.stem, **AS_IS)
            continue
        store.ingest(path, path.stem, **AS_IS)
        found, answer = store.read(path.stem).to_arrow(), answers[path.name]
        nulls = [(column["name"], column["nulls"]) for column in answer["columns"]]
        assert len(found) == answer["rows"]
        assert [(name, found[name].null_count) for name in found.column_names] == nulls
        expected = pq.read_table(path).cast(found.schema)
        # As text, because NaN equals nothing.
        for mine, theirs in zip(found.columns, expected.columns, strict=True):
            texts = (column.combine_chunks().to_string(window=10**6) for column in (mine, theirs))
            assert mine.equals(theirs) or len(set(texts)) == 1, path.name
    with (folder / "delta_binary_packed_expect.csv").open(newline="") as file:
        upstream = [list(map(int, row)) for row in list(csv.reader(file))[1:]]
    rows = store.read("delta_binary_packed").to_arrow().to_pylist()
    assert [list(row.values()) for row in rows] == upstream


# For each file: the options that the first try must name, the rows, the columns less the unnamed
# empty ones, and cells by row and column.
MESSY = {
    "gapminder_semicolon_decimal_comma.txt": ([], 1704, 6, {(0, 3): 28.801, (-1, 3): 43.487}),
    "move_to_canada_day_first.csv": (
        [],
        653,
        3,
        {(0, 0): date(2004, 1, 10), (-1, 0): date(2016, 7, 9)},
    ),
    "volcano_cp1252.csv": (
        ["--encoding cp1252"],
        1571,
        10,
        {(0, 0): "0803-001", (-1, 0): "1210-02-"},
    ),
    "nhs_utf16_cr.csv": (
        ['--decimal "."'],
        327,
        19,
        {(0, 1): "Enfield PCT", (0, 3): "2010-11", (0, 4): 2},
    ),
    "ons_co2_title_notes.csv": (['--decimal "."'], 14, 9, {(0, 1): 2666, (-1, 0): "Total"}),
    "bundesbank_gold_metadata.csv": (
        ["--first-row 6", "--footer-rows 1"],
        825,
        3,
        {(0, 0): "1950-01", (0, 1): 34.73, (-1, 1): 1199.198},
    ),
    "ons_rpi_no_header.csv": (
        ["--no-header", "--first-row 9"],
        1170,
        2,
        {(0, 0): "1800", (0, 1): 13.5, (-1, 0): "2026 JAN", (-1, 1): 1603.2},
    ),
    "ahca_polls_mojibake.csv": (
        ["--encoding cp1252", "--encoding latin-1", '--date-format "%m/%d/%y"'],
        15,
        7,
        {(0, 0): date(2017, 6, 9), (0, 3): 24},
    ),
    "nfl_survey_duplicate_headers.csv": ([], 33, 25, {(0, 1): 148, (-1, 1): 6364}),
    "co2_header_too_short.csv": (
        ["--no-header --first-row 2"],
        820,
        7,
        {(0, 0): "1958-03", (0, 1): 1958.2027, (0, 2): 315.71, (0, 6): -0.99},
    ),
    "cabinet_empty_headers.csv": ([], 379, 8, {(0, 3): "1/21/77", (-1, 4): "Still in office"}),
    "currency_short_rows.csv": ([], 429, 7, {(2, 3): "008", (-1, 3): "N.A.", (0, 6): None}),
    "worldbank_pink_sheet_really_xlsx.xls": (
        ['--sheet "Annual Prices (Nominal)"', "--first-row 9"],
        66,
        70,
        {(0, 0): 1960, (0, 1): 1.6, (0, 4): None},
    ),
    "turnout_multi_sheet.xlsx": (
        ["--sheet Virginia"],
        134,
        33,
        {(0, 0): "Highland County, Virginia", (0, 1): 1292, (-1, 2): None},
    ),
    "pollster_empty_headers.xlsx": (
        ["--sheet pollster-stats-full-march-2023"],
        517,
        21,
        {(0, 1): "The New York Times/Siena College", (0, 2): 448},
    ),
}


@pytest.fixture
def ingest_messy(shared_data, cli, store):
    def ingest_messy(name, options):
        """Each option must be named by a refusal, or by a warning that a column stays text."""
        command = ["ingest", "--source", shared_data / "messy" / name, "--dataset-name", name]
        refusals = ""
        for option in options:
            outcome = cli(*command, "--dry-run", "--skip-benchmark")
            refusals += outcome.err * (outcome.status == 2)
            flag, *value = shlex.split(option)
            if flag == "--sheet":
                assert f'"{value[0]}"' in refusals.partition(flag)[2]
            else:
                assert option in (outcome.err if flag in TYPING else refusals)
            command += [flag, *value]
        assert cli(*command, "--skip-benchmark").status == 0
        return store.read(name).to_arrow()

    return ingest_messy


@pytest.mark.parametrize("name", MESSY)
def test_a_messy_file_is_read_by_itself_or_as_its_messages_say(shared_data, ingest_messy, name):
    assert set(MESSY) == set(json.loads((shared_data / "messy" / "expected.json").read_bytes()))
    options, rows, columns, cells = MESSY[name]
    table = ingest_messy(name, options)
    assert table.shape == (rows, columns)
    assert {(row, at): table.column(at)[row].as_py() for row, at in cells} == cells


def test_the_named_code_page_gives_the_accents(ingest_messy):
    rows = ingest_messy("volcano_cp1252.csv", ["--encoding cp1252"]).to_pylist()
    assert [r["volcano_name"] for r in rows if r["number"] == "1508-012"] == ["Cayutué-La Viguería"]


@pytest.mark.parametrize(
    ("sheet", "shape"),
    [
        ("Kentucky", (120, 27)),
        ("Ohio", (88, 26)),
        ("Pennsylvania", (67, 34)),
        ("New Jersey", (21, 33)),
    ],
)
def test_each_sheet_of_a_public_workbook_is_read(shared_data, store, sheet, shape):
    store.ingest(shared_data / "messy" / "turnout_multi_sheet.xlsx", "d", sheet=sheet)
    assert store.read("d").to_arrow().shape == shape
