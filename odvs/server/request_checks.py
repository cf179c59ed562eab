"""Checks that refuse malformed requests before a route runs.

They catch what a route would silently ignore, and values that SQLite and PostgreSQL would treat
differently.
"""

import json
import math
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from fastapi import Request
from fastapi.dependencies.models import Dependant

from odvs.server.problems import RefusedError

_MAX_DEPTH = 64
_NOT_TEXT = "holds NUL, a lone surrogate or something else that is not UTF-8 text."


def check_url(path: bytes, query: bytes) -> None:
    """Refuse a URL that holds NUL or anything that is not UTF-8 text."""
    if not _is_text(unquote_to_bytes(path + b"?" + query).decode(errors="surrogateescape")):
        raise RefusedError("invalid", f"The URL {_NOT_TEXT}")


def check_body(body: bytes, content_type: str) -> None:
    """Refuse a body that is not JSON, is nested too deeply, or holds NUL, bad text or NaN."""
    if content_type.partition(";")[0].strip().lower() != "application/json":
        raise RefusedError(
            "not_json", "The body is not marked as JSON.", "Send Content-Type: application/json."
        )
    too_deep = RefusedError("invalid", f"The body is nested more than {_MAX_DEPTH} deep.")
    try:
        level = [json.loads(body)]
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError as error:
        raise RefusedError("invalid", f"The body is not JSON: {error}.") from None
    except ValueError:
        raise RefusedError("invalid", "The body is not JSON in UTF-8.") from None
    for _ in range(_MAX_DEPTH + 1):
        if not (level := [inner for value in level for inner in _checked_children(value)]):
            return
    raise too_deep


def _checked_children(value: object) -> list[object]:
    """Check one JSON value, and return the keys and values directly inside it."""
    if isinstance(value, str) and not _is_text(value):
        raise RefusedError("invalid", f"The body {_NOT_TEXT}")
    if isinstance(value, float) and not math.isfinite(value):
        raise RefusedError(
            "invalid", "The body holds NaN or infinity, which JSON has not.", "Send it as text."
        )
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, list) else []


def _is_text(text: str) -> bool:
    """Tell whether a string is free of NUL and of lone surrogates."""
    return "\0" not in text and text.encode(errors="ignore").decode() == text


async def refuse_unknown_parameters(request: Request) -> None:
    """Refuse a query parameter or an If-Match header that the route would ignore.

    Otherwise `?version=v1` would be answered with the head, and If-Match would pass for a
    safeguard.
    """
    parts = list(_with_dependencies(request.scope["route"].dependant))
    known = sorted({field.alias for part in parts for field in part.query_params})
    # The unknown one is not quoted: it may be the tail of a password that holds an &.
    if request.query_params.keys() - known:
        raise RefusedError(
            "invalid",
            "The query has a parameter that this route does not take.",
            f"It takes {', '.join(known) or 'none'}.",
        )
    conditional = request.method != "GET" and request.headers.get("If-Match", "*") != "*"
    if conditional and not any(f.alias == "if-match" for p in parts for f in p.header_params):
        raise RefusedError(
            "invalid", "This route takes no If-Match.", "Nothing was changed. Send it without."
        )


def _with_dependencies(dependant: Dependant) -> Iterator[Dependant]:
    """Yield a route's FastAPI dependant and all its dependencies, at any depth."""
    yield dependant
    for inner in dependant.dependencies:
        yield from _with_dependencies(inner)
