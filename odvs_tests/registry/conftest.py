import pytest

import odvs
from odvs_tests.sources.locations.conftest import other_site, own_servers_only, site, waits

__all__ = ["other_site", "own_servers_only", "site", "waits"]


@pytest.fixture
def registry_on_postgres(postgres, monkeypatch):
    """The warehouse stays a folder."""
    monkeypatch.setenv("ODVS_REGISTRY_URI", postgres.new_database())


@pytest.fixture
def store(backend):
    return odvs.open()


@pytest.fixture
def registry(store):
    return store.registry
