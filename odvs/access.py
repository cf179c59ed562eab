"""What the servers let in: where they may listen, who may ask, and which sources are read."""

import hmac
import ipaddress
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from odvs.errors import InputError
from odvs.settings import Settings

if TYPE_CHECKING:
    from odvs.catalog import Entry
    from odvs.registry.entry import GivenField
    from odvs.store import Store

__all__ = [
    "ForbiddenSourceError",
    "Settings",
    "check_binding",
    "detect_columns",
    "is_loopback",
    "register_source",
    "token_matches",
    "vet_source",
]

_NOT_READ = "The source was not read, so its schema is not known: ODVS_ALLOWED_SOURCES is not set."


class ForbiddenSourceError(InputError):
    """A source lies outside ODVS_ALLOWED_SOURCES."""


def is_loopback(host: str) -> bool:
    """By its spelling alone: what a name resolves to is up to whoever owns the name."""
    try:
        return ipaddress.ip_address(host.removeprefix("[").removesuffix("]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_binding(settings: Settings, host: str) -> None:
    """Refuse to serve without a token where one is needed, or with roots that cannot be read."""
    if settings.api_token is None and (settings.env == "production" or not is_loopback(host)):
        where = "With ODVS_ENV=production" if is_loopback(host) else f"On {host or 'every address'}"
        raise InputError(
            f"{where}, the server needs a token.",
            "Set ODVS_API_TOKEN to a long random text, such as `openssl rand -hex 32` prints.",
        )
    if settings.allowed_sources:
        from odvs.sources.locations.allowed_roots import parse_roots

        parse_roots(settings.allowed_sources)


def token_matches(settings: Settings, given: str | None) -> bool:
    """In constant time. Nothing matches where no token is set."""
    if settings.api_token is None or given is None:
        return False
    wanted = settings.api_token.get_secret_value().encode()
    return hmac.compare_digest(given.encode(errors="backslashreplace"), wanted)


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
    """`registry.register` for a source that a server was given.

    With no roots set, nothing is read and the entry's warnings say so. With roots, a source that
    would be read to detect its schema must lie under them, also after links and redirects.
    """
    settings = store.settings
    if source is None or not detect or fields.get("schema_fields"):
        return store.registry.register(name, source, detect=False, **fields)
    if not settings.allowed_sources:
        return store.registry.register(name, source, detect=False, **fields).warning(_NOT_READ)
    with _vetting(settings, source) as vet:
        return store.registry.register(name, source, vet=vet, **fields)


def detect_columns(store: "Store", source: str) -> tuple[list["GivenField"], list[str]]:
    """The columns of a source that `register_source` would read, or else a warning."""
    from odvs.catalog.register import detect_fields

    if not store.settings.allowed_sources:
        return [], [_NOT_READ]
    with _vetting(store.settings, source) as vet:
        return detect_fields(store._backend, source, vet)


@contextmanager
def _vetting(settings: Settings, source: str) -> Iterator[Callable[[str], None]]:
    """Vet the source, and give the function that vets each address that it leads to."""
    try:
        vet_source(settings, source)
        yield partial(vet_source, settings)
    except ForbiddenSourceError as error:
        # Where a link or a redirect leads is not for the caller to learn.
        raise ForbiddenSourceError(
            "The source leads outside those that this server may read.",
            f"{error.remedy} To register it unread, give its schema or turn detection off.",
        ) from None
