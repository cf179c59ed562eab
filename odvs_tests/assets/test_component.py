"""`DatasetsComponent` in a `dg` project."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import dagster as dg
import jsonschema
import pytest
import yaml

import odvs
from odvs_assets import DatasetsComponent, load_declarations
from odvs_tests.assets import conftest
from odvs_tests.assets.runs import column, failure, materialized, problems
from odvs_tests.conftest import ROOT
from odvs_tests.test_docs import blocks

PYPROJECT = """
[project]
name = "team"
version = "1"

[tool.dg]
directory_type = "project"

[tool.dg.project]
root_module = "team"
"""
DEFINITIONS = """
from pathlib import Path
import dagster as dg

@dg.definitions
def defs():
    return dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""
OWN = """
import dagster as dg
import pandas as pd
from odvs_resources import IcebergCatalog

class FramesOnly(dg.IOManager):
    def handle_output(self, context, obj):
        raise TypeError(obj)

    def load_input(self, context): ...

@dg.asset(key=["crm", "customers"], io_manager_key="odvs_datasets")
def customers(catalog: dg.ResourceParam[str]) -> pd.DataFrame:
    assert catalog == "theirs"
    return pd.read_csv("customers.csv")

@dg.asset(deps=["spending"])
def report(orders: pd.DataFrame, odvs_catalog: IcebergCatalog) -> None:
    assert (len(orders), odvs_catalog.open().info("spending").rows) == (2, 1)

resources = dict.fromkeys(["catalog", "object_store", "spark"], "theirs")
resources["io_manager"] = FramesOnly()
defs = dg.Definitions(assets=[customers, report], resources=resources)
"""
OF_A_DAY = """
import dagster as dg

@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2024-03-01"))
def days(events):
    return events["at"].dt.day.tolist()
"""
ORDERS = """
catalog:
  home: "{{ env.TEAM_HOME }}"
datasets:
  - name: Orders
    source: inbox/orders_{version}.csv
    key: id
    settle_seconds: 0
    python_transform: team.cleaning:in_euros
"""
SPENDING = """
name: Spending
inputs:
  orders: latest
  crm_customers: {asset: crm/customers}
sql: SELECT name, sum(euros) AS euros FROM orders JOIN crm_customers USING (customer) GROUP BY name
"""


class Project:
    """A `dg` project in the working folder."""

    def __init__(self, write):
        self._write = write
        write("pyproject.toml", PYPROJECT)
        write("src/team/__init__.py", "")
        write("src/team/definitions.py", DEFINITIONS)
        write("src/team/defs/__init__.py", "")

    def component(self, folder, *attributes, more=""):
        documents = (
            f"type: odvs_assets.DatasetsComponent\nattributes:\n{textwrap.indent(text, '  ')}\n"
            for text in attributes
        )
        self._write(f"src/team/defs/{folder}/defs.yaml", "---\n".join(documents) + more)

    def load(self):
        return dg.load_from_defs_folder(path_within_project=Path.cwd())

    def components(self):
        return dg.ComponentTree.for_project(Path.cwd()).get_all_components(DatasetsComponent)

    def dg(self, *arguments):
        paths = os.pathsep.join([str(ROOT), str(Path("src").absolute())])
        config = self._write("dg-config.toml", "[cli.telemetry]\nenabled = false\n")
        settings = {"PYTHONPATH": paths, "DG_CLI_CONFIG": str(Path(config).absolute())}
        return subprocess.Popen(
            [Path(sys.executable).with_name("dg"), *arguments],
            env=os.environ | settings | {"DAGSTER_DISABLE_TELEMETRY": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


@pytest.fixture
def instance(lasting_instance):
    return lasting_instance


@pytest.fixture
def project(write, monkeypatch):
    project = Project(write)
    monkeypatch.syspath_prepend(Path("src").absolute())
    monkeypatch.setattr(conftest, "defs", project.load)
    yield project
    for name in [name for name in sys.modules if name.partition(".")[0] == "team"]:
        del sys.modules[name]


@pytest.fixture
def shop(project, write, monkeypatch, tmp_path):
    """Two components beside the team's own assets and resources. Returns their store."""
    monkeypatch.setenv("TEAM_HOME", str(tmp_path / "team"))
    write(
        "src/team/cleaning.py",
        "def in_euros(f):\n    return f.assign(euros=f.pop('cents') / 100)\n",
    )
    write("src/team/defs/own.py", OWN)
    project.component("orders", ORDERS, more="requirements:\n  env: [TEAM_HOME]\n")
    write("src/team/defs/orders/inbox/orders_v1.csv", "id,customer,cents\n1,7,250\n2,7,100\n")
    grouped = "post_processing:\n  assets:\n    - {target: '*', attributes: {group_name: marts}}\n"
    project.component("marts", "folder: declared", more=grouped)
    write("src/team/defs/marts/declared/spending.yaml", SPENDING)
    write("customers.csv", "customer,name\n7,Ada\n")
    return odvs.open(tmp_path / "team")


def test_dg_checks_and_lists_the_project(project, shop):
    commands = [("check", "yaml"), ("check", "defs"), ("list", "defs", "--json")]

    for process in [project.dg(*command) for command in commands]:
        output, errors = process.communicate()
        assert process.returncode == 0, output + errors

    assets = {asset["asset_key"]: asset for asset in json.loads(output)["assets"]}
    assert set(assets) == {
        "crm/customers",
        "orders",
        "report",
        "sources/orders__source",
        "spending",
    }
    assert sorted(assets["spending"]["dependency_keys"]) == ["crm/customers", "orders"]
    assert [assets[name]["group_name"] for name in ("orders", "spending")] == ["odvs", "marts"]


def test_the_sensors_follow_files_and_the_team_s_own_asset(shop, tick, materialize, write, store):
    assert tick("orders_arrivals") == ["v1"]
    assert (tick("spending_inputs"), tick.reason) == ([], "Waiting for a commit to crm_customers.")
    job = conftest.defs().resolve_implicit_global_asset_job_def()
    customers = [dg.AssetKey(["crm", "customers"])]

    job.execute_in_process(instance=tick.instance, asset_selection=customers)
    assert tick("spending_inputs") == ["None"]
    assert shop.read("spending").to_arrow().to_pylist() == [{"name": "Ada", "euros": 3.5}]
    lineage = materialized(tick.runs[-1])["spending", None]["dagster/column_lineage"]
    assert [dep.asset_key for dep in lineage.deps_by_column["name"]] == customers
    assert materialize("report").success
    assert (tick("spending_inputs"), tick.evaluate("odvs_commits").asset_events) == ([], [])

    write("customers.csv", "customer,name\n7,Ida\n")
    job.execute_in_process(instance=tick.instance, asset_selection=customers)
    assert tick("spending_inputs") == ["None"]
    assert column(shop, "spending", "name") == ["Ida"]


def test_an_own_asset_gets_the_rows_of_its_window(project, write, materialize):
    daily = "{type: daily, column: at, start: 2024-03-01}"
    events = f"{{name: events, source: '{{date}}.csv', settle_seconds: 0, partitions: {daily}}}"
    misnamed = "{name: q, inputs: {people: {asset: crm/people}}, sql: FROM people}"
    project.component("a", f"datasets: [{events}, {misnamed}]")
    write("src/team/defs/own.py", OF_A_DAY)
    for day in ("2024-03-01", "2024-03-02"):
        write(f"src/team/defs/a/{day}.csv", f"at\n{day} 10:00:00\n")
        assert materialize("events", day).success

    assert materialize("days", "2024-03-02").output_for_node("days") == [2]
    assert "crm/people is stored as crm_people" in failure(materialize("q"))[1]


AS_TYPED = """
name: 007
description: no
tags: {year: 2024, at: 12:30}
null_values: [no, null, 1_000, 0x1F, "'x'", "{#", "{% raw %}"]
header_row: 010
deliveries:
  - {version: 1.10, source: "{a}.csv", message: 1e3}
  - {version: 2024-03-01, source: b.csv, incremental: yes}
"""
WITH_BRACES = """
name: Braces
partitions: {type: daily, column: day, start: 2024-03-01}
inputs:
  a: {rows: window, column: day}
  b: latest
sql: |
  SELECT day, {'a': {'b': 1}} AS s, '{{1,2},{3,4}}' AS m FROM a WHERE t LIKE '{%' OR t = '{#'
"""


def test_a_declaration_means_what_it_does_in_a_file_of_its_own(project, write):
    texts = [AS_TYPED, WITH_BRACES]
    inline = ["datasets:\n  -" + textwrap.indent(text, "    ") for text in texts]
    project.component("both", *inline)
    for at, text in enumerate(texts):
        write(f"datasets/{at}.yaml", text)

    found = [one for component in project.components() for one in component.datasets]

    assert [d.model_dump() for d in found] == [
        d.model_dump() for d in load_declarations("datasets")
    ]
    assert [delivery.version for delivery in found[0].deliveries] == ["1.10", "2024-03-01"]


def test_the_schema_takes_what_a_declaration_may_say_and_no_more():
    checker = jsonschema.Draft202012Validator(DatasetsComponent.get_model_cls().model_json_schema())
    texts = [WITH_BRACES, SPENDING, "name: 1.10\nsource: a\nkey: id\nsensor: '{{ env.ON }}'"]
    texts += [path.read_text() for path in (ROOT / "datasets").glob("*.yaml")]

    checker.validate(
        {"datasets": json.loads(json.dumps([*map(yaml.safe_load, texts)], default=str))}
    )
    for wrong in ({"sourc": "a"}, {"engine": "fast"}, {"partitions": {"type": "daily"}}):
        assert not checker.is_valid({"datasets": [{"name": "a"} | wrong]})
    assert not checker.is_valid({"catalog": {"hom": "a"}})


def test_the_documented_component_loads(project, write, monkeypatch):
    monkeypatch.setenv("CATALOG_URI", "sqlite:///catalog.db")
    monkeypatch.setenv("S3_SECRET", "secret")
    write("src/team/defs/a/defs.yaml", blocks("docs/reference/declarations.md", "yaml")[-1])
    write("src/team/defs/a/declarations/spending.yaml", SPENDING)

    definitions = project.load()

    dg.Definitions.validate_loadable(definitions)
    assert {"materialize_returns", "materialize_spending"} < {job.name for job in definitions.jobs}
    spark = definitions.resources["odvs_catalog"].resource_fn(None).spark
    assert spark.settings() == {"spark_driver_memory": "4g"}


def test_a_secret_stays_as_it_is_and_is_not_shown(project, monkeypatch):
    monkeypatch.setenv("SECRET", "1_234.50")
    attributes = """
catalog: {home: ../store, memory_limit: "{{ env('UNSET', '') }}"}
object_store: {aws_secret_access_key: "{{ env.SECRET }}", bucket: "b{{ env.SECRET }}"}
datasets:
  - name: a
    source: "{{ context.project_root if context is defined else project_root }}/{version}.csv"
"""
    project.component("a", attributes)

    [component] = project.components()

    assert component.catalog == {"home": str(Path("src/team/defs/store").absolute())}
    assert component.object_store == {"aws_secret_access_key": "1_234.50", "bucket": "b1_234.50"}
    assert component.datasets[0].source == f"{Path.cwd()}/{{version}}.csv"
    job = project.load().resolve_job_def("materialize_a")
    assert "1_234" not in dg.serialize_value(job.get_job_snapshot()) + repr(component)


@pytest.mark.parametrize(
    ("entry", "mistake"),
    [
        ("{name: b, sourc: in/}", "datasets[1]: sourc: unknown field. Did you mean source?"),
        ("{name: b, source: '{{ env.UNSET }}/'}", "source: {{ env.UNSET }} has no value"),
        ("{name: b, source: '{{ 1 + }}'}", "source: {{ 1 + }} cannot be evaluated"),
        ("{name: b, source: in/, python_transform: 'team.no:f'}", "team.no:f cannot be imported"),
        ("{name: b, inputs: {a: {asset: x/a}}, sql: FROM a}", "makes that dataset"),
    ],
)
def test_a_mistake_stops_one_dataset_and_fails_the_check(entry, mistake, project, monkeypatch):
    project.component("a", f"datasets:\n  - {{name: a, source: in/}}\n  - {entry}")

    definitions = project.load()
    assert mistake in problems(definitions)
    assert definitions.resolve_sensor_def("a_arrivals")

    monkeypatch.setenv("DAGSTER_IS_DEFS_VALIDATION_CLI", "1")
    assert mistake in cause_of_failure(project)


@pytest.mark.parametrize(
    ("attributes", "mistake"),
    [
        (["catalog: {home: a}", "catalog: {home: b}"], "A project has one store"),
        (["catalog: {home: '{{ env.UNSET }}'}"], "catalog.home: {{ env.UNSET }} has no value"),
        (["object_store: {buckt: a}"], "Did you mean bucket?"),
        (["folder: absent"], "there is no folder"),
        (["folder: .\nfolder: ."], '"folder" is given twice'),
    ],
)
def test_a_mistake_in_the_settings_stops_the_load(attributes, mistake, project):
    project.component("a", *attributes)

    assert mistake in cause_of_failure(project)


def cause_of_failure(project):
    with pytest.raises(Exception, match=r"Error while (loading|building)") as caught:
        project.load()
    return str(caught.value.__cause__)
