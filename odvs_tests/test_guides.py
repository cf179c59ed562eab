"""Follows the tutorial and the guides as a reader would, and compares the output that they show.

A block's language says what is done with it:

- `sh`: each command must succeed.
- `console`: each `$` command must print what follows it, where a line of `...` is any lines.
- `pycon`: the same, for Python's prompt.
- `python`: it is executed.
- `yaml`, `ini`: it is saved as the file that its first line names.
"""

import argparse
import doctest
import json
import re
import shlex
import subprocess
from pathlib import Path

import dagster as dg
import pytest
from huggingface_hub import constants

from odvs_assets.definitions import defs
from odvs_tests.assets.conftest import Ticker
from odvs_tests.conftest import ROOT, Outcome
from odvs_tests.services import ACCESS_KEY, SECRET_KEY
from odvs_tests.test_docs import blocks

TUTORIAL = "docs/tutorial.md"
# These need nothing but the `reader`.
PLAIN_GUIDES = [
    "changes",
    "correct-on-a-branch",
    "derive-with-sql",
    "messy-files",
    "reproduce-a-run",
    "share",
]
# Each has a test of its own. That of `team` is in test_story.py, that of `own-assets` in daemon/.
OTHER_GUIDES = ["daily-feed", "own-assets", "publish-to-the-hub", "s3-and-postgresql", "team"]
# Its commands need Docker, AWS or OpenShift. odvs_tests/deploy tests the files that they use.
GUIDES_NOT_RUN = ["deploy"]
COMMANDS_NOT_RUN = {
    "odvs up": "It starts servers. The test runs the sensors in its own process instead.",
    "odvs publish cafe_sales@v2.0.0 --to hf_hub://OWNER/cafe-sales": "It needs the Hub.",
}
# What differs between two runs, or only in layout, and what stands for it.
WILDCARDS = {
    r"\b\d{12,19}\b": "SNAPSHOT",
    r"\bc[0-9a-f]{16}\b": "CONFLICT",
    r"-[0-9a-f]{8}/metadata/\S+": "/METADATA",
    r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\dZ| \d\d:\d\d(?!:))": "TIME",
    r"\b[\d.]+ [kM]?B\b": "SIZE",
    # The codecs are ranked by their times.
    r"Best codec .*": "Best codec",
    r"─+": "─",
    r"[ \ufeff\r]+": " ",
}


def masked_lines(text):
    for pattern, wildcard in WILDCARDS.items():
        text = re.sub(pattern, wildcard, text)
    return [line.strip() for line in text.splitlines() if line.strip()]


def matches(shown, printed):
    """Whether the output that a page shows is what was printed."""
    pattern = "".join(
        r"(.*\n)*" if line == "..." else re.escape(f"{line}\n") for line in masked_lines(shown)
    )
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in masked_lines(printed))))


class Reader:
    """Types a page's commands into one terminal. `odvs` and `dagster` run in this process."""

    def __init__(self, cli, monkeypatch):
        """Start as at the root of a clone, with no settings."""
        Path("examples").symlink_to(ROOT / "examples")
        monkeypatch.delenv("ODVS_HOME")
        for name in ("HOME", "TMPDIR"):
            monkeypatch.setenv(name, str(Path.cwd()))
        monkeypatch.setenv("LOGNAME", "you")
        self.cli, self.monkeypatch = cli, monkeypatch
        self.status = 0
        # The names that the page's Python has defined, and what each command printed.
        self.names, self.printed = {}, {}
        self.ticker = None

    def follow(self, page, filled_in=None):
        """Set up as the tutorial says, and do the page. `filled_in` replaces its placeholders."""
        text = (ROOT / page).read_text("utf-8")
        for placeholder, value in (filled_in or {}).items():
            assert placeholder in text
            text = text.replace(placeholder, value)
        if page != TUTORIAL:
            self.do("sh", blocks(TUTORIAL, "sh")[0])
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
            self.do(language, block)

    def do(self, language, block):
        block = block.replace("\\\n", "")
        if language == "sh":
            for command in block.splitlines():
                outcome = self.run(command)
                assert outcome.status == 0, f"{command}\n{outcome.err}"
        elif language == "console":
            for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
                self.compare(*example.split("\n", 1))
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, self.names, "the page", None, 0)
            report = []
            doctest.DocTestRunner(verbose=False).run(test, out=report.append, clear_globs=False)
            assert not report, "".join(report)
            self.names = test.globs
        elif language == "python":
            exec(block, self.names)
        else:
            assert language in ("yaml", "ini"), f"No test runs a block of {language!r}."
            Path(re.match(r"# (\S+)\n", block)[1]).write_text(block, "utf-8")

    def compare(self, command, shown):
        outcome = self.run(command)
        out, err = (t.replace(str(Path.cwd()), "/tmp/scratch") for t in (outcome.out, outcome.err))
        # Warnings come before a result, and remarks on it after.
        assert matches(shown, err + out) or matches(shown, out + err), f"$ {command}\n{out}{err}"
        assert bool(outcome.status) == shown.startswith("Error:"), command

    def run(self, command):
        program, *arguments = shlex.split(command)
        if command == "odvs up":
            self.ticker = Ticker(dg.DagsterInstance.ephemeral())
        if command in COMMANDS_NOT_RUN:
            return Outcome(0, "", "")
        if program == "odvs":
            self.wait_for_sensors()
            outcome = self.cli(*arguments)
        elif program == "dagster":
            outcome = self.execute_job(arguments)
        else:
            outcome = self.shell(command)
        self.status, self.printed[command] = outcome.status, outcome.err + outcome.out
        return outcome

    def shell(self, command):
        """Run it in bash, and take over the folder and the home that it leaves."""
        script = f'(exit {self.status}); {command} && printf "\\0%s" "$PWD" "$ODVS_HOME"'
        done = subprocess.run(["bash", "-c", script], capture_output=True, encoding="utf-8")
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        out, folder, home = done.stdout.split("\0")
        self.monkeypatch.chdir(folder)
        self.monkeypatch.setenv("ODVS_HOME", home)
        if not home:
            self.monkeypatch.delenv("ODVS_HOME")
        return Outcome(0, out, done.stderr)

    def wait_for_sensors(self):
        """After `odvs up`, do what its daemon would have done by the next command."""
        if self.ticker:
            for sensor in defs().sensors:
                if sensor.name.endswith("_arrivals"):
                    self.ticker(sensor.name)

    def execute_job(self, arguments):
        parser = argparse.ArgumentParser()
        parser.add_argument("-m", choices=["odvs_assets.definitions"], required=True)
        parser.add_argument("-j")
        parser.add_argument("--tags", type=json.loads)
        assert arguments[:2] == ["job", "execute"]
        options = parser.parse_args(arguments[2:])
        defs().resolve_job_def(options.j).execute_in_process(tags=options.tags)
        return Outcome(0, "", "")


@pytest.fixture
def reader(cli, monkeypatch):
    return Reader(cli, monkeypatch)


def test_the_tutorial(reader, tmp_path):
    reader.follow(TUTORIAL)

    assert Path("store/catalog.db").exists()
    assert not (tmp_path / ".odvs").exists()


@pytest.mark.parametrize("guide", PLAIN_GUIDES)
def test_a_guide(reader, guide):
    reader.follow(f"docs/guides/{guide}.md")


def test_the_daily_feed(reader):
    # Or the sensor would wait five seconds for each file.
    reader.follow("docs/guides/daily-feed.md", {"\nkey:": "\nsettle_seconds: 0\nkey:"})

    [failed] = [run for run in reader.ticker.runs if not run.success]
    checks = [(check.check_name, check.passed) for check in failed.get_asset_check_evaluations()]
    assert checks == [("contract", False)]
    job = reader.names["defs"].resolve_implicit_job_def_def_for_assets([dg.AssetKey("order_count")])
    run = job.execute_in_process(asset_selection=[dg.AssetKey("order_count")])
    orders = {line for day in Path("inbox").iterdir() for line in day.read_bytes().splitlines()[1:]}
    assert run.output_for_node("order_count") == len(orders)


def test_publishing(reader, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets-cache")

    reader.follow("docs/guides/publish-to-the-hub.md")


def test_the_move_to_s3_and_postgresql(reader, minio_server, postgres):
    servers = {
        "datasets/warehouse": f"{minio_server.new_bucket()}/warehouse",
        "http://localhost:9000": minio_server.endpoint,
        "=KEY": f"={ACCESS_KEY}",
        "=SECRET": f"={SECRET_KEY}",
        "postgresql://USER:PASSWORD@localhost/odvs": postgres.new_database(),
    }

    reader.follow("docs/guides/s3-and-postgresql.md", servers)

    # Without the settings, the old store is back.
    Path(".env").write_text("ODVS_HOME=store")
    assert "file://" in reader.run("odvs info cafe_sales").out.partition("Metadata")[2]


def test_every_guide_and_command_is_run_or_listed():
    pages = list(ROOT.glob("docs/guides/*.md"))
    lines = {line for page in pages for line in page.read_text("utf-8").splitlines()}

    assert {page.stem for page in pages} == {*PLAIN_GUIDES, *OTHER_GUIDES, *GUIDES_NOT_RUN}
    assert COMMANDS_NOT_RUN.keys() <= lines


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("Rows 1,000\nWritten 9 B\nSnapshot 3523912601815844471", True),
        ("Rows 1,000\n...", True),
        ("...\nWritten 9 B\n...", True),
        ("Rows 1,001\n...", False),
        ("Rows 1,000", False),
        ("...\nWritten 9 B\nRows 1,000\n...", False),
        ("", False),
    ],
)
def test_only_the_wildcards_may_differ(shown, expected):
    printed = "Rows      1,000\nWritten   5.5 kB\nSnapshot  7388275509948695016\n"

    assert matches(shown, printed) == expected
