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
_MADE_MEANWHILE = ("BucketAlreadyOwnedByYou", "BucketAlreadyExists", "OperationAborted")
_DOWNLOAD_BACKOFF = Backoff(attempts=3, first=0.05, cap=0.1)


def in_s3(location: str) -> bool:
    return location.startswith(("s3://", "s3a://", "s3n://"))


class S3Files:
    """Lasts as long as one loaded table."""

    def __init__(self, properties: Properties) -> None:
        self._properties = properties
        # A manifest is hashed, and then at once parsed; or written, and then at once hashed.
        self._last_manifest = ("", b"")

    def get(self, location: str) -> bytes:
        last, content = self._last_manifest
        if last != location:
            content = self._download(location)
            self._remember(location, content)
        return content

    def get_range(self, location: str, start: int, stop: int) -> bytes:
        content = self._download(location, Range=f"bytes={start}-{stop - 1}")
        if len(content) != stop - start:
            raise OSError("it does not have the recorded size")
        return content

    def size(self, location: str) -> int:
        last, content = self._last_manifest
        if last == location:
            return len(content)
        with self.account.client(location) as client:
            return client.head_object(**address_of(location))["ContentLength"]

    def put(self, location: str, content: bytes, **options: str) -> None:
        """The warehouse's bucket is made by the first write that finds it missing."""
        address = address_of(location)
        with self.account.client(location) as client:
            try:
                client.put_object(**address, Body=content, **options)
            except client.exceptions.NoSuchBucket:
                if address["Bucket"] != self._properties.get(BUCKET_PROPERTY):
                    raise
                self._make_bucket(client, address["Bucket"])
                client.put_object(**address, Body=content, **options)
        self._remember(location, content)

    def delete(self, location: str) -> None:
        with self.account.client(location) as client:
            client.delete_object(**address_of(location))

    @cached_property
    def account(self) -> S3Account:
        return S3Account.from_properties(self._properties)

    def _download(self, location: str, **options: str) -> bytes:
        def attempt() -> bytes:
            with object_body(client.get_object(**address_of(location), **options)) as body:
                return body.read()

        with self.account.client(location) as client:
            return retry(attempt, _DOWNLOAD_BACKOFF)

    def _make_bucket(self, client: Any, bucket: str) -> None:
        region = client.meta.region_name
        # S3 refuses to be told its first region.
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        try:
            client.create_bucket(Bucket=bucket, **({} if region == "us-east-1" else place))
        except client.exceptions.ClientError as error:
            if error_code(error) not in _MADE_MEANWHILE:
                raise
            client.get_waiter("bucket_exists").wait(
                Bucket=bucket, WaiterConfig={"Delay": 1, "MaxAttempts": 10}
            )

    def _remember(self, location: str, content: bytes) -> None:
        if location.endswith(".avro"):
            self._last_manifest = (location, content)


class S3File(InputFile, OutputFile):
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
        return self._files.get_range(self.location, start, stop)

    def create(self, overwrite: bool = False) -> OutputStream:
        # Every name has a random part, so asking whether it is free would waste a request.
        return _Upload(lambda content: self._files.put(self.location, content))

    def to_input_file(self) -> InputFile:
        return self


class _Upload:
    """Sent whole as it closes. Unlike a stream of `io`, it sends nothing when it is collected."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._content = io.BytesIO()
        self.write, self.tell = self._content.write, self._content.tell

    def close(self) -> None:
        if not self._content.closed:
            with self._content:
                self._send(self._content.getvalue())

    def __enter__(self) -> "_Upload":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is None:
            self.close()


def address_of(location: str) -> dict[str, str]:
    _, _, bucket, key = location.split("/", 3)
    return {"Bucket": bucket, "Key": key}
