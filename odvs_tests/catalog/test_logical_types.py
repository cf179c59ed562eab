"""Logical types and json in a published folder, a card, a profile and the schema's history."""

import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odvs_tests.logical_types import (
    CHAT,
    CLASSES,
    SIZES,
    UUIDS,
    commit_chat,
    commit_typed,
    typed_table,
)

SHARD = "hub/data/train-00000-of-00001.parquet"


def test_datasets_gets_the_features_and_values(store, load_dataset):
    from datasets import ClassLabel, Features, Image, Json, List, Value

    commit_typed(store)
    rows = load_dataset(store.publish("typed", "hub").output)

    assert rows.features == {
        "id": Value("int64"),
        "doc": Json(),
        "uid": Value("string"),
        "took": Value("duration[ns]"),
        "wait": Value("duration[s]"),
        "seen": Value("timestamp[ns]"),
        "sent": Value("timestamp[ns, tz=Asia/Tokyo]"),
        "clock": Value("time64[ns]"),
        "local": Value("timestamp[ms, tz=Europe/Paris]"),
        "size": Value("string"),
        "tiny": Value("int8"),
        "huge": Value("uint64"),
        "vector": List(Value("float32"), length=2),
        "tensor": List(List(Value("float32"), length=2), length=2),
        "label": ClassLabel(names=CLASSES),
        "image": Image(),
        "place": Value("binary"),
    }
    assert Features.from_arrow_schema(pq.read_schema(SHARD)) == rows.features
    assert list(rows["doc"]) == [{"k": "v", "n": 1.1}, "text", None]
    assert (list(rows["uid"]), list(rows["size"])) == (UUIDS, ["large", "small", None])
    assert rows["image"][0].getpixel((0, 0)) == 128
    same = [name for name in rows.column_names if name not in ("uid", "size", "tensor")]
    assert rows.data.table.select(same).equals(typed_table().select(same))


def test_the_files_keep_categories_and_metadata(store):
    commit_typed(store)
    store.publish("typed", "hub")

    table, given = pq.read_table(SHARD), typed_table().schema.metadata

    assert table["size"].type.ordered
    assert table["size"].chunk(0).dictionary.to_pylist() == SIZES
    assert table.schema.field("wait").metadata == {b"unit": b"seconds"}
    assert table.schema.metadata[b"source"] == given[b"source"]
    assert json.loads(table.schema.metadata[b"geo"]) == json.loads(given[b"geo"])


def test_json_lines_come_back_as_they_were_given(store, load_dataset):
    # The library's own parser reads neither.
    lines = [re.sub(r"\d{30}|NaN", "7", line) for line in CHAT]
    commit_chat(store, lines)

    rows = load_dataset(store.publish("chat", "hub").output).remove_columns("at")

    given = [json.loads(line) for line in lines]
    assert repr(list(rows)) == repr([{k: row[k] for k in row if k != "at"} for row in given])


def test_nested_features_are_spelled_as_datasets_spells_them(store, load_dataset):
    import datasets as hf

    features = hf.Features(
        tags=hf.List(hf.ClassLabel(names=["no", "yes", "1.0"])),
        boxes=hf.LargeList(
            {"kind": hf.ClassLabel(names=["a"]), "at": hf.List(hf.Value("int8"), 2)}
        ),
        grid=hf.Array2D((None, 2), "float32"),
        pair=hf.Translation(["de", "en"]),
        scan=hf.Image(decode=False),
        calls=hf.List(hf.Json()),
    )
    row = {
        "tags": [2, 0],
        "boxes": [{"kind": 0, "at": [1, 2]}],
        "grid": [[1.0, 2.0]],
        "pair": {"de": "ja", "en": "yes"},
        "scan": {"bytes": b"x", "path": None},
        "calls": [{"a": 1}, [2]],
    }
    pq.write_table(hf.Dataset.from_list([row], features).data.table, "given.parquet")
    store.ingest("given.parquet", "here")
    # In a process that has not registered the library's extension types.
    for command in (
        "ingest --source given.parquet --dataset-name apart",
        "publish apart --output apart",
    ):
        subprocess.run([sys.executable, "-m", "odvs.cli", *command.split()], check=True)

    for folder in (store.publish("here", "here").output, "apart"):
        rows = load_dataset(folder)
        assert (rows.features, rows[0]) == (features, row)
    card = store.registry.card("here").metadata["dataset_info"]["features"]
    assert hf.Features._from_yaml_list(card) == features


def test_types_that_datasets_lacks_take_the_nearest_one(store, load_dataset):
    kind = pa.fixed_shape_tensor(pa.int8(), [2, 3], permutation=[1, 0])
    tensors = kind.wrap_array(pa.array([None, range(6), range(6, 12)], kind.storage_type))
    ids = typed_table()["uid"].combine_chunks()
    table = pa.table(
        {
            "tensor": tensors,
            "ids": pa.MapArray.from_arrays([0, 1, 1, 1], ["k"], ids[:1]),
            "view": pa.array([["a"], None, []], pa.list_view(pa.string_view())),
            "flag": pa.bool8().wrap_array(pa.array([1, 0, None], pa.int8())),
            "half": pa.array(np.array([0.5, 1, 2], np.float16)),
            "small": pa.array([1, 2, None], pa.decimal32(3, 1)),
            "runs": pa.RunEndEncodedArray.from_arrays([3], ["x"]),
        }
    )
    store.dataset("t").commit(table)

    rows = load_dataset(store.publish("t", "hub").output)

    assert list(rows["tensor"]) == [None, *tensors[1:].to_numpy_ndarray().tolist()]
    assert list(rows["ids"]) == [[{"key": "k", "value": UUIDS[0]}], [], []]
    for name in table.column_names[2:]:
        assert list(rows[name]) == table[name].to_pylist()


def test_a_feature_that_the_column_has_outgrown_is_left_out(store, write, load_dataset):
    commit_typed(store, typed_table().select(["id", "label"]))
    store.ingest(write("more.csv", "id,label\n4,0.5\n"), "typed", incremental=True)

    rows = load_dataset(store.publish("typed", "hub").output)

    assert list(rows["label"]) == [0, 1, 2, 0.5]


def test_the_profile_is_exact(store):
    commit_typed(store)
    commit_chat(
        store, ['{"id":1,"x":{"a":1,"b":2}}', '{"id":2,"x":{"b":2,"a":1}}', '{"id":3,"x":1}']
    )

    typed = {column.name: column for column in store.registry.profile("typed").columns}
    documents = store.registry.profile("chat").columns[1]

    assert [(v.value, v.count) for v in documents.top_values] == [('{"a":1,"b":2}', 2), ("1", 1)]
    assert [v.value for v in typed["uid"].top_values] == sorted(UUIDS)
    for name, ends in {
        "took": ["-PT25H0M0S", "PT0H0M1.500000001S"],
        "sent": ["2023-11-14 22:13:20.123456789Z", "2023-11-14 22:13:20.123456790Z"],
        "clock": ["00:00:00.000000001", "23:59:59.999999999"],
    }.items():
        assert [typed[name].min, typed[name].max] == ends
        assert [v.value for v in typed[name].top_values] == ends


def test_a_card_quotes_no_category(store):
    for names in (["Ada"], ["Ada", "Grace"]):
        store.dataset("t").commit(pa.table({"name": pa.array(names).dictionary_encode()}))

    card = store.registry.card("t").content

    assert "annotated" in card
    assert "Grace" not in card


@pytest.mark.parametrize("branch, numbers", [("main", "1.2 1.1"), ("b", "1.0+draft 1.0+draft")])
def test_each_change_of_a_logical_type_is_a_schema_version(store, branch, numbers):
    commit_typed(store)
    store.branch("typed", "b")
    for unit in ("ticks", "beats"):
        commit_typed(store, typed_table(unit=unit), branch=branch)

    schemas = store.registry.versions(f"typed@{branch}").schemas

    assert [schema.number for schema in schemas] == [*numbers.split(), "1.0"]
    assert [str(change) for change in schemas[0].changes] == [
        'annotated "wait" (duration_s, unit=ticks to duration_s, unit=beats)'
    ]
