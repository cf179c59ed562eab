"""Routes for datasets' registry entries, with their constraints and glossary terms."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from odvs.access import register_source
from odvs.catalog import Constraints, Edits, Entry, Page, TermUse
from odvs.server.parameters import (
    Body,
    Dataset,
    ExpectedRevision,
    Limit,
    Offset,
    Precondition,
    Store,
    set_etag,
)

router = APIRouter(prefix="/datasets", tags=["Datasets"])

_EXAMPLE: dict[str, Any] = {"name": "telco", "source": "s3://raw-data/telco.csv", "tags": ["raw"]}


class Registration(Edits):
    """A dataset to register.

    With a `source` it is a new external dataset. Without one, the fields describe a versioned
    dataset that exists.
    """

    model_config = ConfigDict(defer_build=False, json_schema_extra={"examples": [_EXAMPLE]})

    name: str = Field(min_length=1, max_length=2000)
    detect: bool = Field(default=True, description="Read the source for missing `schema_fields`.")


class Change(Edits):
    """An edit to a dataset's entry.

    A field that is given replaces the whole field, and null empties it. The others stay.
    """

    model_config = ConfigDict(
        defer_build=False, json_schema_extra={"examples": [{"description": "By month"}]}
    )

    revision: ExpectedRevision = None


class Rules(Constraints):
    """The keys and constraints to add to a dataset, or to drop from it."""

    # FastAPI warns of a body whose model is built on first use.
    model_config = ConfigDict(defer_build=False)


class Attachment(TermUse):
    """A glossary term to attach to a column or, without one, to the whole dataset."""

    model_config = ConfigDict(defer_build=False)


class Source(Body):
    """The path or URI of a source to look up."""

    source: str


class Sample(BaseModel):
    """A few rows of a dataset, each as an object by column name."""

    rows: list[dict[str, Any]]


@router.post("", status_code=201, responses={200: {"model": Entry, "description": "Described"}})
def create_dataset(body: Registration, store: Store, request: Request, response: Response) -> Entry:
    """Register an external dataset, or describe a versioned one.

    The result's `warnings` say if the source was not read, or could not be reached.
    """
    fields = _edits(body)
    source = fields.pop("source", None)
    entry = register_source(store, body.name, source, detect=body.detect, **fields)
    response.status_code = 200 if source is None else 201
    response.headers["Location"] = f"{request.url.path}/{entry.id}"
    return _with_etag(entry, response)


@router.get("")
def list_datasets(
    store: Store,
    tag: Annotated[
        list[str] | None, Query(description="Only datasets with each of these tags.")
    ] = None,
    external: bool | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Page:
    """List the datasets, in order of name."""
    return store.registry.list(tag=tag, external=external, limit=limit, offset=offset)


@router.get("/lookup")
def look_up_dataset(source: str, store: Store, response: Response) -> Entry:
    """Find the dataset that has this source, in any spelling. The source is not read."""
    return _with_etag(store.registry.lookup(source), response)


@router.post("/lookup")
def look_up_dataset_privately(body: Source, store: Store, response: Response) -> Entry:
    """Find the dataset that has the source in the body.

    Use this for a source with a password, which should stay out of URLs.
    """
    return _with_etag(store.registry.lookup(body.source), response)


@router.get("/{dataset}")
def get_dataset(entry: Dataset, response: Response) -> Entry:
    """Get a dataset's registry entry. The ETag is the entry's revision."""
    return _with_etag(entry, response)


@router.put("/{dataset}")
def update_dataset(
    entry: Dataset, body: Change, store: Store, precondition: Precondition, response: Response
) -> Entry:
    """Change fields of a dataset's entry.

    Send `If-Match` or `revision` to be refused if somebody has edited it since you read it.
    """
    with precondition.revision(body.revision, entry) as revision:
        changed = store.registry.edit(str(entry.id), revision=revision, **_edits(body))
    return _with_etag(changed, response)


@router.delete("/{dataset}")
def delete_dataset(
    entry: Dataset,
    store: Store,
    precondition: Precondition,
    revision: Annotated[int | None, Query(ge=0)] = None,
) -> Entry:
    """Remove a dataset's entry and return it. No rows or versions are deleted."""
    with precondition.revision(revision, entry) as expected:
        return store.registry.delete(str(entry.id), revision=expected)


@router.get("/{dataset}/sample")
def get_sample(
    entry: Dataset, store: Store, rows: Annotated[int, Query(ge=0, le=100)] = 5
) -> Sample:
    """Get the entry's sample rows, or else the first rows of a versioned dataset, as text."""
    return Sample(rows=store.registry.sample(str(entry.id), rows))


@router.get("/{dataset}/constraints")
def get_constraints(entry: Dataset, response: Response) -> Constraints:
    """Get a dataset's keys and constraints."""
    return _with_etag(entry, response).constraints


@router.post("/{dataset}/constraints")
def change_constraints(
    entry: Dataset,
    body: Rules,
    store: Store,
    precondition: Precondition,
    response: Response,
    drop: bool = False,
) -> Entry:
    """Add keys and constraints to a dataset, or with `drop` remove them.

    The rows of a versioned dataset's head must already satisfy those that are added.
    """
    with precondition.revision(of=entry) as revision:
        rules = body.model_dump()
        changed = store.registry.constrain(str(entry.id), drop=drop, revision=revision, **rules)
    return _with_etag(changed, response)


@router.post("/{dataset}/terms")
def attach_term(entry: Dataset, body: Attachment, store: Store, response: Response) -> Entry:
    """Attach a glossary term to a dataset, or to one of its columns."""
    return _with_etag(store.registry.attach(str(entry.id), body.term, body.column), response)


@router.delete("/{dataset}/terms")
def detach_term(
    entry: Dataset, term: str, store: Store, response: Response, column: str | None = None
) -> Entry:
    """Detach a glossary term from a dataset, or from one of its columns."""
    return _with_etag(store.registry.detach(str(entry.id), term, column), response)


def _edits(body: Edits) -> dict[str, Any]:
    """Return the entry's fields that a request body sets, as the library's keywords."""
    return body.model_dump(include=set(Edits.model_fields), exclude_unset=True)


def _with_etag(entry: Entry, response: Response) -> Entry:
    """Send an entry's revision as the ETag, and return the entry."""
    set_etag(response, entry.revision)
    return entry
