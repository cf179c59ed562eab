"""Objects, prefixes and globs in S3."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError
from pydantic import SecretStr

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError, OdvsError, StorageError
from odvs.io.aws import AwsOptions
from odvs.progress import Advance
from odvs.settings import Settings
from odvs.sources.locations import transfer
from odvs.sources.locations.cache import Copy, Downloads, named_path
from odvs.sources.locations.found import Found, Listed, narrowed
from odvs.sources.locations.patterns import WILDCARDS, Selection, select
from odvs.sources.locations.transfer import ATTEMPTS, PassingError, fetch_all, retrying, save
from odvs.sources.locations.uris import Uri, public_uri

_CHUNK_BYTES = 1 << 20
CHECK_KEYS = "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and S3_ENDPOINT_URL."
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)
_REFUSALS = ("ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired")


@dataclass(frozen=True)
class _Object:
    uri: str
    key: str
    size: int
    etag: str
    modified: datetime

    @property
    def stamp(self) -> str:
        # A listing has milliseconds, and the answer about one object has not.
        return f"{self.etag.strip(chr(34))}-{self.size}-{int(self.modified.timestamp())}"


class _ChangedError(Exception):
    """An object is no longer the one that was listed."""


def find_objects(
    uri: Uri, settings: Settings, workspace: Workspace, only: Collection[str] | None
) -> list[Found]:
    """Every file is as one listing had it. If one changes on the way, all are listed again."""
    with s3_errors(uri.public, settings), closing(_Bucket(uri, settings)) as bucket:
        for _ in range(ATTEMPTS):
            try:
                return bucket.fetch(Downloads(settings, workspace), workspace, only)
            except _ChangedError as error:
                changed = str(error)
    raise StorageError(
        f"{changed} kept changing while it was being fetched.", "Try again when it is complete."
    )


def survey_objects(
    uri: Uri, settings: Settings, only: Collection[str] | None
) -> tuple[dict[str, int], tuple[str, ...]]:
    with s3_errors(uri.public, settings), closing(_Bucket(uri, settings)) as bucket:
        objects, selection = bucket.required_listing()
    sizes = narrowed({found.uri: found.size for found in objects}, only)
    return sizes, selection.warnings if only is None else ()


def list_objects(uri: Uri, settings: Settings) -> list[Listed]:
    with s3_errors(uri.public, settings), closing(_Bucket(uri, settings)) as bucket:
        objects, _ = bucket.listing()
    return [Listed(found.uri, found.size, found.stamp) for found in objects]


class _Bucket:
    def __init__(self, uri: Uri, settings: Settings) -> None:
        self._shown, self._settings = uri.public, settings
        self._name, _, self._pattern = uri.address.partition("/")
        if uri.credentials is not None:
            raise InputError(
                f"{uri.public} is given with keys in the URI.",
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead.",
            )
        if not re.fullmatch(r"[\w.-]+", self._name):
            raise InputError(f"{uri.public} names no bucket.", "Write s3://bucket/key.")
        self._client = s3_client(settings)

    def close(self) -> None:
        self._client.close()

    def listing(self) -> tuple[list[_Object], Selection]:
        text = self._pattern
        fixed = re.split(r"[*?[]", text)[0]
        if fixed != text:
            rest = text[len(fixed) :]
            objects = self._list(fixed, deep="/" in rest or "**" in rest)
        elif not text or text.endswith("/"):
            objects = self._list(text, deep=True)
        else:
            objects = self._one(text) or self._list(f"{text}/", deep=True)
        selection = select(text, objects)
        return [objects[key] for key in selection.files], selection

    def required_listing(self) -> tuple[list[_Object], Selection]:
        objects, selection = self.listing()
        if WILDCARDS & set(self._pattern):
            cause = f"No object matches {self._shown}."
        else:
            cause = f"There is no object or data file at {self._shown}."
        selection.require(self._shown, cause, "Check the bucket and the key.")
        return objects, selection

    def fetch(
        self, cache: Downloads, workspace: Workspace, only: Collection[str] | None
    ) -> list[Found]:
        objects, selection = self.required_listing()
        wanted = list(narrowed({found.uri: found for found in objects}, only).values())
        cache.keep_only(self._key(self._shown), (self._key(found.uri) for found in objects))
        fetch = partial(self._fetch_one, cache, workspace)
        paths = fetch_all(wanted, fetch, sum(found.size for found in wanted), workspace)
        warnings = selection.warnings if only is None else ()
        return [
            Found(path, found.uri, selection.files[found.key], warnings)
            for path, found in zip(paths, wanted, strict=True)
        ]

    def _one(self, key: str) -> dict[str, _Object]:
        """It needs no right to list the bucket."""
        try:
            head = self._client.head_object(Bucket=self._name, Key=key)
        except ClientError as error:
            if status_of(error) == 404:
                return {}
            raise
        return {key: self._object(key, head.get("ContentLength"), head)}

    def _list(self, prefix: str, deep: bool) -> dict[str, _Object]:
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

    def _object(self, key: str, size: int | None, facts: dict[str, Any]) -> _Object:
        if size is None or not facts.keys() >= {"ETag", "LastModified"}:
            raise StorageError(
                f"The server of {self._shown} does not answer as S3 does.", "Check S3_ENDPOINT_URL."
            )
        return _Object(f"s3://{self._name}/{key}", key, size, facts["ETag"], facts["LastModified"])

    def _key(self, uri: str) -> str:
        return f"{public_uri(self._settings.s3_endpoint_url or '')} {uri}"

    def _fetch_one(
        self, cache: Downloads, workspace: Workspace, found: _Object, advance: Advance
    ) -> Path:
        key, version = self._key(found.uri), {"etag": found.etag, "size": str(found.size)}
        if copy := cache.get(key, version):
            advance(found.size)
            return copy.path
        path = named_path(found.key.rpartition("/")[2], workspace)
        with s3_errors(found.uri, self._settings):
            retrying(partial(self._download, found, path, advance), found.uri)
        cache.put(key, Copy(path, version))
        return path

    def _download(self, found: _Object, path: Path, advance: Advance) -> None:
        try:
            answer = self._client.get_object(Bucket=self._name, Key=found.key, IfMatch=found.etag)
        except ClientError as error:
            if status_of(error) in (404, 412):
                raise _ChangedError(found.uri) from None
            raise
        with closing(answer["Body"]) as body:
            # Not every server that speaks S3 heeds If-Match.
            if answer.get("ETag", "").strip('"') != found.etag.strip('"'):
                raise _ChangedError(found.uri)
            try:
                size = save(body.iter_chunks(_CHUNK_BYTES), path, advance)
            except BotoCoreError as error:
                # boto3 tries a request again, but not the reading of its body.
                reason = f"the download was cut short or damaged ({type(error).__name__})"
                raise PassingError(reason) from None
        if size != found.size:
            raise PassingError(f"the download has {size:,} bytes of {found.size:,}")


def s3_client(settings: Settings) -> Any:
    key, secret = settings.aws_access_key_id, _revealed(settings.aws_secret_access_key)
    if bool(key) != bool(secret):
        raise InputError("One of the two S3 keys is set without the other.", CHECK_KEYS)
    token = _revealed(settings.aws_session_token) if key else None
    if not all(part.isprintable() and part.isascii() for part in (key, secret, token) if part):
        # The HTTP library would quote the whole header in its complaint.
        raise InputError("An S3 key or token holds a line break or an odd character.", CHECK_KEYS)
    session = AwsOptions.of(settings).session()
    config = Config(
        connect_timeout=transfer.CONNECT_SECONDS,
        read_timeout=transfer.READ_SECONDS,
        retries={"mode": "standard", "total_max_attempts": transfer.ATTEMPTS},
        max_pool_connections=transfer.THREADS,
    )
    try:
        return session.client(
            "s3",
            endpoint_url=settings.s3_endpoint_url,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            aws_session_token=token,
            config=config,
        )
    except ValueError:
        raise InputError(
            "S3_ENDPOINT_URL or AWS_REGION is not valid.",
            "Write them as in http://localhost:9000 and eu-west-1.",
        ) from None


def status_of(error: exceptions.ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def code_of(error: exceptions.ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


@contextmanager
def s3_errors(shown: str, settings: Settings) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise _answered(error, shown) from None
    except _NO_CREDENTIALS as error:
        raise InputError(f"There are no credentials for {shown}: {error}.", CHECK_KEYS) from None
    except exceptions.ParamValidationError:
        raise InputError(f"{shown} is not a valid S3 URI.", "Write s3://bucket/key.") from None
    except (exceptions.BotoCoreError, ResponseParserError) as error:
        server = public_uri(settings.s3_endpoint_url or "AWS")
        raise StorageError(
            f"{shown} could not be fetched from {server}: {type(error).__name__}.",
            "Check S3_ENDPOINT_URL and the network, or try again later.",
        ) from None


def _answered(error: exceptions.ClientError, shown: str) -> OdvsError:
    status, code = status_of(error), code_of(error)
    if code == "NoSuchBucket":
        return InputError(f"The bucket of {shown} does not exist.", "Check S3_ENDPOINT_URL too.")
    if code == "InvalidObjectState":
        return InputError(f"{shown} is archived.", "Restore it first.")
    if status in (401, 403) or code in _REFUSALS:
        return InputError(f"Access to {shown} was refused ({code}).", CHECK_KEYS)
    answer = f"S3 answered {status} ({code}) for {shown}."
    if 300 <= status < 500 and status not in (408, 429):
        return InputError(answer, "Check the URI, S3_ENDPOINT_URL and AWS_REGION.")
    # boto3 also reports an answer that is not XML as a 500.
    return StorageError(answer, "Check S3_ENDPOINT_URL, or try again later.")


def _revealed(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value()
