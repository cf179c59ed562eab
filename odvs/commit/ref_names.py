"""Checking that the name of a branch or version exists, or that it is free."""

from typing import Literal

from odvs.errors import NotFoundError, RejectedError
from odvs.names import check_ref_name, listed, quoted, suggestion
from odvs.storage.metadata.table import MAIN, Snapshot, Table

RefKind = Literal["branch", "version"]


def require_free(table: Table, name: str, kind: RefKind) -> None:
    """Refuse a name for a new branch or version if it is malformed, in use or used up."""
    check_ref_name(name, kind)
    if name in table.deleted_versions:
        raise name_taken(name)
    if name in (MAIN, *table.branches, *table.tags):
        what = "version, and a version never moves" if name in table.tags else "branch"
        raise RejectedError(
            f"In {quoted(table.display_name)}, {quoted(name)} is already a {what}.",
            "Choose another name.",
        )


def require_ref(table: Table, name: str, kind: RefKind) -> Snapshot:
    """Find the commit that a branch or version names, or raise NotFoundError."""
    names = table.branches if kind == "branch" else table.tags
    if name not in names:
        known = f"It has {listed(names)}." if names else ""
        raise NotFoundError(
            f"Dataset {quoted(table.display_name)} has no {kind} {quoted(name)}.",
            suggestion(name, names) + known,
        )
    return table.snapshots[names[name]]


def name_taken(name: str) -> RejectedError:
    """Make the error for reusing the name of a deleted version."""
    return RejectedError(
        f"{quoted(name)} was the name of a version that is deleted.",
        "A version's name is never used again. Choose another.",
    )
