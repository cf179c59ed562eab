import pyarrow as pa
import pytest
from pyiceberg.types import LongType

import odvs
from odvs.storage.write import difference
from odvs_tests.services import on_every_backend
from odvs_tests.stock_readers import (
    assert_stock_readers_agree,
    create_namespace,
    stock_catalog,
    stock_table,
)
from odvs_tests.storage.histories import (
    BASE,
    assert_no_spare_data,
    assert_whole,
    before_catalog_commit,
    commit,
    frame,
    logged,
)
from odvs_tests.storage.warehouse import edited, events, live_files, read, stored_files
from odvs_tests.versions.test_export import MIXED, NESTED


@pytest.fixture
def store(backend):
    return odvs.open()


def compact(store, ref="main"):
    """Compact, and see that nothing but the files has changed, and that once is enough."""

    def content():
        info, rows = store.info(f"t@{ref}"), read(store, ref)
        described = info.columns, info.rules, info.schema_version, info.rows
        return repr(rows.to_pylist()), described, store.verify(f"t@{ref}").fingerprint

    before = content()
    result = store.compact(f"t@{ref}")
    assert content() == before
    files = stored_files(store)
    again = store.compact(f"t@{ref}")
    assert (again.status, again.snapshot_id) == ("unchanged", result.snapshot_id)
    assert stored_files(store) == files
    return result


@on_every_backend
@pytest.mark.parametrize(
    "layout",
    [{}, {"partition_columns": ["kind"], "sort_columns": ["token"]}],
    ids=["plain", "laid"],
)
def test_compacting_leaves_one_file_for_each_partition(store, layout):
    commit(store, 0, key=["id"], version="v0", compression="gzip", **layout)
    for number in (1, 2, 3):
        commit(store, number)
    first, rows, schema = read(store, "v0"), read(store), stock_table(store, "t").schema()
    result = compact(store)
    data, deletes = live_files(store)
    assert (len(data), deletes) == (4 if layout else 1, set())
    assert (result.after.data_files, result.after.delete_files) == (len(data), 0)
    assert result.before.delete_files > 0
    table, entry = stock_table(store, "t"), store.log("t")[0]
    assert (table.current_snapshot().summary.operation.value, table.schema()) == ("replace", schema)
    assert (entry.action, entry.added, entry.removed, entry.changed) == ("compact", 0, 0, 0)
    assert len(table.scan(row_filter="kind == 2").to_arrow()) == rows["kind"].to_pylist().count(2)
    assert_whole(store, main=rows, v0=first)
    assert store.dataset("t").commit(frame(3)).status == "unchanged"
    assert store.dataset("t").commit(frame(4)).changed == 2


@pytest.mark.parametrize("table", [MIXED, NESTED], ids=["plain", "nested"])
def test_every_type_and_a_column_without_values_survive(store, table):
    table = table.append_column("empty", pa.nulls(len(table)))
    store.dataset("t").commit(table)
    store.dataset("t").commit(pa.concat_tables([table[1:], table[:1], table[:1]]))
    assert compact(store).status == "committed"
    typed = table.drop_columns("empty").append_column("empty", pa.array(range(len(table))))
    assert store.dataset("t").commit(typed).schema_version == "1.1"


@pytest.mark.parametrize("rows", [0, 40])
def test_a_fresh_version_has_nothing_to_gain(store, rows):
    first = store.dataset("t").commit(BASE[:rows])
    assert (compact(store).status, logged(store)) == ("unchanged", [first.snapshot_id])


def test_a_file_whose_rows_were_reordered_is_written_in_the_new_order(store):
    store.dataset("t").commit(BASE)
    store.dataset("t").commit(BASE.sort_by("token"))
    compact(store)
    assert stock_table(store, "t").scan().to_arrow().equals(BASE.sort_by("token"))


def test_full_files_without_deletes_are_not_rewritten(store, monkeypatch):
    monkeypatch.setattr(difference, "_FILE_ROWS", 10)
    store.dataset("t").commit(BASE)
    store.dataset("t").commit(edited(BASE, [15]))
    before = live_files(store)[0]
    assert compact(store).after.data_files == 4
    assert len(before & live_files(store)[0]) == 3
    assert_whole(store, main=edited(BASE, [15]))


def test_a_branch_is_compacted_alone_with_its_own_columns(store):
    main = commit(store, 0, version="v0")
    for number in (1, 2):
        wider = frame(number).append_column("more", BASE["id"])
        store.dataset("t").commit(wider, branch="side")
    assert compact(store, "side").status == "committed"
    assert logged(store) == [main]
    assert stock_table(store, "t").schema().column_names == BASE.column_names
    assert_whole(store, side=wider)
    for revision, problem in [("t@v0", "is a version"), ("t@side~1", "no branch")]:
        with pytest.raises(odvs.InputError, match=problem):
            store.compact(revision)


def test_another_engines_files_schema_and_later_changes_are_respected(store, tmp_path):
    create_namespace(store)
    required = BASE.schema.set(0, BASE.schema.field(0).with_nullable(False))
    table = stock_catalog(store).create_table(("odvs", "t"), required, str(tmp_path / "theirs"))
    for part in (BASE[:10], BASE[10:]):
        table.append(part.cast(required))
    schema = table.schema()
    table.update_schema().add_column("added", LongType()).commit()
    assert compact(store).after.data_files == 1
    table.refresh()
    assert table.schemas()[table.current_snapshot().schema_id] == schema
    assert table.schema().column_names[-1] == "added"
    assert_stock_readers_agree(table, "main", BASE)


def test_a_key_that_another_engine_dropped_is_not_forgotten_silently(store):
    commit(store, 0, key=["id"])
    (table := stock_table(store, "t")).update_schema().delete_column("id").commit()
    table.append(BASE.drop_columns("id"))
    with pytest.raises(odvs.InputError, match="dropped a column"):
        store.compact("t")


@on_every_backend
def test_a_commit_that_comes_first_is_kept_and_untouched_partitions_are_reused(store, backend):
    commit(store, 0, partition_columns=["kind"])
    store.dataset("t").commit(base := edited(BASE, list(range(0, 40, 5))))
    earlier, written = stored_files(store, "data/*").keys(), set()

    def rival():
        written.update(stored_files(store, "data/*").keys() - earlier)
        store.dataset("t").commit(edited(base, [7]))

    with before_catalog_commit(backend, rival):
        store.compact("t")
    assert len(written) - 1 <= len(written & live_files(store)[0]) > 1
    assert [entry.action for entry in store.log("t")] == ["compact", None, None, None]
    assert_whole(store, main=edited(base, [7]).sort_by("kind"))
    assert_no_spare_data(store)


def test_a_commit_that_loses_to_compaction_lands_on_it(store, backend):
    commit(store, 0)
    commit(store, 1)
    with before_catalog_commit(backend, lambda: store.compact("t")):
        store.dataset("t").commit(events(42)[40:], incremental=True)
    assert_whole(store, main=pa.concat_tables([frame(1), events(42)[40:]]))
    assert_no_spare_data(store)
