"""Whether a source lies under one of the roots that a server may read."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from odvs.errors import InputError
from odvs.sources.locations.local import list_local, local_path
from odvs.sources.locations.patterns import WILDCARDS, PathPattern
from odvs.sources.locations.uris import Uri, public_uri

_SERVER = re.compile(r"(\[[\da-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.I | re.A)
_PORTS = {"http": 80, "https": 443, "postgres": 5432}
# Any other of libpq's parameters may choose another server, or name a file.
_PLAIN_PARAMETERS = {"host", "port", "dbname", "user", "password", "sslmode", "connect_timeout"}


class SourceLocation(NamedTuple):
    """The location of a source or of an allowed root: a server, or `file`, and the path on it."""

    server: str
    names: tuple[str, ...]

    def holds(self, other: "SourceLocation") -> bool:
        """Tell whether another location is this one or lies below it."""
        return self.server == other.server and other.names[: len(self.names)] == self.names


def parse_roots(text: str | None) -> list[SourceLocation]:
    """Parse the comma-separated roots of ODVS_ALLOWED_SOURCES, and refuse an invalid one."""
    return [_parse_root(item.strip()) for item in (text or "").split(",") if item.strip()]


def lies_under(roots: list[SourceLocation], source: str) -> bool:
    """Tell whether a source lies under one of the allowed roots.

    A folder or glob does only if each of its files does, once links are followed.
    """

    def held(place: SourceLocation | None) -> bool:
        return place is not None and any(root.holds(place) for root in roots)

    if not source or not source.isprintable():
        return False
    if (uri := Uri.parse(source)) is not None and uri.kind != "file":
        return held(_database_location(uri) if uri.kind == "postgres" else _remote_location(uri))
    text = re.sub(r"(?i)^file://", "", source)
    # A file:// URI is tried as it is and decoded. Nothing outside the roots is even listed.
    if not all(
        held(_search_start(path)) for path in {text, text if text == source else unquote(text)}
    ):
        return False
    try:
        files = list_local(source)
    except InputError:
        # Reading it will fail in the same way, and say why.
        return True
    # A name that is not text comes back escaped, and then cannot be followed.
    paths = [file.uri.removeprefix("file://") for file in files]
    return all(os.path.lexists(path) and held(_local_location(path)) for path in paths)


def _parse_root(text: str) -> SourceLocation:
    """Parse one allowed root, and refuse one that is relative, has wildcards or names no server."""
    place: SourceLocation | None
    if (uri := Uri.parse(text)) is None or uri.kind == "file":
        path = local_path(re.sub(r"(?i)^file://", "", text))
        place = _local_location(str(path)) if path.is_absolute() else None
    elif uri.kind == "postgres":
        server, _, database = uri.address.partition("/")
        named = _server("postgres", server)
        names = (unquote(database.rstrip("/")),) if database else ()
        place = SourceLocation(named, names) if named else None
    else:
        place = _remote_location(uri)
    if place is None or WILDCARDS & set("".join(place.names)):
        raise InputError(
            f"ODVS_ALLOWED_SOURCES is not valid: {public_uri(text)} cannot be a root.",
            "List, with commas and without wildcards: absolute folders, s3://bucket/prefix, "
            "https://host/prefix, postgres://host:port or postgres://host:port/database.",
        )
    return place


def _local_location(path: str) -> SourceLocation:
    """Return the location of a local path, with its links followed."""
    return SourceLocation("file", Path(os.path.realpath(local_path(path))).parts)


def _search_start(path: str) -> SourceLocation | None:
    """Return the location of a local file or folder, or of the folder in which a glob begins.

    Return None for a path with a NUL, and for a glob that climbs with `..`.
    """
    if "\0" in path:
        return None
    if WILDCARDS.isdisjoint(path) or os.path.lexists(local_path(path)):
        return _local_location(path)
    pattern = PathPattern.of_glob(local_path(path).as_posix())
    return None if ".." in pattern.segments else _local_location(pattern.base or ".")


def _server(scheme: str, text: str) -> str | None:
    """Write a host and optional port as `scheme://host:port`, or return None if invalid."""
    found = _SERVER.fullmatch(text)
    return found and f"{scheme}://{found[1].lower()}:{int(found[2] or _PORTS[scheme])}"


def _remote_location(uri: Uri) -> SourceLocation | None:
    """Return the location of an S3 or HTTP URI, or None for any other or an ambiguous one."""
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
    return None if server is None or _climbs(path) else SourceLocation(server, tuple(names))


def _climbs(path: str) -> bool:
    """Tell whether any server could read a URL's path as having a `..` in it.

    Servers differ in how often they decode, and in what they take for a separator.
    """
    while (decoded := unquote(path)) != path:
        path = decoded
    return any(name.strip() == ".." for name in re.split(r"[/\\;\0]", path))


def _database_location(uri: Uri) -> SourceLocation | None:
    """Return the server and database of a PostgreSQL URI, or None if they are not certain."""
    from odvs.sources.locations.postgres.table import TableSource

    try:
        given = TableSource.parse(uri).connection
    except InputError:
        return None
    host = f"[{given['host']}]" if ":" in given.get("host", "") else given.get("host", "")
    server = _server("postgres", f"{host}:{given.get('port', _PORTS['postgres'])}")
    if server is None or not given.keys() <= _PLAIN_PARAMETERS:
        return None
    return SourceLocation(server, (given.get("dbname", ""),))
