"""Logical types and json at the command line."""

import csv
from pathlib import Path
from uuid import UUID

import openpyxl
import pyarrow as pa
import pytest

from odvs_tests.logical_types import (
    CHAT,
    UUIDS,
    commit_chat,
    commit_rows,
    commit_typed,
    typed_table,
)

COMMANDS = [
    "log {}",
    "info {}",
    "diff {0}@HEAD~1 {0}",
    "blame {}",
    "blame {} --key 2",
    "blame {} --output blame.parquet",
    "blame {} --output blame.xlsx",
    "table info {} --all",
    "registry versions --dataset {}",
    "registry profile --dataset {}",
    "registry card --dataset {}",
    "registry lineage --dataset {}",
    "registry locate --dataset {}",
    "compact {}",
    "verify {}",
]


@pytest.mark.parametrize("name", ["typed", "chat"])
def test_each_command_takes_the_types(store, cli, name):
    commit_rows(store, name, slice(1))
    commit_rows(store, name)

    for command in COMMANDS:
        for form in ([], ["--json"]):
            outcome = cli(*command.format(name).split(), *form)
            assert outcome.status == 0, (command, outcome.err)
        assert outcome.json


def test_diff_and_blame_show_json_values_and_tell_text_from_numbers(store, cli):
    commit_chat(store)
    commit_chat(store, [*CHAT[:2], CHAT[2].replace('"12"', "12")])

    assert cli("diff", "chat@HEAD~1", "chat", "--json").json["cells"] == [
        {"key": {"id": 3}, "column": "content", "old": "12", "new": 12}
    ]
    for command in ("diff chat@HEAD~1 chat", "blame chat --key 3"):
        assert 'content "12" 12' in " ".join(cli(*command.split()).out.split())
    row = cli("blame", "chat", "--json").json["last_changes"][1]["row"]
    assert (row["content"], row["at"]) == (
        [{"type": "text", "text": " hi\n"}],
        "2024-02-01T11:30:00+02:00",
    )


def test_blame_finds_a_row_by_its_uuid_and_gives_logical_types(store):
    commit_typed(store)

    for given in (UUIDS[1], UUIDS[1].upper(), UUID(UUIDS[1])):
        cells = {c.column: c.value for c in store.blame("typed", key={"uid": given}).cells}
        assert (cells["uid"], cells["took"], cells["doc"]) == (UUIDS[1], "-PT25H0M0S", "text")
    names = typed_table().column_names
    assert store.blame("typed").to_arrow().select(names).equals(store.read("typed").to_arrow())


def test_a_workbook_has_exact_text_for_what_a_cell_cannot_hold(store):
    commit_typed(store)

    store.export("typed", "out.xlsx")

    names, first, *_ = openpyxl.load_workbook("out.xlsx").active.values
    cells = dict(zip(names, first, strict=True))
    assert [cells[name] for name in ("doc", "uid", "took", "seen", "huge", "tiny")] == [
        '{"k": "v",\n "n": 1.10}',
        UUIDS[0],
        "PT0H0M1.500000001S",
        "2023-11-14 22:13:20.123456789",
        "18446744073709551615",
        -128,
    ]


def test_a_sheet_of_conflicts_spells_the_types_and_reads_them_back(store, cli):
    def commit(number, **options):
        columns = {
            "id": [1],
            "doc": pa.array([f'{{"n": {number}}}'], pa.json_()),
            "uid": pa.array([UUID(UUIDS[number]).bytes], pa.uuid()),
            "took": pa.array([number], pa.duration("ns")),
        }
        commit_typed(store, pa.table(columns), **options)

    commit(0)
    commit(1, branch="b")
    commit(2)
    assert cli("merge", "typed@b", "--conflicts", "sheet.csv").status == 4
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        conflicts = list(csv.DictReader(file))
    assert [c["theirs"] for c in conflicts] == ['{"n": 1}', UUIDS[1], "PT0H0M0.000000001S"]

    with Path("sheet.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, conflicts[0])
        writer.writeheader()
        writer.writerows(conflict | {"value": conflict["theirs"]} for conflict in conflicts)
    assert cli("merge", "typed@b", "--resolutions", "sheet.csv").status == 0
    assert store.read("typed").to_arrow().equals(store.read("typed@b").to_arrow())
