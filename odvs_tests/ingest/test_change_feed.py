"""An increment with a delete condition applies inserts, updates and deletes by key."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import odvs
import odvs.steps
from odvs.ingest import candidate
from odvs.ingest.batch import Batch
from odvs_tests.stock_readers import assert_stock_readers_agree, stock_table
from odvs_tests.storage.warehouse import stored_files

FEED = {"key": "id", "delete_when": "op = 'D'", "ignore_columns": "op"}


@pytest.fixture
def apply(store, write):
    """Ingest CSV text as an increment of the dataset `t`, and check that its report adds up."""

    def apply(text, name="in.csv", **options):
        source = write(name, text) if text else name
        options = {"incremental": True, "skip_benchmark": True} | options
        done = store.ingest(source, "t", **options)
        assert (
            done.rows_read == done.rows_kept + done.duplicates + done.empty_rows + done.stale_rows
        )
        return done

    return apply


def rows(store, revision="t"):
    return [tuple(row.values()) for row in store.read(revision).to_arrow().to_pylist()]


def changes(done):
    return done.added, done.removed, done.changed


def test_one_commit_inserts_updates_and_deletes(store, cli, write):
    write("all.csv", "id,n\n1,10\n2,20\n3,30\n")
    write("feed.csv", "Op,id,n\nU,1,11\nD,2,\nI,4,40\nD,9,\n")
    store.ingest("all.csv", "t", key="id")
    flags = "--incremental", "--delete-when", "Op = 'D'", "--ignore-columns", "Op", "--json"
    done = cli("ingest", "--source", "feed.csv", "--dataset-name", "t", *flags).json
    assert [done[n] for n in ("added", "removed", "changed")] == [1, 1, 1]
    assert [done[n] for n in ("rows_read", "rows_kept", "duplicates")] == [4, 3, 1]
    assert rows(store) == [(1, 11), (3, 30), (4, 40)]
    assert len(store.log("t")) == 2
    assert "Op = 'D'" in cli("info", "t").out
    assert_stock_readers_agree(stock_table(store, "t"), "main", store.read("t").to_arrow())


def test_the_last_change_of_a_key_wins_and_a_first_delivery_may_delete(store, apply):
    done = apply("op,id,n\nI,1,1\nI,2,2\nD,1,\nI,3,3\nI,1,1\nU,2,5\nU,2,2\nD,3,\nD,7,\n", **FEED)
    assert (rows(store), changes(done)) == ([(1, 1), (2, 2)], (2, 0, 0))
    done = apply("op,id,n\nD,1,\nI,1,9\n")
    assert (rows(store), changes(done)) == ([(1, 9), (2, 2)], (0, 0, 1))


def test_deletes_alone_may_lack_columns_and_may_empty_the_dataset(store, apply):
    apply("op,id,n\nD,1,\n", **FEED)
    assert rows(store) == []
    apply("op,id,n\nI,1,1.5\nI,2,2.5\n")
    done = apply('{"op": "D", "id": 1}\n{"op": "D", "id": 2}\n', "in.jsonl")
    assert (rows(store), changes(done), done.warnings) == ([], (0, 2, 0), [])
    assert apply("op,id\nD,1\n").status == "unchanged"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.csv", "op,id,n,day\nI,1,1,2024-01-01\nI,2,2,2024-01-02\nD,1,gone,-\n"),
        (
            "in.jsonl",
            '{"op":"I","id":1,"n":1,"day":"2024-01-01"}\n{"op":"I","id":2,"n":2,"day":"2024-01-02"}\n'
            '{"op":"D","id":1,"n":"","day":0}\n',
        ),
    ],
    ids=["csv", "jsonl"],
)
def test_the_other_cells_of_a_delete_trip_neither_types_nor_the_contract(store, apply, name, text):
    contract = {"columns": [{"name": "n", "nullable": False, "min_value": 1}]}
    apply(text, name, contract=contract, types={"day": "date"}, **FEED)
    assert store.read("t").to_arrow().schema.types == [pa.int64(), pa.int64(), pa.date32()]
    assert [row[:2] for row in rows(store)] == [(2, 2)]
    with pytest.raises(odvs.RejectedError, match="line 3"):
        apply("op,id,n\nD,2,\nI,3,0\n")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "frame"])
def test_a_feed_in_icebergs_form_applies(store, apply, write, suffix):
    """The dataset's own `change_type` is not the feed's `_change_type`."""
    store.dataset("t").commit(pa.table({"id": [1, 2, 3], "change_type": [5, 6, 7]}), key="id")
    kinds = ["UPDATE_BEFORE", "UPDATE_AFTER", "DELETE", "INSERT", "INSERT"]
    kinds += ["UPDATE_BEFORE", "UPDATE_AFTER"] * 2
    feed = pa.table(
        {
            "id": [1, 1, 3, 4, 5, 4, 4, 4, 4],
            "change_type": [5, 50, 7, 8, 9, 8, 80, 80, 8],
            "_change_type": kinds,
            "_commit_snapshot_id": [2**62] * 9,
        }
    )
    options = {
        "delete_when": "_change_type IN ('DELETE', 'UPDATE_BEFORE')",
        "ignore_columns": ["_change_type", "_commit_snapshot_id"],
    }
    pyarrow.csv.write_csv(feed, "f.csv")
    pq.write_table(feed, "f.parquet")
    write("f.jsonl", "\n".join(map(json.dumps, feed.to_pylist())))
    if suffix == "frame":
        done = store.dataset("t").commit(feed.to_pandas(), incremental=True, **options)
    else:
        done = apply(None, f"f.{suffix}", **options)
    assert (rows(store), changes(done)) == ([(1, 50), (2, 6), (4, 8), (5, 9)], (2, 1, 1))
    assert list(store.read("t").to_pandas()) == ["id", "change_type"]
    apply("id,change_type\n2,60\n")
    assert rows(store)[1] == (2, 60)


def test_the_empty_cells_of_a_frames_deletes_do_not_make_floats_of_integers(store):
    dataset = store.dataset("t")
    dataset.commit(pd.DataFrame({"id": [1, 2], "n": [1, 2], "x": [1, 2]}))
    feed = pd.DataFrame({"op": ["U", "D"], "id": [1, 2], "n": [5, None], "x": [0.5, None]})
    done = dataset.commit(feed, incremental=True, **FEED)
    assert [change.column for change in done.schema_changes] == ["x"]
    assert store.read("t").to_pandas().dtypes.tolist() == ["int64", "int64", "float64"]
    assert rows(store) == [(1, 5, 0.5)]


def test_a_writer_that_loses_a_race_heeds_the_winners_delete(store, apply, write):
    apply("op,id,at\nI,1,1\n", newest_by="at", **FEED)
    job = store.dataset("t").job(write("late.csv", "op,id,at\nU,2,2\nD,3,2\n"), incremental=True)
    batch = odvs.steps.dedup(job, odvs.steps.transform(job, odvs.steps.ingest(job)))
    apply("op,id,at\nD,2,3\n")
    assert odvs.steps.commit(job, batch).stale_rows == 1
    assert apply("op,id,at\nI,2,1\nI,3,1\n").stale_rows == 2
    assert rows(store) == [(1, 1)]
    assert len(stored_files(store, "*-tombstones.parquet")) == 2


def test_a_condition_sees_typed_values_of_stored_and_ignored_columns(store, apply):
    options = {"delete_when": '__deleted OR "Stock Level" < 0', "ignore_columns": "__deleted"}
    apply("id,Stock Level,__deleted\n1,5,false\n2,-1,\n3,9, true\n4,10,\n", key="id", **options)
    assert rows(store) == [(1, 5), (4, 10)]


def test_files_that_lack_columns_keep_the_cells_of_earlier_changes(store, apply, write):
    apply("op,id,a,b\nI,1,1,1\nI,2,2,2\n", **FEED)
    write("feed/1.csv", "op,id,a\nU,1,10\nU,2,20\n")
    write("feed/2.csv", "op,id,b\nU,1,11\n")
    write("feed/3.csv", "op,id\nD,2\n")
    assert changes(apply(None, "feed")) == (0, 1, 1)
    assert rows(store) == [(1, 10, 11)]


def test_deletes_are_never_stored_as_rows_for_want_of_the_option(store, apply):
    apply("id,n\n1,1\n2,2\n3,3\n", key="id")
    assert apply("op,id,n\nU,1,1\n", **FEED).status == "committed"
    assert changes(apply("op,id,n\nD,1,\n")) == (0, 1, 0)
    assert apply("id,n\n4,4\n").warnings == ['The source lacks "op", so it deletes no row.']
    with pytest.raises(odvs.RejectedError, match='lacks "op", which the dataset remembers'):
        apply("operation,id,n\nD,2,\n")
    with pytest.raises(odvs.RejectedError, match="1 delete, the first on line 3") as error:
        apply("op,id,n\nU,3,3\nD,2,\n", incremental=False)
    assert "--incremental" in error.value.remedy
    store.dataset("t").commit(store.read("t").to_pandas().assign(more=1))
    store.restore("t@HEAD~4")
    with pytest.raises(odvs.RejectedError, match="took that back"):
        apply("op,id,n\nD,2,\n")
    assert rows(store) == [(1, 1), (2, 2), (3, 3)]


def test_a_list_of_keys_to_delete_leaves_no_rule(store, apply):
    apply("id,n\n1,1\n2,2\n", key="id")
    assert changes(apply("id\n1\n", delete_when="true")) == (0, 1, 0)
    apply("id,n\n2,5\n")
    assert rows(store) == [(2, 5)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": None}, "by their key"),
        ({"delete_when": "opp = 'D'"}, 'no column "opp" for --delete-when'),
        ({"delete_when": 'op = "D"'}, 'no column "D" for --delete-when'),
        ({"delete_when": "op = 'D'; DROP TABLE t"}, "not one SQL condition"),
        ({"delete_when": "id IN (FROM 'in.csv')"}, "not one SQL condition"),
        ({"delete_when": "op = 1"}, "cannot be evaluated"),
        ({"ignore_columns": "opp"}, 'no column "opp" for --ignore-columns'),
        ({"ignore_columns": ["op", "at"], "newest_by": "at"}, '"at" is ignored'),
        ({"ignore_columns": ["op", "id", "at"]}, "no column"),
        ({"newest_by": "at"}, '1 delete with no value in "at", the first on line 3'),
        ({"newest_by": "id"}, "part of the key"),
        ({"engine": "spark"}, "Spark does not apply"),
    ],
)
def test_mistakes_are_refused(store, apply, options, cause):
    with pytest.raises((odvs.InputError, odvs.RejectedError), match=cause):
        apply("op,id,at\nI,1,1\nD,2,\n", **FEED | options)
    with pytest.raises(odvs.NotFoundError):
        store.read("t")


def test_a_row_that_another_dataset_refers_to_is_not_deleted(store, apply):
    apply("op,id\nI,1\nI,2\n", **FEED)
    store.dataset("orders").commit(pd.DataFrame({"customer": [1]}))
    link = {"columns": ["customer"], "dataset": "t", "references": ["id"]}
    store.registry.constrain("orders", foreign_keys=[link])
    with pytest.raises(odvs.RejectedError, match="orders"):
        apply("op,id\nD,1\n")
    assert changes(apply("op,id\nD,2\n")) == (0, 1, 0)


def test_a_small_feed_is_not_compared_with_the_whole_head(store, apply, monkeypatch):
    store.dataset("t").commit(pa.table({"id": range(5000), "at": [1] * 5000}), key="id")
    monkeypatch.delattr(candidate, "compare_with_head")
    done = apply("op,id,at\nD,0,2\nU,7,2\nD,4999,2\nI,5000,2\n", newest_by="at", **FEED)
    assert (changes(done), done.rows) == ((1, 2, 1), 4999)
    assert rows(store) == [(n, 1 + (n in (7, 5000))) for n in range(1, 5001) if n != 4999]


def test_a_saved_batch_keeps_its_deletes(store, apply, write, tmp_path):
    apply("op,id\nI,1\nI,2\n", **FEED)
    job = store.dataset("t").job(write("d.csv", "op,id\nD,1\n"), incremental=True)
    odvs.steps.transform(job, odvs.steps.ingest(job)).save(tmp_path / "batch")
    odvs.steps.commit(job, odvs.steps.dedup(job, Batch.load(tmp_path / "batch")))
    assert rows(store) == [(2,)]


@pytest.mark.parametrize("text", ["op,id\nI,1\n  \nI,2\n", "id,op\n1,I\n  \n2,I\n"])
@pytest.mark.parametrize("trim_text", [None, False])
def test_a_line_of_spaces_is_no_change(store, write, text, trim_text):
    options = {"key": "id", "delete_when": "op = 'D'", "ignore_columns": "op"}
    done = store.ingest(write("f.csv", text), "t", incremental=True, trim_text=trim_text, **options)
    assert (rows(store), done.empty_rows) == ([(1,), (2,)], 1)
