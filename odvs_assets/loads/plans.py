"""What a run of one partition is to do, by what the declaration and the sources say now."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import odvs
from odvs.orchestration import (
    Input,
    Listed,
    Query,
    Series,
    Timeline,
    namesake_error,
    public_uri,
    quoted,
    refers_to,
    stem,
    suggestion,
    table_name,
    timeline,
)
from odvs_assets.declarations.errors import DeclarationError
from odvs_assets.declarations.graph import DatasetNode, InputEdge
from odvs_assets.declarations.model import mistakes_of
from odvs_assets.loads import guards, source_files
from odvs_assets.loads.ledger import PartitionFiles
from odvs_assets.loads.receipts import WHOLE, Receipts
from odvs_assets.staging import LoadRequest, Staged

_GIVE_SOURCE = "give the ingest op a source in the run's config"


@dataclass(frozen=True)
class RunLaunch:
    """How and when a run was started."""

    # A sensor's run leaves out the files that are known to be bad. Any other reads them all.
    by_sensor: bool
    # For a re-execution, this is when the first run started. Its user has seen nothing that came
    # later.
    time: datetime
    # The first run and its re-executions.
    runs: Collection[str]


def node_of(nodes: Mapping[str, DatasetNode], dataset: str) -> DatasetNode:
    """Find the node of a dataset that is to run. Raises the mistakes of its declaration."""
    node = nodes.get(table_name(dataset)) or DatasetNode.external(dataset)
    suspects = [node.declaration]
    if node.declaration.is_implied:
        suspects = [n.declaration for n in nodes.values() if n.declaration.name_is_guessed]
    if mistakes := mistakes_of(suspects):
        raise DeclarationError(mistakes)
    if not (node.declaration.is_implied or refers_to(dataset, node.table, node.declaration.name)):
        raise namesake_error(dataset, node.table, node.declaration.name)
    return node


def plan(
    store: odvs.Store, nodes: Mapping[str, DatasetNode], request: LoadRequest, launch: RunLaunch
) -> Staged:
    """Plan a partition's run: what to read, with which options, and what must stop its commit."""
    node = node_of(nodes, request.dataset)
    declaration, partition = node.declaration, request.partition
    options = (
        node.options(partition) | _partition_options(store, node, request) | dict(request.options)
    )
    if node.partitions_def is None:
        partition = None
    name = request.dataset if declaration.is_implied else declaration.name
    stored = node.table if name == node.table else store.dataset(name).table
    if stored.lower() != node.table:
        raise odvs.InputError(
            f"{stored} cannot be an asset, whose name is in small letters with single underscores "
            "and no namespace.",
            "Set ODVS_ICEBERG_DB to its namespace, or commit to it with odvs ingest.",
        )
    staged = Staged(name, request.source or "", options, request, partition=partition)
    if declaration.external:
        staged = _plan_external(store, node, staged, nodes.keys() - {node.table})
        return replace(
            staged, guards=(*_guard_since_launch(timeline(store, name), node, staged, launch),)
        )
    if declaration.sql and request.source is not None:
        raise odvs.InputError(f"{node.table} is made by a query.", "Run it without a source.")
    source, found = "", list[Listed]()
    if partition and not declaration.sql and request.source is None:
        source, found = _listing(store, node, partition, launch)
    receipts = Receipts(store, node)
    history, kept = receipts.history, receipts.of(partition or WHOLE)
    head = history.head if history else None
    staged = replace(staged, head=head, base=base_of(history, node, staged), kept=kept)
    unseen = (*_guard_since_launch(history, node, staged, launch),)
    if request.force and not unseen:
        # The files of a change feed are not the window's whole state.
        whole = {"incremental": False} if node.calendar and not options.get("delete_when") else {}
        staged = replace(staged, options=options | whole | {"allow_shrink": True})
    if declaration.sql:
        staged = replace(staged, source=_query(store, node, partition, declaration.sql))
    elif found:
        staged = _plan_from_files(
            store, node, receipts, replace(staged, source=source), found, launch
        )
    elif request.source is None:
        staged = _plan_without_files(node, replace(staged, source=source))
    if request.force or request.source is not None:
        # The user has asked for the rows that they could see to be replaced.
        return replace(staged, guards=unseen)
    return replace(staged, guards=(*_guards(store, node, receipts, staged, found),))


def base_of(history: Timeline | None, node: DatasetNode, staged: Staged) -> int | None:
    """Find the snapshot that has the partition's rows: its newest version, or else the head."""
    if history and node.deliveries_def and staged.partition:
        return snapshot_of(history, staged.partition, staged.options.get("series") or Series())
    return history.head if history else None


def series_of(store: odvs.Store, node: DatasetNode) -> Series:
    """Collect the names of a dataset's deliveries, as they are declared or found in its source."""
    if listed := node.root.declaration.deliveries:
        return Series(tuple(delivery.version for delivery in listed), listed=True)
    names = [name for name in source_files.by_partition(store, node.root) if name is not None]
    if node.follows and (reporting_lineage := timeline(store, node.follows.table)):
        names += reporting_lineage.deliveries(set(names))
    return Series(tuple(dict.fromkeys(names)))


def snapshot_of(history: Timeline, delivery: str, series: Series) -> int | None:
    """Find the snapshot of a delivery's newest version, or None if it has none.

    A commit without a version has its snapshot id for a partition.
    """
    if version := history.version_of(delivery, series):
        return history.versions[version]
    return int(delivery) if delivery.isdecimal() and int(delivery) in history else None


def input_of(node: DatasetNode, edge: InputEdge, partition: str | None, snapshot: int) -> Input:
    """Describe the rows of an input's snapshot that one partition of a derived dataset reads."""
    window = None
    if edge.rows == "window" and node.calendar and partition:
        window = node.calendar.window(partition, edge.column, edge.lookback)
    return Input(f"{edge.node.table}@{snapshot}", window)


def _partition_options(
    store: odvs.Store, node: DatasetNode, request: LoadRequest
) -> dict[str, Any]:
    """Make the options that confine a commit to the requested partition."""
    if (partition := request.partition) is None:
        if node.partitions_def is not None:
            raise odvs.InputError(f"{node.table} is partitioned.", "Name the partition to run.")
        return {}
    if node.calendar:
        if not node.calendar.has(partition):
            raise odvs.InputError(
                f"{node.table} has no partition {quoted(partition)}.",
                f"Its partitions are {node.calendar.windows.type}, and named as its first is: "
                f"{node.calendar.first_key}.",
            )
        return {"window": node.calendar.window(partition)}
    if node.declaration.external or node.deliveries_def is None:
        return {"version": partition}
    series = series_of(store, node)
    if request.source is not None:
        history = timeline(store, node.table)
        is_taken = request.exact_version and history and partition in history.versions
        # A name such as `hotfix` would sort before every `v1`, and never reach main.
        if is_taken or stem(partition) not in map(stem, series.names):
            return {"version": partition}
    return {"version": partition, "series": series}


def _query(store: odvs.Store, node: DatasetNode, partition: str | None, sql: str) -> Query:
    """Prepare a derived dataset's query for one partition.

    Its inputs are fixed to snapshots here, so that every op of the run reads the same.
    """
    inputs = {}
    for edge in node.inputs:
        table, history = edge.node.table, timeline(store, edge.node.table)
        snapshot = history.head if history else None
        if history and partition and edge.rows == "version":
            snapshot = snapshot_of(history, partition, series_of(store, edge.node))
        if snapshot is None:
            lack = f'version "{partition}"' if history else "commit yet"
            raise odvs.NotFoundError(
                f"The input {table} has no {lack}.", f"Materialize it first.{edge.node.naming_hint}"
            )
        inputs[table] = input_of(node, edge, partition, snapshot)
    if not (node.calendar and partition):
        return Query(sql, inputs)
    window = node.calendar.window(partition)
    ends = {"window_start": window.start, "window_end": window.end}
    return Query(sql, inputs, {name: end.replace(tzinfo=None) for name, end in ends.items()})


def _listing(
    store: odvs.Store, node: DatasetNode, partition: str, launch: RunLaunch
) -> tuple[str, list[Listed]]:
    """List the partition's files. A run that reads them all waits until they are complete."""
    if source_files.pattern_of(node, partition) is None:
        return "", []
    while True:
        source, found = source_files.of_partition(store, node, partition)
        waits = not (launch.by_sensor and node.calendar)
        if not (waits and source_files.wait_until_finished(found, node.declaration.settle_seconds)):
            return source, found


def _plan_from_files(
    store: odvs.Store,
    node: DatasetNode,
    receipts: Receipts,
    staged: Staged,
    found: list[Listed],
    launch: RunLaunch,
) -> Staged:
    """Complete a plan with the files to read, or with the snapshot to report if none is due."""
    source, partition, request = str(staged.source), staged.partition or WHOLE, staged.request
    kept = staged.kept
    if pattern := source_files.pattern_of(node, partition):
        kept = guards.track_moved_files(store, kept, pattern, source, found)
    partition_files, read = PartitionFiles(node, receipts, partition, found, kept), found
    if request.files is not None:
        needed = partition_files.needed if node.calendar else ()
        read = [file for file in found if file.uri in request.files or file.uri in needed]
    elif node.calendar and launch.by_sensor:
        unfinished = source_files.unfinished(
            partition_files.having("new"), node.declaration.settle_seconds
        )
        read = partition_files.due(unfinished, receipts.is_disturbed(partition))
    elif node.calendar and staged.options.get("incremental"):
        # A file that is read again may undo what a later one did.
        read = partition_files.having("new", "refused", "suspect")
        read = read or (found if receipts.is_disturbed(partition) else [])
    if not read:
        if request.files is not None or receipts.history is None or staged.base is None:
            raise _no_file_error(node, partition)
        made = receipts.history.last_change(staged.base, node.window(partition))
        return replace(staged, kept=kept, existing=made or staged.base)
    options = staged.options | {"only_files": [file.uri for file in read]}
    return replace(
        staged,
        options=options,
        kept=kept,
        suspect_files=partition_files.suspect_files(source, read),
    )


def _plan_without_files(node: DatasetNode, staged: Staged) -> Staged:
    """Plan a partition whose source cannot be listed, or has no file."""
    partition = staged.partition or WHOLE
    pattern = source_files.pattern_of(node, partition)
    remote = pattern is not None and not pattern.listable
    is_named = pattern is not None and (pattern.has_placeholders or pattern is not node.pattern)
    if staged.base and node.calendar is None and not (remote and is_named):
        # The source may hold anything by now, so it says nothing about a version that exists.
        return replace(staged, existing=staged.base)
    if not remote:
        raise _no_file_error(node, partition)
    return staged


def _guards(
    store: odvs.Store, node: DatasetNode, receipts: Receipts, staged: Staged, found: list[Listed]
) -> Iterator[guards.LossGuard]:
    """Find what must keep a run of the declared source from dropping, undoing or doubling rows."""
    partition, kept, read = staged.partition or WHOLE, staged.kept, staged.stamps
    if staged.existing is not None:
        return
    fresh = [file for file in found if file.uri in read and file.uri not in kept.files]
    yield from guards.guard_moved_files(store, receipts, str(staged.source), fresh)
    if staged.options.get("incremental") and not node.declaration.sql:
        yield from guards.guard_reread_increments(node, receipts, partition, kept, read)
        return
    # A source that cannot be listed is its own files. A delivery's changes only on purpose.
    is_same = kept.source == staged.lasting_source
    is_replaced = not is_same and node.deliveries_def and not kept.overridden
    if not (is_replaced or (is_same and not read)) and (unread := kept.files.keys() - read.keys()):
        yield guards.guard_unread_files(guards.subject_of(node, partition), unread, kept.overridden)
    yield from guards.guard_edits(node, receipts, partition)


def _guard_since_launch(
    history: Timeline | None, node: DatasetNode, staged: Staged, launch: RunLaunch
) -> Iterator[guards.LossGuard]:
    """Guard what came after the first run, where a re-execution would replace rows unchecked."""
    request = staged.request
    replaced = staged.base if "series" in staged.options else history and history.head
    is_unchecked = request.force or request.source is not None or node.declaration.external
    if history and replaced and is_unchecked and history.recorded_at(replaced) > launch.time:
        changed = history.last_change(replaced, node.window(staged.partition))
        entry = history.entry(changed or replaced)
        is_later = changed and history.recorded_at(changed) > launch.time
        if is_later and entry.run_id not in launch.runs:
            yield guards.LossGuard(
                f"The run would drop rows that commit {changed} gave {node.table} after the run "
                "was first started.",
                "A re-execution does not cover them, but a new run does.",
            )


def _plan_external(
    store: odvs.Store, node: DatasetNode, staged: Staged, others: set[str]
) -> Staged:
    """Plan for a dataset whose source only the request or its own last commit can tell."""
    history, request = timeline(store, staged.dataset), staged.request
    if history is None or history.head is None:
        if request.source is not None:
            return staged
        raise odvs.NotFoundError(
            f"There is no dataset {quoted(request.dataset)} with a commit or a declared source.",
            f"{suggestion(node.table, others)}To create it, {_GIVE_SOURCE}.",
        )
    if request.source is None and (existing := base_of(history, node, staged)):
        return replace(staged, existing=existing)
    replaces_all = not (node.calendar or staged.options.get("incremental"))
    if replaces_all and not (request.force and request.source) and _has_windows(history):
        raise odvs.InputError(
            f"{node.table} is loaded one window at a time, but nothing declares its windows here. "
            "The run would replace them all.",
            f"Put its declaration in {store.settings.datasets}. To replace them all, "
            f"{_GIVE_SOURCE}, and `force: true`.",
        )
    if request.source is not None:
        return staged
    report, summary = history.provenance(history.head), history.note(history.head)
    if not report.get("source") or (summary and summary.delivery):
        raise odvs.InputError(
            f"{node.table} has no version {quoted(request.partition)} and no source to reread.",
            f"Declare its source, or {_GIVE_SOURCE}.",
        )
    options = {"incremental": report["incremental"]} | staged.options
    return replace(staged, dataset=history.name, source=report["source"], options=options)


def _has_windows(history: Timeline) -> bool:
    """Tell whether a window has been committed since the whole dataset was last replaced."""
    for snapshot in history.ancestry(history.head):
        if (summary := history.note(snapshot)) and summary.window:
            return True
        if summary and summary.action is None and not history.provenance(snapshot)["incremental"]:
            break
    return False


def _no_file_error(node: DatasetNode, partition: str) -> odvs.InputError:
    """Make the error for a partition that has no file, or whose source folder is missing."""
    pattern = source_files.pattern_of(node, partition)
    if missing := source_files.missing_folder(pattern):
        return odvs.InputError(missing, f"Correct the source in {node.declaration.origin}.")
    return odvs.InputError(
        f"There is no file for partition {quoted(partition)} of {node.table}"
        + (f": nothing matches {public_uri(str(pattern))}." if pattern else "."),
        f"Deliver one, or {_GIVE_SOURCE}. To empty the partition, deliver a header alone and run "
        "it with `force: true`.",
    )
