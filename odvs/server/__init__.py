"""The REST API: `create_app` for any ASGI server, and `run` for uvicorn.

Read app.py first. A request passes guard.py and then a route in routes/, and problems.py turns
errors into responses. docs/reference/rest.md describes the API for its users.
"""

from odvs import extras

extras.API.require()

from odvs.server.app import create_app
from odvs.server.process import run

__all__ = ["create_app", "run"]
