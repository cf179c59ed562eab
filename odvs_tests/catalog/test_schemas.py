"""The schema's history, whom a breaking change hurts, and old majors that are kept."""

import pytest
from pyiceberg.types import StringType

import odvs
from odvs.orchestration import Input, Query
from odvs.registry.database import transaction
from odvs.registry.usage import forget_usage, record_usage
from odvs.sql.analysis import columns_read
from odvs_tests.services import on
from odvs_tests.stock_readers import stock_table

OLD = {"id": [1, 2], "amount": [5, 6], "region": ["eu", "us"]}
NEW = {"id": [1, 2], "region": ["eu", "us"]}


@pytest.fixture
def orders(commit):
    commit("orders", OLD, version="v1")
    commit("orders", NEW, version="v2", allow_breaking=True)


@pytest.fixture
def kept(store, orders):
    return store.registry.keep_major("orders@1.x", retires="2999-06-30", notice="Use 2.x.")


def history(store):
    return [(s.number, *map(str, s.changes)) for s in store.registry.versions("orders").schemas]


def test_the_history_has_each_schema_once_with_what_changed(store, commit, cli):
    commit("orders", OLD, version="v1")
    commit("orders", OLD | {"id": [3, 4]}, version="v2")
    commit("orders", OLD | {"amount": [5.5, 6]}, version="v3")
    commit("orders", NEW, version="v4", allow_breaking=True)

    assert history(store) == [
        ("2.0", 'dropped "amount" (double)'),
        ("1.1", 'widened "amount" (long to double)'),
        ("1.0",),
    ]
    found = cli("registry", "versions", "--dataset", "orders@v3", "--json").json
    assert [entry["version"] for entry in found["versions"]] == ["v3", "v2", "v1"]
    assert "2.0  from v4, breaking" in cli("registry", "versions", "--dataset", "orders").out


def test_another_engines_changes_are_numbered_before_and_after_a_snapshot(store, commit):
    commit("orders", OLD, version="v1")
    with stock_table(store, "orders").update_schema() as update:
        update.add_column("note", StringType())
    assert store.registry.versions("orders").schemas[0].snapshot_id is None
    assert commit("orders", OLD | {"note": ["a", "b"]}, version="v2").schema_version == "1.1"
    table = stock_table(store, "orders")
    with table.update_schema() as update:
        update.rename_column("amount", "total")
    table.append(table.scan().to_arrow()[:1])

    schemas = store.registry.versions("orders").schemas
    assert [(s.number, *map(str, s.by_other_engine)) for s in schemas] == [
        ("2.0", 'renamed "total" (amount to total)'),
        ("1.1", 'added "note" (string)'),
        ("1.0",),
    ]
    assert store.read("orders@1.x").version == "v2"


def test_a_refusal_names_only_those_that_use_the_columns(store, commit):
    commit("orders", OLD, version="v1")
    for name, sql in [
        ("big", "SELECT id FROM o WHERE amount > 5"),
        ("areas", "SELECT region FROM o"),
    ]:
        store.dataset(name).commit(Query(sql, {"o": Input("orders@1.x")}))
    store.pin("orders@v1")
    with transaction(store.settings) as connection:
        record_usage(connection, "odvs", "nightly", "pipeline", {"orders": None}, ["report"])
        record_usage(connection, "odvs", "gone", "pipeline", {"orders": ["amount"]}, [])
        forget_usage(connection, "odvs", "gone", "pipeline")

    with pytest.raises(odvs.RejectedError) as refusal:
        commit("orders", NEW)

    *pipelines, pin = refusal.value.cause.partition("These use the columns:\n")[2].splitlines()
    assert pipelines == [
        '  pipeline "big" reads "amount" at "1.x"',
        '  pipeline "nightly" reads "amount"',
    ]
    assert pin.endswith('holds "amount" at "v1"')


@pytest.mark.parametrize(
    ("sql", "of_t", "of_u"),
    [
        ("SELECT count(*) FROM t, u", [], []),
        ("SELECT a FROM t JOIN u USING (k) ORDER BY c", ["k", "a"], ["k", "c"]),
        (
            "SELECT * EXCLUDE (a) FROM t WHERE EXISTS (SELECT 1 FROM u WHERE c = k)",
            ["k", "B"],
            ["k", "c"],
        ),
        ("WITH x AS (SELECT b FROM t) SELECT sum(b) FROM x", ["B"], []),
        ("SELECT COLUMNS('a.*') FROM t", None, None),
        ("SELECT t FROM t", None, None),
        ("SELECT x FROM t AS r(x)", None, None),
    ],
)
def test_the_columns_that_a_query_uses(sql, of_t, of_u):
    assert columns_read(sql, {"t": ["k", "a", "B"], "u": ["k", "c"]}) == {"t": of_t, "u": of_u}


@on("folder", "rest")
def test_a_kept_major_goes_on_numbering_and_its_range_follows_it(store, commit, kept):
    result = commit("orders", OLD | {"note": ["a", "b"]}, branch=kept.branch, version="old")

    with pytest.warns(odvs.RetirementWarning, match="retires on 2999-06-30. Use 2.x.") as seen:
        assert store.read("orders@1.x").version == "old"
    assert seen[0].filename == __file__
    assert (result.schema_version, store.info("orders").schema_version) == ("1.1", "2.0")
    assert [number for number, *_ in history(store)] == ["1.1", "2.0", "1.0"]


def test_nothing_breaks_a_kept_major(store, commit, kept):
    for attempt in (
        lambda: commit("orders", NEW, branch=kept.branch, allow_breaking=True),
        lambda: store.merge("orders@v2", into=kept.branch),
        lambda: store.restore("orders@v2", branch=kept.branch),
    ):
        with pytest.raises(odvs.RejectedError, match=r"keeps schema 1\.x, and this commit would"):
            attempt()
    assert store.read(f"orders@{kept.branch}").version == "v1"


def test_a_draft_gets_its_number_when_merged_into_the_kept_branch(store, commit, kept):
    store.branch("orders", "try", start=kept.branch)
    assert commit("orders", OLD | {"n": [1, 2]}, branch="try").schema_version == "1.0+draft"
    assert store.merge("orders@try", into=kept.branch).schema_version == "1.1"


def test_the_command_warns_of_a_date_that_has_passed_and_of_the_end(cli, commit, kept):
    major = ("registry", "major", "--dataset", "orders@1.x")
    last = commit("orders", OLD | {"id": [8, 9]}, branch=kept.branch)
    assert cli(*major, "--retires", "2020-01-31", "--json").json["overdue"]

    late = cli("diff", "orders@1.x", "orders@1.x", "--json")
    assert late.json["added"] == 0
    assert (
        late.err
        == "Warning: Schema 1.x of orders has passed its retirement date, 2020-01-31. Use 2.x.\n"
    )
    assert cli("info", "orders@2.x").err == ""

    assert cli(*major, "--end").status == 0
    ended = cli("info", "orders@1.x", "--json")
    assert "gets no more data" in ended.err
    assert ended.json["snapshot_id"] == str(last.snapshot_id)
    assert [one["ended"] for one in cli(*major, "--json").json] == [True]
    with pytest.raises(odvs.RejectedError, match="was retired"):
        commit("orders", OLD, branch=kept.branch)


def test_what_cannot_be_kept_is_refused(store, cli, orders):
    store.branch("orders", "newer")
    for revision, more, status, words in [
        ("orders@2.x", [], 3, "still that of main"),
        ("orders@7.x", [], 2, "No commit"),
        ("orders", [], 2, "names no major"),
        ("orders@1.x", ["--retires", "soon"], 2, "not a date"),
        ("orders@1.x", ["--branch", "newer"], 3, "does not go on from"),
        ("orders@1.x", ["--branch", "main"], 3, "does not go on from"),
        ("orders@1.x", ["--branch", "v1"], 3, "already a version"),
    ]:
        done = cli("registry", "major", "--dataset", revision, "--retires", "2999-01-01", *more)
        assert (done.status, words in done.err) == (status, True), done.err
    assert store.registry.kept_majors("orders") == []
