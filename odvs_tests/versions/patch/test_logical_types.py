"""Patches and the ways back through history keep logical types, metadata and json."""

import hashlib
import json
from pathlib import Path

import pyarrow as pa
import pytest

import odvs
from odvs_tests.logical_types import (
    CHAT,
    UUIDS,
    all_of,
    commit_chat,
    commit_rows,
    commit_typed,
    typed_table,
)

# Made by the release of format 1, from two rows of `typed` and then three.
FORMAT_1 = Path(__file__).with_name("format_1.patch")
REORDERED = ["dog", "cat", "emu"]


@pytest.fixture
def other(tmp_path):
    return odvs.open(tmp_path / "elsewhere")


def assert_carried(store, other, name):
    store.diff(f"{name}@HEAD~1", name, output="p.patch")
    assert other.apply(name, "p.patch").status == "committed"
    assert all_of(other, name) == all_of(store, name)
    assert other.apply(name, "p.patch").status == "unchanged"


@pytest.mark.parametrize("name", ["typed", "chat"])
@pytest.mark.parametrize("old, new", [(slice(1), slice(3)), (slice(3), slice(2, 3))])
def test_added_and_removed_rows_give_the_same_version(store, other, name, old, new):
    for each in (store, other):
        commit_rows(each, name, old)
    commit_rows(store, name, new)

    assert_carried(store, other, name)


def test_new_columns_and_changed_cells_arrive_with_their_types_and_metadata(store, other):
    table = typed_table()
    first = table.select(["id", "doc", "uid", "took"]).replace_schema_metadata({"source": "draft"})
    for each in (store, other):
        commit_typed(each, first.set_column(0, "id", pa.array([3, 1, 2])).sort_by("id"))
    commit_typed(store, table)

    assert_carried(store, other, "typed")
    assert other.read("typed").to_arrow()["doc"].to_pylist() == table["doc"].to_pylist()


def test_a_column_that_came_from_json_can_still_widen_to_json(store, other):
    for each in (store, other):
        commit_chat(each, ['{"id":1}'])
    commit_chat(store, CHAT[:1])
    assert_carried(store, other, "chat")

    result = commit_chat(other, ['{"id":9,"at":{"day":1}}'], incremental=True)

    assert (result.added, result.changed) == (1, 0)
    assert other.read("chat").records(0, 1)[0]["at"] == "2024-01-31T10:00:00+02:00"


@pytest.mark.parametrize("change", [{"classes": [*REORDERED]}, {"unit": "ticks"}])
def test_a_change_of_the_logical_type_alone_arrives(store, other, change):
    for each in (store, other):
        commit_typed(each)
    commit_typed(store, typed_table(**change))

    assert_carried(store, other, "typed")
    assert [c.change for c in other.diff("typed@HEAD~1", "typed").schema_changes] == ["annotated"]


def test_new_class_names_are_refused_for_rows_that_the_patch_has_not_seen(store, other):
    commit_typed(store, typed_table()[1:])
    commit_typed(store, typed_table(REORDERED)[1:])
    commit_typed(other)
    store.diff("typed@HEAD~1", "typed", output="p.patch")

    with pytest.raises(odvs.RejectedError, match=r'"label" to .*dog.*wrote 1 value'):
        other.apply("typed", "p.patch")


def test_a_bounding_box_does_not_travel_to_other_rows(store, other):
    commit_rows(store, "typed", slice(1))
    commit_rows(store, "typed", slice(2))
    commit_rows(other, "typed", slice(None, None, 2))
    store.diff("typed@HEAD~1", "typed", output="p.patch")

    other.apply("typed", "p.patch")

    assert "bbox" not in json.loads(other.read("typed").schema.metadata[b"geo"])["columns"]["place"]


def test_a_damaged_logical_type_is_refused(store):
    commit_rows(store, "typed", slice(1))
    commit_rows(store, "typed")
    store.diff("typed@HEAD~1", "typed", output="p.patch")
    body = Path("p.patch").read_bytes().rpartition(b"sha256 ")[0]
    body = body.replace(b'"field": "', b'"field": "AAAA')
    Path("p.patch").write_bytes(body + f"sha256 {hashlib.sha256(body).hexdigest()}\n".encode())

    with pytest.raises(odvs.InputError, match="damaged: a logical type cannot be read"):
        store.apply("typed", "p.patch")


def test_a_patch_of_format_1_applies_and_leaves_the_logical_types(store):
    table = typed_table().select(["id", "uid", "local", "size", "tiny", "huge", "tensor", "label"])
    commit_typed(store, table[:2])
    commit_typed(store, table, name="whole")

    assert store.apply("typed", FORMAT_1).added == 1
    assert all_of(store, "typed") == all_of(store, "whole")
    assert store.read("typed").records(2, 1)[0]["uid"] == UUIDS[2]


@pytest.mark.parametrize("way_back", ["restore", "revert", "undo"])
def test_going_back_brings_back_the_logical_types_and_metadata(store, way_back):
    commit_typed(store, version="v1")
    changed = typed_table(REORDERED, unit="ticks")
    if way_back == "revert":
        changed = changed.replace_schema_metadata(changed.schema.metadata | {b"source": b"a poll"})
    commit_typed(store, changed)

    result = getattr(store, way_back)("typed@v1" if way_back == "restore" else "typed")

    assert result.status == "committed"
    assert all_of(store, "typed") == all_of(store, "typed@v1")


@pytest.mark.parametrize("way_back", ["restore", "revert"])
def test_going_back_across_a_widening_to_json(store, way_back):
    commit_chat(store, CHAT[:1], version="v1")
    commit_chat(store, ['{"id":9,"content":[1],"meta":7,"at":{"day":1}}'], incremental=True)

    getattr(store, way_back)("chat@v1" if way_back == "restore" else "chat")

    assert all_of(store, "chat") == all_of(store, "chat@v1")
