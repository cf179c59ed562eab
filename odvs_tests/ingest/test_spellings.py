"""Reading never makes two different rows or keys equal."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs import InputError, steps
from odvs.ingest.batch import Batch

VERSIONS = "name,v\nx,3.1\nx,3.10\n"


@pytest.mark.parametrize(
    "pair",
    [
        ("3.1", "3.10"),
        ("3.0", "3"),
        ("1e+3", "1000"),
        ("3,1", "3,10"),
        ("1 000", "1000"),
        ("true", "TRUE"),
        ("13/1/2024", "13/01/2024"),
        ("2024-01-31", "2024-01-31 00:00:00"),
        ("2024-01-31T08:00:00+00:00", "2024-01-31T08:00:00Z"),
    ],
)
def test_rows_that_differ_in_spelling_alone_keep_their_text(deliver, stored, store, pair):
    result = deliver("name;v\n" + "".join(f"x;{cell}\n" for cell in (*pair, pair[0], "NA")))
    assert stored() == [("x", pair[0]), ("x", pair[1]), ("x", "NA")]
    assert (result.duplicates, result.null_words, store.info("d").rules["formats"]) == (1, {}, {})
    (warning,) = result.warnings
    assert f'"{pair[0]}" on line 2 of in.csv and "{pair[1]}" on line 3' in warning


def test_kept_duplicates_were_equal_in_the_source(deliver, stored):
    deliver(VERSIONS, keep_duplicates=True)
    assert stored() == [("x", "3.1"), ("x", "3.10")]


@pytest.mark.parametrize("options", [{}, {"newest_by": "n"}])
def test_keys_that_differ_in_spelling_alone_keep_their_text(deliver, stored, options):
    deliver("v,n\n3.1,1\n3.10,2\n", key=["v"], **options)
    assert stored() == [("3.1", 1), ("3.10", 2)]


def test_a_key_with_a_spare_zero_replaces_no_row_of_a_later_commit(deliver, stored):
    deliver("v,n\n3.9,1\n3.10,2\n", key=["v"])
    deliver("v,n\n3.1,3\n", incremental=True)
    assert stored() == [("3.9", 1), ("3.10", 2), ("3.1", 3)]


def test_a_key_with_a_spare_zero_replaces_no_row_of_an_earlier_commit(deliver, stored):
    deliver("v,n\n3.0,0\n3.1,1\n", key=["v"])
    with pytest.raises(InputError, match=r'(?s)"3\.10" on line 2.*--types "v=double"'):
        deliver("v,n\n3.10,2\n", incremental=True)
    deliver("v,n\n3.10,2\n", incremental=True, types={"v": "double"})
    assert stored() == [(3.0, 0), (3.1, 2)]


def test_two_spellings_in_rows_that_differ_otherwise_keep_their_type(deliver, stored):
    deliver("name,v,at\nx,2.5,2024-01-31T08:00:00+00:00\ny,2.50,2024-01-31T08:00:00Z\n")
    moment = datetime(2024, 1, 31, 8, tzinfo=UTC)
    assert stored() == [("x", 2.5, moment), ("y", 2.5, moment)]


@pytest.mark.parametrize(
    "options",
    [{"types": {"v": "double"}}, {"contract": {"columns": [{"name": "v", "dtype": "double"}]}}],
)
def test_a_declared_type_says_that_the_spellings_mean_the_same(deliver, stored, options):
    result = deliver(VERSIONS, **options)
    assert (stored(), result.duplicates, result.warnings) == ([("x", 3.1)], 1, [])


def test_a_column_that_the_dataset_stores_as_numbers_is_refused(deliver, stored):
    deliver("name,v\nx,3.1\n")
    with pytest.raises(InputError, match='--types "v=string" and --allow-breaking'):
        deliver(VERSIONS)
    deliver(VERSIONS, types={"v": "string"}, allow_breaking=True)
    assert stored() == [("x", "3.1"), ("x", "3.10")]


def test_a_column_that_orders_the_rows_is_refused(deliver):
    with pytest.raises(InputError, match='--types "v=double"'):
        deliver(VERSIONS, sort_columns=["v"])


def test_the_spellings_pass_between_processes(store, write, tmp_path):
    job = store.dataset("d").job(write("in.csv", VERSIONS))
    steps.transform(job, steps.ingest(job)).save(tmp_path / "batch")
    batch = steps.dedup(job, Batch.load(tmp_path / "batch"))
    assert batch.rows.column("v").to_pylist() == ["3.1", "3.10"]


@settings(max_examples=60)
@given(st.lists(st.tuples(*[st.sampled_from(["1", "1.0", "1.00", ".5", "0.5"])] * 2), min_size=1))
def test_as_many_rows_stay_as_there_are_different_lines(store, write, rows):
    job = store.dataset("d").job(write("in.csv", "a,b\n" + "".join(f"{a},{b}\n" for a, b in rows)))
    assert len(steps.dedup(job, steps.transform(job, steps.ingest(job))).rows) == len(set(rows))
