"""A declaration with `delete_when` removes rows, and no guard takes that for a loss."""

from odvs_tests.assets.conftest import DAILY, Ticker
from odvs_tests.assets.runs import column, failure

FEED = {"key": "id", "incremental": True, "delete_when": "op = 'D'", "ignore_columns": "op"}
FEED |= {"skip_benchmark": True}
DAY = "2024-03-01"


def test_deliveries_may_come_late(declare, write, lasting_instance, store):
    tick = Ticker(lasting_instance)
    declare("Users", source="in/{version}.csv", newest_by="seq", **FEED)
    write("in/v2.csv", "op,id,seq\nD,a,3\nI,c,4\n")
    assert tick("users_arrivals") == ["v2"]
    write("in/v1.csv", "op,id,seq\nI,a,1\nI,b,2\n")
    write("in/v3.csv", "op,id,seq\nD,c,5\n")
    ran = [name for _ in range(3) for name in tick("users_arrivals")]
    assert (sorted(ran), column(store, "users", "id")) == (["v1", "v3"], ["b"])


def test_a_windows_old_file_does_not_bring_a_deleted_row_back(declare, write, tick, store):
    declare("Users", source="in/{date}*.csv", partitions=DAILY, **FEED)
    first = f"op,id,at\nI,a,{DAY}\nI,b,{DAY}\n"
    write(f"in/{DAY}-1.csv", first)
    assert tick("users_arrivals") == [DAY]
    write(f"in/{DAY}-2.csv", "op,id\nD,a\n")
    assert (tick("users_arrivals"), tick("users_arrivals")) == ([DAY], [])
    write(f"in/{DAY}-1.csv", first + "\n")
    assert tick("users_arrivals") == [f"{DAY}!"]
    assert f"{DAY}-2.csv" in failure(tick.runs[-1])[1]
    assert column(store, "users", "id") == ["b"]


def test_a_feed_that_deletes_too_much_fails_its_run(declare, write, lasting_instance, store):
    tick = Ticker(lasting_instance)
    write(bounds := "bounds.yaml", "changes: {max_removed_fraction: 0.4}")
    declare("Users", source="in/{version}.csv", contract=bounds, **FEED)
    write("in/v1.csv", "op,id\nI,a\nI,b\n")
    assert tick("users_arrivals") == ["v1"]
    write("in/v2.csv", "op,id\nD,a\n")
    assert tick("users_arrivals") == ["v2!"]
    assert "max_removed_fraction" in failure(tick.runs[-1])[1]
    assert column(store, "users", "id") == ["a", "b"]

    declare("Users", source="in/{version}.csv", contract=bounds, allow_large_change=True, **FEED)
    write("in/v3.csv", "op,id\nD,b\n")
    assert "v3" in tick("users_arrivals")
    assert "b" not in column(store, "users", "id") and store.log("users")[0].large_change
