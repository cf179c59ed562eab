"""Every option of the model reaches each front end, and the lists beside the model agree with it.

The explorer's form is checked against the flags in odvs_tests/explorer/test_upload.py.
"""

import typer

from odvs.cli.main import app
from odvs.ingest.request import IngestOptions, IngestRequest
from odvs.ingest_options import OPTIONS, READ_OPTIONS, DatasetRules, PerCommitOptions, ReadRules
from odvs.storage.metadata.commit_metadata import DatasetConfig

REMEMBERED = {name: option for name, option in OPTIONS.items() if option.remembered}


def test_each_field_has_one_keyword_and_each_keyword_a_field():
    groups = ReadRules, DatasetRules, PerCommitOptions
    assert sorted(name for group in groups for name in group.__annotations__) == sorted(OPTIONS)
    assert IngestRequest.model_fields.keys() == {"dataset", *IngestOptions.__annotations__}


def test_each_option_has_a_kind_that_the_front_ends_know():
    assert {option.kind for option in OPTIONS.values()} == {bool, int, str, list, dict}
    # A switch that is not remembered has no flag or box that turns it off.
    assert not [o.name for o in OPTIONS.values() if o.default is True and not o.remembered]


def test_a_dataset_stores_the_remembered_options_alone():
    defaults = {name: option.default for name, option in REMEMBERED.items()}
    assert DatasetConfig().model_dump(exclude={"metadata"}) == defaults


def test_each_rule_is_replaced_kept_and_cleared():
    samples = {"compression": "gzip", "decimal": ",", "date_format": "%d/%m/%Y"}
    samples |= {"types": {"a": "long"}, "formats": {"a": "comma"}}
    resolved_later = {"key", "newest_by", "partition_columns", "sort_columns", "contract"}
    for name in REMEMBERED.keys() - resolved_later:
        option = OPTIONS[name]
        of_kind = {bool: not option.default, int: 2, str: "'", list: ("a",), dict: {"a": "b"}}
        value = samples.get(name, of_kind[option.kind])
        rules = IngestRequest(dataset="d", **{name: value}).applied_to(DatasetConfig())
        assert getattr(rules, name) == value, name
        assert IngestRequest(dataset="d").applied_to(rules) == rules, name
        if option.kind is not bool and not option.choices:
            cleared = IngestRequest(dataset="d", **{name: option.parse("")}).applied_to(rules)
            assert cleared == DatasetConfig(), name


def test_each_option_has_a_flag():
    commands = typer.main.get_command(app).commands
    for command, options in [("ingest", OPTIONS), ("benchmark", READ_OPTIONS)]:
        flags = {parameter.name: parameter for parameter in commands[command].params}
        for name, option in options.items():
            assert option.flag in flags[name].opts
            assert flags[name].help.startswith(option.help)
            assert flags[name].help.endswith("*") == (command == "ingest" and option.remembered)


def test_each_option_is_a_field_in_dagster():
    from odvs_assets import Declaration
    from odvs_assets.declarations.parts import Delivery
    from odvs_assets.jobs import VersionConfig

    def lacking(model):
        return OPTIONS.keys() - model.model_fields.keys()

    assert lacking(VersionConfig) == {"author", "committed_at", "branch"}
    assert lacking(Declaration) == lacking(VersionConfig) | {"version", "dry_run"}
    assert lacking(Delivery) == lacking(VersionConfig) | {"description", "tags", "dry_run"}


def test_a_lone_string_is_a_list_of_one_item():
    from odvs_assets.declarations.parts import Delivery

    assert IngestRequest(dataset="d", key="id", only_files="a.csv").key == ("id",)
    assert Delivery(version="v1", source="a.csv", key="id").key == ["id"]
