"""What every request passes before a route sees it: who asks, from where, and with what."""

import logging
import re
import time
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from odvs.access import Settings, is_loopback, token_matches
from odvs.server.problems import Problem, RefusedError, answer
from odvs.server.request_checks import check_address, check_body

_WITHOUT_TOKEN = re.compile(r"/(healthz|openapi\.json|docs|docs/static/[\w.-]+)?")
_READING = ("GET", "HEAD", "OPTIONS")
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    # Swagger UI starts from a script in its page.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'",
}
_FAILED = Problem(
    error="internal", cause="The server failed unexpectedly.", remedy="Its log has the details."
)

_log = logging.getLogger("odvs.server")


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.monotonic(), 0

        async def answering(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            body = await self._admit(Request(scope, receive))
            await self._app(scope, _replaying(body, receive), answering)
        except RefusedError as error:
            await answer(error.problem)(scope, receive, answering)
        except ClientDisconnect:
            return None
        except Exception:
            _log.exception("The request failed.")
            if not status:
                await answer(_FAILED)(scope, receive, answering)
        _log_request(scope, status, time.monotonic() - began)
        return None

    async def _admit(self, request: Request) -> bytes:
        """The body. It is not read until the caller is known."""
        scope, headers = request.scope, request.headers
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if self._settings.api_token is None:
            _refuse_foreign(request)
        elif not _WITHOUT_TOKEN.fullmatch(path):
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not token_matches(self._settings, token.strip()):
                raise RefusedError(
                    "unauthorized",
                    "The token is missing or wrong.",
                    "Send the server's ODVS_API_TOKEN as Authorization: Bearer TOKEN.",
                )
        if request.method not in _READING and _is_cross_site(headers):
            raise RefusedError("forbidden", "A page of another site may change nothing here.")
        check_address(scope.get("raw_path") or b"", scope["query_string"])
        if body := await self._body(request):
            await run_in_threadpool(check_body, body, headers.get("Content-Type", ""))
        return body

    async def _body(self, request: Request) -> bytes:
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


def _refuse_foreign(request: Request) -> None:
    """A page whose own name was pointed at 127.0.0.1 is not cross-site, but its Host shows it."""
    host = re.sub(r":\d*$", "", request.headers.get("Host", ""))
    if not is_loopback(host) or (request.client and not is_loopback(request.client.host)):
        raise RefusedError(
            "forbidden",
            "Without a token, this server answers only on this machine, as localhost or 127.0.0.1.",
            "Use that address, or set ODVS_API_TOKEN on the server.",
        )


def _is_cross_site(headers: Headers) -> bool:
    """Browsers send one of these headers with every write, and other clients neither."""
    if (site := headers.get("Sec-Fetch-Site")) is not None:
        return site not in ("same-origin", "none")
    if (origin := headers.get("Origin")) is None:
        return False
    try:
        return urlsplit(origin).netloc.lower() != headers.get("Host", "-").lower()
    except ValueError:
        return True


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    # No query and no path that could be a URI, since either may hold a password.
    path = re.sub(r"[^\w/. -].*", "…", scope["path"][:200], flags=re.S)
    facts = {"method": scope["method"], "path": path, "status": status}
    level = logging.DEBUG if path in ("/healthz", "/metrics") and status == 200 else logging.INFO
    extra = {"facts": facts | {"seconds": round(seconds, 4)}}
    _log.log(level, "%s %s %d in %.0f ms", *facts.values(), seconds * 1000, extra=extra)
