"""Logical types and json through the REST API."""

import json

import pytest

from odvs_tests.logical_types import CHAT, UUIDS, commit_rows, commit_typed, typed_table
from odvs_tests.server.conftest import ok


def test_rows_and_diffs_have_json_as_values(store, api):
    commit_rows(store, "chat", slice(1))
    commit_rows(store, "chat")
    given = [json.loads(line, parse_constant=str.lower) for line in CHAT]

    assert ok(api.get("/datasets/chat/rows"))["rows"] == given
    diff = ok(api.get("/datasets/chat/diff"))
    assert (diff["added_rows"], diff["cells"]) == (given[1:], [])


def test_values_that_json_lacks_are_exact_text(store, api):
    commit_typed(store)

    found = ok(api.get("/datasets/typed/rows", params={"column": ["uid", "took", "seen", "size"]}))

    assert [c["type"] for c in found["columns"]] == [
        "uuid",
        "duration_ns",
        "timestamp_ns",
        "string",
    ]
    assert list(found["rows"][0].values()) == [
        UUIDS[0],
        "PT0H0M1.500000001S",
        "2023-11-14 22:13:20.123456789",
        "large",
    ]


@pytest.mark.parametrize("part", ["", "/versions", "/schemas", "/profile", "/card", "/lineage"])
def test_the_catalog_describes_the_types(store, api, part):
    commit_typed(store)
    commit_typed(store, typed_table(unit="ticks"))

    found = json.dumps(ok(api.get(f"/datasets/typed{part}")))

    assert {"/schemas": "annotated", "/profile": "duration_ns", "/card": "uuid"}.get(
        part, "typed"
    ) in found
