"""Pins what users' programs rely on: names, signatures, flags, JSON fields, routes and assets.

Each test writes one part of the interface as lines of text, and compares them with the file
beside this one. After an intended change, `ODVS_TEST_UPDATE=1 pytest odvs_tests/interface`
writes the files again, and their diff shows the change to a reviewer.
"""

import dataclasses
import inspect
import json
import os
import re
import shlex
import shutil
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Unpack, get_args, get_origin

import pydantic
import typer

import odvs
from odvs.cli.main import app
from odvs.server import create_app
from odvs_tests.conftest import ROOT

UPDATE = bool(os.environ.get("ODVS_TEST_UPDATE"))
MODULES = (
    *("odvs", "odvs.catalog", "odvs.tables", "odvs.pipelines", "odvs.steps"),
    *("odvs.orchestration", "odvs_assets", "odvs_resources"),
)
# Programs only pass these from one step to the next, so just the documented members are pinned.
OPAQUE = {"Job": (), "Batch": ("load", "save")}
# Programs make these themselves. ODVS makes the other classes, or pydantic their constructors.
CONSTRUCTED = ("Input", "Query", "RegistryClient", "Series", "Window")


def assert_unchanged(name, lines):
    path = Path(__file__).with_name(f"{name}.txt")
    if UPDATE:
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    assert list(lines) == path.read_text("utf-8").splitlines()


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("odvs")


def default_of(value):
    plain = isinstance(value, str | int | float | tuple | list | dict | None)
    return f"={value!r}" if plain else "=..."


def keywords_of(function, annotation):
    """List the names in `Unpack[Options]`, which may be imported only for type checkers."""
    if get_origin(annotation) is Unpack:
        return sorted(get_args(annotation)[0].__annotations__)
    if named := re.fullmatch(r"Unpack\[(\w+)\]", str(annotation)):
        source = inspect.getsource(inspect.getmodule(function))
        home = re.search(rf"from (\S+) import [\w, ]*\b{named[1]}\b", source)[1]
        return sorted(getattr(import_module(home), named[1]).__annotations__)
    return None


def signature_of(function):
    """Spell a signature without its annotations, whose names are free to change."""
    parts, starred = [], False
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("self", "cls"):
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords = keywords_of(function, parameter.annotation)
            parts.append(f"**{{{' '.join(keywords)}}}" if keywords else "**")
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not starred:
            parts.append("*")
        starred = starred or parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        star = "*" if parameter.kind is parameter.VAR_POSITIONAL else ""
        has_default = parameter.default is not parameter.empty
        parts.append(star + name + (default_of(parameter.default) if has_default else ""))
    return f"({', '.join(parts)})"


def members_of(kind):
    members = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        for name, member in vars(base).items():
            if isinstance(member, property | cached_property):
                members[name] = ""
            elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
                members[name] = signature_of(getattr(kind, name))
    if issubclass(kind, pydantic.BaseModel):
        validators = kind.__pydantic_decorators__
        for name in (*validators.field_validators, *validators.model_validators):
            members.pop(name, None)
        members.pop("model_post_init", None)
        members |= dict.fromkeys(kind.model_fields, "")
    elif dataclasses.is_dataclass(kind):
        members |= {field.name: "" for field in dataclasses.fields(kind)}
    kept = OPAQUE.get(kind.__name__, members)
    return {name: members[name] for name in sorted(kept) if not name.startswith("_")}


def test_python_names_and_signatures():
    modules = [import_module(name) for name in MODULES]
    found = {f"{m.__name__}.{n}": getattr(m, n) for m in modules for n in sorted(m.__all__)}
    lines = []
    for name, thing in found.items():
        if inspect.isclass(thing):
            is_error = issubclass(thing, BaseException)
            bases = [b.__name__ for b in thing.__mro__[1:] if is_error and b.__name__ in dir(odvs)]
            lines.append(f"class {name}" + (f"({', '.join(bases)})" if bases else ""))
            if thing.__name__ in CONSTRUCTED:
                lines.append(f"    __init__{signature_of(thing)}")
            lines += [f"    {member}{shape}" for member, shape in members_of(thing).items()]
        else:
            lines.append(name + (signature_of(thing) if inspect.isfunction(thing) else ""))

    assert_unchanged("python", lines)


def commands_of(group, words="odvs"):
    """Yield every command that is no group, with the words that run it."""
    for name, command in sorted(group.commands.items()):
        if hasattr(command, "commands"):
            yield from commands_of(command, f"{words} {name}")
        else:
            yield f"{words} {name}", command


def test_commands_and_flags():
    lines = []
    for words, command in commands_of(typer.main.get_command(app)):
        arguments, options = [], []
        for parameter in command.params:
            is_option = parameter.param_type_name == "option"
            flags = sorted([*parameter.opts, *parameter.secondary_opts])
            text = " ".join(flags) if is_option else parameter.name.upper()
            text += " VALUE" if is_option and not parameter.is_flag else ""
            text += " repeated" if parameter.multiple or parameter.nargs == -1 else ""
            text += " required" if parameter.required else ""
            if parameter.default is not False and parameter.default not in (None, (), []):
                text += f" default{default_of(parameter.default)}"
            (options if is_option else arguments).append(f"    {text}")
        lines += [words, *arguments, *sorted(options)]

    assert_unchanged("commands", lines)


TOUR = """
ingest --source one.csv --dataset-name sales --version-tag v1 --key id --tags shop
ingest --source two.csv --dataset-name sales --version-tag v2 --schema-config contract.yaml
benchmark --source one.csv
export sales@v1 --output out.parquet
log sales
info sales
diff sales@v1 sales@v2
diff sales@v1 sales@v2 --output change.patch
blame sales
blame sales --key 2
branch sales review --from v1
branch sales
apply sales@review change.patch
undo sales@review
redo sales@review
revert sales@v2
restore sales@v2
merge sales@review
tag sales v3
tag sales
checkout sales --output copy.csv
status
commit copy.csv -m Nothing
sql "SELECT id FROM sales"
remote add origin team
remote list
push sales
fetch sales
pull sales
pin sales@v1
sync
unpin sales
remote remove origin
verify sales
compact sales
gc sales --dry-run
repair
publish sales --output hub
table create prices --columns day:date close:double --partition-by day
table alter prices --add-column volume:long
table info sales --history --snapshots --manifests --files
table list
table rename prices quotes
table drop quotes
table restore quotes
registry register --dataset supplies --source-uri one.csv
registry edit --dataset sales --description Sales
registry constrain --dataset sales --check "id > 0"
registry glossary define Sale "One purchase"
registry glossary attach Sale --dataset sales --column id
registry glossary list
registry info --dataset sales
registry list
registry search --query sales
registry stats
registry versions --dataset sales
registry locate --dataset sales
registry location --dataset supplies@1.0 --data-file s3://lake/supplies/a.parquet
registry profile --dataset sales
registry card --dataset sales
registry export --output registry.json
registry import registry.json
registry rebuild
pipeline applications
pipeline check totals.yaml
pipeline preview totals.yaml
pipeline create totals.yaml
pipeline run totals
pipeline list
pipeline show totals
pipeline pause totals
pipeline status totals
pipeline rebuild totals
registry lineage --dataset totals
registry pipelines --dataset sales
pipeline delete totals
"""
TOTALS = """
name: totals
reads: {sales: sales}
steps: [{name: sums, parameters: {sql: "SELECT sum(total) AS total FROM sales"}}]
publishes: [{dataset: totals}]
"""


def paths_of(value, path=""):
    """Yield the path of every field in a JSON value, as jq spells it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            # The keys of a table's properties are data, and some hold a snapshot's id.
            yield from paths_of(None if key == "properties" else inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from paths_of(inner, f"{path}[]")


def test_fields_of_json_output(cli, write):
    write("one.csv", "id,total\n1,9.5\n2,4.0\n3,1.5\n")
    write("two.csv", "id,total,note\n1,9.5,\n2,4.5,late\n4,2.5,\n")
    write("contract.yaml", "columns: [{name: total, min_value: 0}]")
    write("totals.yaml", TOTALS)
    lines = []
    for command in TOUR.strip().splitlines():
        printed = cli(*shlex.split(command), "--json").json
        lines += [f"odvs {command}", *(f"    {path}" for path in sorted(set(paths_of(printed))))]

    assert_unchanged("json", lines)


def without_prose(value):
    """Drop the descriptions from a JSON schema, but not the fields that are called so."""
    if isinstance(value, list):
        return [without_prose(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    return {
        key: without_prose(inner)
        for key, inner in value.items()
        if not (key in ("description", "summary", "title") and isinstance(inner, str))
    }


def compact(value):
    return json.dumps(without_prose(value), sort_keys=True, separators=(",", ":"))


def schema_lines(schemas):
    for name, schema in sorted(schemas.items()):
        yield f"{name} {compact({k: v for k, v in schema.items() if k != 'properties'})}"
        for field, shape in sorted(schema.get("properties", {}).items()):
            yield f"    {field} {compact(shape)}"


def test_openapi_document(store):
    document = create_app(store).openapi()
    lines = []
    for path, operations in sorted(document["paths"].items()):
        for method, operation in sorted(operations.items()):
            lines.append(f"{method.upper()} {path} {operation['operationId']}")
            lines += [f"    {compact(one)}" for one in operation.get("parameters", [])]
            lines += [f"    body {compact(operation.get('requestBody'))}"]
            lines += [f"    {s} {compact(r)}" for s, r in sorted(operation["responses"].items())]

    # A schema to which nothing refers is no part of the API, and varies with pydantic's release.
    text, schemas = json.dumps(document), document["components"]["schemas"]
    used = {name: schema for name, schema in schemas.items() if f'/schemas/{name}"' in text}

    assert_unchanged("openapi", [*lines, *schema_lines(used)])


def config_paths(field, path=""):
    for name, inner in sorted(getattr(field.config_type, "fields", {}).items()):
        yield f"{path}.{name}" + (" required" if inner.is_required else "")
        yield from config_paths(inner, f"{path}.{name}")


def test_dagster_definitions(store):
    from odvs_assets.definitions import defs

    for folder in ("datasets", "examples"):
        shutil.copytree(ROOT / folder, folder)
    store.ingest("examples/cafe_sales.csv", "cafe_sales")
    store.pipelines.create(Path("examples/item_takings.yaml"))
    repository = defs().get_repository_def()
    graph = repository.asset_graph
    lines = []
    for key in sorted(graph.get_all_asset_keys()):
        node = graph.get(key)
        parents = sorted(parent.to_user_string() for parent in node.parent_keys)
        lines.append(f"asset {key.to_user_string()} in {node.group_name} from {parents}")
    lines += sorted(f"check {key.to_user_string()}" for key in graph.asset_check_keys)
    lines += sorted(f"sensor {sensor.name}" for sensor in repository.sensor_defs)
    lines += sorted(f"schedule {schedule.name}" for schedule in repository.schedule_defs)
    lines += sorted(f"resource {name}" for name in repository.get_top_level_resources())
    for job in sorted(repository.get_all_jobs(), key=lambda job: job.name):
        operators = job.run_config_schema.run_config_schema_type.fields["ops"]
        lines += [f"job {job.name}", *(f"    {path}" for path in config_paths(operators))]

    assert_unchanged("dagster", lines)


def test_fields_of_the_files_that_users_write():
    from odvs.contracts.contract import Contract
    from odvs.pipelines import Definition
    from odvs.settings import Settings
    from odvs_assets import Declaration

    lines = []
    for model in (Contract, Declaration, Definition, Settings):
        lines += sorted(set(field_paths(model, model.__name__)))

    assert_unchanged("files", lines)


def field_paths(annotation, path):
    if inspect.isclass(annotation) and issubclass(annotation, pydantic.BaseModel):
        for name, field in annotation.model_fields.items():
            inner = f"{path}.{field.alias or name}"
            yield inner + (" required" if field.is_required() else "")
            yield from field_paths(field.annotation, inner)
    for argument in getattr(annotation, "__args__", ()):
        yield from field_paths(argument, path)
