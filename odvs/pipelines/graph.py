"""A pipeline among the others and the declared datasets: one publisher each, and no circle."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from odvs.errors import InputError
from odvs.names import quoted, table_name
from odvs.pipelines.definition import read_yaml
from odvs.pipelines.results import Pipeline


@dataclass(frozen=True)
class Maker:
    """What makes a dataset, and from which others. `title` is None if commands or programs do."""

    title: str | None
    upstream: tuple[str, ...]


def declared_makers(folder: Path) -> dict[str, Maker]:
    """Only their names and inputs are read. Dagster reports the mistakes in these files."""
    makers = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix.lower() in (".yaml", ".yml"):
            with suppress(OSError, UnicodeError, InputError, TypeError, KeyError, AttributeError):
                content = path.read_bytes()
                fields = read_yaml(content.decode(json.detect_encoding(content)))
                given = fields.get("inputs") or ()
                inputs = [given] if isinstance(given, str) else given
                made = any(fields.get(field) for field in ("source", "deliveries", "sql"))
                makers[table_name(str(fields["name"]))] = Maker(
                    f"the declaration {path.name}" if made else None,
                    tuple(table_name(str(name)) for name in inputs),
                )
    return makers


def pipeline_makers(pipelines: Iterable[Pipeline], but: str) -> dict[str, Maker]:
    return {
        table: Maker(f"the pipeline {quoted(pipeline.name)}", tuple(upstream))
        for pipeline in pipelines
        if pipeline.key != but
        for table, upstream in pipeline.upstream.items()
    }


def clashes(upstream: Mapping[str, list[str]], makers: Mapping[str, Maker]) -> list[str]:
    problems = [
        f"publishes: {quoted(table)} is made by {makers[table].title}, and a dataset has one "
        "publisher."
        for table in upstream
        if table in makers and makers[table].title
    ]
    # A run makes all of its outputs, so each waits for the inputs of all.
    needed: dict[str | None, set[str]] = defaultdict(set)
    for maker in makers.values():
        needed[maker.title].update(maker.upstream)
    own = {table for tables in upstream.values() for table in tables}
    graph = {table: needed[maker.title] for table, maker in makers.items() if maker.title}
    graph |= dict.fromkeys(upstream, own)
    reached, waiting = {}, list(upstream)
    while waiting:
        if (table := waiting.pop()) not in reached:
            reached[table] = sorted(graph.get(table, ()))
            waiting += reached[table]
    try:
        TopologicalSorter(reached).prepare()
    except CycleError as error:
        problems.append(f"The datasets form a cycle: {' > '.join(error.args[1])}.")
    return problems
