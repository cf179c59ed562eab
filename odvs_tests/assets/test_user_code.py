"""A declaration's Python transform and pandera schema, in Dagster."""

import importlib
import sys

import dagster as dg
import pytest

import odvs
from odvs.contracts.pandera_import import pandera
from odvs.orchestration import entries
from odvs_assets import Declaration, build_definitions, load_declarations
from odvs_assets.definitions import defs
from odvs_tests.assets.conftest import DAILY
from odvs_tests.assets.runs import column, failure, problems, records
from odvs_tests.server.conftest import TOTALS, client_of

DATED = """
import pandas as pd

def clean(frame):
    return frame.assign(at=pd.to_datetime(frame.pop("epoch"), unit="s"), n=frame["{}"] * 2)
"""
SCHEMA = """
from odvs.contracts.pandera_import import pandera

Small = pandera.DataFrameSchema({{"n": pandera.Column(int, pandera.Check.le({}))}})
"""


@pytest.fixture
def module(write, monkeypatch):
    """Write the module `team_code`, which the next load imports afresh, as a code server would."""
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def module(text):
        write("team_code.py", text)
        sys.modules.pop("team_code", None)
        importlib.invalidate_caches()

    yield module
    sys.modules.pop("team_code", None)


def code_version():
    return defs().resolve_asset_graph().get(dg.AssetKey("events")).code_version


def test_a_failing_transform_is_not_retried_until_it_is_edited(module, declare, write, tick, store):
    module(DATED.format("typo"))
    declare("events", source="in/{date}.csv", partitions=DAILY, python_transform="team_code:clean")
    write("in/2024-03-01.csv", "epoch,count\n1709290000,1\n")
    before = code_version()

    assert tick("events_arrivals") == ["2024-03-01!"]
    step, message = failure(tick.runs[0])
    assert step == "transform"
    assert 'team_code.py", line 5, in clean' in message
    assert "KeyError: 'typo'" in message
    assert not any(event.is_step_up_for_retry for event in tick.runs[0].all_events)
    assert (tick("events_arrivals"), entries(store)) == ([], {})

    module(DATED.format("count"))
    write("in/2024-03-02.csv", "epoch,count\n1709380000,2\n")

    assert code_version() != before
    assert tick("events_arrivals") == ["2024-03-01", "2024-03-02"]
    assert column(store, "events", "n") == [2, 4]


def test_the_schema_of_a_query_shows_in_the_check(module, declare, tick, store, write):
    module(SCHEMA.format(1) + "\ndef doubled(frame):\n    return frame * 2\n")
    store.ingest(write("a.csv", "n\n0\n3\n"), "a")
    code = {"python_transform": "team_code:doubled", "pandera_schema": "team_code:Small"}
    declare("b", inputs=["a"], sql="SELECT n FROM a", **code)

    assert tick("b_inputs") == ["None!"]
    [check] = tick.runs[0].get_asset_check_evaluations()
    assert (check.check_name, check.passed) == ("contract", False)
    assert [row["n"] for row in records(check.metadata["offending_rows"])] == ["6"]

    module(SCHEMA.format(10) + "\ndef doubled(frame):\n    return frame * 2\n")

    assert tick("b_inputs") == ["None"]
    assert column(store, "b", "n") == [0, 6]


def test_python_gives_the_objects(write, instance, store):
    write("in/v1.csv", "n\n1\n2\n")
    declared = Declaration(
        name="d",
        source="in/{version}.csv",
        settle_seconds=0,
        python_transform=lambda frame: frame.assign(m=-frame["n"]),
        pandera_schema=pandera.DataFrameSchema({"m": pandera.Column(int, pandera.Check.lt(0))}),
    )
    config = {"ops": {"ingest": {"config": {"dataset": "d", "version": "v1"}}}}

    job = build_definitions([declared]).resolve_job_def("version_dataset")
    job.execute_in_process(config, instance)

    assert column(store, "d@v1", "m") == [-1, -2]


@pytest.mark.parametrize(
    ("fields", "mistake"),
    [
        ({"python_transform": "team_code.clean"}, "python_transform: write it as package.module:"),
        ({"python_transform": "absent:f"}, "absent:f cannot be imported: ModuleNotFoundError"),
        ({"python_transform": "team_code:f"}, "has no attribute 'f'"),
        ({"python_transform": "team_code:pd"}, "no function that takes one frame"),
        ({"python_transform": "team_code:of_list"}, "Rows cannot be given as list"),
        ({"pandera_schema": "team_code:clean"}, "pandera_schema: It is no DataFrameSchema"),
        ({"python_transform": "team_code:clean", "engine": "spark"}, "needs engine: local"),
    ],
)
def test_code_that_cannot_be_used_is_one_declaration_s_mistake(fields, mistake, module, declare):
    module(DATED + "\ndef of_list(rows: list): ...\n")
    declare("bad", source="in/", **fields)
    declare("good", source="in/")

    definitions = defs()

    assert mistake in problems(definitions)
    assert "bad.yaml" in problems(definitions)
    assert definitions.resolve_sensor_def("good_arrivals")


def test_only_loading_a_declaration_into_dagster_imports(
    module, declare, write, run_job, store, tmp_path
):
    module(DATED.format("count"))
    name = "team_code:clean"
    declare("d", source="in/{version}.csv", python_transform=name)
    source = str(write("in/v1.csv", "epoch,count\n1,1\n"))
    assert run_job(dataset="d", version="v1").success
    assert store.info("d").provenance["python_transform"]["function"] == name
    del sys.modules["team_code"]

    assert [one.python_transform for one in load_declarations("datasets")] == [name]
    store.pipelines.create(TOTALS | {"steps": [{"name": "n", "parameters": {"sql": "FROM d"}}]})
    (tmp_path / "datasets" / "d.yaml").unlink()
    client = client_of(store)
    for field in ("python_transform", "pandera_schema"):
        with pytest.raises(odvs.InputError, match=field):
            store.ingest(source, "d", **{field: name})
        with pytest.raises(dg.DagsterInvalidConfigError, match=field):
            run_job(dataset="d", version="v2", source=source, **{field: name})
        for path, body in {"/datasets": {"name": "e"}, "/pipeline-checks": TOTALS}.items():
            assert field in client.post(path, json=body | {field: name}).text
    other = odvs.open(tmp_path / "other")
    for one in (store, other):
        one.remote_add("origin", str(tmp_path / "remote"))
    store.push("d")
    other.pull("d")
    assert other.ingest(source, "d", allow_breaking=True).python_transform is None
    assert run_job(dataset="d", version="v2", source=source, allow_breaking=True).success

    assert "team_code" not in sys.modules


def test_the_sums_of_a_file_that_has_grown_are_not_added_twice(module, declare, write, tick, store):
    module("def summed(frame):\n    return frame.groupby('at', as_index=False).n.sum()\n")
    code = {"python_transform": "team_code:summed", "incremental": True}
    declare("events", source="in/{date}.csv", partitions=DAILY, **code)
    write("in/2024-03-01.csv", "at,n\n2024-03-01,1\n2024-03-01,2\n")
    tick("events_arrivals")

    write("in/2024-03-01.csv", "at,n\n2024-03-01,1\n2024-03-01,2\n2024-03-01,4\n")

    assert tick("events_arrivals") == ["2024-03-01!"]
    assert "was loaded before" in failure(tick.runs[-1])[1]
    assert column(store, "events", "n") == [3]
