"""Importing and using ODVS leaves the settings of the user's process as they were."""

import json
import os
import subprocess
import sys

PROGRAM = """
import csv, gc, json, logging, os, sys

# Libraries may do as they like, and these add finders of their own as they are imported.
import dagster, dagster_aws, pandas, pydantic

def state():
    return {
        "finders": list(map(repr, sys.meta_path)),
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "pydantic": dict(pydantic.BaseModel.model_config),
        "switch interval": sys.getswitchinterval(),
        "field limit": csv.field_size_limit(),
        "collector": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()],
        "environment": dict(os.environ),
        "root logger": repr([logging.root.level, logging.root.handlers, logging.root.filters]),
    }

before = state()
import odvs, odvs_assets
assert "pyspark" not in sys.modules

store = odvs.open()
store.ingest("a.csv", "a", contract={"columns": [{"name": "n", "min_value": 0}]})
assert len(store.read("a").to_pandas()) == 2
odvs_assets.build_definitions([odvs_assets.Declaration(name="a", source="a.csv")])
print(json.dumps([before, state()]))
"""


def test_the_library_changes_no_setting_of_the_process_and_prints_nothing(write):
    write("a.csv", "n\n1\n2\n")
    # Not this process's whole environment, which may have what an import would add.
    kept = ("HOME", "ODVS_HOME", "PATH", "PYTHONPATH")
    environment = {name: os.environ[name] for name in kept if name in os.environ}

    run = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )

    assert run.stderr == ""
    before, after = json.loads(run.stdout)
    assert after == before
