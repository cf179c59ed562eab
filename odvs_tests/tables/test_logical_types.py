"""Making and altering tables with the types that Iceberg lacks."""

import pyarrow as pa
import pytest

import odvs
from odvs_tests.logical_types import UUIDS, all_of, commit_typed, typed_table


def types_of(store, name):
    return [column.type for column in store.table.info(name).columns]


def test_a_table_of_the_named_types_reads_a_csv_file_as_those(store, write):
    columns = "j:jsonb u:uuid d:interval n:duration_ns t:timestamp_ns l:list<uuid>"
    store.table.create("t", columns.split())
    moment = "2024-01-31 10:00:00.000000001"
    line = f'"{{""a"":1}}",{UUIDS[1]},01:30:00,PT0.000000001S,{moment},"[""{UUIDS[0]}""]"'

    result = store.ingest(write("t.csv", f"j,u,d,n,t,l\n{line}\n"), "t")

    assert result.schema_changes == []
    assert types_of(store, "t")[:3] == ["json", "uuid", "duration_us"]
    assert list(store.read("t").records(0, 1)[0].values()) == [
        *({"a": 1}, UUIDS[1], "PT1H30M0S", "PT0H0M0.000000001S", moment, UUIDS[:1])
    ]


def test_an_arrow_schema_gives_a_table_its_logical_types(store):
    table = typed_table()
    commit_typed(store, name="whole")

    store.table.create("typed", table.schema, key=["id"])

    schema = store.read("typed").schema
    assert all(a.equals(b, True) for a, b in zip(schema, store.read("whole").schema, strict=True))
    commit_typed(store, incremental=True)
    for part in ("categories", "lines", "fingerprint"):
        assert all_of(store, "typed")[part] == all_of(store, "whole")[part]
    for key in (b"huggingface", b"source"):
        assert store.read("typed").schema.metadata[key] == table.schema.metadata[key]


def test_alterations_keep_and_change_logical_types(store):
    commit_typed(store)

    result = store.table.alter(
        "typed",
        rename_columns={"label": "animal"},
        widen_columns={"tiny": "int", "local": "timestamptz"},
        add_columns={"more": "json", "level": pa.uint8()},
        allow_breaking=True,
    )

    table = store.read("typed").to_arrow()
    assert [c.change for c in result.schema_changes] == [
        "renamed",
        *["annotated"] * 2,
        *["added"] * 2,
    ]
    assert [table[n].type for n in ("tiny", "more", "level")] == [
        pa.int32(),
        pa.json_(),
        pa.uint8(),
    ]
    assert table["local"].type == pa.timestamp("us", "Europe/Paris")
    assert b'"animal": {"names": ["cat"' in table.schema.metadata[b"huggingface"]


@pytest.mark.parametrize("by", ["uid", "bucket(4, uid)"])
def test_a_uuid_partitions_a_table(store, by):
    table = typed_table().select(["id", "uid"]).replace_schema_metadata()
    store.table.create("typed", ["id:long", "uid:uuid"], partition_by=[by])

    commit_typed(store, table[:2])
    commit_typed(store, table[1:], incremental=True)
    store.compact("typed")

    assert sorted(row["uid"] for row in store.read("typed").records(0, 9)) == sorted(UUIDS)
    assert store.sql(f"SELECT id FROM typed WHERE uid = '{UUIDS[1]}'").to_dict()["rows"] == [
        {"id": 2}
    ]
    partitions = str(store.table.info("typed").to_dict()["files"])
    assert (UUIDS[1] in partitions) == (by == "uid")
    assert store.registry.locate("typed").to_dict()


@pytest.mark.parametrize(
    "layout", [{"sort_by": ["j"]}, {"partition_by": ["j"]}, {"partition_by": ["day(t)"]}]
)
def test_what_iceberg_would_lay_out_wrongly_is_refused(store, layout):
    with pytest.raises(odvs.InputError, match=r"holds (json|timestamp_ns) values"):
        store.table.create("t", ["j:json", "t:timestamp_ns"], **layout)
