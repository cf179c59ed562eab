"""Only its owner can enter a home that ODVS makes."""

import os
import stat

import pyarrow as pa
import pytest

import odvs
from odvs.sources.locations.uploads import private_folder

ROWS = pa.table({"n": [1]})


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def upload(store):
    with private_folder(store.settings):
        pass


@pytest.mark.parametrize(
    "first_use",
    [
        lambda store: store.dataset("d").commit(ROWS),
        lambda store: store.remote_add("origin", "remote"),
        lambda store: store.registry.register("outside", source="a.csv", detect=False),
        lambda store: store.benchmark("a.csv", full_pipeline=True),
        upload,
    ],
    ids=["commit", "remote", "registry", "benchmark", "upload"],
)
def test_a_new_home_is_private_whatever_makes_it(store, write, first_use):
    write("a.csv", "n\n1\n")
    first_use(store)
    assert mode(store.settings.home) == 0o700


def test_new_folders_for_databases_elsewhere_are_private(tmp_path):
    catalog, registry = tmp_path / "catalog", tmp_path / "registry"
    store = odvs.open(catalog_uri=f"sqlite:///{catalog}/c.db", registry_path=registry)
    store.dataset("d").commit(ROWS)
    assert {mode(folder) for folder in (store.settings.home, catalog, registry)} == {0o700}


def test_a_folder_that_the_user_made_stays_shared(store):
    (home := store.settings.home).mkdir(0o750)
    store.dataset("d").commit(ROWS)
    assert mode(home) == 0o750
    assert all(mode(path) & stat.S_IRGRP for path in home.rglob("*"))
