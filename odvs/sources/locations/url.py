"""Downloading the file at an http:// or https:// URL, unless the cached copy is current."""

import hashlib
from base64 import b64encode
from collections.abc import Collection
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote_to_bytes

import httpx

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.settings import Settings
from odvs.sources.locations.cache import CachedFile, DownloadCache, named_path
from odvs.sources.locations.found import FetchedFile, narrow_files
from odvs.sources.locations.http_client import (
    check_status,
    file_name,
    header_time,
    http_client,
    refuse_web_page,
    requesting,
    save_body,
)
from odvs.sources.locations.transfer import progress_bar, retry_transfer
from odvs.sources.locations.uris import (
    Uri,
    has_withheld,
    public_uri,
    slow_digest,
    without_signature,
)

# A file that was younger than this when fetched may have changed again within the same second.
_SETTLED = timedelta(seconds=60)
_WHEN_REFUSED = "Check the user and password or the token. A signed link may have expired."


def fetch_url(
    uri: Uri, settings: Settings, workspace: Workspace, only: Collection[str] | None
) -> list[FetchedFile]:
    """Download the file at an HTTP URL, with retries, unless the cached copy is current."""
    narrow_files({uri.public: uri}, only)
    with http_client() as client:
        download = _Download(uri, client, DownloadCache(settings, workspace), workspace)
        return [FetchedFile(retry_transfer(download.attempt, uri.public), uri.public)]


class _Download:
    """The download of one URL, with the cached copy that may spare it."""

    def __init__(
        self, uri: Uri, client: httpx.Client, cache: DownloadCache, workspace: Workspace
    ) -> None:
        self._url, self._shown = checked_url(uri), uri.public
        self._client, self._cache, self._workspace = client, cache, workspace
        self._headers = authorization(uri)
        # Another token may get another file under the same ETag.
        self._asker = slow_digest(
            f"{uri.credentials}@{without_signature(uri.address)}", self._shown
        )
        self._copy = cache.get(self._shown)

    def attempt(self) -> Path:
        """Try once to get the file: the cached copy if the server confirms it, or a new one."""
        copy = self._copy
        if copy and "modified" in copy.version:
            # If-Modified-Since would miss a file that was replaced by an older one.
            with requesting(self._client, self._request("HEAD"), self._shown) as response:
                if response.status_code == 200 and self._version(response) == copy.version:
                    return copy.path
        with requesting(self._client, self._request("GET"), self._shown, self._etag_at) as response:
            if copy and response.status_code == 304 and self._etag_at(response.url):
                return copy.path
            check_status(response.status_code, response.headers, self._shown, _WHEN_REFUSED)
            path = named_path(file_name(response, self._url), self._workspace)
            size = int(response.headers.get("Content-Length", 0))
            with progress_bar("Downloading", size, self._workspace) as advance:
                path = save_body(response, path, advance)
        refuse_web_page(response, path, self._shown)
        if version := self._version(response):
            self._cache.put(self._shown, CachedFile(path, version))
        else:
            self._cache.drop(self._shown)
        return path

    def _request(self, method: str) -> httpx.Request:
        return self._client.build_request(method, self._url, headers=self._headers)

    def _origin(self, url: httpx.URL) -> dict[str, str]:
        """Return the digests of who asks and of which URL answers, for a cached copy's version.

        An ETag or a time tells versions apart only at one URL, and a redirect can move.
        """
        place = hashlib.sha256(public_uri(str(url)).encode()).hexdigest()
        return {"asker": self._asker, "place": place}

    def _etag_at(self, url: httpx.URL) -> str | None:
        """Return the cached copy's ETag, if that copy came from this URL under the same login."""
        known = self._copy.version if self._copy else {}
        return known.get("etag") if self._origin(url).items() <= known.items() else None

    def _version(self, response: httpx.Response) -> dict[str, str] | None:
        """Return what identifies this version of the file: its ETag, or its time and size.

        Return None if it may not be cached, or a later answer could not show that it is the same.
        """
        headers, origin = response.headers, self._origin(response.url)
        if "no-store" in headers.get("Cache-Control", "").lower():
            return None
        if (etag := headers.get("ETag")) and etag.isascii():
            return origin | {"etag": etag}
        modified, now = header_time(headers, "Last-Modified"), header_time(headers, "Date")
        if modified and now and now - modified >= _SETTLED and "Content-Length" in headers:
            return origin | {"modified": modified.isoformat(), "size": headers["Content-Length"]}
        return None


def authorization(uri: Uri) -> dict[str, str]:
    """Return the Basic Authorization header for a URI's user and password, if it has them."""
    if not uri.credentials:
        return {}
    user, _, password = uri.credentials.partition(":")
    pair = b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
    return {"Authorization": f"Basic {pair}"}


def checked_url(uri: Uri) -> httpx.URL:
    """Return the URL to request, without its login. Refuse one that is invalid or incomplete."""
    if set("/?#") & set(uri.credentials or ""):
        # Other programs would take another part of this URL for its host.
        raise InputError(
            f"The user or password for {uri.public} holds /, ? or #.",
            "Write them as %2F, %3F and %23.",
        )
    if has_withheld(uri.address):
        raise InputError(
            f"{uri.public} lacks parameters, which ODVS did not store since they may be secret.",
            "Give the whole URL.",
        )
    try:
        url = httpx.URL(f"{uri.scheme}://{uri.address}")
        if url.host and 0 < (url.port or 80) < 1 << 16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError(f"{uri.public} is not a valid URL.", "Write https://host/path.")
