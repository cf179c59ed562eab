"""A whole state does not empty or halve a dataset by accident."""

import pyarrow as pa
import pytest

import odvs
from odvs.orchestration import Series
from odvs.steps import commit, dedup, ingest, transform


def numbers(stop, start=0):
    return "n\n" + "".join(f"{n}\n" for n in range(start, stop))


@pytest.mark.parametrize(("before", "after"), [(1000, 0), (1000, 101), (100, 50), (1, 0)])
def test_it_is_refused_unless_it_is_meant(deliver, cli, write, store, before, after):
    deliver(numbers(before))
    command = "ingest", "--source", write("cut.csv", numbers(after)), "--dataset-name", "d"
    for outcome in (cli(*command), cli(*command, "--dry-run"), cli(*command, "--branch", "b")):
        assert outcome.status == 3
        assert "--incremental" in outcome.err
        assert "--allow-shrink" in outcome.err
    assert store.info("d").rows == before
    assert cli(*command, "--allow-shrink", "--json").json["rows"] == after


@pytest.mark.parametrize(("before", "after"), [(100, 51), (99, 1), (0, 0)])
def test_a_lesser_loss_is_committed(deliver, before, after):
    deliver(numbers(before))
    assert deliver(numbers(after)).rows == after


def test_a_frame_is_held_to_it_and_a_query_is_not(deliver, store):
    deliver(numbers(100))
    with pytest.raises(odvs.RejectedError, match="from 100 rows to 1"):
        store.dataset("d").commit(pa.table({"n": [1]}))
    assert store.dataset("d").commit(store.sql("FROM d WHERE n < 3")).rows == 3


def test_the_head_that_it_lands_on_is_judged(deliver, store, write):
    deliver(numbers(100))
    job = store.dataset("d").job(write("next.csv", numbers(101)))
    batch = dedup(job, transform(job, ingest(job)))
    deliver(numbers(300, 100), incremental=True)
    with pytest.raises(odvs.RejectedError, match="from 300 rows to 101"):
        commit(job, batch)


def test_an_earlier_delivery_may_be_smaller_than_a_later_one(deliver, store):
    series = Series(("v1", "v2"))
    deliver(numbers(300), version="v2", series=series)
    for _ in range(2):
        assert deliver(numbers(1), version="v1", series=series).rows == 1
    assert store.info("d").rows == 300


@pytest.mark.parametrize(
    ("meanwhile", "kept", "message"),
    [
        (200, numbers(10), "from 200 rows to 10"),
        (900, numbers(10), "from 200 rows to 10"),
        (130, numbers(200, 70), "from 130 rows to 60"),
    ],
    ids=["unmoved", "grown", "shrunk"],
)
def test_a_working_copy_that_is_cut_off_is_refused(deliver, cli, write, meanwhile, kept, message):
    deliver(numbers(200), key=["n"])
    cli("checkout", "d")
    deliver(numbers(meanwhile))
    write("d.csv", kept)
    for refused in (cli("commit"), cli("commit", "--dry-run")):
        assert (refused.status, message in refused.err) == (3, True), refused.err
    assert cli("commit", "--allow-shrink").status == 0
