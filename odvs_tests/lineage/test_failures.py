"""What a commit that does not land says of itself."""

import pyarrow as pa
import pytest

import odvs
from odvs import steps
from odvs.orchestration import Input, Query
from odvs.storage.files.table_files import NewFiles
from odvs_tests.lineage.collector import error, name, runs, states, verdicts

CONTRACT = {"columns": [{"name": "Mail", "regex_pattern": ".+@.+", "nullable": False}]}
VERDICTS = {
    ("mail", "required"): True,
    ("mail", "not_null"): True,
    ("mail", "regex_pattern"): False,
}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (None, {}, "There is no file b.csv."),
        ("id,n\n1,1\n", {"version": "main"}, "is the name of a branch"),
        ("id,n\n1,1\n", {"contract": "missing.yaml"}, "cannot be read"),
        ("", {}, "b.csv is empty"),
        ("id,n\n1,10\n", {"key": ["nope"]}, 'There is no column "…" for --key'),
        ("id,n\n1,10\n1,11\n", {"key": ["id"]}, "line 2 of b.csv and line 3 of b.csv"),
        ("id\n1\n", {}, "would break the schema"),
        ("id,n\n2,2\n", {"version": "v1"}, "has other content"),
    ],
)
def test_a_refusal_in_any_step_fails_the_run(
    collector, write, store, tmp_path, text, options, expected
):
    store.ingest(write("a.csv", "id,n\n1,10\n"), "t", version="v1")
    dataset = name(collector.take()[-1]["outputs"][0])
    if text is not None:
        write("b.csv", text)

    with pytest.raises(odvs.OdvsError):
        store.ingest("b.csv", "t", **options)

    events = collector.events
    assert runs(events) == {"odvs.t.commit": ["START", "FAIL"]}
    assert expected in error(events[1])
    [source], [output] = events[1]["inputs"], events[1]["outputs"]
    assert (name(source), name(output)) == (("file", str(tmp_path / "b.csv")), dataset)
    assert "version" not in output["facets"]


def test_a_broken_contract_is_reported_on_the_source_and_without_its_rows(collector, write, store):
    with pytest.raises(odvs.ContractError, match="private"):
        store.ingest(write("a.csv", "Mail\nann@host\nprivate\n"), "t", contract=CONTRACT)

    end = collector.events[-1]
    assert verdicts(end["inputs"][0]["inputFacets"]) == VERDICTS
    assert '"mail" regex_pattern: 1 row not matching' in error(end)
    assert "private" not in collector.bodies[-1]
    assert end["outputs"] == []


def test_no_other_refusal_tells_a_cell(collector, write, store):
    source = write("a.csv", "id,n\nprivate,1\nprivate,2\n")
    store.dataset("people").commit(pa.table({"id": ["private"]}))
    for attempt in (
        lambda: store.ingest(source, "t", key=["id"]),
        lambda: store.ingest(source, "t", types={"id": "int"}),
        lambda: store.dataset("t").commit(Query("SELECT id::INT FROM p", {"p": Input("people")})),
    ):
        with pytest.raises(odvs.OdvsError, match="private"):
            attempt()
        assert '"…"' in error(collector.events[-1])
    assert "private" not in "".join(collector.bodies)


def test_a_frame_or_a_query_that_breaks_it_is_an_input_in_memory(collector, store):
    store.dataset("people").commit(frame := pa.table({"mail": ["nobody"]}))
    people = name(collector.take()[-1]["outputs"][0])

    for source in (frame, Query("SELECT * FROM p", {"p": Input("people")})):
        with pytest.raises(odvs.ContractError):
            store.dataset("t").commit(source, contract=CONTRACT)

    _, of_frame, _, of_query = collector.events
    rows = ("inmemory://", "odvs.t.commit")
    assert [name(read) for read in of_frame["inputs"] + of_query["inputs"]] == [rows, people, rows]
    assert verdicts(of_query["inputs"][1]["inputFacets"]) == VERDICTS
    assert of_query["inputs"][0]["inputFacets"] == {}
    assert of_query["job"]["facets"]["sql"]["query"] == "SELECT * FROM p"


@pytest.mark.parametrize(
    "source",
    [
        "postgres://ann:hunter2@127.0.0.1:{port}/db.t",
        "postgres:/ann:hunter2@127.0.0.1:{port}/db.t",
        "jdbc:postgresql://127.0.0.1:{port}/db.t?password=hunter2",
        "http://ann:hunter2@127.0.0.1:{server}/missing.csv?token=hunter2",
    ],
)
def test_a_source_out_of_reach_is_named_without_its_secrets(collector, store, closed_port, source):
    with pytest.raises(odvs.OdvsError):
        store.ingest(source.format(port=closed_port, server=collector.server_port), "t")

    assert states(collector.events) == ["START", "FAIL"]
    assert "127.0.0.1" in "".join(name(collector.events[1]["inputs"][0]))
    assert "hunter2" not in "".join(collector.bodies)


@pytest.mark.parametrize(("kind", "state"), [(RuntimeError, "FAIL"), (KeyboardInterrupt, "ABORT")])
def test_an_error_that_is_not_ours_goes_by_its_type_alone(
    collector, store, monkeypatch, kind, state
):
    def broken(*arguments):
        raise kind("hunter2")

    monkeypatch.setattr(NewFiles, "write", broken)

    with pytest.raises(kind):
        store.dataset("t").commit(pa.table({"a": [1]}))

    assert states(collector.events) == ["START", state]
    assert error(collector.events[1]) == kind.__name__


def test_a_step_that_is_run_alone_and_fails_sends_both_events(collector, write, store):
    job = store.dataset("t").job(write("a.csv", "Mail\nnobody\n"), contract=CONTRACT)
    batch = steps.transform(job, steps.ingest(job))

    with pytest.raises(odvs.ContractError):
        steps.validate(job, batch)

    assert runs(collector.events) == {"odvs.t.commit": ["START", "FAIL"]}
    assert verdicts(collector.events[1]["inputs"][0]["inputFacets"]) == VERDICTS


def test_a_dry_run_that_fails_sends_nothing(collector, store):
    with pytest.raises(odvs.InputError):
        store.ingest("missing.csv", "t", dry_run=True)

    assert collector.requests == []
