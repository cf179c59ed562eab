"""The REST API: `create_app` for any ASGI server, and `run` for uvicorn.

See docs/reference/rest.md.
"""

from odvs.server.app import create_app
from odvs.server.process import run

__all__ = ["create_app", "run"]
