"""Which files a URI names. Each kind of remote location is imported when it is first used."""

import glob
import re
from collections.abc import Collection
from pathlib import Path

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.settings import Settings
from odvs.sources.locations.found import FetchedFile, Listed
from odvs.sources.locations.local import find_local, list_local, local_path
from odvs.sources.locations.uris import Uri, public_uri


def fetch_files(
    uri: str, settings: Settings, workspace: Workspace, only: Collection[str] | None = None
) -> list[FetchedFile]:
    """Return the files that a URI names, downloaded if need be, in order of name.

    The URI may name a file, a folder, a glob or a database table.

    `only` narrows them to those with these URIs, each of which must be among them. A remote file is
    fetched into the workspace, and lasts as long as that does.
    """
    if (remote := _remote_uri(uri)) is None:
        return find_local(uri, only)
    if remote.kind == "s3":
        from odvs.sources.locations.s3 import fetch_objects

        return fetch_objects(remote, settings, workspace, only)
    if remote.kind == "http":
        from odvs.sources.locations.url import fetch_url

        return fetch_url(remote, settings, workspace, only)
    if remote.kind == "hf_hub":
        from odvs.sources.locations.hub.fetch import fetch_hub_files

        return fetch_hub_files(remote, settings, workspace, only)
    from odvs.sources.locations.postgres.fetch import fetch_table

    return fetch_table(remote, workspace, only)


def file_sizes(
    uri: str, settings: Settings, only: Collection[str] | None
) -> tuple[dict[str, int], tuple[str, ...]] | None:
    """Return the size of each of a source's files by URI, and any warnings, without fetching.

    Return None for a source that is neither local nor in S3, where only fetching tells.
    """
    if (remote := _remote_uri(uri)) is None:
        found = find_local(uri, only)
        return {file.uri: file.path.stat().st_size for file in found}, found[0].warnings
    if remote.kind != "s3":
        return None
    from odvs.sources.locations.s3 import survey_objects

    return survey_objects(remote, settings, only)


def list_files(pattern: str, settings: Settings) -> list[Listed]:
    """List the files of a path, folder or glob, on a disk or in S3, without reading them.

    No match is no error.
    """
    if (remote := _remote_uri(pattern)) is None:
        return list_local(pattern)
    if remote.kind != "s3":
        raise InputError(
            f"{remote.scheme}:// sources cannot be watched for new files.",
            "Watch a folder or an s3:// prefix, or load this source on a schedule.",
        )
    from odvs.sources.locations.s3 import list_objects

    return list_objects(remote, settings)


def is_local(uri: str) -> bool:
    """Tell whether a source is on this machine's disk. An unknown scheme is refused."""
    return _remote_uri(uri) is None


def lasting_uri(source: str) -> str | None:
    """Return a source as it can be stored: without secrets, and valid from any working folder.

    Return None for a frame, and for a path that is not text and so cannot be stored.
    """
    uri = _absolute(source) if source else None
    return uri if uri and uri.encode(errors="ignore").decode() == uri else None


def _remote_uri(text: str) -> Uri | None:
    """Parse the URI of a remote source, or return None for a local one.

    An unknown scheme is refused.
    """
    if (uri := Uri.parse(text)) is None or uri.kind == "file":
        return None
    if uri.kind is None:
        raise InputError(
            f"{uri.scheme}:// sources cannot be read.",
            "Name a path, or use s3://, https://, hf_hub:// or postgres://.",
        )
    if "\0" in text or text.encode(errors="ignore").decode() != text:
        raise InputError(f"The {uri.scheme}:// URI holds characters that are not text.")
    return uri


def _absolute(source: str) -> str:
    """Make a local path or glob absolute, or strip the secrets from a URI."""
    if re.match(r"[A-Za-z][\w+.-]+://", source):
        return public_uri(source)
    path = local_path(source)
    if path.exists():
        return str(path.absolute())
    # The working folder's own name is no pattern.
    return str(Path(glob.escape(str(Path.cwd()))) / path)
