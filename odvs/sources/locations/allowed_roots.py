"""Whether a source lies under one of the roots that a server may read."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from odvs.errors import InputError
from odvs.sources.locations.local import list_local, local_path
from odvs.sources.locations.patterns import WILDCARDS, Pattern
from odvs.sources.locations.uris import Uri, public_uri

_SERVER = re.compile(r"(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.I | re.A)
_PORTS = {"http": 80, "https": 443, "postgres": 5432}
# Any other of libpq's parameters may choose another server, or name a file.
_PLAIN_PARAMETERS = {"host", "port", "dbname", "user", "password", "sslmode", "connect_timeout"}


class Place(NamedTuple):
    """A server, or `file`, and the names that lead down from it."""

    server: str
    names: tuple[str, ...]

    def holds(self, other: "Place") -> bool:
        return self.server == other.server and other.names[: len(self.names)] == self.names


def parse_roots(text: str | None) -> list[Place]:
    return [_root(item.strip()) for item in (text or "").split(",") if item.strip()]


def lies_under(roots: list[Place], source: str) -> bool:
    """A folder or glob does only if each of its files does, once links are followed."""

    def held(place: Place | None) -> bool:
        return place is not None and any(root.holds(place) for root in roots)

    if not source or not source.isprintable():
        return False
    if (uri := Uri.parse(source)) is not None and uri.kind != "file":
        return held(_table(uri) if uri.kind == "postgres" else _remote(uri))
    text = re.sub(r"(?i)^file://", "", source)
    # A file:// URI is tried as it is and decoded. Nothing outside the roots is even listed.
    if not all(held(_start(path)) for path in {text, text if text == source else unquote(text)}):
        return False
    try:
        files = list_local(source)
    except InputError:
        # Reading it will fail in the same way, and say why.
        return True
    # A name that is not text comes back escaped, and then cannot be followed.
    paths = [file.uri.removeprefix("file://") for file in files]
    return all(os.path.lexists(path) and held(_file(path)) for path in paths)


def _root(text: str) -> Place:
    place: Place | None
    if (uri := Uri.parse(text)) is None or uri.kind == "file":
        path = local_path(re.sub(r"(?i)^file://", "", text))
        place = _file(str(path)) if path.is_absolute() else None
    elif uri.kind == "postgres":
        server, _, database = uri.address.partition("/")
        named = _server("postgres", server)
        names = (unquote(database.rstrip("/")),) if database else ()
        place = Place(named, names) if named else None
    else:
        place = _remote(uri)
    if place is None or WILDCARDS & set("".join(place.names)):
        raise InputError(
            f"ODVS_ALLOWED_SOURCES is not valid: {public_uri(text)} cannot be a root.",
            "List, with commas and without wildcards: absolute folders, s3://bucket/prefix, "
            "https://host/prefix, postgres://host:port or postgres://host:port/database.",
        )
    return place


def _file(path: str) -> Place:
    return Place("file", Path(os.path.realpath(local_path(path))).parts)


def _start(path: str) -> Place | None:
    """The file or folder, or the folder in which a glob begins."""
    if "\0" in path:
        return None
    if WILDCARDS.isdisjoint(path) or os.path.lexists(local_path(path)):
        return _file(path)
    pattern = Pattern.of_glob(local_path(path).as_posix())
    return None if ".." in pattern.segments else _file(pattern.base or ".")


def _server(scheme: str, text: str) -> str | None:
    found = _SERVER.fullmatch(text)
    return found and f"{scheme}://{found[1].lower()}:{int(found[2] or _PORTS[scheme])}"


def _remote(uri: Uri) -> Place | None:
    if set("/?#\\") & set(uri.credentials or ""):
        # Programs disagree on which part of it is the host.
        return None
    if uri.kind == "s3":
        bucket, _, path = uri.address.partition("/")
        server, names = f"s3://{bucket}" if bucket else None, path.split("/")
    elif uri.kind == "http":
        host, _, path = re.split(r"[?#]", uri.address)[0].partition("/")
        server, names = _server(uri.scheme, host), [unquote(name) for name in path.split("/")]
    else:
        return None
    while names and not names[-1]:
        names.pop()
    return None if server is None or _climbs(path) else Place(server, tuple(names))


def _climbs(path: str) -> bool:
    """Servers differ in how often they decode, and in what they take for a separator."""
    while (decoded := unquote(path)) != path:
        path = decoded
    return any(name.strip() == ".." for name in re.split(r"[/\\;\0]", path))


def _table(uri: Uri) -> Place | None:
    from odvs.sources.locations.postgres.table import TableSource

    try:
        given = TableSource.parse(uri).connection
    except InputError:
        return None
    host = f"[{given['host']}]" if ":" in given.get("host", "") else given.get("host", "")
    server = _server("postgres", f"{host}:{given.get('port', _PORTS['postgres'])}")
    if server is None or not given.keys() <= _PLAIN_PARAMETERS:
        return None
    return Place(server, (given.get("dbname", ""),))
