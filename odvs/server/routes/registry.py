"""Routes for the registry as a whole: searching, counting, exporting, importing and rebuilding."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from odvs.catalog import Facets, Moved, Page, Rebuilt, Stats
from odvs.server.parameters import Limit, Offset, Store

router = APIRouter(tags=["Registry"])

_AllOf = Annotated[list[str] | None, Query(description="Only datasets with each of these.")]


class Export(BaseModel):
    """The whole registry, as `odvs registry export` writes it."""

    odvs_registry: int
    revision: str
    tables: dict[str, list[dict[str, Any]]]


@router.get("/search")
def search(
    store: Store,
    query: str | None = None,
    tag: _AllOf = None,
    column: _AllOf = None,
    term: _AllOf = None,
    external: bool | None = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Page:
    """Find the datasets that have every word, tag, column and term, the best match first."""
    return store.registry.search(
        query, tag=tag, column=column, term=term, external=external, limit=limit, offset=offset
    )


@router.get("/facets")
def get_facets(store: Store) -> Facets:
    """Count the datasets that have each tag and each glossary term."""
    return store.registry.facets()


@router.get("/stats")
def get_stats(store: Store) -> Stats:
    """Count the datasets, their rows and their commits."""
    return store.registry.stats()


@router.get("/export")
def export_registry(store: Store) -> Export:
    """Export the whole registry as JSON."""
    return Export(**store.registry.dump())


@router.post("/import")
def import_registry(body: Export, store: Store, replace: bool = False) -> Moved:
    """Import a registry export, all or nothing. `replace` overwrites entries that differ."""
    return store.registry.load(dict(body), replace=replace)


# Without this subclass, OpenAPI would name the two `Rebuilt` models by their modules' paths.
class RebuiltIndex(Rebuilt):
    """The result of rebuilding the registry's index."""


@router.post("/rebuild", response_model=RebuiltIndex)
def rebuild_index(store: Store) -> Rebuilt:
    """Rebuild the registry's index from the Iceberg catalog. What people have edited stays."""
    return store.registry.rebuild()
