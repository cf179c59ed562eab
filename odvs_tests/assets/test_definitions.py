import os
import subprocess
import sys

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from odvs_assets import Declaration
from odvs_assets.definitions import defs
from odvs_assets.jobs import VersionConfig
from odvs_resources import IcebergCatalog
from odvs_tests.conftest import ROOT


def test_importing_reads_no_settings_and_no_declarations(write):
    write("datasets/broken.yaml", "name: [")
    environment = os.environ | {"ODVS_MEMORY_LIMIT": "plenty"}

    done = subprocess.run(
        [sys.executable, "-c", "import odvs_assets.definitions"],
        env=environment,
        capture_output=True,
    )

    assert done.returncode == 0, done.stderr


def test_loading_creates_no_store(cafe, tmp_path):
    dg.Definitions.validate_loadable(defs())

    assert list(tmp_path.iterdir()) == []


def test_the_projects_instance_sends_no_telemetry(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_DISABLE_TELEMETRY")
    # As the `dagster` command makes one when DAGSTER_HOME is unset.
    reference = InstanceRef.from_dir(str(tmp_path), config_dir=str(ROOT))

    with dg.DagsterInstance.from_ref(reference) as instance:
        assert instance.telemetry_enabled is False


def test_the_manual_names_every_field():
    manual = "".join(
        (ROOT / "docs/reference" / n).read_text("utf-8") for n in ("dagster.md", "declarations.md")
    )
    fields = [*VersionConfig.model_fields, *IcebergCatalog.model_fields, *Declaration.model_fields]

    assert [name for name in fields if f"`{name}`" not in manual] == []
