"""The features that need one of the package's extras, and the command that installs an extra.

Call a feature's `require` before any of its work is done. A package that is wholly one feature
calls it in its `__init__.py`.
"""

import json
import shlex
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

from odvs.errors import MissingExtraError


@dataclass(frozen=True)
class Feature:
    """A part of ODVS that the base install lacks, with its extra and the modules that it needs."""

    title: str
    extra: str
    modules: tuple[str, ...]

    @property
    def installed(self) -> bool:
        """Whether its modules can be imported, however they were installed. None is imported."""
        return all(map(find_spec, self.modules))

    def require(self) -> None:
        """Raise MissingExtraError unless the feature is installed."""
        if not self.installed:
            raise MissingExtraError(missing_message(self))


DAGSTER = Feature("Dagster", "dagster", ("dagster", "dagster_aws"))
DAGSTER_SERVERS = Feature("Dagster", "dagster", (*DAGSTER.modules, "dagster_webserver"))
SPARK = Feature("Spark", "spark", ("pyspark", "py4j"))
SPARK_RESOURCE = Feature("odvs_resources.Spark", "dagster-pyspark", ("dagster_pyspark",))
API = Feature("the REST API", "web", ("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"))
EXPLORER = Feature("the explorer", "web", ("streamlit", "plotly", "starlette", "uvicorn"))
POSTGRES = Feature("PostgreSQL", "postgres", ("psycopg",))
HUB = Feature("the Hugging Face Hub", "hub", ("huggingface_hub",))


def missing_message(*features: Feature) -> str:
    """Say in one line that ODVS lacks the extras of these features, and how to install them."""
    *others, last = (feature.title for feature in features)
    titles = f"{', '.join(others)} and {last}" if others else last
    extras = ",".join(dict.fromkeys(feature.extra for feature in features))
    return f"ODVS was installed without support for {titles}. To add it: {_install_command(extras)}"


def _install_command(extras: str) -> str:
    """Return the command that adds extras to this Python, from where its ODVS came.

    It never asks an index for `odvs`, since a package of that name there would be someone else's.
    """
    from importlib.metadata import distribution

    installed = distribution("odvs")
    if (installed.read_text("INSTALLER") or "").strip() == "uv":
        command = ["uv", "pip", "install", "--python", sys.executable]
    else:
        command = [sys.executable, "-m", "pip", "install"]
    # An installer writes this file, without passwords, for all that came from no index (PEP 610).
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if not (url := origin.get("url")):
        return shlex.join([*command, f"./PATH_TO_THE_CLONE[{extras}]"])
    if origin.get("dir_info", {}).get("editable"):
        return shlex.join([*command, "--editable", f"{unquote(urlsplit(url).path)}[{extras}]"])
    if checkout := origin.get("vcs_info"):
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return shlex.join([*command, f"odvs[{extras}] @ {url}"])
