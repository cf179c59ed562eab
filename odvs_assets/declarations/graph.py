"""Declarations with their inputs resolved: what the assets, sensors and schedules are made of."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError
from typing import Any, Literal

import dagster as dg

from odvs.orchestration import DependencyGraph, Publisher, UserCode, Window, table_name
from odvs_assets.declarations.errors import DeclarationError, FieldError
from odvs_assets.declarations.model import Declaration
from odvs_assets.declarations.parts import InputRows
from odvs_assets.declarations.patterns import SourcePattern
from odvs_assets.partitions import WindowCalendar
from odvs_resources.asset_metadata import DATASET_NAME, dataset_of
from odvs_resources.metadata import source_key


@dataclass(frozen=True, eq=False)
class InputEdge:
    """One input of a derived dataset, and which of its rows a partition reads.

    For a window, `column` has the times, and `lookback` is how many earlier windows are read too.
    """

    node: "DatasetNode"
    rows: Literal["window", "version", "latest"]
    column: str = ""
    lookback: int = 0


@dataclass(frozen=True, eq=False)
class DatasetNode:
    """A dataset in the asset graph: its declaration, its inputs and its partitions."""

    declaration: Declaration
    inputs: tuple[InputEdge, ...] = ()
    # Whether a pipeline publishes it. It then has no partitions, and the pipeline is its asset.
    published: bool = False
    # The key of the team's own asset that writes it, if any. No other asset then stands for it.
    own_asset: dg.AssetKey | None = None
    user_code: UserCode = field(default_factory=UserCode)

    @classmethod
    def external(cls, name: str) -> "DatasetNode":
        """Make the node of a dataset that nobody declares, and that is written outside Dagster."""
        return cls(Declaration(name=name, external=True))

    @property
    def table(self) -> str:
        """The dataset's stored name."""
        return self.declaration.table

    @property
    def key(self) -> dg.AssetKey:
        """The key of the dataset's asset."""
        return self.own_asset or dg.AssetKey([self.table])

    @property
    def naming_hint(self) -> str:
        """A sentence for a dataset that has no commit, if its own asset may write another name."""
        usual = table_name(dataset_of(self.key))
        if self.own_asset is None or usual == self.table:
            return ""
        return f" Without a {DATASET_NAME}, {self.key.to_user_string()} is stored as {usual}."

    @property
    def source_key(self) -> dg.AssetKey:
        """The key of the asset that stands for the dataset's source."""
        return source_key(self.table)

    @property
    def identifier(self) -> str:
        """The dataset's name in ASCII, for the names of ops, jobs and sensors."""
        return as_identifier(self.table)

    @property
    def job_name(self) -> str:
        """The name of the job that materializes the dataset."""
        return f"materialize_{self.identifier}"

    @cached_property
    def calendar(self) -> WindowCalendar | None:
        """The dataset's time windows, or None if it is not partitioned by time."""
        windows = self.declaration.partitions
        return WindowCalendar(windows) if windows and not self.published else None

    @cached_property
    def pattern(self) -> SourcePattern | None:
        """The declared `source` as a pattern of files, or None if there is none."""
        source = self.declaration.source
        return SourcePattern.of(source, self.declaration.folder) if source else None

    @property
    def follows(self) -> "DatasetNode | None":
        """The input that is read by version, and whose deliveries this dataset shares, if any."""
        return next((edge.node for edge in self.inputs if edge.rows == "version"), None)

    @property
    def root(self) -> "DatasetNode":
        """The dataset whose source names this one's deliveries: itself, unless it follows one."""
        return self.follows.root if self.follows else self

    @cached_property
    def deliveries_def(self) -> dg.DynamicPartitionsDefinition | None:
        """Dagster's partitions, one for each delivery, or None if the dataset has no deliveries."""
        if self.calendar or self.published or self.own_asset or (self.inputs and not self.follows):
            return None
        return dg.DynamicPartitionsDefinition(name=f"odvs_{self.root.identifier}")

    @property
    def partitions_def(self) -> dg.PartitionsDefinition[str] | None:
        """Dagster's partitions, by window or by delivery, or None if the dataset has none."""
        return self.calendar.partitions_def if self.calendar else self.deliveries_def

    def has(self, partition: str) -> bool:
        """Tell whether a partition is one of the dataset's windows. Without windows, any is."""
        return self.calendar.has(partition) if self.calendar else True

    def window(self, partition: str | None) -> Window | None:
        """Return a partition's time window, or None if the dataset has no windows."""
        return self.calendar.window(partition) if self.calendar and partition else None

    def options(self, partition: str | None) -> dict[str, Any]:
        """Collect the keywords of `Dataset.ingest` that are declared for the partition."""
        listed = {delivery.version: delivery for delivery in self.declaration.deliveries or ()}
        return self.declaration.options(listed.get(partition or ""))


def as_identifier(table: str) -> str:
    """Escape a dataset's name into the ASCII that Dagster requires of ops and jobs.

    Each escape starts with two underscores, which a stored name never has.
    """
    return re.sub(r"[^a-z0-9_]", lambda match: f"__{ord(match[0]):x}_", table)


def resolve_graph(
    declarations: Iterable[Declaration], published: Container[str] = ()
) -> dict[str, DatasetNode]:
    """Link declarations to their inputs, and return the nodes by stored name, inputs first.

    An input that nobody declares is an external dataset. A declaration that does not fit among the
    others, or whose Python code cannot be imported, gives way to a stand-in with its mistakes.
    """
    declared: dict[str, Declaration] = {}
    for d in sorted(declarations, key=lambda d: d.name_is_guessed):
        if (first := declared.setdefault(d.table, d)) is not d and not d.name_is_guessed:
            twice = f"{d.origin}: name: {first.origin} declares {d.table} too"
            declared[d.table] = _failing(first, [*first.mistakes, *d.mistakes] or [twice])
    nodes, own_assets = dict[str, DatasetNode](), _own_assets(declared)
    for table in _inputs_first(declared):
        d = declared.get(table) or DatasetNode.external(table).declaration
        try:
            edges, code = _edges(d, nodes), d.user_code
            nodes[table] = DatasetNode(d, edges, table in published, own_assets.get(table), code)
        except FieldError as error:
            nodes[table] = DatasetNode(_failing(d, [f"{d.origin}: {error}"]))
        except DeclarationError as error:
            nodes[table] = DatasetNode(_failing(d, error.mistakes))
    return nodes


def dependency_graph(declarations: Iterable[Declaration]) -> DependencyGraph:
    """Make the graph of the datasets that these declarations publish."""
    return DependencyGraph(
        Publisher.of_declaration(f"of {d.table}", d.table, d.inputs)
        for d in declarations
        if not d.external
    )


def _own_assets(declared: dict[str, Declaration]) -> dict[str, dg.AssetKey]:
    """Find the inputs that the team's own assets write, with the key of each.

    A declaration whose claim contradicts another is replaced in `declared` by a stand-in.
    """
    keys: dict[str, str] = {}
    for d in list(declared.values()):
        for table, given in d.inputs.items():
            if given.asset is None:
                continue
            place = f"{d.origin}: inputs.{table}.asset"
            if (other := declared.get(table)) and not other.external:
                declared[d.table] = _failing(d, [f"{place}: {other.origin} makes that dataset"])
            elif (first := keys.setdefault(table, given.asset)) != given.asset:
                declared[d.table] = _failing(d, [f"{place}: another declaration gives {first}"])
    return {table: dg.AssetKey(key.split("/")) for table, key in keys.items()}


def _inputs_first(declared: dict[str, Declaration]) -> list[str]:
    """Sort the datasets. Those that form a circle are replaced in `declared` by stand-ins."""
    while True:
        try:
            return dependency_graph(declared.values()).inputs_first(declared)
        except CycleError as error:
            cycle = error.args[1]
            line = f"{declared[cycle[0]].origin}: inputs: they form a circle: {' > '.join(cycle)}"
            declared |= {table: _failing(declared[table], [line]) for table in cycle}


def _failing(declaration: Declaration, mistakes: list[str]) -> Declaration:
    """Make a stand-in for a declaration, whose runs fail with these mistakes."""
    return Declaration.faulty(declaration.name, declaration.partitions, mistakes)


def _edges(declaration: Declaration, nodes: dict[str, DatasetNode]) -> tuple[InputEdge, ...]:
    """Resolve a declaration's inputs, and check that its partitions suit how they are read."""
    by_delivery = "partitions" in declaration.model_fields_set and not declaration.partitions
    edges = tuple(
        _edge(declaration, by_delivery, nodes[table], given)
        for table, given in declaration.inputs.items()
    )
    if edges and (count := sum(edge.rows == "version" for edge in edges)) != by_delivery:
        if count == 0 or by_delivery:
            raise FieldError(
                "inputs", "exactly one must be read by version, to name the deliveries"
            )
        raise FieldError("partitions", "give delivery, since an input is read by version")
    return edges


def _edge(
    declaration: Declaration, by_delivery: bool, node: DatasetNode, given: InputRows
) -> InputEdge:
    """Decide which rows of one input are read, or raise FieldError if that is unclear."""
    place, own, theirs = f"inputs.{node.table}", declaration.partitions, node.declaration.partitions
    rows = given.rows
    needs_partitions = (own or by_delivery) and rows != "latest" and not given.column
    if node.declaration.mistakes and needs_partitions and not theirs:
        # The input's partitions are not known, which is no mistake of this declaration.
        raise DeclarationError(node.declaration.mistakes)
    if rows is None:
        if own and theirs and (own.type, own.timezone) == (theirs.type, theirs.timezone):
            rows = "window"
        elif by_delivery and node.deliveries_def:
            rows = "version"
        elif own or by_delivery:
            choice = "window or latest" if own else "latest"
            raise FieldError(place, f"it is partitioned differently, so say which rows: {choice}")
        else:
            rows = "latest"
    if rows == "version" and not node.deliveries_def:
        raise FieldError(place, "it has no deliveries, so it cannot be read by version")
    if rows != "window":
        return InputEdge(node, rows)
    if own is None:
        raise FieldError(place, "a window needs partitions by time in this dataset")
    if not (column := given.column or (theirs and theirs.column)):
        raise FieldError(place, "it has no windows of its own, so give {rows: window, column: ...}")
    return InputEdge(node, rows, column, given.lookback)


def pool_of(node: DatasetNode) -> str | None:
    """Name the concurrency pool of a dataset that has deliveries. Any other dataset has none."""
    return f"odvs_{node.identifier}" if node.deliveries_def else None


def open_pool(instance: dg.DagsterInstance, node: DatasetNode) -> None:
    """Create the dataset's concurrency pool, if it needs one and has none yet.

    Call it before runs are queued: the daemon holds none back in the pass that first meets a pool.
    """
    storage, pool = instance.event_log_storage, pool_of(node)
    if pool and storage.supports_global_concurrency_limits:
        known = {limit.name for limit in storage.get_pool_limits()}
        # Initializing a known pool would undo a limit that was set in the UI.
        if pool not in known:
            storage.initialize_concurrency_limit_to_default(pool)
