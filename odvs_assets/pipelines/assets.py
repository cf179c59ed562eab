"""A pipeline becomes one asset for each dataset that it publishes."""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

import odvs
from odvs.pipelines import Pipeline
from odvs_assets.declarations.graph import as_identifier
from odvs_assets.lineage.in_ops import commits_report_themselves
from odvs_assets.pipelines.runs import outputs
from odvs_assets.reporting import as_failure
from odvs_resources import IcebergCatalog, ObjectStore
from odvs_resources.markdown import as_markdown


def pipeline_assets(pipeline: Pipeline) -> dg.AssetsDefinition:
    """Build an asset for each dataset that a pipeline publishes, all made by one op.

    No application is loaded here, so a broken package can fail a run and nothing else.
    """
    tables = sorted({table for upstream in pipeline.upstream.values() for table in upstream})
    ins = {f"input_{as_identifier(table)}": dg.AssetKey([table]) for table in tables}
    outs = {table: f"output_{as_identifier(table)}" for table in pipeline.upstream}

    @dg.op(
        name=f"pipeline_{as_identifier(pipeline.key)}",
        description="Run the pipeline's steps, and commit their results.",
        ins={name: dg.In(dg.Nothing) for name in ins},
        out={name: dg.Out(dg.Nothing) for name in outs.values()},
    )
    def execute(
        context: dg.OpExecutionContext, catalog: IcebergCatalog, object_store: ObjectStore
    ) -> Iterator[Any]:
        with as_failure(context):
            commits_report_themselves(context)
            store = catalog.open(object_store)
            run = store.pipelines.dispatcher.execute_now(pipeline.key, context.run.run_id)
            made = dict(outputs(context, store, run))
            if made.keys() != outs.keys():
                for table, described in made.items():
                    context.log_event(described.materialization(table, None))
                raise odvs.InputError("The pipeline ran, but publishes other datasets by now.")
        for table, described in made.items():
            with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
                version = dg.DataVersion(described.data_version)
                output = dg.Output(None, outs[table], described.metadata, version)
            yield output

    assets = dg.AssetsDefinition.from_op(
        execute,
        keys_by_input_name=ins,
        keys_by_output_name={name: dg.AssetKey([table]) for table, name in outs.items()},
        internal_asset_deps={
            outs[table]: {dg.AssetKey([name]) for name in upstream}
            for table, upstream in pipeline.upstream.items()
        },
    )
    return assets.map_asset_specs(
        lambda spec: spec.replace_attributes(**_attributes(pipeline, spec.key.path[0]))
    )


def _attributes(pipeline: Pipeline, table: str) -> dict[str, Any]:
    """Give the description, kinds and metadata of the asset of one dataset of a pipeline."""
    definition, engines, description = pipeline.definition, set(), None
    if definition:
        engines = {step.engine or definition.engine for step in definition.steps}
        own = (output.description for output in definition.publishes if output.table == table)
        description = next(own, None) or definition.description
    facts = {"pipeline": pipeline.name, "definition": pipeline.to_yaml()}
    return {
        "description": as_markdown(description or f"Published by the pipeline {pipeline.name}."),
        "group_name": "odvs",
        "kinds": {"iceberg", *("spark" if engine == "spark" else "duckdb" for engine in engines)},
        "code_version": str(pipeline.revision),
        "metadata": {name: dg.MetadataValue.text(text) for name, text in facts.items()},
    }
