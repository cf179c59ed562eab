"""Objects in a bucket as Iceberg's files, at one request for each read or write.

Arrow's own S3 client asks for an object's size before each read, and leaves a marker object in
every folder that it deletes from.
"""

import io
from collections.abc import Callable
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyiceberg.io import InputFile, InputStream, OutputFile, OutputStream
from pyiceberg.typedef import Properties

from odvs.io.retry import Backoff, retry
from odvs.io.s3 import BUCKET_PROPERTY, S3Account, error_code, object_body

# What the loser of a race to make a bucket is told.
_BUCKET_RACE_CODES = ("BucketAlreadyOwnedByYou", "BucketAlreadyExists", "OperationAborted")
_DOWNLOAD_BACKOFF = Backoff(attempts=3, first=0.05, cap=0.1)


def in_s3(location: str) -> bool:
    """Tell whether a location is an S3 URI."""
    return location.startswith(("s3://", "s3a://", "s3n://"))


class S3Files:
    """Access to S3 objects for one loaded table, with a cache of the last manifest."""

    def __init__(self, properties: Properties) -> None:
        self._properties = properties
        # One cached manifest is enough: each is used twice in a row, to hash and to parse or write
        # it.
        self._last_manifest = ("", b"")

    def get(self, location: str) -> bytes:
        """Download a whole object, unless it is the cached manifest."""
        last, content = self._last_manifest
        if last != location:
            content = self._download(location)
            self._cache_manifest(location, content)
        return content

    def get_range(self, location: str, start: int, stop: int) -> bytes:
        """Download an object's bytes from `start` up to `stop`. Raises OSError if it is shorter."""
        content = self._download(location, Range=f"bytes={start}-{stop - 1}")
        if len(content) != stop - start:
            raise OSError("it does not have the recorded size")
        return content

    def size(self, location: str) -> int:
        """Return an object's size in bytes."""
        last, content = self._last_manifest
        if last == location:
            return len(content)
        with self.account.client(location) as client:
            return client.head_object(**address_of(location))["ContentLength"]

    def put(self, location: str, content: bytes, **options: str) -> None:
        """Upload an object, and create the warehouse's own bucket if that is missing."""
        address = address_of(location)
        with self.account.client(location) as client:
            try:
                client.put_object(**address, Body=content, **options)
            except client.exceptions.NoSuchBucket:
                if address["Bucket"] != self._properties.get(BUCKET_PROPERTY):
                    raise
                self._make_bucket(client, address["Bucket"])
                client.put_object(**address, Body=content, **options)
        self._cache_manifest(location, content)

    def delete(self, location: str) -> None:
        """Delete an object."""
        with self.account.client(location) as client:
            client.delete_object(**address_of(location))

    @cached_property
    def account(self) -> S3Account:
        """The S3 endpoint and login that the table's properties give."""
        return S3Account.from_properties(self._properties)

    def _download(self, location: str, **options: str) -> bytes:
        """Download an object or a range of it, and try again if the transfer breaks."""

        def attempt() -> bytes:
            with object_body(client.get_object(**address_of(location), **options)) as body:
                return body.read()

        with self.account.client(location) as client:
            return retry(attempt, _DOWNLOAD_BACKOFF)

    def _make_bucket(self, client: Any, bucket: str) -> None:
        """Create a bucket, or wait for it if another process is creating it."""
        region = client.meta.region_name
        # S3 refuses us-east-1, its default region, as a location constraint.
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        try:
            client.create_bucket(Bucket=bucket, **({} if region == "us-east-1" else place))
        except client.exceptions.ClientError as error:
            if error_code(error) not in _BUCKET_RACE_CODES:
                raise
            client.get_waiter("bucket_exists").wait(
                Bucket=bucket, WaiterConfig={"Delay": 1, "MaxAttempts": 10}
            )

    def _cache_manifest(self, location: str, content: bytes) -> None:
        if location.endswith(".avro"):
            self._last_manifest = (location, content)


class S3File(InputFile, OutputFile):
    """One S3 object, as pyiceberg's input and output file."""

    def __init__(self, location: str, files: S3Files) -> None:
        super().__init__(location)
        self._files = files

    def __len__(self) -> int:
        return self._files.size(self.location)

    def exists(self) -> bool:
        try:
            len(self)
        except FileNotFoundError:
            return False
        return True

    def open(self, seekable: bool = True) -> InputStream:
        return pa.BufferReader(self._files.get(self.location))

    def read_range(self, start: int, stop: int) -> bytes:
        """Download the object's bytes from `start` up to `stop`."""
        return self._files.get_range(self.location, start, stop)

    def create(self, overwrite: bool = False) -> OutputStream:
        # Every name has a random part, so asking whether it is free would waste a request.
        return _Upload(lambda content: self._files.put(self.location, content))

    def to_input_file(self) -> InputFile:
        return self


class _Upload:
    """An output stream that gathers its bytes in memory, and uploads them when it is closed.

    Unlike a stream of `io`, it sends nothing when it is garbage-collected.
    """

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._content = io.BytesIO()
        self.write, self.tell = self._content.write, self._content.tell

    def close(self) -> None:
        """Upload what was written, unless the stream is closed already."""
        if not self._content.closed:
            with self._content:
                self._send(self._content.getvalue())

    def __enter__(self) -> "_Upload":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is None:
            self.close()


def address_of(location: str) -> dict[str, str]:
    """Split an S3 URI into the `Bucket` and `Key` arguments of boto3."""
    _, _, bucket, key = location.split("/", 3)
    return {"Bucket": bucket, "Key": key}
