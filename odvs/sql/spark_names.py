"""Rewriting the revisions and display names in Spark SQL as table names that Spark knows."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from odvs.backend import Backend
from odvs.engines.spark.failures import spark_errors
from odvs.engines.spark.frames import needs_mark
from odvs.engines.spark.read import backquoted, is_shadowed, read_snapshot
from odvs.engines.spark.statements import Use, table_names, tokens
from odvs.errors import RejectedError
from odvs.names import quoted
from odvs.pins.pin import pinned_revision
from odvs.storage.metadata.table import MAIN, Snapshot, Table
from odvs.versions.revisions import resolve, split_revision

# Iceberg offers these metadata tables and refs after a table's name and a dot.
_PART_OF_TABLE = re.compile(
    r"(all_)?(entries|manifests|(data_|delete_)?files)|history|snapshots|refs|partitions|changes"
    r"|metadata_log_entries|position_deletes|(tag|branch|snapshot_id|at_timestamp)_.+",
    re.I,
)
_QUERIES = ("SELECT", "WITH", "FROM", "(")


@dataclass(frozen=True)
class _SparkName:
    """A table's name as Spark must be given it, in its dotted parts."""

    parts: list[str]
    # The snapshot that the name reads, if that is known.
    snapshot: Snapshot | None = None
    is_view: bool = False
    # Whether the last part is a branch or metadata table that follows the table's name.
    has_part: bool = False


def with_spark_names(
    backend: Backend, statement: str, lock: Path | None, stage: str | None = None
) -> tuple[str, dict[str, Snapshot]]:
    """Rewrite a statement's table names as Spark knows them.

    Also returns, for a query, the snapshot of each revision that it reads. With a `stage`, the
    statement changes that branch of its table in place of the one that it names.
    """
    words, places, read = tokens(statement), list(table_names(statement)), {}
    is_query = words[0].text.upper() in _QUERIES and all(use != "change" for _, use in places)
    after_table = {b for a, b in pairwise(words) if a.text.upper() == "TABLE"}
    names = [
        None if use == "qualify" else _spark_name(backend, [p.name or "" for p in parts], use, lock)
        for parts, use in places
    ]
    if is_query:
        names = [_with_marks(backend, name) for name in names]
    if stage is not None:
        names = _redirect_to_stage(names, [use for _, use in places], stage)
    # A column is qualified by the last part of its table's name.
    qualifiers = {
        parts[-1].text: _SparkName(name.parts[-1:])
        for (parts, _), name in zip(places, names, strict=True)
        if name
    }
    for (parts, use), name in zip(reversed(places), reversed(names), strict=True):
        if (name := qualifiers.get(parts[0].text) if use == "qualify" else name) is None:
            continue
        text = ".".join(map(backquoted, name.parts))
        if name.snapshot and is_query and (name.is_view or parts[0] not in after_table):
            read[parts[-1].name or ""] = name.snapshot
            # The snapshot is fixed, since Spark would otherwise read the head anew each time that
            # the result is used.
            text += "" if name.is_view else f" VERSION AS OF {name.snapshot.id} "
        statement = statement[: parts[0].start] + text + statement[parts[-1].stop :]
    return statement, dict(reversed(read.items()))


def dataset_called(backend: Backend, given: list[str]) -> str | None:
    """Turn the parts of a Spark table name into a dataset's name.

    Returns None if they name no namespace of the store's Iceberg catalog.
    """
    prefix = _namespace_before(backend, given)
    return _qualified(backend, prefix, given[-1]) if prefix == given[:-1] else None


def _spark_name(
    backend: Backend, given: list[str], use: Use, lock: Path | None
) -> _SparkName | None:
    """Translate one table name for Spark, according to how the statement uses it.

    Returns None to leave the name to Spark, which has views and other catalogs too.
    """
    catalog, settings = backend.catalog, backend.settings
    # The name is written in full. Otherwise Spark would take the namespace for the catalog,
    # and `orders` in `orders.snapshots` for a namespace.
    prefix = _namespace_before(backend, given)
    name, *rest = given[len(prefix) :]
    namespace = [settings.catalog, *_namespace(backend, prefix).split(".")]
    unknown = _SparkName([*namespace, name, *rest]) if prefix else None
    if not name.strip():
        return None
    called = _qualified(backend, prefix, name)
    if rest:
        is_part = len(rest) == 1 and _PART_OF_TABLE.fullmatch(rest[0])
        if (table := catalog.find(called) if is_part else None) is None:
            return unknown
        if use == "change" and rest[0].startswith("branch_"):
            _require_columns_of_main(table, rest[0].removeprefix("branch_"))
        return _SparkName([*_full_name(backend, table.name), *rest], has_part=True)
    table, writes = catalog.find(called), use in ("create", "change")
    if (table or writes) and not prefix and "@" not in name and is_shadowed(settings, name):
        return None
    if use in ("create", "rename"):
        return _SparkName(_full_name(backend, catalog.stored_name(called)))
    if use == "change":
        unknown = _SparkName([*namespace, name])
    revision = pinned_revision(catalog, lock, called) if use == "read" and table else called
    if "@" in revision:
        return (
            _writable_branch(backend, revision)
            if use == "change"
            else _snapshot_view(backend, resolve(catalog, revision))
        )
    if table is None:
        return unknown
    # ALTER TABLE makes no snapshot, and the head's would hide what it did.
    head = table.ref(MAIN) if use == "read" else None
    parts = _full_name(backend, table.name)
    is_bare = not prefix and use != "change" and parts == [*namespace, table.name]
    return _SparkName(
        parts[-1:] if is_bare else parts, head if head and _has_current_columns(head) else None
    )


def _qualified(backend: Backend, prefix: list[str], name: str) -> str:
    """Put the namespace before a dataset's name, unless it is the default one."""
    namespace = _namespace(backend, prefix)
    return name if namespace == backend.settings.iceberg_db else f"{namespace}.{name}"


def _full_name(backend: Backend, stored: str) -> list[str]:
    """Return Spark's name for a stored table: its catalog, namespace and own name."""
    return [backend.settings.catalog, *backend.catalog.identifier(stored)]


def _namespace_before(backend: Backend, given: list[str]) -> list[str]:
    """Return the first parts of a name, if they are a namespace of the store's Iceberg catalog."""
    settings = backend.settings
    for prefix in (given[:-1], given[:-2]):
        namespace = _namespace(backend, prefix)
        # `orders.snapshots` is part of a table, even if there is a namespace called `orders`.
        is_table = len(given) == 2 and _PART_OF_TABLE.fullmatch(given[1])
        if prefix and namespace == settings.iceberg_db:
            return prefix
        if is_table and backend.catalog.find(given[0]):
            break
        if prefix and backend.catalog.namespace(namespace).table_names() is not None:
            return prefix
    return []


def _namespace(backend: Backend, prefix: list[str]) -> str:
    """Join a name's first parts into a namespace, without the catalog.

    No parts mean the default.
    """
    has_catalog = len(prefix) > 1 and prefix[0] == backend.settings.catalog
    return ".".join(prefix[has_catalog:]) or backend.settings.iceberg_db


def _redirect_to_stage(
    names: list[_SparkName | None], uses: list[Use], stage: str
) -> list[_SparkName | None]:
    """Point the changed table at the staging branch.

    Each read of that table is redirected too, so that one name qualifies the columns of both.
    """
    if "change" not in uses or (changed := names[uses.index("change")]) is None:
        return names
    table = changed.parts[:-1] if changed.has_part else changed.parts
    staged = _SparkName([*table, f"branch_{stage}"])
    own = changed.parts, changed.parts[len(table) - 1 :]
    return [
        staged if name and name.parts in own and use in ("change", "read") else name
        for name, use in zip(names, uses, strict=True)
    ]


def _with_marks(backend: Backend, name: _SparkName | None) -> _SparkName | None:
    """Replace a table's name with a view's, if it has columns of types that Spark lacks.

    Only a view can carry the marks that tell those types.
    """
    if name is None or name.snapshot is None or name.is_view:
        return name
    marked = any(needs_mark(column.type) for column in name.snapshot.columns)
    return _snapshot_view(backend, name.snapshot) if marked else name


def _snapshot_view(backend: Backend, snapshot: Snapshot) -> _SparkName:
    """Register a snapshot as a temporary view in Spark, and return the view's name."""
    view = f"{snapshot.table.name}@{snapshot.id}"
    with spark_errors(of_statement=True):
        read_snapshot(backend.settings, snapshot).createOrReplaceTempView(backquoted(view))
    return _SparkName([view], snapshot, is_view=True)


def _writable_branch(backend: Backend, revision: str) -> _SparkName:
    """Return Spark's name for the branch that `DATASET@X` names. Anything else is refused."""
    table, branch = split_revision(backend.catalog, revision)
    parts = _full_name(backend, table.name)
    if branch in ("HEAD", MAIN):
        return _SparkName(parts)
    if branch not in table.branches:
        raise RejectedError(
            f"{quoted(revision)} is not a branch, and a version never changes.",
            "Name the dataset alone, or one of its branches.",
        )
    _require_columns_of_main(table, branch)
    return _SparkName([*parts, f"branch_{branch}"], has_part=True)


def _require_columns_of_main(table: Table, branch: str) -> None:
    """Refuse to write to a branch whose columns differ from those of main.

    Spark writes any branch with the table's schema, so the branch would lose its own columns.
    """
    if branch != MAIN and (tip := table.ref(branch)) and not _has_current_columns(tip):
        raise RejectedError(
            f"The branch {quoted(branch)} has other columns than main, and Spark SQL would give "
            "it those of main.",
            f"Commit to it with odvs ingest --branch {branch}, or merge the two first.",
        )


def _has_current_columns(snapshot: Snapshot) -> bool:
    """Tell whether a snapshot's columns are those of its table's current schema."""
    return snapshot.schema.fields == snapshot.table.raw.schema().fields
