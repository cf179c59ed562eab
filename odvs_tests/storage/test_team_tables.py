"""A commit keeps and obeys what a team has set on its table."""

import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import NullOrder
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import (
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
)

import odvs
from odvs.storage.metadata import expiry
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import assert_read_alike, stock_table, with_polars
from odvs_tests.storage.teams import metadata_of, rewrite_metadata, rows_of, team_table
from odvs_tests.storage.warehouse import live_files, local

SCHEMA = Schema(
    NestedField(1, "OrderID", IntegerType(), required=True, doc="The shop's number"),
    NestedField(2, "Status", StringType(), required=True),
    NestedField(3, "Note", StringType(), doc="Free text"),
    identifier_field_ids=[1],
)
PROPERTIES = {
    "gc.enabled": "true",
    "write.metadata.previous-versions-max": "2",
    "write.parquet.compression-codec": "gzip",
    "owner": "sales",
}
NESTED = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(
        2,
        "s",
        StructType(
            NestedField(5, "a", LongType(), required=True, doc="A"),
            NestedField(6, "t", StructType(NestedField(10, "x", StringType(), True)), True),
            NestedField(11, "u", ListType(12, StringType()), True),
        ),
    ),
    NestedField(3, "l", ListType(7, LongType(), element_required=True)),
    NestedField(4, "m", MapType(8, StringType(), 9, LongType(), value_required=True)),
)
FULL = {"id": 1, "s": {"a": 1, "t": {"x": "x"}, "u": ["u"]}, "l": [1], "m": [("k", 1)]}


def orders(*ids, status="paid"):
    return pa.table({"OrderID": ids, "Status": [status] * len(ids), "Note": [*map(str, ids)]})


@pytest.fixture
def table(store):
    table = team_table(store, SCHEMA, properties=PROPERTIES)
    table.update_sort_order().desc("Note", IdentityTransform(), NullOrder.NULLS_LAST).commit()
    table.update_spec().add_identity("Status").commit()
    table.append(orders(1, 2, 3, 4).cast(SCHEMA.as_arrow()))
    tip = table.current_snapshot().snapshot_id
    for branch in ("main", "dev"):
        table.manage_snapshots().create_branch(tip, branch, 10**9, 10**8, 5).commit()
    return table


def settings_of(table):
    refs = {
        name: table.refs()[name].model_dump(exclude={"snapshot_id"}) for name in ("main", "dev")
    }
    properties = {name: v for name, v in table.properties.items() if not name.startswith("odvs.")}
    return (
        table.schema(),
        table.schema().schema_id,
        table.spec(),
        table.sort_order(),
        refs,
        properties,
    )


def commit(store, frame, **options):
    return store.dataset("t").commit(frame, incremental=True, **options)


@on_every_backend
def test_every_kind_of_commit_leaves_the_settings_and_upsert_works(store, table):
    steps = [
        lambda: commit(store, orders(5), branch="dev"),
        lambda: store.merge("t@dev"),
        lambda: commit(store, orders(2, status="sent"), version="v1"),
        lambda: commit(store, orders(6), branch="dev"),
        lambda: store.merge("t@dev"),
        lambda: store.compact("t"),
        lambda: store.restore(f"t@{table.current_snapshot().snapshot_id}", force=True),
        lambda: store.restore("t@v1", force=True),
    ]
    for step in steps:
        assert step().status == "committed"
        assert settings_of(stock_table(store, "t")) == settings_of(table)
    done = stock_table(store, "t").upsert(orders(1, 9, status="late").cast(SCHEMA.as_arrow()))
    assert (done.rows_updated, done.rows_inserted) == (1, 1)
    assert [row[1] for row in rows_of(store)] == ["late", "sent", "paid", "paid", "paid", "late"]
    assert_read_alike(store, "t", "main")


def test_what_the_team_sets_later_outlasts_a_fast_forward_and_a_restore(store, table):
    commit(store, orders(5), version="v1")
    store.branch("t", "side")
    commit(store, orders(6), branch="side")
    table.refresh().update_spec().remove_field("Status").commit()
    table.update_sort_order().asc("Status", IdentityTransform()).commit()
    assert store.merge("t@side").fast_forward
    assert settings_of(stock_table(store, "t")) == settings_of(table)
    table.refresh().update_schema().update_column("Note", doc="Later").commit()
    table.update_schema().add_column("c", StringType()).rename_column("Note", "Remark").commit()
    assert store.restore("t@v1", force=True).schema_changes == []
    assert settings_of(stock_table(store, "t")) == settings_of(table)
    assert rows_of(store) == [(n, "paid", str(n), None) for n in range(1, 6)]


def test_the_first_commit_says_what_it_sets_also_in_a_dry_run(store, table):
    before = metadata_of(store)
    (notice,) = commit(store, orders(5), dry_run=True).warnings
    assert "odvs.format=2" in notice
    assert metadata_of(store) == before
    assert commit(store, orders(5)).warnings == [notice]
    properties = metadata_of(store)["properties"]
    (inherited,) = (name for name in properties if name.startswith("odvs.inherited."))
    assert properties == PROPERTIES | {"odvs.format": "2", inherited: properties[inherited]}
    assert commit(store, orders(6)).warnings == []


def test_the_identifier_fields_are_the_key(store, table):
    result = commit(store, orders(2, status="sent"), key=["OrderID"])
    assert (result.added, result.changed, result.rows) == (0, 1, 4)
    for key in (["Note"], []):
        with pytest.raises(odvs.InputError, match='key of this table is "OrderID"'):
            commit(store, orders(2), key=key)
    with pytest.raises(odvs.RejectedError, match="identifier fields"):
        store.table.alter("t", drop_columns=["OrderID"], allow_breaking=True)
    texts = orders(1, 2, 3, 4).set_column(0, "OrderID", [list("abcd")])
    with pytest.raises(odvs.RejectedError, match="identifier fields"):
        store.dataset("t").commit(texts, allow_breaking=True)
    store.table.alter(
        "t", rename_columns={"OrderID": "n"}, widen_columns={"n": "long"}, allow_breaking=True
    )
    schema = stock_table(store, "t").schema()
    assert schema.identifier_field_names() == {"n"}
    assert schema.find_field("n").doc == "The shop's number"


def test_a_file_keeps_the_names_order_and_types_and_takes_the_defaults(store, table, tmp_path):
    (tmp_path / "all.csv").write_text("note,status,order_id\n1,paid,1\n2,paid,2\n3,sent,3\n")
    (tmp_path / "more.csv").write_text("ORDERID,Note\n3,x\n7,y\n")
    table.update_schema().set_default_value("Status", "open").commit()
    compared = store.diff("t", tmp_path / "all.csv")
    assert (compared.key, compared.removed, compared.changed) == (("OrderID",), 1, 1)
    store.ingest(tmp_path / "all.csv", "t")
    store.ingest(tmp_path / "more.csv", "t", incremental=True)
    assert rows_of(store)[2:] == [(3, "sent", "x"), (7, "open", "y")]
    assert settings_of(stock_table(store, "t")) == settings_of(table)


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"id": None}, "id"),
        ({"s": FULL["s"] | {"a": None}}, "s.a"),
        ({"s": FULL["s"] | {"t": {"x": None}}}, "s.t.x"),
        ({"l": [1, None]}, "l.element"),
        ({"m": [("k", None)]}, "m.value"),
    ],
)
def test_a_null_in_a_required_field_is_refused(store, change, path):
    team_table(store, NESTED)
    commit(store, nested([FULL]))
    with pytest.raises(
        odvs.RejectedError, match=f'missing:\n  "{path}" is null in 1 row, .* row 2'
    ):
        commit(store, nested([FULL | {"id": 2}, FULL | {"id": 3} | change]))
    assert len(store.log("t")) == 1


def nested(rows, **more):
    inner = {"a": pa.int64(), "t": pa.struct({"x": pa.string()}), "u": pa.list_(pa.string())}
    kinds = {"l": pa.list_(pa.int64()), "m": pa.map_(pa.string(), pa.int64())}
    return pa.Table.from_pylist(
        rows, pa.schema({"id": pa.int64(), "s": pa.struct(inner | more)} | kinds)
    )


def test_required_fields_may_lie_within_nulls_and_outlast_a_new_field(store):
    table, rows = team_table(store, NESTED), nested([{"id": 0}, FULL, {"id": 2, "l": []}])
    commit(store, rows)
    assert stock_table(store, "t").schema() == table.schema()
    assert store.read("t").to_arrow().to_pylist() == rows.to_pylist()
    assert with_polars(stock_table(store, "t"), "main").to_pylist() == rows.to_pylist()
    wider = nested([FULL | {"id": 3}], b=pa.string())
    with pytest.raises(odvs.RejectedError, match="break the schema"):
        commit(store, wider)
    commit(store, wider, allow_breaking=True)
    schema = stock_table(store, "t").schema()
    assert [schema.find_field(f"s.{n}").required for n in ("a", "t.x", "b")] == [True, True, False]
    assert schema.find_field("s.a").doc == "A"


def test_nulls_from_before_a_field_was_required_do_not_come_back(store, table):
    blank = orders(5).set_column(2, "Note", pa.nulls(1, pa.string()))
    commit(store, blank, branch="dev", version="blank")
    with table.refresh().update_schema(allow_incompatible_changes=True) as change:
        change.update_column("Note", required=True)
    for step in (lambda: store.merge("t@dev"), lambda: store.restore("t@blank", force=True)):
        with pytest.raises(odvs.RejectedError, match='"Note" is null in 1 row'):
            step()


def test_files_follow_the_sort_order_and_codec_and_the_version_keeps_its_order(store, table):
    rows = orders(5, 9, 2, 7, 1, 3, 4, 8)
    store.dataset("t").commit(rows)
    for wanted in (["9", "8", "7", "5"], list("98754321")):
        assert store.read("t").to_arrow()["Note"] == rows["Note"]
        files = stock_table(store, "t").scan().plan_files()
        (file,) = (task.file for task in files if task.file.sort_order_id)
        stored = pq.ParquetFile(local(file.file_path))
        assert stored.read()["Note"].to_pylist() == wanted
        assert stored.metadata.row_group(0).column(0).compression == "GZIP"
        store.compact("t")
    assert store.compact("t").status == "unchanged"


def test_partitioning_by_a_nested_field_and_a_float_is_kept_and_obeyed(store):
    rows = pa.table({"s": [{"a": 1}, {"a": 2}, None, {"a": 1}], "f": [0.5] * 4, "k": [1] * 4})
    table = team_table(store, rows.schema)
    table.update_spec().add_identity("s.a").add_identity("k").add_identity("f").commit()
    store.dataset("t").commit(rows)
    after = stock_table(store, "t")
    assert after.spec() == table.spec()
    found = {(*task.file.partition, task.file.record_count) for task in after.scan().plan_files()}
    assert found == {(None, 1, 0.5, 1), (1, 1, 0.5, 2), (2, 1, 0.5, 1)}
    assert store.read("t").to_arrow().equals(rows)


def test_the_data_path_copy_on_write_and_metrics_modes_are_obeyed(store, table, tmp_path):
    asked = {
        "write.data.path": f"file://{tmp_path}/lake/",
        "write.delete.mode": "copy-on-write",
        "write.metadata.metrics.column.Note": "counts",
    }
    table.transaction().set_properties(asked).commit_transaction()
    commit(store, orders(2, status="sent"))
    data, deletes = live_files(store)
    assert ({path.parent for path in data}, deletes) == ({tmp_path / "lake"}, set())
    for task in stock_table(store, "t").scan().plan_files():
        assert set(task.file.lower_bounds) == {1, 2}
    clone = odvs.open(tmp_path / "clone")
    for side in (store, clone):
        side.remote_add("origin", tmp_path / "remote")
    store.push("t")
    clone.pull("t")
    assert clone.verify("t").fingerprint == store.verify("t").fingerprint
    assert_read_alike(store, "t", "main")


@pytest.mark.parametrize("asked", [False, True])
def test_old_metadata_goes_only_if_the_table_asks(store, table, asked):
    if asked:
        wish = {"write.metadata.delete-after-commit.enabled": "true"}
        table.transaction().set_properties(wish).commit_transaction()
    store.table.rename("t", "u")
    for number in range(5, 9):
        store.dataset("u").commit(orders(number), incremental=True)
    assert local(table.metadata_location).exists() != asked


def test_gc_takes_only_what_odvs_has_left(store, table, monkeypatch):
    first = table.current_snapshot().snapshot_id
    table.append(orders(5).cast(SCHEMA.as_arrow()))
    table.manage_snapshots().create_branch(first, "main", min_snapshots_to_keep=2).commit()
    folder = local(table.location())
    (folder / "data" / "00000-0-in-flight.parquet").write_bytes(b"x")
    theirs, snapshots = set(folder.rglob("*")), {s.snapshot_id for s in table.snapshots()}
    kept = {commit(store, orders(number)).snapshot_id for number in (6, 7)}
    commit(store, orders(8), branch="gone")
    store.branch("t", "gone", delete=True, force=True)
    monkeypatch.setattr(expiry, "now", lambda: time.time() + 9 * expiry.WAIT_SECONDS)
    assert store.gc("t", now=True, keep_unnamed="1h").deleted_files
    assert theirs <= set(folder.rglob("*"))
    assert {s.snapshot_id for s in stock_table(store, "t").snapshots()} == snapshots | kept


def test_a_commit_makes_the_versions_of_an_earlier_release_last(store):
    store.dataset("t").commit(orders(1), version="v1")
    lasting = metadata_of(store)["refs"]["v1"]
    rewrite_metadata(store, lambda metadata: metadata["refs"]["v1"].pop("max-ref-age-ms"))
    commit(store, orders(2))
    assert metadata_of(store)["refs"]["v1"] == lasting
