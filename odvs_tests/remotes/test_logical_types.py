"""Logical types, metadata and json travel through a remote."""

import pyarrow as pa
import pytest

from odvs_tests.logical_types import all_of, commit_chat, commit_rows, commit_typed, typed_table


@pytest.mark.parametrize("name", ["typed", "chat"])
def test_a_clone_and_a_pull_give_the_same_versions(ann, bob, name):
    commit_rows(ann, name, slice(1), version="v1")
    ann.push(name)
    bob.pull(name)
    commit_rows(bob, name, version="v2")
    bob.push(name)
    ann.pull(name)

    for revision in (f"{name}@v1", f"{name}@v2", name):
        assert all_of(ann, revision) == all_of(bob, revision)


def test_types_follow_their_columns_where_the_field_ids_differ(ann, bob):
    table = typed_table().replace_schema_metadata()
    commit_typed(ann, table.select(["id"]))
    ann.push("typed")
    bob.pull("typed")
    commit_typed(bob, table.select(["id"]).append_column("note", pa.array(list("abc"))))
    commit_typed(ann, table, version="v2")
    ann.push("typed")

    bob.pull("typed")

    assert all_of(bob, "typed@v2") == all_of(ann, "typed@v2")
    assert bob.read("typed").to_arrow().drop_columns("note").equals(ann.read("typed").to_arrow())


def test_a_clone_knows_how_json_spelled_a_column(ann, bob):
    commit_rows(ann, "chat")
    ann.push("chat")
    bob.pull("chat")

    assert commit_chat(bob, ['{"id":9,"at":[]}'], incremental=True).changed == 0
    assert bob.read("chat").records(0, 3) == ann.read("chat").records(0, 3)
