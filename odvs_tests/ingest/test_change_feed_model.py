"""Random change feeds against a plain model. ODVS_TEST_EXAMPLES sets how many are tried."""

import json
import os
from itertools import pairwise
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from odvs_tests.stock_readers import assert_stock_readers_agree, stock_table

SEEDS = range(max(1, int(os.environ.get("ODVS_TEST_EXAMPLES", "0")) // 10))
SCHEMA = pa.schema({"op": pa.string(), "id": pa.int64(), "at": pa.int64(), "n": pa.int64()})
OPTIONS = {
    "key": "id",
    "delete_when": "op = 'D'",
    "ignore_columns": "op",
    "incremental": True,
    "skip_benchmark": True,
    "types": {"n": "long"},
}


def random_deliveries(random):
    """Make a feed over few keys, in which many changes share a time, and cut it up."""
    feed = []
    for step in range(48):
        op = random.choice("UUD")
        cells = random.randrange(8), step // 6, None if op == "D" else random.randrange(3)
        feed.append(dict(zip(SCHEMA.names, (op, *cells), strict=True)))
    cuts = [0, *sorted(random.sample(range(1, len(feed)), 7)), len(feed)]
    return [feed[start:stop] for start, stop in pairwise(cuts)]


def deliver(store, random, changes, **options):
    """Ingest the changes in some format, and sometimes compact or collect afterwards."""
    table, form = pa.Table.from_pylist(changes, SCHEMA), random.choice(["csv", "jsonl", "parquet"])
    if form == "jsonl":
        Path("in.jsonl").write_text("\n".join(map(json.dumps, changes)))
    else:
        (pyarrow.csv.write_csv if form == "csv" else pq.write_table)(table, f"in.{form}")
    done = store.ingest(f"in.{form}", "t", **OPTIONS, **options)
    assert done.rows_read == done.rows_kept + done.duplicates + done.empty_rows + done.stale_rows
    assert done.rows_kept == done.added + done.removed + done.changed
    if random.random() < 0.25:
        store.compact("t")
    if random.random() < 0.25:
        store.gc("t", keep_unnamed="0d", now=True)
    return [(row["id"], row["at"], row["n"]) for row in store.read("t").to_arrow().to_pylist()]


@pytest.mark.parametrize("seed", SEEDS)
def test_in_order_the_last_change_of_each_key_counts(store, seed):
    random, model = Random(seed), {}
    for changes in random_deliveries(random):
        for key, change in {change["id"]: change for change in changes}.items():
            if change["op"] == "D":
                model.pop(key, None)
            else:
                model[key] = key, change["at"], change["n"]
        assert deliver(store, random, changes) == list(model.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_by_time_any_order_and_any_repeats_give_the_same_rows(store, seed, monkeypatch):
    monkeypatch.setattr("odvs.commit.tombstones._MERGE_FROM", 2)
    random, best = Random(seed), {}
    deliveries = random_deliveries(random)
    deliveries += random.sample(deliveries, 3)
    random.shuffle(deliveries)
    layout = {"partition_columns": ["bucket(2, id)"]} if seed % 2 else {}
    for changes in deliveries:
        for change in {(change["id"], change["at"]): change for change in changes}.values():
            rank = change["at"], change["op"] == "D", change["n"] or 0
            best[change["id"]] = max(best.get(change["id"], rank), rank)
        wanted = [(key, at, n) for key, (at, deleted, n) in sorted(best.items()) if not deleted]
        assert sorted(deliver(store, random, changes, newest_by="at", **layout)) == wanted
    assert not store.verify("t").faults
    assert_stock_readers_agree(stock_table(store, "t"), "main", store.read("t").to_arrow())
