"""The part of the index that commits fill: what they read, and the runs that made them."""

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
from odvs.registry.usage import OF_COMMITS, forget_kind, forget_usage, record_usage
from odvs.settings import Settings
from odvs.storage.metadata.table import MAIN, Snapshot, Table

_OF_A_SOURCE = 0
_MAX_FILES = 100


@dataclass(frozen=True)
class _Made:
    """What a table's records say. They are read first, so that no commit waits meanwhile."""

    snapshots: list[Snapshot]
    newest_runs: list[tuple[Snapshot, str]]

    @classmethod
    def of(cls, table: Table, wanted: Container[int]) -> "_Made":
        fresh = (s for s in table.snapshots.values() if s.id in wanted and not s.expired)
        runs = [(s, branch) for branch in table.branches if (s := _newest_run(table, branch))]
        return cls([s for s in fresh if derivation_of(s) or any(_uris(s))], runs)

    def index(self, connection: sa.Connection, namespace: str, homes: Mapping[int, str]) -> None:
        for snapshot in self.snapshots:
            _link(connection, namespace, snapshot, derivation_of(snapshot), _uris(snapshot), homes)
        for snapshot, branch in self.newest_runs:
            _note_pipeline(connection, namespace, snapshot, branch, homes)


def index_commit(settings: Settings, snapshot: Snapshot, branch: str) -> None:
    """For a commit that a query or a Dagster run made."""
    derivation = derivation_of(snapshot)
    with transaction(settings) as connection:
        _link(connection, settings.scope, snapshot, derivation, _uris(snapshot), {})
        _note_pipeline(connection, settings.scope, snapshot, branch, {})


def index_sources(settings: Settings, snapshot: Snapshot, uris: Sequence[str | None]) -> None:
    """For any other commit. It does not read the record."""
    if any(uris):
        with transaction(settings) as connection:
            _link(connection, settings.scope, snapshot, None, uris, {})


def index_fetched(settings: Settings, table: Table, fetched: Container[int]) -> None:
    made = _Made.of(table, fetched)
    with transaction(settings) as connection:
        made.index(connection, settings.scope, {})


def rebuild_index(settings: Settings, tables: Iterable[Table]) -> int:
    """Returns the number of derived snapshots. Declared pipelines stay as they are."""
    namespace, every = settings.scope, list(tables)
    made = [_Made.of(table, table.snapshots) for table in every]
    # A record names its inputs as they were called then. A clone has the same ids as its original.
    owners = Counter(number for table in every for number in table.snapshots)
    homes = {n: table.name for table in every for n in table.snapshots if owners[n] == 1}
    with transaction(settings) as connection:
        connection.execute(derivations.delete().filter_by(namespace=namespace))
        for kind in OF_COMMITS:
            forget_kind(connection, namespace, kind)
        for one in made:
            one.index(connection, namespace, homes)
    return sum(bool(derivation_of(snapshot)) for one in made for snapshot in one.snapshots)


def derived_from(settings: Settings, snapshot: Snapshot) -> list[tuple[str, int]]:
    """The dataset and id of each snapshot whose query read this one."""
    return _readers(settings, snapshot.table.name, snapshot.id)


def ingested_from(settings: Settings, source: str) -> list[tuple[str, int]]:
    """The dataset and id of each snapshot that read this source, or a file right in this folder."""
    return _readers(settings, origin_name(identify(source)), _OF_A_SOURCE)


def _readers(settings: Settings, name: str, number: int) -> list[tuple[str, int]]:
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
    return _pairs(settings, query)


def input_names(settings: Settings, snapshot: Snapshot) -> dict[int, str]:
    """Today's name for the dataset of each snapshot that its query read."""
    query = sa.select(derivations.c.dataset, derivations.c.snapshot_id).filter_by(
        namespace=settings.scope, derived_id=snapshot.id
    )
    return {number: name for name, number in _pairs(settings, query)}


def derivation_of(snapshot: Snapshot) -> Derivation | None:
    """Read the query that made a commit, if one did."""
    return provenance_of(snapshot).derivation


def _uris(snapshot: Snapshot) -> list[str]:
    return [file.uri for file in provenance_of(snapshot).sources]


def _inputs(derivation: Derivation | None) -> list[tuple[str, int]]:
    return [(read.dataset, read.snapshot_id) for read in derivation.inputs] if derivation else []


def _pairs(settings: Settings, query: sa.Select[Any, Any]) -> list[tuple[str, int]]:
    if not exists(settings):
        return []
    with reading(settings) as connection:
        return sorted((name, number) for name, number in connection.execute(query))


def _newest_run(table: Table, branch: str) -> Snapshot | None:
    main = table.ref(MAIN)
    shared = {s.id for s in main.ancestry()} if main and branch != MAIN else set()
    own = (s for s in table.snapshots[table.branches[branch]].ancestry() if s.id not in shared)
    return next((s for s in own if s.summary and (s.summary.run_id or derivation_of(s))), None)


def _link(
    connection: sa.Connection,
    namespace: str,
    snapshot: Snapshot,
    derivation: Derivation | None,
    uris: Sequence[str | None],
    homes: Mapping[int, str],
) -> None:
    ends = {(homes.get(number, name), number) for name, number in _inputs(derivation)}
    ends |= {(origin_name(origin), _OF_A_SOURCE) for origin in origins(uris)}
    if not ends:
        return
    ends.add((snapshot.table.name, snapshot.id))
    own = {"namespace": namespace, "derived_id": snapshot.id}
    connection.execute(derivations.delete().filter_by(**own))
    rows = [{"dataset": name, "snapshot_id": number, **own} for name, number in ends]
    connection.execute(derivations.insert(), rows)


def _note_pipeline(
    connection: sa.Connection,
    namespace: str,
    snapshot: Snapshot,
    branch: str,
    homes: Mapping[int, str],
) -> None:
    """The pipeline is named for what it writes, and replaces whichever wrote that before."""
    name, revision = snapshot.table.name, "" if branch == MAIN else branch
    writers = usage.select().filter_by(
        namespace=namespace, dataset=name, role="write", revision=revision
    )
    for row in connection.execute(writers.where(usage.c.kind.in_(OF_COMMITS))).all():
        forget_usage(connection, namespace, row.pipeline, row.kind)
    derivation = derivation_of(snapshot)
    inputs = _inputs(derivation)
    reads = (derivation and derivation.reads) or {name: None for name, _ in inputs}
    today = {name: homes.get(number, name) for name, number in inputs}
    parts = ((read.partition("@"), columns) for read, columns in reads.items())
    reads = {today.get(then, then) + mark + at: columns for (then, mark, at), columns in parts}
    written = f"{name}@{revision}" if revision else name
    kind = "dagster" if snapshot.summary and snapshot.summary.run_id else "query"
    record_usage(connection, namespace, written, kind, reads, [written])


def origin_name(identity: Identity) -> str:
    """It stands where a dataset's name would, and no dataset's has a colon."""
    return f"source:{source_key(identity)}"


def origins(uris: Iterable[str | None]) -> list[Identity]:
    """The first files, and then the folder of every file. A frame has no URI."""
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
