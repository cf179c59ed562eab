"""Both engines keep JSON and logical types alike."""

import json
from uuid import UUID

import pyarrow as pa

from odvs_tests.stock_readers import stock_table, with_polars


def test_json_that_outgrows_its_type_leaves_the_other_rows_untouched(twins, scatter, write):
    scatter(2_000)

    def deliver(records, **options):
        lines = "".join(json.dumps(record) + "\n" for record in records)
        result = twins.ingest(write("in.jsonl", lines), skip_benchmark=True, **options)
        return result["added"], result["removed"], result["changed"]

    said = [
        {"id": n, "say": [{"role": "user", "content": f"  {n}\n"}], "at": "2024-01-31T10:00:00Z"}
        for n in range(100)
    ]
    odd = {"id": 100, "say": [{"role": "user", "content": [{"text": "hi"}]}], "at": 5}
    reordered = said[0] | {"say": [{"content": "  0\n", "role": "user"}]}

    assert deliver(said, key="id", version="v1") == (100, 0, 0)
    assert deliver([*said, odd], version="v2") == (1, 0, 0)
    assert deliver([reordered, odd | {"say": {}}], incremental=True, version="v3") == (0, 0, 1)
    assert twins.diff("t@v1", "t@v3")["changed"] == 0
    found = sorted(twins.spark.read("t@v2").records(0, 200), key=lambda record: record["id"])
    assert found == [*said, odd]


def typed(ids):
    def counts(kind):
        return pa.array(ids, kind)

    codes = pa.array([n % 2 for n in ids], pa.int8())
    vectors = pa.array([[n, 0.5] for n in ids], pa.list_(pa.float32(), 2))
    columns = {
        "id": pa.array([UUID(int=n << 120).bytes for n in ids], pa.uuid()),
        "small": counts(pa.uint8()),
        "size": pa.DictionaryArray.from_arrays(codes, ["S", "L", "XL"], ordered=True),
        "at": counts(pa.timestamp("ns", "Asia/Tokyo")),
        "took": counts(pa.duration("ms")),
        "tensor": pa.fixed_shape_tensor(pa.float32(), [1, 2]).wrap_array(vectors),
        "meta": pa.array([f'{{"k{n}": {n}}}' for n in ids], pa.json_()),
    }
    return pa.table(columns, metadata={"origin": "lab"})


def test_logical_types_come_back_from_whole_states_and_increments(twins, scatter):
    scatter(2_000)
    twins.commit(typed(range(200)), key="id", version="v1")

    whole = twins.commit(typed(range(1, 201)))
    more = twins.commit(typed(range(200, 203)), incremental=True)

    assert (whole["added"], whole["removed"], whole["changed"], more["added"]) == (1, 1, 0, 2)
    assert whole["schema_changes"] == more["schema_changes"] == []
    assert twins.diff("t@v1", "t")["added"] == 3
    found = twins.spark.read("t").to_arrow().sort_by("small")
    assert found.equals(typed(range(1, 203)))
    assert found.schema.metadata == {b"origin": b"lab"}


def test_other_engines_read_the_nearest_iceberg_types(twins):
    twins.commit(typed([7]))
    plain = {"small": 7, "size": "L", "at": 7, "took": 7, "tensor": [7, 0.5], "meta": '{"k7": 7}'}

    for store in (twins.local, twins.spark):
        [row] = store.read("t").to_spark().collect()
        assert row.asDict() == plain | {"id": str(UUID(int=7 << 120))}
        table = stock_table(store, "t")
        assert table.scan().to_arrow().to_pylist() == [plain | {"id": UUID(int=7 << 120)}]
        assert with_polars(table, "main").drop_columns("id").to_pylist() == [plain]
