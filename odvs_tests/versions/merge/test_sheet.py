import csv
from pathlib import Path

import pytest

import odvs

SHEET = Path("d-conflicts.csv")


@pytest.fixture
def contested(base, put, cli):
    put(id=[1, 2, 3], x=["=1+1", "B", "c"], y=[11, 20, 31])
    put("b", id=[1, 3], x=["Ä", "c"], y=[12, -32])
    outcome = cli("merge", "d@b")
    assert (outcome.status, outcome.out) == (4, "")
    assert "d-conflicts.csv" in outcome.err


def read(path=SHEET):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill(answers, encoding="utf-8", delimiter=","):
    lines = [
        row | dict(zip(("resolution", "value"), a, strict=True))
        for row, a in zip(read(), answers, strict=True)
    ]
    with SHEET.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(reversed(lines))


def test_the_sheet_shows_each_side_and_runs_no_formula(contested):
    shown = [[row[name] for name in ("key", "column", "base", "ours", "theirs")] for row in read()]

    assert shown[:3] == [
        ["id=1", "x", "a", "'=1+1", "Ä"],
        ["id=1", "y", "10", "11", "12"],
        ["id=3", "y", "30", "31", "-32"],
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [(" =1+1", "' =1+1"), ("a;=1+1", "a;'=1+1"), ("'=1", "''=1"), ("a\t'b", "a\t''b")],
)
def test_an_escaped_value_can_be_copied_as_the_answer(base, put, cli, rows, text, shown):
    put(id=[1], x=["ours"], y=[10])
    put("b", id=[1], x=[text], y=[10])
    cli("merge", "d@b")
    assert [row["theirs"] for row in read()] == [shown]
    fill([("", shown)])

    assert cli("merge", "d@b", "--resolutions", SHEET).status == 0
    assert rows()["x"] == [text]


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8", ","), ("utf-16", "\t"), ("utf-8-sig", ";")]
)
def test_the_filled_sheet_settles_the_merge(contested, cli, rows, encoding, delimiter):
    fill([("", "007"), (" Theirs", ""), ("null", ""), ("base", "")], encoding, delimiter)

    assert cli("merge", "d@b", "--resolutions", SHEET, "--json").json["resolved_conflicts"] == 4
    assert rows() == {"id": [1, 2, 3], "x": ["007", "b", "c"], "y": [12, 20, None]}


def test_a_half_filled_sheet_is_kept_and_its_answers_carried_over(contested, cli, rows):
    fill([("", "'=2"), ("", ""), ("", ""), ("theirs", "")])
    filled = SHEET.read_bytes()

    assert cli("merge", "d@b", "--resolutions", SHEET).status == 4
    assert SHEET.read_bytes() == filled
    assert cli("merge", "d@b", "--resolutions", "d-conflicts-2.csv", "--ours").status == 0
    assert rows() == {"id": [1, 3], "x": ["=2", "c"], "y": [11, 31]}


def test_an_answer_does_not_outlive_a_change_to_its_cell(contested, cli, put):
    fill([("theirs", "")] * 4)
    put(id=[1, 2, 3], x=["newer", "B", "c"], y=[11, 20, 31])

    outcome = cli("merge", "d@b", "--resolutions", SHEET)

    assert outcome.status == 4
    assert "1 conflict (cell: 1)" in outcome.err
    assert "1 resolution matched no conflict" in outcome.err


@pytest.mark.parametrize(
    ("at", "answer", "message"),
    [
        (0, ("our", ""), 'has the resolution "our"'),
        (0, ("ours", "x"), "both a resolution and a value"),
        (1, ("", "1.5"), 'The value "1.5" for column "y" is no long'),
        (3, ("", "x"), "one of base, ours, theirs"),
    ],
)
def test_a_wrong_answer_is_named(contested, cli, at, answer, message):
    fill([answer if place == at else ("ours", "") for place in range(4)])

    outcome = cli("merge", "d@b", "--resolutions", SHEET)

    assert outcome.status == 2
    assert message in outcome.err


def test_python_settles_conflicts_without_a_file(contested, store, rows):
    with pytest.raises(odvs.ConflictError) as error:
        store.merge("d@b")
    frame = error.value.conflicts.to_pandas()
    frame["resolution"] = ["theirs", None, "ours", "ours"]
    frame["value"] = [None, "99", None, None]

    store.merge("d@b", resolutions=frame)

    assert rows() == {"id": [1, 2, 3], "x": ["Ä", "B", "c"], "y": [99, 20, 31]}
