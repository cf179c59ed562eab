"""The route for a dataset's change feed."""

from typing import Annotated

from fastapi import APIRouter, Query

import odvs
from odvs.server.parameters import AT_PATTERN, MAX_ROWS, Revisions, Store

router = APIRouter(prefix="/datasets/{dataset}", tags=["Versions"])

# The ids of the two snapshots, the mode, and then the library's own position in the feed.
_TOKEN_PATTERN = r"^(-?[0-9]{1,19})?_-?[0-9]{1,19}_(net|commits)_[0-9a-f.]{1,50}$"


@router.get("/changes")
def get_changes(
    revisions: Revisions,
    store: Store,
    old: Annotated[
        str | None, Query(pattern=AT_PATTERN, description="Without it, the feed starts at no rows.")
    ] = None,
    new: Annotated[str, Query(pattern=AT_PATTERN)] = "HEAD",
    net: bool = False,
    limit: Annotated[int, Query(ge=2, le=MAX_ROWS)] = 1000,
    page: Annotated[
        str | None,
        Query(pattern=_TOKEN_PATTERN, description="A page's `next`, in place of the first three."),
    ] = None,
) -> odvs.ChangePage:
    """Get one page of the rows that were inserted, deleted and updated between two revisions.

    All pages are of the commits that `old` and `new` named at the first.
    """
    position = None
    if page is not None:
        old, new, mode, position = page.split("_")
        net = mode == "net"
    start = revisions.named(old) if old else None
    found = store.changes(start, revisions.resolved(new), net=net).page(limit, position)
    feed = f"{found.old_snapshot_id or ''}_{found.snapshot_id}_{'net' if net else 'commits'}"
    return found.model_copy(update={"next": found.next and f"{feed}_{found.next}"})
