"""What another engine does to a table's schema and branches outlasts ODVS's commands."""

from datetime import datetime

import pyarrow as pa
import pytest
from pyiceberg.types import IntegerType, LongType, StringType

import odvs
from odvs_tests.stock_readers import stock_table
from odvs_tests.storage.teams import rows_of, team_table


def notes(*ids, **more):
    columns = {"id": ids, "note": [f"n{n}" for n in ids]}
    return pa.table(columns | {name: [value] * len(ids) for name, value in more.items()})


def commit(store, frame, **options):
    return store.dataset("t").commit(frame, incremental=True, **{"key": ["id"]} | options)


def team(store):
    return stock_table(store, "t")


def alter(store):
    return team(store).update_schema()


def fields(store):
    return [(field.field_id, field.name) for field in team(store).schema().fields]


def team_rows(store, branch="main"):
    """As Spark reads a branch: by the field ids of the table's current schema."""
    table = team(store)
    tip = table.snapshot_by_name(branch)
    now = tip.model_copy(update={"schema_id": table.schema().schema_id})
    table.metadata = table.metadata.model_copy(update={"snapshots": [now]})
    rows = table.scan(snapshot_id=tip.snapshot_id).to_arrow().to_pylist()
    return sorted(tuple(row.values()) for row in rows)


def expire(store):
    team(store).maintenance.expire_snapshots().older_than(datetime.max).commit()


@pytest.fixture
def theirs(store):
    team_table(store, notes(1).schema).append(notes(1))


@pytest.fixture(params=["team", "odvs"])
def either(request, store):
    if request.param == "team":
        request.getfixturevalue("theirs")
    else:
        commit(store, notes(1))


@pytest.mark.parametrize("main_moves", [False, True])
def test_a_branch_writes_a_column_under_the_id_that_the_team_gave_it(store, either, main_moves):
    store.branch("t", "dev")
    alter(store).add_column("c", LongType()).commit()
    if main_moves:
        commit(store, notes(1, c=1))
    commit(store, notes(2, c=20), branch="dev")
    team(store).append(notes(3, c=30), branch="dev")
    assert team_rows(store, "dev") == [(1, "n1", None), (2, "n2", 20), (3, "n3", 30)]
    store.merge("t@dev")
    assert team_rows(store) == [(1, "n1", main_moves or None), (2, "n2", 20), (3, "n3", 30)]
    assert fields(store) == [(1, "id"), (2, "note"), (3, "c")]


def test_a_new_branch_keeps_the_type_that_the_team_gave_a_column(store, theirs):
    alter(store).add_column("c", IntegerType()).commit()
    assert commit(store, notes(2, c=20), branch="dev").schema_changes == []
    assert team_rows(store, "dev") == [(1, "n1", None), (2, "n2", 20)]


def test_a_branch_takes_the_id_of_a_column_that_odvs_added_on_main(store, theirs):
    store.branch("t", "dev")
    commit(store, notes(1, c="main"))
    commit(store, notes(2, c="dev"), branch="dev")
    assert team_rows(store, "dev") == [(1, "n1", None), (2, "n2", "dev")]


def test_a_column_that_a_branch_dropped_stays_dropped_and_is_null_when_added_again(store, theirs):
    store.branch("t", "dev")
    alter(store).add_column("c", StringType()).commit()
    commit(store, notes(1, c="old"), branch="dev")
    store.dataset("t").commit(notes(1), branch="dev", allow_breaking=True)
    commit(store, notes(2), branch="dev")
    assert rows_of(store, "t@dev") == [(1, "n1"), (2, "n2")]
    commit(store, notes(2, c="new"), branch="dev")
    assert rows_of(store, "t@dev") == [(1, "n1", None), (2, "n2", "new")]


def test_a_branch_follows_a_rename_and_brings_no_dropped_column_back(store, theirs):
    store.branch("t", "dev")
    alter(store).rename_column("note", "text").add_column("c", StringType()).commit()
    commit(store, notes(2).rename_columns(["id", "text"]), branch="dev")
    alter(store).delete_column("c").commit()
    store.merge("t@dev")
    assert (fields(store), team_rows(store)) == ([(1, "id"), (2, "text")], [(1, "n1"), (2, "n2")])


@pytest.mark.parametrize("then", ["nothing", "commit", "merge", "expiry", "base"])
def test_a_branchs_own_column_outlasts_the_teams_append(store, either, then):
    store.tag("t", "start")
    commit(store, notes(2, c="odvs"), branch="dev")
    team(store).append(notes(3), branch="dev")
    assert rows_of(store, "t@dev")[1] == (2, "n2", "odvs")
    with pytest.raises(odvs.InputError, match="branch's own columns"):
        store.compact("t@dev")
    if then == "merge":
        store.merge("t@dev")
    if then == "expiry":
        expire(store)
    if then not in ("nothing", "base"):
        commit(store, notes(3, c="later"), branch="dev")
    store.merge("t@dev", base="t@start" if then == "base" else None)
    assert rows_of(store) == [
        (1, "n1", None),
        (2, "n2", "odvs"),
        (3, "n3", None if then in ("nothing", "base") else "later"),
    ]


@pytest.mark.parametrize("retyped_on", ["dev", "main"])
def test_a_column_under_two_ids_is_refused_until_the_branch_is_restored(store, theirs, retyped_on):
    store.branch("t", "dev")
    numbers = pa.table({"id": [1], "note": [1.5]})
    store.dataset("t").commit(numbers, branch=retyped_on, allow_breaking=True)
    before = store.info("t@dev").snapshot_id
    team(store).append(notes(2) if retyped_on == "dev" else numbers, branch="dev")
    for step in (lambda: store.merge("t@dev"), lambda: commit(store, numbers, branch="dev")):
        with pytest.raises(odvs.RejectedError, match=f'(?s)"note" under another field.*{before}'):
            step()
    store.restore(f"t@{before}", branch="dev", force=True)
    store.merge("t@dev")
    assert rows_of(store) == [(1, 1.5)]


def test_undo_and_redo_keep_what_the_team_dropped_and_added(store, either):
    commit(store, notes(2))
    alter(store).delete_column("note").add_column("c", StringType()).commit()
    for step, rows in ((store.undo, [(1, None)]), (store.redo, [(1, None), (2, None)])):
        assert step("t").schema_changes == []
        assert (fields(store), team_rows(store)) == ([(1, "id"), (3, "c")], rows)


def test_undo_takes_back_its_own_drop_and_keeps_the_teams_changes(store, either):
    alter(store).rename_column("note", "text").add_column("c", StringType()).commit()
    store.table.alter("t", drop_columns=["text"], allow_breaking=True)
    assert [str(change.column) for change in store.undo("t").schema_changes] == ["text"]
    assert fields(store) == [(1, "id"), (2, "text"), (3, "c")]
    assert team_rows(store) == [(1, "n1", None)]


def test_restore_brings_back_a_dropped_column_and_keeps_an_added_one(store, either):
    store.tag("t", "old")
    alter(store).delete_column("note").add_column("c", StringType()).commit()
    commit(store, pa.table({"id": [2], "c": ["x"]}))
    (change,) = store.restore("t@old").schema_changes
    assert (change.change, change.column) == ("added", "note")
    assert store.read("t").to_arrow().to_pylist() == [{"id": 1, "note": "n1", "c": None}]


@pytest.mark.parametrize("by", ["team", "odvs", "odvs with a column"])
def test_revert_keeps_what_the_team_altered_before_the_commit(store, either, by):
    alter(store).rename_column("note", "text").add_column("c", LongType()).commit()
    row = notes(2, c=5).rename_columns(["id", "text", "c"])
    if by == "team":
        team(store).append(row)
    else:
        commit(store, row if by == "odvs" else row.append_column("d", [[1]]))
    store.revert("t@main")
    assert fields(store) == [(1, "id"), (2, "text"), (3, "c")]
    assert team_rows(store) == [(1, "n1", None)]


def test_the_head_has_the_tables_columns_and_a_version_its_own(store, either, tmp_path):
    store.tag("t", "v1")
    store.pin("t", lock=tmp_path / "odvs.lock")
    fingerprint = store.verify("t@v1").fingerprint
    store.export("t", tmp_path / "before.csv")
    alter(store).delete_column("note").add_column("c", StringType()).commit()
    for name in ("t", "t@main", "t@HEAD"):
        assert store.read(name).to_arrow().to_pylist() == [{"id": 1, "c": None}]
    assert store.sql("FROM t WHERE c IS NULL").to_arrow().to_pylist() == [{"id": 1, "c": None}]
    for name in ("t@v1", f"t@{store.info('t').snapshot_id}"):
        assert rows_of(store, name) == [(1, "n1")]
    assert rows_of(odvs.open(lock=tmp_path / "odvs.lock")) == [(1, "n1")]
    assert store.verify("t@v1").fingerprint == fingerprint

    with pytest.raises(odvs.RejectedError, match='has dropped "note"'):
        store.ingest(tmp_path / "before.csv", "t", incremental=True)
    store.export("t", tmp_path / "after.csv")
    assert store.ingest(tmp_path / "after.csv", "t").schema_changes == []
    assert fields(store) == [(1, "id"), (3, "c")]


@pytest.mark.parametrize("after", ["kept", "dropped", "rewritten", "deleted", "used again"])
def test_the_key_follows_another_engines_fast_forward(store, theirs, after):
    tip = commit(store, notes(2), branch="audit").snapshot_id
    team(store).manage_snapshots().set_current_snapshot(tip).commit()
    if after == "deleted":
        store.branch("t", "audit", delete=True)
    elif after == "used again":
        commit(store, notes(9), branch="audit")
    elif after != "kept":
        team(store).manage_snapshots().remove_branch("audit").commit()
    if after == "rewritten":
        team(store).overwrite(notes(1, 2))
    for number in (3, 4):
        team(store).append(notes(number))
    expire(store)
    result = commit(store, pa.table({"id": [2], "note": ["new"]}), key=None)
    assert (result.added, result.changed, result.rows) == (0, 1, 4)


def test_main_takes_no_key_from_a_branch_that_was_not_published(store, theirs):
    commit(store, notes(2), branch="audit")
    team(store).append(notes(3))
    expire(store)
    assert not store.info("t").rules["key"]


@pytest.mark.parametrize("keeps_a_column", [False, True])
def test_a_replaced_table_has_no_key_of_a_column_that_is_gone(store, theirs, keeps_a_column):
    commit(store, notes(2))
    with alter(store) as change:
        change.add_column("k", StringType()).delete_column("id")
        if not keeps_a_column:
            change.delete_column("note")
    rows = pa.table({name: ["x"] for name in team(store).schema().column_names})
    # As with CREATE OR REPLACE, the new snapshot is left without a parent.
    team(store).overwrite(rows)
    expire(store)
    assert store.dataset("t").commit(pa.concat_tables([rows, rows])).rows == 2
