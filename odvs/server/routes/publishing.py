"""What consumers learn of a dataset: its schemas, locations, lineage, card and repository."""

from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from odvs.catalog import (
    AssetLocation,
    Card,
    KeptMajor,
    Lineage,
    PipelineUses,
    Profile,
    SchemaVersion,
)
from odvs.server.archives import zipped_repository
from odvs.server.parameters import At, Body, Dataset, Revisions, Store

router = APIRouter(prefix="/datasets/{dataset}", tags=["Publishing"])

_Major = Annotated[int, Path(ge=0, lt=10**9)]
_SchemaNumber = Annotated[str, Path(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$", examples=["1.0"])]
_Depth = Annotated[int, Query(ge=1, le=100)]
_Partition = Annotated[str | None, Query(description="As `region=eu,year=2024`.")]


class Schemas(BaseModel):
    """Newest first."""

    schemas: list[SchemaVersion]
    kept_majors: list[KeptMajor]


class Keeping(Body):
    retires: date | None = None
    notice: str | None = None
    branch: str | None = None


class Place(Body):
    table: str | None = None
    snapshot_id: str | int | None = Field(default=None, description="Text is never rounded.")
    metadata_location: str | None = None
    data_files: tuple[str, ...] = ()
    delete_files: tuple[str, ...] = ()


def _answering(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {}}}}


@router.get("/schemas")
def list_schemas(entry: Dataset, store: Store) -> Schemas:
    """Each `major.minor`, with what changed."""
    found = store.registry.versions(entry.stored_name)
    return Schemas(schemas=found.schemas, kept_majors=found.kept_majors)


@router.get("/majors")
def list_kept_majors(entry: Dataset, store: Store) -> list[KeptMajor]:
    return store.registry.kept_majors(entry.stored_name)


@router.put("/majors/{major}")
def keep_major(entry: Dataset, major: _Major, body: Keeping, store: Store) -> KeptMajor:
    """Keeps an old major on a branch of its own, or changes its date, notice or branch."""
    return store.registry.keep_major(f"{entry.stored_name}@{major}.x", **dict(body))


@router.delete("/majors/{major}")
def end_major(entry: Dataset, major: _Major, store: Store) -> KeptMajor:
    """Retires it today. It can still be read, but takes no more commits."""
    return store.registry.end_major(f"{entry.stored_name}@{major}.x")


@router.get("/location")
def locate(
    revisions: Revisions, store: Store, at: At = None, partition: _Partition = None
) -> AssetLocation:
    """The table, snapshot, metadata file and files of a revision, or of one partition."""
    return store.registry.locate(revisions.named(at), partition=partition)


@router.get("/locations")
def list_locations(entry: Dataset, store: Store) -> list[AssetLocation]:
    """Those that are registered for an external dataset."""
    return store.registry.locations(entry.stored_name)


@router.put("/locations/{number}")
def register_location(
    entry: Dataset, number: _SchemaNumber, body: Place, store: Store, partition: _Partition = None
) -> AssetLocation:
    """Says where a schema version of an external dataset lies. Nothing there is read."""
    path = f"{entry.stored_name}@{number}"
    return store.registry.register_location(path, partition=partition, **dict(body))


@router.delete("/locations/{number}")
def remove_location(
    entry: Dataset, number: _SchemaNumber, store: Store, partition: _Partition = None
) -> AssetLocation:
    return store.registry.remove_location(f"{entry.stored_name}@{number}", partition=partition)


@router.get("/lineage")
def get_lineage(revisions: Revisions, store: Store, at: At = None, depth: _Depth = 10) -> Lineage:
    """A version's sources and steps, and what is derived from it, to `depth` versions."""
    return store.registry.lineage(revisions.named(at), depth=depth)


@router.get("/lineage/tree", response_class=Response, responses=_answering("text/plain"))
def get_lineage_tree(
    revisions: Revisions, store: Store, at: At = None, depth: _Depth = 10
) -> Response:
    """The same, as `odvs registry lineage` draws it."""
    tree = store.registry.lineage(revisions.named(at), depth=depth).to_tree()
    return PlainTextResponse(f"{tree}\n", headers=revisions.response.headers)


@router.get("/pipelines")
def list_dataset_pipelines(entry: Dataset, store: Store) -> PipelineUses:
    """Those that read or write it, by our own records and by Marquez's."""
    return store.registry.pipelines(entry.stored_name)


@router.get("/card")
def get_card(revisions: Revisions, store: Store, at: At = None, license: str | None = None) -> Card:
    """A Hugging Face dataset card. `license` takes the place of the entry's."""
    return store.registry.card(revisions.named(at), license=license)


@router.get("/repository", response_class=Response, responses=_answering("application/zip"))
def get_repository(
    revisions: Revisions, store: Store, at: At = None, license: str | None = None
) -> Response:
    """What `odvs publish` builds for the Hugging Face Hub, as a zip file. Nothing is uploaded."""
    archive = zipped_repository(store, revisions.fixed(at), license)
    archive.headers.update(revisions.response.headers)
    return archive


@router.get("/profile")
def get_profile(revisions: Revisions, store: Store, at: At = None) -> Profile:
    """Exact statistics of each column. The first call for a snapshot reads all its rows."""
    return store.registry.profile(revisions.fixed(at))
