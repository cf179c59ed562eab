"""Running the API under uvicorn, and logging as text or JSON lines with secrets masked."""

import json
import logging
import re
import socket
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

import uvicorn
from pydantic import SecretStr

import odvs
from odvs.access import Settings, check_binding
from odvs.server.app import create_app

_GRACE_SECONDS = 20
_CREDENTIALS = re.compile(r"(?<=://)[^\s/]*:\S*(?=@)|(?<=password=)[^\s&]+", re.I)


def run(store: "odvs.Store", host: str, port: int) -> None:
    """Serve the REST API with uvicorn until SIGINT or SIGTERM."""
    check_binding(store.settings, host)
    config = uvicorn.Config(
        create_app(store),
        log_config=None,
        # Uvicorn would log the query, which may hold a password. The guard logs requests instead.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        _configure_logging(store.settings)
        # A retirement warning is meant for the caller, who gets it in a response header.
        warnings.simplefilter("ignore", odvs.RetirementWarning)
        shown = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logging.getLogger("odvs.server").info("The API is at %s, and described at /docs.", shown)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Open the listening socket, or raise an error that says why the port cannot be used."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise odvs.OdvsError(
            f"Port {port} of {host} cannot be used: {reason}.",
            "Choose another with --host or --port.",
        ) from None
    # Connections inherit this. Without it, each response on a kept-alive one waits for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class MaskingFormatter(logging.Formatter):
    """A log formatter that masks secrets, and writes text or JSON lines.

    ODVS's own messages hold no secret, but another library's error may.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._structured = settings.structured_logs
        secrets = [v.get_secret_value() for _, v in settings if isinstance(v, SecretStr)]
        uris = filter(None, (settings.catalog_uri, settings.registry_uri))
        secrets += [unquote(urlsplit(uri).password or "") for uri in uris]
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._masked(super().format(record))
        if not self._structured:
            return f"{time} {record.levelname} {message}"
        facts = {
            name: self._masked(value) if isinstance(value, str) else value
            for name, value in getattr(record, "facts", {}).items()
        }
        line = {"time": time, "level": record.levelname, "logger": record.name, "message": message}
        return json.dumps(line | facts)

    def _masked(self, text: str) -> str:
        """Replace the settings' secrets, and the credentials in any URI, with asterisks."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return _CREDENTIALS.sub("***", text)


def _configure_logging(settings: Settings) -> None:
    """Send all logging to standard error through the masking formatter."""
    handler, level = logging.StreamHandler(), logging.getLevelNamesMapping()[settings.log_level]
    handler.setFormatter(MaskingFormatter(settings))
    # Below WARNING, the S3 and HTTP clients log whole requests, with their keys.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("odvs").setLevel(level)
    logging.captureWarnings(True)
