"""docs/reference/rest.md, and /docs in Chromium, against uvicorn in this process."""

import re
import shlex
import socket
import subprocess
import threading
import zipfile
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import expect

from odvs_tests.conftest import ROOT
from odvs_tests.daemon.test_ui import browser as browser
from odvs_tests.daemon.test_ui import page as page
from odvs_tests.server.conftest import TOKEN
from odvs_tests.services import program
from odvs_tests.test_docs import blocks


@contextmanager
def served(api):
    server = uvicorn.Server(uvicorn.Config(api.app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def test_the_examples_of_the_manual_run(open_api, cli, tmp_path, monkeypatch):
    program("curl")
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (start, requests), [code] = (
        blocks("docs/reference/rest.md", kind) for kind in ("sh", "python")
    )
    ingest = shlex.split(start.splitlines()[0].removeprefix("uv run odvs "))
    assert cli(*ingest).status == 0
    api = open_api(allowed_sources=str(tmp_path / "examples"))

    with served(api) as address:
        requests, code = (t.replace("http://127.0.0.1:8000", address) for t in (requests, code))
        subprocess.run(["sh", "-ec", requests], check=True)
        exec(code, {})

    [entry] = api.app.state.store.registry.list(tag="raw").entries
    assert (entry.name, entry.revision, entry.schema_fields != ()) == ("Deliveries", 2, True)
    assert zipfile.is_zipfile("cafe-hub.zip")


def test_the_manual_names_every_route(open_api):
    named = set(re.findall(r"`(/[^`]*)`", (ROOT / "docs/reference/rest.md").read_text("utf-8")))
    parents = ("", "/api/v1", "/api/v1/datasets/{dataset}", "/api/v1/pipelines/{pipeline}")
    paths = open_api(api_token=TOKEN).app.openapi()["paths"]

    assert paths.keys() - {parent + route for parent in parents for route in named} == set()


def test_the_docs_page_works_offline(open_api, page):
    """`page` fails the test if a request would leave loopback."""
    api, errors = open_api(api_token=TOKEN), []
    api.app.state.store.registry.define("Latte", "Mostly milk")
    # What the page's own policy blocks shows only here.
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)

    with served(api) as address:
        page.goto(address)
        page.locator("button.authorize").click()
        page.locator(".modal-ux input").fill(TOKEN)
        page.locator(".modal-ux button.authorize").click()
        page.locator(".modal-ux button.btn-done").click()
        route = page.locator("#operations-Glossary-list_terms")
        for button in (".opblock-summary-control", ".try-out__btn", ".execute"):
            route.locator(button).click()
        expect(route.locator(".live-responses-table")).to_contain_text("Mostly milk")

    assert errors == []
