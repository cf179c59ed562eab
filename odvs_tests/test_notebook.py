"""The tables that versions, diffs and results show as in a notebook."""

import json
from html.parser import HTMLParser

import pyarrow as pa
import pytest

import odvs
from odvs.sql.result import QueryResult
from odvs.storage.read import scan
from odvs_tests.logical_types import UUIDS, commit_chat, commit_typed
from odvs_tests.sql.test_sql_types import TOO_FINE

HOSTILE = "<img src=x onerror=alert(1)> $a_b$ \\(c\\) &amp; </code>"
OWN_TAGS = "style div p b code table thead tbody tr th td br small i del ins details summary"


class Shown(HTMLParser):
    """A value's HTML as rows of text, with *italics*, [-old-] and {+new+} marked."""

    def __init__(self, value):
        super().__init__()
        self.rows, self.text, self.outside_code, self._open = [], "", "", []
        self.feed(value._repr_html_())
        assert not self._open

    def handle_starttag(self, tag, attributes):
        assert tag in OWN_TAGS.split()
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
        self._open += [] if tag == "br" else [tag]
        self.handle_data({"i": "*", "del": "[-", "ins": "{+", "br": ":"}.get(tag, ""))

    def handle_endtag(self, tag):
        self.handle_data({"i": "*", "del": "-]", "ins": "+}"}.get(tag, ""))
        assert self._open.pop() == tag

    def handle_data(self, text):
        if "style" not in self._open:
            self.text += text
            self.outside_code += "" if "code" in self._open else text
            if {"td", "th"} & set(self._open) and self.rows[-1]:
                self.rows[-1][-1] += text


def commit(store, columns, **options):
    return store.dataset("t").commit(pa.table(columns), **options)


def test_a_version_tells_its_values_apart(store):
    columns = {
        "id": [2**63 - 1, None, 1, 2, 3],
        "text": [None, "", "null", " a\nb ", "x" * 500],
        "number": [None, float("nan"), 1.0, float("inf"), -0.0],
        "data": [None, b"", b"\x00\xff", bytes(1000), b"a"],
    }
    commit(store, columns, version="v1")

    shown = Shown(store.read("t"))

    assert shown.text.startswith("t@v1 5 rows, 4 columns")
    assert shown.rows == [
        ["id:long", "text:string", "number:double", "data:binary"],
        ["9223372036854775807", "*null*", "*null*", "*null*"],
        ["*null*", '*""*', "*NaN*", " *0 bytes*"],
        ["1", "null", "1.0", "00ff *2 bytes*"],
        ["2", "*·*a*↵*b*·*", "inf", f"{'00' * 12}… *1,000 bytes*"],
        ["3", f"{'x' * 80}*…*", "-0.0", "61 *1 byte*"],
    ]
    assert Shown(store.sql("FROM t")).rows == shown.rows


def test_every_type_and_an_empty_table_show(store):
    commit_typed(store), commit_chat(store)
    commit(store, {"id": pa.array([], pa.int64()), "none": pa.nulls(0)})

    for name in ("typed", "chat"):
        query = f"SELECT COLUMNS(lambda c: NOT list_contains({TOO_FINE}, c)) FROM {name}"
        for value in (store.read(name), store.sql(query), store.blame(name)):
            assert len(Shown(value).rows) == 4
    assert UUIDS[1] in Shown(store.read("typed")).text
    for value in (store.read("t"), store.sql("FROM t")):
        assert Shown(value).rows == [["id:long", "none:string"]]
    odd = Shown(store.sql("SELECT INTERVAL 1 DAY AS a, sum(1) AS a, 'x'::ENUM('x') AS b"))
    assert odd.rows[1] == ["PT24H0M0S", "1", "x"]


def test_a_version_shows_its_first_rows_and_opens_no_other_file(store, monkeypatch):
    wide = {f"c{at}": range(15) for at in range(40)}
    commit(store, wide)
    commit(store, {name: [99] for name in wide}, incremental=True)
    opened, real = [], scan._DataFile
    monkeypatch.setattr(scan, "_DataFile", lambda *given: opened.append(1) or real(*given))

    shown = Shown(store.read("t"))

    assert [row[0] for row in shown.rows[1:]] == list(map(str, range(10)))
    assert "16 rows, 40 columns" in shown.text
    assert shown.text.endswith("6 more rows and 10 more columns")
    assert len(opened) == 1


def test_users_text_stays_text(store):
    data = store.dataset("<b>$x$")
    results = [
        data.commit(pa.table({"id": [1, 2], HOSTILE: [HOSTILE, "b"]}), key=["id"], version="<u>$"),
        data.commit(pa.table({"id": [1, 3], HOSTILE: ["a", HOSTILE]}), message=HOSTILE),
    ]
    diff = store.diff("b_x@<u>$", "b_x")
    store.registry.edit("b_x", description=HOSTILE)

    with_text = [
        store.read("b_x"),
        store.sql("FROM b_x"),
        diff,
        store.log("b_x"),
        store.info("b_x"),
    ]
    with_text += [store.blame("b_x"), store.branch("b_x"), store.registry.list()]
    for value in with_text:
        assert HOSTILE in Shown(value).text
    # MathJax typesets whatever is not in <code>.
    for value in (*with_text, *results):
        assert not set("$\\") & set(Shown(value).outside_code)


def test_a_diff_marks_the_changed_cells(store):
    same = {f"c{at}": [0, 0, 0, 0] for at in range(35)}
    long = "x" * 200
    commit(store, same | {"id": [1, 2, 3, 4], "v": [None, "b", f"{long}1", "d"]}, key=["id"])
    commit(store, same | {"id": [1, 2, 3, 5], "v": ["", "b", f"{long}2", "e"], "new": [1] * 4})

    shown = Shown(store.diff("t@main~1", "t"))

    assert "1 added, 1 removed, 2 changed in 2 cells" in shown.text
    assert 'added "new" (long)' in shown.text
    assert [row[:3] for row in shown.rows[1:4]] == [
        ["id:long", "v:string", "c0:long"],
        ["1", '[-*null*-] → {+*""*+}', "0"],
        ["3", f"[-…{long[:20]}1-] → {{+…{long[:20]}2+}}", "0"],
    ]
    assert Shown(store.diff("t", "t")).rows == []


def test_showing_a_result_neither_uses_it_up_nor_runs_it_twice():
    schema, made = pa.schema({"n": pa.int64()}), []

    def batches():
        for start in range(0, 40, 4):
            made.append(start)
            yield pa.record_batch([pa.array(range(start, start + 4))], schema)

    result = QueryResult(pa.RecordBatchReader.from_batches(schema, batches()))

    shown = Shown(result)
    assert made == [0, 4, 8]
    assert shown.rows[1:] == [[str(number)] for number in range(10)]
    assert "more than 10 rows" in shown.text
    assert result.to_arrow()["n"].to_pylist() == list(range(40))
    assert Shown(result).rows == shown.rows


def test_a_result_that_was_used_shows_the_rows_that_it_gave(store):
    result = store.sql("SELECT uuid()::VARCHAR AS drawn")

    (drawn,) = result.to_arrow()["drawn"].to_pylist()

    assert Shown(result).rows[1] == [drawn]


def test_showing_is_no_read(store):
    commit(odvs.open(), {"id": [1]})
    Shown(store.read("t")), Shown(store.sql("FROM t"))
    commit(odvs.open(), {"id": [2]})
    # A store that has read nothing may replace the head.
    assert commit(store, {"id": [3]}).status == "committed"

    commit(odvs.open(), {"id": [4]})
    Shown(store.read("t")), Shown(store.sql("FROM t"))
    with pytest.raises(odvs.RejectedError, match="has not read"):
        commit(store, {"id": [5]})


def test_results_and_their_lists(store, write):
    contract = {"columns": [{"name": "id", "min_value": 2, "severity": "warning"}]}
    first = store.ingest(write("a.csv", "id\n1\n2\n"), "t", contract=contract, key=["id"])
    commit(store, {"id": [1, 2, 3]}, branch="side", message="More")
    merged, log = store.merge("t@side"), store.log("t")

    assert Shown(first).text.startswith("t committed: 2 rows, 2 added, 0 removed, 0 changed")
    assert ["snapshot_id", str(first.snapshot_id)] in Shown(first).rows
    assert Shown(first).text.count("Warning:") == 1
    assert ["fast_forward", "True"] in Shown(merged).rows
    assert ["rows", "3"] in Shown(store.info("t")).rows
    assert log == [log[0], log[1]]
    assert json.dumps(log, default=str).startswith("[")
    assert [row[-1] for row in Shown(log[1:]).rows] == ["snapshot_id", str(first.snapshot_id)]
    assert len(Shown(store.table.list()).rows) == 2
    assert store.tag("t")._repr_html_() is None
