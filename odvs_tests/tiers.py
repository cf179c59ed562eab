"""Puts each test into one tier by its cost, and decides which tiers a command runs.

A tier is a pytest marker. It follows from where a test is and which fixtures it asks for.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import is_hypothesis_test

TESTS = Path(__file__).parent


@dataclass(frozen=True)
class Tier:
    name: str
    description: str
    # Folders and files, from odvs_tests/.
    paths: tuple[str, ...] = ()
    fixtures: tuple[str, ...] = ()

    def holds(self, path, fixtures):
        return _is_within(path, self.paths) or not set(self.fixtures).isdisjoint(fixtures)


@cache
def _is_within(path, places):
    return any(path.is_relative_to(TESTS / own) for own in places)


SYSTEM = Tier(
    "system",
    "runs Dagster's daemon, the deployment's programs or Chromium",
    paths=("daemon", "deploy"),
    fixtures=("dagster_daemon", "browser"),
)
SPARK = Tier("spark", "runs Spark", paths=("spark",), fixtures=("spark",))
SERVERS = Tier(
    "servers", "runs MinIO, PostgreSQL or the REST catalog", fixtures=("minio_server", "postgres")
)
SLOW = Tier(
    "slow",
    "needs no server, but takes long",
    paths=(
        *("assets", "catalog", "explorer", "faults", "lineage", "pipelines", "remotes", "up"),
        "resources/test_io_manager.py",
        *("cli/test_process.py", "server/test_fuzzing.py", "sources/locations"),
        *("storage/catalog", "storage/read/test_pruning.py"),
        *(f"storage/maintenance/test_{name}.py" for name in ("gc", "gc_races")),
        *(f"storage/metadata/test_{name}.py" for name in ("alterations", "sidecars")),
        *(f"storage/test_{name}.py" for name in ("clickhouse", "cost", "races")),
        *("storage/test_team_remotes.py", "storage/test_team_tables.py"),
        *("ingest/test_small_increment.py", "versions/merge/test_stale.py"),
        "versions/changes/test_model.py",
        "sql/test_statements_model.py",
        *("server/test_routes.py", "test_guides.py", "test_reference.py"),
        *("test_histories.py", "test_model.py", "test_workflow_model.py"),
        *("test_host_process.py", "test_private_names.py"),
    ),
)
QUICK = Tier("quick", "needs no server, JVM or browser, and is what plain `pytest` runs")
# A test is in the first that holds it, or else it is quick.
TIERS = (SYSTEM, SPARK, SERVERS, SLOW, QUICK)
WITHOUT_SERVERS = (SLOW, QUICK)
# With any parameter but "folder", these fixtures ask for a server as the test starts.
PLACES = ("backend", "remote")
TIER = pytest.StashKey[Tier]()


def tier_of(path, fixtures=()):
    return next((tier for tier in TIERS if tier.holds(path, fixtures)), QUICK)


def pytest_configure(config):
    for tier in TIERS:
        config.addinivalue_line("markers", f"{tier.name}: {tier.description}")
    named = config.args_source == pytest.Config.ArgsSource.ARGS
    if not (named or any(config.getoption(name, None) for name in ("markexpr", "keyword", "lf"))):
        config.option.markexpr = QUICK.name


def pytest_report_header(config):
    if config.option.markexpr == QUICK.name:
        return "tier: quick (`pytest odvs_tests` runs every tier)"
    return None


def pytest_ignore_collect(collection_path, config):
    """Spare the quick tier the imports of the others, which take seconds in each process."""
    if config.option.markexpr == QUICK.name and tier_of(collection_path) != QUICK:
        return True
    return None


def pytest_itemcollected(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    on_a_server = any(parameters.get(name, "folder") != "folder" for name in PLACES)
    fixtures = [*item.fixturenames, *(SERVERS.fixtures if on_a_server else ())]
    tier = tier_of(item.path, fixtures)
    if tier == QUICK and is_hypothesis_test(item.obj):
        tier = SLOW
    item.stash[TIER] = tier
    item.add_marker(tier.name)


@pytest.fixture(autouse=True)
def _stays_in_its_tier(request):
    """Fail a test that wants a server or Java only as it runs, which collection cannot see."""
    if request.node.stash[TIER] not in WITHOUT_SERVERS:
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_HOME", "withheld from tests without the fixture `spark`")
        yield
    needed = tier_of(request.path, request.fixturenames)
    if needed not in WITHOUT_SERVERS:
        pytest.fail(f"This test {needed.description}. Make that fixture an argument.")
