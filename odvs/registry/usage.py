"""The index of which pipelines, queries and Dagster runs read and write each dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from odvs.registry.database import exists, reading
from odvs.registry.tables import datasets, usage
from odvs.settings import Settings

Role = Literal["read", "write"]
# These kinds of use are known from commits, and can be rebuilt from the Iceberg catalog.
COMMIT_USAGE_KINDS = ("query", "dagster")
_SAVED_PIPELINE = "pipeline"


@dataclass(frozen=True)
class DatasetUse:
    """One read or write of a dataset by a pipeline, a query or a Dagster run.

    `revision` is None for the head of main, and `columns` for all of them.
    """

    pipeline: str
    kind: str
    role: Role
    revision: str | None
    columns: tuple[str, ...] | None


def record_usage(
    connection: sa.Connection,
    namespace: str,
    pipeline: str,
    kind: str,
    reads: Mapping[str, Sequence[str] | None],
    writes: Sequence[str],
) -> None:
    """Replace what a pipeline, query or run is known to use. `pipeline` is its name.

    Datasets go by stored name, as `DATASET` or `DATASET@X`. A read has columns, or None for all.
    """
    used: dict[tuple[str, str, str], set[str] | None] = {
        (*_split_revision(revision), "write"): None for revision in writes
    }
    for revision, columns in reads.items():
        key = (*_split_revision(revision), "read")
        known = used.get(key, set())
        used[key] = None if known is None or columns is None else known | set(columns)
    own = {"namespace": namespace, "pipeline": pipeline, "kind": kind}
    rows = [
        {"dataset": dataset, "revision": at, "role": role, **own}
        | {"columns": None if names is None else sorted(names)}
        for (dataset, at, role), names in used.items()
    ]
    forget_usage(connection, namespace, pipeline, kind)
    if rows:
        connection.execute(usage.insert(), rows)


def forget_usage(connection: sa.Connection, namespace: str, pipeline: str, kind: str) -> None:
    """Delete what one pipeline, query or run is known to read and write."""
    connection.execute(usage.delete().filter_by(namespace=namespace, pipeline=pipeline, kind=kind))


def forget_kind(connection: sa.Connection, namespace: str, kind: str) -> None:
    """Delete all the recorded uses of one kind, such as `declaration`."""
    connection.execute(usage.delete().filter_by(namespace=namespace, kind=kind))


def uses_of(connection: sa.Connection, namespace: str, dataset: str) -> list[DatasetUse]:
    """List the reads and writes of the dataset that has this stored name."""
    writer, saved = usage.alias(), usage.alias()
    same = [writer.c[name] == usage.c[name] for name in ("namespace", "pipeline", "kind")]
    dropped = sa.select(datasets.c.name).filter_by(namespace=namespace, hidden=True)
    published = sa.select(saved.c.dataset).filter_by(
        namespace=namespace, kind=_SAVED_PIPELINE, role="write"
    )
    # A query is gone with the dataset that it wrote. A saved pipeline speaks for its own commits.
    own = writer.c.dataset.not_in(dropped), writer.c.dataset.not_in(published)
    writes = sa.exists().where(*same, *own, writer.c.role == "write")
    alive = usage.c.kind.not_in(COMMIT_USAGE_KINDS) | writes
    query = usage.select().filter_by(namespace=namespace, dataset=dataset).where(alive)
    return [
        DatasetUse(
            row["pipeline"],
            row["kind"],
            row["role"],
            row["revision"] or None,
            None if row["columns"] is None else tuple(row["columns"]),
        )
        for row in connection.execute(query.order_by("role", "pipeline", "kind")).mappings()
    ]


def read_uses(settings: Settings, dataset: str) -> list[DatasetUse]:
    """Open the registry, and list a dataset's reads and writes. A missing registry has none."""
    if not exists(settings):
        return []
    with reading(settings) as connection:
        return uses_of(connection, settings.scope, dataset)


def _split_revision(revision: str) -> tuple[str, str]:
    """Split `DATASET@X` into its two parts. The second is empty for the head of main."""
    dataset, _, at = revision.rpartition("@")
    if not dataset.strip():
        return revision, ""
    return dataset, "" if at in ("HEAD", "main") else at
