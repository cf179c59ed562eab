"""Text, headers and lacking columns are treated on Spark as on the local engine."""

import json

import pyarrow as pa
import pytest


def rows(twins):
    return sorted(tuple(row.values()) for row in twins.spark.read("t").to_arrow().to_pylist())


def test_text_as_given(twins, scatter, write):
    scatter(300)
    twins.commit(pa.table({"id": [f"A{n} " for n in range(30)], "n": range(30)}), key=["id"])
    padded = "".join(f"A{n} , {n + 1}\n" for n in range(30))
    twins.ingest(write("a.csv", "id,n\n" + padded), incremental=True)
    assert rows(twins) == sorted((f"A{n} ", n + 1) for n in range(30))

    twins.ingest(write("b.csv", 'id,n\n x ,1\n" y\n",2\n'), transform=True)
    twins.ingest(write("c.jsonl", '{"id": " z ", "n": 3}\n'), incremental=True)
    assert rows(twins) == [(" y\n", 2), (" z ", 3), ("x", 1)]
    twins.local.export("t", "export.csv")
    assert twins.ingest("export.csv")["status"] == "unchanged"


def test_a_name_wins_over_an_old_label(twins, write):
    twins.ingest(write("a.csv", "id,price\n1,10\n"), key=["id"])
    for store in (twins.local, twins.spark):
        store.table.alter("t", rename_columns={"price": "net_price"}, allow_breaking=True)
    both = write("b.csv", "id,price,net_price\n1,12,10\n")
    assert twins.diff("t", both)["changed_cells"] == 0
    twins.ingest(both, incremental=True)
    assert rows(twins) == [(1, 10, 12)]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_files_that_lack_columns(twins, scatter, write, suffix):
    def file(name, records):
        if suffix == "jsonl":
            return write(f"{name}.jsonl", "\n".join(map(json.dumps, records)))
        lines = [records[0], *(record.values() for record in records)]
        return write(f"{name}.csv", "".join(",".join(map(str, line)) + "\n" for line in lines))

    scatter(400)
    head = [{"id": n, "t": 1, "a": 1, "b": 1, "c": 1.5} for n in range(20)]
    twins.ingest(file("head", head), key=["id"], newest_by="t")
    file("in/1", [{"id": n, "t": 2, "a": 2} for n in range(15)])
    file("in/2", [{"id": n, "t": 3, "b": 3} for n in range(10, 25)])

    twins.ingest("in", incremental=True)

    parts = [(2, 2, 1, 1.5), (3, 2, 3, 1.5), (3, 1, 3, 1.5), (3, None, 3, None)]
    assert rows(twins) == [(n, *parts[max(n // 5 - 1, 0)]) for n in range(25)]
    word = file("word", [{"id": 30, "t": 1, "c": "word"}])
    if suffix == "csv":
        assert "would become text" in twins.refusal(word, incremental=True, allow_breaking=True)
    else:
        assert twins.ingest(word, incremental=True)["changed"] == 0
        values = {row["id"]: row["c"] for row in twins.spark.read("t").records(0, 100)}
        assert (values[0], values[24], values[30]) == (1.5, None, "word")
