"""Routes for pipelines, and for the applications that their steps call."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, SkipValidation

import odvs
from odvs.pipelines import (
    ApplicationInfo,
    Checked,
    Definition,
    Pipeline,
    PipelineRun,
    Preview,
    Rebuilt,
    Status,
)
from odvs.server.parameters import (
    At,
    Body,
    ExpectedRevision,
    Precondition,
    Revisions,
    Store,
    set_etag,
)

router = APIRouter(tags=["Pipelines"])

_Runs = Annotated[int, Query(ge=0, le=100)]
_EXAMPLE = {
    "name": "order_count",
    "steps": [{"name": "count", "parameters": {"sql": "SELECT count(*) AS n FROM orders"}}],
    "publishes": [{"dataset": "order_count"}],
}


class Draft(Body):
    """A pipeline's definition, to be checked without saving it."""

    # The library validates this, so errors read as at the command line. Text is not read as a path.
    definition: SkipValidation[Definition] = Field(examples=[_EXAMPLE])


class _AuthoredDraft(Draft):
    """A pipeline's definition, with the author to record."""

    author: str = Field(default="the REST API", min_length=1, max_length=200)


class NewPipeline(_AuthoredDraft):
    """A pipeline to create."""

    paused: bool = False


class ChangedPipeline(_AuthoredDraft):
    """A new definition for a saved pipeline."""

    revision: ExpectedRevision = None
    force: bool = Field(default=False, description="Overwrite whatever revision is there.")


class Trial(Draft):
    """A pipeline to preview, with the step and the number of rows to show."""

    step: str | None = Field(default=None, description="By default the last.")
    rows: int = Field(default=20, ge=1, le=1000)


class Start(Body):
    """The options for running a pipeline. `due` runs it as of that time, and not now."""

    queue: bool = Field(default=False, description="Leave it to the daemon, and answer 202.")
    due: datetime | None = None


@router.get("/applications")
def list_applications(store: Store) -> list[ApplicationInfo]:
    """List the applications that a pipeline's steps can call.

    They are installed as Python packages, and never through this API.
    """
    return store.pipelines.applications()


@router.get("/applications/{application}")
def get_application(application: str, store: Store) -> ApplicationInfo:
    """Get an application's description, inputs and parameters."""
    return store.pipelines.application(application)


@router.get("/pipelines")
def list_pipelines(store: Store) -> list[Pipeline]:
    """List the saved pipelines."""
    return store.pipelines.list()


@router.post("/pipelines", status_code=201)
def create_pipeline(
    body: NewPipeline, store: Store, request: Request, response: Response
) -> Pipeline:
    """Save a new pipeline."""
    saved = store.pipelines.create(body.definition, paused=body.paused, author=body.author)
    response.headers["Location"] = f"{request.url.path}/{quote(saved.key)}"
    return _with_etag(saved, response)


@router.post("/pipeline-checks")
def check_pipeline(body: Draft, store: Store) -> Checked:
    """Find the mistakes and warnings in a pipeline's definition, without saving it."""
    return store.pipelines.check(body.definition)


@router.post("/pipeline-previews")
def preview_pipeline(body: Trial, store: Store) -> Preview:
    """Run a definition and get the first rows of one step. Nothing is saved or committed."""
    return store.pipelines.preview(body.definition, step=body.step, rows=body.rows)


@router.get("/pipeline-statuses")
def list_statuses(store: Store, runs: _Runs = 1) -> list[Status]:
    """List every pipeline's state, with its latest runs."""
    return store.pipelines.statuses(runs=runs)


@router.get("/pipelines/{pipeline}")
def get_pipeline(pipeline: str, store: Store, response: Response) -> Pipeline:
    """Get a saved pipeline. The ETag is its revision."""
    return _with_etag(store.pipelines.show(pipeline), response)


@router.put("/pipelines/{pipeline}")
def update_pipeline(
    pipeline: str,
    body: ChangedPipeline,
    store: Store,
    precondition: Precondition,
    response: Response,
) -> Pipeline:
    """Replace a pipeline's definition.

    This needs `If-Match`, `revision` or `force`, so that no edit is overwritten by accident.
    """
    _refuse_other_name(store, store.pipelines.show(pipeline), body.definition)
    with precondition.revision(body.revision) as revision:
        force = body.force and revision is None
        saved = store.pipelines.update(
            body.definition, revision=revision, force=force, author=body.author
        )
    return _with_etag(saved, response)


@router.delete("/pipelines/{pipeline}")
def delete_pipeline(pipeline: str, store: Store) -> Pipeline:
    """Remove a pipeline and the record of its runs. Its datasets stay."""
    return store.pipelines.delete(pipeline)


@router.post("/pipelines/{pipeline}/pause")
def pause_pipeline(pipeline: str, store: Store, response: Response) -> Pipeline:
    """Stop a pipeline from running by itself, and cancel the run that has not started."""
    return _with_etag(store.pipelines.pause(pipeline), response)


@router.post("/pipelines/{pipeline}/resume")
def resume_pipeline(pipeline: str, store: Store, response: Response) -> Pipeline:
    """Let a paused pipeline run by itself again."""
    return _with_etag(store.pipelines.resume(pipeline), response)


@router.post("/pipelines/{pipeline}/run", responses={202: {"model": PipelineRun}})
def run_pipeline(
    pipeline: str, store: Store, response: Response, body: Start | None = None
) -> PipelineRun:
    """Run a pipeline in the server, and answer when it has ended.

    With `queue`, the run is left to the daemon and the answer is 202 at once.
    """
    start = body or Start()
    response.status_code = 202 if start.queue else 200
    return store.pipelines.run(pipeline, queue=start.queue, due=start.due)


@router.get("/pipelines/{pipeline}/status")
def get_status(pipeline: str, store: Store, runs: _Runs = 10) -> Status:
    """Get what a pipeline waits for, when it is due, and how its latest runs ended."""
    return store.pipelines.status(pipeline, runs=runs)


@router.post("/datasets/{dataset}/reproduction")
def reproduce_version(revisions: Revisions, store: Store, at: At = None) -> Rebuilt:
    """Build a derived version again from its recorded steps and inputs, and compare the two.

    Nothing is committed.
    """
    return store.pipelines.rebuild(revisions.resolved(at))


def _refuse_other_name(store: "odvs.Store", own: Pipeline, definition: object) -> None:
    """Raise InputError if a definition's name is not that of the pipeline being updated.

    The library finds the pipeline by that name, so it would otherwise update another one.
    """
    if not isinstance(definition, dict) or (name := definition.get("name")) is None:
        return
    with suppress(odvs.InputError):
        if store.pipelines.show(str(name)).key == own.key:
            return
    raise odvs.InputError(
        f'The definition is not named as the pipeline "{own.name}".',
        "A pipeline keeps its name. Create another, and delete this one.",
    )


def _with_etag(pipeline: Pipeline, response: Response) -> Pipeline:
    """Send a pipeline's revision as the ETag, and return the pipeline."""
    set_etag(response, pipeline.revision)
    return pipeline
