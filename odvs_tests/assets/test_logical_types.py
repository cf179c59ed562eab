"""Logical types and json through Dagster's ops, which hand their rows on as files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs_tests.assets.conftest import DAILY
from odvs_tests.assets.runs import materialized, records
from odvs_tests.logical_types import UUIDS, all_of, commit_rows

SOURCES = {"typed": "typed_source.parquet", "chat": "chat_source.jsonl"}


@pytest.mark.parametrize(
    "name, column, shown",
    [("typed", "uid", UUIDS[1]), ("chat", "content", '[{"type":"text","text":" hi\\n"}]')],
)
def test_a_run_commits_what_the_library_does(store, run_job, name, column, shown):
    commit_rows(store, name)

    result = run_job(dataset="copy", version="v1", source=SOURCES[name], key=["id"])

    assert all_of(store, "copy") == all_of(store, name)
    [metadata] = materialized(result).values()
    assert records(metadata["preview"])[1][column] == shown


def test_days_of_nanoseconds_are_loaded_and_derived_with_their_json(
    store, declare, materialize, tmp_path
):
    midnight = 1_709_337_600 * 10**9
    (tmp_path / "in").mkdir()
    for day, moment in {"01": midnight - 1, "02": midnight + 1}.items():
        columns = {
            "at": pa.array([moment], pa.timestamp("ns")),
            "doc": pa.array([f'{{"day": ["{day}"]}}'], pa.json_()),
        }
        pq.write_table(pa.table(columns), f"in/2024-03-{day}.parquet")
    declare("events", source="in/{date}.parquet", partitions=DAILY)
    sql = 'SELECT "at", doc.day AS day FROM events'
    declare("days", inputs={"events": "window"}, sql=sql, partitions=DAILY)

    for name in ("events", "days"):
        for day in ("2024-03-01", "2024-03-02"):
            assert materialize(name, day).success

    assert store.read("days").records(0, 9) == [
        {"at": "2024-03-01 23:59:59.999999999", "day": ["01"]},
        {"at": "2024-03-02 00:00:00.000000001", "day": ["02"]},
    ]
