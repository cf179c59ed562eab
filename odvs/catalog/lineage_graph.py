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
from odvs.registry.derived import derivation_of, derived_from, ingested_from, input_names, origins
from odvs.results import Result
from odvs.sources.locations.uris import public_uri
from odvs.storage.metadata.table import Snapshot
from odvs.versions.external_datasets import External, resolve_any_dataset
from odvs.versions.log import log_entry
from odvs.versions.revisions import short_name

NodeKind = Literal["source", "query", "step", "version", "external", "missing"]
DEEPEST = 200
_OTHER = {"merge": "merged", "revert": "reverted"} | dict.fromkeys(
    ["restore", "undo", "redo"], "restored"
)


class LineageNode(Result):
    """A `missing` version has expired, or its dataset is gone. `truncated` has more beyond it."""

    id: str
    kind: NodeKind
    label: str
    summary: str = ""
    details: dict[str, Any] = Field(default_factory=dict)
    truncated: bool = False


class LineageEdge(Result):
    """Rows flow from `source` to `target`."""

    source: str
    target: str
    relation: Literal["read", "step", "made", "parent", "merged", "restored", "reverted"]


class Lineage(Result):
    """`root` is the id of the node that was asked for."""

    dataset: str
    root: str
    nodes: list[LineageNode]
    edges: list[LineageEdge]

    def to_tree(self) -> str:
        """What each version came from, with its steps in order, and then what was derived."""
        return "\n".join(_Tree(self).lines())


# A word for how it relates to the line above, the node, and whether it lies downstream.
_Branch = tuple[str, LineageNode, bool]


class _Tree:
    def __init__(self, lineage: Lineage) -> None:
        self._nodes = {node.id: node for node in lineage.nodes}
        self._root, self._seen = self._nodes[lineage.root], {lineage.root}
        self._into: dict[str, list[LineageEdge]] = defaultdict(list)
        self._out: dict[str, list[LineageEdge]] = defaultdict(list)
        for edge in lineage.edges:
            self._into[edge.target].append(edge)
            self._out[edge.source].append(edge)

    def lines(self) -> Iterator[str]:
        yield _text(self._root)
        yield from self._draw([*self._before(self._root), *self._after(self._root)], "")

    def _draw(self, branches: list[_Branch], margin: str) -> Iterator[str]:
        for at, (word, node, downstream) in enumerate(branches):
            last, again = at == len(branches) - 1, node.id in self._seen
            self._seen.add(node.id)
            end = " (see above)" if again else " (and more)" if node.truncated else ""
            yield f"{margin}{'└─' if last else '├─'} {word} {_text(node)}{end}"
            if node.kind == "version" and not again:
                inner = self._after(node) if downstream else self._before(node)
                yield from self._draw(inner, margin + ("   " if last else "│  "))

    def _before(self, node: LineageNode) -> list[_Branch]:
        found: list[_Branch] = []
        for edge in self._into[node.id]:
            source = self._nodes[edge.source]
            if source.kind in ("query", "step"):
                found += [*self._before(source), ("then", source, False)]
            else:
                word = "from" if edge.relation in ("read", "made") else edge.relation
                found.append((word, source, False))
        return found

    def _after(self, node: LineageNode) -> list[_Branch]:
        found: list[_Branch] = []
        for edge in self._out[node.id]:
            target = self._nodes[edge.target]
            if target.kind in ("query", "step"):
                found += self._after(target)
            elif edge.relation == "made":
                found.append(("feeds", target, True))
        return found


def _text(node: LineageNode) -> str:
    line = f"{node.label}: {node.summary}" if node.summary else node.label
    return " ".join(line.splitlines())


def sources_of(snapshot: Snapshot) -> list[LineageNode]:
    """List the files or the frame that a commit read. A query's rows count as no source."""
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


def _as_stored(part: BaseModel) -> dict[str, Any]:
    return part.model_dump(mode="json", exclude_unset=True)


def steps_of(snapshot: Snapshot) -> list[LineageNode]:
    """List a commit's steps in their order, also those that found nothing to change."""
    if (record := snapshot.commit_metadata) is None:
        return []
    done, rules = provenance_of(snapshot), record.rules
    steps: list[tuple[str, str, dict[str, Any]]] = []
    if derivation := done.derivation:
        given = derivation.parameters.items()
        values = ", ".join(f"{name} = {json.dumps(v, ensure_ascii=False)}" for name, v in given)
        text = " ".join(derivation.sql.split())
        steps.append(("query", f"[{values}] {text}" if values else text, _as_stored(derivation)))
    steps += [
        (step.name, counted(step.changed, step.unit), _as_stored(step)) for step in done.transforms
    ]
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
    """A whole delivery, or a restore, replaces every row, so its parent is no source of them."""
    if snapshot.summary is None or snapshot.commit_metadata is None:
        return True
    if snapshot.summary.action is not None:
        return snapshot.summary.action not in ("restore", "undo", "redo")
    return bool(snapshot.summary.window or provenance_of(snapshot).incremental)


def lineage(backend: Backend, revision: str, depth: int) -> Lineage:
    """`depth` counts versions, in each direction."""
    if not 1 <= depth <= DEEPEST:
        raise InputError(f"The depth must be from 1 to {DEEPEST}.")
    subject, walk = resolve_any_dataset(backend, revision), _Walk(backend)
    if isinstance(subject, External):
        shown, (root, fed) = subject.shown, walk.external(subject)
        walk.follow(fed, depth - 1, walk.on, walk.has_future)
    else:
        shown, root = subject.table.display_name, walk.version(subject)
        walk.follow([subject], depth, walk.back, walk.has_past)
        walk.follow([subject], depth, walk.on, walk.has_future)
    return Lineage(dataset=shown, root=root, nodes=[*walk.nodes.values()], edges=[*walk.edges])


class _Walk:
    def __init__(self, backend: Backend) -> None:
        self._settings, self._find = backend.settings, cache(backend.catalog.find)
        self._external = cache(backend.registry.external_at)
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
        level, seen = start, {snapshot.id for snapshot in start}
        for _ in range(depth):
            found = {other.id: other for snapshot in level for other in step(snapshot)}
            level = [snapshot for number, snapshot in found.items() if number not in seen]
            seen.update(found)
        for snapshot in filter(goes_on, level):
            node = self.nodes[self.version(snapshot)]
            self.nodes[node.id] = node.model_copy(update={"truncated": True})

    def has_past(self, snapshot: Snapshot) -> bool:
        return snapshot.summary is not None or snapshot.parent is not None

    def has_future(self, snapshot: Snapshot) -> bool:
        return bool(derived_from(self._settings, snapshot))

    def external(self, external: External) -> tuple[str, list[Snapshot]]:
        """Add it, its source and the versions that were ingested from that, which it returns."""
        node = LineageNode(id=f"external:{external.name}", kind="external", label=external.shown)
        own, uri = self._add(node), public_uri(external.entry.source or "")
        source = LineageNode(id="source", kind="source", label=uri, details={"uri": uri})
        self._link(self._add(source), own, "made")
        return own, self._fed(own, ingested_from(self._settings, uri))

    def back(self, snapshot: Snapshot) -> list[Snapshot]:
        """Add how it was made. Returns the versions that it was made from."""
        own, table, note = self.version(snapshot), snapshot.table, snapshot.summary
        inputs = [self._add(self._registered(node)) for node in sources_of(snapshot)]
        earlier = []
        if derivation := derivation_of(snapshot):
            renamed = input_names(self._settings, snapshot)
            for given in derivation.inputs:
                number = given.snapshot_id
                name = renamed.get(number, given.dataset)
                if read := self._snapshot(name, number):
                    earlier.append(read)
                inputs.append(self.version(read) if read else self._missing(name, number))
        self._chain(inputs, snapshot)
        if snapshot.parent and builds_on_parent(snapshot):
            earlier.append(snapshot.parent)
            self._link(self.version(snapshot.parent), own, "parent")
        if note and note.other is not None and (relation := _OTHER.get(note.action or "")):
            if other := self._snapshot(table.name, note.other):
                earlier.append(other)
            name = self.version(other) if other else self._missing(table.name, note.other)
            self._link(name, own, relation)
        return earlier

    def on(self, snapshot: Snapshot) -> list[Snapshot]:
        """Add and return the versions whose queries read it."""
        return self._fed(self.version(snapshot), derived_from(self._settings, snapshot))

    def version(self, snapshot: Snapshot) -> str:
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

    def _fed(self, node: str, readers: list[tuple[str, int]]) -> list[Snapshot]:
        found = (self._snapshot(*pair) for pair in readers)
        derived = sorted(filter(None, found), key=lambda s: (s.table.name, s.time))
        for other in derived:
            self._chain([node], other)
        return derived

    def _registered(self, source: LineageNode) -> LineageNode:
        """With the name of the external dataset that it is, or lies in."""
        found = (self._external(origin) for origin in origins([source.details["uri"]]))
        if (name := next(filter(None, found), None)) is None:
            return source
        summary = f"{source.summary}, registered as {name}"
        details = source.details | {"dataset": name}
        return source.model_copy(update={"summary": summary, "details": details})

    def _chain(self, inputs: list[str], snapshot: Snapshot) -> None:
        chain = [*map(self._add, steps_of(snapshot)), self.version(snapshot)]
        for name in inputs:
            self._link(name, chain[0], "read" if len(chain) > 1 else "made")
        for source, target in pairwise(chain):
            self._link(source, target, "made" if target == chain[-1] else "step")

    def _snapshot(self, dataset: str, number: int) -> Snapshot | None:
        table = self._find(dataset)
        snapshot = table.snapshots.get(number) if table else None
        return None if snapshot is None or snapshot.expired else snapshot

    def _missing(self, dataset: str, number: int) -> str:
        node = LineageNode(
            id=f"version:{dataset}:{number}",
            kind="missing",
            label=f"{dataset}@{number}",
            summary="expired, or not in this store",
            details={"table": dataset, "snapshot_id": str(number)},
        )
        return self._add(node)

    def _add(self, node: LineageNode) -> str:
        return self.nodes.setdefault(node.id, node).id

    def _link(self, source: str, target: str, relation: Any) -> None:
        self.edges[LineageEdge(source=source, target=target, relation=relation)] = None
