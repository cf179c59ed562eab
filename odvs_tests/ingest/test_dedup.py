import itertools

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs import InputError, RejectedError, steps

NAMES = (f"d{number}" for number in itertools.count())


def as_csv(header, rows):
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    return "\n".join([header, *lines]) + "\n"


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, 1, 2]),
            st.sampled_from([None, '""', "a"]),
            st.sampled_from(["0.0", "-0.0", "1.5", "2.5", "NaN"]),
        )
    )
)
def test_the_first_of_equal_rows_is_kept(store, write, rows):
    job = store.dataset("d").job(write("in.csv", as_csv("n,s,x", rows)))
    batch = steps.dedup(job, steps.transform(job, steps.ingest(job)))
    firsts = [at for at, row in enumerate(rows) if row not in rows[:at]]
    assert batch.source_rows.tolist() == firsts
    assert batch.report.duplicates == len(rows) - len(firsts)


def test_rows_are_compared_after_the_transforms(deliver, stored):
    assert deliver("a,b\nx,1\n x ,1\n").duplicates == 1
    assert stored() == [("x", 1)]


@pytest.mark.parametrize("key", [None, "a"])
def test_duplicates_are_kept_on_request(deliver, stored, key):
    assert deliver("a\n1\n2\n1\n", keep_duplicates=True, key=key).duplicates == 0
    assert stored() == [(1,), (2,), (1,)]


def test_different_rows_with_one_key_are_refused_with_the_key_and_lines(store, deliver):
    with pytest.raises(RejectedError) as refusal:
        deliver("Shop,day,n\nx,,1\nx,1,2\nx,,1\nx,,3\n", key=["Shop", "day"])
    assert 'shop="x", day=null: line 2 of in.csv and line 5 of in.csv' in refusal.value.cause
    assert store.datasets() == []


def test_an_increment_drops_rows_that_any_earlier_delivery_brought(deliver, stored):
    deliver("a,b\n1,\n")
    deliver("a,b\n2,x\n", incremental=True)
    result = deliver("a,b\n3,y\n1,\n2,x\n3,y\n", incremental=True)
    assert (result.added, result.duplicates, result.rows) == (1, 3, 3)
    assert stored() == [(1, None), (2, "x"), (3, "y")]


def test_an_increment_updates_by_a_key_in_which_null_matches_null(deliver, stored):
    deliver("a,b,n\n1,,1\n1,x,2\n,,3\n", key=["a", "b"])
    result = deliver("b,a,n\n,,30\ny,1,4\nx,1,2\n,1,10\n", incremental=True)
    assert (result.added, result.changed, result.removed, result.duplicates) == (1, 2, 0, 1)
    assert stored() == [(1, None, 10), (1, "x", 2), (None, None, 30), (1, "y", 4)]


def test_by_default_the_source_is_the_whole_new_state(deliver, stored):
    deliver("id,n\n1,1\n2,2\n3,3\n", key="id")
    result = deliver("id,n\n4,4\n2,20\n3,3\n")
    assert (result.added, result.changed, result.removed) == (1, 1, 1)
    assert stored() == [(4, 4), (2, 20), (3, 3)]


def test_a_key_that_the_head_breaks_is_refused(deliver):
    deliver("id,n\n1,1\n1,2\n")
    with pytest.raises(RejectedError, match='id="1": row 1 of the head and row 2 of the head'):
        deliver("id,n\n2,1\n", key="id", incremental=True)


def test_a_late_file_does_not_undo_newer_values(deliver, stored):
    deliver("id,at,v\n1,5,new\n2,5,old\n", key="id", newest_by="at")
    result = deliver("id,at,v\n1,4,late\n1,,none\n2,6,newer\n2,6,newer\n,,\n", incremental=True)
    assert stored() == [(1, 5, "new"), (2, 6, "newer")]
    account = (result.rows_kept, result.duplicates, result.empty_rows, result.stale_rows)
    assert account == (1, 1, 1, 2)


ROWS = st.tuples(
    st.sampled_from([None, 1, 2]), st.sampled_from([None, 9, 10]), st.sampled_from(["a", "b"])
)


@settings(max_examples=25)
@given(st.lists(st.lists(ROWS, min_size=1, max_size=4), min_size=2, max_size=3), st.data())
def test_deliveries_in_any_order_with_repeats_end_in_the_newest_rows(
    store, write, stored, deliveries, data
):
    oldest_first = sorted(itertools.chain(*deliveries), key=lambda row: (row[1] or 0, row[2]))
    expected = {row[0]: row for row in oldest_first}
    repeats = data.draw(st.lists(st.sampled_from(deliveries), max_size=1))
    name, options = next(NAMES), {"key": "id", "newest_by": "at", "incremental": True}
    for rows in data.draw(st.permutations(deliveries + repeats)):
        source = write("in.csv", as_csv("id,at,v", rows))
        result = store.ingest(source, name, skip_benchmark=True, **options)
        assert len(rows) == result.rows_kept + result.duplicates + result.stale_rows
    assert sorted(stored(name), key=str) == sorted(expected.values(), key=str)


def test_a_frame_is_upserted_by_its_newest_rows(store, stored):
    options = {"key": "id", "newest_by": "at", "incremental": True}
    store.dataset("d").commit(pa.table({"id": [1, 1, 2], "at": [2, 1, 1]}), **options)
    store.dataset("d").commit(pa.table({"id": [1, 2], "at": [1, 3]}), **options)
    assert stored() == [(1, 2), (2, 3)]


def test_newest_by_a_text_column_must_be_confirmed(deliver):
    text, rules = "id,at\n1,1/2/2024\n", {"key": "id", "newest_by": "at"}
    with pytest.raises(InputError, match="--date-format"):
        deliver(text, **rules)
    result = deliver(text, types={"at": "string"}, **rules)
    assert "sorts last" in result.warnings[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"key": "idd"}, 'Did you mean "id"'), ({"newest_by": "n"}, "Pass --key too")],
)
def test_rules_that_cannot_apply_are_refused(deliver, options, message):
    with pytest.raises(InputError, match=message):
        deliver("id,n\n1,2\n", **options)
