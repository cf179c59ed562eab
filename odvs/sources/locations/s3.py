"""Listing and downloading the objects that an s3:// key, prefix or glob names."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, StorageError
from odvs.io.retry import TransientError, retry
from odvs.io.s3 import S3Account, http_status, object_body
from odvs.progress import Advance
from odvs.settings import Settings
from odvs.sources.locations import transfer
from odvs.sources.locations.cache import CachedFile, DownloadCache, named_path
from odvs.sources.locations.found import FetchedFile, Listed, narrow_files
from odvs.sources.locations.patterns import WILDCARDS, FileSelection, select
from odvs.sources.locations.transfer import fetch_all, retry_transfer, save_chunks
from odvs.sources.locations.uris import Uri, public_uri

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class _S3Object:
    """One object in S3, as a listing describes it."""

    uri: str
    key: str
    size: int
    etag: str
    modified: datetime

    @property
    def stamp(self) -> str:
        """A text that changes whenever the object is written."""
        # Whole seconds are used, because a listing has milliseconds and a HEAD response has not.
        return f"{self.etag.strip(chr(34))}-{self.size}-{int(self.modified.timestamp())}"


class _ChangedError(Exception):
    """An object is no longer the one that was listed."""


def fetch_objects(
    uri: Uri, settings: Settings, workspace: Workspace, only: Collection[str] | None
) -> list[FetchedFile]:
    """Download the objects that an s3:// URI names, as one listing had them.

    If one changes meanwhile, all are listed again.
    """
    with open_bucket(uri, settings) as bucket:
        fetch = partial(bucket.fetch, DownloadCache(settings, workspace), workspace, only)
        try:
            return retry(
                fetch, transfer.BACKOFF, lambda e: isinstance(e, _ChangedError), transfer.sleep
            )
        except _ChangedError as changed:
            raise StorageError(
                f"{changed} kept changing while it was being fetched.",
                "Try again when it is complete.",
            ) from None


def survey_objects(
    uri: Uri, settings: Settings, only: Collection[str] | None
) -> tuple[dict[str, int], tuple[str, ...]]:
    """Return the sizes of an s3:// source's objects by URI, and warnings, without downloading."""
    with open_bucket(uri, settings) as bucket:
        objects, selection = bucket.required_listing()
    sizes = narrow_files({found.uri: found.size for found in objects}, only)
    return sizes, selection.warnings if only is None else ()


def list_objects(uri: Uri, settings: Settings) -> list[Listed]:
    """List the objects that an s3:// URI names, if any, with their sizes and stamps."""
    with open_bucket(uri, settings) as bucket:
        objects, _ = bucket.listing()
    return [Listed(found.uri, found.size, found.stamp) for found in objects]


@contextmanager
def open_bucket(uri: Uri, settings: Settings) -> Iterator["Bucket"]:
    """Connect to the bucket of an s3:// source, and report S3's failures as ODVS's errors."""
    if uri.credentials is not None:
        raise InputError(
            f"{uri.public} is given with keys in the URI.",
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.",
        )
    if not re.fullmatch(r"[\w.-]+", uri.address.partition("/")[0]):
        raise InputError(f"{uri.public} names no bucket.", "Write s3://bucket/key.")
    account = S3Account.of(settings)
    # Each call makes a client, so that a sensor that runs for weeks sees new keys in AWS's files.
    with account.source_errors(uri.public), closing(account.new_client()) as client:
        yield Bucket(uri, account, client)


class Bucket:
    """A connection to one bucket, for listing and reading an s3:// source's objects."""

    def __init__(self, uri: Uri, account: S3Account, client: Any) -> None:
        self._shown, self._account, self._client = uri.public, account, client
        self._name, _, self._pattern = uri.address.partition("/")

    def read_range(self, key: str, start: int, stop: int) -> bytes:
        """Download the bytes of an object from offset `start` up to `stop`."""
        part = f"bytes={start}-{stop - 1}"
        answer = self._client.get_object(Bucket=self._name, Key=key, Range=part)
        with closing(answer["Body"]) as body:
            return bytes(body.read(stop - start))

    def listing(self) -> tuple[list[_S3Object], FileSelection]:
        """List the objects of the source's key, prefix or glob, and return the selection too."""
        text = self._pattern
        fixed = re.split(r"[*?[]", text)[0]
        if fixed != text:
            rest = text[len(fixed) :]
            objects = self._list(fixed, deep="/" in rest or "**" in rest)
        elif not text or text.endswith("/"):
            objects = self._list(text, deep=True)
        else:
            objects = self._look_up(text) or self._list(f"{text}/", deep=True)
        selection = select(text, objects)
        return [objects[key] for key in selection.files], selection

    def required_listing(self) -> tuple[list[_S3Object], FileSelection]:
        """List the source's objects as `listing` does, and refuse a source that has none."""
        objects, selection = self.listing()
        if WILDCARDS & set(self._pattern):
            cause = f"No object matches {self._shown}."
        else:
            cause = f"There is no object or data file at {self._shown}."
        selection.require(self._shown, cause, "Check the bucket and the key.")
        return objects, selection

    def fetch(
        self, cache: DownloadCache, workspace: Workspace, only: Collection[str] | None
    ) -> list[FetchedFile]:
        """List the source's objects, and download in parallel those that the cache lacks."""
        objects, selection = self.required_listing()
        wanted = list(narrow_files({found.uri: found for found in objects}, only).values())
        cache.keep_only(
            self._cache_key(self._shown), (self._cache_key(found.uri) for found in objects)
        )
        fetch = partial(self._fetch_one, cache, workspace)
        paths = fetch_all(wanted, fetch, sum(found.size for found in wanted), workspace)
        warnings = selection.warnings if only is None else ()
        return [
            FetchedFile(path, found.uri, selection.files[found.key], warnings)
            for path, found in zip(paths, wanted, strict=True)
        ]

    def _look_up(self, key: str) -> dict[str, _S3Object]:
        """Look up the object with exactly this key, which needs no right to list the bucket."""
        try:
            head = self._client.head_object(Bucket=self._name, Key=key)
        except ClientError as error:
            if http_status(error) == 404:
                return {}
            raise
        return {key: self._object(key, head.get("ContentLength"), head)}

    def _list(self, prefix: str, deep: bool) -> dict[str, _S3Object]:
        """List the objects whose keys start with `prefix`: with `deep`, those in subfolders too."""
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._name, Prefix=prefix, **({} if deep else {"Delimiter": "/"})
        )
        return {
            entry["Key"]: self._object(entry["Key"], entry["Size"], entry)
            for page in pages
            for entry in page.get("Contents", ())
            # Consoles store an empty object to show a folder.
            if not entry["Key"].endswith("/")
        }

    def _object(self, key: str, size: int | None, facts: dict[str, Any]) -> _S3Object:
        """Describe an object from S3's answer, or raise StorageError if that is incomplete."""
        if size is None or not facts.keys() >= {"ETag", "LastModified"}:
            raise StorageError(
                f"The server of {self._shown} does not answer as S3 does.", "Check S3_ENDPOINT_URL."
            )
        return _S3Object(
            f"s3://{self._name}/{key}", key, size, facts["ETag"], facts["LastModified"]
        )

    def _cache_key(self, uri: str) -> str:
        """Return the key of a URI in the download cache, which includes the S3 endpoint."""
        return f"{public_uri(self._account.endpoint or '')} {uri}"

    def _fetch_one(
        self, cache: DownloadCache, workspace: Workspace, found: _S3Object, advance: Advance
    ) -> Path:
        """Return one object from the cache, or else download it, with retries, and cache it."""
        key, version = self._cache_key(found.uri), {"etag": found.etag, "size": str(found.size)}
        if copy := cache.get(key, version):
            advance(found.size)
            return copy.path
        path = named_path(found.key.rpartition("/")[2], workspace)
        with self._account.source_errors(found.uri):
            retry_transfer(partial(self._download, found, path, advance), found.uri)
        cache.put(key, CachedFile(path, version))
        return path

    def _download(self, found: _S3Object, path: Path, advance: Advance) -> None:
        """Save the object that was listed, or raise _ChangedError.

        boto3's `download_file` takes no If-Match, so it would fetch whatever is there by now.
        """
        try:
            answer = self._client.get_object(Bucket=self._name, Key=found.key, IfMatch=found.etag)
        except ClientError as error:
            if http_status(error) in (404, 412):
                raise _ChangedError(found.uri) from None
            raise
        with object_body(answer) as body:
            # Not every server that speaks S3 heeds If-Match.
            if answer.get("ETag", "").strip('"') != found.etag.strip('"'):
                raise _ChangedError(found.uri)
            size = save_chunks(body.iter_chunks(_CHUNK_BYTES), path, advance)
        if size != found.size:
            raise TransientError(f"the download has {size:,} bytes of {found.size:,}")
