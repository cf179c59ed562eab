"""The S3 client of the warehouse, remotes and sources, and what its failures mean.

botocore is imported inside the functions, since a store in a folder never needs it.
"""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from odvs.errors import InputError, OdvsError, StorageError
from odvs.io.aws import AwsOptions
from odvs.io.retry import TransientError
from odvs.io.vended_keys import SOURCE_PROPERTY, KeySource, RenewedKeys
from odvs.settings import ReceivedSettings, Settings

BUCKET_PROPERTY = "odvs.bucket"
# For messages: where the user named the bucket.
NAMED_BY_PROPERTY = "odvs.bucket-named-by"
# In an unpickled store: the endpoint that this process's keys were set for, or else `AWS`.
_KEYS_FOR_PROPERTY = "odvs.keys-for"
AWS = "AWS"
_KEY_NAMES = ("access-key-id", "secret-access-key", "session-token")
_CONFIG = {
    "connect_timeout": 5,
    "read_timeout": 60,
    "max_pool_connections": 32,
    "retries": {"mode": "standard", "total_max_attempts": 3},
}
# Some servers give these with the status 400.
_BAD_TOKEN = ("ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired")
_CHECK_SOURCE_KEYS = (
    "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and S3_ENDPOINT_URL."
)
_CHECK_STORAGE_KEYS = (
    "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, and that they may create, "
    "read and write the bucket. A server that refuses AWS's checksums needs "
    "AWS_REQUEST_CHECKSUM_CALCULATION=when_required."
)
_MAKING_CLIENT = threading.Lock()


def s3_properties(settings: Settings) -> dict[str, str]:
    """Return the settings for S3 as Iceberg's properties."""
    secret, token = settings.aws_secret_access_key, settings.aws_session_token
    given = {
        "s3.endpoint": settings.s3_endpoint_url,
        **AwsOptions.of(settings).to_properties(),
        "client.access-key-id": settings.aws_access_key_id,
        "client.secret-access-key": secret.get_secret_value() if secret else None,
        "client.session-token": token.get_secret_value() if token else None,
        BUCKET_PROPERTY: (settings.s3_bucket or "").partition("/")[0],
        _KEYS_FOR_PROPERTY: settings.s3_keys_for if isinstance(settings, ReceivedSettings) else "",
    }
    return {name: value for name, value in given.items() if value}


@dataclass(frozen=True)
class S3Account:
    """An S3 server, and the keys and options with which it is reached."""

    endpoint: str | None
    options: AwsOptions
    # All three are None where AWS's own chain of credentials is to be used.
    keys: tuple[str | None, ...] = field(repr=False)
    named_by: str = field(compare=False)
    vended: KeySource | None = None
    keys_for: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, settings: Settings) -> "S3Account":
        """Take the S3 server and keys from a store's settings."""
        return cls.from_properties(s3_properties(settings))

    @classmethod
    def from_properties(cls, properties: Mapping[str, Any]) -> "S3Account":
        """Read the account from Iceberg's properties. A REST catalog's `s3.*` keys come first."""
        family = "s3" if "s3.access-key-id" in properties else "client"
        return cls(
            properties.get("s3.endpoint"),
            AwsOptions.from_properties(properties),
            tuple(properties.get(f"{family}.{name}") for name in _KEY_NAMES),
            properties.get(NAMED_BY_PROPERTY, "ODVS_S3_BUCKET"),
            source if isinstance(source := properties.get(SOURCE_PROPERTY), KeySource) else None,
            properties.get(_KEYS_FOR_PROPERTY),
        )

    def refuse_other_server(self) -> None:
        """Raise InputError if an unpickled store would send this process's keys to another server.

        That goes for the keys in AWS's own chain too, but not for those that a catalog hands out.
        """
        server = (self.endpoint or AWS).rstrip("/")
        if self.keys_for and not self.vended and self.keys_for.rstrip("/") != server:
            change = f"set S3_ENDPOINT_URL={server}" if self.endpoint else "unset S3_ENDPOINT_URL"
            raise InputError(
                f"A pickled store holds no secrets, and this process has no S3 keys for {server}.",
                f"In its environment or .env, {change}, and give it the keys for that server, as "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or in a profile.",
            )

    def new_client(self) -> Any:
        """Make a boto3 client, which tries each request up to three times."""
        from botocore.config import Config
        from botocore.exceptions import PartialCredentialsError

        self.refuse_other_server()
        key_id, secret, token = self.keys
        try:
            client = self.options.session().client(
                "s3",
                endpoint_url=self.endpoint,
                aws_access_key_id=key_id,
                aws_secret_access_key=secret,
                aws_session_token=token,
                config=Config(**_CONFIG),
            )
        except PartialCredentialsError as error:
            raise InputError(
                f"The settings for S3 are not valid: {error}",
                "Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither.",
            ) from None
        except ValueError as error:
            raise InputError(
                f"The settings for S3 are not valid: {error}",
                "Write S3_ENDPOINT_URL and AWS_REGION as in http://localhost:9000 and eu-west-1.",
            ) from None
        if self.vended:
            RenewedKeys(self.vended, client)
        return client

    @contextmanager
    def client(self, location: str) -> Iterator[Any]:
        """Lend the process's shared client, for requests about a warehouse or a remote.

        A missing object raises FileNotFoundError. Any other failure raises a StorageError, whose
        `__cause__` is botocore's error.
        """
        try:
            with _MAKING_CLIENT:
                client = _shared_client(self, os.getpid())
            yield client
        except _failure_types() as error:
            if (code := error_code(error)) in ("NoSuchKey", "404", "InvalidRange"):
                raise FileNotFoundError(f"S3 answers {code}") from error
            raise self._storage_error(_diagnose(error, location), location) from error

    @contextmanager
    def source_errors(self, uri: str) -> Iterator[None]:
        """Report a failure to read a source, as an InputError if trying later would not help."""
        try:
            yield
        except _failure_types() as error:
            raise self._source_error(_diagnose(error, uri), uri) from None

    def _storage_error(self, failure: "_Failure", location: str) -> StorageError:
        """Build the error for a failed request about a warehouse or a remote."""
        remedy = (
            f"Check S3_ENDPOINT_URL and {self.named_by}, and that the server is up and has room."
        )
        if failure.blames_keys:
            remedy = _CHECK_STORAGE_KEYS
            # The chain may give other keys next time.
            _shared_client.cache_clear()
        bucket, server = location.split("/")[2], self.endpoint or AWS
        cause = f"The bucket {bucket} at {server} failed: {failure.reason} {failure.detail}"
        return StorageError(cause.strip(), failure.remedy or remedy)

    def _source_error(self, failure: "_Failure", uri: str) -> OdvsError:
        """Build the error for a failed read of a source: an InputError if the failure will last."""
        if failure.is_lasting:
            remedy = "Check the URI, S3_ENDPOINT_URL and AWS_REGION."
            remedy = _CHECK_SOURCE_KEYS if failure.blames_keys else remedy
            return InputError(failure.reason, failure.remedy or remedy)
        return StorageError(
            f"{uri} could not be fetched from {self.endpoint or AWS}: {failure.reason}",
            "Check S3_ENDPOINT_URL and the network, or try again later.",
        )


# All stores of a process share it, so that connections do not pile up. A fork gets its own.
@lru_cache(maxsize=4)
def _shared_client(account: S3Account, process: int) -> Any:
    """Return this process's one boto3 client for an account."""
    return account.new_client()


@contextmanager
def object_body(answer: Mapping[str, Any]) -> Iterator[Any]:
    """Open the body of an answer to GetObject. One that breaks off raises a TransientError.

    botocore tries a request again, but not the reading of its body.
    """
    from botocore.exceptions import BotoCoreError

    with closing(answer["Body"]) as body:
        try:
            yield body
        except BotoCoreError as error:
            reason = f"the download was cut short or damaged ({type(error).__name__})"
            raise TransientError(reason) from error


def error_code(error: Exception) -> str | None:
    """Return S3's code for a failure, such as NoSuchKey, or None if S3 did not answer."""
    return (getattr(error, "response", None) or {}).get("Error", {}).get("Code")


def http_status(error: Exception) -> int:
    """Return the HTTP status of a failure, or 0 if S3 did not answer."""
    metadata = (getattr(error, "response", None) or {}).get("ResponseMetadata", {})
    return metadata.get("HTTPStatusCode", 0)


class _Failure(NamedTuple):
    """What went wrong with a request."""

    reason: str
    # The server's or botocore's own words. A source's messages leave them out, because a user of
    # the REST API may see those.
    detail: str = ""
    # The request or a setting is wrong, so trying later would not help.
    is_lasting: bool = False
    blames_keys: bool = False
    remedy: str = ""


def _failure_types() -> tuple[type[Exception], ...]:
    """Return the exception classes with which a request to S3 can fail."""
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.parsers import ResponseParserError

    return BotoCoreError, ClientError, ResponseParserError, TransientError


def _diagnose(error: Any, uri: str) -> _Failure:
    """Say what one of botocore's errors means for a request about `uri`."""
    from botocore import exceptions

    no_credentials = (
        exceptions.NoCredentialsError,
        exceptions.CredentialRetrievalError,
        exceptions.PartialCredentialsError,
        exceptions.SSOError,
        exceptions.TokenRetrievalError,
    )
    if isinstance(error, exceptions.ClientError):
        return _diagnose_answer(error, uri)
    if isinstance(error, no_credentials):
        reason = f"There are no credentials for {uri}: {error}."
        return _Failure(reason, is_lasting=True, blames_keys=True)
    if isinstance(error, exceptions.ParamValidationError):
        return _Failure(f"{uri} is not a valid S3 URI.", str(error), is_lasting=True)
    if isinstance(error, exceptions.ConnectionError):
        cause = error.kwargs.get("error") or "no answer"
        return _Failure(f"Could not connect: {str(cause).rpartition('connection: ')[2]}")
    if isinstance(error, TransientError):
        return _Failure(f"{error}.")
    return _Failure(f"{type(error).__name__}.", str(error))


def _diagnose_answer(error: Any, uri: str) -> _Failure:
    """Say what S3's refusal of a request about `uri` means."""
    status, code = http_status(error), error_code(error)
    detail = error.response.get("Error", {}).get("Message") or ""
    if code == "NoSuchBucket":
        return _Failure(f"The bucket of {uri} does not exist ({code}).", is_lasting=True)
    if code == "InvalidObjectState":
        return _Failure(f"{uri} is archived ({code}).", is_lasting=True, remedy="Restore it first.")
    if status in (401, 403) or code in _BAD_TOKEN:
        reason = f"Access to {uri} was refused ({code})."
        return _Failure(reason, detail, is_lasting=True, blames_keys=True)
    return _Failure(
        f"S3 answered {status} ({code}) for {uri}.",
        detail,
        # botocore also reports an answer that is not XML as a 500.
        is_lasting=300 <= status < 500 and status not in (408, 429),
        # A refused HEAD has no code, and servers name a bad key or checksum in many ways.
        blames_keys=status == 400,
    )
