"""What a commit that lands says of itself."""

import hashlib
import json
import math
from datetime import date, datetime

import pandas as pd
import psycopg
import pyarrow as pa
import pytest

import odvs
from odvs import steps
from odvs.orchestration import Input, Query, Window
from odvs_tests.lineage.collector import (
    name,
    numbers,
    origins,
    runs,
    states,
    tags,
    verdicts,
    version,
)
from odvs_tests.services import PASSWORD, SECRET_KEY
from odvs_tests.stock_readers import stock_table

CSV = "Order ID,Amount (€)\n1,2.5\n1,2.5\n2,4.0\n"


def sha256(content):
    return hashlib.sha256(content.encode()).hexdigest()


def fields(dataset):
    return [(f["name"], f.get("type")) for f in dataset["facets"]["schema"]["fields"]]


def test_the_command_reports_its_file_and_the_snapshot_that_it_wrote(collector, cli, write, store):
    source = write("a.csv", CSV)

    done = cli("ingest", "--source", "a.csv", "--dataset-name", "My Orders", "--version-tag", "v1")

    assert (done.status, done.err) == (0, "")
    start, end = collector.events
    assert runs([start, end]) == {"odvs.my_orders.commit": ["START", "COMPLETE"]}
    assert start["eventTime"] <= end["eventTime"]
    assert tags(end) == {"status": "committed", "version": "v1"}
    [file], [output], table = end["inputs"], end["outputs"], stock_table(store, "my_orders")
    assert (name(file), version(file)) == (("file", str(source)), sha256(CSV))
    assert fields(file) == [("Order ID", "unknown"), ("Amount (€)", "unknown")]
    read = {"rowCount": 3, "size": len(CSV.encode()), "fileCount": 1}
    assert numbers(file["inputFacets"]["inputStatistics"]) == read
    assert name(output) == ("file", table.location().removeprefix("file://"))
    assert version(output) == str(table.current_snapshot().snapshot_id)
    assert fields(output) == [(f.name, str(f.field_type)) for f in table.schema().fields]
    assert origins(output) == {
        "order_id": [(*name(file), "Order ID")],
        "amount": [(*name(file), "Amount (€)")],
    }
    [task] = table.scan().plan_files()
    written = {"rowCount": 2, "size": task.file.file_size_in_bytes, "fileCount": 1}
    assert numbers(output["outputFacets"]["outputStatistics"]) == written
    assert output["facets"]["symlinks"]["identifiers"] == [
        {
            "namespace": f"sqlite://{store.settings.home}/catalog.db",
            "name": "odvs.my_orders",
            "type": "TABLE",
        }
    ]


def test_a_later_commit_has_the_same_name_its_own_headers_and_counts(collector, write, store):
    store.ingest(write("a.csv", CSV), "orders", key=["Order ID"])
    store.ingest(write("b.csv", "order_id,AMOUNT\n1,2.5\n2,5.0\n3,1.0\n"), "orders")

    _, first, start, end = collector.events
    [output] = end["outputs"]
    assert name(first["outputs"][0]) == name(start["outputs"][0]) == name(output)
    assert first["run"]["runId"] != start["run"]["runId"] == end["run"]["runId"]
    headers = {column: found[0][2] for column, found in origins(output).items()}
    assert headers == {"order_id": "order_id", "amount": "AMOUNT"}
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 2
    assert output["facets"]["dataQualityMetrics"]["rowCount"] == 3


def test_a_repeat_completes_on_the_snapshot_that_has_its_content(collector, write, store):
    first = store.ingest(write("a.csv", CSV), "orders")
    store.ingest(write("b.csv", CSV), "orders", version="again")

    end = collector.events[-1]
    assert tags(end) == {"status": "unchanged", "version": "again"}
    assert version(end["outputs"][0]) == str(first.snapshot_id)
    assert end["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 0
    assert origins(end["outputs"][0])["order_id"][0][1].endswith("/b.csv")


def test_a_frame_has_no_input_and_its_nested_fields_are_listed(collector, store):
    store.dataset("t").commit(pd.DataFrame({"To": [{"city": "Oslo"}]}))

    end = collector.events[-1]
    [field] = end["outputs"][0]["facets"]["schema"]["fields"]
    assert (field["name"], field["fields"]) == ("To", [{"name": "city", "type": "string"}])
    assert (end["inputs"], "columnLineage" in end["outputs"][0]["facets"]) == ([], False)


def test_a_query_reads_its_inputs_under_the_names_that_they_were_written_as(collector, store):
    old = store.dataset("Sales").commit(pa.table({"item": ["a"], "n": [2]}), version="v1")
    store.dataset("Sales").commit(pa.table({"item": ["a"], "n": [3]}))
    rates = store.dataset("rates").commit(pa.table({"item": ["a"], "price": [1.5]}))
    first, _, second = [name(e["outputs"][0]) for e in collector.take()[1::2]]
    sql = 'SELECT s.item, n * price AS "Sum Total", 1 AS one FROM s JOIN r USING (item)'

    store.dataset("totals").commit(Query(sql, {"s": Input("sales@v1"), "r": Input("rates")}))

    end = collector.events[-1]
    assert [(name(read), version(read)) for read in end["inputs"]] == [
        (first, str(old.snapshot_id)),
        (second, str(rates.snapshot_id)),
    ]
    assert fields(end["inputs"][1]) == [("item", "string"), ("price", "double")]
    assert end["job"]["facets"]["sql"]["query"] == sql
    assert origins(end["outputs"][0]) == {
        "item": [(*first, "item")],
        "Sum Total": [(*second, "price"), (*first, "n")],
    }


def test_the_values_of_a_query_s_parameters_are_in_its_lineage(collector, store):
    store.dataset("sales").commit(pa.table({"n": [2], "day": [date(2024, 3, 1)]}))
    sql, given = "FROM sales WHERE day >= $day AND n < $n", {"day": date(2024, 1, 1), "n": math.inf}
    spelled = {"day": "2024-01-01", "n": "Infinity"}
    results = {
        "asked": store.sql(sql, parameters=given | {"unused": 1}),
        "declared": Query(sql, {"sales": Input("sales")}, given | {"unused": 1}),
    }
    for dataset, result in results.items():
        store.dataset(dataset).commit(result)
        assert store.info(dataset).provenance["derivation"]["parameters"] == spelled
        assert 'day = "2024-01-01"' in store.registry.lineage(dataset).to_tree()
        sent = collector.events[-1]["run"]["facets"]["executionParameters"]["parameters"]
        assert {one["key"]: one["value"] for one in sent} == spelled


def test_a_statement_sends_its_inputs_and_none_of_its_values(collector, store):
    store.dataset("users").commit(pa.table({"name": ["Ada"], "n": [1]}))
    read = store.dataset("news").commit(pa.table({"n": [2]})).snapshot_id

    store.execute(
        "DELETE FROM users WHERE name = 'Ada'; INSERT INTO users SELECT $name, n FROM news",
        parameters={"name": "Grace"},
    )
    store.send_lineage("users")

    [given] = collector.events[-1]["inputs"]
    assert given["facets"]["version"]["datasetVersion"] == str(read)
    assert not any(value in "".join(collector.bodies) for value in ("Ada", "Grace"))


def test_a_few_files_are_each_an_input_and_many_are_their_folder(collector, write, store, tmp_path):
    texts = [f"id\n{n}\n" for n in range(300)]
    for n, text in enumerate(texts):
        write(f"in/part{n // 100}/{n:03}.csv", text)

    store.ingest("in/part0/00[01].csv", "few")
    store.ingest("in/*/*.csv", "many")

    _, few, _, many = collector.events
    assert [version(file) for file in few["inputs"]] == [sha256(text) for text in texts[:2]]
    assert len(origins(few["outputs"][0])["id"]) == 2
    [folder] = many["inputs"]
    assert name(folder) == ("file", str(tmp_path / "in"))
    assert version(folder) == sha256("".join(map(sha256, texts)))
    assert folder["inputFacets"]["inputStatistics"]["fileCount"] == 300
    assert len(json.dumps(many)) < len(json.dumps(few))


def test_every_rule_of_the_contract_is_an_assertion(collector, write, store):
    columns = [
        {"name": "Order ID", "nullable": False, "unique": True},
        {"name": "amount", "max_value": 3, "severity": "warning"},
    ]
    result = store.ingest(write("a.csv", CSV), "t", contract={"min_rows": 1, "columns": columns})

    end = collector.events[-1]
    found = verdicts(end["outputs"][0]["facets"])
    assert found == verdicts(end["inputs"][0]["inputFacets"])
    assert len(found) == result.validation.rules
    assert found == {
        (None, "min_rows"): True,
        ("order_id", "required"): True,
        ("order_id", "not_null"): True,
        ("order_id", "unique"): True,
        ("amount", "required"): True,
        ("amount", "max_value"): False,
    }
    last = end["outputs"][0]["facets"]["dataQualityAssertions"]["assertions"][-1]
    assert (last["severity"], last["expected"], last["actual"]) == ("warn", "3", "1 row above 3")


def test_a_bound_on_a_change_is_an_assertion_also_when_it_is_dropped_or_allowed(collector, store):
    contract = {"changes": {"max_removed_fraction": 0.1, "max_changed_fraction": 0.1}}
    dataset, fewer = store.dataset("t"), pa.table({"id": [1, 2]})
    dataset.commit(pa.table({"id": [1, 2, 3]}), contract=contract)

    with pytest.raises(odvs.ContractError):
        dataset.commit(fewer, contract={})
    found = verdicts(collector.events[-1]["inputs"][0]["inputFacets"])
    assert found == {(None, "max_removed_fraction"): False}

    dataset.commit(fewer, allow_large_change=True)
    found = verdicts(collector.events[-1]["outputs"][0]["facets"])
    assert found == {(None, "max_removed_fraction"): False, (None, "max_changed_fraction"): True}


def test_a_window_is_the_nominal_time(collector, store):
    window = Window("the day", datetime(2024, 3, 1), datetime(2024, 3, 2))

    store.dataset("t").commit(pa.table({"the day": [date(2024, 3, 1)]}), window=window)

    nominal = collector.events[-1]["run"]["facets"]["nominalTime"]
    assert nominal["nominalStartTime"] == "2024-03-01T00:00:00+00:00"
    assert nominal["nominalEndTime"] == "2024-03-02T00:00:00+00:00"


def test_what_commits_nothing_on_purpose_sends_nothing(collector, write, store):
    source = write("a.csv", CSV)

    store.ingest(source, "t", dry_run=True)
    store.benchmark(source, full_pipeline=True)
    store.diff(source, source)

    assert collector.requests == []


def test_steps_that_each_make_their_own_job_are_one_run(collector, write, store):
    def job():
        return store.dataset("t").job(write("a.csv", CSV))

    batch = steps.dedup(job(), steps.transform(job(), steps.ingest(job())))
    result = steps.commit(job(), batch)

    assert runs(collector.events) == {"odvs.t.commit": ["START", "COMPLETE"]}
    assert collector.events[0]["eventTime"] == result.ingested_at


def test_a_commit_that_loses_a_race_is_still_one_run(collector, write, store):
    job = store.dataset("t").job(write("a.csv", CSV))
    batch = steps.transform(job, steps.ingest(job))
    store.ingest(write("b.csv", "Order ID,Amount (€)\n9,1.5\n"), "t")
    winner = collector.take()[-1]

    result = steps.commit(job, batch)

    events = collector.events
    assert states(events) == ["START", "COMPLETE"]
    assert name(events[1]["outputs"][0]) == name(winner["outputs"][0])
    assert version(events[1]["outputs"][0]) == str(result.snapshot_id)


def test_servers_are_named_by_the_rules_and_without_their_secrets(
    collector, stack, minio, postgres, store
):
    bucket, database = minio.new_bucket(), postgres.new_database()
    minio.client.put_object(Bucket=bucket, Key="in/a.csv", Body=CSV.encode())
    with psycopg.connect(database) as connection:
        connection.execute("CREATE TABLE people AS SELECT 1 AS id")

    store.ingest(f"s3a://{bucket}/in/*.csv", "orders")
    store.ingest(f"{database}.people", "people")

    _, orders, _, people = collector.events
    server = f"postgres://127.0.0.1:{postgres.port}"
    assert name(orders["inputs"][0]) == (f"s3://{bucket}", "in/a.csv")
    assert name(people["inputs"][0]) == (server, f"{database.rpartition('/')[2]}.public.people")
    [output] = orders["outputs"]
    assert "/".join(name(output)) == stock_table(store, "orders").location()
    catalog = store.settings.catalog_uri.rpartition("/")[2]
    assert name(output["facets"]["symlinks"]["identifiers"][0]) == (
        server,
        f"{catalog}.odvs.orders",
    )
    assert not any(secret in "".join(collector.bodies) for secret in (PASSWORD, SECRET_KEY))


def test_merges_and_restores_are_runs_too(collector, cli, store):
    commit = store.dataset("d").commit
    for branch, n in (("main", 1), ("b", 2), ("main", 3)):
        commit(pa.table({"id": [1], "n": [n]}), key=["id"], branch=branch)

    statuses = [cli(*line.split()).status for line in ("merge d@b", "merge d@b --theirs", "undo d")]

    assert statuses == [4, 0, 0]
    ends = [(e["job"]["name"], e["eventType"]) for e in collector.events[7::2]]
    assert ends == [
        ("odvs.d.merge", "FAIL"),
        ("odvs.d.merge", "COMPLETE"),
        ("odvs.d.undo", "COMPLETE"),
    ]
    assert version(collector.events[-1]["outputs"][0]) == str(store.info("d").snapshot_id)
