"""What the base install and each extra must declare, and what happens when an extra is missing.

.ci/as_users_do tries real installs.
"""

import ast
import json
import shlex
import sys
import tomllib
from functools import cache
from importlib import import_module, metadata

import grimp
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import odvs
from odvs import exploring, extras
from odvs_tests.conftest import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# The modules and packages that are imported only once their extra is known to be there.
BEHIND_AN_EXTRA = {
    "odvs_resources.spark": "dagster-pyspark",
    "odvs_resources": "dagster",
    "odvs_assets": "dagster",
    "odvs.server": "web",
    "odvs.explorer": "web",
    "odvs.io.postgres": "postgres",
    "odvs.sources.locations.postgres": "postgres",
    "odvs.sources.locations.hub": "hub",
    "odvs.catalog.hub.upload": "hub",
    "odvs.catalog.hub.upload_process": "hub",
}
# A function may import these undeclared, for a user who has handed it one of their objects.
USERS_OWN = {"polars", "datasets"}
# These are run as programs, or loaded by name.
NEVER_IMPORTED = {"dagster-webserver", "dagster-postgres", "tzdata"}
FEATURES = [value for value in vars(extras).values() if isinstance(value, extras.Feature)]
DATABASE = "postgresql://someone:hunter2@127.0.0.1:1/shop"


@cache
def declared(extra=None):
    """The distributions that an install with this extra, or with none, asks for by name."""
    found = set(declared()) if extra else set()
    texts = PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]
    for wanted in map(Requirement, texts):
        if wanted.name == "odvs":
            found.update(*map(declared, wanted.extras))
        else:
            found.add(canonicalize_name(wanted.name))
    return found


@pytest.fixture(scope="module")
def providers():
    """For each importable name, the distributions that provide it."""
    found = metadata.packages_distributions()
    return {module: set(map(canonicalize_name, names)) for module, names in found.items()}


def graph_of(**options):
    packages = ("odvs", "odvs_assets", "odvs_resources")
    return grimp.build_graph(*packages, include_external_packages=True, cache_dir=None, **options)


def is_third_party(module):
    return not module.startswith("odvs") and module not in sys.stdlib_module_names


def extra_of(module):
    return next((e for p, e in BEHIND_AN_EXTRA.items() if f"{module}.".startswith(f"{p}.")), None)


def is_in_a_function(module, line):
    path = ROOT / module.replace(".", "/")
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
    kinds = ast.FunctionDef, ast.AsyncFunctionDef
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds))
    return any(node.lineno <= line <= node.end_lineno for node in functions)


def test_all_that_is_imported_is_declared_and_all_that_is_declared_is_used(providers):
    imported = set(filter(is_third_party, graph_of().modules)) - USERS_OWN

    assert [m for m in imported if declared("all").isdisjoint(providers.get(m, ()))] == []
    assert declared("all").difference(*map(providers.get, imported)) == NEVER_IMPORTED


def test_no_module_imports_at_its_top_what_its_install_may_lack(providers):
    graph = graph_of(exclude_type_checking_imports=True)

    def is_there(imported, extra):
        if is_third_party(imported):
            return not declared(extra).isdisjoint(providers.get(imported, ()))
        return declared(extra_of(imported)) <= declared(extra)

    optional = [
        (module, imported, place["line_number"])
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
        if not is_there(imported, extra_of(module))
        for place in graph.get_import_details(importer=module, imported=imported)
    ]

    assert ("odvs.engines.spark.session", "pyspark") in [found[:2] for found in optional]
    assert [found for found in optional if not is_in_a_function(found[0], found[2])] == []


@pytest.mark.parametrize("feature", FEATURES, ids=lambda feature: feature.title)
def test_a_features_extra_brings_its_modules(feature, providers):
    assert all(providers[module] & declared(feature.extra) for module in feature.modules)


def test_all_has_every_extra_and_only_dagsters_own_extras_bring_dagster():
    names = PROJECT["optional-dependencies"]

    assert all(declared(name) <= declared("all") for name in names)
    with_dagster = {name for name in names if any("dagster" in d for d in declared(name))}
    assert with_dagster == {"dagster", "dagster-pyspark", "all"}


@pytest.fixture
def base(monkeypatch):
    """Hide the extras' packages, and forget the modules of ODVS that were imported with them."""
    hidden = {module for feature in FEATURES for module in feature.modules}
    for name in list(sys.modules):
        if extra_of(name) or name.partition(".")[0] in hidden:
            monkeypatch.delitem(sys.modules, name)
    for name in hidden:
        monkeypatch.setitem(sys.modules, name, None)


@pytest.fixture
def sales(store, write):
    store.ingest(write("sales.csv", "id,n\n1,2\n"), "sales", version="v1", key=["id"])
    return store


def contents(store, folder):
    """The registry's entries and all other files. The registry also counts the failed commits."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "registry.db")
    return store._backend.registry.entries(), {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("ingest --source sales.csv --dataset-name new --engine spark", "spark"),
        ("sql 'DELETE FROM sales' --engine spark", "spark"),
        ("diff sales sales --engine spark", "spark"),
        ("spark jars jars", "spark"),
        (f"ingest --source {DATABASE}.public.t --dataset-name new", "postgres"),
        (f"registry register --dataset new --source-uri {DATABASE}.public.t", "postgres"),
        ("ingest --source hf://datasets/owner/name --dataset-name new", "hub"),
        ("publish sales --output built --to hf_hub://owner/name", "hub"),
        ("serve", "web"),
        ("explore", "web"),
        ("up", "dagster,web"),
        ("up --no-api --no-explorer", "dagster"),
    ],
)
def test_a_command_names_its_missing_extra_in_one_line_and_changes_nothing(
    sales, base, cli, tmp_path, command, wanted
):
    before = contents(sales, tmp_path)

    outcome = cli(*shlex.split(command))

    assert (outcome.status, outcome.out) == (1, "")
    (line,) = outcome.err.splitlines()
    assert line.startswith("Error: ODVS was installed without support for ")
    assert f"[{wanted}]" in line
    assert "hunter2" not in line
    assert contents(sales, tmp_path) == before


@pytest.mark.parametrize("setting", ["catalog_uri", "registry_uri"])
def test_a_store_on_postgresql_is_refused_as_it_is_opened(base, setting):
    with pytest.raises(odvs.MissingExtraError, match=r"PostgreSQL.*\[postgres\]"):
        odvs.open(**{setting: DATABASE})


def test_spark_is_refused_in_python_and_is_not_asked_by_the_diagnostics(sales, base):
    for call in (sales.spark, sales.read("sales").to_spark):
        with pytest.raises(odvs.MissingExtraError, match=r"Spark.*\[spark\]"):
            call()

    spark = exploring.check_services(sales)[-1]
    assert (spark.state, "[spark]" in spark.detail) == ("not asked", True)


def test_a_pipeline_on_spark_is_saved_and_its_run_publishes_nothing(sales, base, cli, write):
    query = {"application": "ExecuteSQL", "parameters": {"sql": "SELECT id FROM sales"}}
    definition = {
        "name": "both",
        "steps": [query | {"name": "here"}, query | {"name": "there", "engine": "spark"}],
        "publishes": [{"dataset": name, "step": name} for name in ("here", "there")],
    }
    saved = cli("pipeline", "create", write("both.yaml", yaml.safe_dump(definition)))
    assert saved.status == 0, saved.err

    outcome = cli("pipeline", "run", "both")

    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert "[spark]" in outcome.err
    assert [table["table"] for table in cli("table", "list", "--json").json] == ["sales"]


@pytest.mark.parametrize("package", ["odvs_assets", "odvs_resources"])
def test_dagsters_packages_raise_an_import_error_with_the_command(base, package):
    with pytest.raises(ImportError, match=r"Dagster.*\[dagster\]") as raised:
        import_module(package)

    assert isinstance(raised.value, odvs.OdvsError)


def test_the_base_leaves_a_teams_own_dagster_able_to_load_its_plugins(monkeypatch):
    from dagster.components.core.package_entry import discover_package_objects

    import_module("odvs_assets")
    for name in [name for name in sys.modules if extra_of(name) == "dagster"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "dagster_aws", None)

    assert discover_package_objects(["odvs_assets"]) == {}
    with pytest.raises(odvs.MissingExtraError, match=r"\[dagster\]"):
        from odvs_assets import Declaration  # noqa: F401
    with pytest.raises(odvs.MissingExtraError, match=r"\[dagster\]"):
        import_module("odvs_assets.definitions")


def test_a_declaration_on_spark_loads_without_dagster_pyspark(monkeypatch):
    import odvs_assets
    import odvs_resources

    monkeypatch.setitem(sys.modules, "dagster_pyspark", None)
    declaration = odvs_assets.Declaration(name="a", source="a.csv", engine="spark")

    assert set(odvs_assets.build_definitions([declaration]).resources) == {
        "catalog",
        "object_store",
    }
    with pytest.raises(odvs.MissingExtraError, match=r"\[dagster-pyspark\]"):
        odvs_resources.Spark()


def test_a_card_and_a_folder_for_the_hub_need_no_extra(sales, base, tmp_path):
    published = sales.publish("sales", tmp_path / "built", license="MIT")

    front_matter = (tmp_path / "built/README.md").read_text().split("---\n")[1]
    assert (published.rows, yaml.safe_load(front_matter)["license"]) == (1, "mit")


@pytest.mark.parametrize(
    ("installer", "origin", "command"),
    [
        (
            "uv",
            {"url": "file:///my%20clone", "dir_info": {"editable": True}},
            "uv pip install --python /python --editable '/my clone[hub]'",
        ),
        (
            "pip",
            {"url": "file:///dist/odvs.whl", "archive_info": {}},
            "/python -m pip install 'odvs[hub] @ file:///dist/odvs.whl'",
        ),
        (
            "pip",
            {"url": "ssh://git@host/all", "subdirectory": "odvs"}
            | {"vcs_info": {"vcs": "git", "commit_id": "c0ffee"}},
            "/python -m pip install 'odvs[hub] @ git+ssh://git@host/all@c0ffee#subdirectory=odvs'",
        ),
        ("pip", None, "/python -m pip install './PATH_TO_THE_CLONE[hub]'"),
    ],
)
def test_the_command_installs_from_where_odvs_came_and_never_by_name(
    tmp_path, monkeypatch, installer, origin, command
):
    (record := tmp_path / "odvs-1.dist-info").mkdir()
    (record / "INSTALLER").write_text(f"{installer}\n")
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "executable", "/python")

    assert extras.missing_message(extras.HUB).endswith(f". To add it: {command}")


def test_the_version_is_the_projects(cli):
    assert odvs.__version__ == PROJECT["version"]
    assert cli("--version").out == f"odvs {PROJECT['version']}\n"
