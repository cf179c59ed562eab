"""A small history of dataset t, and the commands that the faults strike."""

import io
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import boto3
import psycopg  # noqa: F401
import sqlalchemy.dialects.postgresql.psycopg  # noqa: F401

from odvs.cli.main import main

ROWS = {
    "v1": "id,item\n1,tea\n2,jam\n3,oil\n4,rye\n",
    "v2": "id,item\n1,tea\n2,fig\n3,oil\n4,rye\n",
    "side": "id,item\n1,tea\n2,jam\n3,oil\n4,oat\n",
    "merged": "id,item\n1,tea\n2,fig\n3,oil\n4,oat\n",
}
READING = [
    "log t",
    "info t@v1",
    "export t@v1 --output -",
    "diff t@v1 t@v2",
    "verify t@v2",
    "blame t",
    "tag t",
    "table list",
    "table info t",
    "registry list",
    "registry info --dataset t",
    "registry profile --dataset t",
    "registry card --dataset t",
    "gc --dry-run",
    "sql 'SELECT * FROM t'",
]


@dataclass
class Said:
    status: int
    out: str
    err: str


def odvs(line):
    """Run a command line in this process. What would end in a traceback is raised."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    before, sys.argv = sys.argv, ["odvs", *shlex.split(line)]
    try:
        with redirect_stdout(out), redirect_stderr(err):
            main()
    except SystemExit as stop:
        return Said(stop.code or 0, *(text.buffer.getvalue().decode() for text in (out, err)))
    finally:
        sys.argv = before


def succeed(*lines):
    for line in lines:
        said = odvs(line)
        assert said.status == 0, (line, said.err)


def write_sources():
    for name, text in ROWS.items():
        Path(f"{name}.csv").write_text(text)


def ingest(name, naming="--version-tag"):
    return f"ingest --source {name}.csv --dataset-name t --key id --skip-benchmark {naming} {name}"


V1, V2, SIDE = ingest("v1"), ingest("v2"), ingest("side", "--branch")
UPDATE = "sql \"UPDATE t SET item = 'fig' WHERE id = 2\" --version-tag v2"
MERGE = "merge t@side --version-tag merged"


def contents(store):
    """The rows at each name of dataset t, in the form of ROWS. Each revision is verified first."""
    if (table := store._backend.catalog.find("t")) is None:
        return {}
    found = {}
    for name, number in (table.tags | table.branches).items():
        if number not in found:
            assert store.verify(f"t@{name}").unrecorded == []
            rows = store.read(f"t@{name}").to_arrow().to_pylist()
            found[number] = "id,item\n" + "".join(f"{row['id']},{row['item']}\n" for row in rows)
    return {name: found[number] for name, number in (table.tags | table.branches).items()}


def holding(main, *names):
    return {"main": ROWS[main]} | {name: ROWS[name] for name in names}


def rehearse():
    write_sources()
    succeed(
        V1,
        SIDE,
        f"{UPDATE} --dry-run",
        V2,
        *READING,
        MERGE,
        "compact t",
        "gc",
        "remote add origin remote",
        "push t",
    )
    # It sends nothing.
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    boto3.client("s3", "us-east-1", endpoint_url="http://127.0.0.1", **keys)
