"""A new user's walk through the explorer, beside a plain `dagster dev` that runs the pipelines."""

import re
import shlex
import shutil
import sys

import dagster as dg
import httpx
import pytest
from playwright.sync_api import expect

from odvs.up.reloader import DagsterApi
from odvs_tests.conftest import ROOT
from odvs_tests.daemon.running import Up
from odvs_tests.daemon.test_ui import browser as browser
from odvs_tests.daemon.test_ui import page as page
from odvs_tests.explorer.browsing import explore as explore
from odvs_tests.pipelines.conftest import pipeline, rows

TOTALS = "SELECT item, count(*) AS total FROM cafe_sales JOIN menu USING (item) GROUP BY item"


class Dev(Up):
    def command(self):
        place = ["--host", "127.0.0.1", "--port", str(self.port)]
        return [sys.executable, "-m", "dagster", "dev", "-m", "odvs_assets.definitions", *place]


@pytest.fixture
def dev(start, store, write, tmp_path, monkeypatch):
    write("datasets/bad.yaml", "name: Bad\nsource: in/\nkee: id\n")
    (home := store.settings.home / "dagster").mkdir(parents=True)
    shutil.copy(ROOT / "dagster.yaml", home)
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    dev = Dev(tmp_path / "dev.txt")
    monkeypatch.setenv("ODVS_DAGSTER_URL", dev.address)
    try:
        yield dev
    finally:
        dev.kill_everything()
        print(dev.said[-20_000:])


def commit_upload(explorer, path, dataset, version, key=None):
    explorer.upload(path)
    explorer.shows("The same at the command line")
    explorer.fill("Dataset", dataset)
    explorer.fill("Version name", version)
    explorer.shows(f"--dataset-name {shlex.quote(dataset)} --version-tag {version}")
    if key:
        explorer.add("Key", key)
        explorer.shows(f"--key {key}")
    explorer.click("Commit")
    explorer.shows(f"Committed {dataset}@{version}")


def upload_two_versions_and_read_the_diff(explorer):
    explorer.page.goto(explorer.address)
    explorer.shows("This store has no datasets yet")
    explorer.follow("Upload your first file")
    commit_upload(explorer, ROOT / "examples/cafe_sales.csv", "Cafe Sales", "v1", "transaction_id")
    commit_upload(explorer, ROOT / "examples/cafe_sales_v2.csv", "Cafe Sales", "v2")
    explorer.follow("Read the diff")
    expect(explorer.main.locator("td.changed")).to_have_count(12)
    expect(explorer.main.get_by_role("row").nth(1)).to_contain_text("T-10066")
    expect(explorer.main.locator("td.changed").first).to_have_text("null → 7.2")
    explorer.tab("Added rows")
    explorer.shows("1 to 25 of 40 added rows")
    explorer.main.get_by_test_id("stNumberInputStepUp").click()
    explorer.shows("26 to 40 of 40 added rows")
    assert "old=v1" in explorer.page.url and "new=v2" in explorer.page.url
    explorer.page.reload()
    explorer.shows("26 to 40 of 40 added rows")


def describe_it_and_find_it_by_column(explorer):
    explorer.tab("Overview")
    explorer.click("Edit")
    explorer.fill("Description", "One row for each sale")
    explorer.click("Save")
    explorer.shows("Saved.")
    explorer.go("Catalog")
    explorer.fill("Has column", "no_such_column")
    explorer.shows("No dataset matches")
    explorer.fill("Has column", "loyalty_tier")
    expect(explorer.main.get_by_role("article")).to_contain_text("One row for each sale")


def build_a_pipeline_that_waits(explorer):
    explorer.go("Pipelines")
    explorer.tab("Build")
    explorer.fill("Pipeline name", "Totals")
    explorer.fill("SQL", TOTALS)
    explorer.add("Requires", "menu")
    # The draft outlasts a look at another page.
    explorer.tab("Applications")
    explorer.shows("Runs one SELECT")
    explorer.go("Catalog")
    explorer.go("Pipelines")
    explorer.tab("Build")
    expect(explorer.main.get_by_role("textbox", name="SQL", exact=True)).to_have_value(TOTALS)
    explorer.click("Save")
    explorer.shows("Would wait formenu")
    explorer.click("Run now")
    explorer.shows("Waits formenu")


def websocket_status(explorer, **headers):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    headers |= upgrade | {"sec-websocket-key": "A" * 22 + "=="}
    url = f"{explorer.address}/_stcore/stream"
    with httpx.stream("GET", url, headers=headers, trust_env=False) as response:
        return response.status_code


def test_a_new_user_goes_from_a_file_to_a_pipeline_that_dagster_runs(explore, dev, store, write):
    explorer, pipelines = explore(), store.pipelines
    upload_two_versions_and_read_the_diff(explorer)
    describe_it_and_find_it_by_column(explorer)
    build_a_pipeline_that_waits(explorer)
    yearly = {"cron": "@yearly", "start": "2020-01-01"}
    pipelines.create(pipeline("Best", "SELECT max(total) AS most FROM totals", schedule=yearly))

    dev.wait_to_say(f"Serving dagster-webserver on {dev.address}")
    dev.wait_to_say("totals waits for menu.")
    dev.wait_for("the assets", lambda: {"menu", "totals", "best"} <= dev.assets())
    assert "bad.yaml: kee: unknown field" in DagsterApi(dev.address).problems()
    assert (store.datasets(), dev.instance.get_runs()) == (["cafe_sales"], [])

    explorer.go("Run pipeline")
    commit_upload(explorer, write("menu.csv", "Item\nBagel\nEspresso\n"), "Menu", "v1")
    explorer.go("Pipelines")

    def ended():
        runs = [record.dagster_run for record in dev.instance.get_run_records()]
        return any(run.is_failure for run in runs) or [r.is_success for r in runs] == [True, True]

    dev.wait_for("both runs", ended)
    assert [(s.runs[0].state, s.runs[0].trigger) for s in pipelines.statuses()] == [
        ("succeeded", "schedule"),
        ("succeeded", "request"),
    ]
    items = store.read("cafe_sales").to_arrow()["item"].to_pylist()
    assert rows(store, "best") == [(max(items.count("Bagel"), items.count("Espresso")),)]
    [record] = dev.instance.fetch_materializations(dg.AssetKey("best"), 10).records
    lineage = record.asset_materialization.metadata["dagster/column_lineage"].value
    assert lineage.deps_by_column["most"] == [dg.TableColumnDep(dg.AssetKey("totals"), "total")]

    # The page has kept itself up to date.
    explorer.main.get_by_role("link", name=re.compile("^totals$", re.I)).click()
    explorer.tab("Lineage")
    graph = explorer.main.get_by_test_id("stGraphVizChart")
    for name in ("cafe_sales_v2.csv", "cafe_sales@v2", "menu@v1", "totals@", "best@"):
        expect(graph).to_contain_text(name)
    expect(explorer.main.get_by_role("link", name="Open in Dagster")).to_have_attribute(
        "href", f"{dev.address}/assets/totals?view=lineage"
    )

    assert websocket_status(explorer, origin=explorer.address) == 101
    assert websocket_status(explorer, origin="http://localhost:1") == 403
    assert websocket_status(explorer, origin="http://example.com", host="example.com") == 403
