"""Arrow files and streams, ORC files, and the folders of Hugging Face's `save_to_disk`."""

import gzip
import io
from datetime import date, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import orc

from datasets import ClassLabel, Dataset, DatasetDict, load_from_disk
from odvs import InputError

TABLE = pa.table(
    {
        "id": [1, 2, 2**53 + 1],
        "code": ["008", "    x\n", None],
        "day": [date(2024, 1, 31), None, date(1, 1, 1)],
        "at": [datetime(2024, 1, 31, 10, 0, 0, 5), None, None],
        "tags": [["a"], [], None],
    }
)


def as_arrow(new_writer, **options):
    file = io.BytesIO()
    with new_writer(file, TABLE.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(TABLE, max_chunksize=2)
    return file.getvalue()


def as_orc():
    orc.write_table(TABLE, file := io.BytesIO())
    return file.getvalue()


FILES = {
    "in.feather": as_arrow(pa.ipc.new_file, compression="lz4"),
    "in.arrows": as_arrow(pa.ipc.new_stream),
    "in.orc": as_orc(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_its_table_under_any_name(store, write, name):
    write(f"folder/{name}", FILES[name])
    store.ingest("folder", "d")
    assert store.read("d").to_arrow().to_pylist() == TABLE.to_pylist()
    assert store.ingest(write("download", gzip.compress(FILES[name])), "d").status == "unchanged"


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("end", [5, -8, -100])
def test_a_file_that_is_cut_short_is_refused(staged, name, end):
    with pytest.raises(InputError, match="cannot be read as"):
        staged(FILES[name][:end], name)


def test_a_second_stream_in_one_file_is_not_lost(staged):
    with pytest.raises(InputError, match="more follows its end"):
        staged(FILES["in.arrows"] * 2, "in.arrows")


def test_a_header_that_starts_like_orc_is_csv(read):
    assert read("ORCID,team\n1,ORC\n", "in")[0].to_pydict() == {"orcid": [1], "team": ["ORC"]}


def test_a_named_index_in_a_feather_file_is_a_column(store):
    pd.DataFrame({"a": [5]}, index=pd.RangeIndex(3, 4, name="id")).to_feather("in.feather")
    store.ingest("in.feather", "d")
    assert store.read("d").to_arrow().to_pydict() == {"id": [3], "a": [5]}


def numbers(*values, **more):
    return Dataset.from_dict({"n": list(values), **more})


def test_a_saved_dataset_gives_its_rows_without_its_caches(store):
    numbers(1, 2, 3).save_to_disk("saved", num_shards=2)
    load_from_disk("saved").map(lambda row: {"n": row["n"] + 10})
    assert list(Path("saved").glob("cache-*.arrow"))
    assert store.ingest("saved", "d").warnings == []
    assert store.read("d").to_arrow().to_pydict() == {"n": [1, 2, 3]}


def test_saved_splits_are_one_table_with_a_column_for_them(store):
    DatasetDict(train=numbers(1, 2), test=numbers(1)).save_to_disk("saved")
    assert store.ingest("saved", "d").warnings == []
    expected = {"n": [1, 1, 2], "split": ["test", "train", "train"]}
    assert store.read("d").to_arrow().to_pydict() == expected
    store.ingest("saved/train", "train")
    assert store.read("train").to_arrow().to_pydict() == {"n": [1, 2]}


@pytest.mark.parametrize("source", ["saved", "saved/train"])
def test_a_saved_dataset_keeps_its_class_names(store, source):
    labels = ClassLabel(names=["bad", "good"])
    DatasetDict(train=numbers(0, 1).cast_column("n", labels)).save_to_disk("saved")
    store.ingest(source, "d")
    assert Dataset(store.read("d").to_arrow()).features["n"] == labels


def test_a_feather_file_keeps_its_types(store):
    size = pd.Categorical(["small"], ["small", "large"], ordered=True)
    at = pd.to_datetime(["2024-01-31 10:00"]).tz_localize("Europe/Rome")
    frame = pd.DataFrame({"size": size, "at": at, "n": pd.array([1], "int8")})
    frame.to_feather("in.feather")
    store.ingest("in.feather", "d")
    pd.testing.assert_frame_equal(store.read("d").to_arrow().to_pandas(), frame)


def test_a_column_called_split_must_agree_with_its_folder(store):
    DatasetDict(train=numbers(1, split=["train"])).save_to_disk("same")
    assert store.ingest("same", "d").rows == 1
    DatasetDict(train=numbers(1, split=["dev"])).save_to_disk("other")
    with pytest.raises(InputError, match='The split "train" has a column "split"'):
        store.ingest("other", "d")


def test_shards_that_are_not_of_one_whole_save_are_refused(store):
    numbers(1, 2).save_to_disk("saved", num_shards=2)
    Path("saved/data-00001-of-00002.arrow").unlink()
    with pytest.raises(InputError, match="lacks a shard"):
        store.ingest("saved", "d")
    numbers(3).save_to_disk("saved")
    with pytest.raises(InputError, match="from an earlier save"):
        store.ingest("saved", "d")
