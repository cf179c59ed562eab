"""The route that downloads a version as a file.

It streams from disk, where Streamlit's download button would hold the file in memory.
"""

from collections.abc import Callable
from contextlib import ExitStack
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

import odvs
from odvs import exploring

PATH = "/download"
FORMATS = {
    "csv": "CSV",
    "exact.csv": "Exact CSV",
    "xlsx": "Excel",
    "parquet": "Parquet",
    "jsonl": "JSON Lines",
}
# An error with exit status 1 is the server's failure. Any other is a bad request.
_HTTP_STATUS_BY_EXIT_STATUS = {1: 500}


def download_url(revision: str, kind: str) -> str:
    """Return the URL that downloads a revision in one of `FORMATS`."""
    return f"{PATH}?{urlencode({'revision': revision, 'format': kind})}"


class _TemporaryFileResponse(FileResponse):
    """A file response that deletes its file afterwards, even if the browser hangs up."""

    clean_up: ExitStack

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A background task would not run if the browser went away.
        with self.clean_up:
            await super().__call__(scope, receive, send)


def endpoint(store: odvs.Store) -> Callable[[Request], Response]:
    """Make the Starlette endpoint that serves a store's downloads."""

    def download(request: Request) -> Response:
        asked = request.query_params
        try:
            return _export(store, asked.get("revision", ""), asked.get("format", ""))
        except odvs.OdvsError as error:
            return PlainTextResponse(
                f"Error: {error}", _HTTP_STATUS_BY_EXIT_STATUS.get(error.exit_status, 400)
            )

    return download


def _export(store: odvs.Store, revision: str, kind: str) -> Response:
    """Export a revision to a temporary file, and return the response that sends it."""
    if kind not in FORMATS:
        raise odvs.InputError("There is no such format.", f"Use {', '.join(FORMATS)}.")
    with ExitStack() as stack:
        path = stack.enter_context(exploring.private_folder(store)) / f"rows.{kind}"
        made = store.export(revision, path, spreadsheet_safe=kind == "csv")
        name = store.dataset(f"{made.dataset} {made.version or made.snapshot_id}"[:150]).table
        response = _TemporaryFileResponse(path, filename=f"{name}.{kind}")
        response.clean_up = stack.pop_all()
    return response
