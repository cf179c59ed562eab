"""HTTP for downloads: sending requests, following redirects, checking statuses, saving bodies."""

import logging
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from email.message import Message
from email.utils import collapse_rfc2231_value, parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path

import httpx
import pyarrow as pa

from odvs.errors import InputError, StorageError
from odvs.io.retry import TransientError
from odvs.progress import Advance
from odvs.sources.locations import transfer
from odvs.sources.locations.patterns import is_data
from odvs.sources.locations.transfer import TRY_LATER, save_chunks
from odvs.sources.locations.uris import without_path_parameters

_MAX_REDIRECTS = 20
# httpx logs each URL whole, and httpcore each redirect's target, signatures and all. The filter
# below drops the records of ODVS's own requests, and passes those of the rest of the process.
_requesting = ContextVar("requesting", default=False)
# Arrow's gzip reader takes zlib streams too. Other words, such as UTF-8, are servers' mistakes.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zstd": "zstd", "br": "brotli"}
_CHUNK_BYTES = 1 << 20
_LEAD = rb"(\xef\xbb\xbf)?\s*"
_HTML_PAGE = re.compile(
    _LEAD + rb"(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype\s+html|html|head|body)[\s>]",
    re.I | re.S,
)


for _name in ("httpx", "httpcore.http11"):
    logging.getLogger(_name).addFilter(lambda record: not _requesting.get())


def http_client() -> httpx.Client:
    """Make a client with ODVS's timeouts, and the environment's proxy and certificates."""
    timeout = httpx.Timeout(transfer.READ_SECONDS, connect=transfer.CONNECT_SECONDS)
    try:
        return httpx.Client(
            timeout=timeout, headers={"User-Agent": "odvs", "Accept-Encoding": "gzip"}
        )
    except (OSError, ValueError, ImportError, httpx.InvalidURL):
        raise StorageError(
            "The proxy or the certificates named in the environment cannot be used.",
            "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE.",
        ) from None


@contextmanager
def requesting(
    client: httpx.Client,
    request: httpx.Request,
    shown: str,
    etag_at: Callable[[httpx.URL], str | None] = lambda url: None,
) -> Iterator[httpx.Response]:
    """Send an HTTP request, and yield the response after any redirects, with its body unread.

    `shown` is the address for messages, without secrets.

    `etag_at` gives the ETag of a copy from a URL. A broken connection raises a TransientError.
    """
    token = _requesting.set(True)
    try:
        with closing(_follow_redirects(client, request, shown, etag_at)) as response:
            try:
                yield response
            except httpx.TransportError as error:
                raise TransientError(f"the download was cut short ({_reason(error)})") from None
    except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
        # The original error is left out, because it may quote a secret in a header or a URL.
        raise InputError(f"No valid request can be made for {shown}.", "Check the URL.") from None
    except httpx.TransportError as error:
        if (refusal := _certificate_error(error)) is not None:
            raise StorageError(
                f"The certificate for {shown} is not trusted: {refusal.verify_message}.",
                "If it is your own, name its authority's file in SSL_CERT_FILE.",
            ) from None
        raise TransientError(_reason(error)) from None
    finally:
        _requesting.reset(token)


def check_status(status: int, headers: Mapping[str, str], shown: str, when_refused: str) -> None:
    """Raise the error for an HTTP status that brings no file: a TransientError if it may pass.

    `when_refused` is the remedy for 401 and 403.
    """
    if status in (200, 203):
        return
    # The standard phrase is shown, because the server's own could be any text.
    answer = f"{status} {next((s.phrase for s in HTTPStatus if s == status), '')}".strip()
    if status in (408, 425, 429) or status >= 500:
        raise TransientError(f"the server answered {answer}", retry_after_seconds(status, headers))
    if status in (401, 403):
        raise InputError(f"Access to {shown} was refused ({answer}).", when_refused)
    if status in (404, 410):
        raise InputError(f"There is nothing at {shown} ({answer}).", "Check the address.")
    if status >= 400:
        raise InputError(f"The server answered {answer} for {shown}.", "Check the address.")
    raise StorageError(f"The server answered {answer} for {shown}, and sent no file.", TRY_LATER)


def save_body(response: httpx.Response, path: Path, advance: Advance) -> Path:
    """Save a response's body with its Content-Encoding undone, and return the file's path.

    httpx checks the length of what is sent, but its decoder takes half a gzip stream for the whole.
    """
    save_chunks(response.iter_raw(), path, advance)
    encodings = response.headers.get("Content-Encoding", "").lower().replace(",", " ").split()
    codecs = [_CODECS[word] for word in reversed(encodings) if word in _CODECS]
    for codec in codecs:
        _decompress(path, codec)
    # Some servers call a .gz file's own compression its encoding.
    if "gzip" in codecs and path.suffix == ".gz" and not _head(path).startswith(b"\x1f\x8b"):
        return path.rename(path.with_suffix(""))
    return path


def file_name(response: httpx.Response, asked: httpx.URL) -> str:
    """Choose the name for a downloaded file, preferring one whose suffix tells a data format.

    The candidates are, in order, the server's, that of the URL asked for, and that of the last URL.
    """
    paths = (without_path_parameters(url.path) for url in (asked, response.url))
    names = [_attachment_name(response), *paths]
    names = [re.split(r"[/\\]", name)[-1] for name in names]
    return next(filter(is_data, names), None) or next(filter(None, names), asked.host)


def refuse_web_page(response: httpx.Response, path: Path, shown: str) -> None:
    """Refuse a download that is an HTML page, judging by its first bytes.

    The media type alone says little, since scripts often send CSV as text/html.
    """
    head, media = _head(path), response.headers.get("Content-Type", "").lower()
    if _HTML_PAGE.match(head) or ("html" in media and re.match(_LEAD + rb"<[!a-zA-Z]", head)):
        raise InputError(
            f"{shown} is a web page, not a data file.",
            'Use the link that downloads the file, often called "raw". The site may want a login.',
        )


def retry_after_seconds(status: int, headers: Mapping[str, str]) -> float:
    """Return the seconds that a response asks the client to wait, by Retry-After or RateLimit."""
    # RateLimit comes with every answer. Each quota has `r` requests left for `t` whole seconds.
    quotas = headers.get("RateLimit", "").split(",") if status == 429 else []
    numbers = (dict(re.findall(r";\s*([rt])\s*=\s*([0-9]{1,15})", quota)) for quota in quotas)
    resets = [int(n["t"]) + 1 for n in numbers if "t" in n and int(n.get("r", 0)) == 0]
    return max([_retry_after(headers), *resets])


def header_time(headers: Mapping[str, str], name: str) -> datetime | None:
    """Return the time in the HTTP header `name`, or None if it is missing or invalid."""
    try:
        time = parsedate_to_datetime(headers.get(name, ""))
    except (ValueError, OverflowError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _follow_redirects(
    client: httpx.Client,
    request: httpx.Request,
    shown: str,
    etag_at: Callable[[httpx.URL], str | None],
) -> httpx.Response:
    """Send a request and follow its redirects one by one, all through the client's hooks.

    With `follow_redirects`, httpx would read each redirect's body into memory, however large.
    """
    for _ in range(_MAX_REDIRECTS + 1):
        request.headers.pop("If-None-Match", None)
        if etag := etag_at(request.url):
            request.headers["If-None-Match"] = etag
        response = client.send(request, stream=True)
        # httpx has taken the Authorization header off a request to another host or port.
        if response.next_request is None:
            return response
        response.close()
        request = response.next_request
        if request.url.scheme not in ("http", "https"):
            raise InputError(f"{shown} redirects to a {request.url.scheme}: address.")
    raise StorageError(f"{shown} redirects more than {_MAX_REDIRECTS} times.", TRY_LATER)


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that Retry-After asks for, as a number or as a date, or 0 without it."""
    if (text := headers.get("Retry-After", "").strip()).isdecimal():
        return float(text)
    now = header_time(headers, "Date") or datetime.now(UTC)
    return ((header_time(headers, "Retry-After") or now) - now).total_seconds()


def _reason(error: httpx.TransportError) -> str:
    """Describe a failed connection in a few words, for a message."""
    if isinstance(error, httpx.TimeoutException):
        return "the server did not answer in time"
    if isinstance(error, httpx.RemoteProtocolError):
        return "the server broke off or sent no valid HTTP"
    return str(error) or type(error).__name__


def _certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """Return the failed certificate check among an exception's causes, if there is one."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error


def _attachment_name(response: httpx.Response) -> str:
    """Return the file name in a response's Content-Disposition, or the empty string."""
    message = Message()
    message["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    given = message.get_params([], header="Content-Disposition")
    # `filename*`, which can hold any letter, comes last.
    names = [collapse_rfc2231_value(value) for name, value in given if name.lower() == "filename"]
    return names[-1] if names else ""


def _decompress(path: Path, codec: str) -> None:
    """Decompress a downloaded file in place, or raise TransientError if it is cut or damaged."""
    packed = path.rename(path.parent.with_suffix(".packed"))
    try:
        if not packed.stat().st_size:
            raise TransientError("the compressed download is empty")
        with pa.input_stream(packed, compression=codec) as stream, path.open("wb") as file:
            while chunk := _read_chunk(stream):
                file.write(chunk)
    finally:
        packed.unlink()


def _read_chunk(stream: pa.NativeFile) -> bytes:
    """Read the next chunk of a decompressed download, or raise TransientError if that fails."""
    try:
        return bytes(stream.read(_CHUNK_BYTES))
    except (OSError, pa.ArrowException):
        raise TransientError("the compressed download was cut short or damaged") from None


def _head(path: Path) -> bytes:
    """Return the first 4 KiB of a file."""
    with path.open("rb") as file:
        return file.read(4096)
