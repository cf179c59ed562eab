"""A version's lineage as a graph: back to its sources, and on to what was derived from it."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, Literal

from pydantic import BaseModel, Field

from odvs.backend import Backend
from odvs.errors import InputError
from odvs.names import counted
from odvs.provenance import provenance_of
from odvs.registry.lineage_index import (
    derivation_of,
    derived_from,
    ingested_from,
    input_names,
    source_identities,
)
from odvs.results import Result
from odvs.sources.locations.uris import public_uri
from odvs.storage.metadata.table import Snapshot
from odvs.versions.external_datasets import ExternalDataset, resolve_any_dataset
from odvs.versions.log import log_entry
from odvs.versions.revisions import short_name

NodeKind = Literal["source", "query", "step", "version", "external", "missing"]
_MAX_DEPTH = 200
_RELATION_OF_ACTION = {"merge": "merged", "revert": "reverted"} | dict.fromkeys(
    ["restore", "undo", "redo"], "restored"
)


class LineageNode(Result):
    """A source, query, step, version or external dataset in a lineage graph.

    A version is of kind `missing` if it has expired, or its dataset is gone. `truncated` is true if
    the graph goes on beyond this node, past the depth that was asked for.
    """

    id: str
    kind: NodeKind
    label: str
    summary: str = ""
    details: dict[str, Any] = Field(default_factory=dict)
    truncated: bool = False


class LineageEdge(Result):
    """A link in a lineage graph: rows flow from the node with the id `source` to `target`."""

    source: str
    target: str
    relation: Literal["read", "step", "made", "parent", "merged", "restored", "reverted"]


class Lineage(Result):
    """The graph of what a version was made from, and of what was derived from it.

    `root` is the id of the node that was asked for.
    """

    dataset: str
    root: str
    nodes: list[LineageNode]
    edges: list[LineageEdge]

    def to_tree(self) -> str:
        """Draw the graph as text: each version's sources and steps, and then what was derived."""
        return "\n".join(_TreeDrawing(self).lines())


def trace_lineage(backend: Backend, revision: str, depth: int) -> Lineage:
    """Build the lineage graph of a revision or an external dataset, `depth` versions each way."""
    if not 1 <= depth <= _MAX_DEPTH:
        raise InputError(f"The depth must be from 1 to {_MAX_DEPTH}.")
    subject, walk = resolve_any_dataset(backend, revision), _GraphBuilder(backend)
    if isinstance(subject, ExternalDataset):
        shown, (root, fed) = subject.shown, walk.add_external(subject)
        walk.follow(fed, depth - 1, walk.add_downstream, walk.has_downstream)
    else:
        shown, root = subject.table.display_name, walk.add_version(subject)
        walk.follow([subject], depth, walk.add_upstream, walk.has_upstream)
        walk.follow([subject], depth, walk.add_downstream, walk.has_downstream)
    return Lineage(dataset=shown, root=root, nodes=[*walk.nodes.values()], edges=[*walk.edges])


def sources_of(snapshot: Snapshot) -> list[LineageNode]:
    """List the files or the frame that a commit read. Derived rows count as no source."""
    provenance = provenance_of(snapshot)
    return [
        LineageNode(
            id=f"source:{snapshot.id}:{at}",
            kind="source",
            label=file.uri or "a frame in memory",
            summary=counted(file.rows, "row"),
            details=_as_stored(file),
        )
        for at, file in enumerate(provenance.sources)
        if not provenance.derivation
    ]


def steps_of(snapshot: Snapshot) -> list[LineageNode]:
    """List a commit's query, cleaning and validation steps in order, as nodes of the graph.

    Steps that found nothing to change are included.
    """
    if (metadata := snapshot.commit_metadata) is None:
        return []
    done, rules = provenance_of(snapshot), metadata.rules
    steps: list[tuple[str, str, dict[str, Any]]] = []
    if (derivation := done.derivation) and derivation.sql is not None:
        given = derivation.parameters.items()
        values = ", ".join(f"{name} = {json.dumps(v, ensure_ascii=False)}" for name, v in given)
        text = " ".join(derivation.sql.split())
        steps.append(("query", f"[{values}] {text}" if values else text, _as_stored(derivation)))
    steps += [
        (step.name, counted(step.changed, step.unit), _as_stored(step)) for step in done.transforms
    ]
    if function := done.python_transform:
        summary = f"{function.function}, {function.rows_given:,} to "
        summary += counted(function.rows_returned, "row")
        details = {name: v for name, v in _as_stored(function).items() if name != "source_columns"}
        steps.append(("python_transform", summary, details))
    dropped = {"duplicates": done.duplicates, "stale_rows": done.stale_rows}
    of_files = any(file.format != "frame" for file in done.sources)
    if (of_files and not rules.keep_duplicates) or any(dropped.values()):
        stale = f", {counted(n, 'stale row')}" if (n := done.stale_rows) else ""
        steps.append(("dedup", counted(done.duplicates, "duplicate") + stale, dropped))
    if validation := done.validation:
        counts = {"rules": validation.rules, "warnings": len(validation.failures)}
        summary = f"{counted(counts['rules'], 'rule')}, {counted(counts['warnings'], 'warning')}"
        steps.append(("validate", summary, counts))
    return [
        LineageNode(
            id=f"step:{snapshot.id}:{at}",
            kind="query" if name == "query" else "step",
            label=name,
            summary=summary,
            details=details,
        )
        for at, (name, summary, details) in enumerate(steps)
    ]


def builds_on_parent(snapshot: Snapshot) -> bool:
    """Tell whether a commit's rows come partly from its parent.

    A whole delivery, a restore, an undo or a redo replaces every row, so its parent is no source of
    them.
    """
    if snapshot.summary is None or snapshot.commit_metadata is None:
        return True
    if snapshot.summary.action is not None:
        return snapshot.summary.action not in ("restore", "undo", "redo")
    return bool(snapshot.summary.window or provenance_of(snapshot).incremental)


def _as_stored(part: BaseModel) -> dict[str, Any]:
    """Return the fields that a part of a commit's provenance was stored with, as JSON values."""
    return part.model_dump(mode="json", exclude_unset=True)


# A word for how it relates to the line above, the node, and whether it lies downstream.
_TreeLine = tuple[str, LineageNode, bool]


class _TreeDrawing:
    """Draws a lineage graph as an indented tree, in which each version is expanded once."""

    def __init__(self, lineage: Lineage) -> None:
        self._nodes = {node.id: node for node in lineage.nodes}
        self._root, self._seen = self._nodes[lineage.root], {lineage.root}
        self._into: dict[str, list[LineageEdge]] = defaultdict(list)
        self._out: dict[str, list[LineageEdge]] = defaultdict(list)
        for edge in lineage.edges:
            self._into[edge.target].append(edge)
            self._out[edge.source].append(edge)

    def lines(self) -> Iterator[str]:
        """Yield the root's line, then the lines of what is upstream and downstream of it."""
        yield _node_text(self._root)
        yield from self._draw([*self._upstream(self._root), *self._downstream(self._root)], "")

    def _draw(self, branches: list[_TreeLine], margin: str) -> Iterator[str]:
        """Yield a line for each child at this indentation, followed by that child's own tree."""
        for at, (word, node, downstream) in enumerate(branches):
            last, again = at == len(branches) - 1, node.id in self._seen
            self._seen.add(node.id)
            end = " (see above)" if again else " (and more)" if node.truncated else ""
            yield f"{margin}{'└─' if last else '├─'} {word} {_node_text(node)}{end}"
            if node.kind == "version" and not again:
                inner = self._downstream(node) if downstream else self._upstream(node)
                yield from self._draw(inner, margin + ("   " if last else "│  "))

    def _upstream(self, node: LineageNode) -> list[_TreeLine]:
        """List what leads into a node, with its queries and steps in the order of running."""
        found: list[_TreeLine] = []
        for edge in self._into[node.id]:
            source = self._nodes[edge.source]
            if source.kind in ("query", "step"):
                found += [*self._upstream(source), ("then", source, False)]
            else:
                word = "from" if edge.relation in ("read", "made") else edge.relation
                found.append((word, source, False))
        return found

    def _downstream(self, node: LineageNode) -> list[_TreeLine]:
        """List what a node feeds, skipping the queries and steps between."""
        found: list[_TreeLine] = []
        for edge in self._out[node.id]:
            target = self._nodes[edge.target]
            if target.kind in ("query", "step"):
                found += self._downstream(target)
            elif edge.relation == "made":
                found.append(("feeds", target, True))
        return found


def _node_text(node: LineageNode) -> str:
    """Put a node's label and summary on one line."""
    line = f"{node.label}: {node.summary}" if node.summary else node.label
    return " ".join(line.splitlines())


class _GraphBuilder:
    """Collects the nodes and edges of a lineage graph while walking from version to version."""

    def __init__(self, backend: Backend) -> None:
        self._settings, self._find = backend.settings, cache(backend.catalog.find)
        self._external = cache(backend.registry.external_name_of)
        self.nodes: dict[str, LineageNode] = {}
        # A set that keeps its order.
        self.edges: dict[LineageEdge, None] = {}

    def follow(
        self,
        start: list[Snapshot],
        depth: int,
        step: Callable[[Snapshot], list[Snapshot]],
        goes_on: Callable[[Snapshot], bool],
    ) -> None:
        """Walk from `start` for `depth` levels, with `step` giving each version's neighbours.

        A version of the last level is marked as truncated if `goes_on` is true of it.
        """
        level, seen = start, {snapshot.id for snapshot in start}
        for _ in range(depth):
            found = {other.id: other for snapshot in level for other in step(snapshot)}
            level = [snapshot for number, snapshot in found.items() if number not in seen]
            seen.update(found)
        for snapshot in filter(goes_on, level):
            node = self.nodes[self.add_version(snapshot)]
            self.nodes[node.id] = node.model_copy(update={"truncated": True})

    def has_upstream(self, snapshot: Snapshot) -> bool:
        """Tell whether anything is known of what a commit was made from."""
        return snapshot.summary is not None or snapshot.parent is not None

    def has_downstream(self, snapshot: Snapshot) -> bool:
        """Tell whether any commit's query read this one."""
        return bool(derived_from(self._settings, snapshot))

    def add_external(self, external: ExternalDataset) -> tuple[str, list[Snapshot]]:
        """Add an external dataset, its source, and the versions that were ingested from that.

        Returns the id of the dataset's node, and those versions.
        """
        node = LineageNode(id=f"external:{external.name}", kind="external", label=external.shown)
        own, uri = self._add(node), public_uri(external.entry.source or "")
        source = LineageNode(id="source", kind="source", label=uri, details={"uri": uri})
        self._link(self._add(source), own, "made")
        return own, self._add_readers(own, ingested_from(self._settings, uri))

    def add_upstream(self, snapshot: Snapshot) -> list[Snapshot]:
        """Add a commit's sources, inputs and steps, and return the commits that it came from."""
        own, table, commit_summary = self.add_version(snapshot), snapshot.table, snapshot.summary
        inputs = [self._add(self._with_external_name(node)) for node in sources_of(snapshot)]
        earlier = []
        if derivation := derivation_of(snapshot):
            renamed = input_names(self._settings, snapshot)
            for given in derivation.inputs:
                number = given.snapshot_id
                name = renamed.get(number, given.dataset)
                if read := self._find_snapshot(name, number):
                    earlier.append(read)
                inputs.append(self.add_version(read) if read else self._add_missing(name, number))
        self._link_through_steps(inputs, snapshot)
        if snapshot.parent and builds_on_parent(snapshot):
            earlier.append(snapshot.parent)
            self._link(self.add_version(snapshot.parent), own, "parent")
        if (
            commit_summary
            and commit_summary.other is not None
            and (relation := _RELATION_OF_ACTION.get(commit_summary.action or ""))
        ):
            if other := self._find_snapshot(table.name, commit_summary.other):
                earlier.append(other)
            name = (
                self.add_version(other)
                if other
                else self._add_missing(table.name, commit_summary.other)
            )
            self._link(name, own, relation)
        return earlier

    def add_downstream(self, snapshot: Snapshot) -> list[Snapshot]:
        """Add and return the commits whose queries read this one."""
        return self._add_readers(self.add_version(snapshot), derived_from(self._settings, snapshot))

    def add_version(self, snapshot: Snapshot) -> str:
        """Add a commit's node if it is new, and return the node's id."""
        if (name := f"version:{snapshot.table.name}:{snapshot.id}") in self.nodes:
            return name
        entry = log_entry(snapshot)
        rows = None if entry.rows is None else counted(entry.rows, "row")
        how = entry.action if entry.made_by_odvs else f"{snapshot.operation} by another engine"
        facts = (rows, f"schema {entry.schema_version}", how)
        node = LineageNode(
            id=name,
            kind="version",
            label=f"{snapshot.table.name}@{short_name(snapshot)}",
            summary=", ".join(filter(None, facts)),
            details=entry.to_dict() | {"table": snapshot.table.name},
        )
        return self._add(node)

    def _add_readers(self, node: str, readers: list[tuple[str, int]]) -> list[Snapshot]:
        """Link a node to the commits that read it, and return those of them that still exist."""
        found = (self._find_snapshot(*pair) for pair in readers)
        derived = sorted(filter(None, found), key=lambda s: (s.table.name, s.time))
        for other in derived:
            self._link_through_steps([node], other)
        return derived

    def _with_external_name(self, source: LineageNode) -> LineageNode:
        """Add to a source's node the name of the external dataset that it is, or lies in."""
        found = (self._external(origin) for origin in source_identities([source.details["uri"]]))
        if (name := next(filter(None, found), None)) is None:
            return source
        summary = f"{source.summary}, registered as {name}"
        details = source.details | {"dataset": name}
        return source.model_copy(update={"summary": summary, "details": details})

    def _link_through_steps(self, inputs: list[str], snapshot: Snapshot) -> None:
        """Add a commit's steps, and link its input nodes through them to its own node."""
        chain = [*map(self._add, steps_of(snapshot)), self.add_version(snapshot)]
        for name in inputs:
            self._link(name, chain[0], "read" if len(chain) > 1 else "made")
        for source, target in pairwise(chain):
            self._link(source, target, "made" if target == chain[-1] else "step")

    def _find_snapshot(self, dataset: str, number: int) -> Snapshot | None:
        """Find a dataset's snapshot by its id, or return None if it is gone or has expired."""
        table = self._find(dataset)
        snapshot = table.snapshots.get(number) if table else None
        return None if snapshot is None or snapshot.expired else snapshot

    def _add_missing(self, dataset: str, number: int) -> str:
        """Add a node for a commit that has expired or is not in this store, and return its id."""
        node = LineageNode(
            id=f"version:{dataset}:{number}",
            kind="missing",
            label=f"{dataset}@{number}",
            summary="expired, or not in this store",
            details={"table": dataset, "snapshot_id": str(number)},
        )
        return self._add(node)

    def _add(self, node: LineageNode) -> str:
        """Add a node unless one has its id, and return the id."""
        return self.nodes.setdefault(node.id, node).id

    def _link(self, source: str, target: str, relation: Any) -> None:
        """Add an edge between the nodes that have these ids."""
        self.edges[LineageEdge(source=source, target=target, relation=relation)] = None
