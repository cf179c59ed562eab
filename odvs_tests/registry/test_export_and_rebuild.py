"""Upgrading, rebuilding, export and import, and the page that describes the commands."""

import json
import shlex
import shutil
import uuid
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
import typer
from alembic import command, config

import odvs
import odvs.orchestration
from odvs.cli.registry.app import app
from odvs.lineage.naming import identify
from odvs.registry.database import _database
from odvs.registry.lineage_index import origin_name
from odvs.registry.tables import metadata
from odvs_tests.conftest import ROOT
from odvs_tests.registry.entries import commit, external, names, on_each_database
from odvs_tests.test_docs import PAGES, blocks


def everything(store):
    """Read with plain SQL, apart from the export's own code."""
    with store._backend.registry.reading() as records:
        return {
            table.name: sorted(map(repr, records.connection.execute(table.select())))
            for table in metadata.sorted_tables
        }


def fill(store):
    registry = store.registry
    commit(store, "Größe", {"description": "Ours", "tags": ["a"], "version": "v1"}, n=[1])
    registry.constrain("größe", primary_key=["n"], checks=["n > 0"])
    registry.define("Size", "How big")
    registry.attach("größe", "size", "n")
    external(registry, "theirs", ["x"], license="mit", sample_rows=[{"x": 2**60}], tags=["b"])
    odvs.orchestration.loads(store, "größe").record({"file:///a.csv": "1"}, "loaded")


@on_each_database
def test_sources_of_revision_6_lose_their_secrets_and_stay_taken(store):
    urls = {"a": "http://127.0.0.1:9/a.csv?station=KSEA", "b": "http://127.0.0.1:9/b?rlkey=sekret"}
    then = datetime(2024, 3, 1, tzinfo=UTC)
    with _database(store.settings).engine().begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "odvs.registry:migrations")
        command.upgrade(settings, "6")
        (old := sa.MetaData()).reflect(connection)
        for name, url in urls.items():
            row = {"namespace": "odvs", "name": name, "display_name": name, "id": uuid.uuid4().hex}
            row |= {"tags": [], "created_at": then, "updated_at": then, "sequence_number": 0}
            row |= {"external": True, "source": url, "ol_name": url[18:], "source_key": name}
            connection.execute(old.tables["odvs_datasets"].insert(), row | {"search_text": url})
        read = {"namespace": "odvs", "dataset": "source:a", "snapshot_id": 0, "derived_id": 5}
        connection.execute(old.tables["odvs_derivations"].insert(), read)
    assert "sekret" not in store.registry.info("b").model_dump_json()
    assert not store.registry.search("sekret").entries
    for name, url in urls.items():
        with pytest.raises(odvs.ConflictError, match=f'registered already, as "{name}"'):
            store.registry.register("again", source=url, detect=False)
    with _database(store.settings).engine().begin() as connection:
        [read] = connection.execute(old.tables["odvs_derivations"].select())
    assert (read.dataset, read.derived_id) == (origin_name(identify(urls["a"])), 5)


def test_rebuild_brings_back_a_deleted_registry(store, registry, cli):
    commit(store, "T", {"description": "first", "tags": ["a"]}, n=[1])
    commit(store, "T", {"description": "second", "version": "v2"}, n=[1, 2])
    commit(store, "T", n=[1, 2, 3])
    before = registry.constrain("t", not_null=["n"])
    shutil.rmtree(store.settings.home / "registry")
    assert cli("registry", "rebuild", "--json").json["added"] == ["t"]
    [after] = registry.search(tag="a", column="n").entries
    lost = {"revision", "created_at", "updated_at"}
    assert after.model_dump(exclude=lost) == before.model_dump(exclude=lost)


def test_rebuild_keeps_edits_hides_what_is_gone_and_passes_a_damaged_table(store, registry, cli):
    for name in ("damaged", "gone", "kept"):
        commit(store, name, {"description": "given"}, n=[1])
    external(registry, "theirs")
    edited, catalog = registry.edit("kept", description="edited"), store._backend.catalog
    catalog.iceberg.drop_table(catalog.identifier("gone"))
    shutil.rmtree(catalog.load("damaged").raw.location().removeprefix("file://"))
    outcome = cli("registry", "rebuild")
    assert (outcome.status, '"damaged" is not indexed' in outcome.err) == (1, True)
    assert (names(registry.list()), registry.info("kept")) == (
        ["damaged", "kept", "theirs"],
        edited,
    )


def test_export_and_import_lose_nothing_between_the_two_databases(store, postgres, tmp_path):
    fill(store)
    step = {"name": "all", "parameters": {"sql": 'SELECT n FROM "größe"'}}
    store.pipelines.create({"name": "copy", "steps": [step], "publishes": "copy"})
    store.pipelines.run("copy")
    store.registry.register_location("theirs@1.0", table="db.theirs", snapshot_id=2**62 + 1)
    store.registry.export("first.json")
    server = odvs.open(registry_uri=postgres.new_database())
    for _ in range(2):
        assert server.registry.import_("first.json").warnings == ()
    assert server.registry.list() == store.registry.list()
    server.registry.export("second.json")
    again = odvs.open(registry_path=tmp_path / "again")
    again.registry.import_("second.json")
    assert everything(again) == everything(store)
    ours = ("datasets", "labels", "glossary", "commit_counts", "loads", "locations", "derivations")
    ours += ("pipelines", "pipeline_runs")
    assert all(everything(again)[f"odvs_{name}"] for name in ours)


def test_an_import_overwrites_edits_only_when_told_and_keeps_the_newer_index(store, registry):
    fill(store)
    document = registry.dump()
    commit(store, "größe", n=[1, 2])
    edited = registry.edit("größe", description="Newer", constraints=None)
    external(registry, "later")
    before = everything(store)
    with pytest.raises(odvs.ConflictError, match="--replace"):
        registry.load(document)
    assert everything(store) == before
    registry.load(document, replace=True)
    entry = registry.info("größe")
    assert (entry.description, entry.rows, len(entry.constraints)) == ("Ours", 2, 2)
    assert (entry.revision > edited.revision, registry.list().total) == (True, 3)


def test_a_damaged_or_newer_export_is_refused_whole(store, write):
    fill(store)
    good, before = store.registry.dump(), everything(store)
    entries = good["tables"]["odvs_datasets"]
    tables = [
        {"unknown": []},
        {"odvs_datasets": 1},
        {"odvs_datasets": [{}]},
        {"odvs_datasets": entries * 2},
        {"odvs_datasets": [entries[0] | {"tags": 1}]},
        {"odvs_datasets": [entries[0] | {"schema_fields": [1]}]},
        {"odvs_datasets": [entries[0] | {"row_count": "9" * 30}]},
        {"odvs_commit_counts": [{"dataset": "t", "counts": {"outcomes": 1}}]},
    ]
    documents = [[], good | {"odvs_registry": 2}, good | {"revision": "99"}]
    documents += [good | {"tables": good["tables"] | change} for change in tables]
    for text in ["{", *map(json.dumps, documents)]:
        with pytest.raises(odvs.InputError):
            store.registry.import_(write("bad.json", text), replace=True)
    assert everything(store) == before


def test_the_commands_of_the_page_run_and_all_are_on_it(cli, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for line in (
        "".join(blocks("docs/reference/registry.md", "sh")).replace("\\\n", "").splitlines()
    ):
        outcome = cli(*shlex.split(line)[1:])
        assert (outcome.status, bool(outcome.out)) == (0, True), (line, outcome.err)
    exec("".join(blocks("docs/reference/registry.md", "python")), {})
    for read in ("list", "search", "stats", "info --dataset cafe_sales", "glossary list", "export"):
        assert cli("registry", *read.split(), "--json").json

    text, group = "".join(page.read_text("utf-8") for page in PAGES), typer.main.get_command(app)
    commands = group.commands | group.commands["glossary"].commands
    flags = [flag for c in commands.values() for p in c.params for flag in p.opts if "--" in flag]
    assert [word for word in [*commands, *flags] if word not in text] == []
