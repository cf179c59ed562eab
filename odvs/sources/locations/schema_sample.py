"""Reading parts of a source's first file, to learn its columns without fetching all of it."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from odvs.errors import InputError
from odvs.io.retry import TransientError
from odvs.settings import Settings
from odvs.sources.locations.local import find_local
from odvs.sources.locations.uris import Uri

if TYPE_CHECKING:
    import httpx

# Called with each address before it is opened.
AddressCheck = Callable[[str], object]

# The most that is ever read of one file.
MAX_BYTES = 64 << 20
_BUFFER_BYTES = 1 << 18


class _RangeReader(io.RawIOBase):
    """A seekable remote file, whose parts are fetched on demand by `fetch(start, stop)`."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch, self._at = size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        stop = min(self._at + len(buffer), self._size)
        part = self._fetch(self._at, stop)[: stop - self._at] if self._at < stop else b""
        buffer[: len(part)] = part
        self._at += len(part)
        return len(part)


@contextmanager
def open_first_file(
    source: str, settings: Settings, vet: AddressCheck
) -> Iterator[tuple[str, io.BufferedIOBase]]:
    """Open the first file of a source without downloading it whole, and yield its name and it.

    The file can seek unless its server sends no ranges. `vet` is called with each address before it
    is opened, and raises to forbid that.
    """
    uri = Uri.parse(source)
    if uri is None or uri.kind == "file":
        path = find_local(source, None)[0].path
        vet(str(real := path.resolve()))
        with real.open("rb") as file:
            yield path.name, file
    elif uri.kind in ("s3", "http"):
        with (_open_object if uri.kind == "s3" else _open_url)(uri, settings, vet) as (name, raw):
            yield name, io.BufferedReader(raw, _BUFFER_BYTES)
    else:
        raise InputError(f"ODVS cannot look into {uri.scheme}:// sources.")


@contextmanager
def _open_object(
    uri: Uri, settings: Settings, vet: AddressCheck
) -> Iterator[tuple[str, io.RawIOBase]]:
    """Open the first object of an s3:// source for reading by ranges, and yield its name and it."""
    from odvs.sources.locations.s3 import open_bucket

    with open_bucket(uri, settings) as bucket:
        objects, _ = bucket.listing()
        if not objects:
            raise InputError(f"There is no object or data file at {uri.public}.")
        vet((first := objects[0]).uri)
        yield Path(first.key).name, _RangeReader(first.size, partial(bucket.read_range, first.key))


class _StreamReader(io.RawIOBase):
    """A file that reads from an iterator of chunks, and cannot seek."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        rest = self._rest or next(self._chunks, b"")
        part, self._rest = rest[: len(buffer)], rest[len(buffer) :]
        buffer[: len(part)] = part
        return len(part)


@contextmanager
def _open_url(
    uri: Uri, settings: Settings, vet: AddressCheck
) -> Iterator[tuple[str, io.RawIOBase]]:
    """Open a URL for reading by ranges, or else as a stream, and yield its file name and it."""
    from odvs.sources.locations.http_client import check_status, file_name, http_client, requesting
    from odvs.sources.locations.url import authorization, checked_url

    url, shown = checked_url(uri), uri.public
    headers = authorization(uri) | {"Accept-Encoding": "identity"}
    with http_client() as client:
        # The hook runs before every request, so each redirect is vetted before it is followed.
        client.event_hooks["request"] = [lambda request: vet(str(request.url))]

        def ask(start: int, stop: int) -> "AbstractContextManager[httpx.Response]":
            part = headers | {"Range": f"bytes={start}-{stop - 1}"}
            return requesting(client, client.build_request("GET", url, headers=part), shown)

        def fetch(start: int, stop: int) -> bytes:
            with ask(start, stop) as response:
                if response.status_code != 206:
                    raise TransientError("the server stopped sending ranges")
                return next(response.iter_raw(stop - start), b"")

        try:
            with ask(0, 1) as first:
                name = file_name(first, url)
                size = re.fullmatch(r"bytes 0-0/(\d+)", first.headers.get("Content-Range", ""))
                if first.status_code != 206 or size is None:
                    check_status(first.status_code, first.headers, shown, "")
                    yield name, _StreamReader(first.iter_raw())
                    return
            yield name, _RangeReader(int(size[1]), fetch)
        except TransientError as error:
            raise InputError(f"{shown} could not be fetched: {error}.") from None
