"""The middleware that checks each API request's origin, token and body before any route runs."""

import logging
import re
import time

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from odvs.access import ForbiddenRequestError, Settings, check_host_and_origin, token_matches
from odvs.server.problems import Problem, RefusedError, problem_response
from odvs.server.request_checks import check_body, check_url

_WITHOUT_TOKEN = re.compile(r"/(healthz|openapi\.json|docs|docs/static/[\w.-]+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    # Inline scripts are allowed because Swagger UI starts from one.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'",
}
_INTERNAL_ERROR = Problem(
    error="internal", cause="The server failed unexpectedly.", remedy="Its log has the details."
)

_log = logging.getLogger("odvs.server")


class ApiGuard:
    """ASGI middleware that checks each request, adds the security headers and logs the answer."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.monotonic(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            body = await self._admit(Request(scope, receive))
            await self._app(scope, _replaying(body, receive), send_with_headers)
        except RefusedError as error:
            await problem_response(error.problem)(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None
        except Exception:
            _log.exception("The request failed.")
            if not status:
                await problem_response(_INTERNAL_ERROR)(scope, receive, send_with_headers)
        _log_request(scope, status, time.monotonic() - began)
        return None

    async def _admit(self, request: Request) -> bytes:
        """Check a request and return its body, which is not read until the caller is known."""
        scope, headers = request.scope, request.headers
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            check_host_and_origin(self._settings, request)
        except ForbiddenRequestError as error:
            raise RefusedError("forbidden", error.cause, error.remedy) from None
        if self._settings.api_token is not None and not _WITHOUT_TOKEN.fullmatch(path):
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not token_matches(self._settings, token.strip()):
                raise RefusedError(
                    "unauthorized",
                    "The token is missing or wrong.",
                    "Send the server's ODVS_API_TOKEN as Authorization: Bearer TOKEN.",
                )
        check_url(scope.get("raw_path") or b"", scope["query_string"])
        if body := await self._read_body(request):
            await run_in_threadpool(check_body, body, headers.get("Content-Type", ""))
        return body

    async def _read_body(self, request: Request) -> bytes:
        """Read a request's body, and refuse it once it exceeds ODVS_API_BODY_LIMIT."""
        limit, body = self._settings.api_body_limit, bytearray()
        too_large = RefusedError(
            "too_large",
            f"The body is over {limit.human_readable(separator=' ')}.",
            "Send less, or raise ODVS_API_BODY_LIMIT on the server.",
        )
        stated = request.headers.get("Content-Length", "")
        if stated.isdecimal() and float(stated) > limit:
            raise too_large
        # A chunked body states no length.
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
        return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Return an ASGI `receive` that first hands over the body which the guard has already read."""
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    """Log a request's method, path, status and duration, without anything that may be secret."""
    # The query, and any part of the path that could be a URI, may hold a password.
    path = re.sub(r"[^\w/. -].*", "…", scope["path"][:200], flags=re.S)
    facts = {"method": scope["method"], "path": path, "status": status}
    level = logging.DEBUG if path in ("/healthz", "/metrics") and status == 200 else logging.INFO
    extra = {"facts": facts | {"seconds": round(seconds, 4)}}
    _log.log(level, "%s %s %d in %.0f ms", *facts.values(), seconds * 1000, extra=extra)
