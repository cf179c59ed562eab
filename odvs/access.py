"""Access rules for the REST API and the explorer.

They say where a server may listen, which requests it answers, and which sources it may read.
"""

import hmac
import ipaddress
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from odvs.errors import InputError
from odvs.settings import Settings

if TYPE_CHECKING:
    from starlette.requests import HTTPConnection

    from odvs.catalog import Entry
    from odvs.registry.entry import GivenField
    from odvs.store import Store

__all__ = [
    "ForbiddenRequestError",
    "ForbiddenSourceError",
    "Settings",
    "check_binding",
    "check_host_and_origin",
    "detect_columns",
    "is_loopback",
    "register_source",
    "same_secret",
    "token_matches",
    "vet_source",
]

_NOT_READ = "The source was not read, so its schema is not known: ODVS_ALLOWED_SOURCES is not set."


class ForbiddenRequestError(InputError):
    """A request comes from a machine or a web page that the server does not answer."""


class ForbiddenSourceError(InputError):
    """A source lies outside ODVS_ALLOWED_SOURCES."""


def is_loopback(host: str) -> bool:
    """Tell whether a host is spelled as this machine: localhost or a loopback address.

    No name is resolved, because its owner could point it elsewhere later.
    """
    try:
        return ipaddress.ip_address(host.removeprefix("[").removesuffix("]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_binding(settings: Settings, host: str) -> None:
    """Raise InputError unless a server may start on `host` with these settings.

    It needs a token in production and on any address but loopback, and ODVS_ALLOWED_SOURCES must be
    valid.
    """
    if settings.api_token is None and (settings.env == "production" or not is_loopback(host)):
        where = "With ODVS_ENV=production" if is_loopback(host) else f"On {host or 'every address'}"
        raise InputError(
            f"{where}, the server needs a token.",
            "Set ODVS_API_TOKEN to a long random text, such as `openssl rand -hex 32` prints.",
        )
    if settings.allowed_sources:
        from odvs.sources.locations.allowed_roots import parse_roots

        parse_roots(settings.allowed_sources)


def check_host_and_origin(settings: Settings, request: "HTTPConnection") -> None:
    """Raise ForbiddenRequestError unless a request or websocket comes from where it may.

    Without a token, it must come from this machine and name a loopback host. With or without
    one, another site's page may only link to the server.
    """
    has_token = settings.api_token is not None
    # With DNS rebinding, a page's own name points at 127.0.0.1. Only the Host header shows that.
    host = re.sub(r":\d*$", "", request.headers.get("Host", ""))
    is_local = is_loopback(host) and (request.client is None or is_loopback(request.client.host))
    if not (has_token or is_local):
        raise ForbiddenRequestError(
            "Without a token, this server answers only on this machine, as localhost or 127.0.0.1.",
            "Use that address, or set ODVS_API_TOKEN on the server.",
        )
    if _is_cross_site(request, may_be_proxied=has_token):
        raise ForbiddenRequestError("This server takes no requests from a page of another site.")


def _is_cross_site(request: "HTTPConnection", may_be_proxied: bool) -> bool:
    """Tell whether another site's page made the request, other than by a link that was followed.

    Only browsers send the headers that show it, and a page cannot set them.
    """
    headers = request.headers
    site, origin = headers.get("Sec-Fetch-Site"), headers.get("Origin")
    if site in ("same-origin", "none"):
        # A proxy may have rewritten Host, so that Origin no longer matches it.
        if may_be_proxied:
            return False
    # An image or a frame sends no Origin, and could start one export after another.
    elif site is not None and not _is_followed_link(request):
        return True
    try:
        return origin is not None and urlsplit(origin).netloc.lower() != headers["Host"].lower()
    except (ValueError, KeyError):
        return True


def _is_followed_link(request: "HTTPConnection") -> bool:
    """Tell whether a request is a browser's GET of a whole page, and not of a frame or an image."""
    return (
        request.scope.get("method", "GET") == "GET"
        and request.headers.get("Sec-Fetch-Mode") == "navigate"
        and request.headers.get("Sec-Fetch-Dest") not in ("iframe", "frame", "embed", "object")
    )


def token_matches(settings: Settings, given: str | None) -> bool:
    """Tell whether `given` is the server's token. Nothing matches where no token is set."""
    token = settings.api_token
    return token is not None and same_secret(given, token.get_secret_value())


def same_secret(given: str | None, wanted: str) -> bool:
    """Tell whether `given` equals a secret, comparing in constant time."""
    return given is not None and hmac.compare_digest(
        given.encode(errors="backslashreplace"), wanted.encode()
    )


def vet_source(settings: Settings, uri: str) -> None:
    """Raise ForbiddenSourceError unless all that `uri` names lies under an allowed root."""
    from odvs.lineage.naming import without_jdbc
    from odvs.sources.locations.allowed_roots import lies_under, parse_roots
    from odvs.sources.locations.uris import public_uri

    source = without_jdbc(uri)
    if not lies_under(parse_roots(settings.allowed_sources), source):
        raise ForbiddenSourceError(
            f"{public_uri(source)} leads outside the sources that this server may read.",
            "Name a source under ODVS_ALLOWED_SOURCES, or have its root added there.",
        )


def register_source(
    store: "Store", name: str, source: str | None, *, detect: bool = True, **fields: Any
) -> "Entry":
    """Register a dataset for a server's caller, reading the source only where that is allowed.

    Without ODVS_ALLOWED_SOURCES, nothing is read and the entry's warnings say so. With it, a source
    that would be read to detect its schema must lie under an allowed root, also after links and
    redirects.
    """
    settings = store.settings
    if source is None or not detect or fields.get("schema_fields"):
        return store.registry.register(name, source, detect=False, **fields)
    if not settings.allowed_sources:
        return store.registry.register(name, source, detect=False, **fields).warning(_NOT_READ)
    with _vetting(settings, source) as vet:
        return store.registry.register(name, source, vet=vet, **fields)


def detect_columns(store: "Store", source: str) -> tuple[list["GivenField"], list[str]]:
    """Detect a source's columns for a server's caller, and return them with any warnings.

    The source is read only if `register_source` would read it.
    """
    from odvs.catalog.register import detect_fields

    if not store.settings.allowed_sources:
        return [], [_NOT_READ]
    with _vetting(store.settings, source) as vet:
        return detect_fields(store._backend, source, vet)


@contextmanager
def _vetting(settings: Settings, source: str) -> Iterator[Callable[[str], None]]:
    """Check that a source is allowed, and yield the same check for the addresses it leads to."""
    try:
        vet_source(settings, source)
        yield partial(vet_source, settings)
    except ForbiddenSourceError as error:
        # The first message is replaced, so that the caller cannot learn where a link leads.
        raise ForbiddenSourceError(
            "The source leads outside those that this server may read.",
            f"{error.remedy} To register it unread, give its schema or turn detection off.",
        ) from None
