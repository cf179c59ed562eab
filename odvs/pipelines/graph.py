"""The dependency graph of pipelines and declared datasets: one publisher each, and no cycle."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, TypeGuard

from odvs.errors import InputError
from odvs.io.yaml import YamlError, parse_yaml, read_text
from odvs.names import quoted, table_name
from odvs.pipelines.results import Pipeline


@dataclass(frozen=True)
class Publisher:
    """A pipeline or a declaration, with the stored names of what it makes and of what it needs.

    A run makes all of its outputs, so each of them depends on every input.
    """

    title: str
    outputs: Collection[str]
    inputs: Collection[str]

    @classmethod
    def of_pipeline(cls, name: str, upstream: dict[str, list[str]]) -> "Publisher":
        """Describe a pipeline, given the datasets that each of its outputs depends on."""
        inputs = {table for tables in upstream.values() for table in tables}
        return cls(f"the pipeline {quoted(name)}", list(upstream), sorted(inputs))

    @classmethod
    def of_declaration(cls, origin: str, table: str, inputs: Iterable[str]) -> "Publisher":
        """Describe the declaration in the file `origin`, which makes `table` from `inputs`."""
        return cls(f"the declaration {origin}", [table], list(inputs))


class DependencyGraph:
    """The pipeline or declaration that publishes each dataset, and the inputs that it needs.

    If two claim one dataset, the first to be added keeps it.
    """

    def __init__(self, publishers: Iterable[Publisher] = ()) -> None:
        self._publishers: dict[str, Publisher] = {}
        # The datasets that are published, and those that are declared as external.
        self.datasets: set[str] = set()
        for publisher in publishers:
            self.add(publisher)

    def add(self, publisher: Publisher) -> None:
        """Add a publisher, for those of its outputs that have none yet."""
        self._publishers = dict.fromkeys(publisher.outputs, publisher) | self._publishers
        self.datasets.update(publisher.outputs)

    def inputs_first(self, tables: Iterable[str]) -> list[str]:
        """List these datasets and all that they depend on, each after its inputs.

        Raises CycleError if there is no such order.
        """
        inputs: dict[str, Collection[str]] = {}
        reached = list(tables)
        for table in reached:
            if table not in inputs:
                inputs[table] = found.inputs if (found := self._publishers.get(table)) else ()
                reached += inputs[table]
        return list(TopologicalSorter(inputs).static_order())

    def conflicts(self, publisher: Publisher) -> list[str]:
        """Say why the publisher cannot be added: an output is taken, or there would be a cycle."""
        problems = [
            f"publishes: {quoted(table)} is made by {other.title}, and a dataset has one publisher."
            for table in publisher.outputs
            if (other := self._publishers.get(table))
        ]
        grown = DependencyGraph()
        grown._publishers = self._publishers | dict.fromkeys(publisher.outputs, publisher)
        try:
            grown.inputs_first(publisher.outputs)
        except CycleError as error:
            problems.append(f"The datasets form a cycle: {' > '.join(error.args[1])}.")
        return problems


def read_graph(folder: Path, pipelines: Iterable[Pipeline], without: str) -> DependencyGraph:
    """Build the dependency graph of a folder's declarations and of the saved pipelines.

    The pipeline whose key is `without` is left out. A faulty declaration still claims its dataset,
    as it does in Dagster, which reports the mistake.
    """
    graph = DependencyGraph()
    for path in declaration_files(folder):
        fields = readable_declaration_fields(path)
        # Those who do not use Dagster may keep other files there, such as contracts.
        if fields and fields.keys().isdisjoint({"name", "source", "deliveries", "sql", "external"}):
            continue
        table, given = table_name(declared_name(path, fields)), fields.get("inputs")
        if "external" in fields and not fields.keys() & {"source", "deliveries", "sql"}:
            graph.datasets.add(table)
        else:
            names = given if isinstance(given, list | dict) else [given]
            inputs = (table_name(name) for name in names if _is_name(name))
            graph.add(Publisher.of_declaration(path.name, table, inputs))
    for pipeline in pipelines:
        if pipeline.key != without:
            graph.add(Publisher.of_pipeline(pipeline.name, pipeline.upstream))
    return graph


def declaration_files(folder: Path) -> list[Path]:
    """List the YAML files in a folder, less the hidden ones."""
    return sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in (".yaml", ".yml"))


def readable_declaration_fields(path: Path) -> dict[str, Any]:
    """Read a declaration's fields, or those that can be read alone if the whole is not YAML."""
    fields: dict[str, Any] = {}
    with suppress(YamlError):
        text = read_text(path)
        with suppress(YamlError):
            return whole if isinstance(whole := parse_yaml(text, as_text=True), dict) else {}
        for part in re.split(r"(?m)^(?=\w)", text):
            with suppress(YamlError):
                fields |= one if isinstance(one := parse_yaml(part, as_text=True), dict) else {}
    return fields


def declared_name(path: Path, fields: dict[str, Any]) -> str:
    """Return the name of a declaration's dataset: its `name` field, or else its file's name."""
    return next(filter(_is_name, (fields.get("name"), path.stem)), None) or "unnamed"


def _is_name(given: object) -> TypeGuard[str]:
    with suppress(InputError):
        return isinstance(given, str) and bool(table_name(given))
    return False
