"""Building Dagster's Definitions from declarations and saved pipelines."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg

import odvs_resources
from odvs import extras
from odvs.pipelines import Pipeline
from odvs_assets.assets import dataset_assets
from odvs_assets.declarations.errors import DeclarationError
from odvs_assets.declarations.graph import DatasetNode, resolve_graph
from odvs_assets.declarations.model import Declaration, mistakes_of
from odvs_assets.declarations.problems import problem_definitions, valid_pipelines
from odvs_assets.jobs import version_dataset
from odvs_assets.lineage.sensors import lineage_sensors
from odvs_assets.ops import IngestOps
from odvs_assets.pipelines.assets import pipeline_assets
from odvs_assets.pipelines.runs import run_pipeline
from odvs_assets.pipelines.sensor import pipelines_sensor
from odvs_assets.resource_keys import PLAIN_KEYS, ResourceKeys
from odvs_assets.schedules import dataset_schedule
from odvs_assets.sensors.arrivals import arrivals_sensor
from odvs_assets.sensors.commits import commits_sensor
from odvs_assets.sensors.derived import inputs_sensor
from odvs_assets.serving.environment import restore_environment
from odvs_resources import IcebergCatalog, ObjectStore

if TYPE_CHECKING:
    from odvs_resources import Spark


def build_definitions(
    declarations: Iterable[Declaration],
    *,
    catalog: IcebergCatalog | None = None,
    object_store: ObjectStore | None = None,
    spark: "Spark | None" = None,
    all_datasets: bool = False,
    pipelines: Sequence[Pipeline] | None = None,
    mistakes: Sequence[str] = (),
) -> dg.Definitions:
    """Build the assets, checks, jobs, sensors, schedules and resources of the declared datasets.

    With `all_datasets`, commits to datasets that are not declared are reported too. With
    `pipelines`, which is `store.pipelines.list()`, they are assets and are run when due. `mistakes`
    are those of the faulty declarations, and are shown. Any other is raised.
    """
    restore_environment()
    declarations = list(declarations)
    sound, more = valid_pipelines(pipelines or (), declarations)
    published = {table for pipeline in sound for table in pipeline.upstream}
    nodes = resolve_graph([*declarations, *_mentioned(sound, declarations)], published)
    if unknown := [
        m for m in mistakes_of(n.declaration for n in nodes.values()) if m not in mistakes
    ]:
        raise DeclarationError(unknown)
    builder = DefinitionsBuilder(nodes, PLAIN_KEYS)
    resources = store_resources(declarations, PLAIN_KEYS, catalog, object_store, spark)
    datasets = dg.Definitions.merge(
        builder.shared(all_datasets),
        builder.of_datasets(nodes),
        dg.Definitions(resources=resources),
    )
    of_pipelines = dg.Definitions(
        assets=[pipeline_assets(pipeline) for pipeline in sound],
        jobs=[] if pipelines is None else [run_pipeline],
        sensors=[] if pipelines is None else [pipelines_sensor(pipelines)],
    )
    return dg.Definitions.merge(datasets, of_pipelines, problem_definitions([*mistakes, *more]))


class DefinitionsBuilder:
    """Builds the definitions of one code location's datasets, which share their ops."""

    def __init__(self, nodes: Mapping[str, DatasetNode], keys: ResourceKeys) -> None:
        self.nodes, self._keys, self._ops = nodes, keys, IngestOps(nodes, keys)

    def shared(self, all_datasets: bool = False) -> dg.Definitions:
        """Build the job and the sensors that a code location has once, for all its datasets."""
        nodes, keys = self.nodes, self._keys
        return dg.Definitions(
            jobs=[version_dataset(self._ops)],
            sensors=[commits_sensor(nodes, all_datasets, keys), *lineage_sensors(nodes, keys)],
        )

    def of_datasets(self, tables: Iterable[str]) -> dg.Definitions:
        """Build the assets, checks, jobs, sensors and schedules of these datasets."""
        nodes, keys = [self.nodes[table] for table in tables], self._keys
        ours = [node for node in nodes if not (node.published or node.own_asset)]
        runnable = [node for node in nodes if not node.declaration.external]
        return dg.Definitions(
            assets=[asset for node in ours for asset in dataset_assets(node, self._ops)],
            jobs=list(map(_job, runnable)),
            sensors=[
                *(arrivals_sensor(node, keys) for node in runnable if _has_arrivals(node)),
                *(inputs_sensor(node, keys) for node in runnable if node.inputs),
            ],
            schedules=[
                dataset_schedule(node, cron, keys)
                for node in runnable
                if (cron := node.declaration.schedule)
            ],
        )


def store_resources(
    declarations: Iterable[Declaration],
    keys: ResourceKeys,
    catalog: IcebergCatalog | None,
    object_store: ObjectStore | None,
    spark: "Spark | None",
) -> dict[str, Any]:
    """Assemble the resources, with Spark if it is given or a declaration can use it."""
    catalog = catalog or IcebergCatalog()
    resources = {keys.catalog: catalog, keys.object_store: object_store or ObjectStore()}
    given = spark or catalog.spark
    on_spark = any(declaration.engine == "spark" for declaration in declarations)
    # The ops need no resource to run on Spark. It only lets a run's config set Spark's options.
    if given is None and on_spark and extras.SPARK_RESOURCE.installed:
        given = odvs_resources.Spark()
    if given is None:
        return resources
    fields: Any = {name: getattr(catalog, name) for name in catalog.model_fields_set}
    return resources | {keys.catalog: type(catalog)(**fields | {"spark": given}), keys.spark: given}


def _mentioned(pipelines: list[Pipeline], declarations: list[Declaration]) -> list[Declaration]:
    """Declare as external the datasets that pipelines name and nobody declares, existing or not."""
    tables = {t for p in pipelines for made, read in p.upstream.items() for t in (made, *read)}
    tables -= {declaration.table for declaration in declarations}
    return [Declaration(name=table, external=True) for table in sorted(tables)]


def _job(node: DatasetNode) -> Any:
    """Define the job that materializes one dataset."""
    return dg.define_asset_job(
        node.job_name,
        dg.AssetSelection.assets(node.key),
        # The ops run one after another, so a process for each would only repeat the imports.
        executor_def=dg.in_process_executor,
    )


def _has_arrivals(node: DatasetNode) -> bool:
    """Tell whether a dataset has a source in which a sensor can watch for files."""
    return node.pattern.listable if node.pattern else bool(node.declaration.deliveries)
