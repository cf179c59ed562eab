"""The registry as a whole: searching, counting, exporting and importing."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from odvs.catalog import Facets, Moved, Page, Rebuilt, Stats
from odvs.server.parameters import Limit, Offset, Store

router = APIRouter(tags=["Registry"])

_Each = Annotated[list[str] | None, Query(description="It must have each.")]


class Export(BaseModel):
    """As `odvs registry export` writes it."""

    odvs_registry: int
    revision: str
    tables: dict[str, list[dict[str, Any]]]


@router.get("/search")
def search(
    store: Store,
    query: str | None = None,
    tag: _Each = None,
    column: _Each = None,
    term: _Each = None,
    external: bool | None = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Page:
    """The entries that have every word, tag, column and term, the best match first."""
    return store.registry.search(
        query, tag=tag, column=column, term=term, external=external, limit=limit, offset=offset
    )


@router.get("/facets")
def get_facets(store: Store) -> Facets:
    return store.registry.facets()


@router.get("/stats")
def get_stats(store: Store) -> Stats:
    return store.registry.stats()


@router.get("/export")
def export_registry(store: Store) -> Export:
    return Export(**store.registry.dump())


@router.post("/import")
def import_registry(body: Export, store: Store, replace: bool = False) -> Moved:
    """All or nothing. `replace` lets it overwrite entries that differ."""
    return store.registry.load(dict(body), replace=replace)


# OpenAPI would tell it from a pipeline's `Rebuilt` by the paths of their modules.
class RebuiltIndex(Rebuilt):
    """What rebuilding the index found."""


@router.post("/rebuild", response_model=RebuiltIndex)
def rebuild_index(store: Store) -> Rebuilt:
    """Indexes every dataset of the catalog again. What people have edited stays."""
    return store.registry.rebuild()
