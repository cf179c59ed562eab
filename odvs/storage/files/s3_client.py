"""The client for the warehouse's S3 server, and what its failures mean."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from pyiceberg.typedef import Properties

from odvs.errors import InputError, StorageError
from odvs.io.aws import AwsOptions
from odvs.settings import Settings
from odvs.storage.files.vended_keys import SOURCE_PROPERTY, KeySource, RenewedKeys

BUCKET_PROPERTY = "odvs.bucket"
# For messages: where the user named the bucket.
NAMED_BY_PROPERTY = "odvs.bucket-named-by"
_KEY_NAMES = ("access-key-id", "secret-access-key", "session-token")
_REFUSALS = (400, 401, 403)
_MAKING_CLIENT = threading.Lock()


def s3_properties(settings: Settings) -> dict[str, str]:
    """Iceberg's names for the settings. Keys that a REST catalog hands out are named `s3.*`."""
    secret, token = settings.aws_secret_access_key, settings.aws_session_token
    given = {
        "s3.endpoint": settings.s3_endpoint_url,
        **AwsOptions.of(settings).to_properties(),
        "client.access-key-id": settings.aws_access_key_id,
        "client.secret-access-key": secret.get_secret_value() if secret else None,
        "client.session-token": token.get_secret_value() if token else None,
        BUCKET_PROPERTY: (settings.s3_bucket or "").partition("/")[0],
    }
    return {name: value for name, value in given.items() if value}


@dataclass(frozen=True)
class Account:
    endpoint: str | None
    options: AwsOptions
    # All None for AWS's own chain.
    keys: tuple[str | None, ...] = field(repr=False)
    named_by: str = field(compare=False)
    vended: KeySource | None = None

    @classmethod
    def of(cls, properties: Properties) -> "Account":
        family = "s3" if "s3.access-key-id" in properties else "client"
        return cls(
            properties.get("s3.endpoint"),
            AwsOptions.from_properties(properties),
            tuple(properties.get(f"{family}.{name}") for name in _KEY_NAMES),
            properties.get(NAMED_BY_PROPERTY, "ODVS_S3_BUCKET"),
            source if isinstance(source := properties.get(SOURCE_PROPERTY), KeySource) else None,
        )

    @contextmanager
    def client(self, location: str) -> Iterator[Any]:
        """A boto3 client, for requests about `location`. A missing object is an OSError."""
        from botocore import exceptions

        try:
            with _MAKING_CLIENT:
                client = _client(self, os.getpid())
            yield client
        except exceptions.PartialCredentialsError as error:
            raise InputError(
                f"The settings for S3 are not valid: {error}",
                "Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither.",
            ) from error
        except exceptions.ClientError as error:
            code = error_code(error)
            if code in ("NoSuchKey", "404", "InvalidRange"):
                raise FileNotFoundError(f"S3 answers {code}") from error
            reason = f"{code}: {error.response['Error'].get('Message')}"
            refused = error.response["ResponseMetadata"].get("HTTPStatusCode") in _REFUSALS
            raise self._failure(location, reason, refused) from error
        except exceptions.BotoCoreError as error:
            if isinstance(error, exceptions.ConnectionError):
                cause = error.kwargs.get("error") or "no answer"
                reason = f"Could not connect: {str(cause).rpartition('connection: ')[2]}"
                raise self._failure(location, reason, False) from error
            refused = isinstance(error, exceptions.NoCredentialsError)
            raise self._failure(location, str(error), refused) from error

    def _failure(self, location: str, reason: str, refused: bool) -> StorageError:
        remedy = (
            f"Check S3_ENDPOINT_URL and {self.named_by}, and that the server is up and has room."
        )
        if refused:
            remedy = (
                "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, and that "
                "they may create, read and write the bucket. A server that refuses AWS's checksums "
                "needs AWS_REQUEST_CHECKSUM_CALCULATION=when_required."
            )
            # The chain may give other keys next time.
            _client.cache_clear()
        bucket, server = location.split("/")[2], self.endpoint or "AWS"
        return StorageError(f"The bucket {bucket} at {server} failed: {reason}", remedy)


def error_code(error: Exception) -> str | None:
    return (getattr(error, "response", None) or {}).get("Error", {}).get("Code")


# Shared by all stores of a process, so that connections do not pile up; but not with a fork.
@lru_cache(maxsize=4)
def _client(account: Account, process: int) -> Any:
    from botocore.config import Config

    config = Config(
        connect_timeout=5,
        max_pool_connections=32,
        retries={"mode": "standard", "total_max_attempts": 3},
    )
    key_id, secret, token = account.keys
    try:
        client = account.options.session().client(
            "s3",
            endpoint_url=account.endpoint,
            aws_access_key_id=key_id,
            aws_secret_access_key=secret,
            aws_session_token=token,
            config=config,
        )
    except ValueError as error:
        raise InputError(
            f"The settings for S3 are not valid: {error}",
            "Check S3_ENDPOINT_URL and AWS_REGION.",
        ) from error
    if account.vended:
        RenewedKeys(account.vended, client)
    return client
