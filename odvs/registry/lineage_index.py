"""The lineage index: the snapshots and sources that each commit read, and what made the commit."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from odvs.errors import InputError
from odvs.lineage.naming import Identity, identify
from odvs.provenance import Derivation, provenance_of
from odvs.registry.database import exists, reading, transaction
from odvs.registry.records import source_key
from odvs.registry.tables import derivations, usage
from odvs.registry.usage import COMMIT_USAGE_KINDS, forget_kind, forget_usage, record_usage
from odvs.settings import Settings
from odvs.storage.metadata.commit_metadata import COMPACT, STATEMENT
from odvs.storage.metadata.table import MAIN, Snapshot, Table

_SOURCE_SNAPSHOT_ID = 0
_MAX_FILES = 100


@dataclass(frozen=True)
class _TableLineage:
    """The commits of one table that belong in the lineage index.

    They are read before the registry's lock is taken, so that no commit waits meanwhile.
    """

    snapshots: list[Snapshot]
    newest_runs: list[tuple[Snapshot, str]]

    @classmethod
    def of(cls, table: Table, wanted: Container[int]) -> "_TableLineage":
        """Collect the `wanted` commits that read something, and each branch's newest run."""
        fresh = (s for s in table.snapshots.values() if s.id in wanted and not s.expired)
        runs = [(s, branch) for branch in table.branches if (s := _newest_run(table, branch))]
        return cls([s for s in fresh if derivation_of(s) or any(_source_uris(s))], runs)

    def index(
        self, connection: sa.Connection, namespace: str, current_names: Mapping[int, str]
    ) -> None:
        """Write these commits to the index. `current_names` has datasets' names by snapshot id."""
        for snapshot in self.snapshots:
            _index_reads(
                connection,
                namespace,
                snapshot,
                derivation_of(snapshot),
                _source_uris(snapshot),
                current_names,
            )
        for snapshot, branch in self.newest_runs:
            _index_writer(connection, namespace, snapshot, branch, current_names)


def index_commit(settings: Settings, snapshot: Snapshot, branch: str) -> None:
    """Index what a commit by a query or a Dagster run read, and note its branch's writer."""
    derivation = derivation_of(snapshot)
    is_edit = _is_edit(snapshot)
    if is_edit and not _input_snapshots(derivation):
        return
    with transaction(settings) as connection:
        _index_reads(connection, settings.scope, snapshot, derivation, _source_uris(snapshot), {})
        if not is_edit:
            _index_writer(connection, settings.scope, snapshot, branch, {})


def index_sources(settings: Settings, snapshot: Snapshot, uris: Sequence[str | None]) -> None:
    """Index the sources that any other commit read, given their URIs.

    The commit's metadata is not read.
    """
    if any(uris):
        with transaction(settings) as connection:
            _index_reads(connection, settings.scope, snapshot, None, uris, {})


def index_fetched(settings: Settings, table: Table, fetched: Container[int]) -> None:
    """Index the lineage of the commits, given by id, that were fetched from a remote."""
    made = _TableLineage.of(table, fetched)
    with transaction(settings) as connection:
        made.index(connection, settings.scope, {})


def rebuild_index(settings: Settings, tables: Iterable[Table]) -> int:
    """Rebuild the lineage index from these tables, and return the number of derived snapshots.

    The uses by saved pipelines and declarations stay as they are.
    """
    namespace, every = settings.scope, list(tables)
    made = [_TableLineage.of(table, table.snapshots) for table in every]
    # A commit names its inputs as they were called then, so they are found by snapshot id. An id
    # that a clone shares with its original is not used.
    owners = Counter(number for table in every for number in table.snapshots)
    current_names = {n: table.name for table in every for n in table.snapshots if owners[n] == 1}
    with transaction(settings) as connection:
        connection.execute(derivations.delete().filter_by(namespace=namespace))
        for kind in COMMIT_USAGE_KINDS:
            forget_kind(connection, namespace, kind)
        for one in made:
            one.index(connection, namespace, current_names)
    return sum(bool(derivation_of(snapshot)) for one in made for snapshot in one.snapshots)


def derived_from(settings: Settings, snapshot: Snapshot) -> list[tuple[str, int]]:
    """List the dataset and id of each snapshot whose query read this one."""
    return _readers(settings, snapshot.table.name, snapshot.id)


def ingested_from(settings: Settings, source: str) -> list[tuple[str, int]]:
    """List the dataset and id of each snapshot that read this source.

    For a folder, a file directly in it counts too.
    """
    return _readers(settings, origin_name(identify(source)), _SOURCE_SNAPSHOT_ID)


def input_names(settings: Settings, snapshot: Snapshot) -> dict[int, str]:
    """Map the id of each snapshot that a commit's query read to its dataset's present name."""
    query = sa.select(derivations.c.dataset, derivations.c.snapshot_id).filter_by(
        namespace=settings.scope, derived_id=snapshot.id
    )
    return {number: name for name, number in _read_pairs(settings, query)}


def derivation_of(snapshot: Snapshot) -> Derivation | None:
    """Read the query that made a commit, if one did."""
    return provenance_of(snapshot).derivation


def origin_name(identity: Identity) -> str:
    """Return the name under which a source is indexed.

    It stands where a dataset's name would, and no dataset's has a colon.
    """
    return f"source:{source_key(identity)}"


def source_identities(uris: Iterable[str | None]) -> list[Identity]:
    """List the identities under which a commit's sources are indexed.

    They are the first hundred files, and then the folder of every file. A frame has no URI, and is
    skipped.
    """
    files = []
    for uri in filter(None, uris):
        with suppress(InputError):
            files.append(identify(uri))
    folders = (
        Identity(namespace, folder)
        for namespace, name in files
        if (folder := name.rpartition("/")[0])
    )
    return list(dict.fromkeys([*files[:_MAX_FILES], *folders]))


def _readers(settings: Settings, name: str, number: int) -> list[tuple[str, int]]:
    """List the dataset and id of each snapshot that read the given snapshot or source."""
    read, made = derivations.alias(), derivations.alias()
    query = sa.select(made.c.dataset, made.c.snapshot_id).where(
        read.c.namespace == settings.scope,
        read.c.dataset == name,
        read.c.snapshot_id == number,
        read.c.derived_id != number,
        made.c.namespace == settings.scope,
        made.c.derived_id == read.c.derived_id,
        made.c.snapshot_id == made.c.derived_id,
    )
    return _read_pairs(settings, query)


def _source_uris(snapshot: Snapshot) -> list[str]:
    return [file.uri for file in provenance_of(snapshot).sources]


def _input_snapshots(derivation: Derivation | None) -> list[tuple[str, int]]:
    """List the dataset and snapshot id of each input that a query read."""
    return [(read.dataset, read.snapshot_id) for read in derivation.inputs] if derivation else []


def _read_pairs(settings: Settings, query: sa.Select[Any, Any]) -> list[tuple[str, int]]:
    """Run a query for datasets and snapshot ids, and sort them. A missing registry has none."""
    if not exists(settings):
        return []
    with reading(settings) as connection:
        return sorted((name, number) for name, number in connection.execute(query))


def _newest_run(table: Table, branch: str) -> Snapshot | None:
    """Find a branch's newest commit that holds a query's result or that a Dagster run made.

    For a branch other than main, the commits that it shares with main do not count.
    """
    main = table.ref(MAIN)
    shared = {s.id for s in main.ancestry()} if main and branch != MAIN else set()
    own = (s for s in table.snapshots[table.branches[branch]].ancestry() if s.id not in shared)
    runs = (s for s in own if s.summary and (s.summary.run_id or derivation_of(s)))
    return next((s for s in runs if not _is_edit(s)), None)


def _is_edit(snapshot: Snapshot) -> bool:
    """Tell whether a statement made a commit's rows, which leaves the branch its usual writer."""
    actions = (s.summary and s.summary.action for s in snapshot.ancestry())
    return next((action for action in actions if action != COMPACT), None) == STATEMENT


def _index_reads(
    connection: sa.Connection,
    namespace: str,
    snapshot: Snapshot,
    derivation: Derivation | None,
    uris: Sequence[str | None],
    current_names: Mapping[int, str],
) -> None:
    """Store which snapshots and sources a commit read, in place of what the index had for it."""
    ends = {
        (current_names.get(number, name), number) for name, number in _input_snapshots(derivation)
    }
    ends |= {(origin_name(origin), _SOURCE_SNAPSHOT_ID) for origin in source_identities(uris)}
    if not ends:
        return
    ends.add((snapshot.table.name, snapshot.id))
    own = {"namespace": namespace, "derived_id": snapshot.id}
    connection.execute(derivations.delete().filter_by(**own))
    rows = [{"dataset": name, "snapshot_id": number, **own} for name, number in ends]
    connection.execute(derivations.insert(), rows)


def _index_writer(
    connection: sa.Connection,
    namespace: str,
    snapshot: Snapshot,
    branch: str,
    current_names: Mapping[int, str],
) -> None:
    """Record the query or Dagster run behind a commit as the writer of its branch, with its reads.

    It is named for what it writes, and replaces whichever wrote that before.
    """
    name, revision = snapshot.table.name, "" if branch == MAIN else branch
    writers = usage.select().filter_by(
        namespace=namespace, dataset=name, role="write", revision=revision
    )
    for row in connection.execute(writers.where(usage.c.kind.in_(COMMIT_USAGE_KINDS))).all():
        forget_usage(connection, namespace, row.pipeline, row.kind)
    derivation = derivation_of(snapshot)
    inputs = _input_snapshots(derivation)
    reads = (derivation and derivation.reads) or {name: None for name, _ in inputs}
    today = {name: current_names.get(number, name) for name, number in inputs}
    parts = ((read.partition("@"), columns) for read, columns in reads.items())
    reads = {today.get(then, then) + mark + at: columns for (then, mark, at), columns in parts}
    written = f"{name}@{revision}" if revision else name
    kind = "dagster" if snapshot.summary and snapshot.summary.run_id else "query"
    record_usage(connection, namespace, written, kind, reads, [written])
