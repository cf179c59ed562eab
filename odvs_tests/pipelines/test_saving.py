from concurrent.futures import ThreadPoolExecutor

import pytest

import odvs
from odvs.pipelines import DefinitionError, read_yaml
from odvs.pipelines.statements import StepQuery
from odvs.registry.pipelines import pipeline_rows
from odvs.registry.usage import uses_of
from odvs_tests.pipelines.conftest import commit, pipeline, rows, sql
from odvs_tests.services import on

REFUSED = [
    ({"text": "SELEC 1 FROM"}, "The query cannot be read"),
    ({"text": "DROP TABLE sales"}, "must be one SELECT"),
    ({"text": "FROM sales; FROM sales"}, "must be one SELECT"),
    ({"text": "SELECT amuont FROM sales"}, '"amuont" not found'),
    ({"text": "FROM sale"}, 'there is no dataset "sale". Did you mean "sales"?'),
    ({"text": "FROM 'secret.csv'"}, 'there is no dataset "secret.csv"'),
    ({"text": "FROM read_csv('secret.csv')"}, "by their names alone"),
    ({"text": "FROM later, read_text('secret.csv')", "requires": "later"}, "by their names alone"),
    ({"text": "FROM later, LATERAL read_csv('x')", "requires": "later"}, "by their names alone"),
    ({"text": "FROM information_schema.tables"}, "by their names alone"),
    ({"text": "SELECT $other"}, "$other, which has no value"),
    ({"text": "SELECT now()"}, "reads the clock"),
    ({"text": "SELECT current_date"}, "reads the clock"),
    ({"text": "SELECT ago(INTERVAL 1 day)"}, "reads the clock"),
    ({"text": "SELECT current_setting('temp_directory')"}, "the engine's state"),
    ({"text": 'FROM "sales@v1" UNION FROM "sales@V1"'}, "SQL cannot tell"),
    ({"text": "FROM (SUMMARIZE read_csv('x')), later", "requires": "later"}, "names alone"),
    ({"publishes": {"dataset": "t", "sort_columns": "id"}}, 'There is no column "id"'),
    ({"publishes": {"dataset": "t", "partition_columns": "day(id)"}}, 'There is no column "id"'),
    ({"schedule": {"cron": "@daily", "start": 2030}}, "it is no date or time"),
    ({"schedule": {"cron": "@daily", "start": "20300101"}}, "it is no date or time"),
    ({"text": "SELECT random() FROM sales"}, "by chance"),
    ({"text": "SELECT uuid()"}, "by chance"),
    ({"text": "FROM sales USING SAMPLE 2"}, "samples by chance"),
    ({"text": "FROM totals"}, "cycle: totals > totals"),
    ({"steps": [sql("a", "FROM b"), sql("b", "FROM sales")]}, "only the steps before it"),
    ({"steps": [sql("a", "SELECT id FROM sales"), sql("b", "SELECT item FROM a")]}, "steps.b: "),
    ({"steps": [sql("a", "SELECT 1"), sql("A", "SELECT 2")]}, "more than one step"),
    ({"steps": [{"name": "a", "application": "os:system"}]}, "There is no application"),
    ({"steps": [{"name": "a", "parameters": {"sql": "SELECT 1", "x": 1}}]}, "x: unknown field"),
    ({"steps": [{"name": "a", "parameters": {"x": float("nan")}}]}, "JSON cannot store"),
    ({"steps": []}, "steps: List should have at least 1"),
    ({"publishes": []}, "name the dataset that it publishes"),
    ({"publishes": {"dataset": "t", "step": "other"}}, 'there is no step "other"'),
    ({"publishes": {"dataset": "t", "key": "id"}}, 'There is no column "id" for the key'),
    ({"publishes": {"dataset": "t", "contract": "rules.yaml"}}, "contract: Input should be"),
    ({"publishes": {"dataset": "t", "contract": {"colums": []}}}, "colums: unknown field"),
    ({"reads": {"sales": {"dataset": "sales", "partition": "2024-03"}}}, "no partitions by time"),
    ({"schedule": "daily"}, "schedule.cron: it must have five fields"),
    ({"schedule": "0 0 30 2 *"}, "that day never comes"),
    ({"schedule": {"cron": "@daily", "timezone": "../x"}}, "it is no time zone"),
    ({"name": " "}, "name: it is empty"),
    ({"format": 3}, "this release reads 1 to 2"),
    ({"shedule": "@daily"}, "shedule: unknown field"),
]


def uses(store, dataset):
    with pipeline_rows(store.settings) as stored:
        return uses_of(stored.connection, stored.namespace, dataset)


def test_a_contract_among_the_declarations_claims_no_dataset(pipelines, sales, write):
    write("datasets/totals.yaml", "columns: [{name: total, min_value: 0}]")

    assert pipelines.create(pipeline()).key == "totals"


def test_each_mistake_is_named_and_nothing_is_saved(pipelines, sales, write):
    write("secret.csv", "word\nswordfish\n")
    for fields, expected in REFUSED:
        assert expected in "\n".join(pipelines.check(pipeline(**fields)).problems), fields
    with pytest.raises(DefinitionError, match='"amuont" not found'):
        pipelines.create(pipeline(text="SELECT amuont FROM sales"))
    assert pipelines.list() == []


def test_the_tables_of_a_query_are_found_as_the_engine_finds_them(pipelines, sales):
    for fields in (
        {"text": "WITH Paid AS (FROM sales) FROM paid"},
        {"text": "FROM (PIVOT sales ON item IN ('tea') USING sum(amount) GROUP BY day)"},
    ):
        found = pipelines.check(pipeline(**fields))
        assert (found.problems, found.upstream) == ([], {"totals": ["sales"]})
    assert StepQuery("SELECT /*+ BROADCAST(s) */ * FROM sales s", "spark").tables == ["sales"]


def test_an_external_dataset_is_neither_awaited_nor_published(store, pipelines, sales):
    store.registry.register("Outside", "s3://bucket/file.csv", detect=False)

    for fields in ({"requires": "outside"}, {"publishes": "outside"}, {"text": "FROM outside"}):
        [problem] = pipelines.check(pipeline(**fields)).problems
        assert '"outside" is an external dataset' in problem


@pytest.mark.parametrize("text", ["a: !!timestamp x", "a: !!int ''"])
def test_a_value_that_does_not_fit_its_tag_is_a_mistake(text):
    with pytest.raises(DefinitionError, match="cannot be read as YAML"):
        read_yaml(text)


def test_a_check_says_what_is_read_and_awaited_and_creates_no_store(pipelines, tmp_path):
    text = (
        "WITH s AS (FROM Sales) SELECT $due AS at FROM s, range(2), m, LATERAL unnest([1]); -- done"
    )
    found = pipelines.check(pipeline(text=text, reads={"m": "Members@v2"}, requires=["sales"]))
    assert 'no dataset "Members"' in found.problems[0]

    required = ["sales", "members"]
    found = pipelines.check(pipeline(text=text, reads={"m": "Members@v2"}, requires=required))

    assert (found.valid, found.upstream) == (True, {"totals": ["members", "sales"]})
    assert found.waiting_for == ["sales", "members@v2", "members"]
    assert pipelines.list() == pipelines.statuses() == pipelines.dispatcher.tick() == []
    assert list(tmp_path.iterdir()) == []


def test_a_dataset_has_one_publisher_and_no_cycle_spans_pipelines_and_declarations(
    pipelines, write
):
    write("datasets/b.yaml", "name: B\ninputs: [a]\nsql: FROM a\n")
    write("datasets/outside.yaml", "name: Outside\nexternal: true\n")
    write("datasets/broken.yaml", "name: [")
    pipelines.create(pipeline("C", "FROM b"))

    def problems(*arguments, **fields):
        return pipelines.check(pipeline(*arguments, **fields)).problems

    assert problems("A", "FROM c") == ["The datasets form a cycle: a > b > c > a."]
    assert "made by the declaration b.yaml" in problems("B", "SELECT 1")[0]
    assert 'made by the pipeline "C"' in problems("Other", "SELECT 1", publishes="c")[0]
    assert problems("Outside", "FROM c") == problems("C", "SELECT 1") == []


@pytest.mark.parametrize(
    "text",
    [
        "name: B\nowners: &us [team:a]\ntags: *us\ninputs: [a]\nsql: FROM a\n",
        "<<: {name: B, inputs: [a]}\nsql: FROM a\n",
        "name: B\ninputs: [a]\nsql: FROM a\nkey: [\n",
    ],
)
def test_a_declaration_with_an_alias_or_a_mistake_keeps_its_dataset(pipelines, write, text):
    write("datasets/other.yaml", text)

    [taken] = pipelines.check(pipeline("B", "SELECT 1")).problems
    assert "made by the declaration other.yaml" in taken
    assert pipelines.check(pipeline("A", "FROM b")).problems == [
        "The datasets form a cycle: a > b > a."
    ]


@on("stack")
def test_of_racing_saves_one_wins(backend):
    store = odvs.open()
    commit(store, "sales", item=["tea"], amount=[1])
    store.pipelines.create(pipeline())

    def outcome(save):
        try:
            return save().revision
        except odvs.OdvsError as error:
            return type(error).__name__

    def race(saves):
        with ThreadPoolExecutor(3) as pool:
            return sorted(map(str, pool.map(outcome, saves)))

    edits = [pipeline(description=str(n)) for n in range(3)]
    rivals = [pipeline(f"Rival {n}", publishes="shared") for n in range(3)]
    updates = race([lambda d=d: store.pipelines.update(d, revision=1) for d in edits])
    creations = race([lambda d=d: store.pipelines.create(d) for d in rivals])

    assert updates == ["2", "ConflictError", "ConflictError"]
    assert creations == ["1", "DefinitionError", "DefinitionError"]
    store.pipelines.run("totals", queue=True)
    [run] = store.pipelines.dispatcher.tick()
    assert store.pipelines.dispatcher.execute(run.id, "elsewhere").state == "succeeded"
    assert rows(store, "totals") == [("tea", 1)]
    assert store.pipelines.rebuild("totals").same


def test_a_change_names_its_revision(pipelines, sales):
    saved = pipelines.create(pipeline(), author="team:data")
    edited = read_yaml(saved.to_yaml()) | {"description": "no: 1.10\n<b>"}

    with pytest.raises(odvs.RejectedError, match="exists"):
        pipelines.create(pipeline("totals"))
    with pytest.raises(odvs.InputError, match="which revision"):
        pipelines.update(pipeline())
    assert pipelines.update(read_yaml(saved.to_yaml())).revision == 1
    assert pipelines.update(edited).revision == 2
    with pytest.raises(odvs.ConflictError, match="at revision 2"):
        pipelines.update(edited)
    assert read_yaml(pipelines.show("TOTALS").to_yaml()) == edited | {"revision": 2}
    assert pipelines.update(pipeline(), force=True).revision == 3


def test_the_columns_in_use_are_indexed_until_it_is_deleted(store, pipelines, sales):
    pipelines.create(pipeline(reads={"sales": "sales@1.x"}))
    pipelines.create(pipeline("All", "SELECT * FROM sales, totals"))

    used = {(use.pipeline, use.revision, use.columns) for use in uses(store, "sales")}
    assert used == {("totals", "1.x", ("amount", "item")), ("all", None, None)}
    assert '"All" reads "totals"' in pipelines.delete("Totals").warnings[0]
    assert [use.pipeline for use in uses(store, "sales")] == ["all"]


@pytest.mark.parametrize(
    ("text", "engine", "columns"),
    [
        ("SELECT n FROM first JOIN sales USING (item)", "local", ("item",)),
        (
            "SELECT n FROM sales JOIN first USING (item) WHERE amount > n",
            "local",
            ("amount", "item"),
        ),
        ("SELECT `id`, n FROM first, sales WHERE day < :due", "spark", ("day", "id")),
        ("SELECT * FROM sales", "local", None),
    ],
)
def test_the_columns_in_use_are_found_beside_an_earlier_step(
    store, pipelines, sales, text, engine, columns
):
    steps = [sql("first", "SELECT 'tea' AS item, 1 AS n"), sql("second", text)]
    pipelines.create(pipeline(steps=steps, engine=engine))

    assert [use.columns for use in uses(store, "sales")] == [columns]


def test_replacing_a_dataset_that_no_pipeline_made_is_warned_of(pipelines, sales):
    refused, replaced = pipelines.create(pipeline(text="SELECT 1", publishes="sales")).warnings
    assert 'dropped "item"' in refused and "no pipeline made its head" in replaced


def test_one_of_a_newer_format_is_listed_as_broken_and_can_be_deleted(store, pipelines, sales):
    pipelines.create(pipeline())
    with pipeline_rows(store.settings) as stored:
        stored.change("totals", definition={"format": 3})

    assert pipelines.dispatcher.tick() == []
    assert (pipelines.status("totals").state, pipelines.list()[0].definition) == ("broken", None)
    with pytest.raises(DefinitionError, match="format: it is 3"):
        pipelines.run("totals")
    pipelines.delete("totals")
    assert pipelines.list() == []


def test_yaml_keeps_text_as_it_is_written():
    text = "a: 1.10\nb: no\nc: 007\nd: 2024-03-01\ne: 12\nf: true\ng:\n"
    assert list(read_yaml(text).values()) == ["1.10", "no", "007", "2024-03-01", 12, True, None]


@pytest.mark.parametrize(
    "text", ["a: 1\na: 2", "a: &x [*x]", "a: !!python/name:os.getcwd ''", "a: ["]
)
def test_yaml_that_is_unclear_or_holds_code_is_refused(text):
    with pytest.raises(DefinitionError, match="cannot be read as YAML"):
        read_yaml(text)


def test_sql_for_spark_is_checked_in_its_own_dialect(pipelines, sales):
    def problems(text):
        return "".join(pipelines.check(pipeline(text=text, engine="spark")).problems)

    assert (
        problems("SELECT `item`, :due FROM sales LATERAL VIEW posexplode(array(1)) AS p, n") == ""
    )
    assert "reflect is not allowed" in problems("SELECT reflect('java.lang.Math', 'abs', 1)")
    assert "by their names alone" in problems("SELECT * FROM csv.`secret.csv`")
    assert "Use :due" in problems("SELECT current_timestamp()")
