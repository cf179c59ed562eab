"""Adding, listing and removing a store's remotes, and naming what a table remembers of each.

Remotes are properties of the Iceberg namespace, so all users of a store share them.
"""

import os
import re
from functools import partial
from urllib.parse import unquote

from odvs.backend import Backend
from odvs.errors import InputError, NotFoundError, RejectedError
from odvs.names import listed, quoted, suggestion
from odvs.remotes.results import Remote
from odvs.sources.locations.local import local_path
from odvs.sources.locations.uris import public_uri
from odvs.storage.metadata.table import REMOTE_BRANCH, Table
from odvs.storage.replication.commit import RefChanges, apply_ref_changes
from odvs.storage.write.refs import retry_on_conflict

_PREFIX = "odvs.remote."
_DEFAULT = "origin"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_S3 = re.compile(r"s3a?://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9](?:/(?!\.+(?:/|$))[\w.=-]+)*)/*")
# Text that is no local path: a scheme with any number of slashes, or ssh's user@host:path.
_NO_PATH = re.compile(r"\s*[\w+.-]{2,}:/|[^/]*@[^/]*:|[^/]*:[^/]*@")
# The width of the column in Iceberg's JDBC catalog.
_MAX_URI_LENGTH = 1000


def add_remote(backend: Backend, name: str, uri: str | os.PathLike[str]) -> Remote:
    """Register a remote under a name. Adding the same one again changes nothing."""
    if not _NAME.fullmatch(name):
        raise InputError(
            "A remote's name is up to 64 letters, digits and . _ -.",
            "It comes first, as in odvs remote add origin URI.",
        )
    remote = Remote(name=name, uri=normalize_uri(uri))
    for known in list_remotes(backend):
        if known.name == name and known != remote:
            raise RejectedError(
                f"Remote {quoted(name)} exists, at {known.uri}.",
                f"Choose another name, or first run odvs remote remove {name}.",
            )
    backend.catalog.set_properties({_PREFIX + name: remote.uri})
    return remote


def list_remotes(backend: Backend) -> list[Remote]:
    """List the store's remotes, in the order of their names."""
    properties = backend.catalog.properties() if backend.catalog.exists() else {}
    return [
        Remote(name=key.removeprefix(_PREFIX), uri=uri)
        for key, uri in sorted(properties.items())
        if key.startswith(_PREFIX)
    ]


def remove_remote(backend: Backend, name: str) -> Remote:
    """Unregister a remote, and remove what each dataset remembers of it.

    The remote's own files stay.
    """
    remote = choose_remote(backend, name)

    def forget(dataset: str) -> None:
        table = backend.catalog.load(dataset)
        holds = dict.fromkeys(
            tracking_tag(name, branch) for branch in tracked_branches(table, name)
        )
        known = [key for key in table.raw.properties if key.startswith(property_name(name, ""))]
        apply_ref_changes(backend.catalog, table, RefChanges({}, holds, dict.fromkeys(known)))

    for table in backend.catalog.load_each(backend.catalog.names())[0]:
        retry_on_conflict(partial(forget, table.name))
    backend.catalog.set_properties({}, [_PREFIX + name])
    return remote


def choose_remote(backend: Backend, name: str | None) -> Remote:
    """Look up a remote by name. Without a name, take the only one, or else `origin`."""
    known = {remote.name: remote for remote in list_remotes(backend)}
    wanted = name if name is not None else next(iter(known)) if len(known) == 1 else _DEFAULT
    if wanted in known:
        return known[wanted]
    others = f"Pass one of {listed(known)} as --remote, or add" if known else "Add"
    raise NotFoundError(
        f"There is no remote {quoted(public_uri(wanted))}.",
        f"{suggestion(wanted, known)}{others} one with odvs remote add NAME URI.",
    )


def normalize_uri(uri: str | os.PathLike[str]) -> str:
    """Turn a remote's URI into `s3://BUCKET/PREFIX` or an absolute path, or raise InputError.

    The error does not quote the URI, which may hold a secret.
    """
    text = os.fspath(uri)
    if found := _S3.fullmatch(text):
        location = f"s3://{found[1]}"
    elif text.startswith("file:///") and (path := unquote(text[len("file://") :])).isprintable():
        location = str(local_path(path).resolve())
    elif text.strip() and text.isprintable() and not _NO_PATH.match(text):
        location = str(local_path(text).resolve())
    else:
        raise InputError(
            "A remote is a folder, or s3://BUCKET/PREFIX with letters, digits and . _ - = in the "
            "prefix.",
            "Keys and the endpoint are no part of it. Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY "
            "and S3_ENDPOINT_URL.",
        )
    if len(location) > _MAX_URI_LENGTH:
        raise InputError(f"The remote's URI is longer than {_MAX_URI_LENGTH:,} characters.")
    return location


def tracking_tag(remote: str, branch: str) -> str:
    """Name the tag that tracks a remote's branch, which users read as REMOTE/BRANCH."""
    return f"{REMOTE_BRANCH}{remote}/{branch}"


def tracked_branches(table: Table | None, remote: str) -> dict[str, int]:
    """Return the snapshot id of each of a remote's branches, as of the last fetch or push."""
    prefix, holds = tracking_tag(remote, ""), table.holds if table else {}
    return {name.removeprefix(prefix): at for name, at in holds.items() if name.startswith(prefix)}


def property_name(remote: str, rest: str) -> str:
    """Name a table property that remembers something about one remote."""
    return f"{_PREFIX}{remote}/{rest}"
