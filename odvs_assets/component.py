"""`DatasetsComponent`: declarations in the defs.yaml of a `dg` project."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import dagster as dg
from pydantic import BaseModel, Field, SkipValidation, ValidationError, create_model

import odvs_resources
from odvs_assets.build import DefinitionsBuilder, store_resources
from odvs_assets.declarations.defs_yaml import AsTypedInYaml, read_attributes, render
from odvs_assets.declarations.errors import DeclarationError, describe
from odvs_assets.declarations.graph import resolve_graph
from odvs_assets.declarations.load import read_declarations, stand_in
from odvs_assets.declarations.model import Declaration, mistakes_of
from odvs_assets.declarations.problems import problem_definitions
from odvs_assets.resource_keys import COMPONENT_KEYS
from odvs_assets.serving.environment import restore_environment
from odvs_resources import IcebergCatalog, ObjectStore, OdvsIOManager


def _settings_model(name: str, resource: type[BaseModel]) -> Any:
    """Make a model of a resource's fields, less the resource that it holds."""
    fields: Any = {n: (f.annotation, f) for n, f in resource.model_fields.items() if n != "spark"}
    return create_model(name, __base__=dg.Model, **fields)


_SETTINGS = {
    "catalog": _settings_model("CatalogSettings", IcebergCatalog),
    "object_store": _settings_model("ObjectStoreSettings", ObjectStore),
}
_SHARED = ("catalog", "object_store", "spark")
_ATTRIBUTES: dict[str, tuple[Any, str]] = {
    "datasets": (list[Declaration], "The declarations of datasets."),
    "folder": (str, "A folder of declaration files, relative to this file."),
    "catalog": (_SETTINGS["catalog"], "The store. What is left out comes from the environment."),
    "object_store": (_SETTINGS["object_store"], "S3 or MinIO, for sources and the warehouse."),
    "spark": (dict[str, str], "Spark's options, such as spark.master."),
}


class _Described(dg.Model):
    """A model whose JSON schema allows what a defs.yaml may hold."""

    @classmethod
    def model_json_schema(cls, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        keywords["schema_generator"] = AsTypedInYaml
        return super().model_json_schema(*arguments, **keywords)


def _attributes_model(name: str, base: type[BaseModel], checked: bool) -> type[BaseModel]:
    """Make a model of the attributes, which validates their values only if `checked`."""
    fields: Any = {
        attribute: (
            kind if checked else Annotated[kind, SkipValidation],
            Field(None, description=text),
        )
        for attribute, (kind, text) in _ATTRIBUTES.items()
    }
    return create_model(name, __base__=base, **fields)


# Dagster validates the values as it has parsed them, and before their templates are evaluated.
_Unchecked = _attributes_model("DatasetsComponentModel", _Described, checked=False)
_Checked = _attributes_model("DatasetsComponentSettings", dg.Model, checked=True)


@dataclass(eq=False)
class DatasetsComponent(dg.Component, dg.Resolvable):
    """Versioned datasets as assets, with their checks, jobs, sensors and schedules.

    Declare them under `datasets`, or in the YAML files of a `folder`. All the DatasetsComponents
    of a project share one store, so a query may read a dataset that another one declares.
    """

    datasets: Sequence[Declaration] = ()
    # The fields of `IcebergCatalog` and of `ObjectStore`, and Spark's options.
    catalog: Mapping[str, Any] | None = field(default=None, repr=False)
    object_store: Mapping[str, Any] | None = field(default=None, repr=False)
    spark: Mapping[str, Any] | None = field(default=None, repr=False)
    # Where it is defined, for messages.
    origin: str = "a DatasetsComponent"

    def __post_init__(self) -> None:
        self._project: _Project | None = None

    @classmethod
    def model(cls) -> type[BaseModel]:
        """Return the model of the attributes, from which `dg` and editors know the fields."""
        return _Unchecked

    @classmethod
    def resolve_from_model(cls, context: dg.ResolutionContext, model: BaseModel) -> Self:
        """Make the component from its attributes. A faulty declaration gives a stand-in."""
        given = {name: getattr(model, name) for name in model.model_fields_set}
        path, given = read_attributes(context) or (Path("defs.yaml").absolute(), given)
        context = dg.ResolutionContext.default().with_scope(**context.scope)
        try:
            inline = given.pop("datasets", [])
            inline = inline if isinstance(inline, list) else render(inline, context, "datasets")
            if not isinstance(inline, list):
                raise DeclarationError(["datasets: give a list of declarations"])
            settings = _settings(render(given, context), path.parent)
        except DeclarationError as error:
            raise DeclarationError([f"{path}: {line}" for line in error.mistakes]) from None
        declarations = [_declaration(path, at, one, context) for at, one in enumerate(inline)]
        if folder := settings.pop("folder", None):
            declarations += read_declarations(folder, without=path)
        return cls(declarations, **settings, origin=str(path))

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """Build this component's datasets. The project's first also builds what they all share."""
        found = context.component_tree.get_all_components(DatasetsComponent)
        components = list(dict.fromkeys(found)) if self in found else [self]
        first = components[0]
        if first._project is None or first._project.components != components:
            first._project = _Project(components)
        return first._project.definitions_of(self)


class _Project:
    """The DatasetsComponents of one project, which share a graph, ops and resources."""

    def __init__(self, components: list[DatasetsComponent]) -> None:
        restore_environment()
        self.components = components
        declarations = [d for component in components for d in component.datasets]
        nodes = resolve_graph(declarations)
        self._mistakes = mistakes_of([*declarations, *(n.declaration for n in nodes.values())])
        # `dg check defs` sets this. It must fail where a deployment keeps the other assets running.
        if self._mistakes and os.environ.get("DAGSTER_IS_DEFS_VALIDATION_CLI"):
            raise DeclarationError(self._mistakes)
        self._builder = DefinitionsBuilder(nodes, COMPONENT_KEYS)
        self._owners = {d.table: c for c in reversed(components) for d in c.datasets}
        self._resources = _resources(declarations, *map(self._shared, _SHARED))

    def definitions_of(self, component: DatasetsComponent) -> dg.Definitions:
        """Build one component's share. Inputs that nobody declares go with the first."""
        builder, first = self._builder, self.components[0]
        tables = [table for table in builder.nodes if self._owners.get(table, first) is component]
        parts = [builder.of_datasets(tables), dg.Definitions(resources=self._resources)]
        if component is first:
            parts += [builder.shared(), problem_definitions(self._mistakes)]
        return dg.Definitions.merge(*parts)

    def _shared(self, name: str) -> dict[str, Any]:
        """Return the settings of this name, and refuse components that give different ones."""
        giving = [component for component in self.components if getattr(component, name)]
        for other in giving[1:]:
            if getattr(other, name) != getattr(giving[0], name):
                raise DeclarationError(
                    [
                        f"{other.origin}: {name}: it differs from that in {giving[0].origin}. A "
                        "project has one store, so give its settings once"
                    ]
                )
        return dict(getattr(giving[0], name)) if giving else {}


def _resources(
    declarations: list[Declaration],
    catalog: dict[str, Any],
    object_store: dict[str, Any],
    spark: dict[str, Any],
) -> dict[str, Any]:
    """Make a project's resources from its settings.

    None is configurable, since Dagster would show and store its fields, secrets included.
    """
    keys, engine = COMPONENT_KEYS, odvs_resources.Spark(spark_config=spark) if spark else None
    bucket = ObjectStore(**object_store)
    made = store_resources(declarations, keys, IcebergCatalog(**catalog), bucket, engine)
    manager: Any = OdvsIOManager(**catalog, object_store=bucket, spark=made.get(keys.spark))
    return {
        **{key: dg.ResourceDefinition.hardcoded_resource(one) for key, one in made.items()},
        keys.plans: dg.FilesystemIOManager(),
        keys.datasets: dg.IOManagerDefinition(manager.with_replaced_resource_context),
    }


def _settings(given: dict[str, Any], base: Path) -> dict[str, Any]:
    """Validate the attributes other than `datasets`, and resolve their paths against `base`."""
    try:
        settings = _Checked(**_as_text(given)).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise DeclarationError(describe(error, {"": _Checked, **_SETTINGS})) from None
    for fields, name in ((settings, "folder"), (settings.get("catalog", {}), "home")):
        if fields.get(name):
            fields[name] = os.path.normpath(base / Path(fields[name]).expanduser())
    if "folder" in settings and not Path(settings["folder"]).is_dir():
        raise DeclarationError([f"folder: there is no folder {settings['folder']}"])
    return settings


def _as_text(value: Any) -> Any:
    """Spell as text the paths that templates such as `{{ context.project_root }}` have given."""
    if isinstance(value, dict):
        return {name: _as_text(inner) for name, inner in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _declaration(path: Path, at: int, fields: Any, context: dg.ResolutionContext) -> Declaration:
    """Validate the entry `at` of a defs.yaml's `datasets`, or make its stand-in."""
    try:
        fields = render(fields, context)
        return fields if isinstance(fields, Declaration) else Declaration.from_file(path, fields)
    except DeclarationError as error:
        lines = (line.removeprefix(f"{path}: ") for line in error.mistakes)
        mistakes = [f"{path}: datasets[{at}]: {line}" for line in lines]
        readable = fields if isinstance(fields, dict) else {}
        return stand_in(path.with_stem(f"{path.parent.name}_{at}"), readable, mistakes)
