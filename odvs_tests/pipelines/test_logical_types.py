"""json and UUIDs through a pipeline's steps."""

from odvs_tests.logical_types import UUIDS, commit_chat, commit_typed
from odvs_tests.pipelines.conftest import pipeline, sql


def test_json_stays_json_through_queries_and_applications(store, pipelines, top_rows):
    commit_chat(store)
    steps = [
        sql("first", "SELECT id, content, tool.a AS a FROM chat"),
        {
            "name": "top",
            "application": "TopRows",
            "inputs": ["first"],
            "parameters": {"by": "id", "count": 2},
        },
    ]
    pipelines.create({"name": "Top", "steps": steps, "publishes": "top"})

    assert pipelines.run("Top").error is None
    assert store.read("top").records(0, 9) == [
        {"id": 3, "content": "12", "a": None},
        {"id": 2, "content": [{"type": "text", "text": " hi\n"}], "a": {}},
    ]
    assert pipelines.rebuild("top").same


def test_a_preview_shows_the_types(store, pipelines):
    commit_typed(store)

    preview = pipelines.preview(pipeline(text="SELECT doc, uid, wait FROM typed WHERE id = 2"))

    assert [column.type for column in preview.columns] == ["json", "uuid", "duration_us"]
    assert preview.rows == [['"text"', UUIDS[1], "PT0H0M0S"]]
