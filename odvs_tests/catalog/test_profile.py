"""Column statistics, against pandas."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import odvs
from odvs_tests.versions.awkward import awkward


def test_they_agree_with_pandas_over_many_blocks_and_deleted_rows():
    store, random, rows = odvs.open(memory_limit="4MB"), np.random.default_rng(1), 150_000
    table = pa.table(
        {
            "x": pa.array(random.normal(1e9, 3, rows), mask=random.random(rows) < 0.1),
            "n": np.sort(random.integers(-50, 5000, rows)),
            "url": [f"https://example.com/u/{n}/item/{n % 97}" for n in random.zipf(1.2, rows)],
        }
    )
    store.dataset("t").commit(table)
    store.dataset("t").commit(table[100:])
    frame = table[100:].to_pandas()

    x, n, url = store.registry.profile("t").columns

    for found, column in [(x, frame.x), (n, frame.n), (url, frame.url)]:
        assert (found.nulls, found.distinct) == (column.isna().sum(), column.nunique())
    for found, column in [(x, frame.x), (n, frame.n)]:
        assert (float(found.min), float(found.max)) == (column.min(), column.max())
        assert (found.mean, found.std) == pytest.approx((column.mean(), column.std(ddof=0)))
        edges = [found.histogram[0].low, *(one.high for one in found.histogram)]
        counts = np.histogram(column.dropna(), edges)[0]
        assert [one.count for one in found.histogram] == counts.tolist()
    top = frame.url.value_counts()[:3].to_dict()
    assert {one.value: one.count for one in url.top_values[:3]} == top


def test_every_type_gives_plain_json(store, commit, cli):
    store.dataset("t").commit(
        awkward().append_column("huge", pa.array([1.7e308, -1.7e308] * 4 + [0.0]))
    )
    commit("none", {"n": pa.array([], pa.int64())})

    found = cli("registry", "profile", "--dataset", "t", "--json").json

    json.dumps(found, allow_nan=False)
    columns = {column["name"]: column for column in found["columns"]}
    assert (columns["double"]["not_finite"], columns["big"]["max"]) == (2, str(2**63 - 1))
    assert columns["day"]["histogram"][-1]["high"] == columns["day"]["max"] == "9999-12-31"
    assert (columns["nothing"]["distinct"], columns["vector"]["distinct"]) == (0, None)
    assert "0 rows" in cli("registry", "profile", "--dataset", "none").out


def test_the_cache_spares_the_rows_and_may_be_damaged(store, commit):
    commit("t", {"n": [1, 2, 2]})
    first = store.registry.profile("t")
    (cached,) = (store.settings.home / "cache" / "profiles").iterdir()
    cached.write_text("{")
    assert store.registry.profile("t") == first

    Path(store.registry.locate("t").data_files[0].removeprefix("file://")).unlink()

    assert store.registry.profile("t") == first
