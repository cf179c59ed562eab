"""Syncing what goes beside the commits: description, tags, constraints and kept major schemas.

The table remembers a digest of the description and the tags as they were at the last push or fetch,
so that an edit is told from a stale value. An empty value is no edit, since users of one Iceberg
catalog may each have their own registry.

A kept major follows the side that has changed it since the last push or fetch.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from odvs.backend import Backend
from odvs.contracts.constraints import constraint_log_of
from odvs.registry.constraints import ConstraintLog, constraint_log_in
from odvs.registry.datasets import Entry
from odvs.remotes.config import property_name
from odvs.remotes.index import RemoteIndex
from odvs.storage.metadata.kept_majors import KEPT_MAJOR, KeptMajorProperty
from odvs.storage.metadata.table import Table
from odvs.storage.replication.bundle import sha256

_FIELDS = ("description", "tags")
_EMPTY = (None, ())


@dataclass(frozen=True)
class DescriptionSync:
    """The description and tags for the receiver, and the table properties that note the sync."""

    # What the receiver is to take, by field.
    values: dict[str, Any] = field(default_factory=dict)
    properties: dict[str, str | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def description_to_send(
    table: Table, entry: Entry, index: RemoteIndex, remote: str
) -> DescriptionSync:
    """Decide whether a push replaces the remote's description and tags with the local ones.

    If both sides have changed one, the remote keeps its own, with a warning.
    """
    changes = DescriptionSync()
    for name in _FIELDS:
        here, there, key = getattr(entry, name), getattr(index, name), property_name(remote, name)
        last_synced = table.raw.properties.get(key)
        if here in _EMPTY or (
            here != there and there not in _EMPTY and _digest(here) == last_synced
        ):
            continue
        if here == there or there in _EMPTY or _digest(there) == last_synced:
            changes.values[name], changes.properties[key] = here, _digest(here)
        else:
            changes.warnings.append(
                f"Both sides changed the {name}, so the remote keeps its own. Fetch, then push."
            )
    return changes


def description_to_take(
    table: Table, entry: Entry, index: RemoteIndex, remote: str
) -> DescriptionSync:
    """Decide whether a fetch replaces the local description and tags with the remote's.

    If both sides have changed one, the local one stays, with a warning.
    """
    changes = DescriptionSync()
    for name in _FIELDS:
        here, there, key = getattr(entry, name), getattr(index, name), property_name(remote, name)
        last_synced = table.raw.properties.get(key)
        if there in _EMPTY:
            continue
        changes.properties[key] = _digest(there)
        if here in _EMPTY or _digest(here) == last_synced:
            changes.values[name] = there
        elif here != there and _digest(there) != last_synced:
            changes.warnings.append(
                f"Both sides changed the {name}. Yours stays, and the next push replaces the "
                f"remote's: {json.dumps(there, ensure_ascii=False)}"
            )
    return changes


def constraints_to_take(
    backend: Backend, name: str, table: Table | None, index: RemoteIndex
) -> tuple[dict[str, str | None], list[str]]:
    """Merge a remote's constraints into a dataset's own, without storing anything.

    Returns the table properties that hold the result, and notices of what it adds and drops.
    """
    if index.constraints == ConstraintLog():
        return {}, []
    if table is not None and constraint_log_in(table) is None:
        # This fails while the registry is down, for it may hold some that the table lacks.
        backend.registry.entry(name)
    old = constraint_log_of(backend, name, table)
    new = old.merged(index.constraints)
    changes = {
        "added": new.in_force.minus(old.in_force),
        "dropped": old.in_force.minus(new.in_force),
    }
    notices = [f"The remote has {verb} constraints: {c}." for verb, c in changes.items() if c]
    return new.as_properties(), notices if table else []


def majors_to_send(
    table: Table, index: RemoteIndex, remote: str
) -> tuple[list[KeptMajorProperty], dict[str, str]]:
    """Return the remote's kept majors after a push, and the table properties that note them."""
    there = {kept.major: kept for kept in index.majors}
    sent = {
        major: kept
        for major, kept in table.kept_majors.items()
        if _is_unedited(there.get(major), table, remote)
    }
    return list((there | sent).values()), _sync_properties(list(sent.values()), remote)


def majors_to_take(
    table: Table | None, index: RemoteIndex, remote: str
) -> tuple[dict[str, str], list[str]]:
    """Return the table properties that take over a remote's kept majors, and their new branches."""
    here = table.kept_majors if table else {}
    taken = [k for k in index.majors if not table or _is_unedited(here.get(k.major), table, remote)]
    properties = {f"{KEPT_MAJOR}{kept.major}": kept.model_dump_json() for kept in taken}
    branches = {kept.branch for kept in taken} - {kept.branch for kept in here.values()}
    return properties | _sync_properties(list(index.majors), remote), sorted(branches)


def _digest(value: object) -> str:
    return sha256(json.dumps(value).encode())[:16]


def _is_unedited(kept: KeptMajorProperty | None, table: Table, remote: str) -> bool:
    """Tell whether a kept major is absent, or as it was at the last push or fetch."""
    return kept is None or _sync_properties([kept], remote).items() <= table.raw.properties.items()


def _sync_properties(majors: list[KeptMajorProperty], remote: str) -> dict[str, str]:
    """Return the table properties that remember kept majors as they are at this push or fetch."""
    return {property_name(remote, f"major/{k.major}"): k.model_dump_json() for k in majors}
