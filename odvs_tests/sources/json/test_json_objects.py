"""JSON files that are one object: the answer of an API, a frame, or one record."""

import json

import pandas as pd
import pytest

from odvs import InputError


@pytest.mark.parametrize("indent", [None, 2])
def test_records_beside_other_keys_are_refused_until_they_are_named(store, write, indent):
    records = [{"id": 2**53 + 1, "x": 0.1 + 0.2, "tags": ["a"]}, {"id": 2, "x": None, "tags": []}]
    answer = {"count": 2, "result": {"page": 1, "stations": records}}
    file = write("in.json", json.dumps(answer, indent=indent))
    with pytest.raises(InputError, match=r'(?s)leave out "count".*--records-key "result.stations"'):
        store.ingest(file, "d")
    (source,) = store.ingest(file, "d", records_key="result.stations").sources
    assert store.read("d").to_arrow().to_pylist() == records
    assert (source.format, source.notes) == ("json", ["count: 2", "result.page: 1"])
    assert store.ingest(file, "d").status == "unchanged"


@pytest.mark.parametrize(
    "beside", [{"id": 7}, {"pets": [{"b": 1}]}, {"wide": {f"k{n}": [{"b": n}] for n in range(101)}}]
)
def test_no_key_beside_the_records_is_left_out_unasked(read, beside):
    text = json.dumps({"data": [{"a": 1}, {"a": 2}], **beside})
    with pytest.raises(InputError, match=f'leave out "{next(iter(beside))}"'):
        read(text, "in.json")
    assert read(text, "in.json", records_key="data")[0].to_pydict() == {"a": [1, 2]}
    assert read(text, "in.json", records_key=".")[0].column_names == ["data", *beside]


@pytest.mark.parametrize("text", ['{"cats": [{"a": 1}]}', '{"result": {"items": [{"a": 1}]}}'])
def test_an_object_that_holds_records_alone_needs_no_option(read, text):
    table, report = read(text, "in.json")
    assert (table.to_pydict(), report.warnings) == ({"a": [1]}, [])
    with pytest.raises(InputError, match='no array under "cows"'):
        read(text, "in.json", records_key="cows")


@pytest.mark.parametrize("source", ["1.jsonl", "array.json", "[12].json"])
def test_a_record_that_holds_a_list_of_records_stays_a_record(store, write, source):
    order = {"id": 1, "items": [{"sku": "a"}, {"sku": "b"}]}
    for name in ("1.jsonl", "1.json", "2.json"):
        write(name, json.dumps(order))
    write("array.json", json.dumps([order]))
    store.ingest(source, "d")
    assert store.read("d").to_arrow().to_pylist() == [order]


def test_an_answer_without_the_remembered_key_is_no_row(store, write):
    store.ingest(write("in.json", '{"page": 1, "data": [{"a": 1}]}'), "d", records_key="data")
    with pytest.raises(InputError, match='no array under "data"'):
        store.ingest(write("in.json", '{"error": "Too many requests"}'), "d", incremental=True)
    store.export("d", "out.jsonl")
    assert store.ingest("out.jsonl", "d").status == "unchanged"


def test_the_pages_of_an_api_are_one_table(store, write):
    for page in (1, 2):
        write(f"{page}.json", json.dumps({"page": page, "data": [{"a": page}]}))
    write("3.json", json.dumps({"page": 3, "data": []}))
    with pytest.raises(InputError, match='--records-key "data"'):
        store.ingest("*.json", "d")
    store.ingest("*.json", "d", records_key="data")
    assert store.read("d").to_arrow().to_pydict() == {"a": [1, 2]}


@pytest.mark.parametrize("text", ['{"a": {"x": 1}}', '{"a": {"x": 1}, "b": {"y": 1}, "c": 1}'])
def test_one_nested_record_is_one_row(read, text):
    table, report = read(text, "in.json")
    assert (table.to_pylist(), report.warnings) == ([json.loads(text)], [])


@pytest.mark.parametrize("rows", [1, 20_000])
@pytest.mark.parametrize(
    "options",
    [{}, {"indent": 2}, {"orient": "index"}, {"orient": "split"}]
    + [{"orient": orient, "index": False} for orient in ("split", "table")],
    ids=str,
)
def test_a_frame_is_its_table(read, options, rows):
    columns = {
        "id": [2**53 + n for n in range(rows)],
        "text": [None if n % 2 else ' é,"/[{\n' for n in range(rows)],
        "x": [n + 0.25 for n in range(rows)],
        "calls": [[{"n": n}] for n in range(rows)],
    }
    table, report = read(pd.DataFrame(columns).to_json(**options), "in.json")
    assert (table.to_pydict(), report.warnings) == (columns, [])


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_labels_that_do_not_just_count_the_rows_are_kept(read, orient):
    text = pd.DataFrame({"index": [1, 2]}, index=[2024, 2019]).to_json(orient=orient)
    assert read(text, "in.json")[0].to_pydict() == {"index_2": [2024, 2019], "index": [1, 2]}


def test_every_digit_of_a_cell_is_kept(read):
    text = '{"x": {"0": 0.30000000000000004, "1": 1e-300}}'
    assert read(text, "in.json")[0].to_pydict() == {"x": [0.1 + 0.2, 1e-300]}


def test_named_rows_are_refused_until_the_orientation_is_given(read):
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4]}, index=["x", "y"])
    table = {"index": ["x", "y"], "a": [1, 2], "b": [3, 4]}
    with pytest.raises(InputError, match=r'--records-key "\*\.\*"'):
        read(frame.to_json(), "in.json")
    assert read(frame.to_json(), "in.json", records_key="*.*")[0].to_pydict() == table
    assert read(frame.to_json(orient="index"), "in.json", records_key="*")[0].to_pydict() == table
    assert read(frame.to_json(), "in.json", records_key=".")[0].to_pylist() == [frame.to_dict()]


def test_several_frames_are_one_table(store, write):
    for n in (1, 3):
        write(f"{n}.json", pd.DataFrame({"a": [n, n + 1]}).to_json())
    store.ingest("*.json", "d")
    assert store.read("d").to_arrow().to_pydict() == {"a": [1, 2, 3, 4]}
