"""Runs the examples of docs/reference/ that need no server and that no other test runs."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest

from odvs.pins.lock_file import read_lock
from odvs_tests.conftest import ROOT
from odvs_tests.test_docs import blocks

REFERENCE = "docs/reference"
LANGUAGES = ("sh", "python", "yaml")

# A block is named by its page, its language and its place among the page's blocks of that language.
RUN_HERE = {
    "applications": "python0",
    "blame": "sh0",
    "branches": "sh0",
    "cards": "sh0 sh1",
    "changes": "sh0 python0",
    "contracts": "yaml0 yaml1",
    "dagster": "yaml0",
    "declarations": "yaml0 yaml1 yaml2 yaml3 yaml4 yaml5",
    "ingest": "sh0 sh1",
    "io-manager": "python0",
    "lineage": "sh0 yaml0",
    "patches": "sh0",
    "pins": "sh0",
    "schemas": "sh0 sh1 sh2 sh3",
    "working-copies": "sh0",
}
RUN_ELSEWHERE = {
    "applications": "yaml0",  # pipelines/test_commands.py
    "declarations": "python0 yaml6",  # test_docs.py, assets/test_component.py
    "pins": "python0",  # pins/test_pins.py
    "pipelines": "sh0 sh1 python0 yaml0",  # pipelines/test_commands.py
    "python": "python0",  # test_docs.py
    "registry": "sh0 sh1 sh2 sh3 sh4 python0",  # registry/test_export_and_rebuild.py
    "remotes": "sh0",  # remotes/test_commands.py
    "rest": "sh0 sh1 python0",  # server/test_pages.py, with its own server in place of `odvs serve`
    "sql": "sh0 sh1 python0 python1",  # test_docs.py
    "storage": "python0",  # test_docs.py
    "tables": "sh0 python0",  # test_docs.py
}
LEFT_OUT = {
    "applications sh0": "installs a package",
    "cards sh2": "uploads to the Hub",
    "catalogs yaml0": "needs AWS Glue",
    "dagster sh0": "starts the daemon and the servers",
    "dagster sh1": "runs Dagster's own command in new processes",
    "explorer sh0": "starts a server",
    "lineage sh1": "needs a lineage server",
    "spark sh0": "needs Spark and S3",
    "spark python0": "needs Spark",
    "up sh0": "starts the daemon and the servers",
}


def block(page, language, place=0):
    return blocks(f"{REFERENCE}/{page}.md", language)[place]


@pytest.fixture
def run(cli, tmp_path):
    """Give a function that runs a page's shell blocks, and returns what each `odvs` printed."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def run(page):
        printed = []
        places = re.findall(r"sh(\d)", RUN_HERE[page])
        script = "".join(block(page, "sh", int(place)) for place in places)
        for line in script.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "odvs":
                outcome = cli(*arguments)
                assert outcome.status == 0, (line, outcome.err)
                printed.append(outcome.out)
            elif program == "python":
                exec(arguments[-1], {})
            else:
                subprocess.run(["sh", "-ec", line], check=True)
        return printed

    return run


@pytest.fixture
def cafe(store):
    """A store with both versions of the cafe's sales, which the pages take as given."""
    examples = ROOT / "examples"
    key = ["transaction_id"]
    store.ingest(examples / "cafe_sales.csv", "Cafe Sales", version="v1.0.0", key=key)
    store.ingest(examples / "cafe_sales_v2.csv", "Cafe Sales", version="v2.0.0")
    return store


def items(store):
    rows = store.read("cafe_sales").to_arrow().to_pydict()
    return dict(zip(rows["transaction_id"], rows["item"], strict=True))


def test_every_block_is_run_or_left_out_for_a_reason():
    found = [
        f"{page.stem} {language}{place}"
        for page in (ROOT / REFERENCE).glob("*.md")
        for language in LANGUAGES
        for place in range(len(blocks(page, language)))
    ]
    pages = [*RUN_HERE.items(), *RUN_ELSEWHERE.items()]
    tested = [f"{page} {name}" for page, names in pages for name in names.split()]

    assert sorted(found) == sorted([*tested, *LEFT_OUT])


def test_applications():
    exec(block("applications", "python"), names := {})

    result = names["FirstRows"](count=2).run({"rows": pa.table({"n": [1, 2, 3]})}, None)

    assert result.to_pydict() == {"n": [1, 2]}


def test_blame(run, cafe):
    _, one_row, _ = run("blame")

    assert "v2.0.0" in one_row
    assert len(Path("blame.csv").read_text("utf-8").splitlines()) == 1 + len(items(cafe))


def test_branches(run, cafe):
    run("branches")

    assert {"Sencha", "Green tea"} & set(items(cafe).values()) == {"Sencha"}


def test_cards(run, cafe, capsys, monkeypatch, tmp_path):
    from huggingface_hub import constants

    from datasets import config

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")

    *_, profile = run("cards")

    assert "license: cc-by-4.0" in Path("card.md").read_text("utf-8")
    assert f"num_rows: {len(items(cafe))}" in capsys.readouterr().out
    assert "total_spent" in profile


def test_changes(run, cafe):
    summary, _ = run("changes")
    exec(block("changes", "python"), names := {})

    assert "40 inserted, 5 deleted" in summary
    assert {key: row["item"] for key, row in names["copy"].items()} == items(cafe)


def test_contracts(cli, write):
    write("contract.yaml", block("contracts", "yaml"))

    def ingest(rows):
        write("orders.csv", "order_id,country\n" + "".join(f"{n},NO\n" for n in range(rows)))
        options = "--source orders.csv --dataset-name orders --schema-config contract.yaml"
        return cli("ingest", *options.split()).status

    assert [ingest(499), ingest(500)] == [3, 0]
    write("contract.yaml", block("contracts", "yaml", 1))
    assert [ingest(474), ingest(475)] == [3, 0]


def test_dagster():
    import dagster as dg
    import yaml

    from odvs_assets import build_definitions

    job = build_definitions([]).resolve_job_def("version_dataset")
    config = yaml.safe_load((ROOT / "examples/version_dataset.yaml").read_text("utf-8"))

    checked = dg.validate_run_config(job, config | yaml.safe_load(block("dagster", "yaml")))

    assert checked["resources"]["object_store"]["config"]["bucket"] == "warehouse"


def test_declarations(write):
    from odvs_assets import load_declarations

    *texts, _ = blocks(f"{REFERENCE}/declarations.md", "yaml")
    for place, text in enumerate(texts):
        write(f"datasets/{place}.yaml", text if "name:" in text else f"name: Listed\n{text}")

    names = [declaration.name for declaration in load_declarations("datasets")]

    assert names == ["Orders", "Listed", "Events", "Daily Totals", "Customers By Country", "Sales"]


def test_ingest(run, store):
    run("ingest")

    assert [entry.version for entry in store.log("sales")] == ["v1"]
    assert store.read("customers").to_arrow().to_pylist() == [{"id": 1, "city": "Bergen"}]


def test_io_manager(store):
    exec(block("io-manager", "python"), {})

    assert store.read("menu").to_arrow().to_pydict() == {"item": ["Cake", "Tea"]}


def test_lineage(run, cafe, write):
    (tree,) = run("lineage")
    write("openlineage.yml", block("lineage", "yaml"))
    sent = cafe.send_lineage("cafe_sales")

    assert "cafe_sales.csv" in tree
    assert len(Path("events.jsonl").read_text("utf-8").splitlines()) == sent.events == 4


def test_patches(run, cafe):
    run("patches")

    fingerprints = {cafe.verify(f"cafe_sales@{name}").fingerprint for name in ("review", "v2.0.0")}
    assert len(fingerprints) == 1


def test_pins(run, cafe):
    run("pins")
    cafe.export("cafe_sales@v1.0.0", "first.csv")

    assert list(read_lock(Path("odvs.lock"))) == ["cafe_sales"]
    assert Path("pinned.csv").read_bytes() == Path("first.csv").read_bytes()


def test_schemas(run):
    printed = "".join(run("schemas"))

    shown = (ROOT / REFERENCE / "schemas.md").read_text("utf-8").split("```\n")
    assert next(text for text in shown if text.startswith("Schemas")) in printed
    assert "3,eu,9,late" in Path("major-1.csv").read_text("utf-8")
    assert "s3://lake/churn/d.parquet" in printed


def test_working_copies(run, cafe):
    run("working-copies")

    assert items(cafe)["T-10003"] == "Orangeade"
