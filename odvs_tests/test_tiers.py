"""Which tests a command runs, tried on a small suite with the real plugin."""

import pytest

import odvs
from odvs.engines.spark.jars import find_java
from odvs_tests import tiers

FIXTURES = """
import pytest

@pytest.fixture
def minio_server(): ...

@pytest.fixture
def stack(minio_server): ...

@pytest.fixture
def backend(request): ...
"""
TESTS = """
import pytest
from hypothesis import given, strategies

def test_plain(): ...

def test_on_a_server(stack): ...

@pytest.mark.parametrize("backend", ["folder", "stack"], indirect=True)
def test_on(backend): ...

@given(strategies.booleans())
def test_property(value): ...
"""
QUICK = {"test_plain", "test_on[folder]"}
OTHERS = {"test_on_a_server", "test_on[stack]", "test_property", "test_by_its_folder"}


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setattr(tiers, "TESTS", pytester.path)
    pytester.makeconftest(FIXTURES)
    pytester.makepyfile(test_some=TESTS, **{"spark/test_more": "def test_by_its_folder(): ..."})
    return lambda *arguments: pytester.inline_run(*arguments, plugins=[tiers])


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ([], QUICK),
        (["-m", "not quick"], OTHERS),
        (["."], QUICK | OTHERS),
        (["spark"], {"test_by_its_folder"}),
        (["-k", "property"], {"test_property"}),
        (["-m", "servers"], {"test_on_a_server", "test_on[stack]"}),
    ],
)
def test_a_command_runs_its_tiers(run, arguments, names):
    session = run("--collect-only", *arguments).getcall("pytest_collection_finish").session

    assert {item.name for item in session.items} == names


def test_a_quick_test_that_asks_for_a_server_as_it_runs_fails(run, pytester):
    pytester.makepyfile(test_late="def test_late(request): request.getfixturevalue('stack')")

    [failure] = run().getfailures()

    assert "This test runs MinIO" in failure.longreprtext


def test_a_quick_test_finds_no_java():
    with pytest.raises(odvs.StorageError, match="Spark needs Java"):
        find_java()


def test_every_path_of_a_tier_exists():
    paths = [tiers.TESTS / path for tier in tiers.TIERS for path in tier.paths]
    assert [path for path in paths if not path.exists()] == []
