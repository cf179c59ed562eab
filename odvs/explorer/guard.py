"""The access check and sign-in before the explorer's pages, files, uploads and websocket."""

import secrets
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from odvs.access import (
    ForbiddenRequestError,
    Settings,
    check_host_and_origin,
    same_secret,
    token_matches,
)
from odvs.explorer.style import sign_in_page

# This path needs no sign-in, because it only says "ok" to whatever supervises the process.
HEALTH = "/_stcore/health"
# This script reloads an open page when a restart has ended its sign-in. Without it, Streamlit
# would only show the status 401.
SIGN_IN_AGAIN = """
window.odvsSignIn ??= setInterval(async () => {
  const answer = await fetch("/_stcore/host-config", {cache: "no-store"}).catch(() => null);
  if (answer?.status === 401) location.reload();
}, 2000);
"""
_MAX_FORM_BYTES = 16_384
_POLICY_VIOLATION = 1008
_HEADERS = {
    # Streamlit, Plotly and Graphviz need the inline and eval parts. No other origin is allowed.
    "content-security-policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'self'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class ExplorerGuard:
    """ASGI middleware that refuses foreign requests, and asks for the token if one is set."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        # The cookie does not hold the token, since a browser sends it to every port of the host.
        self._cookie_secret = secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (scope["type"], scope["path"]) == ("http", HEALTH):
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        connection = HTTPConnection(scope)
        refusal = self._refusal(connection)
        if refusal is None and self._is_signed_in(connection):
            return await self._app(scope, receive, send_with_headers)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        response = (
            PlainTextResponse(refusal, 403)
            if refusal
            else await self._sign_in(Request(scope, receive))
        )
        return await response(scope, receive, send_with_headers)

    def _refusal(self, connection: HTTPConnection) -> str | None:
        """Return why the request is refused whoever makes it, or None if it is not."""
        try:
            # Streamlit's own check trusts any local port, and asks the web about other origins.
            check_host_and_origin(self._settings, connection)
        except ForbiddenRequestError as error:
            return str(error)
        return None

    def _is_signed_in(self, connection: HTTPConnection) -> bool:
        """Tell whether a request has the sign-in cookie, or no token is set."""
        given = connection.cookies.get(_cookie_name(connection))
        return self._settings.api_token is None or same_secret(given, self._cookie_secret)

    async def _sign_in(self, request: Request) -> Response:
        """Show the sign-in form or, if the right token was posted, set the cookie and redirect.

        The form posts to the URL that was asked for, so a shared link survives the sign-in.
        """
        if request.method != "POST" or not token_matches(
            self._settings, await _posted_token(request)
        ):
            page = sign_in_page(refused=request.method == "POST")
            return HTMLResponse(page, 401, {"cache-control": "no-store"})
        # With two slashes in front, the browser would take the path for another host.
        path, query = request.scope["path"].lstrip("/\\"), request.url.query
        response = RedirectResponse(f"/{path}{'?' if query else ''}{query}", 303)
        secure = request.url.scheme == "https"
        response.set_cookie(
            _cookie_name(request), self._cookie_secret, httponly=True, secure=secure
        )
        return response


def _cookie_name(connection: HTTPConnection) -> str:
    """Name the cookie after the server's port, so that explorers on one host do not share it."""
    _, port = connection.scope.get("server") or ("", "")
    return f"odvs_explorer_{port}"


async def _posted_token(request: Request) -> str | None:
    """Read the token from a posted sign-in form. A form that is too long gives None."""
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            return None
    return next(iter(parse_qs(body.decode(errors="replace")).get("token", [])), None)
