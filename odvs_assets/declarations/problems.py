"""Showing the declarations and pipelines that cannot run, while the rest do."""

from collections.abc import Iterable, Sequence

import dagster as dg

from odvs.orchestration import Publisher
from odvs.pipelines import Pipeline
from odvs_assets.declarations.errors import DeclarationError
from odvs_assets.declarations.graph import dependency_graph
from odvs_assets.declarations.model import Declaration
from odvs_resources.markdown import as_markdown

# odvs/up/reloader.py asks for the asset by this key.
PROBLEMS = dg.AssetKey(["odvs", "problems"])
_INTERVAL_SECONDS = 300


def valid_pipelines(
    pipelines: Iterable[Pipeline], declarations: Sequence[Declaration]
) -> tuple[list[Pipeline], list[str]]:
    """Find the pipelines that can be assets, and the mistakes of those that cannot run.

    Each was sound when it was saved, but a declaration may have come since. That one wins.
    """
    graph, kept, mistakes = dependency_graph(declarations), [], []
    for pipeline in pipelines:
        publisher = Publisher.of_pipeline(pipeline.name, pipeline.upstream)
        if not (conflicts := graph.conflicts(publisher)):
            kept.append(pipeline)
            graph.add(publisher)
        if problem := " ".join(conflicts) or pipeline.problem:
            mistakes.append(f'Pipeline "{pipeline.name}": {problem}')
    return kept, mistakes


def problem_definitions(mistakes: Sequence[str]) -> dg.Definitions:
    """Build an asset and a failing sensor that show the mistakes, or nothing if there are none."""
    if not mistakes:
        return dg.Definitions()
    text = "\n".join(mistakes)

    @dg.sensor(
        name="odvs_problems",
        description="Fails for as long as a declaration or pipeline has a mistake.",
        minimum_interval_seconds=_INTERVAL_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor() -> None:
        raise DeclarationError(mistakes)

    asset = dg.AssetSpec(
        PROBLEMS,
        description="\n\n".join(["These cannot run:", *map(as_markdown, mistakes)]),
        group_name="problems",
        metadata={"problems": dg.MetadataValue.text(text)},
    )
    return dg.Definitions(assets=[asset], sensors=[sensor])
