from datetime import date

import dagster as dg
import pytest

import odvs
from odvs_assets import Declaration, build_definitions, load_declarations
from odvs_assets.definitions import defs
from odvs_resources import IcebergCatalog
from odvs_tests.assets.runs import history, problems

ONE = "deliveries: [{version: v1, source: a.csv}]\n"
DAYS = "partitions: {type: daily, column: a, start: 2024-01-01}\n"


def windows(fields):
    return f"name: A\nsource: in/{{date}}.csv\npartitions: {{{fields}}}\n"


def delivery(fields):
    return f"name: A\ndeliveries: [{{{fields}}}]\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "name: Field required"),
        ("- a\n", "it must be a mapping with name and source"),
        ("name: A\n", "source: give source, deliveries, inputs with sql, or external"),
        ("name: A\ndeliveries: []\n", "deliveries: List should have at least 1 item"),
        ("name: A\ndeliveries: [a.csv]\n", "deliveries[0]: it must be a mapping"),
        (f"name: A\nsource: a.csv\n{ONE}", "deliveries: it cannot stand beside source"),
        (f"name: A\nowners: [Finance]\n{ONE}", 'owners: "Finance" is neither'),
        (f"name: A\nschedule: daily\n{ONE}", "schedule: it is no cron expression"),
        (f"name: A\npartitions: daily\n{ONE}", "partitions: give delivery, or a mapping"),
        ("name: A\nsource: in/{date}.csv\n", "source: it has {date}, and a pattern of deliveries"),
        (f"name: A\nsource: in/*.csv\n{DAYS}", "source: it must say which year"),
        (windows("type: weekly, column: a, start: 2024-01"), "partitions.type: Input should be"),
        (windows("type: daily, start: 2024-01"), "partitions.column: Field required"),
        (windows("type: daily, column: a, start: 1/2/24"), "partitions.start: write it as"),
        (windows("type: monthly, column: a, start: 2024-01-15"), "partitions: start must be"),
        (windows("type: daily, column: a, start: 2024-01, timezone: X"), "partitions.timezone"),
        (windows("type: daily, colum: a, start: 2024-01"), "partitions.colum: unknown field. Did"),
        ("name: A\ninputs: [b]\n", "sql: a dataset with inputs needs a query"),
        ("name: A\ninputs: [b]\nsql: SELEC 1\n", "sql: The query cannot be read"),
        ("name: A\ninputs: [b]\nsql: FROM c\n", 'sql: The query reads "c", which is not among'),
        ("name: A\ninputs: [a]\nsql: FROM a\n", "inputs: they form a circle: a > a"),
        ("name: A\ninputs: [b]\nsql: FROM b\ndelimiter: x\n", "delimiter: it is about reading"),
        ("name: A\ninputs: {b: all}\nsql: FROM b\n", "inputs.b.rows: Input should be"),
        (f"name: A\ninputs: [b]\nsql: FROM b\n{DAYS}", "inputs.b: it is partitioned differently"),
        (f"name: A\ninputs: {{b: window}}\nsql: FROM b\n{DAYS}", "inputs.b: it has no windows"),
        (f"name: ' '\n{ONE}", "name: The dataset name is empty"),
        (f"name: A\ndescriptoin: x\n{ONE}", "descriptoin: unknown field. Did you mean description"),
        (f"name: A\nname: B\n{ONE}", 'it cannot be read: line 2: "name" is given twice'),
        ("name: A\n  deliveries: x\n", "it cannot be read: line 2"),
        (b"name: Caf\xe9 Sales\n", "it cannot be read"),
        (delivery("version: v1"), "deliveries[0].source: Field required"),
        (delivery("version: '', source: a"), "deliveries[0].version: it is empty"),
        (delivery("version: a...b, source: a"), "deliveries[0].version: Dagster allows no"),
        (delivery("version: v1, source: a, keys: [id]"), "deliveries[0].keys: unknown field"),
        (
            delivery("version: v1, source: a, key: {id: 1}"),
            "deliveries[0].key: Input should be a valid",
        ),
        (delivery("version: v1, source: a, compression: lz"), "deliveries[0].compression: Input"),
        (
            delivery("version: v1, source: a}, {version: v1, source: b"),
            'deliveries: version "v1" is listed twice',
        ),
    ],
)
def test_a_mistake_names_its_file_and_field(write, text, expected):
    path = write("datasets/a.yaml", text)

    assert f"{path}: {expected}" in problems(defs())


def test_the_mistakes_of_every_file_come_in_one_error(write):
    write("datasets/b.yml", "name: B\n")
    write("datasets/c.yaml", ONE)

    with pytest.raises(odvs.InputError) as error:
        load_declarations("datasets")

    assert problems(defs()).splitlines() == error.value.mistakes
    assert "b.yml: source: give source" in str(error.value)
    assert "c.yaml: name: Field required" in str(error.value)


def test_a_dataset_is_declared_once(write):
    first = write("datasets/a.yaml", f"name: Cafe Sales\n{ONE}")
    write("datasets/b.yml", f"name: cafe_sales\n{ONE}")

    assert f"b.yml: name: {first} declares cafe_sales too" in problems(defs())


def test_a_mistake_leaves_out_its_own_dataset_alone_and_fails_a_sensor(write):
    write("datasets/good.yaml", f"name: Good\n{ONE}")
    write("datasets/bad.yaml", "name: [")
    write("datasets/x.yaml", "name: X\ninputs: [y]\nsql: FROM y\n")
    write("datasets/y.yaml", "name: Y\ninputs: [x]\nsql: FROM x\n")
    definitions = defs()

    dg.Definitions.validate_loadable(definitions)
    assert definitions.resolve_job_def("materialize_good")
    with pytest.raises(odvs.InputError, match=r"(?s)bad.yaml: it cannot be read.*form a circle"):
        definitions.resolve_sensor_def("odvs_problems")()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_read(write, encoding):
    write("datasets/a.yaml", "name: Café\r\nsource: in/\r\nkey: id\r\n".encode(encoding))

    [declared] = load_declarations("datasets")

    assert (declared.name, declared.key) == ("Café", ["id"])


def test_a_team_adds_assets_to_definitions_of_its_own(write, instance, tmp_path):
    write("in/2024-03-01.csv", "id,at\n1,2024-03-01\n")
    days = {"type": "daily", "column": "at", "start": date(2024, 3, 1)}
    events = Declaration(name="Events", source="in/{date}.csv", partitions=days, settle_seconds=0)

    @dg.asset(deps=["events"])
    def model(catalog: IcebergCatalog):
        return len(catalog.open().read("events").to_arrow())

    ours = build_definitions([events], catalog=IcebergCatalog(home=str(tmp_path / "team")))
    merged = dg.Definitions.merge(dg.Definitions(assets=[model]), ours)
    run = merged.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=instance, partition_key="2024-03-01"
    )

    assert run.output_for_node("model") == 1
    assert odvs.open().datasets() == []


def test_a_mistake_in_python_names_its_field():
    with pytest.raises(odvs.InputError, match=r"keys: unknown field. Did you mean key"):
        Declaration(name="A", source="a.csv", keys=["id"])


def test_other_files_in_the_folder_are_not_declarations(write):
    write("datasets/README.md", "# Datasets")
    write("datasets/._a.yaml", b"\0\5")

    assert defs().resolve_all_asset_keys() == []


def test_values_are_read_as_written_and_paths_from_the_declaration(
    write, materialize, store, monkeypatch
):
    monkeypatch.setenv("ODVS_DATASETS", "team [a]")
    write("team [a]/in/1.csv", "no,n\nNO, 1\n")
    write("team [a]/in/2.csv", "no,n\nSE, 2\n")
    write("team [a]/rules.yaml.json", '{"min_rows": 2}')
    write(
        "team [a]/a.yaml",
        "name: 2024\n"
        "description: Of a year\n"
        "settle_seconds: 0\n"
        "deliveries:\n"
        "  - version: 1.10\n"
        "    source: in/*.csv\n"
        "    contract: rules.yaml.json\n"
        "    key: [no]\n"
        "    null_values: [null]\n"
        "    transform: false\n"
        "    sort_columns:\n",
    )

    assert materialize("2024", "1.10").success

    info = store.info("2024")
    assert history(store, "2024") == ["1.10"]
    assert (info.rows, info.description) == (2, "Of a year")
    remembered = [info.rules[name] for name in ("key", "null_values", "transform", "contract")]
    assert remembered == [["no"], ["null"], False, {"min_rows": 2}]
