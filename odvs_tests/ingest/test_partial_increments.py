"""Increments that lack columns of the dataset, or retype them."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from odvs import InputError, RejectedError

HEAD = "id,a,b\n1,1,x\n2,2,y\n3,3,z\n"


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def folder(request):
    """Write each table of columns as a file of the folder `in`."""

    def folder(*tables):
        Path("in").mkdir()
        for number, table in enumerate(map(pa.table, tables)):
            path = Path(f"in/{number}.{request.param}")
            if request.param == "jsonl":
                path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
            else:
                (pq.write_table if request.param == "parquet" else pa.csv.write_csv)(table, path)
        return "in"

    return folder


@pytest.mark.parametrize("allow_breaking", [False, True])
def test_a_lacking_column_keeps_its_values(store, deliver, stored, folder, allow_breaking):
    deliver(HEAD, key=["id"])
    source = folder({"id": [1, 2, 4], "a": [10, 2, 40]})
    result = store.ingest(source, "d", incremental=True, allow_breaking=allow_breaking)
    assert stored() == [(1, 10, "x"), (2, 2, "y"), (3, 3, "z"), (4, 40, None)]
    assert (result.added, result.changed, result.duplicates) == (1, 1, 1)
    assert result.schema_changes == []
    assert store.ingest(source, "d", incremental=True).status == "unchanged"


def test_in_a_frame_that_also_adds_and_widens_columns(store, deliver, stored):
    deliver(HEAD, key=["id"])
    store.dataset("d").commit(pa.table({"id": [2], "a": [2.5], "c": [True]}), incremental=True)
    assert stored() == [(1, 1, "x", None), (2, 2.5, "y", True), (3, 3, "z", None)]


def test_without_a_key(store, deliver, stored, folder):
    deliver("a,b\n1,x\n")
    store.ingest(folder({"a": [2]}), "d", incremental=True)
    assert stored() == [(1, "x"), (2, None)]


def test_each_file_changes_only_its_own_columns(store, deliver, stored, folder):
    deliver(HEAD, key=["id"])
    source = folder({"id": [1, 4], "a": [10, 40]}, {"id": [2, 3], "b": ["new", None]})
    store.ingest(source, "d", incremental=True)
    assert stored() == [(1, 10, "x"), (2, 2, "new"), (3, 3, None), (4, 40, None)]


@pytest.mark.parametrize("has_head", [False, True])
def test_the_newest_row_takes_what_it_lacks_from_the_newest_that_has_it(
    store, deliver, stored, folder, has_head
):
    rules = {"key": ["id"], "newest_by": "t"}
    if has_head:
        deliver("id,t,a,b\n1,1,1,1\n2,5,2,2\n", **rules)
    source = folder(
        {"id": [1, 2], "t": [2, 2], "a": [10, 20], "b": [11, 21]},
        {"id": [1, 2], "t": [9, 9], "a": [100, 200]},
    )
    result = store.ingest(source, "d", incremental=True, **rules)
    assert stored() == [(1, 9, 100, 11), (2, 9, 200, 2 if has_head else 21)]
    assert (result.rows_kept, result.stale_rows) == (2, 2)
    assert store.ingest(source, "d", incremental=True).status == "unchanged"


def test_an_increment_may_lack_a_column_of_the_layout(deliver, stored):
    deliver(HEAD, key=["id"], partition_columns=["b"], sort_columns=["b"])
    deliver("id,a\n2,20\n", incremental=True)
    assert stored() == [(1, 1, "x"), (2, 20, "y"), (3, 3, "z")]


@pytest.mark.parametrize("text", ["a,b\n1,x\n", "id,b\n1,x\n"])
def test_it_may_not_lack_the_key_or_the_time(deliver, text):
    deliver(HEAD, key=["id"], newest_by="a")
    with pytest.raises((InputError, RejectedError), match=r"--key|--newest-by"):
        deliver(text, incremental=True)


def test_a_file_with_none_of_the_columns_is_refused(deliver):
    deliver("a,b\n1,2\n")
    with pytest.raises(RejectedError, match="lacks all of the dataset's columns"):
        deliver("c,d\n1,2\n", incremental=True)


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("2.50", "word", {}),
        ("TRUE", "word", {}),
        ("31/01/2024", "word", {}),
        ("007", "5", {"types": {"v": "long"}}),
        ("2.5", "5", {"types": {"v": "long"}}),
        ("9007199254740993", "0.5", {"types": {"v": "double"}}),
    ],
)
def test_a_retyping_never_alters_untouched_rows(deliver, stored, old, new, options):
    deliver(f"id,v\n1,{old}\n", key=["id"])
    before = stored()
    with pytest.raises(RejectedError, match="commit the whole"):
        deliver(f"id,v\n2,{new}\n", incremental=True, allow_breaking=True, **options)
    assert stored() == before


def test_whole_numbers_become_text_with_their_digits(deliver, stored):
    deliver("id,v\n1,12\n", key=["id"])
    deliver("id,v\n2,A7\n", incremental=True, allow_breaking=True)
    assert stored() == [(1, "12"), (2, "A7")]


def test_the_newest_row_is_not_chosen_by_numbers_that_stayed_text(deliver, stored):
    text, rules = "id,t\n1,9\n1,10\n2,soon\n", {"key": ["id"], "newest_by": "t"}
    with pytest.raises(InputError, match='--types "t=string"'):
        deliver(text, **rules)
    deliver(text, types={"t": "string"}, **rules)
    assert stored() == [(1, "9"), (2, "soon")]
