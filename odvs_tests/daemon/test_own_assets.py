"""The guide to the IO manager, followed with `dagster dev` and its daemon."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import odvs
from odvs_tests.conftest import ROOT
from odvs_tests.daemon.running import Up
from odvs_tests.daemon.test_ui import browser as browser
from odvs_tests.daemon.test_ui import drawn_from_left_to_right
from odvs_tests.daemon.test_ui import page as page
from odvs_tests.test_docs import blocks
from odvs_tests.test_guides import TUTORIAL, Reader

GUIDE = "docs/guides/own-assets.md"
DAYS = [f"2024-03-0{day}" for day in range(1, 6)]
BACKFILL = """mutation ($assets: [AssetKeyInput!], $days: [String!], $tags: [ExecutionTag!]) {
    launchPartitionBackfill(
        backfillParams: {assetSelection: $assets, partitionNames: $days, tags: $tags}
    ) { ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } }
}"""


class Dev(Up):
    """The guide's own command in place of `odvs up`."""

    def __init__(self, output, typed):
        self._typed = typed.split()[1:]
        super().__init__(output)

    def command(self):
        return [Path(sys.executable).with_name("dagster"), *self._typed, "--port", str(self.port)]

    def backfill(self, assets, **tags):
        launched = self.ask(
            BACKFILL,
            assets=[{"path": [name]} for name in assets],
            days=DAYS,
            tags=[{"key": key, "value": value} for key, value in tags.items()],
        )

        def status():
            return self.instance.get_backfill(launched["backfillId"]).status.value

        self.wait_for("the backfill to end", lambda: status() != "REQUESTED")
        assert status() == "COMPLETED_SUCCESS", self.said


@pytest.fixture
def dev(tmp_path, monkeypatch):
    started = []

    def start(typed):
        monkeypatch.setenv("ODVS_HOME", str(odvs.open().settings.home))
        (home := Path(os.environ["ODVS_HOME"], "dagster")).mkdir(parents=True)
        shutil.copy(ROOT / "dagster.yaml", home)
        monkeypatch.setenv("DAGSTER_HOME", str(home))
        started.append(server := Dev(tmp_path / "dev.txt", typed))
        server.wait_to_say("Serving dagster-webserver")
        return server

    yield start
    for server in started:
        server.kill_everything()


def test_a_backfill_is_run_again_on_a_branch_and_merged(dev, cli, monkeypatch, page):
    reader = Reader(cli, monkeypatch)
    reader.do("sh", blocks(TUTORIAL, "sh")[0])
    text = (ROOT / GUIDE).read_text("utf-8")

    for language, block in re.findall(r"^```(sh|console)\n(.*?)^```", text, re.S | re.M):
        if block.startswith("dagster dev"):
            server = dev(block)
            server.backfill(["orders", "item_sales", "tax_due"])
        else:
            reader.do(language, block)
        if block.startswith("sed"):
            server.ask("mutation { reloadWorkspace { __typename } }")
            server.backfill(["item_sales", "tax_due"], **{"odvs/branch": "new-rate"})

    store = odvs.open()
    sales = store.read("item_sales").to_pandas()
    assert (sales.tax == (sales.amount * 0.12).round(2)).all()
    assert len(store.log("orders")) == len(DAYS) == len(store.read("tax_due").to_arrow())
    nodes = store.registry.lineage("tax_due").nodes
    read = {
        (n.details["table"], int(n.details["snapshot_id"])) for n in nodes if n.kind == "version"
    }
    assert read >= {(name, store.info(name).snapshot_id) for name in ("orders", "item_sales")}

    page.goto(server.address)
    page.get_by_role("link", name="Lineage").click()
    expect(page.locator("foreignObject")).to_have_count(3)
    expect(page.locator("path[marker-end]")).to_have_count(2)
    assert drawn_from_left_to_right(page) == [
        {("asset", name)} for name in ("orders", "item_sales", "tax_due")
    ]
    page.goto(f"{server.address}/assets/item_sales?view=partitions&partition={DAYS[1]}")
    shown = page.get_by_role("row").filter(has=page.get_by_text("snapshots_read", exact=True))
    expect(shown).to_contain_text(str(store.info("orders").snapshot_id))
    page.goto(f"{server.address}/assets/orders?view=checks")
    expect(page.get_by_text("Rules: ").first).to_be_visible()
