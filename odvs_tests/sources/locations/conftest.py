import logging
import os

import pytest

from odvs.sources.locations import transfer
from odvs_tests.sources.locations.servers import serve


@pytest.fixture(autouse=True)
def own_servers_only(monkeypatch, tmp_path):
    """No proxy, login or default server of the user's is used."""
    for name in list(os.environ):
        if name.startswith(("PG", "HF_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "PGPASSFILE", "HF_HOME"]:
        monkeypatch.setenv(name, str(tmp_path / name.lower()))


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that were to be waited between attempts. None is."""
    asked = []
    monkeypatch.setattr(transfer, "sleep", asked.append)
    return asked


@pytest.fixture
def site():
    with serve() as site:
        yield site


@pytest.fixture
def other_site():
    with serve() as site:
        yield site


@pytest.fixture
def ingest(cli):
    return lambda source, *more: cli("ingest", "--source", source, "--dataset-name", "d", *more)


@pytest.fixture
def stored(store):
    """Commit the source, and give what the dataset then holds."""

    def stored(source, **options):
        store.ingest(source, "d", **options)
        return store.read("d").to_arrow().to_pydict()

    return stored


@pytest.fixture
def cached(store):
    return lambda: sorted((store.settings.home / "cache" / "downloads").glob("*.data"))


@pytest.fixture
def traces(store, caplog, cli):
    """All that the home, the log and the history hold, for a search for secrets."""
    caplog.set_level(logging.INFO)

    def traces():
        paths = list(store.settings.home.rglob("*"))
        files = [path.read_bytes().decode("latin-1") for path in paths if path.is_file()]
        shown = [cli(command, "d", "--json").out for command in ["info", "log"]]
        return "\n".join([*map(str, paths), *files, *shown, caplog.text])

    return traces
