import csv
from pathlib import Path

import odvs
from odvs_tests.test_guides import Reader


def rows_of(name):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_story_of_the_docs(minio, cli, monkeypatch):
    reader = Reader(cli, monkeypatch)

    reader.follow("docs/guides/team.md", {"s3://datasets": f"s3://{minio.new_bucket()}"})

    store = odvs.open()
    assert "2 conflicts" in reader.printed["odvs merge labels@third"]
    labels = store.read("labels").to_arrow()["label"].to_pylist()
    assert labels == ["puma", "coyote", "jackal", "owl", "bat"]
    assert [row["_odvs_author"] for row in rows_of("blame.csv")] == ["third"] * 3 + ["team"] * 2
    history = reader.printed["odvs blame labels --key 2"]
    assert any("second" in line and "wolf" in line for line in history.splitlines())
    assert len(store.log("labels")) == 2
    assert rows_of("trained-on.csv") == rows_of("labels.csv")
