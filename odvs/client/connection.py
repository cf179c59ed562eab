"""HTTP requests to one ODVS server, whose failures are raised as ODVS's own errors."""

import json
import warnings
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx

from odvs.access import ForbiddenSourceError, is_loopback
from odvs.errors import (
    ConflictError,
    InputError,
    NotFoundError,
    OdvsError,
    RejectedError,
    RetirementWarning,
    StorageError,
)

_ERRORS: dict[str, type[OdvsError]] = {
    "forbidden_source": ForbiddenSourceError,
    "not_found": NotFoundError,
    "conflict": ConflictError,
    "stale": ConflictError,
    "rejected": RejectedError,
    "internal": StorageError,
    "storage": StorageError,
}
_CHECK_THE_URL = "Check the URL, and that odvs serve is running there."


class Connection:
    """An HTTP connection to the REST API of one server."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        base = _parse_url(url)
        if token and not (token.isascii() and token.isprintable()):
            # httpx would quote the header in its error.
            raise InputError("The token holds a character that is not plain ASCII.")
        self.url = str(base).rstrip("/").removesuffix("/api/v1")
        self._client = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            timeout=timeout,
            # A proxy that the environment names could not reach this machine's loopback.
            trust_env=not is_loopback(base.host),
        )

    def close(self) -> None:
        """Close the connection's sockets."""
        self._client.close()

    def request(
        self, method: str, path: str, body: Mapping[str, Any] | None = None, **query: Any
    ) -> Any:
        """Send a request to a path under /api/v1, and return the response's JSON.

        Query parameters that are None are left out. A retirement header becomes a warning.
        """
        try:
            response = self._client.request(
                method,
                path,
                params={name: value for name, value in query.items() if value is not None},
                content=None if body is None else _to_json(body),
                headers={} if body is None else {"Content-Type": "application/json"},
            )
        except (UnicodeError, httpx.InvalidURL):
            raise InputError("An argument is too long for a URL, or is not text.") from None
        except httpx.TimeoutException:
            raise StorageError(
                f"{self.url} did not answer in time.",
                "A change may still have been made. Look, or give a longer timeout.",
            ) from None
        except httpx.HTTPError as error:
            raise StorageError(f"{self.url} cannot be reached: {error}.", _CHECK_THE_URL) from None
        if warning := response.headers.get("ODVS-Warning"):
            warnings.warn(unquote(warning), RetirementWarning, stacklevel=3)
        return self._parse_response(response)

    def _parse_response(self, response: httpx.Response) -> Any:
        """Return a successful response's JSON, or raise the ODVS error that its body describes."""
        try:
            answer = response.json()
            if response.is_success:
                return answer
            error = _ERRORS.get(answer["error"], InputError)(answer["cause"], answer["remedy"])
        except (ValueError, KeyError, TypeError):
            cause = f"{self.url} answered {response.status_code}, and not as ODVS does."
            raise StorageError(cause, _CHECK_THE_URL) from None
        raise error


def _parse_url(url: str) -> httpx.URL:
    """Parse a server's URL, which must be HTTP or HTTPS, without credentials, query or fragment."""
    try:
        # urlsplit refuses a stray bracket and a port that is too high, which httpx lets pass.
        base, port = httpx.URL(url), urlsplit(url).port
        named = base.scheme in ("http", "https") and base.host and port != 0
        if named and not set("@?#") & set(url):
            return base
    except (httpx.InvalidURL, TypeError, ValueError):
        pass
    raise InputError(
        "The server's URL is not valid.",
        "Write http://HOST:PORT or https://HOST, and give the token as token=.",
    )


def _to_json(body: Mapping[str, Any]) -> str:
    try:
        return json.dumps(body)
    except (TypeError, ValueError) as error:
        raise InputError(f"An argument cannot be sent as JSON: {error}.") from None
