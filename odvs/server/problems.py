"""The API's error responses: their body, their HTTP statuses, and the handlers that make them."""

import logging
from collections.abc import Mapping
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

import odvs
from odvs.access import ForbiddenSourceError
from odvs.catalog import Entry, EntryConflictError
from odvs.pipelines import DefinitionError

Code = Literal[
    "unauthorized",
    "forbidden",
    "forbidden_source",
    "not_found",
    "method_not_allowed",
    "conflict",
    "rejected",
    "stale",
    "too_large",
    "not_json",
    "invalid",
    "internal",
    "storage",
]
_STATUSES: dict[Code, int] = {
    "unauthorized": 401,
    "forbidden": 403,
    "forbidden_source": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "rejected": 409,
    "stale": 412,
    "too_large": 413,
    "not_json": 415,
    "invalid": 422,
    "internal": 500,
    "storage": 503,
}
STATUS_DESCRIPTIONS = {
    401: "The token is missing or wrong",
    403: "A source outside the allowed roots, a cross-site write, or a foreign Host",
    404: "No such dataset, revision, term or pipeline",
    409: "A name or source is taken, `revision` is out of date, or a rule refused",
    412: "`If-Match` is out of date",
    413: "The body is over ODVS_API_BODY_LIMIT",
    415: "The body is not application/json",
    422: "The request is not valid",
    503: "The registry, the Iceberg catalog or the warehouse failed",
}
# An error gets the code of the first class that it is an instance of.
_CODES: list[tuple[type[odvs.OdvsError], Code]] = [
    (ForbiddenSourceError, "forbidden_source"),
    (odvs.NotFoundError, "not_found"),
    (odvs.InputError, "invalid"),
    (odvs.ConflictError, "conflict"),
    (odvs.RejectedError, "rejected"),
    (odvs.OdvsError, "storage"),
]
_MAX_PROBLEMS = 20

_log = logging.getLogger("odvs.server")


class Problem(BaseModel):
    """The body of every error response.

    `error` is a code for programs. `cause` and `remedy` are what the command line would print.
    """

    error: Code
    cause: str
    remedy: str = ""
    problems: list[str] = Field(default=[], description="Each mistake, after its field's name.")
    entry: Entry | None = Field(
        default=None, description="The entry that the request clashed with."
    )


class RefusedError(Exception):
    """An error response for which the library has no exception, such as a missing token."""

    def __init__(
        self, error: Code, cause: str, remedy: str = "", entry: Entry | None = None
    ) -> None:
        super().__init__(cause)
        self.problem = Problem(error=error, cause=cause, remedy=remedy, entry=entry)


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    """Build the JSON response for a problem, with the HTTP status of its code."""
    if problem.error == "unauthorized":
        headers = {"WWW-Authenticate": "Bearer"}
    status = _STATUSES[problem.error]
    return Response(problem.model_dump_json(), status, headers, "application/json")


def handle_errors(app: FastAPI) -> None:
    """Install the handlers that turn ODVS, validation and routing errors into problem responses."""

    @app.exception_handler(RefusedError)
    async def refused(_: Request, error: RefusedError) -> Response:
        return problem_response(error.problem)

    @app.exception_handler(odvs.OdvsError)
    async def library_error(_: Request, error: odvs.OdvsError) -> Response:
        code = next(code for kind, code in _CODES if isinstance(error, kind))
        if code == "storage":
            _log.error("%s", error.cause)
        return problem_response(
            Problem(
                error=code,
                cause=_escape_surrogates(error.cause),
                remedy=_escape_surrogates(error.remedy),
                problems=error.problems if isinstance(error, DefinitionError) else [],
                entry=error.entry if isinstance(error, EntryConflictError) else None,
            )
        )

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        # FastAPI's own answer repeats the input, which may hold a password.
        problems = [
            f"{'.'.join(map(str, found['loc']))}: {found['msg'].removeprefix('Value error, ')}"
            for found in error.errors()[:_MAX_PROBLEMS]
        ]
        cause, remedy = f"The request is not valid: {problems[0]}.", "/docs describes each route."
        return problem_response(
            Problem(error="invalid", cause=cause, remedy=remedy, problems=problems)
        )

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        known: dict[int, tuple[Code, str]] = {
            404: ("not_found", "There is no such route."),
            405: ("method_not_allowed", f"This route does not take {request.method}."),
        }
        code, cause = known.get(error.status_code, ("invalid", "The request cannot be read."))
        problem = Problem(error=code, cause=cause, remedy="/docs describes each route.")
        return problem_response(problem, error.headers)


def _escape_surrogates(message: str) -> str:
    """Make a message safe for JSON. It may quote a file's name, which need not be valid UTF-8."""
    return message.encode(errors="backslashreplace").decode()
