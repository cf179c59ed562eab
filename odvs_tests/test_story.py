import csv
import os
import subprocess
import sys
from pathlib import Path

from odvs_tests.test_docs import blocks


def rows_of(name):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_story_of_the_docs(minio, store):
    script = "".join(blocks("docs/guides/team.md", "sh")).replace(
        "s3://datasets", f"s3://{minio.new_bucket()}"
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert "2 conflicts" in done.stderr
    assert store.read("labels").to_arrow()["label"].to_pylist() == [
        "puma",
        "coyote",
        "jackal",
        "owl",
        "bat",
    ]
    assert [row["_odvs_author"] for row in rows_of("blame.csv")] == ["third"] * 3 + ["team"] * 2
    history = done.stdout[done.stdout.index("blame.csv") :]
    assert any("second" in line and "wolf" in line for line in history.splitlines())
    assert len(store.log("labels")) == 2
    assert rows_of("trained-on.csv") == rows_of("labels.csv")
