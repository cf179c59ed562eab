"""Files of other engines are read by Iceberg's rules, or refused with the true cause."""

import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.types import LongType, StringType

import odvs
from odvs_tests.releases import is_before
from odvs_tests.stock_readers import assert_read_alike, stock_table
from odvs_tests.storage.teams import add_file, metadata_of, rewrite_metadata, rows_of, team_table

IDS = pa.table({"id": [1, 2]})


@pytest.fixture
def hive(store, tmp_path):
    """Its files have the same bytes, and their region is in the manifest alone."""
    table = team_table(store, pa.schema({"id": pa.int64(), "region": pa.string()}))
    table.update_spec().add_identity("region").commit()
    for region in ("eu", "us", None):
        add_file(table, tmp_path / f"{region}.parquet", IDS, region)
    return [(n, region) for n in (1, 2) for region in ("eu", "us", None)]


def test_a_partition_value_is_read_filtered_and_compared(store, hive):
    assert rows_of(store) == hive
    assert store.sql("SELECT count(*) n FROM t WHERE region = 'us'").to_arrow()["n"][0].as_py() == 2
    added = store.diff("t@main~2", "t@main~1").added_rows()
    assert added["region"].to_pylist() == ["us", "us"]


def test_a_partition_value_is_in_the_fingerprint_and_reaches_a_clone(store, hive, tmp_path):
    store.dataset("plain").commit(store.read("t").to_arrow())
    wanted = store.verify("plain").fingerprint
    assert [store.verify("t").fingerprint for _ in ("fresh", "cached")] == [wanted] * 2
    clone = odvs.open(tmp_path / "clone")
    for side in (store, clone):
        side.remote_add("origin", tmp_path / "remote")
    store.push("t")
    clone.pull("t")
    assert rows_of(clone) == hive


def test_a_partition_value_is_looked_up_and_rewritten(store, hive):
    dataset = store.dataset("t")
    dataset.commit(pa.table({"id": [3], "region": ["eu"]}), incremental=True, key=["id", "region"])
    again = dataset.commit(pa.table({"id": [1], "region": ["us"]}), incremental=True)
    assert again.status == "unchanged"
    assert store.compact("t").status == "committed"
    assert rows_of(store) == [*hive, (3, "eu")]
    assert_read_alike(store, "t", "main")


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (date(1969, 12, 31), -1),
        (datetime(1970, 1, 1, 0, 0, 1), 10**6),
        (datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC), 10**6),
        (time(0, 0, 1), 10**6),
        *((value, value) for value in (Decimal("1.50"), False, 0, 1.5, b"\x00")),
        (uuid.UUID(int=7), uuid.UUID(int=7).bytes),
    ],
)
def test_partition_values_of_every_type(store, tmp_path, value, stored):
    kind = pa.uuid() if isinstance(value, uuid.UUID) else pa.scalar(value).type
    table = team_table(store, pa.schema({"id": pa.int64(), "p": kind}))
    table.update_spec().add_identity("p").commit()
    add_file(table, tmp_path / "a.parquet", IDS, stored)
    assert rows_of(store) == [(1, value), (2, value)]


def test_the_name_mapping_holds_at_every_depth_after_renames(store, tmp_path):
    def rows(a, b, number="int32"):
        inner = pa.struct({a: pa.type_for_alias(number), b: pa.string()})
        value = {a: 1, b: "x"}
        return pa.table(
            {
                "s": pa.array([value, None], inner),
                "l": pa.array([[value], None], pa.list_(inner)),
                "m": pa.array([[("k", value)], []], pa.map_(pa.string(), inner)),
            }
        )

    table = team_table(store, rows("a", "b").schema)
    add_file(table, tmp_path / "a.parquet", rows("a", "b"))
    for path in (("s",), ("l", "element"), ("m", "value")):
        table.update_schema().update_column((*path, "a"), LongType()).commit()
        table.update_schema().rename_column((*path, "a"), "n").commit()
    table.append(rows("n", "b", "int64")[:0])
    assert store.read("t").to_arrow().to_pylist() == rows("n", "b").to_pylist()


def test_a_column_that_the_mapping_lacks_is_not_found_by_its_name(store, tmp_path):
    table = team_table(
        store,
        IDS.schema,
        properties={"schema.name-mapping.default": '[{"field-id": 1, "names": ["code"]}]'},
    )
    add_file(table, tmp_path / "a.parquet", IDS)
    assert rows_of(store) == [(None,), (None,)]


def test_the_mapping_learns_the_names_that_a_commit_gives(store, tmp_path):
    add_file(team_table(store, IDS.schema), tmp_path / "a.parquet", IDS)
    changes = {"rename_columns": {"id": "n"}, "add_columns": {"c": "string"}}
    store.table.alter("t", **changes, allow_breaking=True)
    add_file(stock_table(store, "t"), tmp_path / "b.parquet", pa.table({"n": [3], "c": ["x"]}))
    assert rows_of(store) == [(1, None), (2, None), (3, "x")]


def test_initial_defaults_are_read_compared_merged_and_rewritten(store):
    old = pa.table({"id": [1, 2], "s": [{"a": 1}, None]})
    table = team_table(store, old.schema)
    table.append(old)
    store.dataset("t").commit(old[:1], branch="dev", key=["id"], allow_shrink=True)
    with table.refresh().update_schema() as change:
        change.add_column("c", StringType(), default_value="new")
        change.add_column(("s", "b"), LongType(), default_value=7)
    table.append(pa.Table.from_pylist([{"id": 3}], table.schema().as_arrow()))
    wanted = [(1, {"a": 1, "b": 7}, "new"), (2, None, "new"), (3, None, None)]
    assert rows_of(store) == wanted
    assert store.diff("t@main~1", "t", key=["id"]).changed == 1
    store.merge("t@dev")
    store.compact("t")
    assert rows_of(store) == wanted[::2]


def test_int96_times_of_any_year(store, tmp_path):
    # Before release 23, pyarrow writes a time before 1970 wrongly unless it is midnight.
    clock = () if is_before("pyarrow", "23") else (1, 2, 3, 4)
    times = [datetime(1, 1, 1), datetime(1969, 12, 31, *clock), datetime(9999, 12, 31, 1), None]
    rows = pa.table({"at": times, "inside": [{"at": at} for at in times]})
    table = team_table(store, rows.schema)
    add_file(table, tmp_path / "a.parquet", rows, use_deprecated_int96_timestamps=True)
    assert store.read("t").to_arrow().to_pylist() == rows.to_pylist()


def test_nanoseconds_in_a_column_of_microseconds_are_cut_off(store, tmp_path):
    table = team_table(store, pa.schema({"at": pa.timestamp("us")}))
    add_file(table, tmp_path / "a.parquet", pa.table({"at": pa.array([1999], pa.timestamp("ns"))}))
    assert rows_of(store) == [(datetime(1970, 1, 1, 0, 0, 0, 1),)]


def test_a_date_that_became_a_timestamp_is_not_skipped(store):
    rows = pa.table({"at": [date(2024, 5, 6)]})
    team_table(store, rows.schema).append(rows)

    def promote(metadata):
        metadata["format-version"] = 3
        metadata["schemas"][0]["fields"][0]["type"] = "timestamp"

    rewrite_metadata(store, promote)
    found = store.sql("""SELECT * FROM t WHERE "at" > TIMESTAMP '2024-01-01'""").to_arrow()
    assert found["at"].to_pylist() == [datetime(2024, 5, 6)]


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ({"type": "variant"}, "column of type variant"),
        ({"type": {"type": "list", "element-id": 9, "element": "variant"}}, "type variant"),
        ({"type": "geometry"}, "of type geometry"),
        ({"type": "timestamp_ns"}, "of type timestamp_ns"),
        ({"type": {"type": "struct", "fields": []}, "initial-default": {}}, "default value"),
    ],
)
def test_a_type_that_cannot_be_read_is_named(store, field, cause):
    team_table(store, IDS.schema).append(IDS)

    def add(metadata):
        metadata["format-version"] = 3
        metadata["schemas"][0]["fields"].append({"id": 8, "name": "v", "required": False} | field)

    rewrite_metadata(store, add)
    with pytest.raises(odvs.OdvsError, match=f"{cause}.*which ODVS cannot read"):
        rows_of(store)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format-version": 4}, "format version 4"),
        ({"properties": {"encryption.key-id": "k"}}, "is encrypted"),
        ({"schemas": None}, "damaged"),
    ],
)
def test_metadata_that_cannot_be_read_is_named(store, change, cause):
    team_table(store, IDS.schema).append(IDS)
    rewrite_metadata(store, lambda metadata: metadata.update(change))
    with pytest.raises(odvs.OdvsError, match=cause):
        rows_of(store)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"content": DataFileContent.EQUALITY_DELETES}, "equality deletes"),
        ({"file_format": FileFormat.ORC}, "format ORC"),
        ({"key_metadata": b"k"}, "an encrypted file"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(store, tmp_path, entry, cause):
    entry = entry | {"equality_ids": [1]}
    add_file(team_table(store, IDS.schema), tmp_path / "a.parquet", IDS, entry=entry)
    with pytest.raises(odvs.InputError, match=cause):
        rows_of(store)
    assert len(store.log("t")) == 1


def test_a_file_with_values_of_another_type_is_named(store, tmp_path):
    add_file(team_table(store, IDS.schema), tmp_path / "a.parquet", pa.table({"id": ["x"]}))
    with pytest.raises(odvs.InputError, match="parquet holds other values"):
        rows_of(store)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_format_version_is_logged_compared_tagged_and_pinned(store, tmp_path, version):
    table = team_table(store, IDS.schema, properties={"format-version": str(min(version, 2))})
    assert store.log("t") == []
    with pytest.raises(odvs.NotFoundError, match="no commit"):
        store.read("t")
    table.append(IDS[:1])
    table.append(IDS[1:])
    unknown = {"encryption-keys": [], "next-row-id": 2} if version == 3 else {}
    rewrite_metadata(store, lambda m: m.update({"format-version": version} | unknown))
    before = metadata_of(store)
    assert [entry.added for entry in store.log("t")] == [1, 1]
    assert store.diff("t@main~1", "t").added == 1
    assert metadata_of(store) == before
    store.tag("t@main~1", "v1")
    store.pin("t@v1", lock=tmp_path / "odvs.lock")
    assert rows_of(store, "t@v1") == [(1,)]
    after = metadata_of(store)
    changed = {name for name in before | after if before.get(name) != after.get(name)}
    assert changed == {"refs", "last-updated-ms", "metadata-log", "properties"}
    assert all(name.startswith("odvs.") for name in after["properties"])
    if version != 2:
        for commit in (
            lambda: store.dataset("t").commit(IDS[:1], dry_run=True, allow_shrink=True),
            lambda: store.restore("t@v1", force=True),
            lambda: store.compact("t"),
        ):
            with pytest.raises(odvs.InputError, match=f"format version {version}"):
                commit()
