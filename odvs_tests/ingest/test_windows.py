from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odvs
from odvs.orchestration import Window, timeline


def day(number, column="at", zone=UTC):
    start = datetime(2024, 3, number, tzinfo=zone)
    return Window(column, start, start + timedelta(days=1))


@pytest.fixture
def load(store, write):
    def load(number, *rows, header="id,at,n", **options):
        source = write(f"{number}.csv", "\n".join([header, *rows, ""]))
        return store.ingest(source, "d", window=day(number), **options)

    return load


def ids(store, revision="d"):
    return store.read(revision).to_arrow()["id"].to_pylist()


def test_a_run_replaces_its_window_and_no_other(load, store):
    load(2, "3,2024-03-02 00:00:00,1", "4,2024-03-02 23:59:59,1", key=["id"])
    load(1, "1,2024-03-01 08:00:00,1", "2,2024-03-01 09:00:00,1")

    result = load(
        1, "2,2024-03-01 09:00:00,7", "5,2024-03-01 10:00:00,1", "5,2024-03-01 10:00:00,1"
    )

    assert (result.added, result.removed, result.changed, result.duplicates) == (1, 1, 1, 1)
    assert ids(store) == [2, 5, 3, 4]
    assert store.info("d").rules["partition_columns"] == ["day(at)"]


def test_the_same_rows_again_make_no_commit(load, store):
    first = load(1, "1,2024-03-01,1")
    second = load(2, "2,2024-03-02,1")

    assert load(1, "1,2024-03-01,1").status == "unchanged"
    assert timeline(store, "d").last_change(second.snapshot_id, day(1)) == first.snapshot_id


def test_a_header_alone_empties_the_window_even_as_the_first_commit(load, store):
    load(3)
    load(1, "1,2024-03-01,1")
    load(2, "2,2024-03-02,1")

    assert load(1, allow_shrink=True).removed == 1
    assert ids(store) == [2]


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ("2,2024-03-02 00:00:00,1", 'line 3 of 1.csv: at="2024-03-02 00:00:00"'),
        ("2,,1", "line 3 of 1.csv: at=null"),
        ("2,yesterday,1", 'line 3 of 1.csv: at="yesterday"'),
    ],
)
def test_a_row_outside_the_window_is_named(load, store, row, named):
    with pytest.raises(odvs.RejectedError, match=named):
        load(1, "1,2024-03-01 10:00:00,1", row)

    assert store.datasets() == []


@pytest.mark.parametrize("incremental", [False, True])
def test_a_key_of_another_window_is_rejected(load, store, incremental):
    load(1, "1,2024-03-01,1", key=["id"])

    with pytest.raises(odvs.RejectedError, match=r'id="1": line 3 of 2.csv.* at="2024-03-01"'):
        load(2, "2,2024-03-02,1", "1,2024-03-02,1", incremental=incremental)

    assert ids(store) == [1]


def test_a_window_need_not_have_the_columns_that_later_ones_brought(load, store):
    load(1, "1,2024-03-01,1")
    load(3, "3,2024-03-03,1,new", header="id,at,n,more")

    assert load(1, "1,2024-03-01,1").status == "unchanged"
    load(2, "2,2024-03-02,1", allow_breaking=True)
    assert store.read("d").to_arrow()["more"].to_pylist() == [None, None, "new"]
    with pytest.raises(odvs.RejectedError, match='dropped "more"'):
        load(4, "4,2024-03-04,1")


def test_a_window_that_may_break_the_schema_leaves_other_windows_their_values(load, store):
    load(1, "1,2024-03-01,7")

    load(2, "2,2024-03-02", header="id,at", allow_breaking=True)

    assert store.read("d").to_arrow()["n"].to_pylist() == [7, None]


@pytest.mark.parametrize("left", [0, 50])
def test_a_window_is_emptied_or_halved_only_on_request(load, store, left):
    rows = [f"{number},2024-03-02,1" for number in range(100)]
    load(1, *(f"{-number},2024-03-01,1" for number in range(1, 301)))
    load(2, *rows)

    with pytest.raises(odvs.RejectedError, match=f"2024-03-02 00:00 .* from 100 rows to {left}"):
        load(2, *rows[:left])

    assert load(2, *rows[:51]).rows == 351
    assert load(2, *rows[:0], allow_shrink=True).rows == 300


@pytest.mark.parametrize(
    "later", [pa.array([0.5]), pa.array([Decimal("0.5")], pa.decimal128(38, 2))]
)
def test_a_sum_widens_unless_a_stored_value_would_change(store, later):
    def commit(dataset, number, total):
        rows = pa.table({"at": [date(2024, 3, number)], "total": total})
        return store.dataset(dataset).commit(rows, window=day(number))

    for dataset, total in (("small", 3), ("large", 10**37 + 1)):
        commit(dataset, 1, pa.array([Decimal(total)], pa.decimal128(38, 0)))

    assert [change.change for change in commit("small", 2, later).schema_changes] == ["widened"]
    assert store.read("small").to_arrow()["total"].to_pylist() == [3, 0.5]
    with pytest.raises(odvs.RejectedError, match='retyped "total"'):
        commit("large", 2, later)


def test_an_incremental_run_adds_to_its_window(load, store):
    load(1, "1,2024-03-01,1", key=["id"])

    load(1, "2,2024-03-01,1", incremental=True)

    assert ids(store) == [1, 2]


def test_instants_go_by_the_zone_and_wall_clock_times_by_the_clock(store):
    window = day(1, zone=ZoneInfo("Asia/Tokyo"))
    early = datetime(2024, 2, 29, 15)

    store.dataset("zoned").commit(pa.table({"at": [early.replace(tzinfo=UTC)]}), window=window)
    store.dataset("plain").commit(pa.table({"at": [datetime(2024, 3, 1, 23)]}), window=window)
    with pytest.raises(odvs.RejectedError, match="from 2024-03-01 00:00 JST"):
        store.dataset("plain").commit(pa.table({"at": [early]}), window=window)


def test_windows_that_another_writer_mixed_stay_as_they_are(load, store, write):
    rows = ["1,2024-03-01,1", "2,2024-03-02,1", "3,2024-03-01,1"]
    store.ingest(write("all.csv", "\n".join(["id,at,n", *rows])), "d")

    assert load(1, rows[0], rows[2], partition_columns=[]).status == "unchanged"


def test_windows_that_run_at_once_all_land(write):
    def run(number):
        source = write(f"{number}.csv", f"id,at\n{number},2024-03-{number:02}\n")
        odvs.open().ingest(source, "d", window=day(number), key=["id"], skip_benchmark=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(12, 0, -1)))

    assert ids(odvs.open()) == list(range(1, 13))


@settings(max_examples=15)
@given(
    runs=st.lists(
        st.tuples(st.integers(1, 3), st.lists(st.integers(0, 2), max_size=3)), max_size=6
    ),
    partitioning=st.sampled_from([None, [], ["month(at)"]]),
)
def test_any_runs_leave_each_window_with_its_last_rows(tmp_path_factory, runs, partitioning):
    store, model, changed_by = odvs.open(tmp_path_factory.mktemp("home")), {}, {}
    schema = pa.schema([("at", pa.date32()), ("n", pa.int64())])
    for number, values in runs:
        rows = [{"at": date(2024, 3, number), "n": n} for n in values]
        before = timeline(store, "d")
        result = store.dataset("d").commit(
            pa.Table.from_pylist(rows, schema),
            window=day(number),
            partition_columns=partitioning,
            allow_shrink=True,
        )
        differs = sorted(values) != sorted(row["n"] for row in model.get(number, []))
        changed_by |= {number: result.snapshot_id} if differs else {}
        model[number] = rows

        history = timeline(store, "d")
        assert store.read("d").to_arrow().to_pylist() == [
            r for n in sorted(model) for r in model[n]
        ]
        assert history.changed_times(before and before.head, history.head, "at") == (
            {datetime(2024, 3, number)} if differs else set()
        )
        for other in (1, 2, 3):
            assert history.last_change(history.head, day(other)) == changed_by.get(other)
            assert history.sample(history.head, day(other), 1)[0] == len(model.get(other, []))


def test_values_in_a_new_column_and_a_dropped_column_are_changes(store):
    days = [date(2024, 3, 1), date(2024, 3, 2)]
    commit = store.dataset("d").commit
    first = commit(pa.table({"at": days, "n": [1, 2]})).snapshot_id
    second = commit(pa.table({"at": days, "n": [1, 2], "more": [None, "x"]})).snapshot_id
    third = commit(pa.table({"at": days, "more": [None, "x"]}), allow_breaking=True).snapshot_id

    history = timeline(store, "d")
    assert history.changed_times(first, second, "at") == {datetime(2024, 3, 2)}
    assert len(history.changed_times(second, third, "at")) == 2
