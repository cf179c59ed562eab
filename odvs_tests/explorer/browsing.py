"""A real `odvs explore`, and Chromium as a visitor to it."""

import signal
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from odvs_tests.cli.test_process import ODVS
from odvs_tests.daemon.running import PATIENCE
from odvs_tests.services import free_port, wait_for


class Explorer:
    def __init__(self, page, port):
        self.page, self.port, self.address = page, port, f"http://127.0.0.1:{port}"
        self.main = page.get_by_test_id("stMain")
        self.answer = self.main.locator(".st-key-answer")

    def settle(self):
        """Until the page's script has ended, and nothing of an earlier run is left."""
        expect(self.page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        expect(self.page.locator("[data-stale=true]")).to_have_count(0)

    def shows(self, text):
        expect(self.main).to_contain_text(text)
        self.settle()

    def go(self, page):
        self.page.get_by_test_id("stTopNavLink").get_by_text(page, exact=True).click()
        if page != "Dataset":
            expect(self.main.get_by_role("heading", level=1)).to_have_text(page)
        self.settle()

    def tab(self, name):
        self.main.get_by_test_id("stButtonGroup").get_by_text(name, exact=True).click()

    def click(self, name):
        self.main.get_by_role("button", name=name).click()

    def follow(self, name):
        self.main.get_by_role("link", name=name, exact=True).first.click()

    def fill(self, label, text):
        box = self.main.get_by_role("textbox", name=label, exact=True)
        box.fill(text)
        box.blur()

    def choose(self, label, text):
        box = self.main.get_by_role("combobox", name=label, exact=True)
        box.click()
        box.fill(text)
        self.page.get_by_role("option").filter(has_text=text).first.click()

    def add(self, label, text):
        """For a box of several items. Escape closes its list, but would empty a box of one."""
        self.choose(label, text)
        self.page.keyboard.press("Escape")

    def upload(self, path):
        self.main.locator("input[type=file]").first.set_input_files(path)


@pytest.fixture
def explore(page, tmp_path):
    """Start the server. It must log no failure, and the page must try no other origin."""
    started, strays, log = [], [], tmp_path / "explorer.txt"
    # What the explorer's own policy blocks never gets as far as the router of `page`.
    page.on("console", lambda m: "Content Security Policy" in m.text and strays.append(m.text))
    page.on("websocket", lambda s: urlsplit(s.url).hostname == "127.0.0.1" or strays.append(s.url))
    page.on("dialog", lambda dialog: (strays.append(dialog.message), dialog.dismiss()))

    def stop(process):
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0
        assert "Traceback" not in log.read_text(), log.read_text()

    def explore(instead_of=None):
        if instead_of:
            stop(started.pop())
        explorer = instead_of or Explorer(page, free_port())
        with log.open("wb") as file:
            command = [ODVS, "explore", "--port", str(explorer.port)]
            started.append(process := subprocess.Popen(command, stdout=file, stderr=file))

        def listens():
            assert process.poll() is None, log.read_text()
            return explorer.address in log.read_text()

        wait_for("the explorer", listens, PATIENCE)
        return explorer

    yield explore
    for process in started:
        stop(process)
    assert strays == []
