"""Routes for a dataset's consumers: its schemas, locations, lineage, profile and Hub files."""

import pathlib
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Annotated, Any
from zipfile import ZipFile

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import BaseModel, Field

import odvs
from odvs.catalog import (
    AssetLocation,
    Card,
    KeptMajor,
    Lineage,
    PipelineUses,
    Profile,
    SchemaVersion,
)
from odvs.server.parameters import At, Body, Dataset, Revisions, Store

router = APIRouter(prefix="/datasets/{dataset}", tags=["Publishing"])

_CHUNK_BYTES = 1 << 20

_Major = Annotated[int, Path(ge=0, lt=10**9)]
_SchemaNumber = Annotated[str, Path(pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$", examples=["1.0"])]
_Depth = Annotated[int, Query(ge=1, le=100)]
_Partition = Annotated[
    str | None, Query(description="One partition, such as `region=eu,year=2024`.")
]


class Schemas(BaseModel):
    """A dataset's schema versions, newest first, and the old majors that are kept."""

    schemas: list[SchemaVersion]
    kept_majors: list[KeptMajor]


class Keeping(Body):
    """The retirement date, notice to readers and branch of an old major schema that is kept."""

    retires: date | None = None
    notice: str | None = None
    branch: str | None = None


class Place(Body):
    """Where an external dataset is stored: a table and its snapshot, a metadata file, or files."""

    table: str | None = None
    snapshot_id: str | int | None = Field(
        default=None, description="Send it as text, which no JSON library rounds."
    )
    metadata_location: str | None = None
    data_files: tuple[str, ...] = ()
    delete_files: tuple[str, ...] = ()


def _documented_as(media_type: str) -> dict[int | str, dict[str, Any]]:
    """Tell OpenAPI that a route's successful response has this media type."""
    return {200: {"content": {media_type: {}}}}


@router.get("/schemas")
def list_schemas(entry: Dataset, store: Store) -> Schemas:
    """List a dataset's `major.minor` schema versions, with what changed in each."""
    history = store.registry.versions(entry.stored_name)
    return Schemas(schemas=history.schemas, kept_majors=history.kept_majors)


@router.get("/majors")
def list_kept_majors(entry: Dataset, store: Store) -> list[KeptMajor]:
    """List the old major schema versions that are kept on branches, with their retirement dates."""
    return store.registry.kept_majors(entry.stored_name)


@router.put("/majors/{major}")
def keep_major(entry: Dataset, major: _Major, body: Keeping, store: Store) -> KeptMajor:
    """Keep an old major schema on a branch of its own, or change its date, notice or branch."""
    return store.registry.keep_major(f"{entry.stored_name}@{major}.x", **dict(body))


@router.delete("/majors/{major}")
def end_major(entry: Dataset, major: _Major, store: Store) -> KeptMajor:
    """Retire a kept major schema today. It can still be read, but takes no more commits."""
    return store.registry.end_major(f"{entry.stored_name}@{major}.x")


@router.get("/location")
def locate(
    revisions: Revisions, store: Store, at: At = None, partition: _Partition = None
) -> AssetLocation:
    """Get the table, snapshot, metadata file and files of a revision, or of one partition."""
    return store.registry.locate(revisions.named(at), partition=partition)


@router.get("/locations")
def list_locations(entry: Dataset, store: Store) -> list[AssetLocation]:
    """List the locations that are registered for an external dataset."""
    return store.registry.locations(entry.stored_name)


@router.put("/locations/{number}")
def register_location(
    entry: Dataset, number: _SchemaNumber, body: Place, store: Store, partition: _Partition = None
) -> AssetLocation:
    """Record where the files of an external dataset lie, for one version of its schema.

    An external dataset is one that the registry lists but ODVS does not store. Its files are not
    opened.
    """
    path = f"{entry.stored_name}@{number}"
    return store.registry.register_location(path, partition=partition, **dict(body))


@router.delete("/locations/{number}")
def remove_location(
    entry: Dataset, number: _SchemaNumber, store: Store, partition: _Partition = None
) -> AssetLocation:
    """Remove a registered location of an external dataset. Its files are not touched."""
    return store.registry.remove_location(f"{entry.stored_name}@{number}", partition=partition)


@router.get("/lineage")
def get_lineage(revisions: Revisions, store: Store, at: At = None, depth: _Depth = 10) -> Lineage:
    """Get a version's sources and steps, and what is derived from it, as a graph.

    `depth` is the number of versions to follow in each direction.
    """
    return store.registry.lineage(revisions.named(at), depth=depth)


@router.get("/lineage/tree", response_class=Response, responses=_documented_as("text/plain"))
def get_lineage_tree(
    revisions: Revisions, store: Store, at: At = None, depth: _Depth = 10
) -> Response:
    """Get a version's lineage as a text tree, as `odvs registry lineage` draws it."""
    tree = store.registry.lineage(revisions.named(at), depth=depth).to_tree()
    return PlainTextResponse(f"{tree}\n", headers=revisions.response.headers)


@router.get("/pipelines")
def list_dataset_pipelines(entry: Dataset, store: Store) -> PipelineUses:
    """List the pipelines that read or write a dataset, as ODVS and Marquez know them."""
    return store.registry.pipelines(entry.stored_name)


@router.get("/card")
def get_card(revisions: Revisions, store: Store, at: At = None, license: str | None = None) -> Card:
    """Get a version's Hugging Face dataset card. `license` takes the place of the entry's."""
    return store.registry.card(revisions.named(at), license=license)


@router.get("/repository", response_class=Response, responses=_documented_as("application/zip"))
def get_repository(
    revisions: Revisions, store: Store, at: At = None, license: str | None = None
) -> Response:
    """Download what `odvs publish` builds for the Hugging Face Hub, as a zip file.

    Nothing is uploaded.
    """
    archive = _zipped_repository(store, revisions.resolved(at), license)
    archive.headers.update(revisions.response.headers)
    return archive


@router.get("/profile")
def get_profile(revisions: Revisions, store: Store, at: At = None) -> Profile:
    """Get exact statistics of each column. The first call for a snapshot reads all its rows."""
    return store.registry.profile(revisions.resolved(at))


def _zipped_repository(
    store: "odvs.Store", revision: str, licence: str | None
) -> StreamingResponse:
    """Build a version's Hugging Face repository, and stream it as a zip file.

    The file is complete before the response begins, so that a failure is an error and not a short
    download.
    """
    try:
        with TemporaryDirectory() as scratch, ExitStack() as on_failure:
            # The file has no name, so nothing is left behind if the caller hangs up.
            file = on_failure.enter_context(TemporaryFile())
            folder = pathlib.Path(scratch, "repository")
            with ZipFile(file, "w") as archive:
                for name in store.publish(revision, folder, license=licence).files:
                    archive.write(folder / name, name)
                    (folder / name).unlink()
            on_failure.pop_all()
    except OSError as error:
        raise odvs.StorageError(
            f"The repository cannot be built: {error.strerror}.",
            "Give the server a TMPDIR with more room.",
        ) from error
    headers = {
        "Content-Length": str(file.tell()),
        "Content-Disposition": 'attachment; filename="repository.zip"',
    }
    return StreamingResponse(_read_and_close(file), headers=headers, media_type="application/zip")


def _read_and_close(file: IO[bytes]) -> Iterator[bytes]:
    """Yield a file's content in chunks, and then close it."""
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
