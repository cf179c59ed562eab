import unicodedata
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odvs import InputError, steps

DIRTY = 'Order ID,Note,note,,\n1, Cafe\u0301 ,NA,,\n,,,,\n  , ,"",,\nNA,b\u00a0,x,,\n'


def columns(store):
    return [(column["name"], column["label"]) for column in store.info("d").to_dict()["columns"]]


def test_each_of_the_seven_transforms_reports_what_it_changed(deliver, stored):
    result = deliver(DIRTY)
    assert stored() == [(1, "Café", "NA"), (None, "b", "x")]
    assert [(report.name, report.changed, report.details) for report in result.transforms] == [
        ("snake_case_headers", 2, {"order_id": "Order ID", "note_2": "Note"}),
        ("unique_names", 1, {"note_2": "Note"}),
        ("trim_text", 4, {"order_id": 1, "note_2": 3}),
        ("drop_empty_rows", 2, {}),
        ("drop_empty_columns", 2, {"column_4": 4, "column_5": 5}),
        ("unicode_nfc", 1, {"note_2": 1}),
        ("stamp_ingestion_time", 1, {"time": result.ingested_at}),
    ]
    assert (result.rows_read, result.empty_rows, result.null_words) == (4, 2, {"order_id": 1})
    assert datetime.fromisoformat(result.ingested_at).utcoffset() == timedelta(0)


def test_the_ingestion_time_is_the_time_of_the_run(deliver):
    before = datetime.now(UTC).replace(microsecond=0)
    assert before <= datetime.fromisoformat(deliver("a\n1\n").ingested_at) <= datetime.now(UTC)


def test_no_transform_keeps_names_text_empty_rows_and_words(store, deliver, stored):
    result = deliver(DIRTY, transform=False)
    assert [name for name, _ in columns(store)][:3] == ["Order ID", "Note", "note"]
    assert stored() == [
        ("1", " Cafe\u0301 ", "NA", None, None),
        (None,) * 5,
        ("  ", " ", "", None, None),
        ("NA", "b\u00a0", "x", None, None),
    ]
    assert (result.empty_rows, result.null_words) == (0, {})


@settings(max_examples=60)
@given(st.lists(st.text(" \t\u00a0\u3000ae\u0301\u0323\u1112\u1161\u212b", max_size=5), min_size=1))
def test_text_is_trimmed_and_composed_as_python_does_it(store, write, cells):
    text = "id,v\n" + "".join(f'1,"{cell}"\n' for cell in ["x", *cells])
    job = store.dataset("d").job(write("in.csv", text))
    found = steps.transform(job, steps.ingest(job)).rows.column("v").to_pylist()[1:]
    cleaned = [c if "\t" in c else unicodedata.normalize("NFC", c.strip()) for c in cells]
    assert [v or "" for v in found] == cleaned


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Цена,売上 金額,Größe", ["цена", "売上_金額", "größe"]),
        ("cost $,cost %,%", ["cost", "cost_2", "column_3"]),
        ("a,a,a_2", ["a", "a_3", "a_2"]),
        ("ID,id,a.b", ["id_2", "id", "a_b"]),
        (",select,km/h", ["column_1", "select", "km_h"]),
    ],
)
def test_headers_give_distinct_names_and_stay_as_labels(store, deliver, header, names):
    deliver(f"{header}\n1,2,3\n")
    assert columns(store) == list(zip(names, header.split(","), strict=True))
    assert deliver(f"{header}\n1,2,3\n").status == "unchanged"
    assert deliver(f"{','.join(names)}\n1,2,3\n").status == "unchanged"


def test_columns_follow_their_headers_into_another_order(store, deliver):
    deliver("cost $,cost %\n1,2\n")
    deliver("cost %,cost $\n20,10\n")
    assert store.read("d").to_arrow().to_pydict() == {"cost": [10], "cost_2": [20]}


def test_a_column_with_a_name_or_with_values_is_kept(deliver, stored):
    result = deliver("a,empty,\n1,,x\n")
    assert stored() == [(1, None, "x")]
    assert result.warnings == ['Columns with values but no header were named "column_3".']


def test_a_row_of_missing_marks_is_not_an_empty_row(deliver, stored):
    assert deliver("a,b\n1,2\nNA,?\n", null_values=["?"]).empty_rows == 0
    assert stored() == [(1, 2), (None, None)]


def test_a_file_of_separators_alone_is_refused(deliver):
    with pytest.raises(InputError, match="no column with a name or a value"):
        deliver(",,\n,,\n")
