import gc
import io
import json
import multiprocessing.forkserver
import os
import signal
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

import odvs
from odvs.cli.main import main
from odvs.storage.metadata import expiry

pytest_plugins = ["odvs_tests.services", "odvs_tests.tiers", "pytester"]

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
# Spark's tests share a JVM. Daemons poll while they wait, so side by side they waste the cores.
LONG_GROUPS = {"spark": "spark", "daemon": "daemons", "deploy": "daemons"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    paths = [str(ROOT / "odvs_tests" / "site"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    # Nothing multiplies matrices, and OpenBLAS's idle threads spin in each process that starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A shell's background commands ignore Ctrl-C. A Dagster run would copy that to SIGTERM, and
    # each JVM that is started later would take a minute to stop.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def user_folder(tmp_path_factory):
    """In place of the user's own, which may have keys or name a lineage back end."""
    return tmp_path_factory.mktemp("user")


@pytest.fixture(autouse=True)
def isolated(tmp_path, user_folder, monkeypatch):
    """Each test gets its own home and working folder, and none of the user's settings."""
    for name in list(os.environ):
        if name.startswith(
            ("ODVS_", "DAGSTER_", "AWS_", "S3_", "PYICEBERG_", "OPENLINEAGE", "MARQUEZ", "SPARK_")
        ):
            monkeypatch.delenv(name)
    # Importing pandera sets it, as some test modules do when they are collected.
    monkeypatch.delenv("PYARROW_IGNORE_TIMEZONE", raising=False)
    monkeypatch.setenv("HOME", str(user_folder))
    monkeypatch.setenv("ODVS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.chdir(tmp_path)
    yield
    # It would hand this test's environment to the processes of a later one.
    multiprocessing.forkserver._forkserver._stop()


@pytest.fixture
def store():
    return odvs.open()


@pytest.fixture
def write(tmp_path):
    """Write text or bytes, exactly, to a file in the working folder."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return SHARED_DATA


@pytest.fixture
def faults(shared_data):
    return shared_data / "faults"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def days_later(monkeypatch):
    """Give a function that moves gc's clock on, so that gc would take any orphan."""
    later = expiry.now() + 3 * expiry.WAIT_SECONDS
    return lambda: monkeypatch.setattr(expiry, "now", lambda: later)


@pytest.fixture
def cli(monkeypatch):
    """Run `odvs` in this process. Any exception but an exit fails the test, as a traceback."""

    def run(*arguments):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(sys, "argv", ["odvs", *map(str, arguments)])
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            main()
        texts = (stream.buffer.getvalue().decode() for stream in (out, err))
        return Outcome(stop.value.code or 0, *texts)

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A group stays in one process. Long ones start first, so that none is left to run alone."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group(item.path)))
    with_properties = {_group(item.path) for item in items if is_hypothesis_test(item.obj)}

    def place(item):
        group = _group(item.path)
        return group not in LONG_GROUPS.values(), group not in with_properties, group

    items.sort(key=place)
    # Or garbage would be collected often, and each time among all that is imported.
    gc.freeze()
    gc.set_threshold(100_000)


@cache
def _group(file):
    path = file.relative_to(ROOT / "odvs_tests").with_suffix("")
    return LONG_GROUPS.get(path.parts[0], ".".join(path.parts))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report
