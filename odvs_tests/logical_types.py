"""Two datasets with every type that Iceberg lacks, for the tests of each feature.

`typed` begins as a Parquet file with metadata, and `chat` as JSON Lines. The key of both is `id`.
"""

import json
import struct
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

UUIDS = [
    "00000000-0000-4000-8000-000000000001",
    "f47ac10b-58cc-4372-a567-0e02b2c3d479",
    "7fffffff-ffff-4fff-bfff-ffffffffffff",
]
# 2023-11-14 22:13:20.123456789
INSTANT = 1_700_000_000_123_456_789
CLASSES = ["cat", "dog", "emu"]
SIZES = ["small", "medium", "large"]
# One grey pixel, in Netpbm's format.
PIXEL = b"P5 1 1 255 \x80"

CHAT = [
    '{"id":1,"content":"hello","meta":{"n":1,"score":0.5,"tags":["a"]},'
    '"at":"2024-01-31T10:00:00+02:00","tool":{"k":"v","big":123456789012345678901234567890}}',
    '{"id":2,"content":[{"type":"text","text":" hi\\n"}],"meta":{"n":2,"score":0.25,"tags":[]},'
    '"at":"2024-02-01T11:30:00+02:00","tool":{"z":1.0,"a":{},"e":NaN,"n":null}}',
    '{"id":3,"content":"12","meta":null,"at":null,"tool":null}',
]


def typed_table(classes=CLASSES, unit="seconds"):
    def floats(size):
        return pa.array([[n + 0.5] * size for n in range(3)], pa.list_(pa.float32(), size))

    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    columns = {
        "id": pa.array([1, 2, 3]),
        "doc": pa.array(['{"k": "v",\n "n": 1.10}', '"text"', None], pa.json_()),
        "uid": pa.array([UUID(text).bytes for text in UUIDS], pa.uuid()),
        "took": pa.array([1_500_000_001, -90_000 * 10**9, None], pa.duration("ns")),
        "wait": pa.array([61, 0, None], pa.duration("s")),
        "seen": pa.array([INSTANT, INSTANT + 1, None], pa.timestamp("ns")),
        "sent": pa.array([INSTANT, INSTANT + 1, None], pa.timestamp("ns", "Asia/Tokyo")),
        "clock": pa.array([1, 86_399_999_999_999, None], pa.time64("ns")),
        "local": pa.array([0, 1_700_000_000_000, None], pa.timestamp("ms", "Europe/Paris")),
        "size": pa.DictionaryArray.from_arrays(pa.array([2, 0, None], "int8"), SIZES, ordered=True),
        "tiny": pa.array([-128, 127, None], pa.int8()),
        "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "vector": floats(2),
        "tensor": pa.fixed_shape_tensor(pa.float32(), [2, 2]).wrap_array(floats(4)),
        "label": pa.array([0, 1, 2]),
        "image": pa.array([{"bytes": PIXEL, "path": f"{n}.pgm"} for n in range(3)], image),
        "place": pa.array([struct.pack("<BIdd", 1, 1, n, n) for n in range(3)]),
    }
    table = pa.table(columns)
    features = {"label": {"names": classes, "_type": "ClassLabel"}, "image": {"_type": "Image"}}
    place = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": [0, 0, 2, 2]}
    geo = {"version": "1.1.0", "primary_column": "place", "columns": {"place": place}}
    metadata = {
        "huggingface": json.dumps({"info": {"features": features}}),
        "geo": json.dumps(geo),
        "source": "a survey",
    }
    fields = [f.with_metadata({"unit": unit}) if f.name == "wait" else f for f in table.schema]
    return pa.table(table.columns, pa.schema(fields, metadata))


def commit_typed(store, table=None, name="typed", **options):
    pq.write_table(typed_table() if table is None else table, "typed_source.parquet")
    return store.ingest("typed_source.parquet", name, key=["id"], **options)


def commit_chat(store, lines=CHAT, name="chat", **options):
    Path("chat_source.jsonl").write_text("".join(f"{line}\n" for line in lines))
    return store.ingest("chat_source.jsonl", name, key=["id"], **options)


def commit_rows(store, name, rows=slice(None), **options):
    """Commit some of the rows of the dataset of that name."""
    if name == "typed":
        return commit_typed(store, typed_table()[rows], **options)
    return commit_chat(store, CHAT[rows], **options)


def all_of(store, revision):
    """Everything that a reader can see of a version, in a form that compares with ==."""
    version = store.read(revision)
    store.export(revision, "all_of.jsonl")
    table = version.to_arrow()
    return {
        "schema": table.schema.to_string(
            truncate_metadata=False, element_size_limit=10_000
        ).splitlines(),
        "categories": [
            column.chunk(0).dictionary.to_pylist()
            for column in table.columns
            if pa.types.is_dictionary(column.type)
        ],
        "lines": Path("all_of.jsonl").read_text().splitlines(),
        "fingerprint": store.verify(revision).fingerprint,
    }
