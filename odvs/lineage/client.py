"""A wrapper of openlineage-python's client that raises an error for each undelivered event."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import attrs
from openlineage.client import OpenLineageClient
from openlineage.client.client import Event
from openlineage.client.transport import Transport
from openlineage.client.transport.noop import NoopConfig, NoopTransport

from odvs.lineage.destination import backend_url
from odvs.lineage.naming import sent_namespace

_CONFIGURATION = "its configuration is not valid or names no transport"
_log = logging.getLogger("openlineage")


class UndeliveredError(Exception):
    """An event did not reach the back end.

    The text is ODVS's own, because the client's messages quote URLs and headers.
    """


class _FailureListener(logging.Handler):
    """A log handler that notices when a part of a composite transport fails in this thread.

    The client only logs such a failure.

    Having a handler also keeps Python from printing the client's log by default.
    """

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.heard, self._thread = False, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.endswith(".composite") and threading.get_ident() == self._thread:
            self.heard = True


class LineageClient:
    """A connection to the lineage back end, for one thread.

    Every method may block, and raises UndeliveredError alone.
    """

    def __init__(self) -> None:
        self._failures = _FailureListener()
        _log.addHandler(self._failures)
        try:
            self._client = _configured()
        except Exception:
            _log.removeHandler(self._failures)
            raise UndeliveredError(_CONFIGURATION) from None
        if any(part.kind == "console" for part in _parts(self._client.transport)):
            _show_console()

    def emit(self, event: Event) -> None:
        """Send one event, with its namespaces respelled so that Marquez takes them."""
        self._failures.heard = False
        with _explained():
            _respell_namespaces(event)
            self._client.emit(event)
        if self._failures.heard:
            raise UndeliveredError("one of its transports failed")

    def close(self) -> None:
        """Wait for the transports that send in the background."""
        with _explained():
            finished = self._client.close()
        if finished:
            # A transport that is still at work may yet log a URL, and so keeps the handler.
            _log.removeHandler(self._failures)
        counting: list[Any] = [p for p in _parts(self._client.transport) if hasattr(p, "get_stats")]
        if not finished or any(part.get_stats()["failed"] for part in counting):
            raise UndeliveredError("its transport gave up")


def _respell_namespaces(part: Any) -> None:
    """Respell every namespace of an event for Marquez, in place, also those within facets."""
    if isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            _respell_namespaces(inner)
    elif attrs.has(type(part)):
        if hasattr(part, "namespace"):
            part.namespace = sent_namespace(part.namespace)
        _respell_namespaces(attrs.asdict(part, recurse=False))


def _configured() -> OpenLineageClient:
    """Make a client from OpenLineage's own configuration, or else from the back end's URL."""
    stated = OpenLineageClient(transport=NoopTransport(NoopConfig())).config.transport
    if stated and stated.get("type"):
        return OpenLineageClient()
    if (url := backend_url()) is None:
        # The client would fall back on its console.
        raise LookupError
    transport: dict[str, Any] = {"type": "http", "url": url}
    if endpoint := os.environ.get("OPENLINEAGE_ENDPOINT"):
        transport["endpoint"] = endpoint
    if key := os.environ.get("OPENLINEAGE_API_KEY"):
        transport["auth"] = {"type": "api_key", "apiKey": key}
    return OpenLineageClient(config={"transport": transport})


def _parts(transport: Transport) -> list[Transport]:
    """List a transport and all the transports within it."""
    inner = getattr(transport, "transports", None) or [getattr(transport, "transport", None)]
    return [transport, *(part for child in inner if child for part in _parts(child))]


def _show_console() -> None:
    """Make the console transport's events visible. It logs them at a level that is not shown."""
    console = logging.getLogger("openlineage.client.transport.console")
    console.setLevel(logging.INFO)
    if not (console.handlers or logging.getLogger().handlers):
        console.addHandler(logging.StreamHandler())


@contextmanager
def _explained() -> Iterator[None]:
    """Turn any error of the client into an UndeliveredError that quotes no secret."""
    try:
        yield
    except Exception as error:
        raise UndeliveredError(_reason(error)) from None


def _reason(error: BaseException) -> str:
    """Say why sending failed, from the error's class or HTTP status and never from its text."""
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"it answered with HTTP status {status}"
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "RetryError" in kinds:
        return "it kept answering with a server error"
    if "SSLError" in kinds:
        return "no secure connection to it could be made"
    if kinds & {"ConnectionError", "Timeout"}:
        return "it cannot be reached, or does not answer"
    if error.__cause__ is not None:
        return _reason(error.__cause__)
    return f"its transport failed with {type(error).__name__}"
