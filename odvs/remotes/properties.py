"""What travels beside the commits: description, tags, constraints and kept major schemas.

The table remembers a digest of each as it was when the sides last met, so an edit is told from a
stale value. One that is empty is no edit: users of one catalog may each have their own registry.

A kept major follows the side that changed it since the two last met.
"""

import json
from dataclasses import dataclass, field
from typing import Any

from odvs.backend import Backend
from odvs.contracts.constraints import declarations_of
from odvs.registry.constraints import ConstraintLog, declarations_in
from odvs.registry.datasets import Entry
from odvs.remotes.config import property_name
from odvs.remotes.index import Index
from odvs.storage.metadata.kept_majors import KEPT_MAJOR, KeptMajorProperty
from odvs.storage.metadata.table import Table
from odvs.storage.replication.bundle import sha256

_FIELDS = ("description", "tags")
_EMPTY = (None, ())


@dataclass(frozen=True)
class Settled:
    # What the receiver is to take, by field.
    values: dict[str, Any] = field(default_factory=dict)
    properties: dict[str, str | None] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def to_send(table: Table, entry: Entry, index: Index, remote: str) -> Settled:
    settled = Settled()
    for name in _FIELDS:
        here, there, key = getattr(entry, name), getattr(index, name), property_name(remote, name)
        met = table.raw.properties.get(key)
        if here in _EMPTY or (here != there and there not in _EMPTY and _digest(here) == met):
            continue
        if here == there or there in _EMPTY or _digest(there) == met:
            settled.values[name], settled.properties[key] = here, _digest(here)
        else:
            settled.warnings.append(
                f"Both sides changed the {name}, so the remote keeps its own. Fetch, then push."
            )
    return settled


def to_take(table: Table, entry: Entry, index: Index, remote: str) -> Settled:
    settled = Settled()
    for name in _FIELDS:
        here, there, key = getattr(entry, name), getattr(index, name), property_name(remote, name)
        met = table.raw.properties.get(key)
        if there in _EMPTY:
            continue
        settled.properties[key] = _digest(there)
        if here in _EMPTY or _digest(here) == met:
            settled.values[name] = there
        elif here != there and _digest(there) != met:
            settled.warnings.append(
                f"Both sides changed the {name}. Yours stays, and the next push replaces the "
                f"remote's: {json.dumps(there, ensure_ascii=False)}"
            )
    return settled


def _digest(value: object) -> str:
    return sha256(json.dumps(value).encode())[:16]


def constraints_to_take(
    backend: Backend, name: str, table: Table | None, index: Index
) -> tuple[dict[str, str | None], list[str]]:
    """The table properties by which a store takes a remote's constraints, and what that changes."""
    if index.constraints == ConstraintLog():
        return {}, []
    if table is not None and declarations_in(table) is None:
        # This fails while the registry is down, for it may hold some that the table lacks.
        backend.registry.entry(name)
    old = declarations_of(backend, name, table)
    new = old.merged(index.constraints)
    changes = {
        "added": new.in_force.minus(old.in_force),
        "dropped": old.in_force.minus(new.in_force),
    }
    notes = [f"The remote has {verb} constraints: {c}." for verb, c in changes.items() if c]
    return new.as_properties(), notes if table else []


def majors_to_send(
    table: Table, index: Index, remote: str
) -> tuple[list[KeptMajorProperty], dict[str, str]]:
    """The remote's kept majors after a push, and the table properties that note it."""
    there = {kept.major: kept for kept in index.majors}
    sent = {
        major: kept
        for major, kept in table.kept_majors.items()
        if _is_unedited(there.get(major), table, remote)
    }
    return list((there | sent).values()), _as_met(list(sent.values()), remote)


def majors_to_take(
    table: Table | None, index: Index, remote: str
) -> tuple[dict[str, str], list[str]]:
    """The table properties after a fetch, and the branches that they newly name."""
    here = table.kept_majors if table else {}
    taken = [k for k in index.majors if not table or _is_unedited(here.get(k.major), table, remote)]
    properties = {f"{KEPT_MAJOR}{kept.major}": kept.model_dump_json() for kept in taken}
    branches = {kept.branch for kept in taken} - {kept.branch for kept in here.values()}
    return properties | _as_met(list(index.majors), remote), sorted(branches)


def _is_unedited(kept: KeptMajorProperty | None, table: Table, remote: str) -> bool:
    return kept is None or _as_met([kept], remote).items() <= table.raw.properties.items()


def _as_met(majors: list[KeptMajorProperty], remote: str) -> dict[str, str]:
    return {property_name(remote, f"major/{k.major}"): k.model_dump_json() for k in majors}
