"""Assembling the FastAPI app from its routes, error handlers and guard."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

import odvs
from odvs.access import check_binding
from odvs.server import monitoring, problems
from odvs.server.guard import ApiGuard
from odvs.server.request_checks import refuse_unknown_parameters
from odvs.server.routes import (
    changes,
    datasets,
    glossary,
    pipelines,
    publishing,
    registry,
    versions,
)

_DESCRIPTION = """Describe and find datasets, read their versions, and run pipelines.

`{dataset}` is an entry's id or any spelling of its name. `at` is what follows the @ of a revision:
a version, branch, snapshot id, time or schema range such as `1.x`.
"""
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": problems.Problem, "description": meaning}
    for status, meaning in problems.STATUS_DESCRIPTIONS.items()
}


def create_app(store: "odvs.Store | None" = None) -> FastAPI:
    """Build the REST API's app for a store, by default the one that the environment describes."""
    store = store or odvs.open(progress=False)
    # The address is not known here. Without a token the guard answers loopback alone.
    check_binding(store.settings, "localhost")
    app = FastAPIOffline(
        title="ODVS",
        version=version("odvs"),
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # Each route shows its own models. Listing them all again makes the page slow.
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": -1},
    )
    app.state.store = store
    # The guard checks the token. This only tells /docs to ask for it.
    bearer = HTTPBearer(auto_error=False, description="ODVS_API_TOKEN")
    secured = [Depends(bearer)] if store.settings.api_token else []
    checks = [*secured, Depends(refuse_unknown_parameters)]
    api = APIRouter(prefix="/api/v1", responses=_ERROR_RESPONSES, dependencies=checks)
    for routes in (datasets, versions, changes, publishing, glossary, registry, pipelines):
        api.include_router(routes.router)
    app.include_router(api)
    app.include_router(monitoring.health_router)
    app.include_router(monitoring.metrics_router, responses=_ERROR_RESPONSES, dependencies=secured)
    app.add_route("/", lambda _: RedirectResponse("docs"), include_in_schema=False)
    problems.handle_errors(app)
    app.add_middleware(ApiGuard, settings=store.settings)
    return app
