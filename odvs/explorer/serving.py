"""The explorer's server: Streamlit under uvicorn, behind the access guard."""

import socket
from contextlib import suppress

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from starlette.routing import Route
from streamlit.web.bootstrap import load_config_options

import odvs
from odvs.access import check_binding
from odvs.explorer import downloads, style
from odvs.explorer.app import main
from odvs.explorer.guard import ExplorerGuard

_MAX_UPLOAD_MB = 1000
_SHUTDOWN_SECONDS = 3
# These win over a user's own config.toml and STREAMLIT_ variables.
OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.disableDataExport": True,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "global.developmentMode": False,
    "logger.level": "warning",
    "runner.magicEnabled": False,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableCORS": True,
    "server.enableStaticServing": False,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": _MAX_UPLOAD_MB,
    "server.runOnSave": False,
    **style.THEME,
}


def serve(store: odvs.Store, host: str, port: int) -> None:
    """Serve the explorer until SIGINT or SIGTERM."""
    check_binding(store.settings, host)
    with _listen(host, port) as listener:
        load_config_options(OPTIONS | {"server.address": host, "server.port": port})
        app = st.App(
            main,
            routes=[Route(downloads.PATH, downloads.endpoint(store))],
            middleware=[Middleware(ExplorerGuard, store.settings)],
        )
        # `App.run` is avoided, since it asks a web service for this machine's public address.
        config = uvicorn.Config(
            app,
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        shown = f"[{host}]" if ":" in host else host
        print(f"The explorer is at http://{shown}:{port}", flush=True)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Open the listening socket, or raise an error that says why the port cannot be used."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise odvs.OdvsError(
            f"The explorer cannot listen on {host}, port {port}: {reason}.",
            "Choose another with --host or --port.",
        ) from None
