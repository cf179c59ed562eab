"""Importing an old history with `--committed-at`."""

import time
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

import odvs
from odvs.storage.metadata import expiry

YEARS = (2018, 2019, 2020, 2021)


def march(year):
    return datetime(year, 3, 1, tzinfo=UTC)


def load(store, years=YEARS, **options):
    for year in years:
        rows = [{"year": year}]
        store.dataset("d").commit(rows, committed_at=march(year), incremental=True, **options)


def newest(store, revision):
    return store.read(revision).to_arrow()["year"][-1].as_py()


def assert_history(store):
    assert [entry.time for entry in store.log("d")][-4:] == [march(y) for y in YEARS[::-1]]
    for year in YEARS:
        assert newest(store, f"d@{year}-03-01") == newest(store, f"d@{year + 1}-02-28") == year
    with pytest.raises(odvs.NotFoundError, match="first is from 2018-03-01"):
        store.read("d@2018-02-28")


def test_every_view_shows_the_given_time_and_iceberg_keeps_the_real_one(store):
    began = time.time() * 1000 - 1
    load(store)
    assert_history(store)
    assert store.info("d").time == store.registry.list().entries[0].committed_at == march(2021)
    assert store.blame("d").to_arrow()["_odvs_time"].to_pylist() == list(map(march, YEARS))
    metadata = store._backend.catalog.load("d").raw.metadata
    assert all(each.timestamp_ms >= began for each in [*metadata.snapshots, *metadata.snapshot_log])


def test_a_history_imported_on_a_branch_counts_once_main_has_it(store):
    load(store, YEARS[:1])
    load(store, YEARS[1:], branch="import")
    assert newest(store, "d@2021-03-01") == 2018
    store.merge("d@import")
    assert_history(store)
    store.undo("d")
    assert (newest(store, "d"), newest(store, "d@2021-03-01")) == (2018, 2021)


def test_the_times_travel_to_a_clone_and_back(store, tmp_path, monkeypatch):
    monkeypatch.setenv("ODVS_HOME", str(tmp_path / "clone"))
    clone = odvs.open()
    for each in (store, clone):
        each.remote_add("origin", tmp_path / "remote")
    load(store, YEARS[:2])
    store.push("d")
    clone.pull("d")
    load(clone, YEARS[2:])
    clone.dataset("d").commit([{"year": 0}], incremental=True)
    clone.push("d")
    store.pull("d")
    for each in (store, clone):
        assert_history(each)
        each.gc("d", keep_unnamed="30d")
        assert_history(each)


def test_gc_counts_from_the_import_and_leaves_the_times_of_what_stays(store, monkeypatch):
    for year in YEARS:
        version = "kept" if year == 2019 else None
        store.dataset("d").commit([{"year": year}], committed_at=march(year), version=version)
    for days in (0, 2, 40, 42):
        monkeypatch.setattr(expiry, "now", lambda days=days: time.time() + days * 86400)
        store.gc("d", keep_unnamed="30d")
        if days < 30:
            assert_history(store)
    assert len(store._backend.catalog.load("d").snapshots) == 2
    assert [newest(store, f"d@{year}-12-31") for year in (2019, 2021)] == [2019, 2021]
    for year in (2018, 2020):
        with pytest.raises(odvs.NotFoundError, match="has expired"):
            store.read(f"d@{year}-12-31")


def test_a_merged_frame_has_the_given_time(store):
    dataset = store.dataset("d")
    dataset.commit([{"id": 1, "n": 1}], key=["id"], version="v1", committed_at="2018-03-01")
    dataset.commit([{"id": 2, "n": 2}], incremental=True, committed_at="2019-03-01")
    dataset.commit([{"id": 1, "n": 3}], base="v1", committed_at="2020-03-01")
    assert store.log("d")[0].time == march(2020)


def test_spellings_of_one_time_are_accepted_and_keep_the_commits_in_order(store):
    spellings = [
        *("2019-03-01", "2019-03-01T00:00", "2019-03-01T00:00:00Z", "2019-03-01 01:00:00 +0100"),
        *(date(2019, 3, 1), datetime(2019, 3, 1), pd.Timestamp("2019-03-01 09:00+09:00")),
    ]
    for number, given in enumerate(spellings):
        store.dataset("d").commit([{"year": number}], committed_at=given)
    times = [march(2019) + timedelta(milliseconds=n) for n in range(len(spellings))]
    assert [entry.time for entry in store.log("d")] == times[::-1]
    assert newest(store, "d@2019-03-01T00:00:00") == len(spellings) - 1


@pytest.mark.parametrize(
    ("given", "status", "message"),
    [
        ("01/02/2020", 2, "ISO format"),
        ("2001011200000", 2, "ISO format"),
        ("2020-03-01+02:00", 2, "ISO format"),
        ("2020-03-01 12:00 CST", 2, "ISO format"),
        ("2020-02-30", 2, "ISO format"),
        ("", 2, "ISO format"),
        ("1969-12-31", 2, "before 1970"),
        ("9999-01-01", 2, "in the future"),
        ("2019-03-01T00:59:59+01:00", 3, "before the commit that this one follows"),
    ],
)
def test_an_impossible_time_is_refused(store, cli, write, given, status, message):
    command = ("ingest", "--dataset-name", "d", "--source", write("in.csv", "a\n1\n"))
    assert cli(*command, "--committed-at", "2019-03-01").status == 0
    write("in.csv", "a\n2\n")
    for flags in [(), ("--dry-run",)]:
        outcome = cli(*command, "--committed-at", given, *flags)
        assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert [entry.time for entry in store.log("d")] == [march(2019)]
