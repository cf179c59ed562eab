import os

import pyarrow as pa
import pytest
from huggingface_hub import constants

import odvs


@pytest.fixture(autouse=True)
def own_servers_only(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("HF_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def store(backend):
    return odvs.open()


@pytest.fixture
def commit(store):
    """Commit columns, given as a dict, to a dataset."""
    return lambda name, columns, **options: store.dataset(name).commit(pa.table(columns), **options)


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    """Open a published folder with the real `datasets`."""
    import datasets

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    cache = str(tmp_path / "datasets-cache")
    return lambda path: datasets.load_dataset(str(path), split="train", cache_dir=cache)
